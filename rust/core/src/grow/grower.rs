//! Decides which nodes to split, and in what order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::features::FeatureDraw;
use super::finder::{Family, Finder, Request};
use super::gain::{Bounds, Regulariser, Scorer};
use super::prune::{Draft, DraftSplit, finish, reaches_gamma};
use super::scan::Query;
use super::{Gradients, Leaves};
use crate::data::layout::Group;
use crate::error::Result;
use crate::kernels::Sums;
use crate::model::Node;
use crate::params::{Conventions, GrowPolicy, Params, Pruning};
use crate::random::Key;
use crate::threads::Threads;

/// XGBoost's floor of 1e-6, on a gain that lacks the ½.
const XGBOOST_LEAST_GAIN: f64 = 0.5e-6;

/// What a tree grows from.
pub struct Soil<'a> {
    pub groups: &'a [&'a Group],
    pub n_features: usize,
    pub gradients: &'a Gradients<'a>,
    pub weights: Option<&'a [f64]>,
    pub params: &'a Params,
    /// The longest step of a leaf.
    pub cap: Option<f64>,
    pub key: Key,
    pub threads: &'a Threads,
}

/// A tree whose values are full steps, before the learning rate.
pub struct Grown {
    pub nodes: Vec<Node>,
    /// Each node's weighted sum of gradients.
    pub slopes: Vec<f64>,
    /// Whether each node's bounds made its step longer than it would be alone.
    pub is_pushed: Vec<bool>,
    pub sampled: Leaves,
    /// The rows that did not shape the tree.
    pub others: Leaves,
}

/// Where a node stands in the tree.
struct Place {
    depth: usize,
    key: Key,
    bounds: Bounds,
    /// The distinct features above it, if interactions are constrained.
    path: Vec<usize>,
}

struct Grower<'a> {
    soil: &'a Soil<'a>,
    regulariser: Regulariser,
    draw: FeatureDraw<'a>,
    finder: Finder<'a>,
    drafts: Vec<Draft>,
    places: Vec<Place>,
    /// Leaves with a split to make: the best gain first, then the oldest.
    waiting: BinaryHeap<(u64, Reverse<usize>)>,
}

pub fn grow(soil: &Soil) -> Result<Grown> {
    let regulariser = Regulariser::new(soil.params, soil.gradients);
    let draw = FeatureDraw::new(soil.params, soil.n_features, soil.key.with(0));
    let (finder, others) = Finder::new(soil.groups, &draw.of_tree, soil.gradients, soil.threads);
    let mut grower = Grower {
        soil,
        regulariser,
        draw,
        finder,
        drafts: Vec::new(),
        places: Vec::new(),
        waiting: BinaryHeap::new(),
    };
    let place = Place {
        depth: 0,
        key: soil.key.with(1),
        bounds: regulariser.capped(soil.cap),
        path: Vec::new(),
    };
    let root = grower.add_node(soil.gradients.total, place);
    let mut families = vec![Family { parent: None, nodes: vec![root] }];
    let mut splits_left = soil.params.max_leaves.map_or(usize::MAX, |leaves| leaves - 1);
    // With no limit on leaves, the order of growth cannot change the tree, and levels are faster.
    let by_loss =
        soil.params.grow_policy == GrowPolicy::Lossguide && soil.params.max_leaves.is_some();
    while splits_left > 0 {
        grower.search(families)?;
        let chosen = grower.choose(if by_loss { 1 } else { splits_left });
        if chosen.is_empty() {
            break;
        }
        splits_left -= chosen.len();
        families = grower.split(&chosen)?;
    }
    finish(grower.drafts, grower.finder, others, &regulariser, soil)
}

impl<'a> Grower<'a> {
    /// Adds a leaf, and returns it with a request for its split if it may have one.
    fn add_node(&mut self, sums: Sums, place: Place) -> (usize, Option<Request<'a>>) {
        let params = self.soil.params;
        let scorer = Scorer { regulariser: self.regulariser, total: sums, bounds: place.bounds };
        let (step, score) = self.regulariser.leaf(sums, place.bounds);
        let may_split = |depth: usize| params.max_depth.is_none_or(|limit| depth < limit);
        let request = (may_split(place.depth) && sums.h as f64 >= 2.0 * self.regulariser.min_h)
            .then(|| Request {
                query: Query {
                    params,
                    scorer,
                    features: self.draw.of_node(place.depth, place.key.with(2), &place.path),
                    floor: scorer.floor(score),
                    dispersion: self.soil.gradients.dispersion,
                },
                has_future: may_split(place.depth + 1),
            });
        self.drafts.push(Draft { sums, step, score, split: None });
        self.places.push(place);
        (self.drafts.len() - 1, request)
    }

    fn search(&mut self, mut families: Vec<Family>) -> Result<()> {
        let is_barren =
            |family: &mut Family| family.nodes.iter().all(|(_, request)| request.is_none());
        for parent in families.extract_if(.., is_barren).filter_map(|family| family.parent) {
            self.finder.release(parent);
        }
        for (node, split) in self.finder.find(&families)? {
            let draft = &mut self.drafts[node];
            let (gain, merit) = (0.5 * (split.score - draft.score), split.merit - draft.score);
            let gain = self.regulariser.real_gain(gain);
            let params = self.soil.params;
            if (params.pruning == Pruning::Pre && !reaches_gamma(gain, params))
                || (params.conventions == Conventions::Xgboost && gain <= XGBOOST_LEAST_GAIN)
            {
                self.finder.release(node);
                continue;
            }
            draft.split = Some(DraftSplit { split, gain, left: None });
            // Without their last bits, gains that differ only by rounding are tied.
            self.waiting.push(((merit.to_bits() + (1 << 15)) >> 16, Reverse(node)));
        }
        Ok(())
    }

    /// Up to `count` of the best waiting leaves.
    fn choose(&mut self, count: usize) -> Vec<usize> {
        let best = std::iter::from_fn(|| self.waiting.pop()).take(count);
        let mut chosen: Vec<usize> = best.map(|(_, Reverse(node))| node).collect();
        chosen.sort_unstable();
        chosen
    }

    fn split(&mut self, chosen: &[usize]) -> Result<Vec<Family<'a>>> {
        let splits: Vec<_> =
            chosen.iter().map(|&node| (node, &self.drafts[node].planned().split)).collect();
        self.finder.apply(&splits)?;
        Ok(chosen.iter().map(|&node| self.add_children(node)).collect())
    }

    fn add_children(&mut self, parent: usize) -> Family<'a> {
        let left = self.drafts.len();
        let (draft, place) = (&mut self.drafts[parent], &mut self.places[parent]);
        let planned = draft.split.as_mut().expect("a chosen leaf has a split");
        planned.left = Some(left);
        let (split, params) = (&planned.split, self.soil.params);
        let sums = [split.left, draft.sums - split.left];
        let bounds = match params.monotone(split.feature.index) {
            sign if sign != 0 && split.is_ordered() => place
                .bounds
                .divide(sign, sums.map(|sums| self.regulariser.leaf(sums, place.bounds).0)),
            _ => [place.bounds; 2],
        };
        let mut path = std::mem::take(&mut place.path);
        if params.interaction_constraints.is_some() && !path.contains(&split.feature.index) {
            path.push(split.feature.index);
        }
        let (depth, key) = (place.depth + 1, place.key);
        let child = |side: usize| {
            self.add_node(
                sums[side],
                Place { depth, key: key.with(side), bounds: bounds[side], path: path.clone() },
            )
        };
        Family { parent: Some(parent), nodes: [0, 1].map(child).into() }
    }
}
