//! The code for a whole group of a user's kernel, which runs each stretch between barriers for one thread after another.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{self, InstBuilder};
use gpuarray_core::__backend::ir::{
    Binary, Compare, Function, Label, Op, Place, Root, Stmt, Value, any_statement, for_each_statement, pieces,
};
use gpuarray_core::__backend::{GroupKernel, Scalar, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lanes::Lanes;
use super::places::{FIXED, Home, PLAIN};
use super::statements::Emitter;

struct Group<'a, 'b> {
    emitter: &'a mut Emitter<'b>,
    threads: usize,
    /// The definitions that are so cheap that each stretch repeats them.
    repeated: &'a FxHashMap<Value, Op>,
    /// For each thread a `u32`: 0, or the `way` by which it left a spanning block whose end it now waits for.
    away: ir::Value,
    /// The spanning loops and blocks around the current place, each with whether any thread can have left it by now.
    labels: Vec<(Label, bool)>,
}

fn way(label: Label, continues: bool) -> i64 {
    2 * i64::from(label.0) + 1 + i64::from(continues)
}

impl Emitter<'_> {
    pub fn whole_group(&mut self, kernel: &GroupKernel) {
        let (function, threads) = (self.function, kernel.threads);
        self.first_array = 1;
        self.first_shared = kernel.arrays.iter().filter(|space| !matches!(space, Space::Shared(_))).count();
        let repeated = &cheap_definitions(function);
        let mut kept = function.kept_for_each_thread();
        kept.retain(|root| !matches!(root, Root::Value(value) if repeated.contains_key(value)));
        for_each_statement(&function.body, &mut |stmt| {
            if let Stmt::Let(value, Op::Shuffle { .. } | Op::Any(_)) = stmt {
                kept.insert(Root::Value(*value));
            }
        });
        let home = |root| {
            let start = self.scratch(threads * function.root_type(root).size());
            (root, Home { start, is_per_thread: true, is_fixed: false })
        };
        let homes = kept.into_iter().map(home).collect();
        self.begin(homes);
        let away = self.scratch(4 * threads);
        let mut group = Group { emitter: self, threads, repeated, away, labels: Vec::new() };
        if any_statement(&function.body, &|stmt| stmt.spans_group() && !stmt.is_collective()) {
            group.each_thread(|this| this.set_away(0));
        }
        group.block(&function.body);
    }
}

impl Group<'_, '_> {
    /// Writes a loop over the first so many threads. No value is in a register at its start.
    fn first_threads(&mut self, count: usize, body: impl FnOnce(&mut Group)) {
        let [first, end] = [0, count].map(|k| self.emitter.builder.ins().iconst(I64, k as i64));
        let (threads, repeated, away, labels) = (self.threads, self.repeated, self.away, self.labels.clone());
        self.emitter.count(first, end, 1, |emitter, thread| {
            emitter.lane = thread;
            emitter.values.fill(None);
            body(&mut Group { emitter, threads, repeated, away, labels });
        });
    }

    fn each_thread(&mut self, body: impl FnOnce(&mut Group)) {
        self.first_threads(self.threads, body)
    }

    /// How many of the first threads have anything to do in a stretch, such as `if thread < 16 { .. }`.
    fn busy_threads(&self, stmts: &[Stmt]) -> Option<usize> {
        let [Stmt::If { cond, otherwise, .. }] = stmts else { return None };
        let &Op::Compare(compare, mut thread, bound) = self.repeated.get(cond)? else { return None };
        while let &Op::Cast(narrow) = self.repeated.get(&thread)? {
            thread = (self.emitter.function.ty(thread).size() >= 4).then_some(narrow)?;
        }
        let (Op::Param(0), &Op::Const(bits)) = (&self.repeated[&thread], self.repeated.get(&bound)?) else {
            return None;
        };
        let end = self.emitter.function.scalar(bound).integer(bits) + i128::from(compare != Compare::Lt);
        (otherwise.is_empty() && compare != Compare::Ne).then_some(end.clamp(0, self.threads as i128) as usize)
    }

    /// Makes thread 0 the current one.
    fn first_thread(&mut self) {
        self.emitter.lane = self.emitter.builder.ins().iconst(I64, 0);
        self.emitter.values.fill(None);
    }

    fn away_address(&mut self) -> ir::Value {
        self.emitter.indexed(Lanes::One(self.away), Lanes::One(self.emitter.lane), 4).one()
    }

    fn away(&mut self) -> ir::Value {
        let address = self.away_address();
        self.emitter.builder.ins().load(I32, PLAIN, address, 0)
    }

    fn set_away(&mut self, way: i64) {
        let (address, way) = (self.away_address(), self.emitter.builder.ins().iconst(I32, way));
        self.emitter.builder.ins().store(PLAIN, way, address, 0);
    }

