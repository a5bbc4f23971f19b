//! The launch of our own matrix product.

use gpuarray_core::__backend::{Matrix, Product, Scalar};
use gpuarray_core::Result;

use crate::commands::{KernelKey, Recorder};
use crate::source::definitions;
use crate::tiling::MAX_GROUPS;
use crate::{Grid, Source, Target};

/// How a group shares out a tile, in the terms of `matmul.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tile {
    side: usize,
    spans: [usize; 2],
    split_k: usize,
    depth: usize,
}

/// A GPU's choices, from the largest tile down. Each was the quickest for some shapes on an H200.
const TILES: [Tile; 9] = [
    Tile { side: 16, spans: [8, 8], split_k: 1, depth: 8 },
    Tile { side: 8, spans: [8, 8], split_k: 2, depth: 32 },
    Tile { side: 16, spans: [4, 4], split_k: 1, depth: 16 },
    Tile { side: 4, spans: [8, 8], split_k: 8, depth: 64 },
    Tile { side: 16, spans: [2, 2], split_k: 1, depth: 16 },
    Tile { side: 4, spans: [8, 4], split_k: 16, depth: 64 },
    Tile { side: 4, spans: [4, 4], split_k: 8, depth: 64 },
    Tile { side: 4, spans: [2, 2], split_k: 16, depth: 128 },
    Tile { side: 8, spans: [1, 1], split_k: 1, depth: 8 },
];
/// For a device that runs threads in turn, or allows very few.
const ONE_THREAD: Tile = Tile { side: 1, spans: [4, 4], split_k: 1, depth: 4 };
/// The most bytes of sums that a thread keeps in registers.
const MAX_SUM_BYTES: usize = 256;

impl Tile {
    fn threads(&self) -> usize {
        self.side * self.side * self.split_k
    }

    fn lengths(&self) -> [usize; 2] {
        self.spans.map(|span| self.side * span)
    }

    fn count(&self, product: &Product) -> usize {
        let [rows, columns] = self.lengths();
        product.count() * product.m.div_ceil(rows) * product.n.div_ceil(columns)
    }

    /// Whether a device has room for it, with sums of so many bytes.
    fn fits(&self, bytes: usize, target: &Target) -> bool {
        let ([rows, columns], sums) = (self.lengths(), self.spans[0] * self.spans[1]);
        let pieces = (self.depth + 4) * (rows + columns + 8);
        let partial_sums = if self.split_k > 1 { sums * (self.threads() + self.side * self.side % 32) } else { 0 };
        let has_registers = sums * bytes <= MAX_SUM_BYTES && self.threads() <= target.max_group;
        has_registers && pieces.max(partial_sums) * bytes < target.local_bytes && !target.is_serial
    }

    /// The largest tile that the matrices fill and that leaves few multiprocessors idle, or else the one that most threads share.
    fn of(product: &Product, target: &Target) -> Tile {
        let bytes = product.element_bytes().max(4);
        let is_filled = |tile: &&Tile| {
            let [rows, columns] = tile.lengths();
            tile.fits(bytes, target) && rows <= 2 * product.m.max(4) && columns <= 2 * product.n.max(4)
        };
        let options = || TILES.iter().filter(is_filled).filter(|tile| tile.depth <= 2 * product.k.max(8));
        let is_busy = |tile: &&Tile| 10 * tile.count(product) >= 9 * target.compute_units;
        let shared_most = || options().max_by_key(|tile| tile.split_k);
        options().find(is_busy).or_else(shared_most).copied().unwrap_or(ONE_THREAD)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatmulKernel {
    scalar: Scalar,
    is_complex: bool,
    tile: Tile,
    is_inner_fastest: [bool; 2],
    /// The elements of each side that a thread fetches at once.
    widths: [usize; 2],
}

impl MatmulKernel {
    /// Two groups fit on an NVIDIA multiprocessor with these. Its compilers may take a few more for the largest tile.
    fn registers(&self) -> Option<usize> {
        (self.tile == TILES[0]).then_some(128)
    }

    pub fn source(&self, target: &Target) -> Result<Source> {
        let settings = definitions(&[
            ("SIDE", self.tile.side),
            ("SPLIT_K", self.tile.split_k),
            ("DEPTH", self.tile.depth),
            ("IS_COMPLEX", self.is_complex.into()),
            ("A_SPAN", self.tile.spans[0]),
            ("B_SPAN", self.tile.spans[1]),
            ("A_WIDTH", self.widths[0]),
            ("B_WIDTH", self.widths[1]),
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
        let parts = [settings, types + include_str!("matmul.cu")];
        Source::fixed("matmul", parts, self.tile.threads(), self.registers(), target)
    }
}

impl Recorder<'_> {
    pub(super) fn matmul(&mut self, product: &Product, buffers: [usize; 3]) {
        let (Product { scalar, is_complex, m, n, k, a, b, .. }, tile) = (*product, Tile::of(product, &self.target));
        let (a, b) = (a, Matrix { row: b.column, column: b.row, ..b });
        let is_inner_fastest = [a, b].map(|it| tile == ONE_THREAD || it.column.abs() <= it.row.abs());
        let widths = [(0, a, m), (1, b, n)].map(|(side, matrix, lines)| {
            let each = tile.lengths()[side] * tile.depth / tile.threads();
            let width = (16 / product.element_bytes()).min(4).min(each);
            let (step, len, pitch) = if is_inner_fastest[side] {
                (matrix.column, k, matrix.row)
            } else {
                (matrix.row, lines, matrix.column)
            };
            let strides = product.batches.iter().map(|axis| axis.strides[side]).chain([pitch]).map(isize::unsigned_abs);
            let is_aligned = strides.chain([matrix.offset, len]).all(|number| number.is_multiple_of(width));
            if step == 1 && is_aligned { width } else { 1 }
        });
        let (kernel, tiles) =
            (MatmulKernel { scalar, is_complex, tile, is_inner_fastest, widths }, tile.count(product));
        let mut params = vec![m, n, k, tiles, product.batches.len()];
        params.extend([a, b].iter().flat_map(|it| [it.offset, it.row as usize, it.column as usize]));
        for axis in (0..6).map(|axis| product.batches.get(axis).copied().unwrap_or_default()) {
            params.extend([axis.count].into_iter().chain(axis.strides.map(|stride| stride as usize)));
        }
        let grid = Grid { groups: tiles.min(MAX_GROUPS), group_size: tile.threads() };
        let kernel = self.kernel(KernelKey::Matmul(kernel));
        self.launch_fixed(kernel, grid, &buffers, params);
    }
}
