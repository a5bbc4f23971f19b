//! Whole algorithms of several kernels, exported and compared with plain Rust.

use gpuarray::f16;
use gpuarray::program::*;

use crate::compiled::{Compiled, cpu};

gpuarray_tests::trials! {
    a_scan_sweeps_up_and_down_at_any_length;
    an_iterated_stencil_gives_the_bits_of_plain_loops;
    a_histogram_is_gathered_by_atomics_of_each_width;
}

/// Blelloch's exclusive scan. Gives the total.
#[program]
pub fn scan(input: &[i64], output: &mut [i64]) -> i64 {
    let size = input.len().next_power_of_two();
    let levels = size.ilog2();
    let mut tree = temporary::<i64>(size);
    par_for(0..input.len(), |i| tree[i] = input[i]);
    for level in 0..levels {
        let half = 1usize << level;
        par_for((2 * half - 1..size).step_by(2 * half), |i| tree[i] += tree[i - half]);
    }
    let total = tree[size - 1];
    tree[size - 1] = 0;
    for level in (0..levels).rev() {
        let half = 1usize << level;
        par_for((2 * half - 1..size).step_by(2 * half), |i| {
            let left = tree[i - half];
            tree[i - half] = tree[i];
            tree[i] += left;
        });
    }
    par_for(0..input.len(), |i| output[i] = tree[i]);
    total
}

fn a_scan_sweeps_up_and_down_at_any_length() {
    let (compiled, mut rng) = (Compiled::new(scan::export()), fastrand::Rng::with_seed(1));
    for n in [0, 1, 2, 3, 256, 257, 100_003] {
        let input: Vec<_> = (0..n).map(|_| rng.i64(-1 << 40..1 << 40)).collect();
        let sums: Vec<_> = input.iter().scan(0, |sum, x| Some(std::mem::replace(sum, *sum + x))).collect();
        let (expected, mut output) = ((input.iter().sum(), sums), vec![-1; n]);
        assert_eq!((scan(&cpu(), &input, &mut output).unwrap(), output), expected);

        let (mut total, mut output) = (-1i64, vec![-1i64; n]);
        run!(compiled, input.as_ptr(), n, output.as_mut_ptr(), n, &raw mut total).unwrap();
        assert_eq!((total, output), expected);
    }
}

/// Diffuses heat over a plate whose edges are held.
#[program]
fn diffuse(plate: &mut [f32], rows: usize, columns: usize, rate: f32, steps: u32) {
    assert!(plate.len() == rows * columns, "the plate has another shape");
    let (mut now, mut next) = (temporary::<f32>(plate.len()), temporary::<f32>(plate.len()));
    par_for(0..plate.len(), |k| now[k] = plate[k]);
    for _ in 0..steps {
        par_for([rows, columns], |[i, j]| {
            let k = i * columns + j;
            if i == 0 || j == 0 || i == rows - 1 || j == columns - 1 {
                next[k] = now[k];
                return;
            }
            next[k] = now[k] + rate * (now[k - columns] + now[k + columns] + now[k - 1] + now[k + 1] - 4.0 * now[k]);
        });
        std::mem::swap(&mut now, &mut next);
    }
    par_for(0..plate.len(), |k| plate[k] = now[k]);
}

fn an_iterated_stencil_gives_the_bits_of_plain_loops() {
    let (compiled, mut rng) = (Compiled::new(diffuse::export()), fastrand::Rng::with_seed(2));
    for (rows, columns, steps) in [(0, 5, 2), (1, 1, 1), (3, 3, 0), (37, 53, 25), (64, 16, 4)] {
        let given: Vec<_> = (0..rows * columns).map(|_| rng.f32()).collect();
        let mut expected = given.clone();
        for _ in 0..steps {
            let old = expected.clone();
            for k in (1..rows.max(1) - 1).flat_map(|i| (1..columns - 1).map(move |j| i * columns + j)) {
                expected[k] += 0.21 * (old[k - columns] + old[k + columns] + old[k - 1] + old[k + 1] - 4.0 * old[k]);
            }
        }
        let mut plate = given.clone();
        diffuse(&cpu(), &mut plate, rows, columns, 0.21, steps).unwrap();
        assert_eq!(plate, expected);

        let (compiled, mut plate) = (&compiled, given);
        run!(compiled, plate.as_mut_ptr(), plate.len(), rows, columns, 0.21f32, steps).unwrap();
        assert_eq!(plate, expected);
    }
}

#[program]
fn histogram(x: &[i32], counts: &mut [u32], bytes: &mut [u8], least: &mut [i64], sums: &mut [f32], most: &mut [f16]) {
    par_for(0..x.len(), |i| {
        let bin = x[i].rem_euclid(counts.len() as i32) as usize;
        counts.atomic_add(bin, 1);
        bytes.atomic_add(bin, 3);
        least.atomic_min(bin, (x[i] as i64) << 33);
        sums.atomic_add(bin, x[i] as f32);
        most.atomic_max(bin, f16::from_f32(x[i] as f32));
    });
}

fn a_histogram_is_gathered_by_atomics_of_each_width() {
    const BINS: usize = 7;
    let mut rng = fastrand::Rng::with_seed(3);
    // The sums stay whole numbers that an `f32` holds, so their order does not matter.
    let x: Vec<_> = (0..5000).map(|_| rng.i32(-2000..2000)).collect();
    let start = ([1u32; BINS], [250u8; BINS], [0i64; BINS], [0.5f32; BINS], [f16::NEG_INFINITY; BINS]);
    let mut expected = start;
    for &x in &x {
        let bin = x.rem_euclid(BINS as i32) as usize;
        expected.0[bin] += 1;
        expected.1[bin] = expected.1[bin].wrapping_add(3);
        expected.2[bin] = expected.2[bin].min(i64::from(x) << 33);
        expected.3[bin] += x as f32;
        expected.4[bin] = expected.4[bin].max(f16::from_f32(x as f32));
    }
    let mut found = start;
    histogram(&cpu(), &x, &mut found.0, &mut found.1, &mut found.2, &mut found.3, &mut found.4).unwrap();
    assert_eq!(found, expected);

    let (compiled, mut found) = (Compiled::new(histogram::export()), start);
    let (counts, bytes, least) = (&raw mut found.0, &raw mut found.1, &raw mut found.2);
    let (sums, most) = (&raw mut found.3, &raw mut found.4);
    run!(compiled, x.as_ptr(), x.len(), counts, BINS, bytes, BINS, least, BINS, sums, BINS, most, BINS).unwrap();
    assert_eq!(found, expected);
}
