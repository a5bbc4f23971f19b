//! The derivatives of gathers, sorts, scatters and sums by bin. None adds floats in an order that could change.

use std::sync::Arc;

use super::nodes::{Deriving, places};
use super::rules::Rule;
use crate::element::{Scalar, Type};
use crate::error::place;
use crate::expr::recipes::{accumulator, converted};
use crate::expr::searching::count_before;
use crate::expr::segments::{Segmenting, one_before, table_of};
use crate::expr::weighted::sums_by_bin;
use crate::expr::{SKIPPED, mapping};
use crate::graph::{Node, gather, line};
use crate::layout::{Layout, Shape};
use crate::step::Segments;
use crate::trace::Sym;
use crate::{Error, Result};

/// Where one index picks at least this many elements, sorting the indices costs less than binning the elements.
const LEAST_SORTED_ROW: usize = 8;

impl<'a> Deriving<'a> {
    pub fn gather(self, source: &Arc<Node>, axis: usize, index: Arc<Node>) -> Rule<'a> {
        let (whole, again) = (source.shape, index.clone());
        let forward = move |it: &Arc<Node>| gather(it, axis, index.clone(), self.at);
        Rule::unary(source, forward, move |it| self.spread(it, axis, &again, whole)).masking()
    }

    /// The transpose of a gather from `whole`: each value added to the place that its index names.
    fn spread(self, values: &Arc<Node>, axis: usize, index: &Arc<Node>, whole: Shape) -> Result<Arc<Node>> {
        let count = values.shape[axis];
        if count == 1 {
            let is_named =
                mapping([&places(whole.len(), axis, whole[axis]), index], self.at, |[k, index]| k.eq(index))?;
            return self.masked(values, &is_named, true);
        }
        if index.shape.count() == count && values.shape.count() >= LEAST_SORTED_ROW * count {
            let (order, starts) = self.grouped(index, whole[axis])?;
            let rows = Node::swap_axes(values, 0, axis, self.at)?;
            let rows = gather(&rows, 0, self.reshaped(&order, line(whole.len(), 0, count))?, self.at)?;
            let sum = |floats: &Arc<Node>| {
                let wide = converted(floats, accumulator(floats.ty), self.at)?;
                let sizes = Segments::new(&wide.shape, whole[axis] + 1, wide.ty.size());
                Segmenting::sum(wide, &table_of(&starts, &sizes, self.device, self.at)?, sizes, floats.ty, self.at)
            };
            return Node::swap_axes(&self.by_floats(&rows, rows.shape.with(0, whole[axis]), &sum)?, 0, axis, self.at);
        }
        if whole.count() >= SKIPPED as usize {
            let what = format!("cannot differentiate a gather from shape {whole:?} ({})", place(self.at));
            return Err(Error::limit(format!("{what}: the limit is 2^32 - 2 elements")));
        }
        let strides = Layout::dense(&whole).strides;
        let corners = Node::position(values.shape, Layout { offset: 0, strides: strides.with(axis, 0) });
        let bins = mapping([&corners, index], self.at, |[corner, index]| {
            (corner + index * Sym::capture(&(strides[axis] as usize), None)).cast(Scalar::U32)
        })?;
        let sum = |floats: &Arc<Node>| {
            self.reshaped(&sums_by_bin([&bins, floats], whole.count(), floats.ty, self.device, self.at)?, whole)
        };
        self.by_floats(values, whole, &sum)
    }

    /// Indices under `len`, in 32 bits if they fit, which halves the passes of a sort.
    fn sort_keys(self, index: &Arc<Node>, len: usize) -> Result<Arc<Node>> {
        converted(index, if u32::try_from(len).is_ok() { Type::U32 } else { Type::U64 }, self.at)
    }

    /// The stable order of indices under `len`, and where each number up to `len` starts in it.
    fn grouped(self, index: &Arc<Node>, len: usize) -> Result<(Arc<Node>, Arc<Node>)> {
        let count = index.shape.count();
        let keys = self.sort_keys(&self.reshaped(index, Shape::of(&[count]))?, len)?;
        let order = Node::sort(&keys, 0, [true, false], self.at)?;
        let sorted = gather(&keys, 0, order.clone(), self.at)?;
        let starts = mapping([&places(1, 0, len + 1)], self.at, |[k]| {
            count_before(sorted.capture(self.device), count, |key| key.cast(Scalar::U64).lt(k))
        })?;
        Ok((order, starts))
    }

    /// Of each row.
    pub fn sort(self, rows: &Arc<Node>, descending: bool) -> Result<Rule<'a>> {
        let last = rows.shape.len() - 1;
        let order = Node::sort(rows, last, [true, descending], self.at)?;
        let ranks = Node::sort(&self.sort_keys(&order, rows.shape[last])?, last, [true, false], self.at)?;
        let by = move |index: Arc<Node>| move |it: &Arc<Node>| gather(it, last, index.clone(), self.at);
        Ok(Rule::unary(rows, by(order), by(ranks)))
    }

    /// The inputs are the array as it was, and the values.
    pub fn scatter(self, inputs: &[Arc<Node>], axis: usize, index: &Arc<Node>, adds: bool) -> Result<Rule<'a>> {
        let (whole, (rank, len)) = (inputs[0].shape, (inputs[0].shape.len(), inputs[0].shape[axis]));
        let index = Node::take(&places(rank, axis, len), axis, index, self.at)?;
        if adds {
            let again = index.clone();
            let forward =
                move |it: &Arc<Node>, k| if k == 0 { Ok(it.clone()) } else { self.spread(it, axis, &index, whole) };
            let reverse =
                move |it: &Arc<Node>, k| if k == 0 { Ok(it.clone()) } else { gather(it, axis, again.clone(), self.at) };
            return Ok(Rule::termwise(inputs.to_vec(), self, forward, reverse).masking());
        }
        let (order, starts) = self.grouped(&index, len)?;
        let [begins, ends] = [0, 1].map(|first| Node::stretch(&starts, 0, first, 1, len));
        let is_named = mapping([&begins, &ends], self.at, |[begin, end]| begin.lt(end))?;
        let last = gather(&order, 0, one_before(&ends, usize::MAX, self.at)?, self.at)?;
        let [is_named, last] = [is_named, last].map(|it| self.reshaped(&it, line(rank, axis, len)));
        Ok(Rule::same(&Node::select(
            [is_named?, gather(&inputs[1], axis, last?, self.at)?, inputs[0].clone()],
            self.at,
        )?))
    }

    pub fn bins(self, sums: &Arc<Node>, weights: &Arc<Node>, bins: Arc<Node>) -> Rule<'a> {
        let (count, [ty, its_own], again) = (sums.shape[0], [sums.ty, weights.ty], bins.clone());
        let reverse = move |it: &Arc<Node>| {
            let all = self.reshaped(&again, Shape::of(&[again.shape.count()]))?;
            let index = mapping([&all], self.at, |[bin]| bin.ne(SKIPPED).select(bin, 0).cast(Scalar::U64))?;
            let is_counted = mapping([&all], self.at, |[bin]| bin.ne(SKIPPED))?;
            let each = self.masked(&gather(it, 0, index, self.at)?, &is_counted, true)?;
            self.reshaped(&converted(&each, its_own, self.at)?, again.shape)
        };
        Rule::unary(weights, move |it| sums_by_bin([&bins, it], count, ty, self.device, self.at), reverse).masking()
    }
}
