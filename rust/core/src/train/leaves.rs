//! Better values for leaves than Newton's step, where that is missing or too long.

use std::borrow::Cow;

use super::root::{RootSearch, Tolerance};
use super::task_rows;
use crate::data::{Targets, blocks};
use crate::error::Result;
use crate::grow::{Bounds, Grown, Rows, sum_by_leaf};
use crate::kernels::ExactSum;
use crate::memory;
use crate::model::{Condition, Node};
use crate::objective::{Derivatives, Location, Objective, Values};
use crate::params::Params;
use crate::threads::Threads;

const MAX_TRIALS: usize = 40;
/// Gradients that cancel to this share of their sizes are at their root.
const BALANCED: f64 = 1e-7;
/// No order of adding moves a sum by this share of its terms' sizes.
const ROUNDING: f64 = 1e-3;

/// A leaf's node and its rising rows.
type Listed<'t> = (usize, Cow<'t, [u32]>);

/// When the Newton steps of a custom objective are not trusted.
#[derive(Clone, Copy)]
pub struct Guard {
    /// See [`crate::grow::Preparation::flat_share`].
    pub flat_share: f64,
    /// A sound step leaves 1 − learning_rate of its leaf's slope. This share is too little.
    least_slope_left: f64,
    /// The least change of slope that counts, as a share of the sizes of the leaf's gradients.
    least_change: f64,
}

impl Guard {
    /// A strict guard seeks the best model. A lax one keeps to the textbook wherever that behaves.
    pub fn new(is_strict: bool, learning_rate: f64) -> Self {
        let turned_well_past_zero = (1.0 - learning_rate).min(0.0) - 0.5;
        match is_strict {
            true => Self {
                flat_share: 0.05,
                least_slope_left: turned_well_past_zero.max(-learning_rate / 2.0),
                least_change: 0.5,
            },
            false => {
                Self { flat_share: 0.5, least_slope_left: turned_well_past_zero, least_change: 0.9 }
            }
        }
    }
}

/// Sets the leaves of one round's trees, from the scores that the round started with.
pub struct LeafFitter<'a> {
    pub objective: &'a dyn Objective,
    pub targets: &'a Targets,
    pub params: &'a Params,
    pub scores: &'a [f64],
    pub cap: Option<f64>,
    pub threads: &'a Threads,
}

