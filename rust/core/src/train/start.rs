//! The starting score: the constant with the least loss.

use super::root::{RootSearch, Tolerance};
use crate::data::Targets;
use crate::error::Result;
use crate::objective::{Derivatives, Objective, Start};
use crate::threads::Threads;

const MAX_SWEEPS: usize = 50;
const MAX_TRIALS: usize = 200;
/// Gradients that cancel to this share of their sizes are at their root. Coupled outputs take
/// many sweeps, and settle for less.
const BALANCED: f64 = 1e-12;
const BALANCED_TOGETHER: f64 = 1e-7;
/// Gradients of one sign that have shrunk this much have their root at infinity.
const VANISHED: f64 = 1e-12;

pub fn solve(
    objective: &dyn Objective,
    targets: &Targets,
    margin: Option<&[f64]>,
    threads: &Threads,
) -> Result<Vec<f64>> {
    let start = match objective.start(targets, margin, threads)? {
        Start::Known(start) => return Ok(start),
        Start::SearchFrom(start) => start,
    };
    let cells = start.len() * targets.n_rows();
    let derivatives = vec![Derivatives::default(); cells];
    let mut solver = Solver {
        objective,
        targets,
        margin,
        threads,
        scores: vec![0.0; cells],
        derivatives,
        start,
    };
    let mut outputs = vec![Progress::default(); solver.start.len()];
    (0..outputs.len()).for_each(|output| solver.set(output, solver.start[output]));
    for _ in 0..MAX_SWEEPS {
        let mut moved = false;
        for (output, progress) in
            outputs.iter_mut().enumerate().filter(|(_, progress)| !progress.is_final)
        {
            moved |= solver.improve(output, progress)?;
        }
        if !moved {
            break;
        }
    }
    Ok(solver.start)
}

#[derive(Clone, Default)]
struct Progress {
    first_size: Option<f64>,
    last_move: Option<f64>,
    is_final: bool,
}

struct Solver<'a> {
    objective: &'a dyn Objective,
    targets: &'a Targets,
    margin: Option<&'a [f64]>,
    threads: &'a Threads,
    start: Vec<f64>,
    scores: Vec<f64>,
    derivatives: Vec<Derivatives>,
}

impl Solver<'_> {
    fn set(&mut self, output: usize, start: f64) {
        self.start[output] = start;
        let first = output * self.targets.n_rows();
        for (at, score) in (first..).zip(&mut self.scores[first..][..self.targets.n_rows()]) {
            *score = start + self.margin.map_or(0.0, |margin| margin[at]);
        }
    }

    fn mean(&self, output: usize, term: impl Fn(Derivatives) -> f64 + Sync) -> Result<f64> {
        let rows = &self.derivatives[output * self.targets.n_rows()..];
        self.targets.mean(|row| term(rows[row]))
    }

    /// Moves one output most of the way to its root, and says whether it moved.
    fn improve(&mut self, output: usize, progress: &mut Progress) -> Result<bool> {
        self.objective.derivatives(
            self.targets,
            &self.scores,
            &mut self.derivatives,
            self.threads,
        )?;
        let curvature = self.mean(output, |row| row.h.abs())?;
        if curvature == 0.0 {
            self.objective.slopes(
                self.targets,
                &self.scores,
                output,
                &mut self.derivatives,
                self.threads,
            )?;
        }
        let (slope, size) =
            (self.mean(output, |row| row.g)?, self.mean(output, |row| row.g.abs())?);
        let balanced = if self.start.len() == 1 { BALANCED } else { BALANCED_TOGETHER };
        // The first round reports gradients that are not finite.
        if slope.is_nan() || slope.abs() <= balanced * size {
            return Ok(false);
        }
        let first_size = *progress.first_size.get_or_insert(size);
        if size < VANISHED * first_size.min(1.0) && slope.abs() > 0.99 * size {
            progress.is_final = true;
            return Ok(false);
        }

        let (from, direction) = (self.start[output], -slope.signum());
        let newton = slope / curvature;
        let guess = if newton.is_normal() {
            newton
        } else {
            progress.last_move.map_or(1.0, |last| 0.05 * last)
        };
        let mut search = RootSearch::new(-slope.abs(), guess);
        let tolerance = Tolerance { slope: 0.05, width: f64::EPSILON, scale: from.abs() };
        for _ in 0..MAX_TRIALS {
            self.set(output, from + direction * search.trial);
            self.objective.slopes(
                self.targets,
                &self.scores,
                output,
                &mut self.derivatives,
                self.threads,
            )?;
            search.report(direction * self.mean(output, |row| row.g)?, tolerance);
            if search.is_done() {
                break;
            }
        }
        let Some(distance) = search.root() else {
            self.set(output, 0.0);
            progress.is_final = true;
            return Ok(false);
        };
        self.set(output, from + direction * distance);
        progress.last_move = Some(distance);
        Ok(distance > 2.0 * tolerance.width * from.abs().max(1e-200))
    }
}
