//! From a grown draft to a finished tree: pruning, the side for unseen missing values, and the
//! leaves' rows.

use std::sync::OnceLock;

use super::gain::Regulariser;
use super::split::{Rule, Split};
use super::{Grown, Rows, Soil};
use crate::data::binned::Missing;
use crate::data::blocks;
use crate::error::Result;
use crate::kernels::partition::WORD;
use crate::kernels::{Sums, vectorized};
use crate::model::{Branch, Condition, Node};
use crate::params::{Conventions, Params, TreeMethod};

const TASK_ROWS: usize = 32_768;

/// A node as grown, in fixed-point units. Children come after their parent.
#[derive(Default)]
pub struct Draft {
    pub sums: Sums,
    pub step: f64,
    pub split: Option<DraftSplit>,
    /// A leaf's rows.
    pub rows: Rows,
}

pub struct DraftSplit {
    pub split: Split,
    pub gain: f64,
    /// The left child, with the right one after it.
    pub left: usize,
}

pub fn reaches_gamma(gain: f64, params: &Params) -> bool {
    gain >= params.gamma * (1.0 - 1e-12)
}

/// `others` are the rows outside the tree's sample.
pub fn finish(
    mut drafts: Vec<Draft>,
    others: Rows,
    regulariser: &Regulariser,
    soil: &Soil,
) -> Result<Grown> {
    prune(&mut drafts, soil)?;
    choose_unseen_sides(&mut drafts, soil)?;
    let mut other_rows = follow_splits(&drafts, others, soil)?;

    // Number the nodes level by level, whatever the order in which they grew.
    let mut order = vec![0];
    let mut grown = Grown::default();
    while let Some(&id) = order.get(grown.nodes.len()) {
        let Draft { sums, step, split, rows } = std::mem::take(&mut drafts[id]);
        let branch = split.map(|split| into_branch(split, &mut order));
        if branch.is_none() {
            grown.sampled.0.push((grown.nodes.len(), rows));
            grown.others.0.extend(other_rows[id].take().map(|rows| (grown.nodes.len(), rows)));
        }
        let (g, h) = (sums.g as f64, sums.h as f64);
        grown.slopes.push(g * soil.gradients.g_unit * soil.gradients.divisor);
        grown.is_pushed.push(step.abs() > g.abs() / (h + regulariser.lambda));
        grown.nodes.push(Node {
            value: regulariser.real_step(step),
            cover: regulariser.real_cover(sums),
            branch,
        });
    }
    Ok(grown)
}

/// Puts the split's children at the end of `order`.
fn into_branch(DraftSplit { split, gain, left }: DraftSplit, order: &mut Vec<usize>) -> Branch {
    let mut children = [left, left + 1];
    let mut missing_left = split.missing_left == Some(true);
    let condition = match split.rule {
        Rule::Below { threshold, .. } => Condition::Below(threshold),
        Rule::Levels { left, .. } if !missing_left => Condition::In(left),
        // Levels that the node never saw must go with the missing rows: list the others.
        Rule::Levels { right, .. } => {
            children.reverse();
            missing_left = false;
            Condition::In(right)
        }
    };
    let left = order.len() as u32;
    order.extend(children);
    Branch { feature: split.feature.index as u32, condition, missing_left, left, gain }
}

/// Removes, from the bottom up, splits between two leaves that gain less than `gamma`.
fn prune(drafts: &mut [Draft], soil: &Soil) -> Result<()> {
    for id in (0..drafts.len()).rev() {
        let Some(DraftSplit { gain, left, .. }) = drafts[id].split else { continue };
        let children = &mut drafts[left..left + 2];
        if !reaches_gamma(gain, soil.params) && children.iter().all(|child| child.split.is_none()) {
            let [left, right] = [0, 1].map(|side| std::mem::take(&mut children[side].rows));
            let mut rows = [left.list(soil.threads)?, right.list(soil.threads)?].concat();
            rows.sort(); // A stable sort merges two rising runs in one pass.
            (drafts[id].split, drafts[id].rows) = (None, Rows::Listed(rows));
        }
    }
    Ok(())
}

/// Where a node saw no missing value, sends them to the heavier child, or right on a tie.
fn choose_unseen_sides(drafts: &mut [Draft], soil: &Soil) -> Result<()> {
    let mut weights = leaf_weights(drafts, soil)?;
    soil.targets.team().sum(&mut weights)?;
    for (id, draft) in drafts.iter_mut().enumerate().rev() {
        if let Some(DraftSplit { split, left, .. }) = &mut draft.split {
            let (left, right) = (weights[*left], weights[*left + 1]);
            split.missing_left.get_or_insert(match soil.params.conventions {
                Conventions::Rboost => left as f64 > right as f64 * (1.0 + 1e-10),
                Conventions::Xgboost => {
                    soil.params.tree_method == TreeMethod::Exact
                        && split.feature.missing == Missing::None
                }
            });
            weights[id] = left + right;
        }
    }
    Ok(())
}

/// The weight of each draft's rows here, as a whole number.
fn leaf_weights(drafts: &[Draft], soil: &Soil) -> Result<Vec<i64>> {
    let Some(weights) = soil.targets.weights() else {
        return Ok(drafts.iter().map(|draft| draft.rows.len() as i64).collect());
    };
    let whole = soil.targets.weight_totals().to_whole();
    // By blocks of rows, whose weights stay in the cache while every leaf picks its own.
    let task_rows = TASK_ROWS.max(16 * drafts.len()).next_multiple_of(WORD);
    let parts = soil.threads.map(blocks(weights.len(), task_rows), |block| {
        let mut units = vec![0; block.len()];
        vectorized!(for (unit, &weight) in units.iter_mut().zip(&weights[block.clone()]) {
            *unit = whole(weight);
        });
        let of_leaf = |Draft { rows, .. }: &Draft| {
            let (mut total, unit) = (0, |&row: &u32| units[row as usize - block.start]);
            rows.visit_within(block.clone(), |rows| total += rows.iter().map(unit).sum::<i64>());
            total
        };
        drafts.iter().map(of_leaf).collect::<Vec<i64>>()
    })?;
    Ok((0..drafts.len()).map(|id| parts.iter().map(|part| part[id]).sum()).collect())
}

/// Sends `rows` down the finished splits, and returns those that reach each leaf.
fn follow_splits(drafts: &[Draft], rows: Rows, soil: &Soil) -> Result<Vec<OnceLock<Rows>>> {
    let reached: Vec<_> = drafts.iter().map(|_| OnceLock::new()).collect();
    soil.threads.drain((0, rows), |(id, rows)| match &drafts[id].split {
        _ if rows.len() == 0 => Ok(Vec::new()),
        &Some(DraftSplit { ref split, left, .. }) => {
            let goes_on = [left, left + 1].map(|child| drafts[child].split.is_some());
            Ok((left..).zip(rows.divide(split, goes_on, soil.threads)?).collect())
        }
        None => {
            reached[id].get_or_init(|| rows);
            Ok(Vec::new())
        }
    })?;
    Ok(reached)
}
