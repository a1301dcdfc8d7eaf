//! Areas under the ROC and precision-recall curves.

use bytemuck::Pod;

use super::sample::Sample;
use crate::data::blocks;
use crate::error::{Result, ensure};
use crate::kernels::keys::sort_key;
use crate::kernels::math::ln_1p;
use crate::objective::Domain;

/// Every member of a team sorts every row's prediction, which is refused past this many.
const MAX_SHARED_ROWS: usize = 50_000_000;
/// So many rows are read between checks for an interrupt.
const BLOCK_ROWS: usize = 65_536;

#[derive(Clone, Copy)]
pub enum Area {
    Roc,
    /// Each rise in recall times the precision after it.
    PrecisionSteps,
    /// The integral of precision, with tied rows admitted gradually.
    PrecisionCurve,
}

/// A row's place in falling order of prediction, and its weight. Ties are in the order of their
/// weights, which fixes the rounding of their sum.
trait Entry: Pod + Ord + Send {
    fn new(key: u64, weight: f64) -> Self;
    fn key(self) -> u64;
    fn weight(self) -> f64;
}

/// Where all weights are 1, bare keys sort faster.
impl Entry for u64 {
    fn new(key: u64, _weight: f64) -> Self {
        key
    }
    fn key(self) -> u64 {
        self
    }
    fn weight(self) -> f64 {
        1.0
    }
}

impl Entry for [u64; 2] {
    fn new(key: u64, weight: f64) -> Self {
        [key, weight.to_bits()]
    }
    fn key(self) -> u64 {
        self[0]
    }
    fn weight(self) -> f64 {
        f64::from_bits(self[1])
    }
}

/// The mean area over label columns, or over classes, each against the rest. Those that lack
/// positive or negative rows have no curve, and are left out.
pub fn mean_area(sample: &Sample, area: Area, by_prevalence: bool) -> Result<f64> {
    let (targets, has_classes) = (sample.targets, sample.has_classes());
    if has_classes {
        sample.check_classes()?;
    } else {
        sample.check_pairing()?;
        Domain::Share.check_labels("its", targets)?;
    }
    sample.check_predictions(Domain::Finite)?;
    if targets.weight_totals().n_counted > MAX_SHARED_ROWS {
        targets.require_whole(&format!("it sorts over {MAX_SHARED_ROWS} predictions"))?;
    }
    let is_whole = targets.team().all(has_classes || Domain::Binary.holds_all(targets.labels()))?;
    // Two classes are one binary problem, whose positive class is 1.
    let first = usize::from(has_classes && sample.n_outputs() == 2);
    let curves =
        targets.team().ordered(sample.threads).try_map(first..sample.n_outputs(), |output| {
            let labels = targets.column(if has_classes { 0 } else { output });
            let share = |row: usize| match has_classes {
                true => f64::from(labels[row] == output as f64),
                false => labels[row],
            };
            match is_whole && targets.weights().is_none() {
                true => curve::<u64>(&sample.narrowed(output), area, share),
                false => curve::<[u64; 2]>(&sample.narrowed(output), area, share),
            }
        })?;
    ensure!(curves.iter().any(Option::is_some), "it needs two classes, but y has only one");
    let weighed = |(area, positives): (f64, f64)| match by_prevalence {
        true => (area * positives, positives),
        false => (area, 1.0),
    };
    let (totals, weights): (Vec<_>, Vec<_>) = curves.into_iter().flatten().map(weighed).unzip();
    Ok(totals.iter().sum::<f64>() / weights.iter().sum::<f64>())
}

/// The area and the weight of the positives, where `share(row)` of each row is positive.
fn curve<E: Entry>(
    sample: &Sample,
    area: Area,
    share: impl Fn(usize) -> f64 + Sync,
) -> Result<Option<(f64, f64)>> {
    let (predictions, threads) = (sample.output(0), sample.threads);
    let unit = sample.targets.weight_totals().normaliser();
    let mut sides = threads.try_map([true, false], |is_positive| {
        let (mut entries, mut count) = (bytemuck::zeroed_vec(predictions.len()), 0);
        for rows in blocks(predictions.len(), BLOCK_ROWS) {
            threads.check()?;
            for row in rows {
                let share = if is_positive { share(row) } else { 1.0 - share(row) };
                let weight = share * (unit * sample.targets.weight(row));
                entries[count] = E::new(!sort_key(predictions[row]), weight);
                count += usize::from(weight > 0.0);
            }
        }
        entries.truncate(count);
        threads.sort_by_key(&mut entries, |&entry| entry)?;
        Ok(entries)
    })?;
    let team = sample.targets.team();
    for entries in sides.iter_mut().filter(|_| !team.is_alone()) {
        *entries = team.gather(entries)?.concat();
        entries.sort(); // A stable sort merges the members' runs.
    }
    let (positives, mut negatives) = (&sides[0], sides[1].iter().peekable());
    if sides.iter().any(Vec::is_empty) {
        return Ok(None);
    }
    let mut negatives_below = |limit: u64| {
        let next = || negatives.next_if(|entry| entry.key() < limit);
        std::iter::from_fn(next).map(|entry| entry.weight()).sum::<f64>()
    };
    let (mut hits, mut misses, mut total) = (0.0, 0.0, 0.0);
    for tied in positives.chunk_by(|a, b| a.key() == b.key()) {
        threads.check()?;
        misses += negatives_below(tied[0].key());
        let new_hits: f64 = tied.iter().map(|entry| entry.weight()).sum();
        let new_misses = negatives_below(tied[0].key() + 1);
        let (seen, new) = (hits + misses, new_hits + new_misses);
        total += match area {
            Area::Roc => new_hits * (misses + 0.5 * new_misses),
            Area::PrecisionCurve if seen > 0.0 => {
                let purity = new_hits / new;
                purity * (new_hits + (hits - purity * seen) * ln_1p(new / seen))
            }
            _ => new_hits * ((hits + new_hits) / (seen + new)),
        };
        (hits, misses) = (hits + new_hits, misses + new_misses);
    }
    let value = match area {
        Area::Roc => 1.0 - total / hits / (misses + negatives_below(u64::MAX)),
        _ => total / hits,
    };
    Ok(Some((value, hits)))
}
