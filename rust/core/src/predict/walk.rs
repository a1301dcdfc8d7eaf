//! Finds leaves by walking down, many walks in step. It suits few rows, few trees and huge trees.

use std::ops::Range;
use std::sync::Arc;

use super::features::{UsedFeatures, boundaries};
use super::{Leaves, Sink};
use crate::data::{Table, blocks};
use crate::error::Result;
use crate::kernels::keys::key;
use crate::kernels::vectorized;
use crate::model::{Condition, Tree};
use crate::threads::Threads;

/// The pairs of a row and a tree that walk together.
const WALKS: usize = 64;
/// Wide data is read in fewer rows at a time, so that this many values stay in the cache.
const TILE_VALUES: usize = 1 << 14;
/// The `column` of a split on a set of levels.
const SET: u32 = u32::MAX;

/// A walk goes to `left` if the row's key in `column` is below `cut`, and else to the next node.
///
/// A slot has two columns: its keys, and its keys plus 1, in which the missing key wraps round to
/// 0 and so goes left. A leaf is its own `left`, with a cut that such a column never reaches.
struct Step {
    /// For a [`SET`], a position in `Walk::sets`.
    cut: u64,
    column: u32,
    left: u32,
}

pub struct Walk {
    steps: Vec<Step>,
    /// By step.
    leaves: Leaves,
    /// By tree.
    roots: Vec<u32>,
    depths: Vec<usize>,
    /// The column and the [`boundaries`] of each split on levels.
    sets: Vec<(usize, Vec<u64>)>,
}

impl Walk {
    pub fn new(trees: &[Arc<Tree>], used: &UsedFeatures) -> Self {
        let (mut steps, mut roots, mut sets) = (Vec::new(), Vec::new(), Vec::new());
        let mut leaves = Leaves::default();
        for tree in trees {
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
                sets.push((column, boundaries(branch).collect()));
                Step { cut: sets.len() as u64 - 1, column: SET, left }
            }));
        }
        Self { steps, leaves, roots, depths: trees.iter().map(|tree| depth(tree)).collect(), sets }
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
        let height = (TILE_VALUES / n_slots).min(rows.len()).clamp(1, WALKS);
        let absent = key(table.absent().unwrap_or(0.0));
        let mut tile = vec![absent; 2 * n_slots * height];
        tile.chunks_mut(height)
            .skip(1)
            .step_by(2)
            .for_each(|shifted| shifted.fill(absent.wrapping_add(1)));
        let mut buffer = Vec::new();
        for part in blocks(rows.len(), height) {
            let source = rows.start + part.start..rows.start + part.end;
            vectorized!(used.read(
                table,
                source.clone(),
                &mut buffer,
                #[inline(always)]
                |slot, at, values| {
                    store(&mut tile, height, slot, at, values.iter().map(|&value| key(value)))
                }
            ));
            let mut row_of = [0; WALKS];
            if part.len() > 1 {
                row_of.iter_mut().zip((0..part.len()).cycle()).for_each(|(own, row)| *own = row);
            }
            for trees in blocks(n_trees, WALKS / part.len()) {
                threads.check()?;
                let at = &mut [0; WALKS][..trees.len() * part.len()];
                let roots = &self.roots[trees.clone()];
                let depth = self.depths[trees.clone()].iter().copied().max().unwrap_or(0);
                // The same for one row, where loops over the rows would cost as much as the walk.
                if part.len() == 1 {
                    at.copy_from_slice(roots);
                    self.descend(at, depth, &row_of, &tile, height);
                    trees
                        .zip(at)
                        .for_each(|(tree, end)| sink.take(tree, part.start, &[*end], &self.leaves));
                    continue;
                }
                at.chunks_mut(part.len()).zip(roots).for_each(|(at, &root)| at.fill(root));
                self.descend(at, depth, &row_of, &tile, height);
                for (tree, ends) in trees.zip(at.chunks(part.len())) {
                    sink.take(tree, part.start, ends, &self.leaves);
                }
            }
            if table.absent().is_some() && part.end < rows.len() {
                used.read(table, source, &mut buffer, |slot, at, _| {
                    store(&mut tile, height, slot, at, std::iter::once(absent));
                });
            }
        }
        Ok(())
    }

    /// Moves each walk down to its leaf.
    #[inline(never)]
    fn descend(&self, at: &mut [u32], depth: usize, row_of: &[usize], tile: &[u64], height: usize) {
        let steps = &self.steps[..];
        for _ in 0..depth.div_ceil(2) {
            let mut moved = 0;
            for (at, &row) in at.iter_mut().zip(row_of) {
                let tile = &tile[row..];
                let next = |at: u32| {
                    let step = &steps[at as usize];
                    match tile.get(step.column as usize * height) {
                        Some(&key) => step.left + u32::from(key >= step.cut),
                        None => step.left + u32::from(self.leaves_set(step, tile, height)),
                    }
                };
                let child = next(*at);
                *at = next(child);
                moved |= child ^ *at;
            }
            if moved == 0 {
                return;
            }
        }
    }

    /// Whether the tile's first row goes right at a [`SET`], whose column is past any tile.
    #[cold]
    fn leaves_set(&self, step: &Step, tile: &[u64], height: usize) -> bool {
        let (column, boundaries) = &self.sets[step.cut as usize];
        let key = tile[column * height];
        boundaries.partition_point(|&boundary| boundary <= key) % 2 == 1
    }
}

/// Writes a slot's two columns, from the row `at` on.
#[inline(always)]
fn store(tile: &mut [u64], height: usize, slot: usize, at: usize, keys: impl Iterator<Item = u64>) {
    let (plain, shifted) = tile[2 * slot * height..][..2 * height].split_at_mut(height);
    for ((plain, shifted), key) in plain[at..].iter_mut().zip(&mut shifted[at..]).zip(keys) {
        (*plain, *shifted) = (key, key.wrapping_add(1));
    }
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
