//! What becomes of the leaves that a walk or a sweep finds.

use crate::kernels::lookup::{End, add_picked};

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
        add_picked(scores, ends, &leaves.values);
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
