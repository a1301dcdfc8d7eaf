//! Batches and teams get the scales of the whole table.

use std::ops::Range;

use ndarray::{Array2, s};

use super::binned::{Missing, Scale};
use super::*;
use crate::random::Key;
use crate::team::Team;

struct Parts<'a>(Vec<Table<'a>>);

impl Batches for Parts<'_> {
    fn n_columns(&self) -> usize {
        self.0[0].n_columns()
    }

    fn for_each(&self, visit: &mut (dyn FnMut(&Table) -> Result<()> + Send)) -> Result<()> {
        self.0.iter().try_for_each(visit)
    }
}

/// Columns that are continuous, rising, few-valued, rare, and missing in the first or last rows.
fn cells(n_rows: usize) -> Array2<f64> {
    Array2::from_shape_fn((n_rows, 6), |(row, column)| match column {
        0 => (row as f64).sin(),
        1 => row as f64,
        2 => (row % 7) as f64,
        3 => f64::from(Key::new(1).with(row).chance(20.0 / n_rows as f64)) * row as f64,
        4 if row == 0 => f64::NAN,
        5 if row == n_rows - 1 => f64::NAN,
        _ => (row % 256) as f64,
    })
}

/// The scales that a member with these runs of rows finds, reading each run as a batch.
fn scales_of(cells: &Array2<f64>, runs: &[Range<usize>], team: Team) -> Vec<(Vec<f64>, Missing)> {
    let rows = || runs.iter().cloned().flatten();
    let weights = rows().map(|row| if row < 10 { 0.0 } else { 0.1 + (row % 5) as f64 }).collect();
    let shard = Shard::new(team, runs.iter().cloned());
    let targets = Targets::of_shard(shard, vec![0.0; rows().count()], Some(weights), None).unwrap();
    let table = |run: &Range<usize>| Table::Dense(Matrix::F64(cells.slice(s![run.clone(), ..])));
    let parts = Parts(runs.iter().map(table).collect());
    let plans = scales::plan(&parts, &[], &targets, 256, &Threads::default()).unwrap();
    let cuts = |plan: scales::Plan| match plan.scale {
        Scale::Cuts(cuts) => (cuts, plan.missing),
        _ => unreachable!("no column is categorical"),
    };
    plans.into_iter().map(cuts).collect()
}

#[test]
fn every_member_gets_the_scales_of_the_whole() {
    for n_rows in [1000, 130_000] {
        let cells = cells(n_rows);
        let whole = scales_of(&cells, std::slice::from_ref(&(0..n_rows)), Team::default());
        assert_eq!(whole[2].0, [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]);
        assert_eq!((whole[4].0.len(), whole[4].1), (255, Missing::Weightless));
        assert_eq!(whole[5].1, Missing::Some);
        // The first member has only rows of weight 0.
        let shares = [[0..4, 4..10], [10..300, 700..n_rows], [300..301, 301..700]];
        std::thread::scope(|scope| {
            for (runs, team) in shares.iter().zip(Team::local(3)) {
                scope.spawn(|| assert_eq!(scales_of(&cells, runs, team), whole));
            }
        });
    }
}
