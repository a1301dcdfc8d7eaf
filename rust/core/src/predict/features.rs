//! Reading the features that some trees split on, and no others.

use std::ops::Range;
use std::sync::Arc;

use crate::data::Table;
use crate::error::{Result, ensure};
use crate::kernels::keys::{MISSING, key};
use crate::model::{Branch, Condition, Model, Tree};

/// The direct lookup may have this many entries for each split.
const LOOKUP_PER_SPLIT: usize = 64;
const READ_TOGETHER: usize = 8;
const UNUSED: u32 = u32::MAX;

/// The features in use, in rising order. A feature's position among them is its *slot*.
pub(crate) struct UsedFeatures {
    features: Vec<u32>,
    /// The slots of the first features. A small model of very wide data searches for the rest.
    lookup: Vec<u32>,
}

impl UsedFeatures {
    pub fn new(trees: &[Arc<Tree>]) -> Self {
        let nodes = trees.iter().flat_map(|tree| &tree.nodes);
        let mut features: Vec<u32> =
            nodes.filter_map(|node| Some(node.branch.as_ref()?.feature)).collect();
        let room = LOOKUP_PER_SPLIT * features.len();
        features.sort_unstable();
        features.dedup();
        features.shrink_to_fit();
        let mut lookup =
            vec![UNUSED; features.last().map_or(0, |&last| room.min(last as usize + 1))];
        for (slot, &feature) in features.iter().enumerate() {
            if let Some(entry) = lookup.get_mut(feature as usize) {
                *entry = slot as u32;
            }
        }
        Self { features, lookup }
    }

    pub fn len(&self) -> usize {
        self.features.len()
    }

    pub fn feature(&self, slot: usize) -> usize {
        self.features[slot] as usize
    }

    /// The slot of a feature that is in use.
    pub fn slot(&self, feature: u32) -> usize {
        self.find(feature).expect("a tree splits on the feature")
    }

    #[inline]
    fn find(&self, feature: u32) -> Option<usize> {
        match self.lookup.get(feature as usize) {
            Some(&slot) => (slot != UNUSED).then_some(slot as usize),
            None => self.features.binary_search(&feature).ok(),
        }
    }

    /// Calls `visit(slot, at, values)` for the stored values of some rows: a dense table's by
    /// column, a sparse table's one by one. `at` is the place of `values[0]` among `rows`.
    #[inline(always)]
    pub fn read(
        &self,
        table: &Table,
        rows: Range<usize>,
        buffer: &mut Vec<f64>,
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) {
        if let Table::SparseRows(sparse) = table {
            for (at, row) in rows.enumerate() {
                for (&feature, &value) in sparse.lane(row, buffer).iter().zip(buffer.iter()) {
                    if let Some(slot) = self.find(feature) {
                        visit(slot, at, &[value]);
                    }
                }
            }
        } else {
            // The padding keeps the columns out of each other's cache sets.
            let stride = rows.len() + 8;
            buffer.resize(READ_TOGETHER * stride, 0.0);
            for (group, features) in self.features.chunks(READ_TOGETHER).enumerate() {
                table.read_many(features, rows.clone(), buffer, stride);
                for index in 0..features.len() {
                    visit(
                        group * READ_TOGETHER + index,
                        0,
                        &buffer[index * stride..][..rows.len()],
                    );
                }
            }
        }
    }
}

/// Fails unless the model can read the table.
pub(crate) fn check_table(model: &Model, table: &Table) -> Result<()> {
    let (given, known) = (table.n_columns(), model.n_features());
    ensure!(
        given == known,
        "X has {given} features, but the model is expecting {known} features as input"
    );
    ensure!(
        !matches!(table, Table::SparseColumns(_)),
        "a sparse table must be compressed by row for prediction"
    );
    Ok(())
}

/// A split as keys in rising order: a value goes right if it reaches an odd number of them.
pub(super) fn boundaries(branch: &Branch) -> impl Iterator<Item = u64> {
    let (first, levels) = match &branch.condition {
        Condition::Below(threshold) => (*threshold, &[][..]),
        Condition::In(levels) if branch.missing_left => (0.0, &levels[..]),
        Condition::In(levels) => (f64::NEG_INFINITY, &levels[..]),
    };
    // The last level takes in every larger value.
    let end = |level: u32| level.checked_add(1).map_or(MISSING, |next| key(next.into()));
    let levels = levels.iter().flat_map(move |&level| [key(level.into()), end(level)]);
    std::iter::once(key(first)).chain(levels).chain(branch.missing_left.then_some(MISSING))
}
