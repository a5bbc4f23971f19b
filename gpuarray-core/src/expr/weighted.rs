//! Sums of weights by bin, which have the same bits every run.
//!
//! Atomic additions come in no set order, which matters to floats and not to integers. So each float is added as an integer, to
//! the one of its bin's *cells* that its exponent picks. That is exact, and only the sum of a bin's cells is rounded. Where the
//! cells would far outnumber the weights, the weights are sorted by bin and scanned.

use std::sync::Arc;

use super::counting::SKIPPED;
use super::mapping;
use super::recipes::{accumulator, convert, converted};
use super::searching::count_before;
use crate::element::{Scalar, Type};
use crate::error::Caller;
use crate::graph::tape::Operation;
use crate::graph::{Node, Reduction, gather};
use crate::ir::Binary;
use crate::layout::Shape;
use crate::step::ReduceKind;
use crate::trace::methods::exponent::scale;
use crate::trace::{Closure, Sym, element};
use crate::{Device, Result};

/// A term is under 2^32, so a cell cannot overflow with this many weights. More are cut into parts, each with cells of its own.
const PART: usize = 1 << 31;
/// The cells that there may be for each weight, and however few of those there are.
const CELLS_FOR_EACH: usize = 4;
const FEW_CELLS: usize = 1 << 17;

/// How the floats of one type are dealt to cells.
#[derive(Clone, Copy)]
struct Cells {
    /// The stored bits of the significand, and the exponent of infinity.
    fraction: u64,
    infinite: u64,
    /// The logarithm of the exponents that share a cell, and how many neighbouring cells one float is spread over.
    log_span: u64,
    terms: u64,
}

impl Cells {
    fn of(scalar: Scalar) -> Cells {
        match scalar {
            Scalar::F64 => Cells { fraction: 52, infinite: 2047, log_span: 5, terms: 3 },
            _ => Cells { fraction: 23, infinite: 255, log_span: 3, terms: 1 },
        }
    }

    /// The last cell. Its halves count the positive and the negative infinities, and a NaN counts in both.
    fn last(self) -> u64 {
        (self.infinite >> self.log_span) + self.terms
    }

    /// The rows of the table for `len` weights: one for each cell of each part.
    fn rows(self, len: usize) -> usize {
        (self.last() as usize + 1) * len.div_ceil(PART)
    }

    /// The cell and the amount of each term of `x`.
    fn split(self, x: Sym) -> Vec<[Sym; 2]> {
        let bits = x.unsigned();
        let (exponent, fraction) = (bits >> self.fraction & self.infinite, bits & ((1 << self.fraction) - 1));
        let significand = fraction | exponent.ne(0).cast(bits.scalar()) << self.fraction;
        let (is_finite, place) = (exponent.ne(self.infinite), exponent.binary(Binary::Max, 1));
        let (first, shift) = ((place >> self.log_span).cast(Scalar::U32), place & ((1 << self.log_span) - 1));
        let infinities = (!x.lt(0)).cast(Scalar::I64) | (!x.gt(0)).cast(Scalar::I64) << 32;
        let term = |k: u64| {
            let word =
                if k == 0 { significand << shift } else { significand >> (shift.like(32.0) - shift) >> (32 * (k - 1)) };
            let size = word.cast(Scalar::U32).cast(Scalar::I64);
            let otherwise = if k == 0 { infinities } else { size.like(0.0) };
            [is_finite.select(first + k, self.last()), is_finite.select(x.lt(0).select(-size, size), otherwise)]
        };
        (0..self.terms).map(term).collect()
    }

    /// The sum down each column of a table, given the cell of each row. A partial sum is a float and its exponent, so none overflows.
    fn total(self, [table, cell_of_row]: [&Arc<Node>; 2], scalar: Scalar, at: Caller) -> Result<Arc<Node>> {
        let scaled = mapping([table, cell_of_row], at, |[amount, cell]| {
            let [above, below] = [amount << 32, amount >> 32].map(|half| half.ne(0));
            let infinity = Sym::number(scalar, f64::INFINITY);
            let special = above.select(below.select(infinity.like(f64::NAN), infinity), -infinity);
            let value = (cell.eq(self.last()) & amount.ne(0)).select(special, amount.cast(Scalar::I64).cast(scalar));
            Sym::tuple([value, (cell.cast(Scalar::I32) << self.log_span) - (self.infinite / 2 + self.fraction)])
        })?;
        let combine = Closure::trace(&[scaled.ty; 2], at, |args| {
            let ([low, lower], [high, higher]) = (args[0].parts(), args[1].parts());
            high.eq(0).select(args[0], Sym::tuple([scale(low, lower - higher) + high, higher]))
        })?;
        let finish = Some(Closure::trace(&[scaled.ty], at, |args| scale(args[0].part(0), args[0].part(1)))?);
        let how = Reduction { axis: Some(0), combine, kind: ReduceKind::Unknown, init: None, finish };
        Ok(Node::reduce(scaled, how, (table.shape.without(0), scalar.ty()), at))
    }
}

