//! For a block of rows, the set that reaches each cut of each feature.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;

use super::features::{Distinct, UsedFeatures, cuts};
use super::transpose::for_each_column;
use crate::data::{Matrix, Table};
use crate::error::Result;
use crate::kernels::descent::rows::{BLOCK_ROWS, Float, LANES, RowSet};
use crate::kernels::keys::{from_sort_key, sort_key};
use crate::kernels::search::Ranking;
use crate::kernels::vectorized;
use crate::model::{Branch, Tree};
use crate::threads::Threads;

/// Up to this many cuts for each vector lane, comparing with all of them beats a search.
const COMPARES_PER_LANE: usize = 4;
/// Rows are ranked so many at a time, so that a short block clears little scratch space.
const TILE_ROWS: usize = 128;
/// The set that has no rows.
const EMPTY: usize = 0;
/// A set that is never read.
const SPARE: usize = 1;

/// Numbers the sets. After the two above, each slot has a set for its missing rows, and one for the
/// rows that reach each of its cuts. Last, each split of many cuts has a set of its own.
pub struct Conditions {
    /// By slot: its first set, and its cuts.
    slots: Vec<(usize, Ranking)>,
    n_ranked: usize,
    /// The sets whose XOR makes each of the last sets.
    compounds: Vec<Vec<u32>>,
}

impl Conditions {
    pub fn new(trees: &[Arc<Tree>], used: &UsedFeatures, threads: &Threads) -> Result<Self> {
        let mut keys = vec![Distinct::default(); used.len()];
        for tree in trees {
            threads.check()?;
            for branch in tree.nodes.iter().flat_map(|node| &node.branch) {
                keys[used.slot(branch.feature)].extend(cuts(branch).map(sort_key));
            }
        }
        let (mut slots, mut n_ranked) = (Vec::new(), SPARE + 1);
        for keys in keys {
            threads.check()?;
            let cuts: Vec<f64> = keys.sorted().into_iter().map(from_sort_key).collect();
            let first = n_ranked;
            n_ranked += cuts.len() + 1;
            slots.push((first, Ranking::new(cuts)));
        }
        Ok(Self { slots, n_ranked, compounds: Vec::new() })
    }

    /// The set of present rows, and the set of missing rows, that would go right at a split.
    pub fn add(&mut self, branch: &Branch, used: &UsedFeatures) -> [usize; 2] {
        let slot = used.slot(branch.feature);
        let missing = if branch.missing_left { EMPTY } else { self.slots[slot].0 };
        let mut sets = cuts(branch).map(|cut| self.own_set(slot, cut) as u32);
        if cuts(branch).nth(1).is_none() {
            return [sets.next().map_or(EMPTY, |set| set as usize), missing];
        }
        let parts = sets.collect();
        self.compounds.push(parts);
        [self.n_sets() - 1, missing]
    }

    pub fn n_sets(&self) -> usize {
        self.n_ranked + self.compounds.len()
    }

