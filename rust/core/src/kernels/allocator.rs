//! With the `allocator` feature, mimalloc serves the whole program.
//!
//! It keeps freed memory, which the trees reuse, and asks for huge pages, which speed up gathers.

#[cfg(feature = "allocator")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Stages smaller than this leave their freed memory for the next to use.
const LARGE_BYTES: usize = 64 << 20;

/// When dropped, hands freed memory back to the system if about `self.0` bytes were in use.
pub struct Release(pub usize);

impl Drop for Release {
    fn drop(&mut self) {
        if self.0 >= LARGE_BYTES {
            #[cfg(feature = "allocator")]
            // SAFETY: this may be called at any time, and touches only memory that is free.
            unsafe {
                libmimalloc_sys::mi_collect(true);
            }
        }
    }
}
