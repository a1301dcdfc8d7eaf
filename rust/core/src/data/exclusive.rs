//! Finds features of which no row has more than one off its common code, such as one-hot columns.

use fearless_simd::{prelude::*, u8x64};

use super::binned::Feature;
use super::blocks;
use crate::error::Result;
use crate::kernels::vectorized;
use crate::threads::Threads;

const BYTE_CODES: usize = 256;
/// Features with more codes than this would fill a byte too soon to gain much.
const MOST_CODES: usize = 16;
/// Such features tend to be neighbours, so each tries only this many of the newest sets.
const OPEN_SETS: usize = 4;
const BATCH_FEATURES: usize = 16;
const TILE_ROWS: usize = 4096;

struct Set {
    features: Vec<Feature>,
    n_codes: usize,
    /// A bit for each row in which one of the features is uncommon.
    taken: Vec<u64>,
}

/// Whether features have too many joint codes for a byte.
pub fn overflow_a_byte(features: &[Feature]) -> bool {
    features.iter().map(Feature::n_codes).fold(1, usize::saturating_mul) > BYTE_CODES
}

/// The sets that fit a byte only by being exclusive, and the other features.
pub fn exclusive_sets(
    features: Vec<Feature>,
    n_rows: usize,
    threads: &Threads,
) -> Result<(Vec<Vec<Feature>>, Vec<Feature>)> {
    let (mut candidates, mut others): (Vec<_>, Vec<_>) = features
        .into_iter()
        .partition(|feature| feature.n_codes() <= MOST_CODES && feature.n_uncommon < n_rows / 2);
    if !overflow_a_byte(&candidates) {
        others.append(&mut candidates);
    }
    let (mut candidates, mut sets) = (candidates.into_iter().peekable(), Vec::<Set>::new());
    while candidates.peek().is_some() {
        let batch = candidates.by_ref().take(BATCH_FEATURES);
        for (rows, feature) in threads.map(batch, |f| (uncommon_rows(&f, n_rows), f))? {
            let fits = |set: &&mut Set| {
                set.n_codes + feature.n_codes() <= BYTE_CODES
                    && set.taken.iter().zip(&rows).all(|(taken, rows)| taken & rows == 0)
            };
            if let Some(set) = sets.iter_mut().rev().take(OPEN_SETS).find(fits) {
                set.taken.iter_mut().zip(&rows).for_each(|(taken, rows)| *taken |= rows);
                set.n_codes += feature.n_codes();
                set.features.push(feature);
            } else {
                sets.push(Set { n_codes: feature.n_codes(), features: vec![feature], taken: rows });
                if let Some(closed) = sets.iter_mut().nth_back(OPEN_SETS) {
                    closed.taken = Vec::new();
                }
            }
        }
    }
    let (kept, small): (Vec<_>, Vec<_>) =
        sets.into_iter().map(|set| set.features).partition(|set| overflow_a_byte(set));
    others.extend(small.into_iter().flatten());
    Ok((kept, others))
}

/// A bit for each row that lacks the common code.
fn uncommon_rows(feature: &Feature, n_rows: usize) -> Vec<u64> {
    let (mut words, common) = (Vec::with_capacity(n_rows.div_ceil(64)), feature.common as u8);
    for rows in blocks(n_rows, TILE_ROWS) {
        let mut codes = [common; TILE_ROWS];
        feature.read_bytes(rows.clone(), &mut codes);
        vectorized!(simd => for codes in &codes.as_chunks().0[..rows.len().div_ceil(64)] {
            words.push(u8x64::load_array_ref(simd, codes).simd_ne(common).to_bitmask());
        });
    }
    words
}
