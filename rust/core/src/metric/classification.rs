//! Log loss and error rate.

use super::sample::{Sample, mean};
use crate::error::{Result, ensure, invalid};
use crate::kernels::math::ln;
use crate::kernels::vectorized;
use crate::objective::Domain::{Finite, Share};

/// −ln p, kept finite where a probability has rounded to 0.
#[inline(always)]
fn surprise(p: f64) -> f64 {
    -ln(p.max(f64::EPSILON))
}

pub fn log_loss(sample: &Sample) -> Result<f64> {
    mean!(sample, Share, Share, |y, p| y * surprise(p) + (1.0 - y) * surprise(1.0 - p))
}

pub fn class_log_loss(sample: &Sample) -> Result<f64> {
    const ROUNDING: f64 = 1e-6;
    sample.check_classes()?;
    let labels = sample.targets.labels();
    let outputs: Vec<&[f64]> = (0..sample.n_outputs()).map(|class| sample.output(class)).collect();
    let value = sample.row_mean(|rows, values| {
        // `values` first holds each row's total, or NaN if a term is no probability.
        values.fill(0.0);
        for output in &outputs {
            vectorized!(for (total, &p) in values.iter_mut().zip(&output[rows.clone()]) {
                *total += if Share.holds(p) { p } else { f64::NAN };
            });
        }
        for (value, row) in values.iter_mut().zip(rows) {
            let is_valid = (*value - 1.0).abs() < ROUNDING;
            *value = if is_valid { outputs[labels[row] as usize][row] } else { -1.0 };
        }
        vectorized!(for value in values.iter_mut() {
            *value = if *value < 0.0 { f64::NAN } else { surprise(*value) };
        });
    })?;
    if value.is_nan() {
        sample.check_predictions(Share)?;
        return Err(invalid!("each row's predictions must sum to 1, as under a softmax link"));
    }
    Ok(value)
}

/// With no `threshold` the predictions must be probabilities, for which 0.5 is the right one.
pub fn error(sample: &Sample, threshold: Option<f64>) -> Result<f64> {
    let miss = |y: f64, says_yes: bool| if says_yes { 1.0 - y } else { y };
    match (threshold, sample.has_classes()) {
        (None, true) => class_error(sample),
        (None, false) => mean!(sample, Share, Share, |y, p| miss(y, p > 0.5)),
        (Some(cut), false) => mean!(sample, Share, Finite, |y, p| miss(y, p > cut)),
        (Some(_), true) => {
            let n_classes = sample.n_outputs();
            ensure!(n_classes == 2, "a threshold needs two classes, but the model has {n_classes}");
            error(&sample.narrowed(1), threshold)
        }
    }
}

/// The share of rows whose class is not the first with the largest prediction.
pub fn class_error(sample: &Sample) -> Result<f64> {
    sample.check_classes()?;
    let value = sample.row_mean(|rows, values| {
        let mut largest = vec![f64::NEG_INFINITY; rows.len()];
        values.fill(0.0);
        for class in 0..sample.n_outputs() {
            let cells = largest.iter_mut().zip(&sample.output(class)[rows.clone()]);
            vectorized!(for (choice, (largest, &p)) in values.iter_mut().zip(cells) {
                *choice = if p > *largest { class as f64 } else { *choice };
                *largest = if (p > *largest) | p.is_nan() { p } else { *largest };
            });
        }
        let cells = largest.iter().zip(&sample.targets.labels()[rows]);
        for (value, (largest, &label)) in values.iter_mut().zip(cells) {
            *value = if largest.is_nan() { f64::NAN } else { f64::from(*value != label) };
        }
    })?;
    if value.is_nan() {
        sample.check_predictions(Finite)?;
    }
    Ok(value)
}
