//! The passes over a tree, for a block of rows that fill the vector lanes.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{f64x8, prelude::*};

use super::line::{Line, ROWS, Rows, Sums, Vectors, zeros};
use super::paths::{Paths, Split};
use super::quadrature::{PASS_POINTS, Points};
use crate::data::Table;
use crate::error::Result;
use crate::kernels::vectorized;
use crate::predict::UsedFeatures;
use crate::threads::Threads;

/// A split on the current path. Its arrays are by quadrature point.
#[derive(Clone, Copy, Zeroable)]
struct Level {
    leans: Line,
    /// t / f, and its derivative z / f².
    pulls: [f64; PASS_POINTS],
    rates: [f64; PASS_POINTS],
    /// g below the split, for the rows that follow the path.
    slopes: [f64; PASS_POINTS],
    /// The split's position in its [`Paths`].
    split: usize,
    /// The rows with o = 1 in each child, and in the child that the path takes.
    children: [Rows; 2],
    follows: Rows,
}

/// Some rows, and their sums over the trees added so far.
pub struct Block {
    /// By slot: the feature's values, and its SHAP values.
    features: Vec<Line>,
    pub singles: Sums,
    /// By [`pair`]: twice the interaction.
    pub pairs: Option<Sums>,
    /// By depth. Level 0 is above the root, where every row follows the path.
    levels: Vec<Level>,
    /// By depth, then by point: P, times the point's weight.
    products: Vec<Line>,
    /// A stack, by point, of U for the splits whose parents are not yet done.
    means: Vec<Line>,
    n_means: usize,
    /// By rank: the depth of the feature's last split on the current path.
    latest: Vec<usize>,
}

/// The line of two different slots.
pub fn pair(a: usize, b: usize) -> usize {
    let (low, high) = (a.min(b), a.max(b));
    high * (high - 1) / 2 + low
}

impl Block {
    /// For trees of up to `max_depth` levels, and passes of up to `max_points` points.
    pub fn new(
        table: &Table,
        rows: Range<usize>,
        used: &UsedFeatures,
        (max_depth, max_points): (usize, usize),
        with_pairs: bool,
    ) -> Result<Self> {
        let (mut features, n_rows) = (zeros(used.len())?, rows.len());
        features.fill(Line([table.absent().unwrap_or(0.0); ROWS]));
        used.read(table, rows, &mut Vec::new(), |slot, at, values| {
            features[slot].0[at..at + values.len()].copy_from_slice(values);
        });
        let n_pairs = used.len() * used.len().saturating_sub(1) / 2;
        Ok(Self {
            features,
            singles: Sums::new(used.len(), n_rows)?,
            pairs: with_pairs.then(|| Sums::new(n_pairs, n_rows)).transpose()?,
            levels: vec![Level { follows: Rows::MAX, ..Level::zeroed() }; max_depth + 1],
            products: zeros((max_depth + 1) * max_points)?,
            means: zeros(max_depth * max_points)?,
            n_means: 0,
            latest: vec![0; max_depth],
        })
    }

    pub fn clear(&mut self, threads: &Threads) -> Result<()> {
        self.pairs.iter_mut().chain([&mut self.singles]).try_for_each(|sums| sums.clear(threads))
    }

    /// Adds one tree's terms at some points.
    pub fn add(&mut self, paths: &Paths, points: &Points, threads: &Threads) -> Result<()> {
        self.n_means = 0;
        vectorized!(simd => {
            for (index, split) in paths.splits.iter().enumerate() {
                self.descend(simd, &paths.splits, index, points);
                let next_depth = paths.splits.get(index + 1).map_or(1, |next| next.depth);
                for depth in (next_depth as usize..split.depth as usize + 1).rev() {
                    threads.check()?;
                    self.ascend(simd, &paths.splits, depth, points);
                }
            }
            Ok(())
        })
    }

