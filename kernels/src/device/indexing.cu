// A launch's arguments. `params::pack` writes them, field by field.
//
// The first LEAD axes of the shape pick a row, and vectors run along the last. Each algorithm says what it
// takes the fields without a comment to mean.

// A divisor, with the multiplier and shift that divide any number under 2^31 by it.
typedef struct {
    index_t value, multiplier, shift;
} Divisor;

typedef struct {
    Captures captures;
    index_t tag;
    index_t backwards;    // 1 if the first groups take the last work, or else 0
    index_t count;
    index_t rows, length; // the places along the lead axes, and along the others
    index_t vectors, rounds, depth;
    index_t concludes;    // whether a reduction's results are final
    Divisor slots, edges, team, across, parts;
    Divisor extent[RANK];
    index_t offset[INPUTS + 1];
    index_t stride[STRIDE_SETS][RANK]; // shifted views of one array share a set, and the outputs' is the last
#if !WIDE && (6 + RANK + INPUTS + 1 + STRIDE_SETS * RANK) % 2
    index_t padding;
#endif
} Params;

// Everything that a traced function may need, as parameters and as arguments.
#define SCOPE BUFFER_PARAMETERS PARAMS p, Fault *fault
#define IN_SCOPE BUFFER_ARGUMENTS p, fault

DEVICE index_t divide(index_t n, Divisor by) {
#if WIDE
    return n / by.value;
#else
    return (mul_high_u32(n, by.multiplier) + n) >> by.shift;
#endif
}

// Which piece of the work a group takes, in a kernel whose groups may run in any order. Written as a `?:`, it makes
// NVIDIA's compiler spill more registers.
DEVICE index_t piece_of(PARAMS p, index_t group) {
    return group + p->backwards * ((index_t)GROUP_COUNT - 1 - 2 * group);
}

DEVICE index_t least(index_t a, index_t b) {
    return a < b ? a : b;
}

// One element's offset in each input, and last in the outputs. Negative strides wrap around.
typedef struct {
    index_t of[INPUTS + 1];
} At;

// The ways in which an input reaches a thread, as bits. `Route` in `variant.rs` describes them.
enum { DIRECT = 1, BROKEN = 2, STAGED = 4, WINDOW = 8, KEPT = 16, ANY_ROUTE = 31 };
