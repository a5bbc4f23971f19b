//! The launch of our own matrix product.

use gpuarray_core::__backend::{Matrix, Product, Scalar};
use gpuarray_core::Result;

use crate::commands::{KernelKey, Recorder};
use crate::source::definitions;
use crate::tiling::MAX_GROUPS;
use crate::{Grid, Source, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatmulKernel {
    scalar: Scalar,
    is_complex: bool,
    /// The threads along each side of a group, and the results that each has along it.
    side: usize,
    span: usize,
    is_inner_fastest: [bool; 2],
}

impl MatmulKernel {
    fn group(&self) -> usize {
        self.side * self.side
    }

    /// Two groups fit on an NVIDIA multiprocessor with these. Its compilers may take a few more for the largest tile.
    fn registers(&self) -> Option<usize> {
        (self.span == 8).then_some(128)
    }

    pub fn source(&self, target: &Target) -> Result<Source> {
        let depth = if self.side == 1 { 4 } else { (2 * self.side / self.span).clamp(8, 16) };
        let settings = definitions(&[
            ("SIDE", self.side),
            ("SPAN", self.span),
            ("DEPTH", depth),
            ("IS_COMPLEX", self.is_complex.into()),
            ("A_INNER_FASTEST", self.is_inner_fastest[0].into()),
            ("B_INNER_FASTEST", self.is_inner_fastest[1].into()),
        ]);
        // Integers are unsigned, so that they wrap.
        let (stored, part, widen, narrow) = match self.scalar {
            half @ (Scalar::F16 | Scalar::BF16) => {
                ("u16", "f32", format!("{}_to_f32", half.name()), format!("f32_to_{}", half.name()))
            }
            float if float.is_float() => (float.name(), float.name(), String::new(), String::new()),
            integer => (
                integer.unsigned().name(),
                if integer.size() == 8 { "u64" } else { "u32" },
                String::new(),
                "(Stored)".to_owned(),
            ),
        };
        let add = if self.scalar.is_float() { "fma(a, b, sum)" } else { "((a) * (b) + (sum))" };
        let types = format!(
            "typedef {stored} Stored;\ntypedef {part} Part;\n#define WIDEN {widen}\n#define NARROW {narrow}\n#define ADD_PRODUCT(a, b, sum) {add}\n"
        );
        Source::fixed("matmul", [settings, types + include_str!("matmul.cu")], self.group(), self.registers(), target)
    }
}

impl Recorder<'_> {
    pub(super) fn matmul(&mut self, product: &Product, buffers: [usize; 3]) {
        let (Product { scalar, is_complex, m, n, k, a, b, .. }, target) = (*product, self.target);
        let side = if target.is_serial { 1 } else { (1 << (target.max_group.ilog2() / 2)).min(16) };
        let tiles = |span: usize| product.count() * m.div_ceil(side * span) * n.div_ceil(side * span);
        // The largest tile that the registers hold, that the matrices fill, and that leaves no multiprocessor idle.
        let most = if product.element_bytes() <= 4 && side > 1 { 8 } else { 4 };
        let suits = |&span: &usize| span <= most && side * span < 2 * m.min(n) && tiles(span) >= target.compute_units;
        let span = if side == 1 { most } else { [8, 4].into_iter().find(suits).unwrap_or(2) };

        let (a, b) = (a, Matrix { row: b.column, column: b.row, ..b });
        let is_inner_fastest = [a, b].map(|it| side == 1 || it.column.abs() <= it.row.abs());
        let kernel = MatmulKernel { scalar, is_complex, side, span, is_inner_fastest };
        let mut params = vec![m, n, k, tiles(span), product.batches.len()];
        params.extend([a, b].iter().flat_map(|it| [it.offset, it.row as usize, it.column as usize]));
        for axis in (0..6).map(|axis| product.batches.get(axis).copied().unwrap_or_default()) {
            params.extend([axis.count].into_iter().chain(axis.strides.map(|stride| stride as usize)));
        }
        let grid = Grid { groups: tiles(span).min(MAX_GROUPS), group_size: kernel.group() };
        let kernel = self.kernel(KernelKey::Matmul(kernel));
        self.launch_fixed(kernel, grid, &buffers, params);
    }
}
