//! Adds to each row's score the value of its leaf.

use fearless_simd::{f64x4, prelude::*};

use super::vectorized;

/// The number of a leaf.
pub trait End: Copy {
    fn index(self) -> usize;

    /// The places of four leaves among `count`.
    #[inline(always)]
    fn indexes(four: &[Self; 4], _count: usize) -> [usize; 4] {
        four.map(Self::index)
    }
}

impl End for u32 {
    #[inline(always)]
    fn index(self) -> usize {
        self as usize
    }
}

impl End for u16 {
    #[inline(always)]
    fn index(self) -> usize {
        self.into()
    }

    /// One load serves all four. `count` must be a power of two, so that the mask that parts them
    /// also spares the bounds checks.
    #[inline(always)]
    fn indexes(four: &[Self; 4], count: usize) -> [usize; 4] {
        let word: u64 = bytemuck::cast(*four);
        [0, 16, 32, 48].map(|shift| (word >> shift) as usize & (count - 1))
    }
}

#[inline(always)]
pub fn add_picked(scores: &mut [f64], ends: &[impl End], values: &[f64]) {
    let ((groups, rest), (grouped, others)) = (scores.as_chunks_mut::<4>(), ends.as_chunks::<4>());
    vectorized!(simd => {
        // As a copy, this stays in registers while the scores are written.
        let values: &[f64] = values;
        assert!(!values.is_empty());
        for (scores, ends) in groups.iter_mut().zip(grouped) {
            let [a, b, c, d] = End::indexes(ends, values.len());
            let terms = f64x4::load_array(simd, [values[a], values[b], values[c], values[d]]);
            (f64x4::load_array(simd, *scores) + terms).store_array(scores);
        }
    });
    rest.iter_mut().zip(others).for_each(|(score, &end)| *score += values[end.index()]);
}
