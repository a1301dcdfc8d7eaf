//! The JSON model format, as `docs/model-format.md` describes it.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tree_file::TreeFile;
use super::{Link, Model, Tree, write_whole};
use crate::error::{Error, Result, ensure, invalid};
use crate::threads::Threads;

const FORMAT_NAME: &str = "rboost";
const FORMAT_VERSION: u64 = 1;
/// The steps of work that writing a node takes.
const WRITE_NODE: usize = 30;

#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    #[serde(default)]
    version: Value,
}

/// The trees stay text at this level, so that each is a task which an interrupt can cancel.
#[derive(Serialize, Deserialize)]
struct ModelFile<'a> {
    format: String,
    version: u64,
    n_features: usize,
    base_score: Vec<f64>,
    link: Link,
    /// What the caller keeps beside the model, such as feature names. It passes through verbatim.
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    rounds: Vec<Vec<&'a RawValue>>,
}

impl Model {
    /// The model as JSON, with the caller's `metadata`, which is JSON too, beside it.
    pub fn to_json(&self, metadata: &str, threads: &Threads) -> Result<Vec<u8>> {
        let write = |tree: &Arc<Tree>| serde_json::to_vec(&TreeFile::new(tree)).map_err(malformed);
        let trees = threads.try_map(&self.trees, write)?;
        let file = ModelFile {
            format: FORMAT_NAME.into(),
            version: FORMAT_VERSION,
            n_features: self.n_features,
            base_score: self.base_score.clone(),
            link: self.link.clone(),
            metadata: serde_json::from_str(metadata).map_err(malformed)?,
            rounds: Vec::new(),
        };
        // The trees go into the empty list that ends the text. As raw values they would be parsed.
        let head = serde_json::to_vec(&file).map_err(malformed)?;
        let (head, tail) = head.split_at(head.len() - "]}".len());
        let mut parts = vec![head];
        for (round, ends) in self.round_ends.windows(2).enumerate() {
            parts.push(if round == 0 { b"[" } else { b",[" });
            let listed = trees[ends[0]..ends[1]].iter().flat_map(|tree| [b",", &tree[..]]);
            parts.extend(listed.skip(1));
            parts.push(b"]");
        }
        parts.push(tail);
        Ok(parts.concat())
    }

    /// About how many steps [`Self::to_json`] takes, for [`Threads::new`].
    pub fn writing_work(&self) -> usize {
        WRITE_NODE * self.trees.iter().map(|tree| tree.nodes.len()).sum::<usize>()
    }

    /// Reads and checks a model, and returns it with its metadata.
    pub fn from_json<'a>(json: &'a [u8], threads: &Threads) -> Result<(Self, &'a str)> {
        let file = threads.run(|| ModelFile::parse(json))?;
        let mut model = Self::new(file.n_features, file.base_score, file.link)?;
        let trees =
            threads.try_map(file.rounds.iter().flatten().enumerate(), |(index, text)| {
                let tree = serde_json::from_str::<TreeFile>(text.get());
                tree.map_err(|error| malformed(format_args!("{error} of tree {index}")))?
                    .into_tree()
            })?;
        let mut trees = trees.into_iter();
        for round in &file.rounds {
            model.push_round(trees.by_ref().take(round.len()).collect())?;
        }
        Ok((model, file.metadata.map_or("null", RawValue::get)))
    }

    /// Writes the model without metadata. If that fails, a file already at `path` stays whole.
    pub fn save(&self, path: &Path) -> Result<()> {
        write_whole(path, &self.to_json("null", &Threads::default())?)
    }

    /// Reads a model, and drops its metadata.
    pub fn load(path: &Path) -> Result<Self> {
        Ok(Self::from_json(&std::fs::read(path)?, &Threads::default())?.0)
    }
}

impl<'a> ModelFile<'a> {
    fn parse(json: &'a [u8]) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let parsed = serde_json::from_slice::<Self>(json);
        // Another program's file, or a later version's, explains any other fault.
        let Header { format, version } = match &parsed {
            Ok(file) => Header { format: Some(file.format.clone()), version: file.version.into() },
            Err(_) => serde_json::from_slice(json).map_err(malformed)?,
        };
        ensure!(
            format.as_deref() == Some(FORMAT_NAME),
            "not an rboost model: it lacks \"format\": \"rboost\""
        );
        // A version that is no whole number has failed the parse.
        let version = version.as_u64().unwrap_or(FORMAT_VERSION);
        ensure!(
            version == FORMAT_VERSION,
            "the model has format version {version}, but this rboost reads version {FORMAT_VERSION}; a newer file needs a newer rboost"
        );
        parsed.map_err(malformed)
    }
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    invalid!("not a valid rboost model: {cause}")
}
