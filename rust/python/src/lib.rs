//! `rboost._core`: the thin binding of the engine. `python/rboost/_core.pyi` describes it.
//!
//! Settings cross as JSON. Scores and labels cross as C-ordered arrays of shape (outputs, rows).

mod arrays;
mod callback;
mod data;
mod model;
mod runtime;
mod team;
mod training;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const LEAST_GAP: f64 = rboost_core::model::Link::LEAST_GAP;
    #[pymodule_export]
    const MAX_FEATURES: usize = rboost_core::data::MAX_FEATURES;
    #[pymodule_export]
    const MAX_OUTPUTS: usize = rboost_core::model::MAX_OUTPUTS;
    #[pymodule_export]
    const MAX_ROWS: usize = rboost_core::data::MAX_ROWS;
    #[pymodule_export]
    const MAX_SCORES: usize = rboost_core::train::MAX_SCORES;

    #[pymodule_export]
    use crate::{
        callback::Callback,
        data::{Bins, Targets, check_params},
        model::{Model, write_whole},
        runtime::{available_threads, seconds_waited, simd_level},
        team::Team,
        training::{Metric, Trainer, check_labels},
    };
}
