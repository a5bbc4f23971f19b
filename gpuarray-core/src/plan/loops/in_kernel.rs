//! Runs many rounds in one kernel, if each thread uses only what it has written itself.
//!
//! That is so of an ensemble of trajectories, whose state stays in registers, and of a sweep down the rows of an array, in which
//! each thread keeps to one column. Every thread computes the rank-0 values for itself.

use rustc_hash::FxHashMap;

use super::assembly::Assembly;
use super::control::FaultTable;
use super::{Body, Carried};
use crate::device::Abilities;
use crate::element::{Scalar, Type, Word};
use crate::ir::{Atomic, Binary, Compare, FAULT, Op, Opening, Stmt, Value, Var};
use crate::layout::{Layout, Shape};
use crate::step::{Action, Input, Operand, Pass, Step, Term, Work, along, store_at};

/// The most that the body may have of instructions, of inputs and outputs, and of buffers.
const MAX_INSTRUCTIONS: usize = 4096;
const MAX_LAYOUTS: usize = 160;
const MAX_BUFFERS: usize = 64;
/// The most bytes that a thread keeps in variables from round to round.
const MAX_HELD_BYTES: usize = 1024;
/// The rounds of one launch take about this many operations, so that a display's watchdog lets it end, within these limits.
const LAUNCH_WORK: usize = 30_000_000_000;
const CHUNKS: (usize, usize) = (8, 4096);
/// The host reaches memory at computed offsets slowly, which pays only while rows are short.
const MAX_HOST_SWEEP: usize = 1 << 10;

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
enum Home {
    /// In a variable, which has the same value in every thread.
    Uniform(Type),
    /// In a variable, for the one element that the thread has under this layout.
    Register(Type, Layout),
    Memory,
}

impl Body {
    /// Makes the body one kernel that runs a chunk of the rounds, if it can be. Gives the rounds in a chunk.
    pub(super) fn run_in_kernel(
        &mut self,
        rounds: usize,
        before: &mut Vec<Action>,
        abilities: &Abilities,
    ) -> Option<usize> {
        let (shape, passes) = self.common_shape().filter(|_| self.condition.is_none() && rounds > 1)?;
        let homes = self.homes(&shape, &passes)?;
        let instructions: usize = passes.iter().map(|(pass, _)| pass.kernel.instructions()).sum();
        let layouts: usize = passes.iter().map(|(pass, _)| pass.operands.len() + pass.outputs.len()).sum();
        let mut buffers: Vec<usize> =
            passes.iter().flat_map(|(pass, _)| pass.reads()).filter(|it| !homes.contains_key(it)).collect();
        buffers.sort_unstable();
        buffers.dedup();
        let held = self.state.iter().map(|it| match homes.get(&it.start) {
            Some(Home::Uniform(ty) | Home::Register(ty, _)) => ty.size(),
            _ => 0,
        });
        let in_memory = homes.values().filter(|home| **home == Home::Memory).count();
        let suits = instructions <= MAX_INSTRUCTIONS
            && layouts <= MAX_LAYOUTS
            && buffers.len() + in_memory + 2 * self.state.len() <= MAX_BUFFERS
            && held.sum::<usize>() <= MAX_HELD_BYTES
            && !(abilities.runs_on_host && in_memory > 0 && shape.count() > MAX_HOST_SWEEP);
        if !suits {
            return None;
        }
        let has_loops = passes.iter().any(|(pass, _)| pass.kernel.summary().has_loops);
        let most = if has_loops {
            CHUNKS.0
        } else {
            (LAUNCH_WORK / shape.count() / (instructions + layouts)).clamp(CHUNKS.0, CHUNKS.1)
        };
        let (chunk, at) = (most.min(rounds), self.actions[0].at);
        let table = self
            .actions
            .iter()
            .any(Action::may_fault)
            .then(|| FaultTable { first: self.add_buffer(Type::U32, 1), faults: self.add_buffer(FAULT, chunk) });
        // Other threads may still have to read a uniform value, so its new one goes to a fresh buffer.
        let (state, is_uniform) = (self.state.clone(), |buffer| matches!(homes.get(&buffer), Some(Home::Uniform(_))));
        for (array, it) in state.iter().enumerate() {
            self.state[array].end = if is_uniform(it.start) { self.add_like(it.start) } else { it.start };
        }

        let assembly = Assembly::new(&mut self.arguments);
        let mut kernel = Writer { assembly, homes: &homes, vars: FxHashMap::default(), inputs: Vec::new() };
        let carried: Vec<_> = state.iter().zip(&self.state).filter(|(it, _)| kernel.is_held(it.start)).collect();
        kernel.declare(&shape, &passes, carried.iter().map(|(it, _)| it.start));
        let round = kernel.rounds(self.counter, (chunk, rounds), table.is_some(), |kernel| {
            passes.iter().for_each(|(pass, _)| kernel.pass(pass));
            let ends: Vec<Value> = carried.iter().map(|(it, _)| kernel.assembly.get(kernel.vars[&it.end])).collect();
            carried.iter().zip(ends).for_each(|((it, _), end)| kernel.assembly.set(kernel.vars[&it.start], end));
        });
        carried.iter().for_each(|(_, it)| kernel.save(it.start, it.end, &shape));
        table.iter().for_each(|&table| kernel.leave_fault(table, round));
        self.actions = vec![Action::step(kernel.assembly.finish(shape), at)];
        if let Some(table) = table {
            let report = self.report(table);
            self.actions.push(report);
            before.push(self.fill(table.first, u32::MAX.into()));
        }
        Some(chunk)
    }

