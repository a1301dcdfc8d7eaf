//! Likelihoods and concordance for censored times.

use super::sample::Sample;
use crate::data::Order;
use crate::error::{Result, ensure};
use crate::kernels::keys::sort_key;
use crate::kernels::math::ln;
use crate::kernels::vectorized;
use crate::objective::Domain;
use crate::objective::aft::{TimeModel, bounds};
use crate::objective::cox::{Events, risk_sets};

/// Minus the log of the partial likelihood, for each event.
pub fn cox_nll(sample: &Sample) -> Result<f64> {
    let (targets, hazards) = (sample.targets, sample.only_output(Domain::Positive)?);
    let (events, threads) = (Events::new(targets)?, sample.threads);
    events.require_one(targets)?;
    let (risks, places) =
        (risk_sets(targets, hazards, threads)?, &targets.timeline(threads)?.places);
    let per_row = sample.row_mean(|rows, values| {
        for (value, &place) in values.iter_mut().zip(&places[rows.clone()]) {
            *value = risks[place as usize];
        }
        vectorized!(for (value, &hazard) in values.iter_mut().zip(&hazards[rows.clone()]) {
            *value = ln(*value) - ln(hazard);
        });
        values
            .iter_mut()
            .zip(rows)
            .for_each(|(value, row)| *value *= f64::from(events.happened(row)));
    })?;
    let event_share = targets.mean(threads, |row| f64::from(events.happened(row)))?;
    Ok(per_row / event_share)
}

pub fn aft_nll(sample: &Sample, model: TimeModel) -> Result<f64> {
    interval_mean(sample, Domain::Positive, |[low, high], time| {
        model.surprise([ln(low), ln(high)], ln(time)).value
    })
}

/// The share of predicted times that are within their bounds.
pub fn interval_accuracy(sample: &Sample) -> Result<f64> {
    interval_mean(sample, Domain::Finite, |[low, high], time| {
        f64::from((low..=high).contains(&time))
    })
}

fn interval_mean(
    sample: &Sample,
    domain: Domain,
    measure: impl Fn([f64; 2], f64) -> f64 + Sync,
) -> Result<f64> {
    let (times, [lower, upper]) = (sample.only_output(domain)?, bounds(sample.targets)?);
    sample.row_mean(|rows, values| {
        for (value, row) in values.iter_mut().zip(rows) {
            *value = measure([lower[row], upper[row]], times[row]);
        }
    })
}

pub fn risk_concordance(sample: &Sample) -> Result<f64> {
    let (risks, events) = (sample.only_output(Domain::Finite)?, Events::new(sample.targets)?);
    let upper = |row| if events.happened(row) { events.time(row) } else { f64::INFINITY };
    concordance(sample, |row| [events.time(row), upper(row)], |row| -risks[row])
}

pub fn time_concordance(sample: &Sample) -> Result<f64> {
    let (times, [lower, upper]) = (sample.only_output(Domain::Finite)?, bounds(sample.targets)?);
    concordance(sample, |row| [lower[row], upper[row]], |row| times[row])
}

/// Harrell's C: among pairs whose order is known, the share that `lateness` puts in that order,
/// with a half for ties. A censored time is known to be after its lower bound.
fn concordance(
    sample: &Sample,
    bounds: impl Fn(usize) -> [f64; 2] + Sync,
    lateness: impl Fn(usize) -> f64 + Sync,
) -> Result<f64> {
    let Sample { targets, threads, .. } = *sample;
    targets.require_whole("it compares all pairs of rows")?;
    let ranks = Order::by_value(targets, lateness, threads)?.places(targets.n_rows(), threads)?;
    let mut ends = targets.map_counted(threads, |row| (sort_key(bounds(row)[1]), row))?;
    threads.sort_by_key(&mut ends, |&(end, _)| end)?;
    let mut ends = ends.into_iter().peekable();
    let unit = targets.weight_totals().normaliser();
    let mut ended = RankWeights::new(targets.n_rows() + 1);
    let (mut agreeing, mut known) = (0.0, 0.0);
    for starting in targets.timeline(threads)?.order.runs() {
        let time = bounds(starting[0] as usize)[0];
        // An exact time follows those that ended before it, and a censored one also those at it.
        for is_censored in [false, true] {
            let limit = sort_key(time) + u64::from(is_censored);
            while let Some((_, row)) = ends.next_if(|&(end, _)| end < limit) {
                threads.check()?;
                ended.add(ranks[row] as usize, unit * targets.weight(row));
            }
            let rows = starting.iter().map(|&row| row as usize);
            for row in rows.filter(|&row| (time < bounds(row)[1]) == is_censored) {
                threads.check()?;
                agreeing += unit * targets.weight(row) * ended.below(ranks[row] as usize);
                known += unit * targets.weight(row) * ended.total;
            }
        }
    }
    ensure!(known > 0.0, "it needs two rows of y whose order is known");
    Ok(agreeing / known)
}

/// Weights by rank, in a Fenwick tree.
struct RankWeights {
    at_rank: Vec<f64>,
    tree: Vec<f64>,
    total: f64,
}

impl RankWeights {
    fn new(n_ranks: usize) -> Self {
        Self { at_rank: vec![0.0; n_ranks], tree: vec![0.0; n_ranks], total: 0.0 }
    }

    fn add(&mut self, rank: usize, weight: f64) {
        self.total += weight;
        self.at_rank[rank] += weight;
        let mut node = rank;
        while let Some(sum) = self.tree.get_mut(node) {
            *sum += weight;
            node |= node + 1;
        }
    }

    /// The weight of lower ranks, and half of this one's.
    fn below(&self, rank: usize) -> f64 {
        let (mut sum, mut end) = (0.5 * self.at_rank[rank], rank);
        while end > 0 {
            sum += self.tree[end - 1];
            end &= end - 1;
        }
        sum
    }
}
