//! Losses of one label and one score, with an output for each label column.

use super::{Derivatives, Objective, Start, Stepping};
use crate::data::Targets;
use crate::error::Result;
use crate::kernels::vectorized;
use crate::model::Link;
use crate::threads::Threads;

const TASK_ROWS: usize = 16_384;

pub trait Pointwise: Send + Sync {
    const LINK: Link;

    /// Fails unless the labels are in the loss's domain.
    fn check(&self, targets: &Targets) -> Result<()>;

    /// Must be `#[inline(always)]` and free of calls, to be vectorised.
    fn derivatives(&self, label: f64, score: f64) -> Derivatives;

    /// The best constant for one column, if it has a closed form.
    fn start(&self, targets: &Targets, labels: &[f64], margin: Option<&[f64]>) -> Option<f64>;

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Newton { cap: None }
    }
}

pub struct PerLabel<L> {
    loss: L,
    n_outputs: usize,
}

impl<L: Pointwise> PerLabel<L> {
    pub fn new(loss: L, targets: &Targets) -> Result<Self> {
        loss.check(targets)?;
        Ok(Self { loss, n_outputs: targets.n_columns() })
    }
}

impl<L: Pointwise> Objective for PerLabel<L> {
    fn n_outputs(&self) -> usize {
        self.n_outputs
    }

    fn link(&self) -> Link {
        L::LINK
    }

    fn derivatives(
        &self,
        targets: &Targets,
        scores: &[f64],
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        let tasks = targets
            .labels()
            .chunks(TASK_ROWS)
            .zip(scores.chunks(TASK_ROWS))
            .zip(out.chunks_mut(TASK_ROWS));
        threads.map(tasks, |((labels, scores), out)| {
            vectorized!(for ((&label, &score), out) in labels.iter().zip(scores).zip(out) {
                *out = self.loss.derivatives(label, score);
            });
        })?;
        Ok(())
    }

    fn start(&self, targets: &Targets, margin: Option<&[f64]>) -> Result<Start> {
        let n_rows = targets.n_rows();
        let start = |output: usize| {
            let margin = margin.map(|margin| &margin[output * n_rows..][..n_rows]);
            self.loss.start(targets, targets.column(output), margin)
        };
        let known: Option<Vec<f64>> = (0..self.n_outputs).map(start).collect();
        Ok(known.map_or(Start::SearchFrom(vec![0.0; self.n_outputs]), Start::Known))
    }

    fn stepping(&self) -> Stepping<'_> {
        self.loss.stepping()
    }
}
