//! A traced `#[program]` as data, which can be run on a device or exported as C.

use rustc_hash::FxHashMap;

use crate::device::site::Site;
use crate::element::Type;
use crate::error::Caller;
use crate::ir::{Interned, Root, Value};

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
