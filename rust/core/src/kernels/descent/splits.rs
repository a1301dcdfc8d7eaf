//! The inner loops of a sweep, on the sets that it calls T, here `tails`.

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
    /// One word for each split, because the loops are bound by their number of loads.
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

    /// For each split in turn, sets T(middle) to T(end) | (T(first) & right).
    #[inline(always)]
    pub fn apply<S: Simd, R: RowSet, const HAS_MISSING: bool>(
        &self,
        simd: S,
        sets: &[R],
        tails: &mut [R],
    ) {
        assert!(self.n_tails <= tails.len());
        let tails = tails.as_mut_ptr();
        self.for_each::<S, R, HAS_MISSING>(
            simd,
            sets,
            #[inline(always)]
            |right, [first, middle, end]| {
                // SAFETY: these are the offsets of positions below `n_tails`.
                unsafe {
                    let (first, end) = (*tails.byte_add(first), *tails.byte_add(end));
                    *tails.byte_add(middle) = R::new(end.get(simd) | (first.get(simd) & right));
                }
            },
        );
    }

    /// The rows that go right at any of the splits, each of which lies within its leaf `first`.
    #[inline(always)]
    pub fn turning<S: Simd, R: RowSet, const HAS_MISSING: bool>(
        &self,
        simd: S,
        sets: &[R],
        tails: &[R],
    ) -> R::Lanes<S> {
        assert!(self.n_tails < tails.len());
        let mut turning = R::NONE.get(simd);
        self.for_each::<S, R, HAS_MISSING>(
            simd,
            sets,
            #[inline(always)]
            |right, [first, ..]| {
                // SAFETY: this is the offset of a position below `n_tails`, which is not the last.
                let [own, next] = unsafe { *tails.as_ptr().byte_add(first).cast::<[R; 2]>() };
                turning |= (own.get(simd) ^ next.get(simd)) & right;
            },
        );
        turning
    }

    /// Visits the rows that would go right at each split, and the offsets of its three tails. In
    /// bytes, each takes only a shift and a mask.
    #[inline(always)]
    fn for_each<S: Simd, R: RowSet, const HAS_MISSING: bool>(
        &self,
        simd: S,
        sets: &[R],
        mut visit: impl FnMut(R::Lanes<S>, [usize; 3]),
    ) {
        assert!(self.n_sets <= sets.len());
        let scale = size_of::<R>().ilog2();
        for (&word, &missing) in self.words.iter().zip(&self.missing) {
            // SAFETY: `new` packed each position whole, and it is below `n_sets`.
            let set = |position| unsafe { sets.get_unchecked::<usize>(position) };
            let mut right = set(word as usize % MAX_SETS).get(simd);
            if HAS_MISSING {
                right |= set(missing as usize).get(simd);
            }
            let offset = |index| {
                (word >> (SET_BITS + index * LEAF_BITS - scale)) as usize & MAX_LEAVES << scale
            };
            visit(right, [offset(0), offset(1), offset(2)]);
        }
    }
}
