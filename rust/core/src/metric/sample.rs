//! Predictions beside their labels: the checks and the weighted means that metrics share.

use std::ops::Range;

use crate::data::Targets;
use crate::error::{Result, ensure, invalid};
use crate::kernels::vectorized;
use crate::objective::Domain;
use crate::threads::Threads;

#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub targets: &'a Targets,
    predictions: &'a [f64],
    pub threads: &'a Threads,
}

impl<'a> Sample<'a> {
    pub fn new(targets: &'a Targets, predictions: &'a [f64], threads: &'a Threads) -> Result<Self> {
        let (n_rows, count) = (targets.n_rows(), predictions.len());
        ensure!(
            count > 0 && count.is_multiple_of(n_rows),
            "there are {count} predictions for {n_rows} rows"
        );
        Ok(Self { targets, predictions, threads })
    }

    pub fn n_outputs(&self) -> usize {
        self.predictions.len() / self.targets.n_rows()
    }

    pub fn output(&self, output: usize) -> &'a [f64] {
        &self.predictions[output * self.targets.n_rows()..][..self.targets.n_rows()]
    }

    /// The same labels, with the predictions of one output.
    pub fn narrowed(&self, output: usize) -> Self {
        Self { predictions: self.output(output), ..*self }
    }

    /// The predictions, which must be one for each row and within `domain`.
    pub fn only_output(&self, domain: Domain) -> Result<&'a [f64]> {
        let n_outputs = self.n_outputs();
        ensure!(n_outputs == 1, "it needs a model with one output, but this has {n_outputs}");
        self.check_predictions(domain)?;
        Ok(self.predictions)
    }

    /// Whether the labels can only be class numbers, with an output for each class.
    pub fn has_classes(&self) -> bool {
        self.targets.n_columns() == 1 && self.n_outputs() > 1
    }

    pub fn check_classes(&self) -> Result<()> {
        let n_columns = self.targets.n_columns();
        ensure!(n_columns == 1, "it needs one column of class numbers, but y has {n_columns}");
        Domain::Class(self.n_outputs()).check_labels("class", self.targets)
    }

    pub fn check_pairing(&self) -> Result<()> {
        let (n_outputs, n_columns) = (self.n_outputs(), self.targets.n_columns());
        ensure!(
            n_outputs == n_columns,
            "it needs an output for each label column, but the model has {n_outputs} and y has {n_columns}"
        );
        Ok(())
    }

    pub fn check_predictions(&self, domain: Domain) -> Result<()> {
        if domain.holds_all(self.predictions) {
            return Ok(());
        }
        let row = |at: usize| at % self.targets.n_rows();
        let is_wrong = |&(at, &value): &(usize, &f64)| {
            !domain.holds(value) && self.targets.weight(row(at)) > 0.0
        };
        match self.predictions.iter().enumerate().find(is_wrong) {
            Some((at, value)) => Err(invalid!(
                "predictions must be {domain}, but row {} has {value}. Does the objective have the right link?",
                self.targets.row_number(row(at))
            )),
            None => Ok(()),
        }
    }

    /// The weighted mean of the values that `fill` writes for each run of rows.
    pub fn row_mean(&self, fill: impl Fn(Range<usize>, &mut [f64]) + Sync) -> Result<f64> {
        self.targets.mean_by_tiles(self.threads, fill)
    }

    /// The mean of `loss(label, prediction)` over rows and columns. It must be `#[inline(always)]`
    /// to be vectorised, and `domains` gives those of the labels and of the predictions.
    pub fn mean(
        &self,
        domains: impl Fn() -> [Domain; 2] + Sync,
        loss: impl Fn(f64, f64) -> f64 + Sync + Copy,
    ) -> Result<f64> {
        self.check_pairing()?;
        let mut total = 0.0;
        for output in 0..self.n_outputs() {
            let (labels, predictions) = (self.targets.column(output), self.output(output));
            total += self.row_mean(|rows, values| {
                let (labels, predictions) = (&labels[rows.clone()], &predictions[rows]);
                vectorized!(fill_losses(values, labels, predictions, domains(), loss));
            })?;
        }
        if total.is_nan() {
            let [of_labels, of_predictions] = domains();
            self.check_predictions(of_predictions)?;
            of_labels.check_labels("its", self.targets)?;
        }
        Ok(total / self.n_outputs() as f64)
    }
}

/// A loss is NaN where its label or prediction is outside its domain.
#[inline(always)]
fn fill_losses(
    values: &mut [f64],
    labels: &[f64],
    predictions: &[f64],
    [of_labels, of_predictions]: [Domain; 2],
    loss: impl Fn(f64, f64) -> f64,
) {
    for (value, (&label, &prediction)) in values.iter_mut().zip(labels.iter().zip(predictions)) {
        let is_valid = of_labels.holds(label) & of_predictions.holds(prediction);
        *value = loss(label, prediction) + if is_valid { 0.0 } else { f64::NAN };
    }
}

/// [`Sample::mean`], with the domains and the loss inlined into its vector loop.
macro_rules! mean {
    ($sample:expr, $labels:expr, $predictions:expr, |$y:ident, $p:ident| $loss:expr) => {
        $sample.mean(
            #[inline(always)]
            || [$labels, $predictions],
            #[inline(always)]
            move |$y: f64, $p: f64| $loss,
        )
    };
}
pub(super) use mean;
