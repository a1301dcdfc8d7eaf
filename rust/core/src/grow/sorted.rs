//! A node's sums by bin for a group of sorted columns.
//!
//! The columns are sorted once. A split partitions its node's entries stably, so that each child's
//! entries are still in order. Entries number rows within their node, whose gradients are gathered
//! once for all columns, so that deeper nodes work within the cache.

use std::sync::Arc;

use fearless_simd::Simd;

use super::cuts::{CutSearch, LANES, Ladder};
use super::scan::Scan;
use crate::data::binned::{Code, Codes, Feature, with_codes};
use crate::data::layout::{Entries, Group};
use crate::kernels::gather::Picks;
use crate::kernels::partition::Routes;
use crate::kernels::search::gallop;
use crate::kernels::{Sums, prefetch};

/// How many entries ahead a gradient is asked for.
const PREFETCH_ENTRIES: usize = 64;
/// So many rows' gradients stay near the core.
const CACHED_ROWS: usize = 16_384;
const TILE_ENTRIES: usize = 512;

/// The entries of a node's two children.
pub fn divide(group: &Group, entries: &Entries, routes: &Routes) -> [Entries; 2] {
    let capacities =
        routes.counts.map(|n_rows| entries.rows.len().min(n_rows * group.bundles.len()));
    let [[left_rows, right_rows], [left_slots, right_slots]] =
        routes.divide_positions(&entries.rows, &entries.slots, capacities);
    [
        Entries { rows: left_rows, slots: left_slots },
        Entries { rows: right_rows, slots: right_slots },
    ]
}

/// The codes of a column's entries.
#[derive(Clone, Copy)]
pub enum EntryCodes<'a> {
    /// Each entry's code, plus `offset`.
    Slots { slots: &'a [u32], offset: u32 },
    /// The feature's codes for all the data, and the node's rows.
    ByRow { codes: &'a Codes, node: &'a [u32] },
}

impl EntryCodes<'_> {
    /// The code of one of the entries, whose positions in the node are `rows`.
    #[inline(always)]
    fn at(self, entry: usize, rows: &[u32]) -> u32 {
        match self {
            Self::Slots { slots, offset } => slots[entry] - offset,
            Self::ByRow { codes, node } => code_of(codes, node[rows[entry] as usize]),
        }
    }

    /// How many of the entries have a code under `end`.
    fn count_below(self, end: u32, rows: &[u32]) -> usize {
        match self {
            Self::Slots { slots, offset } => slots.partition_point(|&slot| slot - offset < end),
            Self::ByRow { codes, node } => {
                rows.partition_point(|&at| code_of(codes, node[at as usize]) < end)
            }
        }
    }
}

#[inline(always)]
fn code_of(codes: &Codes, row: u32) -> u32 {
    with_codes!(codes, codes => codes[row as usize].index() as u32)
}

/// Offers to `scan` each feature that has entries. `gradients` are those of the rows of `node`.
pub fn offer(group: &Group, entries: &Entries, node: &[u32], gradients: &[Sums], scan: &mut Scan) {
    if entries.slots.is_empty() {
        for (bundle, rows) in group.bundles.iter().zip(entries.rows.chunks(node.len().max(1))) {
            let feature = &bundle.features[0];
            if scan.wants(feature) {
                let codes = EntryCodes::ByRow { codes: &feature.codes, node };
                offer_column(feature, rows, codes, gradients, scan);
            }
        }
        return;
    }
    let (mut rows, mut slots) = (&entries.rows[..], &entries.slots[..]);
    let mut bundles = &group.bundles[..];
    while let Some(&first) = slots.first() {
        let skipped = gallop(bundles, |bundle| bundle.offset + bundle.n_slots <= first as usize);
        let bundle = &bundles[skipped];
        let feature = &bundle.features[0];
        let count = gallop(slots, |&slot| (slot as usize) < bundle.offset + bundle.n_slots);
        if scan.wants(feature) {
            let codes = EntryCodes::Slots { slots: &slots[..count], offset: bundle.offset as u32 };
            offer_column(feature, &rows[..count], codes, gradients, scan);
        }
        (bundles, rows, slots) = (&bundles[skipped + 1..], &rows[count..], &slots[count..]);
    }
}

