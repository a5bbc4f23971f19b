//! Matrix products.

use std::panic::Location;
use std::sync::Arc;

use num_complex::Complex;

use super::recipes::{Along, Reducing, accumulator, converted};
use super::{Join, JoinRank, Lower, Operand, Rank, node_on};
use crate::element::{Scalar, Type, pack};
use crate::error::{Caller, place};
use crate::graph::tape::Operation;
use crate::graph::{Node, Placed};
use crate::ir::Binary;
use crate::layout::{Axes, Layout, MAX_RANK, Shape, merge_axes};
use crate::sealed::Sealed;
use crate::step::{Batch, Matrix, Product, Routine, parts_of};
use crate::trace::op::arithmetic;
use crate::trace::{Closure, recalled};
use crate::{Context, Device, Element, Error, Expr, Float, Number, Result};

/// `Rank<N>: Matmul<M, Out = Rank<R>>` says that [`matmul`](Expr::matmul) of ranks `N` and `M` has rank `R`. Sealed.
#[diagnostic::on_unimplemented(
    message = "cannot tell the rank of a `matmul` of `{Self}` and rank {M}",
    note = "each side needs 1 to 8 axes; in generic code add the bound `{Self}: Matmul<{M}, Out = Rank<R>>`"
)]
pub trait Matmul<const M: usize>: Sealed {
    /// The greater rank, less one if either side is a vector.
    type Out;
}

impl Matmul<1> for Rank<1> {
    type Out = Rank<0>;
}

macro_rules! ranks {
    ($all:tt) => { ranks!(@each $all $all); };
    (@each [$($left:literal)*] $all:tt) => {$(
        impl Matmul<1> for Rank<$left> {
            type Out = <Rank<$left> as Lower>::Out;
        }
        impl Matmul<$left> for Rank<1> {
            type Out = <Rank<$left> as Lower>::Out;
        }
        ranks!(@with $left $all);
    )*};
    (@with $left:literal [$($right:literal)*]) => {$(
        impl Matmul<$right> for Rank<$left> {
            type Out = <Rank<$left> as Join<$right>>::Out;
        }
    )*};
}

ranks!([2 3 4 5 6 7 8]);

/// A batch of thin products stays a reduction unless it would make a matrix with at least this many rows and columns.
const LEAST_MERGED: usize = 8;

/// The bounds of [`Factors::is_table`].
const LEAST_TABLE_ROWS: usize = 1 << 16;
const MAX_TABLE_COLUMNS: usize = 256;
const MAX_TABLE_ROW_BYTES: usize = 64;

/// Two stacks of matrices that can be multiplied, none of whose lengths is 0.
struct Factors {
    a: Arc<Node>,
    b: Arc<Node>,
    batch: Shape,
    m: usize,
    n: usize,
    k: usize,
    at: Caller,
}

fn joined(head: &[usize], tail: &[usize]) -> Shape {
    head.iter().chain(tail).copied().collect()
}

fn stack_of(node: &Node) -> &[usize] {
    &node.shape[..node.shape.len() - 2]
}

/// [`product`] for floats or complex numbers of a type that is known only at run time.
pub(crate) fn float_product(a: &Arc<Node>, b: &Arc<Node>, device: &Device, at: Caller) -> Result<Arc<Node>> {
    type Multiply = fn(&Arc<Node>, &Arc<Node>, &Device, Caller) -> Result<Arc<Node>>;
    fn of<T: Float>(is_complex: bool) -> Multiply {
        if is_complex { product::<Complex<T>> } else { product::<T> }
    }
    let multiply = match parts_of(a.ty) {
        (Scalar::F16, is_complex) => of::<half::f16>(is_complex),
        (Scalar::BF16, is_complex) => of::<half::bf16>(is_complex),
        (Scalar::F32, is_complex) => of::<f32>(is_complex),
        (_, is_complex) => of::<f64>(is_complex),
    };
    multiply(a, b, device, at)
}

