// Instructions that only some NVIDIA GPUs have, which CUDA and OpenCL both reach through inline PTX. NVIDIA_ARCH is 900 for
// compute capability 9.0, and is not defined for other makers' devices.

// The whole group fetches some elements into the second-level cache. Earlier GPUs may have too little of that.
#if NVIDIA_ARCH >= 900
#define PREFETCH(first, count)                                                                    \
    for (u32 byte = THREAD_ID * 128; byte < (count) * sizeof(*(first)); byte += GROUP_SIZE * 128) \
    asm volatile("prefetch.global.L2 [%0];" ::"l"((GLOBAL const char *)(first) + byte))
#else
#define PREFETCH(first, count)
#endif

// Some earlier GPUs have these instructions, but at a small fraction of the speed of `f32`.
#if NVIDIA_ARCH >= 700
#define ON_HALVES(name, instruction, operator)                      \
    DEVICE u16 name(u16 a, u16 b) {                                 \
        asm(instruction ".rn.f16 %0, %0, %1;" : "+h"(a) : "h"(b));  \
        return a;                                                   \
    }
#else
#define ON_HALVES(name, instruction, operator) \
    DEVICE u16 name(u16 a, u16 b) { return f32_to_f16(f16_to_f32(a) operator f16_to_f32(b)); }
#endif
ON_HALVES(add_f16, "add", +)
ON_HALVES(subtract_f16, "sub", -)
ON_HALVES(multiply_f16, "mul", *)

// `numbers.cu` has the plain forms of these.
#if NVIDIA_ARCH >= 800
#define PASSING_NAN_ON(name, instruction)                           \
    DEVICE f32 name(f32 a, f32 b) {                                 \
        asm(instruction ".NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); \
        return a;                                                   \
    }
PASSING_NAN_ON(nvidia_minimum, "min")
PASSING_NAN_ON(nvidia_maximum, "max")
#define minimum_f32 nvidia_minimum
#define maximum_f32 nvidia_maximum
#endif
