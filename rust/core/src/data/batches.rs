//! Rows that come a table at a time.

use std::ops::Range;

use super::table::Table;
use crate::error::{Result, ensure};
use crate::threads::Threads;

/// Consecutive tables of the same columns, which are the same each time they are read.
///
/// A sparse one must be compressed by column.
pub trait Batches {
    fn n_columns(&self) -> usize;

    /// Shows each table to `visit`, which keeps no reference to it.
    fn for_each(&self, visit: &mut (dyn FnMut(&Table) -> Result<()> + Send)) -> Result<()>;
}

impl Batches for Table<'_> {
    fn n_columns(&self) -> usize {
        Table::n_columns(self)
    }

    fn for_each(&self, visit: &mut (dyn FnMut(&Table) -> Result<()> + Send)) -> Result<()> {
        visit(self)
    }
}

/// Reads `n_rows` rows. Calls `visit(table, its rows)` in the pool for each table that has any.
pub fn read(
    batches: &dyn Batches,
    n_rows: usize,
    threads: &Threads,
    mut visit: impl FnMut(&Table, Range<usize>) -> Result<()> + Send,
) -> Result<()> {
    let (n_columns, mut end) = (batches.n_columns(), 0);
    batches.for_each(&mut |table| {
        let rows = end..end + table.n_rows();
        end = rows.end;
        ensure!(end <= n_rows, "X has {end} rows but y has {n_rows}");
        ensure!(
            table.n_columns() == n_columns,
            "a batch has {} columns instead of {n_columns}",
            table.n_columns()
        );
        ensure!(
            !matches!(table, Table::SparseRows(_)),
            "a sparse table must be compressed by column for training"
        );
        if rows.is_empty() { Ok(()) } else { threads.run(|| visit(table, rows)) }
    })?;
    ensure!(end == n_rows, "X has {end} rows but y has {n_rows}");
    Ok(())
}
