//! Decides which nodes to split, and in what order.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::features::FeatureDraw;
use super::finder::Finder;
use super::gain::{Bounds, Regulariser, Scorer};
use super::pooled::PooledFinder;
use super::prune::{Draft, DraftSplit, finish, reaches_gamma};
use super::scan::{Floor, Query};
use super::split::Split;
use super::splitter::{Found, Order, Request, Splitter};
use super::{Gradients, Leaves};
use crate::data::Targets;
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
    pub targets: &'a Targets,
    pub params: &'a Params,
    /// The longest step of a leaf.
    pub cap: Option<f64>,
    pub key: Key,
    pub threads: &'a Threads,
}

/// A tree whose values are full steps, before the learning rate.
#[derive(Default)]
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
    sums: Sums,
    depth: usize,
    key: Key,
    bounds: Bounds,
    /// The distinct features above it, if interactions are constrained.
    path: Vec<usize>,
}

/// A leaf with a split that it could make.
struct Bud<H> {
    id: usize,
    place: Place,
    holding: H,
    split: Split,
    gain: f64,
    /// Its gain in fixed-point units, without the last bits, so that rounding decides no tie.
    priority: u64,
}

struct Grower<'a, S> {
    soil: &'a Soil<'a>,
    regulariser: Regulariser,
    draw: FeatureDraw<'a>,
    splitter: S,
    drafts: Mutex<Vec<Draft>>,
}

pub fn grow(soil: &Soil) -> Result<Grown> {
    let draw = FeatureDraw::new(soil.params, soil.n_features, soil.key.with(0));
    if soil.targets.team().is_alone() {
        let finder = Finder::new(soil.groups, &draw.of_tree, soil.gradients, soil.threads);
        Grower::grow(soil, finder, draw)
    } else {
        Grower::grow(soil, PooledFinder::new(soil, &draw.of_tree), draw)
    }
}

impl<'a, S: Splitter> Grower<'a, S> {
    fn grow(soil: &'a Soil<'a>, splitter: S, draw: FeatureDraw<'a>) -> Result<Grown> {
        let regulariser = Regulariser::new(soil.params, soil.gradients);
        let drafts = Mutex::new(vec![Draft::default()]);
        let grower = Self { soil, regulariser, draw, splitter, drafts };
        let place = Place {
            sums: soil.gradients.total,
            depth: 0,
            key: soil.key.with(1),
            bounds: regulariser.capped(soil.cap),
            path: Vec::new(),
        };
        let (root, others) = grower.splitter.root(grower.request(&place))?;
        match (grower.add_leaf(0, place, root), soil.params.max_leaves) {
            (None, _) => {}
            (Some(root), None) => grower.split_all(root)?,
            (Some(root), Some(max_leaves)) => grower.split_best_first(root, max_leaves - 1)?,
        }
        let drafts = std::mem::take(&mut *grower.drafts());
        finish(drafts, others, &regulariser, soil)
    }

    /// With no limit on leaves, the order of growth cannot change the tree.
    fn split_all(&self, root: Bud<S::Holding>) -> Result<()> {
        let Some(batch_size) = self.splitter.batch_size() else {
            return self.soil.threads.drain(root, |bud| self.split([bud], true));
        };
        // The deepest first, so that few leaves keep histograms at a time.
        let mut waiting = vec![root];
        while !waiting.is_empty() {
            let batch = waiting.split_off(waiting.len().saturating_sub(batch_size));
            waiting.extend(self.split(batch, true)?);
        }
        Ok(())
    }

    fn drafts(&self) -> MutexGuard<'_, Vec<Draft>> {
        self.drafts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the best splits of each level, or the best split of all, until none may be made.
    fn split_best_first(&self, root: Bud<S::Holding>, mut splits_left: usize) -> Result<()> {
        // The best gain first, and then the oldest.
        let mut waiting = BTreeMap::from([((Reverse(root.priority), 0), root)]);
        let mut age = 0;
        while splits_left > 0 && !waiting.is_empty() {
            let count = match self.soil.params.grow_policy {
                GrowPolicy::Depthwise => splits_left,
                GrowPolicy::Lossguide => 1,
            };
            let mut chosen: Vec<_> =
                std::iter::from_fn(|| waiting.pop_first()).take(count).collect();
            chosen.sort_unstable_by_key(|&((_, age), _)| age);
            splits_left -= chosen.len();
            for bud in self.split(chosen.into_iter().map(|(_, bud)| bud), splits_left > 0)? {
                age += 1;
                waiting.insert((Reverse(bud.priority), age), bud);
            }
        }
        waiting.into_values().for_each(|bud| self.drafts()[bud.id].rows = bud.holding.into());
        Ok(())
    }

