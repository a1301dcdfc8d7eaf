//! Sums of gradients by bin, over dense and over sparse rows.

use super::{Sums, prefetch, vectorized};

const PREFETCH_ROWS: usize = 24;
const ROWS_AT_ONCE: usize = 4;

/// Row-major bytes. Byte `b` in a column stands for histogram slot `offset + b`.
pub struct ByteRows {
    bytes: Vec<u8>,
    offsets: Vec<usize>,
}

impl ByteRows {
    /// Slots that a histogram needs past the last offset, so that any byte is in bounds.
    pub const SPARE_SLOTS: usize = 256;

    pub fn new(bytes: Vec<u8>, offsets: Vec<usize>) -> Self {
        Self { bytes, offsets }
    }

    /// Adds the gradients of `rows` to the slots of the given columns.
    pub fn accumulate(
        &self,
        columns: &[usize],
        rows: &[u32],
        gradients: &[Sums],
        histogram: &mut [Sums],
    ) {
        let targets: Vec<(usize, *mut Sums)> = {
            let (slots, base) = (histogram.len(), histogram.as_mut_ptr());
            let target = |&column: &usize| {
                assert!(self.offsets[column] + Self::SPARE_SLOTS <= slots);
                (column, base.wrapping_add(self.offsets[column]))
            };
            columns.iter().map(target).collect()
        };
        let width = self.offsets.len();
        let (batches, rest) = rows.as_chunks::<ROWS_AT_ONCE>();
        vectorized!({
            for (index, batch) in batches.iter().enumerate() {
                if let Some(ahead) = batches.get(index + PREFETCH_ROWS / ROWS_AT_ONCE) {
                    for &row in ahead {
                        prefetch(&self.bytes, row as usize * width);
                        prefetch(&self.bytes, row as usize * width + width - 1);
                        prefetch(gradients, row as usize);
                    }
                }
                self.add_rows(batch, &targets, gradients);
            }
            for &row in rest {
                self.add_rows(&[row], &targets, gradients);
            }
        });
    }

    #[inline(always)]
    fn add_rows<const N: usize>(
        &self,
        rows: &[u32; N],
        targets: &[(usize, *mut Sums)],
        gradients: &[Sums],
    ) {
        let width = self.offsets.len();
        let mut loaded = [(self.bytes.as_ptr(), Sums::ZERO); N];
        for (slot, &row) in loaded.iter_mut().zip(rows) {
            let row = row as usize;
            *slot = (self.bytes[row * width..][..width].as_ptr(), gradients[row]);
        }
        for &(column, slots) in targets {
            for (bytes, gradient) in loaded {
                // SAFETY: `accumulate` checked that `column < width`, and that 256 slots follow
                // `slots` in the histogram that it borrows mutably.
                unsafe { *slots.add(*bytes.add(column) as usize) += gradient };
            }
        }
    }
}

/// Each row's histogram slots, in compressed sparse rows.
pub struct SlotRows {
    starts: Vec<usize>,
    slots: Vec<u32>,
    n_slots: usize,
}

impl SlotRows {
    pub fn new(starts: Vec<usize>, slots: Vec<u32>) -> Self {
        let n_slots = slots.iter().max().map_or(0, |&slot| slot as usize + 1);
        Self { starts, slots, n_slots }
    }

    pub fn n_entries(&self) -> usize {
        self.slots.len()
    }

    /// Adds the gradients of `rows` to their slots.
    pub fn accumulate(&self, rows: &[u32], gradients: &[Sums], histogram: &mut [Sums]) {
        assert!(self.n_slots <= histogram.len());
        for (index, &row) in rows.iter().enumerate() {
            if let Some(&far) = rows.get(index + PREFETCH_ROWS) {
                let near = rows[index + PREFETCH_ROWS / 2];
                prefetch(&self.starts, far as usize);
                prefetch(gradients, far as usize);
                prefetch(&self.slots, self.starts[near as usize]);
            }
            let row = row as usize;
            let gradient = gradients[row];
            for &slot in &self.slots[self.starts[row]..self.starts[row + 1]] {
                // SAFETY: every slot is below `n_slots`, which the histogram was checked to hold.
                unsafe { *histogram.get_unchecked_mut(slot as usize) += gradient };
            }
        }
    }
}
