//! The typed, structured IR that closures are traced into and that backends compile.
//!
//! Each value is defined once and is visible to the end of its block; anything that changes lives in
//! a variable. No operation can trap or stray. Tracing turns each would-be panic into a
//! [`Stmt::Check`] and hands the operation a harmless operand, so straight-line code has no branches
//! and a GPU can keep all its loads in flight.

mod activity;
mod builder;
mod divergence;
mod faults;
mod lockstep;
mod math;
mod nan;
mod outline;
mod print;
mod printing;
mod prune;
mod stretches;
mod tidy;
mod unroll;
mod variables;
mod visit;

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashSet;

pub(crate) use activity::{Activity, DERIVATIVE_RULE};
pub(crate) use builder::{Builder, Opening};
pub(crate) use faults::with_fault;
pub(crate) use lockstep::keep_in_step;
pub use math::Math;
pub(crate) use nan::has_floats;
pub(crate) use printing::{LOG_ARRAYS, Logging, MAX_LINES};
pub use stretches::pieces;
pub(crate) use visit::each_statement;
pub use visit::{any_statement, for_each_statement};

use crate::Few;
use crate::element::{Element, Scalar, Type};

/// What a failed check leaves behind: its site (0 for none), then the index and length it names.
pub const FAULT: Type = <(u32, u64, u64)>::TYPE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// An operation on one scalar, with a result of the same type. None applies to a half type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Integers wrap.
    Neg,
    /// Integers and `bool`.
    Not,
    /// `u32` and `u64`.
    CountOnes,
    /// `u32` and `u64`.
    LeadingZeros,
    /// `f32` and `f64`.
    Math(Math),
}

/// An operation on two scalars of one type, with a result of that type. None applies to a half type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// For integers the divisor is never 0, nor -1 under the least value.
    Div,
    Rem,
    /// For floats, a NaN operand is ignored.
    Min,
    Max,
    /// IEEE 754's operations of these names, on floats: NaN if either operand is, and -0 is less than +0. So they commute.
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    /// The count is less than the width.
    Shl,
    Shr,
    /// The upper half of the product, of `u32`, `u64` or `i64`.
    MulHigh,
    Pow,
    Atan2,
    Hypot,
    CopySign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Add,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Value(Value),
    Var(Var),
    /// The element at a `u64` offset of an array in device memory. The offset is in bounds, or is 0.
    Element {
        array: u32,
        offset: Value,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// A field, or an item of an array.
    Fixed(u32),
    /// The item at a `u64` index, which is in bounds.
    Indexed(Value),
}

/// A value, variable or array element, or some part of one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub root: Root,
    pub path: Few<Part, 2>,
}

