//! A search for the point where a loss stops falling, which needs no curvature.

/// Finds the distance at which a slope that is negative at 0 first reaches 0.
///
/// The caller evaluates the slope at [`Self::trial`] and reports it, so that many searches can
/// share one call of the objective. A slope that is not finite counts as past the root.
#[derive(Clone, Copy, Debug)]
pub struct RootSearch {
    pub trial: f64,
    first_slope: f64,
    /// The (distance, slope) known to be short of the root, and that known to be past it.
    short: (f64, f64),
    past: (f64, f64),
    /// The factor of the next jump, while one end of the bracket is unknown.
    stride: f64,
    bisect_next: bool,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Searching,
    Found,
    NoRoot,
}

/// When a search has come close enough.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// The slope left, as a share of that at 0.
    pub slope: f64,
    /// The bracket's width, as a share of the distance, or of `scale` if that is larger.
    pub width: f64,
    pub scale: f64,
}

impl RootSearch {
    const FARTHEST: f64 = 1e300;

    pub fn new(first_slope: f64, guess: f64) -> Self {
        Self {
            trial: if guess.is_normal() { guess.abs() } else { 1.0 },
            first_slope,
            short: (0.0, first_slope),
            past: (f64::INFINITY, f64::NAN),
            stride: 2.0,
            bisect_next: false,
            state: State::Searching,
        }
    }

    pub fn is_done(&self) -> bool {
        self.state != State::Searching
    }

    /// A distance known to be short of the root.
    pub fn at_least(&self) -> f64 {
        self.short.0
    }

    /// The best distance so far, or `None` if the loss falls without end.
    pub fn root(&self) -> Option<f64> {
        match self.state {
            State::Found => Some(self.trial),
            State::Searching if self.past.0.is_finite() => Some(self.short.0),
            _ => None,
        }
    }

    pub fn report(&mut self, slope: f64, tolerance: Tolerance) {
        // A slope of exactly 0 may lie far along a flat stretch, whose near edge is wanted.
        if slope != 0.0 && slope.abs() <= tolerance.slope * self.first_slope.abs() {
            self.state = State::Found;
            return;
        }
        let old_width = self.past.0 - self.short.0;
        let is_on_flat_stretch = slope == 0.0 && self.past.1 == 0.0;
        if slope < 0.0 && slope.is_finite() {
            self.short = (self.trial, slope);
        } else {
            self.past = (self.trial, slope);
        }
        let ((low, low_slope), (high, high_slope)) = (self.short, self.past);
        let (width, enough) =
            (high - low, (tolerance.width * low.max(tolerance.scale)).max(f64::MIN_POSITIVE));
        let secant = low + width * (low_slope / (low_slope - high_slope));
        if low > Self::FARTHEST {
            self.state = State::NoRoot;
        } else if width <= enough {
            let overflowed = !high_slope.is_finite() && low_slope <= self.first_slope && low > 0.0;
            self.state = if overflowed { State::NoRoot } else { State::Found };
            // In a loose bracket the secant may lie far past a kink, with tied labels on it.
            self.trial = if high_slope == 0.0 {
                high
            } else if high_slope.is_finite() && high <= 2.0 * low {
                secant
            } else {
                low
            };
        } else if high.is_infinite() {
            self.trial = low * self.next_stride();
        } else {
            let interpolates = high_slope.is_finite() && !self.bisect_next && !is_on_flat_stretch;
            // Bisect once interpolation has failed to narrow the bracket, every other time while
            // that spans magnitudes, and for as long as the slopes are too unlike to trust it.
            let is_vast = old_width.is_infinite() || high >= 17.0 * low;
            self.bisect_next = interpolates && (is_vast || width > 0.61 * old_width);
            self.trial = if interpolates
                && (high_slope == 0.0 || high < 17.0 * low || high_slope < -17.1 * low_slope)
            {
                let margin = (0.5 * enough).max(tolerance.width * 0.5 * high).min(0.5 * width);
                secant.clamp(low + margin, high - margin)
            } else if low == 0.0 {
                high / self.next_stride()
            } else {
                low.sqrt() * high.sqrt()
            };
            self.trial = self.trial.clamp(low.next_up(), high);
        }
    }

    fn next_stride(&mut self) -> f64 {
        let stride = self.stride;
        self.stride = (2.0 * stride).min(1e6);
        stride
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn solve(slope: impl Fn(f64) -> f64, guess: f64) -> Option<f64> {
        let mut search = RootSearch::new(slope(0.0), guess);
        for _ in 0..150 {
            search.report(slope(search.trial), Tolerance { slope: 0.0, width: 1e-9, scale: 0.0 });
            if search.is_done() {
                return search.root();
            }
        }
        panic!("the search did not end: {search:?}");
    }

    #[test]
    fn finds_roots_at_any_scale_and_of_any_shape() {
        for root in [1e-9f64, 0.3, 7.0, 500.0] {
            let shapes: [&dyn Fn(f64) -> f64; 4] =
                [&|x| x - root, &|x| (x - root).signum(), &|x| (x - root).exp_m1(), &|x| {
                    (x - root).min(0.0)
                }];
            for (shape, guess) in
                shapes.iter().flat_map(|shape| [1e-6, 1.0, 1e12, 1e130].map(|guess| (shape, guess)))
            {
                assert!((solve(shape, guess).unwrap() / root - 1.0).abs() < 1e-8);
            }
        }
    }

    #[test]
    fn a_loss_that_falls_without_end_has_no_root() {
        assert_eq!(solve(|_| -1.0, 1.0), None);
        assert_eq!(solve(|x| -x.exp(), 1.0), None);
    }
}
