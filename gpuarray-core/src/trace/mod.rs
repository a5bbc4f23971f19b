//! Turns a closure into IR by running it once on handles.
//!
//! The macros rewrite each construct of a closure into a call of this module, which appends to the
//! function being recorded on this thread. Beside each call they leave the original construct under
//! `if false`, applied to [`Val::host`] values. That *witness* never runs: it is there so that rustc
//! infers and checks types exactly as it would in the plain closure, while the recording itself goes
//! by run-time [`Type`](crate::element::Type)s. [`resolution`] sees that the two mean the same items.

mod arrays;
mod capture;
mod equality;
mod flow;
mod func;
mod functions;
pub(crate) mod group;
mod handle;
mod iterator;
mod messages;
pub mod methods;
mod object;
pub mod op;
pub mod procedure;
pub mod program;
mod proofs;
mod ranges;
mod recall;
pub mod resolution;
mod span;
mod sym;
mod tracer;
mod val;
mod variants;
mod witnesses;

#[cfg(feature = "linalg")]
pub(crate) use arrays::element_unchecked;
pub use arrays::{ArrayMut, ArrayRef, Indexable, Readable, no_indices};
pub(crate) use arrays::{ArrayView, atomic, element};
pub use capture::{Capture, Directly, capture, capture_item, constant, form_of, host_call};
pub(crate) use flow::iterate;
pub use flow::{Call, Join, Sides, Tests, Ways, branch, end, otherwise, unless};
pub use func::{Append, Args, DeviceFunction, Func, NotDevice};
pub(crate) use func::{CapturedArray, Closure, twin};
pub use functions::{DeviceFn, Function, TakesTuple, erased};
pub use handle::Handle;
pub use messages::{assert, assert_showing, print};
pub use methods::InLibrary;
pub(crate) use recall::recalled;
pub use recall::{recall, recall_closure};
pub(crate) use sym::Sym;
pub use tracer::here;
pub(crate) use tracer::{build, declare, fail_with};
pub use val::{AsReceiver, Bindable, Of, Outcome, Receiver, Traceable, Val, message, never, unit};
pub use variants::{Constructor, construct, record};
pub use witnesses::{Iter, begin_for};

/// What the `impl` of a trait that is not `#[device]` expands through.
#[doc(hidden)]
#[macro_export]
macro_rules! __plain_trait {
    ({ $($plain:tt)* } $($for_device_traits:tt)*) => { $($plain)* };
}
pub use __plain_trait as plain_trait;

/// A witness imports these by glob and calls one, so that rustc finds a user's macro of the same name ambiguous.
pub mod std_macros {
    pub use std::{assert, assert_eq, assert_ne, cfg, debug_assert, debug_assert_eq, debug_assert_ne, matches};
    pub use std::{dbg, eprint, eprintln, print, println};
}
