//! Shares out numbered pieces of work among helpers that may come late, or not at all.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Each helper starts on a run of its own, whose data it tends to have in its cache from the last
/// job, and then helps with the others' runs.
pub struct Claims {
    /// Each run's next piece, and its end.
    runs: Vec<(AtomicUsize, usize)>,
}

impl Claims {
    pub fn new(n_pieces: usize, n_helpers: usize) -> Self {
        let start = |helper: usize| helper * n_pieces / n_helpers;
        let run = |helper| (AtomicUsize::new(start(helper)), start(helper + 1));
        Self { runs: (0..n_helpers).map(run).collect() }
    }

    /// The pieces that this helper gets. No other gets them.
    pub fn of(&self, helper: usize) -> impl Iterator<Item = usize> {
        let (before, from) = self.runs.split_at(helper);
        from.iter().chain(before).flat_map(|(next, end)| {
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(move |piece| piece < end)
        })
    }
}
