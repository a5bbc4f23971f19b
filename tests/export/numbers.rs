//! Arithmetic in an export gives Rust's bits, where C would promote, overflow or round in another way.

#![allow(clippy::complexity, clippy::bad_bit_mask, reason = "each odd form is under test")]

use gpuarray::prelude::*;
use gpuarray::{bf16, f16};

gpuarray_tests::trials! {
    u8_is_not_promoted;
    i8_is_not_promoted;
    u16_is_not_promoted;
    i16_is_not_promoted;
    u32_wraps;
    i32_wraps;
    u64_wraps;
    i64_wraps;
    f32_rounds_each_operation_and_saturates;
    f64_rounds_each_operation_and_saturates;
    constants_keep_their_types_and_signs;
    zeros_and_converted_integers_are_not_folded_away;
}

macro_rules! integer_tests {
    ($($test:ident: $t:ident,)*) => {$(
                fn $test() {
            #[device]
            fn operations(x: $t, y: $t, by: u32) -> [u64; 44] {
                let (divisor, (product, overflowed)) = (if y == 0 { 3 } else { y }, x.overflowing_mul(y));
                let positive = (y & $t::MAX).max(1);
                [
                    x.wrapping_add(y) as u64,
                    x.wrapping_sub(y) as u64,
                    (x.wrapping_mul(y) >> 1) as u64,
                    (x.wrapping_neg() / 2) as u64,
                    (!x >> 2) as u64,
                    (!x < y) as u64,
                    (!x == 5) as u64,
                    (!x != !y) as u64,
                    (x.wrapping_add(y) < x) as u64,
                    (x & y | !x ^ y) as u64,
                    x.wrapping_div(divisor) as u64,
                    x.wrapping_rem(divisor) as u64,
                    (100 / positive + x % 7) as u64,
                    x.div_euclid(positive) as u64,
                    x.rem_euclid(positive) as u64,
                    x.wrapping_shl(by) as u64,
                    x.wrapping_shr(by) as u64,
                    ((x << 5) >> 3) as u64,
                    ((1 as $t) << (by % $t::BITS)) as u64,
                    ($t::MAX >> (by % $t::BITS)) as u64,
                    x.rotate_left(by) as u64,
                    x.rotate_right(3) as u64,
                    x.count_ones() as u64,
                    x.count_zeros() as u64,
                    x.leading_zeros() as u64,
                    x.trailing_zeros() as u64,
                    x.swap_bytes() as u64,
                    x.reverse_bits() as u64,
                    x.wrapping_pow(by % 70) as u64,
                    x.wrapping_pow(3) as u64,
                    x.min(y) as u64,
                    x.max(7) as u64,
                    x.clamp($t::MIN / 2, 100) as u64,
                    x.abs_diff(y) as u64,
                    x.saturating_add(y) as u64,
                    x.saturating_sub(y) as u64,
                    x.saturating_mul(y) as u64,
                    product as u64 ^ overflowed as u64,
                    x.midpoint(y) as u64,
                    positive.isqrt() as u64 + positive.ilog10() as u64,
                    (x >= $t::MIN && y <= $t::MAX && x != $t::MIN) as u64,
                    (x as i8 as u64) ^ (y as u16 as u64) ^ (x as i32 as u64) << 1,
                    (x as f32).to_bits() as u64,
                    (x as f64).to_bits(),
                ]
            }
            agrees!(|a, b, c| -> [u64; 44] { operations(a as $t, b as $t, c as u32) });
        }
    )*};
}

integer_tests! {
    u8_is_not_promoted: u8,
    i8_is_not_promoted: i8,
    u16_is_not_promoted: u16,
    i16_is_not_promoted: i16,
    u32_wraps: u32,
    i32_wraps: i32,
    u64_wraps: u64,
    i64_wraps: i64,
}

