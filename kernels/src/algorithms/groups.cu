// What surrounds the body of a kernel that a user wrote in Rust.
//
// A group is always one row of MAX_GROUP threads; the body works out its places along the user's axes. Shared
// memory is cleared first, so that safe code never sees what another kernel left there. Every thread comes to each
// BARRIER, SHUFFLE and VOTE: the host has refused the kernel otherwise, and has put in the votes by which a group
// ends together after a fault.
//
// On a CPU the group is one thread, and the body itself goes over the user's THREADS between barriers.

// THREAD_ID is 0. But PoCL 7.1 puts barriers into a loop that it knows every thread runs alike, and then runs it twice.
#define EACH_THREAD for (u32 t = THREAD_ID; t < THREADS; t++, END_BLOCK())

typedef struct {
    Captures captures;
    u32 tag, earlier_tag;
    u32 first_group[2];            // a launch of very many groups is made in parts
    u32 bounds[SIZED_ARRAYS + 1];  // of the arrays in the arena, in chunks of 16 bytes
#if SIZED_ARRAYS % 2 == 0
    u32 padding;
#endif
} Params;

#ifdef __CUDACC__
#define GROUP_KERNEL KERNEL
#define RESTRICT __restrict__
#define ASSUME_ALIGNED(array) array = (decltype(+array))__builtin_assume_aligned(array, 16)
#define GROUP_X blockIdx.x
#define GROUP_Y blockIdx.y
#define GROUP_Z blockIdx.z
#define BARRIER() __syncthreads()
#define ARENA_ARGUMENT
extern __shared__ uint4 arena[];
#else
#define GROUP_KERNEL __kernel __attribute__((reqd_work_group_size(MAX_GROUP, 1, 1))) void
#define RESTRICT restrict
#define ASSUME_ALIGNED(array)
#define GROUP_X (u32)get_group_id(0)
#define GROUP_Y (u32)get_group_id(1)
#define GROUP_Z (u32)get_group_id(2)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#if SIZED_ARRAYS
#define ARENA_ARGUMENT , __local uint4 *arena
#else
#define ARENA_ARGUMENT
#endif
#endif

#define CLEAR(chunks, count)                                                                    \
    for (u32 c = 0; c < (count); c += MAX_GROUP) {                                              \
        const uint4 zero = {0, 0, 0, 0};                                                        \
        if (c + THREAD_ID < (count)) (chunks)[c + THREAD_ID] = zero;                            \
    }

#define FIXED_ARRAY(T, array, count)                        \
    LOCAL uint4 array##_chunks[count];                      \
    IN_LOCAL T *const array = (IN_LOCAL T *)array##_chunks; \
    CLEAR(array##_chunks, count)

#define SIZED_ARRAY(T, array, k)                                    \
    IN_LOCAL T *const array = (IN_LOCAL T *)(arena + p->bounds[k]); \
    CLEAR(arena + p->bounds[k], p->bounds[k + 1] - p->bounds[k])

// Shuffles through local memory take two places in turn. A thread can be a whole shuffle ahead of another only
// after a barrier that the other has passed, so one barrier for each is enough.
#if defined(NVIDIA) || !HAS_SHUFFLES
#define SHUFFLE(word, from) read_lane(word, from)
#define PREPARE_SHUFFLES()
#else
DEVICE u32 shuffle_through(IN_LOCAL u32 *words, u32 word, u32 from) {
    words[THREAD_ID] = word;
    BARRIER();
    return words[from];
}
#define SHUFFLE(word, from) shuffle_through(words + (shuffles ^= MAX_GROUP), word, from)
#define PREPARE_SHUFFLES()          \
    LOCAL u32 words[2 * MAX_GROUP]; \
    u32 shuffles = 0
#endif

#if !MAY_FAULT || !(HAS_BARRIERS || HAS_SHUFFLES)
#define PREPARE_VOTES()
#elif defined(__CUDACC__)
#define VOTE(yes) (HAS_BARRIERS ? __syncthreads_or(yes) != 0 : __any_sync(0xffffffffu, yes) != 0)
#define PREPARE_VOTES()
#elif defined(NVIDIA) && !HAS_BARRIERS
DEVICE bool warp_vote(u32 yes) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.any.pred p, p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "+r"(yes));
    return yes != 0;
}
#define VOTE warp_vote
#define PREPARE_VOTES()
#else
// Three ballot boxes take turns: one is counted, the next may be filling, and the one after that is emptied.
DEVICE bool vote_through(IN_LOCAL u32 *boxes, u32 box, bool yes) {
    if (yes) exchange_u32(boxes + box, 1u);
    BARRIER();
    if (THREAD_ID == 0) boxes[(box + 2) % 3] = 0;
    return boxes[box] != 0;
}
#define VOTE(yes) vote_through(boxes, box = (box + 1) % 3, yes)
#define PREPARE_VOTES()                                     \
    LOCAL u32 boxes[3];                                     \
    u32 box = 0;                                            \
    if (THREAD_ID == 0) boxes[0] = boxes[1] = boxes[2] = 0; \
    if (!SHARES) BARRIER()
#endif

// Loops might never end on what a failed kernel has left. That one has finished, so all threads see the same.
#if HAS_LOOPS
#define FOLLOWS_FAULT (p->earlier_tag != 0 && earlier->tag == p->earlier_tag)
#else
#define FOLLOWS_FAULT false
#endif

#define BEGIN_GROUP()       \
    PREPARE_SHUFFLES();     \
    PREPARE_VOTES();        \
    if (SHARES) BARRIER();  \
    if (!FOLLOWS_FAULT) {

#define END_GROUP() \
    }               \
    halted:         \
    END_KERNEL()
