//! Losses of one label and one score, with an output for each label column.

use super::column::Column;
use super::{Derivatives, Domain, LOG_LINK_CAP, Objective, Start, Stepping, task_rows};
use crate::data::Targets;
use crate::error::Result;
use crate::kernels::vectorized;
use crate::model::Link;
use crate::threads::Threads;

pub trait Pointwise: Send + Sync {
    const LINK: Link;

    /// The objective's name, for errors, and the labels that it takes.
    fn domain(&self) -> (&'static str, Domain);

    fn check(&self, targets: &Targets) -> Result<()> {
        let (name, domain) = self.domain();
        domain.check_labels(name, targets)
    }

    /// Must be `#[inline(always)]` and free of calls, to be vectorised.
    fn derivatives(&self, label: f64, score: f64) -> Derivatives;

    /// The best constant for one column, if it has a closed form.
    fn start(&self, _: &Column) -> Result<Option<f64>> {
        Ok(None)
    }

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Newton { cap: (Self::LINK == Link::Log).then_some(LOG_LINK_CAP) }
    }

    /// See [`Objective::rescales`].
    fn rescales(&self) -> bool {
        false
    }

    /// [`Self::derivatives`] for each label and its score.
    fn fill(
        &self,
        labels: &[f64],
        scores: &[f64],
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        let size = task_rows(labels.len());
        let tasks = labels.chunks(size).zip(scores.chunks(size)).zip(out.chunks_mut(size));
        threads.map(tasks, |((labels, scores), out)| {
            vectorized!(for ((&label, &score), out) in labels.iter().zip(scores).zip(out) {
                *out = self.derivatives(label, score);
            });
        })?;
        Ok(())
    }
}

struct PerLabel<L> {
    loss: L,
    n_outputs: usize,
}

/// The objective that applies `loss` to each label column.
pub fn per_label(loss: impl Pointwise + 'static, targets: &Targets) -> Result<Box<dyn Objective>> {
    loss.check(targets)?;
    Ok(Box::new(PerLabel { loss, n_outputs: targets.n_columns() }))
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
        self.loss.fill(targets.labels(), scores, out, threads)
    }

    fn start(&self, targets: &Targets, margin: Option<&[f64]>, threads: &Threads) -> Result<Start> {
        let start = |output| self.loss.start(&Column::new(targets, output, margin, threads));
        let known: Option<Vec<f64>> = (0..self.n_outputs).map(start).collect::<Result<_>>()?;
        Ok(known.map_or(Start::SearchFrom(vec![0.0; self.n_outputs]), Start::Known))
    }

    fn stepping(&self) -> Stepping<'_> {
        self.loss.stepping()
    }

    fn rescales(&self) -> bool {
        self.loss.rescales()
    }
}
