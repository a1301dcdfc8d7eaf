//! Sorting and selection that an interrupt can stop.
//!
//! A long list is split around pivots, as in quicksort, until the standard library can finish each
//! part in a few milliseconds. The splits do not depend on the threads.

use super::Threads;
use crate::data::blocks;
use crate::error::Result;
use crate::random::Key;

const BRIEF_ITEMS: usize = 1 << 17;
const PIVOT_SAMPLE: usize = 101;

impl Threads {
    /// [`slice::sort_unstable_by_key`], in parallel.
    pub(crate) fn sort_by_key<T: Send, K: Ord>(
        &self,
        items: &mut [T],
        key: impl Fn(&T) -> K + Sync + Copy,
    ) -> Result<()> {
        if items.len() <= BRIEF_ITEMS {
            items.sort_unstable_by_key(key);
            return Ok(());
        }
        self.drain(items, |items| {
            if items.len() <= BRIEF_ITEMS {
                items.sort_unstable_by_key(key);
            } else if !items.is_sorted_by_key(key) {
                let (low, high) = self.split(items, key)?;
                let (rest, above) = items.split_at_mut(high);
                return Ok(vec![&mut rest[..low], above]);
            }
            Ok(Vec::new())
        })
    }

    /// [`slice::select_nth_unstable_by_key`]
    pub(crate) fn select_by_key<T, K: Ord>(
        &self,
        mut items: &mut [T],
        mut nth: usize,
        key: impl Fn(&T) -> K + Copy,
    ) -> Result<()> {
        while items.len() > BRIEF_ITEMS {
            match self.split(items, key)? {
                (low, _) if nth < low => items = &mut items[..low],
                (_, high) if nth >= high => (items, nth) = (&mut items[high..], nth - high),
                _ => return Ok(()),
            }
        }
        items.select_nth_unstable_by_key(nth, key);
        Ok(())
    }

    /// Returns where the items below a pivot end, and where the unsorted others start. Any between
    /// the two equal the pivot.
    fn split<T, K: Ord>(&self, items: &mut [T], key: impl Fn(&T) -> K) -> Result<(usize, usize)> {
        let draw = |at| key(&items[Key::new(0).with(at).below(items.len())]);
        let mut sample: [K; PIVOT_SAMPLE] = std::array::from_fn(draw);
        let pivot = &*sample.select_nth_unstable(PIVOT_SAMPLE / 2).1;
        let low = self.move_forward(items, |item| key(item) < *pivot)?;
        if low >= items.len() / 4 {
            return Ok((low, low));
        }
        Ok((low, low + self.move_forward(&mut items[low..], |item| key(item) == *pivot)?))
    }

    /// Puts the chosen items first, without a branch, and counts them.
    fn move_forward<T>(&self, items: &mut [T], is_chosen: impl Fn(&T) -> bool) -> Result<usize> {
        let mut count = 0;
        for block in blocks(items.len(), BRIEF_ITEMS) {
            self.check()?;
            for at in block {
                let is_chosen = is_chosen(&items[at]);
                items.swap(count, at);
                count += usize::from(is_chosen);
            }
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lists_are_ordered_as_by_the_standard_library() {
        let (length, threads) = (3 * BRIEF_ITEMS, Threads::new(Some(2), usize::MAX).unwrap());
        let drawn = |count| move |at| Key::new(1).with(at).below(count);
        let mostly_tied = |at| if at % 10 == 0 { at } else { length / 2 };
        let shapes: [&dyn Fn(usize) -> usize; 5] =
            [&drawn(length), &drawn(2), &mostly_tied, &|at| length - at, &|_| 7];
        for shape in shapes {
            let items: Vec<usize> = (0..length).map(shape).collect();
            let (mut expected, mut found) = (items.clone(), items.clone());
            expected.sort_unstable();
            threads.sort_by_key(&mut found, |&item| item).unwrap();
            assert!(found == expected);
            for nth in [0, length / 2, length - 1] {
                found.copy_from_slice(&items);
                threads.select_by_key(&mut found, nth, |&item| item).unwrap();
                assert_eq!(found[..=nth].iter().max(), Some(&expected[nth]));
                assert_eq!(found[nth..].iter().min(), Some(&expected[nth]));
            }
        }
    }
}