    /// Extends the path to a split.
    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, splits: &[Split], index: usize, points: &Points) {
        let (split, count, t) = (&splits[index], points.count, f64x8::load_array(simd, points.t));
        let (depth, side) = (split.depth as usize, usize::from(split.is_right));
        let (above, products) =
            self.products[(depth - 1) * count..][..2 * count].split_at_mut(count);
        if depth == 1 {
            for (product, &weight) in products.iter_mut().zip(&points.weights) {
                product.0.fill(weight);
            }
        } else {
            let parent = &mut self.levels[depth - 1];
            let share = splits[parent.split].shares[side];
            let leans = parent.leans.get(simd) * [1.0, -1.0][side];
            for ((product, above), &pull) in products.iter_mut().zip(above).zip(&parent.pulls) {
                product.set(above.get(simd) * (leans * pull + share));
            }
            parent.follows = parent.children[side];
            if self.pairs.is_some() {
                let z = splits[parent.split].z * share;
                ((1.0 - z) / factors(z, t)).store_array(&mut parent.slopes);
            }
        }

        let follows = self.levels[split.previous as usize].follows;
        let left = self.features[split.slot as usize].going_left(simd, &split.branch);
        let level = &mut self.levels[depth];
        (level.split, level.children) = (index, [follows & left, follows & !left]);
        let [to_left, to_right] = [split.shares[1], -split.shares[0]];
        let leans = Vectors::splat(simd, to_left).only(left, Vectors::splat(simd, to_right));
        level.leans.set(leans.only(follows, Vectors::splat(simd, 0.0)));
        let inverses = 1.0 / factors(split.z, t);
        (t * inverses).store_array(&mut level.pulls);
        (inverses * inverses * split.z).store_array(&mut level.rates);
        self.latest[split.rank as usize] = depth;
    }

    /// Credits the path's last split, and puts its U in the place of its children's.
    #[inline(always)]
    fn ascend<S: Simd>(&mut self, simd: S, splits: &[Split], depth: usize, points: &Points) {
        let (level, count) = (&self.levels[depth], points.count);
        let split = &splits[level.split];
        let [has_left, has_right] = split.leaves.map(|leaf| usize::from(leaf.is_none()));
        let first = self.n_means - has_left - has_right;
        self.n_means = first + 1;
        let means = &mut self.means[first * count..];
        let (leans, mut credit) = (level.leans.get(simd), Vectors::splat(simd, 0.0));
        let products = &mut self.products[depth * count..][..count];
        for (point, (product, (&pull, &rate))) in
            products.iter_mut().zip(level.pulls.iter().zip(&level.rates)).enumerate()
        {
            let left = child_mean(simd, split.leaves[0], means, point);
            let right = child_mean(simd, split.leaves[1], means, has_left * count + point);
            let gap = left - right;
            means[point].set(right + (leans * pull + split.shares[0]) * gap);
            let term = product.get(simd) * rate * gap;
            credit = credit + term;
            if self.pairs.is_some() {
                // The path is done with this P.
                product.set(term * leans);
            }
        }
        self.singles.increase(split.slot as usize, credit * leans);
        self.latest[split.rank as usize] = split.previous as usize;

        let Some(pairs) = &mut self.pairs else { return };
        let strayed = weighted_sum(simd, products, &points.stray_slopes);
        for (rank, &other) in self.latest[..split.n_distinct as usize].iter().enumerate() {
            if rank != split.rank as usize {
                let other = &self.levels[other];
                let terms =
                    weighted_sum(simd, products, &other.slopes).only(other.follows, strayed);
                pairs.increase(pair(split.slot as usize, splits[other.split].slot as usize), terms);
            }
        }
    }
}

/// f where o = 1.
#[inline(always)]
fn factors<S: Simd>(z: f64, t: f64x8<S>) -> f64x8<S> {
    (1.0 - t) * z + t
}

#[inline(always)]
fn child_mean<S: Simd>(simd: S, leaf: Option<f64>, means: &[Line], at: usize) -> Vectors<S> {
    match leaf {
        Some(value) => Vectors::splat(simd, value),
        None => means[at].get(simd),
    }
}

#[inline(always)]
fn weighted_sum<S: Simd>(simd: S, lines: &[Line], weights: &[f64]) -> Vectors<S> {
    let mut sum = Vectors::splat(simd, 0.0);
    for (line, &weight) in lines.iter().zip(weights) {
        sum = sum + line.get(simd) * weight;
    }
    sum
}
