//! The trainer, and metrics.

use numpy::{PyArray2, PyReadonlyArray2, prelude::*};
use pyo3::prelude::*;
use rboost_core::metric;
use rboost_core::objective::{Builtin, Objective};
use rboost_core::train::{self, Problem};

use crate::arrays::{optional_slice, to_numpy};
use crate::callback::Callback;
use crate::data::{Bins, Targets};
use crate::model::Model;
use crate::runtime::{parse, raise, threads};

#[pyclass(module = "rboost._core")]
pub struct Trainer(train::Trainer);

/// A model to go on from, with its training scores; or a base score and margins.
#[derive(FromPyObject)]
enum Origin<'py> {
    Resumed(PyRef<'py, Model>, PyReadonlyArray2<'py, f64>),
    Fresh(Option<Vec<f64>>, Option<PyReadonlyArray2<'py, f64>>),
}

#[pymethods]
impl Trainer {
    #[new]
    fn new(
        py: Python,
        bins: &Bins,
        targets: &Targets,
        objective: &Bound<PyAny>,
        params: &str,
        origin: Origin,
        n_jobs: Option<usize>,
    ) -> PyResult<Self> {
        let n_outputs = match &origin {
            Origin::Resumed(model, _) => Some(model.inner().n_outputs()),
            Origin::Fresh(..) => None,
        };
        let objective = match objective.cast::<Callback>() {
            Ok(callback) => callback.get().to_objective(py),
            Err(_) => bind(py, objective.extract()?, targets, n_outputs, n_jobs)?,
        };
        let threads = threads(n_jobs, 4 * bins.n_cells * objective.n_outputs()).map_err(raise)?;
        let problem = Problem {
            data: bins.data.clone(),
            targets: targets.0.clone(),
            objective,
            params: parse(params)?,
            threads,
        };
        let trainer = match origin {
            Origin::Resumed(model, scores) => {
                train::Trainer::resume(problem, model.inner().clone(), scores.to_vec()?)
            }
            Origin::Fresh(base_score, margin) => {
                let margin = optional_slice(&margin)?;
                py.detach(|| train::Trainer::new(problem, base_score, margin))
            }
        };
        trainer.map(Self).map_err(raise)
    }

    /// Adds `count` rounds, and returns the last alone.
    fn rounds(&mut self, py: Python, learning_rate: f64, count: usize) -> PyResult<Model> {
        py.detach(|| self.0.rounds(learning_rate, count)).map_err(raise)?;
        Ok(Model::new(self.0.model().last_round()))
    }

    fn model(&self) -> Model {
        Model::new(self.0.model().clone())
    }

    fn scores<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        let (scores, n_outputs) = (self.0.scores(), self.0.model().n_outputs());
        to_numpy(py, (n_outputs, scores.len() / n_outputs), scores.to_vec())
    }
}

fn bind(
    py: Python,
    objective: &str,
    targets: &Targets,
    n_outputs: Option<usize>,
    n_jobs: Option<usize>,
) -> PyResult<Box<dyn Objective>> {
    let (objective, targets) = (parse::<Builtin>(objective)?, &targets.0);
    py.detach(|| objective.bind(targets, n_outputs, &threads(n_jobs, targets.n_rows())?))
        .map_err(raise)
}

/// Fails unless the labels suit a built-in objective, and a model of `n_outputs` if that is given.
#[pyfunction]
pub fn check_labels(
    py: Python,
    objective: &str,
    targets: &Targets,
    n_outputs: Option<usize>,
    n_jobs: Option<usize>,
) -> PyResult<()> {
    bind(py, objective, targets, n_outputs, n_jobs).map(drop)
}

#[pyclass(frozen, module = "rboost._core")]
pub struct Metric(metric::Metric);

#[pymethods]
impl Metric {
    #[new]
    fn new(spec: &str) -> PyResult<Self> {
        let metric: metric::Metric = parse(spec)?;
        metric.check().map_err(raise)?;
        Ok(Self(metric))
    }

    #[getter]
    fn greater_is_better(&self) -> bool {
        self.0.greater_is_better()
    }

    fn evaluate(
        &self,
        py: Python,
        targets: &Targets,
        predictions: PyReadonlyArray2<f64>,
        n_jobs: Option<usize>,
    ) -> PyResult<f64> {
        let predictions = predictions.as_slice()?;
        py.detach(|| self.0.evaluate(&targets.0, predictions, &threads(n_jobs, predictions.len())?))
            .map_err(raise)
    }
}
