//! Fills a new vector in parallel, without first clearing it on one thread.

use crate::error::Result;
use crate::threads::Threads;

/// Fewer items than this are not worth another thread's waking.
const FEW_ITEMS: usize = 65_536;

/// The items of all the `parts`, in order.
pub fn assemble<T: Copy + Send>(
    parts: Vec<impl ExactSizeIterator<Item = T> + Send>,
    threads: &Threads,
) -> Result<Vec<T>> {
    let length = parts.iter().map(ExactSizeIterator::len).sum();
    let mut items = Vec::with_capacity(length);
    let mut rest = &mut items.spare_capacity_mut()[..length];
    let places =
        parts.into_iter().filter_map(|part| Some((rest.split_off_mut(..part.len())?, part)));
    let counts = threads.only_if(length >= FEW_ITEMS).map(places, |(place, part)| {
        place.iter_mut().zip(part).fold(0, |count, (cell, item)| {
            cell.write(item);
            count + 1
        })
    })?;
    assert_eq!(counts.iter().sum::<usize>(), length);
    // SAFETY: the places are apart, and as many cells were written as they hold in all.
    unsafe { items.set_len(length) };
    Ok(items)
}
