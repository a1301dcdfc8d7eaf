//! One feature as a column of bin numbers.

use std::ops::Range;

use super::cache::{Cache, Draft, Piece};
use super::packed::Packed;
use super::quantile::threshold_between;
use super::table::TILE_ROWS;
use crate::error::Result;
use crate::kernels::buffer::Buffer;
use crate::kernels::search::{Ranking, ranks};

const FEW_CUTS: usize = 4;

/// What a feature's bin numbers, or codes, stand for. The code after the last bin is "missing".
pub enum Scale {
    /// Code `c` holds the values in `cuts[c - 1]..cuts[c]`.
    Cuts(Vec<f64>),
    /// Code `c` is exactly `values[c]`.
    Values(Vec<f64>),
    /// Code `c` is level `c` of this many.
    Levels(u32),
}

impl Scale {
    pub fn n_bins(&self) -> usize {
        match self {
            Self::Cuts(cuts) => cuts.len() + 1,
            Self::Values(values) => values.len(),
            Self::Levels(count) => *count as usize,
        }
    }

    /// What speeds up the encoding, if `n_values` values repay it.
    pub fn ranking(&self, n_values: usize) -> Option<Box<Ranking>> {
        let Self::Cuts(cuts) = self else { return None };
        let is_worth_it = cuts.len() >= FEW_CUTS && n_values >= (32 * cuts.len()).min(1 << 17);
        is_worth_it.then(|| Box::new(Ranking::new(cuts.clone())))
    }

    #[inline]
    pub fn encode<C: Code>(&self, ranking: Option<&Ranking>, values: &[f64], codes: &mut [C]) {
        let missing = self.n_bins();
        let code = |value: f64, rank| C::new(if value.is_nan() { missing } else { rank });
        let (mut values, mut codes) = (values, codes);
        if let Some(ranking) = ranking {
            let (tiles, rest) = values.as_chunks::<TILE_ROWS>();
            let (coded, uncoded) = codes.split_at_mut(tiles.len() * TILE_ROWS);
            for (values, codes) in tiles.iter().zip(coded.as_chunks_mut::<TILE_ROWS>().0) {
                ranking.ranks::<TILE_ROWS>(values, |index, rank| {
                    codes[index] = code(values[index], rank)
                });
            }
            (values, codes) = (rest, uncoded);
        }
        let mut put = |index: usize, rank| codes[index] = code(values[index], rank);
        match self {
            Self::Cuts(cuts) => ranks(cuts, values, put),
            Self::Values(known) => ranks(known.get(1..).unwrap_or(&[]), values, put),
            Self::Levels(_) => {
                for (index, &value) in values.iter().enumerate() {
                    put(index, if value >= 0.0 { missing.min(value as usize) } else { missing });
                }
            }
        }
    }

    pub fn code_of(&self, value: f64) -> u32 {
        let mut code = [0];
        self.encode(None, &[value], &mut code);
        code[0]
    }

    /// The threshold between two bins that are neighbours in a node, and the first code above it.
    pub fn threshold(&self, below: u32, above: u32) -> (f64, u32) {
        match self {
            Self::Cuts(cuts) => (cuts[below as usize], below + 1),
            Self::Values(values) => {
                let threshold = threshold_between(values[below as usize], values[above as usize]);
                let between = &values[below as usize..above as usize];
                (threshold, below + between.partition_point(|&value| value < threshold) as u32)
            }
            Self::Levels(_) => unreachable!("levels have no order"),
        }
    }
}

/// An integer type that codes are stored in.
pub trait Code: bytemuck::Pod + Default + Ord + Send + Sync {
    fn new(code: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! impl_code {
    ($($integer:ty),+) => {$(
        impl Code for $integer {
            #[inline(always)]
            fn new(code: usize) -> Self {
                code as Self
            }
            #[inline(always)]
            fn index(self) -> usize {
                self as usize
            }
        }
    )+};
}
impl_code!(u8, u16, u32);

/// Something of codes, which are of the narrowest type that holds them.
pub enum Narrowest<A, B, C> {
    U8(A),
    U16(B),
    U32(C),
}

pub type Codes = Narrowest<Buffer<u8>, Buffer<u16>, Buffer<u32>>;
pub type CodesDraft<'a> = Narrowest<Draft<'a, u8>, Draft<'a, u16>, Draft<'a, u32>>;
pub type CodesPiece<'a> = Narrowest<Piece<'a, u8>, Piece<'a, u16>, Piece<'a, u32>>;

/// Evaluates `$body` with `$codes` bound to the typed contents of a [`Codes`] or its like.
macro_rules! with_codes {
    ($kind:ident, $value:expr, $codes:ident => $body:expr) => {
        match $value {
            $kind::U8($codes) => $body,
            $kind::U16($codes) => $body,
            $kind::U32($codes) => $body,
        }
    };
    ($value:expr, $codes:ident => $body:expr) => {
        $crate::data::binned::with_codes!(Codes, $value, $codes => $body)
    };
}
pub(crate) use with_codes;

impl Codes {
    pub fn len(&self) -> usize {
        with_codes!(self, codes => codes.len())
    }
}

impl<'a> CodesDraft<'a> {
    pub fn new(length: usize, n_codes: usize, cache: &'a Cache) -> Result<Self> {
        match n_codes {
            0..=256 => cache.draft(length).map(Self::U8),
            257..=65_536 => cache.draft(length).map(Self::U16),
            _ => cache.draft(length).map(Self::U32),
        }
    }

    pub fn pieces(&mut self, cells: Range<usize>, size: usize) -> Vec<CodesPiece<'_>> {
        match self {
            Self::U8(draft) => draft.pieces(cells, size).map(Narrowest::U8).collect(),
            Self::U16(draft) => draft.pieces(cells, size).map(Narrowest::U16).collect(),
            Self::U32(draft) => draft.pieces(cells, size).map(Narrowest::U32).collect(),
        }
    }

    pub fn finish(self) -> Result<Codes> {
        match self {
            Self::U8(draft) => draft.finish().map(Codes::U8),
            Self::U16(draft) => draft.finish().map(Codes::U16),
            Self::U32(draft) => draft.finish().map(Codes::U32),
        }
    }
}

/// A binned feature.
pub struct Feature {
    /// Its column in the table.
    pub index: usize,
    pub scale: Scale,
    pub missing: Missing,
    /// A code for each row, or for each of `rows`.
    pub codes: Codes,
    /// Where the codes are instead, once a large table's features have been laid out.
    pub packed: Option<Packed>,
    /// For a sparse feature, the rising rows that have a code. The others have `common`.
    pub rows: Option<Buffer<u32>>,
    /// A frequent code, which sparse layouts leave out.
    pub common: u32,
    /// About how many rows have another code.
    pub n_uncommon: usize,
}

/// Which rows lack a feature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    #[default]
    None,
    /// Only rows of weight 0, which need a code but must not take a bin from the others.
    Weightless,
    Some,
}

