//! Large buffers, made in a way that an interrupt can stop.

use crate::error::Result;
use crate::kernels::assemble::assemble;
use crate::threads::Threads;

const AT_ONCE: usize = 1 << 20;
const TASK_ITEMS: usize = 32_768;

/// Touching gigabytes for the first time can take seconds. An interrupt gets in here, where it
/// would not in a later task that strides over all of them, as one over thousands of classes does.
pub fn zeros<T: Clone + Default + Send>(len: usize, threads: &Threads) -> Result<Vec<T>> {
    threads.only_if(len > AT_ONCE).run(|| {
        let mut zeros = Vec::with_capacity(len);
        while zeros.len() < len {
            threads.check()?;
            zeros.resize(len.min(zeros.len() + AT_ONCE), T::default());
        }
        Ok(zeros)
    })
}

/// A copy, made in parallel.
pub fn copy<T: Copy + Send + Sync>(items: &[T], threads: &Threads) -> Result<Vec<T>> {
    assemble(items.chunks(TASK_ITEMS).map(|part| part.iter().copied()).collect(), threads)
}
