//! The passes over a tree, for a block of rows that fill the vector lanes.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x8, mask64x8, prelude::*};

use super::paths::{Edge, Paths};
use super::quadrature::Point;
use crate::data::Table;
use crate::error::{Result, invalid};
use crate::kernels::vectorized;
use crate::model::{Branch, Condition, Tree};
use crate::predict::UsedFeatures;
use crate::threads::Threads;

pub const LANES: usize = 8;
/// A set of rows is one `u64`.
pub const MAX_ROWS: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Lanes([f64; LANES]);

impl Lanes {
    #[inline(always)]
    fn get<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, term: f64x8<S>) {
        (self.get(term.simd) + term).store_array(&mut self.0);
    }
}

/// Lines of numbers, each with a number for every row.
pub struct Lines {
    lanes: Vec<Lanes>,
    width: usize,
}

impl Lines {
    fn zeros(count: usize, n_rows: usize) -> Result<Self> {
        let width = n_rows.div_ceil(LANES);
        let lanes = bytemuck::try_zeroed_vec(count * width)
            .map_err(|()| invalid!("there is not enough memory to explain this model"))?;
        Ok(Self { lanes, width })
    }

    pub fn values(&self, line: usize) -> &[f64] {
        bytemuck::cast_slice(self.line(line))
    }

    #[inline(always)]
    fn line(&self, line: usize) -> &[Lanes] {
        &self.lanes[line * self.width..][..self.width]
    }

    #[inline(always)]
    fn line_mut(&mut self, line: usize) -> &mut [Lanes] {
        &mut self.lanes[line * self.width..][..self.width]
    }

    /// A line, and the one before it.
    #[inline(always)]
    fn with_parent(&mut self, line: usize) -> (&mut [Lanes], &mut [Lanes]) {
        let (above, below) = self.lanes.split_at_mut(line * self.width);
        (&mut below[..self.width], &mut above[(line - 1) * self.width..][..self.width])
    }
}

/// What the path down to some depth says of the last edge's feature.
#[derive(Clone, Copy)]
struct Level {
    /// The edge's position in its [`Paths`].
    edge: usize,
    /// The rows with o = 1.
    follows: u64,
    z: f64,
    /// 1 / f for those rows.
    inverse: f64,
}

/// Above the root, every feature has o = z = f = 1.
const TOP: Level = Level { edge: 0, follows: u64::MAX, z: 1.0, inverse: 1.0 };

/// Some rows, and their sums over the trees added so far.
pub struct Block {
    /// By slot: the feature's values, and its SHAP values.
    features: Lines,
    pub singles: Lines,
    /// By [`pair`]: twice the interaction.
    pub pairs: Option<Lines>,
    /// By node: the rows that would go left.
    goes_left: Vec<u64>,
    /// By depth, along the current path.
    levels: Vec<Level>,
    products: Lines,
    slopes: Lines,
    sums: Lines,
    /// By rank: the depth of the feature's last edge on the current path.
    latest: Vec<usize>,
}

/// The line of two different slots.
pub fn pair(a: usize, b: usize) -> usize {
    let (low, high) = (a.min(b), a.max(b));
    high * (high - 1) / 2 + low
}

impl Block {
    pub fn new(
        table: &Table,
        rows: Range<usize>,
        used: &UsedFeatures,
        max_depth: usize,
        with_pairs: bool,
    ) -> Result<Self> {
        let n_rows = rows.len();
        let lines = |count| Lines::zeros(count, n_rows);
        let mut features = lines(used.len())?;
        features.lanes.fill(Lanes([table.absent().unwrap_or(0.0); LANES]));
        used.read(table, rows, &mut Vec::new(), |slot, at, values| {
            let line: &mut [f64] = bytemuck::cast_slice_mut(features.line_mut(slot));
            line[at..at + values.len()].copy_from_slice(values);
        });
        let n_pairs = used.len() * used.len().saturating_sub(1) / 2;
        Ok(Self {
            features,
            singles: lines(used.len())?,
            pairs: with_pairs.then(|| lines(n_pairs)).transpose()?,
            goes_left: Vec::new(),
            levels: vec![TOP; max_depth + 1],
            products: lines(max_depth + 1)?,
            slopes: lines(max_depth + 1)?,
            sums: lines(max_depth + 1)?,
            latest: vec![0; max_depth],
        })
    }

    pub fn clear(&mut self) {
        for sums in self.pairs.iter_mut().chain([&mut self.singles]) {
            sums.lanes.fill(Lanes::zeroed());
        }
    }

