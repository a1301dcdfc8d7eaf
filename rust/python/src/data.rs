//! Labels and bins.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArray2, PyReadonlyArray1, prelude::*};
use pyo3::prelude::*;
use rboost_core::Threads;
use rboost_core::data::{self, Batches, Shard, TrainingData};
use rboost_core::params::Params;

use crate::arrays::{Array, TableArrays, Tables, to_numpy};
use crate::runtime::{parse, raise, threads};
use crate::team::Team;

/// Where each run of some rows starts and ends in the whole data.
type Runs = Vec<(usize, usize)>;

#[pyclass(frozen, module = "rboost._core")]
pub struct Targets(pub Arc<data::Targets>);

#[pymethods]
impl Targets {
    #[new]
    #[pyo3(signature = (labels, weights, query_ids, shard=None))]
    fn new(
        py: Python,
        labels: &Bound<PyAny>,
        weights: Option<PyReadonlyArray1<f64>>,
        query_ids: Option<PyReadonlyArray1<i64>>,
        shard: Option<(PyRef<Team>, Runs)>,
    ) -> PyResult<Self> {
        let weights = weights.map(|weights| weights.to_vec()).transpose()?;
        let query_ids = query_ids.map(|ids| ids.to_vec()).transpose()?;
        let labels = Array::new(labels)?;
        let labels = labels.view();
        let shard = shard.map_or(Shard::whole(labels.shape().1), |(team, runs)| {
            Shard::new(team.0.clone(), runs.into_iter().map(|(start, end)| start..end))
        });
        let labels = labels.to_vec();
        let targets = py.detach(|| data::Targets::of_shard(shard, labels, weights, query_ids));
        Ok(Self(Arc::new(targets.map_err(raise)?)))
    }

    /// The weighted mean of a value for each row, over the whole team.
    fn mean(&self, py: Python, values: PyReadonlyArray1<f64>) -> PyResult<f64> {
        let values = values.as_slice()?;
        let fill = |rows, tile: &mut [f64]| tile.copy_from_slice(&values[rows]);
        py.detach(|| self.0.mean_by_tiles(&Threads::default(), fill)).map_err(raise)
    }

    fn row_number(&self, row: usize) -> usize {
        self.0.row_number(row)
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
        let n_cells = table.n_cells() + table.n_rows() + table.n_columns();
        let data = py.detach(|| {
            TrainingData::new(
                &table,
                &n_levels,
                &targets.0,
                &params,
                &threads(n_jobs, 4 * n_cells)?,
            )
        });
        data.map(|data| Self::of(data, targets)).map_err(raise)
    }

    #[staticmethod]
    fn from_batches(
        py: Python,
        tables: Tables,
        n_levels: Vec<Option<u32>>,
        targets: &Targets,
        params: &str,
        n_jobs: Option<usize>,
        cache_dir: Option<PathBuf>,
    ) -> PyResult<Self> {
        let (params, cache_dir) = (parse(params)?, cache_dir.as_deref());
        let data = py.detach(|| {
            let threads = threads(n_jobs, 4 * targets.0.n_rows() * tables.n_columns())?;
            TrainingData::from_batches(&tables, &n_levels, &targets.0, &params, cache_dir, &threads)
        });
        data.map(|data| Self::of(data, targets)).map_err(raise)
    }
}

impl Bins {
    fn of(data: TrainingData, targets: &Targets) -> Self {
        Self { n_cells: data.n_cells() + targets.0.n_rows(), data: Arc::new(data) }
    }
}

/// Checks parameters that name no feature.
#[pyfunction]
pub fn check_params(params: &str) -> PyResult<()> {
    parse::<Params>(params)?.check(0).map_err(raise)
}
