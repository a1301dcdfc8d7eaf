//! Searches a node of few rows in a dense group, whose histogram would be nearly empty.
//!
//! The rows are sorted by every feature at once, a feature to a lane. Scoring all their cuts then
//! bounds each feature's best score, and only the features that could win are offered to the scan.

use std::array::from_fn;
use std::sync::Arc;

use fearless_simd::{f64x8, i64x8, mask64x8, prelude::*, u8x32, u16x32};

use super::cuts::{LANES, unzip};
use super::gain::{Scorer, tolerance};
use super::histogram::Builder;
use super::rows::Rows;
use super::scan::Scan;
use super::sorted::{EntryCodes, offer_column};
use crate::data::binned::Feature;
use crate::data::layout::{Bundle, Store};
use crate::error::Result;
use crate::kernels::gather::Picks;
use crate::kernels::histogram::ByteRows;
use crate::kernels::network::sort_lanes;
use crate::kernels::{Sums, vectorized};
use crate::threads::Threads;

const WIDTH: usize = ByteRows::MAX_WIDTH;
/// A row's position in its node must fit a byte.
const MAX_ROWS: usize = 256;
/// Costs, in bins scanned: a feature's scan before its first bin, and a row's part in the sort.
const FEATURE_COST: usize = 48;
const ROW_COST: usize = 20;

/// Searches the small nodes of one group for one tree.
pub struct Screen<'a> {
    /// Larger nodes are searched more quickly by their histograms.
    pub max_rows: usize,
    bytes: &'a ByteRows,
    /// The first of the columns that hold one ordered feature each.
    first: usize,
    /// The features of those columns, one for each lane.
    features: Vec<&'a Arc<Feature>>,
    /// The columns before them, which need a histogram.
    others: Option<Builder<'a>>,
    gradients: &'a [Sums],
}

/// Each feature's row of one rank.
struct Rank {
    /// The row's code and then its position, a byte each.
    keys: [u16; WIDTH],
    /// A bit for each feature whose next row has another code.
    cuts: u32,
}

impl<'a> Screen<'a> {
    /// `None` unless the group is dense, and has an ordered feature of the tree.
    pub fn new(builder: &Builder<'a>) -> Option<Self> {
        let Store::Dense(bytes) = &builder.group.store else { return None };
        let bundles = &builder.group.bundles[..];
        let is_ordered = |&column: &usize| Bundle::is_ordered(&bundles[column].features);
        let ordered = || builder.columns.iter().copied().filter(is_ordered);
        let (first, last) = (ordered().next()?, ordered().next_back()?);
        let features: Vec<_> = bundles[first..=last].iter().map(|own| &own.features[0]).collect();
        let scan_cost: usize = ordered().map(|column| bundles[column].n_slots + FEATURE_COST).sum();
        let row_cost = features.len().next_multiple_of(LANES) + ROW_COST;
        Some(Self {
            max_rows: MAX_ROWS.min(scan_cost / row_cost),
            bytes,
            first,
            features,
            others: builder.before(first),
            gradients: builder.gradients,
        })
    }

    /// Offers to `scan` the features that could have the best split of `rows`.
    pub fn offer(&self, node: &Rows, scan: &mut Scan) -> Result<()> {
        let rows = &*node.list(Threads::serial())?;
        let mut gradients = [Sums::ZERO; MAX_ROWS];
        Picks::new(self.gradients, rows).copy_to(&mut gradients);
        let (ranks, bounds) = vectorized!(simd => {
            let ranks = self.sort(simd, rows);
            let bounds = self.bounds(simd, &ranks, &gradients, scan);
            (ranks, bounds)
        });

        // The likely winner goes first, so that the others need not be scanned.
        let lanes = || 0..self.features.len();
        let top = bounds.into_iter().fold(f64::MIN, f64::max);
        let leaders = lanes().filter(|&lane| bounds[lane] == top);
        let leader = leaders.min_by_key(|&lane| self.features[lane].index);
        for lane in leader.into_iter().chain(lanes().filter(|&lane| Some(lane) != leader)) {
            let feature = self.features[lane];
            if bounds[lane] > scan.bar_for(feature) {
                let keys = || ranks.iter().map(|rank| u32::from(rank.keys[lane]));
                let positions: Vec<u32> = keys().map(|key| key & 0xff).collect();
                let codes: Vec<u32> = keys().map(|key| key >> 8).collect();
                let codes = EntryCodes::Slots { slots: &codes, offset: 0 };
                offer_column(feature, &positions, codes, &gradients[..rows.len()], scan);
            }
        }
        if let Some(others) = &self.others {
            others.offer(&mut others.build(node, Threads::serial())?, scan);
        }
        Ok(())
    }

