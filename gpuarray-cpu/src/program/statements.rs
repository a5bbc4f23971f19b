//! The nodes for each kind of statement, and the registers of each value that one defines.

use gpuarray_core::__backend::ir::{Label, Op, Stmt, Value};

use super::{Compiler, Node, Uniform};
use crate::lifetimes::keeps_bits;
use crate::machine::FAULT;
use crate::registers::Register;
use crate::{groups, host, indexing, instructions, ramps};

impl Compiler<'_> {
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

    pub(super) fn stmt(&mut self, stmt: &Stmt) {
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
}
