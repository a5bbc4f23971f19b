// What the shared kernels need from OpenCL C 1.2, but for threads. An exported program takes the paragraphs that
// it uses, so each stands alone.

#pragma OPENCL FP_CONTRACT OFF

typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef float f32;

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#else
// Only ever the unread field of an argument: the host refuses work that computes with it.
typedef ulong f64;
#endif

#define DEVICE static inline __attribute__((always_inline))
#define GLOBAL __global

// Mesa drops a store to a field that the same basic block stores to again, even if the struct was copied in between.
// So a branch that is never taken parts any two such stores.
#ifdef MESA
#define END_BLOCK() (get_num_groups(0) == 0 ? mem_fence(CLK_GLOBAL_MEM_FENCE) : (void)0)
#else
#define END_BLOCK() ((void)0)
#endif

// Mesa takes `x * 0` to be 0 and `x + 0` to be `x`, whatever `x` is, so it must not see that a float is zero. A choice
// between -0 and 1 would become a converted `bool`, and lose the sign.
#ifdef MESA
#define FLOAT_ZERO(zero) (get_num_groups(0) ? (zero) : 3)
#else
#define FLOAT_ZERO(zero) zero
#endif

// Where one branch converts a 16-bit integer and another gives a constant, Mesa converts the constant's bits as a half. So it
// must not see that a float is a converted integer.
#ifdef MESA
#define FROM_INTEGER(converted) ((converted) * as_float(0x3f800000 + (get_num_groups(0) == 0)))
#else
#define FROM_INTEGER(converted) converted
#endif

// A choice between bytes can crash the LLVM 19 under Mesa's llvmpipe, so it is made between words that Mesa cannot narrow.
#ifdef MESA
#define SELECT_BYTE(cond, a, b) (((cond) ? (int)(a) : (int)(b) + (get_num_groups(0) == 0)) >> (get_num_groups(0) == 0))
#else
#define SELECT_BYTE(cond, a, b) (cond ? a : b)
#endif

#define KERNEL __kernel void
#define WAIT_FOR_EARLIER_KERNELS()
#define LOAD_ONCE(place) (*(place))
#define LOCAL __local
#define IN_LOCAL __local
#define BY_VALUE const
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define CHECK_LAYOUT(T, size, align) typedef char layout_of_##T[sizeof(T) == size && __alignof__(T) == align ? 1 : -1]

#define f32_from_bits as_float
#define f32_to_bits as_uint
#define f64_from_bits as_double
#define f64_to_bits as_ulong

// Loading and storing halves needs no extension, though arithmetic on them would.
DEVICE f32 f16_to_f32(u16 bits) {
    return vload_half(0, (const half *)&bits);
}

DEVICE u16 f32_to_f16(f32 x) {
    u16 bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return bits;
}

#ifdef cl_khr_fp64
// PoCL's `exp` overflows just before it should.
DEVICE f64 exp_f64(f64 x) {
#ifdef __NV_CL_C_VERSION
    return exp(x);
#else
    return exp(x > 709.78 ? x - 1.0 : x) * (x > 709.78 ? M_E : 1.0);
#endif
}
#endif

#ifdef cl_khr_fp64
// PoCL's `sinh` fails near the end of its range.
DEVICE f64 sinh_f64(f64 x) {
#ifndef __NV_CL_C_VERSION
    if (fabs(x) > 709.0) return copysign(0.5, x) * exp(fmin(0.5 * fabs(x), 400.0)) * exp(fmin(0.5 * fabs(x), 400.0));
#endif
    return sinh(x);
}
#endif

#ifdef cl_khr_fp64
// `cosh` is made in the same way.
DEVICE f64 cosh_f64(f64 x) {
#ifndef __NV_CL_C_VERSION
    if (fabs(x) > 709.0) return 0.5 * exp(fmin(0.5 * fabs(x), 400.0)) * exp(fmin(0.5 * fabs(x), 400.0));
#endif
    return cosh(x);
}
#endif

#define count_ones_u32 popcount
#define count_ones_u64 popcount
#define leading_zeros_u32 clz
#define leading_zeros_u64 clz
#define mul_high_u32 mul_hi
#define mul_high_u64 mul_hi
#define mul_high_i64 mul_hi

#define exchange_u32 atomic_xchg
#define compare_swap_u32 atomic_cmpxchg
#define atomic_or_u32 atomic_or
#define atomic_add_i32 atomic_add
#define atomic_add_u32 atomic_add
#define atomic_min_i32 atomic_min
#define atomic_min_u32 atomic_min
#define atomic_max_i32 atomic_max
#define atomic_max_u32 atomic_max

#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define compare_swap_u64 atom_cmpxchg
#define atomic_add_i64 atom_add
#define atomic_add_u64 atom_add
#endif
