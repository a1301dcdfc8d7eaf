//! The JSON model format, as `docs/model-format.md` describes it.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{Branch, Condition, Link, Model, Node, Tree};
use crate::error::{Result, ensure, invalid};

pub const FORMAT_VERSION: u64 = 1;
const FORMAT_NAME: &str = "rboost";

#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<Value>,
}

#[derive(Serialize, Deserialize)]
struct ModelFile {
    format: String,
    version: u64,
    n_features: usize,
    base_score: Vec<f64>,
    link: Link,
    /// What the caller keeps beside the model, such as feature names.
    #[serde(default)]
    metadata: Value,
    rounds: Vec<Vec<TreeFile>>,
}

/// A tree as one array for each field of its nodes.
#[derive(Default, Serialize, Deserialize)]
struct TreeFile {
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

impl Model {
    /// The model as JSON, with the caller's `metadata` beside it.
    pub fn to_json(&self, metadata: Value) -> String {
        let trees = |ends: &[usize]| {
            self.trees[ends[0]..ends[1]].iter().map(|tree| TreeFile::new(tree)).collect()
        };
        let file = ModelFile {
            format: FORMAT_NAME.into(),
            version: FORMAT_VERSION,
            n_features: self.n_features,
            base_score: self.base_score.clone(),
            link: self.link.clone(),
            metadata,
            rounds: self.round_ends.windows(2).map(trees).collect(),
        };
        serde_json::to_string(&file).expect("the format has only string and integer keys")
    }

    /// Reads and checks a model, and returns it with its metadata.
    pub fn from_json(json: &[u8]) -> Result<(Self, Value)> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let malformed = |error| invalid!("not a valid rboost model: {error}");
        let file = match serde_json::from_slice::<ModelFile>(json) {
            Ok(file) if file.format == FORMAT_NAME && file.version == FORMAT_VERSION => file,
            parsed => {
                // Another program's file, or a later version's, explains any other fault.
                let Header { format, version } = serde_json::from_slice(json).map_err(malformed)?;
                ensure!(
                    format.as_deref() == Some(FORMAT_NAME),
                    "not an rboost model: it lacks \"format\": \"rboost\""
                );
                let version = version.unwrap_or_default();
                ensure!(
                    version == FORMAT_VERSION,
                    "the model has format version {version}, but this rboost reads version {FORMAT_VERSION}; a newer file needs a newer rboost"
                );
                parsed.map_err(malformed)?
            }
        };
        let mut model = Self::new(file.n_features, file.base_score, file.link)?;
        for round in file.rounds {
            model.push_round(round.into_iter().map(TreeFile::into_tree).collect::<Result<_>>()?)?;
        }
        Ok((model, file.metadata))
    }

    /// Writes the model. If that fails, a file already at `path` is left as it was.
    pub fn save(&self, path: &Path, metadata: Value) -> Result<()> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let create = |path: &Path| std::fs::File::create_new(path);
        let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), create)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(self.to_json(metadata).as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path).map_err(|failure| failure.error)?;
        Ok(())
    }

    pub fn load(path: &Path) -> Result<(Self, Value)> {
        Self::from_json(&std::fs::read(path)?)
    }
}

impl TreeFile {
    fn new(tree: &Tree) -> Self {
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

    fn into_tree(mut self) -> Result<Tree> {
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
