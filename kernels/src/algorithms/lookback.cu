// A prefix across the tiles of one launch, for NVIDIA's GPUs. The kernel defines `Sum`, and `JOIN` of two.
//
// Each tile publishes its total. Every 32nd also publishes the total of those 32, every 1,024th that of 32 such, and so
// on. A tile's prefix is then at most 31 entries from each level, which its warps fetch side by side. No tile waits
// for another's prefix, so no waits add up; and which entries are joined never depends on timing, so float sums
// repeat exactly. A level's entries are joined from left to right, so a tile's carry is exactly where the one before ends.
//
// A tile waits only for earlier ones. They have started, since tiles are numbered as their groups start, and a group
// that has started is never set aside.
//
// There are `count` elements in `parts` tiles, and `depth` levels. A launch may find several prefixes, each through a chain
// of its own that has `rounds` entries. `partials` starts as zeros.

#define WARPS (MAX_GROUP / 32)
#define WARP (THREAD_ID / 32)
#define LANE (THREAD_ID % 32)
// The elements that a warp loads at once.
#define WARP_LOAD (32 * WIDTH)
#define STRETCH (UNROLL * WARP_LOAD)
#define TILE (WARPS * STRETCH)

#define SUM_WORDS ((sizeof(Sum) + 3) / 4)
typedef union {
    u32 word[SUM_WORDS];
    Sum sum;
} SumWords;

DEVICE Sum read_sum(Sum own, u32 from_lane) {
    SumWords parts = {{0}};
    parts.sum = own;
    EACH(k, SUM_WORDS) parts.word[k] = read_lane(parts.word[k], from_lane);
    return parts.sum;
}

#if COMPACTS
// Adds the counts of the lanes before this one to its own.
DEVICE Sum count_through(Sum own) {
    EACH(step, 5) {
        const Sum earlier = read_sum(own, LANE - (1 << step));
        if (LANE >= 1 << step) own += earlier;
    }
    return own;
}
#endif

// The total of the first `count` lanes. Counts are exact in any order.
DEVICE Sum total_of_lanes(SCOPE, Sum own, u32 count) {
#if COMPACTS
    return read_sum(count_through(own), count - 1);
#else
    Sum total = read_sum(own, 0);
    // Unrolled, so that the shuffles overlap: every later tile is waiting.
    EACH(k, 31) {
        const Sum next = read_sum(own, k + 1);
        if (k + 1 < count) total = JOIN(total, next);
    }
    return total;
#endif
}

DEVICE index_t next_tile(GLOBAL void *partials, IN_LOCAL u32 *ticket) {
    if (THREAD_ID == 0) *ticket = atomic_add_u32((GLOBAL u32 *)partials, 1u);
    GROUP_BARRIER();
    return *ticket;
}

// Each word of an entry has a flag beside it, and the two move as one, so no fence is needed.
DEVICE volatile GLOBAL u64 *entry(SCOPE, u32 chain, u32 level, u32 number) {
    u32 before = chain * (u32)p->rounds;
    for (u32 lower = 0; lower < level; lower++) before += ((u32)p->parts.value >> 5 * lower) + 1;
    return (volatile GLOBAL u64 *)partials + 2 + (u64)(before + number) * SUM_WORDS;
}

DEVICE void publish(SCOPE, u32 chain, u32 level, u32 number, Sum total) {
    SumWords parts = {{0}};
    parts.sum = total;
    if (LANE == 0) EACH(k, SUM_WORDS) entry(IN_SCOPE, chain, level, number)[k] = (u64)1 << 32 | parts.word[k];
}

// How many entries of a level go into the prefix of `tile`, which reaches back into `reach` tiles.
DEVICE u32 entries_in_prefix(u32 tile, u32 level, u32 reach) {
    const u32 nearer = tile & ((1u << 5 * level) - 1), digit = tile >> 5 * level & 31;
    const u32 needed = reach > nearer ? ((reach - nearer - 1) >> 5 * level) + 1 : 0;
    return needed < digit ? needed : digit;
}

// The total of the `entries` entries of a level that come last before the tile's own. There is at least one.
DEVICE Sum total_of_level(SCOPE, u32 chain, u32 tile, u32 level, u32 entries) {
    SumWords parts = {{0}};
    if (LANE < entries) {
        volatile GLOBAL u64 *words = entry(IN_SCOPE, chain, level, (tile >> 5 * level) - entries + LANE);
        for (bool is_ready = false; !is_ready;) {
            is_ready = true;
            EACH(k, SUM_WORDS) {
                const u64 word = words[k];
                parts.word[k] = (u32)word;
                is_ready &= word >> 32 != 0;
            }
        }
    }
    // Lanes leave that loop at different times, and shuffles among lanes that are still apart are many times slower.
    WARP_BARRIER();
    return total_of_lanes(IN_SCOPE, parts.sum, entries);
}

// Finds a level's share of the total of the `reach` tiles before this one, if it has entries in that. A whole warp calls
// it with the tile's own `total`, which the prefixes of later tiles take alone if `is_last_part`.
DEVICE void look_back_at(SCOPE, u32 chain, u32 level, IN_LOCAL Sum *share, u32 tile, u32 reach, Sum total, bool is_last_part) {
    // Whether this is the last of the tiles that an entry of the next level sums.
    const bool ends_entry = (~tile & ((32u << 5 * level) - 1)) == 0;
    _Pragma("unroll 1") for (u32 lower = ends_entry ? 0 : level; lower <= level; lower++) {
        const u32 entries = entries_in_prefix(tile, lower, reach);
        if (entries == 0) continue;
        const Sum earlier = total_of_level(IN_SCOPE, chain, tile, lower, entries);
        if (lower == level && LANE == 0) *share = earlier;
        if (ends_entry && !is_last_part) total = JOIN(earlier, total);
    }
    if (ends_entry) publish(IN_SCOPE, chain, level + 1, tile >> 5 * (level + 1), total);
}

// Publishes the tile's total, and finds every level's share, where there is one chain. The whole group calls it, and a
// barrier must come before `levels` is read.
DEVICE void look_back(SCOPE, IN_LOCAL Sum *levels, u32 tile, u32 reach, Sum total, bool is_last_part) {
    if (WARP == WARPS - 1) publish(IN_SCOPE, 0, 0, tile, total);
    if (WARP < p->depth) look_back_at(IN_SCOPE, 0, WARP, &levels[WARP], tile, reach, total, is_last_part);
}

// Loads the vectors of a thread whose first is at `first`. Past the end, it repeats the last element.
DEVICE void load_stretch(SCOPE, Inputs *in, index_t first, bool is_whole) {
    if (is_whole) {
        EACH(k, UNROLL) fetch(IN_SCOPE, &in[k], origin(p), first + k * WARP_LOAD);
        return;
    }
    EACH(k, UNROLL) EACH(lane, WIDTH) {
        const At at = within(p, origin(p), least(first + k * WARP_LOAD + lane, p->count - 1));
        load_lane(IN_SCOPE, &in[k], lane, &at, ANY_ROUTE);
    }
}
