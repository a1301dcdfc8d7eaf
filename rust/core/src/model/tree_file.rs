//! One tree, as a model file holds it.

use std::collections::BTreeMap;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::{Branch, Condition, Node, Tree};
use crate::error::{Result, ensure};

/// A tree as one array for each field of its nodes.
#[derive(Default, Serialize, Deserialize)]
pub struct TreeFile {
    output: usize,
    feature: Vec<i32>,
    threshold: Vec<Extended>,
    left: Vec<i32>,
    missing_left: Vec<bool>,
    value: Vec<f64>,
    gain: Vec<Extended>,
    cover: Vec<f64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    categories: BTreeMap<usize, Vec<u32>>,
}

impl TreeFile {
    pub fn new(tree: &Tree) -> Self {
        let mut file = Self { output: tree.output, ..Self::default() };
        for (index, node) in tree.nodes.iter().enumerate() {
            let branch = node.branch.as_ref();
            file.feature.push(branch.map_or(-1, |branch| branch.feature as i32));
            file.left.push(branch.map_or(-1, |branch| branch.left as i32));
            file.missing_left.push(branch.is_some_and(|branch| branch.missing_left));
            file.gain.push(Extended(branch.map_or(0.0, |branch| branch.gain)));
            file.value.push(node.value);
            file.cover.push(node.cover);
            file.threshold.push(Extended(match branch.map(|branch| &branch.condition) {
                Some(Condition::Below(threshold)) => *threshold,
                Some(Condition::In(levels)) => {
                    file.categories.insert(index, levels.clone());
                    0.0
                }
                None => 0.0,
            }));
        }
        file
    }

    pub fn into_tree(mut self) -> Result<Tree> {
        let n_nodes = self.left.len();
        let lengths = [
            self.feature.len(),
            self.threshold.len(),
            self.missing_left.len(),
            self.value.len(),
            self.gain.len(),
            self.cover.len(),
        ];
        ensure!(lengths == [n_nodes; 6], "a tree's arrays differ in length");
        let node = |index: usize| Node {
            value: self.value[index],
            cover: self.cover[index],
            branch: (self.left[index] != -1).then(|| Branch {
                feature: self.feature[index] as u32,
                condition: self
                    .categories
                    .remove(&index)
                    .map_or(Condition::Below(self.threshold[index].0), Condition::In),
                missing_left: self.missing_left[index],
                left: self.left[index] as u32,
                gain: self.gain[index].0,
            }),
        };
        let nodes = (0..n_nodes).map(node).collect();
        ensure!(self.categories.is_empty(), "a tree has categories for a node that is not a split");
        Ok(Tree { output: self.output, nodes })
    }
}

/// A number that may be infinite, which JSON can hold only as the text `"inf"` or `"-inf"`.
struct Extended(f64);

impl Serialize for Extended {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match self.0.is_finite() {
            true => serializer.serialize_f64(self.0),
            false => serializer.collect_str(&self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Extended {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(ExtendedVisitor).map(Self)
    }
}

struct ExtendedVisitor;

impl Visitor<'_> for ExtendedVisitor {
    type Value = f64;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a number, \"inf\" or \"-inf\"")
    }

    fn visit_f64<E>(self, value: f64) -> std::result::Result<f64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> std::result::Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> std::result::Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> std::result::Result<f64, E> {
        match text {
            "inf" => Ok(f64::INFINITY),
            "-inf" => Ok(f64::NEG_INFINITY),
            _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
    }
}
