// Reduces a whole array with an operator that need only be associative.
//
// Each warp owns one stretch of the array and takes it in rounds. In a round it loads UNROLL rows of
// one vector to a thread, fully coalesced; each thread folds its vectors as trees in registers, and
// shuffles fold the warp's. The warps of a group then fold through local memory. With one group, that
// is the result; with more, each leaves a partial result, and this kernel is launched again over those.
//
// Every combination joins two neighbouring runs of elements, left before right, so order is kept and no
// neutral element is needed. Only where the operator COMMUTES does each thread keep a total of its own
// through the rounds, which leaves all the shuffles to the end.

#define SPAN (WIDTH * UNROLL)

#ifdef SUBGROUPS
#define WARP_STRIDE get_max_sub_group_size()
#define WARP_ID get_sub_group_id()
#define WARP_COUNT get_num_sub_groups()
#define LANE_ID get_sub_group_local_id()
#define LANES get_sub_group_size()
#define MAX_WARPS MAX_GROUP
#else
#define WARP_STRIDE WARP_SIZE
#define WARP_ID (THREAD_ID / WARP_SIZE)
#define WARP_COUNT (GROUP_SIZE / WARP_SIZE)
#define LANE_ID (THREAD_ID % WARP_SIZE)
#define LANES WARP_SIZE
#define MAX_WARPS (MAX_GROUP / WARP_SIZE)
#endif

// Trading rows needs a known warp size, and shuffles inside a branch, which PoCL cannot compile. Other
// platforms keep order by giving each thread adjacent vectors, and leave coalescing to the cache.
#ifdef NVIDIA
#define TRADES_ROWS (!COMMUTES)
#else
#define TRADES_ROWS 0
#endif
#define INTERLEAVED (COMMUTES || TRADES_ROWS)

// The elements from one vector of a thread to its next, and to the same vector of the next thread.
#define SPACING (INTERLEAVED ? LANES * WIDTH : WIDTH)
#define PER_LANE (INTERLEAVED ? WIDTH : SPAN)

// Pairs off the first `count` of `run`, `levels` times over.
#define FOLD_PAIRS(run, count, levels)                                                             \
    EACH(level, levels) EACH(k, (count) / 2)                                                       \
        if (k < (count) / 2 >> level) run[k] = combine(IN_SCOPE, run[2 * k], run[2 * k + 1])

DEVICE void load_at(SCOPE, Inputs *in, index_t at, int lanes) {
    const index_t row = RANK == 1 ? 0 : divide(at, p->extent[RANK - 1]);
    const Row start = locate(p, row);
    load(IN_SCOPE, in, &start, at - start.output, lanes);
}

DEVICE Results element_at(SCOPE, index_t at) {
    Inputs in;
    load_at(IN_SCOPE, &in, at, 1);
    return element(IN_SCOPE, &in, 0);
}

DEVICE Results read_results(Results own, u32 from_lane) {
    union {
        u32 word[(sizeof(Results) + 3) / 4];
        Results results;
    } parts = {{0}};
    parts.results = own;
    EACH(k, sizeof(parts.word) / 4) parts.word[k] = read_lane(parts.word[k], from_lane < LANES ? from_lane : LANE_ID);
    return parts.results;
}

// Folds every `nearest`th lane, across `width` lanes of which the first `holders` have a value.
DEVICE Results fold_lanes(SCOPE, Results own, u32 nearest, u32 width, index_t holders) {
    for (u32 by = nearest; by < width; by *= 2) {
        const Results right = read_results(own, LANE_ID + by);
        if (LANE_ID + by < holders) own = combine(IN_SCOPE, own, right);
    }
    return own;
}

// The lanes that have a vector in the row that starts at element `row`.
DEVICE index_t holders_in(PARAMS p, index_t row) {
    const index_t holders = row < p->count ? (p->count - row + PER_LANE - 1) / PER_LANE : 0;
    return holders < LANES ? holders : LANES;
}

