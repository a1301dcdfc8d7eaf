//! An immutable model: its predictions, its trees and its file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use numpy::{
    PyArray1, PyArray2, PyArrayDyn, PyReadonlyArray2, PyReadwriteArray2, PyUntypedArray, prelude::*,
};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rboost_core::Threads;
use rboost_core::model::{self, Branch, Condition};
use rboost_core::ndarray::{ArrayView2, ShapeBuilder};
use rboost_core::predict::{Predictor, add_rounds, rounds_work};
use rboost_core::shap::Explainer;

use crate::arrays::{TableArrays, filled, optional_slice, to_numpy};
use crate::runtime::{raise, raise_for, threads};

#[pyclass(frozen, module = "rboost._core")]
pub struct Model {
    predictor: Predictor,
    explainer: OnceLock<Explainer>,
}

impl Model {
    pub fn new(model: model::Model) -> Self {
        Self { predictor: Predictor::new(model), explainer: OnceLock::new() }
    }

    pub fn inner(&self) -> &model::Model {
        self.predictor.model()
    }

    /// SHAP values, which have one axis of features, or interactions, which have two.
    fn explain<'py>(
        &self,
        py: Python<'py>,
        table: TableArrays,
        margin: Option<PyReadonlyArray2<f64>>,
        n_jobs: Option<usize>,
        n_axes: usize,
    ) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        let (model, table, margin) = (self.inner(), table.view()?, optional_slice(&margin)?);
        let mut shape = vec![table.n_rows()];
        shape.extend(Some(model.n_outputs()).filter(|&n_outputs| n_outputs > 1));
        shape.extend(std::iter::repeat_n(model.n_features() + 1, n_axes));
        filled(py, &shape, |zeros| {
            let explainer = self.explainer.get_or_init(|| Explainer::new(model.clone()));
            let threads = threads(n_jobs, explainer.work(table.n_rows()).max(zeros.len() / 8))?;
            match n_axes {
                1 => explainer.values(&table, margin, zeros, &threads),
                _ => explainer.interactions(&table, margin, zeros, &threads),
            }
        })
    }
}

#[pymethods]
impl Model {
    #[getter]
    fn n_features(&self) -> usize {
        self.inner().n_features()
    }

    #[getter]
    fn n_rounds(&self) -> usize {
        self.inner().n_rounds()
    }

    #[getter]
    fn n_trees(&self) -> usize {
        self.inner().trees().len()
    }

    #[getter]
    fn base_score(&self) -> Vec<f64> {
        self.inner().base_score().to_vec()
    }

    fn truncated(&self, n_rounds: usize) -> Self {
        let mut model = self.inner().clone();
        model.truncate(n_rounds);
        Self::new(model)
    }

    fn last_round(&self) -> Self {
        Self::new(self.inner().last_round())
    }

