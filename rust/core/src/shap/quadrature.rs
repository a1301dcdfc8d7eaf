//! Gauss-Legendre quadrature on [0, 1].

use std::f64::consts::PI;

/// Newton's method doubles the correct digits of a first guess that has two.
const NEWTON_STEPS: usize = 5;

#[derive(Clone, Copy)]
pub struct Point {
    pub t: f64,
    pub weight: f64,
}

/// One of the `count` points that together integrate any polynomial of degree below `2 * count`.
pub fn point(index: usize, count: usize) -> Point {
    let mut x = libm::cos(PI * (index as f64 + 0.75) / (count as f64 + 0.5));
    for _ in 0..NEWTON_STEPS {
        let (value, slope) = legendre(count, x);
        x -= value / slope;
    }
    let slope = legendre(count, x).1;
    Point { t: (1.0 - x) / 2.0, weight: 1.0 / ((1.0 - x) * (1.0 + x) * slope * slope) }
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
                let sum: f64 = points.iter().map(|p| p.weight * p.t.powi(power)).sum();
                assert!((sum * f64::from(power + 1) - 1.0).abs() < 1e-12, "{count} {power}");
            }
        }
    }
}
