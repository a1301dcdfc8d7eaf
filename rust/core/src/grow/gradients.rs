//! One output's derivatives: weighted, sampled, and put into fixed point.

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
    pub weights: Option<&'a [f64]>,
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
    pub total: Sums,
    pub n_sampled: usize,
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
#[derive(Clone, Copy, Default)]
struct Magnitudes {
    g: f64,
    h: f64,
    weight: f64,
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
        let weights_from = |first: usize| how.weights.map(|weights| &weights[first..]);
        let parts = threads.map(derivatives.chunks(TASK_ROWS).enumerate(), |(task, chunk)| {
            vectorized!(match weights_from(task * TASK_ROWS) {
                Some(weights) => measure(chunk, |row| weights[row]),
                None => measure(chunk, |_| 1.0),
            })
        })?;
        let size = parts.into_iter().fold(Magnitudes::default(), Magnitudes::plus);
        if !(size.g + size.h).is_finite() {
            return Err(not_finite(derivatives, how.weights, round));
        }
        let is_flat = size.g_without_curvature > how.flat_share * size.g;
        let (g_scale, h_scale) =
            (scale_for(size.g), scale_for(if is_flat { size.weight } else { size.h }));
        let scales = Scales { g: g_scale, h: h_scale, is_flat };
        let drawn = |row: usize| f64::from(how.key.with(row).chance(how.subsample));
        let parts =
            threads.map(derivatives.chunks_mut(TASK_ROWS).enumerate(), |(task, chunk)| {
                let first = task * TASK_ROWS;
                vectorized!(match weights_from(first) {
                    None if how.subsample >= 1.0 => scales.quantise(chunk, |_| 1.0),
                    None => scales.quantise(chunk, |row| drawn(first + row)),
                    Some(weights) =>
                        scales.quantise(chunk, |row| weights[row] * drawn(first + row)),
                })
            })?;
        let total = parts.iter().fold(Sums::ZERO, |total, part| total + part.0);
        let squares: f64 = parts.iter().map(|part| part.2).sum();

        let typical = if is_flat { size.g } else { size.h } / size.weight;
        let divisor = if how.rescale && typical.is_normal() { typical } else { 1.0 };
        Ok(Self {
            rows: bytemuck::cast_slice(derivatives),
            total,
            n_sampled: parts.iter().map(|part| part.1).sum(),
            g_unit: 1.0 / g_scale / divisor,
            h_unit: 1.0 / h_scale / if is_flat { 1.0 } else { divisor },
            divisor,
            is_flat,
            // Single precision hides the order in which the squares were summed.
            dispersion: f64::from((squares / total.h.max(1) as f64) as f32),
        })
    }
}

impl Magnitudes {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self {
            g: self.g + other.g,
            h: self.h + other.h,
            weight: self.weight + other.weight,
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
    let mut lanes = [[0.0; TILE_ROWS]; 4];
    for (tile, cells) in derivatives.chunks(TILE_ROWS).enumerate() {
        for (row, cell) in (0..TILE_ROWS).zip(cells) {
            let weight = weight(tile * TILE_ROWS + row);
            lanes[0][row] += weigh(weight, cell.g.abs());
            lanes[1][row] += weigh(weight, cell.h.abs());
            lanes[2][row] += weight;
            lanes[3][row] += if cell.h == 0.0 { weigh(weight, cell.g.abs()) } else { 0.0 };
        }
    }
    let [g, h, weight, g_without_curvature] = lanes.map(|lane| lane.iter().sum());
    Magnitudes { g, h, weight, g_without_curvature }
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
    /// Returns the sampled rows' sums, their number, and their Σ w g².
    #[inline(always)]
    fn quantise(
        &self,
        chunk: &mut [Derivatives],
        sampled_weight: impl Fn(usize) -> f64,
    ) -> (Sums, usize, f64) {
        let (mut total, mut count) = (Sums::ZERO, 0);
        let mut squares = [0.0; TILE_ROWS];
        for (tile, cells) in chunk.chunks_mut(TILE_ROWS).enumerate() {
            for (row, (cell, square)) in cells.iter_mut().zip(&mut squares).enumerate() {
                let weight = sampled_weight(tile * TILE_ROWS + row);
                let g = weigh(weight, cell.g) * self.g;
                let h = weigh(weight, if self.is_flat { 1.0 } else { cell.h.abs() }) * self.h;
                let sums =
                    Sums { g: round_to_i64(g), h: round_to_i64(h).max(i64::from(weight > 0.0)) };
                *square += if weight > 0.0 { g * (cell.g * self.g) } else { 0.0 };
                total += sums;
                count += usize::from(weight > 0.0);
                *cell = bytemuck::cast(sums);
            }
        }
        (total, count, squares.iter().sum())
    }
}

fn not_finite(derivatives: &[Derivatives], weights: Option<&[f64]>, round: usize) -> crate::Error {
    let counts = |row: usize| weights.is_none_or(|weights| weights[row] > 0.0);
    let bad = |&(row, cell): &(usize, &Derivatives)| {
        counts(row) && !(cell.g.is_finite() && cell.h.is_finite())
    };
    match derivatives.iter().enumerate().find(bad) {
        Some((row, Derivatives { g, h })) => invalid!(
            "the objective's gradient and hessian must be finite, but in round {round} row {row} has gradient {g} and hessian {h}"
        ),
        None => {
            invalid!("the gradients overflow in round {round}: scale the labels or weights down")
        }
    }
}
