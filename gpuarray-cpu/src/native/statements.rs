//! Writes a function's statements as Cranelift's blocks, inside a loop over lanes.
//!
//! A failed check ends the call at once. Only in a function that catches faults is it noted, for the statements after it to heed.

use std::mem::swap;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self, Block, InstBuilder};
use cranelift_frontend::{FunctionBuilder, Variable};
use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{Compare, FAULT, Function, Label, Op, Root, Stmt, Value, Var, any_statement};
use rustc_hash::{FxHashMap, FxHashSet};

use super::choice::Variation;
use super::lanes::{Lanes, WIDTH, type_of};
use super::operations::{self, constant, resize};
use super::places::{FIXED, Home, PLAIN};

pub fn catches_faults(function: &Function) -> bool {
    any_statement(&function.body, &|stmt| matches!(stmt, Stmt::SetFault(_) | Stmt::Let(_, Op::Fault)))
}

/// The arguments of the code, as `Entry` lists them.
pub struct Arguments {
    lanes: ir::Value,
    pub addresses: ir::Value,
    captures: ir::Value,
    pub scratch: ir::Value,
    fault: ir::Value,
}

/// What an emitter knows of four more lanes, whose statements alternate with those of the first four.
struct Twin {
    lane: ir::Value,
    values: Vec<Option<Vec<Lanes>>>,
    vars: Vec<Vec<Variable>>,
    homes: FxHashMap<Root, Home>,
    backlogs: Vec<usize>,
}

pub struct Emitter<'a> {
    pub builder: FunctionBuilder<'a>,
    pub function: &'a Function,
    pub arguments: Arguments,
    /// The first of the lanes that are being run, or the thread.
    pub lane: ir::Value,
    /// What varies, while several lanes are run together.
    pub packing: Option<&'a Variation<'a>>,
    /// The scalars of each value, unless they are only in its home.
    pub values: Vec<Option<Vec<Lanes>>>,
    /// The registers of each variable, unless it is only in its home.
    pub vars: Vec<Vec<Variable>>,
    pub homes: FxHashMap<Root, Home>,
    pub indexed_roots: FxHashSet<Root>,
    /// Where `Break` and `Continue` go.
    pub targets: FxHashMap<Label, [Block; 2]>,
    /// Which of the given addresses is the first array's, and which array is the first that a group shares.
    pub first_array: usize,
    pub first_shared: usize,
    pub scratch_bytes: usize,
    pub tables: Vec<Vec<u64>>,
    /// The fault so far, if faults are caught.
    noted: Option<[Variable; 3]>,
    /// Where packed code goes if a check fails, to run the same lanes singly.
    retry: Option<Block>,
    /// For each value, roughly how much must be computed for it that nothing else has needed yet.
    backlogs: Vec<usize>,
    twin: Option<Twin>,
}

