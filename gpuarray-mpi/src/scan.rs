//! Scans. Along the split axis each rank scans its part, rank 0 scans their last rows, and each rank then
//! puts what came before it on the left of its own results.

use gpuarray::{Device, Element, Func, GpuArray};
use gpuarray_core::__backend::parts::{bytes_of, combine};

use crate::array::sound;
use crate::split::{Split, with_rows};
use crate::{DistArray, Result};

/// What comes before each part that has anything before it, given their `totals`. The rows are joined from left to
/// right, so that each part starts from exactly the last result of the one before.
fn carries<T: Element, const N: usize>(
    device: &Device,
    totals: &GpuArray<T, N>,
    init: Option<T>,
    op: &Func<(T, T), T>,
) -> gpuarray::Result<GpuArray<T, N>> {
    let (count, mut rows) = (totals.shape()[0], Vec::new());
    if let Some(init) = init.filter(|_| count > 0) {
        rows.push(GpuArray::full(device, with_rows(totals.shape(), 1), init)?);
    }
    for k in 1..count {
        let total = totals.slice_axis(0, k - 1..k);
        rows.push(rows.last().map_or_else(|| total.clone(), |before| combine(before, &total, op.clone())).eval()?);
    }
    if rows.is_empty() { totals.slice_axis(0, ..0).eval() } else { gpuarray::concatenate(0, &rows).eval() }
}

impl<T: Element, const N: usize> DistArray<T, N> {
    /// Each element combined with all those before it along `axis`. To scan a whole array, `flatten` it first.
    ///
    /// `op` need only be associative. Its operands stay in order. The result is split as this array is.
    pub fn scan(&self, axis: usize, op: Func<(T, T), T>) -> Result<Self> {
        let name = format!("scan({axis})");
        if axis != 0 || self.is_on_one_rank() {
            return self.mapped(&name, |part| self.check_axis(axis, "scan").map(|()| part.scan(axis, op)));
        }
        let (call, world) = (format!("`{name}` of {self:?}"), &self.world);
        let (mut local, totals) = self.scan_parts(&call, &op)?;
        let before = carries(world.device(), &totals, None, &op);
        // Nothing comes before the first rank that holds any rows.
        let takes = |rank| usize::from(self.split.rows(rank).start > 0 && !self.split.rows(rank).is_empty());
        let before = self.deal(&call, before, &Split::of((0..world.size()).map(takes)))?;
        let mut done = Ok(());
        if before.shape()[0] > 0 {
            let carried = combine(&before, &local, op);
            done = local.assign(carried);
        }
        Self::settled(world, &name, done.map(|()| Self::new(world, self.split.clone(), local)))
    }

    /// `init` combined with the elements before each one along `axis`, so that the first result is `init`.
    ///
    /// `op` need only be associative. `init` enters each result once, on the left.
    pub fn exclusive_scan(&self, axis: usize, init: T, op: Func<(T, T), T>) -> Result<Self> {
        let name = format!("exclusive_scan({axis}) from the bytes {:?}", bytes_of(&init));
        if axis != 0 || self.is_on_one_rank() {
            return self.mapped(&name, |part| {
                self.check_axis(axis, "exclusive_scan").map(|()| part.exclusive_scan(axis, init, op))
            });
        }
        let (call, world) = (format!("`{name}` of {self:?}"), &self.world);
        let (local, totals) = self.scan_parts(&call, &op)?;
        let before = carries(world.device(), &totals, Some(init), &op);
        let before = self.deal(&call, before, &self.split.one_for_each_holder())?;
        let local = match self.rows().len() {
            0 => Ok(local),
            rows => {
                gpuarray::concatenate(0, [(&before).into(), combine(&before, &local.slice_axis(0, ..rows - 1), op)])
                    .eval()
            }
        };
        Self::settled(world, &name, local.map(|local| Self::new(world, self.split.clone(), local)))
    }

    fn is_on_one_rank(&self) -> bool {
        self.split.counts().any(|count| count == self.shape[0])
    }

    /// This rank's part scanned on its own and, on rank 0, the last row of each such part.
    fn scan_parts(&self, call: &str, op: &Func<(T, T), T>) -> Result<(GpuArray<T, N>, GpuArray<T, N>)> {
        let local = self.checked().and_then(|part| part.scan(0, op.clone()).eval()).and_then(sound);
        let total = local.clone().and_then(|local| self.row_if_any(&local, |local| local.slice_axis(0, -1..)));
        let totals = self.rows_on_first(call, total, &self.split)?;
        Ok((local?, totals))
    }

    /// Hands rank 0's rows out.
    fn deal(&self, call: &str, rows: gpuarray::Result<GpuArray<T, N>>, to: &Split) -> Result<GpuArray<T, N>> {
        let from = Split::all_on(0, to.total(), self.world.size());
        self.world.move_rows(format_args!("the second step of {call}"), rows, [&from, to])
    }
}
