//! Which rows are in which node.

use std::ops::Range;

use super::Gradients;
use super::split::{Rule, Split};
use crate::data::binned::{Code, Codes, Feature, with_codes};
use crate::data::blocks;
use crate::error::Result;
use crate::kernels::assemble::assemble;
use crate::kernels::gather::Picks;
use crate::kernels::partition::{Marks, Routes, TILE, mark};
use crate::kernels::prefetch;
use crate::threads::Threads;

const TASK_ROWS: usize = 32_768;
const BLOCK_ROWS: usize = 16_384;

/// Each leaf's node and its rising rows, in the order of the nodes.
#[derive(Default)]
pub struct Leaves(pub(super) Vec<(usize, Vec<u32>)>);

impl Leaves {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, &[u32])> {
        self.0.iter().map(|(node, rows)| (*node, &rows[..]))
    }
}

/// Adds to `scores`, which start at row `first`, the value that each row's leaf is listed with.
pub fn add_values(leaves: &[(f64, &[u32])], scores: &mut [f64], first: usize) {
    // Each row's leaf is noted first, since scattered notes fit the nearest cache and scores do not.
    for leaves in leaves.chunks(u16::MAX as usize) {
        let values: Vec<f64> = [0.0].into_iter().chain(leaves.iter().map(|leaf| leaf.0)).collect();
        let mut unread: Vec<&[u32]> = leaves
            .iter()
            .map(|(_, rows)| &rows[rows.partition_point(|&row| (row as usize) < first)..])
            .collect();
        let block_rows = BLOCK_ROWS.max(16 * leaves.len());
        let mut notes = Vec::new();
        for (start, scores) in (first..).step_by(block_rows).zip(scores.chunks_mut(block_rows)) {
            notes.clear();
            notes.resize(scores.len(), 0u16);
            for (rows, number) in unread.iter_mut().zip(1..=u16::MAX) {
                let note =
                    |&row: &u32| notes.get_mut(row as usize - start).map(|note| *note = number);
                *rows = &rows[rows.iter().map_while(note).count()..];
                prefetch(rows, 16);
            }
            scores
                .iter_mut()
                .zip(&notes)
                .for_each(|(score, &note)| *score += values[note as usize]);
        }
    }
}

/// The rising `rows` that go left, and those that go right.
pub fn divide(rows: &[u32], split: &Split, threads: &Threads) -> Result<[Vec<u32>; 2]> {
    route(rows, split, threads)?.divide(rows, threads)
}

/// The side that each of the rising `rows` takes.
pub fn route(rows: &[u32], split: &Split, threads: &Threads) -> Result<Routes> {
    let router = Router::new(split, rows.len());
    Routes::new(rows, threads, |rows, marks| router.mark(rows, marks))
}

/// The rows in a tree's sample and the others, with the routes that part them if there are others.
pub fn sample(gradients: &Gradients, threads: &Threads) -> Result<([Vec<u32>; 2], Option<Routes>)> {
    let numbered = |rows: Range<usize>| rows.start as u32..rows.end as u32;
    let all = assemble(blocks(gradients.rows.len(), TASK_ROWS).map(numbered).collect(), threads)?;
    if gradients.n_sampled == all.len() {
        return Ok(([all, Vec::new()], None));
    }
    let routes = Routes::new(&all, threads, |rows, marks| {
        mark(
            rows,
            marks,
            #[inline(always)]
            |tile, flags| {
                let sampled =
                    gradients.rows[tile[0] as usize..].iter().map(|row| u8::from(!row.is_empty()));
                flags.iter_mut().zip(sampled).for_each(|(flag, sampled)| *flag = sampled);
            },
        )
    })?;
    drop(all);
    Ok((routes.divide_numbers(threads)?, Some(routes)))
}

/// A split as a test on codes.
struct Router<'a> {
    feature: &'a Feature,
    test: Test,
    /// A packed feature's codes, and their stride.
    packed: Option<(&'a [u8], usize)>,
}

enum Test {
    /// Codes under `end` go left, and so does the missing code if it is given.
    Below {
        end: usize,
        missing_left: Option<usize>,
    },
    Table(Vec<bool>),
}

