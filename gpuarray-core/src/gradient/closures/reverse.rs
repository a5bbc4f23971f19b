//! Reverse mode. The function runs once, keeping its values, and then each statement passes its cotangent back.
//!
//! A loop keeps only the state that it began with, and runs its rounds again. If it only adds, each round is reversed as it
//! comes. Otherwise they are taken from the last, and the state is kept half way to that, three quarters of the way, and so on.
//! That takes `n log n` rounds for `n`, and fixed memory.

use rustc_hash::{FxHashMap, FxHashSet};

use super::copy::Copier;
use super::loops::{Loops, loops};
use super::partials::Way;
use super::terms::{
    Leaves, Term, add_at, add_to, assembled, fixed_range, is_zero, load, split, store, variable, within, zeros,
};
use super::{forward, jumps};
use crate::element::{Leaf, Scalar, Type};
use crate::gradient::indexed::add_exactly;
use crate::ir::{
    Activity, Function, Label, Op, Part, Place, Root, Stmt, Value, Var, any_statement, for_each_statement,
};
use crate::trace::{Sym, build, iterate};

/// The most states of a loop that are kept, and their bytes. With fewer than `log n`, the rounds grow towards `n^2`.
const MAX_CHECKPOINTS: usize = 32;
const MAX_CHECKPOINT_BYTES: usize = 4096;
/// Up to this many floats, running once for each with a tangent is quicker than keeping states.
const MAX_TANGENTS: usize = 4;

/// Where the cotangents of the arrays go.
#[derive(Clone, Copy)]
pub enum Sink<'a> {
    /// To local arrays of these lengths.
    Local(&'a [usize]),
    Atomic,
}

/// The cotangent of a value so far.
#[derive(Clone)]
enum Total {
    Known(Leaves),
    /// In a variable, since an inner block or a computed index adds to it.
    Held(Root),
}

/// How a loop began, and its number of rounds.
struct Start {
    shared: Vec<Root>,
    rounds: Root,
}

struct Reverse<'a> {
    copier: Copier<'a>,
    loops: &'a Loops,
    /// The variables that keep the values of inner blocks.
    kept: FxHashMap<Value, Root>,
    starts: FxHashMap<Label, Start>,
    of_values: FxHashMap<Value, Total>,
    of_vars: FxHashMap<Var, Root>,
    of_params: Vec<Leaves>,
    /// The local array for each array that has one.
    of_arrays: Vec<Option<Root>>,
}

/// Records `source` applied to `args`, and gives the type and the cotangent of each operand that varies, unless `sink` has it.
pub fn cotangents(
    source: &Function,
    varying: &[bool],
    args: &[Sym],
    cotangent: Leaves,
    sink: Sink,
) -> Vec<(Type, Leaves)> {
    let function = jumps::structured(source);
    let activity = Activity::new(&function, varying);
    let (loops, of_arrays) = (loops(&function, &activity), &varying[args.len()..]);
    let params = || source.params.iter().enumerate().filter(|(k, _)| varying[*k]);
    if loops.iter().any(|(label, it)| label.is_some() && !it.only_adds)
        && !of_arrays.contains(&true)
        && params().map(|(_, ty)| ty.scalar_count()).sum::<usize>() <= MAX_TANGENTS
    {
        return params().map(|(k, &ty)| (ty, by_tangents(source, k, args, &cotangent))).collect();
    }
    let local = |array: usize| match sink {
        Sink::Local(lengths) if of_arrays[array] => {
            Some(variable(Sym::zero(Type::array(source.arrays[array], lengths[array]))))
        }
        _ => None,
    };
    let mut reverse = Reverse {
        copier: Copier::new(&function, &activity, args),
        loops: &loops,
        kept: FxHashMap::default(),
        starts: FxHashMap::default(),
        of_values: FxHashMap::from_iter([(function.results[0], Total::Known(cotangent))]),
        of_vars: FxHashMap::default(),
        of_params: source.params.iter().map(|&ty| zeros(ty)).collect(),
        of_arrays: (0..of_arrays.len()).map(local).collect(),
    };
    reverse.there_and_back(None, &function.body);
    let arrays =
        reverse.of_arrays.iter().flatten().map(|&root| load(root.into())).map(|all| (all.ty(), split(all, true)));
    params().map(|(k, &ty)| (ty, reverse.of_params[k].clone())).chain(arrays).collect()
}

