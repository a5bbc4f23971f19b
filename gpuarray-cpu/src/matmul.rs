//! Matrix products: of floats by `gemm`, and of integers by plain loops.

use gemm::Parallelism;
use gpuarray_core::__backend::{Matrix, Product, Scalar};
use gpuarray_core::{Complex, Device, Float, Integer, Number, Result, bf16, f16};
use num_traits::{One, WrappingAdd, WrappingMul, Zero};

use crate::memory::{HostMemory, Working, zeros};
use crate::threads::{in_pool, map_each};

/// The multiplications that are worth waking a thread for.
const LEAST_WORK: usize = 1 << 17;
/// The same for `gemm`'s own threads, which it waits for.
const LEAST_POOLED: usize = 1 << 23;

/// Some matrices of a buffer, and where the one in hand starts.
#[derive(Clone, Copy)]
struct Factor<'a, T> {
    elements: &'a [T],
    matrix: Matrix,
}

impl<T: Copy> Factor<'_, T> {
    fn place(&self, row: usize, column: usize) -> usize {
        let Matrix { offset, row: down, column: along } = self.matrix;
        offset.wrapping_add_signed(row as isize * down + column as isize * along)
    }

    fn at(&self, row: usize, column: usize) -> T {
        self.elements[self.place(row, column)]
    }

    /// A dense copy, with each element converted.
    fn copied<U: Zero + Copy>(
        &self,
        device: &Device,
        [rows, columns]: [usize; 2],
        convert: impl Fn(T) -> U,
    ) -> Result<Working<U>> {
        let mut copy = zeros(device, rows * columns)?;
        for (row, line) in copy.chunks_mut(columns).enumerate() {
            line.iter_mut().enumerate().for_each(|(column, element)| *element = convert(self.at(row, column)));
        }
        Ok(copy)
    }
}

pub fn multiply(device: &Device, product: &Product, memory: [&HostMemory; 3]) -> Result<()> {
    match (product.scalar, product.is_complex) {
        (Scalar::F32, false) => each(device, product, memory, floats::<f32>),
        (Scalar::F64, false) => each(device, product, memory, floats::<f64>),
        (Scalar::F32, true) => each(device, product, memory, floats::<Complex<f32>>),
        (Scalar::F64, true) => each(device, product, memory, floats::<Complex<f64>>),
        (Scalar::F16, _) => each(device, product, memory, halves::<f16>),
        (Scalar::BF16, _) => each(device, product, memory, halves::<bf16>),
        (integer, _) => match integer.size() {
            1 => each(device, product, memory, integers::<u8>),
            2 => each(device, product, memory, integers::<u16>),
            4 => each(device, product, memory, integers::<u32>),
            _ => each(device, product, memory, integers::<u64>),
        },
    }
}

type Multiplier<T> = fn(&Device, &Product, [Factor<T>; 2], &mut [T]) -> Result<()>;

/// Gives `work` each band of `size` elements, with its number. A thread takes at least `least` of them.
fn in_bands<T: Send>(
    all: &mut [T],
    size: usize,
    least: usize,
    work: impl Fn((usize, &mut [T])) -> Result<()> + Send + Sync,
) -> Result<()> {
    match all.len() <= size.saturating_mul(least) {
        true => all.chunks_mut(size).enumerate().try_for_each(work),
        false => {
            let some = |(): &mut (), (bands, first): (&mut [T], usize)| {
                (first..).zip(bands.chunks_mut(size)).try_for_each(&work)
            };
            map_each(all.chunks_mut(size * least).zip((0..).step_by(least)), || (), some).map(drop)
        }
    }
}

