//! Losses for counts and amounts, whose prediction is μ = e^score.

use super::column::Column;
use super::pointwise::Pointwise;
use super::{Derivatives, Domain, LEAST_CURVATURE, Stepping};
use crate::error::Result;
use crate::kernels::math::{exp, ln, ln_1p, sigmoid_pair, softplus};
use crate::model::Link;

/// The mean at which labels that are all 0 start, since their best score is −∞.
const MEAN_OF_ZEROS: f64 = 1e-12;

fn score_of_mean(mean: f64) -> f64 {
    ln(if mean > 0.0 { mean } else { MEAN_OF_ZEROS })
}

/// ln(Σ w y e^((1 − p) m) / Σ w e^((2 − p) m)), the best constant for the power p and margins m.
/// Margins too far apart for these powers leave it to a search.
fn tweedie_start(power: f64, column: &Column) -> Result<Option<f64>> {
    if !column.has_margin() {
        return Ok(Some(score_of_mean(column.mean(|label, _| label)?)));
    }
    // Centred margins keep the powers in range.
    let centre = column.mean(|_, margin| margin)?;
    let raised = |margin: f64, power: f64| exp(power * (margin - centre));
    let observed = column.mean(|label, margin| label * raised(margin, 1.0 - power))?;
    let mean = observed / column.mean(|_, margin| raised(margin, 2.0 - power))?;
    Ok((!mean.is_nan()).then(|| score_of_mean(mean) - centre))
}

/// μ − y ln μ
pub struct Poisson {
    /// The hessian is the larger of these shares of μ and of y.
    of_mean: f64,
    of_label: f64,
}

impl Poisson {
    pub fn new(hessian_shift: Option<f64>) -> Self {
        match hessian_shift {
            None => Self { of_mean: 1.0, of_label: LEAST_CURVATURE },
            Some(shift) => Self { of_mean: exp(shift), of_label: 0.0 },
        }
    }
}

impl Pointwise for Poisson {
    const LINK: Link = Link::Log;

    fn domain(&self) -> (&'static str, Domain) {
        ("poisson", Domain::NotNegative)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        let mean = exp(score);
        Derivatives { g: mean - label, h: (self.of_mean * mean).max(self.of_label * label) }
    }

    fn start(&self, column: &Column) -> Result<Option<f64>> {
        tweedie_start(1.0, column)
    }
}

/// y / μ + ln μ
pub struct Gamma;

impl Pointwise for Gamma {
    const LINK: Link = Link::Log;

    fn domain(&self) -> (&'static str, Domain) {
        ("gamma", Domain::Positive)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        let ratio = label * exp(-score);
        Derivatives { g: 1.0 - ratio, h: ratio.max(LEAST_CURVATURE) }
    }

    fn start(&self, column: &Column) -> Result<Option<f64>> {
        tweedie_start(2.0, column)
    }
}

/// μ^(2 − p) / (2 − p) − y μ^(1 − p) / (1 − p)
pub struct Tweedie {
    pub power: f64,
}

impl Pointwise for Tweedie {
    const LINK: Link = Link::Log;

    fn domain(&self) -> (&'static str, Domain) {
        ("tweedie", if self.power < 2.0 { Domain::NotNegative } else { Domain::Positive })
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        let (rising, falling) = (2.0 - self.power, self.power - 1.0);
        let (expected, observed) = (exp(rising * score), label * exp(-falling * score));
        Derivatives { g: expected - observed, h: rising * expected + falling * observed }
    }

    fn start(&self, column: &Column) -> Result<Option<f64>> {
        tweedie_start(self.power, column)
    }

    /// A leaf of zeros steps down by 1 / (2 − p) however low it already is, and a later amount
    /// there is costly. So it is held to the pace that it has under the Poisson loss.
    fn stepping(&self) -> Stepping<'_> {
        Stepping::Newton { cap: Some(1.0) }
    }
}

/// ½ (ln(1 + μ) − ln(1 + y))², with the Gauss-Newton hessian, which is never negative.
pub struct SquaredLogError;

impl Pointwise for SquaredLogError {
    const LINK: Link = Link::Log;

    fn domain(&self) -> (&'static str, Domain) {
        ("squared_log_error", Domain::NotNegative)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        let slope = sigmoid_pair(score).0;
        Derivatives { g: (softplus(score) - ln_1p(label)) * slope, h: slope * slope }
    }

    fn start(&self, column: &Column) -> Result<Option<f64>> {
        let mean = (!column.has_margin()).then(|| column.mean(|y, _| ln_1p(y))).transpose()?;
        Ok(mean.map(libm::expm1).map(score_of_mean))
    }

    /// For labels far below 1 the hessian is μ², which `min_child_weight` would dwarf.
    fn rescales(&self) -> bool {
        true
    }
}
