//! The methods of `Expr`. They check shapes, answer for empty matrices, and make the batch one axis.

use std::panic::Location;
use std::sync::Arc;

use super::matrices::{ALONG, Matrices};
use super::number::{Num, epsilon};
use super::{Factorable, Triangle, elimination, reflections, spectra};
use crate::element::{Scalar, Type};
use crate::error::{Caller, place};
use crate::expr::node_on;
use crate::expr::recipes::{Along, Reducing};
use crate::graph::Node;
use crate::ir::Math;
use crate::layout::Shape;
use crate::trace::Sym;
use crate::{Context, Device, Element, Error, Expr, JoinRank, Lower, Matmul, Minus, Operand, Rank, Result};

/// An operand, as a batch of matrices.
struct Batch<'a> {
    matrices: Matrices<'a>,
    /// The axes before the last two.
    outer: Shape,
}

type Results<'a, const K: usize> = Result<[Matrices<'a>; K]>;

impl<'a> Batch<'a> {
    fn of(node: &Arc<Node>, name: &str, must_be_square: bool, device: &'a Device, at: Caller) -> Result<Batch<'a>> {
        node.check()?;
        let refuse =
            |why| Err(Error::shape(format!("cannot take `{name}` of shape {:?} ({}): {why}", node.shape, place(at))));
        let [outer @ .., m, n] = &node.shape[..] else { return refuse("it needs at least two axes") };
        if must_be_square && m != n {
            return refuse("the last two axes must have one length");
        }
        let (outer, whole) = (Shape::new(outer, at)?, Matrices { node: node.clone(), device, at });
        Ok(Batch { matrices: whole.reshaped([outer.count(), *m, *n])?, outer })
    }

    /// A result with the batch's axes, and then these.
    fn shaped(&self, result: &Matrices, inner: &[usize]) -> Result<Arc<Node>> {
        Node::reshape(&result.node, Shape::new(&[&self.outer[..], inner].concat(), result.at)?, result.at)
    }

    /// What `work` gives, each part with the axes and the type that `parts` lists.
    fn results<const K: usize>(
        &self,
        parts: [(&[usize], Type); K],
        work: impl FnOnce(&Matrices<'a>) -> Results<'a, K>,
    ) -> Result<Vec<Arc<Node>>> {
        if self.matrices.is_empty() {
            let zeros = |(inner, ty): (&[usize], Type)| {
                Ok(Node::zeros(Shape::new(&[&self.outer[..], inner].concat(), self.matrices.at)?, ty))
            };
            return parts.into_iter().map(zeros).collect();
        }
        work(&self.matrices)?.iter().zip(parts).map(|(result, (inner, _))| self.shaped(result, inner)).collect()
    }

    /// What `solve` gives for the right sides `b`, whose batch broadcasts with this one.
    fn solved(
        &self,
        b: Arc<Node>,
        name: &str,
        solve: impl FnOnce(&Matrices<'a>, &Matrices<'a>) -> Result<Matrices<'a>>,
    ) -> Result<Arc<Node>> {
        b.check()?;
        let (a @ &Matrices { device, at, .. }, [count, m, n], is_vector) =
            (&self.matrices, self.matrices.shape(), b.shape.len() == 1);
        let refusal = |why: &str| {
            let what =
                format!("`{name}` of {:?} and {:?} ({})", [&self.outer[..], &[m, n]].concat(), b.shape, place(at));
            Error::shape(format!("cannot take {what}: {why}"))
        };
        let sides = Batch::of(
            &if is_vector { Node::reshape(&b, Shape::of(&[b.shape[0], 1]), at)? } else { b.clone() },
            name,
            false,
            device,
            at,
        )?;
        let [_, rows, columns] = sides.matrices.shape();
        if rows != m {
            return Err(refusal(&format!("the first has {m} rows, and the second {rows}")));
        }
        let outer = self.outer.broadcast(&sides.outer, at).map_err(|_| refusal("their batches do not broadcast"))?;
        let spread = |side: &Batch<'a>| {
            let [_, rows, columns] = side.matrices.shape();
            let all = Shape::new(&[&outer[..], &[rows, columns]].concat(), at)?;
            a.with(Node::broadcast_to(&side.shaped(&side.matrices, &[rows, columns])?, all, at)?).reshaped([
                outer.count(),
                rows,
                columns,
            ])
        };
        let (b, inner) = (spread(&sides)?, &[n, columns][..if is_vector { 1 } else { 2 }]);
        let x = match outer.count() {
            _ if a.is_empty() || b.is_empty() => b.zeros([n, columns], a.ty())?,
            // One matrix is factored once, for all the columns side by side.
            all if count == 1 && all > 1 => {
                solve(a, &b.t().reshaped([1, all * columns, m])?.t())?.t().reshaped([all, columns, n])?.t()
            }
            _ => solve(&spread(self)?, &b)?,
        };
        Batch { matrices: x.clone(), outer }.shaped(&x, inner)
    }
}

/// Where a singular value is not lost in the rounding of the greatest.
fn significant<'a>(values: &Matrices<'a>, longest: usize) -> Result<Matrices<'a>> {
    let share = longest as f64 * epsilon(values.scalar());
    values.zip(&values.columns(0..1), |value, greatest| Num(value.0.gt(greatest.0 * Sym::argument(share, value.0))))
}

