//! Reductions of a whole array. Each is a map to accumulators, an associative way to combine two,
//! and a last step, so that backends need only one kind of reduction.

use std::panic::Location;
use std::sync::Arc;

use num_complex::Complex;

use super::elementwise::{maximum, minimum};
use super::operand::node_on;
use super::{JoinRank, Operand, Rank, check_captures};
use crate::element::{Scalar, Type, pack};
use crate::error::{Caller, place};
use crate::graph::{Node, NodeKind, Reduction, packed};
use crate::ir::{Binary, Math};
use crate::layout::Shape;
use crate::trace::op::arithmetic;
use crate::trace::{Closure, Func, Sym};
use crate::{Context, Element, Error, Expr, Few, Float, Number, Result};

/// Converts a number, or both parts of a complex one, to the type `to`.
fn convert(x: Sym, to: Type) -> Sym {
    match to.scalar() {
        Some(scalar) => x.cast(scalar),
        None => Sym::make(to, x.parts::<2>().map(|part| convert(part, to.part(0).0))),
    }
}

/// What values of type `ty` are accumulated in: halves in `f32`, and anything else as it is.
fn accumulator(ty: Type) -> Type {
    let of_halves = ty.contains(Scalar::F16) || ty.contains(Scalar::BF16);
    match ty.scalar() {
        _ if !of_halves => ty,
        Some(_) => f32::TYPE,
        None => Complex::<f32>::TYPE,
    }
}

/// A run's count, its first value, its mean less that value, and its squared deviations. Keeping the
/// mean as an offset from one of the values is what stops a large mean from swamping a small spread.
fn merge_moments(a: Sym, b: Sym) -> Sym {
    let ([count_a, pivot, offset_a, squares_a], [count_b, pivot_b, offset_b, squares_b]) = (a.parts(), b.parts());
    let count = count_a + count_b;
    let gap = (pivot_b - pivot) + (offset_b - offset_a);
    let shift = gap * (count_b / count);
    Sym::tuple([count, pivot, offset_a + shift, (gap * count_a).fma(shift, squares_a + squares_b)])
}

/// The parts of a built-in reduction. Its closures are traced once for each `name` and type `K`.
struct Recipe<'a> {
    name: &'static str,
    /// From one element of each operand to an accumulator.
    lift: &'a dyn Fn(&[Sym]) -> Sym,
    combine: &'a dyn Fn(Sym, Sym) -> Sym,
    commutes: bool,
    finish: &'a dyn Fn(Sym) -> Sym,
}

impl Recipe<'_> {
    fn build<K: 'static>(&self, operands: &[&Arc<Node>], at: Caller) -> Result<Arc<Node>> {
        struct Lift;
        struct Combine;
        struct Finish;

        let params: Few<Type> = operands.iter().map(|operand| operand.ty).collect();
        let input = Node::map(
            Closure::builtin::<(K, Lift)>(self.name, &params, at, self.lift)?,
            operands.iter().copied().cloned(),
            at,
        )?;
        let combine =
            Closure::builtin::<(K, Combine)>(self.name, &[input.ty; 2], at, |args| (self.combine)(args[0], args[1]))?;
        let finish = Closure::builtin::<(K, Finish)>(self.name, &[input.ty], at, |args| (self.finish)(args[0]))?;
        Ok(reduction(
            finish.result_type(),
            Reduction { input, combine, commutes: self.commutes, init: None, finish: Some(finish) },
        ))
    }
}

