//! Sparse matrices, in compressed sparse row form.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::element::Type;
use crate::error::{Caller, place};
use crate::expr::recipes::{accumulator, convert, converted};
use crate::expr::segments::{Segmenting, table_of};
use crate::expr::{mapping, node_on};
use crate::graph::{Node, gather, line};
use crate::ir::Binary;
use crate::layout::Shape;
use crate::step::Segments;
use crate::trace::op::arithmetic;
use crate::{Context, Device, Edge, Element, Error, Expr, GpuArray, Integer, Numeric, Result, exec};

/// A column is a `u32`, and a row becomes one in the transpose.
const MAX_SIDE: usize = u32::MAX as usize;

type Vector<T, C> = GpuArray<T, 1, <C as Context>::Buffer, C>;

/// A sparse matrix. Row `i` has the entries `offsets[i]..offsets[i + 1]`, each of which is a column and a value.
///
/// A row's entries may be in any order, and those in one column add. Like an array it is a value, and `clone` is O(1).
pub struct Csr<T, C: Context = Device> {
    shape: [usize; 2],
    offsets: Vector<usize, C>,
    columns: Vector<u32, C>,
    values: Vector<T, C>,
    /// How a product with a vector is cut into tiles.
    tiling: Arc<Node>,
}

/// `0..len`, which takes no memory.
pub(crate) fn positions<C: Context>(context: &C, len: usize) -> Expr<usize, 1, C> {
    Expr::new(context.clone(), Ok(Node::flat_index(Shape::of(&[len]))))
}

/// The row of each of `len` entries.
#[track_caller]
pub(crate) fn owners<C: Context>(offsets: &Expr<usize, 1, C>, len: usize) -> Expr<usize, 1, C> {
    offsets.slice_axis(0, 1..).searchsorted_right(positions(offsets.context(), len))
}

/// The position of the first element that is true.
#[track_caller]
fn first<C: Context>(mask: Expr<bool, 1, C>) -> Result<Option<usize>> {
    let [len] = mask.try_shape()?;
    let least = if len == 0 { 0 } else { mask.select(positions(mask.context(), len), len).min().get()? };
    Ok((least < len).then_some(least))
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// The same expression, which fails if `other` is on another device.
    #[track_caller]
    fn on_device_of<U: Element>(self, other: &Expr<U, 1, C>) -> Self {
        other.derive(node_on(other.device(), self, Location::caller()))
    }
}

/// The checks of what a matrix is made from.
struct Checks {
    shape: [usize; 2],
    at: Caller,
}

impl Checks {
    #[track_caller]
    fn of(shape: [usize; 2]) -> Result<Checks> {
        let checks = Checks { shape, at: Location::caller() };
        if shape.iter().any(|&side| side > MAX_SIDE) {
            return Err(Error::limit(checks.message("the limit is 2^32 - 1 rows and columns")));
        }
        Ok(checks)
    }

    fn message(&self, reason: &str) -> String {
        format!("cannot make a sparse matrix of shape {:?} ({}): {reason}", self.shape, place(self.at))
    }

    fn refuse<T>(&self, reason: String) -> Result<T> {
        Err(Error::argument(self.message(&reason)))
    }

    /// The rows or the columns, by `axis`, of `len` entries.
    #[track_caller]
    fn indices<I: Integer, C: Context>(
        &self,
        indices: &Expr<I, 1, C>,
        axis: usize,
        len: usize,
    ) -> Result<Vector<u32, C>> {
        let ([found], name) = (indices.try_shape()?, ["row", "column"][axis]);
        if found != len {
            return self.refuse(format!("there are {len} values, and {found} {name}s for them"));
        }
        let indices = indices.eval()?;
        match first(indices.cast::<usize>().greater_equal(self.shape[axis]))? {
            Some(k) => self.refuse(format!("entry {k} is in {name} {}, which is outside it", element(&indices, k)?)),
            None => indices.cast().eval(),
        }
    }

