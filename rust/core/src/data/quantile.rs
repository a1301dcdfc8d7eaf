//! Weighted quantiles: where to cut a feature's values into bins.

use crate::kernels::vectorized;

/// Most stretches of so many values hold no edge of a bin, and are passed at once.
const STRETCH: usize = 32;

/// The threshold between neighbouring values: `below < threshold <= above`, midway if it can be.
pub fn threshold_between(below: f64, above: f64) -> f64 {
    let middle = below.midpoint(above);
    if middle > below { middle } else { above }
}

/// Groups sorted values with positive `weights` into at most `max_bins` bins, and returns the
/// index at which each bin but the first starts.
///
/// Values that fit get a bin each. Otherwise a bin holds one value, or less than twice
/// `total / max_bins`: that is the bound on the rank error.
pub fn bin_starts(weights: &[i64], max_bins: usize) -> Vec<usize> {
    if weights.len() <= max_bins {
        return (1..weights.len()).collect();
    }
    // A value counts for at most two shares. That is enough to give it a bin of its own, and
    // leaves the bins that it would swallow to the other values. Solve Σ min(w, 2 share) = bins × share.
    let mut share = vectorized!(weights.iter().sum::<i64>()) as f64 / max_bins as f64;
    let mut n_heavy = 0;
    loop {
        let (heavy, light) = vectorized!(part(weights, share));
        if heavy <= n_heavy || 2 * heavy >= max_bins {
            break;
        }
        n_heavy = heavy;
        share = light as f64 / (max_bins - 2 * heavy) as f64;
    }
    // A value belongs to the share in which its middle lies. The nudge keeps a middle that is
    // exactly on an edge, as with equal weights, on one side of it whatever the rounding.
    const NUDGE: f64 = 1e-7;
    let mut starts = Vec::with_capacity(max_bins);
    let (mut light, mut heavy, mut next_edge) = (0, 0.0, 0.0);
    vectorized!(for (first, weights) in (0..).step_by(STRETCH).zip(weights.chunks(STRETCH)) {
        let (n_heavy, added) = part(weights, share);
        if n_heavy == 0 && ((light + added) as f64 + heavy) < next_edge {
            light += added;
            continue;
        }
        for (index, &weight) in (first..).zip(weights) {
            let middle = light as f64 + heavy + (0.5 * weight as f64).min(share);
            if middle >= next_edge {
                if index > 0 && starts.len() + 1 < max_bins {
                    starts.push(index);
                }
                next_edge = ((middle / share + NUDGE).floor() + 1.0 - NUDGE) * share;
            }
            if is_heavy(weight, share) {
                heavy += 2.0 * share;
            } else {
                light += weight;
            }
        }
    });
    starts
}

#[inline(always)]
fn is_heavy(weight: i64, share: f64) -> bool {
    weight > (2.0 * share) as i64
}

/// The number of heavy weights, and the sum of the others.
#[inline(always)]
fn part(weights: &[i64], share: f64) -> (usize, i64) {
    weights.iter().fold((0, 0), |(heavy, light), &weight| match is_heavy(weight, share) {
        true => (heavy + 1, light),
        false => (heavy, light + weight),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::kernels::keys::{from_sort_key, sort_key};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

        #[test]
        fn bins_keep_the_rank_error_bound(
            weights in prop::collection::vec((1..100i64, 1..7u32).prop_map(|(w, p)| w.pow(p)), 1..600),
            max_bins in 1..80usize,
        ) {
            let edges = [vec![0], bin_starts(&weights, max_bins), vec![weights.len()]].concat();
            prop_assert!(edges.len() <= max_bins + 1);
            let bound = 2.0 * weights.iter().sum::<i64>() as f64 / max_bins as f64;
            for bin in edges.windows(2).map(|ends| &weights[ends[0]..ends[1]]) {
                prop_assert!(bin.len() == 1 || (bin.iter().sum::<i64>() as f64) < bound);
            }
        }

        #[test]
        fn thresholds_and_keys_separate_any_two_values(a in prop::num::f64::ANY, b in prop::num::f64::ANY) {
            for (below, above) in [(a, b), (a, a.next_up())] {
                if below < above {
                    let threshold = threshold_between(below, above);
                    prop_assert!(below < threshold && threshold <= above);
                    prop_assert!(sort_key(below) < sort_key(above));
                    prop_assert_eq!(from_sort_key(sort_key(below)), below);
                }
            }
        }
    }

    #[test]
    fn a_common_value_leaves_the_other_bins_to_the_rest() {
        let weights = [vec![1_000_000], vec![1; 1000]].concat();
        let starts = bin_starts(&weights, 100);
        assert_eq!((starts[0], starts.len()), (1, 98));
    }
}
