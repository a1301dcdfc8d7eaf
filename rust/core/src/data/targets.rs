//! Labels, weights and queries.

use std::sync::OnceLock;

use super::MAX_ROWS;
use crate::error::{Result, ensure, invalid};
use crate::kernels::keys::sort_key;

/// A row with less than this share of the weight is lost in the rounding of the sums.
const LEAST_SHARE: f64 = 1e-17;

/// What is known of each row besides its features.
pub struct Targets {
    n_rows: usize,
    labels: Vec<f64>,
    weights: Option<Vec<f64>>,
    queries: Option<Queries>,
    timeline: OnceLock<Timeline>,
}

impl Targets {
    /// `labels` holds one or more columns of `n_rows` values, one column after another.
    pub fn new(
        n_rows: usize,
        labels: Vec<f64>,
        weights: Option<Vec<f64>>,
        query_ids: Option<&[i64]>,
    ) -> Result<Self> {
        ensure!(
            (1..=MAX_ROWS).contains(&n_rows),
            "X must have between 1 and {MAX_ROWS} rows, got {n_rows}"
        );
        ensure!(
            !labels.is_empty() && labels.len().is_multiple_of(n_rows),
            "X has {n_rows} rows but y has {} values",
            labels.len()
        );
        for (name, length) in
            [("sample_weight", weights.as_ref().map(Vec::len)), ("qid", query_ids.map(<[_]>::len))]
        {
            let length = length.unwrap_or(n_rows);
            ensure!(length == n_rows, "X has {n_rows} rows but {name} has {length}");
        }
        if let Some(weights) = &weights {
            if let Some(row) = weights.iter().position(|w| !(w.is_finite() && *w >= 0.0)) {
                let weight = weights[row];
                return Err(invalid!(
                    "sample_weight must be finite and not negative, but row {row} has {weight}"
                ));
            }
            let total: f64 = weights.iter().sum();
            ensure!(total > 0.0, "sample_weight is zero for all rows");
            ensure!(total.is_finite(), "sample_weight is too large: its sum overflows");
            let lost: f64 = weights.iter().filter(|&&weight| weight < total * LEAST_SHARE).sum();
            ensure!(
                lost < 1.0,
                "sample_weight is too unequal: rows that weigh {lost:.3e} together vanish beside the total of {total:.3e}"
            );
        }
        let mut targets =
            Self { n_rows, labels, weights, queries: None, timeline: OnceLock::new() };
        targets.queries = query_ids.map(|ids| Queries::new(ids, &targets));
        targets.require("y must have no missing (NaN) labels", |label| !label.is_nan())?;
        Ok(targets)
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_columns(&self) -> usize {
        self.labels.len() / self.n_rows
    }

    /// Every column, one after another.
    pub fn labels(&self) -> &[f64] {
        &self.labels
    }

    pub fn column(&self, column: usize) -> &[f64] {
        &self.labels[column * self.n_rows..][..self.n_rows]
    }

    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The rows that count: those with a weight above 0.
    pub(crate) fn counted_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.n_rows).filter(|&row| self.weight(row) > 0.0)
    }

    /// The queries, each of one weight. `user` names what needs them, for the error.
    pub fn queries(&self, user: &str) -> Result<&Queries> {
        let Some(queries) = &self.queries else {
            return Err(invalid!("{user} needs each row's query: pass qid= to fit or to Dataset"));
        };
        match queries.unequal_rows {
            Some([first, second]) => Err(invalid!(
                "{user} weighs whole queries, but rows {first} and {second} have the same qid and the sample_weight {} and {}",
                self.weight(first),
                self.weight(second)
            )),
            None => Ok(queries),
        }
    }

    /// Made once, since survival metrics need it in every round.
    pub(crate) fn timeline(&self) -> &Timeline {
        self.timeline.get_or_init(|| Timeline::new(self))
    }

    /// Fails, with `rule` and the first row that breaks it, unless every label is `allowed`.
    pub fn require(&self, rule: &str, allowed: impl Fn(f64) -> bool) -> Result<()> {
        match self.labels.iter().position(|&label| !allowed(label)) {
            Some(at) => {
                Err(invalid!("{rule}, but row {} of y has {}", at % self.n_rows, self.labels[at]))
            }
            None => Ok(()),
        }
    }

    /// Σ wᵢ value(i) / Σ wᵢ, the same for any order of the rows.
    pub(crate) fn mean(&self, value: impl Fn(usize) -> f64) -> f64 {
        match self.weights() {
            None => exact_sum(self.n_rows, value) / self.n_rows as f64,
            Some(weights) => {
                let weighted =
                    |row| if weights[row] > 0.0 { weights[row] * value(row) } else { 0.0 };
                exact_sum(self.n_rows, weighted) / exact_sum(self.n_rows, |row| weights[row])
            }
        }
    }

    /// Each class's share of the weight, the same for any order of the rows.
    pub(crate) fn class_shares(
        &self,
        n_classes: usize,
        class: impl Fn(usize) -> usize,
    ) -> Vec<f64> {
        let mut members = vec![Vec::new(); n_classes];
        (0..self.n_rows).for_each(|row| members[class(row)].push(self.weight(row)));
        let total = exact_sum(self.n_rows, |row| self.weight(row));
        members.iter().map(|weights| exact_sum(weights.len(), |at| weights[at]) / total).collect()
    }
}

