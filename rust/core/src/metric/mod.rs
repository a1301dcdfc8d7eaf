//! Weighted measures of predictions.

use serde::Deserialize;

use crate::data::{Targets, blocks};
use crate::error::{Result, ensure};
use crate::threads::Threads;

const TASK_ROWS: usize = 8192;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum Metric {
    Rmse,
    Logloss,
    Mlogloss,
}

impl Metric {
    pub fn greater_is_better(&self) -> bool {
        false
    }

    /// `predictions` are after the link, one output after another.
    pub fn evaluate(
        &self,
        targets: &Targets,
        predictions: &[f64],
        threads: &Threads,
    ) -> Result<f64> {
        let (n_rows, labels) = (targets.n_rows(), targets.labels());
        let mean = |count: usize, loss: &(dyn Fn(usize) -> f64 + Sync)| -> Result<f64> {
            let parts = threads.map(blocks(count, TASK_ROWS), |cells| {
                cells.fold((0.0, 0.0), |(total, weight), at| {
                    let w = targets.weight(at % n_rows);
                    (total + w * loss(at), weight + w)
                })
            })?;
            Ok(parts.iter().map(|part| part.0).sum::<f64>()
                / parts.iter().map(|part| part.1).sum::<f64>())
        };
        let log = |p: f64| p.max(f64::EPSILON).ln();
        if matches!(self, Self::Mlogloss) {
            return mean(n_rows, &|row| -log(predictions[labels[row] as usize * n_rows + row]));
        }
        ensure!(
            labels.len() == predictions.len(),
            "the metric needs one prediction for each label"
        );
        match self {
            Self::Rmse => {
                mean(labels.len(), &|at| (labels[at] - predictions[at]).powi(2)).map(f64::sqrt)
            }
            _ => mean(labels.len(), &|at| {
                -labels[at] * log(predictions[at]) - (1.0 - labels[at]) * log(1.0 - predictions[at])
            }),
        }
    }
}
