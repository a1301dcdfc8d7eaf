//! From raw scores to predictions.

use serde::{Deserialize, Serialize};

use crate::data::row_blocks;
use crate::error::{Result, ensure};
use crate::kernels::math::{exp, softplus};
use crate::kernels::vectorized;
use crate::threads::Threads;

const TASK_ROWS: usize = 8192;

/// What a raw score is of the prediction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    Identity,
    Log,
    Logit,
    Softmax,
    /// A row's outputs in rising order, so that quantiles never cross.
    Sorted,
    /// 1 for a score above 0, else 0.
    Step,
    /// ln(1 + e^score), as in LightGBM's `cross_entropy_lambda`.
    Softplus,
    /// The score squared, with its sign, as under LightGBM's `reg_sqrt`.
    SignedSquare,
    /// Each output after the first is the softplus of its gap above the one before, as in
    /// XGBoost's expectiles.
    Gaps,
    /// One of `Identity`, `Log` and `Logit` for each output.
    #[serde(untagged)]
    PerOutput(Vec<Link>),
}

impl Link {
    /// What XGBoost adds to each of the [`Self::Gaps`].
    pub const LEAST_GAP: f64 = 1e-6;

    pub(super) fn check(&self, n_outputs: usize) -> Result<()> {
        if let Self::PerOutput(links) = self {
            let is_single = |link| matches!(link, &(Self::Identity | Self::Log | Self::Logit));
            ensure!(
                links.len() == n_outputs && links.iter().all(is_single),
                "link must have one of identity, log and logit for each of the {n_outputs} outputs"
            );
        }
        Ok(())
    }

    /// Turns raw `scores`, laid out one output after another, into predictions.
    pub fn apply(&self, scores: &mut [f64], n_rows: usize, threads: &Threads) -> Result<()> {
        if *self != Self::Identity && n_rows > 0 {
            let blocks = row_blocks(scores.chunks_mut(n_rows), TASK_ROWS);
            threads.map(blocks, |(_, mut outputs)| self.apply_block(&mut outputs))?;
        }
        Ok(())
    }

    /// [`Self::apply`] on the same rows of each output.
    pub(crate) fn apply_block(&self, outputs: &mut [&mut [f64]]) {
        match self {
            Self::Identity => {}
            Self::Log => map(outputs, exp),
            // `sigmoid_pair` is quicker, but would change the last bit of saved models' predictions.
            Self::Logit => map(
                outputs,
                #[inline(always)]
                |score| {
                    let tail = exp(-score.abs());
                    (if score >= 0.0 { 1.0 } else { tail }) * (1.0 / (1.0 + tail))
                },
            ),
            Self::Step => map(outputs, |score| f64::from(score > 0.0)),
            Self::Softplus => map(outputs, softplus),
            Self::SignedSquare => map(outputs, |score| score * score.abs()),
            Self::Gaps => add_gaps(outputs),
            Self::Softmax => vectorized!(softmax(outputs)),
            Self::Sorted => sort_rows(outputs),
            Self::PerOutput(links) => {
                links
                    .iter()
                    .zip(outputs.chunks_mut(1))
                    .for_each(|(link, output)| link.apply_block(output));
            }
        }
    }
}

fn map(outputs: &mut [&mut [f64]], inverse: impl Fn(f64) -> f64) {
    for output in outputs {
        vectorized!(for score in output.iter_mut() {
            *score = inverse(*score);
        });
    }
}

#[inline(always)]
fn softmax(outputs: &mut [&mut [f64]]) {
    let mut largest = outputs[0].to_vec();
    for output in &outputs[1..] {
        for (largest, &score) in largest.iter_mut().zip(output.iter()) {
            *largest = largest.max(score);
        }
    }
    let mut totals = vec![0.0; largest.len()];
    for output in outputs.iter_mut() {
        for ((score, largest), total) in output.iter_mut().zip(&largest).zip(&mut totals) {
            *score = exp(*score - largest);
            *total += *score;
        }
    }
    for output in outputs {
        for (score, total) in output.iter_mut().zip(&totals) {
            *score /= total;
        }
    }
}

fn add_gaps(outputs: &mut [&mut [f64]]) {
    for output in 1..outputs.len() {
        let (earlier, later) = outputs.split_at_mut(output);
        for (score, below) in later[0].iter_mut().zip(earlier[output - 1].iter()) {
            *score = below + (Link::LEAST_GAP + softplus(*score));
        }
    }
}

fn sort_rows(outputs: &mut [&mut [f64]]) {
    let mut sorted = vec![0.0; outputs.len()];
    for row in 0..outputs[0].len() {
        sorted.iter_mut().zip(outputs.iter()).for_each(|(value, output)| *value = output[row]);
        sorted.sort_unstable_by(f64::total_cmp);
        sorted.iter().zip(outputs.iter_mut()).for_each(|(&value, output)| output[row] = value);
    }
}
