// Reduces along memory, with an operator that need only be associative. A whole array is one row.
//
// A team of threads takes a row, or a part of a long one: anything from one thread to a whole group. Each
// of its warps owns one stretch and takes it in rounds. In a round it loads UNROLL lines of one vector to a
// thread, fully coalesced; each thread folds its vectors as trees in registers, and shuffles fold the
// warp's. The warps then fold through local memory. Parts leave partial results for another launch. If the array is one
// row of few parts, on NVIDIA's GPUs, the last group waits for those and folds them itself.
//
// Every combination joins two neighbouring runs of elements, left before right, so order is kept and no
// neutral element is needed. Only where the operator COMMUTES does each thread keep a total of its own
// through the rounds, which leaves all the shuffles to the end.
//
// With several STAGES, or a result for each element, the team shares each stage's total and goes over the
// row again. If the row is RESIDENT, it is loaded once and stays in registers, and so does whatever
// one pass computes and a later one needs. Then the first IN_BOUNDS vectors of each thread need no bounds test, and
// UNROLL need not be a power of two. A warp of very short rows STORES_VIA_LOCAL memory, so that its stores coalesce.
// A group with much arithmetic to do also PREFETCHES the row of the group that is `across` further on.
//
// A row has `vectors` whole vectors and `edges` other elements, in `parts` parts. `count` teams of `team`
// threads, `depth` teams to a group, take `rounds` rounds.

#define SPAN (WIDTH * UNROLL)

#ifdef SUBGROUPS
#define WARP_STRIDE get_max_sub_group_size()
#define WARP_ID get_sub_group_id()
#define WARPS get_num_sub_groups()
#define WARP_LANE get_sub_group_local_id()
#define LANES get_sub_group_size()
#define MAX_WARPS MAX_GROUP
#else
#define WARP_STRIDE LANES
#define WARP_ID (THREAD_ID / WARP_SIZE)
#define WARPS (NARROW ? 1 : (u32)p->team.value / WARP_SIZE)
#define WARP_LANE (THREAD_ID % WARP_SIZE)
#define LANES (NARROW ? (u32)p->team.value : WARP_SIZE)
#define MAX_WARPS (MAX_GROUP / WARP_SIZE)
#endif

// A thread's place in its team. A NARROW team is some of a warp's lanes, and any other is whole warps.
#define LANE (NARROW ? WARP_LANE & (LANES - 1) : WARP_LANE)
#define WARP (LEAD == 0 ? WARP_ID : NARROW ? 0 : WARP_ID - (u32)divide(THREAD_ID, p->team) * WARPS)

// Trading lines needs a known warp size, and shuffles inside a branch, which PoCL cannot compile. Other
// platforms keep order by giving each thread adjacent vectors, and leave coalescing to the cache.
#ifdef NVIDIA
#define TRADES(stage) (!COMMUTES(stage))
#define INTERLEAVED 1
#else
#define TRADES(stage) 0
#define INTERLEAVED (STAGES == 1 && COMMUTES(0))
#endif
#define KEEPS_OWN(stage) (INTERLEAVED && COMMUTES(stage))

// Where the team waits for a total, its lanes share the elements that are in no vector, if order allows.
#define HAS_EDGES (WIDTH > 1 && !IN_BOUNDS && (SKEWED || LEAD == 0 || PER_ROW))
#define SHARES_EDGES(stage) (!ONE_PASS && HAS_EDGES && KEEPS_OWN(stage))

// Which of a round's vectors is a thread's `k`th.
#define VECTOR_OF(k) (INTERLEAVED ? (k) * LANES + LANE : LANE * UNROLL + (k))

typedef union {
    u32 word[(sizeof(Totals) + 3) / 4];
    Totals totals;
} TotalsInWords;

