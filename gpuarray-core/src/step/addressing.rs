//! The two functions through which a kernel reaches an element by a computed index. Loop planning knows them by identity.

use std::sync::LazyLock;

use crate::element::Type;
use crate::ir::{Binary, Builder, Function, Interned, Op, Root, Stmt};

/// From an offset, an index, a stride and a length to `offset + index * stride`. The index is under that length.
pub(crate) fn along() -> Interned {
    static ALONG: LazyLock<Interned> = LazyLock::new(|| {
        let mut builder = Builder::default();
        let [offset, index, stride, _] = [(); 4].map(|()| builder.param(Type::U64));
        let step = builder.define(Type::U64, Op::Binary(Binary::Mul, index, stride));
        let sum = builder.define(Type::U64, Op::Binary(Binary::Add, offset, step));
        builder.finish(vec![sum]).intern()
    });
    *ALONG
}

/// Takes an offset, which is in bounds, and an element, and stores that in its one array.
pub(crate) fn store_at(ty: Type) -> Interned {
    let mut builder = Builder::default();
    let (offset, value) = (builder.param(Type::U64), builder.param(ty));
    builder.push(Stmt::Store(Root::Element { array: 0, offset }.into(), value));
    Function { arrays: vec![ty], ..builder.finish(Vec::new()) }.intern()
}
