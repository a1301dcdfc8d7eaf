//! The rows of a finished tree's leaves.

use std::ops::Range;

use super::Rows;
use crate::data::blocks;
use crate::kernels::lookup::add_picked;
use crate::kernels::partition::WORD;
use crate::kernels::prefetch;

const BLOCK_ROWS: usize = 16_384;

/// Each leaf's node and its rows, in the order of the nodes.
#[derive(Default)]
pub struct Leaves(pub(super) Vec<(usize, Rows)>);

impl Leaves {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, &Rows)> {
        self.0.iter().map(|(node, rows)| (*node, rows))
    }
}

/// Adds to `scores`, which start at row `first`, the value that each row's leaf is listed with.
pub fn add_values(leaves: &[(f64, &Rows)], scores: &mut [f64], first: usize) {
    let mut values: Vec<f64> = leaves.iter().map(|leaf| leaf.0).collect();
    in_row_order(leaves, first..first + scores.len(), &mut values, |rows, notes, values| {
        add_picked(&mut scores[rows.start - first..rows.end - first], notes, values);
    });
}

/// Each leaf's rounded sum of `term(row)` over those of its rows in `rows`, and of the terms' sizes.
pub fn sum_by_leaf<T>(
    leaves: &[(T, &Rows)],
    rows: Range<usize>,
    term: impl Fn(usize) -> f64,
) -> Vec<[f64; 2]> {
    let mut sums = vec![[0.0; 2]; leaves.len()];
    in_row_order(leaves, rows, &mut sums, |rows, notes, sums| {
        for (term, &note) in rows.map(&term).zip(notes) {
            let [total, size] = sums[note as usize];
            sums[note as usize] = [total + term, size + term.abs()];
        }
    });
    sums
}

/// Calls `visit(block, notes, table)` on blocks of `rows`. A row's note is the place in the table
/// of its leaf's cell, or of a blank one. `rows` must start at a multiple of [`WORD`].
///
/// Scattered notes fit the nearest cache, where scattered scores or derivatives would not.
fn in_row_order<T, C: Copy + Default>(
    leaves: &[(T, &Rows)],
    rows: Range<usize>,
    cells: &mut [C],
    mut visit: impl FnMut(Range<usize>, &[u16], &mut [C]),
) {
    const MOST_LEAVES: usize = u16::MAX as usize;
    for (leaves, cells) in leaves.chunks(MOST_LEAVES).zip(cells.chunks_mut(MOST_LEAVES)) {
        let mut table = [&[C::default()], &*cells].concat();
        table.resize(table.len().next_power_of_two(), C::default());
        let (mut masks, mut lists, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for ((_, own), number) in leaves.iter().zip(1..=u16::MAX) {
            match own {
                Rows::Masked(mask) => masks.push((mask, number)),
                Rows::Listed(own) => {
                    let n_before = own.partition_point(|&row| (row as usize) < rows.start);
                    lists.push((&own[n_before..], number));
                }
            }
        }
        for block in blocks(rows.len(), BLOCK_ROWS.max(16 * leaves.len()).next_multiple_of(WORD)) {
            let start = rows.start + block.start;
            notes.clear();
            notes.resize(block.len().next_multiple_of(WORD), 0);
            masks.iter().for_each(|&(mask, number)| mask.note(start, &mut notes, number));
            let notes = &mut notes[..block.len()];
            for (unread, number) in &mut lists {
                let note =
                    |&row: &u32| notes.get_mut(row as usize - start).map(|note| *note = *number);
                *unread = &unread[unread.iter().map_while(note).count()..];
                prefetch(unread, 16);
            }
            visit(start..start + block.len(), notes, &mut table);
        }
        cells.copy_from_slice(&table[1..=cells.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_meets_its_leaf_however_many_leaves_there_are() {
        for n_leaves in [1, 7, 70_000] {
            let rows: Vec<Vec<u32>> = (0..n_leaves)
                .map(|leaf| (leaf..150_000).step_by(n_leaves as usize).collect())
                .collect();
            let listed: Vec<_> = rows.iter().cloned().map(Rows::Listed).collect();
            let leaves: Vec<_> = (0..).map(f64::from).zip(&listed).collect();
            let mut scores = vec![0.5; 100_000];
            add_values(&leaves, &mut scores, 1280);
            assert!((1280..101_280).map(|row| 0.5 + f64::from(row % n_leaves)).eq(scores));
            let sums = sum_by_leaf(&leaves, 64..140_000, |row| -(row as f64));
            for (own, sums) in rows.iter().zip(sums) {
                let within = own.iter().filter(|row| (64..140_000).contains(*row));
                let size: f64 = within.copied().map(f64::from).sum();
                assert_eq!(sums, [-size, size]);
            }
        }
    }
}