/// The pseudo-inverse, as two factors.
fn inverse_factors<'a>(a: &Matrices<'a>) -> Results<'a, 2> {
    let ([u, values, vh], [_, m, n]) = (spectra::svd(a, true)?, a.shape());
    let divisors =
        values.zip(&significant(&values, m.max(n))?, |value, counts| Num(counts.0.select(value.0, f64::INFINITY)))?;
    Ok([vh.adjoint()?.zip(&divisors, |x, divisor| x / divisor)?, u.adjoint()?])
}

fn inverse<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    elimination::solve(a, &a.identity([a.shape()[1]; 2])?, None)
}

fn power<'a>(a: &Matrices<'a>, exponent: u32) -> Result<Matrices<'a>> {
    match exponent {
        0 => a.identity([a.shape()[1]; 2]),
        1 => Ok(a.clone()),
        _ if exponent % 2 == 1 => power(a, exponent - 1)?.times(a),
        _ => power(&a.times(a)?.stored(), exponent / 2),
    }
}

/// A row whose product is the determinant. It is a single 1 for a matrix with no rows, and all zeros for a singular one.
fn determinant_factors<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    if a.is_empty() {
        return a.identity([1, 1]);
    }
    let pivots = elimination::pivots(a)?.stored();
    pivots.zip(&pivots.all(ALONG, |pivot| !pivot.is_zero())?, |pivot, is_regular| {
        pivot.if_else(is_regular.0, pivot.like(0.0))
    })
}