fn reduction(ty: Type, reduction: Reduction) -> Arc<Node> {
    Node::new(Shape::default(), ty, NodeKind::Reduce(Box::new(reduction)))
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// The reduction that `build` makes, or `empty` if there are no elements.
    fn reduced<U: Element>(
        &self,
        empty: impl FnOnce() -> Result<U>,
        build: impl FnOnce() -> Result<Arc<Node>>,
    ) -> Expr<U, 0, C> {
        self.derive(self.node.check().and_then(|()| match self.node.shape.count() {
            0 => Ok(Node::uniform(Shape::default(), &empty()?)),
            _ => build(),
        }))
    }

    /// Combines `init` and all the elements with `op`: `x.reduce(0, func!(|a, b| a ^ b))`.
    ///
    /// `op` need only be associative. Its operands stay in row-major order, and `init` enters exactly
    /// once, on the left, so it need not be neutral. An empty array gives `init`.
    #[track_caller]
    pub fn reduce(&self, init: T, op: Func<(T, T), T>) -> Expr<T, 0, C> {
        let combine = check_captures(op.closure, self.context.device(), Location::caller());
        let checked = combine.as_ref().map(|_| init).map_err(Error::clone);
        let build = || {
            Ok(reduction(
                T::TYPE,
                Reduction {
                    input: self.node.clone(),
                    combine: combine?,
                    commutes: false,
                    init: Some(packed(&init)),
                    finish: None,
                },
            ))
        };
        self.reduced(|| checked, build)
    }

    /// Folds the elements, converted to `U`, with an operator.
    #[track_caller]
    fn total<U: Element>(&self, name: &'static str, op: Binary, empty: U) -> Expr<U, 0, C> {
        let recipe = Recipe {
            name,
            lift: &|args| convert(args[0], accumulator(U::TYPE)),
            combine: &|a, b| arithmetic(op, a, b),
            commutes: true,
            finish: &|total| convert(total, U::TYPE),
        };
        let at = Location::caller();
        self.reduced(|| Ok(empty), || recipe.build::<T>(&[&self.node], at))
    }

    #[track_caller]
    fn average(&self, empty: T) -> Expr<T, 0, C> {
        let count = self.node.shape.count() as f64;
        let divide = |sum: Sym| {
            arithmetic(
                Binary::Div,
                sum,
                Sym::argument(count, if sum.ty().scalar().is_some() { sum } else { sum.part(0) }),
            )
        };
        let recipe = Recipe {
            name: "mean",
            lift: &|args| convert(args[0], accumulator(T::TYPE)),
            combine: &|a, b| arithmetic(Binary::Add, a, b),
            commutes: true,
            finish: &|sum| convert(divide(sum), T::TYPE),
        };
        let at = Location::caller();
        self.reduced(|| Ok(empty), || recipe.build::<T>(&[&self.node], at))
    }

    #[track_caller]
    fn inner_product(&self, other: impl Operand<C, Element = T>) -> Expr<T, 0, C> {
        let recipe = Recipe {
            name: "dot",
            lift: &|args| {
                arithmetic(Binary::Mul, convert(args[0], accumulator(T::TYPE)), convert(args[1], accumulator(T::TYPE)))
            },
            combine: &|a, b| arithmetic(Binary::Add, a, b),
            commutes: true,
            finish: &|sum| convert(sum, T::TYPE),
        };
        let at = Location::caller();
        let other = node_on(self.context.device(), other, at).and_then(|other| {
            other.check()?;
            if other.shape != self.node.shape {
                let shapes = format!("{:?} and {:?} ({})", self.node.shape, other.shape, place(at));
                return Err(Error::shape(format!(
                    "cannot take the dot product of {shapes}: the lengths must be equal"
                )));
            }
            Ok(other)
        });
        self.reduced(|| other.clone().map(|_| pack::zeroed()), || recipe.build::<T>(&[&self.node, &other.clone()?], at))
    }

    fn needs_elements<U>(&self, name: &str, at: Caller) -> Result<U> {
        Err(Error::shape(format!(
            "cannot take `{name}` of shape {:?} ({}): it has no elements",
            self.node.shape,
            place(at)
        )))
    }
}

impl<T: Number, const N: usize, C: Context> Expr<T, N, C> {
    /// The sum, taken in tree order. Integers give `i64` or `u64`; halves are added in `f32`.
    #[track_caller]
    pub fn sum(&self) -> Expr<T::Sum, 0, C> {
        self.total("sum", Binary::Add, num_traits::zero())
    }

    /// The product. Integers give `i64` or `u64`, and wrap; halves are multiplied in `f32`.
    #[track_caller]
    pub fn product(&self) -> Expr<T::Sum, 0, C> {
        self.total("product", Binary::Mul, num_traits::one())
    }

    /// The least element, or NaN if there is one. An empty array is an error.
    #[track_caller]
    pub fn min(&self) -> Expr<T, 0, C> {
        self.extreme("min", minimum)
    }

    /// The greatest element, or NaN if there is one. An empty array is an error.
    #[track_caller]
    pub fn max(&self) -> Expr<T, 0, C> {
        self.extreme("max", maximum)
    }

    /// The row-major position of the first NaN, else of the first least element. An empty array is an error.
    #[track_caller]
    pub fn argmin(&self) -> Expr<usize, 0, C> {
        self.position_of("argmin", Sym::le)
    }

    /// The row-major position of the first NaN, else of the first greatest element. An empty array is an error.
    #[track_caller]
    pub fn argmax(&self) -> Expr<usize, 0, C> {
        self.position_of("argmax", Sym::ge)
    }

    #[track_caller]
    fn extreme(&self, name: &'static str, pick: fn(Sym, Sym) -> Sym) -> Expr<T, 0, C> {
        let recipe = Recipe {
            name,
            lift: &|args| args[0].widen(),
            combine: &pick,
            commutes: false,
            finish: &|best| convert(best, T::TYPE),
        };
        let at = Location::caller();
        self.reduced(|| self.needs_elements(name, at), || recipe.build::<T>(&[&self.node], at))
    }

