//! Cox's partial likelihood, with Breslow's rule for tied times.

use super::{Derivatives, Domain, LOG_LINK_CAP, Objective, Start, Stepping};
use crate::data::{Targets, blocks};
use crate::error::{Result, ensure, invalid};
use crate::kernels::math::exp;
use crate::kernels::vectorized;
use crate::memory::tabulate;
use crate::model::Link;
use crate::threads::Threads;

const TASK_ROWS: usize = 16_384;

/// Right-censored times: two columns of time and event, or one whose censored times are negated.
pub struct Events<'a> {
    times: &'a [f64],
    flags: Option<&'a [f64]>,
}

impl<'a> Events<'a> {
    pub fn new(targets: &'a Targets) -> Result<Self> {
        targets.require_whole("cox compares each row with all later ones")?;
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

    /// Fails unless a row that counts ends in an event.
    pub fn require_one(&self, targets: &Targets) -> Result<()> {
        ensure!(
            (0..targets.n_rows()).any(|row| self.happened(row) && targets.weight(row) > 0.0),
            "cox needs an event, but every row of y is censored"
        );
        Ok(())
    }

    pub fn time(&self, row: usize) -> f64 {
        self.times[row].abs()
    }

    pub fn happened(&self, row: usize) -> bool {
        self.flags.map_or(self.times[row].is_sign_positive(), |flags| flags[row] == 1.0)
    }
}

/// For each place on the timeline, Σ w · value(row) over the rows there. Place 0 has nothing.
fn totals_by_time(
    targets: &Targets,
    value: impl Fn(usize) -> f64,
    threads: &Threads,
) -> Result<Vec<f64>> {
    let timeline = targets.timeline(threads)?;
    let mut totals = vec![0.0; timeline.order.runs().len() + 1];
    for rows in blocks(targets.n_rows(), TASK_ROWS) {
        threads.check()?;
        for (row, &place) in rows.clone().zip(&timeline.places[rows]) {
            totals[place as usize] += targets.weight(row) * value(row);
        }
    }
    totals[0] = 0.0;
    Ok(totals)
}

/// For each place on the timeline, Σ w · hazard over the rows still at risk.
pub fn risk_sets(targets: &Targets, hazards: &[f64], threads: &Threads) -> Result<Vec<f64>> {
    let (mut totals, mut later) = (totals_by_time(targets, |row| hazards[row], threads)?, 0.0);
    for total in totals.iter_mut().rev() {
        later += *total;
        *total = later;
    }
    Ok(totals)
}

pub struct Cox {
    /// For each place on the timeline, the weight of its events.
    event_weights: Vec<f64>,
    /// For each row, whether it ends in an event.
    happened: Vec<bool>,
}

impl Cox {
    pub fn new(targets: &Targets, threads: &Threads) -> Result<Self> {
        let events = Events::new(targets)?;
        events.require_one(targets)?;
        let happened = tabulate(targets.n_rows(), threads, |row| events.happened(row))?;
        let event_weights = totals_by_time(targets, |row| f64::from(happened[row]), threads)?;
        Ok(Self { event_weights, happened })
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
        threads: &Threads,
    ) -> Result<()> {
        const LEAST_LOG_HAZARD: f64 = -600.0;
        let counted = scores.iter().enumerate().filter(|&(row, _)| targets.weight(row) > 0.0);
        let largest = counted.fold(f64::MIN, |largest, (_, &score)| largest.max(score));
        let mut hazards = vec![0.0; scores.len()];
        threads.map(
            hazards.chunks_mut(TASK_ROWS).zip(scores.chunks(TASK_ROWS)),
            |(out, scores)| {
                vectorized!(for (hazard, score) in out.iter_mut().zip(scores) {
                    *hazard = exp((score - largest).max(LEAST_LOG_HAZARD));
                });
            },
        )?;
        let (mut baseline, mut cumulative) = (risk_sets(targets, &hazards, threads)?, 0.0);
        for (cell, events) in baseline.iter_mut().zip(&self.event_weights) {
            cumulative += events / *cell;
            *cell = cumulative;
        }
        let places = &targets.timeline(threads)?.places;
        let tasks = blocks(out.len(), TASK_ROWS).zip(out.chunks_mut(TASK_ROWS));
        threads.map(tasks, |(rows, out)| {
            let known = places[rows.clone()].iter().zip(&self.happened[rows.clone()]);
            for ((out, hazard), (&place, &happened)) in
                out.iter_mut().zip(&hazards[rows]).zip(known)
            {
                let expected = hazard * baseline[place as usize];
                *out = Derivatives { g: expected - f64::from(happened), h: expected };
            }
        })?;
        Ok(())
    }

    fn start(&self, _targets: &Targets, _margin: Option<&[f64]>, _: &Threads) -> Result<Start> {
        Ok(Start::Known(vec![0.0]))
    }

    fn stepping(&self) -> Stepping<'_> {
        Stepping::Newton { cap: Some(LOG_LINK_CAP) }
    }
}
