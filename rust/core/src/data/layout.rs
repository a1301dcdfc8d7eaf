//! Arranges binned features into groups, each in the form in which its sums are cheapest.
//!
//! The form changes only the time taken: every form gives a feature the same sums by bin.

use std::path::PathBuf;
use std::sync::Arc;

use super::binned::{Codes, Feature, Scale};
use super::blocks;
use super::cache::Cache;
use super::exclusive::{exclusive_sets, overflow_a_byte};
use super::packed::Packed;
use crate::error::Result;
use crate::kernels::buffer::Buffer;
use crate::kernels::histogram::{ByteRows, SlotRows, WideRows};
use crate::kernels::vectorized;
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
const TASK_ROWS: usize = 16_384;
const TILE_ROWS: usize = 512;

/// Features that one task sums and scans together.
pub struct Group {
    pub bundles: Vec<Bundle>,
    pub n_slots: usize,
    pub store: Store,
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
    let mut groups = threads.try_map(batches_of_bundles, |batch| {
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
        Ok(Self { store: store(&mut bundles)?, bundles, n_slots })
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

/// With `is_large`, a feature that has a byte to itself gives up its own copy of the codes.
fn dense_store(
    bundles: &mut [Bundle],
    n_rows: usize,
    is_large: bool,
    cache: &Cache,
    threads: &Threads,
) -> Result<Store> {
    let width = bundles.len();
    let mut bytes = cache.large_draft(n_rows * width + ByteRows::SPARE_BYTES, threads)?;
    let tasks = bytes.pieces(0..n_rows * width, TASK_ROWS * width).enumerate();
    threads.try_map(tasks, |(task, mut piece)| {
        for (tile, bytes) in piece.cells().chunks_mut(TILE_ROWS * width).enumerate() {
            let first = task * TASK_ROWS + tile * TILE_ROWS;
            let rows = first..first + bytes.len() / width;
            for (column, bundle) in bundles.iter().enumerate() {
                let packed = bundle.pack(rows.clone());
                bytes
                    .chunks_exact_mut(width)
                    .zip(packed)
                    .for_each(|(row, byte)| row[column] = byte);
            }
        }
        piece.commit()
    })?;
    let offsets = bundles.iter().map(|bundle| bundle.offset).collect();
    let rows = Arc::new(ByteRows::new(bytes.finish()?, offsets));
    for (bundle, packed) in bundles.iter_mut().zip(Packed::columns(&rows)).filter(|_| is_large) {
        if let [feature] = &mut bundle.features[..] {
            let feature = Arc::get_mut(feature).expect("no split refers to the feature yet");
            (feature.codes, feature.rows, feature.packed) =
                (Codes::U8(Buffer::default()), None, Some(packed));
        }
    }
    Ok(Store::Dense(rows))
}

impl Bundle {
    /// The bundle's byte for each of at most `TILE_ROWS` rows.
    fn pack(&self, rows: std::ops::Range<usize>) -> [u8; TILE_ROWS] {
        let mut packed = [if self.is_exclusive { self.features[0].common as u8 } else { 0 }; _];
        let mut start = self.n_slots;
        for feature in self.features.iter().rev() {
            let common = feature.common as u8;
            let mut codes = [common; TILE_ROWS];
            feature.read_bytes(rows.clone(), &mut codes);
            let cells = packed.iter_mut().zip(codes);
            if self.is_exclusive {
                start -= feature.n_codes();
                vectorized!(for (byte, code) in cells {
                    *byte = if code == common { *byte } else { start as u8 + code };
                });
            } else {
                // 256 codes wrap to 0 here, but such a feature is alone in its bundle.
                let radix = feature.n_codes() as u8;
                vectorized!(cells.for_each(|(byte, code)| *byte = *byte * radix + code));
            }
        }
        packed
    }
}

fn wide_store(
    bundles: &[Bundle],
    n_rows: usize,
    cache: &Cache,
    threads: &Threads,
) -> Result<Store> {
    let width = bundles.len();
    let mut slots = cache.draft(n_rows * width)?;
    let tasks = slots.pieces(0..n_rows * width, TASK_ROWS * width).zip(blocks(n_rows, TASK_ROWS));
    threads.try_map(tasks, |(mut piece, rows)| {
        let cells = piece.cells();
        for (column, Bundle { features, offset, .. }) in bundles.iter().enumerate() {
            let mut put =
                |row, code| cells[(row - rows.start) * width + column] = (offset + code) as u32;
            if features[0].rows.is_some() {
                rows.clone().for_each(|row| put(row, features[0].common as usize));
            }
            features[0].for_each_stored(rows.clone(), put);
        }
        piece.commit()
    })?;
    Ok(Store::Wide(WideRows::new(slots.finish()?, width)))
}

fn sparse_store(bundles: &[Bundle], n_rows: usize, cache: &Cache) -> Result<Store> {
    const BLOCK: usize = SlotRows::BLOCK;
    // By blocks of rows, so that the scattered writes stay near the core.
    let row_blocks = || blocks(n_rows, TASK_ROWS.max(n_rows / 16));
    let mut starts = vec![0usize; n_rows + 1];
    for rows in row_blocks() {
        for bundle in bundles {
            bundle.features[0].for_each_uncommon(rows.clone(), |row, _| starts[row + 1] += 1);
        }
        rows.for_each(|row| starts[row + 1] = starts[row] + starts[row + 1].div_ceil(BLOCK));
    }
    let first_spare = bundles.last().map_or(0, |last| last.offset + last.n_slots);
    let mut slots = cache.draft(BLOCK * starts[n_rows])?;
    for rows in row_blocks() {
        let first = BLOCK * starts[rows.start];
        let mut next: Vec<usize> =
            starts[rows.clone()].iter().map(|start| BLOCK * start - first).collect();
        slots.write(first..BLOCK * starts[rows.end], |slots| {
            // Spare slots fill out each row's last block. They vary, so that no update waits.
            (0..).zip(&mut *slots).for_each(|(at, slot)| *slot = (first_spare + at % 64) as u32);
            for bundle in bundles {
                bundle.features[0].for_each_uncommon(rows.clone(), |row, code| {
                    slots[next[row - rows.start]] = (bundle.offset + code) as u32;
                    next[row - rows.start] += 1;
                });
            }
        })?;
    }
    Ok(Store::Sparse(SlotRows::new(cache.keep(starts)?, slots.finish()?)))
}

/// A counting sort of each feature's rows by code.
fn sorted_store(bundles: &[Bundle], n_rows: usize) -> Store {
    let mut entries = Entries::default();
    for bundle in bundles {
        let feature = &bundle.features[0];
        // Leaving the common code out costs each node a pass to find its sums.
        let is_stored = |code| {
            code != feature.common as usize
                || (feature.rows.is_none() && feature.n_uncommon > n_rows / 4 * 3)
        };
        let mut next = vec![0u32; bundle.n_slots];
        feature.for_each_stored(0..n_rows, |_, code| next[code] += u32::from(is_stored(code)));
        let count = next.iter_mut().fold(0, |start, next| start + std::mem::replace(next, start));
        let first = entries.rows.len();
        entries.rows.resize(first + count as usize, 0);
        entries.slots.resize(first + count as usize, 0);
        feature.for_each_stored(0..n_rows, |row, code| {
            if is_stored(code) {
                let at = first + next[code] as usize;
                (entries.rows[at], entries.slots[at]) = (row as u32, (bundle.offset + code) as u32);
                next[code] += 1;
            }
        });
    }
    entries.rows.shrink_to_fit();
    entries.slots.shrink_to_fit();
    Store::Sorted(entries)
}
