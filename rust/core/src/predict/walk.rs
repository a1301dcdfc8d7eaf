//! Finds leaves by walking down, many walks in step. It suits few rows, few trees and huge trees.

use std::ops::Range;
use std::sync::Arc;

use super::features::{UsedFeatures, cuts};
use super::sink::{Leaves, Sink};
use crate::data::{Table, blocks};
use crate::error::Result;
use crate::kernels::descent::steps::{OTHER, Step, Steps};
use crate::kernels::keys::{MISSING, key};
use crate::kernels::vectorized;
use crate::model::{Condition, Tree};
use crate::threads::Threads;

/// The pairs of a row and a tree that walk together.
pub const WALKS: usize = 64;
/// Wide data is read in fewer rows at a time, so that this many values stay in the cache.
const TILE_VALUES: usize = 1 << 14;

/// A slot has two columns in a row: its key, and its key plus 1, in which the missing key wraps
/// round to 0 and so goes left. A split on levels is an [`OTHER`] step, whose `cut` is a position
/// in `sets`.
pub struct Walk {
    steps: Steps,
    /// By step.
    leaves: Leaves,
    /// By tree.
    roots: Vec<u32>,
    depths: Vec<u32>,
    /// The column and the keys of the [`cuts`] of each split on levels.
    sets: Vec<(usize, Vec<u64>)>,
}

impl Walk {
    pub fn new(trees: &[Arc<Tree>], used: &UsedFeatures, threads: &Threads) -> Result<Self> {
        let (mut steps, mut roots, mut sets) = (Vec::new(), Vec::new(), Vec::new());
        let (mut leaves, mut depths) = (Leaves::default(), Vec::new());
        for tree in trees {
            threads.check()?;
            depths.push(depth(tree) as u32);
            let root = steps.len() as u32;
            roots.push(root);
            leaves.values.extend(tree.nodes.iter().map(|node| node.value));
            leaves.nodes.extend(0..tree.nodes.len() as i32);
            steps.extend(tree.nodes.iter().zip(root..).map(|(node, own)| {
                let Some(branch) = &node.branch else {
                    return Step { cut: u64::MAX, column: 1, left: own };
                };
                let (column, left) = (2 * used.slot(branch.feature), root + branch.left);
                if let Condition::Below(threshold) = branch.condition {
                    let shift = u32::from(branch.missing_left);
                    let cut = key(threshold) + u64::from(shift);
                    return Step { cut, column: column as u32 + shift, left };
                }
                let mut keys: Vec<u64> = cuts(branch).map(key).collect();
                keys.extend((branch.missing_left == (keys.len() % 2 == 1)).then_some(MISSING));
                sets.push((column, keys));
                Step { cut: sets.len() as u64 - 1, column: OTHER, left }
            }));
        }
        // With no trees, a lone leaf that no walk visits.
        steps.extend(trees.is_empty().then_some(Step { cut: u64::MAX, column: 1, left: 0 }));
        Ok(Self { steps: Steps::new(steps), leaves, roots, depths, sets })
    }

    /// Tells `sink` where the rows end in the first `n_trees` trees.
    pub fn run(
        &self,
        used: &UsedFeatures,
        table: &Table,
        rows: Range<usize>,
        n_trees: usize,
        sink: &mut impl Sink,
        threads: &Threads,
    ) -> Result<()> {
        let n_slots = used.len().max(1);
        if rows.len() == 1 && table.absent().is_none() {
            let (values, mut keys) = (used.row(table, rows.start), vec![[0; 2]; n_slots]);
            vectorized!(for (keys, &value) in keys.iter_mut().zip(&values) {
                *keys = columns(value);
            });
            return self.walk_row(keys.as_flattened(), 0, n_trees, sink, threads);
        }
        let height = (TILE_VALUES / n_slots).min(rows.len()).clamp(1, WALKS);
        let absent = columns(table.absent().unwrap_or(0.0));
        let mut tile = vec![absent; n_slots * height];
        let mut buffer = Vec::new();
        for part in blocks(rows.len(), height) {
            let source = rows.start + part.start..rows.start + part.end;
            used.read(
                table,
                source.clone(),
                &mut buffer,
                #[inline(always)]
                |slot, at, values| {
                    for (row, &value) in (at..).zip(values) {
                        tile[row * n_slots + slot] = columns(value);
                    }
                },
            );
            let keys = tile.as_flattened();
            match part.len() {
                1 => self.walk_row(&keys[..2 * n_slots], part.start, n_trees, sink, threads)?,
                _ => self.walk_rows(keys, 2 * n_slots, part.clone(), n_trees, sink, threads)?,
            }
            if table.absent().is_some() && part.end < rows.len() {
                used.read(table, source, &mut buffer, |slot, row, _| {
                    tile[row * n_slots + slot] = absent
                });
            }
        }
        Ok(())
    }

    /// Walks one row down many trees at a time.
    fn walk_row(
        &self,
        keys: &[u64],
        row: usize,
        n_trees: usize,
        sink: &mut impl Sink,
        threads: &Threads,
    ) -> Result<()> {
        for trees in blocks(n_trees, WALKS) {
            threads.check()?;
            let at = &mut [0; WALKS][..trees.len()];
            at.copy_from_slice(&self.roots[trees.clone()]);
            self.descend(at, trees.clone(), |_| keys);
            sink.take_row(trees.start, row, at, &self.leaves);
        }
        Ok(())
    }

    /// Walks the tile's rows down as many trees at a time as there is room for.
    fn walk_rows(
        &self,
        tile: &[u64],
        width: usize,
        rows: Range<usize>,
        n_trees: usize,
        sink: &mut impl Sink,
        threads: &Threads,
    ) -> Result<()> {
        let mut keys = tile.chunks(width).take(rows.len()).cycle();
        let row_of: [&[u64]; WALKS] = std::array::from_fn(|_| keys.next().unwrap_or_default());
        for trees in blocks(n_trees, WALKS / rows.len()) {
            threads.check()?;
            let at = &mut [0; WALKS][..trees.len() * rows.len()];
            at.chunks_mut(rows.len())
                .zip(&self.roots[trees.clone()])
                .for_each(|(at, &root)| at.fill(root));
            self.descend(at, trees.clone(), |walk| row_of[walk % WALKS]);
            for (tree, ends) in trees.zip(at.chunks(rows.len())) {
                sink.take(tree, rows.start, ends, &self.leaves);
            }
        }
        Ok(())
    }

    fn descend<'a>(
        &self,
        at: &mut [u32],
        trees: Range<usize>,
        row_of: impl Fn(usize) -> &'a [u64],
    ) {
        let depth = self.depths[trees].iter().copied().max().unwrap_or(0) as usize;
        self.steps.descend(at, depth, row_of, |step, row| self.leaves_set(step, row));
    }

    /// Whether a row goes right at a split on levels.
    #[cold]
    #[inline(never)]
    fn leaves_set(&self, step: &Step, row: &[u64]) -> bool {
        let (column, cuts) = &self.sets[step.cut as usize];
        cuts.partition_point(|&cut| cut <= row[*column]) % 2 == 1
    }
}

/// A slot's two columns.
#[inline(always)]
fn columns(value: f64) -> [u64; 2] {
    [key(value), key(value).wrapping_add(1)]
}

pub fn depth(tree: &Tree) -> usize {
    let mut depths = vec![0; tree.nodes.len()];
    for (index, node) in tree.nodes.iter().enumerate() {
        if let Some(branch) = &node.branch {
            let below = depths[index] + 1;
            depths[branch.left as usize..][..2].fill(below);
        }
    }
    depths.into_iter().max().unwrap_or(0)
}
