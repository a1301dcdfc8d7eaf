//! What the paths through a tree have in common for every row.

use crate::error::Result;
use crate::model::{Branch, Tree};
use crate::predict::UsedFeatures;
use crate::threads::Threads;

pub struct Split {
    /// A copy, so that a pass reads its memory in order.
    pub branch: Branch,
    pub slot: u32,
    /// Which child of its parent the split is.
    pub is_right: bool,
    /// 1 for the root.
    pub depth: u32,
    /// The depth of the nearest split above on the same feature, or 0.
    pub previous: u32,
    /// The feature's place among the path's distinct features, in order of first use.
    pub rank: u32,
    /// The number of distinct features on the path, this split's included.
    pub n_distinct: u32,
    /// The product of the cover shares along the feature's splits above.
    pub z: f64,
    /// By child: its share of the split's cover, and its value if it is a leaf.
    pub shares: [f64; 2],
    pub leaves: [Option<f64>; 2],
}

pub struct Paths {
    /// In depth-first order.
    pub splits: Vec<Split>,
    pub depth: usize,
    /// The most distinct features on one path.
    pub n_distinct: usize,
    /// The mean of the leaves, by cover.
    pub expected: f64,
}

impl Paths {
    /// `latest` has a zero for each slot, and is left so.
    pub fn new(
        tree: &Tree,
        features: &UsedFeatures,
        latest: &mut [u32],
        threads: &Threads,
    ) -> Result<Self> {
        let mut splits: Vec<Split> = Vec::with_capacity(tree.nodes.len() / 2);
        // The splits from the root down, each with the side that the path takes.
        let mut path: Vec<(usize, usize)> = Vec::new();
        let mut expected = 0.0;
        // Each node comes with its side, its depth and the share of all cover that reaches it.
        let mut pending = vec![(0, 0, 1, 1.0)];
        while let Some((node, side, depth, reach)) = pending.pop() {
            let Some(branch) = &tree.nodes[node].branch else {
                expected += reach * tree.nodes[node].value;
                continue;
            };
            threads.check()?;
            for (left_behind, _) in path.drain(depth as usize - 1..).rev() {
                latest[splits[left_behind].slot as usize] = splits[left_behind].previous;
            }
            let n_above = path.last_mut().map_or(0, |(parent, taken)| {
                *taken = side;
                splits[*parent].n_distinct
            });
            let (left, slot) = (branch.left as usize, features.slot(branch.feature));
            let previous = std::mem::replace(&mut latest[slot], depth);
            let (rank, z) = previous.checked_sub(1).map_or((n_above, 1.0), |at| {
                let (above, taken) = path[at as usize];
                (splits[above].rank, splits[above].z * splits[above].shares[taken])
            });
            let children = [&tree.nodes[left], &tree.nodes[left + 1]];
            let shares = [0, 1].map(|side| share(children[side].cover, children[1 - side].cover));
            path.push((splits.len(), 0));
            splits.push(Split {
                branch: branch.clone(),
                slot: slot as u32,
                is_right: side == 1,
                depth,
                previous,
                rank,
                n_distinct: n_above + u32::from(previous == 0),
                z,
                shares,
                leaves: children.map(|child| child.branch.is_none().then_some(child.value)),
            });
            pending.extend([1, 0].map(|side| (left + side, side, depth + 1, reach * shares[side])));
        }
        path.iter().for_each(|&(split, _)| latest[splits[split].slot as usize] = 0);
        let most = |field: fn(&Split) -> u32| splits.iter().map(field).max().unwrap_or(0) as usize;
        let (depth, n_distinct) = (most(|split| split.depth), most(|split| split.n_distinct));
        Ok(Self { splits, depth, n_distinct, expected })
    }
}

/// `cover / (cover + other)` without overflow. Equal covers, even two zeros, share evenly.
fn share(cover: f64, other: f64) -> f64 {
    if cover == other { 0.5 } else { 1.0 / (1.0 + other / cover) }
}
