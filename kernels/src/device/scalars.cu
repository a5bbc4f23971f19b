// Rust's scalar operations where C's differ, faults, and moving whole vectors. For CUDA and OpenCL.

typedef u8 boolean;
typedef u16 f16;
typedef u16 bf16;

DEVICE f32 bf16_to_f32(bf16 bits) {
    return f32_from_bits((u32)bits << 16);
}

DEVICE bf16 f32_to_bf16(f32 x) {
    const u32 bits = f32_to_bits(x);
    const u32 nearest_even = bits + 0x7fffu + (bits >> 16 & 1u);
    return (bf16)((x != x ? bits | 0x400000u : nearest_even) >> 16);
}

// The correctly rounded quotient of two values of `f16`. With only 11 bits in each, one correction of an
// approximate reciprocal's product is enough, and no case needs the slow path of a full division.
DEVICE f32 divide_halves(f32 a, f32 b) {
#ifdef NVIDIA
    const f32 reciprocal = rough_reciprocal(b), quotient = a * reciprocal, rest = fma_f32(-b, quotient, a);
    // The rest is NaN where an operand is infinite or the divisor is zero, and then the product is exact.
    return rest < 0.0f || rest > 0.0f ? fma_f32(rest, reciprocal, quotient) : quotient;
#else
    return a / b;
#endif
}

// `x as T`, where the floats `low` and `high` are T's least value and one more than its greatest.
#define SATURATE(T, x, low, high, least, greatest) \
    ((x) != (x) ? (T)0 : (x) <= (low) ? (least) : (x) >= (high) ? (greatest) : (T)(x))

// An atomic operation that the device lacks, by compare-and-swap on the Word that holds the element.
#define ATOMIC_UPDATE(name, T, Bits, Word, from_bits, to_bits, update)                                \
    DEVICE T name(GLOBAL T *place, T x) {                                                             \
        const u32 skipped = (u32)((size_t)place % sizeof(Word));                                      \
        GLOBAL Word *word = (GLOBAL Word *)((GLOBAL u8 *)place - skipped);                            \
        const Word mask = (Word)(Bits)~(Bits)0 << 8 * skipped;                                        \
        for (Word seen = 0;;) {                                                                       \
            const Word expected = seen;                                                               \
            const T old = from_bits((Bits)(expected >> 8 * skipped));                                 \
            const Word updated = (Word)(Bits)to_bits(update) << 8 * skipped;                          \
            seen = compare_swap_##Word(word, expected, (expected & ~mask) | updated);                 \
            if (seen == expected) return old;                                                         \
        }                                                                                             \
    }

// A thread's first failed check. It is kept in registers and reported once, when the thread ends.
typedef struct {
    bool failed;
    // Whether to keep the rest, which takes several instructions for each check.
    bool detailed;
    u32 site;
    u64 index, len;
} Fault;

// A step's fault record. It holds a fault if its tag is the launch's.
typedef struct {
    u32 tag, site;
    u64 index, len;
} Status;

// Takes no branch, so loads on either side of a check can be in flight together.
DEVICE void check(Fault *fault, bool ok, u32 site, u64 index, u64 len) {
    if (fault->detailed) {
        fault->site = fault->failed ? fault->site : site;
        fault->index = fault->failed ? fault->index : index;
        fault->len = fault->failed ? fault->len : len;
    }
    fault->failed = fault->failed | !ok;
}

// The fault's site: 0 for none, and otherwise never 0, even if it was not kept.
DEVICE u32 site_of(const Fault *fault) {
    return !fault->failed ? 0u : fault->detailed ? fault->site : ~0u;
}

// For a first attempt at work that can be done again: it notes only whether a check failed, unless
// faults go into the results.
DEVICE Fault attempt_after(const Fault *fault) {
    const Fault attempt = {fault->failed, CATCHES_FAULTS, ~0u, 0, 0};
    return attempt;
}

DEVICE void report(const Fault *fault, GLOBAL Status *status, u32 tag) {
    if (fault->failed && exchange_u32(&status->tag, tag) != tag) {
        status->site = fault->site;
        status->index = fault->index;
        status->len = fault->len;
    }
}

// WIDTH elements, which move between memory and registers in chunks of up to 16 bytes.
#define VECTOR(Name, T, Chunk)                                 \
    typedef union {                                            \
        T lane[WIDTH];                                         \
        Chunk chunk[WIDTH * sizeof(T) / sizeof(Chunk)];        \
    } Name

#define EACH(k, count) _Pragma("unroll") for (int k = 0; k < (int)(count); k++)

#define LOAD_VECTOR(vector, Chunk, from) \
    EACH(c, sizeof(vector) / sizeof(Chunk)) vector.chunk[c] = ((GLOBAL const Chunk *)(from))[c]

#define STORE_VECTOR(vector, Chunk, buffer, at) \
    EACH(c, sizeof(vector) / sizeof(Chunk)) ((GLOBAL Chunk *)(buffer + at))[c] = vector.chunk[c]