pub(crate) fn product<T: Element>(a: &Arc<Node>, b: &Arc<Node>, device: &Device, at: Caller) -> Result<Arc<Node>> {
    a.check()?;
    b.check()?;
    let refusal = |why: String| {
        Error::shape(format!("cannot take the `matmul` of {:?} and {:?} ({}): {why}", a.shape, b.shape, place(at)))
    };
    let (a_is_vector, b_is_vector) = (a.shape.len() == 1, b.shape.len() == 1);
    let a = if a_is_vector { Node::reshape(a, Shape::of(&[1, a.shape[0]]), at)? } else { a.clone() };
    let b = if b_is_vector { Node::reshape(b, Shape::of(&[b.shape[0], 1]), at)? } else { b.clone() };
    let (&[.., m, k], &[.., rows, n]) = (&a.shape[..], &b.shape[..]) else { unreachable!("both have two axes") };
    if k != rows {
        return Err(refusal(format!("the first has rows of {k}, and the second columns of {rows}")));
    }
    let stacks = [&a, &b].map(|node| Shape::of(stack_of(node)));
    let batch = stacks[0].broadcast(&stacks[1], at).map_err(|error| match error {
        Error::Shape { .. } => refusal(format!("their batches {:?} and {:?} do not broadcast", stacks[0], stacks[1])),
        other => other,
    })?;
    let kept = [(!a_is_vector).then_some(m), (!b_is_vector).then_some(n)];
    let shape = Shape::new(&batch.iter().copied().chain(kept.into_iter().flatten()).collect::<Shape>(), at)?;
    if shape.count() == 0 || k == 0 {
        return Ok(Node::uniform(shape, &pack::zeroed::<T>()));
    }
    let factors = Factors { a, b, batch, m, n, k, at }.merged()?;
    // A vector makes it thin, so only a reduction may have an axis to lose.
    let result = match factors.piece() {
        _ if factors.is_thin() => factors.reduced::<T>(),
        _ if factors.is_table(device) => factors.tabulated().map(|result| factors.noting(result)),
        Some(piece) => factors.in_pieces::<T>(piece, device),
        None => factors.called(device).map(|result| factors.noting(result)),
    }?;
    Node::reshape(&result, shape, at)
}

impl Factors {
    /// The same work as one product of matrices, if one side is the same for a whole batch of the other's vectors or
    /// matrices. The results come in the same order.
    fn merged(self) -> Result<Factors> {
        let (&Factors { m, n, k, at, .. }, count) = (&self, self.batch.count());
        let is_shared = |node: &Node| stack_of(node).iter().all(|&len| len == 1);
        let matrix = |node, rows, columns| Node::reshape(node, Shape::of(&[rows, columns]), at);
        let (a, b, m, n) = match count {
            // A matrix that is not thin is multiplied where it lies, with no copy.
            _ if count == 1 || !self.is_thin() => return Ok(self),
            _ if is_shared(&self.b) => (matrix(&self.a, count * m, k)?, matrix(&self.b, k, n)?, count * m, n),
            _ if is_shared(&self.a) && n == 1 => {
                (matrix(&self.b, count, k)?, Node::swap_axes(&matrix(&self.a, m, k)?, 0, 1, at)?, count, m)
            }
            _ => return Ok(self),
        };
        let merged = Factors { a, b, batch: Shape::default(), m, n, k, at };
        Ok(if merged.is_thin() || m.min(n) < LEAST_MERGED { self } else { merged })
    }

    fn noting(&self, result: Arc<Node>) -> Arc<Node> {
        result.noted(&[&self.a, &self.b], self.at, || Operation::Matmul)
    }

    /// Whether it is bound by memory, or too small for a library's tiles. A reduction is then quicker, and fuses.
    fn is_thin(&self) -> bool {
        let has_room = self.batch.len() + 3 <= MAX_RANK
            && (self.batch.count() * self.m * self.n).checked_mul(self.k).is_some_and(|all| all <= isize::MAX as usize);
        self.m == 1 || self.n == 1 || has_room && (self.k <= 4 || self.m * self.n <= 16)
    }

    /// Whether it scores very many short rows against a few, which stay in a GPU's cache. Writing the result is then most of
    /// the work, and a map that fuses need not write it.
    fn is_table(&self, device: &Device) -> bool {
        let (ty, is_tall) =
            (self.a.ty, self.batch.is_empty() && self.m >= LEAST_TABLE_ROWS && self.n <= MAX_TABLE_COLUMNS);
        let is_short =
            self.k * ty.size() <= MAX_TABLE_ROW_BYTES && matches!(ty.scalar(), Some(Scalar::F32 | Scalar::F64));
        is_tall && is_short && !device.abilities().runs_on_host
    }

