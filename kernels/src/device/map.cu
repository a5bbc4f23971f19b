// Element-wise work.
//
// A row is cut into vectors of WIDTH elements, and neighbouring threads take neighbouring vectors.
// Each thread takes UNROLL of them: from consecutive rows, which lets a stencil find its neighbours
// in the first-level cache, or else from equal parts of the only row. It loads them all, computes,
// and only then stores, which keeps every load in flight at once and makes it safe to write over an
// input. If a check fails it stores nothing, and goes through its elements again to find the fault.

typedef struct {
    Row start;
    index_t column;
} Vector;

// Past the end, a thread repeats its first vector, which is cheaper than a branch.
DEVICE Vector vector_of(PARAMS p, index_t thread, index_t k) {
    Vector vector;
#if RANK == 1
    const index_t next = thread + k * p->slots.value;
    vector.start = locate(p, 0);
    vector.column = (k == 0 || next < p->extent[0].value / WIDTH ? next : thread) * WIDTH;
#else
    const index_t band = divide(thread, p->slots), first = band * UNROLL;
    vector.start = locate(p, k == 0 || first + k < p->rows ? first + k : first);
    vector.column = (thread - band * p->slots.value) * WIDTH;
#endif
    return vector;
}

// Returns false, having stored nothing, if a check failed.
DEVICE bool map_vectors(SCOPE, index_t thread) {
    index_t to[UNROLL];
    Inputs in[UNROLL];
    Outputs out[UNROLL];
    EACH(k, UNROLL) {
        const Vector vector = vector_of(p, thread, k);
        to[k] = vector.start.output + vector.column;
        load(IN_SCOPE, &in[k], &vector.start, vector.column, WIDTH);
    }
    EACH(k, UNROLL) EACH(lane, WIDTH) put(&out[k], lane, element(IN_SCOPE, &in[k], lane));
    if (fault->failed) return false;
    EACH(k, UNROLL) store(IN_SCOPE, &out[k], to[k], WIDTH);
    return true;
}

DEVICE void map_one(SCOPE, const Row *start, index_t column) {
    Inputs in;
    Outputs out;
    load(IN_SCOPE, &in, start, column, 1);
    put(&out, 0, element(IN_SCOPE, &in, 0));
    store(IN_SCOPE, &out, start->output + column, 1);
}

DEVICE void map_share(SCOPE, index_t thread) {
#if WRITES_ARRAYS
    // The body must run exactly once, so there is no first attempt.
    const Vector vector = vector_of(p, thread, 0);
    map_one(IN_SCOPE, &vector.start, vector.column);
#else
    const index_t length = p->extent[RANK - 1].value;
    Fault attempt = attempt_after(fault);
    if ((RANK > 1 || thread < p->slots.value) && !map_vectors(BUFFER_ARGUMENTS p, &attempt, thread) && MAY_FAULT) {
        _Pragma("unroll 1") for (index_t k = 0; k < UNROLL * WIDTH; k++) {
            const Vector vector = vector_of(p, thread, k / WIDTH);
            map_one(IN_SCOPE, &vector.start, vector.column + k % WIDTH);
        }
    }
    // The elements that fill no vector. With several rows, WIDTH divides their length.
    if (RANK == 1 && thread < length % WIDTH) {
        const Row start = locate(p, 0);
        map_one(IN_SCOPE, &start, length - 1 - thread);
    }
#endif
}

KERNEL map(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    index_t thread = (index_t)GROUP_ID * GROUP_SIZE + THREAD_ID;
#if WIDE
    // There may be more work than a grid can hold.
    for (; thread < p->count; thread += (index_t)GROUP_COUNT * GROUP_SIZE) map_share(IN_SCOPE, thread);
#else
    if (thread < p->count) map_share(IN_SCOPE, thread);
#endif
    END_KERNEL();
}
