//! Random draws keyed by what they are for, so that no order of work can change them.

/// A position in a tree of random numbers: `Key::new(seed).with(round).with(row)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(u64);

impl Key {
    pub fn new(seed: u64) -> Self {
        Self(seed).with(0)
    }

    /// The `index`-th output of a SplitMix64 stream that starts at this key.
    #[inline(always)]
    pub fn with(self, index: usize) -> Self {
        let stride = (index as u64).wrapping_add(1);
        let mut z = stride.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(self.0);
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(z ^ (z >> 31))
    }

    /// A whole number below `count`.
    pub fn below(self, count: usize) -> usize {
        (self.0 % count as u64) as usize
    }

    /// True for a `share` of all keys.
    #[inline(always)]
    pub fn chance(self, share: f64) -> bool {
        (self.0 >> 11) < (share * (1u64 << 53) as f64) as u64
    }
}
