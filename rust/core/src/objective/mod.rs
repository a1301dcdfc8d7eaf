//! Losses, as the derivatives that trees are grown from.

mod absolute;
pub(crate) mod aft;
mod builtin;
mod class_start;
mod classification;
mod column;
pub(crate) mod cox;
mod distribution;
mod domain;
mod location;
mod log_link;
mod pointwise;
pub(crate) mod query;
mod ranking;
mod regression;

use bytemuck::{Pod, Zeroable};

use crate::data::Targets;
use crate::error::Result;
use crate::model::Link;
use crate::threads::Threads;
pub use builtin::Builtin;
pub use distribution::Distribution;
pub(crate) use domain::Domain;
pub use location::{Centre, Values};
pub use query::{Gain, RankMetric};

/// The longest step under a log link, where Newton's step grows as e^distance. A hundred rounds
/// at the default rate can still move a prediction by a factor of a million.
const LOG_LINK_CAP: f64 = 1.5;
/// Where a loss turns straight, badly fitted rows have so little curvature that `min_child_weight`
/// would never let them split off. So their hessian is at least about this share of their slope.
const LEAST_CURVATURE: f64 = 0.01;

/// The rows in each task of a pass over derivatives. The threads play no part, since sums depend
/// on it. The tasks come in pairs, so that two threads get equal shares.
pub(crate) fn task_rows(n_rows: usize) -> usize {
    match n_rows {
        ..4096 => 4096,
        _ => n_rows.div_ceil(2 * n_rows.div_ceil(32_768)),
    }
}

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

    /// The trainer applies the weights. Where the hessians are 0, the gradients only shape trees,
    /// and need not be the true [`Self::slopes`].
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
    fn start(&self, _: &Targets, _margin: Option<&[f64]>, _: &Threads) -> Result<Start> {
        Ok(Start::SearchFrom(vec![0.0; self.n_outputs()]))
    }

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Newton { cap: None }
    }

    /// The share of a gradient that may be error, as where it comes from differences of a loss.
    fn precision(&self) -> f64 {
        0.0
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
    /// The constant with the least loss for some residuals.
    fn centre(&self, output: usize) -> Centre;
}
