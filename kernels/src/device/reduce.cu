// Reduces a whole array with an operator that need only be associative.
//
// Every combination joins two neighbouring runs of elements, left before right, so order is kept and
// no neutral element is needed. Each warp owns one stretch of the array and takes it in rounds. In a
// round, each thread folds SPAN adjacent elements as a tree in its registers, and shuffles fold the
// warp's. The warps of a group then fold through local memory. With one group, that is the result;
// with more, each leaves a partial result, and the host launches this kernel again over those.

#define SPAN (WIDTH * UNROLL)

#ifdef SUBGROUPS
#define WARP_STRIDE get_max_sub_group_size()
#define WARP_ID get_sub_group_id()
#define WARP_COUNT get_num_sub_groups()
#define LANE_ID get_sub_group_local_id()
#define LANE_COUNT get_sub_group_size()
#define MAX_WARPS MAX_GROUP
#else
#define WARP_STRIDE WARP_SIZE
#define WARP_ID (THREAD_ID / WARP_SIZE)
#define WARP_COUNT (GROUP_SIZE / WARP_SIZE)
#define LANE_ID (THREAD_ID % WARP_SIZE)
#define LANE_COUNT WARP_SIZE
#define MAX_WARPS (MAX_GROUP / WARP_SIZE)
#endif

DEVICE void load_at(SCOPE, Inputs *in, index_t at, int lanes) {
    const index_t row = RANK == 1 ? 0 : divide(at, p->extent[RANK - 1]);
    const Row start = locate(p, row);
    load(IN_SCOPE, in, &start, at - start.output, lanes);
}

DEVICE Results fold_span(SCOPE, index_t at) {
    Inputs in[UNROLL];
    Results run[SPAN];
    EACH(k, UNROLL) load_at(IN_SCOPE, &in[k], at + k * WIDTH, WIDTH);
    EACH(k, SPAN) run[k] = element(IN_SCOPE, &in[k / WIDTH], k % WIDTH);
    EACH(level, LOG2_SPAN) EACH(k, SPAN / 2) {
        if (k < SPAN / 2 >> level) run[k] = combine(IN_SCOPE, run[2 * k], run[2 * k + 1]);
    }
    return run[0];
}

// The last elements of the array, of which there are fewer than SPAN.
DEVICE Results fold_tail(SCOPE, index_t first) {
    Results total = {0};
    _Pragma("unroll 1") for (index_t at = first; at < p->count; at++) {
        Inputs in;
        load_at(IN_SCOPE, &in, at, 1);
        const Results next = element(IN_SCOPE, &in, 0);
        if (at == first) total = next;
        else total = combine(IN_SCOPE, total, next);
    }
    return total;
}

DEVICE Results shuffle_down(Results own, u32 by) {
    union {
        u32 word[(sizeof(Results) + 3) / 4];
        Results results;
    } parts = {{0}};
    parts.results = own;
    EACH(k, sizeof(parts.word) / 4) parts.word[k] = shuffle_down_word(parts.word[k], by);
    return parts.results;
}

KERNEL reduce(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL Results of_warp[MAX_WARPS];
    const u32 warp = WARP_ID, lane = LANE_ID, lanes = LANE_COUNT;
    const index_t per_warp = p->rounds * SPAN * WARP_STRIDE;
    const index_t warp_start = (index_t)GROUP_ID * GROUP_SIZE * p->rounds * SPAN + warp * per_warp;

    // Only lane 0's total counts. Threads past the end still take part in the shuffles.
    Results total = {0};
    _Pragma("unroll 1") for (index_t turn = 0; turn < p->rounds; turn++) {
        const index_t at = warp_start + (turn * lanes + lane) * SPAN;
        Results own = {0};
        if (at + SPAN <= p->count) own = fold_span(IN_SCOPE, at);
        else if (SPAN > 1) own = fold_tail(IN_SCOPE, at);
        for (u32 by = 1; by < lanes; by *= 2) {
            const Results right = shuffle_down(own, by);
            if (lane + by < lanes && at + by * SPAN < p->count) own = combine(IN_SCOPE, own, right);
        }
        if (turn == 0) total = own;
        else if (lane == 0 && at < p->count) total = combine(IN_SCOPE, total, own);
    }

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
