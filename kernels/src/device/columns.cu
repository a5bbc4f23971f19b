// Reduces across memory: the lead axes are reduced, and the results lie side by side along the others.
//
// Each thread takes one vector of columns, and goes down them in rounds of UNROLL rows, which it loads
// together and folds as a tree. Threads side by side take neighbouring vectors, so loads coalesce and nothing
// is shuffled. Layers of such threads take stretches of the columns one below another, and fold through local
// memory. Where the operator COMMUTES they take rows in turn instead, so that narrow arrays coalesce too.
// Columns too long for one group are cut into parts, which leave partial results for another launch.
//
// Where order must be kept, the threads of a narrow array would each read a scrap of memory. There the group
// first copies its whole part, which is in one piece, to local memory, and the threads read that.
//
// A layer takes `vectors` rows. There are `count` vectors, `slots` to a line of the last axis, of which the last may overlap the one
// before. A group has `depth` layers of `team` threads. There are `across` groups in each of `parts`.

#define INTERLEAVED (COMMUTES(0) && !TILED)
#define SPACING (INTERLEAVED ? p->depth : 1)

typedef struct {
    At top;
    index_t end; // of the thread's rows
#if TILED
    IN_LOCAL const Tiles *tiles;
    At corner;
#endif
} Column;

// Folds one round. Past the last row, a thread repeats its first.
DEVICE void fold_round(SCOPE, Totals *own, const Column *column, index_t start, bool whole) {
#define PRESENT(k) (whole || start + (k) * SPACING < column->end)
#define ROW(k) moved(p, column->top, 0, LEAD, PRESENT(k) ? start + (k) * SPACING : start)
    Inputs in[UNROLL];
    Fault attempt = attempt_after(fault);
    EACH(k, UNROLL) {
        const At at = ROW(k);
        load_vector(IN_SCOPE, &in[k], &at, DIRECT);
#if TILED
        unstage(column->tiles, &in[k], &column->corner, &at);
#endif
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
        REPORT(fault);
    }
}

DEVICE void conclude(SCOPE, const Totals *total, At top, u32 overlap) {
    Inputs in;
    Outputs out;
    const bool as_vector = OUTPUTS_ALIGNED && overlap == 0;
    load_vector(IN_SCOPE, &in, &top, DIRECT);
    EACH(lane, WIDTH) if (lane >= overlap) {
        Given given;
        finish(IN_SCOPE, 0, total[lane], &given);
        element(IN_SCOPE, &out, &in, lane, &given);
        if (!as_vector) store_lane(IN_SCOPE, &out, lane, top.of[INPUTS] + lane * p->stride[INPUTS][RANK - 1]);
    }
    if (as_vector) store_vector(IN_SCOPE, &out, top.of[INPUTS]);
}

KERNEL columns(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL Totals of_thread[WIDTH][MAX_GROUP];
    const u32 team = p->team.value, layer = divide(THREAD_ID, p->team);
    const index_t part = divide(GROUP_ID, p->across);
    const index_t vector = (GROUP_ID - part * p->across.value) * team + (THREAD_ID - layer * team);
    const index_t line = divide(vector, p->slots), wanted = (vector - line * p->slots.value) * WIDTH;
    const index_t overlap = wanted - least(wanted, p->extent[RANK - 1].value - WIDTH);
    const index_t position = line * p->extent[RANK - 1].value + wanted - overlap;
    const index_t part_start = part * p->depth * p->vectors, per_layer = INTERLEAVED ? 1 : p->vectors;
    const index_t first = part_start + layer * per_layer;
    Column column = {within(p, origin(p), position), TILED ? least(p->rows, first + per_layer) : p->rows};
#if TILED
    LOCAL Tiles tiles;
    column.tiles = &tiles;
    column.corner = start_of(p, part_start);
    stage(IN_SCOPE, &tiles, &column.corner, least(p->depth * p->vectors, p->rows - part_start) * p->length);
    GROUP_BARRIER();
#endif

    const bool active = vector < p->count && layer < p->depth;
    Totals total[WIDTH] = {0};
    _Pragma("unroll 1") for (index_t turn = 0; active && turn < p->rounds; turn++) {
        const index_t start = first + turn * UNROLL * SPACING;
        Totals own[WIDTH];
        if (start + (UNROLL - 1) * SPACING < column.end) fold_round(IN_SCOPE, own, &column, start, true);
        else if (start < column.end) fold_round(IN_SCOPE, own, &column, start, false);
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
        if (p->concludes) conclude(IN_SCOPE, total, column.top, overlap);
        else EACH(lane, WIDTH) if (lane >= overlap) ((GLOBAL Totals *)partials)[part * p->length + position + lane] = total[lane];
    }
    END_KERNEL();
}
