//! Gives a schedule the sizes and offsets of one run, which makes it a plan.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::group::{Group, GroupOutput, Purpose, Reason, Row, Target};
use super::lower::{Lowered, Template, lower};
use super::outline::{Dimensions, Goal, Op, Outline};
use super::places::{Places, Stretch};
use super::{Plan, Schedule};
use crate::Few;
use crate::layout::{Layout, Shape};
use crate::step::{Lines, Operand, Output, Pass, Segments, Step};

struct Planner<'a> {
    places: Places<'a>,
    /// The parts of each concatenation that is written in pieces.
    pieces: FxHashMap<usize, Few<Stretch>>,
    in_place: Few<bool>,
}

impl Schedule {
    /// The plan for dimensions that have this schedule's outline. It has one step for each group.
    pub fn lay_out(&self, outline: &Outline, dimensions: &Dimensions) -> Plan {
        let in_place = smallvec::smallvec![false; outline.roots.len()];
        let mut planner =
            Planner { places: Places::new(outline, dimensions, self), pieces: FxHashMap::default(), in_place };
        let last = self.groups.len().wrapping_sub(1);
        let steps: Few<Step, 1> =
            self.groups.iter().enumerate().map(|(k, group)| planner.step(group, k == last)).collect();
        let count = |shape: Option<usize>| shape.map_or(1, |shape| dimensions.shapes[shape].count());
        let temporaries = self.temporaries.iter().map(|&(ty, shape)| (ty, count(shape))).collect();
        let buffer =
            |&(entry, _): &(usize, bool)| self.homes[entry].as_ref().filter(|it| !it.is_caught).map(|it| it.buffer);
        let remembered = outline.remembered.iter().map(buffer).collect();
        let is_movable = steps.iter().zip(&self.groups).all(|(step, group)| match (step, group.template.get()) {
            (Step::Map(passes), Some(template)) => {
                passes.iter().all(|pass| Arc::ptr_eq(&pass.kernel, &template.kernel) && pass.arrays.is_empty())
            }
            _ => false,
        });
        let line = |group: &Group| match (group.reason, group.purpose) {
            (Reason::Result, _) => None,
            (_, Purpose::Alone(entry)) => outline.entries[entry].at.0,
            _ => outline.entries[group.outputs[0].value.entry].at.0,
        };
        Plan {
            is_movable: is_movable && !outline.is_recorded,
            lines: self.groups.iter().map(|group| line(group).or(outline.at.0)).collect(),
            ..Plan::new(steps, (outline.inputs, temporaries), self.results.clone(), planner.in_place, remembered)
        }
    }
}

