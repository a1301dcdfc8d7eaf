//! Sums of gradients by bin, over dense and over sparse rows.
//!
//! Bytes and sparse rows take a tile of rows in two steps: vectors write out the slots to update, and then a loop
//! does nothing but update them.

use std::array::from_fn;
use std::ops::AddAssign;

use fearless_simd::{prelude::*, u8x16};

use super::buffer::Buffer;
use super::gather::all_below;
use super::{Aligned, Sums, prefetch, vectorized};

const LANES: usize = 16;
const TILE_ROWS: usize = 32;
const PREFETCH_ROWS: usize = 2 * TILE_ROWS;
const TILE_BLOCKS: usize = 256;

/// Row-major bytes. Byte `b` in a column stands for histogram slot `offset + b`.
pub struct ByteRows {
    bytes: Buffer<u8>,
    offsets: Vec<usize>,
}

/// Some columns of a [`ByteRows`], ready to be summed.
#[derive(Default)]
pub struct Selection {
    stretches: Vec<Stretch>,
    n_columns: usize,
    /// The slots that any bytes could stand for.
    n_slots: usize,
}

/// The selected columns among `LANES` neighbours.
struct Stretch {
    first: usize,
    /// How many selected columns come before these.
    n_before: usize,
    /// Each column's distance from `first`, unless they follow it without a gap.
    picks: Option<[u8; LANES]>,
    /// In half slots, since x86 can scale an index by half of a [`Sums`] at most.
    offsets: [u16; LANES],
}

/// One row's addresses, with room for a last stretch to run over. Loads are what an update waits
/// for, so four addresses share one.
type Addresses = [u64; (ByteRows::MAX_WIDTH + LANES) / 4];

impl ByteRows {
    pub const MAX_WIDTH: usize = 32;
    /// Slots that a histogram needs past the last offset, so that any byte is in bounds.
    pub const SPARE_SLOTS: usize = 256;
    /// Bytes that must follow the last row, so that any row can be read by whole vectors.
    pub const SPARE_BYTES: usize = Self::MAX_WIDTH;

    pub fn new(bytes: Buffer<u8>, offsets: Vec<usize>) -> Self {
        assert!(offsets.len() <= Self::MAX_WIDTH);
        assert!(offsets.iter().all(|offset| 2 * (offset + Self::SPARE_SLOTS) <= 1 << 16));
        Self { bytes, offsets }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.bytes.len() - Self::SPARE_BYTES]
    }

    pub fn width(&self) -> usize {
        self.offsets.len()
    }

    /// A row's bytes from `column` on, and then whatever follows them.
    #[inline(always)]
    pub fn row_from(&self, row: usize, column: usize) -> &[u8; Self::MAX_WIDTH] {
        self.bytes[row * self.width() + column..].first_chunk().expect("spare bytes follow")
    }

    /// `columns` must rise.
    pub fn select(&self, columns: &[usize]) -> Selection {
        let (mut stretches, mut n_before) = (Vec::new(), 0);
        while let Some(&first) = columns.get(n_before) {
            let (mut picks, mut offsets, mut count) = ([0; LANES], [0; LANES], 0);
            for &column in columns[n_before..].iter().take_while(|&&column| column < first + LANES)
            {
                picks[count] = (column - first) as u8;
                offsets[count] = 2 * self.offsets[column] as u16;
                count += 1;
            }
            let has_gaps = usize::from(picks[count - 1]) >= count;
            stretches.push(Stretch { first, n_before, picks: has_gaps.then_some(picks), offsets });
            n_before += count;
        }
        let n_slots = columns.iter().map(|&column| self.offsets[column] + Self::SPARE_SLOTS);
        let n_slots = n_slots.max().unwrap_or(0);
        Selection { stretches, n_columns: columns.len(), n_slots }
    }

    /// Adds the `term` of each row's gradient to its slots in the selected columns.
    pub fn accumulate<T: Copy + AddAssign>(
        &self,
        selection: &Selection,
        rows: &[u32],
        gradients: &[Sums],
        term: impl Fn(Sums) -> T,
        histogram: &mut [T],
    ) {
        assert!(selection.n_slots <= histogram.len());
        let (bytes, width) = (&*self.bytes, self.width());
        assert_eq!(self.bytes().len(), gradients.len() * width);
        assert!(selection.stretches.iter().all(|stretch| stretch.first < width));
        let row_ends =
            &bytes[selection.stretches.last().map_or(0, |last| last.first + LANES - 1)..];
        let addresses: &mut [Addresses; TILE_ROWS] = &mut Aligned([[0; _]; _]).0;
        vectorized!(simd => for (index, tile) in rows.chunks(TILE_ROWS).enumerate() {
            // As copies, these stay in registers while the histogram is written.
            let (bytes, row_ends, width, gradients) = (bytes, row_ends, width, gradients);
            assert!(all_below(tile, gradients.len()));
            let ahead = rows.get(index * TILE_ROWS + PREFETCH_ROWS..);
            let ahead = ahead.and_then(|ahead| ahead.get(..tile.len())).unwrap_or(tile);
            for stretch in &selection.stretches {
                // SAFETY: the rows and the stretch were checked, and spare bytes follow the last row.
                unsafe { stretch.locate(simd, bytes, width, tile, addresses) };
            }
            macro_rules! add_unrolled {
                ($($count:literal)+) => {
                    match selection.n_columns {
                        $($count => for ((&row, &far), addresses) in tile.iter().zip(ahead).zip(&*addresses) {
                            prefetch(bytes, far as usize * width);
                            prefetch(row_ends, far as usize * width);
                            prefetch(gradients, far as usize);
                            // SAFETY: the row was checked, and an address is a byte past an offset.
                            unsafe {
                                add::<_, $count>(addresses, term(*gradients.get_unchecked(row as usize)), histogram);
                            }
                        })+
                        _ => {}
                    }
                };
            }
            add_unrolled!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
        });
    }
}

