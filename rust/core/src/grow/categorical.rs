//! Orders a node's levels, so that a categorical split is a cut in that order.
//!
//! With many levels, the best division of noise alone has a large gain. So each level's effect is
//! shrunk toward the node's mean by as much as the spread of the effects shows to be noise
//! (empirical Bayes), and the levels that are mostly noise are pooled, to take one side together.

use std::hint::select_unpredictable;

use super::cuts::Ladder;
use super::scan::Query;
use super::split::Rule;
use crate::kernels::Sums;
use crate::kernels::keys::sort_key;

const MISSING: u32 = u32::MAX;
/// This few levels have about as few divisions as a number has thresholds, and are not shrunk.
const FEW_LEVELS: usize = 8;
/// Smoothing stops at this many times the node's hessian, so that some order always remains.
const MOST_SMOOTHING: f64 = 1000.0;
/// A level is pooled if its hessian is under this share of the smoothing…
const POOLED_BELOW: f64 = 1.0 / 3.0;
/// …unless it is of at least average size, and this many deviations from the node's mean.
const OUTSTANDING: f64 = 5.0;

/// A node's levels, with the missing rows as one more, from the lowest effect to the highest.
pub struct LevelOrder {
    /// The sums of each level that stands alone, and of the pool.
    pub sums: Vec<Sums>,
    /// Each level's code, rising, and its unit. Any number past the last unit stands for the pool.
    codes: Vec<u32>,
    unit_of: Vec<u32>,
    /// Each unit's position in `sums`.
    place_of: Vec<usize>,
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
        let (codes, sums) = levels(present, missing);
        let total = query.scorer.total;
        let effects = Effects::estimate(&sums, total, query.dispersion);
        let best_possible = effects.mean * total.g as f64 + effects.between;
        if best_possible * (1.0 + 1e-9) < bar {
            return None;
        }

        let (average_h, noise) = (total.h as f64 / sums.len() as f64, query.dispersion);
        let stands_alone = |level: Sums| {
            let h = level.h as f64;
            let is_outstanding =
                effects.excess(level).powi(2) > OUTSTANDING * OUTSTANDING * noise * h;
            (h >= POOLED_BELOW * effects.smoothing) | ((h >= average_h) & is_outstanding)
        };
        // The pool is one more unit, the last. No processor could guess which levels join it.
        let (mut units, mut n_alone) = (vec![Sums::ZERO; sums.len() + 1], 0);
        let unit_of = |&level: &Sums| {
            let (is_alone, unit) = (stands_alone(level), n_alone as u32);
            units[n_alone] = level;
            n_alone += usize::from(is_alone);
            select_unpredictable(is_alone, unit, u32::MAX)
        };
        let unit_of: Vec<u32> = sums.iter().map(unit_of).collect();
        units.truncate(n_alone);
        let pool = Sums::of(&sums) - Sums::of(&units);
        units.extend((!pool.is_empty()).then_some(pool));

        // An effect's leading bits, then the unit: effects equal but for rounding keep their order.
        let key = |(unit, &sums): (usize, &Sums)| {
            (sort_key(effects.shrunk(sums)) + (1 << 31)) >> 32 << 32 | unit as u64
        };
        let mut keys: Vec<u64> = units.iter().enumerate().map(key).collect();
        keys.sort_unstable();
        let order = || keys.iter().map(|&key| key as u32 as usize);
        let mut place_of = vec![0; units.len()];
        order().enumerate().for_each(|(place, unit)| place_of[unit] = place);
        Some(Self { sums: order().map(|unit| units[unit]).collect(), codes, unit_of, place_of })
    }

    /// The rule that sends the levels up to `last_left` left, and the side of any missing rows.
    pub fn rule(&self, last_left: usize) -> (Rule, Option<bool>) {
        let (mut left, mut right, mut missing_left) = (Vec::new(), Vec::new(), None);
        for (&code, &unit) in self.codes.iter().zip(&self.unit_of) {
            let place = self.place_of[(unit as usize).min(self.sums.len() - 1)];
            match (code, place <= last_left) {
                (MISSING, is_left) => missing_left = Some(is_left),
                (_, true) => left.push(code),
                (_, false) => right.push(code),
            }
        }
        (Rule::Levels { left, right }, missing_left)
    }
}

/// The code and the sums of each level that has rows. A sorted ladder has a rung for each row.
fn levels(present: &(impl Ladder + ?Sized), missing: Sums) -> (Vec<u32>, Vec<Sums>) {
    let (mut codes, mut sums) = (vec![0; present.len() + 1], vec![Sums::ZERO; present.len() + 1]);
    let (mut count, mut level) = (0, Sums::ZERO);
    // Without branches, since empty levels come at random.
    for position in 0..present.len() {
        let (code, rung) = present.rung(position);
        let is_last = position + 1 == present.len() || present.rung(position + 1).0 != code;
        level += rung;
        (codes[count], sums[count]) = (code, level);
        count += usize::from(is_last & !level.is_empty());
        level = select_unpredictable(is_last, Sums::ZERO, level);
    }
    (codes[count], sums[count]) = (MISSING, missing);
    count += usize::from(!missing.is_empty());
    codes.truncate(count);
    sums.truncate(count);
    (codes, sums)
}
