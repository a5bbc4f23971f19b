//! Does for a backend that has no optimising compiler what one would: unrolls the loops whose counts are constant, passes
//! values around variables, and turns short branches into selects.

use rustc_hash::FxHashMap;

use super::variables::{drop_unread, split};
use super::{
    Binary, Builder, Function, Label, Math, Op, Opening, Part, Place, Root, Stmt, Unary, Value, Var, any_statement,
};
use crate::element::{Scalar, Type};

/// The most rounds and operations that a loop may unroll into, and what a loop that stays inside it counts as.
const MOST_ROUNDS: usize = 64;
const MOST_OPERATIONS: usize = 2048;
const INNER_LOOP: usize = 128;
/// The most statements that all the attempts to unroll a function's loops may visit.
const FUEL: usize = 1 << 16;
/// The most that the two sides of a branch may cost for both to be run.
const DEAREST_SELECT: usize = 20;

impl Function {
    /// A function that gives the same results and faults. Each of its variables is a scalar, unless it is large or is indexed by
    /// something that is not constant.
    pub fn unrolled(&self) -> Function {
        if self.vars.is_empty() && !self.summary.has_loops {
            return self.clone();
        }
        // Unrolling makes indices constant, which lets arrays be split, whose scalars can then be followed.
        let once = Unroller::run(self);
        split(&once).map_or(once, |split| Unroller::run(&split))
    }
}

/// How a block ends.
#[derive(Clone, PartialEq)]
enum Ending {
    FallsThrough,
    /// By a jump of the source, which has not been written out.
    Jumps(Stmt),
}

struct Unroller<'a> {
    source: &'a Function,
    builder: Builder,
    /// What each value of the source is now.
    values: Vec<Value>,
    labels: FxHashMap<Label, Label>,
    /// What each scalar variable holds, where that is known, and the changes to that in order.
    known: Vec<Option<Value>>,
    trail: Vec<(Var, Option<Value>)>,
    /// How many jumps have been written to each of the new labels.
    jumps: FxHashMap<Label, usize>,
    operations: usize,
    fuel: usize,
}

/// One side of a branch, and what it leaves in the variables that it writes.
struct Side {
    body: Vec<Stmt>,
    writes: Vec<(Var, Option<Value>)>,
}

