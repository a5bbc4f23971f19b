//! Moves faults between the record of a running function and values of type [`FAULT`].

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::{Action, Builder, Compare, FAULT, Function, Interned, Op, Stmt, Value, each_statement};
use crate::element::{Scalar, Type};

/// The type of a value paired with the fault that computing it had.
pub(crate) fn with_fault(ty: Type) -> Type {
    Type::tuple(&[ty, FAULT])
}

impl Builder {
    pub fn no_fault(&mut self) -> Value {
        let zeros = [Scalar::U32, Scalar::U64, Scalar::U64].map(|scalar| self.constant(scalar, 0));
        self.define(FAULT, Op::Make(zeros[..].into()))
    }

    /// Records `fault`, if it is one.
    pub fn raise(&mut self, fault: Value) {
        let [site, index, len] = [0, 1, 2].map(|k| self.part(fault, k));
        let none = self.constant(Scalar::U32, 0);
        let ok = self.define(Type::BOOL, Op::Compare(Compare::Eq, site, none));
        self.push(Stmt::Check { ok, site, index, len });
    }

    /// Records the fault of a value and its fault, and gives the value.
    pub fn raise_from(&mut self, pair: Value) -> Value {
        let fault = self.part(pair, 1);
        self.raise(fault);
        self.part(pair, 0)
    }

    /// Gives the recorded fault, and puts back the one from `before`.
    pub fn set_fault_aside(&mut self, before: Value) -> Value {
        let own = self.define(FAULT, Op::Fault);
        self.push(Stmt::SetFault(before));
        own
    }
}

impl Function {
    /// The same function, from values with their faults to its result with the first of those and its own.
    pub(crate) fn catching(&self) -> Interned {
        let mut builder = Builder::default();
        let pairs: Vec<_> = self.params.iter().map(|&ty| builder.param(with_fault(ty))).collect();
        let before = builder.define(FAULT, Op::Fault);
        let args: Vec<_> = pairs.into_iter().map(|pair| builder.raise_from(pair)).collect();
        let value = builder.inline(self, &args, 0, 0)[0];
        let fault = builder.set_fault_aside(before);
        let pair = builder.define(with_fault(builder.function.ty(value)), Op::Make([value, fault][..].into()));
        Function { captures: self.captures.clone(), arrays: self.arrays.clone(), ..builder.finish(vec![pair]) }.intern()
    }
}

impl Interned {
    /// The same function for one that asks for its element's position. That is one more parameter if `is_given`, and else unknown.
    pub(crate) fn with_position(self, is_given: bool) -> Interned {
        static KNOWN: LazyLock<Mutex<FxHashMap<(Interned, bool), Interned>>> = LazyLock::new(Mutex::default);
        *crate::lock(&KNOWN).entry((self, is_given)).or_insert_with(|| {
            let mut function = Function::clone(&self);
            let position = if is_given { Op::Param(function.params.len() as u32) } else { Op::Const(u64::MAX) };
            function.params.extend(is_given.then_some(Type::U64));
            each_statement(&mut function.body, &mut |stmt| {
                if let Stmt::Let(_, op @ Op::Host(Action::Position, _)) = stmt {
                    op.clone_from(&position);
                }
            });
            function.summary.asks_position = false;
            function.intern()
        })
    }
}
