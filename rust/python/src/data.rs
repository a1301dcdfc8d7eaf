//! Labels and bins.

use std::sync::Arc;

use numpy::{PyArray2, PyReadonlyArray1, PyReadonlyArray2, prelude::*};
use pyo3::prelude::*;
use rboost_core::data::{self, TrainingData};
use rboost_core::params::Params;

use crate::arrays::{TableArrays, to_numpy};
use crate::runtime::{parse, raise, threads};

#[pyclass(frozen, module = "rboost._core")]
pub struct Targets(pub Arc<data::Targets>);

#[pymethods]
impl Targets {
    #[new]
    fn new(
        labels: PyReadonlyArray2<f64>,
        weights: Option<PyReadonlyArray1<f64>>,
        query_ids: Option<PyReadonlyArray1<i64>>,
    ) -> PyResult<Self> {
        let weights = weights.map(|weights| weights.to_vec()).transpose()?;
        let query_ids = query_ids.as_ref().map(|ids| ids.as_slice()).transpose()?;
        let targets = data::Targets::new(labels.shape()[1], labels.to_vec()?, weights, query_ids);
        Ok(Self(Arc::new(targets.map_err(raise)?)))
    }

    fn labels<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        to_numpy(py, (self.0.n_columns(), self.0.n_rows()), self.0.labels().to_vec())
    }
}

#[pyclass(frozen, module = "rboost._core")]
pub struct Bins {
    pub data: Arc<TrainingData>,
    pub n_cells: usize,
}

#[pymethods]
impl Bins {
    #[new]
    fn new(
        py: Python,
        table: TableArrays,
        n_levels: Vec<Option<u32>>,
        targets: &Targets,
        params: &str,
        n_jobs: Option<usize>,
    ) -> PyResult<Self> {
        let (table, params) = (table.view()?, parse(params)?);
        let n_cells = table.n_cells() + table.n_rows();
        let data = py.detach(|| {
            TrainingData::new(
                &table,
                &n_levels,
                &targets.0,
                &params,
                &threads(n_jobs, 4 * n_cells)?,
            )
        });
        Ok(Self { data: Arc::new(data.map_err(raise)?), n_cells })
    }
}

#[pyfunction]
pub fn check_params(params: &str, n_features: usize) -> PyResult<()> {
    parse::<Params>(params)?.check(n_features).map_err(raise)
}
