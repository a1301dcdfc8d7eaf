//! The noise of an accelerated failure time model, computed so that far tails keep their digits.

use serde::Deserialize;

use crate::kernels::math::{exp, ln, sigmoid_pair, softplus};

const LN_SQRT_2PI: f64 = 0.918_938_533_204_672_8;
/// Keeps e^z, and sums of it, finite.
const LARGEST_EXPONENT: f64 = 300.0;
/// Under this width an interval's probability is better found from the density.
const NARROW: f64 = 1e-6;

/// A standard distribution of z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    Normal,
    Logistic,
    /// Gumbel's distribution of minima, which makes times Weibull.
    Extreme,
}

/// Minus the log of a probability or density, with its derivatives as z rises.
#[derive(Clone, Copy, Default)]
pub struct Surprise {
    pub value: f64,
    pub slope: f64,
    pub curvature: f64,
}

impl Surprise {
    /// The same, as a function of −z.
    #[inline(always)]
    fn mirrored(self) -> Self {
        Self { slope: -self.slope, ..self }
    }

    /// That of this tail without the smaller tail `far`.
    fn without(self, far: Self) -> Self {
        let gap = far.value - self.value;
        let (odds, apart) = (1.0 / libm::expm1(gap), self.slope - far.slope);
        if !odds.is_normal() {
            return self;
        }
        Self {
            value: self.value + libm::log1p(odds),
            slope: self.slope + odds * apart,
            curvature: self.curvature
                + odds * (self.curvature - far.curvature + (1.0 + odds) * apart * apart),
        }
    }
}

impl Distribution {
    #[inline(always)]
    pub(super) fn density(self, z: f64) -> Surprise {
        match self {
            Self::Normal => Surprise { value: 0.5 * z * z + LN_SQRT_2PI, slope: z, curvature: 1.0 },
            Self::Logistic => {
                let (p, q) = sigmoid_pair(z);
                Surprise { value: 2.0 * softplus(z) - z, slope: p - q, curvature: 2.0 * p * q }
            }
            Self::Extreme => {
                let w = exp(z.min(LARGEST_EXPONENT));
                Surprise { value: w - z, slope: w - 1.0, curvature: w }
            }
        }
    }

    /// Of falling between `low` and `high`, either of which may be infinite.
    #[inline(always)]
    pub(super) fn between(self, low: f64, high: f64) -> Surprise {
        match (low.is_finite(), high.is_finite()) {
            (false, false) => Surprise::default(),
            (true, false) => self.above(low),
            (false, true) => self.below(high),
            _ if high - low < NARROW => {
                let density = self.density(low.midpoint(high));
                Surprise { value: density.value - ln(high - low), ..density }
            }
            _ if low > 0.0 => self.above(low).without(self.above(high)),
            _ => self.below(high).without(self.below(low)),
        }
    }

    #[inline(always)]
    fn above(self, z: f64) -> Surprise {
        match self {
            // Far out, erfc underflows, and the hazard has an asymptotic series.
            Self::Normal if z > 30.0 => {
                let u = 1.0 / (z * z);
                let excess = (1.0 + u * (-2.0 + u * (10.0 + u * (-74.0 + u * 706.0)))) / z;
                let hazard = z + excess;
                let value = self.density(z).value + ln(hazard);
                Surprise { value, slope: hazard, curvature: hazard * excess }
            }
            Self::Normal => {
                let tail = 0.5 * libm::erfc(z * std::f64::consts::FRAC_1_SQRT_2);
                let hazard = exp(-self.density(z).value) / tail;
                Surprise { value: -ln(tail), slope: hazard, curvature: hazard * (hazard - z) }
            }
            Self::Logistic => {
                let (p, q) = sigmoid_pair(z);
                Surprise { value: softplus(z), slope: p, curvature: p * q }
            }
            Self::Extreme => {
                let w = exp(z.min(LARGEST_EXPONENT));
                Surprise { value: w, slope: w, curvature: w }
            }
        }
    }

    #[inline(always)]
    fn below(self, z: f64) -> Surprise {
        match self {
            Self::Normal | Self::Logistic => self.above(-z).mirrored(),
            Self::Extreme if z < -40.0 => Surprise { value: -z, slope: -1.0, curvature: 0.0 },
            Self::Extreme => {
                let w = exp(z.min(LARGEST_EXPONENT));
                let tail = -libm::expm1(-w);
                let ratio = w * exp(-w) / tail;
                Surprise { value: -ln(tail), slope: -ratio, curvature: ratio * (ratio + w - 1.0) }
            }
        }
    }
}
