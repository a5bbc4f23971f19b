// What the algorithms share: the way from a position to an element, and the steps of a reduction.

DEVICE At origin(PARAMS p) {
    At at;
    EACH(k, INPUTS + 1) at.of[k] = p->offset[k];
    return at;
}

// Moves on by a row-major position over the axes `first..end`.
DEVICE At moved(PARAMS p, At at, int first, int end, index_t position) {
    EACH(back, RANK) if (back < end - first) {
        const int axis = end - 1 - back;
        const index_t outer = axis == first ? 0 : divide(position, p->extent[axis]);
        advance(p, &at, axis, position - outer * p->extent[axis].value);
        position = outer;
    }
    return at;
}

DEVICE At start_of(PARAMS p, index_t row) {
    return moved(p, origin(p), 0, LEAD, row);
}

DEVICE At within(PARAMS p, At row, index_t position) {
    return moved(p, row, LEAD, RANK, position);
}

// Loads the vector at `position` in a row.
DEVICE void fetch(SCOPE, Inputs *in, At row, index_t position) {
    const At at = within(p, row, position);
    load_vector(IN_SCOPE, in, &at, DIRECT);
#if ANY_BROKEN
    const Divisor line = p->extent[RANK - 1];
    const index_t left = line.value - (position - divide(position, line) * line.value);
    // Where lines are short, some thread of every warp runs over an end, so a choice would only add work.
    if (!SHORT_LINES && left >= WIDTH && line.value >= 16 * WIDTH) {
        load_vector(IN_SCOPE, in, &at, BROKEN);
        return;
    }
    // Where the vector would start if it were all in the next line.
    At next = within(p, row, position + left);
    advance(p, &next, RANK - 1, 0 - left);
    EACH(lane, WIDTH) {
        At own = SHORT_LINES ? within(p, row, position + lane) : at;
        if (!SHORT_LINES) {
            EACH(k, INPUTS) own.of[k] = lane < left ? at.of[k] : next.of[k];
            advance(p, &own, RANK - 1, lane);
        }
        load_lane(IN_SCOPE, in, lane, &own, BROKEN);
    }
#endif
}

// The elements of a row before its first vector, which is aligned in the outputs.
DEVICE index_t head_of(At row) {
    return SKEWED ? (0 - row.of[INPUTS]) % WIDTH : 0;
}

// Each row has `vectors` vectors, and `edges` elements before and after them. This is where one of those is.
DEVICE index_t position_of_edge(PARAMS p, At row, index_t edge) {
    return edge < head_of(row) ? edge : edge + p->vectors * WIDTH;
}

#if STAGES > 0
DEVICE Totals lift(SCOPE, int stage, Inputs *in, int lane, const Given *given) {
    Totals own = {0};
    IN_STAGE(stage, lift, (IN_SCOPE, &own, in, lane, given));
    return own;
}

// Computes what the stages before `stage` carry, for an element that was not kept in registers.
DEVICE void catch_up(SCOPE, int stage, Inputs *in, const Given *given) {
    EACH(earlier, STAGES) if (CARRIES && earlier < stage) lift(IN_SCOPE, earlier, in, 0, given);
}

DEVICE Totals lift_one(SCOPE, int stage, At at, const Given *given) {
    Inputs in;
    load_lane(IN_SCOPE, &in, 0, &at, ANY_ROUTE);
    catch_up(IN_SCOPE, stage, &in, given);
    return lift(IN_SCOPE, stage, &in, 0, given);
}

DEVICE Totals combine(SCOPE, int stage, Totals left, Totals right) {
    Totals both = {0};
    IN_STAGE(stage, combine, (IN_SCOPE, &both, left, right));
    return both;
}

DEVICE void finish(SCOPE, int stage, Totals total, Given *given) {
    IN_STAGE(stage, finish, (IN_SCOPE, given, total));
}

// Whether a reduction goes over its input once, and keeps only its totals.
#define ONE_PASS (STAGES == 1 && PER_ROW)

// Pairs off the first `count` of `run`, `levels` times over. `present` tells, of the number that one of
// them had at first, whether it has a value. Those that do come before those that do not.
#define FOLD_PAIRS(stage, run, count, levels, present)                                          \
    EACH(level, levels) EACH(k, ((count) + 1) / 2) if (2 * k << level < (count)) {              \
        const bool is_paired = (2 * k + 1) << level < (count);                                  \
        const Totals left = run[2 * k], right = run[2 * k + is_paired];                         \
        run[k] = left;                                                                          \
        if (is_paired && present((2 * k + 1) << level))                                         \
            run[k] = combine(IN_SCOPE, stage, left, right);                                     \
    }
#endif

// Computes and stores an element whose inputs have been loaded.
DEVICE void map_loaded(SCOPE, Inputs *in, At at, const Given *given) {
    Outputs out;
#if STAGES > 0
    catch_up(IN_SCOPE, STAGES, in, given);
#endif
    element(IN_SCOPE, &out, in, 0, given);
    store_lane(IN_SCOPE, &out, 0, at.of[INPUTS]);
}

DEVICE void map_one(SCOPE, At at, const Given *given) {
    Inputs in;
    load_lane(IN_SCOPE, &in, 0, &at, ANY_ROUTE);
    map_loaded(IN_SCOPE, &in, at, given);
}
