//! Weighted measures of predictions.

mod classification;
mod curve;
mod ranking;
mod regression;
mod sample;
mod survival;

use serde::Deserialize;

use crate::data::Targets;
use crate::error::Result;
use crate::objective::aft::TimeModel;
use crate::objective::{Distribution, Domain, Gain, RankMetric};
use crate::threads::Threads;
use curve::Area;
use sample::Sample;

/// A built-in metric. `docs/objectives.md` defines each.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case", deny_unknown_fields)]
pub enum Metric {
    Rmse,
    Rmsle,
    Mae,
    Mape,
    /// One quantile for all outputs, or one for each.
    Pinball {
        quantiles: Vec<f64>,
    },
    Huber {
        delta: f64,
    },
    PseudoHuber {
        delta: f64,
    },
    PoissonDeviance,
    GammaDeviance,
    TweedieDeviance {
        power: f64,
    },
    PoissonNll,
    GammaNll,
    TweedieNll {
        power: f64,
    },
    Logloss,
    Mlogloss,
    Error {
        threshold: Option<f64>,
    },
    Merror,
    Auc,
    /// As `Auc`, but each class or label column counts by the weight of its positive rows.
    WeightedAuc,
    AveragePrecision,
    Aucpr,
    /// `empty` is the value of a query with no relevant row.
    Ndcg {
        top: Option<usize>,
        gain: Gain,
        empty: f64,
    },
    Map {
        top: Option<usize>,
        empty: f64,
    },
    Precision {
        top: Option<usize>,
    },
    CoxNll,
    AftNll {
        distribution: Distribution,
        scale: f64,
    },
    /// Of risks, with the labels of the Cox objective.
    Concordance,
    /// Of times, with the labels of the AFT objective.
    TimeConcordance,
    IntervalAccuracy,
}

impl Metric {
    pub fn greater_is_better(&self) -> bool {
        use Metric::*;
        matches!(self, Auc | WeightedAuc | AveragePrecision | Aucpr)
            || matches!(self, Ndcg { .. } | Map { .. } | Precision { .. })
            || matches!(self, Concordance | TimeConcordance | IntervalAccuracy)
    }

    /// Fails, naming the setting and its range, unless all are valid.
    pub fn check(&self) -> Result<()> {
        match *self {
            Self::Pinball { ref quantiles } => {
                quantiles.iter().try_for_each(|&q| Domain::Share.check_setting("the quantile", q))
            }
            Self::Huber { delta } | Self::PseudoHuber { delta } => {
                Domain::Positive.check_setting("delta", delta)
            }
            Self::TweedieDeviance { power } | Self::TweedieNll { power } => {
                Domain::Between(1.0, 2.0).check_setting("power", power)
            }
            Self::Ndcg { top, .. } | Self::Map { top, .. } | Self::Precision { top } => {
                Domain::Positive.check_setting("the number of places", top.unwrap_or(1) as f64)
            }
            Self::AftNll { scale, .. } => Domain::Positive.check_setting("scale", scale),
            _ => Ok(()),
        }
    }

    /// `predictions` are after the link, one output after another.
    pub fn evaluate(
        &self,
        targets: &Targets,
        predictions: &[f64],
        threads: &Threads,
    ) -> Result<f64> {
        self.check()?;
        let sample = Sample::new(targets, predictions, threads)?;
        targets.team().ordered(threads).run(|| self.measure(&sample))
    }

    fn measure(&self, sample: &Sample) -> Result<f64> {
        match *self {
            Self::Rmse => regression::rmse(sample),
            Self::Rmsle => regression::rmsle(sample),
            Self::Mae => regression::mae(sample),
            Self::Mape => regression::mape(sample),
            Self::Pinball { ref quantiles } => regression::pinball(sample, quantiles),
            Self::Huber { delta } => regression::huber(sample, delta),
            Self::PseudoHuber { delta } => regression::pseudo_huber(sample, delta),
            Self::PoissonDeviance => regression::deviance(sample, 1.0),
            Self::GammaDeviance => regression::deviance(sample, 2.0),
            Self::TweedieDeviance { power } => regression::deviance(sample, power),
            Self::PoissonNll => regression::tweedie_nll(sample, 1.0),
            Self::GammaNll => regression::tweedie_nll(sample, 2.0),
            Self::TweedieNll { power } => regression::tweedie_nll(sample, power),
            Self::Logloss if sample.has_classes() => classification::class_log_loss(sample),
            Self::Mlogloss if sample.n_outputs() > 1 => classification::class_log_loss(sample),
            Self::Logloss | Self::Mlogloss => classification::log_loss(sample),
            Self::Error { threshold } => classification::error(sample, threshold),
            Self::Merror if sample.n_outputs() > 1 => classification::class_error(sample),
            Self::Merror => classification::error(sample, None),
            Self::Auc => curve::mean_area(sample, Area::Roc, false),
            Self::WeightedAuc => curve::mean_area(sample, Area::Roc, true),
            Self::AveragePrecision => curve::mean_area(sample, Area::PrecisionSteps, false),
            Self::Aucpr => curve::mean_area(sample, Area::PrecisionCurve, false),
            Self::Ndcg { top, gain, empty } => {
                ranking::mean(sample, RankMetric::Ndcg, gain, top, empty, ranking::ndcg)
            }
            Self::Map { top, empty } => {
                let measure = ranking::average_precision;
                ranking::mean(sample, RankMetric::Map, Gain::Linear, top, empty, measure)
            }
            Self::Precision { top } => {
                ranking::mean(sample, RankMetric::Map, Gain::Linear, top, 0.0, ranking::precision)
            }
            Self::CoxNll => survival::cox_nll(sample),
            Self::AftNll { distribution, scale } => {
                survival::aft_nll(sample, TimeModel { distribution, scale })
            }
            Self::Concordance => survival::risk_concordance(sample),
            Self::TimeConcordance => survival::time_concordance(sample),
            Self::IntervalAccuracy => survival::interval_accuracy(sample),
        }
    }
}
