//! Many look-ups in one table, with one check of their bounds.

/// Some entries of a table, by position.
#[derive(Clone, Copy)]
pub struct Picks<'a, T> {
    table: &'a [T],
    stride: usize,
    positions: &'a [u32],
}

impl<'a, T: Copy> Picks<'a, T> {
    #[inline(always)]
    pub fn new(table: &'a [T], positions: &'a [u32]) -> Self {
        Self::strided(table, 1, positions)
    }

    /// From a table whose entries lie `stride` apart.
    #[inline(always)]
    pub fn strided(table: &'a [T], stride: usize, positions: &'a [u32]) -> Self {
        assert!(all_below(positions, table.len().div_ceil(stride)));
        Self { table, stride, positions }
    }

    #[inline(always)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = T> {
        // SAFETY: `strided` checked every position against the table.
        self.positions
            .iter()
            .map(move |&at| unsafe { *self.table.get_unchecked(at as usize * self.stride) })
    }

    /// The entries `N` at a time, and the rest.
    #[inline(always)]
    pub fn as_chunks<const N: usize>(self) -> (impl Iterator<Item = [T; N]>, Self) {
        let (blocks, rest) = self.positions.as_chunks::<N>();
        // SAFETY: as in `iter`.
        let pick = move |at: u32| unsafe { *self.table.get_unchecked(at as usize * self.stride) };
        (blocks.iter().map(move |block| block.map(pick)), Self { positions: rest, ..self })
    }

    /// Fills the front of `out`.
    #[inline(always)]
    pub fn copy_to(self, out: &mut [T]) {
        out.iter_mut().zip(self.iter()).for_each(|(out, picked)| *out = picked);
    }
}

#[inline(always)]
pub fn all_below(positions: &[u32], end: usize) -> bool {
    positions.is_empty()
        || (positions.iter().fold(0, |largest, &at| at.max(largest)) as usize) < end
}