impl<'a> Emitter<'a> {
    pub fn new(
        mut builder: FunctionBuilder<'a>,
        function: &'a Function,
        packing: Option<&'a Variation<'a>>,
    ) -> Emitter<'a> {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let [lanes, addresses, captures, scratch, fault] = builder.block_params(entry).try_into().expect("it has five");
        let columns = function.params.iter().copied().chain(function.results.iter().map(|&result| function.ty(result)));
        Emitter {
            lane: builder.ins().iconst(I64, 0),
            noted: catches_faults(function).then(|| [(); 3].map(|()| builder.declare_var(I64))),
            builder,
            function,
            arguments: Arguments { lanes, addresses, captures, scratch, fault },
            packing,
            values: Vec::new(),
            vars: Vec::new(),
            homes: FxHashMap::default(),
            indexed_roots: function.indexed_roots(),
            targets: FxHashMap::default(),
            first_array: columns.map(|ty| ty.scalar_count()).sum(),
            first_shared: usize::MAX,
            scratch_bytes: 16,
            tables: Vec::new(),
            retry: None,
            backlogs: vec![0; function.values.len()],
            twin: None,
        }
    }

    /// Gives the scratch bytes that the code needs, and the tables that it reads.
    pub fn finish(mut self) -> (usize, Vec<Vec<u64>>) {
        self.builder.ins().return_(&[]);
        self.builder.seal_all_blocks();
        self.builder.finalize();
        (self.scratch_bytes, self.tables)
    }

    /// Forgets all values, and finds room for the variables that have no home among `homes`.
    pub fn begin(&mut self, homes: FxHashMap<Root, Home>) {
        (self.values, self.vars, self.homes) = (vec![None; self.function.values.len()], Vec::new(), homes);
        for (var, &ty) in (0..).map(Var).zip(&self.function.vars) {
            let registers = ty.scalar().map(|scalar| self.declare(var, scalar));
            if registers.is_none() && !self.homes.contains_key(&Root::Var(var)) {
                let home = self.own_home(ty);
                self.homes.insert(Root::Var(var), home);
            }
            self.vars.push(registers.unwrap_or_default());
        }
    }

    /// Runs the function for each lane: `width` at a time if it is known what varies, and then the rest.
    pub fn all_lanes(&mut self, width: usize) {
        let (singly, lanes, zero) = (self.builder.create_block(), self.arguments.lanes, self.lane);
        let done = self.builder.declare_var(I64);
        self.builder.def_var(done, zero);
        if self.packing.is_some() {
            self.retry = Some(singly);
            let end = self.builder.ins().band_imm(lanes, -(width as i64));
            self.count(zero, end, width, |this, lane| {
                this.twin = (width > WIDTH).then(|| Twin {
                    lane: this.builder.ins().iadd_imm(lane, WIDTH as i64),
                    values: Vec::new(),
                    vars: Vec::new(),
                    homes: FxHashMap::default(),
                    backlogs: this.backlogs.clone(),
                });
                this.builder.def_var(done, lane);
                this.lanes_from(lane)
            });
            self.builder.def_var(done, end);
        }
        self.go_on_in(singly);
        (self.packing, self.retry, self.twin) = (None, None, None);
        let first = self.builder.use_var(done);
        self.count(first, lanes, 1, Self::lanes_from);
    }

    fn lanes_from(&mut self, lane: ir::Value) {
        let function = self.function;
        self.lane = lane;
        self.with_twin(|this| this.begin(FxHashMap::default()));
        let zero = self.builder.ins().iconst(I64, 0);
        self.noted.into_iter().flatten().for_each(|part| self.builder.def_var(part, zero));
        self.block(&function.body);
        if let Some(noted) = self.noted {
            let fault = noted.map(|part| self.builder.use_var(part));
            let is_sound = self.builder.ins().icmp_imm(IntCC::Equal, fault[0], 0);
            self.unless(is_sound, |this| this.fail(fault));
        }
        self.with_twin(|this| {
            let mut number = function.params.iter().map(|ty| ty.scalar_count()).sum::<usize>()..;
            for &result in &function.results {
                for (leaf, lanes) in function.ty(result).leaves().iter().zip(this.scalars(result)) {
                    this.write_column(number.next().expect("it has no end"), leaf.scalar, lanes);
                }
            }
        });
    }

    /// Writes something for the current lanes, and again for their twin if they have one.
    fn with_twin(&mut self, write: impl Fn(&mut Self)) {
        for _ in 0..1 + usize::from(self.twin.is_some()) {
            write(self);
            if let Some(twin) = &mut self.twin {
                swap(&mut self.lane, &mut twin.lane);
                swap(&mut self.values, &mut twin.values);
                swap(&mut self.vars, &mut twin.vars);
                swap(&mut self.homes, &mut twin.homes);
                swap(&mut self.backlogs, &mut twin.backlogs);
            }
        }
    }

    /// Ends the current block with a jump to another, and goes on there.
    pub fn go_on_in(&mut self, block: Block) {
        self.builder.ins().jump(block, &[]);
        self.builder.switch_to_block(block);
    }

    /// Jumps. What is written next is never run.
    pub fn jump(&mut self, to: Block) {
        self.builder.ins().jump(to, &[]);
        let nowhere = self.builder.create_block();
        self.builder.switch_to_block(nowhere);
    }

    /// `for k in (first..end).step_by(step)`.
    pub fn count(&mut self, first: ir::Value, end: ir::Value, step: usize, body: impl FnOnce(&mut Self, ir::Value)) {
        let [head, after] = [(); 2].map(|()| self.builder.create_block());
        let k = self.builder.append_block_param(head, I64);
        let go_on = |builder: &mut FunctionBuilder, next| {
            let is_inside = builder.ins().icmp(IntCC::UnsignedLessThan, next, end);
            builder.ins().brif(is_inside, head, &[next.into()], after, &[]);
        };
        go_on(&mut self.builder, first);
        self.builder.switch_to_block(head);
        body(self, k);
        let next = self.builder.ins().iadd_imm(k, step as i64);
        go_on(&mut self.builder, next);
        self.builder.switch_to_block(after);
    }

    /// `if cond { side(true) } else { side(false) }`.
    pub fn branch(&mut self, cond: ir::Value, mut side: impl FnMut(&mut Self, bool)) {
        let [then, otherwise, after] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().brif(cond, then, &[], otherwise, &[]);
        for (block, is_then) in [(then, true), (otherwise, false)] {
            self.builder.switch_to_block(block);
            side(self, is_then);
            self.builder.ins().jump(after, &[]);
        }
        self.builder.switch_to_block(after);
    }

    /// `if !cond { rare }`.
    fn unless(&mut self, cond: ir::Value, rare: impl FnOnce(&mut Self)) {
        let [cold, after] = [(); 2].map(|()| self.builder.create_block());
        self.builder.ins().brif(cond, after, &[], cold, &[]);
        self.builder.set_cold_block(cold);
        self.builder.switch_to_block(cold);
        rare(self);
        self.go_on_in(after);
    }

    /// Reports a fault, and returns.
    fn fail(&mut self, fault: [ir::Value; 3]) {
        for (part, offset) in fault.into_iter().zip([0, 8, 16]) {
            self.builder.ins().store(PLAIN, part, self.arguments.fault, offset);
        }
        self.builder.ins().return_(&[]);
        let nowhere = self.builder.create_block();
        self.builder.switch_to_block(nowhere);
    }

    /// Writes what is to be skipped after a fault.
    fn if_sound(&mut self, mut write: impl FnMut(&mut Self)) {
        let Some([site, ..]) = self.noted else { return write(self) };
        let site = self.builder.use_var(site);
        self.branch(site, |this, has_failed| {
            if !has_failed {
                write(this)
            }
        });
    }

    fn note(&mut self, fault: [ir::Value; 3]) {
        for (part, value) in self.noted.expect("faults are caught").into_iter().zip(fault) {
            let wide = resize(&mut self.builder, value, false, I64);
            self.builder.def_var(part, wide);
        }
    }

    fn check(&mut self, ok: Value, fault @ [site, index, len]: [Value; 3]) {
        // A tidied function says so when the check is of its own index and length.
        let holds = match ok == site {
            true => {
                let (less, operands) = (Op::Compare(Compare::Lt, index, len), [index, len].map(|it| self.scalar(it)));
                operations::apply(&mut self.builder, &less, [self.function.scalar(index), Scalar::Bool], &operands)
            }
            false => self.scalar(ok),
        };
        let conditions = match holds {
            Lanes::Packed([mask, _]) => vec![self.builder.ins().vall_true(mask)],
            _ => holds.registers().to_vec(),
        };
        for cond in conditions {
            self.unless(cond, |this| {
                if let Some(retry) = this.retry {
                    return this.jump(retry);
                }
                let fault = fault.map(|part| {
                    let value = this.scalar(part).one();
                    resize(&mut this.builder, value, this.function.scalar(part).is_signed(), I64)
                });
                if this.noted.is_some() { this.if_sound(|this| this.note(fault)) } else { this.fail(fault) }
            });
        }
    }

    pub fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            match stmt {
                Stmt::Let(..) | Stmt::Store(..) | Stmt::Check { .. } => self.with_twin(|this| this.stmt(stmt)),
                _ => self.stmt(stmt),
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value, op) => {
                if let Some(scalars) = self.define(*value, op) {
                    self.keep_in_order(stmt, *value, &scalars);
                    self.bind(*value, scalars);
                }
            }
            Stmt::Store(place, value) => {
                let scalars = self.scalars(*value);
                match place.root {
                    Root::Element { .. } => self.if_sound(|this| this.store(place, &scalars)),
                    _ => self.store(place, &scalars),
                }
            }
            Stmt::If { cond, then, otherwise } => {
                let cond = self.scalar(*cond).one();
                self.branch(cond, |this, is_then| this.block(if is_then { then } else { otherwise }))
            }
            Stmt::Scope(label, body) => {
                let after = self.builder.create_block();
                self.targets.insert(*label, [after; 2]);
                self.block(body);
                self.go_on_in(after);
            }
            Stmt::Loop(label, body) => {
                let [after, head] = [(); 2].map(|()| self.builder.create_block());
                self.targets.insert(*label, [after, head]);
                self.go_on_in(head);
                self.if_sound(|this| {
                    this.block(body);
                    this.jump(head);
                });
                self.go_on_in(after);
            }
            Stmt::Break(label) => self.jump(self.targets[label][0]),
            Stmt::Continue(label) => self.jump(self.targets[label][1]),
            Stmt::Check { ok, site, index, len } => self.check(*ok, [*site, *index, *len]),
            Stmt::SetFault(fault) => {
                let parts = self.scalars(*fault);
                self.note([0, 1, 2].map(|k| parts[k].one()))
            }
            Stmt::Barrier(_) | Stmt::Halt => unreachable!("it spans a group"),
        }
    }

    /// Cranelift puts off each operation until its result is used, and so would spill the operands of a long chain. A store now
    /// and then, to the first bytes of the scratch memory, is such a use.
    fn keep_in_order(&mut self, stmt: &Stmt, value: Value, scalars: &[Lanes]) {
        const LONGEST_BACKLOG: usize = 24;
        let waiting: usize = stmt.operands().iter().map(|operand| self.backlogs[operand.0 as usize]).sum();
        let backlog = match stmt {
            Stmt::Let(_, Op::Load(place)) if !matches!(place.root, Root::Var(_)) || !place.path.is_empty() => 4,
            Stmt::Let(_, Op::Const(_) | Op::Capture(_) | Op::Param(_) | Op::Load(_)) => 0,
            _ => waiting + 1,
        };
        let is_due = backlog > LONGEST_BACKLOG && self.function.ty(value).scalar().is_some_and(|it| it != Scalar::Bool);
        for &register in if is_due { scalars[0].registers() } else { &[] } {
            self.builder.ins().store(PLAIN, register, self.arguments.scratch, 0);
        }
        self.backlogs[value.0 as usize] = if is_due { 0 } else { backlog.min(LONGEST_BACKLOG) };
    }

    /// The scalars of a new value, unless it has been given a home that already holds them.
    pub fn define(&mut self, value: Value, op: &Op) -> Option<Vec<Lanes>> {
        let (function, ty) = (self.function, self.function.ty(value));
        Some(match op {
            Op::Param(k) => {
                let first: usize = function.params[..*k as usize].iter().map(|ty| ty.scalar_count()).sum();
                ty.leaves().iter().zip(first..).map(|(leaf, number)| self.read_column(number, leaf.scalar)).collect()
            }
            Op::Capture(k) => {
                let offset: usize = function.captures[..*k as usize].iter().map(|ty| 8 * ty.words()).sum();
                let start = self.builder.ins().iadd_imm(self.arguments.captures, offset as i64);
                if ty.scalar().is_some() {
                    return Some(self.read(ty, FIXED, (Lanes::One(start), 0)));
                }
                self.homes.insert(Root::Value(value), Home { start, is_per_thread: false, is_fixed: true });
                return None;
            }
            Op::Const(bits) => vec![Lanes::One(constant(&mut self.builder, function.scalar(value), *bits))],
            Op::Make(parts) => parts.iter().flat_map(|&part| self.scalars(part)).collect(),
            Op::Repeat(item) => self.scalars(*item).repeat(ty.part_count()),
            Op::Load(place) => self.load(place),
            Op::Select(cond, a, b) => {
                let (cond, a, b) = (self.scalar(*cond), self.scalars(*a), self.scalars(*b));
                let sides = ty.leaves().into_iter().zip(a.into_iter().zip(b));
                sides.map(|(leaf, (a, b))| operations::select(&mut self.builder, leaf.scalar, [cond, a, b])).collect()
            }
            Op::Atomic { op, array, offset, value: operand } => {
                let old = self.builder.declare_var(type_of(function.scalar(value)));
                self.if_sound(|this| {
                    let found = this.atomic(*op, *array, *offset, *operand);
                    this.builder.def_var(old, found);
                });
                vec![Lanes::One(self.builder.use_var(old))]
            }
            Op::Fault => {
                let parts = FAULT.leaves().into_iter().zip(self.noted.expect("faults are caught"));
                let narrowed = parts.map(|(leaf, part)| {
                    let wide = self.builder.use_var(part);
                    Lanes::One(resize(&mut self.builder, wide, false, type_of(leaf.scalar)))
                });
                narrowed.collect()
            }
            Op::Shuffle { .. } | Op::Any(_) | Op::Host(..) => unreachable!("it is no work of one thread"),
            Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Fma(..) | Op::Cast(_) | Op::Bitcast(_) => {
                let operands = Stmt::Let(value, op.clone()).operands();
                let types = [operands[operands.len() - 1], value].map(|value| function.scalar(value));
                let operands: Vec<_> = operands.iter().map(|&operand| self.scalar(operand)).collect();
                vec![operations::apply(&mut self.builder, op, types, &operands)]
            }
        })
    }
}
