// Sorts rows that are short enough for a tile to hold `parts` of them, on NVIDIA's GPUs.
//
// The whole tile goes through local memory once for each digit of its keys, least first, and then for each digit of
// their rows' numbers. A key's row follows from where it started, which it carries along.

KERNEL tile_sort(SORT_PARAMETERS) {
    LOCAL Counters counters;
    LOCAL Key moved[TILE];
    LOCAL u16 moved_origins[TILE];
    const u32 length = (u32)params.length, rows = (u32)params.parts;
    const u64 start = (u64)GROUP_ID * rows * length;
    const u32 own = params.count - start < rows * length ? (u32)(params.count - start) : rows * length;
    // Exact, for numbers and lengths under 2^16.
    const u32 reciprocal = length == 1 ? 0 : ~0u / length + 1;
#define ROW_OF(origin) (length == 1 ? (origin) : mul_high_u32(origin, reciprocal))

    Key key[ITEMS];
    u32 origin[ITEMS];
    EACH(k, ITEMS) {
        origin[k] = OWN(k);
        key[k] = origin[k] < own ? keys[start + origin[k]] : LAST_KEY;
    }
    const u32 passes = sizeof(Key) + (rows == 1 ? 0 : rows < 256 ? 1 : 2);
    _Pragma("unroll 1") for (u32 pass = 0; pass < passes; pass++) {
        u32 digit[ITEMS], place[ITEMS];
        clear_counters(&counters);
        EACH(k, ITEMS) {
            digit[k] = pass < sizeof(Key) ? digit_of(key[k], pass) : ROW_OF(origin[k]) >> 8 * (pass - (u32)sizeof(Key)) & 255;
            place[k] = place_in_warp(&counters, digit[k]);
        }
        GROUP_BARRIER();
        settle_places(&counters, count_of_digit(&counters));
        EACH(k, ITEMS) {
            const u32 to = place[k] + counters.counts[WARP][digit[k]];
            moved[to] = key[k];
            if (INDICES || rows > 1) moved_origins[to] = (u16)origin[k];
        }
        GROUP_BARRIER();
        EACH(k, ITEMS) {
            key[k] = moved[OWN(k)];
            if (INDICES || rows > 1) origin[k] = moved_origins[OWN(k)];
        }
    }
    EACH(k, ITEMS) if (OWN(k) < own) {
        if (INDICES) ((GLOBAL u64 *)sorted_indices)[start + OWN(k)] = origin[k] - ROW_OF(origin[k]) * length;
        else sorted[start + OWN(k)] = key[k];
    }
}
