//! Cox's partial likelihood, with Breslow's rule for tied times.

use super::{Derivatives, Domain, LOG_LINK_CAP, Objective, Start, Stepping};
use crate::data::Targets;
use crate::error::{Result, ensure, invalid};
use crate::kernels::math::exp;
use crate::kernels::vectorized;
use crate::model::Link;
use crate::threads::Threads;

/// Right-censored times: two columns of time and event, or one whose censored times are negated.
pub struct Events<'a> {
    times: &'a [f64],
    flags: Option<&'a [f64]>,
}

impl<'a> Events<'a> {
    pub fn new(targets: &'a Targets) -> Result<Self> {
        let n_columns = targets.n_columns();
        ensure!(
            n_columns <= 2,
            "cox takes y as two columns, time and event, or as one with censored times negated, but y has {n_columns}"
        );
        Domain::Finite.check_labels("cox", targets)?;
        let events =
            Self { times: targets.column(0), flags: (n_columns == 2).then(|| targets.column(1)) };
        let mut pairs = events.times.iter().zip(events.flags.unwrap_or_default()).enumerate();
        match pairs.find(|&(_, (&time, &flag))| time < 0.0 || !Domain::Binary.holds(flag)) {
            Some((row, (time, flag))) => Err(invalid!(
                "cox labels must be a time of at least 0 and an event of 0 or 1, but row {row} of y has {time} and {flag}"
            )),
            None => Ok(events),
        }
    }

    pub fn time(&self, row: usize) -> f64 {
        self.times[row].abs()
    }

    pub fn happened(&self, row: usize) -> bool {
        self.flags.map_or(self.times[row].is_sign_positive(), |flags| flags[row] == 1.0)
    }
}

pub struct Cox {
    /// For each time with events, in order, their weight.
    pub event_weights: Vec<f64>,
    /// For each row, the number of those times at which it is at risk.
    spans: Vec<u32>,
    /// For each row, whether it ends in an event.
    pub happened: Vec<bool>,
}

impl Cox {
    pub fn new(targets: &Targets) -> Result<Self> {
        let events = Events::new(targets)?;
        let happened: Vec<bool> = (0..targets.n_rows()).map(|row| events.happened(row)).collect();
        let (mut event_weights, mut spans) = (Vec::new(), vec![0; targets.n_rows()]);
        let is_tie = |&a: &u32, &b: &u32| events.time(a as usize) == events.time(b as usize);
        for tied in targets.rows_by_time().chunk_by(is_tie) {
            let rows = || tied.iter().map(|&row| row as usize);
            let weight: f64 =
                rows().filter(|&row| happened[row]).map(|row| targets.weight(row)).sum();
            event_weights.extend((weight > 0.0).then_some(weight));
            rows().for_each(|row| spans[row] = event_weights.len() as u32);
        }
        ensure!(!event_weights.is_empty(), "cox needs an event, but every row of y is censored");
        Ok(Self { event_weights, spans, happened })
    }

    /// For each time with events, Σ w · hazard over the rows still at risk.
    pub fn risk_sets(&self, targets: &Targets, hazards: &[f64]) -> Vec<f64> {
        let mut totals = vec![0.0; self.event_weights.len() + 1];
        // Rows of weight 0 have the span 0, whose total is dropped.
        for (row, (&span, hazard)) in self.spans.iter().zip(hazards).enumerate() {
            totals[span as usize] += targets.weight(row) * hazard;
        }
        totals.remove(0);
        let mut later = 0.0;
        for total in totals.iter_mut().rev() {
            later += *total;
            *total = later;
        }
        totals
    }
}

impl Objective for Cox {
    fn n_outputs(&self) -> usize {
        1
    }

    fn link(&self) -> Link {
        Link::Log
    }

    /// The hessian is a row's expected number of events. That bounds the true curvature of any
    /// group of rows, which the diagonal alone does not.
    fn derivatives(
        &self,
        targets: &Targets,
        scores: &[f64],
        out: &mut [Derivatives],
        _threads: &Threads,
    ) -> Result<()> {
        const LEAST_LOG_HAZARD: f64 = -600.0;
        let largest = targets.counted_rows().map(|row| scores[row]).fold(f64::MIN, f64::max);
        let mut hazards = scores.to_vec();
        vectorized!(for hazard in &mut hazards {
            *hazard = exp((*hazard - largest).max(LEAST_LOG_HAZARD));
        });
        let mut baseline = Vec::with_capacity(self.event_weights.len() + 1);
        let mut cumulative = 0.0;
        baseline.push(cumulative);
        for (events, at_risk) in self.event_weights.iter().zip(self.risk_sets(targets, &hazards)) {
            cumulative += events / at_risk;
            baseline.push(cumulative);
        }
        let rows = hazards.iter().zip(&self.spans).zip(&self.happened);
        for (out, ((hazard, &span), &happened)) in out.iter_mut().zip(rows) {
            let expected = hazard * baseline[span as usize];
            *out = Derivatives { g: expected - f64::from(happened), h: expected };
        }
        Ok(())
    }

    fn start(&self, _targets: &Targets, _margin: Option<&[f64]>) -> Result<Start> {
        Ok(Start::Known(vec![0.0]))
    }

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Newton { cap: Some(LOG_LINK_CAP) }
    }
}
