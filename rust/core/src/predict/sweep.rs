//! Finds leaves by taking a whole block of rows, one bit each, through every split of a tree.
//!
//! Number the leaves from left to right, and let T(i) be the rows that end in leaf i or later. A
//! split parts the leaves `first..end` at `middle`, so T(middle) = T(end) | (T(first) & right).
//! Bit b of the Gray code of a row's leaf is the XOR of T(i) over the i with b trailing zeros.
//! So a split costs a few vector operations for the whole block, in a tree of any shape.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{mask16x32, prelude::*, u16x32};

use super::conditions::{BLOCK_ROWS, Conditions, RowSet};
use super::features::UsedFeatures;
use super::{Leaves, Sink};
use crate::data::{Table, blocks};
use crate::error::Result;
use crate::kernels::vectorized;
use crate::model::Tree;
use crate::threads::Threads;

/// The largest tree whose leaves have 16-bit numbers.
pub const MAX_NODES: usize = 2 * u16::MAX as usize - 1;

/// The sets of a stretch of this many leaves stay in the nearest cache.
const NEAR_LEAVES: u16 = 128;

struct Split {
    /// See [`Conditions::add`].
    right: [u32; 2],
    first: u16,
    middle: u16,
    end: u16,
}

struct SweptTree {
    /// By stretch of leaves, largest first: parents come before their children, and neighbours
    /// seldom wait for each other.
    splits: Vec<Split>,
    /// By Gray code.
    leaves: Leaves,
}

pub struct Sweep {
    conditions: Conditions,
    trees: Vec<SweptTree>,
    most_leaves: usize,
}

impl Sweep {
    /// No tree may have more than [`MAX_NODES`] nodes.
    pub fn new(trees: &[Arc<Tree>], used: &UsedFeatures) -> Self {
        let mut conditions = Conditions::new(trees, used);
        let trees: Vec<_> =
            trees.iter().map(|tree| SweptTree::new(tree, used, &mut conditions)).collect();
        let most_leaves = trees.iter().map(|tree| tree.splits.len() + 1).max().unwrap_or(1);
        Self { conditions, trees, most_leaves }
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
        let mut sets = vec![RowSet::NONE; self.conditions.n_sets()];
        let mut tails = vec![RowSet::ALL; self.most_leaves + 8];
        let mut codes = [0; BLOCK_ROWS];
        for part in blocks(rows.len(), BLOCK_ROWS) {
            threads.check()?;
            let source = rows.start + part.start..rows.start + part.end;
            self.conditions.evaluate(used, table, source, &mut sets);
            for (index, tree) in self.trees[..n_trees].iter().enumerate() {
                vectorized!(simd => tree.find(simd, &sets, &mut tails, &mut codes));
                sink.take(index, part.start, &codes[..part.len()], &tree.leaves);
            }
        }
        Ok(())
    }
}

impl SweptTree {
    fn new(tree: &Tree, used: &UsedFeatures, conditions: &mut Conditions) -> Self {
        let mut n_leaves = vec![1u16; tree.nodes.len()];
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            if let Some(branch) = &node.branch {
                n_leaves[index] = n_leaves[branch.left as usize..][..2].iter().sum();
            }
        }
        let n_codes = usize::from(n_leaves[0]).next_power_of_two();
        let mut leaves = Leaves { values: vec![0.0; n_codes], nodes: vec![0; n_codes] };
        let mut firsts = vec![0u16; tree.nodes.len()];
        let mut splits = Vec::with_capacity(tree.nodes.len() / 2);
        for (index, node) in tree.nodes.iter().enumerate() {
            let first = firsts[index];
            if let Some(branch) = &node.branch {
                let left = branch.left as usize;
                let (middle, end) = (first + n_leaves[left], first + n_leaves[index]);
                (firsts[left], firsts[left + 1]) = (first, middle);
                splits.push(Split { right: conditions.add(branch, used), first, middle, end });
            } else {
                let code = usize::from(first ^ (first >> 1));
                (leaves.values[code], leaves.nodes[code]) = (node.value, index as i32);
            }
        }
        splits.sort_by_key(|split| {
            (split.first / NEAR_LEAVES, std::cmp::Reverse(split.end - split.first))
        });
        Self { splits, leaves }
    }

    /// Writes each row's Gray code. `tails` holds T, whose first set stays full.
    #[inline(always)]
    fn find<S: Simd>(
        &self,
        simd: S,
        sets: &[RowSet],
        tails: &mut [RowSet],
        codes: &mut [u16; BLOCK_ROWS],
    ) {
        let n_leaves = self.splits.len() + 1;
        tails[n_leaves..n_leaves + 8].fill(RowSet::NONE);
        for split in &self.splits {
            let right = sets[split.right[0] as usize].xor(sets[split.right[1] as usize]);
            let turning = right.zip(tails[usize::from(split.first)], |a, b| a & b);
            tails[usize::from(split.middle)] =
                turning.zip(tails[usize::from(split.end)], |a, b| a | b);
        }
        let mut planes = [RowSet::NONE; u16::BITS as usize + 1];
        let mut low = [RowSet::NONE; 3];
        let eights = tails[1..].as_chunks::<8>().0;
        for (index, t) in eights[..(n_leaves - 1).div_ceil(8)].iter().enumerate() {
            low[0] = low[0].xor(t[0].xor(t[2])).xor(t[4].xor(t[6]));
            low[1] = low[1].xor(t[1].xor(t[5]));
            low[2] = low[2].xor(t[3]);
            let plane = &mut planes[3 + (index + 1).trailing_zeros() as usize];
            *plane = plane.xor(t[7]);
        }
        planes[..3].copy_from_slice(&low);
        let planes = &planes[..n_leaves.next_power_of_two().trailing_zeros() as usize];
        for (word, codes) in codes.as_chunks_mut::<64>().0.iter_mut().enumerate() {
            let mut halves = [u16x32::splat(simd, 0); 2];
            for plane in planes.iter().rev() {
                for (index, half) in halves.iter_mut().enumerate() {
                    let is_set = mask16x32::from_bitmask(simd, plane.0[word] >> (32 * index));
                    // A true lane is -1.
                    *half = *half + *half - is_set.to_vector().cast_unsigned();
                }
            }
            halves[0].store_slice(&mut codes[..32]);
            halves[1].store_slice(&mut codes[32..]);
        }
    }
}
