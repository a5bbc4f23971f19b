//! Structs, tuples and local arrays are values in an export, as they are in Rust.

#![allow(clippy::needless_range_loop, reason = "a device has no iterators")]

use gpuarray::prelude::*;

use crate::compiled::Compiled;

gpuarray_tests::trials! {
    nested_structs_are_copied_and_changed_in_part;
    local_arrays_take_indices_known_only_at_run_time;
    constant_tables_are_looked_up;
    a_short_choice_of_arrays_is_read_in_a_block_and_after_it;
}

#[derive(Clone, Copy, Element)]
struct Inner {
    on: bool,
    weights: [i16; 3],
}

#[derive(Clone, Copy, Element)]
struct Outer {
    tag: u8,
    inner: [Inner; 2],
    pair: (u64, i8),
}

#[device]
fn digest(outer: Outer) -> u64 {
    let mut digest = outer.pair.0 ^ outer.pair.1 as u64 ^ (outer.tag as u64) << 8;
    for k in 0..6 {
        let inner = outer.inner[k / 3];
        digest = digest.rotate_left(9) ^ inner.weights[k % 3] as u64 ^ inner.on as u64;
    }
    digest
}

fn nested_structs_are_copied_and_changed_in_part() {
    agrees_named_or_not!(|a, b, c| -> [u64; 6] {
        let inner = Inner { on: a < b, weights: [a as i16, -2, c as i16] };
        let mut outer = Outer { tag: b as u8, inner: [inner; 2], pair: (c, -1) };
        let copy = outer;
        outer.inner[a as usize % 2].weights[b as usize % 3] ^= 0x55;
        outer.inner[1].on = !outer.inner[0].on;
        let weights = outer.inner[0].weights;
        outer.inner = [outer.inner[1], outer.inner[0]];
        outer.inner[1].weights = [outer.inner[1].weights[2], outer.inner[1].weights[0], 1];
        let chosen = if c & 1 == 0 { copy } else { Outer { tag: 9, ..outer } };
        let part = &mut outer.pair;
        *part = (part.1 as u64, part.0 as i8);
        let compared = (outer.pair < copy.pair) as u64 + 2 * (weights == inner.weights) as u64;
        [digest(copy), digest(outer), digest(chosen), weights[c as usize % 3] as u64, compared, inner.on as u64]
    });
}

fn local_arrays_take_indices_known_only_at_run_time() {
    agrees_named_or_not!(|a, b, c| -> [u64; 7] {
        let mut bytes = [0u8; 8];
        for k in 0..8 {
            bytes[k] = (a >> (8 * k)) as u8;
        }
        let unsorted = bytes;
        for i in 1..8 {
            let mut j = i;
            while j > 0 && bytes[j - 1] > bytes[j] {
                (bytes[j - 1], bytes[j]) = (bytes[j], bytes[j - 1]);
                j -= 1;
            }
        }
        let (mut grid, mut at) = ([[b; 3]; 2], c as usize % 3);
        let cell = &mut grid[1][at];
        at = (at + 1) % 3;
        *cell = 7;
        let mut sum = 0;
        for k in 0..3 {
            let mut fresh = [1u64; 3];
            fresh[k] += [3, 5, 8][at];
            sum = sum * 16 + fresh[0] + fresh[k];
        }
        let (short, one) = ([a as u8], [b as u8]);
        let either = if a < c { short } else { one };
        let mut picked = 0;
        if b & 1 == 0 {
            picked = either[0];
        }
        [
            bytes[b as usize % 8] as u64,
            unsorted[bytes[0] as usize % 8] as u64,
            grid[1][at] ^ grid[1][(at + 2) % 3],
            sum,
            [a, b, c][at].min([b, c][at % 2]),
            [0.5f32, -300.0, 1e20][at] as i16 as u64,
            (picked ^ either[0] >> 1) as u64,
        ]
    });
}

const CRC: [u32; 256] = {
    let (mut table, mut k) = ([0; 256], 0);
    while k < 256 * 8 {
        let entry = if k % 8 == 0 { k as u32 / 8 } else { table[k / 8] };
        table[k / 8] = (entry >> 1) ^ ((entry & 1) * 0xedb8_8320);
        k += 1;
    }
    table
};

const STEPS: [(i8, [f32; 2]); 3] = [(-128, [0.5, f32::INFINITY]), (0, [-0.0, 1e-3]), (127, [3e38, -1.0])];

#[device]
fn crc(word: u64) -> u32 {
    let mut crc = u32::MAX;
    for k in 0..8 {
        crc = CRC[(crc as u8 ^ (word >> (8 * k)) as u8) as usize] ^ crc >> 8;
    }
    !crc
}

fn constant_tables_are_looked_up() {
    assert_eq!(crc(u64::from_le_bytes(*b"12345678")), 0x9ae0_daaf);
    agrees!(|a, b, c| -> [u64; 3] {
        let (step, sizes) = STEPS[b as usize % 3];
        [crc(a) as u64, step as u64, sizes[c as usize % 2].to_bits() as u64]
    });
}

#[device]
fn pick(c: bool, s: [u8; 1], b: u8) -> [u8; 1] {
    if c { s } else { [b] }
}

#[device]
fn read_twice(c: bool, s: [u8; 1], b: u8) -> u8 {
    let (chosen, mut sum) = (pick(c, s, b), 0);
    if b > 1 {
        sum += chosen[0];
    }
    sum + chosen[0]
}

fn a_short_choice_of_arrays_is_read_in_a_block_and_after_it() {
    #[gpuarray::program::program]
    fn p(c: bool, s: [u8; 1], b: u8) -> u8 {
        read_twice(c, s, b)
    }

    let (compiled, mut result) = (Compiled::new(p::export()), 0u8);
    // C passes a struct of one byte as it does the byte.
    run!(compiled, false, 3u8, 20u8, &raw mut result).unwrap();
    assert_eq!(result, 40);
}
