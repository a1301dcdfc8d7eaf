//! Which rows are in which node.

use super::split::{Rule, Split};
use crate::data::binned::{Code, Codes, Feature, with_codes};
use crate::error::Result;
use crate::kernels::partition::partition;
use crate::kernels::prefetch;
use crate::threads::Threads;

const TASK_ROWS: usize = 32_768;
const PREFETCH_ROWS: usize = 64;

/// Each leaf's node and its rising rows, in the order of the nodes.
#[derive(Default)]
pub struct Leaves(pub(super) Vec<(usize, Vec<u32>)>);

impl Leaves {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, &[u32])> {
        self.0.iter().map(|(node, rows)| (*node, &rows[..]))
    }

    /// Adds `value(node)` to the scores of each leaf's rows. `scores` starts at row `first`.
    pub fn add_to(&self, scores: &mut [f64], first: usize, value: impl Fn(usize) -> f64) {
        if self.0.is_empty() {
            return;
        }
        // In order, the scores load far faster than in the leaves' scattered visits.
        (0..scores.len()).step_by(8).for_each(|at| prefetch(scores, at));
        for (node, rows) in self.iter() {
            let start = rows.partition_point(|&row| (row as usize) < first);
            let value = value(node);
            for &row in &rows[start..] {
                let Some(score) = scores.get_mut(row as usize - first) else { break };
                *score += value;
            }
        }
    }
}

/// The rising `rows` that go left, and those that go right.
pub fn divide(rows: &[u32], split: &Split, threads: &Threads) -> Result<[Vec<u32>; 2]> {
    let router = Router::new(split);
    if rows.len() < 2 * TASK_ROWS {
        return Ok(router.partition(rows));
    }
    let parts = threads.map(rows.chunks(TASK_ROWS), |rows| router.partition(rows))?;
    let mut sides = [Vec::new(), Vec::new()];
    threads.map(sides.iter_mut().enumerate(), |(side, rows)| {
        *rows = parts.iter().map(|part| &part[side][..]).collect::<Vec<_>>().concat();
    })?;
    Ok(sides)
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

    fn partition(&self, rows: &[u32]) -> [Vec<u32>; 2] {
        match &self.test {
            &Test::Below { end, missing_left: None } => self.partition_by(rows, |code| code < end),
            &Test::Below { end, missing_left: Some(missing) } => {
                self.partition_by(rows, |code| (code < end) | (code == missing))
            }
            Test::Table(table) => self.partition_by(rows, |code| table[code]),
        }
    }

    fn partition_by(&self, rows: &[u32], goes_left: impl Fn(usize) -> bool) -> [Vec<u32>; 2] {
        let feature = self.feature;
        let (Some(stored), Some(&first), Some(&last)) = (&feature.rows, rows.first(), rows.last())
        else {
            return with_codes!(&feature.codes, codes => {
                let codes = &codes[..];
                partition(rows, |position, row| {
                    if let Some(&ahead) = rows.get(position + PREFETCH_ROWS) {
                        prefetch(codes, ahead as usize);
                    }
                    (goes_left(codes[row as usize].index()), row)
                })
            });
        };
        let (first, end) = (first as usize, last as usize + 1);
        let common_goes_left = goes_left(feature.common as usize);
        let marking_cost = feature.stored_in(first..end).len() + (end - first) / 32;
        if marking_cost > 16 * rows.len() {
            return partition(rows, |_, row| match stored.binary_search(&row) {
                Ok(at) => (goes_left(with_codes!(&feature.codes, codes => codes[at].index())), row),
                Err(_) => (common_goes_left, row),
            });
        }
        let mut marks = vec![common_goes_left; end - first];
        feature.for_each_stored(first..end, |row, code| marks[row - first] = goes_left(code));
        partition(rows, |_, row| (marks[row as usize - first], row))
    }
}
