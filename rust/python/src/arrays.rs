//! NumPy arrays as the engine's tables, without copies.

use numpy::{
    IntoPyArray, PyArray2, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArray,
    prelude::*,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple};
use rboost_core::Error;
use rboost_core::data::{Batches, Compressed, Matrix, Table};
use rboost_core::ndarray::Array2;

use crate::runtime::raise;

/// An aligned two-dimensional array of a type that the engine reads.
pub enum Array<'py> {
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
    U8(PyReadonlyArray2<'py, u8>),
    I32(PyReadonlyArray2<'py, i32>),
    I64(PyReadonlyArray2<'py, i64>),
}

impl<'py> Array<'py> {
    pub fn new(array: &Bound<'py, PyAny>) -> PyResult<Self> {
        let untyped = array.cast::<PyUntypedArray>()?;
        let dtype = untyped.dtype();
        Ok(match (dtype.kind(), dtype.itemsize(), untyped.is_aligned()) {
            (b'f', 4, true) => Self::F32(array.extract()?),
            (b'f', 8, true) => Self::F64(array.extract()?),
            (b'u', 1, true) => Self::U8(array.extract()?),
            (b'i', 4, true) => Self::I32(array.extract()?),
            (b'i', 8, true) => Self::I64(array.extract()?),
            _ => {
                return Err(PyTypeError::new_err(format!(
                    "the engine cannot read this {dtype} array"
                )));
            }
        })
    }

    pub fn view(&self) -> Matrix<'_> {
        match self {
            Self::F32(array) => Matrix::F32(array.as_array()),
            Self::F64(array) => Matrix::F64(array.as_array()),
            Self::U8(array) => Matrix::U8(array.as_array()),
            Self::I32(array) => Matrix::I32(array.as_array()),
            Self::I64(array) => Matrix::I64(array.as_array()),
        }
    }
}

/// The arrays behind a table: an array, a list of columns, or an `rboost._arrays.Compressed`.
pub enum TableArrays<'py> {
    Dense(Array<'py>),
    Columns(Vec<Array<'py>>),
    Sparse {
        starts: PyReadonlyArray1<'py, i64>,
        indexes: PyReadonlyArray1<'py, i32>,
        values: Array<'py>,
        lane_length: usize,
        by_row: bool,
        absent: f64,
    },
}

impl<'py> FromPyObject<'_, 'py> for TableArrays<'py> {
    type Error = PyErr;

    fn extract(table: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if table.is_instance_of::<PyUntypedArray>() {
            return Array::new(&table).map(Self::Dense);
        }
        if let Ok(columns) = table.cast::<PyList>() {
            return columns
                .iter()
                .map(|column| Array::new(&column))
                .collect::<PyResult<_>>()
                .map(Self::Columns);
        }
        let (starts, indexes, values, lane_length, by_row, absent) =
            table.extract::<(_, _, Bound<PyAny>, _, _, _)>()?;
        Ok(Self::Sparse {
            starts,
            indexes,
            values: Array::new(&values)?,
            lane_length,
            by_row,
            absent,
        })
    }
}

impl TableArrays<'_> {
    pub fn view(&self) -> PyResult<Table<'_>> {
        match self {
            Self::Dense(array) => Ok(Table::Dense(array.view())),
            Self::Columns(columns) => {
                Table::from_columns(columns.iter().map(Array::view).collect())
            }
            Self::Sparse { starts, indexes, values, lane_length, by_row, absent } => {
                Compressed::new(
                    starts.as_slice()?,
                    indexes.as_slice()?,
                    values.view(),
                    *lane_length,
                    *absent,
                )
                .map(if *by_row {
                    Table::SparseRows
                } else {
                    Table::SparseColumns
                })
            }
        }
        .map_err(raise)
    }
}

/// An `rboost._tables.Tables`: it has `n_columns`, and yields its tables each time it is iterated.
pub struct Tables {
    iterable: Py<PyAny>,
    n_columns: usize,
}

impl FromPyObject<'_, '_> for Tables {
    type Error = PyErr;

    fn extract(tables: Borrowed<PyAny>) -> PyResult<Self> {
        let n_columns = tables.getattr("n_columns")?.extract()?;
        Ok(Self { iterable: tables.to_owned().unbind(), n_columns })
    }
}

impl Batches for Tables {
    fn n_columns(&self) -> usize {
        self.n_columns
    }

    fn for_each(
        &self,
        visit: &mut (dyn FnMut(&Table) -> rboost_core::Result<()> + Send),
    ) -> rboost_core::Result<()> {
        let read = |py: Python| -> PyResult<()> {
            for table in self.iterable.bind(py).try_iter()? {
                let arrays: TableArrays = table?.extract()?;
                let table = arrays.view()?;
                py.detach(|| visit(&table)).map_err(raise)?;
            }
            Ok(())
        };
        Python::attach(read).map_err(|error| Error::Callback(Box::new(error)))
    }
}

/// An array of this shape that takes over `values`.
pub fn to_numpy<T: numpy::Element>(
    py: Python<'_>,
    shape: (usize, usize),
    values: Vec<T>,
) -> Bound<'_, PyArray2<T>> {
    Array2::from_shape_vec(shape, values).expect("the engine filled the shape").into_pyarray(py)
}

/// An array of zeros, which `fill` writes without the GIL. NumPy allocates it, and so raises a
/// `MemoryError` for an absurd shape where Rust's allocator would end the process.
pub fn filled<'py, T: numpy::Element>(
    py: Python<'py>,
    shape: &[usize],
    fill: impl FnOnce(&mut [T]) -> rboost_core::Result<()> + Send,
) -> PyResult<Bound<'py, PyArrayDyn<T>>> {
    static ZEROS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let arguments = (PyTuple::new(py, shape)?, numpy::dtype::<T>(py));
    let array: Bound<PyArrayDyn<T>> =
        ZEROS.import(py, "numpy", "zeros")?.call1(arguments)?.cast_into()?;
    let mut borrowed = array.try_readwrite()?;
    let values = borrowed.as_slice_mut()?;
    py.detach(|| fill(values)).map_err(raise)?;
    Ok(array)
}

pub fn optional_slice<'a>(array: &'a Option<PyReadonlyArray2<f64>>) -> PyResult<Option<&'a [f64]>> {
    Ok(array.as_ref().map(|array| array.as_slice()).transpose()?)
}
