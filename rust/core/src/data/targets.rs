//! Labels, weights and queries.

use std::ops::Range;
use std::sync::OnceLock;

use super::{MAX_ROWS, Shard, WeightTotals, blocks};
use crate::error::{Result, ensure, invalid};
use crate::kernels::keys::sort_key;
use crate::kernels::{ExactSum, vectorized};
use crate::random::Key;
use crate::team::Team;
use crate::threads::Threads;

const TASK_ROWS: usize = 16_384;
const TILE_ROWS: usize = 1024;

/// What is known of each row besides its features.
pub struct Targets {
    n_rows: usize,
    labels: Vec<f64>,
    weights: Option<Vec<f64>>,
    totals: WeightTotals,
    shard: Shard,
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
        Self::of_shard(Shard::whole(n_rows), labels, weights, query_ids)
    }

    /// One member's rows, which must hold whole queries. All members have weights, or none has.
    pub fn of_shard(
        shard: Shard,
        labels: Vec<f64>,
        weights: Option<Vec<f64>>,
        query_ids: Option<&[i64]>,
    ) -> Result<Self> {
        let n_rows = shard.n_rows();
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
        let totals = WeightTotals::new(weights.as_deref(), &shard)?;
        let timeline = OnceLock::new();
        let mut targets = Self { n_rows, labels, weights, totals, shard, queries: None, timeline };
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

    pub fn weight_totals(&self) -> WeightTotals {
        self.totals
    }

    pub fn shard(&self) -> &Shard {
        &self.shard
    }

    pub fn team(&self) -> &Team {
        &self.shard.team
    }

    /// A row's number in the whole data, for random draws and for errors.
    #[inline]
    pub fn row_number(&self, row: usize) -> usize {
        self.shard.row_number(row)
    }

    /// Fails if the rows are spread over several workers, since `reason`.
    pub fn require_whole(&self, reason: &str) -> Result<()> {
        ensure!(self.team().is_alone(), "{reason}, so it cannot be computed across workers");
        Ok(())
    }

    /// This member's part of a fixed random sample of about `size` rows that count, or of all.
    pub(crate) fn sampled_rows(&self, size: usize) -> impl Iterator<Item = usize> {
        (0..self.n_rows).filter(move |&row| self.is_sampled(row, size))
    }

    /// Whether a row is among [`Self::sampled_rows`].
    #[inline]
    pub(crate) fn is_sampled(&self, row: usize, size: usize) -> bool {
        let share = size as f64 / self.totals.n_counted as f64;
        self.weight(row) > 0.0
            && (share >= 1.0 || Key::new(0).with(self.row_number(row)).chance(share))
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
                "{user} weighs whole queries, but rows {} and {} have the same qid and the sample_weight {} and {}",
                self.row_number(first),
                self.row_number(second),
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
            Some(at) => Err(invalid!(
                "{rule}, but row {} of y has {}",
                self.row_number(at % self.n_rows),
                self.labels[at]
            )),
            None => Ok(()),
        }
    }

    /// Σ wᵢ value(i) / Σ wᵢ over the team, or NaN if a term is not finite.
    pub(crate) fn mean(&self, value: impl Fn(usize) -> f64 + Sync) -> Result<f64> {
        let mean = self.mean_by_tiles(&Threads::default(), |rows, values| {
            values.iter_mut().zip(rows).for_each(|(cell, row)| *cell = value(row));
        })?;
        Ok(if mean.is_finite() { mean } else { f64::NAN })
    }

    /// The team's weighted mean of the values that `fill` writes for each run of rows. It is the
    /// same for any order and division of the rows.
    pub fn mean_by_tiles(
        &self,
        threads: &Threads,
        fill: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) -> Result<f64> {
        let parts = threads.map(blocks(self.n_rows, TASK_ROWS), |task| {
            let mut values = [0.0; TILE_ROWS];
            let of_tile = |tile: Range<usize>| {
                let rows = task.start + tile.start..task.start + tile.end;
                let values = &mut values[..rows.len()];
                fill(rows.clone(), values);
                if let Some(weights) = self.weights() {
                    vectorized!(for (value, &weight) in values.iter_mut().zip(&weights[rows]) {
                        *value = if weight > 0.0 { weight * *value } else { 0.0 };
                    });
                }
                ExactSum::of(values)
            };
            blocks(task.len(), TILE_ROWS).map(of_tile).sum::<ExactSum>()
        })?;
        Ok(self.totals_of(vec![parts.into_iter().sum()])?[0] / self.totals.sum)
    }

    /// Completes this member's sums with the other members'.
    pub(crate) fn totals_of(&self, mut sums: Vec<ExactSum>) -> Result<Vec<f64>> {
        self.team().sum(&mut sums)?;
        Ok(sums.into_iter().map(ExactSum::value).collect())
    }

    /// Each class's share of the weight.
    pub(crate) fn class_shares(
        &self,
        n_classes: usize,
        class: impl Fn(usize) -> usize,
    ) -> Result<Vec<f64>> {
        let mut members = vec![Vec::new(); n_classes];
        (0..self.n_rows).for_each(|row| members[class(row)].push(self.weight(row)));
        let totals =
            self.totals_of(members.iter().map(|weights| ExactSum::of(weights)).collect())?;
        Ok(totals.into_iter().map(|total| total / self.totals.sum).collect())
    }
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
        rows.sort_by_cached_key(|&row| ids[row as usize]);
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
