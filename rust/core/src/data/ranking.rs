//! The exact method's bins: each value's rank among its column's distinct values.

use super::Targets;
use super::batches::{self, Batches};
use super::binned::{Code, Codes, CodesDraft, Feature, Missing, Scale, with_codes};
use super::cache::Cache;
use super::notes::levels;
use super::sorting::sort_by_key;
use super::table::Table;
use crate::error::{Result, ensure};
use crate::kernels::keys::{from_sort_key, sort_key};
use crate::threads::Threads;

/// A longer column takes the sort that an interrupt can stop.
const RADIX_SORT_ROWS: usize = 1 << 21;

/// Ranks every column. That takes whole columns, so there must be one batch and no team.
pub fn rank(
    batches: &dyn Batches,
    n_levels: &[Option<u32>],
    targets: &Targets,
    threads: &Threads,
) -> Result<Vec<Feature>> {
    let mut features = Vec::new();
    batches::read(batches, targets.n_rows(), threads, |table, rows| {
        ensure!(
            rows.len() == targets.n_rows() && targets.team().is_alone(),
            "tree_method='exact' needs all the rows at once: use 'hist' or 'approx'"
        );
        let filled: Vec<usize> = table.filled_columns().collect();
        features = threads.try_map(filled.chunks(16), |columns| {
            threads.try_map(columns, |&index| {
                rank_column(table, index, levels(n_levels, index), threads)
            })
        })?;
        Ok(())
    })?;
    Ok(features.into_iter().flatten().collect())
}

fn rank_column(
    table: &Table,
    index: usize,
    levels: Option<(Scale, Missing)>,
    threads: &Threads,
) -> Result<Feature> {
    let (n_rows, mut values) = (table.n_rows(), Vec::new());
    let stored = if let Table::SparseColumns(sparse) = table {
        Some(sparse.lane(index, &mut values)).filter(|stored| stored.len() < n_rows)
    } else {
        values = vec![0.0; n_rows];
        table.read(index, 0..n_rows, &mut values);
        None
    };
    let absent = stored.and(table.absent());
    let mut sorted = Vec::new();
    let (scale, missing) = if let Some(levels) = levels {
        levels
    } else {
        let present = values.iter().chain(&absent).zip(0u32..).filter(|(value, _)| !value.is_nan());
        sorted.reserve_exact(values.len() + 1);
        sorted.extend(present.map(|(&value, at)| (sort_key(value), at)));
        match sorted.len() {
            ..=RADIX_SORT_ROWS => sort_by_key(&mut sorted, |&(key, _)| key),
            _ => threads.sort_by_key(&mut sorted, |&(key, _)| key)?,
        }
        let mut distinct = Vec::with_capacity(runs(&sorted).count());
        distinct.extend(runs(&sorted).map(|run| from_sort_key(run[0].0)));
        let is_complete = sorted.len() == values.len() + usize::from(absent.is_some());
        (Scale::Values(distinct), if is_complete { Missing::None } else { Missing::Some })
    };
    threads.check()?;

    let common = absent.map_or(0, |value| scale.code_of(value));
    let sparse = stored.filter(|stored| Feature::is_worth_sparse(stored.len(), n_rows));
    let spread = stored.filter(|_| sparse.is_none());
    let place = |at: usize| spread.map_or(at, |stored| stored[at] as usize);
    let (length, memory) = (sparse.map_or(n_rows, <[_]>::len), Cache::default());
    let mut draft = CodesDraft::new(length, missing.n_codes(&scale), &memory)?;
    with_codes!(CodesDraft, &mut draft, draft => draft.write(0..length, |codes| {
        codes.fill(Code::new(common as usize));
        for (at, &value) in values.iter().enumerate() {
            if value.is_nan() || matches!(scale, Scale::Levels(_)) {
                codes[place(at)] = Code::new(scale.code_of(value) as usize);
            }
        }
        for (rank, run) in runs(&sorted).enumerate() {
            for &(_, at) in run.iter().filter(|&&(_, at)| (at as usize) < values.len()) {
                codes[place(at as usize)] = Code::new(rank);
            }
        }
    }))?;
    let codes: Codes = draft.finish()?;
    Ok(match sparse {
        Some(stored) => {
            Feature::sparse(index, scale, missing, codes, stored.to_vec().into(), common)
        }
        None => Feature::dense(index, scale, missing, codes),
    })
}

fn runs(sorted: &[(u64, u32)]) -> impl Iterator<Item = &[(u64, u32)]> {
    sorted.chunk_by(|a, b| a.0 == b.0)
}
