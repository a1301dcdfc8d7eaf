//! A number for each row of a block, and arithmetic on them.

use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x8, mask64x8, prelude::*};

use crate::error::{Result, invalid};
use crate::model::{Branch, Condition};
use crate::threads::Threads;

const LANES: usize = 8;
const VECTORS: usize = 4;
pub const ROWS: usize = LANES * VECTORS;
/// So many vectors are cleared between checks for an interrupt.
const CLEAR_LANES: usize = 1 << 18;

/// A set of rows, one bit each.
pub type Rows = u32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f64; ROWS]);

/// The numbers of a vector's worth of rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Lanes([f64; LANES]);

pub fn zeros<T: Zeroable>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count)
        .map_err(|()| invalid!("there is not enough memory to explain this model"))
}

/// Lines of sums, cut short for a block of few rows: with one for each pair of features, they can
/// be far larger than the model.
pub struct Sums {
    lanes: Vec<Lanes>,
    width: usize,
}

impl Sums {
    pub fn new(count: usize, n_rows: usize) -> Result<Self> {
        let width = n_rows.div_ceil(LANES);
        Ok(Self { lanes: zeros(count * width)?, width })
    }

    pub fn clear(&mut self, threads: &Threads) -> Result<()> {
        for lanes in self.lanes.chunks_mut(CLEAR_LANES) {
            threads.check()?;
            lanes.fill(Lanes::zeroed());
        }
        Ok(())
    }

    pub fn get(&self, line: usize, row: usize) -> f64 {
        self.lanes[line * self.width + row / LANES].0[row % LANES]
    }

    #[inline(always)]
    pub fn increase<S: Simd>(&mut self, line: usize, terms: Vectors<S>) {
        let line = &mut self.lanes[line * self.width..][..self.width];
        for (at, terms) in terms.0.into_iter().enumerate() {
            if let Some(Lanes(sums)) = line.get_mut(at) {
                (f64x8::load_array_ref(terms.simd, sums) + terms).store_array(sums);
            }
        }
    }
}

impl Line {
    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S) -> Vectors<S> {
        Vectors::each(
            #[inline(always)]
            |at| f64x8::from_slice(simd, &self.0[at * LANES..][..LANES]),
        )
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, vectors: Vectors<S>) {
        for (vector, lanes) in vectors.0.iter().zip(self.0.as_chunks_mut().0) {
            vector.store_array(lanes);
        }
    }

    /// [`Branch::goes_left`] for each row.
    #[inline(always)]
    pub fn going_left<S: Simd>(&self, simd: S, branch: &Branch) -> Rows {
        let Condition::Below(cut) = branch.condition else {
            return self
                .0
                .iter()
                .rfold(0, |rows, &value| rows << 1 | Rows::from(branch.goes_left(value)));
        };
        let (mut below, mut others) = (0, 0);
        for (at, values) in self.get(simd).0.into_iter().enumerate() {
            below |= values.simd_lt(cut).to_bitmask() << (at * LANES);
            others |= values.simd_ge(cut).to_bitmask() << (at * LANES);
        }
        std::hint::select_unpredictable(branch.missing_left, !others, below) as Rows
    }
}

/// A [`Line`] in registers.
#[derive(Clone, Copy)]
pub struct Vectors<S: Simd>([f64x8<S>; VECTORS]);

impl<S: Simd> Vectors<S> {
    #[inline(always)]
    fn each(vector: impl Fn(usize) -> f64x8<S>) -> Self {
        Self([vector(0), vector(1), vector(2), vector(3)])
    }

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self([f64x8::splat(simd, value); VECTORS])
    }

    /// These numbers for `rows`, and `others` for the rest.
    #[inline(always)]
    pub fn only(self, rows: Rows, others: Self) -> Self {
        Self::each(
            #[inline(always)]
            |at| {
                let mask = mask64x8::from_bitmask(self.0[at].simd, (rows >> (at * LANES)).into());
                mask.select(self.0[at], others.0[at])
            },
        )
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        impl<S: Simd> $operator for Vectors<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::each(#[inline(always)] |at| self.0[at].$method(other.0[at]))
            }
        }

        impl<S: Simd> $operator<f64> for Vectors<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::splat(self.0[0].simd, other))
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul);
