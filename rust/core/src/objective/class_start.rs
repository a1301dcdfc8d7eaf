//! The constant class scores that have the least softmax loss on top of base margins.
//!
//! Two steps take turns. Iterative scaling adds ln(observed / predicted share) to each class, which
//! is safe from any distance but crawls where the margins are confident. Newton's step does not.

use crate::data::Targets;
use crate::error::Result;
use crate::kernels::math::ln_1p;
use crate::memory;
use crate::model::Link;
use crate::threads::Threads;

const MAX_STEPS: usize = 100;
const SETTLED: f64 = 1e-11;
const LONGEST_NEWTON_STEP: f64 = 16.0;
const MAX_HALVINGS: usize = 12;
const MAX_DIRECTIONS: usize = 20;

/// `observed` has each class's share of the weight, above 0.
pub fn solve(
    targets: &Targets,
    margin: &[f64],
    observed: &[f64],
    threads: &Threads,
) -> Result<Vec<f64>> {
    let total: f64 = observed.iter().sum();
    let observed: Vec<f64> = observed.iter().map(|share| share / total).collect();
    let mut start: Vec<f64> = observed.iter().map(|&share| libm::log(share)).collect();
    for turn in 0..MAX_STEPS {
        let fit = Probabilities::new(targets, margin, &start, threads)?;
        let predicted = fit.class_means(|p, _, _| p)?;
        let scaling = zip_with(&observed, &predicted, |observed, predicted| {
            libm::log(observed) - libm::log(predicted.max(f64::MIN_POSITIVE))
        });
        if longest(&scaling) < SETTLED {
            break;
        }
        let newton = if turn % 2 == 1 { fit.newton_step(&observed, &predicted)? } else { None };
        start = zip_with(&start, &newton.unwrap_or(scaling), |start, step| start + step);
    }
    Ok(start)
}

/// Every row's probabilities, one class after another.
struct Probabilities<'a> {
    targets: &'a Targets,
    values: Vec<f64>,
    threads: &'a Threads,
}

impl<'a> Probabilities<'a> {
    fn new(
        targets: &'a Targets,
        margin: &[f64],
        start: &[f64],
        threads: &'a Threads,
    ) -> Result<Self> {
        let mut values = memory::copy(margin, threads)?;
        threads.map(values.chunks_mut(targets.n_rows()).zip(start), |(scores, start)| {
            scores.iter_mut().for_each(|score| *score += start);
        })?;
        Link::Softmax.apply(&mut values, targets.n_rows(), threads)?;
        Ok(Self { targets, values, threads })
    }

    /// Each class's weighted mean of `term(probability, row, class)`.
    fn class_means(&self, term: impl Fn(f64, usize, usize) -> f64 + Sync) -> Result<Vec<f64>> {
        let classes = self.values.chunks(self.targets.n_rows()).enumerate();
        let Self { targets, threads, .. } = *self;
        let mean = |(class, p): (_, &[f64])| targets.mean(threads, |row| term(p[row], row, class));
        targets.team().ordered(threads).try_map(classes, mean)
    }

    /// Each row's expectation of a value for each class.
    fn expectations(&self, by_class: impl IntoIterator<Item = f64>) -> Result<Vec<f64>> {
        let mut sums = vec![0.0; self.targets.n_rows()];
        for (p, value) in self.values.chunks(sums.len()).zip(by_class) {
            self.threads.check()?;
            sums.iter_mut().zip(p).for_each(|(sum, p)| *sum += p * value);
        }
        Ok(sums)
    }

    /// Newton's step, halved until it lowers the loss.
    fn newton_step(&self, observed: &[f64], predicted: &[f64]) -> Result<Option<Vec<f64>>> {
        let full =
            self.divide_by_hessian(zip_with(observed, predicted, |a, b| a - b), predicted)?;
        let first = (LONGEST_NEWTON_STEP / longest(&full)).min(1.0);
        let shares = std::iter::successors(Some(first), |share| Some(share / 2.0));
        let steps = shares.map(|share| full.iter().map(|step| step * share).collect::<Vec<_>>());
        for step in steps.take(MAX_HALVINGS) {
            let growth = self.expectations(step.iter().map(|&step| libm::expm1(step)))?;
            if self.targets.mean(self.threads, |row| ln_1p(growth[row]))? < dot(observed, &step) {
                return Ok(Some(step));
            }
        }
        Ok(None)
    }

    /// Conjugate gradients, scaled by the `predicted` shares, so that the matrix is never formed.
    fn divide_by_hessian(&self, mut rest: Vec<f64>, predicted: &[f64]) -> Result<Vec<f64>> {
        let scaled = |rest: &[f64]| zip_with(rest, predicted, |r, p| r / p.max(f64::MIN_POSITIVE));
        let (mut solution, mut direction) = (vec![0.0; rest.len()], scaled(&rest));
        let mut size = dot(&rest, &direction);
        let small_enough = 1e-6 * size;
        // Adding to all classes alike changes nothing, so there is one direction fewer.
        for _ in 0..MAX_DIRECTIONS.min(rest.len() - 1) {
            let expected = self.expectations(direction.iter().copied())?;
            let bent = self.class_means(|p, row, class| p * (direction[class] - expected[row]))?;
            let length = size / dot(&direction, &bent);
            if !(length.is_finite() && length > 0.0) {
                break;
            }
            solution = zip_with(&solution, &direction, |x, direction| x + length * direction);
            rest = zip_with(&rest, &bent, |rest, bent| rest - length * bent);
            let (next, last_size) = (scaled(&rest), size);
            size = dot(&rest, &next);
            if size <= small_enough {
                break;
            }
            direction = zip_with(&next, &direction, |next, last| next + size / last_size * last);
        }
        Ok(solution)
    }
}

fn zip_with(a: &[f64], b: &[f64], combine: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    a.iter().zip(b).map(|(&a, &b)| combine(a, b)).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn longest(steps: &[f64]) -> f64 {
    steps.iter().fold(0.0, |longest, step| step.abs().max(longest))
}
