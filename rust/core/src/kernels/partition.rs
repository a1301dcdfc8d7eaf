//! Stable partition without branches.

/// The items that go left and those that go right, each in their first order.
///
/// `route(position, item)` says whether an item goes left, and what it becomes.
#[inline(always)]
pub fn partition<T: Copy>(items: &[T], route: impl Fn(usize, T) -> (bool, T)) -> [Vec<T>; 2] {
    let mut left = Vec::<T>::with_capacity(items.len());
    let mut right = Vec::<T>::with_capacity(items.len());
    let (mut n_left, mut n_right) = (0, 0);
    for (position, &item) in items.iter().enumerate() {
        let (is_left, item) = route(position, item);
        // SAFETY: `n_left + n_right == position`, which is below the capacity of both vectors.
        unsafe {
            left.as_mut_ptr().add(n_left).write(item);
            right.as_mut_ptr().add(n_right).write(item);
        }
        n_left += usize::from(is_left);
        n_right += usize::from(!is_left);
    }
    // SAFETY: each side's count moved on only after an item had been written there.
    unsafe {
        left.set_len(n_left);
        right.set_len(n_right);
    }
    [left, right]
}
