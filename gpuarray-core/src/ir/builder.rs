//! Appends statements to a function, folding what is constant, and inlines one function in another.

use super::{Binary, Compare, Function, Label, Op, Part, Place, Root, Stmt, Unary, Value, Var};
use crate::element::{Scalar, Type, cast_bits};

/// The head of a block that is still being filled.
pub(crate) enum Opening {
    Then(Value),
    Otherwise(Value, Vec<Stmt>),
    Loop(Label),
    Scope(Label),
}

#[derive(Default)]
pub(crate) struct Builder {
    /// Its `body` is the innermost open block.
    pub function: Function,
    outer: Vec<(Opening, Vec<Stmt>)>,
    definitions: Vec<Option<Op>>,
    labels: u32,
}

impl Builder {
    /// A builder with no statements, and with the arguments and variables of `function`.
    pub(super) fn like(function: &Function) -> Builder {
        let [params, captures, arrays, vars] =
            [&function.params, &function.captures, &function.arrays, &function.vars].map(Vec::clone);
        Builder { function: Function { params, captures, arrays, vars, ..Function::default() }, ..Builder::default() }
    }

    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        let Function { params, captures, arrays, vars, values, body, .. } = &mut self.function;
        [params, captures, arrays, vars, values].into_iter().for_each(Vec::clear);
        body.clear();
        self.outer.clear();
        self.definitions.clear();
        self.labels = 0;
    }

    /// A copy that can only be asked for the types and the definitions of values.
    pub fn definitions(&self) -> Builder {
        let function = Function { values: self.function.values.clone(), ..Function::default() };
        Builder { function, definitions: self.definitions.clone(), ..Builder::default() }
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.function.body.push(stmt);
    }

    pub fn define(&mut self, ty: Type, op: Op) -> Value {
        let op = match self.fold(ty, &op) {
            Folded::To(value) => return value,
            Folded::Const(bits) => Op::Const(bits),
            Folded::No => op,
        };
        let value = self.declare(ty, Some(op.clone()));
        self.push(Stmt::Let(value, op));
        value
    }

    fn declare(&mut self, ty: Type, definition: Option<Op>) -> Value {
        self.function.values.push(ty);
        self.definitions.push(definition);
        Value(self.definitions.len() as u32 - 1)
    }

    /// An operation that `value` is the result of, unless it was inlined.
    pub fn definition(&self, value: Value) -> Option<&Op> {
        self.definitions[value.0 as usize].as_ref()
    }

    /// Notes that `value` equals the result of `op`, which says more than the operation that defines it.
    pub fn describe(&mut self, value: Value, op: Op) {
        self.definitions[value.0 as usize] = Some(op);
    }

    /// Keeps later operations from being folded with the one that defines `value`.
    pub fn hide(&mut self, value: Value) {
        self.definitions[value.0 as usize] = None;
    }

    /// The bits of a value that is a constant.
    pub fn bits(&self, value: Value) -> Option<u64> {
        if let Op::Const(bits) = self.definition(value)? { Some(*bits) } else { None }
    }

    /// Folds just enough that literals need no `f64`, and that a literal index or divisor needs no check.
    fn fold(&self, ty: Type, op: &Op) -> Folded {
        let function = &self.function;
        let fold = || match *op {
            Op::Cast(a) | Op::Bitcast(a) if function.ty(a) == ty => Some(Folded::To(a)),
            Op::Cast(a) => Some(Folded::Const(cast_bits(self.bits(a)?, function.scalar(a), ty.scalar()?))),
            Op::Bitcast(a) => self.bits(a).map(Folded::Const),
            Op::Unary(Unary::Not, a) if ty == Type::BOOL => Some(Folded::Const(self.bits(a)? ^ 1)),
            Op::Select(cond, a, b) => Some(Folded::To(if self.bits(cond)? != 0 { a } else { b })),
            Op::Compare(compare, a, b) if !function.scalar(a).is_float() => {
                let [a, b] = [self.bits(a)?, self.bits(b)?].map(|bits| function.scalar(a).integer(bits));
                let holds = match compare {
                    Compare::Eq => a == b,
                    Compare::Ne => a != b,
                    Compare::Lt => a < b,
                    Compare::Le => a <= b,
                };
                Some(Folded::Const(holds.into()))
            }
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) if ty == Type::BOOL => {
                let (constant, other) = if self.bits(a).is_some() { (a, b) } else { (b, a) };
                let decides = (self.bits(constant)? != 0) == (op == Binary::Or);
                Some(Folded::To(if decides { constant } else { other }))
            }
            Op::Binary(Binary::And, a, b) => Some(Folded::Const(self.bits(a)? & self.bits(b)?)),
            Op::Load(Place { root: Root::Value(whole), ref path }) => {
                let part = path.iter().try_fold(whole, |whole, part| match (self.definition(whole)?, part) {
                    (Op::Make(parts), Part::Fixed(k)) => Some(parts[*k as usize]),
                    _ => None,
                });
                part.map(Folded::To)
            }
            _ => None,
        };
        fold().unwrap_or(Folded::No)
    }

    pub fn constant(&mut self, scalar: Scalar, bits: u64) -> Value {
        self.define(scalar.ty(), Op::Const(bits))
    }

    pub fn param(&mut self, ty: Type) -> Value {
        self.function.params.push(ty);
        self.define(ty, Op::Param(self.function.params.len() as u32 - 1))
    }

    pub fn load(&mut self, place: Place) -> Value {
        self.define(self.function.place_type(&place), Op::Load(place))
    }

    /// Field or item `k` of a value.
    pub fn part(&mut self, whole: Value, k: usize) -> Value {
        self.load(Place { root: Root::Value(whole), path: smallvec::smallvec![Part::Fixed(k as u32)] })
    }

    pub fn var(&mut self, ty: Type) -> Var {
        self.function.vars.push(ty);
        Var(self.function.vars.len() as u32 - 1)
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn open(&mut self, opening: Opening) {
        self.outer.push((opening, std::mem::take(&mut self.function.body)));
    }

    fn leave(&mut self) -> (Opening, Vec<Stmt>) {
        let (opening, outer) = self.outer.pop().expect("a block is open");
        (opening, std::mem::replace(&mut self.function.body, outer))
    }

    /// Gives the statements of the innermost block, which is not to be part of this function.
    pub(super) fn abandon(&mut self) -> Vec<Stmt> {
        self.leave().1
    }

    /// Ends the first branch of an `if` and opens the second. Gives the condition.
    pub fn otherwise(&mut self) -> Value {
        let (Opening::Then(cond), then) = self.leave() else { unreachable!("`else` follows `if`") };
        self.open(Opening::Otherwise(cond, then));
        cond
    }

    pub fn close(&mut self) {
        let stmt = match self.leave() {
            (Opening::Then(cond), then) => Stmt::If { cond, then, otherwise: Vec::new() },
            (Opening::Otherwise(cond, then), otherwise) => Stmt::If { cond, then, otherwise },
            (Opening::Loop(label), body) => Stmt::Loop(label, body),
            (Opening::Scope(label), body) => Stmt::Scope(label, body),
        };
        self.push(stmt);
    }

    /// Appends `callee`'s body, applied to `args`, and returns its results. Its captures and arrays
    /// are numbered from `first_capture` and `first_array` in this function.
    pub fn inline(&mut self, callee: &Function, args: &[Value], first_capture: u32, first_array: u32) -> Vec<Value> {
        let mut renaming = Renaming {
            callee,
            args,
            values: vec![Value(u32::MAX); callee.values.len()],
            first_var: self.function.vars.len() as u32,
            first_label: self.labels,
            first_capture,
            first_array,
        };
        self.function.vars.extend(&callee.vars);
        let mut body = callee.body.clone();
        renaming.block(self, &mut body);
        self.function.body.append(&mut body);
        callee.results.iter().map(|result| renaming.values[result.0 as usize]).collect()
    }

    pub fn finish(mut self, results: Vec<Value>) -> Function {
        self.function.results = results;
        super::prune::prune(&mut self.function);
        self.function
    }
}

