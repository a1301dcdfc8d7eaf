//! The settings of binning and of tree growth, with their ranges.

use serde::Deserialize;

use crate::error::{Result, ensure};

pub const MAX_BIN: usize = 65_536;

/// Where a node's candidate thresholds come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TreeMethod {
    /// Every distinct value.
    Exact,
    /// Hessian-weighted quantiles, proposed for each tree.
    Approx,
    /// Quantiles, proposed once.
    Hist,
}

/// When splits that gain less than `gamma` are removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pruning {
    Pre,
    Post,
}

/// Which leaves are split next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GrowPolicy {
    Depthwise,
    Lossguide,
}

/// Whose choices to follow where libraries differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Conventions {
    Rboost,
    /// A fixed floor on the gain, a fixed side for missing values that a node never saw, leaves
    /// in single precision, and plain Newton steps for custom objectives.
    Xgboost,
}

/// The engine's settings. `docs/parameters.md` gives their meanings.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Params {
    pub learning_rate: f64,
    pub max_depth: Option<usize>,
    pub tree_method: TreeMethod,
    pub max_bin: usize,
    pub reg_lambda: f64,
    pub reg_alpha: f64,
    pub gamma: f64,
    pub min_child_weight: f64,
    /// `None` leaves the cap to the objective, and 0 means no cap.
    pub max_delta_step: Option<f64>,
    pub pruning: Pruning,
    pub subsample: f64,
    pub colsample_bytree: f64,
    pub colsample_bylevel: f64,
    pub colsample_bynode: f64,
    pub grow_policy: GrowPolicy,
    pub max_leaves: Option<usize>,
    /// Empty, or -1, 0 or 1 for each feature.
    pub monotone_constraints: Vec<i8>,
    /// Groups of features that may share a path. A feature in no group is a group of its own.
    pub interaction_constraints: Option<Vec<Vec<usize>>>,
    pub random_state: u64,
    pub conventions: Conventions,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            learning_rate: 0.1,
            max_depth: Some(6),
            tree_method: TreeMethod::Hist,
            max_bin: 256,
            reg_lambda: 1.0,
            reg_alpha: 0.0,
            gamma: 0.0,
            min_child_weight: 1.0,
            max_delta_step: None,
            pruning: Pruning::Post,
            subsample: 1.0,
            colsample_bytree: 1.0,
            colsample_bylevel: 1.0,
            colsample_bynode: 1.0,
            grow_policy: GrowPolicy::Depthwise,
            max_leaves: None,
            monotone_constraints: Vec::new(),
            interaction_constraints: None,
            random_state: 0,
            conventions: Conventions::Rboost,
        }
    }
}

impl Params {
    /// Fails, naming the setting and its range, unless all suit data with `n_features` columns.
    pub fn check(&self, n_features: usize) -> Result<()> {
        let rate = self.learning_rate;
        ensure!(rate > 0.0 && rate.is_finite(), "learning_rate must be above 0, got {rate}");
        for (name, value) in [
            ("reg_lambda", self.reg_lambda),
            ("reg_alpha", self.reg_alpha),
            ("gamma", self.gamma),
            ("min_child_weight", self.min_child_weight),
            ("max_delta_step", self.max_delta_step.unwrap_or(0.0)),
        ] {
            ensure!(value >= 0.0 && value.is_finite(), "{name} must be at least 0, got {value}");
        }
        for (name, share) in [
            ("subsample", self.subsample),
            ("colsample_bytree", self.colsample_bytree),
            ("colsample_bylevel", self.colsample_bylevel),
            ("colsample_bynode", self.colsample_bynode),
        ] {
            ensure!(share > 0.0 && share <= 1.0, "{name} must be in (0, 1], got {share}");
        }
        for (name, limit) in [("max_depth", self.max_depth), ("max_leaves", self.max_leaves)] {
            ensure!(limit != Some(0), "{name} must be at least 1, or None for no limit, got 0");
        }
        ensure!(
            (2..=MAX_BIN).contains(&self.max_bin),
            "max_bin must be between 2 and {MAX_BIN}, got {}",
            self.max_bin
        );
        let signs = &self.monotone_constraints;
        ensure!(
            [0, n_features].contains(&signs.len()) && signs.iter().all(|s| (-1..=1).contains(s)),
            "monotone_constraints must hold -1, 0 or 1 for each of the {n_features} features"
        );
        let mut grouped = self.interaction_constraints.iter().flatten().flatten();
        ensure!(
            grouped.all(|&feature| feature < n_features),
            "interaction_constraints must name features below {n_features}"
        );
        Ok(())
    }

    pub(crate) fn monotone(&self, feature: usize) -> i8 {
        self.monotone_constraints.get(feature).copied().unwrap_or(0)
    }
}
