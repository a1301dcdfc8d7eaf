//! Sums of gradients by bin, over dense and over sparse rows.

use super::buffer::Buffer;
use super::gather::all_below;
use super::{Sums, prefetch, vectorized};

const PREFETCH_ROWS: usize = 24;
const ROWS_AT_ONCE: usize = 8;
const TILE_ROWS: usize = 1024;
/// This many narrow rows stay near enough to the core to need no prefetching.
const CACHED_ROWS: usize = 50_000;

/// Row-major bytes. Byte `b` in a column stands for histogram slot `offset + b`.
pub struct ByteRows {
    bytes: Buffer<u8>,
    offsets: Vec<usize>,
}

impl ByteRows {
    /// Slots that a histogram needs past the last offset, so that any byte is in bounds.
    pub const SPARE_SLOTS: usize = 256;

    pub fn new(bytes: Buffer<u8>, offsets: Vec<usize>) -> Self {
        Self { bytes, offsets }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn width(&self) -> usize {
        self.offsets.len()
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
        let width = self.width();
        assert_eq!(self.bytes.len(), gradients.len() * width);
        // Hardware fetches ahead by itself where no row is skipped.
        let is_scattered =
            rows.len() < gradients.len() && (width >= 16 || gradients.len() > CACHED_ROWS);
        vectorized!(for (index, tile) in rows.chunks(TILE_ROWS).enumerate() {
            assert!(all_below(tile, gradients.len()));
            let ahead = rows.get(index * TILE_ROWS + PREFETCH_ROWS..).filter(|_| is_scattered);
            let mut ahead = ahead.unwrap_or_default().as_chunks::<ROWS_AT_ONCE>().0.iter();
            let (batches, rest) = tile.as_chunks::<ROWS_AT_ONCE>();
            for batch in batches {
                if let Some(ahead) = ahead.next() {
                    for &row in ahead {
                        prefetch(&self.bytes, row as usize * width);
                        prefetch(&self.bytes, row as usize * width + width - 1);
                        prefetch(gradients, row as usize);
                    }
                }
                // SAFETY: the rows and the targets were checked above.
                unsafe { add_rows(&self.bytes, width, batch, &targets, gradients) };
            }
            for &row in rest {
                // SAFETY: as above.
                unsafe { add_rows(&self.bytes, width, &[row], &targets, gradients) };
            }
        });
    }
}

/// # Safety
///
/// Each row must be in `gradients` and have `width` bytes. Each target must be a column below
/// `width` with 256 slots that nothing else is using.
#[inline(always)]
unsafe fn add_rows<const N: usize>(
    bytes: &[u8],
    width: usize,
    rows: &[u32; N],
    targets: &[(usize, *mut Sums)],
    gradients: &[Sums],
) {
    let mut loaded = [(bytes.as_ptr(), Sums::ZERO); N];
    // SAFETY: the caller vouches for the rows and the targets.
    unsafe {
        for (slot, &row) in loaded.iter_mut().zip(rows) {
            *slot =
                (bytes.as_ptr().add(row as usize * width), *gradients.get_unchecked(row as usize));
        }
        for &(column, slots) in targets {
            for (bytes, gradient) in loaded {
                *slots.add(*bytes.add(column) as usize) += gradient;
            }
        }
    }
}

/// Each row's histogram slots, in compressed sparse rows.
pub struct SlotRows {
    starts: Buffer<usize>,
    slots: Buffer<u32>,
    n_slots: usize,
}

impl SlotRows {
    pub fn new(starts: Buffer<usize>, slots: Buffer<u32>) -> Self {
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
