//! An objective written in Python.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use rboost_core::data::Targets;
use rboost_core::model::Link;
use rboost_core::objective::{Derivatives, Objective, Start, Stepping};
use rboost_core::{Error, Result, Threads, memory};

use crate::arrays::to_numpy;
use crate::runtime::parse;

const TASK_ROWS: usize = 32_768;

/// `function(scores, output)` returns gradients and hessians, where a single hessian serves all.
/// With an `output`, only that output's gradients are read.
#[pyclass(frozen, module = "rboost._core")]
pub struct Callback {
    function: Py<PyAny>,
    link: Link,
    first_guess: Vec<f64>,
    rescales: bool,
    precision: f64,
}

#[pymethods]
impl Callback {
    #[new]
    #[pyo3(signature = (function, link, first_guess, rescales, precision=0.0))]
    fn new(
        function: Py<PyAny>,
        link: &str,
        first_guess: Vec<f64>,
        rescales: bool,
        precision: f64,
    ) -> PyResult<Self> {
        Ok(Self { function, link: parse(link)?, first_guess, rescales, precision })
    }
}

impl Callback {
    pub fn to_objective(&self, py: Python) -> Box<dyn Objective> {
        let (link, first_guess) = (self.link.clone(), self.first_guess.clone());
        Box::new(Self { function: self.function.clone_ref(py), link, first_guess, ..*self })
    }

    fn call(
        &self,
        scores: &[f64],
        output: Option<usize>,
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        let shape = (self.n_outputs(), scores.len() / self.n_outputs());
        // The function may keep its argument, so it gets a copy.
        let scores = memory::copy(scores, threads)?;
        let called = Python::attach(|py| {
            let returned = self.function.bind(py).call1((to_numpy(py, shape, scores), output))?;
            let (g, h): (PyReadonlyArray2<f64>, PyReadonlyArray2<f64>) = returned.extract()?;
            let (g, h) = (g.as_slice()?, h.as_slice()?);
            PyResult::Ok(py.detach(|| interleave(g, h, out, threads)))
        });
        called.map_err(|error| Error::Callback(Box::new(error)))?
    }
}

fn interleave(g: &[f64], h: &[f64], out: &mut [Derivatives], threads: &Threads) -> Result<()> {
    threads.map(
        out.chunks_mut(TASK_ROWS).zip(g.chunks(TASK_ROWS)).enumerate(),
        |(task, (out, g))| {
            let cells = out.iter_mut().zip(g);
            match *h {
                [h] => cells.for_each(|(out, &g)| *out = Derivatives { g, h }),
                _ => cells
                    .zip(&h[task * TASK_ROWS..])
                    .for_each(|((out, &g), &h)| *out = Derivatives { g, h }),
            }
        },
    )?;
    Ok(())
}

impl Objective for Callback {
    fn n_outputs(&self) -> usize {
        self.first_guess.len()
    }

    fn link(&self) -> Link {
        self.link.clone()
    }

    fn derivatives(
        &self,
        _: &Targets,
        scores: &[f64],
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        self.call(scores, None, out, threads)
    }

    fn slopes(
        &self,
        _: &Targets,
        scores: &[f64],
        output: usize,
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        self.call(scores, Some(output), out, threads)
    }

    fn start(&self, _: &Targets, _: Option<&[f64]>, _: &Threads) -> Result<Start> {
        Ok(Start::SearchFrom(self.first_guess.clone()))
    }

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Guarded
    }

    fn precision(&self) -> f64 {
        self.precision
    }

    fn rescales(&self) -> bool {
        self.rescales
    }
}
