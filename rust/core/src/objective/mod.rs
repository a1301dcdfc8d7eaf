//! Losses, as the derivatives that trees are grown from.

mod classification;
mod pointwise;
mod regression;

use bytemuck::{Pod, Zeroable};
use serde::Deserialize;

use crate::data::Targets;
use crate::error::Result;
use crate::model::Link;
use crate::threads::Threads;

/// A loss's first and second derivative by one raw score, for a row of weight 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Derivatives {
    pub g: f64,
    pub h: f64,
}

/// A loss on one set of [`Targets`]. Scores and derivatives lie one output after another.
pub trait Objective: Send + Sync {
    fn n_outputs(&self) -> usize;

    fn link(&self) -> Link;

    /// The trainer applies the weights.
    fn derivatives(
        &self,
        targets: &Targets,
        scores: &[f64],
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()>;

    /// As [`Self::derivatives`], when only the gradients of one output will be read.
    fn slopes(
        &self,
        targets: &Targets,
        scores: &[f64],
        _output: usize,
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        self.derivatives(targets, scores, out, threads)
    }

    /// The constant scores that, added to `margin`, have the least loss.
    fn start(&self, _targets: &Targets, _margin: Option<&[f64]>) -> Result<Start> {
        Ok(Start::SearchFrom(vec![0.0; self.n_outputs()]))
    }

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Newton { cap: None }
    }

    /// Whether to divide the derivatives by the mean hessian, so that `reg_lambda`, `gamma` and
    /// `min_child_weight` count average rows.
    fn rescales(&self) -> bool {
        false
    }
}

pub enum Start {
    Known(Vec<f64>),
    /// The trainer finds the root of the gradient, setting out from here.
    SearchFrom(Vec<f64>),
}

/// How the value of a leaf is found.
#[derive(Clone, Copy)]
pub enum Stepping<'a> {
    /// −G / (H + λ), within `cap` unless `max_delta_step` is set.
    Newton { cap: Option<f64> },
    /// By the loss's own rule, from the residuals of the leaf's rows.
    Refit(&'a dyn Location),
    /// For a loss that is not known to behave: Newton's step, but a search where that overshoots
    /// or where most rows have no curvature. Such an objective is called on the caller's thread.
    Guarded,
}

/// A loss that depends only on label − score.
pub trait Location: Sync {
    /// The constant with the least loss for these (residual, positive weight) pairs, which may be
    /// reordered. There is at least one.
    fn locate(&self, output: usize, residuals: &mut [(f64, f64)]) -> f64;

    /// The label column that an output predicts.
    fn column(&self, output: usize) -> usize;
}

/// The objectives that come with rboost, by name and settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case", deny_unknown_fields)]
pub enum Builtin {
    SquaredError,
    Logistic,
    Softmax { n_classes: Option<usize> },
}

impl Builtin {
    /// The objective for `targets`, whose labels must be in its domain.
    ///
    /// `n_outputs` is given when a model already has them, as for an evaluation set.
    pub fn bind(&self, targets: &Targets, n_outputs: Option<usize>) -> Result<Box<dyn Objective>> {
        let objective: Box<dyn Objective> = match *self {
            Self::SquaredError => {
                Box::new(pointwise::PerLabel::new(regression::SquaredError, targets)?)
            }
            Self::Logistic => {
                Box::new(pointwise::PerLabel::new(classification::Logistic, targets)?)
            }
            Self::Softmax { n_classes } => {
                Box::new(classification::Softmax::new(n_outputs.or(n_classes), targets)?)
            }
        };
        let (found, known) = (objective.n_outputs(), n_outputs.unwrap_or(objective.n_outputs()));
        crate::error::ensure!(found == known, "y gives {found} outputs, but the model has {known}");
        Ok(objective)
    }
}