impl Unroller<'_> {
    fn run(source: &Function) -> Function {
        let mut unroller = Unroller {
            source,
            builder: Builder::like(source),
            values: vec![Value(u32::MAX); source.values.len()],
            labels: FxHashMap::default(),
            known: vec![None; source.vars.len()],
            trail: Vec::new(),
            jumps: FxHashMap::default(),
            operations: 0,
            fuel: FUEL,
        };
        unroller.block(&source.body, None);
        let results = source.results.iter().map(|result| unroller.values[result.0 as usize]).collect::<Vec<_>>();
        drop_unread(&mut unroller.builder.function, &results);
        unroller.builder.finish(results)
    }

    /// `tail` is the jump that goes where the end of the block does.
    fn block(&mut self, block: &[Stmt], tail: Option<&Stmt>) -> Ending {
        for (k, stmt) in block.iter().enumerate() {
            let rest = &block[k + 1..];
            self.fuel = self.fuel.saturating_sub(1);
            let ending = match stmt {
                Stmt::Break(_) | Stmt::Continue(_) if Some(stmt) == tail => return Ending::FallsThrough,
                Stmt::Break(_) | Stmt::Continue(_) => Ending::Jumps(stmt.clone()),
                // After an early `return` or `continue`, the rest of the block is the other side of the branch.
                Stmt::If { cond, then, otherwise } if tail.is_some() && then.last() == tail && otherwise.is_empty() => {
                    return self.branch(*cond, [then, rest], tail);
                }
                Stmt::If { cond, then, otherwise } => {
                    let is_last = rest.is_empty() || rest.first() == tail;
                    self.branch(*cond, [then, otherwise], tail.filter(|_| is_last))
                }
                Stmt::Scope(label, body) => self.scope(*label, body),
                Stmt::Loop(label, body) => self.unroll(*label, body).unwrap_or_else(|| self.repeat(*label, body)),
                _ => {
                    self.simple(stmt.clone());
                    Ending::FallsThrough
                }
            };
            if ending != Ending::FallsThrough {
                return ending;
            }
        }
        Ending::FallsThrough
    }

    /// A statement that has no blocks, and is no jump.
    fn simple(&mut self, mut stmt: Stmt) {
        stmt.operands_mut(|value| *value = self.values[value.0 as usize]);
        if let Stmt::Let(_, Op::Load(place)) | Stmt::Store(place, _) = &mut stmt {
            self.fix_indices(place);
        }
        match stmt {
            Stmt::Let(value, op) => return self.values[value.0 as usize] = self.define(self.source.ty(value), op),
            Stmt::Store(Place { root: Root::Var(var), .. }, value) if self.is_scalar(var) => {
                return self.store(var, value);
            }
            Stmt::Check { ok, .. } if self.builder.bits(ok) == Some(1) => return,
            _ => self.operations += 1,
        }
        self.builder.push(stmt);
    }

    fn is_scalar(&self, var: Var) -> bool {
        self.source.vars[var.0 as usize].scalar().is_some()
    }

    fn fix_indices(&self, place: &mut Place) {
        let mut ty = self.builder.function.root_type(place.root);
        for part in &mut place.path {
            if let Part::Indexed(index) = *part
                && let Some(k) = self.builder.bits(index).filter(|&k| k < ty.part_count() as u64)
            {
                *part = Part::Fixed(k as u32);
            }
            ty = ty.part(if let Part::Fixed(k) = *part { k as usize } else { 0 }).0;
        }
    }

    fn define(&mut self, ty: Type, op: Op) -> Value {
        let op = match op {
            Op::Load(Place { root: Root::Var(var), .. }) if self.known[var.0 as usize].is_some() => {
                return self.known[var.0 as usize].expect("it was just seen");
            }
            Op::Load(Place { root: Root::Value(whole), ref path }) if !path.is_empty() => {
                let part = match (self.builder.definition(whole), path[0]) {
                    (Some(Op::Make(parts)), Part::Fixed(k)) => Some(parts[k as usize]),
                    (Some(Op::Repeat(item)), _) => Some(*item),
                    _ => None,
                };
                match part {
                    Some(part) => {
                        return self.define(ty, Op::Load(Place { root: Root::Value(part), path: path[1..].into() }));
                    }
                    None => op,
                }
            }
            Op::Binary(binary, a, b) => match (ty.scalar(), self.builder.bits(a), self.builder.bits(b)) {
                (Some(scalar), Some(a), Some(b)) => fold(binary, scalar, a, b).map_or(op, Op::Const),
                _ => op,
            },
            _ => op,
        };
        let (count, value) = (self.builder.function.values.len(), self.builder.define(ty, op));
        let is_free = matches!(self.builder.definition(value), Some(Op::Const(_) | Op::Capture(_) | Op::Make(_)));
        self.operations += usize::from(value.0 as usize == count && !is_free);
        value
    }

    fn learn(&mut self, var: Var, value: Option<Value>) {
        self.trail.push((var, std::mem::replace(&mut self.known[var.0 as usize], value)));
    }

    fn store(&mut self, var: Var, value: Value) {
        self.learn(var, Some(value));
        self.builder.push(Stmt::Store(Root::Var(var).into(), value));
    }

    /// Undoes what was learnt since the trail had this length, and gives each variable concerned with what it held last.
    fn rewind(&mut self, length: usize) -> Vec<(Var, Option<Value>)> {
        let changes = self.trail.split_off(length);
        let mut writes: Vec<_> = changes.iter().map(|&(var, _)| (var, self.known[var.0 as usize])).collect();
        writes.sort_unstable_by_key(|(var, _)| var.0);
        writes.dedup();
        changes.into_iter().rev().for_each(|(var, before)| self.known[var.0 as usize] = before);
        writes
    }

    /// Forgets the variables that a block of the source may write.
    fn forget(&mut self, block: &[Stmt]) {
        for stmt in block {
            match stmt {
                Stmt::Store(Place { root: Root::Var(var), .. }, _) => self.learn(*var, None),
                _ => stmt.blocks().into_iter().for_each(|inner| self.forget(inner)),
            }
        }
    }

    /// Writes statements apart from the function, and gives them.
    fn apart<R>(&mut self, write: impl FnOnce(&mut Self) -> R) -> (Vec<Stmt>, R) {
        self.builder.open(Opening::Scope(Label(0)));
        let outcome = write(self);
        (self.builder.abandon(), outcome)
    }

    fn write_out(&mut self, ending: &Ending) {
        if let Ending::Jumps(jump @ (Stmt::Break(label) | Stmt::Continue(label))) = ending {
            let label = self.labels[label];
            *self.jumps.entry(label).or_default() += 1;
            self.builder.push(if matches!(jump, Stmt::Break(_)) { Stmt::Break(label) } else { Stmt::Continue(label) });
        }
    }

    fn branch(&mut self, cond: Value, mut blocks: [&[Stmt]; 2], tail: Option<&Stmt>) -> Ending {
        let mut cond = self.values[cond.0 as usize];
        if let Some(bits) = self.builder.bits(cond) {
            return self.block(blocks[usize::from(bits == 0)], tail);
        }
        if let Some(&Op::Unary(Unary::Not, opposite)) = self.builder.definition(cond) {
            (cond, blocks) = (opposite, [blocks[1], blocks[0]]);
        }
        let sides = blocks.map(|block| {
            let length = self.trail.len();
            let (body, ending) = self.apart(|this| {
                let ending = this.block(block, tail);
                this.write_out(&ending);
                ending
            });
            let writes = self.rewind(length);
            Side { body, writes: if ending == Ending::FallsThrough { writes } else { Vec::new() } }
        });
        let cost: Option<usize> = sides.iter().flat_map(|side| &side.body).map(|stmt| self.cost_if_idle(stmt)).sum();
        if cost.is_some_and(|cost| cost <= DEAREST_SELECT) {
            self.select(cond, sides);
        } else {
            sides.iter().flat_map(|side| &side.writes).for_each(|&(var, _)| self.learn(var, None));
            let [then, otherwise] = sides.map(|side| side.body);
            self.operations += 1;
            let mut body = std::mem::take(&mut self.builder.function.body);
            push_branch(&self.builder, &mut body, cond, [then, otherwise]);
            self.builder.function.body = body;
        }
        Ending::FallsThrough
    }

    /// What a statement costs on a path that would have skipped it, if it is safe there.
    fn cost_if_idle(&self, stmt: &Stmt) -> Option<usize> {
        let (value, op) = match stmt {
            Stmt::Store(Place { root: Root::Var(var), .. }, _) => return self.is_scalar(*var).then_some(0),
            Stmt::Let(value, op) => (*value, op),
            _ => return None,
        };
        let is_float = self.builder.function.ty(value).scalar().is_some_and(Scalar::is_float);
        match op {
            Op::Const(_) | Op::Capture(_) | Op::Make(_) | Op::Repeat(_) | Op::Bitcast(_) => Some(0),
            Op::Load(Place { root: Root::Element { .. }, .. }) => None,
            Op::Load(place) => place.path.iter().all(|part| matches!(part, Part::Fixed(_))).then_some(0),
            Op::Binary(Binary::Div, ..) | Op::Unary(Unary::Math(Math::Sqrt), _) if is_float => Some(5),
            Op::Binary(Binary::Div | Binary::Rem, _, by) if !is_float => {
                let is_safe = |bits| self.builder.function.scalar(*by).integer(bits) > 0;
                self.builder.bits(*by).is_some_and(is_safe).then_some(3)
            }
            Op::Unary(..) | Op::Binary(..) if is_float && super::prune::is_routine(op) => None,
            Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Fma(..) | Op::Select(..) | Op::Cast(_) => Some(1),
            _ => None,
        }
    }

    /// Runs both sides, and gives each variable what the right one would have left in it.
    fn select(&mut self, cond: Value, [then, otherwise]: [Side; 2]) {
        let computed = then.body.into_iter().chain(otherwise.body).filter(|stmt| matches!(stmt, Stmt::Let(..)));
        self.builder.function.body.extend(computed);
        let mut vars: Vec<Var> = then.writes.iter().chain(&otherwise.writes).map(|write| write.0).collect();
        vars.sort_unstable_by_key(|var| var.0);
        vars.dedup();
        for var in vars {
            let ty = self.source.vars[var.0 as usize];
            let [a, b] = [&then.writes, &otherwise.writes].map(|writes| {
                let written = writes.binary_search_by_key(&var.0, |write| write.0.0).ok().and_then(|k| writes[k].1);
                written.unwrap_or_else(|| self.define(ty, Op::Load(Root::Var(var).into())))
            });
            let chosen = match (self.builder.bits(a), self.builder.bits(b)) {
                (Some(a_bits), Some(b_bits)) if a_bits == b_bits => a,
                // As `&&` and `||` leave them.
                (_, Some(0)) if ty == Type::BOOL => self.define(ty, Op::Binary(Binary::And, cond, a)),
                (Some(1), _) if ty == Type::BOOL => self.define(ty, Op::Binary(Binary::Or, cond, b)),
                _ if a == b => a,
                _ => self.either(ty, cond, a, b),
            };
            self.store(var, chosen);
        }
    }

    /// `if cond { a } else { b }`. If an integer `a` is `b` with one more operation, its operand is masked, which is quicker.
    fn either(&mut self, ty: Type, cond: Value, a: Value, b: Value) -> Value {
        match (ty.scalar(), self.builder.definition(a)) {
            (
                Some(scalar),
                Some(&Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Or | Binary::Xor), base, operand)),
            ) if !scalar.is_float() && self.are_same(base, b, 2) => {
                let zero = self.define(ty, Op::Const(0));
                let masked = self.define(ty, Op::Select(cond, operand, zero));
                self.define(ty, Op::Binary(op, b, masked))
            }
            _ => self.define(ty, Op::Select(cond, a, b)),
        }
    }

    /// Whether two values of one type are sure to be equal, by looking so many operations back.
    fn are_same(&self, a: Value, b: Value, depth: usize) -> bool {
        match (self.builder.definition(a), self.builder.definition(b)) {
            _ if a == b => true,
            (Some(Op::Const(a)), Some(Op::Const(b))) => a == b,
            (Some(&Op::Binary(op, a, b)), Some(&Op::Binary(other, c, d))) if op == other && depth > 0 => {
                self.are_same(a, c, depth - 1) && self.are_same(b, d, depth - 1)
            }
            _ => false,
        }
    }

    fn relabel(&mut self, label: Label) -> Label {
        let new = self.builder.label();
        self.labels.insert(label, new);
        new
    }

    fn scope(&mut self, label: Label, body: &[Stmt]) -> Ending {
        let (new, leave) = (self.relabel(label), Stmt::Break(label));
        let (mut written, ending) = self.apart(|this| {
            let ending = this.block(body, Some(&leave));
            let ending = if ending == Ending::Jumps(leave.clone()) { Ending::FallsThrough } else { ending };
            if this.jumps.contains_key(&new) {
                this.write_out(&ending);
            }
            ending
        });
        if !self.jumps.contains_key(&new) {
            self.builder.function.body.append(&mut written);
            return ending;
        }
        self.forget(body);
        self.builder.push(Stmt::Scope(new, written));
        Ending::FallsThrough
    }

    /// Writes each round of a loop, unless they are too many or depend on the data.
    fn unroll(&mut self, label: Label, body: &[Stmt]) -> Option<Ending> {
        let (new, again) = (self.relabel(label), Stmt::Continue(label));
        let (length, operations) = (self.trail.len(), self.operations);
        let (mut rounds, ending) = self.apart(|this| {
            for _ in 0..=MOST_ROUNDS {
                if this.fuel == 0 || this.operations - operations > MOST_OPERATIONS {
                    break;
                }
                match this.block(body, Some(&again)) {
                    _ if this.jumps.contains_key(&new) => break,
                    Ending::Jumps(jump) if jump == Stmt::Break(label) => return Some(Ending::FallsThrough),
                    Ending::Jumps(jump) if jump != again => return Some(Ending::Jumps(jump)),
                    _ => {}
                }
            }
            None
        });
        match ending {
            Some(_) => self.builder.function.body.append(&mut rounds),
            None => (_, self.operations) = (self.rewind(length), operations),
        }
        ending
    }

    fn repeat(&mut self, label: Label, body: &[Stmt]) -> Ending {
        let new = self.relabel(label);
        self.forget(body);
        let (written, ()) = self.apart(|this| {
            let ending = this.block(body, Some(&Stmt::Continue(label)));
            this.write_out(&ending);
        });
        self.forget(body);
        self.operations += INNER_LOOP;
        self.builder.push(Stmt::Loop(new, written));
        Ending::FallsThrough
    }
}

