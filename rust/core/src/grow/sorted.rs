//! A node's sums by bin for a group of sorted columns.
//!
//! The columns are sorted once. A split partitions its node's entries stably, so that each child's
//! entries are still in order. Entries number rows within their node, whose gradients are gathered
//! once for all columns, so that deeper nodes work within the cache.

use std::sync::Arc;

use fearless_simd::Simd;

use super::cuts::{CutSearch, Ladder};
use super::scan::Scan;
use crate::data::binned::Feature;
use crate::data::layout::{Entries, Group};
use crate::kernels::gather::Picks;
use crate::kernels::partition::{Sides, TILE};
use crate::kernels::{Sums, vectorized};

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
    pub fn divide(&self, entries: &Entries) -> [Entries; 2] {
        let (mut rows, mut slots) =
            (Sides::new(entries.rows.len()), Sides::new(entries.rows.len()));
        let (mut moves, mut flags) = ([0; TILE], [0; TILE]);
        vectorized!(simd => for (old_rows, old_slots) in entries.rows.chunks(TILE).zip(entries.slots.chunks(TILE)) {
            Picks::new(&self.0, old_rows).copy_to(&mut moves);
            for (moved, flag) in moves.iter_mut().zip(&mut flags) {
                (*moved, *flag) = (*moved >> 1, *moved as u8 & 1);
            }
            rows.extend(simd, &moves[..old_rows.len()], &flags);
            slots.extend(simd, old_slots, &flags);
        });
        let ([left_rows, right_rows], [left_slots, right_slots]) = (rows.0, slots.0);
        [
            Entries { rows: left_rows, slots: left_slots },
            Entries { rows: right_rows, slots: right_slots },
        ]
    }
}

/// Offers to `scan` each feature that has entries. `gradients` are those of the node's rows.
pub fn offer(group: &Group, entries: &Entries, gradients: &[Sums], scan: &mut Scan) {
    let (mut rows, mut slots) = (&entries.rows[..], &entries.slots[..]);
    let mut bundles = &group.bundles[..];
    while let Some(&first) = slots.first() {
        let skipped = gallop(bundles, |bundle| bundle.offset + bundle.n_slots <= first as usize);
        let bundle = &bundles[skipped];
        let feature = &bundle.features[0];
        let count = gallop(slots, |&slot| (slot as usize) < bundle.offset + bundle.n_slots);
        if scan.wants(feature) {
            offer_column(
                feature,
                &rows[..count],
                &slots[..count],
                bundle.offset as u32,
                gradients,
                scan,
            );
        }
        (bundles, rows, slots) = (&bundles[skipped + 1..], &rows[count..], &slots[count..]);
    }
}

fn offer_column(
    feature: &Arc<Feature>,
    rows: &[u32],
    slots: &[u32],
    offset: u32,
    gradients: &[Sums],
    scan: &mut Scan,
) {
    let sum =
        |rows: &[u32]| rows.iter().fold(Sums::ZERO, |total, &row| total + gradients[row as usize]);
    let n_before = |code: u32| slots.partition_point(|&slot| slot - offset < code);
    let n_present = if feature.n_codes() > feature.n_bins() {
        n_before(feature.n_bins() as u32)
    } else {
        rows.len()
    };
    let (mut missing, mut common) = (sum(&rows[n_present..]), None);
    if rows.len() < gradients.len() {
        let sums = scan.query.scorer.total - missing - sum(&rows[..n_present]);
        match feature.common as usize == feature.n_bins() {
            true => missing += sums,
            false => {
                common =
                    Some(Common { position: n_before(feature.common), code: feature.common, sums })
            }
        }
    }
    let column =
        Column { rows: &rows[..n_present], slots: &slots[..n_present], offset, gradients, common };
    scan.offer(feature, &column, missing);
}

/// A feature's present rows in a node, as a rung for each entry and one for the rows left out.
struct Column<'a> {
    rows: &'a [u32],
    slots: &'a [u32],
    offset: u32,
    gradients: &'a [Sums],
    common: Option<Common>,
}

#[derive(Clone, Copy)]
struct Common {
    position: usize,
    code: u32,
    sums: Sums,
}

impl Column<'_> {
    /// The entry at a position, unless the common code is there.
    fn entry(&self, position: usize) -> Result<usize, Common> {
        match self.common {
            Some(common) if position == common.position => Err(common),
            Some(common) if position > common.position => Ok(position - 1),
            _ => Ok(position),
        }
    }

    #[inline(always)]
    fn climb_entries<S: Simd, const PLAIN: bool>(
        &self,
        entries: std::ops::Range<usize>,
        search: &mut CutSearch<S, PLAIN>,
    ) {
        let mut first = entries.start;
        while first < entries.end {
            let end = entries.end.min(first + search.room());
            let picks = Picks::new(self.gradients, &self.rows[first..end]);
            search.push(picks.iter(), &self.slots[first..self.slots.len().min(end + 1)]);
            first = end;
        }
    }
}

impl Ladder for Column<'_> {
    fn len(&self) -> usize {
        self.rows.len() + usize::from(self.common.is_some())
    }

    fn rung(&self, position: usize) -> (u32, Sums) {
        match self.entry(position) {
            Ok(entry) => {
                (self.slots[entry] - self.offset, self.gradients[self.rows[entry] as usize])
            }
            Err(common) => (common.code, common.sums),
        }
    }

    #[inline(always)]
    fn climb<S: Simd, const PLAIN: bool>(&self, search: &mut CutSearch<S, PLAIN>) {
        let middle = self.common.map_or(self.rows.len(), |common| common.position);
        self.climb_entries(0..middle, search);
        if let Some(common) = self.common {
            search.push([common.sums].into_iter(), &[]);
            self.climb_entries(middle..self.rows.len(), search);
        }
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
