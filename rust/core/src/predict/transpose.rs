//! Turns the rows of a C-ordered array of floats into columns, a square at a time.

use fearless_simd::{f64x8, prelude::*};

use crate::data::{Matrix, Table};
use crate::kernels::{prefetch, vectorized};

pub const SIDE: usize = 8;

enum Cells<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
}

pub struct FloatRows<'a> {
    cells: Cells<'a>,
    width: usize,
}

impl<'a> FloatRows<'a> {
    /// The rows from `first` on, if the table is such an array and at least a square wide.
    pub fn new(table: &'a Table, first: usize) -> Option<Self> {
        let width = table.n_columns();
        let cells = match table {
            Table::Dense(Matrix::F32(view)) => Cells::F32(&view.as_slice()?[first * width..]),
            Table::Dense(Matrix::F64(view)) => Cells::F64(&view.as_slice()?[first * width..]),
            _ => return None,
        };
        (width >= SIDE).then_some(Self { cells, width })
    }

    /// Copies [`SIDE`] neighbouring columns that include `column`, and returns the first. Each is
    /// `stride` after the last, and padded to a whole square.
    pub fn copy_columns(
        &self,
        column: usize,
        n_rows: usize,
        out: &mut [f64],
        stride: usize,
    ) -> usize {
        let (width, first) = (self.width, column.min(self.width - SIDE));
        match self.cells {
            Cells::F32(cells) => transpose(&cells[..n_rows * width], width, first, out, stride),
            Cells::F64(cells) => transpose(&cells[..n_rows * width], width, first, out, stride),
        }
        first
    }

    /// Asks for the memory of some rows of a column, which may be past the end.
    #[inline]
    pub fn prefetch(&self, column: usize, first: usize, n_rows: usize) {
        let places = (first..first + n_rows).map(|row| row * self.width + column);
        match self.cells {
            Cells::F32(cells) => places.for_each(|place| prefetch(cells, place)),
            Cells::F64(cells) => places.for_each(|place| prefetch(cells, place)),
        }
    }
}

fn transpose<T: Copy + Into<f64>>(
    cells: &[T],
    width: usize,
    first: usize,
    out: &mut [f64],
    stride: usize,
) {
    let n_rows = cells.len() / width;
    vectorized!(simd => for top in (0..n_rows).step_by(SIDE) {
        let mut square = [f64x8::splat(simd, 0.0); SIDE];
        for (row, line) in (top..).zip(&mut square) {
            let start = row.min(n_rows - 1) * width;
            let cells = &cells[start + first..][..SIDE];
            *line = f64x8::from_fn(simd, #[inline(always)] |column| cells[column].into());
        }
        for (column, line) in shuffle(shuffle(shuffle(square))).iter().enumerate() {
            line.store_slice(&mut out[column * stride + top..][..SIDE]);
        }
    });
}

/// Three perfect shuffles transpose the square.
#[inline(always)]
fn shuffle<S: Simd>(square: [f64x8<S>; SIDE]) -> [f64x8<S>; SIDE] {
    let mut shuffled = square;
    for line in 0..SIDE / 2 {
        (shuffled[2 * line], shuffled[2 * line + 1]) =
            square[line].interleave(square[line + SIDE / 2]);
    }
    shuffled
}
