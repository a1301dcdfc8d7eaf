//! Some trees, and the choice between the two ways of finding their leaves.

use std::ops::Range;
use std::sync::Arc;

use super::features::UsedFeatures;
use super::lazy::Lazy;
use super::sink::Sink;
use super::sweep::{self, Sweep};
use super::walk::{Walk, depth};
use crate::data::Table;
use crate::error::Result;
use crate::kernels::descent::rows::{BLOCK_ROWS, LANES};
use crate::kernels::descent::steps::WALKS;
use crate::model::Tree;
use crate::threads::Threads;

// Rough costs, in processor cycles.
const WALK_STEP: usize = 4;
const WALK_VALUE: usize = 6;
/// A sweep's costs are for a block. A dense column also costs more for each node, up to a search,
/// and less in a block that is partly filled.
const SWEEP_NODE: usize = 3;
const SWEEP_TREE: usize = 100;
const SWEEP_COLUMN: usize = 500;
const COMPARE_NODE: usize = 15;
const SEARCH_COLUMN: usize = 2500;
const PREPARE_NODE: usize = 100;
/// The cycles in one of the steps that [`Threads::new`] counts.
const STEP: usize = 8;

/// Work of fewer steps than this is over before anyone could interrupt it.
pub const BRIEF_WORK: usize = 1 << 20;

pub const MAX_TASK_ROWS: usize = 16 * BLOCK_ROWS;
const TASKS_PER_THREAD: usize = 8;

/// Each way's form of the trees is made when it is first needed.
pub struct Forest {
    trees: Vec<Arc<Tree>>,
    /// By tree.
    pub output_of: Vec<u32>,
    used: UsedFeatures,
    total_depth: usize,
    total_nodes: usize,
    has_huge_tree: bool,
    walk: Lazy<Walk>,
    /// `None` if the trees have too many different splits.
    sweep: Lazy<Option<Sweep>>,
}

impl Forest {
    pub fn new(trees: &[Arc<Tree>], threads: &Threads) -> Result<Self> {
        let depths = trees.iter().map(|tree| threads.check().map(|()| depth(tree)));
        Ok(Self {
            trees: trees.to_vec(),
            output_of: trees.iter().map(|tree| tree.output as u32).collect(),
            used: UsedFeatures::new(trees, threads)?,
            total_depth: depths.sum::<Result<_>>()?,
            total_nodes: total_nodes(trees),
            has_huge_tree: trees.iter().any(|tree| tree.nodes.len() > sweep::MAX_NODES),
            walk: Lazy::new(),
            sweep: Lazy::new(),
        })
    }

    /// [`Self::work`] for trees that are not yet a forest, from their sizes alone.
    pub fn first_work(trees: &[Arc<Tree>], n_rows: usize) -> usize {
        let n_nodes = total_nodes(trees);
        let columns = (SWEEP_COLUMN + SEARCH_COLUMN) * n_nodes.min(32) / 2;
        let block = SWEEP_NODE * n_nodes + columns + BLOCK_ROWS * trees.len();
        (n_rows / BLOCK_ROWS).saturating_mul(block).saturating_add(PREPARE_NODE * n_nodes) / STEP
    }

    /// About how many steps the table takes, with any preparation. A lone task that is brief
    /// counts as none, since the pool would only delay it.
    pub fn work(&self, table: &Table) -> usize {
        let (walk, sweep) = self.costs(table);
        let is_ready =
            if sweep < walk { self.sweep.get().is_some() } else { self.walk.get().is_some() };
        let preparation = if is_ready { 0 } else { PREPARE_NODE * self.total_nodes };
        let cycles =
            walk.min(sweep).saturating_add(self.n_values(table)).saturating_add(preparation);
        let is_lone = table.n_rows() <= if sweep < walk { BLOCK_ROWS } else { 1 };
        if is_lone && cycles / STEP < BRIEF_WORK { 0 } else { cycles / STEP }
    }