impl Stretch {
    /// Writes the addresses of these columns' slots for each row.
    ///
    /// # Safety
    ///
    /// `bytes` must go on for `LANES` from each row's column `first`.
    #[inline(always)]
    unsafe fn locate<S: Simd>(
        &self,
        simd: S,
        bytes: &[u8],
        width: usize,
        rows: &[u32],
        addresses: &mut [Addresses],
    ) {
        let &Self { first, n_before, picks, offsets } = self;
        for (&row, addresses) in rows.iter().zip(addresses) {
            // SAFETY: the caller vouches for the bytes.
            let mut codes: [u8; LANES] =
                unsafe { *bytes.as_ptr().add(row as usize * width + first).cast() };
            if let Some(picks) = picks {
                codes = u8x16::load_array(simd, codes).swizzle_dyn(picks).to_array();
            }
            let addresses = &mut bytemuck::cast_slice_mut::<_, u16>(addresses)[n_before..][..LANES];
            for lane in 0..LANES {
                addresses[lane] = offsets[lane] + 2 * u16::from(codes[lane]);
            }
        }
    }
}

/// # Safety
///
/// Each of the first `COUNT` addresses must be twice the index of a slot in `histogram`.
#[inline(always)]
unsafe fn add<T: Copy + AddAssign, const COUNT: usize>(
    addresses: &Addresses,
    term: T,
    histogram: &mut [T],
) {
    let mut add_each = |word: u64, count: usize| {
        for part in 0..count {
            let offset = usize::from((word >> (16 * part)) as u16) * (size_of::<T>() / 2);
            // SAFETY: the caller vouches for the address.
            unsafe { *histogram.as_mut_ptr().byte_add(offset) += term };
        }
    };
    addresses[..COUNT / 4].iter().for_each(|&word| add_each(word, 4));
    add_each(addresses[COUNT / 4], COUNT % 4);
}

/// Row-major histogram slots, for columns that have more codes than a byte.
pub struct WideRows {
    slots: Buffer<u32>,
    width: usize,
    n_slots: usize,
}

impl WideRows {
    pub fn new(slots: Buffer<u32>, width: usize) -> Self {
        Self { n_slots: end_of(&slots), slots, width }
    }