/// The cotangent of one parameter, by forward mode for each of its floats.
fn by_tangents(source: &Function, param: usize, args: &[Sym], cotangent: &[Option<Term>]) -> Leaves {
    let (ty, varying) =
        (source.params[param], Vec::from_iter((0..args.len() + source.arrays.len()).map(|k| k == param)));
    let along = |(k, leaf): (usize, &Leaf)| {
        let (mut seeds, mut total) = (vec![None; args.len()], [None]);
        let one = leaf.scalar.is_float().then(|| Sym::number(leaf.scalar, 1.0))?;
        seeds[param].insert(zeros(ty))[k] = Some(Term { value: one, is_masked: false });
        for (slope, term) in forward::tangent(source, &varying, args, seeds, false).into_iter().zip(cotangent) {
            add_to(
                &mut total,
                &[slope.zip(*term).map(|(slope, term)| term.through(|it| (it * slope.value).cast(leaf.scalar)))],
            );
        }
        total[0]
    };
    ty.leaves().iter().enumerate().map(along).collect()
}

impl<'a> AsMut<Copier<'a>> for Reverse<'a> {
    fn as_mut(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }
}

fn number(value: u64) -> Sym {
    Sym::bits(Scalar::U64, value)
}

impl<'a> Reverse<'a> {
    fn is_active(&self, stmt: &Stmt) -> bool {
        any_statement(std::slice::from_ref(stmt), &|stmt| match stmt {
            Stmt::Let(value, _) => self.copier.varies(*value),
            Stmt::Store(place, _) => self.copier.activity.varies(place.root),
            _ => false,
        })
    }

    /// Gives one copy of a loop's body variables of its own. An inner loop saves those that it shares, set or not.
    fn declare(&mut self, label: Option<Label>) {
        for &var in &self.loops[&label].own {
            self.copier.vars[var.0 as usize] = None;
            if self.loops.values().any(|inner| inner.shared.contains(&var)) {
                store(self.copier.var(var).into(), Sym::zero(self.copier.source.vars[var.0 as usize]));
            }
        }
    }

    /// Copies statements as they are.
    fn copy(&mut self, block: &'a [Stmt]) {
        for stmt in block {
            Copier::statement(self, stmt, |it, inner| {
                if let Stmt::Loop(label, _) = stmt {
                    it.declare(Some(*label));
                }
                it.copy(inner);
            });
        }
    }

    /// Runs the function's body or one round of a loop, and reverses it.
    fn there_and_back(&mut self, label: Option<Label>, body: &'a [Stmt]) {
        self.declare(label);
        self.record(body);
        for &var in self.loops[&label].own.iter().filter(|&&var| self.copier.activity.varies(Root::Var(var))) {
            self.of_vars.insert(var, variable(Sym::zero(self.copier.source.vars[var.0 as usize])));
        }
        self.reverse(body);
    }

    /// Copies statements, and keeps what reversing them will need.
    fn record(&mut self, block: &'a [Stmt]) {
        for stmt in block {
            match stmt {
                _ if !self.is_active(stmt) => self.copy(std::slice::from_ref(stmt)),
                Stmt::Loop(label, _) => {
                    let (label, rounds) = (Some(*label), variable(number(0)));
                    let shared =
                        self.loops[&label].shared.iter().map(|&var| variable(load(self.copier.var(var).into())));
                    let start = Start { shared: shared.collect(), rounds };
                    self.starts.extend(label.map(|label| (label, start)));
                    Copier::statement(self, stmt, |it, body| {
                        store(rounds.into(), load(rounds.into()) + 1);
                        it.declare(label);
                        it.copy(body);
                    });
                }
                _ => Copier::statement(self, stmt, |it, branch| {
                    it.record(branch);
                    for value in defined(branch).filter(|(_, op)| !is_free(op)).map(|(value, _)| value) {
                        it.kept.insert(value, variable(it.copier.sym(value)));
                    }
                }),
            }
        }
    }

