//! Whether an entry is better stored, or computed again wherever it is used.

use super::context::Link;
use super::estimate::{ALWAYS_UNROLLED, LOAD};
use super::group::{Purpose, Reason};
use super::outline::Op;
use super::schedule::{MAX_FUSED_PARTS, Scheduler, Use};

/// The most instructions that repeating an entry may add to a plan, and the most kernels that may each compute it.
pub(super) const MAX_REPEATED_CODE: f64 = 256.0;
const MAX_REPEATING_KERNELS: usize = 8;
/// The work for each element that hides behind a kernel's memory traffic, as the time of moving so many bytes.
const HIDDEN_BYTES: f64 = 3.2;
/// The most gathers, seams and reshapes between a value and its kernel's domain.
const MAX_LINKS: usize = 8;
/// How many times larger than the largest array a temporary may be, which leaves room for padding.
const MAX_GROWTH: f64 = 4.0;
/// A held scalar is stored once its chain is this long. Otherwise `t = t + dt` in a loop would grow for ever.
const MAX_UNSTORED_HEIGHT: usize = 2;

impl Scheduler<'_> {
    /// Why an entry is to be stored, if it is. Its uses are sorted by group.
    pub fn should_materialize(&self, entry: usize, uses: &[Use], is_caught: bool) -> Option<Reason> {
        let (outline, op, estimate) = (self.outline, self.outline.entries[entry].op, &self.estimates[entry]);
        if uses.iter().any(|it| self.contexts.chain(it.context).count() > MAX_LINKS) {
            return Some(Reason::ManyViews);
        }
        match op {
            _ if op.is_free() || uses.is_empty() => return None,
            Op::Concatenate { .. } if outline.operands(entry).len() > MAX_FUSED_PARTS => {
                return Some(Reason::ManyParts);
            }
            _ if uses.iter().any(|it| self.is_full(it.group, entry)) => return Some(Reason::KernelIsFull),
            Op::Reduce { .. } if !self.unrolls(entry, uses) => {
                let fuses = matches!(uses, &[only] if !is_caught && self.can_reduce(entry, only, false));
                return (!fuses).then_some(Reason::Reduction);
            }
            // The reduction's own kernel can do the arithmetic that follows it.
            _ if matches!(estimate.leading, Some((_, None))) && !uses.iter().all(|it| self.is_scalar(it)) => {
                return Some(Reason::Reduction);
            }
            _ => {}
        }
        // A broadcast table that is far larger than any array might not fit.
        let count = outline.count(entry);
        if count > MAX_GROWTH * self.largest
            || uses.len() == 1 && (estimate.work <= HIDDEN_BYTES * self.costs.byte || estimate.leading.is_some())
        {
            return None;
        }
        let kernels = uses.chunk_by(|a, b| a.group == b.group).count();
        let is_bulky = kernels > MAX_REPEATING_KERNELS || (uses.len() - 1) as f64 * estimate.code > MAX_REPEATED_CODE;
        let (evaluations, bytes) =
            (uses.iter().map(|it| self.evaluations(it)).sum::<f64>(), count * outline.entries[entry].ty.size() as f64);
        let repeating =
            (evaluations - count) * estimate.work + (kernels - 1) as f64 * estimate.traffic * self.costs.byte;
        let storing = self.costs.launch + (1 + kernels) as f64 * bytes * self.costs.byte + evaluations * LOAD;
        (is_bulky || repeating > storing).then_some(if uses.len() == 1 {
            Reason::Broadcast
        } else {
            Reason::Shared(uses.len())
        })
    }

    /// Whether a rank-0 entry that the user holds is worth a buffer, so that later statements need not compute it again.
    pub fn should_remember(&self, entry: usize, uses: &[Use]) -> bool {
        let estimate = &self.estimates[entry];
        estimate.leading.is_some() || estimate.height > MAX_UNSTORED_HEIGHT || estimate.has_loops || {
            uses.iter().all(|it| self.is_scalar(it)) && estimate.height > 0
        }
    }

    /// Whether a group has no room for an entry.
    pub fn is_full(&self, group: usize, entry: usize) -> bool {
        let is_shallow =
            || self.outline.operands(entry).iter().all(|&operand| self.outline.entries[operand].op.is_leaf());
        self.groups[group].load.fraction() >= 1.0
            || self.groups[group].cut.is_some_and(|cut| entry < cut) && !is_shallow()
    }

    /// Whether a use is computed once in all, by a group that could give it as an output.
    fn is_scalar(&self, it: &Use) -> bool {
        let group = &self.groups[it.group];
        !it.is_nested && group.kept == 0 && matches!(group.purpose, Purpose::Store | Purpose::Write | Purpose::Piece)
    }

    /// How many times a use computes its entry. The places along a short axis are computed side by side, and share work.
    fn evaluations(&self, it: &Use) -> f64 {
        let (group, moving) =
            (&self.groups[it.group], self.contexts.domain_axes(it.context, u8::MAX).unwrap_or(u8::MAX));
        let counts = |&(axis, len): &(usize, usize)| {
            (axis < group.kept || it.is_nested) && (len > ALWAYS_UNROLLED || moving >> axis & 1 == 1)
        };
        // A large map is cut along its seams, so a part of a concatenation is computed only where it lies.
        let shares = self.contexts.chain(it.context).filter_map(|link| match *link {
            Link::Seam { entry, part } if !it.is_nested => {
                Some(self.outline.count(self.outline.operands(entry)[part]) / self.outline.count(entry))
            }
            _ => None,
        });
        group.lengths(self.outline).enumerate().filter(counts).map(|(_, len)| len as f64).chain(shares).product()
    }
}
