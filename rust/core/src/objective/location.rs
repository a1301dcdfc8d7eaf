//! The constants with the least robust loss, for (value, positive weight) pairs.

use super::pointwise::margin_of;
use crate::data::Targets;
use crate::kernels::keys::sort_key;

/// Weights that balance to within this share of their total are equal but for rounding.
const BALANCED: f64 = 1e-11;

/// Each counted row's label less its margin, with its weight.
pub fn residuals(
    targets: &Targets,
    label: impl Fn(usize) -> f64,
    margin: Option<&[f64]>,
) -> Vec<(f64, f64)> {
    let residual = |row| (label(row) - margin_of(margin, row), targets.weight(row));
    targets.counted_rows().map(residual).collect()
}

fn weight_of(pairs: &[(f64, f64)]) -> f64 {
    pairs.iter().map(|pair| pair.1).sum()
}

/// The value with a `share` of the weight below it, by selection. Where that share falls exactly
/// between two values, their midpoint.
pub fn quantile(pairs: &mut [(f64, f64)], share: f64) -> f64 {
    let total = weight_of(pairs);
    let slack = BALANCED * total;
    let (mut range, mut range_weight, mut wanted) = (0..pairs.len(), total, share * total);
    let mut interpolates = true;
    let (at, spare) = loop {
        let part = &mut pairs[range.clone()];
        // Interpolation is right first time for equal weights, and halving bounds the work.
        let position = if interpolates { (wanted - slack) / range_weight } else { 0.5 };
        let guess = ((position * part.len() as f64) as usize).min(part.len() - 1);
        interpolates = !interpolates;
        let (below, pivot, above) = part.select_nth_unstable_by_key(guess, |pair| sort_key(pair.0));
        let before = weight_of(below);
        let through = before + pivot.1;
        if before >= wanted - slack && !below.is_empty() {
            (range.end, range_weight) = (range.start + guess, before);
        } else if through < wanted - slack && !above.is_empty() {
            range.start += guess + 1;
            (range_weight, wanted) = (range_weight - through, wanted - through);
        } else {
            break (range.start + guess, through - wanted);
        }
    };
    let later = if spare <= slack { &pairs[at + 1..] } else { &[] };
    let next = later.iter().map(|pair| pair.0).reduce(f64::min);
    next.map_or(pairs[at].0, |next| next.midpoint(pairs[at].0))
}

/// The root of Σ w clamp(value − c, ±delta), which is within `delta` of the median.
///
/// The sum is linear between kinks, so Newton's method ends once a step crosses none.
pub fn huber(pairs: &mut [(f64, f64)], delta: f64) -> f64 {
    const MAX_STEPS: usize = 100;
    let median = quantile(pairs, 0.5);
    let (mut low, mut offset, mut high) = (-delta, 0.0, delta);
    for _ in 0..MAX_STEPS {
        let (mut pull, mut size, mut inside) = (0.0, 0.0, 0.0);
        for &(value, weight) in pairs.iter() {
            let residual = (value - median) - offset;
            let term = weight * residual.max(-delta).min(delta);
            pull += term;
            size += term.abs();
            inside += if residual.abs() <= delta { weight } else { 0.0 };
        }
        if pull.abs() <= BALANCED * size {
            break;
        }
        *(if pull > 0.0 { &mut low } else { &mut high }) = offset;
        let newton = offset + pull / inside;
        offset = if low < newton && newton < high { newton } else { low.midpoint(high) };
    }
    median + offset
}
