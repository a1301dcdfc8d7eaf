//! Stable partition without branches.

/// The items that go left and those that go right, each in their first order.
#[inline(always)]
pub fn partition<T: Copy>(items: &[T], goes_left: impl Fn(T) -> bool) -> (Vec<T>, Vec<T>) {
    let mut left = Vec::<T>::with_capacity(items.len());
    let mut right = Vec::<T>::with_capacity(items.len());
    let mut n_left = 0;
    for (index, &item) in items.iter().enumerate() {
        let is_left = goes_left(item);
        // SAFETY: `n_left <= index < items.len()`, the capacity of both vectors.
        unsafe {
            left.as_mut_ptr().add(n_left).write(item);
            right.as_mut_ptr().add(index - n_left).write(item);
        }
        n_left += usize::from(is_left);
    }
    // SAFETY: each side's position moved on only after an item had been written there.
    unsafe {
        left.set_len(n_left);
        right.set_len(items.len() - n_left);
    }
    (left, right)
}
