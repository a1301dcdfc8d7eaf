//! A set of rows as one bit for each row of the data.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::{prelude::*, u16x16, u32x16};

use super::compress::{self, LANES, append};
use super::partition::WORD;
use super::vectorized;
use crate::data::blocks;
use crate::error::Result;
use crate::threads::Threads;

const TASK_WORDS: usize = 2048;
/// The words that are listed at a time, which keeps the list in the nearest cache.
const STRETCH_WORDS: usize = 128;

/// Row `r` is bit `r % WORD` of word `r / WORD`. Any range of rows must start at a word.
#[derive(Default)]
pub struct Mask {
    words: Vec<u32>,
    n_rows: usize,
    len: usize,
}

impl Mask {
    pub fn full(n_rows: usize) -> Self {
        let mut words = vec![u32::MAX; n_rows / WORD];
        words.extend((!n_rows.is_multiple_of(WORD)).then(|| (1 << (n_rows % WORD)) - 1));
        Self { words, n_rows, len: n_rows }
    }

    /// The rows in the set.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The rows in the data.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// The rows that go left, and those that go right. `mark_part(rows, words)` sets the bits of all
    /// the rows in a range that would go left.
    pub fn divide(
        mut self,
        threads: &Threads,
        mark_part: impl Fn(Range<usize>, &mut [u32]) + Sync,
    ) -> Result<[Self; 2]> {
        let mut words = vec![0; self.words.len()];
        let threads = threads.only_if(words.len() >= 2 * TASK_WORDS);
        let sides = words.chunks_mut(TASK_WORDS).zip(self.words.chunks_mut(TASK_WORDS));
        let tasks = blocks(self.n_rows, TASK_WORDS * WORD).zip(sides);
        let counts = threads.map(tasks, |(rows, (lefts, rights))| {
            mark_part(rows, lefts);
            vectorized!(for (left, right) in lefts.iter_mut().zip(rights) {
                (*left, *right) = (*right & *left, *right & !*left);
            });
            count(lefts)
        })?;
        let len = counts.iter().sum();
        self.len -= len;
        Ok([Self { words, n_rows: self.n_rows, len }, self])
    }

    /// The rising rows.
    pub fn list(&self, threads: &Threads) -> Result<Vec<u32>> {
        let mut rows = Vec::with_capacity(self.len);
        let mut rest = &mut rows.spare_capacity_mut()[..self.len];
        let tasks = self.words.chunks(TASK_WORDS).enumerate().map(|(task, words)| {
            let room = rest.split_off_mut(..count(words)).expect("the length counts the bits");
            (words, task * TASK_WORDS * WORD, room)
        });
        let threads = threads.only_if(self.words.len() >= 2 * TASK_WORDS);
        let counts = threads.map(tasks, |(words, first, room)| write_rows(words, first, room))?;
        assert_eq!(counts.iter().sum::<usize>(), self.len);
        // SAFETY: the rooms are apart, and as many cells were written as they hold in all.
        unsafe { rows.set_len(self.len) };
        Ok(rows)
    }

    /// Visits the rising rows within a range, a stretch at a time.
    pub fn visit(&self, within: Range<usize>, mut visit: impl FnMut(&[u32])) {
        let mut room = [MaybeUninit::uninit(); 2 * STRETCH_WORDS * WORD];
        let (words, mut filled) = (self.words_of(&within), 0);
        for stretch in blocks(words.len(), STRETCH_WORDS) {
            let (first, is_last) =
                (within.start + stretch.start * WORD, stretch.end == words.len());
            filled += write_rows(&words[stretch], first, &mut room[filled..]);
            if is_last || filled > STRETCH_WORDS * WORD {
                // SAFETY: so many cells were written.
                visit(unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), filled) });
                filled = 0;
            }
        }
    }

    /// Sets the notes of the set's rows, among those from `first`. They must be 0, and in whole words.
    pub fn note(&self, first: usize, notes: &mut [u16], note: u16) {
        let halves: &[u16] = bytemuck::cast_slice(self.words_of(&(first..first + notes.len())));
        vectorized!(simd => {
            let bits = u16x16::load_array(simd, std::array::from_fn(|lane| 1 << lane));
            for (notes, &half) in notes.as_chunks_mut().0.iter_mut().zip(halves) {
                let own = (bits & half).simd_eq(bits).to_vector().cast_unsigned() & note;
                (u16x16::load_array(simd, *notes) | own).store_array(notes);
            }
        });
    }

    fn words_of(&self, rows: &Range<usize>) -> &[u32] {
        assert!(rows.start.is_multiple_of(WORD));
        assert!(rows.end.is_multiple_of(WORD) || rows.end == self.n_rows);
        &self.words[rows.start / WORD..rows.end.div_ceil(WORD)]
    }
}

fn count(words: &[u32]) -> usize {
    vectorized!(words.iter().map(|word| word.count_ones()).sum::<u32>()) as usize
}

/// Writes the rows of `words`, which start at row `first`, and returns their number.
fn write_rows(words: &[u32], first: usize, room: &mut [MaybeUninit<u32>]) -> usize {
    let size = room.len();
    vectorized!(simd => {
        let mut room = room;
        if compress::is_quick(simd) {
            let mut rows = u32x16::load_array(simd, std::array::from_fn(|lane| (first + lane) as u32));
            for &half in bytemuck::cast_slice::<_, u16>(words) {
                append(&mut room, rows, half);
                rows += LANES as u32;
            }
        } else {
            for (first, &(mut word)) in (first..).step_by(WORD).zip(words) {
                for cell in room.split_off_mut(..word.count_ones() as usize).expect("each row has room") {
                    cell.write(first as u32 + word.trailing_zeros());
                    word &= word - 1;
                }
            }
        }
        size - room.len()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::partition::mark;

    #[test]
    fn both_sides_list_visit_and_note_their_rows() {
        let threads = Threads::new(Some(3), usize::MAX).unwrap();
        let sizes = [1, 31, 32, 257, 2 * TASK_WORDS * WORD, 3 * TASK_WORDS * WORD + 7];
        for (n_rows, period) in sizes.into_iter().flat_map(|n| [1, 3, 50_000].map(|p| (n, p))) {
            let is_left = |row: &usize| row.is_multiple_of(period);
            let sides = Mask::full(n_rows).divide(&threads, |rows, words| {
                mark(rows, words, |tile, flags| {
                    flags.iter_mut().zip(tile).for_each(|(flag, row)| *flag = is_left(&row).into())
                })
            });
            let expected: [Vec<usize>; 2] = (0..n_rows).partition(is_left).into();
            let mut notes = vec![0; n_rows.next_multiple_of(WORD)];
            for ((side, expected), note) in sides.unwrap().iter().zip(expected).zip([5, 9]) {
                let (middle, mut visited) = (n_rows / 100 * WORD, Vec::new());
                for within in [0..middle, middle..n_rows] {
                    side.visit(within, |rows| visited.extend_from_slice(rows));
                }
                assert!(visited.iter().map(|&row| row as usize).eq(expected));
                assert_eq!(side.list(&threads).unwrap(), visited);
                side.note(0, &mut notes, note);
            }
            assert!((0..n_rows).all(|row| notes[row] == if is_left(&row) { 5 } else { 9 }));
        }
    }
}
