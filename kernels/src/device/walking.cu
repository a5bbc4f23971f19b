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
    if (position - divide(position, line) * line.value + WIDTH <= line.value) {
        load_vector(IN_SCOPE, in, &at, BROKEN);
    } else EACH(lane, WIDTH) {
        const At own = within(p, row, position + lane);
        load_lane(IN_SCOPE, in, lane, &own, BROKEN);
    }
#endif
}

DEVICE void map_one(SCOPE, At at, const Given *given) {
    Inputs in;
    Outputs out;
    load_lane(IN_SCOPE, &in, 0, &at, ANY_ROUTE);
    element(IN_SCOPE, &out, &in, 0, given);
    store_lane(IN_SCOPE, &out, 0, at.of[INPUTS]);
}

#if STAGES == 0
// The elements of a row before its first vector, which is aligned in the outputs.
DEVICE index_t head_of(At row) {
    return SKEWED ? (0 - row.of[INPUTS]) % WIDTH : 0;
}

// Each row has `vectors` vectors, and `edges` elements before and after them. This maps one of those.
DEVICE void map_edge(SCOPE, index_t number) {
    const index_t row = LEAD == 0 ? 0 : divide(number, p->edges), edge = number - row * p->edges.value;
    const At start = start_of(p, row);
    map_one(IN_SCOPE, within(p, start, edge < head_of(start) ? edge : edge + p->vectors * WIDTH), 0);
}
#else
DEVICE Totals lift(SCOPE, int stage, const Inputs *in, int lane, const Given *given) {
    Totals own = {0};
    IN_STAGE(stage, lift, (IN_SCOPE, &own, in, lane, given));
    return own;
}

DEVICE Totals lift_one(SCOPE, int stage, At at, const Given *given) {
    Inputs in;
    load_lane(IN_SCOPE, &in, 0, &at, ANY_ROUTE);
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

// Pairs off the first `count` of `run`, `levels` times over. `present` tells, of the number that one of
// them had at first, whether it has a value. Those that do come before those that do not.
#define FOLD_PAIRS(stage, run, count, levels, present)                                          \
    EACH(level, levels) EACH(k, (count) / 2) if (k < (count) / 2 >> level) {                    \
        const Totals left = run[2 * k], right = run[2 * k + 1];                                 \
        run[k] = left;                                                                          \
        if (present((2 * k + 1) << level)) run[k] = combine(IN_SCOPE, stage, left, right);      \
    }
#endif