impl Missing {
    /// How many of `max_bin` bins are left for the values that are present.
    pub fn bin_budget(self, max_bin: usize) -> usize {
        max_bin - usize::from(self == Self::Some)
    }

    pub fn n_codes(self, scale: &Scale) -> usize {
        scale.n_bins() + usize::from(self != Self::None)
    }
}

impl Feature {
    pub fn dense(index: usize, scale: Scale, missing: Missing, codes: Codes) -> Self {
        // A majority vote over spaced rows. A poor guess costs time, and never changes a sum.
        const VOTERS: usize = 1024;
        let step = codes.len().div_ceil(VOTERS);
        let (common, n_uncommon) = with_codes!(&codes, codes => {
            let voters = || codes.iter().step_by(step).map(|code| code.index());
            let (winner, _) = voters().fold((0, 0), |(winner, lead), code| match lead {
                0 => (code, 1),
                _ => (winner, if code == winner { lead + 1 } else { lead - 1 }),
            });
            (winner as u32, codes.len().min(step * voters().filter(|&code| code != winner).count()))
        });
        Self { index, scale, missing, codes, packed: None, rows: None, common, n_uncommon }
    }

    /// A feature with `codes` at `rows` and `common` elsewhere.
    pub fn sparse(
        index: usize,
        scale: Scale,
        missing: Missing,
        codes: Codes,
        rows: Buffer<u32>,
        common: u32,
    ) -> Self {
        let (n_uncommon, rows) = (rows.len(), Some(rows));
        Self { index, scale, missing, codes, packed: None, rows, common, n_uncommon }
    }

    /// Whether listing the stored rows takes less room than a code for every row.
    pub fn is_worth_sparse(n_stored: usize, n_rows: usize) -> bool {
        n_stored * 5 < n_rows
    }

    pub fn n_bins(&self) -> usize {
        self.scale.n_bins()
    }

    /// The bins, and the missing code if any row has it.
    pub fn n_codes(&self) -> usize {
        self.missing.n_codes(&self.scale)
    }

    pub fn bin_budget(&self, max_bin: usize) -> usize {
        self.missing.bin_budget(max_bin)
    }

    /// The positions in `codes` that belong to these rows.
    pub fn stored_in(&self, rows: Range<usize>) -> Range<usize> {
        match &self.rows {
            Some(stored) => {
                let position = |row| stored.partition_point(|&stored| (stored as usize) < row);
                position(rows.start)..position(rows.end)
            }
            None => rows,
        }
    }

    /// Calls `visit(row, code)` for each of these rows that has a stored code.
    #[inline(always)]
    pub fn for_each_stored(&self, rows: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        let stored = self.stored_in(rows);
        with_codes!(&self.codes, codes => {
            let codes = &codes[stored.clone()];
            match &self.rows {
                Some(rows) => rows[stored].iter().zip(codes).for_each(|(&row, code)| visit(row as usize, code.index())),
                None => stored.zip(codes).for_each(|(row, code)| visit(row, code.index())),
            }
        });
    }

    /// Writes the stored codes of these rows, which must fit a byte, to their places in `out`.
    pub fn read_bytes(&self, rows: Range<usize>, out: &mut [u8]) {
        match (&self.codes, &self.rows) {
            (Codes::U8(codes), None) => out[..rows.len()].copy_from_slice(&codes[rows]),
            _ => self.for_each_stored(rows.clone(), |row, code| out[row - rows.start] = code as u8),
        }
    }

    /// Calls `visit(row, code)` for each of these rows whose code is not the common one.
    #[inline(always)]
    pub fn for_each_uncommon(&self, rows: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        self.for_each_stored(rows, |row, code| {
            if code != self.common as usize {
                visit(row, code);
            }
        });
    }
}
