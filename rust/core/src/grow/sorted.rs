//! A node's sums by bin for a group of sorted columns.
//!
//! The columns are sorted once. A split partitions its node's entries stably, so that each child's
//! entries are still in order.

use std::sync::atomic::{AtomicBool, Ordering};

use super::scan::{Bins, Scan};
use crate::data::layout::Group;
use crate::kernels::Sums;
use crate::kernels::partition::partition;
use crate::kernels::runs::{Entry, Runs};

/// The side that each row took at its last split. Tasks on different nodes share it.
pub struct Sides(Vec<AtomicBool>);

impl Sides {
    pub fn new(n_rows: usize) -> Self {
        Self((0..n_rows).map(|_| AtomicBool::new(false)).collect())
    }

    pub fn record(&self, rows: &[u32], is_left: bool) {
        rows.iter().for_each(|&row| self.0[row as usize].store(is_left, Ordering::Relaxed));
    }

    /// The entries of the two children.
    pub fn divide(&self, entries: &[Entry]) -> [Vec<Entry>; 2] {
        let sides = &self.0[..];
        partition(entries, |entry| sides[entry.row as usize].load(Ordering::Relaxed)).into()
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
