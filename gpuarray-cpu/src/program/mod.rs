//! Turns an IR function into instructions on registers.
//!
//! A value is the list of the registers that hold its scalars, so building a struct or taking one
//! apart moves nothing.

use std::collections::BTreeMap;

use gpuarray_core::__backend::ir::{Function, Label, Op, Part, Place, Root, Stmt, Value};
use gpuarray_core::__backend::{Kind, Scalar, Type};
use rustc_hash::FxHashMap;

use crate::indexing::{self, Position};
use crate::instructions::{self, Instruction};
use crate::lifetimes::{Lifetimes, keeps_bits};
use crate::machine::{FAULT, RESERVED};
use crate::ramps::{self, Slot};
use crate::registers::Register;
use crate::{groups, host};

/// The registers that control flow keeps masks in say which lanes are waiting, or have jumped.
pub enum Node {
    Run(Instruction),
    If { cond: Register, then: Vec<Node>, otherwise: Vec<Node>, waiting: Register },
    Scope { body: Vec<Node>, left: Register },
    Loop { body: Vec<Node>, left: Register, skipped: Register },
    Jump(Register),
}

/// What a register that never changes holds.
#[derive(Clone, Copy)]
pub enum Uniform {
    Bits(u64),
    /// The scalar at this offset of the step's captures.
    Captured(usize),
}

#[derive(Default)]
pub struct Program {
    pub body: Vec<Node>,
    /// The scalars of all the parameters, and of all the results, in order.
    pub params: Vec<Register>,
    pub results: Vec<Register>,
    pub uniforms: Vec<(Register, Uniform)>,
    /// Computes what depends on those alone.
    pub prologue: Vec<Instruction>,
    /// The bytes that one lane of every register takes.
    pub lane_bytes: usize,
    pub ramps: Vec<Slot>,
    /// The arrays that it writes.
    pub written: Vec<usize>,
    /// Whether lanes may become inactive.
    pub branches: bool,
    pub has_loops: bool,
    /// Whether it needs the registers for a fault's index and length.
    pub has_faults: bool,
}

struct Compiler<'a> {
    function: &'a Function,
    program: Program,
    lifetimes: Lifetimes,
    /// The time of the current statement, and the last at which the value that it defines is read.
    now: usize,
    until: usize,
    /// The registers that hold values, by the last time at which they are read, and those that no longer do.
    busy: BTreeMap<usize, Vec<Register>>,
    free: Vec<Register>,
    /// The slot of each register, by its `at`, that now holds a ramp.
    ramps: FxHashMap<usize, usize>,
    values: Vec<Vec<Register>>,
    vars: Vec<Vec<Register>>,
    params: Vec<Vec<Register>>,
    captures: FxHashMap<u32, Vec<Register>>,
    /// By size and bits.
    constants: FxHashMap<(usize, u64), Register>,
    /// The masks that `Break` and `Continue` gather lanes in.
    labels: FxHashMap<Label, [Register; 2]>,
    nodes: Vec<Node>,
}

impl Program {
    pub fn new(function: &Function) -> Program {
        Program::with_positions(function, &[])
    }

