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
mod lazy;
mod sink;
mod sweep;
mod transpose;
mod walk;

use std::ops::Range;

use crate::data::{Table, blocks, row_blocks};
use crate::error::{Result, ensure};
use crate::kernels::descent::rows::BLOCK_ROWS;
use crate::model::{Model, check_margin};
use crate::threads::Threads;
pub(crate) use features::{UsedFeatures, check_table};
pub(crate) use forest::total_nodes;
use forest::{BRIEF_WORK, Forest, MAX_TASK_ROWS};
pub(crate) use lazy::Lazy;
use sink::{Nodes, Scores};

/// A model made ready to predict, on first use. It can serve many threads at once.
pub struct Predictor {
    model: Model,
    forest: Lazy<Forest>,
}

impl Predictor {
    pub fn new(model: Model) -> Self {
        Self { model, forest: Lazy::new() }
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    fn forest(&self, threads: &Threads) -> Result<&Forest> {
        self.forest.get_or_make(threads, || Forest::new(self.model.trees(), threads))
    }

    /// About how many steps the table takes with all rounds, for [`Threads::new`].
    pub fn work(&self, table: &Table) -> usize {
        match self.forest.get() {
            Some(forest) => forest.work(table),
            None => Forest::first_work(self.model.trees(), table.n_rows()),
        }
    }

    /// Whether so much [`Self::work`] is over before anyone could interrupt it.
    pub fn is_brief(work: usize) -> bool {
        work < BRIEF_WORK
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
        let work = threads.has_pool().then(|| self.work(table).max(scores.len()));
        let with_caller =
            work.filter(|&work| Self::is_brief(work)).map(|work| threads.with_caller(work));
        let threads = with_caller.as_ref().unwrap_or(threads);
        // Longer work runs in the pool even as a lone task, which leaves this thread to notice an interrupt.
        threads.run(|| {
            let forest = (n_trees > 0).then(|| self.forest(threads)).transpose()?;
            for_each_task(model, forest, table, scores, threads, |rows, outputs| {
                for (index, (output, &base)) in
                    outputs.iter_mut().zip(model.base_score()).enumerate()
                {
                    output.fill(base);
                    let margin =
                        margin.map_or(&[][..], |margin| &margin[index * n_rows + rows.start..]);
                    output.iter_mut().zip(margin).for_each(|(score, margin)| *score += margin);
                }
                if let Some(forest) = forest {
                    let mut sink = Scores { output_of: &forest.output_of, outputs };
                    forest.run(table, rows, n_trees, &mut sink, threads)?;
                }
                if !raw {
                    model.link().apply_block(outputs);
                }
                Ok(())
            })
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
        threads.run(|| {
            let forest = self.forest(threads)?;
            let size = forest.task_rows(table, threads);
            let tasks = blocks(n_rows, size).zip(nodes.chunks_mut(size * n_trees.max(1)));
            threads.try_map(tasks, |(rows, nodes)| {
                forest.run(table, rows, n_trees, &mut Nodes { n_trees, nodes }, threads)
            })
        })?;
        Ok(())
    }
}

/// About how many steps [`add_rounds`] takes, for [`Threads::new`].
pub fn rounds_work(model: &Model, rounds: Range<usize>, n_rows: usize) -> Result<usize> {
    Ok(Forest::first_work(&model.trees()[model.trees_of(rounds)?], n_rows))
}

/// Adds some rounds' leaves to raw `scores`, which are laid out one output after another.
pub fn add_rounds(
    model: &Model,
    rounds: Range<usize>,
    table: &Table,
    scores: &mut [f64],
    threads: &Threads,
) -> Result<()> {
    let trees = &model.trees()[model.trees_of(rounds)?];
    threads.run(|| {
        let forest = Forest::new(trees, threads)?;
        for_each_task(model, Some(&forest), table, scores, threads, |rows, outputs| {
            let mut sink = Scores { output_of: &forest.output_of, outputs };
            forest.run(table, rows, trees.len(), &mut sink, threads)
        })
    })
}

/// Shares out the rows, with their part of each output's scores.
fn for_each_task(
    model: &Model,
    forest: Option<&Forest>,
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
    let columns = scores.chunks_mut(n_rows.max(1));
    if n_rows == 1 {
        return task(0..1, &mut columns.collect::<Vec<_>>());
    }
    let size = forest.map_or(MAX_TASK_ROWS, |forest| forest.task_rows(table, threads));
    threads.try_map(row_blocks(columns, size), |(rows, mut outputs)| {
        if size >= n_rows.min(BLOCK_ROWS) {
            return task(rows, &mut outputs);
        }
        // Or neighbouring tasks would take a line of the cache from each other at every tree.
        let mut own = outputs.concat();
        task(rows.clone(), &mut own.chunks_mut(rows.len()).collect::<Vec<_>>())?;
        let parts = outputs.into_iter().zip(own.chunks(rows.len()));
        parts.for_each(|(output, own)| output.copy_from_slice(own));
        Ok(())
    })?;
    Ok(())
}
