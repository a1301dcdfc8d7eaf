//! Feature values as integers of the same order.

/// The key of NaN: above all others, by more than 1.
pub const MISSING: u64 = u64::MAX;

/// An integer that sorts as the value does, with both zeros equal.
#[inline(always)]
pub fn sort_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    bits ^ (((bits as i64 >> 63) as u64) | 1 << 63)
}

#[inline(always)]
pub fn from_sort_key(key: u64) -> f64 {
    f64::from_bits(key ^ (((!key as i64 >> 63) as u64) | 1 << 63))
}

/// [`sort_key`], which is above 0, or [`MISSING`] for NaN.
#[inline(always)]
pub fn key(value: f64) -> u64 {
    if value.is_nan() { MISSING } else { sort_key(value) }
}
