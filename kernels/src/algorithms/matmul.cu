// A matrix product, for any strides.
//
// A group takes a tile of the result, and goes along the inner axis DEPTH at a time through local memory. Each of SIDE x SIDE
// threads keeps A_SPAN x B_SPAN sums, and loads runs of their factors from there at once. The next pieces of the inputs are
// fetched while it multiplies these.
//
// A small result would leave most of the device idle. So its tiles are small, and a group has SPLIT_K squares of SIDE x SIDE
// threads, which take turns along the inner axis. Their sums are added at the end, always in the same order.

#define SQUARE (SIDE * SIDE)
#define THREADS (SQUARE * SPLIT_K)

// In these, `of` is A or B. A thread fetches of##_WIDTH neighbours in memory at once.
#define TILE(of) (SIDE * of##_SPAN)
#define FETCHED(of) (TILE(of) * DEPTH / (THREADS * of##_WIDTH))
// A piece has a row for each place along the inner axis, unless it is deep enough to stay K-major, as it is in memory.
#define K_MAJOR(of) (of##_INNER_FASTEST && SPLIT_K > 1)
#define CELL(of, along, across) (K_MAJOR(of) ? (across) * (DEPTH + 4) + (along) : (along) * (TILE(of) + 4) + (across))
#define CELLS(of) (K_MAJOR(of) ? TILE(of) * (DEPTH + 4) : DEPTH * (TILE(of) + 4))
// Where a thread's `s`th row or column is in the tile.
#define RUN(of) (K_MAJOR(of) ? 1 : of##_SPAN < 4 ? of##_SPAN : 4)
#define PLACE(of, thread, s) ((s) / RUN(of) * (SIDE * RUN(of)) + (thread) * RUN(of) + (s) % RUN(of))

typedef struct {
    i64 offset, outer, inner;
} Matrix;

typedef struct {
    u64 count;
    i64 a, b, c;
} Batch;

typedef struct {
    u64 m, n, k, tiles, axes;
    Matrix a, b;
    Batch batch[6];
} Params;

#if IS_COMPLEX
typedef struct ALIGNED(2 * sizeof(Part)) {
    Part re, im;
} Sum;
typedef Sum Value;

DEVICE Sum add_product(Sum a, Sum b, Sum sum) {
    const Sum next = {fma(-a.im, b.im, fma(a.re, b.re, sum.re)), fma(a.im, b.re, fma(a.re, b.im, sum.im))};
    return next;
}

DEVICE Sum add(Sum a, Sum b) {
    const Sum sum = {a.re + b.re, a.im + b.im};
    return sum;
}
#else
typedef Part Sum;
typedef Stored Value;
#define add_product ADD_PRODUCT
#define add(a, b) ((a) + (b))
#endif

typedef union ALIGNED(16) {
    struct {
        Sum a[CELLS(A)], b[CELLS(B)];
    } pieces;
#if SPLIT_K > 1
    Sum sums[A_SPAN * B_SPAN][THREADS + SQUARE % 32];
#endif
} Shared;