impl<T: Factorable, const N: usize, C: Context> Expr<T, N, C> {
    #[track_caller]
    fn matrices(&self, name: &str) -> Result<Batch<'_>> {
        Batch::of(&self.node, name, false, self.device(), Location::caller())
    }

    #[track_caller]
    fn squares(&self, name: &str) -> Result<Batch<'_>> {
        Batch::of(&self.node, name, true, self.device(), Location::caller())
    }

    fn result<U: Element, const R: usize>(&self, results: &Result<Vec<Arc<Node>>>, k: usize) -> Expr<U, R, C> {
        self.derive(results.as_ref().map(|all| all[k].clone()).map_err(Error::clone))
    }

    /// The result of an operation that takes a square matrix to another.
    #[track_caller]
    fn square(&self, name: &str, work: impl for<'a> FnOnce(&Matrices<'a>) -> Result<Matrices<'a>>) -> Expr<T, N, C> {
        let results =
            self.squares(name).and_then(|a| a.results([(&a.matrices.shape()[1..], T::TYPE)], |a| Ok([work(a)?])));
        self.result(&results, 0)
    }

    /// The `x` for which `self.matmul(x)` is `b`, by LU factorisation with partial pivoting. A zero pivot is a fault.
    ///
    /// `b` is a vector only if its rank is 1. Otherwise its columns are the right sides, and the two batches broadcast.
    #[track_caller]
    pub fn solve<O, const M: usize, const R: usize>(&self, b: O) -> Expr<T, R, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<M>>,
        Rank<N>: Matmul<M, Out = Rank<R>>,
    {
        let b = node_on(self.device(), b, Location::caller());
        self.derive(self.squares("solve").and_then(|a| a.solved(b?, "solve", |a, b| elimination::solve(a, b, None))))
    }

    /// As [`solve`](Expr::solve), for one triangle of each matrix. The other is not read. A zero on the diagonal is a fault.
    #[track_caller]
    pub fn solve_triangular<O, const M: usize, const R: usize>(&self, b: O, triangle: Triangle) -> Expr<T, R, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<M>>,
        Rank<N>: Matmul<M, Out = Rank<R>>,
    {
        let (name, b) = ("solve_triangular", node_on(self.device(), b, Location::caller()));
        let is_lower = triangle == Triangle::Lower;
        self.derive(
            self.squares(name).and_then(|a| a.solved(b?, name, |a, b| elimination::solve(a, b, Some(is_lower)))),
        )
    }

    /// The `x` that brings `self.matmul(x)` nearest to `b`, and of several such the shortest. It is [`pinv`](Expr::pinv) times `b`,
    /// which is shaped as for [`solve`](Expr::solve).
    #[track_caller]
    pub fn lstsq<O, const M: usize, const R: usize>(&self, b: O) -> Expr<T, R, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<M>>,
        Rank<N>: Matmul<M, Out = Rank<R>>,
    {
        let b = node_on(self.device(), b, Location::caller());
        self.derive(self.matrices("lstsq").and_then(|a| {
            a.solved(b?, "lstsq", |a, b| inverse_factors(a).and_then(|[left, right]| left.times(&right.times(b)?)))
        }))
    }

    /// The inverse of each matrix. A zero pivot is a fault. To apply it, [`solve`](Expr::solve) is quicker and more accurate.
    #[track_caller]
    pub fn inv(&self) -> Expr<T, N, C> {
        self.square("inv", inverse)
    }

    /// The pseudo-inverse, from the [`svd`](Expr::svd). It leaves out the singular values that [`matrix_rank`](Expr::matrix_rank) does.
    #[track_caller]
    pub fn pinv(&self) -> Expr<T, N, C> {
        let results = self.matrices("pinv").and_then(|a| {
            let [_, m, n] = a.matrices.shape();
            a.results([(&[n, m], T::TYPE)], |a| inverse_factors(a).and_then(|[left, right]| Ok([left.times(&right)?])))
        });
        self.result(&results, 0)
    }

    /// Each matrix times itself, `exponent` times in all. A negative power is that of the [inverse](Expr::inv).
    #[track_caller]
    pub fn matrix_power(&self, exponent: i32) -> Expr<T, N, C> {
        self.square("matrix_power", |a| {
            power(&if exponent < 0 { inverse(a)? } else { a.clone() }, exponent.unsigned_abs())
        })
    }

    /// The lower triangular L for which `L L^H` is the matrix, whose lower triangle alone is read. It is a fault unless that is
    /// positive definite.
    #[track_caller]
    pub fn cholesky(&self) -> Expr<T, N, C> {
        self.square("cholesky", elimination::cholesky)
    }

    /// The reduced QR factorisation. With `k` the shorter side, Q has `k` orthonormal columns, and R has `k` rows and is upper triangular.
    #[track_caller]
    pub fn qr(&self) -> (Expr<T, N, C>, Expr<T, N, C>) {
        let results = self.matrices("qr").and_then(|a| {
            let [_, m, n] = a.matrices.shape();
            a.results([(&[m, m.min(n)], T::TYPE), (&[m.min(n), n], T::TYPE)], reflections::qr)
        });
        (self.result(&results, 0), self.result(&results, 1))
    }

    #[track_caller]
    fn eigen(&self, name: &str, vectors: bool) -> Result<Vec<Arc<Node>>> {
        let a = self.squares(name)?;
        let n = a.matrices.shape()[1];
        a.results([(&[n], T::Real::TYPE), (&[n, n], T::TYPE)], |a| spectra::eigh(a, vectors))
    }

    /// The eigenvalues of a symmetric or Hermitian matrix, ascending, and its eigenvectors as columns. Only the lower triangle is
    /// read, and a NaN or an infinity in that is a fault.
    #[track_caller]
    pub fn eigh<const R: usize>(&self) -> (Expr<T::Real, R, C>, Expr<T, N, C>)
    where
        Rank<N>: Lower<Out = Rank<R>>,
    {
        let results = self.eigen("eigh", true);
        (self.result(&results, 0), self.result(&results, 1))
    }

    /// The eigenvalues that [`eigh`](Expr::eigh) gives, apart from rounding.
    #[track_caller]
    pub fn eigvalsh<const R: usize>(&self) -> Expr<T::Real, R, C>
    where
        Rank<N>: Lower<Out = Rank<R>>,
    {
        self.result(&self.eigen("eigvalsh", false), 0)
    }

    /// The thin singular value decomposition `(u, s, vh)`, with `s` descending. A NaN or an infinity in the matrix is a fault.
    #[track_caller]
    #[allow(clippy::type_complexity)]
    pub fn svd<const R: usize>(&self) -> (Expr<T, N, C>, Expr<T::Real, R, C>, Expr<T, N, C>)
    where
        Rank<N>: Lower<Out = Rank<R>>,
    {
        let results = self.matrices("svd").and_then(|a| {
            let [_, m, n] = a.matrices.shape();
            let parts = [(&[m, m.min(n)][..], T::TYPE), (&[m.min(n)], T::Real::TYPE), (&[m.min(n), n], T::TYPE)];
            a.results(parts, |a| spectra::svd(a, true))
        });
        (self.result(&results, 0), self.result(&results, 1), self.result(&results, 2))
    }

    /// The singular values that [`svd`](Expr::svd) gives, apart from rounding.
    #[track_caller]
    pub fn svdvals<const R: usize>(&self) -> Expr<T::Real, R, C>
    where
        Rank<N>: Lower<Out = Rank<R>>,
    {
        let results = self.matrices("svdvals").and_then(|a| {
            let [_, m, n] = a.matrices.shape();
            a.results([(&[m.min(n)], T::Real::TYPE)], |a| spectra::svd(a, false).map(|[_, values, _]| [values]))
        });
        self.result(&results, 0)
    }

    /// How many singular values exceed the greatest times the longer side times the element's epsilon.
    #[track_caller]
    pub fn matrix_rank<const R: usize>(&self) -> Expr<usize, R, C>
    where
        Rank<N>: Minus<2, Out = Rank<R>>,
    {
        let results = self.matrices("matrix_rank").and_then(|a| {
            a.results([(&[], usize::TYPE)], |a| {
                let ([_, values, _], [_, m, n]) = (spectra::svd(a, false)?, a.shape());
                Ok([significant(&values.stored(), m.max(n))?.fold(ALONG, |it| it.0.cast(Scalar::U64), |a, b| a + b)?])
            })
        });
        self.result(&results, 0)
    }

    /// The determinant. It overflows only if its own value does, and then [`slogdet`](Expr::slogdet) serves.
    #[track_caller]
    pub fn det<const R: usize>(&self) -> Expr<T, R, C>
    where
        Rank<N>: Minus<2, Out = Rank<R>>,
    {
        self.derive(self.squares("det").and_then(|a| {
            let factors = determinant_factors(&a.matrices)?;
            let products = Reducing::new(&factors.node, "product", Along::Kept(ALONG), factors.at)?;
            a.shaped(&factors.with(products.product::<T, T>(crate::element::pack::zeroed())?), &[])
        }))
    }

    /// The determinant over its magnitude, and the natural logarithm of that. A singular matrix gives 0 and minus infinity.
    #[track_caller]
    pub fn slogdet<const R: usize>(&self) -> (Expr<T, R, C>, Expr<T::Real, R, C>)
    where
        Rank<N>: Minus<2, Out = Rank<R>>,
    {
        let results = self.squares("slogdet").and_then(|a| {
            let factors = determinant_factors(&a.matrices)?;
            let sign = factors.fold(ALONG, |x| x.over_pivot(Num(x.abs())).0, |a, b| (Num(a) * Num(b)).0)?;
            let logarithm = factors.fold(ALONG, |x| x.abs().math(Math::Ln), |a, b| a + b)?;
            Ok(vec![a.shaped(&sign, &[])?, a.shaped(&logarithm, &[])?])
        });
        (self.result(&results, 0), self.result(&results, 1))
    }

    /// The sum of the diagonal.
    #[track_caller]
    pub fn trace<const R: usize>(&self) -> Expr<T, R, C>
    where
        Rank<N>: Minus<2, Out = Rank<R>>,
    {
        let results = self.matrices("trace").and_then(|a| {
            a.results([(&[], T::TYPE)], |a| Ok([a.diagonal().fold(ALONG, |x| x.0, |a, b| (Num(a) + Num(b)).0)?]))
        });
        self.result(&results, 0)
    }
}
