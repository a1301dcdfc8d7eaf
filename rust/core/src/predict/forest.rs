//! Some trees, and the choice between the two ways of finding their leaves.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Sink;
use super::conditions::BLOCK_ROWS;
use super::features::UsedFeatures;
use super::sweep::{self, Sweep};
use super::walk::{Walk, depth};
use crate::data::Table;
use crate::error::Result;
use crate::model::Tree;
use crate::threads::Threads;

// Rough costs, in processor cycles.
const WALK_STEP: usize = 3;
const SWEEP_NODE: usize = 3;
const SWEEP_ROW: usize = 2;
/// What ranking a value costs beyond reading it.
const SWEEP_VALUE: usize = 2;
/// The cycles in one of the steps that [`Threads::new`] counts.
const STEP: usize = 8;

const MAX_TASK_ROWS: usize = 16 * BLOCK_ROWS;
const TASKS_PER_THREAD: usize = 8;

/// Each way's form of the trees is made when it is first needed.
pub struct Forest {
    trees: Vec<Arc<Tree>>,
    used: UsedFeatures,
    total_depth: usize,
    /// `None` if a tree is too large to sweep.
    total_nodes: Option<usize>,
    walk: OnceLock<Walk>,
    sweep: OnceLock<Sweep>,
}

impl Forest {
    pub fn new(trees: &[Arc<Tree>]) -> Self {
        let sizes = trees.iter().map(|tree| tree.nodes.len());
        Self {
            trees: trees.to_vec(),
            used: UsedFeatures::new(trees),
            total_depth: trees.iter().map(|tree| depth(tree)).sum(),
            total_nodes: sizes.map(|size| (size <= sweep::MAX_NODES).then_some(size)).sum(),
            walk: OnceLock::new(),
            sweep: OnceLock::new(),
        }
    }

    pub fn trees(&self) -> &[Arc<Tree>] {
        &self.trees
    }

    /// About how many steps the table takes.
    pub fn work(&self, table: &Table) -> usize {
        let (walk, sweep) = self.costs(table);
        (walk.min(sweep).saturating_add(self.n_values(table))) / STEP
    }

    /// The cycles that walking and sweeping the table would take, reading aside.
    fn costs(&self, table: &Table) -> (usize, usize) {
        let (n_rows, n_trees) = (table.n_rows(), self.trees.len());
        let walk = n_rows.saturating_mul(WALK_STEP * (self.total_depth + n_trees));
        let sweep = self.total_nodes.map_or(usize::MAX, |n_nodes| {
            let block = SWEEP_NODE * n_nodes + SWEEP_ROW * BLOCK_ROWS * n_trees;
            let ranking = self.n_values(table).saturating_mul(SWEEP_VALUE);
            n_rows.div_ceil(BLOCK_ROWS).saturating_mul(block).saturating_add(ranking)
        });
        (walk, sweep)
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
        if sweep < walk {
            let sweep = self.sweep.get_or_init(|| Sweep::new(trees, used));
            sweep.run(used, table, rows, n_trees, sink, threads)
        } else {
            let walk = self.walk.get_or_init(|| Walk::new(trees, used));
            walk.run(used, table, rows, n_trees, sink, threads)
        }
    }
}

/// Whole blocks: enough tasks to share evenly, each long enough to reuse its memory.
pub fn task_rows(n_rows: usize, threads: &Threads) -> usize {
    let even = n_rows / (TASKS_PER_THREAD * threads.count());
    even.next_multiple_of(BLOCK_ROWS).clamp(BLOCK_ROWS, MAX_TASK_ROWS)
}