    fn reverse(&mut self, block: &'a [Stmt]) {
        for stmt in block.iter().rev() {
            match *stmt {
                _ if !self.is_active(stmt) => {}
                Stmt::Let(value, ref op) => self.operation(value, op, stmt),
                Stmt::Store(ref place, value) => {
                    let Root::Var(var) = place.root else { unreachable!("a map writes only variables") };
                    let place = self.copier.part_of(self.of_vars[&var], place);
                    let total = load(place.clone());
                    store(place, Sym::zero(total.ty()));
                    if self.copier.varies(value) {
                        self.add(value, &split(total, true));
                    }
                }
                Stmt::Loop(label, ref body) => {
                    self.hold_operands(stmt);
                    self.rounds(label, &body[..body.len() - 1]);
                }
                _ => {
                    self.hold_operands(stmt);
                    Copier::statement(self, stmt, |it, branch| {
                        it.bring_back(branch);
                        it.reverse(branch);
                    });
                }
            }
        }
    }

    /// Makes the values of a branch visible again.
    fn bring_back(&mut self, branch: &'a [Stmt]) {
        for stmt in branch {
            match stmt {
                Stmt::Let(_, op) if is_free(op) => self.copy(std::slice::from_ref(stmt)),
                Stmt::Let(value, _) => self.copier.values[value.0 as usize] = load(self.kept[value].into()).0,
                _ => {}
            }
        }
    }

    /// The variable that has a value's cotangent from now on.
    fn held(&mut self, value: Value) -> Root {
        let ty = self.copier.source.ty(value);
        let root = match self.of_values.get(&value) {
            Some(Total::Held(root)) => *root,
            Some(Total::Known(leaves)) => variable(assembled(ty, leaves)),
            None => variable(Sym::zero(ty)),
        };
        self.of_values.insert(value, Total::Held(root));
        root
    }

    /// Holds the cotangents of the outer values that the blocks of a statement use.
    fn hold_operands(&mut self, stmt: &Stmt) {
        let mut inner = FxHashSet::default();
        for_each_statement(std::slice::from_ref(stmt), &mut |stmt| {
            for value in stmt.operands().into_iter().filter(|value| !inner.contains(value)) {
                if self.copier.varies(value) {
                    self.held(value);
                }
            }
            inner.extend(defined(std::slice::from_ref(stmt)).map(|(value, _)| value));
        });
    }

    fn add(&mut self, value: Value, more: &[Option<Term>]) {
        match self.of_values.entry(value).or_insert_with(|| Total::Known(vec![None; more.len()])) {
            Total::Known(totals) => add_to(totals, more),
            Total::Held(root) => add_at((*root).into(), more),
        }
    }

    fn operation(&mut self, value: Value, op: &Op, stmt: &Stmt) {
        let total = match self.of_values.remove(&value) {
            Some(Total::Held(root)) => split(load(root.into()), true),
            Some(Total::Known(leaves)) if !is_zero(&leaves) => leaves,
            _ => return,
        };
        match op {
            Op::Param(k) => add_to(&mut self.of_params[*k as usize], &total),
            Op::Load(place) => match place.root {
                Root::Var(var) => add_at(self.copier.part_of(self.of_vars[&var], place), &total),
                Root::Element { array, offset } => self.add_to_array((array, offset), place, &total),
                Root::Value(whole) if fixed_range(self.copier.source, place).is_none() => {
                    let root = self.held(whole);
                    add_at(self.copier.part_of(root, place), &total);
                }
                Root::Value(whole) => self.add(whole, &self.copier.carry(stmt, 0, &total, Way::Reverse)),
            },
            _ => {
                for (k, operand) in stmt.operands().into_iter().enumerate() {
                    if self.copier.varies(operand) {
                        self.add(operand, &self.copier.carry(stmt, k, &total, Way::Reverse));
                    }
                }
            }
        }
    }

