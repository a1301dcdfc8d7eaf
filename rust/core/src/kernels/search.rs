//! Many binary searches at once. A value's *rank* is the number of cuts that are at most it, and so
//! NaN has rank 0.

use super::vectorized;

const LANES: usize = 8;
/// A [`Ranking`] has up to so many buckets for each cut, and a fourth as many beyond [`MANY_CUTS`].
const BUCKETS_PER_CUT: usize = 16;
const MANY_CUTS: usize = 256;

/// Calls `found(i, rank)` with the rank of `values[i]` among rising `cuts`.
#[inline(always)]
pub fn ranks(cuts: &[f64], values: &[f64], found: impl FnMut(usize, usize)) {
    // SAFETY: each search covers the ranks from 0 to `cuts.len()`.
    unsafe { search_all(cuts, values, |_| 0, cuts.len() + 1, found) }
}

/// `partition_point`, in time that follows the answer rather than the length.
pub fn gallop<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    let mut end = 1;
    while end < items.len() && is_before(&items[end - 1]) {
        end *= 2;
    }
    end / 2 + items[end / 2..end.min(items.len())].partition_point(is_before)
}

/// Rising cuts, with a table that spares a search all but its last steps.
pub struct Ranking {
    cuts: Vec<f64>,
    buckets: Buckets,
    /// The values in a bucket have ranks in `start..start + span`, and that is within the cuts.
    starts: Vec<u32>,
    span: usize,
}

impl Ranking {
    pub fn new(cuts: Vec<f64>) -> Self {
        let buckets = Buckets::new(&cuts);
        let mut starts = vec![0u32; buckets.last as usize + 1];
        cuts.iter().for_each(|&cut| starts[buckets.of(cut) as usize] += 1);
        let fullest = starts.iter().copied().max().unwrap_or(0);
        let (mut below, latest) = (0, cuts.len() as u32 - fullest);
        for start in &mut starts {
            (*start, below) = (below.min(latest), below + *start);
        }
        Self { cuts, buckets, starts, span: fullest as usize + 1 }
    }

    pub fn cuts(&self) -> &[f64] {
        &self.cuts
    }

    /// [`ranks`] among these cuts, for up to `N` values.
    #[inline(always)]
    pub fn ranks<const N: usize>(
        &self,
        values: &[impl Copy + Into<f64>],
        found: impl FnMut(usize, usize),
    ) {
        let (wide, buckets) = (&mut [0.0; N][..values.len()], &mut [0; N][..values.len()]);
        let starts = &self.starts[..];
        vectorized!({
            // Read through a pointer, its fields would be gathered for every vector.
            let own = self.buckets;
            for ((wide, bucket), &value) in wide.iter_mut().zip(&mut *buckets).zip(values) {
                (*wide, *bucket) = (value.into(), own.of(value.into()));
            }
        });
        // SAFETY: no bucket is past the last, and `new` kept each start a span from the end.
        unsafe {
            let start = |index: usize| *starts.get_unchecked(buckets[index] as usize) as usize;
            match self.span {
                // The usual case, as straight code.
                2 => search_all(&self.cuts, wide, start, 2, found),
                span => search_all(&self.cuts, wide, start, span, found),
            }
        }
    }
}

/// Intervals that are even near the median cut, and widen in proportion to the distance beyond the
/// quartiles. How well they fit the cuts changes only the speed.
#[derive(Clone, Copy)]
struct Buckets {
    median: f64,
    spread: f32,
    shift: u32,
    lowest: i32,
    last: i32,
}

impl Buckets {
    fn new(cuts: &[f64]) -> Self {
        let quartile = |quarters: usize| {
            let cut = cuts.get(cuts.len().saturating_sub(1) * quarters / 4);
            cut.map_or(0.0, |cut| cut.clamp(f64::MIN, f64::MAX))
        };
        let (median, spread) = (quartile(2), (quartile(3) - quartile(1)) as f32 / 2.0);
        let mut buckets =
            Self { median, spread: spread.min(f32::MAX), shift: 0, lowest: 0, last: i32::MAX };
        // Infinite cuts share the outer buckets.
        let mut finite = cuts.iter().filter(|cut| cut.is_finite()).map(|&cut| buckets.place(cut));
        let low = finite.next().unwrap_or(0);
        let high = finite.next_back().unwrap_or(low);
        let most = BUCKETS_PER_CUT * cuts.len().clamp(1, MANY_CUTS).max(cuts.len() / 4);
        let width = high.abs_diff(low) as usize / most;
        buckets.shift = (usize::BITS - width.leading_zeros()).max(1);
        buckets.lowest = (low >> buckets.shift) - 1;
        buckets.last = (high >> buckets.shift) + 1 - buckets.lowest;
        buckets
    }

