//! One output's derivatives: weighted, sampled, and put into fixed point.

use bytemuck::{Pod, Zeroable};

use crate::data::Targets;
use crate::error::{Result, invalid};
use crate::kernels::math::round_to_i64;
use crate::kernels::{Sums, vectorized};
use crate::objective::Derivatives;
use crate::random::Key;
use crate::threads::Threads;

const TASK_ROWS: usize = 16_384;
const TILE_ROWS: usize = 128;

/// How derivatives become the gradients of a tree.
pub struct Preparation<'a> {
    pub targets: &'a Targets,
    /// Use the weights as hessians where rows with no curvature hold over this share of Σ w |g|.
    pub flat_share: f64,
    /// Divide by the mean hessian, so that a constant factor in the loss changes nothing.
    pub rescale: bool,
    pub subsample: f64,
    pub key: Key,
}

/// Fixed-point gradients and hessians. Rows outside the tree's sample are zero.
pub struct Gradients<'a> {
    pub rows: &'a [Sums],
    /// Over the whole team.
    pub total: Sums,
    /// On this member.
    pub n_sampled: usize,
    /// The hessian of every row, if they all have the same.
    pub even_h: Option<i64>,
    /// The value of one fixed-point step, in the units of `reg_lambda` and its kin.
    pub g_unit: f64,
    pub h_unit: f64,
    /// What `g_unit` and `h_unit` were divided by.
    pub divisor: f64,
    /// Whether the hessians are just the weights, so that leaves need a search.
    pub is_flat: bool,
    /// Σ w g² / Σ w h in fixed-point steps: the score that one more leaf gains from noise alone.
    pub dispersion: f64,
}

/// Weighted sums over all rows.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Magnitudes {
    g: f64,
    h: f64,
    g_without_curvature: f64,
}

impl<'a> Gradients<'a> {
    /// Converts `derivatives` in place. `round` serves only the error message.
    pub fn new(
        derivatives: &'a mut [Derivatives],
        how: &Preparation,
        round: usize,
        threads: &Threads,
    ) -> Result<Self> {
        let (targets, team) = (how.targets, how.targets.team());
        let weights_from = |first: usize| targets.weights().map(|weights| &weights[first..]);
        let parts = threads.map(derivatives.chunks(TASK_ROWS).enumerate(), |(task, chunk)| {
            vectorized!(match weights_from(task * TASK_ROWS) {
                Some(weights) => measure(chunk, |row| weights[row]),
                None => measure(chunk, |_| 1.0),
            })
        })?;
        let size = parts.into_iter().fold(Magnitudes::default(), Magnitudes::plus);
        let is_finite = |size: Magnitudes| (size.g + size.h).is_finite();
        // Only the member that has a bad row can name it.
        let size = if is_finite(size) { team.merged(size, Magnitudes::plus)? } else { size };
        if !is_finite(size) {
            return Err(not_finite(derivatives, targets, round));
        }
        // The nudge keeps an exact tie on one side, whatever the rounding of the sums.
        let is_flat = size.g_without_curvature > how.flat_share * size.g * (1.0 + 1e-9);
        let divisor =
            if how.rescale { typical(derivatives, is_flat, targets, threads)? } else { 1.0 };
        let total_h = if is_flat { targets.weight_totals().sum } else { size.h };
        let (g_scale, h_scale) = (scale_for(size.g), scale_for(total_h));
        let scales = Scales { g: g_scale, h: h_scale, is_flat };

        let mut rest = &mut *derivatives;
        let tasks = targets.shard().blocks(TASK_ROWS).map(|(rows, number)| {
            (rest.split_off_mut(..rows.len()).expect("the blocks cover the rows"), rows, number)
        });
        let parts = threads.map(tasks, |(chunk, rows, number)| {
            vectorized!(scales.quantise(
                chunk,
                #[inline(always)]
                |first, tile| {
                    if let Some(weights) = weights_from(rows.start + first) {
                        tile.copy_from_slice(&weights[..tile.len()]);
                    }
                    if how.subsample < 1.0 {
                        for (row, weight) in (number + first..).zip(tile) {
                            *weight *= f64::from(how.key.with(row).chance(how.subsample));
                        }
                    }
                }
            ))
        })?;
        let here = parts.into_iter().fold(Sampled::default(), Sampled::plus);
        let Sampled { total, squares, .. } = team.merged(here, Sampled::plus)?;
        let is_even = here.largest_h.checked_mul(derivatives.len() as i64) == Some(here.total.h);
        Ok(Self {
            even_h: Some(here.largest_h).filter(|&h| is_even && h > 0),
            rows: bytemuck::cast_slice(derivatives),
            total,
            n_sampled: here.count as usize,
            g_unit: 1.0 / g_scale / divisor,
            h_unit: 1.0 / h_scale / if is_flat { 1.0 } else { divisor },
            divisor,
            is_flat,
            // Single precision hides the order in which the squares were summed.
            dispersion: f64::from((squares / total.h.max(1) as f64) as f32),
        })
    }
}