    /// The shape that all the passes can take, and each over that, with whether it has one element and so is every thread's.
    fn common_shape(&self) -> Option<(Shape, Vec<(Pass, bool)>)> {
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

    fn homes(&self, shape: &Shape, passes: &[(Pass, bool)]) -> Option<FxHashMap<usize, Home>> {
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

/// Writes the kernel's function.
struct Writer<'a> {
    assembly: Assembly<'a>,
    homes: &'a FxHashMap<usize, Home>,
    vars: FxHashMap<usize, Var>,
    /// The elements of constant buffers, and the offsets, that the thread has been given.
    inputs: Vec<((Input, Operand), Value)>,
}

impl Writer<'_> {
    fn is_held(&self, buffer: usize) -> bool {
        self.homes.get(&buffer).is_some_and(|home| *home != Home::Memory)
    }

    fn input(&mut self, input: Input, operand: Operand) -> Value {
        let known = self.inputs.iter().find(|known| known.0 == (input, operand)).map(|known| known.1);
        let value = known.unwrap_or_else(|| self.assembly.input(input, operand));
        self.inputs.extend(known.is_none().then_some(((input, operand), value)));
        value
    }

    fn position(&mut self, layout: Layout) -> Value {
        self.input(Input::Position, Operand { buffer: None, layout })
    }

    /// Asks for all the inputs, and loads the state into its variables.
    fn declare(&mut self, shape: &Shape, passes: &[(Pass, bool)], state: impl Iterator<Item = usize>) {
        let mut homes: Vec<_> = self.homes.iter().collect();
        homes.sort_unstable_by_key(|(buffer, _)| **buffer);
        for (&buffer, home) in homes {
            if let Home::Uniform(ty) | Home::Register(ty, _) = *home {
                self.vars.insert(buffer, self.assembly.builder.var(ty));
            }
        }
        for (pass, _) in passes {
            let outputs =
                pass.outputs.iter().map(|it| (Input::Position, Operand { buffer: Some(it.buffer), layout: it.layout }));
            for (input, operand) in pass.kernel.inputs.iter().copied().zip(pass.operands.iter().copied()).chain(outputs)
            {
                match operand.buffer.and_then(|buffer| self.homes.get(&buffer)) {
                    None => drop(self.input(input, operand)),
                    Some(Home::Memory) => drop(self.position(operand.layout)),
                    Some(_) => {}
                }
            }
        }
        for buffer in state {
            let (ty, offset) = self.place(buffer, shape);
            let value = self.assembly.load(buffer, ty, offset);
            self.assembly.set(self.vars[&buffer], value);
        }
    }

    /// The element of a buffer that is held in a variable.
    fn place(&mut self, buffer: usize, shape: &Shape) -> (Type, Value) {
        match self.homes[&buffer] {
            Home::Register(ty, layout) => (ty, self.position(layout.broadcast(shape, shape))),
            Home::Uniform(ty) => (ty, self.assembly.builder.constant(Scalar::U64, 0)),
            Home::Memory => unreachable!("it is not held"),
        }
    }

    /// The loop over one chunk of the rounds. Gives the variable that counts them, which stays at a round that fails.
    fn rounds(
        &mut self,
        counter: usize,
        (chunk, total): (usize, usize),
        may_fault: bool,
        body: impl FnOnce(&mut Self),
    ) -> Var {
        let (it, counter) = (&mut self.assembly, self.vars[&counter]);
        let ([chunk, total], done) = ([chunk, total].map(|number| it.number(Scalar::U64, number)), it.get(counter));
        let left = it.binary(Binary::Sub, total, done);
        let count = it.binary(Binary::Min, left, chunk);
        let (count, round, label) = (it.cast(count, Scalar::U32), it.builder.var(Type::U32), it.builder.label());
        let first = it.builder.constant(Scalar::U32, 0);
        it.set(round, first);
        it.builder.open(Opening::Loop(label));
        let number = it.get(round);
        let is_over = it.compare(Compare::Le, count, number);
        it.when(is_over, |it| it.builder.push(Stmt::Break(label)));
        body(self);

        let it = &mut self.assembly;
        if may_fault {
            let has_failed = it.has_failed().0;
            it.when(has_failed, |it| it.builder.push(Stmt::Break(label)));
        }
        for (var, scalar) in [(round, Scalar::U32), (counter, Scalar::U64)] {
            let (old, one) = (it.get(var), it.builder.constant(scalar, 1));
            let new = it.binary(Binary::Add, old, one);
            it.set(var, new);
        }
        it.builder.close();
        round
    }

    fn pass(&mut self, pass: &Pass) {
        let read = |(operand, &input): (&Operand, &Input)| match operand
            .buffer
            .filter(|buffer| self.homes.contains_key(buffer))
        {
            None => self.input(input, *operand),
            Some(buffer) if self.is_held(buffer) => self.assembly.get(self.vars[&buffer]),
            Some(buffer) => {
                let offset = self.position(operand.layout);
                self.assembly.load(buffer, input.ty(), offset)
            }
        };
        let inputs: Vec<Value> = pass.operands.iter().zip(&pass.kernel.inputs).map(read).collect();
        let results = self.assembly.inline(pass, &inputs, |buffer| self.vars.get(&buffer).copied());
        for (output, value) in pass.outputs.iter().zip(results) {
            match self.vars.get(&output.buffer) {
                Some(&var) => self.assembly.set(var, value),
                None => {
                    let offset = self.position(output.layout);
                    self.assembly.store(output.buffer, offset, value);
                }
            }
        }
    }

    /// Stores the variable of one buffer in another. The first thread does so for a uniform one.
    fn save(&mut self, from: usize, to: usize, shape: &Shape) {
        let ((_, offset), value) = (self.place(from, shape), self.assembly.get(self.vars[&from]));
        if from == to {
            return self.assembly.store(to, offset, value);
        }
        let thread = self.position(Layout::dense(shape));
        let is_first = self.assembly.compare(Compare::Eq, thread, offset);
        self.assembly.when(is_first, |it| it.store(to, offset, value));
    }

    /// Puts a fault in the table, if no thread has yet failed as early. Only one thread finds that so for any round.
    fn leave_fault(&mut self, table: FaultTable, round: Var) {
        let it = &mut self.assembly;
        let ((has_failed, fault), none) = (it.has_failed(), it.builder.no_fault());
        it.builder.push(Stmt::SetFault(none));
        it.when(has_failed, |it| {
            let (array, offset, value) =
                (it.written_array(table.first, Type::U32), it.builder.constant(Scalar::U64, 0), it.get(round));
            let earliest = it.builder.define(Type::U32, Op::Atomic { op: Atomic::Min, array, offset, value });
            let (is_earlier, place) = (it.compare(Compare::Lt, value, earliest), it.cast(value, Scalar::U64));
            it.when(is_earlier, |it| it.store(table.faults, place, fault));
        });
    }
}

impl Assembly<'_> {
    /// Whether a check has failed, and its fault.
    fn has_failed(&mut self) -> (Value, Value) {
        let fault = self.builder.define(FAULT, Op::Fault);
        let (site, none) = (self.builder.part(fault, 0), self.builder.constant(Scalar::U32, 0));
        (self.compare(Compare::Ne, site, none), fault)
    }
}
