//! The two passes that put a stretch of derivatives into fixed point: one sizes, one converts.

use bytemuck::{Pod, Zeroable};

use crate::kernels::math::round_to_i64;
use crate::kernels::{Aligned, Sums, vectorized};
use crate::objective::Derivatives;

const TILE_ROWS: usize = 128;

/// Weighted sums over all rows.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Magnitudes {
    pub g: f64,
    pub h: f64,
    pub g_without_curvature: f64,
}

impl Magnitudes {
    /// A row of weight 0 counts for nothing, even if its derivatives are not finite.
    pub fn of(cells: &[Derivatives], weights: Option<&[f64]>) -> Self {
        // A sum for each position in a tile, so that the loop vectorises without reordering any.
        let lanes = &mut Aligned([[0.0; TILE_ROWS]; 3]).0;
        vectorized!(for (tile, cells) in cells.chunks(TILE_ROWS).enumerate() {
            let weights = weights.map_or(&[1.0; TILE_ROWS][..], |all| &all[tile * TILE_ROWS..]);
            for ((row, cell), &weight) in (0..TILE_ROWS).zip(cells).zip(weights) {
                let size_g = only_if(weight > 0.0, weight * cell.g.abs());
                lanes[0][row] += size_g;
                lanes[1][row] += only_if(weight > 0.0, weight * cell.h.abs());
                lanes[2][row] += only_if(cell.h == 0.0, size_g);
            }
        });
        let [g, h, g_without_curvature] = lanes.each_ref().map(|lane| lane.iter().sum());
        Self { g, h, g_without_curvature }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            g: self.g + other.g,
            h: self.h + other.h,
            g_without_curvature: self.g_without_curvature + other.g_without_curvature,
        }
    }
}

/// Sums over the rows in a tree's sample.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Sampled {
    pub total: Sums,
    pub count: u64,
    /// Σ w g²
    pub squares: f64,
    /// The bits that any hessian has.
    h_bits: i64,
    _padding: u64,
}

impl Sampled {
    /// The hessian of each of the `n_rows` that were summed, if they all have the same.
    pub fn even_h(&self, n_rows: usize) -> Option<i64> {
        Some(self.h_bits).filter(|&h| h > 0 && h.checked_mul(n_rows as i64) == Some(self.total.h))
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            count: self.count + other.count,
            squares: self.squares + other.squares,
            h_bits: self.h_bits | other.h_bits,
            _padding: 0,
        }
    }
}

/// The fixed-point steps in a unit of gradient and of hessian.
pub struct Scales {
    pub g: f64,
    pub h: f64,
    /// Whether every hessian counts as 1.
    is_flat: bool,
}

impl Scales {
    /// For these sums of magnitudes.
    pub fn new(g: f64, h: f64, is_flat: bool) -> Self {
        Self { g: scale_for(g), h: scale_for(h), is_flat }
    }

    /// Turns each cell into [`Sums`]. `fill(first row, weights)` sets a tile's weights in the
    /// sample, which start at 1.
    #[inline(always)]
    pub fn quantise(
        &self,
        cells: &mut [Derivatives],
        fill: Option<impl Fn(usize, &mut [f64])>,
    ) -> Sampled {
        vectorized!(match fill.is_none() && !self.is_flat {
            true => self.convert::<true>(cells, &fill),
            false => self.convert::<false>(cells, &fill),
        })
    }

    /// With `PLAIN`, every row has a weight of 1 and its own hessian.
    #[inline(always)]
    fn convert<const PLAIN: bool>(
        &self,
        cells: &mut [Derivatives],
        fill: &Option<impl Fn(usize, &mut [f64])>,
    ) -> Sampled {
        let (g_scale, h_scale, is_flat) = (self.g, self.h, !PLAIN && self.is_flat);
        let (mut total, mut count, mut h_bits) = (Sums::ZERO, 0, 0);
        let squares = &mut Aligned([0.0; TILE_ROWS]).0;
        for (tile, cells) in cells.chunks_mut(TILE_ROWS).enumerate() {
            let mut weights = [1.0; TILE_ROWS];
            if let Some(fill) = fill.as_ref().filter(|_| !PLAIN) {
                fill(tile * TILE_ROWS, &mut weights[..cells.len()]);
            }
            for ((cell, square), &weight) in cells.iter_mut().zip(&mut *squares).zip(&weights) {
                let weight = if PLAIN { 1.0 } else { weight };
                let is_sampled = weight > 0.0;
                let raw_g = only_if(is_sampled, cell.g);
                let raw_h = only_if(!is_flat, cell.h.abs()) + f64::from(is_flat);
                let (g, h) = (weight * raw_g * g_scale, weight * raw_h * h_scale);
                let h = only_if(is_sampled, if h > 1.0 { h } else { 1.0 });
                let sums = Sums { g: round_to_i64(g), h: round_to_i64(h) };
                *square += g * (raw_g * g_scale);
                total += sums;
                count += u64::from(is_sampled);
                h_bits |= sums.h;
                *cell = bytemuck::cast(sums);
            }
        }
        Sampled { total, count, squares: squares.iter().sum(), h_bits, _padding: 0 }
    }
}

/// `value` or 0, by a mask. With a branch, the loops above would not vectorise on AVX2.
#[inline(always)]
fn only_if(condition: bool, value: f64) -> f64 {
    f64::from_bits(value.to_bits() & u64::from(condition).wrapping_neg())
}

/// The power of two that brings a sum of magnitudes just under 2^62.
///
/// The odd factor keeps common sums, such as row counts, away from the points where the result
/// jumps. There the rounding of the sum, and so the order of the rows, could matter.
fn scale_for(magnitude: f64) -> f64 {
    const ODD_FACTOR: f64 = 0.567_143_290_409_783_8;
    libm::ldexp(1.0, (61 - libm::frexp(magnitude * ODD_FACTOR).1).min(1000))
}
