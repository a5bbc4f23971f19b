//! Assertions and prints: the values that a closure hands to the host to be shown.

use super::methods::scalars;
use super::tracer::with;
use super::{Handle, Sym, Val, branch, end};
use crate::Element;
use crate::device::formats::Format;
use crate::device::site::{Cause, Packing};
use crate::element::{Scalar, Type};
use crate::ir::{Action, Binary, Op, Print};

/// `println!` and its kin.
pub fn print<A: Element>(arguments: Val<A>, is_error: bool, format: impl Fn(A) -> String + Send + Sync + 'static) {
    let print = Print { format: Format::of(format).0, is_error };
    Sym::define(Type::BOOL, Op::Host(Action::Print(print), smallvec::smallvec![arguments.0.sym().0]));
}

/// `assert!(holds)`, with a message that has no arguments.
pub fn assert(holds: Val<bool>, text: &'static str) {
    check(holds, text, None, [Sym::zero(Type::U64); 2]);
}

/// The same with `arguments`, which are computed only on a failure. If a fault has no room for them, it shows `text`.
pub fn assert_showing<A: Element>(
    holds: Val<bool>,
    text: &'static str,
    arguments: impl FnOnce() -> Val<A>,
    format: impl Fn(A) -> String + Send + Sync + 'static,
) {
    let Some(packing) = Packing::of(A::TYPE) else { return assert(holds, text) };
    let (holds, words) = (Val::new(holds.0.sym()), [(); 2].map(|()| Handle::variable(Sym::zero(Type::U64))));
    branch(holds.negated());
    pack(arguments().0.sym(), &packing, words);
    end();
    check(holds, text, Some((A::TYPE, Format::of(format))), words.map(Handle::sym));
}

#[cfg(feature = "linalg")]
impl Sym {
    /// As [`or_fault`](Sym::or_fault), with a message that shows a `u64`.
    pub(crate) fn or_fault_showing(self, number: Sym, format: impl Fn(u64) -> String + Send + Sync + 'static) -> Sym {
        let cause = Cause::Assertion { text: "", arguments: Some((Type::U64, Format::of(format))) };
        let no_position = Sym::bits(Scalar::U64, Packing::no_position(8));
        Sym(with(|tracer| tracer.check(self.0, cause, Some((number.0, no_position.0)))))
    }
}

fn shifted(word: Sym, bytes: usize) -> Sym {
    word.binary(Binary::Shl, Sym::bits(Scalar::U64, 8 * bytes as u64))
}

fn pack(arguments: Sym, packing: &Packing, words: [Handle; 2]) {
    for (value, &offset) in scalars(arguments).into_iter().zip(&packing.offsets) {
        let bits = if value.scalar() == Scalar::Bool { value } else { value.bitcast(value.scalar().unsigned()) };
        words[offset / 8].store(words[offset / 8].sym() | shifted(bits.cast(Scalar::U64), offset % 8));
    }
}

fn check(holds: Val<bool>, text: &'static str, arguments: Option<(Type, Format)>, [first, mut second]: [Sym; 2]) {
    let room = arguments.and_then(|(ty, _)| Packing::of(ty)).unwrap_or_default().room_for_position();
    if room > 0 {
        let unknown = Sym::bits(Scalar::U64, Packing::no_position(room));
        let position = match with(|tracer| tracer.group.is_some() || tracer.draft.is_some()) {
            true => unknown,
            false => {
                Sym::define(Type::U64, Op::Host(Action::Position, Default::default())).binary(Binary::Min, unknown)
            }
        };
        second = second | shifted(position, 8 - room);
    }
    let holds = holds.0.sym().0;
    with(|tracer| tracer.check(holds, Cause::Assertion { text, arguments }, Some((first.0, second.0))));
}
