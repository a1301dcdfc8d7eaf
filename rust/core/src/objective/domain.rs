//! The values that labels, predictions and settings may take.

use std::fmt;

use crate::data::Targets;
use crate::error::{Result, ensure};
use crate::kernels::math::round;
use crate::kernels::vectorized;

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
    /// The least and the greatest value, and whether values must be whole.
    #[inline(always)]
    fn limits(self) -> (f64, f64, bool) {
        match self {
            Self::Finite => (f64::MIN, f64::MAX, false),
            Self::AboveMinusOne => ((-1f64).next_up(), f64::MAX, false),
            Self::NotNegative => (0.0, f64::MAX, false),
            Self::Positive => (0f64.next_up(), f64::MAX, false),
            Self::Share => (0.0, 1.0, false),
            Self::InnerShare => (0f64.next_up(), 1f64.next_down(), false),
            Self::Binary => (0.0, 1.0, true),
            Self::Between(low, high) => (low, high, false),
            Self::Class(count) => (0.0, count as f64 - 1.0, true),
        }
    }

    #[inline(always)]
    pub fn holds(self, value: f64) -> bool {
        is_within(self.limits(), value)
    }

    pub fn holds_all(self, values: &[f64]) -> bool {
        let (limits, mut count) = (self.limits(), 0);
        vectorized!(for &value in values {
            count += usize::from(is_within(limits, value));
        });
        count == values.len()
    }

    /// `user` is the objective or metric that needs them so.
    pub fn check_labels(self, user: &str, targets: &Targets) -> Result<()> {
        if self.holds_all(targets.labels()) {
            return Ok(());
        }
        targets.require(&format!("{user} labels must be {self}"), |label| self.holds(label))
    }

    pub fn check_setting(self, name: &str, value: f64) -> Result<()> {
        ensure!(self.holds(value), "{name} must be {self}, got {value}");
        Ok(())
    }
}

#[inline(always)]
fn is_within((low, high, is_whole): (f64, f64, bool), value: f64) -> bool {
    (value >= low) & (value <= high) & (!is_whole | (value == round(value)))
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
