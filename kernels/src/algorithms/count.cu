// Counts elements into bins, or adds up their weights, which are integers.
//
// A group adds in local memory, and adds that to the result once, at its end. If it only counts, and all the bins fit, it is
// PRIVATISED: it keeps `team` copies of each bin side by side, one for each bank if they fit, and each lane of a warp uses its
// own. So no two collide, even if every element falls in one bin. Otherwise local memory is a direct-mapped cache, in which the
// first bin to ask for a slot keeps it. Any bin that is common is likely to get one, and the rest go straight to the result.
//
// There are `count` elements, in `vectors` whole vectors and some more, and `length` bins. A group takes under 2^32. One with
// a cache takes `rounds` neighbouring vectors, which tend to have bins in common.

#define SLOTS (CELLS / 3)

// A device need have no atomics of 64 bits, and in local memory they are slow.
#define ADD_BY_HALVES(low, high, amount)                                                          \
    {                                                                                             \
        const u32 more = (u32)(amount), carry = atomic_add_u32(low, more) > ~more;                \
        if ((u32)((amount) >> 32) + carry != 0) atomic_add_u32(high, (u32)((amount) >> 32) + carry); \
    }

DEVICE void add_to_bin(SCOPE, u32 bin, u64 amount) {
    if (amount == 0) return;
#ifdef NVIDIA
    atomic_add_u64((GLOBAL u64 *)output0 + bin, amount);
#else
    GLOBAL u32 *halves = (GLOBAL u32 *)output0 + 2 * (u64)bin;
    ADD_BY_HALVES(halves, halves + 1, amount);
#endif
}

// The cache has each slot's bin plus one, then the low halves of their sums, and then the high halves.
DEVICE void add(SCOPE, IN_LOCAL u32 *cells, u32 bin, u64 amount) {
    if (bin >= p->length || amount == 0) return;
#if PRIVATISED
    const u32 copies = (u32)p->team.value;
    atomic_add_u32(cells + (bin * copies + (THREAD_ID & (copies - 1))), 1u);
#else
    IN_LOCAL u32 *slot = cells + bin % SLOTS;
    const u32 owner = compare_swap_u32(slot, 0u, bin + 1);
    if (owner != 0 && owner != bin + 1) add_to_bin(IN_SCOPE, bin, amount);
    else ADD_BY_HALVES(slot + SLOTS, slot + 2 * SLOTS, amount);
#endif
}

DEVICE void tally(SCOPE, IN_LOCAL u32 *cells, const Inputs *in, int lane) {
    Outputs out;
    element(IN_SCOPE, &out, in, lane, 0);
#define ADD(bin, amount) add(IN_SCOPE, cells, bin, (u64)(amount));
    EACH_TERM(ADD, out.m0.lane[lane])
}

KERNEL count(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL u32 cells[CELLS];
    const u32 copies = (u32)p->team.value, bins = (u32)p->length;
    for (u32 cell = THREAD_ID; cell < (PRIVATISED ? bins * copies : CELLS); cell += GROUP_SIZE) cells[cell] = 0;
    GROUP_BARRIER();
    const index_t first = (index_t)GROUP_ID * (PRIVATISED ? GROUP_SIZE : p->rounds);
    const index_t step = PRIVATISED ? (index_t)GROUP_COUNT * GROUP_SIZE : GROUP_SIZE;
    const index_t end = PRIVATISED ? p->count : least(p->count, (first + p->rounds) * WIDTH);
    index_t vector = first + THREAD_ID;
    _Pragma("unroll 1") for (; vector + (UNROLL - 1) * step < end / WIDTH; vector += UNROLL * step) {
        Inputs in[UNROLL];
        EACH(k, UNROLL) fetch(IN_SCOPE, &in[k], origin(p), (vector + k * step) * WIDTH);
        EACH(k, UNROLL) EACH(lane, WIDTH) tally(IN_SCOPE, cells, &in[k], lane);
    }
    // What is left is a few vectors at most, and the last may be short.
    _Pragma("unroll 1") for (; vector * WIDTH < end; vector += step) {
        _Pragma("unroll 1") for (index_t position = vector * WIDTH; position < least(end, (vector + 1) * WIDTH); position++) {
            const At at = within(p, origin(p), position);
            Inputs in;
            load_lane(IN_SCOPE, &in, 0, &at, ANY_ROUTE);
            tally(IN_SCOPE, cells, &in, 0);
        }
    }
    GROUP_BARRIER();
#if PRIVATISED
    for (u32 bin = THREAD_ID; bin < bins; bin += GROUP_SIZE) {
        u32 total = 0;
        for (u32 k = 0; k < copies; k++) total += cells[bin * copies + ((bin + k) & (copies - 1))];
        add_to_bin(IN_SCOPE, bin, total);
    }
#else
    for (u32 slot = THREAD_ID; slot < SLOTS; slot += GROUP_SIZE)
        add_to_bin(IN_SCOPE, cells[slot] - 1, (u64)cells[slot + 2 * SLOTS] << 32 | cells[slot + SLOTS]);
#endif
    END_KERNEL();
}
