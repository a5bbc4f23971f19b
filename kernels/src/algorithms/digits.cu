// Puts a tile in stable order by one digit of 8 bits, on NVIDIA's GPUs.
//
// Each warp has a stretch of ITEMS lines of one key to a thread. For each line, ballots tell every lane which others
// have its digit, and the warp's counter for that digit how many came before. The counters are then summed over warps
// and scanned over digits, by one thread for each digit.

#define WARPS (MAX_GROUP / 32)
#define WARP (THREAD_ID / 32)
#define LANE (THREAD_ID % 32)
#define TILE (MAX_GROUP * ITEMS)

// Where a thread's `k`th key is in the tile, before it moves.
#define OWN(k) (WARP * (32 * ITEMS) + (k) * 32 + LANE)

typedef struct {
    u16 counts[WARPS][256];
    Index of_warp[8];
} Counters;

DEVICE u32 digit_of(Key key, u32 pass) {
    return (u32)(rank_of(key) >> 8 * pass) & 255;
}

DEVICE void clear_counters(IN_LOCAL Counters *counters) {
    EACH(k, 4) ((IN_LOCAL u32 *)counters->counts[WARP])[32 * k + LANE] = 0;
    WARP_BARRIER();
}

// The lanes whose `word` has this one's value of `bit`.
DEVICE u32 lanes_that_agree(u32 word, u32 bit) {
    u32 lanes;
    asm volatile("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, 0xffffffff;"
                 " @!p not.b32 %0, %0; }" : "=r"(lanes) : "r"(word), "r"(bit));
    return lanes;
}

// How many of the warp's keys before this one have its digit.
DEVICE u32 place_in_warp(IN_LOCAL Counters *counters, u32 digit) {
    u32 peers = ~0u;
    EACH(bit, 8) peers &= lanes_that_agree(digit, 1u << bit);
    const u32 earlier = peers << 1 << (31 - LANE), place = counters->counts[WARP][digit] + count_ones_u32(earlier);
    WARP_BARRIER();
    if (peers >> LANE == 1) counters->counts[WARP][digit] = (u16)(place + 1);
    WARP_BARRIER();
    return place;
}

// For each of the first 256 threads, the sum of the `own` of those before it. The whole group calls it.
DEVICE Index sum_before(IN_LOCAL Counters *counters, Index own) {
    Index through = own;
    if (WARP < 8) {
        EACH(step, 5) {
            Index earlier = read_lane((u32)through, LANE - (1 << step));
            if (sizeof(Index) > 4) earlier |= (u64)read_lane((u32)((u64)through >> 32), LANE - (1 << step)) << 32;
            if (LANE >= 1 << step) through += earlier;
        }
        if (LANE == 31) counters->of_warp[WARP] = through;
    }
    GROUP_BARRIER();
    EACH(warp, 7) through += warp < WARP ? counters->of_warp[warp] : 0;
    return through - own;
}

// For the thread of each digit, how many keys of the tile have it. Every warp has counted.
DEVICE u32 count_of_digit(IN_LOCAL Counters *counters) {
    u32 count = 0;
    if (THREAD_ID < 256) EACH(warp, WARPS) count += counters->counts[warp][THREAD_ID];
    return count;
}

// Turns each counter into the place of the warp's first key with that digit, and gives the place of the tile's first.
DEVICE u32 settle_places(IN_LOCAL Counters *counters, u32 count) {
    const u32 first = (u32)sum_before(counters, count);
    u32 place = first;
    if (THREAD_ID < 256) EACH(warp, WARPS) {
        const u32 own = counters->counts[warp][THREAD_ID];
        counters->counts[warp][THREAD_ID] = (u16)place;
        place += own;
    }
    GROUP_BARRIER();
    return first;
}