#define WORDS(of) (sizeof(of) / 4)

// Stores a vector of an odd number of chunks. Thread by thread, each store would fill only parts of the
// cache's sectors, which costs a quarter of the bandwidth. So a whole warp deals its chunks out first: its
// `n`th goes to lane `n % 32`, and multiplying by the inverse of the odd number finds who holds it.
#define STORE_TRADED(vector, Chunk, buffer, at)                                                      \
    if (active_lanes() == ~0u) {                                                                     \
        const u32 chunks = sizeof(vector) / sizeof(Chunk), lane = THREAD_ID % 32;                    \
        union { Chunk chunk; u32 word[WORDS(Chunk)]; } dealt[sizeof(vector) / sizeof(Chunk)], own;   \
        EACH(c, chunks) {                                                                            \
            const u32 holder = (lane - c) * chunks * (2 - chunks * chunks) % 32;                     \
            dealt[c].chunk = vector.chunk[c];                                                        \
            EACH(w, WORDS(Chunk)) dealt[c].word[w] = read_lane(dealt[c].word[w], holder);            \
        }                                                                                            \
        EACH(turn, chunks) {                                                                         \
            const u32 holder = (32 * turn + lane) / chunks, which = (32 * turn + lane) % chunks;     \
            EACH(c, chunks) EACH(w, WORDS(Chunk))                                                    \
                own.word[w] = c == 0 || which == c ? dealt[c].word[w] : own.word[w];                 \
            ((GLOBAL Chunk *)(buffer + read_lane(at, holder)))[which] = own.chunk;                   \
        }                                                                                            \
    } else                                                                                           \
        STORE_VECTOR(vector, Chunk, buffer, at)

// Loads from any address whose alignment is `align`: the pieces around it, which neighbouring threads
// share through the cache, and then shifts. Every buffer is whole pieces, so none lies outside it.
#define LOAD_SHIFTED(vector, Vector, Piece, align, from)                                             \
    {                                                                                                \
        const u32 skew = (u32)(size_t)(from) % sizeof(Piece), last = sizeof(Vector) / sizeof(Piece); \
        GLOBAL const u8 *bytes = (GLOBAL const u8 *)(from);                                          \
        union {                                                                                      \
            Vector whole;                                                                            \
            Piece piece[sizeof(Vector) / sizeof(Piece) + 1];                                         \
            u32 word[WORDS(Vector) + WORDS(Piece)];                                                  \
        } raw;                                                                                       \
        EACH(c, last) raw.piece[c] = ((GLOBAL const Piece *)(bytes - skew))[c];                      \
        raw.piece[last] = *(GLOBAL const Piece *)(bytes + (sizeof(Vector) - 1 - (skew - 1) % sizeof(Piece))); \
        if (sizeof(Piece) > 8)                                                                       \
            EACH(w, WORDS(raw) - 2) raw.word[w] = skew & 8 ? raw.word[w + 2] : raw.word[w];          \
        if (sizeof(Piece) > 4 && align <= 4)                                                         \
            EACH(w, WORDS(raw) - 1) raw.word[w] = skew & 4 ? raw.word[w + 1] : raw.word[w];          \
        if (align < 4)                                                                               \
            EACH(w, WORDS(Vector)) raw.word[w] = ((u64)raw.word[w + 1] << 32 | raw.word[w]) >> skew % 4 * 8; \
        vector = raw.whole;                                                                          \
    }

// The whole group copies the chunks that hold `bytes` bytes to local memory.
#define COPY_CHUNKS(to, from, bytes)                                                                 \
    {                                                                                                \
        const u32 skew = (u32)(size_t)(from) % 16, last = (skew + (u32)(bytes) - 1) / 16;            \
        GLOBAL const uint4 *first = (GLOBAL const uint4 *)((GLOBAL const u8 *)(from) - skew);        \
        _Pragma("unroll 1") for (u32 c = THREAD_ID; c <= last; c += 4 * GROUP_SIZE) {                \
            uint4 chunk[4];                                                                          \
            EACH(k, 4) chunk[k] = first[c + k * GROUP_SIZE < last ? c + k * GROUP_SIZE : last];      \
            EACH(k, 4) if (c + k * GROUP_SIZE <= last) to[c + k * GROUP_SIZE] = chunk[k];            \
        }                                                                                            \
    }

#define REVERSE(vector, Vector)          \
    const Vector forwards = vector;      \
    EACH(lane, WIDTH) vector.lane[lane] = forwards.lane[WIDTH - 1 - lane]

// Stores small elements to local memory as whole words, which is as wide as a tile's padding allows.
#define STORE_WORDS(vector, Vector, to)                                     \
    {                                                                       \
        const union { Vector whole; u32 word[WORDS(Vector)]; } as = {vector}; \
        EACH(w, WORDS(Vector)) ((IN_LOCAL u32 *)(to))[w] = as.word[w];      \
    }
