//! Many binary searches at once.

const LANES: usize = 8;

/// Calls `found(i, rank)` with the number of `cuts` that are at most `values[i]`. NaN has rank 0.
#[inline(always)]
pub fn ranks(cuts: &[f64], values: &[f64], mut found: impl FnMut(usize, usize)) {
    let (batches, rest) = values.as_chunks::<LANES>();
    for (index, batch) in batches.iter().enumerate() {
        for (lane, rank) in search(cuts, batch).into_iter().enumerate() {
            found(index * LANES + lane, rank);
        }
    }
    for (index, &value) in rest.iter().enumerate() {
        found(batches.len() * LANES + index, search(cuts, &[value])[0]);
    }
}

/// The searches advance in step and without branches, so that their loads overlap.
#[inline(always)]
fn search<const N: usize>(cuts: &[f64], values: &[f64; N]) -> [usize; N] {
    let mut low = [0; N];
    let mut span = cuts.len() + 1;
    while span > 1 {
        let half = span / 2;
        for (low, &value) in low.iter_mut().zip(values) {
            // SAFETY: `low + span <= cuts.len() + 1` throughout, and `1 <= half < span`.
            let cut = unsafe { *cuts.get_unchecked(*low + half - 1) };
            *low = std::hint::select_unpredictable(cut <= value, *low + half, *low);
        }
        span -= half;
    }
    low
}
