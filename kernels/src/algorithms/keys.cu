// What the sorts share: their arguments, and the order of keys.
//
// A `Key` is the bits of a number. Sorting goes by its rank, which is worked out where it is needed, so that zeros
// and NaNs, which have one rank but several forms, come through as they were.

typedef struct {
    u64 count, length; // the keys in all, and in each row
    u64 parts;         // the tiles or groups to a row, or the rows to a tile
    u64 pass;          // counted from 0
    u64 is_last;
} Params;

// With INDICES, each key carries its index in its row. The first pass makes those up, and the last writes them as
// `u64`s, and no keys.
#define SORT_PARAMETERS                                                                                       \
    GLOBAL const Key *keys, GLOBAL Key *sorted, GLOBAL const Index *indices, GLOBAL void *sorted_indices, \
    GLOBAL void *partials, BY_VALUE Params params

#define SIGN ((Key)1 << (8 * sizeof(Key) - 1))
#define ONES ((Key) ~(Key)0)

#if IS_FLOAT
DEVICE Key rank_of(Key key) {
    const Key size = key & (Key)(SIGN - 1);
    return size > INFINITE ? ONES : (key >= SIGN) != DESCENDING ? (Key)(SIGN - size) : (Key)(SIGN + size);
}
#define LAST_KEY ONES
#else
#define FLIPPED ((Key)((IS_SIGNED ? SIGN : 0) ^ (DESCENDING ? ONES : 0)))
DEVICE Key rank_of(Key key) {
    return key ^ FLIPPED;
}
#define LAST_KEY ((Key)(ONES ^ FLIPPED))
#endif

DEVICE void put_index(GLOBAL void *sorted_indices, u64 at, Index index, bool is_last) {
    if (is_last) ((GLOBAL u64 *)sorted_indices)[at] = index;
    else ((GLOBAL Index *)sorted_indices)[at] = index;
}

// A radix sort's `partials` has a ticket for each pass, each row's counts of digits, and then each tile's entries.
#define DIGIT_COUNTS ((GLOBAL Index *)((GLOBAL u32 *)partials + 32))
