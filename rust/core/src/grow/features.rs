//! Which features a node may split on: column sampling and interaction constraints.

use std::sync::Arc;

use crate::params::Params;
use crate::random::Key;

/// A set of features. The default holds all.
#[derive(Clone, Default)]
pub struct FeatureSet(Option<Arc<[bool]>>);

impl FeatureSet {
    #[inline]
    pub fn contains(&self, feature: usize) -> bool {
        self.0.as_ref().is_none_or(|members| members[feature])
    }

    fn of(members: impl IntoIterator<Item = usize>, n_features: usize) -> Self {
        let mut flags = vec![false; n_features];
        members.into_iter().for_each(|feature| flags[feature] = true);
        Self(Some(flags.into()))
    }

    /// A random `share` of the members, rounded down, but at least one.
    fn sample(&self, share: f64, key: Key, n_features: usize) -> Self {
        if share >= 1.0 {
            return self.clone();
        }
        let mut members: Vec<usize> =
            (0..n_features).filter(|&feature| self.contains(feature)).collect();
        let count = ((share * members.len() as f64 + 1e-9) as usize).max(1);
        if count < members.len() {
            members.select_nth_unstable_by_key(count, |&feature| key.with(feature));
            members.truncate(count);
        }
        Self::of(members, n_features)
    }
}

/// Draws the features of one tree's nodes.
pub struct FeatureDraw<'a> {
    params: &'a Params,
    n_features: usize,
    key: Key,
    pub of_tree: FeatureSet,
}

impl<'a> FeatureDraw<'a> {
    pub fn new(params: &'a Params, n_features: usize, key: Key) -> Self {
        let of_tree =
            FeatureSet::default().sample(params.colsample_bytree, key.with(0), n_features);
        Self { params, n_features, key, of_tree }
    }

    /// The features of a node. `path` has the distinct features split on above it.
    pub fn of_node(&self, depth: usize, node_key: Key, path: &[usize]) -> FeatureSet {
        let level_key = self.key.with(1).with(depth);
        let mut features =
            self.of_tree.sample(self.params.colsample_bylevel, level_key, self.n_features);
        if let Some(groups) =
            self.params.interaction_constraints.as_ref().filter(|_| !path.is_empty())
        {
            let open =
                groups.iter().filter(|group| path.iter().all(|feature| group.contains(feature)));
            let allowed = open.flatten().chain(path).copied();
            features = FeatureSet::of(
                allowed.filter(|&feature| features.contains(feature)),
                self.n_features,
            );
        }
        features.sample(self.params.colsample_bynode, node_key, self.n_features)
    }
}
