//! What a `#[program]` can call, and the running of one.

mod run;

pub use run::{Given, Interpreter, Perform, run};

use crate::element::Element;
use crate::made_arrays::Temporary;
use crate::trace::{self, twin};

/// An array of `len` zeros on the device, which lasts to the end of the program.
///
/// In a loop, each round's takes the place of the last one's. It cannot be made inside a [`par_for`].
///
/// # Panics
///
/// If it is called on the host, and not in a `#[program]`.
#[track_caller]
#[allow(unused_variables)]
pub fn temporary<T: Element>(len: usize) -> Temporary<T> {
    panic!("`temporary` works only in a `#[program]`")
}

twin!(pub fn temporary<T: [Element]>(len: usize) -> Temporary<T> { trace::procedure::temporary(T::TYPE, len) });

/// A loop whose rounds run at once, on the device: `par_for(0..n, |i| y[i] = 2.0 * x[i])`.
///
/// `indices` is a range as `for` takes it, or a shape, as in `par_for([rows, columns], |[i, j]| ..)`. The body may
/// read any of the program's variables and write anywhere in its arrays, and `return` ends its round. The next
/// statement sees all that it wrote. Inside another `par_for`, it is a plain loop.
///
/// # Panics
///
/// If it is called on the host, and not in a `#[program]`.
#[track_caller]
#[allow(unused_variables)]
pub fn par_for<R, I>(indices: R, body: impl Fn(I)) {
    panic!("`par_for` works only in a `#[program]`")
}