// Folds UNROLL rows across the warp in order, with UNROLL - 1 more shuffles than one row would take.
// At each level two lanes trade halves of their rows, until lane `l` holds a piece of row `l % UNROLL`.
DEVICE Results fold_rows(SCOPE, Results *run) {
    EACH(level, LOG2_UNROLL) EACH(k, UNROLL / 2) if (k < UNROLL / 2 >> level) {
        const bool upper = LANE_ID >> level & 1;
        Results left = run[2 * k], right = run[2 * k + 1], traded = right;
        if (upper) traded = left;
        traded = read_results(traded, LANE_ID ^ 1u << level);
        if (upper) left = traded;
        else right = traded;
        run[k] = combine(IN_SCOPE, left, right);
    }
    return fold_lanes(IN_SCOPE, fold_lanes(IN_SCOPE, run[0], UNROLL, LANES, LANES), 1, UNROLL, UNROLL);
}

DEVICE Results whole_round(SCOPE, index_t start) {
    const index_t at = start + LANE_ID * PER_LANE;
    Inputs in[UNROLL];
    Results run[SPAN];
    Fault attempt = attempt_after(fault);
    EACH(k, UNROLL) load_at(IN_SCOPE, &in[k], at + k * SPACING, WIDTH);
    EACH(k, SPAN) run[k] = element(BUFFER_ARGUMENTS p, &attempt, &in[k / WIDTH], k % WIDTH);
    if (MAY_FAULT && attempt.failed) {
        _Pragma("unroll 1") for (u32 k = 0; k < SPAN; k++) element_at(IN_SCOPE, at + k / WIDTH * SPACING + k % WIDTH);
    }
    FOLD_PAIRS(run, SPAN, LOG2_WIDTH);
    if (TRADES_ROWS) return fold_rows(IN_SCOPE, run);
    FOLD_PAIRS(run, UNROLL, LOG2_UNROLL);
    return run[0];
}

// The same, a row and an element at a time, where the array ends inside the round.
DEVICE Results ragged_round(SCOPE, index_t start) {
    Results total = {0};
    _Pragma("unroll 1") for (u32 k = 0; k < UNROLL; k++) {
        const index_t row = start + k * SPACING, at = row + LANE_ID * PER_LANE;
        Results own = {0};
        _Pragma("unroll 1") for (u32 lane = 0; lane < WIDTH && at + lane < p->count; lane++) {
            const Results next = element_at(IN_SCOPE, at + lane);
            if (lane == 0) own = next;
            else own = combine(IN_SCOPE, own, next);
        }
        if (TRADES_ROWS) own = fold_lanes(IN_SCOPE, own, 1, LANES, holders_in(p, row));
        if (k == 0) total = own;
        else if ((!TRADES_ROWS || LANE_ID == 0) && at < p->count) total = combine(IN_SCOPE, total, own);
    }
    return total;
}

KERNEL reduce(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL Results of_warp[MAX_WARPS];
    const u32 warp = WARP_ID, lane = LANE_ID;
    const index_t per_warp = p->rounds * SPAN * WARP_STRIDE;
    const index_t warp_start = (index_t)GROUP_ID * GROUP_SIZE * p->rounds * SPAN + warp * per_warp;

    // In the end only lane 0's total counts.
    Results total = {0};
    _Pragma("unroll 1") for (index_t turn = 0; turn < p->rounds; turn++) {
        const index_t start = warp_start + turn * LANES * SPAN;
        Results own = {0};
        if (start + LANES * SPAN <= p->count) own = whole_round(IN_SCOPE, start);
        else if (start < p->count) own = ragged_round(IN_SCOPE, start);
        if (!INTERLEAVED) own = fold_lanes(IN_SCOPE, own, 1, LANES, holders_in(p, start));
        if (turn == 0) total = own;
        else if ((COMMUTES || lane == 0) && start + lane * PER_LANE < p->count) total = combine(IN_SCOPE, total, own);
    }
    if (COMMUTES) total = fold_lanes(IN_SCOPE, total, 1, LANES, holders_in(p, warp_start));

    for (u32 by = 1; by < WARP_COUNT; by *= 2) {
        if (lane == 0 && (warp & (2 * by - 1)) == by) of_warp[warp] = total;
        GROUP_BARRIER();
        const bool has_right = warp + by < WARP_COUNT && warp_start + by * per_warp < p->count;
        if (lane == 0 && (warp & (2 * by - 1)) == 0 && has_right) total = combine(IN_SCOPE, total, of_warp[warp + by]);
    }

    if (warp == 0 && lane == 0) {
        if (GROUP_COUNT == 1) finish(IN_SCOPE, total);
        else store_partial(IN_SCOPE, total, GROUP_ID);
    }
    END_KERNEL();
}
