//! Predictions from a model.
//!
//! A `Forest` finds each row's leaves, by a walk or by a sweep, whichever costs less. A `Sink`
//! adds them up in the order of the trees, so that both ways give the same bits.
//!
//! ```
#![doc = include_str!("../../examples/train_and_predict.rs")]
//! ```

mod conditions;
mod features;
mod forest;
mod sweep;
mod walk;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::data::{Table, blocks, row_blocks};
use crate::error::{Result, ensure};
use crate::model::{Model, Tree, check_margin};
use crate::threads::Threads;
pub(crate) use features::{UsedFeatures, check_table};
use forest::{Forest, task_rows};

/// A model made ready to predict, on first use. It can serve many threads at once.
pub struct Predictor {
    model: Model,
    forest: OnceLock<Forest>,
}

impl Predictor {
    pub fn new(model: Model) -> Self {
        Self { model, forest: OnceLock::new() }
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    fn forest(&self) -> &Forest {
        self.forest.get_or_init(|| Forest::new(self.model.trees()))
    }

    /// About how many steps the table takes with all rounds, for [`Threads::new`].
    pub fn work(&self, table: &Table) -> usize {
        self.forest().work(table)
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
        let mut scores = vec![0.0; table.n_rows() * self.model.n_outputs()];
        self.predict_into(table, n_rounds, margin, raw, &mut scores, threads)?;
        Ok(scores)
    }

    /// [`Self::predict`] into the caller's memory.
    pub fn predict_into(
        &self,
        table: &Table,
        n_rounds: usize,
        margin: Option<&[f64]>,
        raw: bool,
        scores: &mut [f64],
        threads: &Threads,
    ) -> Result<()> {
        let (model, n_rows) = (&self.model, table.n_rows());
        margin.map_or(Ok(()), |margin| check_margin(margin, n_rows, model.n_outputs()))?;
        let n_trees = model.trees_of(0..n_rounds)?.end;
        for_each_task(model, table, scores, threads, |rows, outputs| {
            for (index, (output, &base)) in outputs.iter_mut().zip(model.base_score()).enumerate() {
                output.fill(base);
                let margin =
                    margin.map_or(&[][..], |margin| &margin[index * n_rows + rows.start..]);
                output.iter_mut().zip(margin).for_each(|(score, margin)| *score += margin);
            }
            if n_trees > 0 {
                let mut sink = Scores { trees: model.trees(), outputs };
                self.forest().run(table, rows, n_trees, &mut sink, threads)?;
            }
            if !raw {
                model.link().apply_block(outputs);
            }
            Ok(())
        })
    }

    /// Writes the node at which each row ends in each tree, row after row.
    pub fn leaves(&self, table: &Table, nodes: &mut [i32], threads: &Threads) -> Result<()> {
        check_table(&self.model, table)?;
        let (n_rows, n_trees) = (table.n_rows(), self.model.trees().len());
        ensure!(
            n_rows.checked_mul(n_trees) == Some(nodes.len()),
            "the leaves do not fit the table"
        );
        let size = task_rows(n_rows, threads);
        let tasks = blocks(n_rows, size).zip(nodes.chunks_mut(size * n_trees.max(1)));
        threads.run(|| {
            threads.try_map(tasks, |(rows, nodes)| {
                self.forest().run(table, rows, n_trees, &mut Nodes { n_trees, nodes }, threads)
            })
        })?;
        Ok(())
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
    let forest = Forest::new(&model.trees()[model.trees_of(rounds)?]);
    let trees = forest.trees();
    for_each_task(model, table, scores, threads, |rows, outputs| {
        forest.run(table, rows, trees.len(), &mut Scores { trees, outputs }, threads)
    })
}

/// Shares out the rows, with their part of each output's scores.
fn for_each_task(
    model: &Model,
    table: &Table,
    scores: &mut [f64],
    threads: &Threads,
    task: impl Fn(Range<usize>, &mut [&mut [f64]]) -> Result<()> + Sync,
) -> Result<()> {
    check_table(model, table)?;
    let n_rows = table.n_rows();
    ensure!(
        n_rows.checked_mul(model.n_outputs()) == Some(scores.len()),
        "the scores do not fit the table"
    );
    let tasks = row_blocks(scores.chunks_mut(n_rows.max(1)), task_rows(n_rows, threads));
    // Even a lone task runs in the pool, which leaves this thread free to notice an interrupt.
    threads.run(|| threads.try_map(tasks, |(rows, mut outputs)| task(rows, &mut outputs)))?;
    Ok(())
}

/// The value and the node of each leaf, under the numbers that a walk or a sweep gives them.
#[derive(Default)]
struct Leaves {
    values: Vec<f64>,
    nodes: Vec<i32>,
}

trait Sink {
    /// Takes the leaves of one tree, for the task's rows from `first_row` on.
    fn take(
        &mut self,
        tree: usize,
        first_row: usize,
        ends: &[impl Copy + Into<u32>],
        leaves: &Leaves,
    );

    /// Takes one row's leaves, for the trees from `first_tree` on.
    fn take_row(&mut self, first_tree: usize, row: usize, ends: &[u32], leaves: &Leaves) {
        (first_tree..).zip(ends).for_each(|(tree, &end)| self.take(tree, row, &[end], leaves));
    }
}

struct Scores<'a, 'b> {
    trees: &'a [Arc<Tree>],
    outputs: &'a mut [&'b mut [f64]],
}

impl Sink for Scores<'_, '_> {
    fn take_row(&mut self, first_tree: usize, row: usize, ends: &[u32], leaves: &Leaves) {
        let values = ends.iter().map(|&end| leaves.values[end as usize]);
        match &mut *self.outputs {
            [only] => only[row] = values.fold(only[row], |score, value| score + value),
            outputs => self.trees[first_tree..]
                .iter()
                .zip(values)
                .for_each(|(tree, value)| outputs[tree.output][row] += value),
        }
    }

    #[inline(always)]
    fn take(
        &mut self,
        tree: usize,
        first_row: usize,
        ends: &[impl Copy + Into<u32>],
        leaves: &Leaves,
    ) {
        let scores = &mut self.outputs[self.trees[tree].output][first_row..][..ends.len()];
        let values = &leaves.values[..];
        // Fixed groups let the compiler unroll the loop despite its bounds checks.
        let ((groups, rest), (grouped, others)) =
            (scores.as_chunks_mut::<4>(), ends.as_chunks::<4>());
        for (scores, ends) in groups.iter_mut().zip(grouped) {
            let values = ends.map(|end| values[end.into() as usize]);
            scores.iter_mut().zip(values).for_each(|(score, value)| *score += value);
        }
        rest.iter_mut().zip(others).for_each(|(score, &end)| *score += values[end.into() as usize]);
    }
}

struct Nodes<'a> {
    n_trees: usize,
    nodes: &'a mut [i32],
}

impl Sink for Nodes<'_> {
    fn take(
        &mut self,
        tree: usize,
        first_row: usize,
        ends: &[impl Copy + Into<u32>],
        leaves: &Leaves,
    ) {
        for (row, &end) in (first_row..).zip(ends) {
            self.nodes[row * self.n_trees + tree] = leaves.nodes[end.into() as usize];
        }
    }
}
