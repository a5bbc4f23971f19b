//! Work that a library may do, on inputs that lie in memory. Nothing fuses into it.

use std::fmt;

use super::Factorisation;
use crate::element::{Scalar, Type};
use crate::layout::Axes;

/// It writes one dense output, which is not empty.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "it is always in a box")]
pub enum Routine {
    Matmul(Product),
    Fft(Transform),
    /// Only for a backend that has said that it [`factors`](crate::device::Backend::factors) it.
    Factor(Factorisation),
}

/// For each index of the batches, an `m` by `k` matrix of the first input times a `k` by `n` one of the second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Product {
    /// The element, or each of its parts.
    pub scalar: Scalar,
    pub is_complex: bool,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: Matrix,
    pub b: Matrix,
    /// At least one axis, with the longest last.
    pub batches: Axes<Batch>,
}

/// Where the first matrix of an input lies, in elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix {
    pub offset: usize,
    pub row: isize,
    pub column: isize,
}

/// One axis of a batch, with its strides in the two inputs and in the output.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Batch {
    pub count: usize,
    pub strides: [isize; 3],
}

impl Matrix {
    /// Whether it is transposed, and its leading dimension, if BLAS can take it.
    pub fn for_blas(&self, rows: usize, columns: usize) -> Option<(bool, usize)> {
        match (self.row, self.column) {
            (row, 1) if row >= columns as isize => Some((false, row as usize)),
            (1, column) if column >= rows as isize => Some((true, column as usize)),
            _ => None,
        }
    }
}

impl Product {
    pub fn element_bytes(&self) -> usize {
        self.scalar.size() << usize::from(self.is_complex)
    }

    /// The matrices in the output.
    pub fn count(&self) -> usize {
        self.batches.iter().map(|axis| axis.count).product()
    }

    /// The longest axis of the batch, which one call of a library takes whole.
    pub fn run(&self) -> Batch {
        self.batches[self.batches.len() - 1]
    }

    /// Where the matrices with this number start, in the two inputs and the output.
    pub fn starts(&self, mut number: usize) -> [usize; 3] {
        let mut starts = [self.a.offset, self.b.offset, 0];
        for axis in self.batches.iter().rev() {
            let index = (number % axis.count) as isize;
            starts = std::array::from_fn(|k| starts[k].wrapping_add_signed(index * axis.strides[k]));
            number /= axis.count;
        }
        starts
    }

    /// The starts of each run.
    pub fn runs(&self) -> impl Iterator<Item = [usize; 3]> {
        (0..self.count()).step_by(self.run().count).map(|number| self.starts(number))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Forward,
    Inverse,
    /// Forward, giving only the first `length / 2 + 1` results.
    FromReal,
    /// The inverse of that. Its input is its own, to destroy, and is real where symmetry requires.
    ToReal,
}

impl Direction {
    pub fn name(self) -> &'static str {
        ["fft", "ifft", "rfft", "irfft"][self as usize]
    }

    pub fn is_inverse(self) -> bool {
        matches!(self, Direction::Inverse | Direction::ToReal)
    }
}

/// Unscaled Fourier transforms, of `f32` or `f64`, of the lines of a dense input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transform {
    pub scalar: Scalar,
    pub direction: Direction,
    pub length: usize,
    pub lines: usize,
    /// Whether the lines are the columns of a matrix, and not its rows. Only complex lines may be.
    pub is_across: bool,
    /// The input's first element, which is aligned as a complex number is.
    pub offset: usize,
}

impl Transform {
    /// The elements of a line in the input, and in the output.
    pub fn lengths(&self) -> [usize; 2] {
        match self.direction {
            Direction::FromReal => [self.length, self.length / 2 + 1],
            Direction::ToReal => [self.length / 2 + 1, self.length],
            _ => [self.length; 2],
        }
    }

    /// The bytes of an element of the input, and of the output.
    pub fn element_bytes(&self) -> [usize; 2] {
        [Direction::FromReal, Direction::ToReal].map(|real| self.scalar.size() << usize::from(self.direction != real))
    }
}

impl Routine {
    pub fn scalar(&self) -> Scalar {
        match self {
            Routine::Matmul(product) => product.scalar,
            Routine::Fft(transform) => transform.scalar,
            Routine::Factor(factorisation) => factorisation.scalar,
        }
    }

    /// The bytes that it reads, counting each element once.
    pub(crate) fn bytes_read(&self) -> usize {
        match self {
            Routine::Matmul(it) => {
                let moving =
                    |k: usize| it.batches.iter().filter(move |axis| axis.strides[k] != 0).map(|axis| axis.count);
                let lines = moving(0).product::<usize>() * it.m + moving(1).product::<usize>() * it.n;
                lines.saturating_mul(it.k).saturating_mul(it.element_bytes())
            }
            Routine::Fft(it) => (it.lines * it.lengths()[0]).saturating_mul(it.element_bytes()[0]),
            Routine::Factor(it) => it.count * it.m * (it.n + it.sides) * it.element_bytes(),
        }
    }
}

impl fmt::Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Routine::Matmul(it) => write!(f, "matmul of {} x [{}, {k}] by [{k}, {}]", it.count(), it.m, it.n, k = it.k),
            Routine::Factor(it) => it.fmt(f),
            Routine::Fft(it) => {
                let name = it.direction.name();
                write!(f, "{name} of {} {} of {}", it.lines, if it.is_across { "columns" } else { "rows" }, it.length)
            }
        }
    }
}

/// The scalar of a number, or of the parts of a complex one, and whether it is complex.
pub(crate) fn parts_of(ty: Type) -> (Scalar, bool) {
    ty.complex_part().map_or_else(|| (ty.scalar().expect("it is a number"), false), |part| (part, true))
}
