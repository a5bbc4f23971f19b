//! Finds whether each thread of a loop's body keeps to elements of its own, and where those can then be held.

use rustc_hash::FxHashMap;

use super::{Body, Carried};
use crate::element::{Type, Word};
use crate::layout::{Layout, Shape};
use crate::step::{Action, Input, Pass, Step, Term, Work, along, store_at};

/// The elements of a buffer that a pass reads or writes in one place.
#[derive(Clone, Copy, PartialEq)]
struct Access {
    ty: Type,
    /// `None` if they could be any.
    layout: Option<Layout>,
    /// The stride and the length of an axis along which the index is computed.
    line: Option<(isize, usize)>,
    is_by_every_thread: bool,
    is_write: bool,
    /// Whether it goes through an array, and not an input or an output.
    is_indexed: bool,
}

/// Where a buffer that the body writes is while the kernel runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    /// In a variable, which has the same value in every thread.
    Uniform(Type),
    /// In a variable, for the one element that the thread has under this layout.
    Register(Type, Layout),
    Memory,
}

impl Body {
    /// The shape that all the passes can take, and each over that, with whether it has one element and so is every thread's.
    pub(super) fn common_shape(&self) -> Option<(Shape, Vec<(Pass, bool)>)> {
        let pass = |action: &'_ Action| match &action.work {
            Work::Step(Step::Map(passes), _) if passes.len() == 1 => Some(passes[0].clone()),
            Work::Step(Step::Update { pass, .. }, _) if stored_offset(pass).is_some() => Some(pass.clone()),
            _ => None,
        };
        let passes = self.actions.iter().map(pass).collect::<Option<Vec<_>>>()?;
        let shape = passes.iter().map(|pass| pass.shape).max_by_key(|shape| (shape.count(), shape.len()))?;
        let fitted = |mut pass: Pass| match pass.shape.count() {
            1 => {
                pass.layouts_mut().for_each(|layout| layout.strides = shape.iter().map(|_| 0).collect());
                Some((Pass { shape, ..pass }, shape.count() > 1))
            }
            count => pass.reshaped(Some(&shape).filter(|_| count == shape.count())?).map(|pass| (pass, false)),
        };
        Some((shape, passes.into_iter().map(fitted).collect::<Option<_>>()?))
    }

    /// Where each buffer that varies can be, unless one thread may use what another writes.
    pub(super) fn homes(&self, shape: &Shape, passes: &[(Pass, bool)]) -> Option<FxHashMap<usize, Home>> {
        let mut all = FxHashMap::<usize, Vec<Access>>::default();
        for (pass, is_by_every_thread) in passes {
            let of_pass = accesses(pass, *is_by_every_thread, &self.arguments);
            of_pass
                .into_iter()
                .filter(|(buffer, _)| !self.buffers[*buffer].is_constant)
                .for_each(|(buffer, it)| all.entry(buffer).or_default().push(it));
        }
        // What moves from one buffer to another between rounds is held whole, and alike in both.
        let moves: Vec<_> = self.state.iter().filter(|it| it.start != it.end).collect();
        for buffer in moves.iter().flat_map(|it| [it.start, it.end]).chain([self.counter]) {
            let (ty, len) = (self.buffers[buffer].ty, self.buffers[buffer].len);
            let layout = Some(Layout::dense(shape).broadcast(shape, shape)).filter(|_| len == shape.count());
            let whole =
                Access { ty, layout, line: None, is_by_every_thread: false, is_write: false, is_indexed: false };
            all.entry(buffer).or_default().push(whole);
        }
        let homes =
            all.iter().map(|(&buffer, accesses)| Some((buffer, home(shape, self.buffers[buffer].bytes(), accesses)?)));
        let homes: FxHashMap<usize, Home> = homes.collect::<Option<_>>()?;
        let is_private = |access: &Access| !access.is_by_every_thread;
        let is_sound =
            |(buffer, home): (&usize, &Home)| matches!(home, Home::Uniform(_)) || all[buffer].iter().all(is_private);
        let can_move = |it: &&Carried| homes[&it.start] == homes[&it.end] && homes[&it.start] != Home::Memory;
        (homes.iter().all(is_sound) && moves.iter().all(can_move)).then_some(homes)
    }
}

/// For a pass that only stores a value at an offset, the term of that offset.
fn stored_offset(pass: &Pass) -> Option<u32> {
    let (last @ Term::Call(callee, _), _) = pass.kernel.terms.last()? else { return None };
    (pass.kernel.writes_arrays() && callee.function == store_at(*callee.function.arrays.first()?))
        .then(|| pass.kernel.operands_of(last)[0])
}

