// Counts, for each row and for every pass of a radix sort at once, the keys that have each digit.
//
// A row has `parts` groups. Each keeps COPIES of its counters, to spread the lanes of a warp over the banks.

#define PASSES sizeof(Key)
#define COPIES (32 / PASSES)

KERNEL count_digits(SORT_PARAMETERS) {
    LOCAL u32 cells[PASSES * 256 * COPIES];
    for (u32 cell = THREAD_ID; cell < PASSES * 256 * COPIES; cell += MAX_GROUP) cells[cell] = 0;
    GROUP_BARRIER();
    const u32 parts = (u32)params.parts, row = GROUP_ID / parts, part = GROUP_ID % parts;
    keys += row * params.length;
    _Pragma("unroll 1") for (u64 first = (u64)part * MAX_GROUP * ITEMS; first < params.length; first += (u64)parts * MAX_GROUP * ITEMS) {
        const u32 own = params.length - first < MAX_GROUP * ITEMS ? (u32)(params.length - first) : MAX_GROUP * ITEMS;
        Key key[ITEMS];
        EACH(k, ITEMS) key[k] = k * MAX_GROUP + THREAD_ID < own ? keys[first + k * MAX_GROUP + THREAD_ID] : 0;
        EACH(k, ITEMS) if (k * MAX_GROUP + THREAD_ID < own) {
            const Key rank = rank_of(key[k]);
            EACH(pass, PASSES) atomic_add_u32(cells + ((pass * 256 + (u32)(rank >> 8 * pass & 255)) * COPIES + THREAD_ID % COPIES), 1u);
        }
    }
    GROUP_BARRIER();
    for (u32 counter = THREAD_ID; counter < PASSES * 256; counter += MAX_GROUP) {
        Index total = 0;
        EACH(k, COPIES) total += cells[counter * COPIES + (counter / (32 / COPIES) + k) % COPIES];
        if (total != 0) ADD_INDEX(DIGIT_COUNTS + (u64)row * PASSES * 256 + counter, total);
    }
}
