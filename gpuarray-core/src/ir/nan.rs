//! Adds the check that a function makes no NaN from other numbers.

use super::{Binary, Builder, Compare, Function, Op, Place, Root, Stmt, Unary, Value, Var, any_statement};
use crate::element::{Scalar, Type};

pub(crate) fn has_floats(ty: Type) -> bool {
    [Scalar::F16, Scalar::BF16, Scalar::F32, Scalar::F64].into_iter().any(|scalar| ty.contains(scalar))
}

impl Builder {
    /// Whether any number in a value is NaN.
    pub fn has_nan(&mut self, value: Value) -> Value {
        let (ty, never) = (self.function.ty(value), self.constant(Scalar::Bool, 0));
        match ty.scalar() {
            _ if !has_floats(ty) => never,
            Some(scalar) => {
                let wide = if scalar.size() < 4 { self.define(Scalar::F32.ty(), Op::Cast(value)) } else { value };
                self.define(Type::BOOL, Op::Compare(Compare::Ne, wide, wide))
            }
            None => (0..ty.part_count()).fold(never, |any, k| {
                let part = self.part(value, k);
                let own = self.has_nan(part);
                self.define(Type::BOOL, Op::Binary(Binary::Or, any, own))
            }),
        }
    }

    /// Faults at `site` if a value has a NaN, unless it is `excused`.
    pub fn check_nan(&mut self, value: Value, excused: Value, site: Value) {
        let has_nan = self.has_nan(value);
        let is_sound = self.define(Type::BOOL, Op::Unary(Unary::Not, has_nan));
        let (ok, zero) =
            (self.define(Type::BOOL, Op::Binary(Binary::Or, is_sound, excused)), self.constant(Scalar::U64, 0));
        self.push(Stmt::Check { ok, site, index: zero, len: zero });
    }
}

struct Checker {
    builder: Builder,
    /// Whether the function has been given a NaN so far.
    was_given: Var,
    site: Value,
}

impl Checker {
    fn note(&mut self, value: Value) {
        if has_floats(self.builder.function.ty(value)) {
            let (own, earlier) = (self.builder.has_nan(value), self.builder.load(Root::Var(self.was_given).into()));
            let either = self.builder.define(Type::BOOL, Op::Binary(Binary::Or, earlier, own));
            self.builder.push(Stmt::Store(Root::Var(self.was_given).into(), either));
        }
    }

    fn check(&mut self, value: Value) {
        if has_floats(self.builder.function.ty(value)) {
            let excused = self.builder.load(Root::Var(self.was_given).into());
            self.builder.check_nan(value, excused, self.site);
        }
    }

    fn append(&mut self, block: Vec<Stmt>) {
        for mut stmt in block {
            for inner in stmt.blocks_mut().into_iter().flatten() {
                let outer = std::mem::take(&mut self.builder.function.body);
                self.append(std::mem::take(inner));
                *inner = std::mem::replace(&mut self.builder.function.body, outer);
            }
            if let Stmt::Store(Place { root: Root::Element { .. }, .. }, value)
            | Stmt::Let(_, Op::Atomic { value, .. }) = stmt
            {
                self.check(value);
            }
            let given = match stmt {
                Stmt::Let(
                    value,
                    Op::Capture(_) | Op::Atomic { .. } | Op::Load(Place { root: Root::Element { .. }, .. }),
                ) => Some(value),
                _ => None,
            };
            self.builder.push(stmt);
            given.into_iter().for_each(|value| self.note(value));
        }
    }
}

impl Function {
    /// The function that faults if it gives or stores a NaN, having been given none. Its site is one more capture, the last.
    /// Gives `None` if it does no arithmetic on floats.
    pub(crate) fn checking_nan(&self) -> Option<Function> {
        let is_arithmetic = |stmt: &Stmt| matches!(stmt, Stmt::Let(value, Op::Unary(..) | Op::Binary(..) | Op::Fma(..)) if has_floats(self.ty(*value)));
        any_statement(&self.body, &is_arithmetic).then_some(())?;
        let mut builder = Builder::default();
        (builder.function.captures, builder.function.arrays) =
            ([&self.captures[..], &[Type::U32]].concat(), self.arrays.clone());
        let params: Vec<Value> = self.params.iter().map(|&ty| builder.param(ty)).collect();
        let (site, start) =
            (builder.define(Type::U32, Op::Capture(self.captures.len() as u32)), builder.function.body.len());
        let results = builder.inline(self, &params, 0, 0);
        let (body, was_given) = (builder.function.body.split_off(start), builder.var(Type::BOOL));
        let never = builder.constant(Scalar::Bool, 0);
        builder.push(Stmt::Store(Root::Var(was_given).into(), never));
        let mut checker = Checker { builder, was_given, site };
        params.into_iter().for_each(|param| checker.note(param));
        checker.append(body);
        results.iter().for_each(|&result| checker.check(result));
        Some(checker.builder.finish(results))
    }
}
