// What the shared kernels need from CUDA. It includes no header, because NVRTC has none.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define NVIDIA_ARCH __CUDA_ARCH__

// Told how many groups must fit, the compiler spends the registers that leaves on keeping loads in flight.
#if REGISTERS
#define BOUNDS __launch_bounds__(MAX_GROUP, 65536 / REGISTERS / MAX_GROUP)
#else
#define BOUNDS __launch_bounds__(MAX_GROUP)
#endif

#define KERNEL extern "C" __global__ BOUNDS void
#define DEVICE static __device__ __forceinline__
#define END_BLOCK() ((void)0)
#define GLOBAL
#define LOCAL __shared__
#define IN_LOCAL
#define ALIGNED(bytes) alignas(bytes)
#define CHECK_LAYOUT(T, size, align) static_assert(sizeof(T) == size && alignof(T) == align, "layout of " #T)

// Lets a kernel point into its arguments, and index them, without a copy in each thread.
#if __CUDA_ARCH__ >= 700 && __CUDACC_VER_MAJOR__ >= 12
#define BY_VALUE const __grid_constant__
#else
#define BY_VALUE const
#endif

// Tells the compiler of a condition that always holds. Before CUDA 11.2 there is no way to.
#if __CUDACC_VER_MAJOR__ > 11 || __CUDACC_VER_MINOR__ >= 2
#define ASSUME __builtin_assume
#else
#define ASSUME(condition)
#endif

// A kernel may be started before the one ahead of it has flushed its writes, so it waits before it touches memory.
#if __CUDA_ARCH__ >= 900
#define WAIT_FOR_EARLIER_KERNELS() asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define WAIT_FOR_EARLIER_KERNELS()
#endif

// A load whose line is the first to leave the caches.
#define LOAD_ONCE __ldcs

#define GROUP_ID blockIdx.x
#define GROUP_COUNT gridDim.x
#define GROUP_SIZE blockDim.x
#define THREAD_ID threadIdx.x
#define GROUP_BARRIER() __syncthreads()

#define WARP_SIZE 32u
#define active_lanes __activemask
#define read_lane(word, lane) __shfl_sync(0xffffffffu, word, lane)
#define WARP_BARRIER() __syncwarp()

#define f32_from_bits __uint_as_float
#define f32_to_bits __float_as_uint
#define f64_from_bits(bits) __longlong_as_double((i64)(bits))
#define f64_to_bits(x) ((u64)__double_as_longlong(x))

// From libdevice. Unlike inline PTX, these are known to be pure, so the compiler can share and drop them.
extern "C" __device__ f32 __nv_half2float(u16 bits);
extern "C" __device__ u16 __nv_float2half_rn(f32 x);
#define f16_to_f32 __nv_half2float
#define f32_to_f16 __nv_float2half_rn

#define fma_f32 fmaf

// For a number that is not denormal, and whose reciprocal is not.
DEVICE f32 rough_reciprocal(f32 x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// How much greater `a` is than `b`, or 0.
#define excess(a, b) ((a) - least(a, b))

#define count_ones_u32 __popc
#define count_ones_u64 __popcll
#define leading_zeros_u32 __clz
#define leading_zeros_u64 __clzll
#define mul_high_u32 __umulhi
#define mul_high_u64 __umul64hi
#define mul_high_i64 __mul64hi

#define exchange_u32 atomicExch
#define compare_swap_u32 atomicCAS
#define compare_swap_u64 atomicCAS
#define atomic_or_u32 atomicOr
#define atomic_add_i32 atomicAdd
#define atomic_add_u32 atomicAdd
#define atomic_add_i64(place, x) ((i64)atomicAdd((u64 *)(place), (u64)(x)))
#define atomic_add_u64 atomicAdd
#define atomic_add_f32 atomicAdd
#if __CUDA_ARCH__ >= 600
#define atomic_add_f64 atomicAdd
#endif
#define atomic_min_i32 atomicMin
#define atomic_min_u32 atomicMin
#define atomic_min_i64 atomicMin
#define atomic_min_u64 atomicMin
#define atomic_max_i32 atomicMax
#define atomic_max_u32 atomicMax
#define atomic_max_i64 atomicMax
#define atomic_max_u64 atomicMax
