//! Ranking: the logistic loss of each pair of a query's rows whose labels differ. LambdaMART
//! weighs a pair by how much a metric would change if the two swapped places.

use super::query::{Gain, Item, RankMetric, Ranking};
use super::{Derivatives, Domain, Objective, Start};
use crate::data::Targets;
use crate::error::{Result, ensure};
use crate::kernels::math::{exp, ln_1p};
use crate::memory::tabulate;
use crate::model::Link;
use crate::threads::Threads;

const TASK_ROWS: usize = 1024;

pub struct Ranker {
    /// `None` weighs all pairs alike.
    metric: Option<RankMetric>,
    /// A pair counts if one of its rows is in these first places, which keeps the work linear.
    top: usize,
    /// Whether to weigh pairs with close scores more, and queries with many pairs less.
    normalize: bool,
    worths: Vec<f64>,
}

#[derive(Default)]
struct Scratch {
    /// e^(score − the score of some higher place)
    odds: Vec<f64>,
    /// Up to and including each place: the number of relevant rows, and their Σ 1 / rank.
    hits: Vec<(f64, f64)>,
    sums: Vec<Derivatives>,
}

impl Ranker {
    pub fn new(
        metric: Option<RankMetric>,
        gain: Gain,
        top: usize,
        normalize: bool,
        targets: &Targets,
        threads: &Threads,
    ) -> Result<Self> {
        let n_columns = targets.n_columns();
        ensure!(n_columns == 1, "ranking takes one label column, but y has {n_columns}");
        targets.queries("ranking", threads)?;
        match metric {
            Some(metric) => metric.check_labels(gain, targets)?,
            None => Domain::Finite.check_labels("ranking", targets)?,
        }
        let labels = targets.labels();
        let worth = |row| metric.map_or(labels[row], |metric| metric.worth(gain, labels[row]));
        Ok(Self { metric, top, normalize, worths: tabulate(labels.len(), threads, worth)? })
    }

    /// Leaves the derivatives of a sorted query in `scratch.sums`.
    fn query(&self, ranking: &mut Ranking, scratch: &mut Scratch, threads: &Threads) -> Result<()> {
        match self.metric {
            None => self.pairs(&ranking.items, scratch, threads, |_, _| 1.0),
            Some(RankMetric::Ndcg) => {
                let scale = 1.0 / ranking.ideal_gain(self.top)?;
                let Ranking { items, discounts, .. } = ranking;
                self.pairs(items, scratch, threads, |i, j| {
                    (items[i].worth - items[j].worth).abs() * (discounts[i] - discounts[j]) * scale
                })
            }
            Some(RankMetric::Map) => {
                let (items, mut hits) = (&ranking.items, std::mem::take(&mut scratch.hits));
                let mut total = (0.0, 0.0);
                hits.clear();
                hits.extend(items.iter().zip(1u32..).map(|(item, rank)| {
                    total = (total.0 + item.worth, total.1 + item.worth / f64::from(rank));
                    total
                }));
                self.pairs(items, scratch, threads, |i, j| {
                    // The relevant row's own precision changes, and that of each one between.
                    let own =
                        (hits[i].0 + items[j].worth) / (i + 1) as f64 - hits[j].0 / (j + 1) as f64;
                    (own + hits[j - 1].1 - hits[i].1) / total.0
                })?;
                scratch.hits = hits;
                Ok(())
            }
        }
    }

    /// `stake(i, j)` weighs the pair at the places i < j.
    fn pairs(
        &self,
        items: &[Item],
        scratch: &mut Scratch,
        threads: &Threads,
        stake: impl Fn(usize, usize) -> f64,
    ) -> Result<()> {
        const NEAREST_SCORES: f64 = 0.01;
        /// The odds are taken anew before those of both rows of a pair could underflow.
        const FARTHEST_SCORES: f64 = 300.0;
        let Scratch { odds, sums, .. } = scratch;
        odds.resize(items.len(), 0.0);
        sums.clear();
        sums.resize(items.len(), Derivatives::default());
        let by_distance = self.normalize && items[0].score != items[items.len() - 1].score;
        let (mut total_pull, mut reference) = (0.0, f64::INFINITY);
        for (i, upper) in items.iter().enumerate().take(self.top) {
            threads.check()?;
            if reference - upper.score > FARTHEST_SCORES {
                reference = upper.score;
                for (odds, item) in odds[i..].iter_mut().zip(&items[i..]) {
                    *odds = exp(item.score - reference);
                }
            }
            let mut own = sums[i];
            for (j, lower) in items.iter().enumerate().skip(i + 1) {
                if upper.worth == lower.worth {
                    continue;
                }
                let distance =
                    if by_distance { upper.score - lower.score + NEAREST_SCORES } else { 1.0 };
                let (stake, swapped) = (stake(i, j) / distance, odds[j] / (odds[i] + odds[j]));
                let g = stake * (f64::from(upper.worth < lower.worth) - swapped);
                // Twice the curvature, since a tree moves both rows.
                let h = 2.0 * stake * swapped * (1.0 - swapped);
                own = Derivatives { g: own.g + g, h: own.h + h };
                sums[j] = Derivatives { g: sums[j].g - g, h: sums[j].h + h };
                total_pull += 2.0 * g.abs();
            }
            sums[i] = own;
        }
        let scale = match self.normalize && total_pull > 0.0 {
            true => ln_1p(total_pull) * std::f64::consts::LOG2_E / total_pull,
            false => 1.0,
        };
        // Rows with the same score and label could have had each other's places, so they share.
        let mut rest = &mut sums[..];
        for twins in items.chunk_by(|a, b| a.score == b.score && a.worth == b.worth) {
            let shared = rest.split_off_mut(..twins.len()).unwrap_or_default();
            let (g, h) = shared.iter().fold((0.0, 0.0), |(g, h), sum| (g + sum.g, h + sum.h));
            let share = scale / twins.len() as f64;
            shared.fill(Derivatives { g: g * share, h: h * share });
        }
        Ok(())
    }
}

impl Objective for Ranker {
    fn n_outputs(&self) -> usize {
        1
    }

    fn link(&self) -> Link {
        Link::Identity
    }

    fn derivatives(
        &self,
        targets: &Targets,
        scores: &[f64],
        out: &mut [Derivatives],
        threads: &Threads,
    ) -> Result<()> {
        let batches =
            threads.try_map(targets.queries("ranking", threads)?.batches(TASK_ROWS), |batch| {
                let (mut ranking, mut scratch) = (Ranking::new(threads), Scratch::default());
                let mut found = Vec::with_capacity(TASK_ROWS);
                for rows in batch {
                    ranking.load(rows, scores, |row| self.worths[row])?;
                    if ranking.items.iter().any(|item| item.worth != ranking.items[0].worth) {
                        ranking.sort()?;
                        self.query(&mut ranking, &mut scratch, threads)?;
                        let rows = ranking.items.iter().map(|item| item.row);
                        found.extend(rows.zip(scratch.sums.iter().copied()));
                    }
                }
                Ok(found)
            })?;
        out.fill(Derivatives::default());
        for found in batches.iter().flat_map(|found| found.chunks(TASK_ROWS)) {
            threads.check()?;
            found.iter().for_each(|&(row, sums)| out[row as usize] = sums);
        }
        Ok(())
    }

    fn start(&self, _targets: &Targets, _margin: Option<&[f64]>, _: &Threads) -> Result<Start> {
        Ok(Start::Known(vec![0.0]))
    }
}
