//! Errors and deviances of real-valued predictions.

use super::sample::{Sample, mean};
use crate::error::{Result, ensure};
use crate::kernels::math::{exp, ln, ln_1p};
use crate::objective::Domain::{AboveMinusOne, Finite, NotNegative, Positive};

pub fn rmse(sample: &Sample) -> Result<f64> {
    const FAR: f64 = 1e200;
    let scaled = |scale: f64| {
        let square = mean!(sample, Finite, Finite, |y, p| {
            let error = (y - p) * scale;
            error * error
        });
        square.map(|square| square.sqrt() / scale)
    };
    // The squares of extreme errors underflow or overflow.
    match scaled(1.0)? {
        tiny if tiny < 1e-140 => scaled(FAR),
        f64::INFINITY => scaled(1.0 / FAR),
        usual => Ok(usual),
    }
}

pub fn rmsle(sample: &Sample) -> Result<f64> {
    mean!(sample, AboveMinusOne, AboveMinusOne, |y, p| {
        let error = ln_1p(y) - ln_1p(p);
        error * error
    })
    .map(f64::sqrt)
}

pub fn mae(sample: &Sample) -> Result<f64> {
    mean!(sample, Finite, Finite, |y, p| (y - p).abs())
}

pub fn mape(sample: &Sample) -> Result<f64> {
    let value = mean!(sample, Finite, Finite, |y, p| ((y - p) / y).abs())?;
    if !value.is_finite() {
        sample.targets.require("it divides by the labels, so none may be 0", |y| y != 0.0)?;
    }
    Ok(value)
}

pub fn pinball(sample: &Sample, quantiles: &[f64]) -> Result<f64> {
    let loss = |sample: &Sample, q: f64| {
        mean!(sample, Finite, Finite, |y, p| (q * (y - p)).max((1.0 - q) * (p - y)))
    };
    if let &[only] = quantiles {
        return loss(sample, only);
    }
    let (count, n_outputs) = (quantiles.len(), sample.n_outputs());
    ensure!(count == n_outputs, "it has {count} quantiles, but the model has {n_outputs} outputs");
    let each = quantiles.iter().enumerate().map(|(output, &q)| loss(&sample.narrowed(output), q));
    Ok(each.sum::<Result<f64>>()? / count as f64)
}

pub fn huber(sample: &Sample, delta: f64) -> Result<f64> {
    mean!(sample, Finite, Finite, |y, p| {
        let inner = (y - p).abs().min(delta);
        inner * ((y - p).abs() - 0.5 * inner)
    })
}

pub fn pseudo_huber(sample: &Sample, delta: f64) -> Result<f64> {
    mean!(sample, Finite, Finite, |y, p| {
        let square = (y - p) * (y - p);
        square / (1.0 + (1.0 + square / (delta * delta)).sqrt())
    })
}

/// For a power strictly between 1 and 2.
#[derive(Clone, Copy)]
struct TweedieLoss {
    exponent: f64,
    of_prediction: f64,
    of_label: f64,
}

impl TweedieLoss {
    fn new(power: f64) -> Self {
        let exponent = 1.0 - power;
        Self { exponent, of_prediction: 1.0 / (2.0 - power), of_label: -1.0 / exponent }
    }

    #[inline(always)]
    fn at(self, y: f64, p: f64) -> f64 {
        let raised = exp(self.exponent * ln(p.max(f64::MIN_POSITIVE)));
        raised * (p * self.of_prediction + y * self.of_label)
    }
}

/// Twice the loss beyond that of a perfect prediction.
pub fn deviance(sample: &Sample, power: f64) -> Result<f64> {
    let half = if power == 1.0 {
        mean!(sample, NotNegative, Positive, |y, p| {
            y * ln((y / p).max(f64::MIN_POSITIVE)) + (p - y)
        })
    } else if power == 2.0 {
        mean!(sample, Positive, Positive, |y, p| (y / p - 1.0) - ln(y / p))
    } else {
        let loss = TweedieLoss::new(power);
        mean!(sample, NotNegative, Positive, |y, p| loss.at(y, p) - loss.at(y, y))
    };
    Ok(2.0 * half?)
}

/// The negative log-likelihood, with the terms in y alone that XGBoost keeps.
pub fn tweedie_nll(sample: &Sample, power: f64) -> Result<f64> {
    if power == 1.0 {
        mean!(sample, NotNegative, Positive, |y, p| p - y * ln(p) + libm::lgamma(y + 1.0))
    } else if power == 2.0 {
        mean!(sample, Positive, Positive, |y, p| y / p + ln(p))
    } else {
        let loss = TweedieLoss::new(power);
        mean!(sample, NotNegative, Positive, |y, p| loss.at(y, p))
    }
}
