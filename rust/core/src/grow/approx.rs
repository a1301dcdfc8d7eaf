//! The `approx` method: each tree's bins are fine bins, merged into groups of equal hessian.

use std::sync::{Arc, Mutex, PoisonError};

use crate::data::TrainingData;
use crate::data::binned::{Code, Codes, CodesDraft, CodesPiece, Feature, Scale, with_codes};
use crate::data::cache::Cache;
use crate::data::layout::{Group, arrange};
use crate::data::quantile::bin_starts;
use crate::error::Result;
use crate::kernels::Sums;
use crate::kernels::assemble::assemble;
use crate::team::Team;
use crate::threads::Threads;

/// The features whose fine bins are weighed at once.
const BATCH_FEATURES: usize = 64;
const TASK_ROWS: usize = 32_768;
/// Enough to repay bringing a feature's table of codes to another core.
const RECODED_ROWS: usize = 262_144;

/// Proposes bins, and remembers them for as long as the hessians stay the same.
#[derive(Default)]
pub struct Proposer(Mutex<Option<Arc<Proposal>>>);

pub struct Proposal {
    hessians: Vec<i64>,
    pub groups: Vec<Group>,
}

impl Proposer {
    pub fn propose(
        &self,
        data: &TrainingData,
        gradients: &[Sums],
        max_bin: usize,
        team: &Team,
        threads: &Threads,
    ) -> Result<Arc<Proposal>> {
        let last = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let parts = gradients.chunks(TASK_ROWS).map(|rows| rows.iter().map(|row| row.h));
        let hessians = assemble(parts.collect(), threads)?;
        let remembered = last().take().filter(|proposal| proposal.hessians == hessians);
        let proposal = match (team.all(remembered.is_some())?, remembered) {
            (true, Some(proposal)) => proposal,
            _ => {
                let sum = |part: &[i64]| part.iter().sum::<i64>();
                let total = sum(&threads.map(hessians.chunks(TASK_ROWS), sum)?);
                let cache = data.layout.cache()?;
                let mut features = Vec::with_capacity(data.fine.len());
                for batch in data.fine.chunks(BATCH_FEATURES) {
                    let mut weights = threads
                        .try_map(batch, |fine| weigh_bins(fine, &hessians, total, threads))?;
                    team.sum_each(&mut weights)?;
                    let weighed = batch.iter().zip(weights);
                    features.extend(threads.try_map(weighed, |(fine, weights)| {
                        coarsen(fine, weights, max_bin, &cache, threads)
                    })?);
                }
                let groups = arrange(features, data.n_rows, &data.layout, threads)?;
                Arc::new(Proposal { groups, hessians })
            }
        };
        *last() = Some(proposal.clone());
        Ok(proposal)
    }
}

/// Each fine bin's sum of `hessians`, which come to `total`.
fn weigh_bins(fine: &Feature, hessians: &[i64], total: i64, threads: &Threads) -> Result<Vec<i64>> {
    // Each part has its own sums to clear and to merge, which its rows must outweigh.
    let n_parts = (fine.codes.len() / TASK_ROWS.max(4 * fine.n_codes())).clamp(1, threads.count());
    let edge = |part: usize| hessians.len() * part / n_parts;
    let mut parts = threads.map(0..n_parts, |part| {
        let mut weights = vec![0; fine.n_codes()];
        fine.for_each_stored(edge(part)..edge(part + 1), |row, code| {
            weights[code] += hessians[row]
        });
        weights
    })?;
    let mut weights = parts.swap_remove(0);
    for part in parts {
        weights.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
    }
    weights[fine.common as usize] += total - weights.iter().sum::<i64>();
    weights.truncate(fine.n_bins());
    Ok(weights)
}

fn coarsen(
    fine: &Feature,
    mut weights: Vec<i64>,
    max_bin: usize,
    cache: &Cache,
    threads: &Threads,
) -> Result<Feature> {
    let Scale::Cuts(fine_cuts) = &fine.scale else { unreachable!("only quantile bins are fine") };
    // Bins without a sampled row join the bin above, so that the lowest threshold stays a cut.
    let occupied: Vec<u32> =
        (0..fine.n_bins() as u32).filter(|&code| weights[code as usize] > 0).collect();
    weights.retain(|&weight| weight > 0);
    let starts = bin_starts(&weights, fine.bin_budget(max_bin));
    let ends: Vec<usize> = starts.iter().map(|&start| occupied[start - 1] as usize + 1).collect();
    let scale = Scale::Cuts(ends.iter().map(|&end| fine_cuts[end - 1]).collect());

    let mut coarse_code: Vec<u32> = Vec::with_capacity(fine.n_codes());
    for (code, end) in ends.into_iter().chain([fine.n_bins()]).enumerate() {
        coarse_code.resize(end, code as u32);
    }
    coarse_code.resize(fine.n_codes(), scale.n_bins() as u32);
    let mut draft = CodesDraft::new(fine.codes.len(), fine.missing.n_codes(&scale), cache)?;
    let pieces = draft.pieces(0..fine.codes.len(), RECODED_ROWS);
    threads.try_map(pieces.into_iter().enumerate(), |(task, piece)| {
        with_codes!(CodesPiece, piece, piece => {
            let (mut piece, coarse_code) = (piece, &coarse_code[..]);
            with_codes!(&fine.codes, fine => {
                for (code, fine) in piece.cells().iter_mut().zip(&fine[task * RECODED_ROWS..]) {
                    *code = Code::new(coarse_code[fine.index()].index());
                }
            });
            piece.commit()
        })
    })?;
    let (codes, common) = (draft.finish()?, coarse_code[fine.common as usize]);
    Ok(Feature { scale, codes, packed: None, rows: fine.rows.clone(), common, ..*fine })
}
