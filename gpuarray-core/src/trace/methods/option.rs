//! The methods of `Option`, and those of `bool` that give one.

use super::{Invocation, Method as M};
use crate::trace::functions::Callable;
use crate::trace::object::Object;
use crate::trace::{Handle, Sym};

pub fn trace(call: Invocation) -> Option<Handle> {
    let (x, result) = (call.sym(0), call.result?);
    let (none, supply) = (|| Sym::zero(result), |k: usize| Callable::of(call.args[k]).call(&[]).sym());
    match call.method {
        M::Some => return Some(Sym::some(result, x).into()),
        M::then_some => return Some(x.then_some(result, call.sym(1)).into()),
        M::then => return Some(x.replace(none(), || Sym::some(result, supply(1))).into()),
        _ => {}
    }
    let [is_some, value] = x.split_option();
    let applied = || call.function().give([value]);
    let traced = match call.method {
        M::as_ref | M::copied | M::cloned => x,
        M::is_some => is_some,
        M::is_none => !is_some,
        M::is_some_and => is_some.replace(is_some, applied),
        M::is_none_or => is_some.replace(!is_some, applied),
        M::unwrap | M::expect => {
            is_some.or_fault(match call.args.get(1).map(|message| message.object()) {
                None => "called `Option::unwrap()` on a `None` value",
                Some(Some(Object::Message(message))) => message,
                Some(_) => return None,
            });
            value
        }
        M::unwrap_or => is_some.select(value, call.sym(1)),
        M::unwrap_or_default => is_some.select(value, 0),
        M::unwrap_or_else => (!is_some).replace(value, || supply(1)),
        M::map => is_some.replace(none(), || Sym::some(result, applied())),
        M::map_or => is_some.replace(call.sym(1), applied),
        M::map_or_else => (!is_some).replace(is_some.replace(none(), applied), || supply(1)),
        M::filter => is_some.replace(is_some, applied).then_some(result, value),
        M::and => is_some.select(call.sym(1), none()),
        M::and_then => is_some.replace(none(), applied),
        M::or => is_some.select(x, call.sym(1)),
        M::or_else => (!is_some).replace(x, || supply(1)),
        M::xor => {
            let [has_other, other] = call.sym(1).split_option();
            (is_some ^ has_other).then_some(result, is_some.select(value, other))
        }
        M::zip => {
            let [has_other, other] = call.sym(1).split_option();
            (is_some & has_other).then_some(result, Sym::make(result.held(), [value, other]))
        }
        M::flatten => is_some.select(value, none()),
        M::take | M::replace => {
            call.args[0].alias().store(call.args.get(1).map_or_else(none, |new| Sym::some(result, new.sym())));
            x
        }
        _ => return None,
    };
    Some(traced.into())
}
