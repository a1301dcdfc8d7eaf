//! Float sums that do not depend on the order or the grouping of their terms.

use std::iter::Sum;
use std::ops::Add;

use bytemuck::{Pod, Zeroable};

use super::math::{ROUNDER, power_of_two};
use super::vectorized;

const SLICE_BITS: i64 = 40;
/// Slice number `n` counts units of 2^(40 n + this).
const LOWEST_EXPONENT: i64 = -1000;
const TILE: usize = 1024;
const SMALL_TILE: usize = 256;

/// Terms are cut into slices at fixed binary places. The sum keeps the highest slice that any term
/// reaches and the two below it, which is at least 80 bits of the largest term.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ExactSum {
    slices: [i128; 3],
    /// The number of `slices[0]`.
    top: i64,
    /// The sum of the terms that are not finite.
    beyond: f64,
}

impl ExactSum {
    pub fn of(terms: &[f64]) -> Self {
        terms.chunks(TILE).map(|tile| vectorized!(Self::of_tile(tile))).sum()
    }

    /// A sum over `items` for each of their `terms`.
    #[inline]
    pub fn over<T, const N: usize>(items: &[T], terms: impl Fn(&T) -> [f64; N]) -> [Self; N] {
        let (mut sums, mut columns) = ([Self::default(); N], [[0.0; SMALL_TILE]; N]);
        for tile in items.chunks(SMALL_TILE) {
            for (at, item) in (0..SMALL_TILE).zip(tile) {
                columns.iter_mut().zip(terms(item)).for_each(|(column, term)| column[at] = term);
            }
            for (sum, column) in sums.iter_mut().zip(&columns) {
                *sum = *sum + Self::of(&column[..tile.len()]);
            }
        }
        sums
    }

    #[inline(always)]
    fn of_tile(terms: &[f64]) -> Self {
        let largest = terms.iter().fold(0, |largest, term| term.abs().to_bits().max(largest));
        if !f64::from_bits(largest).is_finite() {
            let beyond = terms.iter().filter(|term| !term.is_finite()).sum();
            return Self { beyond, ..Self::default() };
        }
        // Every term is under half a unit of the slice above the top one.
        let exponent = (largest >> 52) as i64 - 1022;
        let top = (exponent - LOWEST_EXPONENT).max(0) / SLICE_BITS;
        let scale = power_of_two(-(top * SLICE_BITS + LOWEST_EXPONENT) as f64);
        let mut slices = [0i64; 3];
        for term in terms {
            let mut rest = term * scale;
            for slice in &mut slices {
                let shifted = rest + ROUNDER;
                *slice += shifted.to_bits() as i64 - ROUNDER.to_bits() as i64;
                rest = (rest - (shifted - ROUNDER)) * (1u64 << SLICE_BITS) as f64;
            }
        }
        Self { slices: slices.map(i128::from), top, beyond: 0.0 }
    }

    pub fn value(self) -> f64 {
        if self.beyond != 0.0 {
            return self.beyond;
        }
        let [high, middle, low] = self.slices;
        let upper = (high << SLICE_BITS) + middle;
        let whole = upper.checked_mul(1 << SLICE_BITS).and_then(|upper| upper.checked_add(low));
        let (units, slice) = whole.map_or((upper, self.top - 1), |whole| (whole, self.top - 2));
        libm::ldexp(units as f64, (slice * SLICE_BITS + LOWEST_EXPONENT) as i32)
    }
}

impl Add for ExactSum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (mut sum, lower) = if self.top >= other.top { (self, other) } else { (other, self) };
        let shared = sum.slices.iter_mut().skip((sum.top - lower.top) as usize);
        shared.zip(lower.slices).for_each(|(total, part)| *total += part);
        Self { beyond: sum.beyond + lower.beyond, ..sum }
    }
}

impl Sum for ExactSum {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Self::add)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

        #[test]
        fn grouping_changes_no_bit(
            terms in prop::collection::vec((-1.0..1.0, -130..0), 1..200),
            exponent in -1000..1000,
        ) {
            let terms: Vec<f64> = terms.iter().map(|&(x, shift)| libm::ldexp(x, exponent + shift)).collect();
            let singly: ExactSum = terms.rchunks(1).map(ExactSum::of).sum();
            prop_assert_eq!(ExactSum::of(&terms).value(), singly.value());
        }

        #[test]
        fn whole_numbers_sum_as_integers_do(terms in prop::collection::vec(-(1i64 << 53)..1 << 53, 0..3000)) {
            let expected = terms.iter().map(|&term| i128::from(term)).sum::<i128>() as f64;
            prop_assert_eq!(ExactSum::over(&terms, |&term| [term as f64])[0].value(), expected);
        }
    }

    #[test]
    fn extremes_keep_their_meaning() {
        let sum = |terms: &[f64]| ExactSum::of(terms).value();
        assert_eq!(sum(&[f64::MAX, -f64::MAX, f64::MAX]), f64::MAX);
        assert_eq!(sum(&[5e-324, 5e-324]), 1e-323);
        assert_eq!(sum(&[1.0, f64::INFINITY]), f64::INFINITY);
        assert!(sum(&[f64::NEG_INFINITY, f64::INFINITY]).is_nan());
    }
}
