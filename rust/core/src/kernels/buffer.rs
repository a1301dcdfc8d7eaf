//! Read-only cells, in memory or in a mapped file.

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use memmap2::MmapRaw;

/// A slice with its owner. Reading it costs the same whoever that is.
pub struct Buffer<T> {
    cells: NonNull<[T]>,
    _owner: Option<Arc<dyn Send + Sync>>,
}

// SAFETY: the cells are only read, and their owner is `Send` and `Sync`.
unsafe impl<T: Sync> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Buffer<T> {}

impl<T: Pod> Buffer<T> {
    /// `length` cells from the byte `start` of a private file, where they have all been written.
    pub fn mapped(map: Arc<MmapRaw>, start: usize, length: usize) -> Self {
        assert!(start + length * size_of::<T>() <= map.len());
        let first = map.as_mut_ptr().wrapping_add(start).cast::<T>();
        assert!(first.is_aligned());
        let first = NonNull::new(first).expect("a mapping has an address");
        Self { cells: NonNull::slice_from_raw_parts(first, length), _owner: Some(map) }
    }
}

impl<T: Send + Sync + 'static> From<Vec<T>> for Buffer<T> {
    fn from(cells: Vec<T>) -> Self {
        let owner = Arc::new(cells);
        Self { cells: NonNull::from(owner.as_slice()), _owner: Some(owner) }
    }
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Self { cells: NonNull::slice_from_raw_parts(NonNull::dangling(), 0), _owner: None }
    }
}

/// Shares the cells.
impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self { cells: self.cells, _owner: self._owner.clone() }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the owner keeps the cells in place, and nothing writes to them. A mapped file
        // has no name by which another process could change it, and any bytes are a valid `Pod`.
        unsafe { self.cells.as_ref() }
    }
}
