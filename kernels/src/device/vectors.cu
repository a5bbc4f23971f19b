// Moving whole vectors between memory and registers.

// Chunks of elements that are smaller than words. CUDA's `uint2` and `uint4` are structs, and NVIDIA's OpenCL needs the same.
// Given its own vectors, it puts the elements together in memory if there is a branch between them.
#ifdef NVIDIA_OPENCL
typedef struct ALIGNED(8) { u32 x, y; } Packed8;
typedef struct ALIGNED(16) { u32 x, y, z, w; } Packed16;
#else
typedef uint2 Packed8;
typedef uint4 Packed16;
#endif

// WIDTH elements, which move between memory and registers in chunks of up to 16 bytes.
#define VECTOR(Name, T, Chunk)                                 \
    typedef union {                                            \
        T lane[WIDTH];                                         \
        Chunk chunk[WIDTH * sizeof(T) / sizeof(Chunk)];        \
    } Name

#define LOAD_VECTOR(vector, Chunk, from) \
    EACH(c, sizeof(vector) / sizeof(Chunk)) vector.chunk[c] = ((GLOBAL const Chunk *)(from))[c]

#define STORE_VECTOR(vector, Chunk, buffer, at) \
    EACH(c, sizeof(vector) / sizeof(Chunk)) ((GLOBAL Chunk *)(buffer + at))[c] = vector.chunk[c]

#define WORDS(of) (sizeof(of) / 4)

// A type that holds a vector, and also gives it as 32-bit words.
#define IN_WORDS(Vector) union { Vector whole; u32 word[WORDS(Vector)]; }

// Copies a vector by chunks. Given a plain assignment, NVIDIA's compiler takes its bytes apart in 16-bit steps.
#define COPY_VECTOR(to, from) EACH(c, sizeof(to) / sizeof(to.chunk[0])) to.chunk[c] = from.chunk[c]

// Packs a word's two 16-bit elements with `prmt`, which leaves its value unchanged. NVIDIA's OpenCL compiler would pack them
// with a `mov`, which ptxas undoes, giving each element a register again.
#ifdef NVIDIA_OPENCL
#define JOIN_HALVES(word)                                                                       \
    asm("{.reg .b32 a, b; cvt.u32.u16 a, %1; cvt.u32.u16 b, %2; prmt.b32 %0, a, b, 0x5410;}"    \
        : "=r"(word) : "h"((u16)(word)), "h"((u16)((word) >> 16)))
#else
#define JOIN_HALVES(word)
#endif

// Hides where a vector's words came from. NVIDIA's compiler would otherwise keep each lane that it has widened, in a register
// of its own.
#define KEEP_PACKED(vector, Vector)                                                         \
    {                                                                                       \
        IN_WORDS(Vector) own = {vector};                                                    \
        if (sizeof(vector.lane[0]) == 2) EACH(w, WORDS(Vector)) JOIN_HALVES(own.word[w]);   \
        EACH(w, WORDS(Vector)) asm("" : "+r"(own.word[w]));                                 \
        vector = own.whole;                                                                 \
    }

// Takes each byte from its word with one of CUDA's instructions. Left to itself, the compiler spends two on most.
#define SPLIT_BYTES(vector, Vector)                                                 \
    {                                                                               \
        IN_WORDS(Vector) own;                                                       \
        COPY_VECTOR(own.whole, vector);                                             \
        EACH(lane, WIDTH) {                                                         \
            const u32 byte = __byte_perm(own.word[lane / 4], 0, 0x4440 + lane % 4); \
            ASSUME(byte < 256);                                                     \
            vector.lane[lane] = byte;                                               \
        }                                                                           \
    }

// Stores a vector of an odd number of chunks. Thread by thread, each store would fill only parts of the
// cache's sectors, which costs a quarter of the bandwidth. So a whole warp deals its chunks out first: its
// `n`th goes to lane `n % 32`, and multiplying by the inverse of the odd number finds who holds it.
#define STORE_TRADED(vector, Chunk, buffer, at)                                                      \
    if (active_lanes() == ~0u) {                                                                     \
        const u32 chunks = sizeof(vector) / sizeof(Chunk), lane = THREAD_ID % 32;                    \
        IN_WORDS(Chunk) dealt[sizeof(vector) / sizeof(Chunk)], own;                                  \
        EACH(c, chunks) {                                                                            \
            const u32 holder = (lane - c) * chunks * (2 - chunks * chunks) % 32;                     \
            dealt[c].whole = vector.chunk[c];                                                        \
            EACH(w, WORDS(Chunk)) dealt[c].word[w] = read_lane(dealt[c].word[w], holder);            \
        }                                                                                            \
        EACH(turn, chunks) {                                                                         \
            const u32 holder = (32 * turn + lane) / chunks, which = (32 * turn + lane) % chunks;     \
            EACH(c, chunks) EACH(w, WORDS(Chunk))                                                    \
                own.word[w] = c == 0 || which == c ? dealt[c].word[w] : own.word[w];                 \
            ((GLOBAL Chunk *)(buffer + read_lane(at, holder)))[which] = own.whole;                   \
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
        COPY_VECTOR(vector, raw.whole);                                                              \
    }

// The elements that a stencil's vector spans in one row, in whole chunks.
#define DECLARE_RUN(name, T, Chunk, chunks)                   \
    union {                                                  \
        T lane[chunks * sizeof(Chunk) / sizeof(T)];          \
        Chunk chunk[chunks];                                 \
        u32 word[(chunks * sizeof(Chunk) + 3) / 4];          \
    } name

// Loads the chunks that hold `count` elements from any address, and shifts those elements to the start of the run.
#define LOAD_SHIFTED_RUN(run, Chunk, from, count)                                                            \
    {                                                                                                        \
        const u32 size = sizeof(run.lane[0]), skew = (u32)(size_t)(from) % sizeof(Chunk);                    \
        const u32 last = sizeof(run) / sizeof(Chunk) - 1;                                                    \
        GLOBAL const Chunk *chunks = (GLOBAL const Chunk *)((GLOBAL const u8 *)(from) - skew);               \
        EACH(c, last) run.chunk[c] = chunks[c];                                                              \
        run.chunk[last] = chunks[(skew + count * size - 1) / sizeof(Chunk)];                                 \
        if (sizeof(Chunk) > 8) EACH(w, WORDS(run) - 2) run.word[w] = skew & 8 ? run.word[w + 2] : run.word[w]; \
        if (sizeof(Chunk) > 4 && size <= 4)                                                                  \
            EACH(w, WORDS(run) - 1) run.word[w] = skew & 4 ? run.word[w + 1] : run.word[w];                  \
        if (size < 4)                                                                                        \
            EACH(w, WORDS(run))                                                                              \
                run.word[w] = ((u64)run.word[w + 1 < WORDS(run) ? w + 1 : w] << 32 | run.word[w]) >> skew % 4 * 8; \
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
        const IN_WORDS(Vector) as = {vector};                               \
        EACH(w, WORDS(Vector)) ((IN_LOCAL u32 *)(to))[w] = as.word[w];      \
    }
