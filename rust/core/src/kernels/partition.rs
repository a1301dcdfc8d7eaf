//! Stable partition without branches.
//!
//! One pass marks each item's side in a bit. The marks tell where every item belongs, so a second
//! pass can write any stretch of the items straight to its place.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{prelude::*, u8x32, u32x16};

use super::compress::{LANES, append};
use super::gather::Picks;
use super::mask::Mask;
use super::{Aligned, padded, prefetch, vectorized};
use crate::error::Result;
use crate::threads::Threads;

/// Items are marked a tile at a time, so that each step is a tight loop within the cache.
pub const TILE: usize = 256;
pub const WORD: usize = 32;
const TASK_WORDS: usize = 1024;
const TASK_ITEMS: usize = TASK_WORDS * WORD;

/// The sides of `WORD` consecutive items.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Marks {
    lefts: u32,
    n_lefts_before: u32,
}

impl From<u32> for Marks {
    #[inline(always)]
    fn from(lefts: u32) -> Self {
        Self { lefts, n_lefts_before: 0 }
    }
}

/// Marks a range of positions, `WORD` to a word. `route(tile, flags)` sets a flag for each of a
/// tile's positions, to 0 for the right.
#[inline(always)]
pub fn mark(
    positions: Range<usize>,
    words: &mut [impl From<u32>],
    mut route: impl FnMut(Range<usize>, &mut [u8]),
) {
    let flags = &mut Aligned([0; TILE]).0;
    vectorized!(simd => for (first, words) in positions.clone().step_by(TILE).zip(words.chunks_mut(TILE / WORD)) {
        let count = TILE.min(positions.end - first);
        route(first..first + count, &mut flags[..count]);
        if count < TILE {
            flags[count..].fill(0);
        }
        for (word, flags) in words.iter_mut().zip(flags.as_chunks::<WORD>().0) {
            *word = (u8x32::load_array_ref(simd, flags).simd_ne(0).to_bitmask() as u32).into();
        }
    });
}

/// The side that each item of a list takes.
pub struct Routes {
    marks: Vec<Marks>,
    /// How many items go left, and how many right.
    pub counts: [usize; 2],
}

impl Routes {
    /// `mark_part(items, marks)` calls [`mark`] on a stretch of the items.
    pub fn new(
        items: &[u32],
        threads: &Threads,
        mark_part: impl Fn(&[u32], &mut [Marks]) + Sync,
    ) -> Result<Self> {
        let mut marks: Vec<Marks> = bytemuck::zeroed_vec(items.len().div_ceil(WORD));
        threads
            .only_if(items.len() >= 2 * TASK_ITEMS)
            .map(items.chunks(TASK_ITEMS).zip(marks.chunks_mut(TASK_WORDS)), |(items, marks)| {
                mark_part(items, marks)
            })?;
        Ok(Self::counted(marks, items.len()))
    }

    /// The routes of all the data's rows, of which these go left.
    pub fn of_mask(lefts: &Mask) -> Self {
        Self::counted(lefts.words().iter().map(|&word| word.into()).collect(), lefts.n_rows())
    }

    fn counted(mut marks: Vec<Marks>, n_items: usize) -> Self {
        let n_left = vectorized!(marks.iter_mut().fold(0, |n_left, marks| {
            marks.n_lefts_before = n_left;
            n_left + marks.lefts.count_ones()
        })) as usize;
        Self { marks, counts: [n_left, n_items - n_left] }
    }

    /// The items that go left and those that go right, each in their first order.
    pub fn divide(&self, items: &[u32], threads: &Threads) -> Result<[Vec<u32>; 2]> {
        assert_eq!(items.len(), self.counts[0] + self.counts[1]);
        let mut sides = self.counts.map(Vec::with_capacity);
        let mut rest = Room::of(&mut sides, self.counts);
        let n_before = |task: usize| {
            let first = self.marks.get(task * TASK_WORDS);
            first.map_or(self.counts[0], |marks| marks.n_lefts_before as usize)
        };
        let parts = items.chunks(TASK_ITEMS).enumerate().map(|(task, items)| {
            let n_left = n_before(task + 1) - n_before(task);
            (rest.take([n_left, items.len() - n_left]), &self.marks[task * TASK_WORDS..], items)
        });
        threads.only_if(items.len() >= 2 * TASK_ITEMS).map(parts, |(room, marks, items)| {
            vectorized!(simd => {
                let mut room = room;
                let lefts = |block: usize| (marks[block / 2].lefts >> (block % 2 * LANES)) as u16;
                let (blocks, rest) = items.as_chunks::<LANES>();
                for (index, block) in blocks.iter().enumerate() {
                    prefetch(block, 2 * TILE);
                    room.push(u32x16::load_array_ref(simd, block), lefts(index), u16::MAX);
                }
                if !rest.is_empty() {
                    room.push(u32x16::load_array(simd, padded(rest)), lefts(blocks.len()), lanes(rest.len()));
                }
                assert_eq!(room.left_over(), [0, 0]);
            });
        })?;
        // SAFETY: the parts' rooms make up both sides, and each was filled.
        unsafe { set_lengths(&mut sides, self.counts) };
        Ok(sides)
    }

