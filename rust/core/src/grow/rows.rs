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
use crate::kernels::search::gallop;
use crate::threads::Threads;

const TASK_ROWS: usize = 32_768;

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
        let (mut picked, mut spread, mut next) = ([common; TILE], Vec::new(), 0);
        mark(rows, marks, |tile, flags| {
            let span = tile[0] as usize..tile[tile.len() - 1] as usize + 1;
            let start = next + gallop(&stored[next..], |&row| row < tile[0]);
            next = start + gallop(&stored[start..], |&row| (row as usize) < span.end);
            let within = start..next;
            let (stored, codes) = (&stored[within.clone()], &codes[within]);
            if stored.len() + span.len() / 32 < 16 * tile.len() {
                spread.clear();
                spread.resize(span.len(), common);
                let spread = &mut spread[..];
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
