//! The objectives that come with rboost, by name and settings.

use serde::Deserialize;

use super::absolute::AbsoluteError;
use super::aft::{Aft, TimeModel};
use super::classification::{Hinge, Logistic, Softmax};
use super::cox::Cox;
use super::log_link::{Gamma, Poisson, SquaredLogError, Tweedie};
use super::pointwise::per_label;
use super::ranking::Ranker;
use super::regression::{Huber, PseudoHuber, Quantiles, SquaredError, UnlinkedSquaredLogError};
use super::{Distribution, Domain, Gain, Objective, RankMetric};
use crate::data::Targets;
use crate::error::{Result, ensure};
use crate::threads::Threads;

/// A built-in objective. `docs/objectives.md` describes each, but for the fields and variants
/// that exist to reproduce XGBoost.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case", deny_unknown_fields)]
pub enum Builtin {
    SquaredError,
    AbsoluteError,
    Huber {
        delta: f64,
    },
    Quantile {
        quantiles: Vec<f64>,
    },
    SquaredLogError,
    Poisson {
        /// XGBoost's hessian, e^(score + shift), where the shift is its `max_delta_step`.
        hessian_shift: Option<f64>,
    },
    Gamma,
    Tweedie {
        power: f64,
    },
    Logistic,
    Hinge,
    Softmax {
        n_classes: Option<usize>,
        /// Replaces K / (K − 1) in the hessian. XGBoost has 2.
        hessian_factor: Option<f64>,
    },
    Lambdarank {
        metric: RankMetric,
        gain: Gain,
        top: usize,
        normalize: bool,
    },
    Pairwise {
        top: usize,
        normalize: bool,
    },
    Cox,
    Aft {
        distribution: Distribution,
        scale: f64,
    },
    /// XGBoost's `reg:pseudohubererror`.
    PseudoHuber {
        delta: f64,
    },
    /// XGBoost's `reg:squaredlogerror`.
    UnlinkedSquaredLogError,
}

impl Builtin {
    /// The objective for `targets`, whose labels must be in its domain.
    ///
    /// `n_outputs` is given when a model already has them, as for an evaluation set.
    pub fn bind(
        &self,
        targets: &Targets,
        n_outputs: Option<usize>,
        threads: &Threads,
    ) -> Result<Box<dyn Objective>> {
        self.check()?;
        let build = || self.build(targets, n_outputs, threads);
        let objective = targets.team().ordered(threads).run(build)?;
        let (found, known) = (objective.n_outputs(), n_outputs.unwrap_or(objective.n_outputs()));
        ensure!(found == known, "y gives {found} outputs, but the model has {known}");
        Ok(objective)
    }

    fn build(
        &self,
        targets: &Targets,
        n_outputs: Option<usize>,
        threads: &Threads,
    ) -> Result<Box<dyn Objective>> {
        Ok(match *self {
            Self::SquaredError => per_label(SquaredError, targets)?,
            Self::AbsoluteError => Box::new(AbsoluteError::new(targets, threads)?),
            Self::Huber { delta } => per_label(Huber { delta }, targets)?,
            Self::Quantile { ref quantiles } => Quantiles::bind(quantiles, targets)?,
            Self::SquaredLogError => per_label(SquaredLogError, targets)?,
            Self::Poisson { hessian_shift } => per_label(Poisson::new(hessian_shift), targets)?,
            Self::Gamma => per_label(Gamma, targets)?,
            Self::Tweedie { power } => per_label(Tweedie { power }, targets)?,
            Self::Logistic => per_label(Logistic, targets)?,
            Self::Hinge => per_label(Hinge, targets)?,
            Self::Softmax { n_classes, hessian_factor } => {
                Box::new(Softmax::new(n_outputs.or(n_classes), hessian_factor, targets)?)
            }
            Self::Lambdarank { metric, gain, top, normalize } => {
                Box::new(Ranker::new(Some(metric), gain, top, normalize, targets, threads)?)
            }
            Self::Pairwise { top, normalize } => {
                Box::new(Ranker::new(None, Gain::Linear, top, normalize, targets, threads)?)
            }
            Self::Cox => Box::new(Cox::new(targets, threads)?),
            Self::Aft { distribution, scale } => {
                Box::new(Aft::new(TimeModel { distribution, scale }, targets, threads)?)
            }
            Self::PseudoHuber { delta } => per_label(PseudoHuber { delta }, targets)?,
            Self::UnlinkedSquaredLogError => per_label(UnlinkedSquaredLogError, targets)?,
        })
    }

    /// Fails, naming the setting and its range, unless all are valid.
    pub fn check(&self) -> Result<()> {
        match *self {
            Self::Huber { delta } | Self::PseudoHuber { delta } => {
                Domain::Positive.check_setting("delta", delta)
            }
            Self::Quantile { ref quantiles } => {
                ensure!(
                    !quantiles.is_empty() && quantiles.is_sorted_by(|a, b| a < b),
                    "quantiles must be one or more numbers in rising order, got {quantiles:?}"
                );
                let check = |&share: &f64| Domain::InnerShare.check_setting("quantiles", share);
                quantiles.iter().try_for_each(check)
            }
            Self::Tweedie { power } => Domain::Between(1.0, 2.0).check_setting("power", power),
            Self::Lambdarank { top, .. } | Self::Pairwise { top, .. } => {
                Domain::Positive.check_setting("top", top as f64)
            }
            Self::Aft { scale, .. } => Domain::Positive.check_setting("scale", scale),
            _ => Ok(()),
        }
    }
}