impl From<Root> for Place {
    fn from(root: Root) -> Place {
        Place { root, path: Few::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An argument that differs from element to element.
    Param(u32),
    /// An argument that is the same for a whole launch.
    Capture(u32),
    /// A scalar, by its bits.
    Const(u64),
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    Compare(Compare, Value, Value),
    /// `a * b + c`, rounded once.
    Fma(Value, Value, Value),
    /// Of any type.
    Select(Value, Value, Value),
    /// Rust's `as`. A half converts only to and from `f32`, and nothing converts to `bool`.
    Cast(Value),
    /// The same bits, as another scalar of the same size.
    Bitcast(Value),
    /// A record or array, from all its parts.
    Make(Few<Value>),
    /// An array of one repeated item.
    Repeat(Value),
    Load(Place),
    /// Updates a scalar element, unless a check has failed, and gives its old value.
    Atomic {
        op: Atomic,
        array: u32,
        offset: Value,
        value: Value,
    },
    /// The first check that failed so far, as a [`FAULT`].
    Fault,
    /// The `u32` that `word` is in the group's thread `from`, a `u32`, which is of the same subgroup.
    Shuffle {
        word: Value,
        from: Value,
        site: u32,
    },
    /// Whether a `bool` holds in any of the threads that barriers and shuffles tie this one to.
    Any(Value),
    /// In the part of a program that the host runs, something that only the device can do, unless a check has failed.
    Host(Action, Few<Value>),
}

/// Most name arrays or a kernel of the program. Only `Read` and `Position` give a value that means anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Makes an array anew, of zeros. It takes the length.
    Allocate(u32),
    Swap(u32, u32),
    /// It takes the offset.
    Read(u32),
    /// It takes the offset and the element.
    Write(u32),
    /// It takes the number of rounds, and then the kernel's captures.
    Launch(u32),
    /// It takes the arguments, as one value. Any function may have it, until it is given a log to be launched with.
    Print(Print),
    /// It gives the element's position in row-major order. Any closure may have it, until it is applied.
    Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Print {
    /// The number of the host's function that makes the text.
    pub format: u32,
    pub is_error: bool,
}

impl Op {
    /// Whether it must be run even if its value is never read.
    pub fn has_effect(&self) -> bool {
        match self {
            Op::Host(action, _) => !matches!(action, Action::Read(_) | Action::Position),
            _ => matches!(self, Op::Atomic { .. } | Op::Shuffle { .. } | Op::Any(_)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stmt {
    Let(Value, Op),
    Store(Place, Value),
    If {
        cond: Value,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    /// Repeats until a `Break`, or until a check has failed.
    Loop(Label, Vec<Stmt>),
    /// A block that `Break` can leave.
    Scope(Label, Vec<Stmt>),
    Break(Label),
    Continue(Label),
    /// Records a fault unless `ok`. From then on values mean nothing, loops end, and device memory
    /// is not written. The first fault stays.
    Check {
        ok: Value,
        site: Value,
        index: Value,
        len: Value,
    },
    /// Replaces the recorded fault with a [`FAULT`].
    SetFault(Value),
    /// Waits for the group. The number is that of its site, among the function's own.
    Barrier(u32),
    /// Ends this thread if a check has failed in any that it is tied to. It stands for a barrier too, if the
    /// function has barriers.
    Halt,
}

/// Facts about a function that planning asks for on every run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Summary {
    pub operations: usize,
    /// Those of them that take a routine of many instructions.
    pub routines: usize,
    pub may_fault: bool,
    pub has_loops: bool,
    pub uses_f64: bool,
    pub prints: bool,
    pub asks_position: bool,
    /// The bytes of all its values that are structs or arrays.
    pub aggregate_bytes: usize,
}

impl std::ops::Add for Summary {
    type Output = Summary;

    /// The facts about code that is made of both.
    fn add(self, other: Summary) -> Summary {
        Summary {
            operations: self.operations + other.operations,
            routines: self.routines + other.routines,
            may_fault: self.may_fault || other.may_fault,
            has_loops: self.has_loops || other.has_loops,
            uses_f64: self.uses_f64 || other.uses_f64,
            prints: self.prints || other.prints,
            asks_position: self.asks_position || other.asks_position,
            aggregate_bytes: self.aggregate_bytes + other.aggregate_bytes,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    pub params: Vec<Type>,
    pub captures: Vec<Type>,
    /// The element types of the arrays that the function indexes.
    pub arrays: Vec<Type>,
    /// The type of each variable. Each is stored before its value is used.
    pub vars: Vec<Type>,
    /// The type of each value.
    pub values: Vec<Type>,
    pub body: Vec<Stmt>,
    pub results: Vec<Value>,
    pub summary: Summary,
}

impl Function {
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.0 as usize]
    }

    /// The type of its first result, unless it is only run for its writes.
    #[inline]
    pub fn result_type(&self) -> Option<Type> {
        self.results.first().map(|&result| self.ty(result))
    }

    /// The operation, if all that it does is apply one to its two parameters.
    pub fn only_operation(&self) -> Option<Binary> {
        let [Stmt::Let(a, Op::Param(_)), Stmt::Let(b, Op::Param(_)), Stmt::Let(result, Op::Binary(op, left, right))] =
            self.body[..]
        else {
            return None;
        };
        (self.results == [result] && [[a, b], [b, a]].contains(&[left, right])).then_some(op)
    }

    /// Its operations once it is inlined, when passing an argument costs nothing.
    pub fn instructions(&self) -> usize {
        self.summary.operations.saturating_sub(self.params.len())
    }

    /// The same, with `per_routine` more for each operation that takes a routine.
    pub fn weight(&self, per_routine: usize) -> usize {
        self.instructions() + per_routine * self.summary.routines
    }

    /// The words that its captures take.
    pub fn capture_words(&self) -> usize {
        self.captures.iter().map(|ty| ty.words()).sum()
    }

    /// The type of a value that is known to be a scalar.
    pub fn scalar(&self, value: Value) -> Scalar {
        self.ty(value).scalar().expect("the operation takes scalars")
    }

    pub fn root_type(&self, root: Root) -> Type {
        match root {
            Root::Value(value) => self.ty(value),
            Root::Var(var) => self.vars[var.0 as usize],
            Root::Element { array, .. } => self.arrays[array as usize],
        }
    }

    pub fn place_type(&self, place: &Place) -> Type {
        place.path.iter().fold(self.root_type(place.root), |ty, part| match part {
            Part::Fixed(k) => ty.part(*k as usize).0,
            Part::Indexed(_) => ty.part(0).0,
        })
    }

    /// How many of its root's scalars come before a place, if each of its computed indices is 0.
    pub fn scalars_before(&self, place: &Place) -> usize {
        let step = |(ty, before): (Type, usize), part: &Part| {
            let k = if let Part::Fixed(k) = part { *k as usize } else { 0 };
            (ty.part(k).0, before + ty.scalars_before(k))
        };
        place.path.iter().fold((self.root_type(place.root), 0), step).1
    }

    /// The arrays that it writes. One may come more than once.
    pub fn written_arrays(&self) -> Vec<usize> {
        let mut written = Vec::new();
        for_each_statement(&self.body, &mut |stmt| {
            if let Stmt::Store(Place { root: Root::Element { array, .. }, .. }, _)
            | Stmt::Let(_, Op::Atomic { array, .. }) = stmt
            {
                written.push(*array as usize);
            }
        });
        written
    }

    /// Whether it loads from one of its arrays, or updates it atomically.
    pub(crate) fn reads_array(&self, number: u32) -> bool {
        any_statement(&self.body, &|stmt| match stmt {
            Stmt::Let(_, Op::Load(Place { root: Root::Element { array, .. }, .. }) | Op::Atomic { array, .. }) => {
                *array == number
            }
            _ => false,
        })
    }

    /// The one shared copy of this function. Functions follow from a program's text, never from its
    /// data, so there are few and they are kept for good.
    pub(crate) fn intern(self) -> Interned {
        static KNOWN: LazyLock<Mutex<FxHashSet<&'static Function>>> = LazyLock::new(Mutex::default);
        let mut known = crate::lock(&KNOWN);
        if let Some(function) = known.get(&self) {
            return Interned(function);
        }
        let function = Box::leak(Box::new(self));
        known.insert(function);
        Interned(function)
    }
}

/// A function that compares and hashes by address, which keeps finding its kernel cheap.
#[derive(Clone, Copy, Debug)]
pub struct Interned(&'static Function);

impl Deref for Interned {
    type Target = Function;

    #[inline]
    fn deref(&self) -> &Function {
        self.0
    }
}

impl PartialEq for Interned {
    #[inline]
    fn eq(&self, other: &Interned) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Interned {}

impl Hash for Interned {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}
