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
// With several STAGES, or a result for each element, the layers share each stage's total and go down the
// columns again, as in `rows.cu`. RESIDENT columns are one round long, and stay in registers. The first
// IN_BOUNDS rows of each layer then need no bounds test. A NARROW group has only one layer, so its threads share nothing.
//
// There are `count` vectors, `slots` to a line of the last axis, where in ONE_PASS the last may overlap the one before.
// A group has `depth` layers of `team` threads, and a layer takes `vectors` rows in `rounds` rounds. There
// are `across` groups in each of `parts`.

#define INTERLEAVED (ONE_PASS && COMMUTES(0) && !TILED)
#define DEPTH (NARROW ? 1 : p->depth)
#define SPACING (INTERLEAVED ? p->depth : 1)
#define PER_LAYER (INTERLEAVED ? 1 : p->vectors)

// A thread's work.
typedef struct {
    At top;
    index_t first, end; // its rows
    u32 layer;
    u32 overlap; // the lanes of its vector that belong to the one before
    bool active;
#if TILED
    IN_LOCAL const Tiles *tiles;
    At corner;
#endif
} Column;

// Past the last row, a thread repeats the first of the round.
#define PRESENT(k) (whole || (k) < IN_BOUNDS || start + (k) * SPACING < column->end)
#define ROW(k) moved(p, column->top, 0, LEAD, PRESENT(k) ? start + (k) * SPACING : start)

DEVICE void fetch_round(SCOPE, Inputs *in, const Column *column, index_t start, bool whole) {
    EACH(k, UNROLL) {
        const At at = ROW(k);
        load_vector(IN_SCOPE, &in[k], &at, DIRECT);
#if TILED
        unstage(column->tiles, &in[k], &column->corner, &at);
#endif
    }
}

DEVICE void fold_round(SCOPE, int stage, const Given *given, Inputs *in, const Column *column, index_t start,
                       bool whole, Totals *own) {
    Fault attempt = attempt_after(fault);
    if (!RESIDENT) fetch_round(IN_SCOPE, in, column, start, whole);
    EACH(lane, WIDTH) {
        Totals run[UNROLL];
        EACH(k, UNROLL) run[k] = lift(BUFFER_ARGUMENTS p, &attempt, stage, &in[k], lane, &given[lane]);
        FOLD_PAIRS(stage, run, UNROLL, LOG2_UNROLL, PRESENT);
        own[lane] = run[0];
    }
    if (MAY_FAULT && attempt.failed) {
        // The operator may have failed on what a failed element left, and must not take the blame.
        Fault found = {false, true, ~0u, 0, 0};
        _Pragma("unroll 1") for (u32 k = 0; k < UNROLL; k++) EACH(lane, WIDTH) {
            At at = ROW(k);
            advance(p, &at, RANK - 1, lane);
            lift_one(BUFFER_ARGUMENTS p, &found, stage, at, &given[lane]);
        }
        if (found.failed) *fault = found;
        REPORT(fault);
    }
}

// The totals of the group's part of the columns, in its first layer.
DEVICE void fold_part(SCOPE, int stage, const Given *given, Inputs *in, const Column *column, Totals *total,
                      IN_LOCAL Totals (*of_thread)[MAX_GROUP]) {
    _Pragma("unroll 1") for (index_t turn = 0; column->active && (RESIDENT || turn < p->rounds); turn++) {
        const index_t start = column->first + turn * UNROLL * SPACING;
        Totals own[WIDTH];
        if (start >= column->end) break;
        if (!RESIDENT && !HEAVY && start + (UNROLL - 1) * SPACING < column->end)
            fold_round(IN_SCOPE, stage, given, in, column, start, true, own);
        else
            fold_round(IN_SCOPE, stage, given, in, column, start, false, own);
        EACH(lane, WIDTH) {
            if (turn == 0) total[lane] = own[lane];
            else total[lane] = combine(IN_SCOPE, stage, total[lane], own[lane]);
        }
        // Resident columns take one round. With `turn < 1` as the condition, NVIDIA's OpenCL compiler would keep a real
        // loop, and so keep the inputs in registers beside the values computed from them.
        if (RESIDENT) break;
    }
    for (u32 by = 1; by < DEPTH; by *= 2) {
        const u32 place = column->layer & (2 * by - 1), below = THREAD_ID + by * p->team.value;
        if (place == by) EACH(lane, WIDTH) of_thread[lane][THREAD_ID] = total[lane];
        GROUP_BARRIER();
        const bool has_below = column->layer + by < p->depth && (RESIDENT || column->first + by * PER_LAYER < p->rows);
        if (column->active && place == 0 && has_below)
            EACH(lane, WIDTH) total[lane] = combine(IN_SCOPE, stage, total[lane], of_thread[lane][below]);
    }
}

