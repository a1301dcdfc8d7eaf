//! The first look at the features, which finds each column's scale.

use std::cell::LazyCell;
use std::ops::Range;

use super::batches::{self, Batches};
use super::binned::{Missing, Scale};
use super::notes::{Notebook, Notes};
use super::sample::Sample;
use super::summary::Summary;
use super::survey::Survey;
use super::table::{TILE_ROWS, Table};
use super::{Targets, blocks};
use crate::error::Result;
use crate::team::Team;
use crate::threads::Threads;

/// The most rows that a task surveys before it learns what the others have found.
const STRIPE_ROWS: usize = 131_072;
const LEAST_STRIPE_CELLS: usize = 65_536;
/// With a whole sample the survey is only a shortcut, which pays for few values in many rows.
const FEW_VALUES: usize = 256;
const ROWS_PER_VALUE: usize = 32;
/// Columns of a row-major table whose samples one task draws and sorts.
const DRAWN_COLUMNS: usize = 4;
/// Columns whose summaries a team exchanges at once. Each is at most 1.6 MB.
const SHARED_COLUMNS: usize = 64;

/// How a column will be binned.
pub struct Plan {
    pub index: usize,
    pub scale: Scale,
    pub missing: Missing,
    /// The cells that the tables store, which is all of them unless some are sparse.
    pub n_stored: usize,
    /// What the other cells stand for.
    pub absent: f64,
}

/// Reads the batches once, and gives each column at most `max_bin` bins, for the whole team's rows.
/// Sparse columns that have no entry at all are left out.
pub fn plan(
    batches: &dyn Batches,
    n_levels: &[Option<u32>],
    targets: &Targets,
    max_bin: usize,
    threads: &Threads,
) -> Result<Vec<Plan>> {
    let (sample, team) = (Sample::new(targets, threads)?, targets.team());
    let shortcut = FEW_VALUES.min(targets.weight_totals().n_counted / ROWS_PER_VALUE);
    let limit = if sample.is_whole() { max_bin.min(shortcut) } else { max_bin };
    let planner = Planner { sample, max_bin, limit, threads };
    let mut book = Notebook::default();
    batches::read(batches, targets.n_rows(), threads, |table, rows| {
        let is_final = rows.end == targets.n_rows() && team.is_alone();
        book.admit(table.filled_columns(), n_levels);
        planner.look(&mut book, &Batch { table, rows, is_final })
    })?;
    if !team.is_alone() {
        let own: Vec<usize> = book.columns.iter().map(|notes| notes.index).collect();
        for indexes in team.gather(&own)? {
            book.admit(indexes.into_iter(), n_levels);
        }
        planner.share(&mut book.columns, team)?;
    }
    let plan = |notes: Notes| {
        let (scale, missing) = notes.settled.expect("the last rows have been seen");
        Plan { index: notes.index, scale, missing, n_stored: notes.n_stored, absent: notes.absent }
    };
    Ok(book.columns.into_iter().map(plan).collect())
}

struct Batch<'a, 'data> {
    table: &'a Table<'data>,
    rows: Range<usize>,
    /// No rows follow, so each column can be settled at once, and its sample freed.
    is_final: bool,
}

struct Planner<'a> {
    sample: Sample<'a>,
    max_bin: usize,
    /// The most values that a survey lists.
    limit: usize,
    threads: &'a Threads,
}

