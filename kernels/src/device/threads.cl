// Groups and shuffles in OpenCL C. The host defines NVIDIA, KHR_SUBGROUPS or INTEL_SUBGROUPS where threads can
// exchange registers by one of those means.

#define GROUP_ID get_group_id(0)
#define GROUP_COUNT get_num_groups(0)
#define GROUP_SIZE ((u32)get_local_size(0))
#define THREAD_ID ((u32)get_local_id(0))

// A reduction may store its result over an input that other threads of the group have read.
#if defined(STAGES) && STAGES > 0
#define GROUP_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#else
#define GROUP_BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#endif

#if defined(NVIDIA)
#define NVIDIA_OPENCL
#define WARP_SIZE 32u
DEVICE u32 read_lane(u32 word, u32 lane) {
    u32 other;
    asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, 0xffffffff;" : "=r"(other) : "r"(word), "r"(lane));
    return other;
}

DEVICE u32 active_lanes() {
    u32 mask;
    asm volatile("activemask.b32 %0;" : "=r"(mask));
    return mask;
}

#define WARP_BARRIER() asm volatile("bar.warp.sync 0xffffffff;" ::: "memory")

DEVICE f32 nvidia_atomic_add(GLOBAL f32 *place, f32 x) {
    f32 old;
    asm volatile("atom.global.add.f32 %0, [%1], %2;" : "=f"(old) : "l"(place), "f"(x) : "memory");
    return old;
}
#define atomic_add_f32 nvidia_atomic_add

#define fma_f32 fma
#define rough_reciprocal native_recip
#elif defined(KHR_SUBGROUPS) || defined(INTEL_SUBGROUPS)
// The compiler chooses the size of a subgroup, and only the last of a group may be smaller.
#define SUBGROUPS
#ifdef KHR_SUBGROUPS
#ifdef cl_khr_subgroups
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
#define read_lane sub_group_shuffle
#else
#define read_lane intel_sub_group_shuffle
#endif
#else
// Each thread is a warp of its own, so all of a reduction goes through local memory.
#define WARP_SIZE 1u
#define read_lane(word, lane) (word)
#endif

// Compilers turn the plain form into an intrinsic that Oclgrind lacks.
#define excess(a, b) sub_sat((index_t)(a), (index_t)(b))
