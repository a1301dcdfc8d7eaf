//! Labels, weights and queries.

use std::ops::Range;
use std::sync::OnceLock;

use super::{MAX_ROWS, Order, Shard, Timeline, WeightTotals, blocks};
use crate::error::{Result, ensure, invalid};
use crate::kernels::assemble::assemble;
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
    query_ids: Option<Vec<i64>>,
    queries: OnceLock<Order>,
    timeline: OnceLock<Timeline>,
}

impl Targets {
    /// `labels` holds one or more columns of `n_rows` values, one column after another.
    pub fn new(
        n_rows: usize,
        labels: Vec<f64>,
        weights: Option<Vec<f64>>,
        query_ids: Option<Vec<i64>>,
    ) -> Result<Self> {
        Self::of_shard(Shard::whole(n_rows), labels, weights, query_ids)
    }

    /// One member's rows, which must hold whole queries. All members have weights, or none has.
    pub fn of_shard(
        shard: Shard,
        labels: Vec<f64>,
        weights: Option<Vec<f64>>,
        query_ids: Option<Vec<i64>>,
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
        for (name, length) in [
            ("sample_weight", weights.as_ref().map(Vec::len)),
            ("qid", query_ids.as_ref().map(Vec::len)),
        ] {
            let length = length.unwrap_or(n_rows);
            ensure!(length == n_rows, "X has {n_rows} rows but {name} has {length}");
        }
        let totals = WeightTotals::new(weights.as_deref(), &shard)?;
        let (queries, timeline) = Default::default();
        let targets = Self { n_rows, labels, weights, totals, shard, query_ids, queries, timeline };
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

    /// The labels that an output predicts: its own column, or the only one.
    pub(crate) fn labels_of(&self, output: usize) -> &[f64] {
        self.column(output % self.n_columns())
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

    /// Whether a row is in a fixed random sample of about `size` rows that count, or of all.
    #[inline]
    pub(crate) fn is_sampled(&self, row: usize, size: usize) -> bool {
        let share = size as f64 / self.totals.n_counted as f64;
        self.weight(row) > 0.0
            && (share >= 1.0 || Key::new(0).with(self.row_number(row)).chance(share))
    }

    /// The rows of [`Self::is_sampled`], rising.
    pub(crate) fn sampled_rows(&self, size: usize, threads: &Threads) -> Result<Vec<u32>> {
        let parts = threads.map(blocks(self.n_rows, TASK_ROWS), |rows| {
            let drawn = rows.filter(|&row| self.is_sampled(row, size));
            drawn.map(|row| row as u32).collect::<Vec<_>>()
        })?;
        Ok(parts.concat())
    }

    /// `item(row)` for the rows that count: those with a weight above 0.
    pub(crate) fn map_counted<T: Copy + Send>(
        &self,
        threads: &Threads,
        item: impl Fn(usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        let item = &item;
        let parts = threads.map(blocks(self.n_rows, TASK_ROWS), |rows| {
            let mut counted = rows.filter(|&row| self.weight(row) > 0.0);
            (0..counted.clone().count()).map(move |_| item(counted.next().expect("it was counted")))
        })?;
        assemble(parts, threads)
    }

    /// The queries, each of one weight. `user` names what needs them, for the error.
    pub(crate) fn queries(&self, user: &str, threads: &Threads) -> Result<&Order> {
        let Some(ids) = &self.query_ids else {
            return Err(invalid!("{user} needs each row's query: pass qid= to fit or to Dataset"));
        };
        kept(&self.queries, || {
            let queries = Order::new(self, |row| ids[row] as u64, threads)?;
            let Some(weights) = self.weights() else { return Ok(queries) };
            for pair in queries.runs().flat_map(|rows| rows.windows(2)) {
                threads.check()?;
                let (first, second) = (pair[0] as usize, pair[1] as usize);
                ensure!(
                    weights[first] == weights[second],
                    "{user} weighs whole queries, but rows {} and {} have the same qid and the sample_weight {} and {}",
                    self.row_number(first),
                    self.row_number(second),
                    weights[first],
                    weights[second]
                );
            }
            Ok(queries)
        })
    }

    pub(crate) fn timeline(&self, threads: &Threads) -> Result<&Timeline> {
        kept(&self.timeline, || Timeline::new(self, threads))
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
    pub(crate) fn mean(
        &self,
        threads: &Threads,
        value: impl Fn(usize) -> f64 + Sync,
    ) -> Result<f64> {
        let mean = self.mean_by_tiles(threads, |rows, values| {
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
}

/// What `make` gave on first use. Callers that race each make their own, so that none has to wait.
fn kept<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
