//! The accelerated failure time model: ln T = score + scale · z, for censored times T.

use super::distribution::{Distribution, Surprise};
use super::{Derivatives, LEAST_CURVATURE, LOG_LINK_CAP, Objective, Start, Stepping};
use crate::data::Targets;
use crate::error::{Result, ensure, invalid};
use crate::kernels::math::ln;
use crate::memory::tabulate;
use crate::model::Link;
use crate::threads::Threads;

const TASK_ROWS: usize = 2048;

/// The lower and upper bounds of the times. One label column is both.
pub fn bounds(targets: &Targets) -> Result<[&[f64]; 2]> {
    let n_columns = targets.n_columns();
    ensure!(
        n_columns <= 2,
        "aft takes y as two columns, the lower and upper bounds of a time, or as one of exact times, but y has {n_columns}"
    );
    let (lower, upper) = (targets.column(0), targets.column(n_columns - 1));
    let is_valid = |low: f64, high: f64| low.is_finite() && 0.0 <= low && low <= high && high > 0.0;
    match (0..lower.len()).find(|&row| !is_valid(lower[row], upper[row])) {
        Some(row) => Err(invalid!(
            "aft labels must be times above 0, or bounds with 0 <= lower <= upper (inf if right-censored), but row {} of y is from {} to {}",
            targets.row_number(row),
            lower[row],
            upper[row]
        )),
        None => Ok([lower, upper]),
    }
}

#[derive(Clone, Copy)]
pub struct TimeModel {
    pub distribution: Distribution,
    pub scale: f64,
}

impl TimeModel {
    /// Minus the log-likelihood of a time between e^low and e^high, with derivatives by z.
    #[inline(always)]
    pub fn surprise(self, [low, high]: [f64; 2], score: f64) -> Surprise {
        let z = |bound: f64| (bound - score) / self.scale;
        if low < high {
            return self.distribution.between(z(low), z(high));
        }
        let density = self.distribution.density(z(low));
        Surprise { value: density.value + low + ln(self.scale), ..density }
    }
}

pub struct Aft {
    model: TimeModel,
    log_bounds: Vec<[f64; 2]>,
}

impl Aft {
    pub fn new(model: TimeModel, targets: &Targets, threads: &Threads) -> Result<Self> {
        let [lower, upper] = bounds(targets)?;
        let log_bounds = tabulate(lower.len(), threads, |row| [ln(lower[row]), ln(upper[row])])?;
        Ok(Self { model, log_bounds })
    }
}

impl Objective for Aft {
    fn n_outputs(&self) -> usize {
        1
    }

    fn link(&self) -> Link {
        Link::Log
    }

    fn derivatives(
        &self,
        _targets: &Targets,
        scores: &[f64],
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        let per_score = 1.0 / self.model.scale;
        let least_curvature = LEAST_CURVATURE * per_score.min(1.0);
        let tasks = self.log_bounds.chunks(TASK_ROWS).zip(scores.chunks(TASK_ROWS));
        threads.map(tasks.zip(out.chunks_mut(TASK_ROWS)), |((bounds, scores), out)| {
            for ((&bounds, &score), out) in bounds.iter().zip(scores).zip(out) {
                let Surprise { slope, curvature, .. } = self.model.surprise(bounds, score);
                let (g, h) = (-slope * per_score, curvature * per_score * per_score);
                *out = Derivatives { g, h: h.max(least_curvature * g.abs()) };
            }
        })?;
        Ok(())
    }

    fn start(&self, targets: &Targets, margin: Option<&[f64]>, threads: &Threads) -> Result<Start> {
        let finite_bound = |row: usize| self.log_bounds[row].into_iter().find(|at| at.is_finite());
        let margin = |row: usize| margin.map_or(0.0, |margin| margin[row]);
        let typical =
            targets.mean(threads, |row| finite_bound(row).unwrap_or(0.0) - margin(row))?;
        Ok(Start::SearchFrom(vec![typical]))
    }

    /// Only the normal distribution keeps its curvature in both tails.
    fn stepping(&self) -> Stepping<'_> {
        let needs_cap = self.model.distribution != Distribution::Normal;
        Stepping::Newton { cap: needs_cap.then_some(LOG_LINK_CAP * self.model.scale.max(1.0)) }
    }
}
