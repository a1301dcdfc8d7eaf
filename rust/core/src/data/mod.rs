//! From the caller's memory to the bins that trees are grown on.

mod batches;
pub(crate) mod binned;
mod binning;
pub(crate) mod cache;
mod exclusive;
pub(crate) mod layout;
mod notes;
mod orders;
mod packed;
pub(crate) mod quantile;
mod ranking;
mod sample;
mod scales;
mod shard;
mod sorting;
mod stores;
mod summary;
mod survey;
mod table;
mod targets;
#[cfg(test)]
mod tests;
mod weights;

use std::ops::Range;
use std::path::Path;

pub use batches::Batches;
pub(crate) use orders::{Order, Timeline};
pub use shard::Shard;
pub use table::{Compressed, Matrix, Table};
pub use targets::Targets;
pub use weights::WeightTotals;

use crate::error::{Result, ensure};
use crate::kernels::allocator::Release;
use crate::params::{MAX_BIN, Params, TreeMethod};
use crate::threads::Threads;
use binned::{Feature, Scale};
use layout::{Group, Layout};

pub const MAX_ROWS: usize = i32::MAX as usize;
pub const MAX_FEATURES: usize = 1 << 24;

/// Binned features, laid out for one tree method and `max_bin`. Any number of fits can share them.
pub struct TrainingData {
    pub(crate) n_rows: usize,
    pub(crate) n_features: usize,
    /// The features whose bins are the same for every tree.
    pub(crate) groups: Vec<Group>,
    /// Finely binned features, whose bins `approx` merges anew for each tree.
    pub(crate) fine: Vec<Feature>,
    pub(crate) layout: Layout,
    n_cells: usize,
    _release: Release,
}

impl TrainingData {
    /// Bins `table`, which must be compressed by column if it is sparse.
    ///
    /// `n_levels` is empty, or has for each categorical feature the number of its levels. Such a
    /// feature holds level numbers, and anything else in it is missing.
    pub fn new(
        table: &Table,
        n_levels: &[Option<u32>],
        targets: &Targets,
        params: &Params,
        threads: &Threads,
    ) -> Result<Self> {
        let bin = || Self::from_batches(table, n_levels, targets, params, None, threads);
        targets.team().ordered(threads).run(bin)
    }

    /// [`Self::new`] for rows that are read twice, a table at a time, on the calling thread.
    ///
    /// With a `cache_dir`, the bins are kept there, in mapped files that have no name. If the
    /// targets have a team, each member gets the scales of the whole team's rows.
    pub fn from_batches(
        batches: &dyn Batches,
        n_levels: &[Option<u32>],
        targets: &Targets,
        params: &Params,
        cache_dir: Option<&Path>,
        threads: &Threads,
    ) -> Result<Self> {
        let (n_rows, n_features) = (targets.n_rows(), batches.n_columns());
        ensure!(
            (1..=MAX_FEATURES).contains(&n_features),
            "X must have between 1 and {MAX_FEATURES} columns, got {n_features}"
        );
        params.check(n_features)?;
        let threads = &targets.team().reserve(threads)?;
        let layout = Layout {
            may_sort: targets.team().is_alone(),
            cache_dir: cache_dir.map(Path::to_owned),
        };
        let quantiles = |max_bin| {
            let cache = layout.cache()?;
            let plans = scales::plan(batches, n_levels, targets, max_bin, threads)?;
            binning::encode(batches, plans, n_rows, &cache, threads)
        };
        let features = match params.tree_method {
            TreeMethod::Exact => ranking::rank(batches, n_levels, targets, threads)?,
            TreeMethod::Approx => quantiles(MAX_BIN)?,
            TreeMethod::Hist => quantiles(params.max_bin)?,
        };
        let n_cells = features.iter().map(|feature| feature.codes.len()).sum();
        let (fine, fixed): (Vec<_>, Vec<_>) = features.into_iter().partition(|feature| {
            params.tree_method == TreeMethod::Approx
                && matches!(feature.scale, Scale::Cuts(_))
                && feature.n_bins() > feature.bin_budget(params.max_bin)
        });
        let groups = threads.run(|| {
            let _release = Release(n_cells);
            layout::arrange(fixed, n_rows, &layout, threads)
        })?;
        Ok(Self { n_rows, n_features, groups, fine, layout, n_cells, _release: Release(n_cells) })
    }

    /// The number of stored codes.
    pub fn n_cells(&self) -> usize {
        self.n_cells
    }
}

/// `0..length` in consecutive pieces of at most `size`.
pub(crate) fn blocks(length: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length).step_by(size).map(move |start| start..length.min(start + size))
}

/// Cuts equally long columns into blocks of `size` rows: for each block, a piece of every column.
pub(crate) fn row_blocks<'a, T>(
    columns: impl IntoIterator<Item = &'a mut [T]>,
    size: usize,
) -> Vec<(Range<usize>, Vec<&'a mut [T]>)> {
    let mut pieces: Vec<(Range<usize>, Vec<&mut [T]>)> = Vec::new();
    for column in columns {
        if pieces.is_empty() {
            pieces.extend(blocks(column.len(), size).map(|rows| (rows, Vec::new())));
        }
        for (block, piece) in pieces.iter_mut().zip(column.chunks_mut(size)) {
            block.1.push(piece);
        }
    }
    pieces
}
