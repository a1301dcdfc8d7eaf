//! Predictions from a model.

mod features;

use std::ops::Range;

use crate::data::{Table, blocks, row_blocks};
use crate::error::{Result, ensure};
use crate::model::{Model, Tree};
use crate::threads::Threads;
pub(crate) use features::{UsedFeatures, check_table};

const TASK_ROWS: usize = 1024;

/// A model made ready to predict. It can serve many threads at once.
pub struct Predictor {
    model: Model,
}

impl Predictor {
    pub fn new(model: Model) -> Self {
        Self { model }
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Predictions from the first `n_rounds` rounds, one output after another.
    pub fn predict(
        &self,
        table: &Table,
        n_rounds: usize,
        margin: Option<&[f64]>,
        raw: bool,
        threads: &Threads,
    ) -> Result<Vec<f64>> {
        let mut scores = self.model.start_scores(table.n_rows(), margin)?;
        add_rounds(&self.model, 0..n_rounds, table, &mut scores, threads)?;
        if !raw {
            self.model.link().apply(&mut scores, table.n_rows(), threads)?;
        }
        Ok(scores)
    }

    /// The node at which each row ends in each tree, row after row.
    pub fn leaves(&self, table: &Table, threads: &Threads) -> Result<Vec<i32>> {
        check_table(&self.model, table)?;
        let trees = self.model.trees();
        let parts = threads.map(blocks(table.n_rows(), TASK_ROWS), |rows| {
            let mut leaves = Vec::new();
            for_each_row(table, rows, |_, value| {
                leaves.extend(trees.iter().map(|tree| leaf(tree, value) as i32))
            });
            leaves
        })?;
        Ok(parts.concat())
    }
}

/// Adds some rounds' leaves to raw `scores`, which are laid out one output after another.
pub fn add_rounds(
    model: &Model,
    rounds: Range<usize>,
    table: &Table,
    scores: &mut [f64],
    threads: &Threads,
) -> Result<()> {
    check_table(model, table)?;
    ensure!(scores.len() == table.n_rows() * model.n_outputs(), "the scores do not fit the table");
    let trees = &model.trees()[model.trees_of(rounds)?];
    threads.map(
        row_blocks(scores.chunks_mut(table.n_rows().max(1)), TASK_ROWS),
        |(rows, mut outputs)| {
            for_each_row(table, rows, |row, value| {
                trees.iter().for_each(|tree| {
                    outputs[tree.output][row] += tree.nodes[leaf(tree, value)].value
                });
            });
        },
    )?;
    Ok(())
}

fn for_each_row(
    table: &Table,
    rows: Range<usize>,
    mut visit: impl FnMut(usize, &dyn Fn(u32) -> f64),
) {
    let mut values = Vec::new();
    for (index, row) in rows.enumerate() {
        if let Table::SparseRows(sparse) = table {
            let features = sparse.lane(row, &mut values);
            visit(index, &|feature| {
                features.binary_search(&feature).map_or(sparse.absent, |at| values[at])
            });
        } else {
            visit(index, &|feature| {
                let (matrix, column) = table.locate(feature as usize);
                matrix.get(row, column)
            });
        }
    }
}

fn leaf(tree: &Tree, value: &dyn Fn(u32) -> f64) -> usize {
    let mut node = 0;
    while let Some(branch) = &tree.nodes[node].branch {
        node = branch.left as usize + usize::from(!branch.goes_left(value(branch.feature)));
    }
    node
}
