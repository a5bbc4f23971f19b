//! The factorisations that a backend may hand to a library such as LAPACK.

use std::fmt;

use crate::element::Scalar;

/// What is done to an `m` by `n` matrix, and which [`Section`]s of the output that fills.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Factor {
    /// Solves for the second input. `Left` has the pivots on its diagonal, and `Right` the solution. Integer `k` differs from
    /// `k + 1` for each exchange of rows.
    Solve,
    /// The same for a triangle, into `Right`.
    Triangular { is_lower: bool },
    /// Of the lower triangle, into that of `Left`. The integer is 0 unless it failed.
    Cholesky,
    /// Of a matrix that is not wide. `Left` has Q, and the upper triangle of `Right` has R.
    Qr,
    /// The eigenvalues, ascending, and in `Left` their vectors. The integer is 0 unless it failed.
    Eigh { vectors: bool },
    /// Of a square matrix. The singular values, descending, with U in `Left` and V in `Right`. The integer is 0 unless it failed.
    /// If its other four bytes are not zeros, `Right` has the adjoint of V.
    Svd { vectors: bool },
}

/// A part of the output, which has an array for each matrix of the batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    /// Matrices.
    Left,
    Right,
    /// Real numbers.
    Values,
    /// Eight bytes each, of which the first four count.
    Integers,
}

/// A factorisation of each matrix of a batch. All matrices are dense and **column-major**, and the output is bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factorisation {
    pub factor: Factor,
    /// The element, or each of its parts: `f32` or `f64`.
    pub scalar: Scalar,
    pub is_complex: bool,
    pub count: usize,
    pub m: usize,
    pub n: usize,
    /// The columns of the second input, or 0 if there is none.
    pub sides: usize,
}

impl Factorisation {
    pub fn element_bytes(&self) -> usize {
        self.scalar.size() << usize::from(self.is_complex)
    }

    /// The bytes of one matrix's part of a section.
    pub fn bytes(&self, section: Section) -> usize {
        let Factorisation { m, n, sides, .. } = *self;
        let [left, right, values, integers] = match self.factor {
            Factor::Solve => [n * n, n * sides, 0, n],
            Factor::Triangular { .. } => [0, n * sides, 0, 0],
            Factor::Cholesky => [n * n, 0, 0, 1],
            Factor::Qr => [m * n, m * n, 0, 0],
            Factor::Eigh { .. } => [n * n, 0, n, 1],
            Factor::Svd { .. } => [n * n, n * n, n, 1],
        };
        let size = self.element_bytes();
        [left * size, right * size, values * self.scalar.size(), integers * 8][section as usize]
    }

    /// The byte at which a section starts.
    pub fn start(&self, section: Section) -> usize {
        const ALIGNMENT: usize = 256;
        let earlier = &[Section::Left, Section::Right, Section::Values][..section as usize];
        earlier.iter().map(|&it| (self.count * self.bytes(it)).next_multiple_of(ALIGNMENT)).sum()
    }

    /// Whether a matrix with these bytes is finite. After a fault an input may hold anything, and an iteration on NaN may not end.
    pub fn is_finite(&self, matrix: &[u8]) -> bool {
        match self.scalar {
            Scalar::F64 => matrix.as_chunks().0.iter().all(|&bytes| f64::from_le_bytes(bytes).is_finite()),
            _ => matrix.as_chunks().0.iter().all(|&bytes| f32::from_le_bytes(bytes).is_finite()),
        }
    }

    /// The bytes of the output.
    pub fn output_bytes(&self) -> usize {
        self.start(Section::Integers) + self.count * self.bytes(Section::Integers)
    }
}

impl fmt::Display for Factorisation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.factor {
            Factor::Solve => "LU factorisation",
            Factor::Triangular { .. } => "triangular solve",
            Factor::Cholesky => "Cholesky factorisation",
            Factor::Qr => "QR factorisation",
            Factor::Eigh { .. } => "eigendecomposition",
            Factor::Svd { .. } => "SVD",
        };
        write!(f, "{name} of {} x [{}, {}]", self.count, self.m, self.n)
    }
}
