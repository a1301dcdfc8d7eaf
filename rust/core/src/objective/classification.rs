//! Losses for class labels.

use super::column::Column;
use super::pointwise::Pointwise;
use super::{Centre, Derivatives, Domain, Objective, Start, class_start};
use crate::data::{Targets, row_blocks};
use crate::error::{Result, ensure};
use crate::kernels::math::sigmoid_pair;
use crate::kernels::{ExactSum, vectorized};
use crate::model::{Link, MAX_OUTPUTS};
use crate::threads::Threads;

/// The share at which a class with no rows starts, since its best score is −∞.
const LEAST_SHARE: f64 = 1e-12;

/// ln(1 + e^score) − y · score
pub struct Logistic;

impl Pointwise for Logistic {
    const LINK: Link = Link::Logit;

    fn domain(&self) -> (&'static str, Domain) {
        ("logistic", Domain::Share)
    }

    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        let (p, q) = sigmoid_pair(score);
        Derivatives { g: p * (1.0 - label) - q * label, h: p * q }
    }

    fn start(&self, column: &Column) -> Result<Option<f64>> {
        let share = (!column.has_margin()).then(|| column.mean(|label, _| label)).transpose()?;
        let share = share.map(|share| share.clamp(LEAST_SHARE, 1.0 - LEAST_SHARE));
        Ok(share.map(|share| libm::log(share / (1.0 - share))))
    }
}

/// max(0, 1 − t · score), where t = 2 y − 1
pub struct Hinge;

impl Pointwise for Hinge {
    const LINK: Link = Link::Step;

    fn domain(&self) -> (&'static str, Domain) {
        ("hinge", Domain::Binary)
    }

    /// The start is on the larger class's kink, so rows there must count for a first split.
    #[inline(always)]
    fn derivatives(&self, label: f64, score: f64) -> Derivatives {
        let sign = 2.0 * label - 1.0;
        let is_inside = f64::from(sign * score <= 1.0);
        Derivatives { g: -sign * is_inside, h: is_inside }
    }

    /// The slope sets out at minus the weight of class 1, and each row's kink adds its weight.
    fn start(&self, column: &Column) -> Result<Option<f64>> {
        let centre = Centre::Quantile(column.mean(|label, _| label)?);
        column.centre(centre, |label| 2.0 * label - 1.0).map(Some)
    }
}

/// ln Σ e^scoreₖ − score of class y
pub struct Softmax {
    n_classes: usize,
    /// The hessian is this times p (1 − p).
    factor: f64,
}

impl Softmax {
    pub fn new(n_classes: Option<usize>, factor: Option<f64>, targets: &Targets) -> Result<Self> {
        ensure!(
            targets.n_columns() == 1,
            "softmax takes one column of class numbers, but y has {} columns",
            targets.n_columns()
        );
        let limit = n_classes.unwrap_or(MAX_OUTPUTS);
        ensure!(
            (2..=MAX_OUTPUTS).contains(&limit),
            "n_classes must be between 2 and {MAX_OUTPUTS}, got {limit}"
        );
        Domain::Class(limit).check_labels("softmax", targets)?;
        let largest = targets.labels().iter().copied().fold(1.0, f64::max) as usize;
        let n_classes = n_classes.unwrap_or(targets.team().merged(largest, usize::max)? + 1);
        let factor = factor.unwrap_or(n_classes as f64 / (n_classes - 1) as f64);
        Ok(Self { n_classes, factor })
    }

    /// Each class's share of the weight, or [`LEAST_SHARE`].
    fn shares(&self, targets: &Targets, threads: &Threads) -> Result<Vec<f64>> {
        let mut members = vec![Vec::new(); self.n_classes];
        for (row, &class) in targets.labels().iter().enumerate() {
            threads.check()?;
            members[class as usize].push(targets.weight(row));
        }
        let totals = targets.totals_of(threads.map(members, |weights| ExactSum::of(&weights))?)?;
        let whole = targets.weight_totals().sum;
        Ok(totals.into_iter().map(|total| (total / whole).max(LEAST_SHARE)).collect())
    }
}

impl Objective for Softmax {
    fn n_outputs(&self) -> usize {
        self.n_classes
    }

    fn link(&self) -> Link {
        Link::Softmax
    }

    fn derivatives(
        &self,
        targets: &Targets,
        scores: &[f64],
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        let (n_rows, factor) = (targets.n_rows(), self.factor);
        let blocks = row_blocks(out.chunks_mut(n_rows), (32_768 / self.n_classes).max(64));
        threads.map(blocks, |(rows, outputs)| {
            let mut shares = scores
                .chunks(n_rows)
                .map(|scores| &scores[rows.clone()])
                .collect::<Vec<_>>()
                .concat();
            let mut shares: Vec<&mut [f64]> = shares.chunks_mut(rows.len()).collect();
            Link::Softmax.apply_block(&mut shares);
            let labels = &targets.labels()[rows];
            for (class, (out, shares)) in outputs.into_iter().zip(shares).enumerate() {
                vectorized!(
                    for ((out, &p), &label) in out.iter_mut().zip(shares.iter()).zip(labels) {
                        *out = Derivatives {
                            g: p - f64::from(label == class as f64),
                            h: factor * p * (1.0 - p),
                        };
                    }
                );
            }
        })?;
        Ok(())
    }

    fn start(&self, targets: &Targets, margin: Option<&[f64]>, threads: &Threads) -> Result<Start> {
        let observed = self.shares(targets, threads)?;
        let start = match margin {
            Some(margin) => class_start::solve(targets, margin, &observed, threads)?,
            None => observed.into_iter().map(libm::log).collect(),
        };
        let centre = start.iter().sum::<f64>() / self.n_classes as f64;
        Ok(Start::Known(start.into_iter().map(|score| score - centre).collect()))
    }
}
