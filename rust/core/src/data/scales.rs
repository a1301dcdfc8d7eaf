//! The first look at the features, which finds each column's scale.

use std::ops::Range;

use super::batches::{self, Batches};
use super::binned::{Missing, Scale};
use super::sample::Sample;
use super::summary::{Summary, Survey};
use super::table::{Compressed, TILE_ROWS, Table};
use super::{Targets, blocks};
use crate::error::Result;
use crate::team::Team;
use crate::threads::Threads;

/// The most rows that a task surveys before it learns what the others have found.
const STRIPE_ROWS: usize = 131_072;
/// With a whole sample the survey is only a shortcut, which pays for this few values.
const FEW_VALUES: usize = 256;
/// Columns of a row-major table whose samples one task draws and sorts.
const DRAWN_COLUMNS: usize = 4;
/// Columns whose summaries a team exchanges at once. Each is at most 1.6 MB.
const SHARED_COLUMNS: usize = 64;

/// How a column will be binned.
pub struct Plan {
    pub scale: Scale,
    pub missing: Missing,
    /// The cells that the tables store, which is all of them unless some are sparse.
    pub n_stored: usize,
    /// What the other cells stand for.
    pub absent: f64,
}

/// A categorical feature's scale. It always has a missing code, for unknown levels.
pub fn levels(n_levels: &[Option<u32>], index: usize) -> Option<(Scale, Missing)> {
    Some((Scale::Levels((*n_levels.get(index)?)?), Missing::Some))
}

/// Reads the batches once, and gives each column at most `max_bin` bins, for the whole team's rows.
pub fn plan(
    batches: &dyn Batches,
    n_levels: &[Option<u32>],
    targets: &Targets,
    max_bin: usize,
    threads: &Threads,
) -> Result<Vec<Plan>> {
    let (sample, team) = (Sample::new(targets, threads)?, targets.team());
    let limit = if sample.is_whole() { max_bin.min(FEW_VALUES) } else { max_bin };
    let planner = Planner { sample, max_bin, limit, threads };
    let start = |index| Notes { index, settled: levels(n_levels, index), ..Notes::default() };
    let mut columns: Vec<Notes> = (0..batches.n_columns()).map(start).collect();
    batches::read(batches, targets.n_rows(), threads, |table, rows| {
        let is_final = rows.end == targets.n_rows() && team.is_alone();
        planner.look(&mut columns, &Batch { table, rows, is_final })
    })?;
    if !team.is_alone() {
        planner.share(&mut columns, team)?;
    }
    let plan = |notes: Notes| {
        let (scale, missing) = notes.settled.expect("the last rows have been seen");
        Plan { scale, missing, n_stored: notes.n_stored, absent: notes.absent }
    };
    Ok(columns.into_iter().map(plan).collect())
}

/// What the rows so far have shown of a column.
#[derive(Default)]
struct Notes {
    index: usize,
    survey: Survey,
    summary: Summary,
    n_stored: usize,
    absent: f64,
    settled: Option<(Scale, Missing)>,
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
    fn look(&self, columns: &mut [Notes], batch: &Batch) -> Result<()> {
        let blocks = columns.chunks_mut(batch.table.block_width());
        let Table::SparseColumns(sparse) = batch.table else {
            return self.threads.try_map(blocks, |block| self.look_dense(block, batch)).map(drop);
        };
        let n_counted = batch.rows.clone().filter(|&row| self.sample.has_weight(row)).count();
        let drawn = self.sample.within(batch.rows.clone());
        let weight = drawn.iter().map(|&row| self.sample.weight(row as usize)).sum();
        let look = |notes| self.look_sparse(notes, sparse, batch, n_counted, weight);
        self.threads.try_map(blocks, |block| self.threads.map(block, look)).map(drop)
    }

    fn look_dense(&self, block: &mut [Notes], batch: &Batch) -> Result<()> {
        block.iter_mut().for_each(|notes| notes.n_stored += batch.rows.len());
        let mut open: Vec<_> = block.iter_mut().filter(|notes| notes.settled.is_none()).collect();
        self.survey(&mut open, batch)?;
        let drawn = self.sample.within(batch.rows.clone());
        self.threads.map(open.chunks_mut(DRAWN_COLUMNS), |open| {
            for rows in drawn.chunks(TILE_ROWS) {
                for notes in open.iter_mut().filter(|notes| self.needs_sample(notes, batch)) {
                    batch.table.pick(notes.index, rows, batch.rows.start, |row, value| {
                        notes.summary.add(value, self.sample.weight(row));
                    });
                }
            }
            open.iter_mut().filter(|_| batch.is_final).for_each(|notes| self.settle(notes));
        })?;
        Ok(())
    }

