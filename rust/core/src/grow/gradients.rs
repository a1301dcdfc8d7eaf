//! One output's derivatives: weighted, sampled, and put into fixed point.

use super::fixed_point::{Magnitudes, Sampled, Scales};
use crate::data::Targets;
use crate::error::{Result, invalid};
use crate::kernels::{Sums, vectorized};
use crate::objective::{Derivatives, task_rows};
use crate::random::Key;
use crate::threads::Threads;

/// How derivatives become the gradients of a tree.
pub struct Preparation<'a> {
    pub targets: &'a Targets,
    /// Use the weights as hessians where rows with no curvature hold over this share of Σ w |g|.
    pub flat_share: f64,
    /// Divide by the mean hessian, so that a constant factor in the loss changes nothing.
    pub rescale: bool,
    pub subsample: f64,
    pub key: Key,
}

/// Fixed-point gradients and hessians. Rows outside the tree's sample are zero.
pub struct Gradients<'a> {
    pub rows: &'a [Sums],
    /// Over the whole team.
    pub total: Sums,
    /// On this member.
    pub n_sampled: usize,
    /// The hessian of every row, if they all have the same.
    pub even_h: Option<i64>,
    /// The value of one fixed-point step, in the units of `reg_lambda` and its kin.
    pub g_unit: f64,
    pub h_unit: f64,
    /// What `g_unit` and `h_unit` were divided by.
    pub divisor: f64,
    /// Whether the hessians are just the weights, so that leaves need a search.
    pub is_flat: bool,
    /// Σ w g² / Σ w h in fixed-point steps: the score that one more leaf gains from noise alone.
    pub dispersion: f64,
}

impl<'a> Gradients<'a> {
    /// Converts `derivatives` in place. `round` serves only the error message.
    pub fn new(
        derivatives: &'a mut [Derivatives],
        how: &Preparation,
        round: usize,
        threads: &Threads,
    ) -> Result<Self> {
        let (targets, team) = (how.targets, how.targets.team());
        let task_rows = task_rows(derivatives.len());
        let weights_from = |first: usize| targets.weights().map(|weights| &weights[first..]);
        let parts = threads.map(derivatives.chunks(task_rows).enumerate(), |(task, chunk)| {
            Magnitudes::of(chunk, weights_from(task * task_rows))
        })?;
        let size = parts.into_iter().fold(Magnitudes::default(), Magnitudes::plus);
        let is_finite = |size: Magnitudes| (size.g + size.h).is_finite();
        // Only the member that has a bad row can name it.
        let size = if is_finite(size) { team.merged(size, Magnitudes::plus)? } else { size };
        if !is_finite(size) {
            return Err(not_finite(derivatives, targets, round));
        }
        // The nudge keeps an exact tie on one side, whatever the rounding of the sums.
        let is_flat = size.g_without_curvature > how.flat_share * size.g * (1.0 + 1e-9);
        let divisor =
            if how.rescale { typical(derivatives, is_flat, targets, threads)? } else { 1.0 };
        let total_h = if is_flat { targets.weight_totals().sum } else { size.h };
        let scales = Scales::new(size.g, total_h, is_flat);

        let mut rest = &mut *derivatives;
        let tasks = targets.shard().blocks(task_rows).map(|(rows, number)| {
            (rest.split_off_mut(..rows.len()).expect("the blocks cover the rows"), rows, number)
        });
        let parts = threads.map(tasks, |(chunk, rows, number)| {
            let is_uneven = targets.weights().is_some() || how.subsample < 1.0;
            let fill = is_uneven.then_some(
                #[inline(always)]
                |first: usize, tile: &mut [f64]| {
                    if let Some(weights) = weights_from(rows.start + first) {
                        tile.copy_from_slice(&weights[..tile.len()]);
                    }
                    if how.subsample < 1.0 {
                        for (row, weight) in (number + first..).zip(tile) {
                            *weight *= f64::from(how.key.with(row).chance(how.subsample));
                        }
                    }
                },
            );
            scales.quantise(chunk, fill)
        })?;
        let here = parts.into_iter().fold(Sampled::default(), Sampled::plus);
        let Sampled { total, squares, .. } = team.merged(here, Sampled::plus)?;
        Ok(Self {
            even_h: here.even_h(derivatives.len()),
            rows: bytemuck::cast_slice(derivatives),
            total,
            n_sampled: here.count as usize,
            g_unit: 1.0 / scales.g / divisor,
            h_unit: 1.0 / scales.h / if is_flat { 1.0 } else { divisor },
            divisor,
            is_flat,
            // Single precision hides the order in which the squares were summed.
            dispersion: f64::from((squares / total.h.max(1) as f64) as f32),
        })
    }
}

/// The mean size of the hessians, or of the gradients if they are flat. All its bits count.
fn typical(
    derivatives: &[Derivatives],
    is_flat: bool,
    targets: &Targets,
    threads: &Threads,
) -> Result<f64> {
    let mean = targets.mean_by_tiles(threads, |rows, sizes| {
        vectorized!(for (size, cell) in sizes.iter_mut().zip(&derivatives[rows]) {
            *size = if is_flat { cell.g } else { cell.h }.abs();
        });
    })?;
    Ok(if mean.is_normal() { mean } else { 1.0 })
}

fn not_finite(derivatives: &[Derivatives], targets: &Targets, round: usize) -> crate::Error {
    let bad = |&(row, cell): &(usize, &Derivatives)| {
        targets.weight(row) > 0.0 && !(cell.g.is_finite() && cell.h.is_finite())
    };
    match derivatives.iter().enumerate().find(bad) {
        Some((row, Derivatives { g, h })) => invalid!(
            "the objective's gradient and hessian must be finite, but in round {round} row {} has gradient {g} and hessian {h}",
            targets.row_number(row)
        ),
        None => {
            invalid!("the gradients overflow in round {round}: scale the labels or weights down")
        }
    }
}
