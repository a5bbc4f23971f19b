//! What Rust accepts, C's compilers accept without a warning, though they can see that it is pointless.

#![allow(dead_code, clippy::correctness, clippy::needless_range_loop, reason = "each odd form is under test")]

gpuarray_tests::trials! {
    code_that_does_nothing_or_never_runs_draws_no_warning;
}

fn code_that_does_nothing_or_never_runs_draws_no_warning() {
    agrees_named_or_not!(|a, b, c| -> [u64; 8] {
        let (mut same, mut spun, mut table) = (a, 0u64, [b; 4]);
        same = same;
        table[1] = table[1];
        for _ in 0..c % 4 {
            spun += 1;
        }
        let mut only_written = [0u8; 2];
        only_written[a as usize % 2] = 1;
        let _never_read = (a / (b | 1), only_written);
        for _ in 0..3 {}
        let (size, wide) = (2 + 2, 60 + 10);
        for k in 0..size + 2 {
            if k < size {
                table[k] ^= k as u64;
            }
        }
        let mut once = 0;
        while once < 5 {
            once += spun + 1;
            break;
        }
        let (x, y) = (a as u8, b as u16);
        [
            same ^ same,
            if size < 4 { table[size] } else { table[size - 1] },
            if wide < 64 { a << wide } else { a.wrapping_shl(wide) },
            once,
            ((x ^ 0xff) == c as u8) as u64 + ((y ^ 0xffff) < c as u16) as u64 + (x ^ 255 == 0) as u64,
            (2 ^ 8) + (10 ^ a >> 1) + (a == a) as u64 + (x < 3 && x > 5) as u64 + (x != 1 || x != 2) as u64,
            (a << 1 != 0 && b.wrapping_mul(c) != 0) as u64 + ((a < b) as u8 == 2) as u64,
            if size == 4 { 1 } else { (i32::MIN / (size as i32 - 5)) as u64 },
        ]
    });
}