impl Planner<'_> {
    fn step(&mut self, group: &Group, is_last: bool) -> Step {
        let Places { outline, dimensions, schedule, .. } = self.places;
        let alone =
            if let Purpose::Alone(entry) = group.purpose { Some((entry, outline.entries[entry].op)) } else { None };
        if let Some((entry, Op::Step(number))) = alone {
            let (mut step, operands) = (dimensions.steps[number].clone(), outline.operands(entry));
            step.renumber(|k| *k = schedule.buffer_of(outline, operands.get(*k).copied().unwrap_or(entry)));
            return step;
        }
        let shape: Shape = group.domain.iter().map(|&(shape, axis)| dimensions.shapes[shape][axis]).collect();
        let (mut pass, gathers) = self.pass(group, &shape, None);
        if let Some((entry, op)) = alone {
            pass.merge_axes(0);
            return self.sequence(entry, op, pass);
        }
        if let Goal::Update(written) = &outline.goal
            && is_last
        {
            pass.merge_axes(0);
            return Step::Update { pass, written: written.clone() };
        }
        if is_last {
            for ((root, result), in_place) in outline.roots.iter().zip(&schedule.results).zip(&mut self.in_place) {
                let output = pass.outputs.iter().position(|output| output.buffer == *result);
                *in_place = output.zip(root.destination).is_some_and(|(k, buffer)| pass.can_overwrite(k, buffer));
            }
        }
        if group.row != Row::None {
            pass.arrange_reduction(|axis| group.reduces_along(axis));
            return Step::Reduce(pass.regrouped());
        }
        let arranged = |mut pass: Pass| {
            pass.arrange_map();
            if outline.is_recorded { pass } else { pass.regrouped() }
        };
        let Some(regions) = self.places.regions(group, &shape, gathers) else {
            return Step::Map(smallvec::smallvec![arranged(pass)]);
        };
        let narrowed = regions.iter().map(|region| {
            let mut part =
                if region.has_seams { pass.clone() } else { self.pass(group, &shape, Some(&region.start)).0 };
            region.narrow(&mut part);
            arranged(part)
        });
        Step::Map(narrowed.collect())
    }

    fn sequence(&self, entry: usize, op: Op, pass: Pass) -> Step {
        let shape = self.places.shape(entry);
        match op {
            Op::Scan { operator } => {
                let operator = &self.places.outline.operators[operator];
                let axis = operator.axis.expect("a scan has an axis");
                let lines = Lines { length: shape[axis], inner: shape[axis + 1..].iter().product() };
                Step::Scan { pass, lines, exclusive: operator.init.is_some() }
            }
            Op::Segments { ends, .. } => {
                let (Places { outline, dimensions, schedule, .. }, operands) =
                    (&self.places, self.places.outline.operands(entry));
                let sizes = Segments::new(
                    self.places.shape(operands[0]),
                    dimensions.numbers[ends],
                    outline.entries[entry].ty.size(),
                );
                Step::Segments { pass, table: schedule.buffer_of(outline, operands[operands.len() - 1]), sizes }
            }
            Op::Compact => Step::Compact(pass),
            Op::Count => Step::Count { pass, bins: shape[0] },
            Op::Sort { indices, descending } => {
                Step::Sort { pass, length: shape[shape.len() - 1], indices, descending }
            }
            _ => unreachable!("nothing else stands alone"),
        }
    }

    /// A group's pass over its whole domain, and how many loads it makes at computed offsets.
    fn pass(&mut self, group: &Group, shape: &Shape, point: Option<&[usize]>) -> (Pass, usize) {
        let outputs = group.outputs.iter().map(|output| self.output(group, shape, output)).collect();
        let pass = |template: &Template, operands| Pass {
            kernel: template.kernel.clone(),
            shape: *shape,
            folded: 0,
            operands,
            arrays: template.arrays.clone(),
            outputs,
            captures: template.captures.clone(),
        };
        if let Some(template) = group.template.get()
            && let Some(operands) = self.operands(template, shape.len())
        {
            return (pass(template, operands), 0);
        }
        let Lowered { template, operands, computes_offsets, gathers } = lower(&self.places, group, point);
        let pass = pass(&template, operands);
        if !computes_offsets && group.seams.is_empty() {
            let _ = group.template.set(template);
        }
        (pass, gathers)
    }

    /// Where a template's inputs lie, unless one is reshaped in a way that strides cannot express this time.
    fn operands(&self, template: &Template, rank: usize) -> Option<Vec<Operand>> {
        let mut operands = Vec::with_capacity(template.inputs.len());
        for &(value, buffer) in &template.inputs {
            let mut layout = self.places.layout(value.entry);
            if self.places.follow(&mut layout, value.context, rank, None).is_some() {
                return None;
            }
            operands.push(Operand { buffer, layout });
        }
        Some(operands)
    }

    fn output(&mut self, group: &Group, shape: &Shape, output: &GroupOutput) -> Output {
        let places = &self.places;
        let (whole, is_partial) = match output.target {
            Target::Dense => (Layout::dense(&places.dimensions.shapes[group.shape]), false),
            Target::Part(part) => (places.dimensions.layouts[part.layout], true),
            Target::Piece { entry, part } => {
                let start = self.pieces.entry(entry).or_insert_with(|| places.stretches(entry))[part].range.start;
                let dense = Layout::dense(places.shape(entry));
                (Layout { offset: start * dense.strides[places.seam_axis(entry)] as usize, ..dense }, true)
            }
        };
        let stride = |axis: usize| if axis < group.kept { whole.strides[group.domain[axis].1] } else { 0 };
        let layout = Layout { offset: whole.offset, strides: (0..shape.len()).map(stride).collect() };
        Output { buffer: output.buffer, layout, is_partial }
    }
}
