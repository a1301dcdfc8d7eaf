//! A node's sums by bin for a dense or sparse group of features.

use std::sync::Arc;

use super::features::FeatureSet;
use super::scan::{Query, Scan};
use crate::data::binned::Feature;
use crate::data::layout::{Bundle, Group, Store};
use crate::error::Result;
use crate::kernels::histogram::ByteRows;
use crate::kernels::{Sums, vectorized};
use crate::threads::Threads;

/// A sum for each of a group's slots.
pub struct Histogram(Vec<Sums>);

/// Builds the histograms of one group for one tree.
pub struct Builder<'a> {
    pub group: &'a Group,
    /// The bundles that hold a feature of the tree.
    columns: Vec<usize>,
    gradients: &'a [Sums],
}

impl<'a> Builder<'a> {
    /// `None` if the group has none of the tree's `features`.
    pub fn new(group: &'a Group, features: &FeatureSet, gradients: &'a [Sums]) -> Option<Self> {
        let is_used = |&column: &usize| {
            group.bundles[column].features.iter().any(|f| features.contains(f.index))
        };
        let columns: Vec<usize> = (0..group.bundles.len()).filter(is_used).collect();
        (!columns.is_empty()).then_some(Self { group, columns, gradients })
    }

    /// The number of updates for these many rows.
    pub fn cost(&self, n_rows: usize) -> usize {
        let per_row = match &self.group.store {
            Store::Dense(_) => self.columns.len(),
            Store::Sparse(rows) => rows.n_entries() / self.gradients.len(),
            Store::Sorted(entries) => entries.rows.len() / self.gradients.len(),
        };
        n_rows * (per_row + 2)
    }

    /// Sums `rows`, in parallel parts of about `part_cost` updates.
    pub fn build(&self, rows: &[u32], part_cost: usize, threads: &Threads) -> Result<Histogram> {
        // Each part has its own histogram to clear and to merge, which its rows must outweigh.
        let n_parts = self.cost(rows.len()) / part_cost.max(8 * self.group.n_slots);
        if n_parts < 2 {
            return Ok(self.build_part(rows));
        }
        let parts =
            threads.map(rows.chunks(rows.len().div_ceil(n_parts)), |rows| self.build_part(rows))?;
        let merge = |mut total: Histogram, part: Histogram| {
            vectorized!(total.0.iter_mut().zip(&part.0).for_each(|(total, &part)| *total += part));
            total
        };
        Ok(parts.into_iter().reduce(merge).expect("there are several parts"))
    }

    fn build_part(&self, rows: &[u32]) -> Histogram {
        let mut sums = bytemuck::zeroed_vec(self.group.n_slots + ByteRows::SPARE_SLOTS);
        match &self.group.store {
            Store::Dense(bytes) => bytes.accumulate(&self.columns, rows, self.gradients, &mut sums),
            Store::Sparse(slots) => slots.accumulate(rows, self.gradients, &mut sums),
            Store::Sorted(_) => unreachable!("sorted groups have no histogram"),
        }
        Histogram(sums)
    }

    /// Offers each feature's bins to `scan`.
    pub fn offer(&self, histogram: &mut Histogram, scan: &mut Scan) {
        let Query { scorer, features, .. } = scan.query;
        self.unpack(histogram, scorer.total, features, |feature, sums| {
            scan.offer_histogram(feature, sums);
        });
    }

    /// Visits each `wanted` feature's sums by code. Only a sparse group reads the rows' `total`.
    pub fn unpack(
        &self,
        histogram: &mut Histogram,
        total: Sums,
        wanted: &FeatureSet,
        mut visit: impl FnMut(&Arc<Feature>, &[Sums]),
    ) {
        let lacks_common = matches!(self.group.store, Store::Sparse(_));
        for bundle in self.columns.iter().map(|&column| &self.group.bundles[column]) {
            let sums = &mut histogram.0[bundle.offset..][..bundle.n_slots];
            match &bundle.features[..] {
                features if !features.iter().any(|feature| wanted.contains(feature.index)) => {}
                [feature] => {
                    if lacks_common {
                        let rest = total - vectorized!(Sums::of(sums));
                        sums[feature.common as usize] += rest;
                    }
                    visit(feature, sums);
                }
                _ => unpack_bundle(bundle, sums, wanted, &mut visit),
            }
        }
    }
}

impl Histogram {
    /// Turns a parent's histogram into that of the sibling of `child`.
    pub fn without(mut self, child: &Self) -> Self {
        vectorized!(self.0.iter_mut().zip(&child.0).for_each(|(total, &part)| *total -= part));
        self
    }
}

/// Unpacks joint sums, outermost feature first: its blocks' totals are its bins, and the blocks
/// added together are the joint sums of the rest.
fn unpack_bundle(
    bundle: &Bundle,
    joint: &[Sums],
    wanted: &FeatureSet,
    visit: &mut impl FnMut(&Arc<Feature>, &[Sums]),
) {
    let mut joint = joint.to_vec();
    let mut bins = Vec::with_capacity(joint.len() / 2);
    for feature in bundle.features.iter().rev() {
        let size = joint.len() / feature.n_codes();
        let (folded, blocks) = joint.split_at_mut(size);
        bins.clear();
        bins.push(Sums::of(folded));
        for block in blocks.chunks_exact(size) {
            bins.push(Sums::of(block));
            folded.iter_mut().zip(block).for_each(|(total, &part)| *total += part);
        }
        joint.truncate(size);
        if wanted.contains(feature.index) {
            visit(feature, &bins);
        }
    }
}
