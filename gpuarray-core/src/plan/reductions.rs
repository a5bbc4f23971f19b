//! How a reduction joins the kernel that uses it.
//!
//! A short one is unrolled into a tree of calls. A longer one makes its axis the kernel's *row*: a new axis if the kernel
//! wants each result once, or the axis that the result is broadcast along, as in a softmax. Other reductions along the same
//! row join it. Whatever fits none of these is stored first.

use super::context::{DOMAIN, Value, plain};
use super::costs::MAX_REPEATED_CODE;
use super::estimate::{ALWAYS_UNROLLED, MAX_UNROLLED};
use super::group::{Purpose, Row, long_axes};
use super::outline::{Op, ViewAxis};
use super::schedule::{Scheduler, Use};
use crate::Few;
use crate::layout::{Axes, MAX_RANK, Walk};

/// The longest axis that is unrolled in a large array, where a row of so few bytes would be too little for a thread to load.
const UNROLLED_IF_LARGE: usize = 8;
/// The operations of an unrolled reduction that each element along its axis may repeat.
const MAX_REPEATED_WORK: f64 = 24.0;
/// A row that is passed over several times goes to one group of threads. Longer rows want the whole device.
const MAX_REVISITED_ROW: usize = 1 << 16;
/// The same where rows run across memory, so that a group must take several side by side.
const MAX_REVISITED_COLUMN: usize = 1 << 10;
const LEAST_SIDE_BY_SIDE: usize = 8;
/// Under this many elements, saving a launch matters more than the order in which memory is read.
const SMALL: f64 = (1 << 16) as f64;

