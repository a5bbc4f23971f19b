//! Assignment. The right side is read first, and clones and expressions keep the values that they had.
//!
//! A write to a part of an array takes one of three routes:
//!
//! - *Direct*, if each element reads only itself or what is not written. One more output saves the old part for any readers.
//! - *Staged* through a temporary of the part's size, otherwise.
//! - *Rebuilt* into fresh memory, by one pass over the whole array, if the part is half of it or more and either of the
//!   others would have to copy the part.

use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::cache::Known;
use super::run::Run;
use super::{Destination, detach_picks, write_under_readers};
use crate::device::{Device, Storage, Terms, Usage};
use crate::error::Caller;
use crate::graph::{Node, Replaced};
use crate::layout::{Layout, Shape};
use crate::plan::{Goal, Plan};
use crate::step::Step;
use crate::{Few, Result};

/// Past this many elements, a rebuilt array is cut along its seams in any case.
const MAX_STAGED_IN_LOOP: usize = 1 << 22;

/// Who may still read an array as it was.
#[derive(Clone, Copy, PartialEq)]
enum Old {
    Unread,
    /// Expressions, for which the part that is overwritten is saved.
    Saved,
    /// A clone, or expressions for which too much has been saved already. The array moves to a copy.
    Shared,
}

/// Overwrites arrays on one device. Each root has its array's shape, and takes work to compute.
pub(crate) fn assign(destinations: &mut [&mut dyn Destination], roots: Few<Arc<Node>>, at: Caller) -> Result<()> {
    let device = destinations[0].device().clone();
    let mut run = Run::new(&device, Some(at), |statement| {
        roots.iter().zip(&*destinations).for_each(|(root, array)| statement.add_root(root, Some(array.storage())));
    })?;
    // With the right sides gone, any reference that is left belongs to a live clone or expression.
    drop(roots);
    let ready = run.ready()?;
    for ((array, &result), &in_place) in destinations.iter_mut().zip(&ready.plan.results).zip(&ready.plan.in_place) {
        let is_lent = array.storage().is_lent(Terms::Write);
        if is_lent {
            array.unshare(1, at)?;
        }
        if in_place && array.is_alone(1) {
            run.bind(&ready, result, array.storage().clone());
        } else if !is_lent && array.storage().usage != Usage::InputOutput {
            run.bind(&ready, result, Arc::new(array.storage().replacement()?));
        }
    }
    run.execute(&ready)?;
    for (array, &result) in destinations.iter_mut().zip(&ready.plan.results) {
        match run.buffer(result) {
            result if Arc::ptr_eq(&result, array.storage()) => {}
            result if array.storage().is_lent(Terms::Write) => array.storage().overwrite(&result, at)?,
            result => array.replace(result),
        }
    }
    Ok(())
}

/// Writes a root, which is not empty, to the elements of `storage` that lie at `target`. Nothing else refers to that memory.
pub(crate) fn write_into(device: &Device, storage: &Arc<Storage>, target: &Layout, root: &Arc<Node>) -> Result<()> {
    let mut run = Run::new(device, None, |statement| {
        statement.add_root(root, Some(storage));
        statement.outline.goal = Goal::Write(statement.strides(&root.shape, target));
    })?;
    let ready = run.ready()?;
    run.execute(&ready)
}

/// Writes a root, which is not empty, to the elements of an array that lie at `target`, which are not all of them.
pub(crate) fn write_part(array: &mut dyn Destination, target: &Layout, root: Arc<Node>, at: Caller) -> Result<()> {
    let (device, shape) = (array.device().clone(), root.shape);
    let mut run = Run::new(&device, Some(at), |statement| {
        statement.add_root(&root, Some(array.storage()));
        statement.outline.goal = Goal::Write(statement.strides(&shape, target));
        statement.shape(&array.node().shape);
    })?;
    // With the right side gone, any reference that is left belongs to a live clone or expression.
    drop(root);
    detach_picks(array, at)?;
    let (storage, buffer) = (array.storage(), run.statement.outline.roots[0].destination.expect("it was just given"));
    let is_readable = storage.usage == Usage::InputOutput;
    let old = match (array.has_readers(), array.has_clones(1)) {
        (false, false) => Old::Unread,
        (true, false) if is_readable && array.node().is_worth_undoing(shape.count() * array.node().ty.size()) => {
            Old::Saved
        }
        _ => Old::Shared,
    };
    let is_replaceable = is_readable && !storage.is_lent(Terms::Write);
    let ready = run.ready_by(old as u8 * 2 + u8::from(is_replaceable), |run, known| {
        let part = Part { array: array.node(), shape, target };
        part.plan(run, known, old, is_replaceable)
    })?;

    if ready.plan.results[0] != buffer {
        run.execute(&ready)?;
        if array.has_clones(usize::from(run.statement.buffers[buffer].is_some())) {
            array.storage().count_copy_on_write(at);
        }
        array.replace(run.buffer(ready.plan.results[0]));
        return Ok(());
    }
    let saving = || run.execute(&ready).map(|()| (Replaced::View(shape, *target), run.buffer(ready.plan.results[1])));
    if old == Old::Saved && write_under_readers(array, saving)? {
        return Ok(());
    }
    array.unshare(1, at)?;
    run.bind(&ready, buffer, array.storage().clone());
    run.execute(&ready)
}

