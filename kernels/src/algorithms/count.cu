// Counts elements into bins.
//
// A group counts in local memory, and adds to the result once, at its end. It keeps `team` copies of each bin side by
// side, one for each bank if they fit, and each lane of a warp uses its own: so no two collide, even if every element
// falls in one bin. If not even one copy fits, threads add straight to the result, each run of equal bins at once.
//
// There are `count` elements, in `vectors` whole vectors and some more, and `length` bins. A group takes under 2^32.

// A device need have no atomics of 64 bits.
DEVICE void add_to_bin(SCOPE, u32 bin, u32 more) {
    GLOBAL u32 *halves = (GLOBAL u32 *)output0 + 2 * (u64)bin;
    if (more != 0 && atomic_add_u32(halves, more) > ~more) atomic_add_u32(halves + 1, 1u);
}

typedef struct {
    u32 bin, length;
} Run;

DEVICE void tally(SCOPE, IN_LOCAL u32 *cells, Run *run, const Inputs *in, int lane) {
    Outputs out;
    element(IN_SCOPE, &out, in, lane, 0);
    const u32 bin = out.m0.lane[lane], copies = (u32)p->team.value;
    if (bin >= p->length) return;
#if PRIVATISED
    atomic_add_u32(cells + (bin * copies + (THREAD_ID & (copies - 1))), 1u);
#else
    if (bin != run->bin) {
        add_to_bin(IN_SCOPE, run->bin, run->length);
        run->bin = bin;
        run->length = 0;
    }
    run->length++;
#endif
}

KERNEL count(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL u32 cells[PRIVATISED ? CELLS : 1];
    const u32 copies = (u32)p->team.value, bins = (u32)p->length;
#if PRIVATISED
    for (u32 cell = THREAD_ID; cell < bins * copies; cell += GROUP_SIZE) cells[cell] = 0;
    GROUP_BARRIER();
#endif
    Run run = {0, 0};
    const index_t all = (index_t)GROUP_COUNT * GROUP_SIZE, thread = (index_t)GROUP_ID * GROUP_SIZE + THREAD_ID;
    index_t vector = thread;
    _Pragma("unroll 1") for (; vector + (UNROLL - 1) * all < p->vectors; vector += UNROLL * all) {
        Inputs in[UNROLL];
        EACH(k, UNROLL) fetch(IN_SCOPE, &in[k], origin(p), (vector + k * all) * WIDTH);
        EACH(k, UNROLL) EACH(lane, WIDTH) tally(IN_SCOPE, cells, &run, &in[k], lane);
    }
    // What is left is a few vectors at most, and the last may be short.
    _Pragma("unroll 1") for (; vector * WIDTH < p->count; vector += all) {
        _Pragma("unroll 1") for (index_t position = vector * WIDTH; position < least(p->count, (vector + 1) * WIDTH); position++) {
            const At at = within(p, origin(p), position);
            Inputs in;
            load_lane(IN_SCOPE, &in, 0, &at, ANY_ROUTE);
            tally(IN_SCOPE, cells, &run, &in, 0);
        }
    }
#if PRIVATISED
    GROUP_BARRIER();
    for (u32 bin = THREAD_ID; bin < bins; bin += GROUP_SIZE) {
        u32 total = 0;
        for (u32 k = 0; k < copies; k++) total += cells[bin * copies + ((bin + k) & (copies - 1))];
        add_to_bin(IN_SCOPE, bin, total);
    }
#else
    add_to_bin(IN_SCOPE, run.bin, run.length);
#endif
    END_KERNEL();
}
