//! The constants with the least robust loss, for groups of weighted values.
//!
//! A team's members each hold a part of every group. Weights are whole numbers, so that a result
//! depends only on which values a group has.

use crate::data::Targets;
use crate::error::Result;
use crate::kernels::ExactSum;
use crate::kernels::keys::{from_sort_key, sort_key};
use crate::memory::tabulate;
use crate::team::Team;
use crate::threads::Threads;

/// Weights that balance to within this share of their total are equal but for rounding.
const BALANCED: f64 = 1e-11;
const MAX_HUBER_STEPS: usize = 100;
const TASK_PAIRS: usize = 65_536;

/// A value's sort key, and its weight.
type Pair = (u64, i64);

/// Which constant is best for a loss of value − constant.
#[derive(Clone, Copy)]
pub enum Centre {
    /// The value with this share of the weight below it. Where that share falls exactly between
    /// two values, their midpoint.
    Quantile(f64),
    /// The root of Σ w clamp(value − c, ±delta).
    Huber { delta: f64 },
}

/// The values of some rows that count, with their weights.
pub struct Values(Vec<Pair>);

impl Values {
    pub fn new(
        targets: &Targets,
        rows: &[u32],
        value: impl Fn(usize) -> f64 + Sync,
        threads: &Threads,
    ) -> Result<Self> {
        let pair = pairing(targets, value);
        tabulate(rows.len(), threads, |at| pair(rows[at] as usize)).map(Self)
    }

    pub fn of_all(
        targets: &Targets,
        value: impl Fn(usize) -> f64 + Sync,
        threads: &Threads,
    ) -> Result<Self> {
        targets.map_counted(threads, pairing(targets, value)).map(Self)
    }
}

fn pairing(targets: &Targets, value: impl Fn(usize) -> f64) -> impl Fn(usize) -> Pair {
    let whole = targets.weight_totals().to_whole();
    move |row| (sort_key(value(row)), whole(targets.weight(row)))
}

impl Centre {
    pub const MEDIAN: Self = Self::Quantile(0.5);

    /// The centre of each group, of which some member must hold a value.
    pub fn of_each(
        self,
        mut groups: Vec<Values>,
        targets: &Targets,
        threads: &Threads,
    ) -> Result<Vec<f64>> {
        match self {
            Self::Quantile(share) => quantiles(&mut groups, share, targets.team(), threads),
            Self::Huber { delta } => {
                let medians = quantiles(&mut groups, 0.5, targets.team(), threads)?;
                huber(&groups, medians, delta, targets, threads)
            }
        }
    }
}

fn weight_of(pairs: &[Pair]) -> i64 {
    pairs.iter().map(|pair| pair.1).sum()
}

fn quantiles(
    groups: &mut [Values],
    share: f64,
    team: &Team,
    threads: &Threads,
) -> Result<Vec<f64>> {
    let mut totals = threads.map(&*groups, |group| weight_of(&group.0))?;
    team.sum(&mut totals)?;
    let part = |total: i64, share: f64| ((share * total as f64) as i64).min(total).max(1);
    let wanted = totals.iter().map(|&total| part(total, share - BALANCED));
    let keys = match team.is_alone() {
        true => threads.try_map(groups.iter_mut().zip(wanted), |(group, wanted)| {
            select(&mut group.0, wanted, threads)
        })?,
        false => select_by_digits(groups, wanted.collect(), team, threads)?,
    };
    // The weight up to and including each key, and the next key.
    let mut around = threads.map(groups.iter().zip(&keys), |(group, &key)| {
        group.0.iter().fold([0, u64::MAX], |[through, next], &(other, weight)| {
            let is_later = other > key;
            let later = if is_later { other } else { u64::MAX };
            [through + u64::from(!is_later) * weight as u64, next.min(later)]
        })
    })?;
    team.merge(&mut around, |a, b| [a[0] + b[0], a[1].min(b[1])])?;
    let quantile = |((key, [through, next]), total): ((u64, [u64; 2]), i64)| {
        let is_between = next != u64::MAX && through as i64 <= part(total, share + BALANCED);
        from_sort_key(key).midpoint(from_sort_key(if is_between { next } else { key }))
    };
    Ok(keys.into_iter().zip(around).zip(totals).map(quantile).collect())
}

