//! Reading the features that some trees split on, and no others.

use std::ops::Range;
use std::sync::Arc;

use crate::data::Table;
use crate::error::{Result, ensure};
use crate::model::{Branch, Condition, Model, Tree};
use crate::threads::Threads;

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
    pub fn new(trees: &[Arc<Tree>], threads: &Threads) -> Result<Self> {
        let (mut features, mut room) = (Distinct::default(), 0);
        for tree in trees {
            threads.check()?;
            features
                .extend(tree.nodes.iter().filter_map(|node| Some(node.branch.as_ref()?.feature)));
            room += LOOKUP_PER_SPLIT * (tree.nodes.len() / 2);
        }
        let features = features.sorted();
        let mut lookup =
            vec![UNUSED; features.last().map_or(0, |&last| room.min(last as usize + 1))];
        for (slot, &feature) in features.iter().enumerate() {
            if let Some(entry) = lookup.get_mut(feature as usize) {
                *entry = slot as u32;
            }
        }
        Ok(Self { features, lookup })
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

    /// One row of a dense table, by slot.
    pub fn row(&self, table: &Table, row: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.len()];
        table.read_many(&self.features, row..row + 1, &mut values, 1);
        values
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
            return;
        }
        // The padding keeps the columns out of each other's cache sets.
        let stride = rows.len() + 8;
        buffer.resize(READ_TOGETHER * stride, 0.0);
        for (group, features) in self.features.chunks(READ_TOGETHER).enumerate() {
            table.read_many(features, rows.clone(), buffer, stride);
            for index in 0..features.len() {
                visit(group * READ_TOGETHER + index, 0, &buffer[index * stride..][..rows.len()]);
            }
        }
    }
}

/// Gathers values and drops the repeats as it goes, so that no one sort takes long.
#[derive(Clone, Default)]
pub(super) struct Distinct<T> {
    values: Vec<T>,
    n_sorted: usize,
}

impl<T: Ord> Distinct<T> {
    const BATCH: usize = 1 << 12;

    pub fn extend(&mut self, values: impl Iterator<Item = T>) {
        self.values.extend(values);
        if self.values.len() > 4 * self.n_sorted + Self::BATCH {
            self.sort();
        }
    }

    pub fn sorted(mut self) -> Vec<T> {
        self.sort();
        self.values.shrink_to_fit();
        self.values
    }

    fn sort(&mut self) {
        self.values.sort_unstable();
        self.values.dedup();
        self.n_sorted = self.values.len();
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

/// A split as rising cuts: a value that is not NaN goes right if it reaches an odd number of them.
pub(super) fn cuts(branch: &Branch) -> impl Iterator<Item = f64> {
    let (first, levels) = match &branch.condition {
        Condition::Below(threshold) => (*threshold, &[][..]),
        Condition::In(levels) if branch.missing_left => (0.0, &levels[..]),
        Condition::In(levels) => (f64::NEG_INFINITY, &levels[..]),
    };
    // The last level takes in every larger value.
    let ends = levels.iter().flat_map(|&level| [Some(level), level.checked_add(1)]);
    std::iter::once(first).chain(ends.flatten().map(f64::from))
}
