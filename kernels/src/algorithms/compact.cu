// Keeps the values for which a mask is true, in order and in one pass, on NVIDIA's GPUs.
//
// Each warp packs what it keeps into its own part of local memory. Once `lookback.cu` has given the number that
// earlier tiles keep, it writes that out with no gaps. The last tile also writes the number in all.

KERNEL compact(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL u32 ticket, of_warp[WARPS];
    LOCAL Sum of_level[WARPS];
    LOCAL Value kept[WARPS][STRETCH];
    const index_t tile = next_tile(partials, &ticket), first = tile * TILE + WARP * STRETCH + LANE * WIDTH;
    const bool is_whole = (tile + 1) * TILE <= p->count;
    Inputs in[UNROLL];
    load_stretch(IN_SCOPE, in, first, is_whole);

    u32 so_far = 0;
    EACH(k, UNROLL) {
        Outputs out;
        bool keeps[WIDTH];
        u32 own = 0;
        EACH(lane, WIDTH) {
            element(IN_SCOPE, &out, &in[k], lane, 0);
            keeps[lane] = out.m1.lane[lane] && (is_whole || first + k * WARP_LOAD + lane < p->count);
            own += keeps[lane];
        }
        const u32 through = so_far + (u32)count_through(own);
        u32 to = through - own;
        EACH(lane, WIDTH) if (keeps[lane]) kept[WARP][to++] = out.m0.lane[lane];
        so_far = read_lane(through, 31);
    }
    if (LANE == 0) of_warp[WARP] = so_far;
    GROUP_BARRIER();

    u32 earlier_warps = 0, total = 0;
    EACH(warp, WARPS) {
        earlier_warps += warp < WARP ? of_warp[warp] : 0;
        total += of_warp[warp];
    }
    look_back(IN_SCOPE, of_level, tile, tile, total, false);
    GROUP_BARRIER();
    Sum before = 0;
    _Pragma("unroll 1") for (u32 level = 0; level < p->depth; level++)
        if (entries_in_prefix(tile, level, tile) > 0) before += of_level[level];
    // Each store of the warp starts at a multiple of 32 elements.
    const u32 skew = (u32)(before + earlier_warps) % 32;
    GLOBAL Value *to = output0 + (before + earlier_warps);
    _Pragma("unroll 4") for (int k = (int)(LANE - skew); k < (int)so_far; k += 32) if (k >= 0) to[k] = kept[WARP][k];
    if (tile == p->parts.value - 1 && THREAD_ID == 0) *(GLOBAL u64 *)output1 = before + total;
    END_KERNEL();
}
