//! Finds a node's best split from its sums by bin, one feature after another.

use std::sync::Arc;

use fearless_simd::{f64x8, i64x8, prelude::*};

use super::categorical::LevelOrder;
use super::features::FeatureSet;
use super::gain::{Scorer, tolerance};
use super::split::{Rule, Split};
use crate::data::binned::{Feature, Scale};
use crate::kernels::{Sums, vectorized};
use crate::params::Params;

const LANES: usize = 8;
const CHUNK: usize = 256;

/// What a node's split must satisfy.
pub struct Query<'a> {
    pub params: &'a Params,
    pub scorer: Scorer,
    pub features: FeatureSet,
    /// The merit that a split must exceed.
    pub floor: f64,
    /// See [`super::Gradients::dispersion`].
    pub dispersion: f64,
}

/// One feature's sums in a node.
#[derive(Clone, Copy)]
pub struct Bins<'a> {
    /// The bins of the values that are present, in rising order. Some may be empty.
    pub sums: &'a [Sums],
    /// Their codes, unless those are just their positions.
    pub codes: Option<&'a [u32]>,
    pub missing: Sums,
}

impl<'a> Bins<'a> {
    /// From a sum for each of the feature's codes.
    pub fn of_histogram(feature: &Feature, sums: &'a [Sums]) -> Self {
        let (sums, missing) = sums.split_at(feature.n_bins());
        Self { sums, codes: None, missing: Sums::of(missing) }
    }

    /// From the sums of some rising codes.
    pub fn of_runs(feature: &Feature, codes: &'a [u32], sums: &'a [Sums]) -> Self {
        let has_missing = codes.last().is_some_and(|&code| code as usize == feature.n_bins());
        let (sums, missing) = sums.split_at(sums.len() - usize::from(has_missing));
        Self { sums, codes: Some(codes), missing: Sums::of(missing) }
    }

    pub fn code(&self, position: usize) -> u32 {
        self.codes.map_or(position as u32, |codes| codes[position])
    }
}

/// The search for one node's best split among the features that it is offered.
pub struct Scan<'a> {
    pub query: &'a Query<'a>,
    pub best: Option<Split>,
    /// The last feature's score for a cut after each bin.
    scores: Vec<f64>,
    /// A chunk's running sums of g and of h.
    prefixes: [[i64; CHUNK]; 2],
}

impl<'a> Scan<'a> {
    pub fn new(query: &'a Query<'a>) -> Self {
        Self { query, best: None, scores: Vec::new(), prefixes: [[0; CHUNK]; 2] }
    }

    pub fn wants(&self, feature: &Feature) -> bool {
        self.query.features.contains(feature.index)
    }

    pub fn offer(&mut self, feature: &Arc<Feature>, bins: Bins) {
        let found = match feature.scale {
            Scale::Levels(_) => self.by_levels(feature, bins),
            _ => self.by_threshold(feature, bins),
        };
        if found.is_some() {
            self.best = found;
        }
    }

    fn would_lead(&self, merit: f64, feature: &Feature) -> bool {
        merit > self.query.floor
            && self.best.as_ref().is_none_or(|best| best.loses_to(merit, feature.index))
    }

    fn by_threshold(&mut self, feature: &Arc<Feature>, bins: Bins) -> Option<Split> {
        let (scorer, missing) = (&self.query.scorer, bins.missing);
        let monotone = self.query.params.monotone(feature.index);
        let apart = if missing.is_empty() { f64::NEG_INFINITY } else { scorer.split(missing, 0) };
        let score = self.score_cuts(bins.sums, missing, monotone).max(apart);
        if !self.would_lead(score, feature) {
            return None;
        }
        let tied = score - tolerance(score);
        let (rule, missing_left, left) = if apart >= tied {
            (Rule::MISSING_APART, Some(true), missing)
        } else {
            let last_left = self.first_reaching(tied);
            let (below, above) = bins.sums.split_at(last_left + 1);
            let first_right = last_left + 1 + above.iter().position(|bin| !bin.is_empty())?;
            let (threshold, first_right) =
                feature.scale.threshold(bins.code(last_left), bins.code(first_right));
            let below = Sums::of(below);
            let missing_left =
                (!missing.is_empty()).then(|| scorer.split(below + missing, monotone) >= tied);
            let left = if missing_left == Some(true) { below + missing } else { below };
            (Rule::Below { threshold, first_right }, missing_left, left)
        };
        Some(Split { feature: feature.clone(), rule, missing_left, left, score, merit: score })
    }

