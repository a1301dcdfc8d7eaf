//! Sets of a block's rows, as one bit a row.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x8, mask64x8, prelude::*, u16x32, u64x8};

const LANES: usize = 32;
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

    /// The rows whose values pass a test.
    #[inline(always)]
    pub fn passing<S: Simd>(
        simd: S,
        values: &[f64; BLOCK_ROWS],
        test: impl Fn(f64x8<S>) -> mask64x8<S>,
    ) -> Self {
        let (mut quarters, mut bit) = ([u64x8::splat(simd, 0); 4], u64x8::splat(simd, 1));
        for values in values.as_chunks::<LANES>().0 {
            for (quarter, values) in quarters.iter_mut().zip(values.as_chunks::<8>().0) {
                let passes = test(f64x8::load_array_ref(simd, values));
                *quarter |= passes.to_vector().cast_unsigned() & bit;
            }
            bit += bit;
        }
        let [a, b, c, d] = quarters;
        Self::new(a.relaxed_narrow(b).relaxed_narrow(c.relaxed_narrow(d)))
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
