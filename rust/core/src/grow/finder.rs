//! Finds the best splits of a batch of nodes, and applies the chosen ones to the rows.

use std::borrow::Cow;
use std::ops::Range;

use super::Gradients;
use super::features::FeatureSet;
use super::histogram::{Builder, Histogram};
use super::rows::Rows;
use super::scan::{Query, Scan};
use super::sorted::{self, Sides};
use super::split::Split;
use crate::data::layout::{Group, Store};
use crate::error::Result;
use crate::kernels::Sums;
use crate::kernels::partition::partition;
use crate::kernels::runs::Entry;
use crate::threads::Threads;

/// Histograms kept for subtraction take at most this many bytes, or one for each cell of the data.
const KEPT_BYTES: usize = 64 << 20;
const TASKS_PER_THREAD: usize = 4;
/// Less work than this is not worth another thread's waking.
const MIN_TASK_COST: usize = 30_000;

/// A node whose best split is wanted.
pub struct Request<'a> {
    pub query: Query<'a>,
    /// Whether the node's children may be searched in their turn.
    pub has_future: bool,
}

/// The root, or two siblings, with a request for each that may be split.
pub struct Family<'a> {
    pub parent: Option<usize>,
    pub nodes: Vec<(usize, Option<Request<'a>>)>,
}

/// What a node keeps of one group for its children.
#[derive(Default)]
enum Kept<'a> {
    #[default]
    Nothing,
    Histogram(Histogram),
    Entries(Cow<'a, [Entry]>),
}

struct Node<'a> {
    span: Range<usize>,
    /// By group, or empty.
    kept: Vec<Kept<'a>>,
    keeps_histograms: bool,
}

/// The rows of a growing tree. Nodes are numbered in the order in which they are made.
pub struct Finder<'a> {
    builders: Vec<Builder<'a>>,
    gradients: &'a [Sums],
    rows: Rows,
    nodes: Vec<Node<'a>>,
    /// Present if any group is sorted.
    sides: Option<Sides>,
    /// How many more nodes may keep their histograms.
    room: usize,
    threads: &'a Threads,
}

impl<'a> Finder<'a> {
    /// Also returns the rows outside the tree's sample.
    pub fn new(
        groups: &[&'a Group],
        features: &FeatureSet,
        gradients: &Gradients<'a>,
        threads: &'a Threads,
    ) -> (Self, Rows) {
        let every_row: Vec<u32> = (0..gradients.rows.len() as u32).collect();
        let (sampled, others) = match gradients.n_sampled == every_row.len() {
            true => (every_row, Vec::new()),
            false => partition(&every_row, |row| !gradients.rows[row as usize].is_empty()),
        };
        let builders: Vec<_> = groups
            .iter()
            .filter_map(|group| Builder::new(group, features, gradients.rows))
            .collect();
        let (sorted, binned): (Vec<&Builder>, Vec<_>) =
            builders.iter().partition(|b| matches!(b.group.store, Store::Sorted(_)));
        let node_bytes: usize =
            binned.iter().map(|builder| builder.group.n_slots * size_of::<Sums>()).sum();
        let cells: usize = binned.iter().map(|builder| builder.cost(sampled.len())).sum();
        let finder = Self {
            sides: (!sorted.is_empty()).then(|| Sides::new(gradients.rows.len())),
            room: KEPT_BYTES.max(cells) / node_bytes.max(1),
            nodes: vec![Node::new(0..sampled.len())],
            rows: Rows::new(sampled),
            gradients: gradients.rows,
            builders,
            threads,
        };
        (finder, Rows::new(others))
    }

    pub fn rows_of(&self, node: usize) -> &[u32] {
        self.rows.of(&self.nodes[node].span)
    }

    /// The rows, and each node's span of them.
    pub fn into_rows(self) -> (Rows, Vec<Range<usize>>) {
        (self.rows, self.nodes.into_iter().map(|node| node.span).collect())
    }

    /// Makes two nodes for each split, left then right.
    pub fn apply(&mut self, splits: &[(usize, &Split)]) -> Result<()> {
        let spans: Vec<_> =
            splits.iter().map(|&(node, split)| (self.nodes[node].span.clone(), split)).collect();
        let children = self.rows.divide(&spans, self.threads)?;
        self.nodes.extend(children.into_iter().flatten().map(Node::new));
        Ok(())
    }

    /// Frees what a node kept for its children.
    pub fn release(&mut self, node: usize) {
        self.take_kept(node);
    }

    fn take_kept(&mut self, node: usize) -> Vec<Kept<'a>> {
        let node = &mut self.nodes[node];
        self.room += usize::from(std::mem::take(&mut node.keeps_histograms));
        std::mem::take(&mut node.kept)
    }