DEVICE void map_vector(SCOPE, const Given *given, const Inputs *in, const Column *column, index_t to) {
    Outputs out;
    const bool as_vector = OUTPUTS_ALIGNED && column->overlap == 0;
    EACH(lane, WIDTH) if (lane >= column->overlap) {
        element(IN_SCOPE, &out, in, lane, &given[lane]);
        if (!as_vector) store_lane(IN_SCOPE, &out, lane, to + lane * p->stride[STRIDE_SETS - 1][RANK - 1]);
    }
    if (as_vector) store_vector(IN_SCOPE, &out, to);
}

DEVICE void run_stage(SCOPE, int stage, Given *given, Inputs *in, const Column *column,
                      IN_LOCAL Totals (*of_thread)[MAX_GROUP]) {
    Totals total[WIDTH] = {0};
    fold_part(IN_SCOPE, stage, given, in, column, total, of_thread);
#if !NARROW
    if (column->layer == 0) EACH(lane, WIDTH) of_thread[lane][THREAD_ID] = total[lane];
    GROUP_BARRIER();
    const u32 leader = THREAD_ID - column->layer * p->team.value;
    if (column->active) EACH(lane, WIDTH) total[lane] = of_thread[lane][leader];
#endif
    if (column->active) EACH(lane, WIDTH) finish(IN_SCOPE, stage, total[lane], &given[lane]);
}

// A row with one result is mapped once, by the first layer.
DEVICE void map_part(SCOPE, const Given *given, Inputs *in, const Column *column) {
    const index_t end = PER_ROW ? 1 : least(column->end, column->first + p->vectors);
    _Pragma("unroll 1") for (index_t start = column->first; start < end; start += UNROLL) {
        const bool whole = false;
        if (!RESIDENT) fetch_round(IN_SCOPE, in, column, start, whole);
        EACH(k, PER_ROW ? 1 : UNROLL) if (k < IN_BOUNDS || start + k < end)
            map_vector(IN_SCOPE, given, &in[k], column, ROW(k).of[INPUTS]);
        if (RESIDENT) break;
    }
}

KERNEL columns(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL Totals of_thread[WIDTH][MAX_GROUP];
    const u32 team = p->team.value, layer = NARROW ? 0 : divide(THREAD_ID, p->team);
    const index_t piece = piece_of(p, GROUP_ID), part = NARROW ? 0 : divide(piece, p->across);
    const index_t part_start = part * p->depth * p->vectors;
    const index_t vector = (piece - part * p->across.value) * team + (THREAD_ID - layer * team);
    const index_t line = divide(vector, p->slots), wanted = (vector - line * p->slots.value) * WIDTH;
    const u32 overlap = ONE_PASS ? excess(wanted, p->extent[RANK - 1].value - WIDTH) : 0;
    const index_t position = line * p->extent[RANK - 1].value + wanted - overlap;
#if RESIDENT
    // The last layers have one row fewer.
    const index_t fewer = p->vectors - 1, full = p->rows - DEPTH * fewer;
    const index_t first = layer * fewer + least(layer, full), end = first + fewer + (layer < full);
#else
    const index_t first = part_start + layer * PER_LAYER, end = TILED ? least(p->rows, first + PER_LAYER) : p->rows;
#endif
    const bool active = vector < p->count && layer < DEPTH && first < p->rows;
    Column column = {within(p, origin(p), position), first, end, layer, overlap, active};
    Inputs in[UNROLL];
    Given given[WIDTH];
#if TILED
    LOCAL Tiles tiles;
    column.tiles = &tiles;
    column.corner = start_of(p, part_start);
    stage(IN_SCOPE, &tiles, &column.corner, least(p->depth * p->vectors, p->rows - part_start) * p->length);
    GROUP_BARRIER();
#endif

#if ONE_PASS
    Totals total[WIDTH] = {0};
    if (active) EACH(k, UNROLL) load_vector(IN_SCOPE, &in[k], &column.top, KEPT);
    fold_part(IN_SCOPE, 0, given, in, &column, total, of_thread);
    if (active && layer == 0 && p->concludes) {
        load_vector(IN_SCOPE, in, &column.top, DIRECT);
        EACH(lane, WIDTH) finish(IN_SCOPE, 0, total[lane], &given[lane]);
        map_vector(IN_SCOPE, given, in, &column, column.top.of[INPUTS]);
    } else if (active && layer == 0) {
        GLOBAL Totals *own = (GLOBAL Totals *)partials + (part * p->length + position);
        EACH(lane, WIDTH) if (lane >= overlap) own[lane] = total[lane];
    }
#else
#define RUN(stage) run_stage(IN_SCOPE, stage, given, in, &column, of_thread)
    if (RESIDENT && active) fetch_round(IN_SCOPE, in, &column, first, false);
    EACH_STAGE(RUN);
    if (active) map_part(IN_SCOPE, given, in, &column);
#endif
    END_KERNEL();
}
