//! Likelihoods and concordance for censored times.

use super::sample::Sample;
use crate::data::Targets;
use crate::error::{Result, ensure};
use crate::kernels::keys::sort_key;
use crate::kernels::math::ln;
use crate::kernels::vectorized;
use crate::objective::Domain;
use crate::objective::aft::{TimeModel, bounds};
use crate::objective::cox::{Cox, Events, risk_sets};

/// Minus the log of the partial likelihood, for each event.
pub fn cox_nll(sample: &Sample) -> Result<f64> {
    let (targets, hazards) = (sample.targets, sample.only_output(Domain::Positive)?);
    let cox = Cox::new(targets)?;
    let mut log_risks = risk_sets(targets, hazards);
    vectorized!(for risk in &mut log_risks {
        *risk = ln(*risk);
    });
    let (places, happened) = (&targets.timeline().places, &cox.happened);
    let per_row = sample.row_mean(|rows, values| {
        vectorized!(for (value, &hazard) in values.iter_mut().zip(&hazards[rows.clone()]) {
            *value = ln(hazard);
        });
        for (value, row) in values.iter_mut().zip(rows) {
            *value = f64::from(happened[row]) * (log_risks[places[row] as usize] - *value);
        }
    })?;
    let event_share = sample.row_mean(|rows, values| {
        values.iter_mut().zip(&happened[rows]).for_each(|(value, &is)| *value = f64::from(is));
    })?;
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
    concordance(sample.targets, |row| [events.time(row), upper(row)], |row| -risks[row])
}

pub fn time_concordance(sample: &Sample) -> Result<f64> {
    let (times, [lower, upper]) = (sample.only_output(Domain::Finite)?, bounds(sample.targets)?);
    concordance(sample.targets, |row| [lower[row], upper[row]], |row| times[row])
}

/// Harrell's C: among pairs whose order is known, the share that `lateness` puts in that order,
/// with a half for ties. A censored time is known to be after its lower bound.
fn concordance(
    targets: &Targets,
    bounds: impl Fn(usize) -> [f64; 2],
    lateness: impl Fn(usize) -> f64,
) -> Result<f64> {
    targets.require_whole("it compares all pairs of rows")?;
    let mut ranks = vec![0; targets.n_rows()];
    let by_lateness = sorted(targets.counted_rows(), lateness);
    for (rank, tied) in by_lateness.chunk_by(|a, b| a.0 == b.0).enumerate() {
        tied.iter().for_each(|&(_, row)| ranks[row] = rank);
    }
    let ending = targets.counted_rows().filter(|&row| bounds(row)[1].is_finite());
    let by_end = sorted(ending, |row| bounds(row)[1]);
    let mut by_end = by_end.iter().peekable();
    let mut ended = RankWeights::new(by_lateness.len());
    let (mut agreeing, mut known) = (0.0, 0.0);
    let start = |&row: &u32| bounds(row as usize)[0];
    for starting in targets.timeline().rows.chunk_by(|a, b| start(a) == start(b)) {
        let time = sort_key(start(&starting[0]));
        // An exact time follows those that ended before it, and a censored one also those at it.
        for is_censored in [false, true] {
            while let Some(&(_, row)) = by_end.next_if(|end| end.0 < time + u64::from(is_censored))
            {
                ended.add(ranks[row], targets.weight(row));
            }
            let rows = starting.iter().map(|&row| row as usize);
            for row in rows.filter(|&row| (bounds(row)[0] < bounds(row)[1]) == is_censored) {
                agreeing += targets.weight(row) * ended.below(ranks[row]);
                known += targets.weight(row) * ended.total;
            }
        }
    }
    ensure!(known > 0.0, "it needs two rows of y whose order is known");
    Ok(agreeing / known)
}

fn sorted(rows: impl Iterator<Item = usize>, value: impl Fn(usize) -> f64) -> Vec<(u64, usize)> {
    let mut keyed: Vec<_> = rows.map(|row| (sort_key(value(row)), row)).collect();
    keyed.sort_unstable_by_key(|&(key, _)| key);
    keyed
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