DEVICE Totals read_totals(int stage, Totals own, u32 from_lane) {
    TotalsInWords parts = {{0}};
    parts.totals = own;
#ifdef SUBGROUPS
    if (from_lane >= get_sub_group_size()) from_lane = WARP_LANE;
#endif
    EACH(k, WORDS(parts.word)) parts.word[k] = HAS_WORD(stage, k) ? read_lane(parts.word[k], from_lane) : 0;
    return parts.totals;
}

// Folds every `nearest`th lane, across `width` lanes of which the first `holders` have a value.
DEVICE Totals fold_lanes(SCOPE, int stage, Totals own, u32 nearest, u32 width, u32 holders) {
    for (u32 by = nearest; by < width; by *= 2) {
        const Totals right = read_totals(stage, own, WARP_LANE + by);
        if (LANE + by < holders) own = combine(IN_SCOPE, stage, own, right);
    }
    return own;
}

// Folds UNROLL lines across the warp in order, with UNROLL - 1 more shuffles than one line would take.
// At each level two lanes trade halves of their lines, until lane `l` holds a piece of line `l % UNROLL`.
DEVICE Totals fold_lines(SCOPE, int stage, Totals *run, bool whole, u32 present) {
    EACH(level, LOG2_UNROLL) EACH(k, UNROLL / 2) if (k < UNROLL / 2 >> level) {
        const bool upper = LANE >> level & 1;
        const u32 low_bits = (2u << level) - 1, line = (k << (level + 1)) + (LANE & low_bits);
        Totals left = run[2 * k], right = run[2 * k + 1], traded = right;
        if (upper) traded = left;
        traded = read_totals(stage, traded, WARP_LANE ^ 1u << level);
        if (upper) left = traded;
        else right = traded;
        run[k] = left;
        if (whole || line * LANES + (LANE & ~low_bits) + (1u << level) < present)
            run[k] = combine(IN_SCOPE, stage, left, right);
    }
    const u32 line = LANE % UNROLL, in_line = least(excess(present, line * LANES), LANES);
    const Totals own = fold_lanes(IN_SCOPE, stage, run[0], UNROLL, LANES, whole ? LANES : in_line + line);
    u32 lines = 0;
    EACH(k, UNROLL) lines += whole || k * LANES < present;
    return fold_lanes(IN_SCOPE, stage, own, 1, UNROLL, lines);
}

// Past the end of the row, a thread repeats the last vector.
DEVICE index_t position_of(PARAMS p, At row, index_t start, u32 k, bool whole) {
    return head_of(row) + (whole || k < IN_BOUNDS ? start + VECTOR_OF(k) : least(start + VECTOR_OF(k), p->vectors - 1)) * WIDTH;
}

// How many of the vectors of the round at `start` are in the row.
DEVICE u32 present_at(PARAMS p, index_t start) {
    return least(excess(p->vectors, start), LANES * UNROLL);
}

DEVICE void fetch_round(SCOPE, Inputs *in, At row, index_t start, bool whole) {
    EACH(k, UNROLL) fetch(IN_SCOPE, &in[k], row, position_of(p, row, start, k, whole));
}

DEVICE Totals fold_round(SCOPE, int stage, const Given *given, Inputs *in, At row, index_t start, bool whole) {
    const u32 present = present_at(p, start);
#define ALWAYS(k) true
#define PRESENT(k) (whole || (k) < IN_BOUNDS || VECTOR_OF(k) < present)
    Totals run[SPAN];
#if KEEPS_PACKED
    // Registers are short, so each vector is folded before the next is unpacked.
    EACH(vector, UNROLL) {
        Totals lanes[WIDTH];
        EACH(lane, WIDTH) lanes[lane] = lift(IN_SCOPE, stage, &in[vector], lane, given);
        FOLD_PAIRS(stage, lanes, WIDTH, LOG2_WIDTH, ALWAYS);
        run[vector] = lanes[0];
        keep_packed(&in[vector]);
    }
#else
    Fault attempt = attempt_after(fault);
    if (!RESIDENT) fetch_round(IN_SCOPE, in, row, start, whole);
    EACH(k, SPAN) run[k] = lift(BUFFER_ARGUMENTS p, &attempt, stage, &in[k / WIDTH], k % WIDTH, given);
    if (MAY_FAULT && attempt.failed) {
        _Pragma("unroll 1") for (u32 k = 0; k < SPAN; k++)
            lift_one(IN_SCOPE, stage, within(p, row, position_of(p, row, start, k / WIDTH, whole) + k % WIDTH), given);
        // At once, or another thread's operator could fail on what this element leaves, and take the blame.
        REPORT(fault);
    }
    FOLD_PAIRS(stage, run, SPAN, LOG2_WIDTH, ALWAYS);
#endif
    if (TRADES(stage)) return fold_lines(IN_SCOPE, stage, run, whole, present);
    FOLD_PAIRS(stage, run, UNROLL, LOG2_UNROLL, PRESENT);
    return run[0];
}