impl Planner<'_> {
    fn look(&self, book: &mut Notebook, batch: &Batch) -> Result<()> {
        let blocks = book.columns.chunks_mut(batch.table.block_width(self.limit));
        let Table::SparseColumns(sparse) = batch.table else {
            return self.threads.try_map(blocks, |block| self.look_dense(block, batch)).map(drop);
        };
        let n_counted = batch.rows.clone().filter(|&row| self.sample.has_weight(row)).count();
        let drawn = self.sample.within(batch.rows.clone());
        let weight = drawn.iter().map(|&row| self.sample.weight(row as usize)).sum();
        let look = |notes: &mut Notes, stored: &[u32], values: &[f64]| {
            notes.n_stored += stored.len();
            notes.absent = sparse.absent;
            if notes.settled.is_none() {
                self.look_sparse(notes, stored, values, batch, n_counted, weight);
            }
        };
        look(&mut book.blank, &[], &[]);
        let look = |notes: &mut Notes| {
            let mut values = Vec::new();
            look(notes, sparse.lane(notes.index, &mut values), &values);
        };
        self.threads.try_map(blocks, |block| self.threads.map(block, look)).map(drop)
    }

    fn look_dense(&self, block: &mut [Notes], batch: &Batch) -> Result<()> {
        block.iter_mut().for_each(|notes| notes.n_stored += batch.rows.len());
        let mut open: Vec<_> = block.iter_mut().filter(|notes| notes.settled.is_none()).collect();
        if open.is_empty() {
            return Ok(());
        }
        self.survey(&mut open, batch)?;
        let drawn = self.sample.within(batch.rows.clone());
        self.threads.map(open.chunks_mut(DRAWN_COLUMNS), |open| {
            let mut values = [0.0; TILE_ROWS];
            for rows in drawn.chunks(TILE_ROWS) {
                for notes in open.iter_mut().filter(|notes| self.needs_sample(notes, batch)) {
                    batch.table.pick(notes.index, rows, batch.rows.start, &mut values);
                    if self.sample.is_plain() {
                        notes.summary.add_plain(&values[..rows.len()]);
                        continue;
                    }
                    for (&row, &value) in rows.iter().zip(&values) {
                        notes.summary.add(value, self.sample.weight(row as usize));
                    }
                }
            }
            open.iter_mut().filter(|_| batch.is_final).for_each(|notes| notes.settle(self.max_bin));
        })?;
        Ok(())
    }

    fn survey(&self, open: &mut [&mut Notes], batch: &Batch) -> Result<()> {
        // Each stripe has to find the values anew, so use only enough to keep the threads busy.
        let n_stripes = (self.threads.count() * open.len()).div_ceil(batch.table.n_columns());
        for wave in blocks(batch.rows.len(), n_stripes * STRIPE_ROWS) {
            let size = wave.len().div_ceil(n_stripes).max(LEAST_STRIPE_CELLS / open.len());
            let stripes =
                blocks(wave.len(), size).map(|at| wave.start + at.start..wave.start + at.end);
            for found in self.threads.map(stripes, |rows| self.survey_stripe(open, rows, batch))? {
                for (notes, words) in open.iter_mut().zip(found) {
                    notes.survey.merge(&words, self.limit);
                }
            }
        }
        Ok(())
    }

    /// Each column's survey after these rows of the batch, as words.
    fn survey_stripe(
        &self,
        open: &[&mut Notes],
        rows: Range<usize>,
        batch: &Batch,
    ) -> Vec<Vec<u64>> {
        let mut surveys: Vec<_> = open.iter().map(|notes| notes.survey.clone()).collect();
        let features = open[0].index..open[open.len() - 1].index + 1;
        let mut values = [0.0; TILE_ROWS];
        for tile in blocks(rows.len(), TILE_ROWS) {
            let tile = rows.start + tile.start..rows.start + tile.end;
            let has_weight = |at| self.sample.has_weight(batch.rows.start + tile.start + at);
            let may_have_nan =
                LazyCell::new(|| batch.table.may_have_nan(features.clone(), tile.clone()));
            for (survey, notes) in surveys.iter_mut().zip(open) {
                if !survey.is_full() || (survey.missing != Missing::Some && *may_have_nan) {
                    batch.table.read(notes.index, tile.clone(), &mut values);
                    survey.look(&values[..tile.len()], has_weight, self.limit);
                }
            }
        }
        surveys.iter().map(Survey::to_words).collect()
    }

    /// Notes what the column's dense copy would show. The batch has `n_counted` rows that count,
    /// and its part of the sample weighs `weight`.
    fn look_sparse(
        &self,
        notes: &mut Notes,
        stored: &[u32],
        values: &[f64],
        batch: &Batch,
        mut n_counted: usize,
        mut weight: i64,
    ) {
        let row = |at: u32| batch.rows.start + at as usize;
        notes.survey.look(values, |at| self.sample.has_weight(row(stored[at])), self.limit);
        n_counted -= stored.iter().filter(|&&at| self.sample.has_weight(row(at))).count();
        if stored.len() < batch.rows.len() {
            notes.survey.look(&[notes.absent], |_| n_counted > 0, self.limit);
        }
        if self.needs_sample(notes, batch) {
            for (&at, &value) in stored.iter().zip(values) {
                if self.sample.contains(row(at)) {
                    notes.summary.add(value, self.sample.weight(row(at)));
                    weight -= self.sample.weight(row(at));
                }
            }
            notes.summary.add(notes.absent, weight);
        }
        if batch.is_final {
            notes.settle(self.max_bin);
        }
    }

    fn needs_sample(&self, notes: &Notes, batch: &Batch) -> bool {
        !(batch.is_final && notes.survey.suffices(self.max_bin))
    }

    /// Settles the columns from the notes of every member.
    fn share(&self, columns: &mut [Notes], team: &Team) -> Result<()> {
        let mut open: Vec<_> = columns.iter_mut().filter(|notes| notes.settled.is_none()).collect();
        let own = open.iter().map(|notes| notes.survey.to_words()).collect();
        for member in exchange(own, team)? {
            for (notes, words) in open.iter_mut().zip(member) {
                notes.survey.merge(&words, self.limit);
            }
        }
        let (surveyed, mut sampled): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|notes| notes.survey.suffices(self.max_bin));
        surveyed.into_iter().for_each(|notes| notes.settle(self.max_bin));
        for block in sampled.chunks_mut(SHARED_COLUMNS) {
            let summaries = block.iter_mut().map(|notes| std::mem::take(&mut notes.summary));
            let members = exchange(self.threads.map(summaries, Summary::into_words)?, team)?;
            self.threads.map(block.iter_mut().enumerate(), |(at, notes)| {
                members.iter().for_each(|member| notes.summary.merge(&member[at]));
                notes.settle(self.max_bin);
            })?;
        }
        Ok(())
    }
}

/// Every member's lists, in one call. Each has as many as this one.
fn exchange(lists: Vec<Vec<u64>>, team: &Team) -> Result<Vec<Vec<Vec<u64>>>> {
    let mut joined: Vec<u64> = lists.iter().map(|list| list.len() as u64).collect();
    let n_lists = lists.len();
    lists.into_iter().for_each(|list| joined.extend(list));
    let split = |joined: Vec<u64>| {
        let (lengths, mut rest) = joined.split_at(n_lists);
        lengths
            .iter()
            .filter_map(|&length| Some(rest.split_off(..length as usize)?.to_vec()))
            .collect()
    };
    Ok(team.gather(&joined)?.into_iter().map(split).collect())
}
