//! A trained model and its file format.

mod disk;
mod file;
mod link;
mod tree;
mod tree_file;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use disk::write_whole;
pub use link::Link;
pub use tree::{Branch, Condition, Node, Tree};

use crate::error::{Result, ensure};
use crate::memory::zeros;
use crate::threads::Threads;

pub const MAX_OUTPUTS: usize = 10_000;

/// An ensemble of trees. A row's raw score is the base score plus its leaves' values, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    n_features: usize,
    base_score: Vec<f64>,
    link: Link,
    trees: Vec<Arc<Tree>>,
    /// The number of trees after each round, from round 0, which has none.
    round_ends: Vec<usize>,
}

impl Model {
    /// A model with no trees yet, and an output for each base score.
    pub fn new(n_features: usize, base_score: Vec<f64>, link: Link) -> Result<Self> {
        let max_features = crate::data::MAX_FEATURES;
        ensure!(
            (1..=max_features).contains(&n_features),
            "a model has between 1 and {max_features} features, got {n_features}"
        );
        check_outputs(base_score.len())?;
        ensure!(
            base_score.iter().all(|score| score.is_finite()),
            "base_score must be finite, got {base_score:?}"
        );
        link.check(base_score.len())?;
        Ok(Self { n_features, base_score, link, trees: Vec::new(), round_ends: vec![0] })
    }

    /// Adds a round, unless one of its trees is inconsistent.
    pub fn push_round(&mut self, trees: Vec<Tree>) -> Result<()> {
        for tree in &trees {
            tree.check(self.n_features, self.n_outputs())?;
        }
        self.trees.extend(trees.into_iter().map(Arc::new));
        self.round_ends.push(self.trees.len());
        Ok(())
    }

    /// Fails unless each split on these categorical features lists only levels that they have.
    pub fn check_levels(&self, n_levels: &BTreeMap<u32, u32>) -> Result<()> {
        for branch in self.trees.iter().flat_map(|tree| &tree.nodes).flat_map(|node| &node.branch) {
            let Some(count) = n_levels.get(&branch.feature) else { continue };
            ensure!(
                matches!(&branch.condition, Condition::In(levels) if levels.last() < Some(count)),
                "a split on feature {} does not fit its {count} levels",
                branch.feature
            );
        }
        Ok(())
    }

    /// Drops all but the first `n_rounds` rounds.
    pub fn truncate(&mut self, n_rounds: usize) {
        self.round_ends.truncate(n_rounds.saturating_add(1));
        self.trees.truncate(self.round_ends[self.n_rounds()]);
    }

    /// A model of the last round alone, in time that does not grow with the others.
    pub fn last_round(&self) -> Self {
        let trees = self.trees[self.round_ends[self.n_rounds().saturating_sub(1)]..].to_vec();
        Self {
            round_ends: vec![0, trees.len()],
            trees,
            base_score: self.base_score.clone(),
            link: self.link.clone(),
            ..*self
        }
    }

    pub fn n_features(&self) -> usize {
        self.n_features
    }

    pub fn n_outputs(&self) -> usize {
        self.base_score.len()
    }

    pub fn n_rounds(&self) -> usize {
        self.round_ends.len() - 1
    }

    pub fn base_score(&self) -> &[f64] {
        &self.base_score
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    pub fn trees(&self) -> &[Arc<Tree>] {
        &self.trees
    }

    /// The positions in [`Self::trees`] of some rounds' trees.
    pub fn trees_of(&self, rounds: std::ops::Range<usize>) -> Result<std::ops::Range<usize>> {
        let n_rounds = self.n_rounds();
        ensure!(
            rounds.start <= rounds.end && rounds.end <= n_rounds,
            "n_rounds must be between 0 and {n_rounds}, got {}",
            rounds.end
        );
        Ok(self.round_ends[rounds.start]..self.round_ends[rounds.end])
    }

    /// The scores before any tree, one output after another: the base score plus any `margin`.
    pub fn start_scores(
        &self,
        n_rows: usize,
        margin: Option<&[f64]>,
        threads: &Threads,
    ) -> Result<Vec<f64>> {
        margin.map_or(Ok(()), |margin| check_margin(margin, n_rows, self.n_outputs()))?;
        let mut scores = zeros(n_rows * self.n_outputs(), threads)?;
        for (scores, &base) in scores.chunks_mut(n_rows.max(1)).zip(&self.base_score) {
            scores.fill(base);
        }
        scores
            .iter_mut()
            .zip(margin.unwrap_or_default())
            .for_each(|(score, margin)| *score += margin);
        Ok(scores)
    }
}

pub(crate) fn check_outputs(n_outputs: usize) -> Result<()> {
    ensure!(
        (1..=MAX_OUTPUTS).contains(&n_outputs),
        "a model has between 1 and {MAX_OUTPUTS} outputs or classes, got {n_outputs}"
    );
    Ok(())
}

pub(crate) fn check_margin(margin: &[f64], n_rows: usize, n_outputs: usize) -> Result<()> {
    ensure!(
        margin.len() == n_rows * n_outputs,
        "base_margin must have {n_rows} rows of {n_outputs} values, but has {} values in all",
        margin.len()
    );
    let bad = margin.iter().position(|value| !value.is_finite());
    bad.map_or(Ok(()), |at| {
        Err(crate::error::invalid!(
            "base_margin must be finite, but row {} has {}",
            at % n_rows,
            margin[at]
        ))
    })
}
