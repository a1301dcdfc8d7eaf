//! The rows that count, in the order of their queries or of their times.

use super::Targets;
use crate::error::Result;
use crate::kernels::keys::sort_key;
use crate::memory::tabulate;
use crate::threads::Threads;

/// The counted rows in the order of a key, and in the caller's order where keys are equal.
pub(crate) struct Order {
    rows: Vec<u32>,
    /// Where each run of equal keys starts, and where the last one ends.
    starts: Vec<u32>,
}

impl Order {
    pub fn new(
        targets: &Targets,
        key: impl Fn(usize) -> u64 + Sync,
        threads: &Threads,
    ) -> Result<Self> {
        let mut keyed = targets.map_counted(threads, |row| (key(row), row as u32))?;
        threads.sort_by_key(&mut keyed, |&(key, row)| u128::from(key) << 64 | u128::from(row))?;
        let (mut starts, mut end) = (vec![0], 0);
        for run in keyed.chunk_by(|a, b| a.0 == b.0) {
            threads.check()?;
            end += run.len() as u32;
            starts.push(end);
        }
        Ok(Self { rows: tabulate(keyed.len(), threads, |at| keyed[at].1)?, starts })
    }

    pub fn by_value(
        targets: &Targets,
        value: impl Fn(usize) -> f64 + Sync,
        threads: &Threads,
    ) -> Result<Self> {
        Self::new(targets, |row| sort_key(value(row)), threads)
    }

    /// The rows of each key.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        self.runs_from(&self.starts)
    }

    /// Some whole runs at a time, with about `n_rows` rows in all, to share among threads.
    pub fn batches(
        &self,
        n_rows: usize,
    ) -> impl Iterator<Item = impl Iterator<Item = &[u32]> + Send> {
        let mut rest = &self.starts[..];
        std::iter::from_fn(move || {
            let is_near = |&start: &u32| ((start - rest[0]) as usize) < n_rows;
            let count = rest.partition_point(is_near).min(rest.len() - 1);
            let batch = self.runs_from(&rest[..=count]);
            rest = &rest[count..];
            (count > 0).then_some(batch)
        })
    }

    fn runs_from<'a>(&'a self, starts: &'a [u32]) -> impl ExactSizeIterator<Item = &'a [u32]> {
        starts.windows(2).map(|ends| &self.rows[ends[0] as usize..ends[1] as usize])
    }

    /// For each of `n_rows` rows, the number of its run, from 1. It is 0 if the row does not count.
    pub fn places(&self, n_rows: usize, threads: &Threads) -> Result<Vec<u32>> {
        let mut places = vec![0; n_rows];
        for (rows, place) in self.runs().zip(1..) {
            threads.check()?;
            rows.iter().for_each(|&row| places[row as usize] = place);
        }
        Ok(places)
    }
}

/// The order by the size of the first label, which in survival data is a time.
pub(crate) struct Timeline {
    pub order: Order,
    /// See [`Order::places`].
    pub places: Vec<u32>,
}

impl Timeline {
    pub(super) fn new(targets: &Targets, threads: &Threads) -> Result<Self> {
        let order = Order::by_value(targets, |row| targets.labels()[row].abs(), threads)?;
        Ok(Self { places: order.places(targets.n_rows(), threads)?, order })
    }
}
