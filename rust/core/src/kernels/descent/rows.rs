//! Sets of a block's rows, as one bit a row.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x16, f64x8, prelude::*, u16x32, u32x16, u64x8};

pub const LANES: usize = 32;
pub const BITS: usize = u16::BITS as usize;
pub const BLOCK_ROWS: usize = LANES * BITS;

/// Row `r` is bit `r / 32` of lane `r % 32`, so that neighbouring rows share no lane.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct RowSet([u16; LANES]);

impl RowSet {
    pub const NONE: Self = Self([0; LANES]);
    pub const ALL: Self = Self([u16::MAX; LANES]);

    #[inline(always)]
    pub fn new<S: Simd>(lanes: u16x32<S>) -> Self {
        Self(lanes.into())
    }

    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S) -> u16x32<S> {
        u16x32::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |any, lane| any | lane) == 0
    }

    #[inline(always)]
    pub fn toggle(&mut self, row: usize) {
        self.0[row % LANES] ^= 1 << (row / LANES);
    }
}

/// A type in which a column is compared with its cuts. An `f32` column takes half the time.
pub trait Float: Copy + Default + Into<f64> {
    /// As wide as the processor's.
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    /// The rows whose values are at least `cut`. No NaN is. They come in whole groups of [`LANES`].
    fn reaching<S: Simd>(simd: S, values: &[Self], cut: f64) -> RowSet;
}

/// Compares each group of 32 rows as `$count` vectors, whose lanes gather a bit from every group.
macro_rules! gather_bits {
    ($simd:ident, $values:ident >= $cut:ident, $count:tt x $floats:ident => $integers:ident) => {{
        let (mut parts, mut bit) =
            ([$integers::splat($simd, 0); $count], $integers::splat($simd, 1));
        for group in $values.as_chunks::<LANES>().0 {
            for (part, values) in parts.iter_mut().zip(group.as_chunks().0) {
                let reaches = $floats::load_array_ref($simd, values).simd_ge($cut);
                *part |= reaches.to_vector().cast_unsigned() & bit;
            }
            bit += bit;
        }
        parts
    }};
}

impl Float for f32 {
    type Vector<S: Simd> = S::f32s;

    #[inline(always)]
    fn reaching<S: Simd>(simd: S, values: &[f32], cut: f64) -> RowSet {
        // The least f32 that reaches the cut. `next_up` would branch on the sign.
        let nearest = cut as f32;
        let (bits, is_short) = (nearest.to_bits() as i32, f64::from(nearest) < cut);
        let least = f32::from_bits((bits + i32::from(is_short) * (bits >> 31 | 1)) as u32);
        let [a, b] = gather_bits!(simd, values >= least, 2 x f32x16 => u32x16);
        RowSet::new(a.relaxed_narrow(b))
    }
}

impl Float for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn reaching<S: Simd>(simd: S, values: &[f64], cut: f64) -> RowSet {
        let [a, b, c, d] = gather_bits!(simd, values >= cut, 4 x f64x8 => u64x8);
        RowSet::new(a.relaxed_narrow(b).relaxed_narrow(c.relaxed_narrow(d)))
    }
}

/// Gives each row the number whose bit `b` says whether `planes[b]` has the row.
#[inline(always)]
pub fn numbers<S: Simd>(mut planes: [u16x32<S>; BITS], out: &mut [u16; BLOCK_ROWS]) {
    // Each lane holds a square of bits, which is transposed by swapping ever smaller corners.
    swap_corners::<S, 8>(&mut planes, 0x00ff);
    swap_corners::<S, 4>(&mut planes, 0x0f0f);
    swap_corners::<S, 2>(&mut planes, 0x3333);
    swap_corners::<S, 1>(&mut planes, 0x5555);
    for (lanes, out) in planes.iter().zip(out.as_chunks_mut::<LANES>().0) {
        lanes.store_array(out);
    }
}

#[inline(always)]
fn swap_corners<S: Simd, const SIDE: usize>(lines: &mut [u16x32<S>; BITS], low_bits: u16) {
    for pair in 0..BITS / 2 {
        let upper = pair / SIDE * 2 * SIDE + pair % SIDE;
        let change = ((lines[upper] >> SIDE as u32) ^ lines[upper + SIDE]) & low_bits;
        lines[upper] ^= change << SIDE as u32;
        lines[upper + SIDE] ^= change;
    }
}
