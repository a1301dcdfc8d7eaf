//! The bins that a small node occupies, so that its scan can pass over the others.

use fearless_simd::prelude::*;

use super::cuts::{CutSearch, LANES, Ladder, unzip};
use crate::kernels::gather::Picks;
use crate::kernels::{Sums, vectorized};

const WORD: usize = u64::BITS as usize;
/// Fewer bins than this are scanned as quickly as they are listed.
const FEW_BINS: usize = 48;

/// A rung for each bin that has rows.
pub struct Occupied<'a> {
    codes: &'a [u32],
    bins: &'a [Sums],
}

impl<'a> Occupied<'a> {
    /// Whether listing pays for `n_bins`, of which at most about `n_rows` are occupied.
    pub fn is_worth_it(n_rows: usize, n_bins: usize) -> bool {
        n_bins >= FEW_BINS && n_rows < n_bins / 3
    }

    pub fn new(bins: &'a [Sums], codes: &'a mut Vec<u32>) -> Self {
        codes.resize(codes.len().max(bins.len()), 0);
        let count = vectorized!(simd => {
            let (codes, mut count) = (&mut codes[..], 0);
            for (first, run) in (0..).step_by(WORD).zip(bins.chunks(WORD)) {
                let (blocks, rest) = run.as_chunks::<LANES>();
                let mut word = rest.iter().rev().fold(0, |word, bin| word << 1 | u64::from(!bin.is_empty()));
                for block in blocks.iter().rev() {
                    word = word << LANES | unzip(simd, block).1.simd_ne(0).to_bitmask();
                }
                while word != 0 {
                    codes[count] = first + word.trailing_zeros();
                    (count, word) = (count + 1, word & (word - 1));
                }
            }
            count
        });
        Self { codes: &codes[..count], bins }
    }
}

impl Ladder for Occupied<'_> {
    fn len(&self) -> usize {
        self.codes.len()
    }

    fn rung(&self, position: usize) -> (u32, Sums) {
        (self.codes[position], self.bins[self.codes[position] as usize])
    }

    #[inline(always)]
    fn climb<S: Simd, const PLAIN: bool>(&self, search: &mut CutSearch<S, PLAIN>) {
        let (blocks, rest) = Picks::new(self.bins, self.codes).as_chunks::<LANES>();
        for block in blocks {
            search.push(&block, LANES, || 0);
        }
        search.push_few(rest.iter(), || 0);
    }
}
