//! Loops that every element goes round equally often, which a backend may unroll or run for several elements at once.

#![allow(clippy::needless_range_loop, clippy::manual_swap, reason = "closures have no iterators")]

use super::prelude::*;

cases! {
    a_local_array_is_sorted_by_swaps;
    rounds_may_be_skipped_or_left;
    each_type_is_carried_round;
    a_long_chain_ends_at_any_length;
    a_fault_in_a_late_round_names_its_index;
    a_table_is_indexed_in_each_round;
}

fn numbers() -> Vec<i32> {
    (-20..300).collect()
}

fn a_local_array_is_sorted_by_swaps(dev: &Device) -> Check {
    agrees!(dev, numbers(), |x| {
        let mut all = [[0.0f32; 3]; 2];
        for k in 0..6 {
            all[k / 3][k % 3] = ((x * 37 + k as i32 * 101) % 17) as f32;
        }
        for end in (1..6).rev() {
            for k in 0..end {
                let (a, b) = (all[k / 3][k % 3], all[(k + 1) / 3][(k + 1) % 3]);
                if a > b {
                    all[k / 3][k % 3] = b;
                    all[(k + 1) / 3][(k + 1) % 3] = a;
                }
            }
        }
        all
    })
}

fn rounds_may_be_skipped_or_left(dev: &Device) -> Check {
    agrees!(dev, numbers(), |x| {
        let (mut seen, mut total) = ([0; 4], 0);
        'rows: for row in 0..4 {
            if (x >> row) & 1 == 1 {
                total += 1000;
                continue;
            }
            for column in (0..9).step_by(2) {
                if row == 1 && column == 4 {
                    break;
                }
                if x % 7 == column && total > 1000 {
                    continue 'rows;
                }
                seen[row] += column;
                total += 1;
            }
        }
        for k in 0..4 {
            if seen[k] == 20 && x % 3 == 0 {
                return (seen, -total);
            }
        }
        (seen, total)
    })
}

fn each_type_is_carried_round(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let rounds = std::hint::black_box(11);
    agrees!(dev, numbers(), |x| {
        let (mut byte, mut short, mut word, mut long) = (x as u8, x as i16, x as u32, x as i64);
        let (mut single, mut double, mut is_odd) = (x as f32, x as f64, false);
        for round in 0..rounds {
            is_odd ^= double < single as f64 || word % 3 == 0;
            byte = byte.wrapping_mul(3) ^ round as u8;
            short = (short >> 1).wrapping_add(byte as i16);
            word = word.rotate_left(round).max(single as u32) ^ is_odd as u32;
            long = long.wrapping_mul(short as i64) / 5;
            single = if is_odd { (single * 0.75).round() } else { (word >> 20) as f32 - double as f32 };
            double = if short > 200 { double.abs().sqrt() } else { double.min(single.copysign(-1.0) as f64) };
        }
        ((byte, short, word, long), (single, double, is_odd))
    })
}

fn a_long_chain_ends_at_any_length(dev: &Device) -> Check {
    [1, 3, 4, 7, 8, 13, 16, 4099].into_iter().try_for_each(|len| {
        agrees!(dev, noise::<u32>(1, len), |x| {
            let mut crc = x;
            for _ in 0..32 {
                crc = if crc & 1 == 1 { crc >> 1 ^ 0xEDB8_8320 } else { crc >> 1 };
            }
            crc
        })
    })
}

fn a_fault_in_a_late_round_names_its_index(dev: &Device) -> Check {
    let (table, rounds) = (vector(dev, &[0.5f32; 100])?, std::hint::black_box(9));
    (0..20).step_by(3).try_for_each(|bad| {
        let starts = vector(dev, &Vec::from_iter((0..21).map(|k| if k == bad { 92 } else { k })))?;
        let sums = broadcast!(
            |start| {
                let mut sum = start as f32;
                for k in 0..rounds {
                    sum = (sum * sum + 1.0).sqrt() / 3.0 + table[start + k];
                }
                sum
            },
            &starts
        );
        fails(sums.to_vec(), &["index 100 is out of bounds for length 100"])
    })
}

fn a_table_is_indexed_in_each_round(dev: &Device) -> Check {
    const BOX: [u8; 8] = [3, 7, 0, 5, 6, 1, 4, 2];
    let weights = std::hint::black_box([1.5f32, -2.0, 0.25, 8.0, 3.0, -0.5, 1.0, 0.0]);
    agrees!(dev, numbers(), |x| {
        let (mut at, mut sum, mut counts) = (x as usize % 8, 0.0, [0u16; 300]);
        for round in 0..100 {
            at = (BOX[at] as usize + round) % 8;
            sum += weights[at];
            counts[at * 40] += 1;
        }
        (sum, counts[0], counts[280])
    })
}
