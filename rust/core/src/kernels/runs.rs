//! Sums of gradients over runs of equal slots in a sorted list.

use super::{Sums, prefetch};

const PREFETCH_ENTRIES: usize = 32;

/// One cell of a sorted column: which of its node's rows, and which bin of which feature.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(8))]
pub struct Entry {
    pub row: u32,
    pub slot: u32,
}

/// The occupied bins of one feature in one node, in rising order.
#[derive(Default)]
pub struct Runs {
    pub codes: Vec<u32>,
    pub sums: Vec<Sums>,
}

impl Runs {
    /// Replaces the runs with those of `entries`, whose code 0 is slot `offset`. Returns their total.
    pub fn collect(&mut self, entries: &[Entry], offset: u32, gradients: &[Sums]) -> Sums {
        self.codes.clear();
        self.sums.clear();
        let Some(first) = entries.first() else { return Sums::ZERO };
        self.codes.reserve(entries.len() + 1);
        self.sums.reserve(entries.len() + 1);
        let (codes, sums) = (self.codes.as_mut_ptr(), self.sums.as_mut_ptr());
        let (mut run, mut slot, mut total) = (0, first.slot, Sums::ZERO);
        for (index, entry) in entries.iter().enumerate() {
            if let Some(ahead) = entries.get(index + PREFETCH_ENTRIES) {
                prefetch(gradients, ahead.row as usize);
            }
            let starts_run = entry.slot != slot;
            let keep = i64::from(starts_run) - 1;
            total = Sums { g: total.g & keep, h: total.h & keep } + gradients[entry.row as usize];
            run += usize::from(starts_run);
            slot = entry.slot;
            // SAFETY: `run <= index`, and both vectors have room for every entry.
            unsafe {
                codes.add(run).write(slot - offset);
                sums.add(run).write(total);
            }
        }
        // SAFETY: `run` rose by at most 1 between writes, so `0..=run` are all written.
        unsafe {
            self.codes.set_len(run + 1);
            self.sums.set_len(run + 1);
        }
        super::vectorized!(Sums::of(&self.sums))
    }
}
