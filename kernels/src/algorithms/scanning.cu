// What the scans in one pass share. They take `rows` rows, of which each `team` make a line that is scanned by itself.
// Unless SEGMENTED, there is only one line. Where a line starts follows from a row's number, so no flags travel with the sums.
//
// Carries are never merged: they are put in front of an element one by one, the nearest first. So what follows a part starts
// from exactly its last result, and a running sum of floats neither falls nor moves at a zero.

#if SEGMENTED
#define PLACE_IN_LINE(row) ((row) - divide(row, p->team) * p->team.value)
#else
#define PLACE_IN_LINE(row) (row)
#endif

// Whether a row takes nothing from the one before. An operator that may fault is not given the rows past the end.
#define IS_HEAD(row, place) ((SEGMENTED && (place) == 0) || (MAY_FAULT && (row) >= p->rows))

// How many rows from `row` on continue a line that started before it, up to `most`.
DEVICE u32 continuing(PARAMS p, index_t row, u32 most) {
    const index_t place = PLACE_IN_LINE(row);
    const index_t left = place == 0 ? 0 : SEGMENTED ? p->team.value - place : most;
    return (u32)least(MAY_FAULT ? least(left, excess(p->rows, row)) : left, most);
}

// Puts a carry in front of the first `open` of `count` sums. Where there is one line, that is all of them.
#define PREPEND(carry, sums, count, open) \
    EACH(own, count) if (SEGMENTED || MAY_FAULT ? own < (open) : true) sums[own] = JOIN(carry, sums[own])

DEVICE void conclude(SCOPE, Outputs *out, int lane, Totals prefix) {
    Given given;
    Inputs unread;
    finish(IN_SCOPE, 0, prefix, &given);
    element(IN_SCOPE, out, &unread, lane, &given);
}

// Memory would idle while a group waits for its carries, so it fetches the tile that is as far ahead as `slots` groups of
// 64 KiB read. Twice as far is evicted before it is used.
DEVICE void prefetch_ahead(SCOPE, index_t start) {
    const index_t ahead = start + p->slots.value * (65536 / (RUN_BYTES > 0 ? RUN_BYTES : 1));
    if (!SEGMENTED && ahead < excess(p->count, TILE)) prefetch_runs(IN_SCOPE, within(p, origin(p), ahead), TILE);
}

// Stores the vector at `position`, or as much of it as there is.
DEVICE void store_results(SCOPE, Outputs *out, index_t position, bool is_whole) {
    if (is_whole) store_vector(IN_SCOPE, out, position);
    else EACH(lane, WIDTH) if (position + lane < p->count) store_lane(IN_SCOPE, out, lane, position + lane);
}
