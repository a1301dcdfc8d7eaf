//! Large buffers, made in parallel and in a way that an interrupt can stop.

use crate::data::blocks;
use crate::error::Result;
use crate::kernels::assemble::assemble;
use crate::threads::Threads;

const TASK_ITEMS: usize = 32_768;

/// Touching gigabytes for the first time can take seconds. An interrupt gets in here, where it
/// would not in a later task that strides over all of them, as one over thousands of classes does.
pub fn zeros<T: Copy + Default + Send>(len: usize, threads: &Threads) -> Result<Vec<T>> {
    tabulate(len, threads, |_| T::default())
}

/// A copy, made in parallel.
pub fn copy<T: Copy + Send + Sync>(items: &[T], threads: &Threads) -> Result<Vec<T>> {
    assemble(items.chunks(TASK_ITEMS).map(|part| part.iter().copied()).collect(), threads)
}

/// `item(index)` for each index below `len`.
pub(crate) fn tabulate<T: Copy + Send>(
    len: usize,
    threads: &Threads,
    item: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>> {
    assemble(blocks(len, TASK_ITEMS).map(|part| part.map(&item)).collect(), threads)
}