    /// Goes to `skip` if the current thread is away.
    fn skip_if_away(&mut self, skip: ir::Block) {
        if self.labels.iter().any(|&(_, may_have_left)| may_have_left) {
            let (away, here) = (self.away(), self.emitter.builder.create_block());
            self.emitter.builder.ins().brif(away, skip, &[], here, &[]);
            self.emitter.builder.switch_to_block(here);
        }
    }

    /// Defines a value again for the current thread, if it is one that has no home.
    fn repeat(&mut self, value: Value) {
        let Some(op) = self.repeated.get(&value) else { return };
        Stmt::Let(value, op.clone()).operands().into_iter().for_each(|operand| self.repeat(operand));
        let emitter = &mut *self.emitter;
        emitter.values[value.0 as usize] = match op {
            Op::Param(0) => Some(vec![Lanes::One(emitter.builder.ins().ireduce(I32, emitter.lane))]),
            Op::Param(k) => {
                let numbers = Lanes::One(emitter.given_address(0));
                Some(vec![emitter.read_scalar(Scalar::U32, FIXED, numbers, 4 * (*k as usize - 1))])
            }
            _ => emitter.define(value, op),
        };
    }

    /// A scalar of the current thread.
    fn scalar(&mut self, value: Value) -> ir::Value {
        self.repeat(value);
        self.emitter.scalar(value).one()
    }

    fn block(&mut self, block: &[Stmt]) {
        for piece in pieces(block) {
            match &piece[0] {
                // A failed check has ended the whole group.
                Stmt::Barrier(_) | Stmt::Halt => {}
                stmt if stmt.spans_group() => {
                    let after = self.emitter.builder.create_block();
                    self.first_thread();
                    self.skip_if_away(after);
                    self.spanning(stmt);
                    self.emitter.go_on_in(after);
                }
                _ => self.stretch(piece),
            }
        }
    }

    fn stretch(&mut self, stmts: &[Stmt]) {
        let mut stmts = stmts.to_vec();
        drop_definitions(&mut stmts, self.repeated);
        let stmts = &stmts[..];
        if stmts.is_empty() {
            return;
        }
        let (mut mentioned, mut written, mut jumps) =
            (FxHashSet::default(), FxHashSet::default(), FxHashSet::default());
        for_each_statement(stmts, &mut |stmt| {
            mentioned.extend(stmt.mentions());
            match stmt {
                Stmt::Store(Place { root, .. }, _) => _ = written.insert(*root),
                Stmt::Break(label) | Stmt::Continue(label) => _ = jumps.insert(*label),
                _ => {}
            }
        });
        // A kept variable that is a scalar is in a register during the stretch.
        let is_borrowed = |root: &Root| {
            matches!(root, Root::Var(var) if !self.emitter.vars[var.0 as usize].is_empty())
                && self.emitter.homes.contains_key(root)
        };
        let borrowed: Vec<Root> = mentioned.iter().copied().filter(is_borrowed).collect();
        self.first_threads(self.busy_threads(stmts).unwrap_or(self.threads), |this| {
            let [end, next] = [(); 2].map(|()| this.emitter.builder.create_block());
            this.skip_if_away(next);
            for root in &mentioned {
                if let Root::Value(value) = root {
                    this.repeat(*value);
                }
            }
            for &root in &borrowed {
                let address = (this.emitter.home_address(root), 0);
                let scalars = this.emitter.read(this.emitter.function.root_type(root), PLAIN, address);
                this.emitter.store(&root.into(), &scalars);
            }
            let left: Vec<Label> = this.labels.iter().map(|it| it.0).filter(|label| jumps.contains(label)).collect();
            for &label in &left {
                let exits = [(); 2].map(|()| this.emitter.builder.create_block());
                this.emitter.targets.insert(label, exits);
            }
            this.emitter.block(stmts);
            this.emitter.builder.ins().jump(end, &[]);
            for (label, continues) in left.iter().flat_map(|&label| [(label, false), (label, true)]) {
                this.emitter.builder.switch_to_block(this.emitter.targets[&label][usize::from(continues)]);
                this.set_away(way(label, continues));
                this.emitter.builder.ins().jump(end, &[]);
            }
            this.emitter.builder.switch_to_block(end);
            for &root in borrowed.iter().filter(|root| written.contains(root)) {
                let (scalars, address) = (this.emitter.load(&root.into()), this.emitter.home_address(root));
                this.emitter.write(this.emitter.function.root_type(root), (address, 0), &scalars);
            }
            this.emitter.go_on_in(next);
        });
        self.labels.iter_mut().for_each(|(label, may_have_left)| *may_have_left |= jumps.contains(label));
    }

