//! A radix sort, which is about twice as fast as comparisons for many distinct values.

const DIGIT_BITS: u32 = 11;
const RADIX: usize = 1 << DIGIT_BITS;
const DIGITS: usize = 3;
/// Fewer items than this do not repay the counting.
const FEW_ITEMS: usize = 4096;

/// Sorts `items`. Those with equal keys come in no given order.
pub fn sort_by_key<T: Copy>(items: &mut Vec<T>, key: impl Fn(&T) -> u64) {
    if items.len() < FEW_ITEMS {
        return items.sort_unstable_by_key(key);
    }
    // The leading digits of the keys' range leave few ties, which comparisons then settle.
    let (least, most) = (items.iter().map(&key))
        .fold((u64::MAX, 0), |(least, most), key| (least.min(key), most.max(key)));
    let n_bits = u64::BITS - (most - least).leading_zeros();
    let shift = n_bits.saturating_sub(DIGITS as u32 * DIGIT_BITS);
    let leading = |item: &T| (key(item) - least) >> shift;
    let digit =
        |item: &T, place: usize| (leading(item) >> (place as u32 * DIGIT_BITS)) as usize % RADIX;

    let mut counts = [[0u32; RADIX]; DIGITS];
    for item in items.iter() {
        counts.iter_mut().enumerate().for_each(|(place, counts)| counts[digit(item, place)] += 1);
    }
    let mut spare = items.clone();
    for (place, next) in counts.iter_mut().enumerate() {
        if next[digit(&items[0], place)] as usize == items.len() {
            continue;
        }
        next.iter_mut().fold(0, |start, next| start + std::mem::replace(next, start));
        let sorted = &mut spare[..];
        for item in items.iter() {
            let next = &mut next[digit(item, place)];
            sorted[*next as usize] = *item;
            *next += 1;
        }
        std::mem::swap(items, &mut spare);
    }
    let mut at = 1;
    while at < items.len() {
        if key(&items[at - 1]) <= key(&items[at]) {
            at += 1;
            continue;
        }
        let shared = leading(&items[at]);
        let is_tied = |item: &&T| leading(item) == shared;
        let start = at - items[..at].iter().rev().take_while(is_tied).count();
        at += items[at..].iter().take_while(is_tied).count();
        items[start..at].sort_unstable_by_key(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_sorted_wherever_their_bits_differ() {
        let masks = [u64::MAX, 0, 0xff, 0xffff << 40, 0xf << 60 | 0xfff, 0xfff << 52 | 0xff << 28];
        for mask in masks {
            let scrambled = |at: u64| at.wrapping_mul(0x9e37_79b9_7f4a_7c15) & mask;
            let mut keys: Vec<u64> = (0..3 * FEW_ITEMS as u64).map(scrambled).collect();
            let mut expected = keys.clone();
            expected.sort_unstable();
            sort_by_key(&mut keys, |&key| key);
            assert_eq!(keys, expected);
        }
    }
}
