//! A feature whose only copy is in its group's rows, to save memory on large data.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crate::kernels::histogram::ByteRows;

/// So many of a group's columns may have a copy of their own. That is near a quarter of a full group.
const MAX_COPIES: usize = 7;
/// A node with less than one row in this many gains little from such a copy.
const THINNEST_NODE: usize = 6;

pub struct Packed {
    rows: Arc<ByteRows>,
    column: usize,
    copy: OnceLock<Option<Vec<u8>>>,
    /// How many of the group's columns have asked for a copy.
    n_copies: Arc<AtomicUsize>,
}

impl Packed {
    /// Each column of `rows`.
    pub fn columns(rows: &Arc<ByteRows>) -> impl Iterator<Item = Self> {
        let n_copies = Arc::new(AtomicUsize::new(0));
        (0..rows.width()).map(move |column| Self {
            rows: rows.clone(),
            column,
            copy: OnceLock::new(),
            n_copies: n_copies.clone(),
        })
    }

    /// The codes, and the distance between rows' codes, for a node of this size to read.
    ///
    /// The first features to split large nodes are the likeliest to do so again, and get the copies.
    pub fn codes(&self, node_rows: usize) -> (&[u8], usize) {
        let (strided, width) = (&self.rows.bytes()[self.column..], self.rows.width());
        let copy = || {
            let has_room = self.n_copies.fetch_add(1, Ordering::Relaxed) < MAX_COPIES;
            has_room.then(|| strided.iter().step_by(width).copied().collect())
        };
        let is_large = node_rows * THINNEST_NODE >= strided.len() / width;
        let copy = if is_large { Some(self.copy.get_or_init(copy)) } else { self.copy.get() };
        copy.and_then(Option::as_deref).map_or((strided, width), |copy| (copy, 1))
    }
}
