//! The absolute error, |score − y|.
//!
//! The start and the leaves are exact medians. The trees are shaped by the loss with its corner
//! rounded off, since bare signs make rows that are already fitted as loud as the rest.

use super::column::centres;
use super::pointwise::Pointwise;
use super::{Centre, Derivatives, Domain, Location, Objective, Start, Stepping, Values};
use crate::data::Targets;
use crate::error::Result;
use crate::model::Link;
use crate::threads::Threads;

/// The corner's width, as a share of the median error.
const ROUNDING: f64 = 0.5;
/// The median error comes from a sample of about this many rows.
const SAMPLE_ROWS: usize = 100_000;

pub struct AbsoluteError {
    n_outputs: usize,
    sample: Vec<u32>,
}

impl AbsoluteError {
    pub fn new(targets: &Targets, threads: &Threads) -> Result<Self> {
        RoundedCorner { width: 0.0 }.check(targets)?;
        let sample = targets.sampled_rows(SAMPLE_ROWS, threads)?;
        Ok(Self { n_outputs: targets.n_columns(), sample })
    }
}

/// √(width² + r²), where r = score − y. The hessian is that of the parabola which touches it
/// from above, times the width.
struct RoundedCorner {
    width: f64,
}

impl Pointwise for RoundedCorner {
    const LINK: Link = Link::Identity;

    fn domain(&self) -> (&'static str, Domain) {
        ("absolute_error", Domain::Finite)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        const FAR: f64 = 1e100;
        let scaled = if score == label { 0.0 } else { (score - label) / self.width };
        let scaled = scaled.clamp(-FAR, FAR);
        let damping = 1.0 / (1.0 + scaled * scaled).sqrt();
        Derivatives { g: scaled * damping, h: if self.width > 0.0 { damping } else { 1.0 } }
    }
}

impl Objective for AbsoluteError {
    fn n_outputs(&self) -> usize {
        self.n_outputs
    }

    fn link(&self) -> Link {
        Link::Identity
    }

    fn derivatives(
        &self,
        targets: &Targets,
        scores: &[f64],
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        let outputs =
            || targets.labels().chunks(targets.n_rows()).zip(scores.chunks(targets.n_rows()));
        let errors = threads.try_map(outputs(), |(labels, scores)| {
            let error = |row: usize| (scores[row] - labels[row]).abs();
            Values::new(targets, &self.sample, error, threads)
        })?;
        let typical = Centre::MEDIAN.of_each(errors, targets, threads)?;
        let tasks = outputs().zip(out.chunks_mut(targets.n_rows())).zip(typical);
        threads.try_map(tasks, |(((labels, scores), out), typical)| {
            RoundedCorner { width: ROUNDING * typical }.fill(labels, scores, out, threads)
        })?;
        Ok(())
    }

    fn start(&self, targets: &Targets, margin: Option<&[f64]>, threads: &Threads) -> Result<Start> {
        centres(self, self.n_outputs, targets, margin, threads)
    }

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Refit(self)
    }

    fn rescales(&self) -> bool {
        true
    }
}

impl Location for AbsoluteError {
    fn centre(&self, _output: usize) -> Centre {
        Centre::MEDIAN
    }
}
