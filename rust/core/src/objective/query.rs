//! One query's rows in order, and what each is worth. Objectives and metrics share them.

use serde::Deserialize;

use super::Domain;
use crate::data::Targets;
use crate::error::Result;
use crate::kernels::keys::{from_sort_key, sort_key};
use crate::kernels::math::{ln, power_of_two, round};
use crate::threads::Threads;

/// So many rows of a query are loaded between checks for an interrupt.
const LOAD_ROWS: usize = 65_536;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RankMetric {
    Ndcg,
    Map,
}

/// What a row is worth to NDCG.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gain {
    /// 2^y − 1
    Exponential,
    /// y
    Linear,
}

impl RankMetric {
    pub(crate) fn check_labels(self, gain: Gain, targets: &Targets) -> Result<()> {
        match (self, gain) {
            (Self::Ndcg, Gain::Exponential) => {
                Domain::Between(0.0, 31.0).check_labels("with exponential gain, ndcg", targets)
            }
            _ => Domain::NotNegative.check_labels("ranking", targets),
        }
    }

    /// What a row with this label is worth.
    #[inline(always)]
    pub(crate) fn worth(self, gain: Gain, label: f64) -> f64 {
        match (self, gain) {
            (Self::Map, _) => f64::from(label > 0.0),
            (_, Gain::Linear) => label,
            _ if label == round(label) => power_of_two(label) - 1.0,
            _ => libm::exp2(label) - 1.0,
        }
    }
}

/// A row of a query.
#[derive(Clone, Copy)]
pub struct Item {
    pub score: f64,
    pub worth: f64,
    pub row: u32,
}

/// One query in the order of its scores. It is reused, to keep its memory.
pub struct Ranking<'t> {
    pub items: Vec<Item>,
    /// 1 / log₂(2 + position), for at least as many positions as there are items.
    pub discounts: Vec<f64>,
    keys: Vec<u64>,
    threads: &'t Threads,
}

impl<'t> Ranking<'t> {
    pub fn new(threads: &'t Threads) -> Self {
        Self { items: Vec::new(), discounts: Vec::new(), keys: Vec::new(), threads }
    }

    pub fn load(
        &mut self,
        rows: &[u32],
        scores: &[f64],
        worth: impl Fn(usize) -> f64,
    ) -> Result<()> {
        let item =
            |&row: &u32| Item { score: scores[row as usize], worth: worth(row as usize), row };
        self.items.clear();
        self.items.reserve(rows.len());
        for rows in rows.chunks(LOAD_ROWS) {
            self.threads.check()?;
            self.items.extend(rows.iter().map(item));
            let positions = self.discounts.len()..self.items.len();
            self.discounts.extend(positions.map(|at| std::f64::consts::LN_2 / ln(2.0 + at as f64)));
        }
        Ok(())
    }

    /// Among equal scores the worst come first, so that the order of the rows never matters.
    pub fn sort(&mut self) -> Result<()> {
        self.threads.sort_by_key(&mut self.items, |item| {
            u128::from(!sort_key(item.score)) << 64 | u128::from(sort_key(item.worth))
        })
    }

    /// Drops the items that cannot be in the first `top` places, however ties fall.
    pub fn keep_first(&mut self, top: usize) -> Result<()> {
        if top < self.items.len() {
            self.keys.clear();
            self.keys.extend(self.items.iter().map(|item| !sort_key(item.score)));
            self.threads.select_by_key(&mut self.keys, top - 1, |&key| key)?;
            let last = from_sort_key(!self.keys[top - 1]);
            retain(&mut self.items, |item| item.score >= last);
        }
        Ok(())
    }

    /// The discounted gain of the first `top` places in the best order.
    pub fn ideal_gain(&mut self, top: usize) -> Result<f64> {
        self.keys.clear();
        self.keys.extend(self.items.iter().map(|item| !sort_key(item.worth)));
        retain(&mut self.keys, |&key| key < !sort_key(0.0));
        self.threads.sort_by_key(&mut self.keys, |&key| key)?;
        let places = self.keys.iter().zip(&self.discounts).take(top);
        Ok(places.map(|(key, discount)| from_sort_key(!key) * discount).sum())
    }
}

/// [`Vec::retain`] without a branch, which here could not be predicted.
fn retain<T: Copy>(values: &mut Vec<T>, keeps: impl Fn(&T) -> bool) {
    let mut count = 0;
    for at in 0..values.len() {
        let value = values[at];
        values[count] = value;
        count += usize::from(keeps(&value));
    }
    values.truncate(count);
}
