//! Fixed-point sums of gradients and hessians.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use bytemuck::{Pod, Zeroable};

use super::vectorized;

/// A gradient and a hessian in fixed point, so that sums do not depend on their order.
///
/// Every row in a tree's sample has `h >= 1`, so `h == 0` means "no rows".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Sums {
    pub g: i64,
    pub h: i64,
}

impl Sums {
    pub const ZERO: Self = Self { g: 0, h: 0 };

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.h == 0
    }

    #[inline(always)]
    pub fn of(parts: &[Self]) -> Self {
        parts.iter().fold(Self::ZERO, |total, &part| total + part)
    }

    /// Takes each of `parts` from its total.
    pub fn subtract_each(totals: &mut [Self], parts: &[Self]) {
        vectorized!(totals.iter_mut().zip(parts).for_each(|(total, &part)| *total -= part));
    }
}

impl Add for Sums {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { g: self.g + other.g, h: self.h + other.h }
    }
}

impl Sub for Sums {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { g: self.g - other.g, h: self.h - other.h }
    }
}

impl AddAssign for Sums {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Sums {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
