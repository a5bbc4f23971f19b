//! The derivative of a value, scalar by scalar.

use std::ops::Range;

use crate::element::Type;
use crate::ir::{Function, Op, Part, Place, Root, Stmt};
use crate::trace::{Sym, build};

#[derive(Clone, Copy)]
pub struct Term {
    pub value: Sym,
    /// Whether it may be zero because a branch was not taken. It must then stay zero when it meets an infinity or a NaN.
    pub is_masked: bool,
}

/// One for each scalar of a type, and `None` for what is always zero.
pub type Leaves = Vec<Option<Term>>;

impl Term {
    /// Applies a function that is linear in the term.
    pub fn through(self, linear: impl FnOnce(Sym) -> Sym) -> Term {
        let product = linear(self.value);
        // Only a NaN is replaced, so that this is still right when it is differentiated in turn.
        let value = if self.is_masked {
            (self.value.eq(0) & product.is_nan()).select(product.like(0.0), product)
        } else {
            product
        };
        Term { value, ..self }
    }

    /// The same for one that cannot make a NaN from zero.
    pub fn map(self, linear: impl FnOnce(Sym) -> Sym) -> Term {
        Term { value: linear(self.value), ..self }
    }

    /// The term where `is_taken`, and otherwise zero.
    pub fn only_if(self, is_taken: Sym) -> Term {
        Term { value: is_taken.select(self.value, 0), is_masked: true }
    }
}

pub fn zeros(ty: Type) -> Leaves {
    vec![None; ty.scalar_count()]
}

pub fn is_zero(leaves: &[Option<Term>]) -> bool {
    leaves.iter().all(Option::is_none)
}

/// Whether a derivative is masked as a whole, unless it is always zero.
pub fn is_masked(ty: Type, leaves: &[Option<Term>]) -> Option<bool> {
    let mut floats = leaves.iter().zip(ty.leaves()).filter(|(_, leaf)| leaf.scalar.is_float());
    (!is_zero(leaves)).then(|| floats.any(|(term, _)| term.is_none_or(|term| term.is_masked)))
}

pub fn add_to(totals: &mut [Option<Term>], more: &[Option<Term>]) {
    for (total, more) in totals.iter_mut().zip(more) {
        let sum =
            total.zip(*more).map(|(a, b)| Term { value: a.value + b.value, is_masked: a.is_masked && b.is_masked });
        *total = sum.or(*total).or(*more);
    }
}

/// The floats of a value.
pub fn split(value: Sym, is_masked: bool) -> Leaves {
    match value.ty().scalar() {
        Some(scalar) => vec![scalar.is_float().then_some(Term { value, is_masked })],
        None => (0..value.ty().part_count()).flat_map(|k| split(value.part(k), is_masked)).collect(),
    }
}

pub fn assembled(ty: Type, leaves: &[Option<Term>]) -> Sym {
    match leaves {
        _ if is_zero(leaves) => Sym::zero(ty),
        [Some(term)] if ty.scalar().is_some() => term.value,
        _ => Sym::make(ty, (0..ty.part_count()).map(|k| assembled(ty.part(k).0, &leaves[part_range(ty, k)]))),
    }
}

/// The scalars that one field or item takes.
pub fn part_range(ty: Type, k: usize) -> Range<usize> {
    ty.scalars_before(k)..ty.scalars_before(k + 1)
}

/// The scalars of its root that a place takes, if none of its indices is computed.
pub fn fixed_range(function: &Function, place: &Place) -> Option<Range<usize>> {
    let (first, is_fixed) = (function.scalars_before(place), |part: &Part| matches!(part, Part::Fixed(_)));
    place.path.iter().all(is_fixed).then(|| first..first + function.place_type(place).scalar_count())
}

pub fn load(place: Place) -> Sym {
    Sym(build(|builder| builder.load(place)))
}

pub fn store(place: Place, value: Sym) {
    build(|builder| builder.push(Stmt::Store(place, value.0)));
}

/// A new variable that starts as `value`.
pub fn variable(value: Sym) -> Root {
    let ty = value.ty();
    let root = Root::Var(build(|builder| builder.var(ty)));
    store(root.into(), value);
    root
}

/// Adds a derivative to what a place holds, and touches only the parts that it changes.
pub fn add_at(place: Place, leaves: &[Option<Term>]) {
    let ty = build(|builder| builder.function.place_type(&place));
    match leaves {
        _ if is_zero(leaves) => {}
        [Some(term)] if ty.scalar().is_some() => store(place.clone(), Sym::define(ty, Op::Load(place)) + term.value),
        _ => {
            (0..ty.part_count()).for_each(|k| add_at(within(&place, Part::Fixed(k as u32)), &leaves[part_range(ty, k)]))
        }
    }
}

pub fn within(place: &Place, part: Part) -> Place {
    Place { root: place.root, path: place.path.iter().copied().chain([part]).collect() }
}
