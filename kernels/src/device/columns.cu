// Reduces across memory: the lead axes are reduced, and the results lie side by side along the others.
//
// Each thread takes one vector of columns, and goes down them in rounds of UNROLL rows, which it loads
// together and folds as a tree. Threads side by side take neighbouring vectors, so loads coalesce and nothing
// is shuffled. Layers of such threads take stretches of the columns one below another, and fold through local
// memory. Where the operator COMMUTES they take rows in turn instead, so that narrow arrays coalesce too.
// Columns too long for one group are cut into parts, which leave partial results for another launch.
//
// There are `count` vectors, `slots` to a line of the last axis, of which the last may overlap the one
// before. A group has `depth` layers of `team` threads. There are `across` groups in each of `parts`.

// Adds one round, whose rows lie `spacing` apart. Past the last row, a thread repeats its first.
DEVICE void fold_round(SCOPE, Totals *own, At top, index_t start, index_t spacing, bool whole) {
#define PRESENT(k) (whole || start + (k) * spacing < p->rows)
#define ROW(k) moved(p, top, 0, LEAD, PRESENT(k) ? start + (k) * spacing : start)
    Inputs in[UNROLL];
    Fault attempt = attempt_after(fault);
    EACH(k, UNROLL) {
        const At at = ROW(k);
        load_vector(IN_SCOPE, &in[k], &at, DIRECT);
    }
    EACH(lane, WIDTH) {
        Totals run[UNROLL];
        EACH(k, UNROLL) run[k] = lift(BUFFER_ARGUMENTS p, &attempt, 0, &in[k], lane, 0);
        FOLD_PAIRS(0, run, UNROLL, LOG2_UNROLL, PRESENT);
        own[lane] = run[0];
    }
    if (MAY_FAULT && attempt.failed) {
        // The operator may have failed on what a failed element left, and must not take the blame.
        Fault found = {false, true, ~0u, 0, 0};
        _Pragma("unroll 1") for (u32 k = 0; k < UNROLL * WIDTH; k++) {
            At at = ROW(k / WIDTH);
            advance(p, &at, RANK - 1, k % WIDTH);
            lift_one(BUFFER_ARGUMENTS p, &found, 0, at, 0);
        }
        if (found.failed) *fault = found;
    }
}

DEVICE void conclude(SCOPE, const Totals *total, At top, u32 overlap) {
    Inputs in;
    Outputs out;
    load_vector(IN_SCOPE, &in, &top, DIRECT);
    EACH(lane, WIDTH) if (OUTPUTS_ALIGNED || lane >= overlap) {
        Given given;
        finish(IN_SCOPE, 0, total[lane], &given);
        element(IN_SCOPE, &out, &in, lane, &given);
        if (!OUTPUTS_ALIGNED) store_lane(IN_SCOPE, &out, lane, top.of[INPUTS] + lane * p->stride[INPUTS][RANK - 1]);
    }
    if (OUTPUTS_ALIGNED) store_vector(IN_SCOPE, &out, top.of[INPUTS]);
}

KERNEL columns(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL Totals of_thread[WIDTH][MAX_GROUP];
    const u32 team = p->team.value, layer = divide(THREAD_ID, p->team);
    const index_t part = divide(GROUP_ID, p->across);
    const index_t vector = (GROUP_ID - part * p->across.value) * team + (THREAD_ID - layer * team);
    const index_t line = divide(vector, p->slots), wanted = (vector - line * p->slots.value) * WIDTH;
    const index_t column = least(wanted, p->extent[RANK - 1].value - WIDTH);
    const index_t position = line * p->extent[RANK - 1].value + column;
    const At top = within(p, origin(p), position);

    const index_t stretch = p->rounds * UNROLL;
    const index_t spacing = COMMUTES(0) ? p->depth : 1, per_layer = COMMUTES(0) ? 1 : stretch;
    const index_t first = part * p->depth * stretch + layer * per_layer;
    const bool active = vector < p->count && layer < p->depth;
    Totals total[WIDTH] = {0};
    _Pragma("unroll 1") for (index_t turn = 0; active && turn < p->rounds; turn++) {
        const index_t start = first + turn * UNROLL * spacing;
        Totals own[WIDTH];
        if (start + (UNROLL - 1) * spacing < p->rows) fold_round(IN_SCOPE, own, top, start, spacing, true);
        else if (start < p->rows) fold_round(IN_SCOPE, own, top, start, spacing, false);
        else break;
        EACH(lane, WIDTH) {
            if (turn == 0) total[lane] = own[lane];
            else total[lane] = combine(IN_SCOPE, 0, total[lane], own[lane]);
        }
    }

    for (u32 by = 1; by < p->depth; by *= 2) {
        if ((layer & (2 * by - 1)) == by) EACH(lane, WIDTH) of_thread[lane][THREAD_ID] = total[lane];
        GROUP_BARRIER();
        if (active && (layer & (2 * by - 1)) == 0 && layer + by < p->depth && first + by * per_layer < p->rows)
            EACH(lane, WIDTH) total[lane] = combine(IN_SCOPE, 0, total[lane], of_thread[lane][THREAD_ID + by * team]);
    }

    if (active && layer == 0) {
        const u32 overlap = wanted - column;
        if (p->concludes) conclude(IN_SCOPE, total, top, overlap);
        else EACH(lane, WIDTH) if (lane >= overlap) ((GLOBAL Totals *)partials)[part * p->length + position + lane] = total[lane];
    }
    END_KERNEL();
}