    fn add_to_array(&self, (array, offset): (u32, Value), place: &Place, total: &[Option<Term>]) {
        let (source, offset) = (self.copier.source, self.copier.sym(offset));
        let mut place = self.copier.part_of(place.root, place);
        if let Some(root) = self.of_arrays[array as usize] {
            place.path.insert(0, Part::Indexed(offset.0));
            return add_at(Place { root, ..place }, total);
        }
        let ty = source.arrays[array as usize];
        let step = |(ty, first): (Type, Sym), part: &Part| match *part {
            Part::Fixed(k) => (ty.part(k as usize).0, first + ty.scalars_before(k as usize) as u64),
            Part::Indexed(index) => (ty.part(0).0, first + Sym(index) * ty.scalars_before(1) as u64),
        };
        let (_, first) = place.path.iter().fold((ty, offset * ty.scalar_count() as u64), step);
        for (k, term) in (0u64..).zip(total) {
            term.iter().for_each(|term| add_exactly(source, first + k, term.value));
        }
    }

    /// Reverses all the rounds of a loop, in the variables that saved its start.
    fn rounds(&mut self, label: Label, body: &'a [Stmt]) {
        let (it, start) = (&self.loops[&Some(label)], self.starts.remove(&label).expect("it was recorded"));
        let (outer, rounds) = (self.copier.vars.clone(), load(start.rounds.into()));
        for (var, saved) in it.shared.iter().zip(start.shared) {
            let Root::Var(saved) = saved else { unreachable!("it is a variable") };
            self.copier.vars[var.0 as usize] = Some(saved);
        }
        if it.only_adds {
            let each = |[left]: [Sym; 1]| {
                self.there_and_back(Some(label), body);
                [left - 1]
            };
            iterate([rounds], |[left]| left.ne(0), each);
        } else {
            let state: Vec<Root> = it.carried.iter().map(|&var| self.copier.var(var)).collect();
            self.last_to_first(label, body, &state, rounds);
        }
        self.copier.vars = outer;
    }

    fn last_to_first(&mut self, label: Label, body: &'a [Stmt], state: &[Root], rounds: Sym) {
        // A checkpoint is the state before a round, and then the number of that round.
        let checkpoint = |round: Sym| {
            let parts: Vec<Sym> = state.iter().map(|&root| load(root.into())).chain([round]).collect();
            Sym::make(Type::tuple(&Vec::from_iter(parts.iter().map(|part| part.ty()))), parts)
        };
        let first = checkpoint(number(0));
        let depth = (MAX_CHECKPOINT_BYTES / first.ty().size()).clamp(2, MAX_CHECKPOINTS);
        let stack = Type::array(first.ty(), depth);
        let stack: Place = Root::Var(build(|builder| builder.var(stack))).into();
        let slot = |level: Sym| within(&stack, Part::Indexed(level.0));
        store(within(&stack, Part::Fixed(0)), first);
        let halfway = |from: Sym, to: Sym| from + ((to - from) >> 1);
        let reverse_last = |[end, top]: [Sym; 2]| {
            let latest = load(slot(top));
            state.iter().enumerate().for_each(|(k, &root)| store(root.into(), latest.part(k)));
            let advance = |[round, top, goal]: [Sym; 3]| {
                self.declare(Some(label));
                self.copy(body);
                let (round, above) = (round + 1, top + 1);
                let is_kept = round.eq(goal) & above.lt(depth as u64);
                is_kept.when(|| store(slot(above), checkpoint(round)));
                [round, is_kept.select(above, top), is_kept.select(halfway(round, end), goal)]
            };
            let from = latest.part(state.len());
            let [last, top, _] = iterate([from, top, halfway(from, end)], |[round, ..]| (round + 1).lt(end), advance);
            self.there_and_back(Some(label), body);
            let is_spent = load(within(&slot(top), Part::Fixed(state.len() as u32))).eq(last) & top.ne(0);
            [end - 1, is_spent.select(top - 1, top)]
        };
        iterate([rounds, number(0)], |[end, _]| end.ne(0), reverse_last);
    }
}

/// The values that a block itself defines.
fn defined(block: &[Stmt]) -> impl Iterator<Item = (Value, &Op)> {
    block.iter().filter_map(|stmt| if let Stmt::Let(value, op) = stmt { Some((*value, op)) } else { None })
}

/// Whether an operation costs nothing to do again.
fn is_free(op: &Op) -> bool {
    matches!(op, Op::Param(_) | Op::Capture(_) | Op::Const(_))
}
