//! The inner loop of a sweep: `tails[middle] = tails[end] | (tails[first] & right)`.

use fearless_simd::prelude::*;

use super::rows::RowSet;

const LEAF_BITS: u32 = 14;
const SET_BITS: u32 = u64::BITS - 3 * LEAF_BITS;
pub const MAX_LEAVES: usize = (1 << LEAF_BITS) - 1;
pub const MAX_SETS: usize = 1 << SET_BITS;

/// Parts the leaves `first..end` at `middle`.
pub struct Split {
    pub first: usize,
    pub middle: usize,
    pub end: usize,
    /// The sets of present rows, and of missing rows, that would go right.
    pub right: [usize; 2],
}

pub struct Splits {
    /// One word for each split, because the loop is bound by its number of loads.
    words: Vec<u64>,
    missing: Vec<u32>,
    /// Above every position in `sets`, and in `tails`.
    n_sets: usize,
    n_tails: usize,
}

impl Splits {
    /// `None` if a position is too large.
    pub fn new(splits: &[Split]) -> Option<Self> {
        let n_sets = splits.iter().flat_map(|split| split.right).max().unwrap_or(0) + 1;
        let tails = |split: &Split| [split.end, split.middle, split.first];
        let n_tails = splits.iter().flat_map(tails).max().unwrap_or(0) + 1;
        let word = |split| {
            let leaves = tails(split).iter().fold(0, |word, &leaf| word << LEAF_BITS | leaf as u64);
            leaves << SET_BITS | split.right[0] as u64
        };
        (n_sets <= MAX_SETS && n_tails <= MAX_LEAVES + 1).then(|| Self {
            words: splits.iter().map(word).collect(),
            missing: splits.iter().map(|split| split.right[1] as u32).collect(),
            n_sets,
            n_tails,
        })
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Applies each split in turn.
    #[inline(always)]
    pub fn apply<S: Simd, const HAS_MISSING: bool>(
        &self,
        simd: S,
        sets: &[RowSet],
        tails: &mut [RowSet],
    ) {
        assert!(self.n_sets <= sets.len() && self.n_tails <= tails.len());
        let (sets, tails) = (sets.as_ptr(), tails.as_mut_ptr());
        for (&word, &missing) in self.words.iter().zip(&self.missing) {
            // In bytes, a position takes one shift and one mask.
            let scale = size_of::<RowSet>().ilog2();
            let leaf = |index| {
                (word >> (SET_BITS + index * LEAF_BITS - scale)) as usize & MAX_LEAVES << scale
            };
            // SAFETY: `new` packed each position whole, and they are below the two counts.
            unsafe {
                let mut right = (*sets.add(word as usize % MAX_SETS)).get(simd);
                if HAS_MISSING {
                    right |= (*sets.add(missing as usize)).get(simd);
                }
                let (first, end) = (*tails.byte_add(leaf(0)), *tails.byte_add(leaf(2)));
                *tails.byte_add(leaf(1)) = RowSet::new(end.get(simd) | (first.get(simd) & right));
            }
        }
    }
}
