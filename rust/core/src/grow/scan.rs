//! Finds a node's best split from its sums by bin, one feature after another.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::categorical::LevelOrder;
use super::contenders::{Contenders, lowest_tie};
use super::cuts::{Cut, Ladder, best_cuts};
use super::features::FeatureSet;
use super::gain::{Scorer, tolerance};
use super::split::{Rule, Split};
use crate::data::binned::{Feature, Scale};
use crate::kernels::Sums;
use crate::kernels::keys::{from_sort_key, sort_key};
use crate::params::Params;

/// What a node's split must satisfy.
pub struct Query<'a> {
    pub params: &'a Params,
    pub scorer: Scorer,
    pub features: FeatureSet,
    pub floor: Floor,
    /// See [`super::Gradients::dispersion`].
    pub dispersion: f64,
}

/// The score that a split must exceed, which each group's scan raises for the others.
///
/// It stays a thousand ties under the best so far, so the order of the scans decides nothing.
pub struct Floor(AtomicU64);

impl Floor {
    pub fn new(score: f64) -> Self {
        Self(AtomicU64::new(sort_key(score)))
    }

    fn get(&self) -> f64 {
        from_sort_key(self.0.load(Ordering::Relaxed))
    }

    fn raise_toward(&self, score: f64) {
        self.0.fetch_max(sort_key(score - 1024.0 * tolerance(score)), Ordering::Relaxed);
    }
}

/// The search for one node's best split among the features that it is offered.
pub struct Scan<'a> {
    pub query: &'a Query<'a>,
    pub best: Contenders<Split>,
}

impl<'a> Scan<'a> {
    pub fn new(query: &'a Query<'a>) -> Self {
        Self { query, best: Contenders::default() }
    }

    pub fn wants(&self, feature: &Feature) -> bool {
        self.query.features.contains(feature.index)
    }

    /// The score that a split on `feature` must exceed to contend.
    pub fn bar_for(&self, feature: &Feature) -> f64 {
        self.best.bar_for(feature.index).max(self.query.floor.get())
    }

    /// Whether the rows without a feature's `common` code are too light for any split on it.
    pub fn is_hopeless(&self, common: Sums) -> bool {
        let Scorer { total, regulariser, .. } = &self.query.scorer;
        ((total.h - common.h) as f64) < regulariser.min_h
    }

    /// Offers a feature by a sum for each of its codes.
    pub fn offer_histogram(&mut self, feature: &Arc<Feature>, sums: &[Sums]) {
        if self.is_hopeless(sums[feature.common as usize]) {
            return;
        }
        let (present, missing) = sums.split_at(feature.n_bins());
        self.offer(feature, present, missing.first().copied().unwrap_or_default());
    }

    pub fn offer(
        &mut self,
        feature: &Arc<Feature>,
        present: &(impl Ladder + ?Sized),
        missing: Sums,
    ) {
        match feature.scale {
            Scale::Levels(_) => self.by_levels(feature, present, missing),
            _ => self.by_threshold(feature, present, missing),
        }
    }

    fn enter(&mut self, split: Split) {
        self.query.floor.raise_toward(split.score);
        self.best.offer(split);
    }

    fn by_threshold(
        &mut self,
        feature: &Arc<Feature>,
        present: &(impl Ladder + ?Sized),
        missing: Sums,
    ) {
        let scorer = &self.query.scorer;
        let monotone = self.query.params.monotone(feature.index);
        let split = |rule, missing_left, left, score| Split {
            feature: feature.clone(),
            rule,
            missing_left,
            left,
            score,
        };
        // Missing against present has the lowest threshold, so it goes first.
        let apart = (!missing.is_empty()).then(|| scorer.split(missing, 0));
        if let Some(score) = apart.filter(|&score| score > self.bar_for(feature)) {
            self.enter(split(Rule::MISSING_APART, Some(true), missing, score));
        }
        let cuts = best_cuts(present, scorer, missing, monotone, self.bar_for(feature));
        for Cut { position, below, score } in cuts {
            let mut above = (position + 1..present.len()).map(|position| present.rung(position));
            // With no present row on one side, a cut is the split above once more.
            let next = above.find(|(_, sums)| !sums.is_empty()).filter(|_| !below.is_empty());
            let Some((next_code, _)) = next else { continue };
            let (threshold, first_right) =
                feature.scale.threshold(present.rung(position).0, next_code);
            let missing_left = (!missing.is_empty())
                .then(|| scorer.split(below + missing, monotone) >= lowest_tie(score));
            let left = if missing_left == Some(true) { below + missing } else { below };
            self.enter(split(Rule::Below { threshold, first_right }, missing_left, left, score));
        }
    }

    fn by_levels(
        &mut self,
        feature: &Arc<Feature>,
        present: &(impl Ladder + ?Sized),
        missing: Sums,
    ) {
        let bar = self.bar_for(feature);
        let Some(order) = LevelOrder::new(present, missing, self.query, bar) else { return };
        let cuts = best_cuts(&order.sums[..], &self.query.scorer, Sums::ZERO, 0, bar);
        for Cut { position, below, score } in cuts {
            let (rule, missing_left) = order.rule(position);
            self.enter(Split { feature: feature.clone(), rule, missing_left, left: below, score });
        }
    }
}