    /// The best split of each requested node that has one.
    pub fn find(&mut self, families: &[Family]) -> Result<Vec<(usize, Split)>> {
        let mut tasks = Vec::new();
        for family in families {
            let mut kept =
                family.parent.map_or(Vec::new(), |parent| self.take_kept(parent)).into_iter();
            tasks.extend(
                (0..self.builders.len())
                    .map(|group| (family, group, kept.next().unwrap_or_default())),
            );
        }
        self.share_room(families);
        if let Some(sides) = &self.sides {
            let children = families
                .iter()
                .filter(|family| family.parent.is_some())
                .flat_map(|family| family.nodes.iter().enumerate());
            self.threads
                .map(children, |(side, &(node, _))| sides.record(self.rows_of(node), side == 0))?;
        }

        let cost = |family: &Family, builder: &Builder| {
            let sizes = family.nodes.iter().map(|&(node, _)| self.rows_of(node).len());
            match builder.group.store {
                Store::Sorted(_) => 4 * builder.cost(sizes.sum()),
                _ => builder.cost(sizes.min().unwrap_or(0)) + 4 * builder.group.n_slots,
            }
        };
        let total_cost: usize =
            tasks.iter().map(|&(family, group, _)| cost(family, &self.builders[group])).sum();
        let serial = Threads::default();
        let threads = if total_cost < MIN_TASK_COST { &serial } else { self.threads };
        let part_cost = match threads.count() {
            1 => usize::MAX,
            count => (total_cost / (count * TASKS_PER_THREAD)).max(MIN_TASK_COST),
        };
        let outcomes = threads.try_map(tasks, |(family, group, kept)| {
            let builder = &self.builders[group];
            match &builder.group.store {
                Store::Sorted(entries) => {
                    Ok(self.search_sorted(family, builder.group, entries, kept))
                }
                _ => self.search_histograms(family, builder, kept, part_cost),
            }
        })?;

        let mut outcomes = outcomes.into_iter();
        let mut found = Vec::new();
        for family in families {
            let mut best = [None, None];
            for by_node in outcomes.by_ref().take(self.builders.len()) {
                for ((&(node, _), best), (split, kept)) in
                    family.nodes.iter().zip(&mut best).zip(by_node)
                {
                    *best = best.take().into_iter().chain(split).reduce(Split::better);
                    self.nodes[node].kept.push(kept);
                }
            }
            for (&(node, _), best) in family.nodes.iter().zip(best) {
                match best {
                    Some(split) => found.push((node, split)),
                    None => self.release(node),
                }
            }
        }
        Ok(found)
    }

    /// Lets the largest nodes keep their histograms, since subtraction saves them the most.
    fn share_room(&mut self, families: &[Family]) {
        let nodes = families.iter().flat_map(|family| &family.nodes);
        let hopeful =
            nodes.filter(|(_, request)| request.as_ref().is_some_and(|request| request.has_future));
        let mut hopeful: Vec<usize> = hopeful.map(|&(node, _)| node).collect();
        hopeful.sort_unstable_by_key(|&node| std::cmp::Reverse(self.nodes[node].span.len()));
        hopeful.truncate(self.room);
        self.room -= hopeful.len();
        hopeful.into_iter().for_each(|node| self.nodes[node].keeps_histograms = true);
    }

    fn search_histograms(
        &self,
        family: &Family,
        builder: &Builder,
        kept: Kept,
        part_cost: usize,
    ) -> Result<Vec<(Option<Split>, Kept<'a>)>> {
        let rows = |side: usize| self.rows_of(family.nodes[side].0);
        let build = |side: usize| builder.build(rows(side), part_cost, self.threads);
        let mut ready = [None, None];
        if let Kept::Histogram(parent) = kept {
            let smaller = usize::from(rows(1).len() < rows(0).len());
            let histogram = build(smaller)?;
            ready[1 - smaller] = Some(parent.without(&histogram));
            ready[smaller] = Some(histogram);
        }
        let search = |(side, (node, request)): (usize, &(usize, Option<Request>))| {
            let Some(request) = request else {
                return Ok((None, Kept::Nothing));
            };
            let mut histogram = ready[side].take().map_or_else(|| build(side), Ok)?;
            let mut scan = Scan::new(&request.query);
            builder.offer(&mut histogram, &mut scan);
            let keeps = self.nodes[*node].keeps_histograms;
            Ok((scan.best, if keeps { Kept::Histogram(histogram) } else { Kept::Nothing }))
        };
        family.nodes.iter().enumerate().map(search).collect()
    }

    fn search_sorted(
        &self,
        family: &Family,
        group: &Group,
        all: &'a [Entry],
        kept: Kept,
    ) -> Vec<(Option<Split>, Kept<'a>)> {
        let lists: Vec<Cow<[Entry]>> = match (kept, &self.sides) {
            (Kept::Entries(parent), Some(sides)) => sides.divide(&parent).map(Cow::Owned).into(),
            _ if self.rows.all().len() == self.gradients.len() => vec![Cow::Borrowed(all)],
            _ => vec![Cow::Owned(
                partition(all, |entry| !self.gradients[entry.row as usize].is_empty()).0,
            )],
        };
        let search = |(entries, (_, request)): (Cow<'a, [Entry]>, &(usize, Option<Request>))| {
            let Some(request) = request else {
                return (None, Kept::Nothing);
            };
            let mut scan = Scan::new(&request.query);
            sorted::offer(group, &entries, self.gradients, &mut scan);
            let kept = match entries {
                _ if !request.has_future => Kept::Nothing,
                // The partition left room for all of the parent's entries.
                Cow::Owned(entries) => Kept::Entries(Cow::Owned(entries.to_vec())),
                borrowed => Kept::Entries(borrowed),
            };
            (scan.best, kept)
        };
        lists.into_iter().zip(&family.nodes).map(search).collect()
    }
}

impl Node<'_> {
    fn new(span: Range<usize>) -> Self {
        Self { span, kept: Vec::new(), keeps_histograms: false }
    }
}
