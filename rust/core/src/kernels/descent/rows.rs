//! Sets of a block's rows, as one bit a row.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{
    f32x4, f32x8, f32x16, f64x2, f64x4, f64x8, prelude::*, u16x8, u16x16, u16x32, u32x4, u32x8,
    u32x16, u64x2, u64x4, u64x8,
};

/// Of the longest block.
pub const LANES: usize = LongSet::LANES;
pub const BITS: usize = u16::BITS as usize;
pub const BLOCK_ROWS: usize = LongSet::ROWS;

/// Row `r` is bit `r / LANES` of lane `r % LANES`, so that neighbouring rows share no lane.
pub trait RowSet: Pod {
    const LANES: usize = size_of::<Self>() / size_of::<u16>();
    const ROWS: usize = Self::LANES * BITS;
    const NONE: Self;
    const ALL: Self;
    type Lanes<S: Simd>: SimdInt<S, Element = u16>;

    fn new<S: Simd>(lanes: Self::Lanes<S>) -> Self;
    fn get<S: Simd>(&self, simd: S) -> Self::Lanes<S>;
    fn is_empty(&self) -> bool;
    fn toggle(&mut self, row: usize);
    /// See [`Float::reaching`].
    fn of_singles<S: Simd>(simd: S, values: &[f32], cut: f32) -> Self;
    fn of_doubles<S: Simd>(simd: S, values: &[f64], cut: f64) -> Self;
}

/// Compares each group of `LANES` rows as `$count` vectors, whose lanes gather a bit from every group.
macro_rules! gather_bits {
    ($simd:ident, $values:ident >= $cut:ident, $count:tt x $floats:ident => $integers:ident) => {{
        let (mut parts, mut bit) =
            ([$integers::splat($simd, 0); $count], $integers::splat($simd, 1));
        for group in $values.as_chunks::<{ Self::LANES }>().0 {
            for (part, values) in parts.iter_mut().zip(group.as_chunks().0) {
                let reaches = $floats::load_array_ref($simd, values).simd_ge($cut);
                *part |= reaches.to_vector().cast_unsigned() & bit;
            }
            bit += bit;
        }
        parts
    }};
}

macro_rules! row_set {
    ($name:ident, $align:literal, $lanes:ident, $f32s:ident => $u32s:ident, $f64s:ident => $u64s:ident) => {
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C, align($align))]
        pub struct $name([u16; $align / 2]);

        impl RowSet for $name {
            const NONE: Self = Self([0; _]);
            const ALL: Self = Self([u16::MAX; _]);
            type Lanes<S: Simd> = $lanes<S>;

            #[inline(always)]
            fn new<S: Simd>(lanes: $lanes<S>) -> Self {
                Self(lanes.into())
            }

            #[inline(always)]
            fn get<S: Simd>(&self, simd: S) -> $lanes<S> {
                $lanes::load_array_ref(simd, &self.0)
            }

            #[inline(always)]
            fn is_empty(&self) -> bool {
                self.0.iter().fold(0, |any, lane| any | lane) == 0
            }

            #[inline(always)]
            fn toggle(&mut self, row: usize) {
                self.0[row % Self::LANES] ^= 1 << (row / Self::LANES);
            }

            #[inline(always)]
            fn of_singles<S: Simd>(simd: S, values: &[f32], cut: f32) -> Self {
                let [a, b] = gather_bits!(simd, values >= cut, 2 x $f32s => $u32s);
                Self::new(a.relaxed_narrow(b))
            }

            #[inline(always)]
            fn of_doubles<S: Simd>(simd: S, values: &[f64], cut: f64) -> Self {
                let [a, b, c, d] = gather_bits!(simd, values >= cut, 4 x $f64s => $u64s);
                Self::new(a.relaxed_narrow(b).relaxed_narrow(c.relaxed_narrow(d)))
            }
        }
    };
}

row_set!(LongSet, 64, u16x32, f32x16 => u32x16, f64x8 => u64x8);
// A sweep's work follows the size of its sets, however few rows they hold.
row_set!(ShortSet, 32, u16x16, f32x8 => u32x8, f64x4 => u64x4);
row_set!(TinySet, 16, u16x8, f32x4 => u32x4, f64x2 => u64x2);

/// A type in which a column is compared with its cuts. An `f32` column takes half the time.
pub trait Float: Copy + Default + Into<f64> {
    /// As wide as the processor's.
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    /// The rows whose values are at least `cut`. No NaN is. They come in whole groups of [`LANES`].
    fn reaching<S: Simd, R: RowSet>(simd: S, values: &[Self], cut: f64) -> R;
}

impl Float for f32 {
    type Vector<S: Simd> = S::f32s;

    #[inline(always)]
    fn reaching<S: Simd, R: RowSet>(simd: S, values: &[f32], cut: f64) -> R {
        // The least f32 that reaches the cut. `next_up` would branch on the sign.
        let nearest = cut as f32;
        let (bits, is_short) = (nearest.to_bits() as i32, f64::from(nearest) < cut);
        let least = f32::from_bits((bits + i32::from(is_short) * (bits >> 31 | 1)) as u32);
        R::of_singles(simd, values, least)
    }
}

impl Float for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn reaching<S: Simd, R: RowSet>(simd: S, values: &[f64], cut: f64) -> R {
        R::of_doubles(simd, values, cut)
    }
}

/// Gives each row the number whose bit `b` says whether `planes[b]` has the row.
#[inline(always)]
pub fn numbers<S: Simd, V: SimdInt<S, Element = u16>>(
    mut planes: [V; BITS],
    out: &mut [u16; BLOCK_ROWS],
) {
    // Each lane holds a square of bits, which is transposed by swapping ever smaller corners.
    swap_corners::<S, V, 8>(&mut planes, 0x00ff);
    swap_corners::<S, V, 4>(&mut planes, 0x0f0f);
    swap_corners::<S, V, 2>(&mut planes, 0x3333);
    swap_corners::<S, V, 1>(&mut planes, 0x5555);
    for (lanes, out) in planes.iter().zip(out.chunks_exact_mut(V::LEN)) {
        lanes.store_slice(out);
    }
}

#[inline(always)]
fn swap_corners<S: Simd, V: SimdInt<S, Element = u16>, const SIDE: usize>(
    lines: &mut [V; BITS],
    low_bits: u16,
) {
    for pair in 0..BITS / 2 {
        let upper = pair / SIDE * 2 * SIDE + pair % SIDE;
        let change = ((lines[upper] >> SIDE as u32) ^ lines[upper + SIDE]) & low_bits;
        lines[upper] ^= change << SIDE as u32;
        lines[upper + SIDE] ^= change;
    }
}