    /// A map of each row of `a`, as one element, and of the rows of `b`, along which neighbouring threads lie.
    fn tabulated(&self) -> Result<Arc<Node>> {
        let (&Factors { k, at, .. }, ty) = (self, self.a.ty);
        let [a, b] = [&self.a, &self.b].map(|side| match side.in_memory() {
            Some((_, layout)) if layout.is_dense(&side.shape) => side.clone(),
            _ => Node::stored(side),
        });
        let rows = Node::reinterpret(&a, Type::array(ty, k), at)?;
        let operands: Vec<_> = [rows].into_iter().chain((0..k).map(|i| Node::stretch(&b, 0, i, 1, 1))).collect();
        let closure = Closure::trace(&Vec::from_iter(operands.iter().map(|it| it.ty)), at, |args| {
            recalled(
                || {},
                None,
                || (1..k).fold(args[0].part(0) * args[1], |sum, i| args[0].part(i).fma(args[1 + i], sum)),
            )
        })?;
        Node::map(closure, operands, at)
    }

    fn reduced<T: Element>(&self) -> Result<Arc<Node>> {
        let Factors { m, n, k, at, .. } = *self;
        let (a_axes, b_axes, axis): (&[usize], &[usize], _) = match (m, n) {
            (_, 1) => (&[m, k], &[1, k], 1),
            (1, _) => (&[k, 1], &[k, n], 0),
            _ => (&[m, k, 1], &[1, k, n], 1),
        };
        let [a, b] = [(&self.a, a_axes), (&self.b, b_axes)].map(|(node, axes)| {
            // Vectors are taken as such, so that their product is a whole array's reduction.
            let axes = if self.batch.is_empty() && (m, n) == (1, 1) { &axes[1..] } else { axes };
            Node::reshape(node, joined(stack_of(node), axes), at)
        });
        let (a, b) = (a?, b?);
        let shape = a.shape.broadcast(&b.shape, at)?;
        let along = if shape.len() == 1 { Along::All } else { Along::Axis(self.batch.len() + axis) };
        let (a, b) = (Node::broadcast_to(&a, shape, at)?, Node::broadcast_to(&b, shape, at)?);
        Reducing::new(&a, "dot", along, at)?.inner_product::<T>(&b)
    }

    /// The length of the pieces that a long inner axis is cut into. A kernel adds along it in turn, which would lose
    /// digits, and leave a small result to few threads. The pieces' results take less room than the inputs.
    fn piece(&self) -> Option<usize> {
        let least = if accumulator(self.a.ty) == self.a.ty { 1 << 12 } else { 1 << 15 };
        let piece = self.m.min(self.n).next_power_of_two().max(least);
        (self.k / 4 > piece && self.batch.len() + 3 <= MAX_RANK).then_some(piece)
    }

    fn in_pieces<T: Element>(&self, piece: usize, device: &Device) -> Result<Arc<Node>> {
        let (&Factors { m, n, k, at, .. }, wide) = (self, accumulator(T::TYPE));
        let (a, b) = (converted(&self.a, wide, at)?, converted(&self.b, wide, at)?);
        if wide != T::TYPE {
            let product = if wide == f32::TYPE { product::<f32> } else { product::<Complex<f32>> };
            return converted(&product(&a, &b, device, at)?, T::TYPE, at);
        }
        let (pieces, [of_a, of_b]) = (k / piece, [&a, &b].map(|node| stack_of(node).len()));
        let cut = |start, len| [Node::stretch(&a, of_a + 1, start, 1, len), Node::stretch(&b, of_b, start, 1, len)];
        let ([whole_a, whole_b], [rest_a, rest_b]) = (cut(0, pieces * piece), cut(pieces * piece, k % piece));
        let rows = Node::reshape(&whole_a, joined(stack_of(&a), &[m, pieces, piece]), at)?;
        let columns = Node::reshape(&whole_b, joined(stack_of(&b), &[pieces, piece, n]), at)?;
        let parts = product::<T>(&Node::swap_axes(&rows, of_a, of_a + 1, at)?, &columns, device, at)?;
        let sum = Reducing::new(&parts, "matmul", Along::Axis(self.batch.len()), at)?
            .total::<T, T>(Binary::Add, pack::zeroed())?;
        let add = Closure::trace(&[T::TYPE; 2], at, |args| arithmetic(Binary::Add, args[0], args[1]))?;
        Node::map(add, [sum, product::<T>(&rest_a, &rest_b, device, at)?], at)
    }

