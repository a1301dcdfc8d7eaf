//! The best cut in one ordered run of sums. Every kind of split is found by this loop.

use fearless_simd::{f64x8, i64x2, i64x8, prelude::*};

use super::gain::{Scorer, tolerance};
use crate::kernels::{Sums, vectorized};

const LANES: usize = 8;
const CHUNK: usize = 256;
/// A left side that no split allows, even with the missing rows added.
const NO_CUT: Sums = Sums { g: 0, h: -(1 << 62) };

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
        for chunk in self.chunks(CHUNK) {
            search.push(chunk.iter().copied(), &[]);
        }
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

/// Room for the running sums of a chunk of rungs.
pub struct Workspace([Sums; CHUNK]);

impl Workspace {
    pub fn new() -> Self {
        Self([Sums::ZERO; CHUNK])
    }

    /// The first of the best cuts that score above `bar`.
    pub fn best_cut(
        &mut self,
        ladder: &(impl Ladder + ?Sized),
        scorer: &Scorer,
        missing: Sums,
        monotone: i8,
        bar: f64,
    ) -> Option<Cut> {
        let prefixes = &mut self.0;
        vectorized!(simd => match scorer.is_plain(monotone) {
            true => CutSearch::<_, true>::new(simd, prefixes, scorer, missing, monotone, bar).run(ladder),
            false => CutSearch::<_, false>::new(simd, prefixes, scorer, missing, monotone, bar).run(ladder),
        })
    }
}

pub struct CutSearch<'a, S: Simd, const PLAIN: bool> {
    simd: S,
    scorer: &'a Scorer,
    missing: Sums,
    monotone: i8,
    prefixes: &'a mut [Sums; CHUNK],
    n_pending: usize,
    n_scored: usize,
    running: i64x2<S>,
    /// What a cut must exceed to become the best.
    bar: f64,
    best: Option<Cut>,
}

impl<'a, S: Simd, const PLAIN: bool> CutSearch<'a, S, PLAIN> {
    #[inline(always)]
    fn new(
        simd: S,
        prefixes: &'a mut [Sums; CHUNK],
        scorer: &'a Scorer,
        missing: Sums,
        monotone: i8,
        bar: f64,
    ) -> Self {
        let running = i64x2::splat(simd, 0);
        Self {
            simd,
            scorer,
            missing,
            monotone,
            prefixes,
            n_pending: 0,
            n_scored: 0,
            running,
            bar,
            best: None,
        }
    }

    #[inline(always)]
    fn run(mut self, ladder: &(impl Ladder + ?Sized)) -> Option<Cut> {
        ladder.climb(&mut self);
        self.score_pending();
        self.best
    }

    /// The most rungs that the next push may have.
    #[inline(always)]
    pub fn room(&self) -> usize {
        CHUNK - self.n_pending
    }

    /// Adds rungs. If some share a code, `codes` has theirs and that of any next rung.
    #[inline(always)]
    pub fn push(&mut self, rungs: impl ExactSizeIterator<Item = Sums>, codes: &[u32]) {
        let prefixes = &mut self.prefixes[self.n_pending..][..rungs.len()];
        let mut running = self.running;
        for (prefix, rung) in prefixes.iter_mut().zip(rungs) {
            running += i64x2::load_array(self.simd, bytemuck::cast(rung));
            *prefix = bytemuck::cast(running.to_array());
        }
        self.running = running;
        let ties = || {
            codes.iter().zip(codes.get(1..).unwrap_or_default()).map(|(code, next)| code == next)
        };
        if ties().fold(false, |any, is_tied| any | is_tied) {
            for (prefix, is_tied) in prefixes.iter_mut().zip(ties()) {
                prefix.h = std::hint::select_unpredictable(is_tied, NO_CUT.h, prefix.h);
            }
        }
        self.n_pending += prefixes.len();
        if self.n_pending == CHUNK {
            self.score_pending();
        }
    }

    #[inline(always)]
    fn score_pending(&mut self) {
        let (simd, scorer, missing) = (self.simd, *self.scorer, self.missing);
        let padded = self.n_pending.next_multiple_of(LANES);
        self.prefixes[self.n_pending..padded].fill(NO_CUT);
        for (index, block) in self.prefixes[..padded].as_chunks::<LANES>().0.iter().enumerate() {
            let (low, high) = bytemuck::cast_slice::<_, i64>(block).split_at(LANES);
            let (g, h) = simd
                .deinterleave_i64x8(i64x8::from_slice(simd, low), i64x8::from_slice(simd, high));
            let right = scorer.splits::<S, PLAIN>(simd, g, h, self.monotone);
            let mut scores: f64x8<S>;
            if missing.is_empty() {
                if !right.any_above(self.bar) {
                    continue;
                }
                scores = right.values(simd);
            } else {
                let left =
                    scorer.splits::<S, PLAIN>(simd, g + missing.g, h + missing.h, self.monotone);
                if !(right.any_above(self.bar) | left.any_above(self.bar)) {
                    continue;
                }
                scores = right.values(simd);
                scores = scores.max(left.values(simd));
            }
            let score = scores.reduce_max();
            let lane = scores.simd_ge(score - tolerance(score)).to_bitmask().trailing_zeros()
                as usize
                % LANES;
            self.best = Some(Cut {
                position: self.n_scored + index * LANES + lane,
                below: block[lane],
                score,
            });
            self.bar = score + tolerance(score);
        }
        self.n_scored += std::mem::take(&mut self.n_pending);
    }
}