/// A sum in fixed point, 92 bits below its largest term. NaN if a term is not finite.
fn exact_sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    use crate::kernels::math::round_to_i64;
    const LOW_SCALE: f64 = (1u64 << 46) as f64;
    let largest =
        (0..count).map(|index| term(index).abs().to_bits()).max().map_or(0.0, f64::from_bits);
    if !largest.is_finite() {
        return f64::NAN;
    }
    let exponent = libm::frexp(largest).1.max(-900);
    let scale = libm::ldexp(1.0, 46 - exponent);
    let fixed = |index| {
        let scaled = term(index) * scale;
        let high = round_to_i64(scaled);
        (i128::from(high) << 46) + i128::from(round_to_i64((scaled - high as f64) * LOW_SCALE))
    };
    libm::ldexp((0..count).map(fixed).sum::<i128>() as f64, exponent - 92)
}

/// The counted rows of each query, in the caller's order within it.
pub struct Queries {
    rows: Vec<u32>,
    starts: Vec<usize>,
    /// Two rows of one query whose weights differ.
    unequal_rows: Option<[usize; 2]>,
}

impl Queries {
    fn new(ids: &[i64], targets: &Targets) -> Self {
        let mut rows: Vec<u32> = targets.counted_rows().map(|row| row as u32).collect();
        rows.sort_by_key(|&row| ids[row as usize]);
        let mut starts = vec![0];
        for query in rows.chunk_by(|&a, &b| ids[a as usize] == ids[b as usize]) {
            starts.push(starts[starts.len() - 1] + query.len());
        }
        let unequal_rows = rows
            .windows(2)
            .map(|pair| [pair[0] as usize, pair[1] as usize])
            .find(|&[a, b]| ids[a] == ids[b] && targets.weight(a) != targets.weight(b));
        Self { rows, starts, unequal_rows }
    }

    /// Runs of whole queries, each with about `n_rows` rows, to share among threads.
    pub(crate) fn batches(
        &self,
        n_rows: usize,
    ) -> impl Iterator<Item = impl Iterator<Item = &[u32]> + Send> {
        let mut rest = &self.starts[..];
        std::iter::from_fn(move || {
            let count = rest.partition_point(|&start| start < rest[0] + n_rows).min(rest.len() - 1);
            let batch = rest[..=count].windows(2).map(|ends| &self.rows[ends[0]..ends[1]]);
            rest = &rest[count..];
            (count > 0).then_some(batch)
        })
    }
}

/// The order of the rows by the size of their first label, which in survival data is a time.
pub(crate) struct Timeline {
    /// The counted rows, earliest first.
    pub rows: Vec<u32>,
    /// Each row's place among the distinct times, from 1. It is 0 for rows that do not count.
    pub places: Vec<u32>,
    pub n_times: usize,
}

impl Timeline {
    fn new(targets: &Targets) -> Self {
        let key = |row: usize| (sort_key(targets.labels[row].abs()), row as u32);
        let mut keys: Vec<_> = targets.counted_rows().map(key).collect();
        keys.sort_unstable();
        let (mut places, mut n_times) = (vec![0; targets.n_rows], 0);
        for tied in keys.chunk_by(|a, b| a.0 == b.0) {
            n_times += 1;
            tied.iter().for_each(|&(_, row)| places[row as usize] = n_times as u32);
        }
        Self { rows: keys.into_iter().map(|(_, row)| row).collect(), places, n_times }
    }
}
