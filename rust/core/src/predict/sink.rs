//! What becomes of the leaves that a walk or a sweep finds.

use fearless_simd::{f64x4, prelude::*};

use crate::kernels::vectorized;

/// The number of a leaf.
pub trait End: Copy {
    fn index(self) -> usize;

    /// The places of four leaves among `count`.
    #[inline(always)]
    fn indexes(four: &[Self; 4], _count: usize) -> [usize; 4] {
        four.map(Self::index)
    }
}

impl End for u32 {
    #[inline(always)]
    fn index(self) -> usize {
        self as usize
    }
}

impl End for u16 {
    #[inline(always)]
    fn index(self) -> usize {
        self.into()
    }

    /// One load serves all four. A sweep's `count` is a power of two, so the mask that parts them
    /// also spares the bounds checks.
    #[inline(always)]
    fn indexes(four: &[Self; 4], count: usize) -> [usize; 4] {
        let word: u64 = bytemuck::cast(*four);
        [0, 16, 32, 48].map(|shift| (word >> shift) as usize & (count - 1))
    }
}

/// The value and the node of each leaf, under the numbers that a walk or a sweep gives them.
#[derive(Default)]
pub struct Leaves {
    pub values: Vec<f64>,
    pub nodes: Vec<i32>,
}

pub trait Sink {
    /// Takes the leaves of one tree, for the task's rows from `first_row` on.
    fn take(&mut self, tree: usize, first_row: usize, ends: &[impl End], leaves: &Leaves);

    /// Takes one row's leaves, for the trees from `first_tree` on.
    fn take_row(&mut self, first_tree: usize, row: usize, ends: &[u32], leaves: &Leaves) {
        (first_tree..).zip(ends).for_each(|(tree, &end)| self.take(tree, row, &[end], leaves));
    }
}

pub struct Scores<'a, 'b> {
    /// By tree.
    pub output_of: &'a [u32],
    pub outputs: &'a mut [&'b mut [f64]],
}

impl Sink for Scores<'_, '_> {
    fn take_row(&mut self, first_tree: usize, row: usize, ends: &[u32], leaves: &Leaves) {
        let values = ends.iter().map(|&end| leaves.values[end as usize]);
        match &mut *self.outputs {
            [only] => only[row] = values.fold(only[row], |score, value| score + value),
            outputs => self.output_of[first_tree..]
                .iter()
                .zip(values)
                .for_each(|(&output, value)| outputs[output as usize][row] += value),
        }
    }

    #[inline(always)]
    fn take(&mut self, tree: usize, first_row: usize, ends: &[impl End], leaves: &Leaves) {
        let scores = &mut self.outputs[self.output_of[tree] as usize][first_row..][..ends.len()];
        let ((groups, rest), (grouped, others)) =
            (scores.as_chunks_mut::<4>(), ends.as_chunks::<4>());
        vectorized!(simd => {
            let values = &leaves.values[..];
            assert!(!values.is_empty());
            for (scores, ends) in groups.iter_mut().zip(grouped) {
                let [a, b, c, d] = End::indexes(ends, values.len());
                let terms = f64x4::load_array(simd, [values[a], values[b], values[c], values[d]]);
                (f64x4::load_array(simd, *scores) + terms).store_array(scores);
            }
        });
        rest.iter_mut().zip(others).for_each(|(score, &end)| *score += leaves.values[end.index()]);
    }
}

pub struct Nodes<'a> {
    pub n_trees: usize,
    pub nodes: &'a mut [i32],
}

impl Sink for Nodes<'_> {
    fn take(&mut self, tree: usize, first_row: usize, ends: &[impl End], leaves: &Leaves) {
        for (row, &end) in (first_row..).zip(ends) {
            self.nodes[row * self.n_trees + tree] = leaves.nodes[end.index()];
        }
    }
}