/// Sums over the rows in a tree's sample.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Sampled {
    total: Sums,
    count: u64,
    /// Σ w g²
    squares: f64,
    largest_h: i64,
    _padding: u64,
}

impl Sampled {
    fn plus(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            count: self.count + other.count,
            squares: self.squares + other.squares,
            largest_h: self.largest_h.max(other.largest_h),
            _padding: 0,
        }
    }
}

/// The mean size of the hessians, or of the gradients if they are flat. All its bits count.
fn typical(
    derivatives: &[Derivatives],
    is_flat: bool,
    targets: &Targets,
    threads: &Threads,
) -> Result<f64> {
    let mean = targets.mean_by_tiles(threads, |rows, sizes| {
        vectorized!(for (size, cell) in sizes.iter_mut().zip(&derivatives[rows]) {
            *size = if is_flat { cell.g } else { cell.h }.abs();
        });
    })?;
    Ok(if mean.is_normal() { mean } else { 1.0 })
}

impl Magnitudes {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self {
            g: self.g + other.g,
            h: self.h + other.h,
            g_without_curvature: self.g_without_curvature + other.g_without_curvature,
        }
    }
}

/// `weight × value`, where a row of weight 0 counts for nothing even if its value is not finite.
#[inline(always)]
fn weigh(weight: f64, value: f64) -> f64 {
    if weight > 0.0 { weight * value } else { 0.0 }
}

#[inline(always)]
fn measure(derivatives: &[Derivatives], weight: impl Fn(usize) -> f64) -> Magnitudes {
    // A sum for each position in a tile, so that the loop vectorises without reordering any.
    let mut lanes = [[0.0; TILE_ROWS]; 3];
    for (tile, cells) in derivatives.chunks(TILE_ROWS).enumerate() {
        for (row, cell) in (0..TILE_ROWS).zip(cells) {
            let weight = weight(tile * TILE_ROWS + row);
            lanes[0][row] += weigh(weight, cell.g.abs());
            lanes[1][row] += weigh(weight, cell.h.abs());
            lanes[2][row] += if cell.h == 0.0 { weigh(weight, cell.g.abs()) } else { 0.0 };
        }
    }
    let [g, h, g_without_curvature] = lanes.map(|lane| lane.iter().sum());
    Magnitudes { g, h, g_without_curvature }
}

/// The power of two that brings a sum of magnitudes just under 2^62.
///
/// The odd factor keeps common sums, such as row counts, away from the points where the result
/// jumps. There the rounding of the sum, and so the order of the rows, could matter.
fn scale_for(magnitude: f64) -> f64 {
    const ODD_FACTOR: f64 = 0.567_143_290_409_783_8;
    libm::ldexp(1.0, (61 - libm::frexp(magnitude * ODD_FACTOR).1).min(1000))
}

struct Scales {
    g: f64,
    h: f64,
    is_flat: bool,
}

impl Scales {
    /// `fill(first row, weights)` sets a tile's weights in the sample, which start at 1.
    #[inline(always)]
    fn quantise(&self, chunk: &mut [Derivatives], fill: impl Fn(usize, &mut [f64])) -> Sampled {
        let (mut total, mut count, mut largest_h) = (Sums::ZERO, 0, 0);
        let mut squares = [0.0; TILE_ROWS];
        for (tile, cells) in chunk.chunks_mut(TILE_ROWS).enumerate() {
            let mut weights = [1.0; TILE_ROWS];
            fill(tile * TILE_ROWS, &mut weights[..cells.len()]);
            for ((cell, square), &weight) in cells.iter_mut().zip(&mut squares).zip(&weights) {
                let g = weigh(weight, cell.g) * self.g;
                let h = weigh(weight, if self.is_flat { 1.0 } else { cell.h.abs() }) * self.h;
                let sums =
                    Sums { g: round_to_i64(g), h: round_to_i64(h).max(i64::from(weight > 0.0)) };
                *square += g * weigh(f64::from(weight > 0.0), cell.g * self.g);
                total += sums;
                largest_h = sums.h.max(largest_h);
                count += u64::from(weight > 0.0);
                *cell = bytemuck::cast(sums);
            }
        }
        Sampled { total, count, squares: squares.iter().sum(), largest_h, _padding: 0 }
    }
}

fn not_finite(derivatives: &[Derivatives], targets: &Targets, round: usize) -> crate::Error {
    let bad = |&(row, cell): &(usize, &Derivatives)| {
        targets.weight(row) > 0.0 && !(cell.g.is_finite() && cell.h.is_finite())
    };
    match derivatives.iter().enumerate().find(bad) {
        Some((row, Derivatives { g, h })) => invalid!(
            "the objective's gradient and hessian must be finite, but in round {round} row {} has gradient {g} and hessian {h}",
            targets.row_number(row)
        ),
        None => {
            invalid!("the gradients overflow in round {round}: scale the labels or weights down")
        }
    }
}
