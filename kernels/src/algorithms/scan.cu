// Scans lines that lie along memory, in one pass, on NVIDIA's GPUs.
//
// The lines are taken end to end as one run, so that a tile may hold a part of one or many whole ones. A warp takes UNROLL
// vectors to a thread, and scans them in registers and by shuffles. The warps' totals meet in local memory, and `lookback.cu`
// gives the total of the line's earlier tiles. Here a row of `scanning.cu` is one element.

DEVICE void prepend(SCOPE, Totals carry, Totals *sums, u32 open) {
    PREPEND(carry, sums, WIDTH, open);
}

// How many elements of a thread's vector number `k` are among the first `open` of its warp's stretch, if fewer than all.
#define OPEN_IN_VECTOR(open, k) excess(open, (k) * WARP_LOAD + LANE * WIDTH)
// The vectors that take the earlier tiles' carries together. The first are stored while the next take theirs.
#define BATCH (UNROLL > 1 ? 2 : 1)
#define EACH_BIT(bit, bits) _Pragma("unroll 1") for (u32 bit = 0; (bits) >> bit; bit++) if ((bits) >> bit & 1)

KERNEL scan(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL u32 ticket;
    LOCAL Totals of_warp[WARPS], of_level[WARPS];
    const index_t tile = next_tile(partials, &ticket), start = tile * TILE;
    const index_t stretch = start + WARP * STRETCH, first = stretch + LANE * WIDTH;
    const bool is_whole = start + TILE <= p->count;
    Inputs in[UNROLL];
    load_stretch(IN_SCOPE, in, first, is_whole);

    // Each element's prefix within the warp's stretch, and a bit for each that starts a line.
    Totals sums[UNROLL][WIDTH], so_far;
    u32 heads = 0;
    EACH(k, UNROLL) {
        const index_t position = first + k * WARP_LOAD;
        index_t place = PLACE_IN_LINE(position);
        EACH(lane, WIDTH) {
            const bool is_head = IS_HEAD(position + lane, place);
            heads |= (u32)is_head << (k * WIDTH + lane);
            sums[k][lane] = lift(IN_SCOPE, 0, &in[k], lane, 0);
            if (lane > 0 && !is_head) sums[k][lane] = JOIN(sums[k][lane - 1], sums[k][lane]);
            place = place + 1 == p->team.value ? 0 : place + 1;
        }
        // In each step, the second half of each block of lanes takes the total of the first half.
        const index_t behind = PLACE_IN_LINE(position);
        const u32 open = continuing(p, position, WIDTH);
        EACH(step, 5) {
            const u32 into_half = LANE % (1 << step);
            const Totals carry = read_sum(sums[k][WIDTH - 1], LANE - into_half - 1);
            if (LANE >> step & 1 && (!SEGMENTED || behind > into_half * WIDTH)) prepend(IN_SCOPE, carry, sums[k], open);
        }
        if (k > 0 && (!SEGMENTED || behind > LANE * WIDTH)) prepend(IN_SCOPE, so_far, sums[k], open);
        so_far = read_sum(sums[k][WIDTH - 1], 31);
    }
    prefetch_ahead(IN_SCOPE, start);
    if (LANE == 0) of_warp[WARP] = so_far;
    GROUP_BARRIER();

    // `before` is the result for the element before the warp's stretch, if that is of the same line.
    Totals total = of_warp[0], before = total;
    for (u32 warp = 1; warp < WARPS; warp++) {
        if (warp == WARP) before = total;
        if (continuing(p, start + warp * STRETCH, STRETCH) == STRETCH) total = JOIN(total, of_warp[warp]);
        else total = of_warp[warp];
    }
    const u32 from_earlier = continuing(p, start, TILE), reach = (u32)((PLACE_IN_LINE(start) + TILE - 1) / TILE);
    look_back(IN_SCOPE, of_level, tile, reach, total, from_earlier < TILE);
    const u32 from_warps = continuing(p, stretch, STRETCH), from_tiles = excess(from_earlier, WARP * STRETCH);
    if (WARP > 0) EACH(k, UNROLL) prepend(IN_SCOPE, before, sums[k], OPEN_IN_VECTOR(from_warps, k));
    // A bit for each level that has a carry.
    u32 levels = 0;
    _Pragma("unroll 1") for (u32 level = 0; level < p->depth; level++)
        levels |= (u32)(from_tiles > 0 && entries_in_prefix(tile, level, reach) > 0) << level;
    GROUP_BARRIER();
#if EXCLUSIVE
    bool has_before = WARP > 0;
    EACH_BIT(level, levels) {
        if (has_before) before = JOIN(of_level[level], before);
        else before = of_level[level];
        has_before = true;
    }
#endif

    EACH(k, UNROLL) {
        const index_t position = first + k * WARP_LOAD;
        if (k % BATCH == 0) EACH_BIT(level, levels) {
            const Totals carry = of_level[level];
            EACH(j, BATCH) prepend(IN_SCOPE, carry, sums[k / BATCH * BATCH + j], OPEN_IN_VECTOR(from_tiles, k + j));
        }
        Outputs out;
#if EXCLUSIVE
        Totals previous = read_sum(sums[k][WIDTH - 1], LANE - 1);
        if (LANE == 0) previous = k == 0 ? before : so_far;
        so_far = read_sum(sums[k][WIDTH - 1], 31);
        EACH(lane, WIDTH) {
            if (heads >> (k * WIDTH + lane) & 1 || position + lane == 0) out.m0.lane[lane] = INIT;
            else conclude(IN_SCOPE, &out, lane, lane == 0 ? previous : sums[k][lane > 0 ? lane - 1 : 0]);
        }
#else
        EACH(lane, WIDTH) conclude(IN_SCOPE, &out, lane, sums[k][lane]);
#endif
        store_results(IN_SCOPE, &out, position, is_whole);
    }
    END_KERNEL();
}
