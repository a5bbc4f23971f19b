// Element-wise work that reads an array at several nearby offsets.
//
// Such inputs make up a window, whose loads they share. Along a row, a thread loads the run of elements that all the
// offsets of its vector span, once. It takes a band of UNROLL rows, so most runs serve several of those too. The bands of a
// group lie one below another, and find the rows that they have in common in the first-level cache.
//
// A plane of the last two axes has `rows` rows, and `parts` tiles down and `across` across. A tile is `depth` bands of
// `team` vectors. Edges and faults are as in `map.cu`.

DEVICE At below(PARAMS p, At row, index_t rows) {
    if (RANK > 1) advance(p, &row, RANK > 1 ? RANK - 2 : 0, rows);
    return row;
}

// Returns false, having stored nothing, if a check failed. Past the last of `rows`, it repeats the first.
DEVICE bool map_band(SCOPE, At at, index_t rows) {
    index_t to[UNROLL];
    Inputs in[UNROLL];
    Outputs out[UNROLL];
    load_windows(IN_SCOPE, in, &at, rows);
    EACH(k, UNROLL) {
        const At own = below(p, at, k == 0 || k >= rows ? 0 : k);
        to[k] = own.of[INPUTS];
        load_vector(IN_SCOPE, &in[k], &own, DIRECT);
    }
    EACH(k, UNROLL) EACH(lane, WIDTH) element(IN_SCOPE, &out[k], &in[k], lane, 0);
    if (fault->failed) return false;
    EACH(k, UNROLL) if (k == 0 || k < rows) store_vector(IN_SCOPE, &out[k], to[k]);
    return true;
}

KERNEL stencil(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    const index_t tile = piece_of(p, GROUP_ID), strip = divide(tile, p->across);
    const index_t plane = divide(strip, p->parts), band = divide(THREAD_ID, p->team);
    const index_t slot = (tile - strip * p->across.value) * p->team.value + (THREAD_ID - band * p->team.value);
    const index_t top = ((strip - plane * p->parts.value) * p->depth + band) * UNROLL;
    if (top < p->rows) {
        const index_t rows = least(UNROLL, p->rows - top);
        const At row = below(p, moved(p, origin(p), 0, RANK - 2, plane), top);
        const index_t position = head_of(row) + slot * WIDTH;
        Fault attempt = attempt_after(fault);
        if (slot < p->vectors && !map_band(BUFFER_ARGUMENTS p, &attempt, within(p, row, position), rows) && MAY_FAULT) {
            _Pragma("unroll 1") for (index_t k = 0; k < rows * WIDTH; k++)
                map_one(IN_SCOPE, within(p, below(p, row, k / WIDTH), position + k % WIDTH), 0);
        }
        const index_t edges = WIDTH > 1 && (LEAD == 0 || SKEWED) ? rows * p->edges.value : 0;
        const index_t slots = p->across.value * p->team.value;
        _Pragma("unroll 1") for (index_t number = slot; number < edges; number += slots) {
            const index_t k = divide(number, p->edges);
            map_one(IN_SCOPE, within(p, below(p, row, k), position_of_edge(p, row, number - k * p->edges.value)), 0);
        }
    }
    END_KERNEL();
}
