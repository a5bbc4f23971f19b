// Element-wise work whose body is mostly math routines, on one row of aligned vectors, with no check to fail.
//
// Such a kernel is bound by arithmetic, and its time to compile goes by the copies of its body. So it has only
// two, in a loop: a thread takes `rounds` pairs of elements, a group's width apart. The routines' constants
// then stay in registers, and each pair is loaded while the one before is computed.
//
// There are `count` pairs, of which `vectors` are whole. Loading the last whole is safe either way, since every
// buffer is whole chunks.

KERNEL heavy_map(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    const index_t first = piece_of(p, GROUP_ID) * p->rounds * GROUP_SIZE;
    const index_t end = least(p->count, first + p->rounds * GROUP_SIZE);
    index_t vector = first + THREAD_ID;
    At at = origin(p);
    Inputs next;
    advance(p, &at, 0, vector * WIDTH);
    if (vector < end) load_vector(IN_SCOPE, &next, &at, DIRECT);
    _Pragma("unroll 1") for (; vector < end; vector += GROUP_SIZE) {
        const Inputs in = next;
        const index_t to = at.of[INPUTS];
        Outputs out;
        advance(p, &at, 0, GROUP_SIZE * WIDTH);
        if (vector + GROUP_SIZE < end) load_vector(IN_SCOPE, &next, &at, DIRECT);
        EACH(lane, WIDTH) element(IN_SCOPE, &out, &in, lane, 0);
        if (vector < p->vectors) store_vector(IN_SCOPE, &out, to);
        else store_lane(IN_SCOPE, &out, 0, to);
    }
}
