//! Arranges binned features into groups, each in the form in which its sums are cheapest.
//!
//! The form changes only the time taken: every form gives a feature the same sums by bin.

use std::borrow::Borrow;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::binned::{Feature, Scale};
use super::cache::Cache;
use super::exclusive::{exclusive_sets, overflow_a_byte};
use super::stores::{dense_store, sorted_store, sparse_store, wide_store};
use crate::error::Result;
use crate::kernels::histogram::{ByteRows, SlotRows, WideRows};
use crate::threads::Threads;

/// Byte columns in a group: its histogram stays near the core, and a row in one cache line.
const GROUP_COLUMNS: usize = ByteRows::MAX_WIDTH;
const GROUP_SLOTS: usize = GROUP_COLUMNS * 256;
/// Other groups also need so many entries in a row, to repay their pass over the rows.
const GROUP_ROW_ENTRIES: usize = 16;
/// A sparse entry costs about this many dense ones, and a sparse row as many as `SPARSE_ROW_COST`.
const SPARSE_ENTRY_COST: f64 = 2.0;
const SPARSE_ROW_COST: f64 = 16.0;
/// With fewer entries per bin than this, a histogram for each node costs more than sorted lists.
const MIN_ENTRIES_PER_BIN: usize = 8;
const SORTED_GROUP_ENTRIES: usize = 16_384;
/// In memory, dense bins of this size are not also kept column by column.
const LARGE_BYTES: usize = 64 << 20;

/// Features that one task sums and scans together.
pub struct Group {
    pub bundles: Vec<Bundle>,
    pub n_slots: usize,
    pub store: Store,
    /// How many rows each slot has, once a tree has needed that.
    pub counts: OnceLock<Vec<i64>>,
}

/// Features that share `n_slots` slots from `offset`: slot = code₀ + n₀ (code₁ + n₁ (…)).
///
/// Only dense groups bundle several features, so that one update serves them all.
pub struct Bundle {
    pub features: Vec<Arc<Feature>>,
    pub offset: usize,
    pub n_slots: usize,
    /// Instead, each feature has its own run of slots, and a row is in that of its one uncommon code.
    pub is_exclusive: bool,
}

pub enum Store {
    /// A byte for each row and bundle.
    Dense(Arc<ByteRows>),
    /// A slot for each row and feature.
    Wide(WideRows),
    /// Each row's slots, without the features' common codes.
    Sparse(SlotRows),
    Sorted(Entries),
}

/// A node's cells in the order of their slots. Features may leave out their common codes.
#[derive(Clone, Default)]
pub struct Entries {
    /// Positions among the node's rows.
    pub rows: Vec<u32>,
    /// Empty if every feature is ordered and has an entry for each row. Few codes are then read,
    /// so looking those up costs less than dividing them all at each split.
    pub slots: Vec<u32>,
}

/// What holds for every arrangement of one dataset's features.
pub struct Layout {
    /// A team sums its members' histograms, and so has no use for sorted groups.
    pub may_sort: bool,
    /// Where the groups are kept, if not in memory.
    pub cache_dir: Option<PathBuf>,
}

impl Layout {
    pub fn cache(&self) -> Result<Cache> {
        Cache::new(self.cache_dir.as_deref())
    }
}

