//! A sorting network, which sorts every lane of a list of vectors at once.

use fearless_simd::{prelude::*, u16x32};

/// Batcher's merge exchange, which takes any length.
#[inline(always)]
pub fn sort_lanes<S: Simd>(keys: &mut [u16x32<S>]) {
    let top = keys.len().next_power_of_two() / 2;
    let mut run = top;
    while run > 0 {
        exchange(keys, run, 0, run);
        let mut reach = top;
        while reach > run {
            exchange(keys, run, run, reach - run);
            reach /= 2;
        }
        run /= 2;
    }
}

/// Orders each key with that `distance` after it, in every other run of `run` keys from `first`.
#[inline(always)]
fn exchange<S: Simd>(keys: &mut [u16x32<S>], run: usize, first: usize, distance: usize) {
    for pair in 0.. {
        let low = first + pair + (pair & !(run - 1));
        let Some(&other) = keys.get(low + distance) else { return };
        (keys[low], keys[low + distance]) = (keys[low].min(other), keys[low].max(other));
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;
    use crate::kernels::vectorized;
    use crate::random::Key;

    #[test]
    fn every_lane_of_every_length_is_sorted() {
        for length in 0..=256 {
            // Lanes range from two values to thousands.
            let draw = |row, lane: usize| {
                let key = Key::new(length as u64).with(row).with(lane);
                (0..=lane / 2).map(|bit| u16::from(key.with(bit).chance(0.5)) << bit).sum()
            };
            let rows: Vec<[u16; 32]> =
                (0..length).map(|row| from_fn(|lane| draw(row, lane))).collect();
            let sorted: Vec<[u16; 32]> = vectorized!(simd => {
                let mut keys: Vec<_> = rows.iter().map(|&row| u16x32::load_array(simd, row)).collect();
                sort_lanes(&mut keys);
                keys.iter().map(|keys| keys.to_array()).collect()
            });
            for lane in 0..32 {
                let mut expected: Vec<u16> = rows.iter().map(|row| row[lane]).collect();
                expected.sort_unstable();
                assert!(sorted.iter().map(|row| row[lane]).eq(expected), "length {length}");
            }
        }
    }
}
