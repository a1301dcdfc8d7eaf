//! A node's sums by bin for a group of features that is not sorted.

use std::ops::AddAssign;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Zeroable;

use super::features::FeatureSet;
use super::rows::Rows;
use super::scan::{Query, Scan};
use crate::data::binned::Feature;
use crate::data::layout::{Bundle, Group, Store};
use crate::error::Result;
use crate::kernels::histogram::{ByteRows, Selection};
use crate::kernels::{Sums, vectorized};
use crate::threads::{Claims, Threads};

/// The updates that a thread takes on at a time. Fewer are not worth its help.
const PIECE_COST: usize = 12_000;

/// A sum for each of a group's slots.
pub struct Histogram(Vec<Sums>);

/// Builds the histograms of one group for one tree.
pub struct Builder<'a> {
    pub group: &'a Group,
    /// The bundles that hold a feature of the tree.
    pub columns: Vec<usize>,
    /// The same, for a dense group.
    selection: Selection,
    /// The length of a histogram.
    n_slots: usize,
    pub gradients: &'a [Sums],
}

impl<'a> Builder<'a> {
    /// `None` if the group has none of the tree's `features`.
    pub fn new(group: &'a Group, features: &FeatureSet, gradients: &'a [Sums]) -> Option<Self> {
        let is_used = |&column: &usize| {
            group.bundles[column].features.iter().any(|f| features.contains(f.index))
        };
        let columns = (0..group.bundles.len()).filter(is_used).collect();
        Self::of_columns(group, columns, group.n_slots, gradients)
    }

    fn of_columns(
        group: &'a Group,
        columns: Vec<usize>,
        n_slots: usize,
        gradients: &'a [Sums],
    ) -> Option<Self> {
        let selection = match &group.store {
            Store::Dense(bytes) => bytes.select(&columns),
            _ => Selection::default(),
        };
        let n_slots = n_slots + ByteRows::SPARE_SLOTS;
        (!columns.is_empty()).then_some(Self { group, columns, selection, n_slots, gradients })
    }

    /// For a dense group, the builder of just the columns before `end`, if there are any.
    pub fn before(&self, end: usize) -> Option<Self> {
        let columns = self.columns.iter().copied().filter(|&column| column < end).collect();
        Self::of_columns(self.group, columns, self.group.bundles[end].offset, self.gradients)
    }

    /// The number of updates for these many rows.
    pub fn cost(&self, n_rows: usize) -> usize {
        let per_row = match &self.group.store {
            Store::Dense(_) => self.columns.len(),
            Store::Wide(_) => self.group.bundles.len(),
            Store::Sparse(rows) => rows.n_entries() / self.gradients.len(),
            Store::Sorted(entries) => entries.rows.len() / self.gradients.len(),
        };
        n_rows * (per_row + 2)
    }

    pub fn build(&self, rows: &Rows, threads: &Threads) -> Result<Histogram> {
        self.in_pieces(rows, threads, |rows, sums| self.add(rows, sums)).map(Histogram)
    }

    /// [`Self::build`] for all the rows, each with the hessian `h`. Their counts are the same for
    /// every tree, so only the gradients are summed.
    pub fn build_even(&self, rows: &Rows, h: i64, threads: &Threads) -> Result<Histogram> {
        let Store::Dense(bytes) = &self.group.store else { return self.build(rows, threads) };
        let Some(counts) = self.group.counts.get() else {
            let whole = Self::new(self.group, &FeatureSet::default(), self.gradients);
            let histogram = whole.expect("a group has features").build(rows, threads)?;
            self.group.counts.get_or_init(|| histogram.0.iter().map(|sums| sums.h / h).collect());
            return Ok(histogram);
        };
        let sums = self.in_pieces(rows, threads, |rows, sums| {
            bytes.accumulate(&self.selection, rows, self.gradients, |row| row.g, sums)
        })?;
        let whole = |(&g, &count)| Sums { g, h: h * count };
        Ok(Histogram(vectorized!(sums.iter().zip(counts).map(whole).collect())))
    }

    /// For a dense group, turns a parent's histogram into that of the sibling of `rows`.
    pub fn remove(&self, rows: &[u32], mut parent: Histogram) -> Histogram {
        let Store::Dense(bytes) = &self.group.store else { unreachable!("the group is dense") };
        let opposite = |row| Sums::ZERO - row;
        bytes.accumulate(&self.selection, rows, self.gradients, opposite, &mut parent.0);
        parent
    }

    fn add(&self, rows: &[u32], sums: &mut [Sums]) {
        match &self.group.store {
            Store::Dense(bytes) => {
                bytes.accumulate(&self.selection, rows, self.gradients, |row| row, sums)
            }
            Store::Wide(slots) => slots.accumulate(rows, self.gradients, sums),
            Store::Sparse(slots) => slots.accumulate(rows, self.gradients, sums),
            Store::Sorted(_) => unreachable!("sorted groups have no histogram"),
        }
    }

