//! Exact path-dependent SHAP values and interactions.
//!
//! For each distinct feature j on the path to a leaf of value v, let z be the product of the cover
//! shares along its splits, and o be 1 if the row follows them all, else 0. With the factor
//! f = z + t (o - z), its *slope* g = (o - z) / f and the *product* P = Π f, the leaf adds
//!
//! - ∫₀¹ v P gᵢ dt to feature i, and
//! - ½ ∫₀¹ v P gᵢ gⱼ dt to the interaction of i and j.
//!
//! These are polynomials, so Gauss-Legendre quadrature is exact.
//!
//! A split multiplies P by r on its left and by 1 - r on its right. With s the left child's share,
//! and z, o and f those of its feature above it, r = s + e t / f. A row's *lean* e is o (1 - s) if
//! it goes left, and -o s if not. So one depth-first pass carries P down the tree, and carries up
//! the *mean* U = r U(left) + (1 - r) U(right) of the leaves. The sum over leaves of v P g is a
//! derivative in t, so each split adds P (U(left) - U(right)) dr/dt to its feature, where
//! dr/dt = e z / f². Since f ≥ t, nothing is ever divided by a cover of zero.

mod block;
mod line;
mod paths;
mod quadrature;

use std::collections::BTreeMap;

use crate::data::{Table, blocks};
use crate::error::{Result, ensure};
use crate::model::{Model, check_margin};
use crate::predict::{Lazy, UsedFeatures, check_table, total_nodes};
use crate::threads::Threads;
use block::{Block, pair};
use line::ROWS;
use paths::Paths;
use quadrature::{PASS_POINTS, Points, n_points};

/// The steps that a node takes, for a block of rows.
const NODE_STEPS: usize = 8;

/// A model made ready to explain its raw scores, on first use. It can serve many threads at once.
pub struct Explainer {
    model: Model,
    n_nodes: usize,
    plan: Lazy<Plan>,
}

/// What does not depend on the rows.
struct Plan {
    used: UsedFeatures,
    /// By output: its trees.
    trees: Vec<Vec<Paths>>,
    /// By number of points.
    rules: BTreeMap<usize, Vec<Points>>,
    max_depth: usize,
}

impl Plan {
    fn new(model: &Model, threads: &Threads) -> Result<Self> {
        let used = UsedFeatures::new(model.trees(), threads)?;
        let (mut latest, mut rules, mut max_depth) = (vec![0; used.len()], BTreeMap::new(), 0);
        let mut trees: Vec<_> = (0..model.n_outputs()).map(|_| Vec::new()).collect();
        for tree in model.trees() {
            let paths = Paths::new(tree, &used, &mut latest, threads)?;
            rules.insert(n_points(paths.n_distinct), Vec::new());
            max_depth = max_depth.max(paths.depth);
            trees[tree.output].push(paths);
        }
        for (&count, rule) in &mut rules {
            *rule = quadrature::rule(count, threads)?;
        }
        Ok(Self { used, trees, rules, max_depth })
    }
}

impl Explainer {
    pub fn new(model: Model) -> Self {
        Self { n_nodes: total_nodes(model.trees()), model, plan: Lazy::new() }
    }

    /// About how many steps it takes to explain so many rows, for [`Threads::new`].
    pub fn work(&self, n_rows: usize) -> usize {
        (NODE_STEPS * self.n_nodes).saturating_mul(n_rows.div_ceil(ROWS))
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
        let tasks = blocks(n_rows, ROWS).zip(zeros.chunks_mut(ROWS * n_outputs * size));
        threads.run(|| {
            threads.try_map(tasks, |(rows, results)| {
                let plan = self.plan.get_or_make(threads, || Plan::new(&self.model, threads))?;
                let max_points = plan.rules.keys().last().map_or(0, |&most| most.min(PASS_POINTS));
                let mut block = Block::new(
                    table,
                    rows.clone(),
                    &plan.used,
                    (plan.max_depth, max_points),
                    with_pairs,
                )?;
                for (output, trees) in plan.trees.iter().enumerate() {
                    let mut expected = self.model.base_score()[output];
                    block.clear(threads)?;
                    for paths in trees {
                        for points in &plan.rules[&n_points(paths.n_distinct)] {
                            block.add(paths, points, threads)?;
                        }
                        expected += paths.expected;
                    }
                    for (at, row) in rows.clone().enumerate() {
                        threads.check()?;
                        let result = &mut results[(at * n_outputs + output) * size..][..size];
                        self.write(&plan.used, &block, at, result);
                        result[size - 1] =
                            expected + margin.map_or(0.0, |margin| margin[output * n_rows + row]);
                    }
                }
                Ok(())
            })
        })?;
        Ok(())
    }

    /// Copies one row's sums out of the block.
    fn write(&self, used: &UsedFeatures, block: &Block, at: usize, result: &mut [f64]) {
        let side = self.model.n_features() + 1;
        for slot in 0..used.len() {
            let (feature, mut own) = (used.feature(slot), block.singles.get(slot, at));
            let Some(pairs) = &block.pairs else {
                result[feature] = own;
                continue;
            };
            let line = &mut result[feature * side..][..side];
            for other in (0..used.len()).filter(|&other| other != slot) {
                let shared = pairs.get(pair(slot, other), at) / 2.0;
                line[used.feature(other)] = shared;
                own -= shared;
            }
            line[feature] = own;
        }
    }
}
