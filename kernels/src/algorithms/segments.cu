// Reduces segments of rows, with an operator that need only be associative.
//
// A group takes one tile: `vectors` steps, each of which is an entry or the end of a segment, across 2^`depth` columns. It loads
// the entries into local memory, fully coalesced, and scans them there, starting afresh after each end. First each thread scans a
// strip of ITEMS rows, and then the strips' last results are scanned by doubling, as far as the longest piece needs. A piece's
// total is then the result at its last entry, after that of the strips before.
//
// The input has `length` rows of `across` elements, whose columns make `parts` tiles. `partials` is the table, for `rows` ends.
// Whatever comes from it is clamped, since it may be what a fault has left.

#define ITEMS 8
#define STRIPS (CELLS / ITEMS)
// Padding puts the strips of a warp's threads in different banks.
#define CELL(row, column) cells[PADDED(((row) << shift) + (column))]
#define PADDED(cell) ((cell) + (cell) / 32)
#define EACH_OF(k, count) _Pragma("unroll 1") for (u32 k = THREAD_ID; k < (count); k += GROUP_SIZE)
#define JOIN(a, b) combine(IN_SCOPE, 0, a, b)

#if WIDE_TABLE
typedef u64 Listed;
#else
typedef u32 Listed;
#endif

// A thread that has failed says so at once. Otherwise an operator could fail, or loop for ever, on what it has left.
DEVICE void meet(SCOPE) {
    REPORT(fault);
#if MAX_GROUP > 1
    GROUP_BARRIER();
#endif
#if MAY_FAULT && HAS_LOOPS && defined(NVIDIA)
    fault->failed |= ((volatile GLOBAL Status *)status)->tag == p->tag;
#elif MAY_FAULT && HAS_LOOPS
    fault->failed |= atomic_or_u32(&status->tag, 0) == p->tag;
#endif
}

typedef struct {
    index_t first_end, first_entry;
    u32 ends, entries;
} Tile;

DEVICE Tile tile_of(PARAMS p, GLOBAL const Listed *table, index_t number) {
    const index_t before = least((index_t)table[p->rows + number], p->rows);
    const index_t through = least((index_t)table[p->rows + number + 1], p->rows);
    Tile tile;
    tile.first_end = before;
    tile.ends = (u32)least(excess(through, before), p->vectors);
    tile.first_entry = least(excess(number * p->vectors, before), p->length);
    tile.entries = (u32)least(p->vectors - tile.ends, p->length - tile.first_entry);
    return tile;
}

// The rows of the tile at which piece `k` begins and ends. The last piece is what follows the last end.
DEVICE u32 end_of(GLOBAL const Listed *table, Tile tile, u32 k) {
    return k < tile.ends ? (u32)least(excess((index_t)table[tile.first_end + k], tile.first_entry), tile.entries) : tile.entries;
}

DEVICE u32 begin_of(GLOBAL const Listed *table, Tile tile, u32 k) {
    return k > 0 ? end_of(table, tile, k - 1) : 0;
}

KERNEL segments(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL Totals cells[PADDED(CELLS)], tails[2][STRIPS];
    // A bit for each row that starts a piece, and for each strip, whether its tail reaches back to the start of one.
    LOCAL u32 heads[(CELLS + 31) / 32], longest;
    LOCAL u8 is_whole[2][STRIPS];
    GLOBAL const Listed *table = (GLOBAL const Listed *)partials;
    const index_t number = divide(GROUP_ID, p->parts);
    const u32 shift = SEVERAL_COLUMNS ? (u32)p->depth : 0, mask = (1u << shift) - 1;
    const index_t inner = SEVERAL_COLUMNS ? p->across.value : 1, left = (GROUP_ID - number * p->parts.value) << shift;
    const Tile tile = tile_of(p, table, number);
    const u32 last_column = (u32)least(inner - left - 1, mask), used = tile.entries << shift;
    EACH_OF(k, (CELLS + 31) / 32) heads[k] = 0;
    if (THREAD_ID == 0) longest = 0;
    meet(IN_SCOPE);

    // Past the end, a thread repeats the last row or column.
    _Pragma("unroll 1") for (u32 first = THREAD_ID; first < used; first += UNROLL * GROUP_SIZE) {
        Inputs in[UNROLL];
        Totals lifted[UNROLL];
        EACH(k, UNROLL) {
            const u32 cell = (u32)least(first + k * GROUP_SIZE, used - 1);
            const index_t position = (tile.first_entry + (cell >> shift)) * inner + left + least(cell & mask, last_column);
            const At at = within(p, origin(p), position);
            load_lane(IN_SCOPE, &in[k], 0, &at, ANY_ROUTE);
        }
        EACH(k, UNROLL) lifted[k] = lift(IN_SCOPE, 0, &in[k], 0, 0);
        EACH(k, UNROLL) if (first + k * GROUP_SIZE < used) cells[PADDED(first + k * GROUP_SIZE)] = lifted[k];
    }
    EACH_OF(k, tile.ends + 1) {
        const u32 begin = begin_of(table, tile, k), end = end_of(table, tile, k);
        if (begin < end) atomic_or_u32(&heads[begin / 32], 1u << begin % 32);
        if (begin + ITEMS < end) atomic_max_u32(&longest, end - begin);
    }
    meet(IN_SCOPE);

    const u32 strips = (tile.entries + ITEMS - 1) / ITEMS << shift;
    EACH_OF(strip, strips) {
        const u32 top = (strip >> shift) * ITEMS, column = strip & mask, starts = heads[top / 32] >> top % 32 & ((1 << ITEMS) - 1);
        Totals total = CELL(top, column);
        EACH(k, ITEMS) if (k > 0 && top + k < tile.entries) {
            const Totals next = CELL(top + k, column);
            if (starts >> k & 1) total = next;
            else CELL(top + k, column) = total = JOIN(total, next);
        }
        tails[0][strip] = total;
        is_whole[0][strip] = starts != 0;
    }
    meet(IN_SCOPE);

    u32 side = 0;
    _Pragma("unroll 1") for (u32 by = 1; by * ITEMS < longest; by *= 2) {
        EACH_OF(strip, strips) {
            Totals total = tails[side][strip];
            u8 reaches = is_whole[side][strip];
            if (!reaches && strip >= by << shift) {
                total = JOIN(tails[side][strip - (by << shift)], total);
                reaches = is_whole[side][strip - (by << shift)];
            }
            tails[side ^ 1][strip] = total;
            is_whole[side ^ 1][strip] = reaches;
        }
        side ^= 1;
        meet(IN_SCOPE);
    }

    EACH_OF(result, (tile.ends + 1) << shift) if ((result & mask) <= last_column) {
        const u32 k = result >> shift, column = result & mask, begin = begin_of(table, tile, k), end = end_of(table, tile, k);
        Totals total = {0};
        if (begin < end) {
            const u32 strip = (end - 1) / ITEMS;
            total = CELL(end - 1, column);
            if (begin < strip * ITEMS) total = JOIN(tails[side][((strip - 1) << shift) + column], total);
        }
        Outputs out;
        out.m0.lane[0] = total.m0;
        store_lane(IN_SCOPE, &out, 0, (k < tile.ends ? tile.first_end + k : p->rows + number) * inner + left + column);
    }
    END_KERNEL();
}
