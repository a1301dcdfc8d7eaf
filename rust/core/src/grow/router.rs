//! A split as a test on the rows' codes.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x16};

use super::split::{Rule, Split};
use crate::data::binned::{Code, Codes, Feature, with_codes};
use crate::kernels::gather::Picks;
use crate::kernels::partition::{Marks, TILE, mark};
use crate::kernels::search::gallop;
use crate::kernels::vectorized;

/// Marks the rows that go left.
pub struct Router<'a> {
    feature: &'a Feature,
    test: Test,
    /// A packed feature's codes, and their stride.
    packed: Option<(&'a [u8], usize)>,
}

enum Test {
    /// Codes under `end` go left, and so does the missing code if it is given.
    Below { end: usize, missing_left: Option<usize> },
    /// A bit for each code, set if it goes left, in at least 32 bytes.
    Table(Vec<u8>),
}

impl<'a> Router<'a> {
    /// For a node of `n_rows`.
    pub fn new(split: &'a Split, n_rows: usize) -> Self {
        let feature = &*split.feature;
        let missing_left = split.missing_left == Some(true);
        let test = match &split.rule {
            Rule::Below { first_right, .. } => Test::Below {
                end: *first_right as usize,
                missing_left: missing_left.then_some(feature.n_bins()),
            },
            Rule::Levels { left, right } => {
                let mut table =
                    vec![u8::MAX * u8::from(missing_left); feature.n_codes().div_ceil(8).max(32)];
                let others = if missing_left { right } else { left };
                others.iter().for_each(|&level| table[level as usize / 8] ^= 1 << (level % 8));
                Test::Table(table)
            }
        };
        Self { feature, test, packed: feature.packed.as_ref().map(|packed| packed.codes(n_rows)) }
    }

    /// Whether [`Self::mark_all`] tests many codes at once.
    pub fn is_quick(&self) -> bool {
        self.packed.is_none_or(|(_, stride)| stride == 1)
            && (matches!(self.test, Test::Below { .. }) || self.feature.n_codes() <= 256)
    }

    /// Marks every row in a range.
    pub fn mark_all(&self, rows: Range<usize>, words: &mut [u32]) {
        if let Some((codes, stride)) = self.packed {
            return self.mark_all_dense(rows, words, codes, stride);
        }
        with_codes!(&self.feature.codes, codes => match &self.feature.rows {
            None => self.mark_all_dense(rows, words, codes, 1),
            Some(stored) => self.mark_all_sparse(rows, words, stored, codes),
        })
    }

    /// Marks the rising `rows`.
    pub fn mark(&self, rows: &[u32], marks: &mut [Marks]) {
        if let Some((codes, stride)) = self.packed {
            return self.mark_dense(rows, marks, codes, stride);
        }
        with_codes!(&self.feature.codes, codes => match &self.feature.rows {
            None => self.mark_dense(rows, marks, codes, 1),
            Some(stored) => self.mark_sparse(rows, marks, stored, codes),
        })
    }

    /// Sets the flag of each code that goes left.
    #[inline(always)]
    fn flag<C: Code>(&self, codes: &[C], flags: &mut [u8]) {
        match self.test {
            Test::Below { end, missing_left } => {
                let (end, missing) = (C::new(end), C::new(missing_left.unwrap_or(0)));
                let has_missing = missing_left.is_some();
                flags.iter_mut().zip(codes).for_each(|(flag, &code)| {
                    *flag = u8::from((code < end) | (has_missing & (code == missing)))
                });
            }
            Test::Table(ref table) => {
                let n_done = match size_of::<C>() {
                    1 => look_up_bytes(table, &bytemuck::cast_slice(codes)[..flags.len()], flags),
                    _ => 0,
                };
                for (flag, code) in flags.iter_mut().zip(codes).skip(n_done) {
                    *flag = table[code.index() / 8] & 1 << (code.index() % 8);
                }
            }
        }
    }

    fn mark_all_dense<C: Code>(
        &self,
        rows: Range<usize>,
        words: &mut [u32],
        codes: &[C],
        stride: usize,
    ) {
        let mut picked = [C::default(); TILE];
        mark(
            rows,
            words,
            #[inline(always)]
            |tile, flags| {
                if stride == 1 {
                    return self.flag(&codes[tile], flags);
                }
                let codes = codes[tile.start * stride..].iter().step_by(stride);
                picked.iter_mut().zip(codes).for_each(|(picked, &code)| *picked = code);
                self.flag(&picked, flags);
            },
        )
    }