    #[track_caller]
    fn offsets<I: Integer, C: Context>(&self, offsets: &Expr<I, 1, C>, len: usize) -> Result<Vector<usize, C>> {
        let (offsets, rows) = (offsets.eval()?, self.shape[0]);
        if offsets.len() != rows + 1 {
            return self
                .refuse(format!("there are {} offsets, and there must be one more than the rows", offsets.len()));
        }
        if let Some(k) = first(offsets.slice_axis(0, 1..).less(offsets.slice_axis(0, ..rows)))? {
            let (from, to) = (element(&offsets, k)?, element(&offsets, k + 1)?);
            return self.refuse(format!("the offsets fall from {from} to {to} in row {k}"));
        }
        let (from, to) = (element(&offsets, 0)?, element(&offsets, rows)?);
        if (from.to_usize(), to.to_usize()) != (Some(0), Some(len)) {
            return self
                .refuse(format!("the offsets run from {from} to {to}, and must run from 0 to the {len} values"));
        }
        offsets.cast().eval()
    }
}

#[track_caller]
fn element<T: Element, C: Context>(vector: &Expr<T, 1, C>, k: usize) -> Result<T> {
    vector.slice_axis(0, k..=k).reshape([]).get()
}

/// The distinct `places` in order, and the sum of the values at each.
#[track_caller]
fn merged<T: Numeric, C: Context>(
    places: &Expr<usize, 1, C>,
    values: &Expr<T, 1, C>,
) -> Result<(Vector<usize, C>, Vector<T, C>)> {
    let places = places.eval()?;
    let order = places.argsort(0).eval()?;
    let sorted = places.take(0, &order).eval()?;
    let starts = sorted.starts_of_runs().nonzero()?;
    let sums = values.take(0, &order).summed_by::<T>(starts.pad([(0, 1)], Edge::Constant(sorted.len())));
    crate::eval((sorted.take(0, &starts), sums))
}

impl<T: Numeric, C: Context> Csr<T, C> {
    /// The matrix with these parts, which are arrays or expressions, as SciPy's `csr_array((values, columns, offsets), shape)`.
    ///
    /// This waits for the device. It is an error unless there is one more offset than there are rows, they rise from 0 to the
    /// number of values, and each column is inside the shape.
    #[track_caller]
    pub fn from_parts<I: Integer, J: Integer>(
        shape: [usize; 2],
        offsets: impl Into<Expr<I, 1, C>>,
        columns: impl Into<Expr<J, 1, C>>,
        values: impl Into<Expr<T, 1, C>>,
    ) -> Result<Self> {
        let (checks, values) = (Checks::of(shape)?, values.into().eval()?);
        let offsets = checks.offsets(&offsets.into().on_device_of(&values), values.len())?;
        Csr::new(shape, offsets, checks.indices(&columns.into().on_device_of(&values), 1, values.len())?, values)
    }

    /// The matrix with `values[k]` at `[rows[k], columns[k]]`. Values at one place are added into one entry, and each row's
    /// entries are put in order.
    ///
    /// This waits for the device. It is an error if a place is outside the shape.
    #[track_caller]
    pub fn from_coo<I: Integer, J: Integer>(
        shape: [usize; 2],
        rows: impl Into<Expr<I, 1, C>>,
        columns: impl Into<Expr<J, 1, C>>,
        values: impl Into<Expr<T, 1, C>>,
    ) -> Result<Self> {
        let (checks, values) = (Checks::of(shape)?, values.into());
        let ([len], width) = (values.try_shape()?, shape[1].max(1));
        let (rows, columns) = (checks.indices(&rows.into(), 0, len)?, checks.indices(&columns.into(), 1, len)?);
        let (places, values) = merged(&(rows.cast::<usize>() * width + columns.cast::<usize>()), &values)?;
        let offsets = places.searchsorted(positions(values.context(), shape[0] + 1) * width);
        Csr::new(shape, offsets.eval()?, (places % width).cast().eval()?, values)
    }