// The total of a team's part of the row, in its first thread. Its warp's stretch begins at vector `first`.
DEVICE Totals fold_part(SCOPE, int stage, const Given *given, Inputs *in, At row, index_t first,
                        IN_LOCAL Totals *of_warp) {
    Totals total = {0};
    _Pragma("unroll 1") for (index_t turn = 0; turn < (RESIDENT ? 1 : p->rounds); turn++) {
        const index_t start = first + turn * LANES * UNROLL;
        const u32 present = present_at(p, start);
        Totals own = {0};
        // Resident rows and heavy bodies have only the second path, since they are slow to compile.
        if (!RESIDENT && !HEAVY && present == LANES * UNROLL)
            own = fold_round(IN_SCOPE, stage, given, in, row, start, true);
        else if (RESIDENT || present > 0) own = fold_round(IN_SCOPE, stage, given, in, row, start, false);
        if (!INTERLEAVED) own = fold_lanes(IN_SCOPE, stage, own, 1, LANES, (present + UNROLL - 1) / UNROLL);
        if (turn == 0) total = own;
        else if ((KEEPS_OWN(stage) || LANE == 0) && LANE < present) total = combine(IN_SCOPE, stage, total, own);
    }
    const u32 holders = IN_BOUNDS ? LANES : least(present_at(p, first), LANES);
    if (SHARES_EDGES(stage) && WARP == 0 && LANE < holders) {
        _Pragma("unroll 1") for (u32 edge = LANE; edge < p->edges.value; edge += holders) {
            const At at = within(p, row, position_of_edge(p, row, edge));
            total = combine(IN_SCOPE, stage, total, lift_one(IN_SCOPE, stage, at, given));
        }
    }
    if (KEEPS_OWN(stage)) total = fold_lanes(IN_SCOPE, stage, total, 1, LANES, holders);

    const index_t per_warp = p->rounds * UNROLL * WARP_STRIDE;
    for (u32 by = 1; by < WARPS; by *= 2) {
        if (LANE == 0 && (WARP & (2 * by - 1)) == by) of_warp[WARP_ID] = total;
        GROUP_BARRIER();
        const bool has_right = WARP + by < WARPS && first + by * per_warp < p->vectors;
        if (LANE == 0 && (WARP & (2 * by - 1)) == 0 && has_right)
            total = combine(IN_SCOPE, stage, total, of_warp[WARP_ID + by]);
    }
    return total;
}

// Adds the elements that are in no vector to the total of the vectors.
DEVICE Totals with_edges(SCOPE, int stage, const Given *given, At row, Totals total) {
    _Pragma("unroll 1") for (index_t at = head_of(row); at > 0; at--)
        total = combine(IN_SCOPE, stage, lift_one(IN_SCOPE, stage, within(p, row, at - 1), given), total);
    _Pragma("unroll 1") for (index_t at = head_of(row) + p->vectors * WIDTH; WIDTH > 1 && at < p->length; at++) {
        const Totals next = lift_one(IN_SCOPE, stage, within(p, row, at), given);
        if (at == 0) total = next;
        else total = combine(IN_SCOPE, stage, total, next);
    }
    return total;
}

