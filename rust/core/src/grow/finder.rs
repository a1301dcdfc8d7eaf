//! Divides a node's rows, and finds the best splits of its children.

use std::borrow::Cow;
use std::sync::Arc;

use super::Gradients;
use super::contenders::Contenders;
use super::features::FeatureSet;
use super::histogram::{Builder, Histogram};
use super::rows::{self, Rows};
use super::scan::Scan;
use super::screen::Screen;
use super::sorted;
use super::split::Split;
use super::splitter::{Order, Request, Splitter};
use crate::data::layout::{Entries, Group, Store};
use crate::error::Result;
use crate::kernels::Sums;
use crate::kernels::assemble::assemble;
use crate::kernels::partition::Routes;
use crate::threads::Threads;

/// Histograms kept for subtraction take at most this many bytes, or one for each cell of the data.
const KEPT_BYTES: usize = 256 << 20;
const TASK_ROWS: usize = 16_384;
/// Less work than this is not worth another thread's waking.
const MIN_TASK_COST: usize = 30_000;

/// A leaf's rows, and what it keeps of each group for its children.
pub struct Holding<'a> {
    rows: Rows,
    kept: Vec<Kept<'a>>,
    /// Held while the leaf keeps histograms, so that they can be counted.
    ticket: Option<Arc<()>>,
}

#[derive(Default)]
enum Kept<'a> {
    #[default]
    Nothing,
    Histogram(Histogram),
    Entries(Cow<'a, Entries>),
}

impl Kept<'_> {
    fn is_sorted(&self) -> bool {
        matches!(self, Self::Entries(_))
    }
}

impl From<Holding<'_>> for Rows {
    fn from(holding: Holding) -> Self {
        holding.rows
    }
}

type Found<'a> = super::splitter::Found<Holding<'a>>;

/// Finds the splits of one tree. Many threads may use it, each on its own leaf.
pub struct Finder<'a> {
    builders: Vec<Builder<'a>>,
    /// For each builder.
    screens: Vec<Option<Screen<'a>>>,
    gradients: &'a Gradients<'a>,
    tickets: Arc<()>,
    /// How many leaves may keep histograms.
    n_tickets: usize,
    threads: &'a Threads,
}

/// Two siblings being searched. The root's sibling has the rows outside the tree's sample.
struct Family<'f, 'a> {
    children: &'f [Holding<'a>; 2],
    requests: &'f [Option<Request<'f>>; 2],
    /// For sorted groups: how the parent's rows moved, unless these are all the rows.
    routes: Option<Routes>,
    /// For sorted groups: the gradients of each child's rows.
    gradients: [Cow<'a, [Sums]>; 2],
}

type Outcome<'a> = [(Contenders<Split>, Kept<'a>); 2];