    #[track_caller]
    fn new(
        shape: [usize; 2],
        offsets: Vector<usize, C>,
        columns: Vector<u32, C>,
        values: Vector<T, C>,
    ) -> Result<Self> {
        let sizes = Segments::new(&[values.len()], offsets.len(), accumulator(T::TYPE).size());
        let (device, at) = (offsets.device(), Location::caller());
        let tiling = exec::stored_node(device, &table_of(&offsets.node, &sizes, device, at)?, at)?;
        Ok(Csr { shape, offsets, columns, values, tiling })
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The number of entries, which may hold zeros.
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// Where each row's entries start, and then where the last row's end.
    pub fn offsets(&self) -> &GpuArray<usize, 1, C::Buffer, C> {
        &self.offsets
    }

    /// The column of each entry.
    pub fn columns(&self) -> &GpuArray<u32, 1, C::Buffer, C> {
        &self.columns
    }

    /// The value of each entry.
    pub fn values(&self) -> &GpuArray<T, 1, C::Buffer, C> {
        &self.values
    }

    /// The product with a dense vector or matrix. Each row is added as [`segment_sum`](Expr::segment_sum) adds it, so the time
    /// does not depend on how the entries fall into rows. Integers keep their type, and wrap; halves accumulate in `f32`.
    #[track_caller]
    pub fn matmul<const N: usize>(&self, dense: impl Into<Expr<T, N, C>>) -> Expr<T, N, C> {
        self.values.derive(self.product(&dense.into().on_device_of(&self.values).node, Location::caller()))
    }

    fn product(&self, dense: &Arc<Node>, at: Caller) -> Result<Arc<Node>> {
        dense.check()?;
        let (rank, wide) = (dense.shape.len(), accumulator(T::TYPE));
        if !(1..=2).contains(&rank) || dense.shape[0] != self.shape[1] {
            let what = format!("the `matmul` of a sparse {:?} and {:?} ({})", self.shape, dense.shape, place(at));
            let why = format!("the second must be a vector of {0}, or a matrix with {0} rows", self.shape[1]);
            return Err(Error::shape(format!("cannot take {what}: {why}")));
        }
        // Each of its elements is read for many entries.
        let dense = if dense.in_memory().is_some() { dense.clone() } else { Node::stored(dense) };
        let [columns, values] =
            [&self.columns.node, &self.values.node].map(|it| Node::reshape(it, line(rank, 0, self.nnz()), at));
        let picked = gather(&dense, 0, converted(&columns?, Type::U64, at)?, at)?;
        let terms =
            mapping([&values?, &picked], at, |[a, b]| arithmetic(Binary::Mul, convert(a, wide), convert(b, wide)))?;
        let sizes = Segments::new(&terms.shape, self.offsets.len(), wide.size());
        let table = match sizes.columns {
            1 => self.tiling.clone(),
            _ => table_of(&self.offsets.node, &sizes, self.values.device(), at)?,
        };
        Segmenting::sum(terms, &table, sizes, T::TYPE, at)
    }

    /// The matrix whose rows are this one's columns, each with its entries in order. This sorts the entries.
    #[track_caller]
    pub fn transpose(&self) -> Result<Self> {
        let ([height, width], order) = (self.shape, self.columns.argsort(0).eval()?);
        let offsets = self.columns.take(0, &order).searchsorted(positions(order.context(), width + 1).cast::<u32>());
        let rows = owners(&self.offsets, self.nnz()).cast::<u32>().eval()?;
        let (offsets, columns, values) = crate::eval((offsets, rows.take(0, &order), self.values.take(0, &order)))?;
        Csr::new([width, height], offsets, columns, values)
    }

    /// The same matrix as an array. This waits for the device.
    #[track_caller]
    pub fn to_dense(&self) -> Result<GpuArray<T, 2, C::Buffer, C>> {
        let len = Shape::new(&self.shape, Location::caller())?.count();
        let mut dense = self.values.derive::<T, 1>(Ok(Node::zeros(Shape::of(&[len]), T::TYPE))).eval()?;
        let places = owners(&self.offsets, self.nnz()) * self.shape[1] + self.columns.cast::<usize>();
        let (places, values) = merged(&places, &self.values)?;
        dense.scatter(0, &places, &values)?;
        dense.reshape(self.shape).eval()
    }
}

impl<T: Element, C: Context> Clone for Csr<T, C> {
    fn clone(&self) -> Self {
        let Csr { shape, offsets, columns, values, tiling } = self;
        Csr {
            shape: *shape,
            offsets: offsets.clone(),
            columns: columns.clone(),
            values: values.clone(),
            tiling: tiling.clone(),
        }
    }
}

impl<T: Element, C: Context> fmt::Debug for Csr<T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Csr").field("shape", &self.shape).field("values", &self.values).finish_non_exhaustive()
    }
}
