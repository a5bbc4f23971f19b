// Fourier transforms of any length, in passes through memory.
//
// A length with only small factors takes one pass of Stockham's algorithm for each. Any other becomes a convolution
// with a chirp, by Bluestein's identity, at a length that is a power of two. Elements `inner` apart make a line, so
// there are `count / inner` threads to each column. Every angle is worked out from exact integers.

typedef struct ALIGNED(2 * sizeof(Real)) {
    Real re, im;
} Point;

typedef struct {
    u64 count, inner;
    u64 offset;          // of the input
    u64 from, to;        // the elements in a line of the input, and of the output
    u64 length;          // of the whole transform; in a pass, of those that are done so far
    u64 source, chirp, conjugates, is_real;
} Params;

DEVICE Point times(Point a, Point b) {
    const Point product = {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
    return product;
}

DEVICE Point conjugate_if(bool condition, Point a) {
    a.im = condition ? -a.im : a.im;
    return a;
}

// exp(-2 pi i part / whole), for a `part` under `whole`.
DEVICE Point turned(u64 part, u64 whole) {
    const Real half_turns = (Real)((i64)(2 * part > whole ? whole : 0) - (i64)part) * 2 / (Real)whole;
    const Point point = {cospi(half_turns), sinpi(half_turns)};
    return point;
}

#define EACH_THREAD(thread) \
    for (u64 thread = (u64)GROUP_ID * GROUP_SIZE + THREAD_ID; thread < params.count; thread += (u64)GROUP_COUNT * GROUP_SIZE)

#ifdef RADIX
// The transform of a thread's own points.
DEVICE void transform(Point *points) {
    const Point root[RADIX] = ROOTS;
    Point next[RADIX];
#if RADIX % 2
    EACH(k, RADIX) {
        next[k] = points[0];
        EACH(j, RADIX - 1) {
            const Point term = k == 0 ? points[j + 1] : times(points[j + 1], root[(j + 1) * k % RADIX]);
            next[k].re += term.re;
            next[k].im += term.im;
        }
    }
    EACH(k, RADIX) points[k] = next[k];
#else
    EACH(step, 4) if (1 << step < RADIX) {
        EACH(j, RADIX / 2) {
            const int done = 1 << step, k = j % done, turn = k * (RADIX / 2 / done);
            const Point even = points[j], given = points[j + RADIX / 2], quarter = {given.im, -given.re};
            const Point odd = turn == 0 ? given : 4 * turn == RADIX ? quarter : times(given, root[turn]);
            const Point sum = {even.re + odd.re, even.im + odd.im}, difference = {even.re - odd.re, even.im - odd.im};
            next[2 * j - k] = sum;
            next[2 * j - k + done] = difference;
        }
        EACH(k, RADIX) points[k] = next[k];
    }
#endif
}

// An inverse transform is the forward one between two conjugations.
KERNEL fourier_pass(GLOBAL const Point *input, GLOBAL const Point *unused, GLOBAL Point *output, BY_VALUE Params params) {
    WAIT_FOR_EARLIER_KERNELS();
    const u64 each = params.from / RADIX, done = params.length;
    EACH_THREAD(thread) {
        const u64 place = thread / params.inner, j = place % each, k = j % done;
        const u64 line = (place - j) * RADIX * params.inner + thread % params.inner;
        Point points[RADIX];
        EACH(r, RADIX) points[r] = conjugate_if(params.conjugates, input[params.offset + line + (j + r * each) * params.inner]);
        if (done > 1) {
            // Each power is one product away from an exact one.
            Point low[4], high;
            EACH(r, RADIX) if (r > 0) {
                if (r < 4) low[r] = turned(r * k, done * RADIX);
                else if (r % 4 == 0) high = turned(r * k, done * RADIX);
                points[r] = times(points[r], r < 4 ? low[r] : r % 4 == 0 ? high : times(high, low[r % 4]));
            }
        }
        transform(points);
        EACH(r, RADIX) output[line + ((j - k) * RADIX + k + r * done) * params.inner] = conjugate_if(params.conjugates, points[r]);
    }
}
#else
// The values of `source`.
enum { COMPLEX, REAL, HALF_SPECTRUM, FILTER, FILTERED };

// Lays lines out for the passes, or takes the results from them. Past `length`, a line is zeros.
KERNEL fourier_convert(GLOBAL const Real *input, GLOBAL const Point *filter, GLOBAL Real *output, BY_VALUE Params params) {
    WAIT_FOR_EARLIER_KERNELS();
    GLOBAL const Point *points = (GLOBAL const Point *)input;
    EACH_THREAD(thread) {
        const u64 place = thread / params.inner, first = params.offset + place / params.to * params.from * params.inner + thread % params.inner;
        u64 j = place % params.to;
        if (params.source == FILTER && j >= params.length) j = params.to - j;
        Point value = {0, 0};
        if (j < params.length) {
            const bool is_mirrored = params.source == HALF_SPECTRUM && j >= params.from;
            const u64 at = first + (is_mirrored ? params.length - j : j) * params.inner;
            if (params.source == FILTER) value.re = 1 / (Real)params.to;
            else if (params.source == REAL) value.re = input[at];
            else value = conjugate_if(is_mirrored, points[at]);
            if (params.source == FILTERED) value = times(value, filter[j]);
            if (params.chirp) value = times(value, conjugate_if(params.conjugates, turned(j * j % (2 * params.length), 2 * params.length)));
        }
        if (params.is_real) output[thread] = value.re;
        else ((GLOBAL Point *)output)[thread] = value;
    }
}
#endif
