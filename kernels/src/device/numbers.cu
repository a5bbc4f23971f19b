// Rust's scalar operations where C's differ. An exported program takes the paragraphs that it uses.

typedef u8 boolean;
typedef u16 f16;
typedef u16 bf16;

// NVIDIA's assembler takes the 16-bit negative, or magnitude, of -32768 to be +32768 when it is next widened or compared.
// Hiding what the value came from keeps its compiler from using those instructions.
DEVICE u16 low_half(u32 wide) {
#if defined(NVIDIA) || defined(__NV_CL_C_VERSION)
    asm("" : "+r"(wide));
#endif
    return (u16)wide;
}

DEVICE f32 bf16_to_f32(bf16 bits) {
    return f32_from_bits((u32)bits << 16);
}

DEVICE bf16 f32_to_bf16(f32 x) {
    u32 bits = f32_to_bits(x);
#if defined(NVIDIA_ARCH) && NVIDIA_ARCH >= 800
    // A pair compiles to the packing instruction, and a single number to the slower general conversion.
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x), "f"(0.0f));
#else
    const u32 nearest_even = bits + 0x7fffu + (bits >> 16 & 1u);
    bits = x != x ? bits | 0x400000u : nearest_even;
#endif
    return (bf16)(bits >> 16);
}

// The correctly rounded quotient of two values of `f16`. With only 11 bits in each, one correction of an
// approximate reciprocal's product is enough, and no case needs the slow path of a full division.
DEVICE f32 divide_halves(f32 a, f32 b) {
#ifdef NVIDIA
    const f32 reciprocal = rough_reciprocal(b), quotient = a * reciprocal, rest = fma_f32(-b, quotient, a);
    // The rest is NaN where an operand is infinite or the divisor is zero, and then the product is exact.
    return rest < 0.0f || rest > 0.0f ? fma_f32(rest, reciprocal, quotient) : quotient;
#else
    return a / b;
#endif
}

// Good enough to be rounded to a half. The instruction flushes denormals, so it finds the square root of the result.
DEVICE f32 exp_of_half(f32 x) {
#if defined(NVIDIA) || defined(__NV_CL_C_VERSION)
    f32 root;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x * 0.72134752f));
    return root * root;
#else
    return exp(x);
#endif
}

// IEEE 754's `minimum` and `maximum`. Where `a` wins, `b`'s sign bit settles a tie of zeros, and otherwise changes nothing.
#define MINIMUM(T, a, b, sign) (a <= b || a != a ? T##_from_bits(T##_to_bits(a) | (T##_to_bits(b) & sign)) : b)
#define MAXIMUM(T, a, b, sign) (a >= b || a != a ? T##_from_bits(T##_to_bits(a) & (T##_to_bits(b) | ~sign)) : b)
#define minimum_f64(a, b) MINIMUM(f64, a, b, ((u64)1 << 63))
#define maximum_f64(a, b) MAXIMUM(f64, a, b, ((u64)1 << 63))
#ifndef minimum_f32
#define minimum_f32(a, b) MINIMUM(f32, a, b, (1u << 31))
#define maximum_f32(a, b) MAXIMUM(f32, a, b, (1u << 31))
#endif

// `x as T`, where the floats `low` and `high` are T's least value and one more than its greatest.
#define SATURATE(T, x, low, high, least, greatest) \
    ((x) != (x) ? (T)0 : (x) <= (low) ? (least) : (x) >= (high) ? (greatest) : (T)(x))

// An atomic operation that the device lacks, by compare-and-swap on the Word that holds the element.
#define ATOMIC_UPDATE(name, SPACE, T, Bits, Word, from_bits, to_bits, update)                         \
    DEVICE T name(SPACE T *place, T x) {                                                              \
        const u32 skipped = (u32)((size_t)place % sizeof(Word));                                      \
        SPACE Word *word = (SPACE Word *)((SPACE u8 *)place - skipped);                               \
        const Word mask = (Word)(Bits)~(Bits)0 << 8 * skipped;                                        \
        for (Word seen = 0;;) {                                                                       \
            const Word expected = seen;                                                               \
            const T old = from_bits((Bits)(expected >> 8 * skipped));                                 \
            const Word updated = (Word)(Bits)to_bits(update) << 8 * skipped;                          \
            seen = compare_swap_##Word(word, expected, (expected & ~mask) | updated);                 \
            if (seen == expected) return old;                                                         \
        }                                                                                             \
    }
