// Scans and compaction in which no thread waits for another, for any device and for lines that run across memory.
//
// A line is cut into parts, and each thread walks along one; neighbouring threads take neighbouring lines. One launch
// takes the totals of the parts. Those are lines in their turn, and shorter, so further launches scan each of their
// parts in place and take its total, level by level. The last launch walks the elements again, and puts one carry from
// each level in front of each prefix, the nearest first. So what follows a part starts from exactly its last result,
// and a running sum of floats neither falls nor moves at a zero.
//
// There are `vectors` lines, which have `length` elements that lie `across` apart, in `parts` parts of `team`. `count`
// threads have work. If `depth` is not 0, the elements are totals, from `rounds` on in `partials`. The totals of this
// launch's parts are from `rows` on. A line's last part has none; in a line of totals it is never full, and may be empty.

typedef struct {
    index_t line, part, column;
} Part;

#if COMPACTS
DEVICE Sum take(SCOPE, Inputs *in, Outputs *out) {
    element(IN_SCOPE, out, in, 0, 0);
    return out->m1.lane[0];
}

DEVICE void give(SCOPE, Outputs *out, index_t position, index_t step, Sum through) {
    if (out->m1.lane[0]) output0[through - 1] = out->m0.lane[0];
    if (step == p->length - 1) *(GLOBAL u64 *)output1 = through;
}
#else
DEVICE Sum take(SCOPE, Inputs *in, Outputs *out) {
    return lift(IN_SCOPE, 0, in, 0, 0);
}

// An exclusive scan is the inclusive one, moved up by one place.
DEVICE void give(SCOPE, Outputs *out, index_t position, index_t step, Sum through) {
    Given given;
    Inputs unread;
#if EXCLUSIVE
    out->m0.lane[0] = INIT;
    if (step == 0) store_lane(IN_SCOPE, out, 0, position);
    if (step == p->length - 1) return;
    position += p->across.value;
#endif
    finish(IN_SCOPE, 0, through, &given);
    element(IN_SCOPE, out, &unread, 0, &given);
    store_lane(IN_SCOPE, out, 0, position);
}
#endif

// Puts the parts before this one in front of the first `count` prefixes. A level gives the total of those that come before
// it in its own `team`, so the first of a team takes nothing there, and starts from the next level's entry.
DEVICE void prepend_carries(SCOPE, Part of, Sum *prefixes, u32 count) {
    GLOBAL const Sum *level = (GLOBAL const Sum *)partials;
    index_t length = p->parts.value - 1;
    _Pragma("unroll 1") for (index_t before = of.part; before > 0;) {
        const index_t teams = divide(before, p->team);
        if (before > teams * p->team.value) {
            const Sum carry = level[(of.line * length + before - 1) * p->across.value + of.column];
            EACH(k, UNROLL) if (k < count) prefixes[k] = JOIN(carry, prefixes[k]);
        }
        level += p->vectors * length;
        length = divide(length, p->team);
        before = teams;
    }
}

// Loads UNROLL elements at a time, which keeps that many loads in flight.
DEVICE Sum walk_elements(SCOPE, Part of, index_t first, u32 steps) {
    Sum own = {0};
    _Pragma("unroll 1") for (u32 done = 0; done < steps; done += UNROLL) {
        Inputs in[UNROLL];
        Outputs out[UNROLL];
        Sum prefixes[UNROLL];
        EACH(k, UNROLL) {
            const At at = within(p, origin(p), first + least(done + k, steps - 1) * p->across.value);
            load_lane(IN_SCOPE, &in[k], 0, &at, ANY_ROUTE);
        }
        EACH(k, UNROLL) {
            if (done + k < steps) {
                const Sum next = take(IN_SCOPE, &in[k], &out[k]);
                if (done + k > 0) own = JOIN(own, next);
                else own = next;
            }
            prefixes[k] = own;
        }
        if (!p->concludes) continue;
        prepend_carries(IN_SCOPE, of, prefixes, steps - done);
        EACH(k, UNROLL) if (done + k < steps) {
            const index_t step = of.part * p->team.value + done + k;
            give(IN_SCOPE, &out[k], first + (done + k) * p->across.value, step, prefixes[k]);
        }
    }
    return own;
}

DEVICE Sum walk_totals(SCOPE, GLOBAL Sum *totals, u32 steps) {
    Sum own = totals[0];
    _Pragma("unroll 1") for (u32 done = 1; done < steps; done++) {
        totals += p->across.value;
        *totals = own = JOIN(own, *totals);
    }
    return own;
}

KERNEL parts(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    GLOBAL Sum *totals = (GLOBAL Sum *)partials;
    const index_t all = (index_t)GROUP_COUNT * GROUP_SIZE, inner = p->across.value;
    for (index_t thread = (index_t)GROUP_ID * GROUP_SIZE + THREAD_ID; thread < p->count; thread += all) {
        const index_t across = divide(thread, p->across), line = divide(across, p->parts);
        const Part of = {line, across - line * p->parts.value, thread - across * inner};
        const index_t first = (line * p->length + of.part * p->team.value) * inner + of.column;
        const u32 steps = (u32)least(p->team.value, p->length - of.part * p->team.value);
        const bool has_total = !p->concludes && of.part < p->parts.value - 1;
        if (steps == 0) continue;
        Sum total;
        if (p->depth > 0) total = walk_totals(IN_SCOPE, totals + p->rounds + first, steps);
        else if (p->concludes || has_total) total = walk_elements(IN_SCOPE, of, first, steps);
        if (has_total) totals[p->rows + (line * (p->parts.value - 1) + of.part) * inner + of.column] = total;
    }
    END_KERNEL();
}
