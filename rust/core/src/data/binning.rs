//! The second look at the features, which turns their values into codes.

use std::ops::Range;

use super::batches::{self, Batches};
use super::binned::{Code, Codes, CodesDraft, CodesPiece, Feature, Scale, with_codes};
use super::blocks;
use super::cache::{Cache, Draft};
use super::scales::Plan;
use super::table::{Compressed, TILE_ROWS, Table};
use crate::error::{Result, ensure};
use crate::kernels::search::Ranking;
use crate::threads::Threads;

const TASK_CELLS: usize = 131_072;
const CHANGED: &str = "the batches changed between two readings";

/// Reads the batches once, and bins each column by its plan.
pub fn encode(
    batches: &dyn Batches,
    plans: Vec<Plan>,
    n_rows: usize,
    cache: &Cache,
    threads: &Threads,
) -> Result<Vec<Feature>> {
    let most_cuts = plans
        .iter()
        .filter(|plan| matches!(plan.scale, Scale::Cuts(_)))
        .map(|plan| plan.scale.n_bins())
        .max()
        .unwrap_or(0);
    let mut n_cells: usize = plans.iter().map(|plan| plan.n_stored).sum();
    let mut columns = threads.try_map(plans, |plan| Column::new(plan, n_rows, cache))?;
    batches::read(batches, n_rows, threads, |table, rows| {
        let blocks = columns.chunks_mut(table.block_width(most_cuts));
        threads.try_map(blocks, |block| {
            for column in block.iter_mut().filter(|_| rows.start == 0) {
                column.ranking = column.plan.scale.ranking(column.plan.n_stored);
            }
            if let Table::SparseColumns(sparse) = table {
                threads.try_map(&mut *block, |column| column.add_sparse(sparse, rows.clone()))?;
            } else {
                add_dense(block, table, rows.clone(), threads)?;
            }
            // So that a single table has the rankings of only a few columns at a time.
            block
                .iter_mut()
                .filter(|_| rows.end == n_rows)
                .for_each(|column| column.ranking = None);
            Ok(())
        })?;
        n_cells = n_cells.wrapping_sub(table.n_cells());
        Ok(())
    })?;
    ensure!(n_cells == 0, "{CHANGED}");
    threads.try_map(columns, Column::finish)
}

/// A feature that is being written.
struct Column<'a> {
    plan: Plan,
    ranking: Option<Box<Ranking>>,
    codes: CodesDraft<'a>,
    /// The rows that have a code, if few do.
    rows: Option<Draft<'a, u32>>,
    n_written: usize,
}

impl<'a> Column<'a> {
    fn new(plan: Plan, n_rows: usize, cache: &'a Cache) -> Result<Self> {
        let is_sparse = Feature::is_worth_sparse(plan.n_stored, n_rows);
        let length = if is_sparse { plan.n_stored } else { n_rows };
        let codes = CodesDraft::new(length, plan.missing.n_codes(&plan.scale), cache)?;
        let rows = is_sparse.then(|| cache.draft(length)).transpose()?;
        Ok(Self { plan, ranking: None, codes, rows, n_written: 0 })
    }

    /// The places for the codes of a batch's `rows`, of which those at `stored` have a value.
    fn claim(
        &mut self,
        rows: Range<usize>,
        stored: impl ExactSizeIterator<Item = u32>,
    ) -> Result<Range<usize>> {
        let places = self.n_written..self.n_written + stored.len();
        self.n_written = places.end;
        ensure!(places.end <= self.plan.n_stored, "{CHANGED}");
        let Some(draft) = &mut self.rows else { return Ok(rows) };
        draft.write(places.clone(), |cells| {
            cells.iter_mut().zip(stored).for_each(|(cell, at)| *cell = rows.start as u32 + at);
        })?;
        Ok(places)
    }

    fn add_sparse(&mut self, sparse: &Compressed, rows: Range<usize>) -> Result<()> {
        let mut values = Vec::new();
        let stored = sparse.lane(self.plan.index, &mut values);
        ensure!(
            sparse.absent.total_cmp(&self.plan.absent).is_eq(),
            "the batches disagree in what an absent entry stands for"
        );
        let places = self.claim(rows, stored.iter().copied())?;
        let (scale, common) = (&self.plan.scale, self.plan.scale.code_of(self.plan.absent));
        with_codes!(CodesDraft, &mut self.codes, draft => draft.write(places, |codes| {
            if codes.len() == values.len() {
                return scale.encode(self.ranking.as_deref(), &values, codes);
            }
            codes.fill(Code::new(common as usize));
            let mut tile = [Default::default(); TILE_ROWS];
            for (stored, values) in stored.chunks(TILE_ROWS).zip(values.chunks(TILE_ROWS)) {
                scale.encode(self.ranking.as_deref(), values, &mut tile);
                stored.iter().zip(tile).for_each(|(&at, code)| codes[at as usize] = code);
            }
        }))
    }

    fn finish(self) -> Result<Feature> {
        let Plan { index, scale, missing, n_stored, absent } = self.plan;
        ensure!(self.n_written == n_stored, "{CHANGED}");
        let codes: Codes = self.codes.finish()?;
        Ok(match self.rows {
            Some(rows) => {
                let common = scale.code_of(absent);
                Feature::sparse(index, scale, missing, codes, rows.finish()?, common)
            }
            None => Feature::dense(index, scale, missing, codes),
        })
    }
}

/// Bins a block of columns by tiles that stay in the cache.
fn add_dense(
    block: &mut [Column],
    table: &Table,
    rows: Range<usize>,
    threads: &Threads,
) -> Result<()> {
    let task_rows = (TASK_CELLS / block.len()).next_multiple_of(TILE_ROWS);
    let (mut plans, mut pieces) = (Vec::new(), Vec::new());
    for column in block {
        let places = column.claim(rows.clone(), 0..rows.len() as u32)?;
        plans.push((&column.plan, column.ranking.as_deref()));
        pieces.push(column.codes.pieces(places, task_rows).into_iter());
    }
    let tasks = blocks(rows.len(), task_rows)
        .map(|rows| (rows, pieces.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>()));
    threads.try_map(tasks, |(rows, mut pieces)| {
        let mut values = [0.0; TILE_ROWS];
        for tile in blocks(rows.len(), TILE_ROWS) {
            for (&(plan, ranking), piece) in plans.iter().zip(&mut pieces) {
                let within = rows.start + tile.start..rows.start + tile.end;
                table.read(plan.index, within, &mut values);
                with_codes!(CodesPiece, piece, piece => {
                    plan.scale.encode(ranking, &values[..tile.len()], &mut piece.cells()[tile.clone()]);
                });
            }
        }
        pieces.into_iter().try_for_each(|piece| with_codes!(CodesPiece, piece, it => it.commit()))
    })?;
    Ok(())
}
