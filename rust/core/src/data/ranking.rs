//! The exact method's bins: each value's rank among its column's distinct values.

use super::binned::{Code, Codes, Missing, Scale, with_codes};
use crate::kernels::keys::{from_sort_key, sort_key};

/// Ranks `values`. The scale also covers `absent`, the value of any rows that are not stored.
pub fn rank(values: &[f64], absent: Option<f64>) -> (Scale, Missing, Codes) {
    let all = values.iter().chain(&absent);
    let present = all.zip(0u32..).filter(|(value, _)| !value.is_nan());
    let mut sorted: Vec<(u64, u32)> = present.map(|(&value, at)| (sort_key(value), at)).collect();
    sorted.sort_unstable_by_key(|&(key, _)| key);

    let runs = || sorted.chunk_by(|a, b| a.0 == b.0);
    let mut distinct = Vec::with_capacity(runs().count());
    distinct.extend(runs().map(|run| from_sort_key(run[0].0)));
    let scale = Scale::Values(distinct);
    let complete = sorted.len() == values.len() + usize::from(absent.is_some());
    let missing = if complete { Missing::None } else { Missing::Some };
    let mut codes = Codes::zeroed(values.len(), missing.n_codes(&scale));
    with_codes!(&mut codes, codes => {
        codes.fill(Code::new(scale.n_bins()));
        for (rank, run) in runs().enumerate() {
            for &(_, at) in run {
                if let Some(code) = codes.get_mut(at as usize) {
                    *code = Code::new(rank);
                }
            }
        }
    });
    (scale, missing, codes)
}
