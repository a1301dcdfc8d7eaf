//! Turns a table's columns into binned features.

use std::ops::Range;

use super::binned::{Codes, CodesMut, Feature, Missing, Scale, with_codes};
use super::blocks;
use super::ranking::rank;
use super::summary::{Sample, Summary, Survey};
use super::table::{Compressed, Table};
use crate::error::Result;
use crate::threads::Threads;

/// Columns binned together, so that a row-major table's cache lines are read once.
const BATCH_COLUMNS: usize = 16;
const TASK_ROWS: usize = 32_768;
const TILE_ROWS: usize = 256;

/// Bins every column into at most `max_bin` quantiles or, with no limit, by rank.
pub fn bin(
    table: &Table,
    n_levels: &[Option<u32>],
    weights: Option<&[f64]>,
    max_bin: Option<usize>,
    threads: &Threads,
) -> Result<Vec<Feature>> {
    let sample = Sample::new(table.n_rows(), weights);
    let binner = Binner { table, n_levels, sample, max_bin, threads };
    let batches =
        threads.try_map(blocks(table.n_columns(), BATCH_COLUMNS), |columns| match table {
            Table::SparseColumns(sparse) => {
                threads.map(columns, |index| binner.sparse(sparse, index))
            }
            _ if max_bin.is_none() => threads.map(columns, |index| binner.whole(index)),
            _ => binner.batch(columns),
        })?;
    Ok(batches.into_iter().flatten().collect())
}

struct Binner<'a, 'data> {
    table: &'a Table<'data>,
    n_levels: &'a [Option<u32>],
    sample: Sample<'a>,
    max_bin: Option<usize>,
    threads: &'a Threads,
}

impl Binner<'_, '_> {
    /// A categorical feature's scale. It always has a missing code, for unknown levels.
    fn levels(&self, index: usize) -> Option<(Scale, Missing)> {
        let count = (*self.n_levels.get(index)?)?;
        Some((Scale::Levels(count), Missing::Some))
    }

    fn sparse(&self, sparse: &Compressed, index: usize) -> Feature {
        let n_rows = self.table.n_rows();
        let mut values = Vec::new();
        let rows = sparse.lane(index, &mut values);
        let absent = (rows.len() < n_rows).then_some(sparse.absent);
        let quantiles = || Some(self.sample.sparse_scale(rows, &values, absent, self.max_bin?));
        let (scale, missing, codes) =
            encode_or_rank(self.levels(index).or_else(quantiles), &values, absent);
        let mut common = [0];
        scale.encode(absent.as_slice(), &mut common);
        Feature::sparse(index, scale, missing, codes, rows, common[0], n_rows)
    }

    /// Reads a dense column whole, as ranking must.
    fn whole(&self, index: usize) -> Feature {
        let mut values = vec![0.0; self.table.n_rows()];
        self.table.read(index, 0..values.len(), &mut values);
        let (scale, missing, codes) = encode_or_rank(self.levels(index), &values, None);
        Feature::dense(index, scale, missing, codes)
    }

    /// Bins dense columns into quantiles, without copying more than a sample of them.
    fn batch(&self, columns: Range<usize>) -> Result<Vec<Feature>> {
        let scales = self.quantile_scales(columns.clone())?;
        let n_rows = self.table.n_rows();
        let zeroed =
            |(scale, missing): &(Scale, Missing)| Codes::zeroed(n_rows, missing.n_codes(scale));
        let mut codes: Vec<Codes> = scales.iter().map(zeroed).collect();
        let mut chunks: Vec<_> =
            codes.iter_mut().map(|codes| codes.chunks_mut(TASK_ROWS).into_iter()).collect();
        let tasks = blocks(n_rows, TASK_ROWS)
            .map(|rows| (rows, chunks.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>()));
        let indexes: Vec<usize> = columns.collect();
        self.threads.map(tasks, |(rows, mut pieces)| {
            self.for_each_tile(&indexes, rows.clone(), |column, first_row, values| {
                with_codes!(CodesMut, &mut pieces[column], piece => {
                    scales[column].0.encode(values, &mut piece[first_row - rows.start..]);
                });
            });
        })?;
        let parts = indexes.into_iter().zip(scales).zip(codes);
        Ok(parts
            .map(|((index, (scale, missing)), codes)| Feature::dense(index, scale, missing, codes))
            .collect())
    }

    fn quantile_scales(&self, columns: Range<usize>) -> Result<Vec<(Scale, Missing)>> {
        let max_bin = self.max_bin.expect("only quantiles are binned in batches");
        let numeric: Vec<usize> =
            columns.clone().filter(|&index| self.levels(index).is_none()).collect();
        let mut drawn = vec![Vec::with_capacity(self.sample.rows.len()); numeric.len()];
        for rows in self.sample.rows.chunks(TILE_ROWS) {
            for (values, &index) in drawn.iter_mut().zip(&numeric) {
                let (matrix, column) = self.table.locate(index);
                values.extend(rows.iter().map(|&row| matrix.get(row as usize, column)));
            }
        }
        let mut summaries: Vec<Summary> =
            self.threads.map(drawn, |values| self.sample.summarise(&values))?;
        if !self.sample.is_whole() {
            let surveys = self.threads.map(blocks(self.table.n_rows(), TASK_ROWS), |rows| {
                let mut surveys = vec![Survey::default(); numeric.len()];
                self.for_each_tile(&numeric, rows, |column, first_row, values| {
                    let counts = |at| self.sample.has_weight(first_row + at);
                    surveys[column].look(&summaries[column], values, counts, max_bin);
                });
                surveys
            })?;
            for surveys in surveys {
                summaries
                    .iter_mut()
                    .zip(surveys)
                    .for_each(|(summary, survey)| summary.survey.merge(survey, max_bin));
            }
        }
        let mut scales =
            self.threads.map(summaries, |summary| summary.into_scale(max_bin))?.into_iter();
        Ok(columns.filter_map(|index| self.levels(index).or_else(|| scales.next())).collect())
    }

    /// Calls `visit(position in columns, first row, values)` for tiles that stay in the cache.
    fn for_each_tile(
        &self,
        columns: &[usize],
        rows: Range<usize>,
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) {
        let mut values = [0.0; TILE_ROWS];
        for tile in blocks(rows.len(), TILE_ROWS) {
            let tile = rows.start + tile.start..rows.start + tile.end;
            for (position, &index) in columns.iter().enumerate() {
                self.table.read(index, tile.clone(), &mut values);
                visit(position, tile.start, &values[..tile.len()]);
            }
        }
    }
}

fn encode_or_rank(
    known: Option<(Scale, Missing)>,
    values: &[f64],
    absent: Option<f64>,
) -> (Scale, Missing, Codes) {
    let Some((scale, missing)) = known else {
        return rank(values, absent);
    };
    let mut codes = Codes::zeroed(values.len(), missing.n_codes(&scale));
    with_codes!(&mut codes, codes => scale.encode(values, codes));
    (scale, missing, codes)
}
