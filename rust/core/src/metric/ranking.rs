//! Measures of each query's order. Tied scores get the mean over all their orders.

use super::sample::Sample;
use crate::error::Result;
use crate::kernels::ExactSum;
use crate::objective::query::Ranking;
use crate::objective::{Domain, Gain, RankMetric};

const TASK_ROWS: usize = 4096;

/// The weighted mean over queries of `measure(ranking, places)`, or of `empty` for those with no
/// relevant row.
pub fn mean(
    sample: &Sample,
    metric: RankMetric,
    gain: Gain,
    top: Option<usize>,
    empty: f64,
    measure: fn(&mut Ranking, usize) -> Result<f64>,
) -> Result<f64> {
    let (targets, scores) = (sample.targets, sample.only_output(Domain::Finite)?);
    sample.check_pairing()?;
    let queries = targets.queries("it", sample.threads)?;
    metric.check_labels(gain, targets)?;
    let parts = sample.threads.try_map(queries.batches(TASK_ROWS), |batch| {
        let mut ranking = Ranking::new(sample.threads);
        let weighed = batch.map(|rows| {
            ranking.load(rows, scores, |row| metric.worth(gain, targets.labels()[row]))?;
            let mut value = empty;
            if ranking.items.iter().any(|item| item.worth > 0.0) {
                value = measure(&mut ranking, top.unwrap_or(usize::MAX).min(rows.len()))?;
            }
            let weight = targets.weight(rows[0] as usize);
            Ok([weight * value, weight])
        });
        Ok(ExactSum::over(&weighed.collect::<Result<Vec<_>>>()?, |&terms| terms))
    })?;
    let sums = [0, 1].map(|at| parts.iter().map(|part| part[at]).sum());
    let totals = targets.totals_of(sums.to_vec())?;
    Ok(totals[0] / totals[1])
}

/// Rows with one score.
#[derive(Clone, Copy)]
struct Tie {
    first_place: usize,
    count: f64,
    worth: f64,
    worth_before: f64,
}

/// Σ term(place, its discount, the tie that covers it) over the first `top` places.
fn sum_places(
    ranking: &mut Ranking,
    top: usize,
    term: impl Fn(usize, f64, Tie) -> f64,
) -> Result<f64> {
    ranking.keep_first(top)?;
    ranking.sort()?;
    let (mut first_place, mut worth_before, mut total) = (0, 0.0, 0.0);
    for items in ranking.items.chunk_by(|a, b| a.score == b.score) {
        let worth: f64 = items.iter().map(|item| item.worth).sum();
        let tie = Tie { first_place, count: items.len() as f64, worth, worth_before };
        let end = top.min(first_place + items.len());
        total +=
            (first_place..end).map(|place| term(place, ranking.discounts[place], tie)).sum::<f64>();
        if end == top {
            break;
        }
        (first_place, worth_before) = (end, worth_before + worth);
    }
    Ok(total)
}

pub fn ndcg(ranking: &mut Ranking, top: usize) -> Result<f64> {
    let ideal = ranking.ideal_gain(top)?;
    Ok(sum_places(ranking, top, |_, discount, tie| tie.worth / tie.count * discount)? / ideal)
}

pub fn average_precision(ranking: &mut Ranking, top: usize) -> Result<f64> {
    let n_relevant: f64 = ranking.items.iter().map(|item| item.worth).sum();
    let total = sum_places(ranking, top, |place, _, tie| {
        // Given a relevant row here, each earlier place of the tie has one with this chance.
        let chance = (tie.worth - 1.0) / (tie.count - 1.0).max(1.0);
        let hits = tie.worth_before + 1.0 + (place - tie.first_place) as f64 * chance;
        tie.worth / tie.count * hits / (place + 1) as f64
    })?;
    Ok(total / n_relevant.min(top as f64))
}

pub fn precision(ranking: &mut Ranking, top: usize) -> Result<f64> {
    Ok(sum_places(ranking, top, |_, _, tie| tie.worth / tie.count)? / top as f64)
}