impl<'a> Router<'a> {
    fn new(split: &'a Split, n_rows: usize) -> Self {
        let feature = &*split.feature;
        let missing_left = split.missing_left == Some(true);
        let test = match &split.rule {
            Rule::Below { first_right, .. } => Test::Below {
                end: *first_right as usize,
                missing_left: missing_left.then_some(feature.n_bins()),
            },
            Rule::Levels { left, right } => {
                let mut table = vec![missing_left; feature.n_codes()];
                let others = if missing_left { right } else { left };
                others.iter().for_each(|&level| table[level as usize] = !missing_left);
                Test::Table(table)
            }
        };
        Self { feature, test, packed: feature.packed.as_ref().map(|packed| packed.codes(n_rows)) }
    }

    fn mark(&self, rows: &[u32], marks: &mut [Marks]) {
        if let Some((codes, stride)) = self.packed {
            return self.mark_dense(rows, marks, codes, stride);
        }
        with_codes!(&self.feature.codes, codes => match &self.feature.rows {
            None => self.mark_dense(rows, marks, codes, 1),
            Some(stored) => self.mark_sparse(rows, marks, stored, codes),
        })
    }

    /// Sets the flag of each code that goes left.
    #[inline(always)]
    fn flag<C: Code>(&self, codes: &[C], flags: &mut [u8]) {
        let cells = flags.iter_mut().zip(codes);
        match self.test {
            Test::Below { end, missing_left } => {
                let (end, missing) = (C::new(end), C::new(missing_left.unwrap_or(0)));
                let has_missing = missing_left.is_some();
                cells.for_each(|(flag, &code)| {
                    *flag = u8::from((code < end) | (has_missing & (code == missing)))
                });
            }
            Test::Table(ref table) => {
                cells.for_each(|(flag, code)| *flag = u8::from(table[code.index()]))
            }
        }
    }

    fn mark_dense<C: Code>(&self, rows: &[u32], marks: &mut [Marks], codes: &[C], stride: usize) {
        let mut picked = [C::default(); TILE];
        mark(
            rows,
            marks,
            #[inline(always)]
            |tile, flags| {
                let span = tile[0] as usize..tile[tile.len() - 1] as usize + 1;
                match stride {
                    1 if span.len() == tile.len() => return self.flag(&codes[span], flags),
                    1 => Picks::new(codes, tile).copy_to(&mut picked), // Saves a multiplication.
                    _ => Picks::strided(codes, stride, tile).copy_to(&mut picked),
                }
                self.flag(&picked, flags);
            },
        )
    }

    fn mark_sparse<C: Code>(&self, rows: &[u32], marks: &mut [Marks], stored: &[u32], codes: &[C]) {
        let common = C::new(self.feature.common as usize);
        let (mut picked, mut spread) = ([common; TILE], Vec::new());
        mark(rows, marks, |tile, flags| {
            let span = tile[0] as usize..tile[tile.len() - 1] as usize + 1;
            let within = self.feature.stored_in(span.clone());
            let (stored, codes) = (&stored[within.clone()], &codes[within]);
            if stored.len() + span.len() / 32 < 16 * tile.len() {
                spread.clear();
                spread.resize(span.len(), common);
                stored
                    .iter()
                    .zip(codes)
                    .for_each(|(&row, &code)| spread[row as usize - span.start] = code);
                picked
                    .iter_mut()
                    .zip(tile)
                    .for_each(|(code, &row)| *code = spread[row as usize - span.start]);
            } else {
                for (code, row) in picked.iter_mut().zip(tile) {
                    *code = stored.binary_search(row).map_or(common, |at| codes[at]);
                }
            }
            self.flag(&picked, flags);
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_gets_its_value_however_many_leaves_there_are() {
        for n_leaves in [1, 7, 70_000] {
            let rows: Vec<Vec<u32>> = (0..n_leaves)
                .map(|leaf| (leaf..150_000).step_by(n_leaves as usize).collect())
                .collect();
            let leaves: Vec<_> = (0..).map(f64::from).zip(rows.iter().map(Vec::as_slice)).collect();
            let mut scores = vec![0.5; 100_000];
            add_values(&leaves, &mut scores, 1234);
            assert!((1234..101_234).map(|row| 0.5 + f64::from(row % n_leaves)).eq(scores));
        }
    }
}
