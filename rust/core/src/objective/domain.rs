//! The values that labels, predictions and settings may take.

use std::fmt;

use crate::data::Targets;
use crate::error::{Result, ensure};

/// A set of finite numbers.
#[derive(Clone, Copy)]
pub enum Domain {
    Finite,
    AboveMinusOne,
    NotNegative,
    Positive,
    Share,
    InnerShare,
    Binary,
    Between(f64, f64),
    /// The whole numbers from 0 that are below this.
    Class(usize),
}

impl Domain {
    #[inline(always)]
    pub fn holds(self, value: f64) -> bool {
        let within = |low: f64, high: f64| (value >= low) & (value <= high);
        let above = |low: f64| (value > low) & (value <= f64::MAX);
        match self {
            Self::Finite => within(f64::MIN, f64::MAX),
            Self::AboveMinusOne => above(-1.0),
            Self::NotNegative => within(0.0, f64::MAX),
            Self::Positive => above(0.0),
            Self::Share => within(0.0, 1.0),
            Self::InnerShare => (value > 0.0) & (value < 1.0),
            Self::Binary => (value == 0.0) | (value == 1.0),
            Self::Between(low, high) => within(low, high),
            Self::Class(count) => (value < count as f64) & (value == f64::from(value as u32)),
        }
    }

    /// `user` is the objective or metric that needs them so.
    pub fn check_labels(self, user: &str, targets: &Targets) -> Result<()> {
        targets.require(&format!("{user} labels must be {self}"), |label| self.holds(label))
    }

    pub fn check_setting(self, name: &str, value: f64) -> Result<()> {
        ensure!(self.holds(value), "{name} must be {self}, got {value}");
        Ok(())
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Finite => write!(out, "finite"),
            Self::AboveMinusOne => write!(out, "finite and above -1"),
            Self::NotNegative => write!(out, "finite and not negative"),
            Self::Positive => write!(out, "finite and above 0"),
            Self::Share => write!(out, "between 0 and 1"),
            Self::InnerShare => write!(out, "above 0 and below 1"),
            Self::Binary => write!(out, "0 or 1"),
            Self::Between(low, high) => write!(out, "between {low} and {high}"),
            Self::Class(count) => write!(out, "whole numbers from 0 to {}", count - 1),
        }
    }
}
