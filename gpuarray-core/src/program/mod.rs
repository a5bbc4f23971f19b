//! A `#[program]` as data, which `run` runs on a device and which can be exported as C.

mod run;

use rustc_hash::FxHashMap;

pub use run::{Given, Interpreter, Perform, run};

use crate::element::{Element, Type};
use crate::error::Caller;
use crate::ir::{Interned, Root, Value};
use crate::made_arrays::Temporary;
use crate::runtime::site::Site;
use crate::trace::{self, twin};

/// What the user calls some of a function's values and variables.
pub type Names = FxHashMap<Root, &'static str>;

pub struct Procedure {
    pub name: &'static str,
    /// Its doc comment.
    pub doc: &'static str,
    pub at: Caller,
    pub parameters: Vec<Parameter>,
    pub result: Option<Type>,
    /// It has a parameter for each of the program's, which for a slice is its length. Its results are the `&mut`
    /// scalars, and then the program's own. It touches arrays only by `Op::Host`.
    pub host: Interned,
    pub names: Names,
    pub arrays: Vec<ProgramArray>,
    pub kernels: Vec<ParFor>,
    /// A check's site is a constant, which counts these from 1.
    pub sites: Vec<Site>,
}

pub struct Parameter {
    pub name: &'static str,
    /// Of a slice, its elements'.
    pub ty: Type,
    pub passing: Passing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    Value,
    /// `&mut T`.
    Updated,
    /// The array with this number.
    Slice(u32),
}

pub struct ProgramArray {
    pub name: Option<&'static str>,
    pub ty: Type,
    /// A value of the host's function.
    pub len: Value,
    pub kind: ArrayKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ArrayKind {
    Input,
    Output,
    Temporary,
}

/// The body of an outermost `par_for`.
pub struct ParFor {
    pub at: Caller,
    /// Its one parameter is the number of the round, a `u64`. Its values are numbered as the host's are.
    pub function: Interned,
    /// The program's array for each of its own, and whether it writes that.
    pub arrays: Vec<(u32, bool)>,
    pub names: Names,
}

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
