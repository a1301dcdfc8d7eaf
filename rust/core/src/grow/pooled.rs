//! Finds splits from histograms that a team's members sum over their own rows and then pool.
//!
//! Members may lay their bins out differently, so what they pool is a tally: each feature's sums by
//! code, in the order of the features. Every member scans the same tallies, and finds the same splits.

use std::sync::Arc;

use super::Soil;
use super::features::FeatureSet;
use super::histogram::Builder;
use super::rows::{self, Rows};
use super::scan::Scan;
use super::splitter::{Found, Order, Request, Splitter};
use crate::data::binned::Feature;
use crate::error::Result;
use crate::kernels::Sums;

/// The tallies pooled in one message take about this much at most.
const BATCH_BYTES: usize = 16 << 20;

type Tally = Vec<Sums>;

pub struct Holding {
    rows: Rows,
    /// This member's tally and the team's, if the leaf's children may be searched.
    tallies: Option<[Tally; 2]>,
}

impl From<Holding> for Rows {
    fn from(holding: Holding) -> Self {
        holding.rows
    }
}

pub struct PooledFinder<'a> {
    soil: &'a Soil<'a>,
    wanted: FeatureSet,
    builders: Vec<Builder<'a>>,
    /// The tree's features in order, each with its place in a tally.
    features: Vec<(&'a Arc<Feature>, usize)>,
    n_slots: usize,
}

impl<'a> PooledFinder<'a> {
    pub fn new(soil: &'a Soil<'a>, wanted: &FeatureSet) -> Self {
        let groups = || soil.groups.iter();
        let builders =
            groups().filter_map(|group| Builder::new(group, wanted, soil.gradients.rows));
        let all = groups().flat_map(|group| &group.bundles).flat_map(|bundle| &bundle.features);
        let mut features: Vec<_> =
            all.filter(|f| wanted.contains(f.index)).map(|f| (f, 0)).collect();
        features.sort_unstable_by_key(|(feature, _)| feature.index);
        let mut n_slots = 0;
        for (feature, offset) in &mut features {
            (*offset, n_slots) = (n_slots, n_slots + feature.n_codes());
        }
        Self { soil, wanted: wanted.clone(), builders: builders.collect(), features, n_slots }
    }

    fn tally(&self, rows: &Rows) -> Result<Tally> {
        let (threads, gradients) = (self.soil.threads, self.soil.gradients.rows);
        let histograms = threads.try_map(&self.builders, |builder| builder.build(rows, threads))?;
        let mut total = Sums::ZERO;
        if self.builders.iter().any(Builder::lacks_common) {
            rows.visit_piece(0, 1, |rows| {
                rows.iter().for_each(|&row| total += gradients[row as usize])
            });
        }
        let mut tally = bytemuck::zeroed_vec(self.n_slots);
        for (builder, mut histogram) in self.builders.iter().zip(histograms) {
            builder.unpack(&mut histogram, total, &self.wanted, |feature, sums| {
                let at = self.features.partition_point(|(other, _)| other.index < feature.index);
                tally[self.features[at].1..][..sums.len()].copy_from_slice(sums);
            });
        }
        Ok(tally)
    }

    /// The leaf with these rows, searched if it has both a request and tallies.
    fn leaf(
        &self,
        rows: Rows,
        request: Option<Request>,
        tallies: Option<[Tally; 2]>,
    ) -> Found<Holding> {
        let Some((request, tallies)) = request.zip(tallies) else {
            return Found { holding: Holding { rows, tallies: None }, split: None };
        };
        let mut scan = Scan::new(&request.query);
        for &(feature, offset) in &self.features {
            if scan.wants(feature) {
                scan.offer_histogram(feature, &tallies[1][offset..][..feature.n_codes()]);
            }
        }
        let split = scan.best.into_winner();
        let tallies = (request.has_future && split.is_some()).then_some(tallies);
        Found { holding: Holding { rows, tallies }, split }
    }
}

impl Splitter for PooledFinder<'_> {
    type Holding = Holding;

    fn root(&self, request: Option<Request>) -> Result<(Found<Holding>, Rows)> {
        let [rows, others] =
            rows::sample(self.soil.gradients, self.soil.threads)?.map(Rows::Masked);
        let own = self.tally(&rows)?;
        let mut pooled = own.clone();
        self.soil.targets.team().sum(&mut pooled)?;
        Ok((self.leaf(rows, request, Some([own, pooled])), others))
    }

    /// Each member sums whichever child has fewer of its rows, and only left children travel.
    fn divide_each(&self, orders: Vec<Order<Holding>>) -> Result<Vec<[Found<Holding>; 2]>> {
        let threads = self.soil.threads;
        let families = threads.try_map(orders, |Order { holding, split, requests }| {
            let rows =
                holding.rows.divide(split, requests.each_ref().map(Option::is_some), threads)?;
            let Some([own, pooled]) =
                holding.tallies.filter(|_| requests.iter().any(Option::is_some))
            else {
                return Ok((Tally::new(), (rows, requests, None)));
            };
            let smaller = usize::from(rows[1].len() < rows[0].len());
            let mut own = part_and_rest(self.tally(&rows[smaller])?, own);
            own.rotate_left(smaller);
            Ok((own[0].clone(), (rows, requests, Some((own, pooled)))))
        })?;
        let (mut lefts, families): (Vec<_>, Vec<_>) = families.into_iter().unzip();
        if lefts.iter().any(|left| !left.is_empty()) {
            self.soil.targets.team().sum_each(&mut lefts)?;
        }
        threads.map(lefts.into_iter().zip(families), |(left, (rows, requests, known))| {
            let tallies = known.map_or([None, None], |([own_left, own_right], parent)| {
                let [left, right] = part_and_rest(left, parent);
                [Some([own_left, left]), Some([own_right, right])]
            });
            let mut sides = rows.into_iter().zip(requests).zip(tallies);
            [0, 1].map(|_| {
                let ((rows, request), tallies) = sides.next().expect("there are two sides");
                self.leaf(rows, request, tallies)
            })
        })
    }

    fn batch_size(&self) -> Option<usize> {
        Some((BATCH_BYTES / size_of::<Sums>() / self.n_slots.max(1)).max(1))
    }
}

fn part_and_rest(part: Tally, mut whole: Tally) -> [Tally; 2] {
    Sums::subtract_each(&mut whole, &part);
    [part, whole]
}