/// Offers a feature by its entries.
pub fn offer_column(
    feature: &Arc<Feature>,
    rows: &[u32],
    codes: EntryCodes,
    gradients: &[Sums],
    scan: &mut Scan,
) {
    let sum =
        |rows: &[u32]| rows.iter().fold(Sums::ZERO, |total, &row| total + gradients[row as usize]);
    let n_before = |code: u32| codes.count_below(code, rows);
    let n_present = if feature.n_codes() > feature.n_bins() {
        n_before(feature.n_bins() as u32)
    } else {
        rows.len()
    };
    let (mut missing, mut common) = (sum(&rows[n_present..]), None);
    if rows.len() < gradients.len() {
        let sums = scan.query.scorer.total - missing - sum(&rows[..n_present]);
        if scan.is_hopeless(sums) {
            return;
        }
        match feature.common as usize == feature.n_bins() {
            true => missing += sums,
            false => {
                common =
                    Some(Common { position: n_before(feature.common), code: feature.common, sums })
            }
        }
    }
    let column = Column { rows: &rows[..n_present], codes, gradients, common };
    scan.offer(feature, &column, missing);
}

/// A feature's present rows in a node, as a rung for each entry and one for the rows left out.
struct Column<'a> {
    rows: &'a [u32],
    codes: EntryCodes<'a>,
    gradients: &'a [Sums],
    common: Option<Common>,
}

#[derive(Clone, Copy)]
struct Common {
    position: usize,
    code: u32,
    sums: Sums,
}

impl Column<'_> {
    /// The entry at a position, unless the common code is there.
    fn entry(&self, position: usize) -> Result<usize, Common> {
        match self.common {
            Some(common) if position == common.position => Err(common),
            Some(common) if position > common.position => Ok(position - 1),
            _ => Ok(position),
        }
    }

    #[inline(always)]
    fn climb_entries<S: Simd, const PLAIN: bool>(
        &self,
        entries: std::ops::Range<usize>,
        search: &mut CutSearch<S, PLAIN>,
    ) {
        let is_far = self.gradients.len() > CACHED_ROWS;
        for first in entries.clone().step_by(TILE_ENTRIES) {
            let rows = &self.rows[first..entries.end.min(first + TILE_ENTRIES)];
            let ahead = self.rows.get(first + PREFETCH_ENTRIES..).filter(|_| is_far);
            let mut ahead = ahead.unwrap_or_default().as_chunks::<LANES>().0.iter();
            let (blocks, rest) = Picks::new(self.gradients, rows).as_chunks::<LANES>();
            let mut at = first;
            for block in blocks {
                if let Some(ahead) = ahead.next() {
                    ahead.iter().for_each(|&row| prefetch(self.gradients, row as usize));
                }
                prefetch(self.rows, at + TILE_ENTRIES);
                search.push(&block, LANES, || self.ties(at));
                at += LANES;
            }
            search.push_few(rest.iter(), || self.ties(at));
        }
    }

    /// For a block of entries from `first`, a bit for each that has the code of the next.
    #[inline(never)]
    fn ties(&self, first: usize) -> u8 {
        let mut codes = (first..self.rows.len()).map(|entry| self.codes.at(entry, self.rows));
        let Some(mut last) = codes.next() else { return 0 };
        let bit = |(lane, code)| u8::from(std::mem::replace(&mut last, code) == code) << lane;
        (0..LANES).zip(codes).map(bit).sum()
    }
}

impl Ladder for Column<'_> {
    fn len(&self) -> usize {
        self.rows.len() + usize::from(self.common.is_some())
    }

    fn rung(&self, position: usize) -> (u32, Sums) {
        match self.entry(position) {
            Ok(entry) => {
                (self.codes.at(entry, self.rows), self.gradients[self.rows[entry] as usize])
            }
            Err(common) => (common.code, common.sums),
        }
    }

    #[inline(always)]
    fn climb<S: Simd, const PLAIN: bool>(&self, search: &mut CutSearch<S, PLAIN>) {
        let middle = self.common.map_or(self.rows.len(), |common| common.position);
        self.climb_entries(0..middle, search);
        if let Some(common) = self.common {
            search.push_few([common.sums].into_iter(), || 0);
            self.climb_entries(middle..self.rows.len(), search);
        }
    }
}