impl<'a> Finder<'a> {
    pub fn new(
        groups: &[&'a Group],
        features: &FeatureSet,
        gradients: &'a Gradients<'a>,
        threads: &'a Threads,
    ) -> Self {
        let builders: Vec<_> = groups
            .iter()
            .filter_map(|group| Builder::new(group, features, gradients.rows))
            .collect();
        let binned =
            || builders.iter().filter(|builder| !matches!(builder.group.store, Store::Sorted(_)));
        let node_bytes: usize =
            binned().map(|builder| builder.group.n_slots * size_of::<Sums>()).sum();
        let root_cost: usize = binned().map(|builder| builder.cost(gradients.n_sampled)).sum();
        Self {
            n_tickets: KEPT_BYTES.max(root_cost) / node_bytes.max(1),
            tickets: Arc::new(()),
            screens: builders.iter().map(Screen::new).collect(),
            builders,
            gradients,
            threads,
        }
    }

    /// Splits a leaf, and searches each child that has a request.
    fn divide(
        &self,
        parent: Holding<'a>,
        split: &Split,
        requests: [Option<Request>; 2],
    ) -> Result<[Found<'a>; 2]> {
        let (rows, routes) = if parent.kept.iter().any(Kept::is_sorted) {
            let (rows, routes) = parent.rows.route(split, self.threads)?;
            (rows, Some(routes))
        } else {
            let goes_on = requests.each_ref().map(Option::is_some);
            (parent.rows.divide(split, goes_on, self.threads)?, None)
        };
        drop(parent.ticket);
        self.search(parent.kept, rows, routes, requests)
    }

    fn search(
        &self,
        kept: Vec<Kept<'a>>,
        rows: [Rows; 2],
        routes: Option<Routes>,
        requests: [Option<Request>; 2],
    ) -> Result<[Found<'a>; 2]> {
        let mut children = rows.map(|rows| Holding { rows, kept: Vec::new(), ticket: None });
        let mut best: [Contenders<Split>; 2] = Default::default();
        if requests.iter().any(Option::is_some) {
            for (child, request) in children.iter_mut().zip(&requests) {
                let has_future = request.as_ref().is_some_and(|request| request.has_future);
                let has_room = Arc::strong_count(&self.tickets) <= self.n_tickets;
                child.ticket = (has_future && has_room).then(|| self.tickets.clone());
            }
            for outcome in self.search_groups(kept, routes, &children, &requests)? {
                for ((child, best), (splits, kept)) in
                    children.iter_mut().zip(&mut best).zip(outcome)
                {
                    best.extend(splits);
                    child.kept.push(kept);
                }
            }
        }
        let ([left, right], [left_split, right_split]) =
            (children, best.map(Contenders::into_winner));
        Ok([
            Found { holding: left, split: left_split },
            Found { holding: right, split: right_split },
        ])
    }

    fn search_groups(
        &self,
        kept: Vec<Kept<'a>>,
        routes: Option<Routes>,
        children: &[Holding<'a>; 2],
        requests: &[Option<Request>; 2],
    ) -> Result<Vec<Outcome<'a>>> {
        let gather = |side: usize| match routes.is_some() && requests[side].is_some() {
            true => {
                let gradient = |&row: &u32| self.gradients.rows[row as usize];
                let rows = children[side].rows.list(self.threads)?;
                let parts = rows.chunks(TASK_ROWS).map(|rows| rows.iter().map(gradient));
                assemble(parts.collect(), self.threads).map(Cow::Owned)
            }
            false => Ok(Cow::Borrowed(self.gradients.rows)),
        };
        let family = Family { gradients: [gather(0)?, gather(1)?], children, requests, routes };

        let n_rows = children[0].rows.len() + children[1].rows.len();
        let cost = |(builder, kept): (&Builder, &Kept)| match kept.is_sorted() {
            true => 4 * builder.cost(n_rows),
            false => builder.cost(n_rows) / 3 + 4 * builder.group.n_slots,
        };
        let cost: usize = self.builders.iter().zip(&kept).map(cost).sum();
        self.threads.only_if(cost >= 2 * MIN_TASK_COST).try_map(
            self.builders.iter().zip(&self.screens).zip(kept),
            |((builder, screen), kept)| {
                let parent = match kept {
                    Kept::Entries(all) => return family.search_sorted(builder.group, all),
                    Kept::Histogram(parent) => Some(parent),
                    Kept::Nothing => None,
                };
                self.search_binned(&family, builder, screen.as_ref(), parent)
            },
        )
    }

    fn search_binned(
        &self,
        family: &Family,
        builder: &Builder,
        screen: Option<&Screen>,
        parent: Option<Histogram>,
    ) -> Result<Outcome<'a>> {
        let rows = |side: usize| &family.children[side].rows;
        let screen_for = |side: usize| screen.filter(|screen| rows(side).len() <= screen.max_rows);
        let is_all = |side: usize| rows(side).len() == self.gradients.rows.len();
        let build = |side: usize| match self.gradients.even_h.filter(|_| is_all(side)) {
            Some(h) => builder.build_even(rows(side), h, self.threads),
            None => builder.build(rows(side), self.threads),
        };
        let smaller = usize::from(rows(1).len() < rows(0).len());
        let larger = 1 - smaller;
        let mut ready = [None, None];
        let needs_larger = family.requests[larger].is_some() && screen_for(larger).is_none();
        match parent.filter(|_| needs_larger) {
            Some(parent) if screen_for(smaller).is_some() => {
                ready[larger] =
                    Some(builder.remove(&rows(smaller).list(Threads::serial())?, parent));
            }
            Some(parent) => {
                let histogram = build(smaller)?;
                ready[larger] = Some(parent.without(&histogram));
                ready[smaller] = Some(histogram);
            }
            None => {}
        }
        let mut outcome = Outcome::default();
        for (side, request) in family.requested() {
            let mut scan = Scan::new(&request.query);
            if let Some(screen) = screen_for(side) {
                screen.offer(rows(side), &mut scan)?;
                outcome[side].0 = scan.best;
                continue;
            }
            let mut histogram = ready[side].take().map_or_else(|| build(side), Ok)?;
            builder.offer(&mut histogram, &mut scan);
            // Summing a few rows costs less than a subtraction.
            let is_large = builder.cost(rows(side).len()) > builder.group.n_slots / 2;
            let keeps = is_large && family.children[side].ticket.is_some();
            outcome[side] =
                (scan.best, if keeps { Kept::Histogram(histogram) } else { Kept::Nothing });
        }
        Ok(outcome)
    }
}

