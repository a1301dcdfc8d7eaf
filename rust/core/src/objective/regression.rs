//! Losses for real-valued labels, with no link.

use super::column::{Column, centres};
use super::pointwise::{Pointwise, per_label};
use super::{Centre, Derivatives, Domain, Location, Objective, Start, Stepping};
use crate::data::Targets;
use crate::error::{Result, ensure};
use crate::kernels::math::ln_1p;
use crate::model::Link;
use crate::threads::Threads;

/// ½ (score − y)²
pub struct SquaredError;

impl Pointwise for SquaredError {
    const LINK: Link = Link::Identity;

    fn domain(&self) -> (&'static str, Domain) {
        ("squared_error", Domain::Finite)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        Derivatives { g: score - label, h: 1.0 }
    }

    fn start(&self, column: &Column) -> Result<Option<f64>> {
        column.mean(|label, margin| label - margin).map(Some)
    }
}

/// A loss of score − y with too little curvature for Newton's step. Trees grow on its slope, and
/// the start and the leaves are its own best constants.
pub trait Robust: Send + Sync {
    const NAME: &'static str;

    fn slope(&self, excess: f64) -> f64;

    fn best_constant(&self) -> Centre;
}

impl<L: Robust> Pointwise for L {
    const LINK: Link = Link::Identity;

    fn domain(&self) -> (&'static str, Domain) {
        (L::NAME, Domain::Finite)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        Derivatives { g: self.slope(score - label), h: 1.0 }
    }

    fn start(&self, column: &Column) -> Result<Option<f64>> {
        column.centre(self.best_constant(), |label| label).map(Some)
    }

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Refit(self)
    }
}

impl<L: Robust> Location for L {
    fn centre(&self, _output: usize) -> Centre {
        self.best_constant()
    }
}

/// ½ r² for |r| <= δ, and δ (|r| − ½ δ) beyond, where r = score − y
pub struct Huber {
    pub delta: f64,
}

impl Robust for Huber {
    const NAME: &'static str = "huber";

    #[inline(always)]
    fn slope(&self, excess: f64) -> f64 {
        excess.max(-self.delta).min(self.delta)
    }

    fn best_constant(&self) -> Centre {
        Centre::Huber { delta: self.delta }
    }
}

/// max(q (y − score), (1 − q) (score − y)) for the quantile q
struct Pinball(f64);

impl Robust for Pinball {
    const NAME: &'static str = "quantile";

    #[inline(always)]
    fn slope(&self, excess: f64) -> f64 {
        f64::from(excess > 0.0) * (1.0 - self.0) - f64::from(excess < 0.0) * self.0
    }

    fn best_constant(&self) -> Centre {
        Centre::Quantile(self.0)
    }
}

/// Several quantiles of one label column.
pub struct Quantiles(Vec<Pinball>);

impl Quantiles {
    pub fn bind(quantiles: &[f64], targets: &Targets) -> Result<Box<dyn Objective>> {
        if let &[only] = quantiles {
            return per_label(Pinball(only), targets);
        }
        let n_columns = targets.n_columns();
        ensure!(n_columns == 1, "several quantiles need one label column, but y has {n_columns}");
        Domain::Finite.check_labels(Pinball::NAME, targets)?;
        Ok(Box::new(Self(quantiles.iter().copied().map(Pinball).collect())))
    }
}

impl Objective for Quantiles {
    fn n_outputs(&self) -> usize {
        self.0.len()
    }

    fn link(&self) -> Link {
        Link::Sorted
    }

    fn derivatives(
        &self,
        targets: &Targets,
        scores: &[f64],
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        let outputs = scores.chunks(targets.n_rows()).zip(out.chunks_mut(targets.n_rows()));
        (self.0.iter().zip(outputs))
            .try_for_each(|(loss, (scores, out))| loss.fill(targets.labels(), scores, out, threads))
    }

    fn start(&self, targets: &Targets, margin: Option<&[f64]>, threads: &Threads) -> Result<Start> {
        centres(self, self.0.len(), targets, margin, threads)
    }

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Refit(self)
    }
}

impl Location for Quantiles {
    fn centre(&self, output: usize) -> Centre {
        self.0[output].best_constant()
    }
}

/// δ² (√(1 + (r / δ)²) − 1), where r = score − y
pub struct PseudoHuber {
    pub delta: f64,
}

impl Pointwise for PseudoHuber {
    const LINK: Link = Link::Identity;

    fn domain(&self) -> (&'static str, Domain) {
        ("pseudo_huber", Domain::Finite)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        let scaled = (score - label) / self.delta;
        let damping = 1.0 / (1.0 + scaled * scaled).sqrt();
        Derivatives { g: (score - label) * damping, h: damping * damping * damping }
    }
}

/// ½ (ln(1 + score) − ln(1 + y))², with XGBoost's floors on the score and the hessian.
pub struct UnlinkedSquaredLogError;

impl Pointwise for UnlinkedSquaredLogError {
    const LINK: Link = Link::Identity;

    fn domain(&self) -> (&'static str, Domain) {
        ("squared_log_error", Domain::AboveMinusOne)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        const FLOOR: f64 = 1e-6;
        let score = score.max(FLOOR - 1.0);
        let (excess, slope) = (ln_1p(score) - ln_1p(label), 1.0 / (1.0 + score));
        Derivatives { g: excess * slope, h: ((1.0 - excess) * slope * slope).max(FLOOR) }
    }
}