    /// This model, with the trees of `last_round` as one more round.
    fn followed_by(&self, last_round: &Self) -> PyResult<Self> {
        let mut model = self.inner().clone();
        let trees = last_round.inner().trees().iter().map(|tree| (**tree).clone());
        model.push_round(trees.collect()).map_err(raise)?;
        Ok(Self::new(model))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        table: TableArrays,
        n_rounds: usize,
        margin: Option<PyReadonlyArray2<f64>>,
        raw: bool,
        n_jobs: Option<usize>,
    ) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        let (table, margin) = (table.view()?, optional_slice(&margin)?);
        filled(py, &[self.inner().n_outputs(), table.n_rows()], |scores| {
            let work = if n_rounds == 0 { 0 } else { self.predictor.work(&table) };
            let threads = threads(n_jobs, work.max(scores.len() / 4))?;
            self.predictor.predict_into(&table, n_rounds, margin, raw, scores, &threads)
        })
    }

    /// The predictions for a plain array, in their final shape. `None` for any other array, and for
    /// work that is long enough to need interrupting. `thread_count` reads `n_jobs`, if threads would help.
    fn predict_brief<'py>(
        &self,
        py: Python<'py>,
        array: &Bound<'py, PyUntypedArray>,
        raw: bool,
        n_jobs: &Bound<'py, PyAny>,
        thread_count: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let model = self.inner();
        let fits =
            matches!(*array.shape(), [n_rows, width] if n_rows > 0 && width == model.n_features());
        let Some(Ok(table)) = fits.then(|| array.extract::<TableArrays>()) else {
            return Ok(None);
        };
        let table = table.view()?;
        let shape = (table.n_rows(), model.n_outputs());
        let work = self.predictor.work(&table).max(shape.0.saturating_mul(shape.1) / 4);
        if !Predictor::is_brief(work) {
            return Ok(None);
        }
        let pooled = match Threads::is_tiny(work) {
            true => None,
            false => Some(threads(thread_count.call1((n_jobs,))?.extract()?, work).map_err(raise)?),
        };
        let threads = pooled.as_ref().unwrap_or(Threads::serial());
        let predict = || self.predictor.predict(&table, model.n_rounds(), None, raw, threads);
        // Handing over the GIL would take longer than one row.
        let is_instant = shape.0 == 1 && pooled.is_none();
        let scores = if is_instant { predict() } else { py.detach(predict) }.map_err(raise)?;
        Ok(Some(match shape.1 {
            1 => PyArray1::from_slice(py, &scores).into_any(),
            _ => {
                let by_output = ArrayView2::from_shape(shape.f(), &scores);
                by_output.expect("the engine filled the shape").to_pyarray(py).into_any()
            }
        }))
    }

    fn add_round(
        &self,
        py: Python,
        round: usize,
        table: TableArrays,
        mut scores: PyReadwriteArray2<f64>,
        n_jobs: Option<usize>,
    ) -> PyResult<()> {
        let (model, table, scores) = (self.inner(), table.view()?, scores.as_slice_mut()?);
        let added = py.detach(|| {
            let work = rounds_work(model, round..round + 1, table.n_rows())?;
            add_rounds(model, round..round + 1, &table, scores, &threads(n_jobs, work)?)
        });
        added.map_err(raise)
    }

    fn apply_link<'py>(
        &self,
        py: Python<'py>,
        scores: PyReadonlyArray2<f64>,
        n_jobs: Option<usize>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (mut values, n_rows) = (scores.to_vec()?, scores.shape()[1]);
        let work = values.len() / 4;
        py.detach(|| self.inner().link().apply(&mut values, n_rows, &threads(n_jobs, work)?))
            .map_err(raise)?;
        Ok(to_numpy(py, (scores.shape()[0], n_rows), values))
    }

    fn leaves<'py>(
        &self,
        py: Python<'py>,
        table: TableArrays,
        n_jobs: Option<usize>,
    ) -> PyResult<Bound<'py, PyArrayDyn<i32>>> {
        let table = table.view()?;
        filled(py, &[table.n_rows(), self.n_trees()], |nodes| {
            self.predictor.leaves(&table, nodes, &threads(n_jobs, self.predictor.work(&table))?)
        })
    }

    fn shap_values<'py>(
        &self,
        py: Python<'py>,
        table: TableArrays,
        margin: Option<PyReadonlyArray2<f64>>,
        n_jobs: Option<usize>,
    ) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        self.explain(py, table, margin, n_jobs, 1)
    }

    fn shap_interactions<'py>(
        &self,
        py: Python<'py>,
        table: TableArrays,
        margin: Option<PyReadonlyArray2<f64>>,
        n_jobs: Option<usize>,
    ) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        self.explain(py, table, margin, n_jobs, 2)
    }

    /// The fields of an `rboost.Tree`, with categories as level numbers.
    fn tree<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyDict>> {
        let tree = self.inner().trees().get(index).ok_or_else(|| PyIndexError::new_err(index))?;
        let branches = || tree.nodes.iter().map(|node| node.branch.as_ref());
        let indexes = |field: fn(&Branch) -> u32| {
            PyArray1::from_iter(py, branches().map(|b| b.map_or(-1, |b| field(b) as i32)))
        };
        let (mut thresholds, categories) = (vec![0.0; tree.nodes.len()], PyDict::new(py));
        for (node, branch) in branches().enumerate() {
            match branch.map(|branch| &branch.condition) {
                Some(Condition::Below(threshold)) => thresholds[node] = *threshold,
                Some(Condition::In(levels)) => categories.set_item(node, levels)?,
                None => {}
            }
        }
        let fields = PyDict::new(py);
        fields.set_item("output", tree.output)?;
        fields.set_item("feature", indexes(|branch| branch.feature))?;
        fields.set_item("left", indexes(|branch| branch.left))?;
        fields.set_item("right", indexes(|branch| branch.left + 1))?;
        fields.set_item("threshold", PyArray1::from_vec(py, thresholds))?;
        fields.set_item("categories", categories)?;
        fields.set_item(
            "missing_left",
            PyArray1::from_iter(py, branches().map(|b| b.is_some_and(|b| b.missing_left))),
        )?;
        fields.set_item(
            "gain",
            PyArray1::from_iter(py, branches().map(|b| b.map_or(0.0, |b| b.gain))),
        )?;
        fields
            .set_item("value", PyArray1::from_iter(py, tree.nodes.iter().map(|node| node.value)))?;
        fields
            .set_item("cover", PyArray1::from_iter(py, tree.nodes.iter().map(|node| node.cover)))?;
        Ok(fields)
    }

    /// The link, as JSON.
    #[getter]
    fn link(&self) -> String {
        serde_json::json!(self.inner().link()).to_string()
    }

    /// The number of trees in each round.
    fn round_sizes(&self) -> PyResult<Vec<usize>> {
        let size = |round| Ok(self.inner().trees_of(round..round + 1).map_err(raise)?.len());
        (0..self.n_rounds()).map(size).collect()
    }

    fn check_levels(&self, n_levels: BTreeMap<u32, u32>) -> PyResult<()> {
        self.inner().check_levels(&n_levels).map_err(raise)
    }

    #[pyo3(signature = (metadata, n_jobs=None))]
    fn to_json(&self, py: Python, metadata: &str, n_jobs: Option<usize>) -> PyResult<Vec<u8>> {
        let work = self.inner().writing_work();
        py.detach(|| self.inner().to_json(metadata, &threads(n_jobs, work)?)).map_err(raise)
    }

    #[staticmethod]
    fn from_json<'a>(py: Python, json: &'a [u8]) -> PyResult<(Self, &'a str)> {
        let read = py.detach(|| model::Model::from_json(json, &threads(None, json.len() / 2)?));
        read.map(|(model, metadata)| (Self::new(model), metadata)).map_err(raise)
    }
}

#[pyfunction]
pub fn write_whole(py: Python, path: PathBuf, content: &[u8]) -> PyResult<()> {
    py.detach(|| model::write_whole(&path, content)).map_err(|error| raise_for(&path, error))
}
