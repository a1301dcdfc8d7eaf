//! Rows going down trees: one by one in steps, or as whole sets through splits.

pub mod rows;
pub mod splits;
pub mod steps;
