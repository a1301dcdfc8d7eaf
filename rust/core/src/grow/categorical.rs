//! Orders a node's levels, so that a categorical split is a cut in that order.

use super::scan::{Bins, Query};
use super::split::Rule;
use crate::kernels::Sums;

const MISSING: u32 = u32::MAX;

fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
}
static KNOBS: std::sync::LazyLock<[f64; 4]> = std::sync::LazyLock::new(|| {
    [knob("K0", 0.0), knob("K1", 0.0), knob("K2", 0.0), knob("K3", 0.0)]
});

/// A node's levels, with the missing rows as one more, from the lowest gradient to the highest.
pub struct LevelOrder {
    codes: Vec<u32>,
    pub sums: Vec<Sums>,
    /// The score that the best cut would gain from noise alone, having chosen its own order.
    pub optimism: f64,
}

impl LevelOrder {
    pub fn new(bins: Bins, query: &Query) -> Self {
        let present = bins.sums.iter().enumerate().map(|(at, &sums)| (bins.code(at), sums));
        let levels = present.chain([(MISSING, bins.missing)]).filter(|(_, sums)| !sums.is_empty());
        let total = query.scorer.total;
        let mean = total.g as f64 / total.h as f64;
        let smoothing = query.scorer.regulariser.lambda * KNOBS[0];
        let effect = |sums: Sums| {
            ((sums.g as f64 - mean * sums.h as f64) / (sums.h as f64 + smoothing)) as f32
        };
        let mut levels: Vec<_> = levels.map(|(code, sums)| (effect(sums), code, sums)).collect();
        let roots: f64 = levels.iter().map(|level| (level.2.h as f64).sqrt()).sum();
        let optimism = KNOBS[1]
            * query.dispersion
            * std::f64::consts::FRAC_2_PI
            * (roots * roots / total.h as f64 - 2.0).max(0.0);
        levels.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let (codes, sums) = levels.into_iter().map(|(_, code, sums)| (code, sums)).unzip();
        Self { codes, sums, optimism }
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
