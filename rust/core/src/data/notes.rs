//! What the rows so far have shown of each column.

use super::binned::{Missing, Scale};
use super::summary::Summary;
use super::survey::Survey;

#[derive(Default)]
pub struct Notes {
    pub index: usize,
    pub survey: Survey,
    pub summary: Summary,
    pub n_stored: usize,
    pub absent: f64,
    pub settled: Option<(Scale, Missing)>,
}

impl Notes {
    /// Chooses at most `max_bin` bins, and frees what they were chosen from.
    pub fn settle(&mut self, max_bin: usize) {
        let (survey, summary) =
            (std::mem::take(&mut self.survey), std::mem::take(&mut self.summary));
        let scale = match survey.suffices(max_bin) {
            true => survey.scale(),
            false => summary.into_scale(survey.missing.bin_budget(max_bin)),
        };
        self.settled = Some((scale, survey.missing));
    }
}

/// A sparse table may have millions of columns with no entry, which share one set of notes.
#[derive(Default)]
pub struct Notebook {
    /// Those that have had an entry, by rising index.
    pub columns: Vec<Notes>,
    pub blank: Notes,
}

impl Notebook {
    /// Gives notes of their own to those of these distinct columns that have none yet.
    pub fn admit(&mut self, indexes: impl Iterator<Item = usize>, n_levels: &[Option<u32>]) {
        let is_new =
            |index: &usize| self.columns.binary_search_by_key(index, |notes| notes.index).is_err();
        let start = |index| Notes {
            index,
            survey: self.blank.survey.clone(),
            summary: self.blank.summary.clone(),
            settled: levels(n_levels, index),
            ..self.blank
        };
        let added: Vec<_> = indexes.filter(is_new).map(start).collect();
        self.columns.extend(added);
        self.columns.sort_by_key(|notes| notes.index);
    }
}

/// A categorical feature's scale. It always has a missing code, for unknown levels.
pub fn levels(n_levels: &[Option<u32>], index: usize) -> Option<(Scale, Missing)> {
    Some((Scale::Levels((*n_levels.get(index)?)?), Missing::Some))
}
