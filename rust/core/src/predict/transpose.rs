//! Turns the rows of a C-ordered array of floats into columns, a square at a time.

use fearless_simd::prelude::*;

use super::features::UsedFeatures;
use crate::kernels::descent::rows::{BLOCK_ROWS, Float, LANES};
use crate::kernels::{prefetch, vectorized};

/// The lanes of the widest vector.
const MAX_SIDE: usize = 16;
/// Reading a feature asks for the memory of the one this many slots on.
const PREFETCH_SLOTS: usize = 32;

/// The padding keeps the columns out of each other's cache sets.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Column<T>([T; BLOCK_ROWS], [u8; 64]);

/// Calls `visit(slot, values)` for each used column of the first `n_rows` rows, which fit a block.
/// The values past those rows, which fill the last group of [`LANES`], mean nothing.
pub fn for_each_column<T: Float>(
    used: &UsedFeatures,
    cells: &[T],
    (n_rows, width): (usize, usize),
    mut visit: impl FnMut(usize, &[T]),
) {
    let mut columns = vec![Column([T::default(); BLOCK_ROWS], [0; 64]); MAX_SIDE];
    let mut copied = 0..0;
    for slot in 0..used.len() {
        let feature = used.feature(slot);
        if !copied.contains(&feature) {
            // After the last slot come the first of the next block.
            let later = slot + PREFETCH_SLOTS.min(used.len());
            let ahead = later / used.len() * n_rows * width + used.feature(later % used.len());
            let (cells, shape) = (&cells[feature..], (n_rows, width));
            let count =
                vectorized!(simd => transpose(simd, cells, shape, ahead - feature, &mut columns));
            copied = feature..feature + count;
        }
        visit(slot, &columns[feature - copied.start].0[..n_rows.next_multiple_of(LANES)]);
    }
}

/// Copies as many of the first columns as a vector has lanes, and returns that number. For each
/// row, it asks for the cell that is `ahead` of its first.
#[inline(always)]
fn transpose<S: Simd, T: Float>(
    simd: S,
    cells: &[T],
    (n_rows, width): (usize, usize),
    ahead: usize,
    columns: &mut [Column<T>],
) -> usize {
    let side = T::Vector::<S>::LEN;
    let mut square = [T::Vector::<S>::splat(simd, T::default()); MAX_SIDE];
    let mut padded = Vec::new();
    for top in (0..n_rows).step_by(side) {
        let mut rows = &cells[top * width..];
        let mut stride = width;
        if rows.len() < (side - 1) * width + side {
            // The square hangs over the end of the array.
            (rows, stride) = (pad(rows, width, side, &mut padded), side);
        }
        for (row, line) in square[..side].iter_mut().enumerate() {
            prefetch(rows, row * stride + ahead);
            *line = T::Vector::from_slice(simd, &rows[row * stride..][..side]);
        }
        // Each perfect shuffle moves one bit of a cell's row number to its column number.
        for _ in 0..side.ilog2() {
            let before = square;
            for line in 0..side / 2 {
                (square[2 * line], square[2 * line + 1]) =
                    before[line].interleave(before[line + side / 2]);
            }
        }
        for (line, column) in square[..side].iter().zip(&mut columns[..side]) {
            line.store_slice(&mut column.0[top..][..side]);
        }
    }
    side
}

#[cold]
fn pad<'a, T: Float>(rows: &[T], width: usize, side: usize, square: &'a mut Vec<T>) -> &'a [T] {
    square.resize(side * side, T::default());
    for (line, row) in square.chunks_mut(side).zip(rows.chunks(width)) {
        line.iter_mut().zip(row).for_each(|(own, &cell)| *own = cell);
    }
    square
}
