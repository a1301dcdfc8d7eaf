//! One tree.

use crate::error::{Result, ensure};

/// Node 0 is the root, and children come after their parent.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    /// The output whose score the tree adds to.
    pub output: usize,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What a leaf adds to the score, learning rate included. At a split, what it would add as a leaf.
    pub value: f64,
    /// The sum of its training rows' hessians.
    pub cover: f64,
    /// `None` at a leaf.
    pub branch: Option<Branch>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub feature: u32,
    pub condition: Condition,
    pub missing_left: bool,
    /// The left child. The right child is the node after it.
    pub left: u32,
    pub gain: f64,
}

/// Which values go left.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Below(f64),
    /// These level numbers, which rise. A negative level is missing.
    In(Vec<u32>),
}

impl Branch {
    #[inline]
    pub fn goes_left(&self, value: f64) -> bool {
        match &self.condition {
            Condition::Below(threshold) if !value.is_nan() => value < *threshold,
            Condition::In(levels) if value >= 0.0 => levels.binary_search(&(value as u32)).is_ok(),
            _ => self.missing_left,
        }
    }
}

impl Tree {
    /// Fails unless the nodes form one tree, within a model of this size.
    pub(super) fn check(&self, n_features: usize, n_outputs: usize) -> Result<()> {
        ensure!(self.output < n_outputs, "a tree adds to output {} of {n_outputs}", self.output);
        ensure!(!self.nodes.is_empty(), "a tree has no nodes");
        let mut has_parent = vec![false; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            ensure!(index == 0 || has_parent[index], "node {index} of a tree has no parent");
            ensure!(node.value.is_finite(), "node {index} of a tree has the value {}", node.value);
            ensure!(node.cover >= 0.0, "node {index} of a tree has the cover {}", node.cover);
            let Some(branch) = &node.branch else { continue };
            let (feature, left) = (branch.feature as usize, branch.left as usize);
            ensure!(
                feature < n_features,
                "node {index} of a tree splits on feature {feature} of {n_features}"
            );
            ensure!(
                left > index && has_parent.get(left..left + 2) == Some(&[false, false]),
                "node {index} of a tree has children that are out of range or shared"
            );
            has_parent[left..left + 2].fill(true);
            let is_sound = match &branch.condition {
                Condition::Below(threshold) => !threshold.is_nan(),
                Condition::In(levels) => levels.is_sorted_by(|a, b| a < b),
            };
            ensure!(is_sound, "node {index} of a tree has a NaN threshold or unsorted categories");
        }
        Ok(())
    }
}
