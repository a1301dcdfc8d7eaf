//! Views of the caller's feature values, in their own types and layouts.

use std::ops::Range;

use ndarray::ArrayView2;

use crate::error::{Result, ensure};
use crate::kernels::{prefetch, vectorized};

/// How far along a row to ask for memory, in cells.
const PREFETCH_CELLS: usize = 32;

/// Rows that are read at a time, so that a block of columns stays in the cache.
pub(crate) const TILE_ROWS: usize = 256;
/// The most columns that are read together.
const BLOCK_COLUMNS: usize = 32;
const BLOCK_BINS: usize = 65_536;

/// A two-dimensional array with any strides.
#[derive(Clone, Copy)]
pub enum Matrix<'a> {
    F32(ArrayView2<'a, f32>),
    F64(ArrayView2<'a, f64>),
    U8(ArrayView2<'a, u8>),
    I32(ArrayView2<'a, i32>),
    I64(ArrayView2<'a, i64>),
}

/// Evaluates `$body` with `$view` bound to the typed array.
macro_rules! with_view {
    ($matrix:expr, $view:ident => $body:expr) => {
        match $matrix {
            Matrix::F32($view) => $body,
            Matrix::F64($view) => $body,
            Matrix::U8($view) => $body,
            Matrix::I32($view) => $body,
            Matrix::I64($view) => $body,
        }
    };
}

trait Cell: Copy {
    fn widen(self) -> f64;
}

macro_rules! impl_cell {
    ($($number:ty),+) => {$(
        impl Cell for $number {
            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }
        }
    )+};
}
impl_cell!(f32, f64, u8, i32, i64);

impl Matrix<'_> {
    pub fn shape(&self) -> (usize, usize) {
        with_view!(self, view => view.dim())
    }

    /// Every cell, row after row.
    pub fn to_vec(&self) -> Vec<f64> {
        with_view!(self, view => match view.as_slice() {
            Some(cells) => cells.iter().map(|cell| cell.widen()).collect(),
            None => view.iter().map(|cell| cell.widen()).collect(),
        })
    }

    /// Copies some rows of one column.
    #[inline]
    pub fn read(&self, column: usize, rows: Range<usize>, out: &mut [f64]) {
        with_view!(self, view => {
            let (cells, out) = (view.column(column), &mut out[..rows.len()]);
            match cells.as_slice() {
                Some(cells) => {
                    out.iter_mut().zip(&cells[rows]).for_each(|(out, cell)| *out = cell.widen());
                }
                None => out.iter_mut().zip(rows).for_each(|(out, row)| *out = cells[row].widen()),
            }
        });
    }
}

/// A sparse matrix compressed into lanes, which are its rows or its columns.
pub struct Compressed<'a> {
    starts: &'a [i64],
    indexes: &'a [i32],
    values: Matrix<'a>,
    lane_length: usize,
    /// What an entry that is not stored stands for.
    pub absent: f64,
}

impl<'a> Compressed<'a> {
    /// Lane `i` owns `starts[i]..starts[i + 1]` of `indexes`, which must rise within it, and of
    /// `values`, which is one column.
    pub fn new(
        starts: &'a [i64],
        indexes: &'a [i32],
        values: Matrix<'a>,
        lane_length: usize,
        absent: f64,
    ) -> Result<Self> {
        let is_lane = |lane: &[i32]| {
            lane.is_sorted_by(|a, b| a < b)
                && lane.first().is_none_or(|&first| first >= 0)
                && lane.last().is_none_or(|&last| (last as usize) < lane_length)
        };
        let lane = |ends: &[i64]| indexes.get(ends[0] as usize..ends[1] as usize);
        ensure!(
            !starts.is_empty()
                && values.shape() == (indexes.len(), 1)
                && starts.windows(2).all(|ends| lane(ends).is_some_and(is_lane)),
            "the sparse matrix's indexes are out of order or out of range"
        );
        Ok(Self { starts, indexes, values, lane_length, absent })
    }

    /// The positions of a lane's stored entries. Their values replace those in `values`.
    pub fn lane(&self, lane: usize, values: &mut Vec<f64>) -> &'a [u32] {
        let entries = self.starts[lane] as usize..self.starts[lane + 1] as usize;
        values.resize(entries.len(), 0.0);
        self.values.read(0, entries.clone(), values);
        bytemuck::cast_slice(&self.indexes[entries])
    }
}