/// Whether sums of `len` weights of a type into `count` bins are taken with no sort.
fn fits_in_cells(len: usize, count: usize, ty: Type) -> bool {
    let scalar = ty.scalar().expect("weights are numbers");
    let cells = count.saturating_mul(if scalar.is_float() { Cells::of(scalar).rows(len) } else { 1 });
    cells < SKIPPED as usize && cells <= (CELLS_FOR_EACH * len).max(FEW_CELLS)
}

/// For each number under `count`, the sum of `weights` where `bins`, which are `u32` or `SKIPPED` and have their shape, equal
/// it. The sums are of type `ty`.
pub(crate) fn sums_by_bin(
    [bins, weights]: [&Arc<Node>; 2],
    count: usize,
    ty: Type,
    device: &Device,
    at: Caller,
) -> Result<Arc<Node>> {
    let (len, scalar) = (bins.shape.count(), accumulator(ty).scalar().expect("weights are numbers"));
    let sums = if len == 0 {
        Node::zeros(Shape::of(&[count]), ty)
    } else if !fits_in_cells(len, count, ty) {
        let [bins, weights] = [bins, weights].map(|node| Node::reshape(node, Shape::of(&[len]), at));
        by_sorting([&bins?, &weights?], count, ty, device, at)?
    } else if scalar.is_float() {
        converted(&by_cells([bins, weights], count, scalar, at)?, ty, at)?
    } else {
        let terms = mapping([bins, weights], at, |[bin, weight]| Sym::tuple([bin, weight.cast(Scalar::I64)]))?;
        converted(&Node::count(terms, count, at), ty, at)?
    };
    Ok(sums.noted(&[weights], at, || Operation::Bins(bins.clone())))
}

fn by_cells([bins, weights]: [&Arc<Node>; 2], count: usize, scalar: Scalar, at: Caller) -> Result<Arc<Node>> {
    let (cells, parts) = (Cells::of(scalar), bins.shape.count().div_ceil(PART));
    // Weights of like size then go to neighbouring memory.
    let table = Shape::of(&[cells.rows(bins.shape.count()), count]);
    let (mut bins, mut cell_of_row) = (bins.clone(), Node::index_along(table, 0));
    if parts > 1 {
        bins = mapping([&bins, &Node::flat_index(bins.shape)], at, |[bin, position]| {
            let start = (position >> u64::from(PART.ilog2())).cast(Scalar::U32) * Sym::capture(&(count as u32), None);
            bin.eq(SKIPPED).select(bin, start + bin)
        })?;
        cell_of_row = mapping([&cell_of_row], at, |[row]| row / parts as u64)?;
    }
    let terms = mapping([&bins, weights], at, |[bin, weight]| {
        let count = Sym::capture(&((parts * count) as u32), None);
        let placed = |[cell, amount]: [Sym; 2]| [bin.eq(SKIPPED).select(bin, cell * count + bin), amount];
        let fields: Vec<Sym> = cells.split(weight.widen()).into_iter().flat_map(placed).collect();
        Sym::make(Type::tuple(&Vec::from_iter(fields.iter().map(|field| field.ty()))), fields)
    })?;
    let table = Node::reshape(&Node::count(terms, table.count(), at), table, at)?;
    cells.total([&table, &cell_of_row], scalar, at)
}

fn by_sorting(
    [bins, weights]: [&Arc<Node>; 2],
    count: usize,
    ty: Type,
    device: &Device,
    at: Caller,
) -> Result<Arc<Node>> {
    let pairs = mapping([bins, weights], at, |[bin, weight]| Sym::tuple([bin, convert(weight, accumulator(ty))]))?;
    let sorted = gather(&pairs, 0, Node::sort(bins, 0, [true, false], at)?, at)?;
    let combine = Closure::trace(&[sorted.ty; 2], at, |args| {
        let ([earlier, sum], [bin, more]) = (args[0].parts(), args[1].parts());
        Sym::tuple([bin, earlier.eq(bin).select(sum + more, more)])
    })?;
    let how = Reduction { axis: Some(0), combine, kind: ReduceKind::Unknown, init: None, finish: None };
    let runs = Node::scan(sorted, how, pairs.ty, at);
    mapping([&Node::flat_index(Shape::of(&[count]))], at, |[bin]| {
        let (runs, bin) = (runs.capture(device), bin.cast(Scalar::U32));
        let end = count_before(runs, bins.shape[0], |pair| pair.part(0).le(bin));
        let [found, total] = element(runs, (end.binary(Binary::Max, 1) - 1).into()).sym().parts();
        convert(found.eq(bin).select(total, 0), ty)
    })
}