enum Folded {
    No,
    To(Value),
    Const(u64),
}

/// Gives an inlined body the names that it has in its new home.
struct Renaming<'a> {
    callee: &'a Function,
    args: &'a [Value],
    values: Vec<Value>,
    first_var: u32,
    first_label: u32,
    first_capture: u32,
    first_array: u32,
}

impl Renaming<'_> {
    fn block(&mut self, builder: &mut Builder, block: &mut Vec<Stmt>) {
        block.retain_mut(|stmt| {
            stmt.operands_mut(|value| *value = self.values[value.0 as usize]);
            match stmt {
                Stmt::Let(value, Op::Param(k)) => {
                    self.values[value.0 as usize] = self.args[*k as usize];
                    return false;
                }
                Stmt::Let(value, op) => {
                    let renamed = builder.declare(self.callee.ty(*value), None);
                    self.values[value.0 as usize] = renamed;
                    *value = renamed;
                    match op {
                        Op::Capture(k) => *k += self.first_capture,
                        Op::Atomic { array, .. } => *array += self.first_array,
                        Op::Load(place) => self.place(place),
                        _ => {}
                    }
                }
                Stmt::Store(place, _) => self.place(place),
                Stmt::Loop(label, _) | Stmt::Scope(label, _) | Stmt::Break(label) | Stmt::Continue(label) => {
                    label.0 += self.first_label;
                    builder.labels = builder.labels.max(label.0 + 1);
                }
                Stmt::If { .. } | Stmt::Check { .. } | Stmt::SetFault(_) | Stmt::Barrier(_) | Stmt::Halt => {}
            }
            for inner in stmt.blocks_mut().into_iter().flatten() {
                self.block(builder, inner);
            }
            true
        });
    }

    fn place(&self, place: &mut Place) {
        match &mut place.root {
            Root::Value(_) => {}
            Root::Var(var) => var.0 += self.first_var,
            Root::Element { array, .. } => *array += self.first_array,
        }
    }
}
