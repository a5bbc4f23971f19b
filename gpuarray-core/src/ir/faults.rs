//! Moves faults between the record of a running function and values of type [`FAULT`].

use super::{Builder, Compare, FAULT, Op, Stmt, Value};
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