/// The layout and the line of a term, if it is a position, moved or not by an index along one axis.
fn reach(pass: &Pass, mut term: u32, arguments: &[Word]) -> (Option<Layout>, Option<(isize, usize)>) {
    let kernel = &pass.kernel;
    let number = |term: u32| {
        let Term::Capture(k) = kernel.terms[term as usize].0 else { return None };
        let word = kernel.captures[..k as usize].iter().map(|ty| ty.words()).sum();
        pass.captures.words(arguments).nth(word).map(u64::from_le_bytes)
    };
    let mut line = None;
    loop {
        let own = &kernel.terms[term as usize].0;
        term = match (own, kernel.operands_of(own)) {
            (&Term::Input(k), _) if kernel.inputs[k as usize] == Input::Position => {
                return (Some(pass.operands[k as usize].layout), line);
            }
            (&Term::Part(whole, k), _) if matches!(kernel.terms[whole as usize].0, Term::Make(_)) => {
                kernel.operands_of(&kernel.terms[whole as usize].0)[k as usize]
            }
            (Term::Call(callee, _), &[offset, _, stride, len]) if callee.function == along() && line.is_none() => {
                let Some((stride, len)) = number(stride).zip(number(len)) else { return (None, None) };
                line = Some((stride as isize, len as usize));
                offset
            }
            _ => return (None, None),
        };
    }
}

fn accesses(pass: &Pass, is_by_every_thread: bool, arguments: &[Word]) -> Vec<(usize, Access)> {
    let kernel = &pass.kernel;
    let access = |ty, (layout, line): (Option<Layout>, _), is_write, is_indexed| {
        let layout = layout.map(|layout| layout.broadcast(&pass.shape, &pass.shape));
        Access { ty, layout, line, is_by_every_thread, is_write, is_indexed }
    };
    let inputs = pass.operands.iter().zip(&kernel.inputs);
    let mut all: Vec<_> = inputs
        .filter_map(|(it, input)| Some((it.buffer?, access(input.ty(), (Some(it.layout), None), false, false))))
        .collect();
    all.extend(
        pass.outputs
            .iter()
            .zip(kernel.result_types())
            .map(|(it, ty)| (it.buffer, access(ty, (Some(it.layout), None), true, false))),
    );
    for (k, (term, _)) in kernel.terms.iter().enumerate() {
        let stored = stored_offset(pass).filter(|_| k + 1 == kernel.terms.len());
        let offset = if let Term::Load { offset, .. } = term { Some(*offset) } else { stored };
        let reach = offset.map_or((None, None), |offset| reach(pass, offset, arguments));
        all.extend(
            kernel
                .arrays_of(term)
                .map(|array| (pass.arrays[array], access(kernel.arrays[array], reach, stored.is_some(), true))),
        );
    }
    all
}

/// Where a buffer of `bytes` can be, unless one thread may use what another writes.
fn home(shape: &Shape, bytes: usize, accesses: &[Access]) -> Option<Home> {
    let (first, is_alone) = (accesses[0], shape.count() == 1);
    accesses.iter().all(|it| it.ty == first.ty).then_some(())?;
    if bytes == first.ty.size() {
        return accesses
            .iter()
            .all(|it| !it.is_write || it.is_by_every_thread || is_alone)
            .then_some(Home::Uniform(first.ty));
    }
    if is_alone {
        return Some(Home::Memory);
    }
    let layout = first.layout?;
    // All that one thread reaches lies on a line, whose places are `pitch` apart.
    let (mut least, mut most, mut pitch) = (layout.offset, layout.offset, 0);
    for access in accesses {
        let offset = access.layout.filter(|own| own.strides == layout.strides)?.offset;
        let (stride, len) = access.line.unwrap_or((0, 1));
        let end = offset.wrapping_add_signed(stride * (len as isize - 1));
        (least, most) = (least.min(offset).min(end), most.max(offset).max(end));
        pitch = [stride.unsigned_abs(), offset.abs_diff(layout.offset)].into_iter().fold(pitch, gcd);
    }
    let line = (pitch, (most - least) / pitch.max(1) + 1);
    let mut axes: Vec<_> =
        layout.strides.iter().map(|it| it.unsigned_abs()).zip(shape.iter().copied()).chain([line]).collect();
    axes.retain(|&(_, len)| len > 1);
    axes.sort_unstable();
    // No two threads' lines meet if each axis steps over all that the shorter ones reach.
    axes.iter().try_fold(0, |reach, &(stride, len)| (stride > reach).then(|| reach + stride * (len - 1)))?;
    Some(if pitch == 0 && accesses.iter().all(|it| !it.is_indexed) {
        Home::Register(first.ty, layout)
    } else {
        Home::Memory
    })
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