    /// Adds the gradients of `rows` to their slots.
    pub fn accumulate(&self, rows: &[u32], gradients: &[Sums], histogram: &mut [Sums]) {
        assert!(self.n_slots <= histogram.len());
        let (slots, width) = (&*self.slots, self.width);
        vectorized!(for (index, &row) in rows.iter().enumerate() {
            if let Some(&far) = rows.get(index + PREFETCH_ROWS) {
                prefetch(slots, far as usize * width);
                prefetch(slots, far as usize * width + width - 1);
                prefetch(gradients, far as usize);
            }
            let gradient = gradients[row as usize];
            for &slot in &slots[row as usize * width..][..width] {
                // SAFETY: the slots are below `n_slots`.
                *unsafe { histogram.get_unchecked_mut(slot as usize) } += gradient;
            }
        });
    }
}

/// Above every slot.
fn end_of(slots: &[u32]) -> usize {
    slots.iter().max().map_or(0, |&slot| slot as usize + 1)
}

/// Each row's histogram slots, in compressed sparse rows of whole blocks.
pub struct SlotRows {
    /// In blocks.
    starts: Buffer<usize>,
    slots: Buffer<u32>,
    n_slots: usize,
}

impl SlotRows {
    /// The slots in a block, which share one look-up of the row's gradient.
    pub const BLOCK: usize = 4;

    pub fn new(starts: Buffer<usize>, slots: Buffer<u32>) -> Self {
        assert!(starts.is_sorted() && starts.last() == Some(&(slots.len() / Self::BLOCK)));
        Self { n_slots: end_of(&slots), starts, slots }
    }

    pub fn n_entries(&self) -> usize {
        self.slots.len()
    }

    /// Adds the gradients of `rows` to their slots.
    ///
    /// The rows' blocks are listed first, since no processor can guess where each row stops.
    pub fn accumulate(&self, rows: &[u32], gradients: &[Sums], histogram: &mut [Sums]) {
        const LISTED: usize = 8;
        assert!(self.n_slots <= histogram.len() && self.starts.len() == gradients.len() + 1);
        let (starts, blocks) = (&*self.starts, self.slots.as_chunks().0);
        let (mut places, mut owners) = ([0; TILE_BLOCKS + LISTED], [0; TILE_BLOCKS + LISTED]);
        vectorized!({
            let mut count = 0;
            for (index, &row) in rows.iter().enumerate() {
                if let Some(&far) = rows.get(index + PREFETCH_ROWS) {
                    prefetch(starts, far as usize);
                }
                let (mut start, end) = (starts[row as usize], starts[row as usize + 1]);
                prefetch(gradients, row as usize);
                loop {
                    prefetch(blocks, start);
                    prefetch(blocks, start + LISTED / 2);
                    places[count..][..LISTED]
                        .copy_from_slice(&from_fn::<_, LISTED, _>(|at| start + at));
                    owners[count..][..LISTED].fill(row);
                    count += LISTED.min(end - start);
                    if count >= TILE_BLOCKS {
                        // SAFETY: `new` checked the starts and the slots, and each row has an end.
                        unsafe {
                            add_blocks(blocks, &places[..count], &owners, gradients, histogram)
                        };
                        count = 0;
                    }
                    start += LISTED;
                    if start >= end {
                        break;
                    }
                }
            }
            // SAFETY: as above.
            unsafe { add_blocks(blocks, &places[..count], &owners, gradients, histogram) };
        });
    }
}

/// # Safety
///
/// Each place must be in `blocks`, its slots in `histogram`, and its row in `gradients`.
#[inline(always)]
unsafe fn add_blocks(
    blocks: &[[u32; SlotRows::BLOCK]],
    places: &[usize],
    rows: &[u32],
    gradients: &[Sums],
    histogram: &mut [Sums],
) {
    for (&place, &row) in places.iter().zip(rows) {
        // SAFETY: the caller vouches for all three.
        unsafe {
            let gradient = *gradients.get_unchecked(row as usize);
            for &slot in blocks.get_unchecked(place) {
                *histogram.get_unchecked_mut(slot as usize) += gradient;
            }
        }
    }
}
