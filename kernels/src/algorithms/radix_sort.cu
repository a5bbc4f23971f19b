// One pass of a radix sort, which reads and writes each key once, on NVIDIA's GPUs.
//
// A tile puts its keys in order by the pass's digit, in local memory. For each digit, one thread publishes the tile's
// count, and adds up those of the tiles before until it meets one that has published its running total. A row's first
// tile starts those totals from `count_digits`. The keys then go out in runs, one for each digit.
//
// A tile waits only for earlier ones, which have started. A row has `parts` tiles.

// The top two bits of an entry say what it holds. They count on from pass to pass, so that the table needs no clearing.
#define FLAG_SHIFT (8 * sizeof(Index) - 2)
#define VALUE_OF(entry) ((entry) & (((Index)1 << FLAG_SHIFT) - 1))
// The entries that a thread fetches at once, since each fetch takes as long as some ten tiles take to start.
#define WINDOW 4

// The keys of the row before this tile that have the thread's digit, and all that have a lesser one.
DEVICE Index look_back(volatile GLOBAL Index *own, u32 earlier_tiles, u32 stale) {
    Index before = 0;
    for (;;) {
        Index entries[WINDOW];
        EACH(k, WINDOW) entries[k] = k < earlier_tiles ? own[-256 * (k + 1)] : 0;
        u32 taken = 0;
        EACH(k, WINDOW) {
            const u32 flag = (u32)(entries[k] >> FLAG_SHIFT);
            if (taken < k || flag == stale) break;
            before += VALUE_OF(entries[k]);
            if (flag == (stale ^ 2)) return before;
            taken++;
        }
        own -= 256 * taken;
        earlier_tiles -= taken;
    }
}

KERNEL radix_sort(SORT_PARAMETERS) {
    LOCAL Counters counters;
    LOCAL union {
        Key keys[TILE];
        Index indices[INDICES ? TILE : 1];
    } moved;
    LOCAL Index shift_of[256];
    LOCAL u32 ticket;
    const u32 pass = (u32)params.pass;
    if (THREAD_ID == 0) ticket = atomic_add_u32((GLOBAL u32 *)partials + pass, 1u);
    clear_counters(&counters);
    GROUP_BARRIER();
    const u32 tile = ticket, row = tile / (u32)params.parts, part = tile - row * (u32)params.parts;
    const u64 row_start = row * params.length;
    const Index first = (Index)part * TILE;
    const u32 own = params.length - first < TILE ? (u32)(params.length - first) : TILE;

    Key key[ITEMS];
    u32 place[ITEMS];
    GLOBAL const Key *from = keys + (row_start + first + OWN(0));
    if (own == TILE) EACH(k, ITEMS) key[k] = from[32 * k];
    else EACH(k, ITEMS) key[k] = OWN(k) < own ? from[32 * k] : LAST_KEY;
    EACH(k, ITEMS) {
        const u32 digit = digit_of(key[k], pass);
        place[k] = place_in_warp(&counters, digit) << 8 | digit;
    }
    GROUP_BARRIER();

    const u32 count = count_of_digit(&counters), stale = 2 * pass % 4;
    const u64 rows = params.count / params.length;
    volatile GLOBAL Index *entry = DIGIT_COUNTS + (rows * sizeof(Key) + tile) * 256 + THREAD_ID;
    Index before = 0;
    if (part == 0) {
        before = sum_before(&counters, THREAD_ID < 256 ? DIGIT_COUNTS[((u64)row * sizeof(Key) + pass) * 256 + THREAD_ID] : 0);
        GROUP_BARRIER();
    }
    if (THREAD_ID < 256) *entry = (Index)(part == 0 ? stale ^ 2 : stale + 1) << FLAG_SHIFT | VALUE_OF(before + count);
    const u32 first_place = settle_places(&counters, count);
    EACH(k, ITEMS) {
        place[k] = (place[k] >> 8) + counters.counts[WARP][place[k] & 255];
        moved.keys[place[k]] = key[k];
    }
    Index index[ITEMS];
    if (INDICES) EACH(k, ITEMS) index[k] = pass == 0 || OWN(k) >= own ? first + OWN(k) : indices[row_start + first + OWN(k)];
    if (THREAD_ID < 256) {
        if (part > 0) {
            before = look_back(entry, part, stale);
            *entry = (Index)(stale ^ 2) << FLAG_SHIFT | VALUE_OF(before + count);
        }
        shift_of[THREAD_ID] = before - first_place;
    }
    GROUP_BARRIER();

    Index to[ITEMS];
    sorted += row_start;
    EACH(k, ITEMS) {
        const u32 at = k * MAX_GROUP + THREAD_ID;
        const Key next = moved.keys[at];
        to[k] = shift_of[digit_of(next, pass)] + at;
        if (at < own && !(INDICES && params.is_last)) sorted[to[k]] = next;
    }
    if (INDICES) {
        GROUP_BARRIER();
        EACH(k, ITEMS) moved.indices[place[k]] = index[k];
        GROUP_BARRIER();
        EACH(k, ITEMS) {
            const u32 at = k * MAX_GROUP + THREAD_ID;
            if (at < own) put_index(sorted_indices, row_start + to[k], moved.indices[at], params.is_last);
        }
    }
}