    /// Enough tasks to share evenly, each long enough to reuse its memory.
    pub fn task_rows(&self, table: &Table, threads: &Threads) -> usize {
        let (n_rows, (walk, sweep)) = (table.n_rows(), self.costs(table));
        let unit = if sweep < walk {
            BLOCK_ROWS
        } else {
            n_rows.div_ceil(threads.count()).clamp(1, WALKS)
        };
        let even = n_rows / (TASKS_PER_THREAD * threads.count());
        even.next_multiple_of(unit).clamp(unit, MAX_TASK_ROWS)
    }

    /// The cycles that walking and sweeping the table would take, beyond reading it.
    fn costs(&self, table: &Table) -> (usize, usize) {
        let (n_rows, n_trees) = (table.n_rows(), self.trees.len());
        // A sparse table's values cost both ways about the same.
        let n_columns = if table.absent().is_some() { 0 } else { self.used.len() };
        let row = WALK_STEP * (self.total_depth + n_trees) + WALK_VALUE * n_columns;
        let walk = n_rows.saturating_mul(row);
        if self.has_huge_tree || matches!(self.sweep.get(), Some(None)) {
            return (walk, usize::MAX);
        }
        let cuts = (COMPARE_NODE * self.total_nodes).min(SEARCH_COLUMN * n_columns);
        let filled = (n_rows + 2 * LANES).min(BLOCK_ROWS);
        let columns = (SWEEP_COLUMN * n_columns + cuts) * filled / BLOCK_ROWS;
        let block = SWEEP_NODE * self.total_nodes + SWEEP_TREE * n_trees + columns;
        let blocks = n_rows.div_ceil(BLOCK_ROWS).saturating_mul(block);
        (walk, blocks.saturating_add(n_rows.saturating_mul(n_trees)))
    }

    fn n_values(&self, table: &Table) -> usize {
        table.n_cells().min(table.n_rows().saturating_mul(self.used.len()))
    }

    /// Tells `sink` where some rows end in the first `n_trees` trees, each row's trees in order.
    pub fn run(
        &self,
        table: &Table,
        rows: Range<usize>,
        n_trees: usize,
        sink: &mut impl Sink,
        threads: &Threads,
    ) -> Result<()> {
        let (trees, used, (walk, sweep)) = (&self.trees, &self.used, self.costs(table));
        if sweep < walk
            && let Some(sweep) =
                self.sweep.get_or_make(threads, || Sweep::new(trees, used, threads))?
        {
            return sweep.run(used, table, rows, n_trees, sink, threads);
        }
        let walk = self.walk.get_or_make(threads, || Walk::new(trees, used, threads))?;
        walk.run(used, table, rows, n_trees, sink, threads)
    }
}

pub(crate) fn total_nodes(trees: &[Arc<Tree>]) -> usize {
    trees.iter().map(|tree| tree.nodes.len()).sum()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::error::Error;
    use crate::model::Node;

    #[test]
    fn each_preparation_can_be_interrupted_and_tried_again() {
        let stopped = Threads::new(Some(1), usize::MAX).unwrap().with_interrupt(|| true);
        let wait = || {
            while stopped.check().is_ok() {
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(())
        };
        assert!(stopped.run(wait).is_err());

        let nodes = vec![Node { value: 1.0, cover: 1.0, branch: None }];
        let (trees, free) = ([Arc::new(Tree { output: 0, nodes })], Threads::default());
        assert!(matches!(Forest::new(&trees, &stopped), Err(Error::Interrupted)));
        let Forest { used, walk, .. } = Forest::new(&trees, &free).unwrap();
        assert!(matches!(Sweep::new(&trees, &used, &stopped), Err(Error::Interrupted)));
        let prepare = |threads| walk.get_or_make(&free, || Walk::new(&trees, &used, threads));
        assert!(matches!(prepare(&stopped), Err(Error::Interrupted)));
        assert!(prepare(&free).is_ok());
    }
}
