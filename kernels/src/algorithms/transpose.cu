// Element-wise work with inputs that run across the outputs' rows.
//
// A group takes a tile of the last two axes. It loads the staged inputs down the tile's columns, which is
// along their memory, and keeps them in that order in local memory. Then it goes along the tile's rows as
// `map.cu` does, gathering each vector from WIDTH columns. Such a block of columns is followed by a word of
// padding, which puts neighbouring threads on different banks. A tile that would overhang is staged from
// further back, so that every load is a whole vector.
//
// A tile has `team` rows of `slots` vectors. One matrix has `parts` tiles down and `across` across. Where rows
// are SKEWED, each starts its vectors at a different column, so a margin is staged too.

// NVIDIA's OpenCL takes a vector of small elements apart inside the branch that loads it, into a register for each.
// So there a thread with nothing to do loads the first vector of the tile's top row.
#if defined(NVIDIA_OPENCL) && WIDTH > 4
#define ALL_FETCH 1
#else
#define ALL_FETCH 0
#endif

KERNEL transpose(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL Tiles tiles;
    const u32 tile_rows = p->team.value, slots = p->slots.value;
    // Groups go along the shorter side first, so the sectors that neighbouring tiles share are still cached.
    const bool downwards = p->parts.value < p->across.value;
    const Divisor inner = downwards ? p->parts : p->across, outer = downwards ? p->across : p->parts;
    const index_t tile = piece_of(p, GROUP_ID), band = divide(tile, inner), matrix = divide(band, outer);
    const index_t in_band = tile - band * inner.value, in_matrix = band - matrix * outer.value;
    const index_t first_row = (downwards ? in_band : in_matrix) * tile_rows;
    const index_t first_vector = (downwards ? in_matrix : in_band) * slots;
    const index_t top = least(first_row, p->extent[RANK - 2].value - tile_rows);
    const bool is_last = first_vector + slots >= p->vectors;
    const u32 columns = least(p->length, (slots + (SKEWED ? 1 + is_last : 0)) * WIDTH);
    const index_t left = least(first_vector * WIDTH, p->length - columns);
    At corner = moved(p, origin(p), 0, RANK - 2, matrix);
    advance(p, &corner, RANK - 2, top);

    const u32 staged = columns * tile_rows / WIDTH;
    for (u32 first = THREAD_ID; first < staged; first += UNROLL * GROUP_SIZE) {
        Inputs in[UNROLL];
        u32 column[UNROLL];
        EACH(k, UNROLL) {
            const u32 place = least(first + k * GROUP_SIZE, staged - 1) * WIDTH;
            column[k] = divide(place, p->team);
            At at = within(p, corner, left + column[k]);
            advance(p, &at, RANK - 2, place - column[k] * tile_rows);
            load_vector(IN_SCOPE, &in[k], &at, STAGED);
        }
        EACH(k, UNROLL) {
            const u32 number = first + k * GROUP_SIZE;
            if (number < staged) stage(&tiles, &in[k], number * WIDTH, column[k] / WIDTH);
        }
    }
    GROUP_BARRIER();

    for (u32 first = THREAD_ID; first < tile_rows * slots && (!ALL_FETCH || p->vectors > 0); first += UNROLL * GROUP_SIZE) {
        Inputs in[UNROLL];
        index_t to[UNROLL];
        u32 row[UNROLL], column[UNROLL];
        bool wanted[UNROLL];
        EACH(k, UNROLL) {
            const u32 number = first + k * GROUP_SIZE;
            row[k] = divide(number, p->slots);
            const index_t vector = first_vector + (number - row[k] * slots);
            wanted[k] = row[k] < tile_rows && top + row[k] >= first_row && vector < p->vectors;
            At start = corner;
            advance(p, &start, RANK - 2, row[k]);
            const index_t position = vector * WIDTH + head_of(start);
            column[k] = position - left;
            to[k] = within(p, start, position).of[INPUTS];
            if (ALL_FETCH && !wanted[k]) start = corner;
            if (ALL_FETCH || wanted[k]) fetch(IN_SCOPE, &in[k], start, wanted[k] ? position : head_of(corner));
        }
        EACH(k, UNROLL) if (wanted[k]) {
            Outputs out;
            EACH(lane, WIDTH) {
                const u32 block = (column[k] + (SKEWED ? lane : 0)) / WIDTH;
                unstage(&tiles, &in[k], lane, (column[k] + lane) * tile_rows + row[k], block);
                element(IN_SCOPE, &out, &in[k], lane, 0);
            }
            store_vector(IN_SCOPE, &out, to[k]);
        }
    }

#if SKEWED
    const bool has_edges = first_vector == 0 || is_last;
    for (u32 number = THREAD_ID; has_edges && number < tile_rows * p->edges.value; number += GROUP_SIZE) {
        const u32 row = divide(number, p->edges), edge = number - row * p->edges.value;
        At start = corner;
        advance(p, &start, RANK - 2, row);
        const index_t position = position_of_edge(p, start, edge);
        if (top + row < first_row || !(edge < head_of(start) ? first_vector == 0 : is_last)) continue;
        const At at = within(p, start, position);
        const u32 column = position - left;
        Inputs in;
        Outputs out;
        load_lane(IN_SCOPE, &in, 0, &at, DIRECT);
        unstage(&tiles, &in, 0, column * tile_rows + row, column / WIDTH);
        element(IN_SCOPE, &out, &in, 0, 0);
        store_lane(IN_SCOPE, &out, 0, at.of[INPUTS]);
    }
#endif
    END_KERNEL();
}
