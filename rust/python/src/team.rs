//! A team whose messages Python carries.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rboost_core::{Error, Result, Transport};

use crate::runtime::raise;

/// `post` has the methods `send(to, message)` and `receive(sender)`.
#[pyclass(frozen, module = "rboost._core")]
pub struct Team(pub rboost_core::Team);

#[pymethods]
impl Team {
    #[new]
    fn new(rank: usize, size: usize, post: Py<PyAny>) -> Self {
        Self(rboost_core::Team::new(rank, size, Arc::new(Post(post))))
    }

    fn gather(&self, py: Python, mine: &[u8]) -> PyResult<Vec<Vec<u8>>> {
        py.detach(|| self.0.gather(mine)).map_err(raise)
    }
}

struct Post(Py<PyAny>);

impl Transport for Post {
    fn send(&self, to: usize, message: &[u8]) -> Result<()> {
        let sent = Python::attach(|py| self.0.call_method1(py, "send", (to, message)).map(drop));
        sent.map_err(|error| Error::Callback(Box::new(error)))
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        let received = Python::attach(|py| {
            let message = self.0.bind(py).call_method1("receive", (from,))?;
            PyResult::Ok(message.cast::<PyBytes>()?.as_bytes().to_vec())
        });
        received.map_err(|error| Error::Callback(Box::new(error)))
    }
}