    /// What `add(rows, slots)` leaves in empty slots. Idle threads take pieces of the rows.
    fn in_pieces<T: Copy + AddAssign + Zeroable + Send>(
        &self,
        rows: &Rows,
        threads: &Threads,
        add: impl Fn(&[u32], &mut [T]) + Sync,
    ) -> Result<Vec<T>> {
        let sum = |pieces: &mut dyn Iterator<Item = usize>, n_pieces| {
            let mut sums = bytemuck::zeroed_vec(self.n_slots);
            pieces.for_each(|piece| rows.visit_piece(piece, n_pieces, |rows| add(rows, &mut sums)));
            sums
        };
        // Each helper has its own histogram to clear and to merge, which a piece must outweigh.
        let n_pieces = self.cost(rows.len()) / PIECE_COST.max(8 * self.group.n_slots);
        let n_helpers = n_pieces.min(threads.count());
        if n_helpers < 2 {
            return Ok(sum(&mut (0..1), 1));
        }
        let (claims, merged) = (Claims::new(n_pieces, n_helpers), Mutex::new(None));
        threads.map(0..n_helpers, |helper| {
            let mut pieces = claims.of(helper).peekable();
            if pieces.peek().is_none() {
                return;
            }
            let mut sums = sum(&mut pieces, n_pieces);
            // Merging outside the lock lets many pairs merge at once.
            loop {
                let mut waiting = merged.lock().unwrap_or_else(PoisonError::into_inner);
                let Some(other) = waiting.take() else { return *waiting = Some(sums) };
                drop(waiting);
                vectorized!(sums.iter_mut().zip(&other).for_each(|(total, &part)| *total += part));
            }
        })?;
        let merged = merged.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(merged.expect("some helper took a piece"))
    }

    /// Offers to `scan` each feature's bins.
    pub fn offer(&self, histogram: &mut Histogram, scan: &mut Scan) {
        let Query { scorer, features, .. } = scan.query;
        self.unpack(histogram, scorer.total, features, |feature, sums| {
            scan.offer_histogram(feature, sums);
        });
    }

    /// Visits each `wanted` feature's sums by code. The rows' `total` is read if [`Self::lacks_common`].
    pub fn unpack(
        &self,
        histogram: &mut Histogram,
        total: Sums,
        wanted: &FeatureSet,
        mut visit: impl FnMut(&Arc<Feature>, &[Sums]),
    ) {
        let is_sparse = matches!(self.group.store, Store::Sparse(_));
        let mut scratch = Vec::new();
        for bundle in self.columns.iter().map(|&column| &self.group.bundles[column]) {
            let mut rest = &mut histogram.0[bundle.offset..][..bundle.n_slots];
            if bundle.features.len() > 1 && !bundle.is_exclusive {
                unpack_joint(bundle, rest, wanted, &mut scratch, &mut visit);
                continue;
            }
            for feature in &bundle.features {
                let sums = rest.split_off_mut(..feature.n_codes()).expect("each code has a slot");
                if wanted.contains(feature.index) {
                    if is_sparse || bundle.is_exclusive {
                        vectorized!({
                            let lacking = total - Sums::of(sums);
                            sums[feature.common as usize] += lacking;
                        });
                    }
                    visit(feature, sums);
                }
            }
        }
    }

    /// Whether some feature's common code is left out of its sums.
    pub fn lacks_common(&self) -> bool {
        matches!(self.group.store, Store::Sparse(_))
            || self.group.bundles.iter().any(|bundle| bundle.is_exclusive)
    }
}

impl Histogram {
    /// Turns a parent's histogram into that of the sibling of `child`.
    pub fn without(mut self, child: &Self) -> Self {
        Sums::subtract_each(&mut self.0, &child.0);
        self
    }
}

/// Unpacks joint sums, outermost feature first: its blocks' totals are its bins, and the blocks
/// added together are the joint sums of the rest.
fn unpack_joint(
    bundle: &Bundle,
    joint: &[Sums],
    wanted: &FeatureSet,
    scratch: &mut Vec<Sums>,
    visit: &mut impl FnMut(&Arc<Feature>, &[Sums]),
) {
    if !bundle.features.iter().any(|feature| wanted.contains(feature.index)) {
        return;
    }
    scratch.resize(scratch.len().max(2 * joint.len()), Sums::ZERO);
    let (mut joint, mut room) = (joint, &mut scratch[..]);
    let (innermost, outer) = bundle.features.split_first().expect("a bundle has features");
    for feature in outer.iter().rev() {
        let size = joint.len() / feature.n_codes();
        let folded = room.split_off_mut(..size).expect("each step halves the size at least");
        let bins = &mut room[..feature.n_codes()];
        vectorized!({
            folded.fill(Sums::ZERO);
            for (bin, block) in bins.iter_mut().zip(joint.chunks_exact(size)) {
                *bin = Sums::of(block);
                folded.iter_mut().zip(block).for_each(|(total, &part)| *total += part);
            }
        });
        if wanted.contains(feature.index) {
            visit(feature, bins);
        }
        joint = folded;
    }
    if wanted.contains(innermost.index) {
        visit(innermost, joint);
    }
}
