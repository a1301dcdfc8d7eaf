//! A column's values in the sample, from which its quantiles are taken.

use super::binned::Scale;
use super::quantile::{bin_starts, threshold_between};
use super::sorting::sort_by_key;
use crate::kernels::keys::{from_sort_key, sort_key};

/// The values' sort keys. What comes of it does not depend on their order.
#[derive(Clone, Default)]
pub struct Summary {
    /// Those of weight 1. Keys alone sort twice as fast as keys with weights.
    plain: Vec<u64>,
    weighed: Vec<(u64, i64)>,
}

impl Summary {
    /// Adds values that each weigh 1.
    pub fn add_plain(&mut self, values: &[f64]) {
        let start = self.plain.len();
        self.plain.resize(start + values.len(), 0);
        let end = values.iter().fold(start, |end, &value| {
            self.plain[end] = sort_key(value);
            end + usize::from(!value.is_nan())
        });
        self.plain.truncate(end);
    }

    pub fn add(&mut self, value: f64, weight: i64) {
        match weight {
            _ if value.is_nan() => {}
            0 => {}
            1 => self.plain.push(sort_key(value)),
            _ => self.weighed.push((sort_key(value), weight)),
        }
    }

    /// The distinct keys and then their weights, as [`Self::merge`] takes them from a team.
    pub fn into_words(self) -> Vec<u64> {
        let (keys, weights) = self.distinct();
        [&keys, bytemuck::cast_slice(&weights)].concat()
    }

    pub fn merge(&mut self, words: &[u64]) {
        let (keys, weights) = words.split_at(words.len() / 2);
        self.weighed.extend(keys.iter().zip(weights).map(|(&key, &weight)| (key, weight as i64)));
    }

    /// At most `n_bins` bins of about equal weight.
    pub fn into_scale(self, n_bins: usize) -> Scale {
        let (keys, weights) = self.distinct();
        let cut =
            |at: usize| threshold_between(from_sort_key(keys[at - 1]), from_sort_key(keys[at]));
        Scale::Cuts(bin_starts(&weights, n_bins).into_iter().map(cut).collect())
    }

    /// The distinct keys, rising, and their weights.
    fn distinct(self) -> (Vec<u64>, Vec<i64>) {
        let Self { mut plain, mut weighed } = self;
        if weighed.is_empty() {
            sort_by_key(&mut plain, |&key| key);
            return add_up(plain.iter().map(|&key| (key, 1)));
        }
        weighed.extend(plain.into_iter().map(|key| (key, 1)));
        sort_by_key(&mut weighed, |&(key, _)| key);
        add_up(weighed.into_iter())
    }
}

/// Sums the weights of equal neighbours, without a branch. No key is 0.
fn add_up(sorted: impl ExactSizeIterator<Item = (u64, i64)>) -> (Vec<u64>, Vec<i64>) {
    let (mut keys, mut weights) = (vec![0; sorted.len()], vec![0; sorted.len()]);
    let (mut count, mut last, mut total) = (0, 0, 0);
    for (key, weight) in sorted {
        count += usize::from(key != last);
        total = weight + total * i64::from(key == last);
        (keys[count - 1], weights[count - 1], last) = (key, total, key);
    }
    keys.truncate(count);
    weights.truncate(count);
    (keys, weights)
}