    #[track_caller]
    fn position_of(&self, name: &'static str, as_good: fn(Sym, Sym) -> Sym) -> Expr<usize, 0, C> {
        // A 32-bit position saves a register and a shuffle at every stage.
        let narrow = u32::try_from(self.node.shape.count()).is_ok();
        let recipe = Recipe {
            name,
            lift: &|args| Sym::tuple([args[0].widen(), args[1].cast(if narrow { Scalar::U32 } else { Scalar::U64 })]),
            combine: &|a, b| (as_good(a.part(0), b.part(0)) | a.part(0).is_nan()).select(a, b),
            commutes: false,
            finish: &|best| best.part(1).cast(Scalar::U64),
        };
        let (at, operands) = (Location::caller(), &[&self.node, &Node::flat_index(self.node.shape)]);
        let build =
            || if narrow { recipe.build::<(T, u32)>(operands, at) } else { recipe.build::<(T, u64)>(operands, at) };
        self.reduced(|| self.needs_elements(name, at), build)
    }
}

impl<T: Float, const N: usize, C: Context> Expr<T, N, C> {
    /// The mean, which is NaN for an empty array.
    #[track_caller]
    pub fn mean(&self) -> Expr<T, 0, C> {
        self.average(T::nan())
    }

    /// The variance: the squared deviations from the mean, over the count less `ddof`. Give 0 for a
    /// population and 1 for a sample. It takes one pass, and does not cancel when the mean is large.
    #[track_caller]
    pub fn var(&self, ddof: f64) -> Expr<T, 0, C> {
        self.spread(ddof, |variance| variance)
    }

    /// The standard deviation: the square root of [`var`](Expr::var).
    #[track_caller]
    pub fn std(&self, ddof: f64) -> Expr<T, 0, C> {
        self.spread(ddof, |variance| variance.math(Math::Sqrt))
    }

    #[track_caller]
    fn spread(&self, ddof: f64, last: fn(Sym) -> Sym) -> Expr<T, 0, C> {
        let freedom = (self.node.shape.count() as f64 - ddof).clamp(0.0, f64::INFINITY);
        let recipe = Recipe {
            name: "var",
            lift: &|args| {
                let x = args[0].widen();
                Sym::tuple([x.like(1.0), x, x.like(0.0), x.like(0.0)])
            },
            combine: &merge_moments,
            commutes: true,
            finish: &|moments| {
                let [_, pivot, offset, squares] = moments.parts();
                // An infinite or NaN element shows in the mean, even where it is the only one.
                let spoiled = (pivot + offset) * pivot.like(0.0);
                convert(last((squares + spoiled) / Sym::argument(freedom, squares)), T::TYPE)
            },
        };
        let at = Location::caller();
        self.reduced(|| Ok(T::nan()), || recipe.build::<T>(&[&self.node], at))
    }
}

impl<T: Float, const N: usize, C: Context> Expr<Complex<T>, N, C> {
    /// The sum, taken in tree order.
    #[track_caller]
    pub fn sum(&self) -> Expr<Complex<T>, 0, C> {
        self.total("sum", Binary::Add, num_traits::zero())
    }

    /// The product.
    #[track_caller]
    pub fn product(&self) -> Expr<Complex<T>, 0, C> {
        self.total("product", Binary::Mul, num_traits::one())
    }

    /// The mean, which is NaN for an empty array.
    #[track_caller]
    pub fn mean(&self) -> Expr<Complex<T>, 0, C> {
        self.average(Complex::new(T::nan(), T::nan()))
    }
}

impl<const N: usize, C: Context> Expr<bool, N, C> {
    /// Whether any element is true.
    #[track_caller]
    pub fn any(&self) -> Expr<bool, 0, C> {
        self.total("any", Binary::Or, false)
    }

    /// Whether every element is true.
    #[track_caller]
    pub fn all(&self) -> Expr<bool, 0, C> {
        self.total("all", Binary::And, true)
    }

    /// How many elements are true.
    #[track_caller]
    pub fn count_true(&self) -> Expr<u64, 0, C> {
        self.total("sum", Binary::Add, 0)
    }

    /// The same as [`count_true`](Expr::count_true).
    #[track_caller]
    pub fn sum(&self) -> Expr<u64, 0, C> {
        self.count_true()
    }

    /// 1 if every element is true, else 0.
    #[track_caller]
    pub fn product(&self) -> Expr<u64, 0, C> {
        self.total("product", Binary::Mul, 1)
    }
}

macro_rules! dot {
    ($bound:ident, $element:ty, $doc:literal) => {
        impl<T: $bound, C: Context> Expr<$element, 1, C> {
            #[doc = $doc]
            #[track_caller]
            pub fn dot<O>(&self, other: O) -> Expr<$element, 0, C>
            where
                O: Operand<C, Element = $element> + JoinRank<Rank<0>, Out = Rank<1>>,
            {
                self.inner_product(other)
            }
        }
    };
}

dot!(Number, T, "The sum of the products of two vectors of one length. Integers wrap; halves are added in `f32`.");
dot!(Float, Complex<T>, "The sum of the products of two vectors of one length. Neither is conjugated.");