    /// Never falls as the value rises. A float's bits serve as its logarithm.
    #[inline(always)]
    fn place(&self, value: f64) -> i32 {
        let offset = (value - self.median) as f32;
        let size = ((offset.abs() + self.spread).to_bits() as i32)
            .wrapping_sub(self.spread.to_bits() as i32);
        if offset >= 0.0 { size } else { size.wrapping_neg() }
    }

    /// From 0 to `last`. NaN is in bucket 0.
    #[inline(always)]
    fn of(&self, value: f64) -> i32 {
        let bucket = (self.place(value) >> self.shift).wrapping_sub(self.lowest);
        let bucket = bucket.max(0).min(self.last);
        if value.is_nan() { 0 } else { bucket }
    }
}

/// Looks for the rank of `values[i]` among the `span` ranks from `start(i)` on.
///
/// # Safety
/// `start(i) + span` must be at most `cuts.len() + 1`.
#[inline(always)]
unsafe fn search_all(
    cuts: &[f64],
    values: &[f64],
    start: impl Fn(usize) -> usize,
    span: usize,
    mut found: impl FnMut(usize, usize),
) {
    let (batches, rest) = values.as_chunks::<LANES>();
    for (index, batch) in batches.iter().enumerate() {
        let starts = std::array::from_fn(|lane| start(index * LANES + lane));
        // SAFETY: as the caller promised.
        for (lane, rank) in unsafe { search(cuts, batch, starts, span) }.into_iter().enumerate() {
            found(index * LANES + lane, rank);
        }
    }
    for (index, &value) in (batches.len() * LANES..).zip(rest) {
        // SAFETY: as the caller promised.
        found(index, unsafe { search(cuts, &[value], [start(index)], span) }[0]);
    }
}

/// The searches advance in step and without branches, so that their loads overlap.
///
/// # Safety
/// Each `low + span` must be at most `cuts.len() + 1`.
#[inline(always)]
unsafe fn search<const N: usize>(
    cuts: &[f64],
    values: &[f64; N],
    mut low: [usize; N],
    mut span: usize,
) -> [usize; N] {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn number() -> impl Strategy<Value = f64> {
        let edges = [f64::NEG_INFINITY, f64::MIN, -0.0, 0.0, 5e-324, f64::MAX, f64::INFINITY];
        prop_oneof![-3.0..3.0, any::<f64>(), proptest::sample::select(edges.to_vec())]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn ranks_count_the_cuts(
            pool in proptest::collection::vec(number(), 0..300),
            scale in proptest::sample::select(vec![1.0, 0.0, 1e-300, 1e300]),
            count in prop_oneof![0..4usize, 0..300usize],
        ) {
            let mut cuts: Vec<f64> = pool.iter().take(count).map(|cut| cut * scale).collect();
            cuts.retain(|cut| !cut.is_nan());
            cuts.sort_by(f64::total_cmp);
            cuts.dedup();
            let ranking = Ranking::new(cuts.clone());
            for &at in cuts.iter().chain(&pool) {
                let near = [at, at.next_down(), at.next_up(), -at, f64::NAN, -f64::NAN];
                let values: [f64; 11] = std::array::from_fn(|index| near[index % near.len()]);
                let expected = values.map(|value| cuts.iter().filter(|&&cut| cut <= value).count());
                let (mut plain, mut guided) = ([usize::MAX; 11], [usize::MAX; 11]);
                ranks(&cuts, &values, |index, rank| plain[index] = rank);
                ranking.ranks::<16>(&values, |index, rank| guided[index] = rank);
                prop_assert_eq!((plain, guided), (expected, expected));
            }
        }
    }
}
