//! Elementary functions that vectorise, and give the same bits on every instruction set.

/// Adding this rounds a small float to an integer, which lands in the low bits of the sum.
pub(super) const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
const LN2_HIGH: f64 = 6.931_471_803_691_238e-1;
const LN2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// The nearest whole number, for |x| < 2^51.
#[inline(always)]
pub fn round(x: f64) -> f64 {
    (x + ROUNDER) - ROUNDER
}

/// k and r, such that x = k ln 2 + r with |r| <= ln 2 / 2.
#[inline(always)]
fn reduce(x: f64) -> (f64, f64) {
    let k = round(x * std::f64::consts::LOG2_E);
    (k, (x - k * LN2_HIGH) - k * LN2_LOW)
}

/// e^x, within 2 units in the last place. Saved models' predictions depend on its every bit.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    // For such an r, 13 Taylor terms are enough.
    let (k, r) = reduce(x.clamp(-746.0, 710.0));
    let (r2, r4) = (r * r, (r * r) * (r * r));
    let low = (1.0 / 2.0 + r * (1.0 / 6.0)) + r2 * (1.0 / 24.0 + r * (1.0 / 120.0));
    let middle = (1.0 / 720.0 + r * (1.0 / 5040.0)) + r2 * (1.0 / 40_320.0 + r * (1.0 / 362_880.0));
    let high = (1.0 / 3_628_800.0 + r * (1.0 / 39_916_800.0))
        + r2 * (1.0 / 479_001_600.0 + r * (1.0 / 6_227_020_800.0));
    let series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
    // 2^k comes in two factors, so that overflow and underflow round as they should.
    let half = round(k * 0.5);
    series * power_of_two(half) * power_of_two(k - half)
}

/// 2^k, for a whole k from −1022 to 1023, and 0 for −1023.
#[inline(always)]
pub fn power_of_two(k: f64) -> f64 {
    f64::from_bits((k + (ROUNDER + 1023.0)).to_bits() << 52)
}

/// ln x, within 2 units in the last place.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x = 2^k m with √½ <= m < √2, and ln m = 2 atanh(s) for s = (m − 1) / (m + 1).
    const LOWEST: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    let (normal, bias) =
        if x < f64::MIN_POSITIVE { (x * (1u64 << 54) as f64, 1077.0) } else { (x, 1023.0) };
    let shifted = normal.to_bits().wrapping_add(1f64.to_bits() - LOWEST);
    let k = f64::from_bits(ROUNDER.to_bits() | shifted >> 52) - ROUNDER - bias;
    let f = f64::from_bits((shifted & ((1 << 52) - 1)) + LOWEST) - 1.0;
    let s = f / (2.0 + f);
    let z = s * s;
    let (z2, z4) = (z * z, (z * z) * (z * z));
    let low = (2.0 / 3.0 + z * (2.0 / 5.0)) + z2 * (2.0 / 7.0 + z * (2.0 / 9.0));
    let middle = (2.0 / 11.0 + z * (2.0 / 13.0)) + z2 * (2.0 / 15.0 + z * (2.0 / 17.0));
    let series = z * (low + z4 * (middle + z4 * (2.0 / 19.0 + z * (2.0 / 21.0))));
    // 2 s = f − s f, which keeps the rounding of s out of the leading term.
    let value = k * LN2_HIGH + (f - (s * (f - series) - k * LN2_LOW));
    let at_or_below_zero = if x == 0.0 { f64::NEG_INFINITY } else { f64::NAN };
    let above_zero = if x < f64::INFINITY { value } else { x };
    if x > 0.0 { above_zero } else { at_or_below_zero }
}

/// ln(1 + x) for finite x > −1, to full relative precision near 0.
#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    ln(sum) + (x - (sum - 1.0)) / sum
}

/// ln(1 + e^x)
#[inline(always)]
pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + ln_1p(exp(-x.abs()))
}

/// p = 1 / (1 + e^-x) and 1 - p, each to full relative precision, or 0 under 2e-308.
#[inline(always)]
pub fn sigmoid_pair(x: f64) -> (f64, f64) {
    const LEAST: f64 = -709.0;
    let exponent = -x.abs();
    let (k, r) = reduce(if exponent < LEAST { LEAST } else { exponent });
    // Padé: e^r = (even + odd) / (even − odd) within 2e-19. The sigmoid's one division serves it too.
    let r2 = r * r;
    let even = 665_280.0 + r2 * (75_600.0 + r2 * (840.0 + r2));
    let odd = r * (332_640.0 + r2 * (10_080.0 + r2 * 42.0));
    let numerator = (even + odd) * power_of_two(k);
    let small = numerator / (numerator + (even - odd));
    if x >= 0.0 { (1.0 - small, small) } else { (small, 1.0 - small) }
}

/// An integer within a half of `x`, for |x| < 2^62. Unlike `as i64`, this vectorises everywhere.
#[inline(always)]
pub fn round_to_i64(x: f64) -> i64 {
    // This rounds to a multiple of 2^32. Its own low bits cancel the high ones of `ROUNDER`.
    const COARSE_ROUNDER: f64 = f64::from_bits(
        (ROUNDER * (1u64 << 32) as f64).to_bits() + (ROUNDER.to_bits().wrapping_neg() >> 32),
    );
    let high = x + COARSE_ROUNDER;
    let low = (x - (high - COARSE_ROUNDER)) + ROUNDER;
    (high.to_bits() << 32).wrapping_add(low.to_bits()) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_matches_the_standard_library() {
        for step in -70_000..70_000 {
            let x = f64::from(step) * 0.010_123;
            assert!((exp(x) / x.exp() - 1.0).abs() < 5e-16, "{x}");
        }
        assert_eq!([exp(0.0), exp(-1e9), exp(1e9)], [1.0, 0.0, f64::INFINITY]);
        assert!(exp(f64::NAN).is_nan());
    }

    #[test]
    fn both_sigmoids_keep_their_relative_precision() {
        for step in -70_000..70_000 {
            let x = f64::from(step) * 0.010_003;
            let (p, q) = sigmoid_pair(x);
            assert!((p * (1.0 + (-x).exp()) - 1.0).abs() < 7e-16, "{x}");
            assert!((q * (1.0 + x.exp()) - 1.0).abs() < 7e-16, "{x}");
        }
        let edges = [f64::NEG_INFINITY, -709.0, 0.0, 1e9].map(sigmoid_pair);
        assert_eq!(edges, [(0.0, 1.0), (0.0, 1.0), (0.5, 0.5), (1.0, 0.0)]);
        assert!(sigmoid_pair(f64::NAN).0.is_nan());
    }

    #[test]
    fn logs_match_the_standard_library() {
        for step in (-74_000..70_000).filter(|&step| step != 0) {
            let x = (f64::from(step) * 0.010_023).exp();
            for x in [x, 1.0 + f64::from(step) * 1e-5] {
                assert!((ln(x) / x.ln() - 1.0).abs() < 5e-16, "{x}");
            }
            assert!((ln_1p(x) / x.ln_1p() - 1.0).abs() < 7e-16, "{x}");
        }
        assert_eq!([ln(1.0), ln(0.0), ln(f64::INFINITY)], [0.0, f64::NEG_INFINITY, f64::INFINITY]);
        assert!(ln(-1.0).is_nan() && ln(f64::NAN).is_nan());
    }

    #[test]
    fn rounding_matches_the_standard_library() {
        for power in 0..150 {
            for x in [1.33f64.powi(power), -1.33f64.powi(power)] {
                assert_eq!(round_to_i64(x), x.round_ties_even() as i64);
            }
        }
    }
}
