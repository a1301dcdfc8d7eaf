//! Gradient-boosted trees.
//!
//! Data flows one way: [`data::Table`] → [`data::TrainingData`] → [`train::Trainer`], which turns
//! an [`objective::Objective`]'s gradients into trees → [`model::Model`] → predictions.

pub mod data;
mod error;
mod grow;
mod kernels;
pub mod memory;
pub mod metric;
pub mod model;
pub mod objective;
pub mod params;
pub mod predict;
mod random;
pub mod shap;
mod team;
mod threads;
pub mod train;

pub use error::{Error, Result};
pub use kernels::simd_level_name;
pub use ndarray;
pub use team::{Team, Transport};
pub use threads::Threads;