impl Scheduler<'_> {
    /// The input of a reduction, and the axis that it runs along.
    fn reduced(&self, entry: usize) -> Option<(usize, Option<usize>)> {
        let Op::Reduce { operator } = self.outline.entries[entry].op else { return None };
        Some((self.outline.operands(entry)[0], self.outline.operators[operator].axis))
    }

    /// The axes of a group's domain along which a use stays the same, unless it is read at computed indices.
    fn repeats(&self, it: &Use) -> Option<u8> {
        let all = ((1u16 << self.groups[it.group].domain.len()) - 1) as u8;
        Some(all & !self.contexts.domain_axes(it.context, u8::MAX)?)
    }

    /// Whether an entry is a reduction that is short enough to unroll in all its uses.
    pub fn unrolls(&self, entry: usize, uses: &[Use]) -> bool {
        let Some((input, Some(axis))) = self.reduced(entry) else { return false };
        let longest = |it: &Use| match self.repeats(it) {
            // Unrolling saves storing the table between two reductions.
            Some(0) if it.is_nested => MAX_UNROLLED,
            Some(0) if self.outline.count(input) >= SMALL => UNROLLED_IF_LARGE,
            _ => ALWAYS_UNROLLED,
        };
        let len = self.outline.shape(input)[axis];
        let is_short = uses.iter().all(|it| len <= longest(it)) && self.estimates[entry].code <= MAX_REPEATED_CODE;
        len == 1 || is_short && !matches!(uses, &[only] if self.is_better_in_a_row(entry, only))
    }

    /// Whether a short reduction that is broadcast back along its axis would repeat much work if it were unrolled. Along the
    /// last axis it would not, since one thread computes those places side by side.
    fn is_better_in_a_row(&self, entry: usize, it: Use) -> bool {
        let group = &self.groups[it.group];
        let Some(row @ Row::Along(axis)) = self.row_for(entry, it) else { return false };
        let is_large = group.lengths(self.outline).map(|len| len as f64).product::<f64>() >= SMALL;
        let is_pair = group.lengths(self.outline).nth(axis) == Some(2);
        let is_costly = group.row == row || !is_pair && self.estimates[entry].work > MAX_REPEATED_WORK;
        is_large && is_costly && axis + 1 < group.kept && !group.is_risky
    }

    /// Whether a group can compute a reduction. `is_output` if nothing there uses its result.
    pub fn can_reduce(&self, entry: usize, it: Use, is_output: bool) -> bool {
        self.unrolls(entry, &[it])
            || (is_output || !self.groups[it.group].is_risky) && self.row_for(entry, it).is_some()
    }

    /// The row that a group would have if it took in a reduction.
    fn row_for(&self, entry: usize, it: Use) -> Option<Row> {
        let ((input, axis), group) = (self.reduced(entry)?, &self.groups[it.group]);
        if !matches!(group.purpose, Purpose::Store | Purpose::Write | Purpose::Piece) {
            return None;
        }
        let Some(axis) = axis else {
            let row = Row::Whole(self.natural_shape(input));
            return (group.kept == 0 && !it.is_nested && [Row::None, row].contains(&group.row)).then_some(row);
        };
        let repeats = self.repeats(&it)?;
        let along = repeats.trailing_zeros() as usize;
        let row = match group.row {
            Row::None if repeats == 0 => return (group.kept < MAX_RANK).then_some(Row::Added),
            Row::None => Row::Along(along),
            Row::Whole(_) => return None,
            known => Some(known).filter(|_| group.reduces_along(along))?,
        };
        let lengths: Axes<usize> = group.lengths(self.outline).collect();
        if repeats.count_ones() != 1 || lengths[along] != self.outline.shape(input)[axis] {
            return None;
        }
        let inputs = group.fastest_in | self.fastest_axes(input, &self.walks_along_row(entry, it, along));
        let all = inputs | if row == Row::Added { 0 } else { group.fastest_out };
        let beside =
            (0..lengths.len()).rfind(|&axis| axis != along).filter(|&axis| lengths[axis] >= LEAST_SIDE_BY_SIDE);
        let pays = match lengths[along] {
            _ if lengths.iter().map(|&len| len as f64).product::<f64>() < SMALL => true,
            // One pass serves them all, if their inputs lie the same way.
            _ if row == Row::Added && !it.is_nested => inputs == 1 << along || inputs >> along & 1 == 0,
            len if all & !(1 << along) == 0 => len <= MAX_REVISITED_ROW,
            len => len <= MAX_REVISITED_COLUMN && beside.is_some_and(|axis| all == 1 << axis),
        };
        pays.then_some(row)
    }

    fn fastest_axes(&self, input: usize, walks: &[ViewAxis]) -> u8 {
        let fastest =
            |&(axis, it): &(usize, &ViewAxis)| self.estimates[input].fastest >> axis & 1 == 1 && it.walk.step != 0;
        walks.iter().enumerate().filter(fastest).fold(0, |mask, (_, it)| mask | 1 << it.walk.with)
    }

    /// For each axis of a reduction's input, what `each` gives for the axis of the result, or for none if it is reduced.
    fn input_axes(&self, entry: usize, each: impl Fn(Option<usize>) -> ViewAxis) -> Axes<ViewAxis> {
        let Some((input, Some(reduced))) = self.reduced(entry) else { unreachable!("it reduces along an axis") };
        let rank = self.outline.shape(input).len();
        let dropped = rank - self.outline.shape(entry).len();
        (0..rank).map(|axis| each((axis != reduced).then(|| axis - if axis > reduced { dropped } else { 0 }))).collect()
    }

    fn walks_along_row(&self, entry: usize, it: Use, row: usize) -> Axes<ViewAxis> {
        let walks = self.contexts.walks(it.context).expect("the reduction is a strided view of the domain");
        self.input_axes(entry, |axis| {
            axis.map_or(plain(Walk::whole(row)), |axis| walks.get(axis).copied().unwrap_or_default())
        })
    }

    /// Has a group take in a reduction. Gives its input at each place along the axis if it `unrolls`, and else along the row.
    pub fn reduce(&mut self, entry: usize, it: Use, unrolls: bool) -> Few<Value, 2> {
        let (outline, (input, axis)) = (self.outline, self.reduced(entry).expect("it reduces"));
        let value = |context| Value { entry: input, context };
        if let Some(axis) = axis.filter(|_| unrolls) {
            let at = |place| {
                let walks = self.input_axes(entry, |axis| plain(axis.map_or(Walk::fixed(place), Walk::whole)));
                value(self.contexts.through_view(walks.iter().copied(), it.context, outline.shape(entry).len()))
            };
            return (0..outline.shape(input)[axis]).map(at).collect();
        }
        let row = self.row_for(entry, it).expect("the group was found to have a row for it");
        let group = &mut self.groups[it.group];
        if it.is_nested {
            group.load.add_pass();
        }
        let is_first = std::mem::replace(&mut group.row, row) == Row::None;
        let along = match (row, axis) {
            (Row::Whole(shape), _) => {
                group.domain = long_axes(outline, shape);
                return smallvec::smallvec![value(self.in_order_of(input, shape))];
            }
            (Row::Along(along), _) => along,
            (_, axis) => {
                if is_first {
                    group.domain.push((outline.entries[input].shape, axis.expect("the row is one axis")));
                    group.fastest_in = 0;
                }
                group.kept
            }
        };
        let walks = self.walks_along_row(entry, it, along);
        self.groups[it.group].fastest_in |= self.fastest_axes(input, &walks);
        smallvec::smallvec![value(self.contexts.of_walks(walks, (DOMAIN, 0)))]
    }
}