    fn survey(&self, open: &mut [&mut Notes], batch: &Batch) -> Result<()> {
        let n_stripes = if open.len() > 1 { self.threads.count() } else { 1 };
        for wave in blocks(batch.rows.len(), n_stripes * STRIPE_ROWS) {
            let stripes = blocks(wave.len(), wave.len().div_ceil(n_stripes).max(4 * TILE_ROWS));
            let found = self.threads.map(stripes, |stripe| {
                let mut surveys: Vec<_> = open.iter().map(|notes| notes.survey.clone()).collect();
                let mut values = [0.0; TILE_ROWS];
                for tile in blocks(stripe.len(), TILE_ROWS) {
                    let first = wave.start + stripe.start + tile.start;
                    let has_weight = |at| self.sample.has_weight(batch.rows.start + first + at);
                    for (survey, notes) in surveys.iter_mut().zip(&*open) {
                        if !survey.is_full() || survey.missing != Missing::Some {
                            batch.table.read(notes.index, first..first + tile.len(), &mut values);
                            survey.look(&values[..tile.len()], has_weight, self.limit);
                        }
                    }
                }
                surveys
            })?;
            for surveys in found {
                for (notes, survey) in open.iter_mut().zip(surveys) {
                    notes.survey.merge(survey, self.limit);
                }
            }
        }
        Ok(())
    }

    /// Notes what the column's dense copy would show. The batch has `n_counted` rows that count,
    /// and its part of the sample weighs `weight`.
    fn look_sparse(
        &self,
        notes: &mut Notes,
        sparse: &Compressed,
        batch: &Batch,
        mut n_counted: usize,
        mut weight: i64,
    ) {
        let mut values = Vec::new();
        let stored = sparse.lane(notes.index, &mut values);
        notes.n_stored += stored.len();
        notes.absent = sparse.absent;
        if notes.settled.is_some() {
            return;
        }
        let row = |at: u32| batch.rows.start + at as usize;
        for (stored, values) in stored.chunks(TILE_ROWS).zip(values.chunks(TILE_ROWS)) {
            notes.survey.look(values, |at| self.sample.has_weight(row(stored[at])), self.limit);
            n_counted -= stored.iter().filter(|&&at| self.sample.has_weight(row(at))).count();
        }
        if stored.len() < batch.rows.len() {
            notes.survey.look(&[sparse.absent], |_| n_counted > 0, self.limit);
        }
        notes.survey.tidy(self.limit);
        if self.needs_sample(notes, batch) {
            for (&at, &value) in stored.iter().zip(&values) {
                if self.sample.contains(row(at)) {
                    notes.summary.add(value, self.sample.weight(row(at)));
                    weight -= self.sample.weight(row(at));
                }
            }
            notes.summary.add(sparse.absent, weight);
        }
        if batch.is_final {
            self.settle(notes);
        }
    }

    fn needs_sample(&self, notes: &Notes, batch: &Batch) -> bool {
        !(batch.is_final && notes.survey.suffices(self.max_bin))
    }

    fn settle(&self, notes: &mut Notes) {
        let (survey, summary) =
            (std::mem::take(&mut notes.survey), std::mem::take(&mut notes.summary));
        let scale = match survey.suffices(self.max_bin) {
            true => survey.scale(),
            false => summary.into_scale(survey.missing.bin_budget(self.max_bin)),
        };
        notes.settled = Some((scale, survey.missing));
    }

    /// Settles the columns from the notes of every member.
    fn share(&self, columns: &mut [Notes], team: &Team) -> Result<()> {
        let mut open: Vec<_> = columns.iter_mut().filter(|notes| notes.settled.is_none()).collect();
        let own = open.iter().map(|notes| notes.survey.to_words()).collect();
        for member in exchange(own, team)? {
            for (notes, words) in open.iter_mut().zip(member) {
                notes.survey.merge(Survey::from_words(&words), self.limit);
            }
        }
        let (surveyed, mut sampled): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|notes| notes.survey.suffices(self.max_bin));
        surveyed.into_iter().for_each(|notes| self.settle(notes));
        for block in sampled.chunks_mut(SHARED_COLUMNS) {
            let summaries = block.iter_mut().map(|notes| std::mem::take(&mut notes.summary));
            let members = exchange(self.threads.map(summaries, Summary::into_words)?, team)?;
            self.threads.map(block.iter_mut().enumerate(), |(at, notes)| {
                members.iter().for_each(|member| notes.summary.add_words(&member[at]));
                self.settle(notes);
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
