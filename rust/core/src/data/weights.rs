//! The rows' weights, with what is known of them over the whole team.

use super::Shard;
use crate::error::{Result, ensure, invalid};
use crate::kernels::ExactSum;
use crate::kernels::math::round_to_i64;

/// A row with less than this share of the weight is lost in the rounding of the sums.
const LEAST_SHARE: f64 = 1e-17;

/// The weights of all members' rows.
#[derive(Clone, Copy)]
pub struct WeightTotals {
    pub sum: f64,
    pub largest: f64,
    /// The number of rows with a weight above 0.
    pub n_counted: usize,
}

impl WeightTotals {
    /// Checks this member's `weights`, where `None` is all ones.
    pub(super) fn new(weights: Option<&[f64]>, shard: &Shard) -> Result<Self> {
        let team = &shard.team;
        let Some(weights) = weights else {
            let n_counted = team.merged(shard.n_rows(), |a, b| a + b)?;
            return Ok(Self { sum: n_counted as f64, largest: 1.0, n_counted });
        };
        if let Some(row) = weights.iter().position(|w| !(w.is_finite() && *w >= 0.0)) {
            let (row, weight) = (shard.row_number(row), weights[row]);
            return Err(invalid!(
                "sample_weight must be finite and not negative, but row {row} has {weight}"
            ));
        }
        let total = |sum: ExactSum| team.merged(sum, |a, b| a + b).map(ExactSum::value);
        let sum = total(ExactSum::of(weights))?;
        ensure!(sum > 0.0, "sample_weight is zero for all rows");
        ensure!(sum.is_finite(), "sample_weight is too large: its sum overflows");
        let lost = total(ExactSum::over(weights, |&w| [f64::from(w < sum * LEAST_SHARE) * w])[0])?;
        ensure!(
            lost < 1.0,
            "sample_weight is too unequal: rows that weigh {lost:.3e} together vanish beside the total of {sum:.3e}"
        );
        Ok(Self {
            sum,
            largest: team.merged(weights.iter().copied().fold(0.0, f64::max), f64::max)?,
            n_counted: team.merged(weights.iter().filter(|&&w| w > 0.0).count(), |a, b| a + b)?,
        })
    }

    /// The power of two that brings the sum near 1, so that products of weights stay in range.
    pub(crate) fn normaliser(self) -> f64 {
        libm::ldexp(1.0, (-libm::frexp(self.sum).1).min(1000))
    }

    /// Puts positive weights into fixed point, in which their sum is about 2^61 at most.
    pub(crate) fn to_whole(self) -> impl Fn(f64) -> i64 + Copy {
        let scale = libm::ldexp(1.0, (61 - libm::frexp(self.sum).1).min(1000));
        #[inline(always)]
        move |weight| round_to_i64(weight * scale).max(1)
    }
}