    pub fn add(
        &mut self,
        tree: &Tree,
        paths: &Paths,
        points: &[Point],
        threads: &Threads,
    ) -> Result<()> {
        self.goes_left.resize(tree.nodes.len(), 0);
        vectorized!(simd => {
            for edge in paths.edges.iter().filter(|edge| edge.is_left) {
                if let Some(branch) = &tree.nodes[edge.parent as usize].branch {
                    let values = self.features.line(edge.slot as usize);
                    self.goes_left[edge.parent as usize] = rows_going_left(simd, branch, values);
                }
            }
            for point in points {
                self.products.line_mut(0).fill(Lanes([point.weight; LANES]));
                let unfollowed = -1.0 / (1.0 - point.t);
                for (index, edge) in paths.edges.iter().enumerate() {
                    self.descend(simd, index, edge, point.t, unfollowed);
                    let next_depth = paths.edges.get(index + 1).map_or(1, |next| next.depth);
                    for depth in (next_depth as usize..edge.depth as usize + 1).rev() {
                        threads.check()?;
                        self.ascend(simd, &paths.edges, depth);
                    }
                }
            }
            Ok(())
        })
    }

    /// Puts the edge's f in the place of its feature's last one, in the path's product.
    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, index: usize, edge: &Edge, t: f64, unfollowed: f64) {
        let (depth, before) = (edge.depth as usize, self.levels[edge.previous as usize]);
        let left = self.goes_left[edge.parent as usize];
        let follows = before.follows & if edge.is_left { left } else { !left };
        let z = before.z * edge.share;
        let (f_off, f_on) = (z * (1.0 - t), z * (1.0 - t) + t);
        let inverse = 1.0 / f_on;
        self.levels[depth] = Level { edge: index, follows, z, inverse };
        self.latest[edge.rank as usize] = depth;

        let (is_split, value) = (edge.value.is_none(), edge.value.unwrap_or(0.0));
        let splat = |value| f64x8::splat(simd, value);
        let (stays, strays) = (splat(f_on * before.inverse), splat(f_off * before.inverse));
        let (strayed, followed) = (splat(edge.share), splat((1.0 - z) * inverse));
        let (products, above) = self.products.with_parent(depth);
        let (slopes, sums) = (self.slopes.line_mut(depth), self.sums.line_mut(depth));
        for (at, (((product, above), slope), sum)) in
            products.iter_mut().zip(above).zip(slopes).zip(sums).enumerate()
        {
            let is_on = mask64x8::from_bitmask(simd, follows >> (at * LANES));
            let was_on = mask64x8::from_bitmask(simd, before.follows >> (at * LANES));
            let updated = above.get(simd) * is_on.select(stays, was_on.select(strays, strayed));
            if is_split {
                updated.store_array(&mut product.0);
            }
            (updated * value).store_array(&mut sum.0);
            is_on.select(followed, splat(unfollowed)).store_array(&mut slope.0);
        }
    }

    /// Credits the path's last edge with the leaves below it, and hands them to the edge above.
    #[inline(always)]
    fn ascend<S: Simd>(&mut self, simd: S, edges: &[Edge], depth: usize) {
        let edge = &edges[self.levels[depth].edge];
        let (slot, previous) = (edge.slot as usize, edge.previous as usize);
        let has_pairs = self.pairs.is_some();
        let (sums, above) = self.sums.with_parent(depth);
        let slopes = self.slopes.line(depth).iter().zip(self.slopes.line(previous));
        for (((sum, above), (slope, before)), single) in
            sums.iter_mut().zip(above).zip(slopes).zip(self.singles.line_mut(slot))
        {
            above.add(sum.get(simd));
            let credit = sum.get(simd) * (slope.get(simd) - before.get(simd));
            if has_pairs {
                credit.store_array(&mut sum.0);
            }
            single.add(credit);
        }
        self.latest[edge.rank as usize] = previous;
        let Some(pairs) = &mut self.pairs else { return };
        for (rank, &other) in self.latest[..edge.n_distinct as usize].iter().enumerate() {
            if rank != edge.rank as usize {
                let totals =
                    pairs.line_mut(pair(slot, edges[self.levels[other].edge].slot as usize));
                for ((total, credit), slope) in
                    totals.iter_mut().zip(sums.iter()).zip(self.slopes.line(other))
                {
                    total.add(credit.get(simd) * slope.get(simd));
                }
            }
        }
    }
}

/// [`Branch::goes_left`] for each row.
#[inline(always)]
fn rows_going_left<S: Simd>(simd: S, branch: &Branch, values: &[Lanes]) -> u64 {
    let mut rows = 0;
    for lanes in values.iter().rev() {
        let values = lanes.get(simd);
        let left = match branch.condition {
            Condition::Below(cut) if branch.missing_left => (!values.simd_ge(cut)).to_bitmask(),
            Condition::Below(cut) => values.simd_lt(cut).to_bitmask(),
            Condition::In(_) => lanes
                .0
                .iter()
                .rfold(0, |rows, &value| rows << 1 | u64::from(branch.goes_left(value))),
        };
        rows = rows << LANES | left;
    }
    rows
}
