//! Branches, loops and assignments happen in an export in the order that Rust gives them.

#![allow(clippy::complexity, clippy::needless_late_init, reason = "each odd form is under test")]

use gpuarray::prelude::*;
use gpuarray::program::*;

use crate::compiled::{Compiled, cpu};

gpuarray_tests::trials! {
    a_variable_is_read_before_it_is_changed;
    branches_and_matches_take_the_same_arm;
    loops_run_the_same_rounds;
    a_return_leaves_only_its_own_function;
    a_program_swaps_scalars_and_keeps_its_writes_when_it_returns_early;
    a_kernel_reads_an_element_before_it_changes_it;
}

#[device]
fn bump(x: &mut u64) -> u64 {
    *x = x.wrapping_mul(3).wrapping_add(1);
    *x
}

fn a_variable_is_read_before_it_is_changed() {
    agrees_named_or_not!(|a, b, c| -> [u64; 12] {
        let (mut x, mut y) = (a, b);
        let before = x;
        x ^= c;
        let sum = x ^ bump(&mut x) ^ x << 1;
        (x, y) = (y, x);
        let kept = x >> 1;
        if c & 1 == 1 {
            x = 5;
        }
        let (limit, mut rounds) = (y % 5, 0);
        for _ in 0..y % 7 {
            y = y / 2 + limit;
            rounds += 1;
        }
        let chosen = if x < y { x } else { y };
        x = !x;
        let is_less = x < y;
        y = x;
        let mut skipped = b;
        let both = is_less && bump(&mut skipped) & 1 == 0 || bump(&mut skipped) & 2 == 0;
        let mut unread = a;
        unread ^= b;
        _ = unread;
        let pair = (y, bump(&mut y));
        [before, sum, kept, limit, rounds, chosen, is_less as u64, both as u64, skipped, pair.0, pair.1, x]
    });
}

fn branches_and_matches_take_the_same_arm() {
    agrees_named_or_not!(|a, b, c| -> [u64; 9] {
        let arm = match a as i8 {
            -128 => 1,
            n @ -9..=-1 if b & 1 == 0 => -n as u64,
            0 | 2 | 4 => 20,
            n if n as u64 > c % 100 => 30,
            _ => 40,
        };
        let pair = match (a % 3, b < c) {
            (0, true) => a,
            (1, _) | (_, false) => b,
            _ => c,
        };
        let late;
        if a < b {
            late = a ^ 1;
        } else {
            late = b ^ 2;
        }
        let mut nested = 0;
        'found: {
            let inner;
            if c & 1 == 0 {
                if b & 1 == 0 {
                    inner = 7;
                } else {
                    inner = 8;
                }
            } else {
                break 'found;
            }
            nested = inner;
        }
        let block = 'value: {
            if a & 2 == 0 {
                break 'value 1;
            }
            if b & 2 == 0 { 2 } else { 3 }
        };
        let guarded = if b != 0 { a / b } else { 0 } ^ if c < 64 { a << c } else { 1 };
        let chain = if a < 5 {
            1
        } else if b < 5 {
            2
        } else if c < 5 {
            3
        } else {
            4
        };
        let mut only_else = 3;
        if a & 4 == 0 {
        } else {
            only_else = b;
        }
        [arm, pair, late, nested, block, guarded, chain, only_else, matches!(c as u8, 3..=9 | 255) as u64]
    });
}

fn loops_run_the_same_rounds() {
    agrees_named_or_not!(|a, b, c| -> [u64; 8] {
        let mut trail = 0u64;
        'rows: for i in 0..a % 6 {
            'columns: for j in (0..=b % 6).rev() {
                for k in (1..9).step_by(c as usize % 3 + 1) {
                    if k == j {
                        continue 'columns;
                    } else if i + j + k == 11 {
                        continue 'rows;
                    } else if i * j * k == 24 {
                        break 'rows;
                    } else if k == i {
                        continue;
                    } else if k > 6 {
                        break;
                    }
                    trail = trail.wrapping_mul(31).wrapping_add(i + 7 * j + 49 * k);
                }
                trail ^= 1;
            }
            trail ^= 2;
        }
        let (mut n, mut steps) = (a % 1000, 0);
        while n > 1 && (steps < 20 || n % 2 == 0) && n != b % 16 {
            steps += 1;
            if n % 2 == 0 {
                n /= 2;
                continue;
            }
            n = 3 * n + 1;
        }
        let mut state = b;
        let found = loop {
            if bump(&mut state) % 5 < 2 || state < 9 {
                break state;
            }
            state >>= 2;
        };
        let mut edges = 0u64;
        for i in a as u8 | 0xf0..=255 {
            edges += i as u64;
        }
        for i in -128..(b as i8).min(-120) {
            edges = edges.wrapping_mul(3) ^ i as u64;
        }
        let (mut left, mut done, mut sum) = (c % 9, false, 0);
        while !done {
            let mut fresh = 1;
            fresh += left;
            sum += fresh;
            done = left == 0;
            left = left.saturating_sub(2);
        }
        let mut tested = a % 50;
        while bump(&mut tested) < 1000 {}
        let mut counter = b % 4;
        loop {
            let now = counter;
            if !(now < 9) {
                break;
            }
            counter = now + 1;
            sum += now * counter;
        }
        [trail, n, steps, found, edges, sum, tested, counter]
    });
}

