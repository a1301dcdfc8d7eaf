//! Stable partition without branches.

use fearless_simd::{mask32x16, prelude::*, u8x16, u32x16};

use super::vectorized;

/// Items are partitioned a tile at a time, so that each step is a tight loop within the cache.
pub const TILE: usize = 256;
const LANES: usize = 16;

/// The items that go left and those that go right, each in their first order.
///
/// `route(tile, flags)` sets a flag for each of a tile's items: 1 for left, 0 for right.
#[inline(always)]
pub fn partition(items: &[u32], mut route: impl FnMut(&[u32], &mut [u8])) -> [Vec<u32>; 2] {
    let mut sides = Sides::new(items.len());
    let mut flags = [0; TILE];
    vectorized!(simd => for tile in items.chunks(TILE) {
        route(tile, &mut flags[..tile.len()]);
        sides.extend(simd, tile, &flags);
    });
    sides.0
}

/// The two sides of a partition in progress.
pub struct Sides(pub [Vec<u32>; 2]);

impl Sides {
    pub fn new(n_items: usize) -> Self {
        Self([0, 1].map(|_| Vec::with_capacity(n_items + LANES)))
    }

    /// Appends each item to the left side if its flag is set, and else to the right.
    #[inline(always)]
    pub fn extend<S: Simd>(&mut self, simd: S, items: &[u32], flags: &[u8; TILE]) {
        let [left, right] = &mut self.0;
        left.reserve(items.len() + LANES);
        right.reserve(items.len() + LANES);
        let (mut n_left, mut n_right) = (left.len(), right.len());
        let (to_left, to_right) = (left.as_mut_ptr(), right.as_mut_ptr());
        let (blocks, rest) = items.as_chunks::<LANES>();
        for (block, flags) in blocks.iter().zip(flags.chunks_exact(LANES)) {
            let bits = u8x16::from_slice(simd, flags).simd_ne(0).to_bitmask() & 0xffff;
            let (block, mask) =
                (u32x16::from_slice(simd, block), mask32x16::from_bitmask(simd, bits));
            // SAFETY: the two counts have together risen by the number of items so far, and each
            // side has room for all the items and a block more.
            unsafe {
                to_left.add(n_left).cast::<[u32; LANES]>().write(block.compress(mask).to_array());
                to_right
                    .add(n_right)
                    .cast::<[u32; LANES]>()
                    .write(block.compress(!mask).to_array());
            }
            n_left += bits.count_ones() as usize;
            n_right += LANES - bits.count_ones() as usize;
        }
        for (&item, &flag) in rest.iter().zip(&flags[blocks.len() * LANES..]) {
            // SAFETY: as above.
            unsafe {
                to_left.add(n_left).write(item);
                to_right.add(n_right).write(item);
            }
            n_left += usize::from(flag != 0);
            n_right += usize::from(flag == 0);
        }
        // SAFETY: each count rose only past items that had been written.
        unsafe {
            left.set_len(n_left);
            right.set_len(n_right);
        }
    }
}
