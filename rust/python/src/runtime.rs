//! Errors, settings and threads at the border with Python.

use std::path::Path;
use std::sync::Mutex;

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rboost_core::{Error, Threads};
use serde::de::DeserializeOwned;

/// What a signal handler raised while the engine was running. Only the main thread sets it.
static SIGNALLED: Mutex<Option<PyErr>> = Mutex::new(None);

/// The exception that a user would expect for an engine error.
pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::Io(error) => error.into(),
        Error::Cache(directory, cause) => {
            let message = format!("cannot keep the bins in cache_dir: {}", cause.kind());
            PyOSError::new_err((cause.raw_os_error(), message, directory.into_os_string()))
        }
        Error::Callback(error) => match error.downcast::<PyErr>() {
            Ok(error) => *error,
            Err(error) => PyRuntimeError::new_err(error.to_string()),
        },
        Error::Interrupted => {
            let signalled = SIGNALLED.lock().ok().and_then(|mut signalled| signalled.take());
            signalled.unwrap_or_else(|| PyKeyboardInterrupt::new_err(()))
        }
    }
}

/// [`raise`] for work on a file, which an `OSError` then names.
pub fn raise_for(path: &Path, error: Error) -> PyErr {
    match &error {
        Error::Io(cause) => match cause.raw_os_error() {
            Some(number) => {
                PyOSError::new_err((number, cause.kind().to_string(), path.as_os_str().to_owned()))
            }
            None => raise(error),
        },
        _ => raise(error),
    }
}

pub fn parse<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Threads for a job of about `work` steps, which a signal such as Ctrl-C interrupts.
pub fn threads(n_jobs: Option<usize>, work: usize) -> rboost_core::Result<Threads> {
    Ok(Threads::new(n_jobs, work)?.with_interrupt(|| {
        let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) else {
            return false;
        };
        SIGNALLED.lock().map(|mut signalled| *signalled = Some(raised)).is_ok()
    }))
}

#[pyfunction]
pub fn available_threads() -> usize {
    Threads::available()
}

/// How long the engine's threads have been awake with nothing to do, which is processor time too.
#[pyfunction]
pub fn seconds_waited() -> f64 {
    Threads::time_waited().as_secs_f64()
}

#[pyfunction]
pub fn simd_level() -> PyResult<&'static str> {
    rboost_core::simd_level_name().map_err(raise)
}
