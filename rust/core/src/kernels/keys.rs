//! Feature values as integers of the same order, and their ranks among a feature's boundaries.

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

/// Rising keys as a complete search tree, in which node `i` has the children `2i` and `2i + 1`.
pub struct Ranking {
    /// Each key less 1, so that the padding can be a number that no key exceeds.
    nodes: Box<[u64]>,
    keys: Vec<u64>,
}

impl Ranking {
    pub fn new(keys: &[u64]) -> Self {
        let size = (keys.len() + 1).next_power_of_two();
        let mut nodes = vec![u64::MAX; size].into_boxed_slice();
        for (index, key) in keys.iter().enumerate() {
            nodes[(size + index + 1) >> ((index + 1).trailing_zeros() + 1)] = key - 1;
        }
        Self { nodes, keys: keys.to_vec() }
    }

    pub fn keys(&self) -> &[u64] {
        &self.keys
    }

    /// For each probe, how many keys are at most it. The searches overlap, and have no branches.
    #[inline(always)]
    pub fn ranks<const N: usize>(&self, probes: [u64; N]) -> [usize; N] {
        let mut at = [1; N];
        for _ in 0..self.nodes.len().trailing_zeros() {
            for (at, probe) in at.iter_mut().zip(probes) {
                // SAFETY: after d steps `at < 2^(d + 1)`, and there are log2(nodes.len()) steps.
                let node = unsafe { *self.nodes.get_unchecked(*at) };
                *at = child(*at, node, probe);
            }
        }
        at.map(|at| at - self.nodes.len())
    }
}

/// `2 * at + (node < probe)`. The compiler spends four instructions on it, where two will do.
#[inline(always)]
fn child(mut at: usize, node: u64, probe: u64) -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: both instructions are part of x86-64, and change only `at` and the flags.
    unsafe {
        std::arch::asm!(
            "cmp {node}, {probe}",
            "adc {at}, {at}",
            node = in(reg) node,
            probe = in(reg) probe,
            at = inout(reg) at,
            options(pure, nomem, nostack),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        at += at + usize::from(node < probe);
    }
    at
}