/// Runs `one` on each matrix of the output.
fn each<T: Send + Sync>(
    device: &Device,
    product: &Product,
    [a, b, c]: [&HostMemory; 3],
    one: Multiplier<T>,
) -> Result<()> {
    // SAFETY: any bits are a `T`. Nothing writes the inputs meanwhile, and nothing else has the output yet.
    let (a, b, c) = unsafe { (&*a.elements::<T>(), &*b.elements::<T>(), &mut *c.elements::<T>()) };
    let size = product.m * product.n;
    // The axes of the batch in the output's order.
    let mut ordered = *product;
    ordered.batches.sort_by_key(|axis| -axis.strides[2]);
    let run = |(number, output): (usize, &mut [T])| {
        let [in_a, in_b, _] = ordered.starts(number);
        let factors = [(a, product.a, in_a), (b, product.b, in_b)];
        one(
            device,
            product,
            factors.map(|(elements, matrix, offset)| Factor { elements, matrix: Matrix { offset, ..matrix } }),
            output,
        )
    };
    let (c, least) = (&mut c[..product.count() * size], LEAST_WORK.div_ceil(size.saturating_mul(product.k)));
    in_bands(c, size, least, run)
}

fn floats<T: Copy + Zero + One + Send + Sync + 'static>(
    _: &Device,
    product: &Product,
    [a, b]: [Factor<T>; 2],
    output: &mut [T],
) -> Result<()> {
    let Product { m, n, k, .. } = *product;
    for (factor, rows, columns) in [(a, m, k), (b, k, n)] {
        let corners = [(0, 0), (0, columns - 1), (rows - 1, 0), (rows - 1, columns - 1)];
        assert!(corners.iter().all(|&(row, column)| factor.place(row, column) < factor.elements.len()));
    }
    let is_large = output.len().saturating_mul(k) > LEAST_POOLED;
    let mut multiply = move |threads| {
        let [in_a, in_b] = [a, b].map(|factor| factor.elements.as_ptr().wrapping_add(factor.matrix.offset));
        // SAFETY: the corners of both factors are in bounds, so all their elements are. The output has
        // `m` rows of `n`.
        #[rustfmt::skip]
        unsafe {
            gemm::gemm(
                m, n, k, output.as_mut_ptr(), 1, n as isize, false,
                in_a, a.matrix.column, a.matrix.row, in_b, b.matrix.column, b.matrix.row,
                T::zero(), T::one(), false, false, false, threads,
            )
        };
    };
    let threads = if is_large { Parallelism::Rayon(0) } else { Parallelism::None };
    // It packs into a thread-local, which a thread that is ending may have dropped.
    match gemm_common::gemm::L2_SLAB.try_with(|_| ()) {
        Ok(()) if is_large => in_pool(|| multiply(threads)),
        Ok(()) => multiply(threads),
        Err(_) => in_pool(|| rayon::scope(|_| multiply(threads))),
    }
    Ok(())
}

/// `gemm` has halves too, but rounds their sums at the end of each block.
fn halves<T: Float>(device: &Device, product: &Product, [a, b]: [Factor<T>; 2], output: &mut [T]) -> Result<()> {
    let Product { m, n, k, .. } = *product;
    let (a, b, mut wide) =
        (a.copied(device, [m, k], T::cast::<f32>)?, b.copied(device, [k, n], T::cast::<f32>)?, zeros(device, m * n)?);
    let dense = |elements, row: usize| Factor { elements, matrix: Matrix { offset: 0, row: row as isize, column: 1 } };
    floats(device, product, [dense(&a[..], k), dense(&b[..], n)], &mut wide)?;
    output.iter_mut().zip(&*wide).for_each(|(element, sum)| *element = sum.cast());
    Ok(())
}

fn integers<T: Integer + WrappingAdd + WrappingMul>(
    device: &Device,
    product: &Product,
    [a, b]: [Factor<T>; 2],
    output: &mut [T],
) -> Result<()> {
    /// The rows of the output that share each row of `b` while it is in the cache.
    const ROWS: usize = 8;
    let Product { n, k, .. } = *product;
    let b = b.copied(device, [k, n], |element| element)?;
    in_bands(output, ROWS * n, LEAST_WORK.div_ceil(ROWS * n * k), |(band, sums)| {
        sums.fill(T::zero());
        for (inner, of_b) in b.chunks(n).enumerate() {
            for (row, sums) in (band * ROWS..).zip(sums.chunks_mut(n)) {
                let factor = a.at(row, inner);
                sums.iter_mut().zip(of_b).for_each(|(sum, other)| *sum = sum.wrapping_add(&factor.wrapping_mul(other)));
            }
        }
        Ok(())
    })
}
