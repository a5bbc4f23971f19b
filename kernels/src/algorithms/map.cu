// Element-wise work.
//
// A row is cut into vectors of WIDTH elements, aligned in the outputs, and neighbouring threads take
// neighbouring vectors. Each thread takes UNROLL of them: from consecutive rows, which lets a stencil find
// its neighbours in the first-level cache, or else from equal parts of the only row. It loads them all,
// computes, and only then stores, which keeps every load in flight at once and makes it safe to write over
// an input. If a check fails it stores nothing, and goes through its elements again to find the fault.
//
// `count` threads have work, and `slots` of them share a row.

typedef struct {
    At row;
    index_t position;
} Vector;

// Past the end, a thread repeats its first vector, which is cheaper than a branch.
DEVICE Vector vector_of(PARAMS p, index_t thread, index_t k) {
    Vector vector;
#if LEAD == 0
    const index_t next = thread + k * p->slots.value;
    vector.row = origin(p);
    vector.position = (k == 0 || next < p->vectors ? next : thread) * WIDTH;
#else
    const index_t band = divide(thread, p->slots), first = band * UNROLL;
    vector.row = start_of(p, k == 0 || first + k < p->rows ? first + k : first);
    vector.position = (thread - band * p->slots.value) * WIDTH;
#endif
    vector.position += head_of(vector.row);
    return vector;
}

// Returns false, having stored nothing, if a check failed.
DEVICE bool map_vectors(SCOPE, index_t thread) {
    index_t to[UNROLL];
    Inputs in[UNROLL];
    Outputs out[UNROLL];
    EACH(k, UNROLL) {
        const Vector vector = vector_of(p, thread, k);
        // Where vectors are wider than one element, the outputs have no gaps along a row.
        to[k] = WIDTH > 1 ? vector.row.of[INPUTS] + vector.position : within(p, vector.row, vector.position).of[INPUTS];
        fetch(IN_SCOPE, &in[k], vector.row, vector.position);
    }
    EACH(k, UNROLL) EACH(lane, WIDTH) element(IN_SCOPE, &out[k], &in[k], lane, 0);
    if (fault->failed) return false;
    EACH(k, UNROLL) store_vector(IN_SCOPE, &out[k], to[k]);
    return true;
}

// The first threads of a row take its edges too, so that each line of the cache is written all at once.
DEVICE void map_edges(SCOPE, index_t thread) {
    const index_t band = divide(thread, p->slots), slots = p->slots.value, edges = UNROLL * p->edges.value;
    _Pragma("unroll 1") for (index_t number = thread - band * slots; number < edges; number += slots) {
        const index_t k = divide(number, p->edges);
        const At row = start_of(p, band * UNROLL + k);
        if (band * UNROLL + k < p->rows)
            map_one(IN_SCOPE, within(p, row, position_of_edge(p, row, number - k * p->edges.value)), 0);
    }
}

DEVICE void map_share(SCOPE, index_t thread) {
    if (LEAD > 0 || thread < p->slots.value) {
        // A body that writes must run exactly once, so it has no first attempt.
        Fault attempt = attempt_after(fault);
        if (WRITES_ARRAYS || (!map_vectors(BUFFER_ARGUMENTS p, &attempt, thread) && MAY_FAULT)) {
            _Pragma("unroll 1") for (index_t k = 0; k < UNROLL * WIDTH; k++) {
                const Vector vector = vector_of(p, thread, k / WIDTH);
                map_one(IN_SCOPE, within(p, vector.row, vector.position + k % WIDTH), 0);
            }
        }
    }
    if (WIDTH > 1 && LEAD == 0 && thread < p->edges.value)
        map_one(IN_SCOPE, within(p, origin(p), position_of_edge(p, origin(p), thread)), 0);
    if (LEAD > 0 && SKEWED) map_edges(IN_SCOPE, thread);
}

KERNEL map(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    index_t thread = piece_of(p, GROUP_ID) * GROUP_SIZE + THREAD_ID;
#if WIDE
    // There may be more work than a grid can hold.
    for (; thread < p->count; thread += (index_t)GROUP_COUNT * GROUP_SIZE) map_share(IN_SCOPE, thread);
#else
    if (thread < p->count) map_share(IN_SCOPE, thread);
#endif
    END_KERNEL();
}