    /// For a function of which some parameters, by number, are positions. Their ramps take the first slots.
    pub fn with_positions(function: &Function, positions: &[usize]) -> Program {
        let mut function = function.clone();
        report_narrow_indices(&mut function.body, &function.values, &mut FxHashMap::default());
        let function = &function;
        let mut compiler = Compiler {
            function,
            program: Program { lane_bytes: RESERVED, has_loops: function.summary.has_loops, ..Program::default() },
            lifetimes: Lifetimes::new(function),
            now: 0,
            until: usize::MAX,
            busy: BTreeMap::new(),
            free: Vec::new(),
            ramps: FxHashMap::default(),
            values: vec![Vec::new(); function.values.len()],
            vars: Vec::new(),
            params: Vec::new(),
            captures: FxHashMap::default(),
            constants: FxHashMap::default(),
            labels: FxHashMap::default(),
            nodes: Vec::new(),
        };
        let params: Vec<_> = function.params.iter().map(|&ty| compiler.lasting_registers(ty)).collect();
        positions.iter().for_each(|&k| _ = compiler.add_ramp(params[k][0], false));
        compiler.params = function
            .params
            .iter()
            .zip(&params)
            .map(|(&ty, given)| compiler.with_true_bools(ty, given.clone()))
            .collect();
        compiler.vars = function.vars.iter().map(|&ty| compiler.lasting_registers(ty)).collect();
        function.body.iter().for_each(|stmt| compiler.stmt(stmt));
        let results = function.results.iter().flat_map(|&result| compiler.value(result)).collect();
        Program { body: compiler.nodes, params: params.concat(), results, ..compiler.program }
    }
}

/// Gives each check its index as it was before it was widened, which then need not be done until the check fails.
fn report_narrow_indices(block: &mut [Stmt], types: &[Type], before: &mut FxHashMap<Value, Value>) {
    for stmt in block {
        match stmt {
            Stmt::Let(wide, Op::Cast(a)) if types[a.0 as usize].scalar().is_some_and(|a| !a.is_float()) => {
                _ = before.insert(*wide, *a)
            }
            Stmt::Check { index, .. } => *index = *before.get(index).unwrap_or(index),
            _ => stmt.blocks_mut().into_iter().flatten().for_each(|inner| report_narrow_indices(inner, types, before)),
        }
    }
}

fn scalar_count(ty: Type) -> usize {
    match ty.kind() {
        Kind::Scalar(_) => 1,
        Kind::Array(item, len) => len * scalar_count(item),
        Kind::Record(_, fields) => fields.iter().map(|field| scalar_count(field.ty)).sum(),
    }
}

