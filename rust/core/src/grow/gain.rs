//! The value of a leaf and the gain of a split, in a tree's fixed-point units.
//!
//! A leaf with sums G and H takes the step w = −T(G) / (H + λ) within its bounds, where T shrinks
//! G toward 0 by α. Its score is twice the loss saved, −(2 G w + (H + λ) w² + 2 α |w|), which is
//! G² / (H + λ) where nothing binds. A split gains half of its children's scores less its own.

use fearless_simd::{f64x8, i64x8, mask64x8, prelude::*};

use super::Gradients;
use crate::kernels::{Sums, vectorized};
use crate::params::Params;

/// Scores that differ by less than this share are equal but for rounding.
const TIE: f64 = 1.0 / (1u64 << 40) as f64;
/// A gradient sum under this many fixed-point steps is below float64's grain for the whole sum.
const NOISE_STEPS: f64 = 1024.0;

/// The range of a leaf's step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
}

impl Bounds {
    pub const FREE: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn clamp(self, step: f64) -> f64 {
        step.max(self.low).min(self.high)
    }

    /// The children's bounds, which meet between their steps if the split has a direction.
    pub fn divide(self, monotone: i8, steps: [f64; 2]) -> [Self; 2] {
        let middle = self.clamp(steps[0].midpoint(steps[1]));
        let (below, above) = (Self { high: middle, ..self }, Self { low: middle, ..self });
        match monotone {
            0 => [self, self],
            1.. => [below, above],
            _ => [above, below],
        }
    }
}

/// The penalties and limits of one tree.
#[derive(Clone, Copy)]
pub struct Regulariser {
    pub lambda: f64,
    alpha: f64,
    /// The least hessian of a child, which also keeps it from being empty.
    pub min_h: f64,
    g_unit: f64,
    h_unit: f64,
}

impl Regulariser {
    pub fn new(params: &Params, gradients: &Gradients) -> Self {
        // Past this, a penalty stops every split just the same, and products could overflow.
        const OVERWHELMING: f64 = 1e100;
        const WEIGHT_SLACK: f64 = 1.0 - 1e-9;
        let (g_unit, h_unit) = (gradients.g_unit, gradients.h_unit);
        Self {
            lambda: (params.reg_lambda / h_unit).min(OVERWHELMING),
            alpha: (params.reg_alpha / g_unit).min(OVERWHELMING),
            min_h: (params.min_child_weight / h_unit * WEIGHT_SLACK).max(1.0),
            g_unit,
            h_unit,
        }
    }

    /// The bounds of a root whose step may not exceed `cap`, in raw-score units.
    pub fn capped(&self, cap: Option<f64>) -> Bounds {
        let high = cap.map_or(f64::INFINITY, |cap| cap / self.g_unit * self.h_unit);
        Bounds { low: -high, high }
    }

    pub fn real_step(&self, step: f64) -> f64 {
        step * self.g_unit / self.h_unit
    }

    pub fn real_gain(&self, gain: f64) -> f64 {
        self.real_step(gain) * self.g_unit
    }

    pub fn real_cover(&self, sums: Sums) -> f64 {
        sums.h as f64 * self.h_unit
    }

    /// One leaf's step and score.
    pub fn leaf(&self, sums: Sums, bounds: Bounds) -> (f64, f64) {
        vectorized!(simd => {
            let (g, h) = (f64x8::splat(simd, sums.g as f64), f64x8::splat(simd, sums.h.max(1) as f64));
            let (step, score) = self.leaves(simd, g, h, bounds);
            (step[0], score[0])
        })
    }

    #[inline(always)]
    fn leaves<S: Simd>(
        &self,
        simd: S,
        g: f64x8<S>,
        h: f64x8<S>,
        bounds: Bounds,
    ) -> (f64x8<S>, f64x8<S>) {
        let h = h + self.lambda;
        let pull = g.max(-self.alpha).min(self.alpha) - g;
        let step = (pull / h).max(bounds.low).min(bounds.high);
        let penalty = step.abs() * f64x8::splat(simd, self.alpha);
        (step, -((g * step + penalty) * 2.0 + h * step * step))
    }
}

/// Scores the ways to divide one node.
#[derive(Clone, Copy)]
pub struct Scorer {
    pub regulariser: Regulariser,
    pub total: Sums,
    pub bounds: Bounds,
}

impl Scorer {
    /// Whether scores are just G² / (H + λ).
    pub fn is_plain(&self, monotone: i8) -> bool {
        monotone == 0 && self.regulariser.alpha == 0.0 && self.bounds == Bounds::FREE
    }

    /// What a split's score must exceed to be more than the node's own score and rounding.
    pub fn floor(&self) -> f64 {
        let score = self.regulariser.leaf(self.total, self.bounds).1;
        let noise = NOISE_STEPS * NOISE_STEPS / (self.total.h as f64 + self.regulariser.lambda);
        score + tolerance(score) + noise
    }

    /// The children's total scores for eight left sides.
    #[inline(always)]
    pub fn splits<S: Simd, const PLAIN: bool>(
        &self,
        simd: S,
        g: i64x8<S>,
        h: i64x8<S>,
        monotone: i8,
    ) -> Scores<S> {
        let rules = &self.regulariser;
        let (left_g, left_h): (f64x8<S>, f64x8<S>) = (g.to_float(), h.to_float());
        let right_g: f64x8<S> = (i64x8::splat(simd, self.total.g) - g).to_float();
        let right_h: f64x8<S> = (i64x8::splat(simd, self.total.h) - h).to_float();
        let mut allowed = left_h.min(right_h).simd_ge(rules.min_h);
        let (numerator, denominator) = if PLAIN {
            let (left_h, right_h) = (left_h + rules.lambda, right_h + rules.lambda);
            (left_g * left_g * right_h + right_g * right_g * left_h, left_h * right_h)
        } else {
            let (left_step, left) = rules.leaves(simd, left_g, left_h, self.bounds);
            let (right_step, right) = rules.leaves(simd, right_g, right_h, self.bounds);
            allowed &= ((right_step - left_step) * f64::from(monotone)).simd_ge(0.0);
            (left + right, f64x8::splat(simd, 1.0))
        };
        Scores { numerator, denominator, allowed }
    }

    /// [`Self::splits`] for one left side.
    pub fn split(&self, left: Sums, monotone: i8) -> f64 {
        vectorized!(simd => {
            let (g, h) = (i64x8::splat(simd, left.g), i64x8::splat(simd, left.h));
            match self.is_plain(monotone) {
                true => self.splits::<_, true>(simd, g, h, monotone).values(simd)[0],
                false => self.splits::<_, false>(simd, g, h, monotone).values(simd)[0],
            }
        })
    }
}

/// Eight splits' scores as fractions, since most can be dismissed without a division.
#[derive(Clone, Copy)]
pub struct Scores<S: Simd> {
    numerator: f64x8<S>,
    denominator: f64x8<S>,
    allowed: mask64x8<S>,
}

impl<S: Simd> Scores<S> {
    #[inline(always)]
    pub fn any_above(self, bar: f64) -> bool {
        (self.allowed & self.numerator.simd_gt(self.denominator * bar)).any_true()
    }

    /// The scores, with −∞ where the split is not allowed.
    #[inline(always)]
    pub fn values(self, simd: S) -> f64x8<S> {
        self.allowed
            .select(self.numerator / self.denominator, f64x8::splat(simd, f64::NEG_INFINITY))
    }
}

/// How far from `score` another score may be and still tie with it.
#[inline(always)]
pub fn tolerance(score: f64) -> f64 {
    score.abs() * TIE
}
