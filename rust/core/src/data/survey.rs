//! What all of a column's rows show: which lack a value, and the values while they are few.

use super::binned::{Missing, Scale};
use super::quantile::threshold_between;
use crate::kernels::keys::{from_sort_key, sort_key};
use crate::kernels::vectorized;

/// The key of no value.
const VACANT: u64 = 0;
/// Where many values are looked up among few, the table is this roomy, so that keys seldom collide.
const ROOMY_SLOTS_PER_KEY: usize = 8;
const ROOMY_SLOTS: usize = 4096;
const FIRST_KEYS: usize = 256;

/// It does not depend on the order or the grouping of the rows.
#[derive(Clone, Default)]
pub struct Survey {
    pub missing: Missing,
    /// Whether there were too many values to list.
    is_full: bool,
    /// A hash table of the values' sort keys, with linear probing.
    slots: Vec<u64>,
    n_values: usize,
    n_looks: usize,
}

impl Survey {
    /// Whether only missing values could still change it.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Takes note of `values`, of which those count whose position `has_weight`. It gives up
    /// listing them once there are more than `limit`.
    pub fn look(&mut self, values: &[f64], has_weight: impl Fn(usize) -> bool, limit: usize) {
        if self.missing != Missing::Some
            && vectorized!(values.iter().fold(false, |any, value| any | value.is_nan()))
        {
            let counts =
                values.iter().enumerate().any(|(at, value)| value.is_nan() && has_weight(at));
            self.missing = if counts { Missing::Some } else { Missing::Weightless };
        }
        if self.is_full {
            return;
        }
        self.n_looks += values.len();
        let roomy = (ROOMY_SLOTS_PER_KEY * self.n_values).min(ROOMY_SLOTS).min(self.n_looks / 4);
        self.reserve(roomy.max(2 * self.n_looks.min(FIRST_KEYS).min(limit)));
        let mut at = 0;
        while !self.is_full {
            let slots = &self.slots[..];
            let may_be_new = |&value: &f64| {
                let key = sort_key(value);
                (slots.get(home(key, slots.len())) != Some(&key)) & !value.is_nan()
            };
            let Some(n_known) = values[at..].iter().position(may_be_new) else { break };
            at += n_known;
            if has_weight(at) {
                self.insert(sort_key(values[at]), limit);
            }
            at += 1;
        }
    }

    fn reserve(&mut self, n_slots: usize) {
        if self.slots.len() < n_slots && !self.is_full {
            let old = std::mem::replace(&mut self.slots, vec![VACANT; n_slots.next_power_of_two()]);
            for key in old.into_iter().filter(|&key| key != VACANT) {
                *self.slot(key) = key;
            }
        }
    }

    /// Where `key` is, or belongs.
    #[inline]
    fn slot(&mut self, key: u64) -> &mut u64 {
        let mut at = home(key, self.slots.len());
        while ![key, VACANT].contains(&self.slots[at]) {
            at = (at + 1) & (self.slots.len() - 1);
        }
        &mut self.slots[at]
    }

    fn insert(&mut self, key: u64, limit: usize) {
        self.reserve((2 * self.n_values).max(2));
        self.n_values += usize::from(std::mem::replace(self.slot(key), key) == VACANT);
        if self.n_values > limit {
            self.give_up();
        }
    }

    fn give_up(&mut self) {
        *self = Self { missing: self.missing, is_full: true, ..Self::default() };
    }

    fn keys(&self) -> impl Iterator<Item = u64> {
        self.slots.iter().copied().filter(|&key| key != VACANT)
    }

    /// The survey as [`Self::merge`] takes it, and as it is sent to a team.
    pub fn to_words(&self) -> Vec<u64> {
        [self.missing as u64, u64::from(self.is_full)].into_iter().chain(self.keys()).collect()
    }

    pub fn merge(&mut self, words: &[u64], limit: usize) {
        let missing = [Missing::None, Missing::Weightless, Missing::Some][words[0] as usize];
        self.missing = self.missing.max(missing);
        if words[1] != 0 {
            self.give_up();
        }
        self.reserve(2 * (words.len() - 2));
        for &key in &words[2..] {
            if !self.is_full {
                self.insert(key, limit);
            }
        }
    }

    /// Whether each value can have a bin of its own.
    pub fn suffices(&self, max_bin: usize) -> bool {
        !self.is_full && self.n_values <= self.missing.bin_budget(max_bin)
    }

    /// A bin for each value.
    pub fn scale(&self) -> Scale {
        let mut keys: Vec<u64> = self.keys().collect();
        keys.sort_unstable();
        let cut = |pair: &[u64]| threshold_between(from_sort_key(pair[0]), from_sort_key(pair[1]));
        Scale::Cuts(keys.windows(2).map(cut).collect())
    }
}

/// The first slot to try, of a power of two. A whole number's key varies only in its high half.
#[inline(always)]
fn home(key: u64, n_slots: usize) -> usize {
    let mixed = (key ^ (key >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> 40) as usize & n_slots.wrapping_sub(1)
}
