//! Which rows are in which node.

use std::borrow::Cow;
use std::ops::Range;

use super::Gradients;
use super::router::Router;
use super::split::Split;
use crate::error::Result;
use crate::kernels::mask::Mask;
use crate::kernels::partition::{Routes, WORD, mark};
use crate::threads::Threads;

/// A node with under one row in this many is divided more quickly as a list.
const THINNEST_MASK: usize = 6;
/// The same, for a split that cannot test many rows' codes at once.
const THINNEST_SLOW_MASK: usize = 2;

/// A node's rows. A large node is a mask, which a split divides without visiting them one by one.
pub enum Rows {
    Masked(Mask),
    /// Rising.
    Listed(Vec<u32>),
}

impl Default for Rows {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

impl Rows {
    pub fn len(&self) -> usize {
        match self {
            Self::Masked(mask) => mask.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    pub fn list(&self, threads: &Threads) -> Result<Cow<'_, [u32]>> {
        match self {
            Self::Masked(mask) => mask.list(threads).map(Cow::Owned),
            Self::Listed(rows) => Ok(Cow::Borrowed(rows)),
        }
    }

    /// Visits the rising rows of one of `count` pieces, a stretch at a time.
    pub fn visit_piece(&self, index: usize, count: usize, mut visit: impl FnMut(&[u32])) {
        let share = |size: usize| [index, index + 1].map(|index| index * size.div_ceil(count));
        match self {
            Self::Masked(mask) => {
                let [start, end] = share(mask.words().len()).map(|word| word * WORD);
                if start < mask.n_rows() {
                    mask.visit(start..end.min(mask.n_rows()), visit)
                }
            }
            Self::Listed(rows) => {
                let [start, end] = share(rows.len()).map(|at| at.min(rows.len()));
                visit(&rows[start..end])
            }
        }
    }

    /// Visits the rising rows in a range that starts at a multiple of [`WORD`].
    pub fn visit_within(&self, within: Range<usize>, mut visit: impl FnMut(&[u32])) {
        match self {
            Self::Masked(mask) => mask.visit(within, visit),
            Self::Listed(rows) => {
                let n_before = |end| rows.partition_point(|&row| (row as usize) < end);
                visit(&rows[n_before(within.start)..n_before(within.end)])
            }
        }
    }

    /// The rows that go left, and those that go right. A side that `goes_on` may be divided in turn.
    pub fn divide(self, split: &Split, goes_on: [bool; 2], threads: &Threads) -> Result<[Self; 2]> {
        let router = Router::new(split, self.len());
        let thinnest = if router.is_quick() { THINNEST_MASK } else { THINNEST_SLOW_MASK };
        match self {
            Self::Masked(mask) if mask.len() * thinnest >= mask.n_rows() => {
                let sides = mask.divide(threads, |rows, words| router.mark_all(rows, words))?;
                Self::in_best_form(sides, goes_on, threads)
            }
            rows => Ok(rows.divide_as_list(&router, threads)?.0),
        }
    }

    /// [`Self::divide`], with the routes that the rows took.
    pub fn route(self, split: &Split, threads: &Threads) -> Result<([Self; 2], Routes)> {
        let router = Router::new(split, self.len());
        self.divide_as_list(&router, threads)
    }

    fn divide_as_list(self, router: &Router, threads: &Threads) -> Result<([Self; 2], Routes)> {
        let rows = self.list(threads)?;
        let routes = Routes::new(&rows, threads, |rows, marks| router.mark(rows, marks))?;
        Ok((routes.divide(&rows, threads)?.map(Self::Listed), routes))
    }

    /// A leaf stays a mask for as long as that is the smaller form.
    fn in_best_form(sides: [Mask; 2], goes_on: [bool; 2], threads: &Threads) -> Result<[Self; 2]> {
        let form = |mask: Mask, goes_on| {
            let thinnest = if goes_on { THINNEST_MASK } else { WORD };
            match mask.len() * thinnest >= mask.n_rows() {
                true => Ok(Self::Masked(mask)),
                false => mask.list(threads).map(Self::Listed),
            }
        };
        let [left, right] = sides;
        Ok([form(left, goes_on[0])?, form(right, goes_on[1])?])
    }
}

/// The rows in a tree's sample, and the others.
pub fn sample(gradients: &Gradients, threads: &Threads) -> Result<[Mask; 2]> {
    let all = Mask::full(gradients.rows.len());
    if gradients.n_sampled == all.len() {
        return Ok([all, Mask::default()]);
    }
    all.divide(threads, |rows, words| {
        mark(
            rows,
            words,
            #[inline(always)]
            |tile, flags| {
                let cells = flags.iter_mut().zip(&gradients.rows[tile]);
                cells.for_each(|(flag, row)| *flag = u8::from(!row.is_empty()));
            },
        )
    })
}
