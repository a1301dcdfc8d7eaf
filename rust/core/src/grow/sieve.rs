//! Dismisses most blocks of cuts in single precision, where vectors are too narrow to score eight
//! cuts at once. It errs only on the side of letting a block through, so it changes no split.
//!
//! Sums are cut down to their high 32 bits. A side's sum comes from up to three of those, and is
//! within `SLACK` of the truth. The score is bounded with |G| + `SLACK` and H − `SLACK`.

use fearless_simd::{f32x8, i32x4, i32x8, i64x2, prelude::*};

use super::cuts::LANES;
use super::gain::Scorer;
use crate::kernels::Sums;

const UNIT: f64 = (1u64 << 32) as f64;
const SLACK: i32 = 2;
/// Twice what the roundings of a score in single precision can come to.
const ROUNDING: f64 = 1.0 / (1 << 19) as f64;

/// For scores that are just G² / (H + λ).
pub struct Sieve<S: Simd> {
    simd: S,
    /// The sums of the rungs so far, exactly.
    below: i64x2<S>,
    total: [i32; 2],
    missing: Option<[i32; 2]>,
    lambda: f32,
    min_h: f32,
    bar: f32,
}

impl<S: Simd> Sieve<S> {
    #[inline(always)]
    pub fn new(simd: S, scorer: &Scorer, missing: Sums, bar: f64) -> Self {
        let high_words = |Sums { g, h }| [(g >> 32) as i32, (h >> 32) as i32];
        // A lower penalty only loosens the bound, and keeps the products finite.
        let penalty = |value: f64| (value / UNIT).min(UNIT) as f32;
        let mut sieve = Self {
            simd,
            below: i64x2::splat(simd, 0),
            total: high_words(scorer.total),
            missing: (!missing.is_empty()).then(|| high_words(missing)),
            lambda: penalty(scorer.regulariser.lambda),
            min_h: penalty(scorer.regulariser.min_h),
            bar: 0.0,
        };
        sieve.set_bar(bar);
        sieve
    }

    #[inline(always)]
    pub fn set_bar(&mut self, bar: f64) {
        self.bar = (bar * ((1.0 - ROUNDING) / UNIT)) as f32;
    }

    /// Adds a block of rungs. Returns the sums before it, unless none of its cuts can pass the bar.
    #[inline(always)]
    pub fn push(&mut self, block: &[Sums; LANES]) -> Option<Sums> {
        let (simd, before) = (self.simd, self.below);
        let mut pairs = [i32x4::splat(simd, 0); LANES / 2];
        for (pair, rungs) in pairs.iter_mut().zip(block.as_chunks::<2>().0) {
            let first = self.below + i64x2::load_array(simd, bytemuck::cast(rungs[0]));
            self.below = first + i64x2::load_array(simd, bytemuck::cast(rungs[1]));
            *pair = first.bitcast::<i32x4<S>>().unzip_high(self.below.bitcast::<i32x4<S>>());
        }
        let ((g, h), (next_g, next_h)) =
            (pairs[0].deinterleave(pairs[1]), pairs[2].deinterleave(pairs[3]));
        let (g, h) = (g.combine(next_g), h.combine(next_h));
        let may_pass = match self.missing {
            None => self.any_above(g, h),
            Some([more_g, more_h]) => self.any_above(g, h) | self.any_above(g + more_g, h + more_h),
        };
        may_pass.then(|| bytemuck::cast(before.to_array()))
    }

    #[inline(always)]
    fn any_above(&self, g: i32x8<S>, h: i32x8<S>) -> bool {
        let [total_g, total_h] = self.total;
        let (left, left_h) = self.side(g, h);
        let (right, right_h) = self.side(g - total_g, i32x8::splat(self.simd, total_h - SLACK) - h);
        (left * right_h + right * left_h).simd_gt(left_h * right_h * self.bar).any_true()
    }

    /// At least G², and at most H + λ if the side is heavy enough. `h` must not be above H.
    #[inline(always)]
    fn side(&self, g: i32x8<S>, h: i32x8<S>) -> (f32x8<S>, f32x8<S>) {
        let (g, h): (f32x8<S>, f32x8<S>) = ((g.abs() + SLACK).to_float(), h.to_float());
        (g * g, h.max(self.min_h) + self.lambda)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::Gradients;
    use super::super::gain::{Bounds, Regulariser};
    use super::*;
    use crate::kernels::vectorized;
    use crate::params::Params;

    fn scorer(total: Sums, reg_lambda: f64, min_child_weight: f64) -> Scorer {
        let params = Params { reg_lambda, min_child_weight, ..Params::default() };
        let gradients = Gradients {
            rows: &[],
            total,
            n_sampled: 0,
            even_h: None,
            g_unit: 1.0,
            h_unit: 1.0,
            divisor: 1.0,
            is_flat: false,
            dispersion: 1.0,
        };
        Scorer { regulariser: Regulariser::new(&params, &gradients), total, bounds: Bounds::FREE }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

        /// Whatever the size of the sums, from far under a unit of the sieve to the largest.
        #[test]
        fn a_cut_just_above_the_bar_gets_through(
            cells in prop::collection::vec((-1.0..1.0f64, 0.0..1.0f64), 3..40),
            (g_bits, h_bits) in (20..56, 20..56),
            mean in prop::sample::select(vec![0.0, 1.0]),
            has_missing: bool,
            lambda in prop::sample::select(vec![0.0, 1.0, 1e30]),
            min_h in prop::sample::select(vec![0.0, 1.0]),
        ) {
            let whole = |value, bits| libm::ldexp(value, bits) as i64;
            let rung = |&(g, h)| Sums { g: whole(g + mean, g_bits), h: whole(h, h_bits) + 1 };
            let all: Vec<Sums> = cells.iter().map(rung).collect();
            let (missing, rungs) = all.split_at(usize::from(has_missing));
            let missing = Sums::of(missing);
            let scorer = scorer(Sums::of(&all), libm::ldexp(lambda, h_bits), libm::ldexp(min_h, h_bits));
            let score_at = |position: usize| {
                let below = Sums::of(&rungs[..=position]);
                scorer.split(below, 0).max(scorer.split(below + missing, 0))
            };
            let best = (0..rungs.len()).max_by(|&a, &b| score_at(a).total_cmp(&score_at(b))).unwrap();
            let mut blocks = vec![[Sums::ZERO; LANES]; best / LANES + 1];
            blocks.as_flattened_mut().iter_mut().zip(rungs).for_each(|(cell, &rung)| *cell = rung);
            let last_verdict = |bar: f64| vectorized!(simd => {
                let mut sieve = Sieve::new(simd, &scorer, missing, bar);
                blocks.iter().map(|block| sieve.push(block)).fold(None, |_, verdict| verdict)
            });
            if score_at(best) > 0.0 {
                let before = Sums::of(&rungs[..best / LANES * LANES]);
                prop_assert_eq!(last_verdict(score_at(best).next_down()), Some(before));
                prop_assert_eq!(last_verdict(1e300), None);
            }
        }
    }
}
