//! Losses for real-valued labels.

use super::Derivatives;
use super::pointwise::Pointwise;
use crate::data::Targets;
use crate::error::Result;
use crate::model::Link;

/// ½ (score − y)²
pub struct SquaredError;

impl Pointwise for SquaredError {
    const LINK: Link = Link::Identity;

    fn check(&self, targets: &Targets) -> Result<()> {
        targets.require("labels must be finite", f64::is_finite)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        Derivatives { g: score - label, h: 1.0 }
    }

    fn start(&self, targets: &Targets, labels: &[f64], margin: Option<&[f64]>) -> Option<f64> {
        Some(targets.mean(|row| labels[row] - margin.map_or(0.0, |margin| margin[row])))
    }
}
