//! The starting score: the constant with the least loss.

use super::root::{RootSearch, Tolerance};
use crate::data::Targets;
use crate::error::Result;
use crate::memory;
use crate::objective::{Derivatives, Objective, Start, Stepping};
use crate::threads::Threads;

const TASK_ROWS: usize = 32_768;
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
    // A guarded objective stays on the calling thread.
    let is_guarded = matches!(objective.stepping(), Stepping::Guarded);
    let host = targets.team().ordered(threads).only_if(!is_guarded);
    host.run(|| find(objective, targets, margin, threads))
}

fn find(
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
    let (scores, derivatives) = (memory::zeros(cells, threads)?, memory::zeros(cells, threads)?);
    let mut solver = Solver { objective, targets, margin, threads, scores, derivatives, start };
    let mut outputs = vec![Progress::default(); solver.start.len()];
    (0..outputs.len()).try_for_each(|output| solver.set(output, solver.start[output]))?;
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
    fn set(&mut self, output: usize, start: f64) -> Result<()> {
        self.start[output] = start;
        let (first, margin) = (output * self.targets.n_rows(), self.margin);
        let tasks = self.scores[first..][..self.targets.n_rows()].chunks_mut(TASK_ROWS);
        self.threads.map(tasks.zip((first..).step_by(TASK_ROWS)), |(scores, first)| {
            for (at, score) in (first..).zip(scores) {
                *score = start + margin.map_or(0.0, |margin| margin[at]);
            }
        })?;
        Ok(())
    }

    fn mean(&self, output: usize, term: impl Fn(Derivatives) -> f64 + Sync) -> Result<f64> {
        let rows = &self.derivatives[output * self.targets.n_rows()..];
        self.targets.mean(self.threads, |row| term(rows[row]))
    }

    fn find_slopes(&mut self, output: usize) -> Result<()> {
        let Self { objective, targets, scores, derivatives, threads, .. } = self;
        objective.slopes(targets, scores, output, derivatives, threads)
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
            self.find_slopes(output)?;
        }
        let (slope, size) =
            (self.mean(output, |row| row.g)?, self.mean(output, |row| row.g.abs())?);
        let balanced = if self.start.len() == 1 { BALANCED } else { BALANCED_TOGETHER };
        let error = self.objective.precision() * size;
        // The first round reports gradients that are not finite.
        if slope.is_nan() || slope.abs() <= error.max(balanced * size) {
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
        let slope_left = (error / slope.abs()).max(0.05);
        let tolerance = Tolerance { slope: slope_left, width: f64::EPSILON, scale: from.abs() };
        for _ in 0..MAX_TRIALS {
            self.set(output, from + direction * search.trial)?;
            self.find_slopes(output)?;
            search.report(direction * self.mean(output, |row| row.g)?, tolerance);
            if search.is_done() {
                break;
            }
        }
        let Some(distance) = search.root() else {
            self.set(output, 0.0)?;
            progress.is_final = true;
            return Ok(false);
        };
        progress.last_move = Some(distance);
        let (root, hair) =
            (from + direction * distance, 2.0 * f64::EPSILON * from.abs().max(1e-200));
        if distance > hair {
            self.set(output, root)?;
        } else {
            self.settle(output, [from, root, from + direction * 2.0 * hair])?;
        }
        Ok(distance > hair)
    }

    /// Takes the start, of some that differ only by rounding, whose gradients cancel best.
    ///
    /// Tied labels put a kink at the root. On one side of it all rows may have the same gradient,
    /// and then no tree would ever split.
    fn settle(&mut self, output: usize, starts: [f64; 3]) -> Result<()> {
        let mut best = (f64::INFINITY, starts[0]);
        for start in starts {
            self.set(output, start)?;
            self.find_slopes(output)?;
            let imbalance =
                self.mean(output, |row| row.g)?.abs() / self.mean(output, |row| row.g.abs())?;
            if imbalance < best.0 {
                best = (imbalance, start);
            }
        }
        self.set(output, best.1)
    }
}