    fn called(&self, device: &Device) -> Result<Arc<Node>> {
        let (ty, at) = (self.a.ty, self.at);
        let (scalar, is_complex) = parts_of(ty);
        if is_complex && accumulator(ty) != ty {
            let [a, b] = [&self.a, &self.b].map(|node| converted(node, accumulator(ty), at));
            return converted(&Factors { a: a?, b: b?, ..*self }.called(device)?, ty, at);
        }
        let takes_any_strides = device.abilities().multiplies_any_strides || !scalar.is_float();
        let mut placed = [&self.a, &self.b].map(|node| {
            let placed = Placed::of(node);
            let (matrix, rank) = (matrix_of(&placed.layout, &node.shape), node.shape.len());
            let is_taken = matrix.for_blas(node.shape[rank - 2], node.shape[rank - 1]).is_some()
                && placed.layout.strides.iter().all(|&stride| stride >= 0);
            if is_taken || takes_any_strides { placed } else { Placed::copy_of(node) }
        });
        let mut product = self.laid_out(&placed, [&self.a.shape, &self.b.shape]);
        let runs = product.count() / product.run().count;
        let each = product.run().count.saturating_mul(self.m + self.n).saturating_mul(self.k);
        if !takes_any_strides && runs > 16 && each < 1 << 20 {
            // So many small calls would take longer than copies that need only one.
            let [a, b] = [&self.a, &self.b]
                .map(|node| Node::broadcast_to(node, joined(&self.batch, &node.shape[node.shape.len() - 2..]), at));
            let (a, b) = (a?, b?);
            placed = [&a, &b].map(Placed::copy_of);
            product = self.laid_out(&placed, [&a.shape, &b.shape]);
        }
        let (inputs, shape) = (placed.map(|it| it.holder).into(), joined(&self.batch, &[self.m, self.n]));
        Ok(Node::library(Routine::Matmul(product), inputs, (shape, ty), at))
    }

    fn laid_out(&self, placed: &[Placed; 2], shapes: [&Shape; 2]) -> Product {
        let Factors { mut m, n, k, .. } = *self;
        let whole = joined(&self.batch, &[m, n]);
        let stack = |layout: &Layout, shape: &Shape| {
            let rank = shape.len() - 2;
            Layout { offset: 0, strides: Axes::of(&layout.strides[..rank]) }
                .broadcast(&Shape::of(&shape[..rank]), &self.batch)
        };
        let mut stacks = [
            stack(&placed[0].layout, shapes[0]),
            stack(&placed[1].layout, shapes[1]),
            stack(&Layout::dense(&whole), &whole),
        ];
        let (counts, _) = merge_axes(&self.batch, 0, &mut stacks, |layout| layout);
        let axis = |(axis, &count): (usize, &usize)| Batch {
            count,
            strides: stacks.map(|stack| if count > 1 { stack.strides[axis] } else { 0 }),
        };
        let mut batches: Axes<Batch> = counts.iter().enumerate().map(axis).collect();
        let [a, b] = [0, 1].map(|side| matrix_of(&placed[side].layout, shapes[side]));
        // A stack of rows times one matrix is a single product.
        let last = batches.last_mut().expect("merging leaves an axis");
        if last.strides[..2] == [a.row * m as isize, 0] && a.column == 1 {
            (m, *last) = (m * last.count, Batch { count: 1, strides: [0; 3] });
        }
        batches.sort_by_key(|axis| axis.count);
        let (scalar, is_complex) = parts_of(self.a.ty);
        Product { scalar, is_complex, m, n, k, a, b, batches }
    }
}

fn matrix_of(layout: &Layout, shape: &Shape) -> Matrix {
    let [row, column] =
        [2, 1].map(|back| shape.len() - back).map(|axis| if shape[axis] == 1 { 1 } else { layout.strides[axis] });
    Matrix { offset: layout.offset, row, column }
}

macro_rules! matmul {
    ($bound:ident, $element:ty, $doc:literal) => {
        impl<T: $bound, const N: usize, C: Context> Expr<$element, N, C> {
            /// The matrix product, as NumPy's `@`.
            ///
            /// The last two axes are the matrices, and the rest broadcast. A vector stands as a row on the left and as a
            /// column on the right, and the result lacks that axis.
            #[doc = $doc]
            #[track_caller]
            pub fn matmul<O, const M: usize, const R: usize>(&self, other: O) -> Expr<$element, R, C>
            where
                O: Operand<C, Element = $element> + JoinRank<Rank<0>, Out = Rank<M>>,
                Rank<N>: Matmul<M, Out = Rank<R>>,
            {
                let (at, device) = (Location::caller(), self.context.device());
                self.derive(
                    node_on(device, other, at).and_then(|other| product::<$element>(&self.node, &other, device, at)),
                )
            }
        }
    };
}

matmul!(Number, T, "Integers keep their type, and wrap; halves accumulate in `f32`.");
matmul!(Float, Complex<T>, "Neither side is conjugated.");
