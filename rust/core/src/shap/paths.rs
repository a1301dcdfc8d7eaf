//! What the paths through a tree have in common for every row.

use crate::model::Tree;
use crate::predict::UsedFeatures;

/// The step from a split to one of its children.
pub struct Edge {
    /// The split's node.
    pub parent: u32,
    pub is_left: bool,
    /// The slot of the split's feature.
    pub slot: u32,
    /// 1 for the root's edges.
    pub depth: u32,
    /// The depth of the nearest edge above on the same feature, or 0.
    pub previous: u32,
    /// The feature's place among the path's distinct features, in order of first use.
    pub rank: u32,
    /// The number of distinct features on the path, this edge's included.
    pub n_distinct: u32,
    /// The child's share of the split's cover.
    pub share: f64,
    /// The child's value if it is a leaf.
    pub value: Option<f64>,
}

pub struct Paths {
    /// In depth-first order.
    pub edges: Vec<Edge>,
    pub depth: usize,
    /// The number of quadrature points that are exact for the longest path.
    pub n_points: usize,
    /// The mean of the leaves, by cover.
    pub expected: f64,
}

impl Paths {
    /// `latest` has a zero for each slot, and is left so.
    pub fn new(tree: &Tree, features: &UsedFeatures, latest: &mut [u32]) -> Self {
        let mut edges: Vec<Edge> = Vec::with_capacity(tree.nodes.len() - 1);
        // The edges from the root down, each with the share of all cover that passes through it.
        let mut path: Vec<(usize, f64)> = Vec::new();
        let mut expected = if tree.nodes.len() == 1 { tree.nodes[0].value } else { 0.0 };
        let mut pending = vec![(0, false, 1), (0, true, 1)];
        while let Some((parent, is_left, depth)) = pending.pop() {
            let Some(branch) = &tree.nodes[parent].branch else { continue };
            for (left_behind, _) in path.drain(depth as usize - 1..).rev() {
                latest[edges[left_behind].slot as usize] = edges[left_behind].previous;
            }
            let child = branch.left as usize + usize::from(!is_left);
            let sibling = branch.left as usize + usize::from(is_left);
            let share = share(tree.nodes[child].cover, tree.nodes[sibling].cover);
            let (n_above, reach) =
                path.last().map_or((0, 1.0), |&(edge, reach)| (edges[edge].n_distinct, reach));
            let slot = features.slot(branch.feature);
            let previous = std::mem::replace(&mut latest[slot], depth);
            let value = tree.nodes[child].branch.is_none().then_some(tree.nodes[child].value);
            expected += reach * share * value.unwrap_or(0.0);
            path.push((edges.len(), reach * share));
            edges.push(Edge {
                parent: parent as u32,
                is_left,
                slot: slot as u32,
                depth,
                previous,
                rank: previous.checked_sub(1).map_or(n_above, |at| edges[path[at as usize].0].rank),
                n_distinct: n_above + u32::from(previous == 0),
                share,
                value,
            });
            pending.extend([(child, false, depth + 1), (child, true, depth + 1)]);
        }
        path.iter().for_each(|&(edge, _)| latest[edges[edge].slot as usize] = 0);
        let most = |field: fn(&Edge) -> u32| edges.iter().map(field).max().unwrap_or(0) as usize;
        let (depth, n_distinct) = (most(|edge| edge.depth), most(|edge| edge.n_distinct));
        Self { edges, depth, n_points: n_distinct.div_ceil(2), expected }
    }
}

/// `cover / (cover + other)` without overflow. Equal covers, even two zeros, share evenly.
fn share(cover: f64, other: f64) -> f64 {
    if cover == other { 0.5 } else { 1.0 / (1.0 + other / cover) }
}
