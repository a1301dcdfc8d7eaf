//! The hot loops, and the only `unsafe` code. Each is written once, for every instruction set.
#![allow(unsafe_code)]

pub mod allocator;
pub mod assemble;
pub mod buffer;
mod compress;
pub mod descent;
mod exact;
pub mod gather;
pub mod histogram;
pub mod keys;
pub mod lookup;
pub mod mask;
pub mod math;
pub mod network;
pub mod partition;
pub mod search;
mod sums;

use std::sync::LazyLock;

use fearless_simd::{Level, prelude::*};

use crate::error::{Result, invalid};
pub use exact::ExactSum;
pub use sums::Sums;

// Kernels read wide integers as several narrow ones.
const _: () = assert!(cfg!(target_endian = "little"));

/// The best instruction set within `RBOOST_SIMD`, or the variable's unknown value.
static CHOICE: LazyLock<std::result::Result<(Level, &str), String>> = LazyLock::new(|| {
    let cap = std::env::var("RBOOST_SIMD").unwrap_or_default();
    let allowed = match cap.as_str() {
        "scalar" => 0,
        "avx2" => 1,
        "avx512" | "" => 2,
        _ => return Err(cap),
    };
    #[cfg(target_arch = "x86_64")]
    let wider = [
        Level::new().as_avx2().map(|level| (Level::Avx2(level), "avx2")),
        Level::new().as_avx512().map(|level| (Level::Avx512(level), "avx512")),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let wider = [None; 2];
    let best = wider.into_iter().take(allowed).flatten().last();
    Ok(best.unwrap_or((Level::baseline(), "scalar")))
});

#[inline]
pub fn simd_level() -> Level {
    CHOICE.as_ref().map_or(Level::baseline(), |choice| choice.0)
}

/// The instruction set in use: `scalar` (the target's baseline), `avx2` or `avx512`.
pub fn simd_level_name() -> Result<&'static str> {
    match &*CHOICE {
        Ok((_, name)) => Ok(name),
        Err(cap) => Err(invalid!("RBOOST_SIMD must be scalar, avx2 or avx512, got {cap:?}")),
    }
}

/// Compiles the body for each instruction set and runs the chosen one. What the body calls must
/// be `#[inline(always)]` to benefit.
macro_rules! vectorized {
    ($simd:ident => $body:expr) => {
        fearless_simd::dispatch!($crate::kernels::simd_level(), $simd => $body)
    };
    ($body:expr) => {
        fearless_simd::dispatch!($crate::kernels::simd_level(), _ => $body)
    };
}
pub(crate) use vectorized;

/// Whether a register holds 512 bits.
#[inline(always)]
pub fn is_widest<S: Simd>() -> bool {
    S::u32s::LEN >= 16
}

/// Scratch space on which no vector straddles two lines of the cache.
#[repr(align(64))]
pub struct Aligned<T>(pub T);

/// The first `N` items, with zeros for any that are lacking.
#[inline(always)]
fn padded<T: Copy + Default, const N: usize>(items: &[T]) -> [T; N] {
    #[cold]
    fn pad<T: Copy + Default, const N: usize>(items: &[T]) -> [T; N] {
        let mut block = [T::default(); N];
        block[..items.len()].copy_from_slice(items);
        block
    }
    match items.first_chunk() {
        Some(&block) => block,
        None => pad(items),
    }
}

/// Asks for `values[index]` to be brought into the cache. Any index is allowed.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    let _ = address;
}
