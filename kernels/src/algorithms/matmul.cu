// A matrix product, for any strides.
//
// A group of SIDE x SIDE threads takes a tile of the result, and goes along the inner axis DEPTH at a time through
// local memory. Each thread keeps SPAN x SPAN sums, in runs of RUN neighbours, which it loads from there at once. The
// next pieces of the inputs are fetched while it multiplies these.

#define TILE (SIDE * SPAN)
#define RUN (SPAN < 4 ? SPAN : 4)
#define FETCHED (TILE * DEPTH / (SIDE * SIDE))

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
#else
typedef Part Sum;
typedef Stored Value;
#define add_product ADD_PRODUCT
#endif

typedef struct ALIGNED(16) {
    Sum at[DEPTH][TILE + 4];
} Piece;

// Neighbouring threads take neighbours in memory, whichever axis those lie along.
#define ALONG(number, is_inner_fastest) ((is_inner_fastest) ? (number) % DEPTH : (number) / TILE)
#define ACROSS(number, is_inner_fastest) ((is_inner_fastest) ? (number) / DEPTH : (number) % TILE)

// Past the end of the inner axis both sides are zeros. Past that of the other, the sums are never stored.
DEVICE void fetch(Sum *own, GLOBAL const Value *from, Matrix matrix, u32 lines, i64 left, bool is_inner_fastest) {
    EACH(f, FETCHED) {
        const u32 number = f * (SIDE * SIDE) + THREAD_ID;
        const u32 along = ALONG(number, is_inner_fastest), across = ACROSS(number, is_inner_fastest);
        const Sum zero = {0};
        own[f] = zero;
        if (along < left && across < lines) own[f] = WIDEN(from[across * matrix.outer + along * matrix.inner]);
    }
}

DEVICE void put(IN_LOCAL Piece *piece, const Sum *own, bool is_inner_fastest) {
    EACH(f, FETCHED) {
        const u32 number = f * (SIDE * SIDE) + THREAD_ID;
        piece->at[ALONG(number, is_inner_fastest)][ACROSS(number, is_inner_fastest)] = own[f];
    }
}

// Where a thread's `s`th row or column is in the tile.
#define PLACE(thread, s) ((s) / RUN * (SIDE * RUN) + (thread) * RUN + (s) % RUN)

KERNEL matmul(GLOBAL const Value *a, GLOBAL const Value *b, GLOBAL Value *c, BY_VALUE Params params) {
    LOCAL Piece of_a, of_b;
    const u32 x = THREAD_ID % SIDE, y = THREAD_ID / SIDE;
    const u64 wide = (params.n + TILE - 1) / TILE, tall = (params.m + TILE - 1) / TILE;
    for (u64 tile = GROUP_ID; tile < params.tiles; tile += GROUP_COUNT) {
        const u64 column = tile % wide * TILE, row = tile / wide % tall * TILE;
        i64 in_a = params.a.offset + row * params.a.outer, in_b = params.b.offset + column * params.b.outer;
        u64 in_c = row * params.n + column, number = tile / wide / tall;
        EACH(axis, 6) if (axis < params.axes) {
            const i64 index = number % params.batch[axis].count;
            in_a += index * params.batch[axis].a;
            in_b += index * params.batch[axis].b;
            in_c += index * params.batch[axis].c;
            number /= params.batch[axis].count;
        }
        const u32 rows = params.m - row < TILE ? (u32)(params.m - row) : TILE;
        const u32 columns = params.n - column < TILE ? (u32)(params.n - column) : TILE;

        Sum sums[SPAN][SPAN] = {0}, next_a[FETCHED], next_b[FETCHED];
        fetch(next_a, a + in_a, params.a, rows, params.k, A_INNER_FASTEST);
        fetch(next_b, b + in_b, params.b, columns, params.k, B_INNER_FASTEST);
        for (u64 done = 0; done < params.k; done += DEPTH) {
            put(&of_a, next_a, A_INNER_FASTEST);
            put(&of_b, next_b, B_INNER_FASTEST);
            if (SIDE > 1) GROUP_BARRIER();
            const i64 left = (i64)(params.k - done) - DEPTH;
            in_a += DEPTH * params.a.inner;
            in_b += DEPTH * params.b.inner;
            fetch(next_a, a + in_a, params.a, rows, left, A_INNER_FASTEST);
            fetch(next_b, b + in_b, params.b, columns, left, B_INNER_FASTEST);
            EACH(along, DEPTH) {
                Sum from_a[SPAN], from_b[SPAN];
                EACH(s, SPAN) {
                    from_a[s] = of_a.at[along][PLACE(y, s)];
                    from_b[s] = of_b.at[along][PLACE(x, s)];
                }
                EACH(i, SPAN) EACH(j, SPAN) sums[i][j] = add_product(from_a[i], from_b[j], sums[i][j]);
            }
            if (SIDE > 1) GROUP_BARRIER();
        }
        EACH(i, SPAN) EACH(j, SPAN) if (PLACE(y, i) < rows && PLACE(x, j) < columns) {
            c[in_c + PLACE(y, i) * params.n + PLACE(x, j)] = NARROW(sums[i][j]);
        }
    }
}
