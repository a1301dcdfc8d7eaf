//! What a column's cuts are chosen from: a weighted sample, and a survey of what it missed.

use super::binned::{Missing, Scale};
use super::quantile::{bin_starts, threshold_between};
use crate::kernels::keys::{from_sort_key, sort_key};
use crate::kernels::search::ranks;
use crate::random::Key;

/// Up to this many rows, quantiles are exact. Beyond it they come from a sample of about this size.
const SAMPLE_ROWS: usize = 100_000;
/// The largest weight is at most 2^40 in fixed point, so that a sample's sum fits in 63 bits.
const WEIGHT_BITS: i32 = 40;

/// The rows that quantiles are taken from. None has weight 0.
pub struct Sample<'a> {
    pub rows: Vec<u32>,
    n_rows: usize,
    n_weighted_rows: usize,
    share: f64,
    weights: Option<&'a [f64]>,
    weight_exponent: i32,
    total_weight: i64,
}

impl<'a> Sample<'a> {
    pub fn new(n_rows: usize, weights: Option<&'a [f64]>) -> Self {
        let n_weighted_rows =
            weights.map_or(n_rows, |weights| weights.iter().filter(|&&w| w > 0.0).count());
        let largest = weights.map_or(1.0, |weights| weights.iter().copied().fold(0.0, f64::max));
        let mut sample = Self {
            rows: Vec::new(),
            n_rows,
            n_weighted_rows,
            share: (SAMPLE_ROWS as f64 / n_weighted_rows as f64).min(1.0),
            weights,
            weight_exponent: WEIGHT_BITS - libm::frexp(largest).1,
            total_weight: 0,
        };
        sample.rows = (0..n_rows as u32).filter(|&row| sample.contains(row)).collect();
        sample.total_weight = sample.rows.iter().map(|&row| sample.weight(row)).sum();
        sample
    }

    pub fn is_whole(&self) -> bool {
        self.rows.len() == self.n_rows
    }

    #[inline]
    pub fn has_weight(&self, row: usize) -> bool {
        self.weights.is_none_or(|weights| weights[row] > 0.0)
    }

    fn contains(&self, row: u32) -> bool {
        self.has_weight(row as usize) && Key::new(0).with(row as usize).chance(self.share)
    }

    fn weight(&self, row: u32) -> i64 {
        self.weights.map_or(1, |weights| {
            (libm::ldexp(weights[row as usize], self.weight_exponent) as i64).max(1)
        })
    }

    /// Summarises the values that a column has at the sample's rows.
    pub fn summarise(&self, values: &[f64]) -> Summary {
        if self.weights.is_some() {
            return Summary::of_weighted(
                values.iter().zip(&self.rows).map(|(&value, &row)| (value, self.weight(row))),
            );
        }
        // Keys alone sort twice as fast as keys with weights.
        let mut keys: Vec<u64> =
            values.iter().filter(|value| !value.is_nan()).map(|&value| sort_key(value)).collect();
        keys.sort_unstable();
        Summary::of_sorted(keys.iter().map(|&key| (key, 1)), keys.len() < values.len())
    }

    /// The scale that a sparse column's dense copy would get.
    pub fn sparse_scale(
        &self,
        rows: &[u32],
        values: &[f64],
        absent: Option<f64>,
        max_bin: usize,
    ) -> (Scale, Missing) {
        let stored = values.iter().zip(rows).filter(|&(_, &row)| self.contains(row));
        let mut drawn: Vec<(f64, i64)> =
            stored.map(|(&value, &row)| (value, self.weight(row))).collect();
        let absent_weight =
            self.total_weight - drawn.iter().map(|&(_, weight)| weight).sum::<i64>();
        drawn.extend(absent.filter(|_| absent_weight > 0).map(|value| (value, absent_weight)));
        let mut summary = Summary::of_weighted(drawn.into_iter());
        if !self.is_whole() {
            let n_stored = rows.iter().filter(|&&row| self.has_weight(row as usize)).count();
            let mut survey = Survey::default();
            survey.look(&summary, values, |at| self.has_weight(rows[at] as usize), max_bin);
            survey.look(&summary, absent.as_slice(), |_| n_stored < self.n_weighted_rows, max_bin);
            summary.survey.merge(survey, max_bin);
        }
        summary.into_scale(max_bin)
    }
}