    /// Finds every set for a block of rows, and tells whether any value may be missing.
    pub fn evaluate<R: RowSet>(
        &self,
        used: &UsedFeatures,
        table: &Table,
        rows: Range<usize>,
        buffer: &mut Vec<f64>,
        sets: &mut [R],
    ) -> bool {
        if let Some(absent) = table.absent() {
            // Every row starts in the set of an absent entry, and a stored entry moves it.
            let starts: Vec<_> = (0..used.len()).map(|slot| self.own_set(slot, absent)).collect();
            sets.fill(R::NONE);
            starts.iter().for_each(|&start| sets[start] = R::ALL);
            used.read(table, rows, buffer, |slot, row, values| {
                sets[starts[slot]].toggle(row);
                sets[self.own_set(slot, values[0])].toggle(row);
            });
            vectorized!(simd => for slot in 0..used.len() {
                accumulate(simd, &mut self.sets_of(slot, sets)[1..]);
            });
        } else if let Table::Dense(Matrix::F32(view)) = table
            && let Some(cells) = view.as_slice()
        {
            self.evaluate_rows(used, cells, view.ncols(), rows, sets);
        } else if let Table::Dense(Matrix::F64(view)) = table
            && let Some(cells) = view.as_slice()
        {
            self.evaluate_rows(used, cells, view.ncols(), rows, sets);
        } else {
            let mut padded = [0.0; BLOCK_ROWS];
            used.read(table, rows, buffer, |slot, _, values| {
                let values = match values.len().next_multiple_of(LANES) {
                    whole if whole == values.len() => values,
                    whole => {
                        padded[..values.len()].copy_from_slice(values);
                        &padded[..whole]
                    }
                };
                evaluate_column(&self.slots[slot].1, values, self.sets_of(slot, sets));
            });
        }
        let (ranked, compounds) = sets.split_at_mut(self.n_ranked);
        vectorized!(simd => {
            for (set, parts) in compounds.iter_mut().zip(&self.compounds) {
                let mut odd = R::NONE.get(simd);
                for &part in parts {
                    odd ^= ranked[part as usize].get(simd);
                }
                *set = R::new(odd);
            }
            self.slots.iter().any(|&(first, _)| !ranked[first].is_empty())
        })
    }

    /// Finds the slots' sets for some rows of a C-ordered array.
    fn evaluate_rows<T: Float, R: RowSet>(
        &self,
        used: &UsedFeatures,
        cells: &[T],
        width: usize,
        rows: Range<usize>,
        sets: &mut [R],
    ) {
        for_each_column(used, &cells[rows.start * width..], (rows.len(), width), |slot, values| {
            evaluate_column(&self.slots[slot].1, values, self.sets_of(slot, sets));
        });
    }

    /// The set of the highest cut that a value reaches, or of the missing rows.
    #[inline(always)]
    fn own_set(&self, slot: usize, value: f64) -> usize {
        let (first, ranking) = &self.slots[slot];
        let rank = ranking.cuts().partition_point(|&cut| cut <= value);
        std::hint::select_unpredictable((rank > 0) | value.is_nan(), first + rank, SPARE)
    }

    #[inline(always)]
    fn sets_of<'a, R>(&self, slot: usize, sets: &'a mut [R]) -> &'a mut [R] {
        let (first, ranking) = &self.slots[slot];
        &mut sets[*first..][..=ranking.cuts().len()]
    }
}

/// Finds the sets of one slot.
fn evaluate_column<T: Float, R: RowSet>(ranking: &Ranking, values: &[T], sets: &mut [R]) {
    vectorized!(simd => {
        if ranking.cuts().len() <= COMPARES_PER_LANE * lanes::<T, _>(simd) {
            for (set, &cut) in sets[1..].iter_mut().zip(ranking.cuts()) {
                *set = T::reaching(simd, values, cut);
            }
        } else {
            sets.fill(R::NONE);
            sort_rows(ranking, values, sets);
            accumulate(simd, &mut sets[1..]);
        }
        sets[0] = R::new(!T::reaching::<_, R>(simd, values, f64::NEG_INFINITY).get(simd));
    });
}

#[inline(always)]
fn lanes<T: Float, S: Simd>(_: S) -> usize {
    T::Vector::<S>::LEN
}

/// Puts each row in the set of its rank. Compiled for vectors, this would use slow gathers.
#[inline(never)]
fn sort_rows(ranking: &Ranking, values: &[impl Float], sets: &mut [impl RowSet]) {
    for (tile, values) in values.chunks(TILE_ROWS).enumerate() {
        ranking.ranks::<TILE_ROWS>(values, |row, rank| sets[rank].toggle(tile * TILE_ROWS + row));
    }
}

/// Turns the rows of each rank into the rows of at least that rank.
#[inline(always)]
fn accumulate<S: Simd, R: RowSet>(simd: S, sets: &mut [R]) {
    let mut above = R::NONE.get(simd);
    for set in sets.iter_mut().rev() {
        above ^= set.get(simd);
        *set = R::new(above);
    }
}