impl LeafFitter<'_> {
    fn of_output<'s, T>(&self, cells: &'s [T], output: usize) -> &'s [T] {
        &cells[output * self.targets.n_rows()..][..self.targets.n_rows()]
    }

    /// Sets every leaf by the loss's own rule.
    pub fn refit(&self, tree: &mut Grown, output: usize, loss: &dyn Location) -> Result<()> {
        let (labels, scores) =
            (self.targets.labels_of(output), self.of_output(self.scores, output));
        // Only a tree whose sample is empty has a leaf without rows.
        let leaves = || tree.sampled.iter().filter(|&(node, _)| tree.nodes[node].cover > 0.0);
        let residuals = self.threads.try_map(leaves(), |(_, rows)| {
            Values::new(
                self.targets,
                &rows.list(self.threads)?,
                |row| labels[row] - scores[row],
                self.threads,
            )
        })?;
        let steps = loss.centre(output).of_each(residuals, self.targets, self.threads)?;
        let steps = leaves().map(|(node, _)| node).zip(steps).collect();
        self.set_steps(&mut tree.nodes, steps);
        Ok(())
    }

    fn listed<'t>(
        &self,
        leaves: impl Iterator<Item = (usize, &'t Rows)>,
    ) -> Result<Vec<Listed<'t>>> {
        let leaves: Vec<_> = leaves.collect();
        let any_mask = leaves.iter().any(|(_, rows)| matches!(rows, Rows::Masked(_)));
        self.threads
            .only_if(any_mask)
            .try_map(leaves, |(node, rows)| Ok((node, rows.list(self.threads)?)))
    }

    /// Each leaf's weighted sum of gradients, and of their sizes.
    fn leaf_slopes(
        &self,
        leaves: &[Listed],
        derivatives: &[Derivatives],
    ) -> Result<Vec<(f64, f64)>> {
        let sums = self.threads.map(leaves, |(_, rows)| {
            ExactSum::over(rows, |&row| {
                let slope = self.targets.weight(row as usize) * derivatives[row as usize].g;
                [slope, slope.abs()]
            })
        })?;
        let totals = self.targets.totals_of(sums.into_flattened())?;
        let settle = |&[total, size]: &[f64; 2]| {
            (if total.abs() < BALANCED * size { 0.0 } else { total }, size)
        };
        Ok(totals.as_chunks().0.iter().map(settle).collect())
    }

    /// The leaves whose steps went too far, given the derivatives after the steps.
    pub fn overshot(
        &self,
        tree: &Grown,
        output: usize,
        after: &[Derivatives],
        guard: Guard,
    ) -> Result<Vec<usize>> {
        let after = self.of_output(after, output);
        let leaves = self.much_changed(tree, after, guard)?;
        if leaves.is_empty() {
            return Ok(Vec::new());
        }
        let slopes = self.leaf_slopes(&leaves, after)?;
        let went_past = |&(&(node, _), (after, size)): &(&(usize, _), (f64, f64))| {
            let before = tree.slopes[node];
            // A monotone bound may hold a leaf past its root on purpose.
            if tree.is_pushed[node] || tree.nodes[node].value * before >= 0.0 {
                return false;
            }
            // A change that is small beside the rows' gradients is noise, or another tree's doing.
            let is_large = (after - before).abs() > guard.least_change * size;
            !after.is_finite() || (after / before < guard.least_slope_left && is_large)
        };
        Ok(leaves.iter().zip(slopes).filter(went_past).map(|(&(node, _), _)| node).collect())
    }

    /// At least the leaves whose slopes changed enough to count, by sums that are quick but rounded.
    fn much_changed<'t>(
        &self,
        tree: &'t Grown,
        after: &[Derivatives],
        guard: Guard,
    ) -> Result<Vec<Listed<'t>>> {
        let leaves: Vec<_> = tree.sampled.iter().collect();
        let task_rows = task_rows(self.threads, after.len(), 16 * leaves.len());
        let parts = self.threads.map(blocks(after.len(), task_rows), |rows| {
            sum_by_leaf(&leaves, rows, |row| self.targets.weight(row) * after[row].g)
        })?;
        let mut sums = vec![0.0; 2 * leaves.len()];
        for part in parts {
            sums.iter_mut().zip(part.as_flattened()).for_each(|(sum, part)| *sum += part);
        }
        self.targets.team().sum(&mut sums)?;
        let is_slight = |node: usize, [total, size]: [f64; 2]| {
            (total - tree.slopes[node]).abs() < (guard.least_change - ROUNDING) * size
        };
        let measured = leaves.into_iter().zip(sums.as_chunks().0);
        let changed = measured.filter(|&((node, _), &sums)| !is_slight(node, sums));
        self.listed(changed.map(|(leaf, _)| leaf))
    }

    /// Moves every leaf to the root of its slope, which may be about `guess` away.
    pub fn search_all(
        &self,
        tree: &mut Grown,
        output: usize,
        guess: f64,
        scratch: &mut [Derivatives],
    ) -> Result<()> {
        self.objective.slopes(self.targets, self.scores, output, scratch, self.threads)?;
        let leaves = self.listed(tree.sampled.iter())?;
        for (&(node, _), (slope, _)) in
            leaves.iter().zip(self.leaf_slopes(&leaves, self.of_output(scratch, output))?)
        {
            tree.slopes[node] = slope;
            tree.nodes[node].value *= f64::from(slope != 0.0);
        }
        let guesses: Vec<_> = leaves.into_iter().map(|(node, _)| (node, guess)).collect();
        let steps = self.search(tree, output, &guesses, scratch)?;
        self.set_steps(&mut tree.nodes, steps);
        Ok(())
    }

    /// Brings these rising leaves back to the roots of their slopes, where those are nearer.
    pub fn shorten(
        &self,
        tree: &mut Grown,
        output: usize,
        leaves: &[usize],
        scratch: &mut [Derivatives],
    ) -> Result<()> {
        let taken = |&node: &usize| (node, tree.nodes[node].value * self.params.learning_rate);
        let mut steps =
            self.search(tree, output, &leaves.iter().map(taken).collect::<Vec<_>>(), scratch)?;
        steps.retain(|&(node, step)| step.abs() < tree.nodes[node].value.abs());
        if !steps.is_empty() {
            self.set_steps(&mut tree.nodes, steps);
        }
        Ok(())
    }

    /// The steps to the roots of the slopes of the leaves in `guesses`, rising (node, distance) pairs.
    /// Each trial serves them all with one call of the objective.
    fn search(
        &self,
        tree: &Grown,
        output: usize,
        guesses: &[(usize, f64)],
        scratch: &mut [Derivatives],
    ) -> Result<Vec<(usize, f64)>> {
        let guess = |node: usize| {
            guesses.binary_search_by_key(&node, |guess| guess.0).ok().map(|at| guesses[at].1)
        };
        let is_searched =
            |&(node, _): &(usize, _)| tree.slopes[node] != 0.0 && guess(node).is_some();
        let leaves = self.listed(tree.sampled.iter().filter(is_searched))?;
        let direction = |node: usize| -tree.slopes[node].signum();
        let start = |&(node, _): &(usize, _)| {
            RootSearch::new(-tree.slopes[node].abs(), guess(node).unwrap_or(1.0))
        };
        let mut searches: Vec<RootSearch> = leaves.iter().map(start).collect();
        let mut scores = memory::copy(self.scores, self.threads)?;
        let n_rows = self.targets.n_rows();
        for _ in 0..MAX_TRIALS {
            if searches.iter().all(RootSearch::is_done) {
                break;
            }
            let trial = &mut scores[output * n_rows..][..n_rows];
            let before = self.of_output(self.scores, output);
            for (&(node, ref rows), search) in leaves.iter().zip(&searches) {
                let step = if search.is_done() { 0.0 } else { direction(node) * search.trial };
                rows.iter().for_each(|&row| trial[row as usize] = before[row as usize] + step);
            }
            self.objective.slopes(self.targets, &scores, output, scratch, self.threads)?;
            let slopes = self.leaf_slopes(&leaves, self.of_output(scratch, output))?;
            let mut distances: Vec<f64> = searches.iter().map(RootSearch::at_least).collect();
            let scale = *distances.select_nth_unstable_by(searches.len() / 2, f64::total_cmp).1;
            for ((search, &(node, _)), (slope, _)) in searches.iter_mut().zip(&leaves).zip(slopes) {
                if !search.is_done() {
                    search.report(
                        direction(node) * slope,
                        Tolerance { slope: 0.0307, width: 0.0503, scale },
                    );
                }
            }
        }
        let found = leaves
            .iter()
            .zip(&searches)
            .filter_map(|(&(node, _), search)| Some((node, direction(node) * search.root()?)));
        Ok(found.collect())
    }

    /// Gives leaves new steps, within the cap and the monotone constraints.
    fn set_steps(&self, nodes: &mut [Node], steps: Vec<(usize, f64)>) {
        steps.into_iter().for_each(|(node, step)| nodes[node].value = step);
        let children = |node: &Node| node.branch.as_ref().map(|branch| branch.left as usize);
        for index in (0..nodes.len()).rev() {
            if let Some(left) = children(&nodes[index]) {
                let (left, right) = (&nodes[left], &nodes[left + 1]);
                let right_share = right.cover / (left.cover + right.cover).max(f64::MIN_POSITIVE);
                nodes[index].value = left.value + right_share * (right.value - left.value);
            }
        }
        let mut bounds =
            vec![self.cap.map_or(Bounds::FREE, |cap| Bounds { low: -cap, high: cap }); nodes.len()];
        for index in 0..nodes.len() {
            nodes[index].value = bounds[index].clamp(nodes[index].value);
            let Some(branch) = &nodes[index].branch else { continue };
            let is_ordered = matches!(branch.condition, Condition::Below(threshold) if threshold > f64::NEG_INFINITY);
            let monotone =
                if is_ordered { self.params.monotone(branch.feature as usize) } else { 0 };
            let left = branch.left as usize;
            [bounds[left], bounds[left + 1]] =
                bounds[index].divide(monotone, [nodes[left].value, nodes[left + 1].value]);
        }
    }
}