#define DECLARE_VECTOR(of)                                      \
    typedef struct ALIGNED(of##_WIDTH * sizeof(Value)) {        \
        Value lane[of##_WIDTH];                                 \
    } Vector##of
DECLARE_VECTOR(A);
DECLARE_VECTOR(B);

// Neighbouring threads take neighbours in memory, whichever axis those lie along.
#define ALONG(of, number) (of##_INNER_FASTEST ? (number) * of##_WIDTH % DEPTH : (number) * of##_WIDTH / TILE(of))
#define ACROSS(of, number) (of##_INNER_FASTEST ? (number) * of##_WIDTH / DEPTH : (number) * of##_WIDTH % TILE(of))
#define OFFSET(of, matrix, number) (ACROSS(of, number) * matrix.outer + ALONG(of, number) * matrix.inner)

// Past the end of the inner axis both sides are zeros. Past that of the other, the sums are never stored.
#define FETCH(of, own, from, matrix, lines)                                                                    \
    EACH(f, FETCHED(of)) {                                                                                     \
        const Vector##of zeros = {0};                                                                          \
        own[f] = zeros;                                                                                        \
        if ((i32)(ALONG(of, THREAD_ID) + ALONG(of, f * THREADS)) < left &&                                     \
            ACROSS(of, THREAD_ID) + ACROSS(of, f * THREADS) < lines)                                           \
            own[f] = *(GLOBAL const Vector##of *)(from + OFFSET(of, matrix, f * THREADS));                     \
    }                                                                                                          \
    from += DEPTH * matrix.inner

#define PUT(of, piece, own)                                                                                    \
    EACH(f, FETCHED(of)) EACH(w, of##_WIDTH) {                                                                 \
        const u32 along = ALONG(of, THREAD_ID) + ALONG(of, f * THREADS) + w * of##_INNER_FASTEST;              \
        const u32 across = ACROSS(of, THREAD_ID) + ACROSS(of, f * THREADS) + w * !of##_INNER_FASTEST;          \
        piece[CELL(of, along, across)] = WIDEN(own[f].lane[w]);                                                \
    }

KERNEL matmul(GLOBAL const Value *a, GLOBAL const Value *b, GLOBAL Value *c, BY_VALUE Params params) {
    LOCAL Shared shared;
    WAIT_FOR_EARLIER_KERNELS();
    const u32 x = THREAD_ID % SIDE, y = THREAD_ID / SIDE % SIDE, slice = SPLIT_K > 1 ? THREAD_ID / SQUARE : 0;
    const u64 wide = (params.n + TILE(B) - 1) / TILE(B), tall = (params.m + TILE(A) - 1) / TILE(A);
    for (u64 own = GROUP_ID; own < params.tiles; own += GROUP_COUNT) {
        const u64 column = own % wide * TILE(B), row = own / wide % tall * TILE(A);
        i64 in_a = params.a.offset + row * params.a.outer, in_b = params.b.offset + column * params.b.outer;
        u64 in_c = row * params.n + column, number = own / wide / tall;
        if (number > 0) EACH(axis, 6) if (axis < params.axes) {
            const i64 index = number % params.batch[axis].count;
            in_a += index * params.batch[axis].a;
            in_b += index * params.batch[axis].b;
            in_c += index * params.batch[axis].c;
            number /= params.batch[axis].count;
        }
        const u32 rows = params.m - row < TILE(A) ? (u32)(params.m - row) : TILE(A);
        const u32 columns = params.n - column < TILE(B) ? (u32)(params.n - column) : TILE(B);
        GLOBAL const Value *from_a = a + (in_a + OFFSET(A, params.a, THREAD_ID));
        GLOBAL const Value *from_b = b + (in_b + OFFSET(B, params.b, THREAD_ID));

        Sum sums[A_SPAN][B_SPAN] = {0};
        _Pragma("unroll 1") for (i64 rest = params.k; rest > -DEPTH; rest -= DEPTH) {
            const i32 left = rest < DEPTH ? (i32)rest : DEPTH;
            VectorA next_a[FETCHED(A)];
            VectorB next_b[FETCHED(B)];
            FETCH(A, next_a, from_a, params.a, rows);
            FETCH(B, next_b, from_b, params.b, columns);
            // With the barrier after the loads, a compiler cannot put them off.
            if (THREADS > 1) GROUP_BARRIER();
            if (rest < (i64)params.k) EACH(turn, DEPTH / SPLIT_K) {
                const u32 along = (turn / 4 * SPLIT_K + slice) * 4 + turn % 4;
                Sum of_a[A_SPAN], of_b[B_SPAN];
                EACH(s, A_SPAN) of_a[s] = shared.pieces.a[CELL(A, along, PLACE(A, y, s))];
                EACH(s, B_SPAN) of_b[s] = shared.pieces.b[CELL(B, along, PLACE(B, x, s))];
                EACH(i, A_SPAN) EACH(j, B_SPAN) sums[i][j] = add_product(of_a[i], of_b[j], sums[i][j]);
            }
            if (THREADS > 1) GROUP_BARRIER();
            if (left > 0) {
                PUT(A, shared.pieces.a, next_a);
                PUT(B, shared.pieces.b, next_b);
            }
        }
#if SPLIT_K > 1
        EACH(i, A_SPAN) EACH(j, B_SPAN) shared.sums[i * B_SPAN + j][THREAD_ID] = sums[i][j];
        GROUP_BARRIER();
        EACH(f, (A_SPAN * B_SPAN + SPLIT_K - 1) / SPLIT_K) {
            const u32 which = f * SPLIT_K + slice, down = PLACE(A, y, which / B_SPAN), right = PLACE(B, x, which % B_SPAN);
            if (which < A_SPAN * B_SPAN && down < rows && right < columns) {
                Sum total = shared.sums[which][THREAD_ID % SQUARE];
                EACH(s, SPLIT_K - 1) total = add(total, shared.sums[which][(s + 1) * SQUARE + THREAD_ID % SQUARE]);
                c[in_c + down * params.n + right] = NARROW(total);
            }
        }
#else
        EACH(i, A_SPAN) EACH(j, B_SPAN) if (PLACE(A, y, i) < rows && PLACE(B, x, j) < columns) {
            c[in_c + PLACE(A, y, i) * params.n + PLACE(B, x, j)] = NARROW(sums[i][j]);
        }
#endif
    }
}