/// The least key that has the `wanted` weight at or below it.
fn select(mut pairs: &mut [Pair], mut wanted: i64, threads: &Threads) -> Result<u64> {
    let (mut weight, mut interpolates) = (weight_of(pairs), true);
    loop {
        // Interpolation is right first time for equal weights, and halving bounds the work.
        let position = if interpolates { wanted as f64 / weight as f64 } else { 0.5 };
        let guess = ((position * pairs.len() as f64) as usize).min(pairs.len() - 1);
        interpolates = !interpolates;
        threads.select_by_key(pairs, guess, |pair| pair.0)?;
        let (below, rest) = pairs.split_at_mut(guess);
        let (pivot, above) = (rest[0], &mut rest[1..]);
        let before = weight_of(below);
        let through = before + pivot.1;
        if before >= wanted {
            (pairs, weight) = (below, before);
        } else if through < wanted {
            (pairs, weight, wanted) = (above, weight - through, wanted - through);
        } else {
            return Ok(pivot.0);
        }
    }
}

/// [`select`] for values that stay on their workers: a histogram settles each byte of the keys.
fn select_by_digits(
    groups: &[Values],
    mut wanted: Vec<i64>,
    team: &Team,
    threads: &Threads,
) -> Result<Vec<u64>> {
    let mut keys = vec![0; groups.len()];
    let mut candidates: Vec<Vec<Pair>> = groups.iter().map(|group| group.0.clone()).collect();
    for shift in (0..u64::BITS).step_by(8).rev() {
        let mut histograms = threads.map(candidates.iter_mut().zip(&keys), |(pairs, key)| {
            pairs.retain(|pair| (pair.0 ^ key) >> shift < 256);
            let mut weights = [0; 256];
            pairs.iter().for_each(|pair| weights[usize::from((pair.0 >> shift) as u8)] += pair.1);
            weights
        })?;
        team.sum(histograms.as_flattened_mut())?;
        for ((key, wanted), weights) in keys.iter_mut().zip(&mut wanted).zip(histograms) {
            for weight in weights {
                if weight >= *wanted {
                    break;
                }
                (*key, *wanted) = (*key + (1 << shift), *wanted - weight);
            }
        }
    }
    Ok(keys)
}

/// A root is within `delta` of the median. The sum is linear between kinks, so Newton's method
/// ends once a step crosses none.
fn huber(
    groups: &[Values],
    medians: Vec<f64>,
    delta: f64,
    targets: &Targets,
    threads: &Threads,
) -> Result<Vec<f64>> {
    const WEIGHT_UNIT: f64 = 1.0 / (1u64 << 61) as f64;
    let mut brackets = vec![[-delta, 0.0, delta]; groups.len()];
    let mut open: Vec<usize> = (0..groups.len()).collect();
    for _ in 0..MAX_HUBER_STEPS {
        let sums = threads.try_map(&open, |&at| {
            let terms = |&(key, weight): &Pair| {
                let residual = (from_sort_key(key) - medians[at]) - brackets[at][1];
                let weight = weight as f64 * WEIGHT_UNIT;
                let pull = weight * residual.max(-delta).min(delta);
                [pull, pull.abs(), f64::from(residual.abs() <= delta) * weight]
            };
            let tasks = groups[at].0.chunks(TASK_PAIRS);
            let parts = threads.map(tasks, |pairs| ExactSum::over(pairs, terms))?;
            Ok([0, 1, 2].map(|term| parts.iter().map(|part| part[term]).sum()))
        })?;
        let totals = targets.totals_of(sums.into_flattened())?;
        let mut totals = totals.as_chunks().0.iter();
        open.retain(|&at| {
            let &[pull, size, inside] = totals.next().expect("each open group has its sums");
            let [low, offset, high] = &mut brackets[at];
            let is_open = pull.abs() > BALANCED * size;
            if is_open {
                *(if pull > 0.0 { &mut *low } else { &mut *high }) = *offset;
                let newton = *offset + pull / inside;
                *offset =
                    if *low < newton && newton < *high { newton } else { low.midpoint(*high) };
            }
            is_open
        });
        if open.is_empty() {
            break;
        }
    }
    Ok(medians.into_iter().zip(brackets).map(|(median, [_, offset, _])| median + offset).collect())
}