    fn mark_all_sparse<C: Code>(
        &self,
        rows: Range<usize>,
        words: &mut [u32],
        stored: &[u32],
        codes: &[C],
    ) {
        let mut next = stored.partition_point(|&row| (row as usize) < rows.start);
        mark(
            rows,
            words,
            #[inline(always)]
            |tile, flags| {
                let mut spread = [C::new(self.feature.common as usize); TILE];
                let entries = stored[next..].iter().zip(&codes[next..]);
                let put = |(&row, &code): (&u32, &C)| {
                    spread.get_mut(row as usize - tile.start).map(|cell| *cell = code)
                };
                next += entries.map_while(put).count();
                self.flag(&spread, flags);
            },
        )
    }

    fn mark_dense<C: Code>(&self, rows: &[u32], marks: &mut [Marks], codes: &[C], stride: usize) {
        let mut picked = [C::default(); TILE];
        mark(
            0..rows.len(),
            marks,
            #[inline(always)]
            |tile, flags| {
                match stride {
                    1 => Picks::new(codes, &rows[tile]).copy_to(&mut picked), // Saves a multiplication.
                    _ => Picks::strided(codes, stride, &rows[tile]).copy_to(&mut picked),
                }
                self.flag(&picked, flags);
            },
        )
    }

    fn mark_sparse<C: Code>(&self, rows: &[u32], marks: &mut [Marks], stored: &[u32], codes: &[C]) {
        let common = C::new(self.feature.common as usize);
        let (mut picked, mut spread, mut next) = ([common; TILE], Vec::new(), 0);
        mark(0..rows.len(), marks, |tile, flags| {
            let tile = &rows[tile];
            let span = tile[0] as usize..tile[tile.len() - 1] as usize + 1;
            let start = next + gallop(&stored[next..], |&row| row < tile[0]);
            next = start + gallop(&stored[start..], |&row| (row as usize) < span.end);
            let within = start..next;
            let (stored, codes) = (&stored[within.clone()], &codes[within]);
            if stored.len() + span.len() / 32 < 16 * tile.len() {
                spread.clear();
                spread.resize(span.len(), common);
                let spread = &mut spread[..];
                stored
                    .iter()
                    .zip(codes)
                    .for_each(|(&row, &code)| spread[row as usize - span.start] = code);
                picked
                    .iter_mut()
                    .zip(tile)
                    .for_each(|(code, &row)| *code = spread[row as usize - span.start]);
            } else {
                for (code, row) in picked.iter_mut().zip(tile) {
                    *code = stored.binary_search(row).map_or(common, |at| codes[at]);
                }
            }
            self.flag(&picked, flags);
        })
    }
}

/// Sets flags to their codes' bits in `table`, by whole vectors, and returns how many it set.
#[inline(always)]
fn look_up_bytes(table: &[u8], codes: &[u8], flags: &mut [u8]) -> usize {
    let (blocks, rest) = codes.as_chunks::<16>();
    vectorized!(simd => {
        let [low, high] = [0, 16].map(|at| u8x16::from_slice(simd, &table[at..at + 16]));
        let bits = u8x16::load_array(simd, std::array::from_fn(|lane| 1 << (lane % 8)));
        for (flags, codes) in flags.as_chunks_mut().0.iter_mut().zip(blocks) {
            let codes = u8x16::load_array_ref(simd, codes);
            let place = (codes >> 3) & 15;
            let byte = codes.simd_lt(128).select(low.swizzle_dyn(place), high.swizzle_dyn(place));
            (byte & bits.swizzle_dyn(codes & 7)).store_array(flags);
        }
    });
    codes.len() - rest.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_finds_its_own_bit() {
        let codes: Vec<u8> = (0..=u8::MAX).collect();
        for chosen in 0..codes.len() {
            let (mut table, mut flags) = ([0; 32], [1; 256]);
            table[chosen / 8] = 1 << (chosen % 8);
            assert_eq!(look_up_bytes(&table, &codes, &mut flags), codes.len());
            assert!((0..codes.len()).filter(|&code| flags[code] != 0).eq([chosen]));
        }
    }
}
