//! What the starting score of one output is found from.

use super::{Centre, Location, Start, Values};
use crate::data::Targets;
use crate::error::Result;
use crate::threads::Threads;

/// One output's labels and base margins.
pub struct Column<'a> {
    targets: &'a Targets,
    labels: &'a [f64],
    margin: Option<&'a [f64]>,
    threads: &'a Threads,
}

impl<'a> Column<'a> {
    /// `margin` has all outputs, one after another.
    pub fn new(
        targets: &'a Targets,
        output: usize,
        margin: Option<&'a [f64]>,
        threads: &'a Threads,
    ) -> Self {
        let labels = targets.labels_of(output);
        let margin = margin.map(|margin| &margin[output * labels.len()..][..labels.len()]);
        Self { targets, labels, margin, threads }
    }

    pub fn has_margin(&self) -> bool {
        self.margin.is_some()
    }

    /// A row's base margin, which is 0 if there are none.
    fn margin(&self, row: usize) -> f64 {
        self.margin.map_or(0.0, |margin| margin[row])
    }

    /// [`Targets::mean`] of `value(label, margin)`.
    pub fn mean(&self, value: impl Fn(f64, f64) -> f64 + Sync) -> Result<f64> {
        self.targets.mean(self.threads, |row| value(self.labels[row], self.margin(row)))
    }

    /// The centre of `goal(label)` less the margin.
    pub fn centre(&self, centre: Centre, goal: impl Fn(f64) -> f64 + Sync) -> Result<f64> {
        let residual = |row: usize| goal(self.labels[row]) - self.margin(row);
        let all = Values::of_all(self.targets, residual, self.threads)?;
        Ok(centre.of_each(vec![all], self.targets, self.threads)?[0])
    }
}

/// Each output's centre of the labels less their margins.
pub fn centres(
    loss: &dyn Location,
    n_outputs: usize,
    targets: &Targets,
    margin: Option<&[f64]>,
    threads: &Threads,
) -> Result<Start> {
    let centre = |at| Column::new(targets, at, margin, threads).centre(loss.centre(at), |y| y);
    (0..n_outputs).map(centre).collect::<Result<_>>().map(Start::Known)
}
