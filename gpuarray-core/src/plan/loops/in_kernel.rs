//! Runs many rounds in one kernel, if each thread uses only what it has written itself.
//!
//! That is so of an ensemble of trajectories, whose state stays in registers, and of a sweep down the rows of an array, in which
//! each thread keeps to one column. Every thread computes the rank-0 values for itself.

use rustc_hash::FxHashMap;

use super::Body;
use super::assembly::Assembly;
use super::control::FaultTable;
use super::privacy::Home;
use crate::device::Abilities;
use crate::element::{Scalar, Type};
use crate::ir::{Atomic, Binary, Compare, FAULT, Op, Opening, Stmt, Value, Var};
use crate::layout::{Layout, Shape};
use crate::step::{Action, Input, Operand, Pass};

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
