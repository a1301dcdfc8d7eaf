//! Which rows of a data set one worker holds.

use std::ops::Range;

use super::blocks;
use crate::team::Team;

/// Runs of the whole data's rows, which lie one after another on this member of a team.
pub struct Shard {
    pub team: Team,
    /// Each run's rows here, and the number of its first row in the whole data.
    runs: Vec<(Range<usize>, usize)>,
}

impl Shard {
    pub fn new(team: Team, runs: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut end = 0;
        let place = |run: Range<usize>| {
            end += run.len();
            (end - run.len()..end, run.start)
        };
        Self { team, runs: runs.into_iter().map(place).collect() }
    }

    /// All the rows, with no one to share them with.
    pub fn whole(n_rows: usize) -> Self {
        Self::new(Team::default(), std::iter::once(0..n_rows))
    }

    pub fn n_rows(&self) -> usize {
        self.runs.last().map_or(0, |(rows, _)| rows.end)
    }

    /// A row's number in the whole data.
    #[inline]
    pub fn row_number(&self, row: usize) -> usize {
        let (rows, first) = &self.runs[self.runs.partition_point(|(rows, _)| rows.end <= row)];
        first + (row - rows.start)
    }

    /// The rows in blocks of at most `size` whose numbers are consecutive, each with its first.
    pub(crate) fn blocks(&self, size: usize) -> impl Iterator<Item = (Range<usize>, usize)> {
        self.runs.iter().flat_map(move |(rows, first)| {
            blocks(rows.len(), size)
                .map(move |at| (rows.start + at.start..rows.start + at.end, first + at.start))
        })
    }
}
