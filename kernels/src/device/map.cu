// Element-wise work.
//
// A row is cut into vectors of WIDTH elements. Each thread takes UNROLL vectors of one row, spaced so
// that neighbouring threads touch neighbouring memory. It loads them all, computes, and only then
// stores, which keeps every load in flight at once and makes it safe to write over an input.

DEVICE void map_vectors(SCOPE, index_t thread) {
    const index_t length = p->extent[RANK - 1].value, slots = p->slots.value;
    const index_t row = RANK == 1 ? 0 : divide(thread, p->slots);
    const index_t first = (thread - row * slots) * WIDTH;
    const Row start = locate(p, row);

    if (first + WIDTH <= length && (RANK > 1 || thread < slots)) {
        index_t column[UNROLL];
        Inputs in[UNROLL];
        Outputs out[UNROLL];
        EACH(k, UNROLL) {
            // Past the end of the row, repeating the first vector is cheaper than a branch.
            const index_t next = first + k * slots * WIDTH;
            column[k] = k == 0 || next + WIDTH <= length ? next : first;
            load(IN_SCOPE, &in[k], &start, column[k], WIDTH);
        }
        EACH(k, UNROLL) EACH(lane, WIDTH) put(&out[k], lane, element(IN_SCOPE, &in[k], lane));
        EACH(k, UNROLL) store(IN_SCOPE, &out[k], start.output + column[k], WIDTH);
    }

#if RANK == 1 && WIDTH > 1
    // The elements that fill no vector. With several rows, WIDTH divides their length.
    if (thread < length % WIDTH) {
        Inputs in;
        Outputs out;
        load(IN_SCOPE, &in, &start, length - 1 - thread, 1);
        put(&out, 0, element(IN_SCOPE, &in, 0));
        store(IN_SCOPE, &out, length - 1 - thread, 1);
    }
#endif
}

KERNEL map(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    index_t thread = (index_t)GROUP_ID * GROUP_SIZE + THREAD_ID;
#if WIDE
    // There may be more work than a grid can hold.
    for (; thread < p->count; thread += (index_t)GROUP_COUNT * GROUP_SIZE) map_vectors(IN_SCOPE, thread);
#else
    if (thread < p->count) map_vectors(IN_SCOPE, thread);
#endif
    END_KERNEL();
}