    /// Divides `positions` in the list, and a tag for each or none. Each becomes a position in its side.
    /// The sides have at most `capacities` of them.
    pub fn divide_positions(
        &self,
        positions: &[u32],
        tags: &[u32],
        capacities: [usize; 2],
    ) -> [[Vec<u32>; 2]; 2] {
        let sizes = [capacities, if tags.is_empty() { [0; 2] } else { capacities }];
        let mut lists = sizes.map(|sizes| sizes.map(Vec::with_capacity));
        let left_over = vectorized!(simd => {
            let [for_positions, for_tags] = &mut lists;
            let (mut for_positions, mut for_tags) = (Room::of(for_positions, sizes[0]), Room::of(for_tags, sizes[1]));
            let (mut words, mut marks) = ([0; TILE], [Marks::zeroed(); TILE]);
            let mut tags = tags.chunks(LANES);
            for positions in positions.chunks(TILE) {
                words.iter_mut().zip(positions).for_each(|(word, at)| *word = at / WORD as u32);
                Picks::new(&self.marks, &words[..positions.len()]).copy_to(&mut marks);
                for (positions, marks) in positions.chunks(LANES).zip(marks.as_chunks::<LANES>().0) {
                    prefetch(positions, 2 * TILE);
                    let (moved, lefts) = follow(u32x16::load_array(simd, padded(positions)), marks);
                    for_positions.push(moved, lefts, lanes(positions.len()));
                    if let Some(tags) = tags.next() {
                        prefetch(tags, 2 * TILE);
                        for_tags.push(u32x16::load_array(simd, padded(tags)), lefts, lanes(tags.len()));
                    }
                }
            }
            [for_positions.left_over(), for_tags.left_over()]
        });
        for ((sides, sizes), left_over) in lists.iter_mut().zip(sizes).zip(left_over) {
            // SAFETY: each side was filled from the front up to what was left over.
            unsafe { set_lengths(sides, [0, 1].map(|side| sizes[side] - left_over[side])) };
        }
        lists
    }
}

/// From positions in the list and their marks: the positions in the sides, and which are left.
#[inline(always)]
fn follow<S: Simd>(positions: u32x16<S>, marks: &[Marks; LANES]) -> (u32x16<S>, u16) {
    let simd = positions.simd;
    let (low, high) = bytemuck::cast_slice::<_, u32>(marks).split_at(LANES);
    let (lefts, n_before) =
        u32x16::from_slice(simd, low).deinterleave(u32x16::from_slice(simd, high));
    let bit = u32x16::splat(simd, 1) << (positions & (WORD as u32 - 1));
    let n_before = n_before + (lefts & (bit - 1)).count_ones();
    let is_left = (lefts & bit).simd_eq(bit);
    (is_left.select(n_before, positions - n_before), is_left.to_bitmask() as u16)
}

/// A bit for each of the first `count` lanes.
#[inline(always)]
fn lanes(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

/// What is still to be filled of two sides.
struct Room<'a>([&'a mut [MaybeUninit<u32>]; 2]);

impl<'a> Room<'a> {
    #[inline(always)]
    fn of([left, right]: &'a mut [Vec<u32>; 2], sizes: [usize; 2]) -> Self {
        Self([left.spare_capacity_mut(), right.spare_capacity_mut()]).take(sizes)
    }

    #[inline(always)]
    fn take(&mut self, sizes: [usize; 2]) -> Self {
        let [left, right] = &mut self.0;
        let front = left.split_off_mut(..sizes[0]).zip(right.split_off_mut(..sizes[1]));
        Self(front.expect("each side has room for its items").into())
    }

    #[inline(always)]
    fn left_over(&self) -> [usize; 2] {
        [self.0[0].len(), self.0[1].len()]
    }

    /// Appends the `used` lanes of `block`: those in `lefts` to the left, and the rest to the right.
    #[inline(always)]
    fn push<S: Simd>(&mut self, block: u32x16<S>, lefts: u16, used: u16) {
        let [left, right] = &mut self.0;
        prefetch(left, TILE);
        prefetch(right, TILE);
        append(left, block, used & lefts);
        append(right, block, used & !lefts);
    }
}

/// # Safety
///
/// Each side must have been filled to its length.
unsafe fn set_lengths(sides: &mut [Vec<u32>; 2], lengths: [usize; 2]) {
    for (side, length) in sides.iter_mut().zip(lengths) {
        // SAFETY: the caller vouches for the items.
        unsafe { side.set_len(length) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_keep_their_order_and_positions_follow() {
        let threads = Threads::new(Some(3), usize::MAX).unwrap();
        let lengths = [0, 1, 15, 16, 33, 257, 2 * TASK_ITEMS, 3 * TASK_ITEMS + 7];
        for (length, period) in lengths.into_iter().flat_map(|n| [1, 3, 50_000].map(|p| (n, p))) {
            let items: Vec<u32> = (1..=length as u32).collect();
            let is_left = |item: &u32| item.is_multiple_of(period);
            let routes = Routes::new(&items, &threads, |items, marks| {
                mark(0..items.len(), marks, |tile, flags| {
                    let tile = &items[tile];
                    flags.iter_mut().zip(tile).for_each(|(flag, item)| *flag = is_left(item).into())
                })
            });
            let routes = routes.unwrap();
            let sides: [Vec<u32>; 2] = items.iter().copied().partition(is_left).into();
            assert_eq!(routes.divide(&items, &threads).unwrap(), sides);

            let positions: Vec<u32> = (0..length as u32).rev().step_by(2).collect();
            let tags: Vec<u32> = positions.iter().map(|&at| items[at as usize]).collect();
            let [moved, divided] = routes.divide_positions(&positions, &tags, routes.counts);
            assert_eq!(divided, <[Vec<u32>; 2]>::from(tags.into_iter().partition(is_left)));
            let untagged = routes.divide_positions(&positions, &[], routes.counts);
            assert_eq!(untagged, [moved.clone(), Default::default()]);
            for side in 0..2 {
                assert!(moved[side].iter().map(|&at| &sides[side][at as usize]).eq(&divided[side]));
            }
        }
    }
}
