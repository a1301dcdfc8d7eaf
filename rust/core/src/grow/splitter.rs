//! What the grower asks of a split finder.

use super::rows::Rows;
use super::scan::Query;
use super::split::Split;
use crate::error::Result;

/// A node whose best split is wanted.
pub struct Request<'a> {
    pub query: Query<'a>,
    /// Whether the node's children may be searched in their turn.
    pub has_future: bool,
}

/// A new leaf, with its best split if one was wanted and it has one.
pub struct Found<H> {
    pub holding: H,
    pub split: Option<Split>,
}

/// A leaf to split, and which of its children to search.
pub struct Order<'a, H> {
    pub holding: H,
    pub split: &'a Split,
    pub requests: [Option<Request<'a>>; 2],
}

/// Holds the rows of one tree's leaves, and finds their splits.
pub trait Splitter: Sync {
    /// A leaf's rows, and what it keeps for its children.
    type Holding: Send + Into<Rows>;

    /// The root, and the rows outside the tree's sample.
    fn root(&self, request: Option<Request>) -> Result<(Found<Self::Holding>, Rows)>;

    /// Each order's children.
    fn divide_each(
        &self,
        orders: Vec<Order<Self::Holding>>,
    ) -> Result<Vec<[Found<Self::Holding>; 2]>>;

    /// The most orders to give at once, if calls must come one after another.
    fn batch_size(&self) -> Option<usize> {
        None
    }
}
