//! For a block of rows, the set that reaches each boundary of each feature, as one bit a row.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{prelude::*, u64x8};

use super::features::{UsedFeatures, boundaries};
use crate::data::Table;
use crate::kernels::keys::{Ranking, key};
use crate::kernels::vectorized;
use crate::model::{Branch, Tree};

/// Up to this many boundaries for each vector lane, comparing with all of them beats a search.
const COMPARES_PER_LANE: usize = 3;
const WORDS: usize = 8;
pub const BLOCK_ROWS: usize = 64 * WORDS;

/// Some of a block's rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct RowSet(pub [u64; WORDS]);

impl RowSet {
    pub const NONE: Self = Self([0; WORDS]);
    pub const ALL: Self = Self([u64::MAX; WORDS]);

    #[inline(always)]
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|word| combine(self.0[word], other.0[word])))
    }

    #[inline(always)]
    pub fn xor(self, other: Self) -> Self {
        self.zip(other, |a, b| a ^ b)
    }

    #[inline(always)]
    fn toggle(&mut self, row: usize) {
        self.0[row / 64] ^= 1 << (row % 64);
    }
}

/// Numbers the sets. Set 0 is empty. Then each slot has one for each rank: the rows of at least
/// that rank among its boundaries. Last, each split of many boundaries has a set of its own.
pub struct Conditions {
    /// By slot: its first set, and its boundaries.
    slots: Vec<(usize, Ranking)>,
    n_ranked: usize,
    /// The sets whose XOR makes each of the last sets.
    compounds: Vec<Vec<u32>>,
}

impl Conditions {
    pub fn new(trees: &[Arc<Tree>], used: &UsedFeatures) -> Self {
        let mut keys = vec![Vec::new(); used.len()];
        for branch in trees.iter().flat_map(|tree| &tree.nodes).flat_map(|node| &node.branch) {
            keys[used.slot(branch.feature)].extend(boundaries(branch));
        }
        let (mut slots, mut n_ranked) = (Vec::new(), 1);
        for mut keys in keys {
            keys.sort_unstable();
            keys.dedup();
            slots.push((n_ranked, Ranking::new(&keys)));
            n_ranked += keys.len() + 1;
        }
        Self { slots, n_ranked, compounds: Vec::new() }
    }

    /// Two sets whose XOR is the rows that would go right at a split of one of the trees.
    pub fn add(&mut self, branch: &Branch, used: &UsedFeatures) -> [u32; 2] {
        let (first, ranking) = &self.slots[used.slot(branch.feature)];
        let mut sets = boundaries(branch).map(|key| (first + ranking.ranks([key])[0]) as u32);
        if boundaries(branch).nth(2).is_none() {
            return [sets.next().unwrap_or(0), sets.next().unwrap_or(0)];
        }
        self.compounds.push(sets.collect());
        [self.n_sets() as u32 - 1, 0]
    }

    pub fn n_sets(&self) -> usize {
        self.n_ranked + self.compounds.len()
    }

    /// Finds every set for up to [`BLOCK_ROWS`] rows.
    pub fn evaluate(
        &self,
        used: &UsedFeatures,
        table: &Table,
        rows: Range<usize>,
        sets: &mut [RowSet],
    ) {
        let mut buffer = Vec::new();
        if let Some(absent) = table.absent().map(key) {
            // Every row starts at the rank of an absent entry, and a stored entry moves it.
            let starts: Vec<_> = self
                .slots
                .iter()
                .map(|(first, ranking)| first + ranking.ranks([absent])[0])
                .collect();
            sets.fill(RowSet::NONE);
            starts.iter().for_each(|&start| sets[start] = RowSet::ALL);
            used.read(table, rows, &mut buffer, |slot, row, values| {
                let (first, ranking) = &self.slots[slot];
                sets[starts[slot]].toggle(row);
                sets[first + ranking.ranks([key(values[0])])[0]].toggle(row);
            });
            vectorized!(for slot in 0..self.slots.len() {
                accumulate(self.sets_of(slot, sets));
            });
        } else {
            let mut keys = [0; BLOCK_ROWS];
            used.read(table, rows, &mut buffer, |slot, _, values| {
                let (ranking, sets) = (&self.slots[slot].1, self.sets_of(slot, sets));
                let is_done = vectorized!(simd => {
                    keys.iter_mut().zip(values).for_each(|(own, &value)| *own = key(value));
                    let has_few = ranking.keys().len() <= COMPARES_PER_LANE * lanes(simd);
                    match has_few {
                        true => compare_rows(simd, ranking.keys(), &keys, &mut sets[1..]),
                        false => sets.fill(RowSet::NONE),
                    }
                    has_few
                });
                if !is_done {
                    sort_rows(ranking, &keys, sets);
                    vectorized!(accumulate(sets));
                }
            });
        }
        let (ranked, compounds) = sets.split_at_mut(self.n_ranked);
        vectorized!(for (set, parts) in compounds.iter_mut().zip(&self.compounds) {
            *set = parts.iter().fold(RowSet::NONE, |set, &part| set.xor(ranked[part as usize]));
        });
    }

    #[inline(always)]
    fn sets_of<'a>(&self, slot: usize, sets: &'a mut [RowSet]) -> &'a mut [RowSet] {
        let (first, ranking) = &self.slots[slot];
        &mut sets[*first..][..=ranking.keys().len()]
    }
}

#[inline(always)]
fn lanes<S: Simd>(_: S) -> usize {
    S::u64s::LEN
}

/// Finds the rows that reach each boundary, by comparing every row with it.
#[inline(always)]
fn compare_rows<S: Simd>(
    simd: S,
    boundaries: &[u64],
    keys: &[u64; BLOCK_ROWS],
    sets: &mut [RowSet],
) {
    for (word, keys) in keys.as_chunks::<64>().0.iter().enumerate() {
        for (set, &boundary) in sets.iter_mut().zip(boundaries) {
            let bytes: &mut [u8; 8] = bytemuck::cast_mut(&mut set.0[word]);
            for (byte, keys) in bytes.iter_mut().zip(keys.as_chunks::<8>().0) {
                *byte = u64x8::load_array_ref(simd, keys).simd_ge(boundary).to_bitmask() as u8;
            }
            set.0[word] = u64::from_le(set.0[word]);
        }
    }
}

/// Puts each row in the set of its rank. Rows searched together lie in different words, so that
/// equal ranks do not wait for each other.
#[inline(never)]
fn sort_rows(ranking: &Ranking, keys: &[u64; BLOCK_ROWS], sets: &mut [RowSet]) {
    for bit in 0..64 {
        let ranks = ranking.ranks::<WORDS>(std::array::from_fn(|word| keys[word * 64 + bit]));
        for (word, rank) in ranks.into_iter().enumerate() {
            sets[rank].toggle(word * 64 + bit);
        }
    }
}

/// Turns the rows of each rank into the rows of at least that rank.
#[inline(always)]
fn accumulate(sets: &mut [RowSet]) {
    let mut above = RowSet::NONE;
    for set in sets.iter_mut().rev() {
        above = above.xor(*set);
        *set = above;
    }
}
