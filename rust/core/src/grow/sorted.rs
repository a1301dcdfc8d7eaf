//! A node's sums by bin for a group of sorted columns.
//!
//! The columns are sorted once. A split partitions its node's entries stably, so that each child's
//! entries are still in order. Entries number rows within their node, whose gradients are gathered
//! once for all columns, so that deeper nodes work within the cache.

use super::scan::{Bins, Scan};
use crate::data::layout::Group;
use crate::kernels::partition::partition;
use crate::kernels::runs::{Entry, Runs};
use crate::kernels::{Sums, prefetch};

const PREFETCH_ENTRIES: usize = 32;

/// For each of a parent's rows: its position in its child, times two, plus one if that is the left.
pub struct Renumbering(Vec<u32>);

impl Renumbering {
    /// `left` is a subsequence of `parent`.
    pub fn new(parent: &[u32], left: &[u32]) -> Self {
        let mut n_left = 0;
        let renumber = |(position, &row): (usize, &u32)| {
            let is_left = left.get(n_left).copied().unwrap_or(u32::MAX) == row;
            let new =
                std::hint::select_unpredictable(is_left, 2 * n_left + 1, 2 * (position - n_left));
            n_left += usize::from(is_left);
            new as u32
        };
        Self(parent.iter().enumerate().map(renumber).collect())
    }

    /// The entries of the two children.
    pub fn divide(&self, entries: &[Entry]) -> [Vec<Entry>; 2] {
        let moves = &self.0[..];
        partition(entries, |position, entry| {
            if let Some(ahead) = entries.get(position + PREFETCH_ENTRIES) {
                prefetch(moves, ahead.row as usize);
            }
            let moved = moves[entry.row as usize];
            (moved & 1 == 1, Entry { row: moved >> 1, ..entry })
        })
    }
}

/// Offers to `scan` the bins of each feature that has entries.
pub fn offer(group: &Group, mut entries: &[Entry], gradients: &[Sums], scan: &mut Scan) {
    let mut runs = Runs::default();
    let mut bundles = &group.bundles[..];
    while let Some(first) = entries.first() {
        let skipped =
            gallop(bundles, |bundle| bundle.offset + bundle.n_slots <= first.slot as usize);
        let bundle = &bundles[skipped];
        let feature = &bundle.features[0];
        let count = gallop(entries, |entry| (entry.slot as usize) < bundle.offset + bundle.n_slots);
        if scan.wants(feature) {
            let common = scan.query.scorer.total
                - runs.collect(&entries[..count], bundle.offset as u32, gradients);
            if !common.is_empty() {
                let position = runs.codes.partition_point(|&code| code < feature.common);
                runs.codes.insert(position, feature.common);
                runs.sums.insert(position, common);
            }
            scan.offer(feature, Bins::of_runs(feature, &runs.codes, &runs.sums));
        }
        (bundles, entries) = (&bundles[skipped + 1..], &entries[count..]);
    }
}

/// `partition_point`, in time that follows the answer rather than the length.
fn gallop<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    let mut end = 1;
    while end < items.len() && is_before(&items[end - 1]) {
        end *= 2;
    }
    end / 2 + items[end / 2..end.min(items.len())].partition_point(is_before)
}