fn constants_keep_their_types_and_signs() {
    agrees_named_or_not!(|a, b, c| -> [u64; 24] {
        let (odd, less, x, small) = (a & 1 == 1, b < c, a as i32, b as i8);
        let (one, minus, never) = (1u64, -3i64, false);
        [
            (if odd { 1 } else { 0 }) << 40,
            (if odd { 1 } else { b }) << 40,
            (if odd { 30000u64 } else { 2 }) * 30000 * 30000,
            (1 << (c % 64)) ^ (one << 63),
            (odd as u64) << 33 | !(less as u64) << 34,
            !(odd as u8) as u64,
            (if less { -1i32 } else { 1 }) as u64,
            (if less { i64::MIN } else { minus }) as u64,
            (x.wrapping_sub(-5) ^ i32::MIN) as u64,
            (x / -7 + x % -7) as u64,
            (small.wrapping_mul(-128) as i64 - -(small as i64)) as u64,
            (small < -1) as u64 + (-100 <= small) as u64 + (x > i32::MIN) as u64,
            (-8i64 >> (c % 64)) as u64,
            small.wrapping_abs() as u64 ^ small.signum() as u64 ^ small.unsigned_abs() as u64,
            (5u32.wrapping_sub(6) / 2) as u64,
            (200u8.wrapping_add(100) as u64) + (i32::MAX.wrapping_add(1) as i64 >> 1) as u64,
            (7u64.leading_zeros() + 7u8.leading_zeros() + (-1i16).count_ones()) as u64,
            (odd == less) as u64 + 2 * (odd & !less) as u64 + 4 * (odd ^ less) as u64 + 8 * (!odd != less) as u64,
            (odd.max(less) as u64) + 2 * (if odd { never } else { less }) as u64,
            (if odd { less } else { true }) as u64 + 2 * (if odd { true } else { false }) as u64,
            ((if odd { 2 } else { 3 }) * x as i64 != 0) as u64,
            (a & 4 == 3) as u64 + (a | 4 == 3) as u64 + (small as u8 as u32 == 300) as u64,
            if one > 1 { a / (one - 1) } else { 9 },
            f64::from_bits(if odd { 1 } else { 2 }).to_bits() + f64::from_bits(one * 5 + 0).to_bits(),
        ]
    });
}

macro_rules! float_tests {
    ($($test:ident: $t:ident $word:ident,)*) => {$(
                fn $test() {
            /// Neither language says which NaN an operation gives.
            #[device]
            fn bits(x: $t) -> u64 {
                if x.is_nan() { 1 } else { x.to_bits() as u64 }
            }

            #[device]
            fn operations(x: $t, y: $t, z: $t) -> [u64; 36] {
                [
                    bits(x * y + z),
                    bits(x - (y - z)),
                    bits(x / (y * z)),
                    bits(x.mul_add(y, z)),
                    bits(-(-x) - -y),
                    bits(x * -0.0),
                    bits(x * 0.1 + 1e-7 - 1e30),
                    bits(x.abs().sqrt()),
                    bits(x.floor()),
                    bits(x.ceil()),
                    bits(x.round()),
                    bits(x.round_ties_even()),
                    bits(x.fract()),
                    bits(x.signum()),
                    bits((2.5 as $t).copysign(x)),
                    bits((x * 1.0).min(1.5)),
                    bits(x.clamp(-1.0, 2.0)),
                    bits(x.next_up()),
                    bits(if x < y { $t::INFINITY } else if x > y { $t::NEG_INFINITY } else { $t::NAN }),
                    bits(if x <= z { $t::MIN_POSITIVE / 4.0 } else { $t::MIN }),
                    (x == y) as u64 + 2 * (x != x) as u64 + 4 * !(x < y) as u64 + 8 * (x >= y) as u64,
                    x.is_finite() as u64 + 2 * x.is_normal() as u64 + 4 * x.is_sign_negative() as u64,
                    x as u8 as u64,
                    x as i8 as u64,
                    x as u16 as u64,
                    x as i16 as u64,
                    x as u32 as u64,
                    x as i32 as u64,
                    x as u64,
                    x as i64 as u64,
                    ((1e10 as $t * 1e10) as i32 ^ (-3.0 as $t + 1.0) as u8 as i32) as u64,
                    bits(x as f32 as $t),
                    bits((x as f64 * 0.1) as $t),
                    bits(f16::from_f32(x as f32).to_f32() as $t),
                    bits(bf16::from_f32(x as f32).to_f32() as $t),
                    bits((f16::from_f32(x as f32) * f16::from_f32(0.3) - f16::from_f32(y as f32)).to_f32() as $t),
                ]
            }
            agrees!(|a, b, c| -> [u64; 36] {
                operations($t::from_bits(a as $word), $t::from_bits(b as $word), $t::from_bits(c as $word))
            });
        }
    )*};
}

float_tests! {
    f32_rounds_each_operation_and_saturates: f32 u32,
    f64_rounds_each_operation_and_saturates: f64 u64,
}

fn zeros_and_converted_integers_are_not_folded_away() {
    agrees_named_or_not!(|a, b, c| -> [u64; 5] {
        let x = a as i8 as f32;
        [
            (x * 0.0).to_bits() as u64,
            (x * -0.0).to_bits() as u64,
            (if b % 3 == 0 { a as i16 as f32 } else { -1.0 }).to_bits() as u64,
            (if c % 2 == 0 { b as u16 as f32 } else { 2.5 }).to_bits() as u64,
            (if (a as i8) < b as i8 { c as i8 } else { -3 } / 2) as u64,
        ]
    });
}
