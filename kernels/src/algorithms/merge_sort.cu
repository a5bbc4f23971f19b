// A stable sort in which no thread waits for another, for any device.
//
// Each thread writes RUN neighbouring results in each pass. The first pass sorts those by insertion. Each later one
// merges neighbouring runs into runs twice as long: a binary search finds how much of either comes before the
// thread's own results. A row has `parts` threads.

DEVICE void put(SORT_PARAMETERS, u64 at, Key key, Index index) {
    if (!INDICES || !params.is_last) sorted[at] = key;
    if (INDICES) put_index(sorted_indices, at, index, params.is_last);
}

#define PUT(at, key, index) put(keys, sorted, indices, sorted_indices, partials, params, at, key, index)

KERNEL merge_sort(SORT_PARAMETERS) {
    const u64 threads = params.count / params.length * params.parts, all = (u64)GROUP_COUNT * GROUP_SIZE;
    for (u64 thread = (u64)GROUP_ID * GROUP_SIZE + THREAD_ID; thread < threads; thread += all) {
        const u64 row = thread / params.parts * params.length, first = thread % params.parts * RUN;
        const u32 own = params.length - first < RUN ? (u32)(params.length - first) : RUN;
        if (params.pass == 0) {
            Key run[RUN];
            u8 from[RUN];
            for (u32 k = 0; k < own; k++) {
                const Key key = keys[row + first + k];
                u32 to = k;
                for (; to > 0 && rank_of(key) < rank_of(run[to - 1]); to--) {
                    run[to] = run[to - 1];
                    from[to] = from[to - 1];
                }
                run[to] = key;
                from[to] = (u8)k;
            }
            for (u32 k = 0; k < own; k++) PUT(row + first + k, run[k], (Index)(first + from[k]));
            continue;
        }
        const u64 width = (u64)RUN << (params.pass - 1), start = first & ~(2 * width - 1), before = first - start;
        const u64 rest = params.length - start, lefts = rest < width ? rest : width;
        const u64 rights = rest - lefts < width ? rest - lefts : width, left = row + start, right = left + lefts;
        u64 i = before > rights ? before - rights : 0;
        for (u64 high = before < lefts ? before : lefts; i < high;) {
            const u64 middle = i + (high - i) / 2;
            if (rank_of(keys[right + (before - 1 - middle)]) < rank_of(keys[left + middle])) high = middle;
            else i = middle + 1;
        }
        for (u64 j = before - i, k = 0; k < own; k++) {
            const bool takes_right = i == lefts || (j < rights && rank_of(keys[right + j]) < rank_of(keys[left + i]));
            const u64 from = takes_right ? right + j++ : left + i++;
            PUT(row + first + k, keys[from], INDICES ? indices[from] : 0);
        }
    }
}
