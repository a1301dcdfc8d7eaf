//! From a grown draft to a finished tree: pruning, the side for unseen missing values, and the
//! leaves' rows.

use std::ops::Range;

use super::finder::Finder;
use super::gain::Regulariser;
use super::rows::Rows;
use super::split::{Rule, Split};
use super::{Grown, Soil};
use crate::data::binned::Missing;
use crate::error::Result;
use crate::kernels::Sums;
use crate::model::{Branch, Condition, Node};
use crate::params::{Conventions, Params, TreeMethod};

/// A node as grown, in fixed-point units. Children come after their parent.
pub struct Draft {
    pub sums: Sums,
    pub step: f64,
    pub score: f64,
    pub split: Option<DraftSplit>,
}

pub struct DraftSplit {
    pub split: Split,
    pub gain: f64,
    /// The left child, with the right one after it, once the split has been made.
    pub left: Option<usize>,
}

impl Draft {
    pub fn planned(&self) -> &DraftSplit {
        self.split.as_ref().expect("the node has a split")
    }

    fn left(&self) -> Option<usize> {
        self.split.as_ref()?.left
    }
}

pub fn reaches_gamma(gain: f64, params: &Params) -> bool {
    gain >= params.gamma * (1.0 - 1e-12)
}

pub fn finish(
    mut drafts: Vec<Draft>,
    finder: Finder,
    mut others: Rows,
    regulariser: &Regulariser,
    soil: &Soil,
) -> Result<Grown> {
    let pruned = prune(&mut drafts, soil.params);
    choose_unseen_sides(&mut drafts, &finder, soil)?;
    let other_spans = follow_splits(&drafts, &mut others, soil)?;
    let (sampled, sampled_spans) = finder.into_rows();

    // Number the nodes level by level, whatever the order in which they grew.
    let mut order = vec![0];
    let mut nodes = Vec::with_capacity(drafts.len());
    while let Some(&id) = order.get(nodes.len()) {
        let draft = &mut drafts[id];
        let branch = draft.split.take().and_then(|DraftSplit { split, gain, left }| {
            let mut children = [left?, left? + 1];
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
            Some(Branch {
                feature: split.feature.index as u32,
                condition,
                missing_left,
                left,
                gain,
            })
        });
        nodes.push(Node {
            value: regulariser.real_step(draft.step),
            cover: regulariser.real_cover(draft.sums),
            branch,
        });
    }

    let leaf_spans = |spans: &[Range<usize>]| {
        let leaves = (0..nodes.len()).filter(|&node| nodes[node].branch.is_none());
        leaves.map(|node| (node, spans[order[node]].clone())).collect::<Vec<_>>()
    };
    let is_pushed = |draft: &Draft| {
        draft.step.abs() > (draft.sums.g as f64).abs() / (draft.sums.h as f64 + regulariser.lambda)
    };
    let g_unit = soil.gradients.g_unit * soil.gradients.divisor;
    Ok(Grown {
        slopes: order.iter().map(|&id| drafts[id].sums.g as f64 * g_unit).collect(),
        is_pushed: order.iter().map(|&id| is_pushed(&drafts[id])).collect(),
        sampled: sampled.into_leaves(leaf_spans(&sampled_spans), pruned),
        others: others.into_leaves(leaf_spans(&other_spans), false),
        nodes,
    })
}

/// Removes, from the bottom up, splits between two leaves that gain less than `gamma`.
fn prune(drafts: &mut [Draft], params: &Params) -> bool {
    let mut pruned = false;
    for id in (0..drafts.len()).rev() {
        let Some(left) = drafts[id].left() else { continue };
        let is_last = drafts[left].left().is_none() && drafts[left + 1].left().is_none();
        if is_last && !reaches_gamma(drafts[id].planned().gain, params) {
            drafts[id].split = None;
            pruned = true;
        }
    }
    pruned
}

/// Where a node saw no missing value, sends them to the heavier child, or right on a tie.
fn choose_unseen_sides(drafts: &mut [Draft], finder: &Finder, soil: &Soil) -> Result<()> {
    let leaf_weight = |id: usize| match (drafts[id].left(), soil.weights) {
        (Some(_), _) => 0.0,
        (None, None) => finder.rows_of(id).len() as f64,
        (None, Some(weights)) => finder.rows_of(id).iter().map(|&row| weights[row as usize]).sum(),
    };
    let mut weights = match soil.weights {
        Some(_) => soil.threads.map(0..drafts.len(), leaf_weight)?,
        None => (0..drafts.len()).map(leaf_weight).collect(),
    };
    for (id, draft) in drafts.iter_mut().enumerate().rev() {
        if let Some(DraftSplit { split, left: Some(left), .. }) = &mut draft.split {
            let (left, right) = (weights[*left], weights[*left + 1]);
            split.missing_left.get_or_insert(match soil.params.conventions {
                Conventions::Rboost => left > right * (1.0 + 1e-10),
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

/// Sends `rows` down the finished splits, and returns each node's span of them.
fn follow_splits(drafts: &[Draft], rows: &mut Rows, soil: &Soil) -> Result<Vec<Range<usize>>> {
    let mut spans = vec![0..0; drafts.len()];
    spans[0] = rows.all();
    let mut level = vec![0];
    while !level.is_empty() {
        level.retain(|&id| drafts[id].left().is_some() && !spans[id].is_empty());
        let splits: Vec<_> =
            level.iter().map(|&id| (spans[id].clone(), &drafts[id].planned().split)).collect();
        level = level
            .iter()
            .filter_map(|&id| drafts[id].left())
            .flat_map(|left| [left, left + 1])
            .collect();
        for (&child, span) in
            level.iter().zip(rows.divide(&splits, soil.threads)?.into_iter().flatten())
        {
            spans[child] = span;
        }
    }
    Ok(spans)
}