/// Rows by features. NaN is missing.
pub enum Table<'a> {
    Dense(Matrix<'a>),
    /// One matrix of a single column for each feature; see [`Table::from_columns`].
    Columns(Vec<Matrix<'a>>),
    /// The sparse form for prediction.
    SparseRows(Compressed<'a>),
    /// The sparse form for training.
    SparseColumns(Compressed<'a>),
}

impl<'a> Table<'a> {
    pub fn from_columns(columns: Vec<Matrix<'a>>) -> Result<Self> {
        ensure!(
            columns.iter().all(|column| column.shape() == (columns[0].shape().0, 1)),
            "the columns of X differ in length"
        );
        Ok(Self::Columns(columns))
    }

    pub fn n_rows(&self) -> usize {
        self.shape().0
    }

    pub fn n_columns(&self) -> usize {
        self.shape().1
    }

    /// The number of stored values.
    pub fn n_cells(&self) -> usize {
        match self {
            Self::SparseRows(sparse) | Self::SparseColumns(sparse) => {
                (sparse.starts[sparse.starts.len() - 1] - sparse.starts[0]) as usize
            }
            _ => self.n_rows().saturating_mul(self.n_columns()),
        }
    }

    /// What the entries that a sparse table leaves out stand for.
    pub(crate) fn absent(&self) -> Option<f64> {
        match self {
            Self::SparseRows(sparse) | Self::SparseColumns(sparse) => Some(sparse.absent),
            _ => None,
        }
    }

    fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(matrix) => matrix.shape(),
            Self::Columns(columns) => (columns.first().map_or(0, |c| c.shape().0), columns.len()),
            Self::SparseRows(sparse) => (sparse.starts.len() - 1, sparse.lane_length),
            Self::SparseColumns(sparse) => (sparse.lane_length, sparse.starts.len() - 1),
        }
    }

    /// The matrix that holds a feature of a dense table, and its column there.
    #[inline]
    pub(crate) fn locate(&self, feature: usize) -> (&Matrix<'a>, usize) {
        match self {
            Self::Dense(matrix) => (matrix, feature),
            Self::Columns(columns) => (&columns[feature], 0),
            _ => unreachable!("sparse tables are read by lane"),
        }
    }

    /// The features for which a training table stores any value. The others cannot be split.
    pub(crate) fn filled_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.n_columns()).filter(move |&at| match self {
            Self::SparseColumns(sparse) => sparse.starts[at] < sparse.starts[at + 1],
            _ => true,
        })
    }

    /// How many neighbouring columns to work on together, so that each cache line is read once.
    /// They are fewer if each has a table of `n_bins` to keep in the cache.
    pub(crate) fn block_width(&self, n_bins: usize) -> usize {
        let is_whole = |matrix: &Matrix| with_view!(matrix, view => view.strides()[0] == 1);
        let is_by_column = match self {
            Self::Dense(matrix) => is_whole(matrix),
            Self::Columns(columns) => columns.iter().all(is_whole),
            _ => false,
        };
        let (n_columns, most) =
            (self.n_columns(), (BLOCK_BINS / n_bins.max(1)).clamp(2, BLOCK_COLUMNS));
        if is_by_column { 1 } else { n_columns.div_ceil(n_columns.div_ceil(most)) }
    }

    /// Copies scattered rows of one feature of a dense table, whose first row is numbered `first`.
    pub(crate) fn pick(&self, feature: usize, rows: &[u32], first: usize, out: &mut [f64]) {
        let (matrix, column) = self.locate(feature);
        with_view!(matrix, view => {
            let cells = view.column(column);
            out.iter_mut().zip(rows).for_each(|(out, &row)| *out = cells[row as usize - first].widen());
        });
    }

    /// False if a glance along the rows of a row-major table shows that these cells hold no NaN.
    pub(crate) fn may_have_nan(&self, features: Range<usize>, rows: Range<usize>) -> bool {
        let Self::Dense(matrix) = self else { return true };
        with_view!(matrix, view => view.as_slice().is_none_or(|cells| {
            let width = view.ncols();
            let cells = &cells[rows.start * width..rows.end * width];
            let (run, within) =
                if features.len() == width { (cells.len(), 0..cells.len()) } else { (width, features) };
            vectorized!(cells.chunks_exact(run).any(|run| {
                run[within.clone()].iter().fold(false, |any, cell| any | cell.widen().is_nan())
            }))
        }))
    }

    /// Copies some rows of several features of a dense table, each `stride` after the last.
    pub(crate) fn read_many(
        &self,
        features: &[u32],
        rows: Range<usize>,
        out: &mut [f64],
        stride: usize,
    ) {
        if let (Self::Dense(matrix), Some(&last)) = (self, features.last()) {
            with_view!(matrix, view => if let Some(cells) = view.as_slice() {
                // Row by row, so that each cache line is fetched once.
                let cells = &cells[rows.start * view.ncols()..rows.end * view.ncols()];
                for (at, row) in cells.chunks_exact(view.ncols()).enumerate() {
                    prefetch(row, last as usize + PREFETCH_CELLS);
                    for (index, &feature) in features.iter().enumerate() {
                        out[index * stride + at] = row[feature as usize].widen();
                    }
                }
                return;
            });
        }
        for (&feature, out) in features.iter().zip(out.chunks_mut(stride)) {
            self.read(feature as usize, rows.clone(), out);
        }
    }

    /// Copies some rows of one feature of a dense table.
    #[inline]
    pub(crate) fn read(&self, feature: usize, rows: Range<usize>, out: &mut [f64]) {
        let (matrix, column) = self.locate(feature);
        matrix.read(column, rows, out);
    }
}
