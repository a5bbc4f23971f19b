//! Turns a closure into IR by running it once on handles.
//!
//! The macros rewrite each construct of a closure into a call of this module, which appends to the
//! function being recorded on this thread. Beside each call they leave the original construct under
//! `if false`, applied to [`Val::host`] values. That *witness* never runs: it is there so that rustc
//! infers and checks types exactly as it would in the plain closure, while the recording itself goes
//! by run-time [`Type`](crate::element::Type)s. [`resolution`] sees that the two mean the same items.

mod arrays;
mod capture;
mod flow;
mod for_loop;
mod func;
pub(crate) mod group;
mod handle;
pub mod methods;
pub mod op;
pub mod procedure;
pub mod program;
mod proofs;
mod ranges;
mod recall;
pub mod resolution;
mod sym;
mod tracer;
mod val;

pub use arrays::{ArrayMut, ArrayRef, Indexable, no_indices};
pub(crate) use arrays::{ArrayView, atomic, element};
pub use capture::{Capture, Directly, capture, capture_item, constant, form_of, host_call};
pub(crate) use flow::iterate;
pub use flow::{Call, Join, Sides, Ways, assert, branch, end, otherwise};
pub use for_loop::Range;
pub use func::{Append, Args, Callable, DeviceFunction, Func, NotDevice};
pub(crate) use func::{CapturedArray, Closure, twin};
pub use handle::Handle;
pub(crate) use recall::recalled;
pub use recall::{recall, recall_closure};
pub(crate) use sym::Sym;
pub(crate) use tracer::fail_with;
pub use tracer::here;
pub use val::{AsReceiver, Bindable, Of, Receiver, Traceable, Val, never, unit};

/// A witness imports these by glob and calls one, so that rustc finds a user's macro of the same name ambiguous.
pub mod std_macros {
    pub use std::{assert, assert_eq, assert_ne, cfg, debug_assert, debug_assert_eq, debug_assert_ne, matches};
}
