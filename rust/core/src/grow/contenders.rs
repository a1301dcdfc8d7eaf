//! Chooses among candidates whose scores are equal but for rounding.
//!
//! The winner is the first of those that tie with the top score. Since ties do not chain, keeping
//! only the best so far would let the order of the search decide, and that differs between layouts.

use smallvec::SmallVec;

use super::gain::tolerance;

pub trait Candidate {
    fn score(&self) -> f64;

    /// A tie goes to the lower rank, and then to the first that was offered.
    fn rank(&self) -> usize;
}

/// The candidates that could still win, rising in both rank and score. There are seldom two.
pub struct Contenders<T>(SmallVec<[T; 1]>);

impl<T> Default for Contenders<T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T: Candidate> Contenders<T> {
    /// The score that a candidate of this rank must exceed to contend.
    #[inline]
    pub fn bar_for(&self, rank: usize) -> f64 {
        match (self.0.iter().rfind(|other| other.rank() <= rank), self.0.last()) {
            (Some(ahead), _) => ahead.score(),
            (None, Some(top)) => lowest_tie(top.score()).next_down(),
            (None, None) => f64::NEG_INFINITY,
        }
    }

    #[inline(always)]
    pub fn offer(&mut self, candidate: T) {
        match &mut self.0[..] {
            [] => self.0.push(candidate),
            [only] if only.score() < lowest_tie(candidate.score()) => *only = candidate,
            _ => self.weigh(candidate),
        }
    }

    #[cold]
    fn weigh(&mut self, candidate: T) {
        let (rank, score) = (candidate.rank(), candidate.score());
        if score > self.bar_for(rank) {
            self.0.retain(|other| match other.rank() <= rank {
                true => other.score() >= lowest_tie(score),
                false => other.score() > score,
            });
            self.0.insert(self.0.partition_point(|other| other.rank() <= rank), candidate);
        }
    }

    pub fn into_winner(self) -> Option<T> {
        self.0.into_iter().next()
    }
}

impl<T> IntoIterator for Contenders<T> {
    type Item = T;
    type IntoIter = smallvec::IntoIter<[T; 1]>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<T: Candidate> Extend<T> for Contenders<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, candidates: I) {
        candidates.into_iter().for_each(|candidate| self.offer(candidate));
    }
}

#[inline(always)]
pub fn lowest_tie(score: f64) -> f64 {
    score - tolerance(score)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    impl Candidate for (usize, f64) {
        fn score(&self) -> f64 {
            self.1
        }

        fn rank(&self) -> usize {
            self.0
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_first_that_ties_with_the_top_wins(
            drawn in prop::collection::vec((0..8usize, 0..12), 1..20),
        ) {
            let near_one = |&(rank, steps)| (rank, 1.0 + f64::from(steps) * tolerance(0.25));
            let all: Vec<(usize, f64)> = drawn.iter().map(near_one).collect();
            let top = all.iter().map(|candidate| candidate.1).fold(0.0, f64::max);
            let tied = all.iter().copied().filter(|candidate| candidate.1 >= top - tolerance(top));
            let mut contenders = Contenders::default();
            contenders.extend(all.iter().copied());
            prop_assert_eq!(contenders.into_winner(), tied.min_by_key(|candidate| candidate.0));
        }
    }
}
