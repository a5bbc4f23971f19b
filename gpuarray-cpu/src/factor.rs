//! Factorisations, by `faer`.

use std::ops::Range;

use gpuarray_core::__backend::{Factor, Factorisation, Launch, Scalar, Section};
use gpuarray_core::{Complex, Result};
use gpuarray_faer::{Field, Job, Task};
use num_traits::Zero;

use crate::memory::{HostMemory, room, zeros};
use crate::threads::{in_pool, share};

/// The multiplications that are worth waking a thread for, and the fewest rows for which one matrix is given several.
const LEAST_WORK: usize = 1 << 16;
const LEAST_SHARED: usize = 256;

pub fn task_of(factorisation: &Factorisation) -> Option<Task> {
    Some(match factorisation.factor {
        Factor::Solve => Task::Solve,
        Factor::Triangular { is_lower } => Task::Triangular(is_lower),
        Factor::Cholesky => Task::Cholesky,
        Factor::Qr => return None,
        Factor::Eigh { vectors } => Task::Eigh(vectors),
        Factor::Svd { vectors } => Task::Svd(vectors),
    })
}

pub fn factor(launch: &Launch, all: &Factorisation) -> Result<()> {
    match (all.scalar, all.is_complex) {
        (Scalar::F32, false) => each::<f32>(launch, all, |x| x.to_bits().into()),
        (Scalar::F32, true) => each::<Complex<f32>>(launch, all, |z| z.re.to_bits().into()),
        (_, false) => each::<f64>(launch, all, f64::to_bits),
        (_, true) => each::<Complex<f64>>(launch, all, |z| z.re.to_bits()),
    }
}

fn each<T: Field + Zero + Copy + Send + Sync>(
    launch: &Launch,
    all: &Factorisation,
    real_bits: fn(T) -> u64,
) -> Result<()> {
    let (&Factorisation { count, n, sides, .. }, device) = (all, launch.device);
    let (task, output) = (task_of(all).expect("the backend asked for it"), launch.output().memory::<HostMemory>());
    // SAFETY: any bits are a `T`, and nothing writes the inputs meanwhile.
    let input = |k: usize| unsafe { &*launch.input(k).memory::<HostMemory>().elements::<T>() };
    let (a, b) = (input(0), if sides > 0 { input(1) } else { &[] });
    let is_parallel = n >= LEAST_SHARED && count < rayon::current_num_threads();
    let some = |(): &mut (), numbers: Range<usize>| {
        let (mut values, mut scratch) = (zeros::<T>(device, n)?, None);
        for number in numbers {
            let start = |section| all.start(section) + number * all.bytes(section);
            let [left, right] = [Section::Left, Section::Right].map(|section| {
                let (first, len) =
                    (output.range(start(section), all.bytes(section)), all.bytes(section) / size_of::<T>());
                // SAFETY: sections are aligned and apart, and only this thread has this matrix's parts of them.
                unsafe { std::slice::from_raw_parts_mut(first.cast::<T>(), len) }
            });
            right[..n * sides].copy_from_slice(&b[number * n * sides..][..n * sides]);
            let job =
                Job { task, n, input: &a[number * n * n..][..n * n], left, right, values: &mut values, is_parallel };
            let scratch = match &mut scratch {
                Some(scratch) => scratch,
                none => none.insert(room::<u8>(device, T::scratch_bytes(&job))?),
            };
            let iterates = matches!(task, Task::Eigh(_) | Task::Svd(_));
            // SAFETY: a `T` has no padding.
            let bytes = unsafe { std::slice::from_raw_parts(job.input.as_ptr().cast(), size_of_val(job.input)) };
            let has_failed = iterates && !all.is_finite(bytes) || !T::run(job, scratch.spare());
            let size = all.scalar.size();
            for (k, &value) in values.iter().enumerate().take(all.bytes(Section::Values) / size) {
                output.store(start(Section::Values) + k * size, size, real_bits(value));
            }
            for k in 0..all.bytes(Section::Integers) / 8 {
                // The pivots have the sign of the exchanges already.
                let integer = if all.factor == Factor::Solve { k as u64 + 1 } else { has_failed.into() };
                output.store(start(Section::Integers) + 8 * k, 8, integer);
            }
        }
        Ok(())
    };
    match is_parallel {
        true => in_pool(|| some(&mut (), 0..count)),
        false => share((count, LEAST_WORK.div_ceil(n * n * (n + sides))), || (), some),
    }
}