/// The elements of an array that are being written.
struct Part<'a> {
    array: &'a Arc<Node>,
    shape: Shape,
    target: &'a Layout,
}

impl Part<'_> {
    /// The plan for the best route. Its result is the array's own buffer, unless the array is rebuilt.
    fn plan(&self, run: &mut Run, known: &Known, old: Old, is_replaceable: bool) -> Plan {
        let large_box =
            || self.as_box().filter(|_| is_replaceable && 2 * self.shape.count() >= self.array.shape.count());
        if let Some(ranges) = large_box().filter(|_| old != Old::Unread) {
            return self.rebuilt(run, &ranges);
        }
        let direct = match old {
            Old::Saved => {
                let replaced = Node::laid_out(self.array.ty, self.array, self.shape, *self.target);
                run.statement.add_root(&Node::copy(&replaced), None);
                run.plan_anew()
            }
            _ => known.plan(&run.statement, run.device),
        };
        if direct.in_place[0] {
            return direct;
        }
        // A loop merges the copy away. A reduction must take the route that it has outside one, to keep its order.
        let is_small_map =
            self.shape.count() <= MAX_STAGED_IN_LOOP && direct.steps.iter().all(|it| matches!(it, Step::Map(_)));
        let is_merged = run.statement.outline.is_recorded && is_small_map;
        // The host copies a part in less time than it finds the elements around it.
        match large_box().filter(|_| !run.device.abilities().runs_on_host && !is_merged) {
            Some(ranges) => self.rebuilt(run, &ranges),
            None => self.staged(run),
        }
    }

    fn staged(&self, run: &mut Run) -> Plan {
        let value = run.statement.first_root();
        run.statement.add_root(&Node::stored(&Node::copy(&value)), None);
        let roots = &mut run.statement.outline.roots;
        roots[0].entry = roots.pop().expect("one was just added").entry;
        run.plan_anew()
    }

    /// The whole array as a concatenation of the new part and the old elements around it.
    fn rebuilt(&self, run: &mut Run, ranges: &[Range<usize>]) -> Plan {
        let (at, part) = (Location::caller(), run.statement.first_root());
        let narrow =
            |node: &Arc<Node>, axis, range: Range<usize>| Node::stretch(node, axis, range.start, 1, range.len());
        let mut frames = vec![self.array.clone()];
        ranges.iter().enumerate().for_each(|(axis, range)| frames.push(narrow(&frames[axis], axis, range.clone())));
        let inside = Node::reshape(&part, ranges.iter().map(Range::len).collect(), at);
        let whole = ranges.iter().enumerate().rev().fold(inside, |inside, (axis, range)| {
            let [before, after] =
                [0..range.start, range.end..self.array.shape[axis]].map(|it| narrow(&frames[axis], axis, it));
            Node::concatenate(axis, vec![before, inside?, after], at)
        });
        run.statement.outline.roots.clear();
        run.statement.outline.goal = Goal::Store;
        run.statement.add_root(&Node::copy(&whole.expect("the parts make up the array")), None);
        run.plan_anew()
    }

    /// The range that it takes along each of the array's axes, if it takes every place in each, in order.
    fn as_box(&self) -> Option<Few<Range<usize>>> {
        let (whole, dense) = (&self.array.shape, Layout::dense(&self.array.shape));
        let mut long = self.shape.iter().zip(self.target.strides.iter()).filter(|(len, _)| **len > 1).peekable();
        let range = |axis: usize| {
            let start = self.target.offset / dense.strides[axis] as usize % whole[axis];
            let own = long.next_if(|(_, stride)| whole[axis] > 1 && **stride == dense.strides[axis]);
            start..start + own.map_or(1, |(len, _)| *len)
        };
        let ranges = (0..whole.len()).map(range).collect();
        long.next().is_none().then_some(ranges)
    }
}
