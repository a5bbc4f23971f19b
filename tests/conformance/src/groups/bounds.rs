//! Checks that tracing can prove needless are dropped. These cases walk each kind of proof up to its
//! edge and one step past it, where the fault must still be reported.

use super::prelude::*;

cases! {
    offsets_and_scales_of_the_index;
    guards_and_early_returns;
    clamped_wrapped_and_masked_indices;
    loop_variables;
    a_guard_ends_with_its_branch;
}

const LEN: usize = 8;

/// Runs `from_fn!` with a closure of `i`, a table `a` and a captured `k`, over lengths and `k`s around
/// the table's. It must fail exactly when the same code on the host indexes out of bounds.
macro_rules! faults_as_rust_would {
    ($dev:expr, |$a:ident, $i:ident, $k:ident| $body:expr) => {{
        let table = vector($dev, &(1..=LEN).collect::<Vec<_>>())?;
        for (count, $k) in
            [1, LEN - 1, LEN, LEN + 1].into_iter().flat_map(|count| (0..=LEN + 1).map(move |k| (count, k)))
        {
            let watched = Watched::default();
            let expected: Vec<usize> = {
                let $a = &watched;
                (0..count).map(|$i: usize| $body).collect()
            };
            let $a = &table;
            let found = from_fn!($dev, [count], |[$i]| $body)
                .to_vec()
                .map_err(|error| matches!(error, gpuarray::Error::Fault { .. }));
            same((count, $k, found), (count, $k, if watched.strayed.get() { Err(true) } else { Ok(expected) }))?;
        }
    }};
}

/// The host's copy of the table, which notes a bad index instead of panicking.
#[derive(Default)]
struct Watched {
    strayed: std::cell::Cell<bool>,
}

impl std::ops::Index<usize> for Watched {
    type Output = usize;

    fn index(&self, index: usize) -> &usize {
        self.strayed.set(self.strayed.get() || index >= LEN);
        &[1, 2, 3, 4, 5, 6, 7, 8][index % LEN]
    }
}

fn offsets_and_scales_of_the_index(dev: &Device) -> Check {
    faults_as_rust_would!(dev, |a, i, k| a[i + k]);
    faults_as_rust_would!(dev, |a, i, k| a[k.wrapping_sub(i)]);
    faults_as_rust_would!(dev, |a, i, k| a[i * k / 3]);
    faults_as_rust_would!(dev, |a, i, k| a[(k as i32 - i as i32) as u8 as usize]);
    Ok(())
}

fn guards_and_early_returns(dev: &Device) -> Check {
    faults_as_rust_would!(dev, |a, i, k| if i == 0 || i == k { 0 } else { a[i - 1] + a[i + 1] });
    faults_as_rust_would!(dev, |a, i, k| if i >= 1 && i + 1 < k { a[i - 1] + a[i + 1] } else { 0 });
    faults_as_rust_would!(dev, |a, i, k| if i.wrapping_sub(2) < k { 0 } else { a[i.wrapping_sub(k)] });
    faults_as_rust_would!(dev, |a, i, k| {
        if i > k {
            return 0;
        }
        match i {
            0 => 0,
            _ => a[i - 1] + a[i],
        }
    });
    Ok(())
}

fn clamped_wrapped_and_masked_indices(dev: &Device) -> Check {
    faults_as_rust_would!(dev, |a, i, k| a[(i + 3).min(k)] + a[i.saturating_sub(1)]);
    faults_as_rust_would!(dev, |a, i, k| a[(i + 5) % (k + 1)]);
    faults_as_rust_would!(dev, |a, i, k| a[(i + 7) & k]);
    faults_as_rust_would!(dev, |a, i, k| a[(i as isize - 1).clamp(0, k as isize) as usize]);
    faults_as_rust_would!(dev, |a, i, k| a[if i < k { i } else { i - k }]);
    Ok(())
}

fn loop_variables(dev: &Device) -> Check {
    macro_rules! summing {
        (|$i:ident, $k:ident| $range:expr) => {
            faults_as_rust_would!(dev, |a, $i, $k| {
                let mut sum = 0;
                for j in $range {
                    sum += a[j];
                }
                sum
            })
        };
    }
    summing!(|i, k| i..k);
    summing!(|i, k| (i..=k).rev());
    summing!(|i, k| (0..i + k).step_by(2));
    Ok(())
}

fn a_guard_ends_with_its_branch(dev: &Device) -> Check {
    faults_as_rust_would!(dev, |a, i, k| {
        let mut sum = if i < k { a[i.min(7)] } else { 0 };
        for _ in 0..2 {
            if i >= k {
                break;
            }
            sum += 1;
        }
        'inner: {
            if i > 3 {
                break 'inner;
            }
            sum += 1;
        }
        sum + a[i]
    });
    Ok(())
}
