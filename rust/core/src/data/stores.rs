//! Writes a group's codes in each of the forms that its sums are taken from.

use std::sync::Arc;

use super::binned::{Codes, Feature};
use super::blocks;
use super::cache::Cache;
use super::layout::{Bundle, Entries, Store};
use super::packed::Packed;
use crate::error::Result;
use crate::kernels::buffer::Buffer;
use crate::kernels::histogram::{ByteRows, SlotRows, WideRows};
use crate::kernels::vectorized;
use crate::threads::Threads;

const TASK_ROWS: usize = 16_384;
const TILE_ROWS: usize = 512;

/// With `is_large`, a feature that has a byte to itself gives up its own copy of the codes.
pub fn dense_store(
    bundles: &mut [Bundle],
    n_rows: usize,
    is_large: bool,
    cache: &Cache,
    threads: &Threads,
) -> Result<Store> {
    let width = bundles.len();
    let mut bytes = cache.large_draft(n_rows * width + ByteRows::SPARE_BYTES, threads)?;
    let tasks = bytes.pieces(0..n_rows * width, TASK_ROWS * width).enumerate();
    threads.try_map(tasks, |(task, mut piece)| {
        for (tile, bytes) in piece.cells().chunks_mut(TILE_ROWS * width).enumerate() {
            let first = task * TASK_ROWS + tile * TILE_ROWS;
            let rows = first..first + bytes.len() / width;
            for (column, bundle) in bundles.iter().enumerate() {
                let packed = bundle.pack(rows.clone());
                bytes
                    .chunks_exact_mut(width)
                    .zip(packed)
                    .for_each(|(row, byte)| row[column] = byte);
            }
        }
        piece.commit()
    })?;
    let offsets = bundles.iter().map(|bundle| bundle.offset).collect();
    let rows = Arc::new(ByteRows::new(bytes.finish()?, offsets));
    for (bundle, packed) in bundles.iter_mut().zip(Packed::columns(&rows)).filter(|_| is_large) {
        if let [feature] = &mut bundle.features[..] {
            let feature = Arc::get_mut(feature).expect("no split refers to the feature yet");
            (feature.codes, feature.rows, feature.packed) =
                (Codes::U8(Buffer::default()), None, Some(packed));
        }
    }
    Ok(Store::Dense(rows))
}

impl Bundle {
    /// The bundle's byte for each of at most `TILE_ROWS` rows.
    fn pack(&self, rows: std::ops::Range<usize>) -> [u8; TILE_ROWS] {
        let mut packed = [if self.is_exclusive { self.features[0].common as u8 } else { 0 }; _];
        let mut start = self.n_slots;
        for feature in self.features.iter().rev() {
            let common = feature.common as u8;
            let mut codes = [common; TILE_ROWS];
            feature.read_bytes(rows.clone(), &mut codes);
            let cells = packed.iter_mut().zip(codes);
            if self.is_exclusive {
                start -= feature.n_codes();
                vectorized!(for (byte, code) in cells {
                    *byte = if code == common { *byte } else { start as u8 + code };
                });
            } else {
                // 256 codes wrap to 0 here, but such a feature is alone in its bundle.
                let radix = feature.n_codes() as u8;
                vectorized!(cells.for_each(|(byte, code)| *byte = *byte * radix + code));
            }
        }
        packed
    }
}

pub fn wide_store(
    bundles: &[Bundle],
    n_rows: usize,
    cache: &Cache,
    threads: &Threads,
) -> Result<Store> {
    let width = bundles.len();
    let mut slots = cache.draft(n_rows * width)?;
    let tasks = slots.pieces(0..n_rows * width, TASK_ROWS * width).zip(blocks(n_rows, TASK_ROWS));
    threads.try_map(tasks, |(mut piece, rows)| {
        let cells = piece.cells();
        for (column, Bundle { features, offset, .. }) in bundles.iter().enumerate() {
            let mut put =
                |row, code| cells[(row - rows.start) * width + column] = (offset + code) as u32;
            if features[0].rows.is_some() {
                rows.clone().for_each(|row| put(row, features[0].common as usize));
            }
            features[0].for_each_stored(rows.clone(), put);
        }
        piece.commit()
    })?;
    Ok(Store::Wide(WideRows::new(slots.finish()?, width)))
}

pub fn sparse_store(bundles: &[Bundle], n_rows: usize, cache: &Cache) -> Result<Store> {
    const BLOCK: usize = SlotRows::BLOCK;
    // By blocks of rows, so that the scattered writes stay near the core.
    let row_blocks = || blocks(n_rows, TASK_ROWS.max(n_rows / 16));
    let mut starts = vec![0usize; n_rows + 1];
    for rows in row_blocks() {
        for bundle in bundles {
            bundle.features[0].for_each_uncommon(rows.clone(), |row, _| starts[row + 1] += 1);
        }
        rows.for_each(|row| starts[row + 1] = starts[row] + starts[row + 1].div_ceil(BLOCK));
    }
    let first_spare = bundles.last().map_or(0, |last| last.offset + last.n_slots);
    let mut slots = cache.draft(BLOCK * starts[n_rows])?;
    for rows in row_blocks() {
        let first = BLOCK * starts[rows.start];
        let mut next: Vec<usize> =
            starts[rows.clone()].iter().map(|start| BLOCK * start - first).collect();
        slots.write(first..BLOCK * starts[rows.end], |slots| {
            // Spare slots fill out each row's last block. They vary, so that no update waits.
            (0..).zip(&mut *slots).for_each(|(at, slot)| *slot = (first_spare + at % 64) as u32);
            for bundle in bundles {
                bundle.features[0].for_each_uncommon(rows.clone(), |row, code| {
                    slots[next[row - rows.start]] = (bundle.offset + code) as u32;
                    next[row - rows.start] += 1;
                });
            }
        })?;
    }
    Ok(Store::Sparse(SlotRows::new(cache.keep(starts)?, slots.finish()?)))
}

/// A counting sort of each feature's rows by code.
pub fn sorted_store(bundles: &[Bundle], n_rows: usize) -> Store {
    let mut entries = Entries::default();
    // Leaving the common code out costs each node a pass to find its sums.
    let is_whole =
        |feature: &Feature| feature.rows.is_none() && feature.n_uncommon > n_rows / 4 * 3;
    // A scan of levels reads every entry's code.
    let needs_slots = |Bundle { features, .. }: &Bundle| {
        !(is_whole(&features[0]) && Bundle::is_ordered(features))
    };
    let has_slots = bundles.iter().any(needs_slots);
    for bundle in bundles {
        let feature = &bundle.features[0];
        let is_stored = |code| code != feature.common as usize || is_whole(feature);
        let mut next = vec![0u32; bundle.n_slots];
        feature.for_each_stored(0..n_rows, |_, code| next[code] += u32::from(is_stored(code)));
        let count = next.iter_mut().fold(0, |start, next| start + std::mem::replace(next, start));
        let first = entries.rows.len();
        entries.rows.resize(first + count as usize, 0);
        entries.slots.resize(if has_slots { entries.rows.len() } else { 0 }, 0);
        feature.for_each_stored(0..n_rows, |row, code| {
            if is_stored(code) {
                let at = first + next[code] as usize;
                entries.rows[at] = row as u32;
                if has_slots {
                    entries.slots[at] = (bundle.offset + code) as u32;
                }
                next[code] += 1;
            }
        });
    }
    entries.rows.shrink_to_fit();
    entries.slots.shrink_to_fit();
    Store::Sorted(entries)
}
