// A launch's arguments, and the way from a row of its shape to a place in each operand.
//
// A shape is seen as rows along its last axis. `Geometry::params` writes `Params`, field by field.

// A divisor, with the multiplier and shift that divide any number under 2^31 by it.
typedef struct {
    index_t value, multiplier, shift;
} Divisor;

typedef struct {
    Captures captures;
    index_t tag;
    index_t count;  // threads with work in a map; elements in a reduction
    index_t rounds; // of a reduction
    index_t rows;
    Divisor slots;  // threads that share a row of a map
    Divisor extent[RANK];
    index_t offset[INPUTS];
    index_t stride[INPUTS][RANK];
} Params;

#if PARAMS_IN_BUFFER
#define PARAMS GLOBAL const Params *
#define PARAMS_ARGUMENT GLOBAL const Params *params
#define PARAMS_ADDRESS params
#else
#define PARAMS const Params *
#define PARAMS_ARGUMENT BY_VALUE Params params
#define PARAMS_ADDRESS (&params)
#endif

// Everything that a traced function may need, as parameters and as arguments.
#define SCOPE BUFFER_PARAMETERS PARAMS p, Fault *fault
#define IN_SCOPE BUFFER_ARGUMENTS p, fault

#define BEGIN_KERNEL()                          \
    PARAMS p = PARAMS_ADDRESS;                  \
    Fault own_fault = {false, true, ~0u, 0, 0}; \
    Fault *fault = &own_fault;                  \
    INHERIT_FAULT()

#if INHERITS_FAULT
#define INHERIT_FAULT() fault->failed = *(volatile GLOBAL u32 *)&status->tag == p->tag
#else
#define INHERIT_FAULT()
#endif

#if MAY_FAULT
#define END_KERNEL() report(fault, status, (u32)p->tag)
#else
#define END_KERNEL()
#endif

DEVICE index_t divide(index_t n, Divisor by) {
#if WIDE
    return n / by.value;
#else
    return (mul_high_u32(n, by.multiplier) + n) >> by.shift;
#endif
}

// Where a row starts in each input, and in the outputs, which are dense.
typedef struct {
    index_t input[INPUTS];
    index_t output;
} Row;

DEVICE Row locate(PARAMS p, index_t row) {
    Row start;
    start.output = row * p->extent[RANK - 1].value;
    EACH(k, INPUTS) start.input[k] = p->offset[k];
    EACH(back, RANK - 1) {
        const int axis = RANK - 2 - back;
        const index_t outer = axis == 0 ? 0 : divide(row, p->extent[axis]);
        const index_t along = row - outer * p->extent[axis].value;
        EACH(k, INPUTS) start.input[k] += along * p->stride[k][axis];
        row = outer;
    }
    return start;
}