    /// Makes the buds' splits, and returns those of their children that can be split in turn.
    fn split(
        &self,
        buds: impl IntoIterator<Item = Bud<S::Holding>>,
        goes_on: bool,
    ) -> Result<Vec<Bud<S::Holding>>> {
        let open = |Bud { id, place, holding, split, gain, .. }| {
            (holding, (id, self.child_places(&place, &split), split, gain))
        };
        let (holdings, parents): (Vec<_>, Vec<_>) = buds.into_iter().map(open).unzip();
        let orders = holdings.into_iter().zip(&parents).map(|(holding, (_, places, split, _))| {
            let request = |place| goes_on.then(|| self.request(place)).flatten();
            Order { holding, split, requests: places.each_ref().map(request) }
        });
        let families = self.splitter.divide_each(orders.collect())?;
        let mut buds = Vec::new();
        for ((id, places, split, gain), found) in parents.into_iter().zip(families) {
            let left = {
                let mut drafts = self.drafts();
                let left = drafts.len();
                drafts.resize_with(left + 2, Draft::default);
                drafts[id].split = Some(DraftSplit { split, gain, left });
                left
            };
            let children = (left..).zip(places).zip(found);
            buds.extend(
                children.filter_map(|((id, place), found)| self.add_leaf(id, place, found)),
            );
        }
        Ok(buds)
    }

    fn child_places(&self, parent: &Place, split: &Split) -> [Place; 2] {
        let (params, feature) = (self.soil.params, split.feature.index);
        let sums = [split.left, parent.sums - split.left];
        let bounds = match params.monotone(feature) {
            sign if sign != 0 && split.is_ordered() => parent
                .bounds
                .divide(sign, sums.map(|sums| self.regulariser.leaf(sums, parent.bounds).0)),
            _ => [parent.bounds; 2],
        };
        let mut path = parent.path.clone();
        if params.interaction_constraints.is_some() && !path.contains(&feature) {
            path.push(feature);
        }
        [0, 1].map(|side| Place {
            sums: sums[side],
            depth: parent.depth + 1,
            key: parent.key.with(side),
            bounds: bounds[side],
            path: path.clone(),
        })
    }

    /// The request for a node's best split, if it may have one.
    fn request(&self, place: &Place) -> Option<Request<'a>> {
        let params = self.soil.params;
        let may_split = |depth: usize| params.max_depth.is_none_or(|limit| depth < limit);
        if !may_split(place.depth) || (place.sums.h as f64) < 2.0 * self.regulariser.min_h {
            return None;
        }
        let scorer =
            Scorer { regulariser: self.regulariser, total: place.sums, bounds: place.bounds };
        let features = self.draw.of_node(place.depth, place.key.with(2), &place.path);
        let query = Query {
            params,
            scorer,
            features,
            floor: Floor::new(scorer.floor()),
            dispersion: self.soil.gradients.dispersion,
        };
        Some(Request { query, has_future: may_split(place.depth + 1) })
    }

    /// Records a leaf, and returns it as a bud if its split gains enough.
    fn add_leaf(
        &self,
        id: usize,
        place: Place,
        Found { holding, split }: Found<S::Holding>,
    ) -> Option<Bud<S::Holding>> {
        let params = self.soil.params;
        let (step, score) = self.regulariser.leaf(place.sums, place.bounds);
        let gain = split
            .as_ref()
            .map_or(0.0, |split| self.regulariser.real_gain(0.5 * (split.score - score)));
        let is_enough = (params.pruning == Pruning::Post || reaches_gamma(gain, params))
            && (params.conventions == Conventions::Rboost || gain > XGBOOST_LEAST_GAIN);
        let draft = Draft { sums: place.sums, step, ..Draft::default() };
        let Some(split) = split.filter(|_| is_enough) else {
            self.drafts()[id] = Draft { rows: holding.into(), ..draft };
            return None;
        };
        self.drafts()[id] = draft;
        let priority = ((split.score - score).to_bits() + (1 << 15)) >> 16;
        Some(Bud { id, place, holding, split, gain, priority })
    }
}