    #[inline(always)]
    fn sort<S: Simd>(&self, simd: S, rows: &[u32]) -> Vec<Rank> {
        let mut keys: Vec<u16x32<S>> = Vec::with_capacity(rows.len());
        for (position, &row) in (0..).zip(rows) {
            let codes = self.bytes.row_from(row as usize, self.first);
            let (low, high) = u8x32::load_array_ref(simd, codes).widen();
            keys.push(low.combine(high) << 8 | u16x32::splat(simd, position));
        }
        sort_lanes(&mut keys);
        let mut ranks = Vec::with_capacity(keys.len());
        for (rank, &own) in keys.iter().enumerate() {
            let next = *keys.get(rank + 1).unwrap_or(&own);
            let cuts = (own ^ next).simd_gt(0xff).to_bitmask() as u32;
            ranks.push(Rank { keys: own.to_array(), cuts });
        }
        ranks
    }

    /// For each lane, a score that its best split does not exceed. Monotony is left to the scan.
    #[inline(always)]
    fn bounds<S: Simd>(
        &self,
        simd: S,
        ranks: &[Rank],
        gradients: &[Sums; MAX_ROWS],
        scan: &Scan,
    ) -> [f64; WIDTH] {
        let scorer = &scan.query.scorer;
        let mut bounds = [f64::NEG_INFINITY; WIDTH];
        for (block, features) in self.features.chunks(LANES).enumerate() {
            if !features.iter().any(|feature| scan.wants(feature)) {
                continue;
            }
            // Missing rows have the highest code.
            let mut missing = [Sums::ZERO; LANES];
            for ((lane, feature), missing) in (block * LANES..).zip(features).zip(&mut missing) {
                let keys = ranks.iter().rev().map(|rank| usize::from(rank.keys[lane]));
                let n_bins = feature.n_bins();
                keys.take_while(|key| key >> 8 == n_bins)
                    .for_each(|key| *missing += gradients[key & 0xff]);
            }
            let best = match scorer.is_plain(0) {
                true => best_scores::<S, true>(simd, ranks, block, gradients, &missing, scorer),
                false => best_scores::<S, false>(simd, ranks, block, gradients, &missing, scorer),
            };
            for ((lane, feature), best) in (block * LANES..).zip(features).zip(best) {
                if scan.wants(feature) {
                    // A monotone feature's formula rounds differently.
                    let is_monotone = scan.query.params.monotone(feature.index) != 0;
                    bounds[lane] = if is_monotone { best + tolerance(best) } else { best };
                }
            }
        }
        bounds
    }
}

/// The best score of each feature in a block of lanes, with its missing rows on either side.
#[inline(always)]
fn best_scores<S: Simd, const PLAIN: bool>(
    simd: S,
    ranks: &[Rank],
    block: usize,
    gradients: &[Sums; MAX_ROWS],
    missing: &[Sums; LANES],
    scorer: &Scorer,
) -> [f64; LANES] {
    let (missing_g, missing_h) = unzip(simd, missing);
    let any_missing = missing_h.simd_ne(0).any_true();
    let (mut g, mut h) = (i64x8::splat(simd, 0), i64x8::splat(simd, 0));
    let mut best = f64x8::splat(simd, f64::MIN);
    for rank in ranks {
        let keys = &rank.keys.as_chunks::<LANES>().0[block];
        let (row_g, row_h) =
            unzip(simd, &from_fn(|lane| gradients[usize::from(keys[lane] & 0xff)]));
        (g, h) = (g + row_g, h + row_h);
        let mut scores = scorer.splits::<S, PLAIN>(simd, g, h, 0).values(simd);
        if any_missing {
            let left = scorer.splits::<S, PLAIN>(simd, g + missing_g, h + missing_h, 0);
            scores = scores.max(left.values(simd));
        }
        let is_cut = mask64x8::from_bitmask(simd, u64::from(rank.cuts >> (block * LANES) & 0xff));
        best = is_cut.select(best.max(scores), best);
    }
    best.to_array()
}
