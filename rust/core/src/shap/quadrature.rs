//! Gauss-Legendre quadrature on [0, 1].

use std::f64::consts::PI;

use crate::data::blocks;
use crate::error::Result;
use crate::threads::Threads;

/// Newton's method doubles the correct digits of a first guess that has two.
const NEWTON_STEPS: usize = 5;

/// One pass over a tree takes up to this many points.
pub const PASS_POINTS: usize = 8;

#[derive(Default)]
pub struct Points {
    pub count: usize,
    pub t: [f64; PASS_POINTS],
    pub weights: [f64; PASS_POINTS],
    /// g where o = 0, which is -1 / (1 - t) for any z.
    pub stray_slopes: [f64; PASS_POINTS],
}

/// Enough points for paths of so many features. A long rule is slow to find, so its count is
/// rounded up by as much as an eighth, for trees to share it.
pub fn n_points(n_distinct: usize) -> usize {
    let least = n_distinct.div_ceil(2);
    least.next_multiple_of((least.next_power_of_two() / 16).max(1))
}

/// The `count` points that together integrate any polynomial of degree below `2 * count`, by pass.
pub fn rule(count: usize, threads: &Threads) -> Result<Vec<Points>> {
    let pass = |indexes: std::ops::Range<usize>| {
        threads.check()?;
        let mut points =
            Points { count: indexes.len(), t: [0.5; PASS_POINTS], ..Points::default() };
        for (at, index) in indexes.enumerate() {
            (points.t[at], points.weights[at]) = point(index, count);
        }
        Ok(Points { stray_slopes: points.t.map(|t| -1.0 / (1.0 - t)), ..points })
    };
    blocks(count, PASS_POINTS).map(pass).collect()
}

/// A point's place and weight.
fn point(index: usize, count: usize) -> (f64, f64) {
    let mut x = libm::cos(PI * (index as f64 + 0.75) / (count as f64 + 0.5));
    for _ in 0..NEWTON_STEPS {
        let (value, slope) = legendre(count, x);
        x -= value / slope;
    }
    let slope = legendre(count, x).1;
    ((1.0 - x) / 2.0, 1.0 / ((1.0 - x) * (1.0 + x) * slope * slope))
}

/// The Legendre polynomial and its derivative, by Bonnet's recursion.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    let (mut lower, mut value) = (1.0, x);
    for n in (1..degree).map(|n| n as f64) {
        (lower, value) = (value, ((2.0 * n + 1.0) * x * value - n * lower) / (n + 1.0));
    }
    (value, degree as f64 * (lower - x * value) / ((1.0 - x) * (1.0 + x)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powers_are_integrated_exactly() {
        for count in [1, 2, 3, 7, 40, 500] {
            let points: Vec<_> = (0..count).map(|index| point(index, count)).collect();
            for power in 0..2 * count as i32 {
                let sum: f64 = points.iter().map(|(t, weight)| weight * t.powi(power)).sum();
                assert!((sum * f64::from(power + 1) - 1.0).abs() < 1e-12, "{count} {power}");
            }
        }
    }
}