    /// Brings back the threads that left by one way.
    fn gather(&mut self, label: Label, continues: bool, body: &[Stmt]) {
        let jump = if continues { Stmt::Continue(label) } else { Stmt::Break(label) };
        if any_statement(body, &|stmt| *stmt == jump) {
            self.each_thread(|this| {
                let (away, address, builder) = (this.away(), this.away_address(), &mut this.emitter.builder);
                let is_back = builder.ins().icmp_imm(IntCC::Equal, away, way(label, continues));
                let here = builder.ins().iconst(I32, 0);
                let now = builder.ins().select(is_back, here, away);
                builder.ins().store(PLAIN, now, address, 0);
            });
        }
    }

    fn spanning(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::If { cond, then, otherwise } => {
                let cond = self.scalar(*cond);
                let [first, second, after] = [(); 3].map(|()| self.emitter.builder.create_block());
                self.emitter.builder.ins().brif(cond, first, &[], second, &[]);
                for (start, side) in [(first, then), (second, otherwise)] {
                    self.emitter.builder.switch_to_block(start);
                    self.block(side);
                    self.emitter.builder.ins().jump(after, &[]);
                }
                self.emitter.builder.switch_to_block(after);
            }
            Stmt::Scope(label, body) => {
                self.labels.push((*label, false));
                self.block(body);
                self.labels.pop();
                self.gather(*label, false, body);
            }
            Stmt::Loop(label, body) => {
                let [head, after] = [(); 2].map(|()| self.emitter.builder.create_block());
                self.emitter.go_on_in(head);
                // A round starts only if thread 0 is here, and then all are, since the round may have a barrier.
                self.labels.push((*label, false));
                self.block(body);
                self.gather(*label, true, body);
                self.first_thread();
                self.skip_if_away(after);
                self.emitter.builder.ins().jump(head, &[]);
                self.emitter.builder.switch_to_block(after);
                self.labels.pop();
                self.gather(*label, false, body);
            }
            Stmt::Let(value, Op::Shuffle { word, from, .. }) => {
                let words = Lanes::One(self.emitter.scratch(4 * self.threads));
                self.each_thread(|this| {
                    let (word, address) =
                        (this.scalar(*word), this.emitter.indexed(words, Lanes::One(this.emitter.lane), 4));
                    this.emitter.builder.ins().store(PLAIN, word, address.one(), 0);
                });
                self.each_thread(|this| {
                    let from = this.scalar(*from);
                    let from = Lanes::One(this.emitter.builder.ins().uextend(I64, from));
                    let address = this.emitter.indexed(words, from, 4);
                    let word = this.emitter.read_scalar(Scalar::U32, PLAIN, address, 0);
                    this.emitter.bind(*value, vec![word]);
                });
            }
            Stmt::Let(value, Op::Any(of)) => {
                let (vote, no) = (self.emitter.builder.declare_var(I8), self.emitter.builder.ins().iconst(I8, 0));
                self.emitter.builder.def_var(vote, no);
                self.each_thread(|this| {
                    let (own, builder) = (this.scalar(*of), &mut this.emitter.builder);
                    let so_far = builder.use_var(vote);
                    let any = builder.ins().bor(so_far, own);
                    builder.def_var(vote, any);
                });
                let any = Lanes::One(self.emitter.builder.use_var(vote));
                self.each_thread(|this| this.emitter.bind(*value, vec![any]));
            }
            _ => unreachable!("no other statement spans a group"),
        }
    }
}

fn drop_definitions(block: &mut Vec<Stmt>, dropped: &FxHashMap<Value, Op>) {
    block.retain_mut(|stmt| {
        stmt.blocks_mut().into_iter().flatten().for_each(|inner| drop_definitions(inner, dropped));
        !matches!(stmt, Stmt::Let(value, _) if dropped.contains_key(value))
    });
}

/// The values that follow from the launch and the thread's number in a few operations on integers, which cannot fail.
fn cheap_definitions(function: &Function) -> FxHashMap<Value, Op> {
    const MOST_OPERATIONS: usize = 4;
    let (mut definitions, mut costs) = (FxHashMap::default(), FxHashMap::<Value, usize>::default());
    for_each_statement(&function.body, &mut |stmt| {
        let Stmt::Let(value, op) = stmt else { return };
        let own = match op {
            Op::Param(_) | Op::Capture(_) | Op::Const(_) => 0,
            _ if function.ty(*value).scalar().is_none_or(Scalar::is_float) => return,
            Op::Cast(a) if !function.scalar(*a).is_float() => 0,
            Op::Binary(Binary::Div | Binary::Rem, _, by) if !matches!(definitions.get(by), Some(Op::Const(_))) => {
                return;
            }
            Op::Binary(..) | Op::Compare(..) => 1,
            _ => return,
        };
        let of_operands: Option<usize> = stmt.operands().iter().map(|operand| costs.get(operand)).sum();
        if let Some(cost) = of_operands.map(|cost| cost + own).filter(|&cost| cost <= MOST_OPERATIONS) {
            costs.insert(*value, cost);
            definitions.insert(*value, op.clone());
        }
    });
    definitions
}