    fn by_levels(&mut self, feature: &Arc<Feature>, bins: Bins) -> Option<Split> {
        let order = LevelOrder::new(bins, self.query);
        let score = self.score_cuts(&order.sums, Sums::ZERO, 0);
        if !self.would_lead(score, feature) {
            return None;
        }
        let n_left = self.first_reaching(score - tolerance(score)) + 1;
        let merit = score - (score - self.query.floor) * (1.0 - order.trust(n_left));
        if !self.would_lead(merit, feature) {
            return None;
        }
        let (rule, missing_left) = order.rule(n_left);
        let left = Sums::of(&order.sums[..n_left]);
        Some(Split { feature: feature.clone(), rule, missing_left, left, score, merit })
    }

    fn first_reaching(&self, score: f64) -> usize {
        let reaches =
            |block: &[f64; LANES]| block.iter().fold(false, |any, &found| any | (found >= score));
        let block =
            self.scores.as_chunks().0.iter().position(reaches).expect("the best score is stored");
        block * LANES
            + self.scores[block * LANES..].iter().take_while(|&&found| found < score).count()
    }

    /// Scores a cut after each bin but the last, with `missing` on its better side. Returns the best.
    fn score_cuts(&mut self, bins: &[Sums], missing: Sums, monotone: i8) -> f64 {
        let cuts = &bins[..bins.len().saturating_sub(1)];
        if self.scores.len() < cuts.len() + LANES {
            self.scores.resize((cuts.len() + LANES).next_multiple_of(CHUNK), 0.0);
        }
        vectorized!(simd => match self.query.scorer.is_plain(monotone) {
            true => self.score_cuts_with::<_, true>(simd, cuts, missing, monotone),
            false => self.score_cuts_with::<_, false>(simd, cuts, missing, monotone),
        })
    }

    #[inline(always)]
    fn score_cuts_with<S: Simd, const PLAIN: bool>(
        &mut self,
        simd: S,
        cuts: &[Sums],
        missing: Sums,
        monotone: i8,
    ) -> f64 {
        let scorer = self.query.scorer;
        let [prefix_g, prefix_h] = &mut self.prefixes;
        let mut best = f64x8::splat(simd, f64::NEG_INFINITY);
        let mut running = Sums::ZERO;
        for (bins, scores) in cuts.chunks(CHUNK).zip(self.scores.chunks_mut(CHUNK)) {
            // Lanes past the last cut hold every row, which no split may.
            let n_blocks = bins.len().div_ceil(LANES);
            prefix_h[(n_blocks - 1) * LANES..][..LANES].fill(scorer.total.h);
            for ((&bin, g), h) in bins.iter().zip(prefix_g.iter_mut()).zip(prefix_h.iter_mut()) {
                running += bin;
                (*g, *h) = (running.g, running.h);
            }
            let blocks = prefix_g.chunks_exact(LANES).zip(prefix_h.chunks_exact(LANES));
            for ((g, h), out) in blocks.zip(scores.chunks_exact_mut(LANES)).take(n_blocks) {
                let (g, h) = (i64x8::from_slice(simd, g), i64x8::from_slice(simd, h));
                let mut score = scorer.splits::<S, PLAIN>(simd, g, h, monotone);
                if !missing.is_empty() {
                    score = score.max(scorer.splits::<S, PLAIN>(
                        simd,
                        g + missing.g,
                        h + missing.h,
                        monotone,
                    ));
                }
                score.store_slice(out);
                best = best.max(score);
            }
        }
        best.reduce_max()
    }
}
