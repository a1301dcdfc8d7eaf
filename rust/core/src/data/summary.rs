//! What a column's cuts are chosen from: a survey of all its rows, and a summary of a sample.
//!
//! Both can be merged, and neither depends on the order or the grouping of the rows.

use super::binned::{Missing, Scale};
use super::quantile::{bin_starts, threshold_between};
use crate::kernels::keys::{from_sort_key, sort_key};
use crate::kernels::search::ranks;

/// Which rows lack a column, and its distinct values while they are few.
#[derive(Clone, Default)]
pub struct Survey {
    pub missing: Missing,
    /// Whether there are too many values to list.
    is_full: bool,
    /// The values, rising.
    known: Vec<f64>,
    /// More values, which wait until there are enough to repay a sort.
    pending: Vec<f64>,
}

impl Survey {
    /// Whether only missing values could still change it.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Takes note of a tile of `values`, of which those count whose position `has_weight`.
    pub fn look(&mut self, values: &[f64], has_weight: impl Fn(usize) -> bool, limit: usize) {
        if self.missing != Missing::Some
            && values.iter().fold(false, |any, value| any | value.is_nan())
        {
            let counts =
                values.iter().enumerate().any(|(at, value)| value.is_nan() && has_weight(at));
            self.missing = if counts { Missing::Some } else { Missing::Weightless };
        }
        if self.is_full {
            return;
        }
        let known = &self.known;
        ranks(known.get(1..).unwrap_or(&[]), values, |at, rank| {
            let value = values[at];
            if (known.get(rank) != Some(&value)) & !value.is_nan() && has_weight(at) {
                self.pending.push(value + 0.0);
            }
        });
        if self.pending.len() > known.len() / 2 {
            self.tidy(limit);
        }
    }

    pub fn merge(&mut self, other: Self, limit: usize) {
        self.missing = self.missing.max(other.missing);
        self.is_full |= other.is_full;
        self.pending.extend(other.known.iter().chain(&other.pending));
        self.tidy(limit);
    }

    /// Lists the pending values, or gives up if there are more than `limit` in all.
    pub fn tidy(&mut self, limit: usize) {
        self.known.extend(std::mem::take(&mut self.pending));
        if !self.is_full {
            self.known.sort_by_key(|&value| sort_key(value));
            self.known.dedup();
            self.is_full = self.known.len() > limit;
        }
        if self.is_full {
            self.known = Vec::new();
        }
    }

    /// Whether each value of a tidy survey can have a bin of its own.
    pub fn suffices(&self, max_bin: usize) -> bool {
        !self.is_full && self.known.len() <= self.missing.bin_budget(max_bin)
    }

    /// A bin for each value.
    pub fn scale(&self) -> Scale {
        Scale::Cuts(self.known.windows(2).map(|pair| threshold_between(pair[0], pair[1])).collect())
    }

    /// A tidy survey, as it is sent to a team.
    pub fn to_words(&self) -> Vec<u64> {
        let flags = [self.missing as u64, u64::from(self.is_full)];
        flags.into_iter().chain(self.known.iter().map(|value| value.to_bits())).collect()
    }

    pub fn from_words(words: &[u64]) -> Self {
        Self {
            missing: [Missing::None, Missing::Weightless, Missing::Some][words[0] as usize],
            is_full: words[1] != 0,
            known: bytemuck::cast_slice(&words[2..]).to_vec(),
            pending: Vec::new(),
        }
    }
}

/// A column's values in the sample, as sort keys.
#[derive(Default)]
pub struct Summary {
    /// Those of weight 1. Keys alone sort twice as fast as keys with weights.
    plain: Vec<u64>,
    /// Keys with their weights.
    weighed: Vec<[u64; 2]>,
}

impl Summary {
    #[inline]
    pub fn add(&mut self, value: f64, weight: i64) {
        match weight {
            _ if value.is_nan() => {}
            0 => {}
            1 => self.plain.push(sort_key(value)),
            _ => self.weighed.push([sort_key(value), weight as u64]),
        }
    }

    /// The distinct keys, rising, each followed by its weight. This is what a team is sent.
    pub fn into_words(self) -> Vec<u64> {
        let Self { mut plain, mut weighed } = self;
        let is_plain = weighed.is_empty();
        plain.sort_unstable();
        weighed.reserve(plain.len());
        weighed.extend(plain.chunk_by(u64::eq).map(|run| [run[0], run.len() as u64]));
        if !is_plain {
            weighed.sort_unstable_by_key(|&[key, _]| key);
            weighed.dedup_by(|next, kept| {
                kept[1] += if next[0] == kept[0] { next[1] } else { 0 };
                next[0] == kept[0]
            });
        }
        weighed.into_flattened()
    }

    pub fn add_words(&mut self, words: &[u64]) {
        self.weighed.extend(words.as_chunks().0);
    }

    /// At most `n_bins` bins of about equal weight.
    pub fn into_scale(self, n_bins: usize) -> Scale {
        let words = self.into_words();
        let distinct = words.as_chunks::<2>().0;
        let weights: Vec<i64> = distinct.iter().map(|&[_, weight]| weight as i64).collect();
        let value = |at: usize| from_sort_key(distinct[at][0]);
        let cut = |start: usize| threshold_between(value(start - 1), value(start));
        Scale::Cuts(bin_starts(&weights, n_bins).into_iter().map(cut).collect())
    }
}
