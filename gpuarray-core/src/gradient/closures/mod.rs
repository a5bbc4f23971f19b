//! Derivatives of traced functions, as other functions with the same captures.
//!
//! A function's *operands* are its parameters and then its arrays. A derivative takes the original's parameters, any of its own,
//! the original's arrays, and any of its own, less those that it does not read.

mod copy;
mod forward;
mod jumps;
mod loops;
mod partials;
mod reverse;
mod terms;

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use self::reverse::Sink;
use self::terms::{Leaves, assembled, is_masked, split};
use crate::element::{Scalar, Type};
use crate::error::{Caller, place};
use crate::ir::{Activity, Function, Interned, Op, Stmt};
use crate::trace::{Closure, Sym, declare};
use crate::{Error, Result};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Mode {
    /// It takes a tangent for each operand that varies, and gives the result's.
    Forward,
    /// It takes the result's cotangent, and gives one for each operand that varies, in a tuple if there are several. For an
    /// array, that is the contribution to all of its elements, whose numbers are listed here.
    Reverse(Vec<usize>),
    /// It takes the cotangent and the number of a pass, and adds to the two arrays of [`indexed`](super::indexed).
    Indexed,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub function: Interned,
    pub mode: Mode,
    /// Which operands vary.
    pub varying: Vec<bool>,
    /// Whether the derivatives that it is given may be zero for a branch that was not taken.
    pub is_masked: bool,
}

pub struct Derivative {
    pub function: Interned,
    /// The operands that it reads.
    pub kept: Vec<usize>,
    /// For each result, whether it is masked, unless it is always zero.
    pub results: Vec<Option<bool>>,
}

/// Whether a function gives its one operand.
pub fn is_identity(function: &Function) -> bool {
    matches!((&function.body[..], &function.params[..]), ([Stmt::Let(_, Op::Param(_))], [_]))
}

impl Request {
    pub fn derivative(self, at: Caller) -> Result<Rc<Derivative>> {
        thread_local! {
            static KNOWN: RefCell<FxHashMap<Request, Rc<Derivative>>> = RefCell::default();
        }
        if let Some(known) = KNOWN.with_borrow(|all| all.get(&self).cloned()) {
            return Ok(known);
        }
        if Activity::new(&self.function, &self.varying).gives_bits() {
            let what = format!("cannot differentiate a value that is made from the bits of a float ({})", place(at));
            return Err(Error::unsupported(format!("{what}; `detach` that float if it is to count as a constant")));
        }
        let derivative = Rc::new(self.traced(at)?);
        KNOWN.with_borrow_mut(|all| all.insert(self, derivative.clone()));
        Ok(derivative)
    }

    fn traced(&self, at: Caller) -> Result<Derivative> {
        let (source, mut results) = (&*self.function, Vec::new());
        let (ty, count) = (source.ty(source.results[0]), source.params.len());
        let varying = |types: &[Type], first| -> Vec<Type> {
            types.iter().zip(&self.varying[first..]).filter_map(|(&ty, &varies)| varies.then_some(ty)).collect()
        };
        let (params, arrays) = match self.mode {
            Mode::Forward => (varying(&source.params, 0), varying(&source.arrays, count)),
            Mode::Reverse(_) => (vec![ty], Vec::new()),
            Mode::Indexed => (vec![ty, Type::BOOL], vec![Type::U32, Scalar::I64.ty()]),
        };
        let mut body = |args: &[Sym]| {
            declare(&source.captures, &[&source.arrays[..], &arrays].concat());
            let (args, mut given) = (&args[..count], args[count..].iter().map(|&it| split(it, self.is_masked)));
            let found: Vec<(Type, Leaves)> = match &self.mode {
                Mode::Forward => {
                    let tangents = self.varying[..count].iter().map(|&varies| varies.then(|| given.next())?).collect();
                    vec![(ty, forward::tangent(source, &self.varying, args, tangents, self.is_masked))]
                }
                mode => {
                    let cotangent = given.next().expect("it takes a cotangent");
                    let sink = if let Mode::Reverse(lengths) = mode { Sink::Local(lengths) } else { Sink::Atomic };
                    reverse::cotangents(source, &self.varying, args, cotangent, sink)
                }
            };
            results = found.iter().map(|(ty, leaves)| is_masked(*ty, leaves)).collect();
            let parts: Vec<Sym> = found.iter().map(|(ty, leaves)| assembled(*ty, leaves)).collect();
            match parts[..] {
                [] => None,
                [only] => Some(only),
                _ => Some(Sym::make(Type::tuple(&Vec::from_iter(found.iter().map(|it| it.0))), parts)),
            }
        };
        let closure = Closure::trace_erased(&[&source.params[..], &params].concat(), at, &mut body)?;
        let (function, kept) = closure.function.trimmed();
        Ok(Derivative { function: function.intern(), kept, results })
    }
}
