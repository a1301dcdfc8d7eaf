//! Grows one tree from gradients.
//!
//! The `grower` decides which nodes to split and never touches a row. It asks the `finder`, which
//! sums each node's rows by bin (`histogram`, `screen`, `sorted`) and has a `scan` score the candidates.
//! Across workers it asks the `pooled` finder instead.

mod approx;
mod categorical;
mod contenders;
mod cuts;
mod features;
mod finder;
mod fixed_point;
mod gain;
mod gradients;
mod grower;
mod histogram;
mod leaves;
mod pooled;
mod prune;
mod router;
mod rows;
mod scan;
mod screen;
mod sieve;
mod sorted;
mod split;
mod splitter;

pub use approx::Proposer;
pub use gain::Bounds;
pub use gradients::{Gradients, Preparation};
pub use grower::{Grown, Soil, grow};
pub use leaves::{Leaves, add_values, sum_by_leaf};
pub use rows::Rows;
