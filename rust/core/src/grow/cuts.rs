//! The best cuts in one ordered run of sums. Every kind of split is found by this loop.

use fearless_simd::{f64x8, i64x8, mask64x8, prelude::*};

use super::contenders::{Candidate, Contenders, lowest_tie};
use super::gain::Scorer;
use super::sieve::Sieve;
use crate::kernels::{Sums, is_widest, vectorized};

pub const LANES: usize = 8;

/// Sums in a rising order of their codes. A cut can follow each rung whose code is not the next's.
pub trait Ladder {
    fn len(&self) -> usize;

    /// A rung's code and sums, which may be empty.
    fn rung(&self, position: usize) -> (u32, Sums);

    /// Pushes every rung. Must be `#[inline(always)]`.
    fn climb<S: Simd, const PLAIN: bool>(&self, search: &mut CutSearch<S, PLAIN>);
}

/// A rung for each code.
impl Ladder for [Sums] {
    fn len(&self) -> usize {
        <[Sums]>::len(self)
    }

    fn rung(&self, position: usize) -> (u32, Sums) {
        (position as u32, self[position])
    }

    #[inline(always)]
    fn climb<S: Simd, const PLAIN: bool>(&self, search: &mut CutSearch<S, PLAIN>) {
        let (blocks, rest) = self.as_chunks::<LANES>();
        for block in blocks {
            search.push(block, LANES, || 0);
        }
        search.push_few(rest.iter().copied(), || 0);
    }
}

#[derive(Clone, Copy)]
pub struct Cut {
    /// The last rung on the left.
    pub position: usize,
    /// The sums of the rungs up to it.
    pub below: Sums,
    /// With the missing rows on their better side.
    pub score: f64,
}

impl Candidate for Cut {
    fn score(&self) -> f64 {
        self.score
    }

    fn rank(&self) -> usize {
        self.position
    }
}

/// The best of the cuts that score above `bar`.
pub fn best_cuts(
    ladder: &(impl Ladder + ?Sized),
    scorer: &Scorer,
    missing: Sums,
    monotone: i8,
    bar: f64,
) -> Contenders<Cut> {
    let mut found = Contenders::default();
    let best = &mut found;
    vectorized!(simd => match scorer.is_plain(monotone) {
        true => ladder.climb(&mut CutSearch::<_, true>::new(simd, scorer, missing, monotone, bar, best)),
        false => ladder.climb(&mut CutSearch::<_, false>::new(simd, scorer, missing, monotone, bar, best)),
    });
    found
}

pub struct CutSearch<'a, S: Simd, const PLAIN: bool> {
    simd: S,
    scorer: Scorer,
    missing: Sums,
    monotone: i8,
    n_rungs: usize,
    /// The sums of the rungs so far, in every lane.
    g: i64x8<S>,
    h: i64x8<S>,
    /// What a cut must exceed to contend.
    bar: f64,
    /// Borrowed, so that the rest can stay in registers.
    best: &'a mut Contenders<Cut>,
    sieve: Sieve<S>,
}

impl<'a, S: Simd, const PLAIN: bool> CutSearch<'a, S, PLAIN> {
    #[inline(always)]
    fn new(
        simd: S,
        &scorer: &Scorer,
        missing: Sums,
        monotone: i8,
        bar: f64,
        best: &'a mut Contenders<Cut>,
    ) -> Self {
        let zero = i64x8::splat(simd, 0);
        let sieve = Sieve::new(simd, &scorer, missing, bar);
        let (g, h) = (zero, zero);
        Self { simd, scorer, missing, monotone, n_rungs: 0, g, h, bar, best, sieve }
    }

    /// [`Self::push`] for less than a block.
    #[inline(always)]
    pub fn push_few(&mut self, rungs: impl ExactSizeIterator<Item = Sums>, ties: impl Fn() -> u8) {
        let count = rungs.len();
        if count > 0 {
            let mut block = [Sums::ZERO; LANES];
            block.iter_mut().zip(rungs).for_each(|(cell, rung)| *cell = rung);
            self.push(&block, count, || ties() | u8::MAX << count);
        }
    }

    /// Adds a block of `count` rungs. `ties` gives a bit for each lane that no cut can follow.
    #[inline(always)]
    pub fn push(&mut self, block: &[Sums; LANES], count: usize, ties: impl Fn() -> u8) {
        let (simd, scorer, missing) = (self.simd, &self.scorer, self.missing);
        let first = self.n_rungs;
        self.n_rungs += count;
        if PLAIN && !is_widest::<S>() {
            let Some(before) = self.sieve.push(block) else { return };
            (self.g, self.h) = (i64x8::splat(simd, before.g), i64x8::splat(simd, before.h));
        }
        let (g, h) = unzip(simd, block);
        let (g, h) = (running_sums(g, &mut self.g), running_sums(h, &mut self.h));

        let right = scorer.splits::<S, PLAIN>(simd, g, h, self.monotone);
        let mut scores: f64x8<S>;
        if missing.is_empty() {
            if !right.any_above(self.bar) {
                return;
            }
            scores = right.values(simd);
        } else {
            let left = scorer.splits::<S, PLAIN>(simd, g + missing.g, h + missing.h, self.monotone);
            if !(right.any_above(self.bar) | left.any_above(self.bar)) {
                return;
            }
            scores = right.values(simd).max(left.values(simd));
        }
        let is_tied = mask64x8::from_bitmask(simd, ties().into());
        scores = is_tied.select(f64x8::splat(simd, f64::NEG_INFINITY), scores);
        let score = scores.reduce_max();
        if score > self.bar {
            let is_best = scores.simd_ge(lowest_tie(score)) & scores.simd_gt(self.bar);
            let mut lanes = is_best.to_bitmask();
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize % LANES;
                let below = Sums { g: g[lane], h: h[lane] };
                self.best.offer(Cut { position: first + lane, below, score: scores[lane] });
                lanes &= lanes - 1;
            }
            self.bar = score;
            self.sieve.set_bar(self.bar);
        }
    }
}

/// A block's gradients and its hessians.
#[inline(always)]
pub fn unzip<S: Simd>(simd: S, block: &[Sums; LANES]) -> (i64x8<S>, i64x8<S>) {
    let (low, high) = bytemuck::cast_slice::<_, i64>(block).split_at(LANES);
    i64x8::from_slice(simd, low).deinterleave(i64x8::from_slice(simd, high))
}

/// Each lane plus the lanes before it, plus `total`, which then takes in all the lanes.
#[inline(always)]
fn running_sums<S: Simd>(mut lanes: i64x8<S>, total: &mut i64x8<S>) -> i64x8<S> {
    lanes += lanes.shift_elements_right::<1>(0);
    lanes += lanes.shift_elements_right::<2>(0);
    lanes += lanes.shift_elements_right::<4>(0);
    let sums = lanes + *total;
    *total += lanes[LANES - 1];
    sums
}
