// Element-wise work with inputs that run across the outputs' rows.
//
// A group takes a tile of the last two axes. It loads the staged inputs down the tile's columns, which is
// along their memory, and keeps them in that order in local memory. Then it goes along the tile's rows as
// `map.cu` does, gathering each vector from WIDTH columns. Such a block of columns is followed by a word of
// padding, which puts neighbouring threads on different banks. A tile that would overhang is staged from
// further back, so that every load is a whole vector.
//
// A tile has `team` rows of `slots` vectors, and `depth` columns are staged for it. One matrix has `parts`
// tiles down and `across` across.

KERNEL transpose(BUFFER_PARAMETERS PARAMS_ARGUMENT) {
    BEGIN_KERNEL();
    LOCAL Tiles tiles;
    const u32 tile_rows = p->team.value, slots = p->slots.value;
    const index_t band = divide(GROUP_ID, p->across), matrix = divide(band, p->parts);
    const index_t first_row = (band - matrix * p->parts.value) * tile_rows;
    const index_t first_vector = (GROUP_ID - band * p->across.value) * slots;
    const index_t top = least(first_row, p->extent[RANK - 2].value - tile_rows);
    const index_t left = least(first_vector * WIDTH, p->length - p->depth);
    At corner = moved(p, origin(p), 0, RANK - 2, matrix);
    advance(p, &corner, RANK - 2, top);

    const u32 staged = p->depth * tile_rows / WIDTH;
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

    for (u32 first = THREAD_ID; first < tile_rows * slots; first += UNROLL * GROUP_SIZE) {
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
            if (wanted[k]) fetch(IN_SCOPE, &in[k], start, position);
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
    const index_t threads = (index_t)GROUP_COUNT * GROUP_SIZE, edges = p->rows * p->edges.value;
    for (index_t edge = (index_t)GROUP_ID * GROUP_SIZE + THREAD_ID; edge < edges; edge += threads) map_edge(IN_SCOPE, edge);
#endif
    END_KERNEL();
}
