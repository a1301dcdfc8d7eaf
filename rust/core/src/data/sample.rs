//! The rows that quantiles are taken from. Neither batches nor a team change which they are.

use std::ops::Range;

use super::Targets;
use crate::error::Result;
use crate::threads::Threads;

/// Up to this many rows, quantiles are exact. Beyond it they come from a sample of about this size.
const SAMPLE_ROWS: usize = 100_000;
/// The largest weight is at most 2^40 in fixed point, so that a sample's sum fits in 63 bits.
const WEIGHT_BITS: i32 = 40;

/// No row of it has weight 0.
pub struct Sample<'a> {
    rows: Vec<u32>,
    targets: &'a Targets,
    /// The power of two that puts weights into fixed point, if there are weights.
    weight_exponent: Option<i32>,
}

impl<'a> Sample<'a> {
    pub fn new(targets: &'a Targets, threads: &Threads) -> Result<Self> {
        let exponent = WEIGHT_BITS - libm::frexp(targets.weight_totals().largest).1;
        Ok(Self {
            rows: targets.sampled_rows(SAMPLE_ROWS, threads)?,
            targets,
            weight_exponent: targets.weights().and(Some(exponent)),
        })
    }

    /// Whether it has every row that counts.
    pub fn is_whole(&self) -> bool {
        self.targets.weight_totals().n_counted <= SAMPLE_ROWS
    }

    /// Those of its rows that are among these.
    pub fn within(&self, rows: Range<usize>) -> &[u32] {
        let position = |end| self.rows.partition_point(|&row| (row as usize) < end);
        &self.rows[position(rows.start)..position(rows.end)]
    }

    #[inline]
    pub fn has_weight(&self, row: usize) -> bool {
        self.targets.weight(row) > 0.0
    }

    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        self.targets.is_sampled(row, SAMPLE_ROWS)
    }

    /// Whether every row weighs 1.
    pub fn is_plain(&self) -> bool {
        self.weight_exponent.is_none()
    }

    /// A row's weight in fixed point.
    #[inline]
    pub fn weight(&self, row: usize) -> i64 {
        self.weight_exponent
            .map_or(1, |exponent| (libm::ldexp(self.targets.weight(row), exponent) as i64).max(1))
    }
}
