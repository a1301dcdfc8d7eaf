//! Exact path-dependent SHAP values and interactions.
//!
//! For each distinct feature j on the path to a leaf of value v, let z be the product of the cover
//! shares along its splits, and o be 1 if the row follows them all, else 0. With the factor
//! f = z + t (o - z), its *slope* g = (o - z) / f and the *product* P = Π f, the leaf adds
//!
//! - ∫₀¹ v P gᵢ dt to feature i, and
//! - ½ ∫₀¹ v P gᵢ gⱼ dt to the interaction of i and j.
//!
//! These are polynomials, so Gauss-Legendre quadrature is exact. For each of its points, one
//! depth-first pass carries P down the tree and the *sum* of v P back up. Each edge is credited
//! with that sum times its change in g, which telescopes where a feature repeats. Where o = 0,
//! g is -1 / (1 - t) whatever z is, so nothing is ever divided by a cover of zero.

mod block;
mod paths;
mod quadrature;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use crate::data::{Table, blocks};
use crate::error::{Result, ensure};
use crate::model::{Model, check_margin};
use crate::predict::{UsedFeatures, check_table};
use crate::threads::Threads;
use block::{Block, LANES, MAX_ROWS, pair};
use paths::Paths;
use quadrature::Point;

/// A model made ready to explain its raw scores. It can serve many threads at once.
pub struct Explainer {
    model: Model,
    used: UsedFeatures,
    /// By tree.
    paths: Vec<Paths>,
    /// By output.
    trees: Vec<Vec<usize>>,
    /// By number of points. A long rule is slow to find, so it waits for a call that can be stopped.
    rules: OnceLock<BTreeMap<usize, Vec<Point>>>,
}

impl Explainer {
    pub fn new(model: Model) -> Self {
        let used = UsedFeatures::new(model.trees());
        let mut latest = vec![0; used.len()];
        let paths = model.trees().iter().map(|tree| Paths::new(tree, &used, &mut latest)).collect();
        let mut trees = vec![Vec::new(); model.n_outputs()];
        model.trees().iter().enumerate().for_each(|(index, tree)| trees[tree.output].push(index));
        Self { model, used, paths, trees, rules: OnceLock::new() }
    }

    /// About how many steps it takes to explain so many rows, for [`Threads::new`].
    pub fn work(&self, n_rows: usize) -> usize {
        let steps: usize = self.paths.iter().map(|paths| paths.edges.len() * paths.n_points).sum();
        steps.saturating_mul(n_rows.div_ceil(LANES))
    }

    /// Writes SHAP values into zeros of shape (rows, outputs, features + 1). The last of each
    /// line is the expected value, with any `margin`, which is laid out one output after another.
    pub fn values(
        &self,
        table: &Table,
        margin: Option<&[f64]>,
        zeros: &mut [f64],
        threads: &Threads,
    ) -> Result<()> {
        self.explain(table, margin, false, zeros, threads)
    }

    /// Writes interactions into zeros of shape (rows, outputs, features + 1, features + 1). The
    /// lines of each symmetric matrix sum to [`Self::values`].
    pub fn interactions(
        &self,
        table: &Table,
        margin: Option<&[f64]>,
        zeros: &mut [f64],
        threads: &Threads,
    ) -> Result<()> {
        self.explain(table, margin, true, zeros, threads)
    }

    fn explain(
        &self,
        table: &Table,
        margin: Option<&[f64]>,
        with_pairs: bool,
        zeros: &mut [f64],
        threads: &Threads,
    ) -> Result<()> {
        check_table(&self.model, table)?;
        let (n_rows, n_outputs) = (table.n_rows(), self.model.n_outputs());
        margin.map_or(Ok(()), |margin| check_margin(margin, n_rows, n_outputs))?;
        let size = (self.model.n_features() + 1).pow(1 + u32::from(with_pairs));
        ensure!(
            n_rows.checked_mul(n_outputs * size) == Some(zeros.len()),
            "the result does not fit the table"
        );
        let max_depth = self.paths.iter().map(|paths| paths.depth).max().unwrap_or(0);
        let task_rows =
            n_rows.div_ceil(threads.count()).next_multiple_of(LANES).clamp(LANES, MAX_ROWS);
        let tasks = blocks(n_rows, task_rows).zip(zeros.chunks_mut(task_rows * n_outputs * size));
        threads.run(|| {
            let rules = self.rules(threads)?;
            threads.try_map(tasks, |(rows, results)| {
                let mut block = Block::new(table, rows.clone(), &self.used, max_depth, with_pairs)?;
                for (output, trees) in self.trees.iter().enumerate() {
                    let mut expected = self.model.base_score()[output];
                    block.clear();
                    for &tree in trees {
                        let paths = &self.paths[tree];
                        block.add(
                            &self.model.trees()[tree],
                            paths,
                            &rules[&paths.n_points],
                            threads,
                        )?;
                        expected += paths.expected;
                    }
                    for (at, row) in rows.clone().enumerate() {
                        threads.check()?;
                        let result = &mut results[(at * n_outputs + output) * size..][..size];
                        self.write(&block, at, result);
                        result[size - 1] =
                            expected + margin.map_or(0.0, |margin| margin[output * n_rows + row]);
                    }
                }
                Ok(())
            })
        })?;
        Ok(())
    }

    fn rules(&self, threads: &Threads) -> Result<&BTreeMap<usize, Vec<Point>>> {
        if let Some(rules) = self.rules.get() {
            return Ok(rules);
        }
        let mut rules: BTreeMap<_, _> =
            self.paths.iter().map(|paths| (paths.n_points, Vec::new())).collect();
        for (&count, rule) in &mut rules {
            let point = |index| threads.check().map(|()| quadrature::point(index, count));
            *rule = (0..count).map(point).collect::<Result<_>>()?;
        }
        Ok(self.rules.get_or_init(|| rules))
    }

    /// Copies one row's sums out of the block.
    fn write(&self, block: &Block, at: usize, result: &mut [f64]) {
        let side = self.model.n_features() + 1;
        for slot in 0..self.used.len() {
            let (feature, mut own) = (self.used.feature(slot), block.singles.values(slot)[at]);
            let Some(pairs) = &block.pairs else {
                result[feature] = own;
                continue;
            };
            let line = &mut result[feature * side..][..side];
            for other in (0..self.used.len()).filter(|&other| other != slot) {
                let shared = pairs.values(pair(slot, other))[at] / 2.0;
                line[self.used.feature(other)] = shared;
                own -= shared;
            }
            line[feature] = own;
        }
    }
}