impl Compiler<'_> {
    /// A register that has no other use.
    fn lasting(&mut self, size: usize) -> Register {
        self.program.lane_bytes += size;
        Register { at: self.program.lane_bytes - size, size }
    }

    fn lasting_registers(&mut self, ty: Type) -> Vec<Register> {
        ty.leaves().iter().map(|leaf| self.lasting(leaf.scalar.size())).collect()
    }

    /// A register for the value that is being defined.
    fn register(&mut self, size: usize) -> Register {
        let free = self.free.iter().rposition(|free| free.size == size).map(|k| self.free.remove(k));
        let register = free.unwrap_or_else(|| self.lasting(size));
        self.ramps.remove(&register.at);
        self.busy.entry(self.until).or_default().push(register);
        register
    }

    fn registers(&mut self, ty: Type) -> Vec<Register> {
        ty.leaves().iter().map(|leaf| self.register(leaf.scalar.size())).collect()
    }

    /// The registers of a value, which along a row may not be filled.
    fn holders(&self, value: Value) -> &[Register] {
        &self.values[value.0 as usize]
    }

    /// The registers of a value that is read lane by lane.
    fn value(&mut self, value: Value) -> Vec<Register> {
        let registers = self.holders(value).to_vec();
        for slot in registers.iter().filter_map(|register| self.ramps.get(&register.at)) {
            self.program.ramps[*slot].is_spread = true;
        }
        registers
    }

    fn scalar(&mut self, value: &Value) -> Register {
        self.value(*value)[0]
    }

    fn add_ramp(&mut self, register: Register, is_level: bool) -> usize {
        self.ramps.insert(register.at, self.program.ramps.len());
        self.program.ramps.push(Slot { register, is_level, is_spread: false });
        self.program.ramps.len() - 1
    }

    fn add_uniform(&mut self, register: Register, uniform: Uniform) {
        self.program.uniforms.push((register, uniform));
        self.add_ramp(register, true);
    }

    fn run(&mut self, instruction: Instruction) {
        self.nodes.push(Node::Run(instruction));
    }

    /// New registers, each filled by `instruction` from one of `from`.
    fn each(
        &mut self,
        from: &[Register],
        instruction: impl Fn(usize, Register, Register) -> Instruction,
    ) -> Vec<Register> {
        let fill = |(k, &from): (usize, &Register)| {
            let to = self.register(from.size);
            self.run(instruction(k, to, from));
            to
        };
        from.iter().enumerate().map(fill).collect()
    }

    /// Elements from memory, with every `bool` in them made 0 or 1.
    fn with_true_bools(&mut self, ty: Type, mut registers: Vec<Register>) -> Vec<Register> {
        for (register, _) in registers.iter_mut().zip(ty.leaves()).filter(|(_, leaf)| leaf.scalar == Scalar::Bool) {
            *register = self.each(&[*register], |_, to, from| instructions::truth(to, from))[0];
        }
        registers
    }

    fn block(&mut self, stmts: &[Stmt]) -> Vec<Node> {
        let outer = std::mem::take(&mut self.nodes);
        stmts.iter().for_each(|stmt| self.stmt(stmt));
        std::mem::replace(&mut self.nodes, outer)
    }

    fn labelled(&mut self, label: Label, body: &[Stmt]) -> ([Register; 2], Vec<Node>) {
        let masks = [self.lasting(1), self.lasting(1)];
        self.labels.insert(label, masks);
        (masks, self.block(body))
    }

    fn stmt(&mut self, stmt: &Stmt) {
        self.free.extend(self.busy.remove(&self.now).into_iter().flatten());
        self.now += 1;
        self.program.has_faults |= matches!(
            stmt,
            Stmt::Check { .. } | Stmt::SetFault(_) | Stmt::Halt | Stmt::Let(_, Op::Fault | Op::Host(..))
        );
        let node = match stmt {
            Stmt::Let(value, op) => {
                self.until = self.lifetimes.until(*value);
                if self.until == self.now && matches!(op, Op::Cast(_)) {
                    return;
                }
                let registers = self.define(*value, op);
                return self.values[value.0 as usize] = registers;
            }
            Stmt::Store(place, value) => return self.store(place, *value),
            Stmt::SetFault(value) => {
                self.run(Box::new(|machine| machine.may_have_failed = true));
                return FAULT
                    .iter()
                    .zip(self.value(*value))
                    .for_each(|(&to, from)| self.run(instructions::assign(to, from)));
            }
            Stmt::Check { ok, site, index, len } => {
                let is_signed = self.function.scalar(*index).is_signed();
                Node::Run(instructions::check(
                    self.scalar(ok),
                    [site, index, len].map(|value| self.scalar(value)),
                    is_signed,
                ))
            }
            Stmt::If { cond, then, otherwise } => Node::If {
                cond: self.scalar(cond),
                then: self.block(then),
                otherwise: self.block(otherwise),
                waiting: self.lasting(1),
            },
            Stmt::Scope(label, body) => {
                let ([left, _], body) = self.labelled(*label, body);
                Node::Scope { body, left }
            }
            Stmt::Loop(label, body) => {
                let ([left, skipped], body) = self.labelled(*label, body);
                Node::Loop { body, left, skipped }
            }
            // The threads of a group are lanes, and so always in step.
            Stmt::Barrier(_) => return,
            Stmt::Halt => Node::Run(groups::halt()),
            Stmt::Break(label) => Node::Jump(self.labels[label][0]),
            Stmt::Continue(label) => Node::Jump(self.labels[label][1]),
        };
        self.program.branches |= !matches!(node, Node::Run(_));
        self.nodes.push(node);
    }

    fn define(&mut self, value: Value, op: &Op) -> Vec<Register> {
        let (function, ty) = (self.function, self.function.ty(value));
        match op {
            Op::Param(k) => self.params[*k as usize].clone(),
            Op::Capture(k) => self.capture(*k),
            Op::Bitcast(a) => self.holders(*a).to_vec(),
            Op::Cast(a) if keeps_bits(function, *a, value) => self.holders(*a).to_vec(),
            Op::Make(parts) => parts.iter().flat_map(|&part| self.holders(part)).copied().collect(),
            Op::Repeat(item) => self.holders(*item).repeat(ty.part_count()),
            Op::Fault => self.each(&FAULT, |_, to, from| instructions::copy(to, from)),
            Op::Load(place) => self.load(place, ty),
            Op::Host(action, operands) => {
                let (to, operands) = (
                    self.registers(ty),
                    operands.iter().map(|&value| (function.ty(value), self.value(value))).collect(),
                );
                self.run(host::act(*action, operands, (ty, to.clone())));
                self.with_true_bools(ty, to)
            }
            Op::Select(cond, a, b) => {
                let (cond, a, b) = (self.scalar(cond), self.value(*a), self.value(*b));
                self.each(&a, |k, to, a| instructions::select(to, [cond, a, b[k]]))
            }
            Op::Const(bits) => {
                if !self.constants.contains_key(&(ty.size(), *bits)) {
                    let to = self.lasting(ty.size());
                    self.add_uniform(to, Uniform::Bits(*bits));
                    self.constants.insert((ty.size(), *bits), to);
                }
                vec![self.constants[&(ty.size(), *bits)]]
            }
            Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Fma(..) | Op::Cast(_) => {
                vec![self.compute(value, op)]
            }
            _ => {
                let to = self.register(ty.size());
                let instruction = match op {
                    Op::Shuffle { word, from, .. } => groups::shuffle(to, self.scalar(word), self.scalar(from)),
                    Op::Any(a) => groups::any(to, self.scalar(a)),
                    Op::Atomic { op, array, offset, value: operand } => {
                        self.program.written.push(*array as usize);
                        let operands = [offset, operand].map(|value| self.scalar(value));
                        indexing::atomic(*op, function.scalar(value), to, *array as usize, operands)
                    }
                    _ => unreachable!("handled above"),
                };
                self.run(instruction);
                vec![to]
            }
        }
    }

    /// Defines a scalar that depends on its operands alone: once for a launch, or as a ramp, or else lane by lane.
    fn compute(&mut self, value: Value, op: &Op) -> Register {
        let (function, operands) = (self.function, Stmt::Let(value, op.clone()).operands());
        let (scalar, of) = (function.scalar(value), function.scalar(operands[0]));
        let from: Vec<Register> = operands.iter().map(|&operand| self.holders(operand)[0]).collect();
        let slots: Option<Vec<usize>> = from.iter().map(|register| self.ramps.get(&register.at).copied()).collect();
        let is_level = |slots: &Vec<usize>| slots.iter().all(|&slot| self.program.ramps[slot].is_level);
        let is_level = slots.as_ref().is_some_and(is_level);
        let to = if is_level { self.lasting(scalar.size()) } else { self.register(scalar.size()) };
        let by_lane = instructions::of_scalars(op, [of, scalar], to, &from);
        let ends = slots.map(|slots| [slots[0], slots[slots.len() - 1]]);
        let rule = ends.and_then(|ends| ramps::rule(op, [of, scalar], ends.map(|slot| self.program.ramps[slot])));
        match (is_level, ends.zip(rule)) {
            (true, _) => {
                self.program.prologue.push(by_lane);
                self.add_ramp(to, true);
            }
            (false, Some((ends, rule))) => {
                let slot = self.add_ramp(to, false);
                self.run(ramps::instruction(slot, ends, rule, by_lane));
            }
            (false, None) => {
                operands.iter().for_each(|&operand| _ = self.value(operand));
                self.run(by_lane);
            }
        }
        to
    }

    fn capture(&mut self, k: u32) -> Vec<Register> {
        if let Some(registers) = self.captures.get(&k) {
            return registers.clone();
        }
        let types = &self.function.captures;
        let (start, ty): (usize, _) =
            (types[..k as usize].iter().map(|ty| ty.size().next_multiple_of(8)).sum(), types[k as usize]);
        let registers = self.lasting_registers(ty);
        for (&register, leaf) in registers.iter().zip(ty.leaves()) {
            self.add_uniform(register, Uniform::Captured(start + leaf.offset));
        }
        self.captures.insert(k, registers.clone());
        registers
    }

    /// Where a place starts: in bytes if it is in an array, and otherwise among its root's registers.
    /// The caller sees to it that an element's offset is filled.
    fn position(&mut self, place: &Place) -> Position {
        let (mut ty, mut position) = (self.function.root_type(place.root), Position::default());
        let in_memory = matches!(place.root, Root::Element { .. });
        if let Root::Element { offset, .. } = &place.root {
            position.indices.push((self.holders(*offset)[0], ty.size()));
        }
        for part in &place.path {
            let k = if let Part::Fixed(k) = part { *k as usize } else { 0 };
            let (inner, offset) = ty.part(k);
            position.fixed +=
                if in_memory { offset } else { (0..k).map(|earlier| scalar_count(ty.part(earlier).0)).sum() };
            if let Part::Indexed(index) = part {
                position.indices.push((self.scalar(index), if in_memory { inner.size() } else { scalar_count(inner) }));
            }
            ty = inner;
        }
        position
    }

    fn load(&mut self, place: &Place, ty: Type) -> Vec<Register> {
        let (position, count) = (self.position(place), scalar_count(ty));
        let (whole, changes) = match place.root {
            Root::Value(value) if position.indices.is_empty() => (self.holders(value).to_vec(), false),
            Root::Value(value) => (self.value(value), false),
            Root::Var(var) => (self.vars[var.0 as usize].clone(), self.lifetimes.changes(var, self.now, self.until)),
            Root::Element { array, offset } => return self.load_element(array as usize, offset, position, ty),
        };
        if position.indices.is_empty() {
            let part = &whole[position.fixed..][..count];
            return if changes { self.each(part, |_, to, from| instructions::copy(to, from)) } else { part.to_vec() };
        }
        let to = self.registers(ty);
        self.run(indexing::pick(to.clone(), whole, position));
        to
    }

    fn load_element(&mut self, array: usize, offset: Value, position: Position, ty: Type) -> Vec<Register> {
        let (to, ramp) = (
            self.registers(ty),
            self.ramps.get(&self.holders(offset)[0].at).copied().filter(|_| position.indices.len() == 1),
        );
        if ramp.is_none() {
            self.value(offset);
        }
        for (&to, leaf) in to.iter().zip(ty.leaves()) {
            let position = Position { fixed: position.fixed + leaf.offset, ..position.clone() };
            self.run(match ramp {
                Some(slot) => indexing::gather_by_ramp(to, array, position, slot),
                None => indexing::gather(to, array, position),
            });
        }
        self.with_true_bools(ty, to)
    }

    fn store(&mut self, place: &Place, value: Value) {
        let (position, from) = (self.position(place), self.value(value));
        match place.root {
            Root::Value(_) => unreachable!("a value is never written"),
            Root::Var(var) if position.indices.is_empty() => {
                let to = self.vars[var.0 as usize][position.fixed..].to_vec();
                to.into_iter().zip(from).for_each(|(to, from)| self.run(instructions::assign(to, from)));
            }
            Root::Var(var) => self.run(indexing::put(self.vars[var.0 as usize].clone(), position, from)),
            Root::Element { array, offset } => {
                self.value(offset);
                self.program.written.push(array as usize);
                let scalars = self.function.place_type(place).leaves().into_iter().zip(from).collect();
                self.run(indexing::scatter(scalars, array as usize, position));
            }
        }
    }
}