impl<'a> Splitter for Finder<'a> {
    type Holding = Holding<'a>;

    fn root(&self, request: Option<Request>) -> Result<(Found<'a>, Rows)> {
        let [sampled, others] = rows::sample(self.gradients, self.threads)?;
        let keep = |builder: &Builder<'a>| match &builder.group.store {
            Store::Sorted(entries) => Kept::Entries(Cow::Borrowed(entries)),
            _ => Kept::Nothing,
        };
        let kept: Vec<_> = self.builders.iter().map(keep).collect();
        let any_sorted = kept.iter().any(Kept::is_sorted);
        let routes = (any_sorted && others.len() > 0).then(|| Routes::of_mask(&sampled));
        // Sorted groups number the rows of a list.
        let sampled = match any_sorted {
            true => Rows::Listed(sampled.list(self.threads)?),
            false => Rows::Masked(sampled),
        };
        let rows = [sampled, Rows::Masked(others)];
        let [root, others] = self.search(kept, rows, routes, [request, None])?;
        Ok((root, others.holding.rows))
    }

    fn divide_each(&self, orders: Vec<Order<Holding<'a>>>) -> Result<Vec<[Found<'a>; 2]>> {
        self.threads
            .try_map(orders, |order| self.divide(order.holding, order.split, order.requests))
    }
}

impl<'a> Family<'_, 'a> {
    fn requested(&self) -> impl Iterator<Item = (usize, &Request<'_>)> {
        self.requests
            .iter()
            .enumerate()
            .filter_map(|(side, request)| Some((side, request.as_ref()?)))
    }

    fn search_sorted(&self, group: &Group, parent: Cow<'a, Entries>) -> Result<Outcome<'a>> {
        let mut lists = match &self.routes {
            Some(routes) => sorted::divide(group, &parent, routes).map(Cow::Owned),
            None => [parent, Cow::default()],
        };
        let mut outcome = Outcome::default();
        for (side, request) in self.requested() {
            let mut scan = Scan::new(&request.query);
            let rows = self.children[side].rows.list(Threads::serial())?;
            sorted::offer(group, &lists[side], &rows, &self.gradients[side], &mut scan);
            let kept = match std::mem::take(&mut lists[side]) {
                _ if !request.has_future => Kept::Nothing,
                // Columns that leave rows out may fill little of the room that they were given.
                Cow::Owned(entries) if entries.rows.len() < entries.rows.capacity() / 2 => {
                    Kept::Entries(Cow::Owned(entries.clone()))
                }
                entries => Kept::Entries(entries),
            };
            outcome[side] = (scan.best, kept);
        }
        Ok(outcome)
    }
}
