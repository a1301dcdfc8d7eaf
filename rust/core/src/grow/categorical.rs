//! Orders a node's levels, so that a categorical split is a cut in that order.
//!
//! With many levels, the best division of noise alone has a large gain. So each level's effect is
//! shrunk toward the node's mean by as much as the spread of the effects shows to be noise
//! (empirical Bayes), and a split competes with only the part of its gain that should hold up.

use super::cuts::Ladder;
use super::scan::Query;
use super::split::Rule;
use crate::kernels::Sums;

const MISSING: u32 = u32::MAX;
/// This few levels have about as few divisions as a number has thresholds, and are not shrunk.
const FEW_LEVELS: usize = 8;
/// Smoothing stops at this many times the node's hessian, so that some order always remains.
const MOST_SMOOTHING: f64 = 1000.0;

/// A node's levels, with the missing rows as one more, from the lowest effect to the highest.
pub struct LevelOrder {
    codes: Vec<u32>,
    pub sums: Vec<Sums>,
    effects: Effects,
}

#[derive(Clone, Copy)]
struct Effects {
    /// The node's G / H.
    mean: f64,
    /// Σ excess² / h: what parting all the levels would add to the score, with no penalty.
    between: f64,
    /// The hessian at which half of a level's observed effect is believed.
    smoothing: f64,
}

impl Effects {
    /// By the method of moments: Σ excess² / h = (levels − 1) noise + spread (H − Σ h² / H).
    fn estimate(levels: &[Sums], total: Sums, noise: f64) -> Self {
        let node_h = total.h as f64;
        let mut effects = Self { mean: total.g as f64 / node_h, between: 0.0, smoothing: 0.0 };
        let (mut between, mut reach) = (0.0, 0.0);
        for &level in levels {
            between += effects.excess(level).powi(2) / level.h as f64;
            reach += level.h as f64 * (total.h - level.h) as f64;
        }
        effects.between = between;
        if levels.len() > FEW_LEVELS {
            let spread = (between - (levels.len() - 1) as f64 * noise).max(0.0) * node_h / reach;
            effects.smoothing = (noise / spread).min(MOST_SMOOTHING * node_h);
        }
        effects
    }

    /// How far a level's G is from what the node's mean would give it.
    fn excess(self, level: Sums) -> f64 {
        level.g as f64 - self.mean * level.h as f64
    }

    fn shrunk(self, level: Sums) -> f64 {
        self.excess(level) / (level.h as f64 + self.smoothing)
    }
}

impl LevelOrder {
    /// `None` if no division of the levels could score above `bar`.
    pub fn new(
        present: &(impl Ladder + ?Sized),
        missing: Sums,
        query: &Query,
        bar: f64,
    ) -> Option<Self> {
        let rungs = (0..present.len()).map(|position| present.rung(position));
        let mut codes = Vec::with_capacity(present.len() + 1);
        let mut sums = Vec::<Sums>::with_capacity(present.len() + 1);
        for (code, rung) in rungs.chain([(MISSING, missing)]).filter(|(_, rung)| !rung.is_empty()) {
            match sums.last_mut() {
                Some(level) if codes.last() == Some(&code) => *level += rung,
                _ => {
                    codes.push(code);
                    sums.push(rung);
                }
            }
        }
        let total = query.scorer.total;
        let effects = Effects::estimate(&sums, total, query.dispersion);
        let best_possible = effects.mean * total.g as f64 + effects.between;
        if best_possible * (1.0 + 1e-9) < bar {
            return None;
        }
        // An effect's leading bits, then the position: effects equal but for rounding keep their order.
        let key = |(at, &level): (usize, &Sums)| {
            let bits = crate::data::quantile::sort_key(effects.shrunk(level));
            (bits + (1 << 31)) >> 32 << 32 | at as u64
        };
        let mut keys: Vec<u64> = sums.iter().enumerate().map(key).collect();
        keys.sort_unstable();
        let order = || keys.iter().map(|&key| key as u32 as usize);
        Some(Self {
            codes: order().map(|at| codes[at]).collect(),
            sums: order().map(|at| sums[at]).collect(),
            effects,
        })
    }

    /// The share of its gain that a cut after `n_left` levels competes with: the square of the
    /// share of the gap between its sides that is left after shrinking.
    pub fn trust(&self, n_left: usize) -> f64 {
        if self.effects.smoothing == 0.0 {
            return 1.0;
        }
        let means = |levels: &[Sums]| {
            let side = Sums::of(levels);
            let shrunk: f64 =
                levels.iter().map(|&level| self.effects.shrunk(level) * level.h as f64).sum();
            (shrunk / side.h as f64, self.effects.excess(side) / side.h as f64)
        };
        let (left, right) = (means(&self.sums[..n_left]), means(&self.sums[n_left..]));
        ((left.0 - right.0) / (left.1 - right.1)).clamp(0.0, 1.0).powi(2)
    }

    /// The rule that sends the first `n_left` levels left, and the side of any missing rows.
    pub fn rule(&self, n_left: usize) -> (Rule, Option<bool>) {
        let missing_left =
            self.codes.iter().position(|&code| code == MISSING).map(|at| at < n_left);
        let sorted = |codes: &[u32]| {
            let mut codes: Vec<u32> =
                codes.iter().copied().filter(|&code| code != MISSING).collect();
            codes.sort_unstable();
            codes
        };
        let (left, right) = (sorted(&self.codes[..n_left]), sorted(&self.codes[n_left..]));
        (Rule::Levels { left, right }, missing_left)
    }
}
