//! Finds leaves by taking a whole block of rows, one bit each, through every split of a tree.
//!
//! Number the leaves from left to right, and let T(i) be the rows that end in leaf i or later. A
//! split parts the leaves `first..end` at `middle`, so T(middle) = T(end) | (T(first) & right).
//! Bit b of the Gray code of a row's leaf is the XOR of T(i) over the i with b trailing zeros.
//! So a split costs a few vector operations for the whole block, in a tree of any shape.
//!
//! A *twig*, a split of two leaves, costs less still. It counts as one leaf above, and its side is
//! one more bit of the code, which all twigs share.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;

use super::conditions::Conditions;
use super::features::UsedFeatures;
use super::sink::{Leaves, Sink};
use crate::data::{Table, blocks};
use crate::error::Result;
use crate::kernels::descent::rows::{
    BITS, BLOCK_ROWS, LongSet, RowSet, ShortSet, TinySet, numbers,
};
use crate::kernels::descent::splits::{MAX_LEAVES, Split, Splits};
use crate::kernels::vectorized;
use crate::model::Tree;
use crate::threads::Threads;

/// A tree larger than this is quicker to walk.
pub const MAX_NODES: usize = 2 * MAX_LEAVES - 1;
const FEW_CUTS: usize = 32;

struct SweptTree {
    /// Largest first: parents come before their children, and neighbours seldom wait on each other.
    splits: Splits,
    twigs: Splits,
    /// By code: twice the Gray code, plus the side of any twig.
    leaves: Leaves,
}

pub struct Sweep {
    conditions: Conditions,
    trees: Vec<SweptTree>,
    most_leaves: usize,
}

impl Sweep {
    /// `None` if a tree has more than [`MAX_NODES`] nodes, or the splits need too many sets.
    pub fn new(
        trees: &[Arc<Tree>],
        used: &UsedFeatures,
        threads: &Threads,
    ) -> Result<Option<Self>> {
        let mut conditions = Conditions::new(trees, used, threads)?;
        let mut swept = Vec::with_capacity(trees.len());
        for tree in trees {
            threads.check()?;
            let Some(tree) = SweptTree::new(tree, used, &mut conditions) else { return Ok(None) };
            swept.push(tree);
        }
        let most_leaves = swept.iter().map(|tree| tree.splits.len() + 1).max().unwrap_or(1);
        Ok(Some(Self { conditions, trees: swept, most_leaves }))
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
        // Columns of few cuts are compared with each, which the smallest sets do slowly.
        let has_many_cuts = self.conditions.n_sets() > FEW_CUTS * used.len();
        let run = match rows.len() {
            few if few <= TinySet::ROWS && has_many_cuts => Self::run_with::<TinySet>,
            some if some <= ShortSet::ROWS => Self::run_with::<ShortSet>,
            _ => Self::run_with::<LongSet>,
        };
        run(self, used, table, rows, n_trees, sink, threads)
    }

    fn run_with<R: RowSet>(
        &self,
        used: &UsedFeatures,
        table: &Table,
        rows: Range<usize>,
        n_trees: usize,
        sink: &mut impl Sink,
        threads: &Threads,
    ) -> Result<()> {
        let mut sets = vec![R::NONE; self.conditions.n_sets()];
        let mut tails = vec![R::ALL; self.most_leaves + 8];
        let (mut buffer, mut codes) = (Vec::new(), [0; BLOCK_ROWS]);
        for part in blocks(rows.len(), R::ROWS) {
            let source = rows.start + part.start..rows.start + part.end;
            let has_missing = self.conditions.evaluate(used, table, source, &mut buffer, &mut sets);
            for (index, tree) in self.trees[..n_trees].iter().enumerate() {
                threads.check()?;
                vectorized!(simd => match has_missing {
                    true => tree.find::<_, R, true>(simd, &sets, &mut tails, &mut codes),
                    false => tree.find::<_, R, false>(simd, &sets, &mut tails, &mut codes),
                });
                sink.take(index, part.start, &codes[..part.len()], &tree.leaves);
            }
        }
        Ok(())
    }
}

impl SweptTree {
    fn new(tree: &Tree, used: &UsedFeatures, conditions: &mut Conditions) -> Option<Self> {
        let mut n_leaves = vec![1usize; tree.nodes.len()];
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            if let Some(branch) = &node.branch {
                let children = branch.left as usize..branch.left as usize + 2;
                if tree.nodes[children.clone()].iter().any(|child| child.branch.is_some()) {
                    n_leaves[index] = n_leaves[children].iter().sum();
                }
            }
        }
        let n_codes = 2 * n_leaves[0].next_power_of_two();
        let mut leaves = Leaves { values: vec![0.0; n_codes], nodes: vec![0; n_codes] };
        // By node: its first leaf, and 1 if it is the right side of a twig.
        let mut places = vec![(0, 0); tree.nodes.len()];
        let (mut splits, mut twigs) = (Vec::new(), Vec::new());
        for (index, node) in tree.nodes.iter().enumerate() {
            let (first, side) = places[index];
            let Some(branch) = &node.branch else {
                let code = 2 * (first ^ (first >> 1)) + side;
                (leaves.values[code], leaves.nodes[code]) = (node.value, index as i32);
                continue;
            };
            let left = branch.left as usize;
            let (middle, end) = (first + n_leaves[left], first + n_leaves[index]);
            let (list, right) = match middle == end {
                true => (&mut twigs, (first, 1)),
                false => (&mut splits, (middle, 0)),
            };
            (places[left], places[left + 1]) = ((first, 0), right);
            list.push(Split { first, middle, end, right: conditions.add(branch, used) });
        }
        splits.sort_by_key(|split| std::cmp::Reverse(split.end - split.first));
        Some(Self { splits: Splits::new(&splits)?, twigs: Splits::new(&twigs)?, leaves })
    }

    /// Writes each row's code. `tails` holds T, whose first set stays full.
    #[inline(always)]
    fn find<S: Simd, R: RowSet, const HAS_MISSING: bool>(
        &self,
        simd: S,
        sets: &[R],
        tails: &mut [R],
        codes: &mut [u16; BLOCK_ROWS],
    ) {
        tails[self.splits.len() + 1..][..8].fill(R::NONE);
        self.splits.apply::<S, R, HAS_MISSING>(simd, sets, tails);
        let none = R::NONE.get(simd);
        let (mut planes, mut low) = ([none; BITS], [none; 3]);
        let eights = &tails[1..].as_chunks::<8>().0[..self.splits.len().div_ceil(8)];
        for (index, eight) in eights.iter().enumerate() {
            let t = |at: usize| eight[at].get(simd);
            low[0] ^= t(0) ^ t(2) ^ t(4) ^ t(6);
            low[1] ^= t(1) ^ t(5);
            low[2] ^= t(3);
            planes[4 + (index + 1).trailing_zeros() as usize] ^= t(7);
        }
        planes[0] = self.twigs.turning::<S, R, HAS_MISSING>(simd, sets, tails);
        planes[1..4].copy_from_slice(&low);
        numbers(planes, codes);
    }
}
