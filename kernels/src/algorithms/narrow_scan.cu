// Scans down a few neighbouring columns, in one pass, on NVIDIA's GPUs.
//
// A tile is some whole rows, which lie in one piece, so it moves between memory and local memory by coalesced vectors. There
// each thread takes RUN rows of one column, and scans them in registers. One thread to a column joins the totals of those
// runs, and `lookback.cu` gives each column's total of the earlier tiles.
//
// There are `across` columns, and a tile has `vectors` layers of runs.

// Leaves the result of each run's last row, within the tile, in `through`.
DEVICE void join_runs(SCOPE, IN_LOCAL Totals *through, IN_LOCAL const Totals *of_run, index_t top) {
    Totals so_far = through[0] = of_run[0];
    _Pragma("unroll 4") for (u32 layer = 1; layer < p->vectors; layer++) {
        const Totals next = of_run[layer * p->across.value];
        if (continuing(p, top + layer * RUN, RUN) == RUN) so_far = JOIN(so_far, next);
        else so_far = next;
        through[layer * p->across.value] = so_far;
    }
}

#if EXCLUSIVE
// Stores each of the tile's results one row further down.
DEVICE void store_tile(SCOPE, IN_LOCAL const Totals *cells, index_t start, u32 size) {
    for (u32 cell = THREAD_ID; cell < size; cell += MAX_GROUP) {
        const index_t position = start + cell, place = PLACE_IN_LINE(divide(position, p->across));
        Outputs out;
        out.m0.lane[0] = INIT;
        if (place == 0) store_lane(IN_SCOPE, &out, 0, position);
        if (place + 1 == p->team.value) continue;
        conclude(IN_SCOPE, &out, 0, cells[cell]);
        store_lane(IN_SCOPE, &out, 0, position + p->across.value);
    }
}
#else
DEVICE void store_tile(SCOPE, IN_LOCAL const Totals *cells, index_t start, u32 size) {
    _Pragma("unroll 2") for (u32 vector = THREAD_ID; vector * WIDTH < size; vector += MAX_GROUP) {
        Outputs out;
        EACH(lane, WIDTH) conclude(IN_SCOPE, &out, lane, cells[vector * WIDTH + lane]);
        store_results(IN_SCOPE, &out, start + vector * WIDTH, (vector + 1) * WIDTH <= size);
    }
}
#endif

KERNEL narrow_scan(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL u32 ticket;
    LOCAL struct ALIGNED(16) { Totals cells[TILE]; } staged;
    LOCAL Totals of_run[MAX_GROUP], through[MAX_GROUP], of_level[MAX_GROUP / 2];
    const u32 columns = p->across.value, layers = p->vectors, rows = layers * RUN;
    const index_t tile = next_tile(partials, &ticket), top = tile * rows, start = top * columns;

    // A little of the next tile is loaded too, and not used.
    const u32 offset = WARP * STRETCH + LANE * WIDTH;
    Inputs in[UNROLL];
    load_stretch(IN_SCOPE, in, start + offset, start + TILE <= p->count);
    EACH(k, UNROLL) EACH(lane, WIDTH) staged.cells[offset + k * WARP_LOAD + lane] = lift(IN_SCOPE, 0, &in[k], lane, 0);
    // At once, or another thread's operator could fail on what a failed element leaves, and take the blame.
    REPORT(fault);
    prefetch_ahead(IN_SCOPE, start);
    GROUP_BARRIER();

    const u32 layer = divide(THREAD_ID, p->across), column = (layer + 1) * columns - 1 - THREAD_ID;
    const index_t first = top + layer * RUN;
    const bool has_run = layer < layers;
    IN_LOCAL Totals *const cells = staged.cells + (has_run ? layer * RUN * columns + column : 0);
    Totals sums[RUN];
    if (has_run) {
        index_t place = PLACE_IN_LINE(first);
        EACH(k, RUN) {
            sums[k] = cells[k * columns];
            if (k > 0 && !IS_HEAD(first + k, place)) sums[k] = JOIN(sums[k - 1], sums[k]);
            place = place + 1 == p->team.value ? 0 : place + 1;
        }
        of_run[layer * columns + column] = sums[RUN - 1];
    }
    GROUP_BARRIER();
    if (THREAD_ID < columns) join_runs(IN_SCOPE, through + THREAD_ID, of_run + THREAD_ID, top);
    GROUP_BARRIER();

    // A warp takes lower levels first, so that no total is published late for the sake of a higher one.
    IN_LOCAL const Totals *const totals = through + (layers - 1) * columns;
    const u32 from_earlier = continuing(p, top, rows), reach = (u32)((PLACE_IN_LINE(top) + rows - 1) / rows);
    for (u32 chain = WARP; chain < columns; chain += WARPS) publish(IN_SCOPE, chain, 0, tile, totals[chain]);
    _Pragma("unroll 1") for (u32 job = WARP; job < p->depth * columns; job += WARPS) {
        const u32 level = divide(job, p->across), chain = job - level * columns;
        look_back_at(IN_SCOPE, chain, level, &of_level[job], tile, reach, totals[chain], from_earlier < rows);
    }
    if (has_run && layer > 0) {
        const Totals before = through[(layer - 1) * columns + column];
        const u32 open = continuing(p, first, RUN);
        PREPEND(before, sums, RUN, open);
    }
    GROUP_BARRIER();

    if (has_run) {
        const u32 open = excess(from_earlier, layer * RUN);
        _Pragma("unroll 1") for (u32 level = 0; open > 0 && level < p->depth; level++) {
            if (entries_in_prefix(tile, level, reach) == 0) continue;
            const Totals carry = of_level[level * columns + column];
            PREPEND(carry, sums, RUN, open);
        }
        EACH(k, RUN) cells[k * columns] = sums[k];
    }
    GROUP_BARRIER();
    store_tile(IN_SCOPE, staged.cells, start, (u32)least(rows * columns, p->count - start));
    END_KERNEL();
}