#[device]
fn first_factor(n: u64) -> u64 {
    if n < 2 {
        return 0;
    }
    for k in 2..n {
        let mut multiple = k;
        while multiple <= n {
            if multiple == n {
                return k;
            }
            multiple += k;
        }
    }
    n
}

#[device]
fn raise(x: &mut u64, floor: u64) {
    if *x >= floor {
        return;
    }
    *x = floor;
}

fn a_return_leaves_only_its_own_function() {
    agrees!(|a, b, c| -> [u64; 3] {
        let mut x = b;
        for k in 0..3 {
            raise(&mut x, c / (k + 1));
            x ^= first_factor(k + a % 9);
        }
        [first_factor(a % 200), first_factor(first_factor(b % 50) + 8), x]
    });
}

#[program]
fn sort_pairs(pairs: &mut [[i32; 2]], low: &mut i32, high: &mut i32) -> u32 {
    std::mem::swap(low, high);
    par_for(0..pairs.len(), |i| {
        let [mut x, mut y] = pairs[i];
        if x <= y {
            return;
        }
        std::mem::swap(&mut x, &mut y);
        pairs[i] = [x, y];
    });
    for i in 0..pairs.len() {
        let earlier = pairs[i][0];
        pairs[i][0] = *low;
        if earlier == *high {
            return i as u32;
        }
        *low = earlier;
    }
    99
}

fn a_program_swaps_scalars_and_keeps_its_writes_when_it_returns_early() {
    let (given, expected) = ([[2, 1], [3, 4], [6, 5], [8, 7]], ([[-9, 2], [1, 4], [3, 6], [7, 8]], 3, 5, 2));
    let (mut pairs, mut low, mut high) = (given, 5, -9);
    let found = sort_pairs(&cpu(), &mut pairs, &mut low, &mut high).unwrap();
    assert_eq!((pairs, low, high, found), expected);

    let compiled = Compiled::new(sort_pairs::export());
    let (mut pairs, mut low, mut high, mut found) = (given, 5, -9, 0u32);
    run!(compiled, pairs.as_mut_ptr(), 4usize, &raw mut low, &raw mut high, &raw mut found).unwrap();
    assert_eq!((pairs, low, high, found), expected);
}

#[program]
fn shuffle(cells: &mut [[u32; 4]], counts: &mut [u32], mut shift: u32) {
    for _ in 0..2 {
        par_for(0..cells.len(), |i| {
            (cells[i][0], cells[i][1]) = (cells[i][1], cells[i][0] + shift);
            cells[i][2] += counts[i] + {
                counts.atomic_add(i, 10);
                counts[i]
            };
            cells[i][cells[i][3] as usize % 4] += 1;
        });
        shift *= 2;
    }
}

fn a_kernel_reads_an_element_before_it_changes_it() {
    let expected = ([[12, 23, 63, 4]], [25]);
    let (mut cells, mut counts) = ([[1, 2, 3, 4]], [5u32]);
    shuffle(&cpu(), &mut cells, &mut counts, 10).unwrap();
    assert_eq!((cells, counts), expected);

    let compiled = Compiled::new(shuffle::export());
    let (mut cells, mut counts) = ([[1u32, 2, 3, 4]], [5u32]);
    run!(compiled, cells.as_mut_ptr(), 1usize, counts.as_mut_ptr(), 1usize, 10u32).unwrap();
    assert_eq!((cells, counts), expected);
}
