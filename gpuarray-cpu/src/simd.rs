//! Chooses vector instructions as the program runs.

#[inline(always)]
pub fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The vector instructions that loops will use.
pub fn simd_name() -> &'static str {
    if has_avx2() { "AVX2" } else { "baseline SIMD" }
}

/// Evaluates `$body` as compiled for the widest vectors that the processor has. What it calls must be inlined.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::simd::widest(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorised;

#[inline(always)]
pub fn widest<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the processor has both features.
        return unsafe { with_avx2(body) };
    }
    body()
}

/// Asks for some memory to be brought to the second-level cache.
#[inline(always)]
pub fn prefetch<T>(#[allow(unused_variables)] place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(place.cast())
    }
}
