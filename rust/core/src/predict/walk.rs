//! Finds leaves by walking down, many walks in step. It suits few rows, few trees and huge trees.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::features::{UsedFeatures, cuts};
use super::sink::{Leaves, Sink};
use crate::data::{Table, blocks};
use crate::error::Result;
use crate::kernels::descent::steps::{OTHER, Rows, Step, Steps, WALKS};
use crate::kernels::keys::{MISSING, key};
use crate::kernels::vectorized;
use crate::model::{Branch, Condition, Tree};
use crate::threads::Threads;

/// Wide data is read in fewer rows at a time, so that this many values stay in the cache.
const TILE_VALUES: usize = 1 << 14;

/// A slot has two columns in a row: its key, and its key plus 1, in which the missing key wraps
/// round to 0 and so goes left. A split on levels is an [`OTHER`] step, whose `cut` is a position
/// in `sets`.
pub struct Walk {
    steps: Steps,
    /// By step.
    leaves: Leaves,
    /// By group of [`WALKS`] trees.
    depths: Vec<usize>,
    /// The column and the keys of the [`cuts`] of each split on levels.
    sets: Vec<(usize, Vec<u64>)>,
}

impl Walk {
    pub fn new(trees: &[Arc<Tree>], used: &UsedFeatures, threads: &Threads) -> Result<Self> {
        let (mut steps, mut roots, mut sets) = (Vec::new(), Vec::new(), Vec::new());
        let (mut leaves, mut depths) = (Leaves::default(), Vec::new());
        let mut queue = VecDeque::new();
        // The trees that walk together are laid out level by level, so that a pass reads onwards.
        for group in trees.chunks(WALKS) {
            depths.extend(group.iter().map(|tree| depth(tree)).max());
            roots.extend((steps.len() as u32..).take(group.len()));
            queue.extend(group.iter().map(|tree| (tree, 0)));
            while let Some((tree, index)) = queue.pop_front() {
                threads.check()?;
                let (node, own) = (&tree.nodes[index as usize], steps.len() as u32);
                leaves.values.push(node.value);
                leaves.nodes.push(index as i32);
                let Some(branch) = &node.branch else {
                    steps.push(Step::new(u64::MAX, 1, own));
                    continue;
                };
                let left = own + 1 + queue.len() as u32;
                queue.extend([(tree, branch.left), (tree, branch.left + 1)]);
                steps.push(split_step(branch, 2 * used.slot(branch.feature), left, &mut sets));
            }
        }
        Ok(Self { steps: Steps::new(steps, roots), leaves, depths, sets })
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
        let (keys, mut room) = (Rows::<1>::new(keys, keys.len(), 1), [0; WALKS]);
        for trees in blocks(n_trees, WALKS) {
            threads.check()?;
            let at = self.descend(&mut room, trees.clone(), 1, &keys);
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
        let (keys, mut room) = (Rows::<WALKS>::new(tile, width, rows.len()), [0; WALKS]);
        for trees in blocks(n_trees, WALKS / rows.len()) {
            threads.check()?;
            let at = self.descend(&mut room, trees.clone(), rows.len(), &keys);
            for (tree, ends) in trees.zip(at.chunks(rows.len())) {
                sink.take(tree, rows.start, ends, &self.leaves);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn descend<'b, const COUNT: usize>(
        &self,
        room: &'b mut [u32; WALKS],
        trees: Range<usize>,
        n_rows: usize,
        keys: &Rows<COUNT>,
    ) -> &'b [u32] {
        let depth = self.depths[trees.start / WALKS].max(self.depths[(trees.end - 1) / WALKS]);
        let leaves_set = |step: &Step, row: &[u64]| self.leaves_set(step, row);
        self.steps.descend(room, (trees, n_rows, depth), &self.leaves.values, keys, leaves_set)
    }

    /// Whether a row goes right at a split on levels.
    #[cold]
    #[inline(never)]
    fn leaves_set(&self, step: &Step, row: &[u64]) -> bool {
        let (column, cuts) = &self.sets[step.cut as usize];
        cuts.partition_point(|&cut| cut <= row[*column]) % 2 == 1
    }
}

fn split_step(
    branch: &Branch,
    column: usize,
    left: u32,
    sets: &mut Vec<(usize, Vec<u64>)>,
) -> Step {
    if let Condition::Below(threshold) = branch.condition {
        let shift = u32::from(branch.missing_left);
        return Step::new(key(threshold) + u64::from(shift), column as u32 + shift, left);
    }
    let mut keys: Vec<u64> = cuts(branch).map(key).collect();
    keys.extend((branch.missing_left == (keys.len() % 2 == 1)).then_some(MISSING));
    sets.push((column, keys));
    Step::new(sets.len() as u64 - 1, OTHER, left)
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