/// Ends a block with a branch. If the branch before it only found the condition, as that of `&&` does, it goes inside that one.
fn push_branch(builder: &Builder, block: &mut Vec<Stmt>, cond: Value, sides: [Vec<Stmt>; 2]) {
    if let [.., Stmt::If { then, otherwise, .. }, Stmt::Let(loaded, Op::Load(place))] = &mut block[..]
        && *loaded == cond
        && let (Some(Stmt::Store(first, a)), Some(Stmt::Store(second, b))) = (then.last(), otherwise.last())
        && matches!(place.root, Root::Var(_))
        && [first, second] == [&*place; 2]
        && let Some((bits, found, decided, open)) = match (builder.bits(*a), builder.bits(*b)) {
            (None, Some(bits)) => Some((bits, *a, otherwise, then)),
            (Some(bits), None) => Some((bits, *b, then, otherwise)),
            _ => None,
        }
        && let taken @ ([] | [Stmt::Break(_) | Stmt::Continue(_)]) = &sides[usize::from(bits == 0)][..]
        && !sides.iter().any(|side| {
            any_statement(side, &|stmt| stmt.mentions().any(|root| root == place.root || root == Root::Value(cond)))
        })
    {
        decided.extend_from_slice(taken);
        let [then, otherwise] = sides;
        return open.push(Stmt::If { cond: found, then, otherwise });
    }
    let [then, otherwise] = sides;
    block.push(Stmt::If { cond, then, otherwise });
}

/// The bits of an operation on constant integers.
fn fold(op: Binary, scalar: Scalar, a: u64, b: u64) -> Option<u64> {
    if scalar.is_float() || scalar == Scalar::Bool {
        return None;
    }
    let (a, b) = (scalar.integer(a), scalar.integer(b));
    let count = u32::try_from(b).ok().filter(|&count| count < scalar.bits());
    let result = match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div => a.checked_div(b)?,
        Binary::Rem => a.checked_rem(b)?,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << count?,
        Binary::Shr => a >> count?,
        _ => return None,
    };
    Some(scalar.unsigned().integer(result as u64) as u64)
}
