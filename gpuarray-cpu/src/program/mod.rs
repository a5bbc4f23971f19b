//! Turns an IR function into instructions on registers.
//!
//! A value is the list of the registers that hold its scalars, so building a struct or taking one
//! apart moves nothing.

mod compiled;
mod places;
mod statements;

use std::collections::BTreeMap;

use gpuarray_core::__backend::ir::{Function, Label, Op, Stmt, Value};
use gpuarray_core::__backend::{Scalar, Type};
use rustc_hash::FxHashMap;

use crate::instructions::{self, Instruction};
use crate::lifetimes::Lifetimes;
use crate::machine::RESERVED;
use crate::native::{Engine, Native};
use crate::ramps::RampInfo;
use crate::registers::Register;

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
    pub ramps: Vec<RampInfo>,
    /// The arrays that it writes.
    pub written: Vec<usize>,
    /// Whether lanes may become inactive.
    pub branches: bool,
    pub has_loops: bool,
    /// Whether it needs the registers for a fault's index and length.
    pub has_faults: bool,
    /// How many lanes its native code takes at a time, if it has any, and the memory that the code works in.
    pub native_width: Option<usize>,
    pub scratch_bytes: usize,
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
    /// For a function of which some parameters, by number, are positions. Their ramps take the first slots.
    pub fn new(function: &Function, positions: &[usize], engine: Engine) -> Program {
        let function = &function.unrolled();
        match Native::of_elements(function, positions, engine) {
            Some(native) => Program::calling(native, function, positions),
            None => Program::interpreting(function, positions),
        }
    }

    pub fn interpreting(function: &Function, positions: &[usize]) -> Program {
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
        Program {
            body: compiler.nodes,
            params: params.concat(),
            results,
            written: function.written_arrays(),
            ..compiler.program
        }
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
        self.program.ramps.push(RampInfo { register, is_level, is_spread: false });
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
}