/// A column's distinct values in the sample, rising, with their weights.
pub struct Summary {
    values: Vec<f64>,
    weights: Vec<i64>,
    pub survey: Survey,
}

impl Summary {
    fn of_weighted(drawn: impl ExactSizeIterator<Item = (f64, i64)>) -> Self {
        let n_drawn = drawn.len();
        let present = drawn.filter(|(value, _)| !value.is_nan());
        let mut keyed: Vec<(u64, i64)> =
            present.map(|(value, weight)| (sort_key(value), weight)).collect();
        keyed.sort_unstable_by_key(|&(key, _)| key);
        Self::of_sorted(keyed.iter().copied(), keyed.len() < n_drawn)
    }

    fn of_sorted(sorted: impl Iterator<Item = (u64, i64)>, has_missing: bool) -> Self {
        let (mut values, mut weights) = (Vec::new(), Vec::<i64>::new());
        for (key, weight) in sorted {
            let value = from_sort_key(key);
            match weights.last_mut() {
                Some(total) if values.last() == Some(&value) => *total += weight,
                _ => {
                    values.push(value);
                    weights.push(weight);
                }
            }
        }
        let missing = if has_missing { Missing::Some } else { Missing::None };
        Self { values, weights, survey: Survey { missing, unseen: Vec::new() } }
    }

    pub fn into_scale(mut self, max_bin: usize) -> (Scale, Missing) {
        let Survey { missing, unseen } = self.survey;
        let budget = missing.bin_budget(max_bin);
        let starts = if self.values.len() + unseen.len() <= budget {
            self.values.extend(unseen);
            self.values.sort_by(f64::total_cmp);
            (1..self.values.len()).collect()
        } else {
            bin_starts(&self.weights, budget)
        };
        let cut = |&start: &usize| threshold_between(self.values[start - 1], self.values[start]);
        (Scale::Cuts(starts.iter().map(cut).collect()), missing)
    }
}

/// What a pass over all rows adds to a summary: missing values, and rare ones that may fit a bin.
#[derive(Clone, Default)]
pub struct Survey {
    missing: Missing,
    /// Values not in the sample. The search ends once there are more than `max_bin`.
    unseen: Vec<f64>,
}

impl Survey {
    /// Takes note of `values`, of which those count whose position `has_weight`.
    pub fn look(
        &mut self,
        summary: &Summary,
        values: &[f64],
        has_weight: impl Fn(usize) -> bool,
        max_bin: usize,
    ) {
        if self.missing.max(summary.survey.missing) != Missing::Some
            && values.iter().fold(false, |any, value| any | value.is_nan())
        {
            let counts =
                values.iter().enumerate().any(|(at, value)| value.is_nan() && has_weight(at));
            self.missing = if counts { Missing::Some } else { Missing::Weightless };
        }
        let known = &summary.values;
        if known.len() + self.unseen.len() > max_bin {
            return;
        }
        let before = self.unseen.len();
        ranks(known, values, |at, rank| {
            let value = values[at];
            if (rank == 0 || known[rank - 1] != value) && !value.is_nan() && has_weight(at) {
                self.unseen.push(value + 0.0);
            }
        });
        if self.unseen.len() > before {
            self.tidy(max_bin);
        }
    }

    pub fn merge(&mut self, other: Self, max_bin: usize) {
        self.missing = self.missing.max(other.missing);
        self.unseen.extend(other.unseen);
        self.tidy(max_bin);
    }

    fn tidy(&mut self, max_bin: usize) {
        self.unseen.sort_by(f64::total_cmp);
        self.unseen.dedup();
        self.unseen.truncate(max_bin + 1);
    }
}