// Gives every thread of a team the total that its first has.
DEVICE Totals share_total(PARAMS p, int stage, Totals total, IN_LOCAL Totals *of_warp) {
#ifdef NVIDIA
    if (WARPS == 1) return read_totals(stage, total, WARP_LANE - LANE);
#endif
    if (WARP == 0 && LANE == 0) of_warp[WARP_ID] = total;
    GROUP_BARRIER();
    return of_warp[WARP_ID - WARP];
}

DEVICE void map_part(SCOPE, const Given *given, Inputs *in, At row, index_t first) {
    _Pragma("unroll 1") for (index_t turn = 0; turn < (RESIDENT ? 1 : p->rounds); turn++) {
        const index_t start = first + turn * LANES * UNROLL;
        if (!RESIDENT) fetch_round(IN_SCOPE, in, row, start, false);
        EACH(k, UNROLL) if (k < IN_BOUNDS || start + VECTOR_OF(k) < p->vectors) {
            Outputs out;
            EACH(lane, WIDTH) element(IN_SCOPE, &out, &in[k], lane, given);
            store_vector(IN_SCOPE, &out, within(p, row, position_of(p, row, start, k, true)).of[INPUTS]);
        }
    }
    if (SKEWED || LEAD == 0) {
        _Pragma("unroll 1") for (index_t edge = WARP * LANES + LANE; edge < p->edges.value; edge += p->team.value)
            map_one(IN_SCOPE, within(p, row, position_of_edge(p, row, edge)), given);
    }
}

#if STORES_VIA_LOCAL
// Maps the rows of a warp, whose results lie end to end. This team has row number `row`, if there are so many.
DEVICE void map_via_local(SCOPE, const Given *given, Inputs *in, index_t row, IN_LOCAL Outputs *results) {
    const u32 place = divide(WARP_LANE, p->team);
    EACH(k, UNROLL) if (k < IN_BOUNDS || VECTOR_OF(k) < p->vectors) {
        Outputs out;
        EACH(lane, WIDTH) element(IN_SCOPE, &out, &in[k], lane, given);
        results[place * p->vectors + VECTOR_OF(k)] = out;
    }
    WARP_BARRIER();
    const index_t first = (row - place) * p->vectors;
    const u32 count = least(excess(p->count, row - place), divide(WARP_SIZE, p->team)) * p->vectors;
    EACH(k, UNROLL) if (k * WARP_SIZE + WARP_LANE < count) {
        const Outputs out = results[k * WARP_SIZE + WARP_LANE];
        store_vector(IN_SCOPE, &out, p->offset[INPUTS] + (first + k * WARP_SIZE + WARP_LANE) * WIDTH);
    }
}
#endif

DEVICE void run_stage(SCOPE, int stage, Given *given, Inputs *in, At row, index_t first, IN_LOCAL Totals *of_warp) {
    Totals total = fold_part(IN_SCOPE, stage, given, in, row, first, of_warp);
    if (HAS_EDGES && !SHARES_EDGES(stage) && WARP == 0 && LANE == 0) total = with_edges(IN_SCOPE, stage, given, row, total);
    finish(IN_SCOPE, stage, share_total(p, stage, total, of_warp), given);
}

#if defined(NVIDIA) && LEAD == 0 && ONE_PASS
#define GATHERS_PARTS 1

