//! Fourier transforms by `rustfft`, a line at a time.

use std::sync::{Arc, Mutex};

use gpuarray_core::__backend::{Direction, Recent, Scalar, Transform, lock};
use gpuarray_core::{Complex, Device, Result};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use crate::job::Job;
use crate::memory::{HostMemory, room, zeros};

type PlansOf<T> = Mutex<Recent<(usize, FftDirection), Arc<dyn Fft<T>>>>;

#[derive(Default)]
pub struct Plans(PlansOf<f32>, PlansOf<f64>);

impl Plans {
    pub fn transform(&self, device: &Device, transform: &Transform, memory: [&HostMemory; 2]) -> Result<()> {
        match transform.scalar {
            Scalar::F32 => run(device, &self.0, transform, memory),
            _ => run(device, &self.1, transform, memory),
        }
    }
}

/// `rustfft` ends the process if it runs out of memory, so first the most that it may ask for is tried.
fn plan<T: FftNum>(device: &Device, length: usize, way: FftDirection) -> Result<Arc<dyn Fft<T>>> {
    let is_smooth = [2, 3, 5, 7].into_iter().fold(length, without_factor) == 1;
    drop(room::<Complex<T>>(device, length * if is_smooth { 2 } else { 16 })?);
    Ok(FftPlanner::new().plan_fft(length, way))
}

fn without_factor(number: usize, factor: usize) -> usize {
    if number.is_multiple_of(factor) { without_factor(number / factor, factor) } else { number }
}

fn run<T: FftNum>(
    device: &Device,
    plans: &PlansOf<T>,
    transform: &Transform,
    [input, output]: [&HostMemory; 2],
) -> Result<()> {
    let Transform { direction, length, lines, is_across, offset, .. } = *transform;
    let way = if direction.is_inverse() { FftDirection::Inverse } else { FftDirection::Forward };
    let plan = lock(plans).get_or_make((length, way), || plan(device, length, way))?.clone();
    let [from, to] = transform.lengths();
    let place = |line: usize, j: usize, len: usize| if is_across { j * lines + line } else { line * len + j };
    let one = |line: usize, points: &mut [Complex<T>], scratch: &mut [Complex<T>]| {
        // SAFETY: any bits are a float, and nothing writes the input meanwhile.
        let (reals, complexes) = unsafe { (&*input.elements::<T>(), &*input.elements::<Complex<T>>()) };
        for (j, point) in points.iter_mut().enumerate() {
            *point = match direction {
                Direction::FromReal => reals[offset + place(line, j, from)].into(),
                _ if j < from => complexes[offset + place(line, j, from)],
                _ => complexes[offset + place(line, length - j, from)].conj(),
            };
        }
        plan.process_with_scratch(points, scratch);
        for (j, &point) in points[..to].iter().enumerate() {
            // SAFETY: nothing else has the output yet, and each line is written by one thread.
            unsafe {
                match direction {
                    Direction::ToReal => output.put(place(line, j, to), point.re),
                    _ => output.put(place(line, j, to), point),
                }
            }
        }
    };
    let some = |(): &mut (), lines: std::ops::Range<usize>| {
        Ok(zeros(device, length + plan.get_inplace_scratch_len()).map(|mut room| {
            let (points, scratch) = room.split_at_mut(length);
            lines.for_each(|line| one(line, points, scratch));
        }))
    };
    Job::in_chunks((lines, (1usize << 14).div_ceil(length)), || (), some)
        .expect("a transform has no checks")
        .into_iter()
        .collect()
}
