//! A node's best split.

use std::sync::Arc;

use super::contenders::Candidate;
use crate::data::binned::Feature;
use crate::kernels::Sums;

pub struct Split {
    pub feature: Arc<Feature>,
    pub rule: Rule,
    /// `None` if no row of the node lacks the feature.
    pub missing_left: Option<bool>,
    pub left: Sums,
    /// The children's total score.
    pub score: f64,
}

/// Which of the rows that have the feature go left.
pub enum Rule {
    /// Those under `threshold`, whose codes are under `first_right`.
    Below { threshold: f64, first_right: u32 },
    /// Those with a level in `left`. Levels in neither sorted list go with the missing rows.
    Levels { left: Vec<u32>, right: Vec<u32> },
}

impl Rule {
    /// No value is below −∞, so this parts the missing rows from all others.
    pub const MISSING_APART: Self = Self::Below { threshold: f64::NEG_INFINITY, first_right: 0 };
}

impl Candidate for Split {
    fn score(&self) -> f64 {
        self.score
    }

    fn rank(&self) -> usize {
        self.feature.index
    }
}

impl Split {
    /// Whether the two sides are in the order of the feature's values.
    pub fn is_ordered(&self) -> bool {
        matches!(self.rule, Rule::Below { first_right: 1.., .. })
    }
}