pub fn arrange(
    features: Vec<Feature>,
    n_rows: usize,
    layout: &Layout,
    threads: &Threads,
) -> Result<Vec<Group>> {
    let cache = &layout.cache()?;
    let [mut dense, mut wide, mut sparse, mut sorted] = [const { Vec::new() }; 4];
    let (mut sparse_saving, mut must_be_sparse) = (0.0, false);
    for feature in features.into_iter().filter(|feature| feature.n_codes() > 1) {
        let n_codes = feature.n_codes();
        let is_wide = n_codes > 256;
        let dense_cost = if n_codes > 16 {
            1.0
        } else {
            f64::from(usize::BITS - (n_codes - 1).leading_zeros()) / 8.0
        };
        let saving = dense_cost - SPARSE_ENTRY_COST * feature.n_uncommon as f64 / n_rows as f64;
        let is_thin = feature.n_uncommon < MIN_ENTRIES_PER_BIN * (n_codes - 2);
        let is_ranked = is_wide && matches!(feature.scale, Scale::Values(_));
        if layout.may_sort && (is_ranked || (is_thin && (is_wide || feature.rows.is_some()))) {
            sorted.push(feature);
        } else if is_wide && saving <= 0.0 {
            wide.push(feature);
        } else if saving > 0.0 {
            must_be_sparse |= is_wide;
            sparse_saving += saving;
            sparse.push(feature);
        } else {
            dense.push(feature);
        }
    }
    if !must_be_sparse && sparse_saving < SPARSE_ROW_COST {
        dense.append(&mut sparse);
    }

    let (mut bundles, dense) = exclusive_sets(dense, n_rows, threads)?;
    bundles.extend(bundle(dense, n_rows));
    let width = bundles.len().div_ceil(bundles.len().div_ceil(GROUP_COLUMNS).max(1)).max(1);
    let is_large = bundles.len() * n_rows > LARGE_BYTES && !cache.is_on_disk();
    let mut bundles = bundles.into_iter().peekable();
    let batches_of_bundles = std::iter::from_fn(|| {
        bundles.peek().is_some().then(|| bundles.by_ref().take(width).collect())
    });
    let mut groups = threads.try_map(batches_of_bundles, |mut batch: Vec<Vec<_>>| {
        // Last and together, so that a small node can sort them all as one vector.
        batch.sort_by_key(|features| Bundle::is_ordered(features));
        Group::new(batch, |bundles| dense_store(bundles, n_rows, is_large, cache, threads))
    })?;
    let is_full = |slots, entries| slots >= GROUP_SLOTS && entries >= GROUP_ROW_ENTRIES * n_rows;
    groups.extend(threads.try_map(batches(wide, is_full), |batch| {
        Group::new(batch, |bundles| wide_store(bundles, n_rows, cache, threads))
    })?);
    groups.extend(threads.try_map(batches(sparse, is_full), |batch| {
        Group::new(batch, |bundles| sparse_store(bundles, n_rows, cache))
    })?);
    let sorted = batches(sorted, |_, entries| entries >= SORTED_GROUP_ENTRIES);
    groups.extend(
        threads.try_map(sorted, |batch| {
            Group::new(batch, |bundles| Ok(sorted_store(bundles, n_rows)))
        })?,
    );
    Ok(groups)
}

impl Group {
    fn new(
        members: Vec<Vec<Feature>>,
        store: impl FnOnce(&mut [Bundle]) -> Result<Store>,
    ) -> Result<Self> {
        let mut n_slots = 0;
        let place = |features: Vec<Feature>| {
            let is_exclusive = features.len() > 1 && overflow_a_byte(&features);
            let sizes = features.iter().map(Feature::n_codes);
            let size = if is_exclusive { sizes.sum() } else { sizes.product() };
            let offset = n_slots;
            n_slots += with_gap(size);
            let features = features.into_iter().map(Arc::new).collect();
            Bundle { features, offset, n_slots: size, is_exclusive }
        };
        let mut bundles: Vec<Bundle> = members.into_iter().map(place).collect();
        Ok(Self { store: store(&mut bundles)?, bundles, n_slots, counts: OnceLock::new() })
    }
}

impl Bundle {
    /// Whether the slots of a bundle of these features are in the order of one feature's values.
    pub fn is_ordered(features: &[impl Borrow<Feature>]) -> bool {
        matches!(features, [only] if !matches!(only.borrow().scale, Scale::Levels(_)))
    }
}

/// The room for `n_slots`. A gap keeps like bundles' commonest slots out of one set of the cache.
fn with_gap(n_slots: usize) -> usize {
    n_slots + if n_slots.is_multiple_of(32) { 4 } else { 0 }
}

/// Packs features with few codes into shared bytes.
fn bundle(mut features: Vec<Feature>, n_rows: usize) -> Vec<Vec<Feature>> {
    // Each node has to unpack a bundle's slots, which only enough rows repay.
    let capacity = (n_rows / 128).clamp(16, 256);
    features.sort_by_key(|feature| std::cmp::Reverse(feature.n_codes()));
    let mut features = std::collections::VecDeque::from(features);
    let mut bundles = Vec::new();
    while let Some(largest) = features.pop_front() {
        let mut n_slots = largest.n_codes();
        let mut bundle = vec![largest];
        while let Some(fitting) =
            features.remove(features.partition_point(|f| n_slots * f.n_codes() > capacity))
        {
            n_slots *= fitting.n_codes();
            bundle.push(fitting);
        }
        bundles.push(bundle);
    }
    bundles
}

/// Cuts `features` into batches of unbundled features, each closed once `is_full(slots, entries)`.
fn batches(
    features: Vec<Feature>,
    is_full: impl Fn(usize, usize) -> bool,
) -> Vec<Vec<Vec<Feature>>> {
    let mut batches: Vec<Vec<_>> = Vec::new();
    let (mut slots, mut entries) = (0, 0);
    for feature in features {
        if batches.is_empty()
            || is_full(slots, entries)
            || slots + with_gap(feature.n_codes()) > u32::MAX as usize - ByteRows::SPARE_SLOTS
        {
            batches.push(Vec::new());
            (slots, entries) = (0, 0);
        }
        slots += with_gap(feature.n_codes());
        entries += feature.n_uncommon;
        batches.last_mut().expect("a batch is open").push(vec![feature]);
    }
    batches
}