// The total of all the parts, in the first thread of the last group. Each word travels with a bit that says it is there, so
// no fence is needed. `partials` is zeros, and is left so.
DEVICE Totals gather_parts(SCOPE, Totals total, IN_LOCAL Totals *of_warp) {
    TotalsInWords own = {{0}};
    const u32 count = p->count;
    volatile GLOBAL u64 *const slots = (volatile GLOBAL u64 *)partials;
    if (THREAD_ID == 0) {
        own.totals = total;
        EACH(k, WORDS(own.word)) slots[k * count + GROUP_ID] = (u64)1 << 32 | own.word[k];
    }
    if (GROUP_ID + 1 < count) return total;
    // Lanes of one warp cannot wait for each other on older GPUs, and `of_warp` is still being read.
    GROUP_BARRIER();
    if (THREAD_ID < count) {
        u64 seen[WORDS(own.word)], in_each;
        do {
            in_each = ~(u64)0;
            EACH(k, WORDS(own.word)) in_each &= seen[k] = slots[k * count + THREAD_ID];
        } while (!(in_each >> 32));
        EACH(k, WORDS(own.word)) own.word[k] = (u32)seen[k], slots[k * count + THREAD_ID] = 0;
    }
    WARP_BARRIER();
    const u32 warps = (count + WARP_SIZE - 1) / WARP_SIZE;
    total = fold_lanes(IN_SCOPE, 0, own.totals, 1, WARP_SIZE, least(excess(count, WARP * WARP_SIZE), WARP_SIZE));
    if (LANE == 0) of_warp[WARP] = total;
    GROUP_BARRIER();
    return WARP == 0 ? fold_lanes(IN_SCOPE, 0, of_warp[least(LANE, warps - 1)], 1, warps, warps) : total;
}
#endif

KERNEL rows(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL Totals of_warp[MAX_WARPS];
    // A team past the last repeats it, since barriers and shuffles need every thread, and stores nothing.
    const index_t piece = piece_of(p, GROUP_ID);
    const index_t wanted = LEAD == 0 ? piece : piece * p->depth + divide(THREAD_ID, p->team);
    const index_t team = LEAD == 0 ? wanted : least(wanted, p->count - 1);
    const index_t number = LEAD == 0 ? 0 : ONE_PASS ? divide(team, p->parts) : team, part = team - number * p->parts.value;
    const index_t first = IN_BOUNDS ? 0 : (part * p->team.value + WARP * WARP_STRIDE) * p->rounds * UNROLL;
    const bool leads = team == wanted && WARP == 0 && LANE == 0;
    const At row = start_of(p, number);
    Inputs in[UNROLL];
    Given given;

#if ONE_PASS
    Totals total = fold_part(IN_SCOPE, 0, &given, in, row, first, of_warp);
    const bool is_last = part + 1 == p->parts.value;
    if (leads && is_last) total = with_edges(IN_SCOPE, 0, &given, row, total);
    // What the result is combined with is on its way while the parts are gathered.
    Inputs beside;
    if (leads && is_last && p->concludes) load_lane(IN_SCOPE, &beside, 0, &row, ANY_ROUTE);
#ifdef GATHERS_PARTS
    if (p->concludes && p->count > 1) total = gather_parts(IN_SCOPE, total, of_warp);
#endif
    if (leads && !p->concludes) {
        ((GLOBAL Totals *)partials)[team] = total;
    } else if (leads && is_last) {
        finish(IN_SCOPE, 0, total, &given);
        map_loaded(IN_SCOPE, &beside, row, &given);
    }
#else
    // Here the row is in one part, and has at least one vector.
#define RUN(stage) run_stage(IN_SCOPE, stage, &given, in, row, first, of_warp)
    if (RESIDENT) fetch_round(IN_SCOPE, in, row, first, false);
#if PREFETCHES
    // Memory would otherwise idle while the group computes.
    const index_t later = GROUP_ID + p->across.value;
    if (later < GROUP_COUNT) prefetch_runs(IN_SCOPE, start_of(p, piece_of(p, later) * p->depth), p->length);
#endif
    EACH_STAGE(RUN);
    if (PER_ROW && leads) map_one(IN_SCOPE, row, &given);
#if STORES_VIA_LOCAL
    LOCAL Outputs results[MAX_WARPS][UNROLL * WARP_SIZE];
    map_via_local(IN_SCOPE, &given, in, wanted, results[WARP_ID]);
#else
    if (!PER_ROW && team == wanted) map_part(IN_SCOPE, &given, in, row, first);
#endif
#endif
    END_KERNEL();
}
