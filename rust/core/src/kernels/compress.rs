//! Writes the chosen lanes of a vector one after another.

use std::mem::MaybeUninit;

use fearless_simd::{mask32x8, mask32x16, prelude::*, u32x8, u32x16};

use super::is_widest;

pub const LANES: usize = 16;
const HALF: usize = LANES / 2;

/// Whether [`append`] takes only a few instructions, as it does from AVX2 on.
#[inline(always)]
pub fn is_quick<S: Simd>(_: S) -> bool {
    S::u32s::LEN >= HALF
}

/// Fills the front of `room` with the `chosen` lanes, and moves past them. It may write further.
#[inline(always)]
pub fn append<S: Simd>(room: &mut &mut [MaybeUninit<u32>], block: u32x16<S>, chosen: u16) {
    let mut spare = [MaybeUninit::uninit(); LANES];
    let count = chosen.count_ones() as usize;
    if let Some(cells) = room.first_chunk_mut() {
        write(cells, block, chosen);
    } else {
        write(&mut spare, block, chosen);
        room[..count].copy_from_slice(&spare[..count]);
    }
    *room = &mut std::mem::take(room)[count..];
}

#[inline(always)]
fn write<S: Simd>(cells: &mut [MaybeUninit<u32>; LANES], block: u32x16<S>, chosen: u16) {
    if is_widest::<S>() {
        let items = block.compress(mask32x16::from_bitmask(block.simd, chosen.into()));
        *cells = items.to_array().map(MaybeUninit::new);
    } else {
        // Joining the halves in registers costs more than writing each.
        let ((low, high), [of_low, of_high]) = (block.split(), chosen.to_le_bytes());
        for (at, half, chosen) in [(0, low, of_low), (of_low.count_ones(), high, of_high)] {
            let items = compress_half(half, chosen).to_array().map(MaybeUninit::new);
            cells[at as usize..][..HALF].copy_from_slice(&items);
        }
    }
}

#[inline(always)]
fn compress_half<S: Simd>(items: u32x8<S>, chosen: u8) -> u32x8<S> {
    // The library would turn the bits into a mask and back, and clear the other lanes.
    #[cfg(target_arch = "x86_64")]
    if items.simd.level().as_avx2().is_some() {
        let order = u32x8::load_array_ref(items.simd, &ORDERS.0[usize::from(chosen)]);
        // SAFETY: the processor has AVX2.
        let moved =
            unsafe { std::arch::x86_64::_mm256_permutevar8x32_epi32(items.into(), order.into()) };
        return moved.simd_into(items.simd);
    }
    items.compress(mask32x8::from_bitmask(items.simd, chosen.into()))
}

#[cfg(target_arch = "x86_64")]
#[repr(align(32))]
struct Orders([[u32; HALF]; 256]);

/// For each byte, the places of its set bits.
#[cfg(target_arch = "x86_64")]
static ORDERS: Orders = {
    let (mut orders, mut byte) = ([[0; HALF]; 256], 0);
    while byte < 256 {
        let (mut bits, mut count) = (byte as u32, 0);
        while bits != 0 {
            orders[byte][count] = bits.trailing_zeros();
            (bits, count) = (bits & (bits - 1), count + 1);
        }
        byte += 1;
    }
    Orders(orders)
};
