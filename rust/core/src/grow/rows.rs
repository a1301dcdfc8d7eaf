//! Which rows are in which node.

use std::ops::Range;

use super::split::{Rule, Split};
use crate::data::binned::{Code, Codes, Feature, with_codes};
use crate::error::Result;
use crate::kernels::partition::partition;
use crate::threads::Threads;

const TASK_ROWS: usize = 32_768;

/// Rows ordered so that each node's are together, and rise within each node not yet split.
pub struct Rows(Vec<u32>);

impl Rows {
    pub fn new(rows: Vec<u32>) -> Self {
        Self(rows)
    }

    pub fn all(&self) -> Range<usize> {
        0..self.0.len()
    }

    pub fn of(&self, span: &Range<usize>) -> &[u32] {
        &self.0[span.clone()]
    }

    /// Splits nodes whose spans are apart, and returns their children's spans.
    pub fn divide(
        &mut self,
        nodes: &[(Range<usize>, &Split)],
        threads: &Threads,
    ) -> Result<Vec<[Range<usize>; 2]>> {
        let mut order: Vec<usize> = (0..nodes.len()).collect();
        order.sort_unstable_by_key(|&node| (nodes[node].0.start, nodes[node].0.end));
        let mut slices: Vec<&mut [u32]> = nodes.iter().map(|_| &mut [][..]).collect();
        let mut rest = &mut self.0[..];
        for &node in order.iter().rev() {
            let (before, rows) = rest.split_at_mut(nodes[node].0.start);
            (rest, slices[node]) = (before, &mut rows[..nodes[node].0.len()]);
        }
        let n_rows: usize = nodes.iter().map(|(span, _)| span.len()).sum();
        let serial = Threads::default();
        let threads = if n_rows < TASK_ROWS / 4 { &serial } else { threads };
        threads.try_map(slices.into_iter().zip(nodes), |(rows, (span, split))| {
            let middle = span.start + divide_node(rows, split, threads)?;
            Ok([span.start..middle, middle..span.end])
        })
    }

    /// Fixes the rows of a finished tree, given each leaf's node and span.
    pub fn into_leaves(mut self, spans: Vec<(usize, Range<usize>)>, merged: bool) -> Leaves {
        if merged {
            // Pruning joined rising runs, which a stable sort merges quickly.
            spans.iter().for_each(|(_, span)| self.0[span.clone()].sort());
        }
        Leaves { rows: self.0, spans }
    }
}

/// The rising rows of each leaf of a tree.
pub struct Leaves {
    rows: Vec<u32>,
    spans: Vec<(usize, Range<usize>)>,
}

impl Leaves {
    /// Each leaf's node and rows.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, &[u32])> {
        self.spans.iter().map(|(node, span)| (*node, &self.rows[span.clone()]))
    }

    /// Adds `value(node)` to the scores of each leaf's rows. `scores` starts at row `first`.
    pub fn add_to(&self, scores: &mut [f64], first: usize, value: impl Fn(usize) -> f64) {
        for (node, rows) in self.iter() {
            let position = |row: usize| rows.partition_point(|&other| (other as usize) < row);
            let value = value(node);
            for &row in &rows[position(first)..position(first + scores.len())] {
                scores[row as usize - first] += value;
            }
        }
    }
}

/// Moves the rows that go left to the front, and counts them.
fn divide_node(rows: &mut [u32], split: &Split, threads: &Threads) -> Result<usize> {
    let router = Router::new(split);
    let size = rows.len().div_ceil(rows.len().div_ceil(TASK_ROWS).max(1)).max(1);
    let parts = threads.map(rows.chunks(size), |rows| router.partition(rows))?;
    let (lefts, rights): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    let n_left = lefts.iter().map(Vec::len).sum();
    let is_large = rows.len() > TASK_ROWS;
    let mut rest = rows;
    let moves = lefts
        .iter()
        .chain(&rights)
        .map(|part| (rest.split_off_mut(..part.len()).expect("the parts fill the node"), part));
    if is_large {
        threads.map(moves, |(place, part)| place.copy_from_slice(part))?;
    } else {
        moves.for_each(|(place, part)| place.copy_from_slice(part));
    }
    Ok(n_left)
}

/// A split as a test on codes.
struct Router<'a> {
    feature: &'a Feature,
    test: Test,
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
    fn new(split: &'a Split) -> Self {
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
        Self { feature, test }
    }

    fn partition(&self, rows: &[u32]) -> (Vec<u32>, Vec<u32>) {
        match &self.test {
            &Test::Below { end, missing_left: None } => self.partition_by(rows, |code| code < end),
            &Test::Below { end, missing_left: Some(missing) } => {
                self.partition_by(rows, |code| (code < end) | (code == missing))
            }
            Test::Table(table) => self.partition_by(rows, |code| table[code]),
        }
    }

    fn partition_by(
        &self,
        rows: &[u32],
        goes_left: impl Fn(usize) -> bool,
    ) -> (Vec<u32>, Vec<u32>) {
        let feature = self.feature;
        let (Some(stored), Some(&first), Some(&last)) = (&feature.rows, rows.first(), rows.last())
        else {
            return with_codes!(&feature.codes, codes => {
                let codes = &codes[..];
                partition(rows, |row| goes_left(codes[row as usize].index()))
            });
        };
        let (first, end) = (first as usize, last as usize + 1);
        let common_goes_left = goes_left(feature.common as usize);
        let marking_cost = feature.stored_in(first..end).len() + (end - first) / 32;
        if marking_cost > 16 * rows.len() {
            return partition(rows, |row| match stored.binary_search(&row) {
                Ok(at) => goes_left(with_codes!(&feature.codes, codes => codes[at].index())),
                Err(_) => common_goes_left,
            });
        }
        let mut marks = vec![common_goes_left; end - first];
        feature.for_each_stored(first..end, |row, code| marks[row - first] = goes_left(code));
        partition(rows, |row| marks[row as usize - first])
    }
}
