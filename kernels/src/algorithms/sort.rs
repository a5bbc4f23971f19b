//! The launches of a sort. Its kernels depend only on the type of its keys, which a map first lays out densely.

use gpuarray_core::__backend::{Pass, Scalar};
use gpuarray_core::Result;

use crate::commands::{Command, KernelKey, Recorder};
use crate::source::{Code, definitions};
use crate::tiling::{MAX_GROUPS, USUAL_GROUP, floor_power};
use crate::{Grid, Shuffles, Source, Target};

/// The results that a thread of the merge sort writes.
const RUN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Merge,
    Tile,
    CountDigits,
    Radix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SortKernel {
    kind: Kind,
    scalar: Scalar,
    indices: bool,
    descending: bool,
    /// Whether a row is too long for 30 bits.
    wide: bool,
    group: usize,
    /// The keys of each thread.
    items: usize,
    registers: usize,
}

impl SortKernel {
    pub fn name(&self) -> &'static str {
        ["merge_sort", "tile_sort", "count_digits", "radix_sort"][self.kind as usize]
    }

    pub fn is_tiled(&self) -> bool {
        self.kind != Kind::Merge
    }

    fn tile(&self) -> usize {
        self.group * self.items
    }

    pub fn source(&self, target: &Target) -> Result<Source> {
        let (key, index) = (self.scalar.unsigned().name(), if self.wide { "u64" } else { "u32" });
        let infinite = match self.scalar {
            Scalar::F16 => 0x7c00,
            Scalar::BF16 => 0x7f80,
            Scalar::F32 => f32::INFINITY.to_bits().into(),
            _ => f64::INFINITY.to_bits(),
        };
        let settings = definitions(&[
            (target.shuffles.setting(), 1),
            ("MAX_GROUP", self.group),
            ("REGISTERS", self.registers),
            (if self.is_tiled() { "ITEMS" } else { "RUN" }, self.items),
            ("INDICES", self.indices.into()),
            ("DESCENDING", self.descending.into()),
            ("IS_FLOAT", self.scalar.is_float().into()),
            ("IS_SIGNED", self.scalar.is_signed().into()),
            ("CATCHES_FAULTS", 0),
        ]);
        let types = format!(
            "typedef {key} Key;\ntypedef {index} Index;\n#define INFINITE ((Key){infinite:#x}ul)\n#define ADD_INDEX atomic_add_{index}\n"
        );
        let algorithm = match self.kind {
            Kind::Merge => include_str!("merge_sort.cu"),
            Kind::Tile => concat!(include_str!("digits.cu"), "\n", include_str!("tile_sort.cu")),
            Kind::CountDigits => include_str!("count_digits.cu"),
            Kind::Radix => concat!(include_str!("digits.cu"), "\n", include_str!("radix_sort.cu")),
        };
        let preamble = Code::new(target.dialect, false).preamble(target)?;
        let text = [&settings, &preamble, &types, include_str!("keys.cu"), algorithm].join("\n");
        let registers = Some(self.registers).filter(|&most| most > 0);
        Ok(Source {
            text,
            entry: self.name().to_owned(),
            from_user: None,
            registers,
            waits: false,
            light: Some(self.group),
            needed_group: None,
        })
    }
}

impl Recorder<'_> {
    pub(super) fn sort(&mut self, pass: &Pass, length: usize, indices: bool, descending: bool) -> Result<()> {
        let scalar = pass.kernel.result_types().next().and_then(|ty| ty.scalar()).expect("keys are numbers");
        let (target, count, size) = (self.target, pass.shape.count(), scalar.size());
        let (rows, wide) = (count / length, length >= 1 << 30);
        let index_size = if wide { 8 } else { 4 };
        let of = |kind, group, items, registers| SortKernel {
            kind,
            scalar,
            indices,
            descending,
            wide,
            group,
            items,
            registers,
        };
        let tile = of(Kind::Tile, 256, 16 / size.div_ceil(4), 64);
        let items = match size.max(if indices { index_size } else { 4 }) {
            8 => 8,
            _ if indices => 12,
            _ => 16,
        };
        let radix = of(Kind::Radix, 512, items, 64);

        let (kernel, passes, parts, groups) = match target.shuffles {
            Shuffles::Nvidia if length <= tile.tile() => {
                (tile, 1, tile.tile() / length, rows.div_ceil(tile.tile() / length))
            }
            Shuffles::Nvidia => (radix, size, length.div_ceil(radix.tile()), rows * length.div_ceil(radix.tile())),
            _ => {
                let (group, parts) = (floor_power(USUAL_GROUP.min(target.max_group)), length.div_ceil(RUN));
                let passes = 1 + parts.next_power_of_two().ilog2() as usize;
                (of(Kind::Merge, group, RUN, 0), passes, parts, (rows * parts).div_ceil(group).min(MAX_GROUPS))
            }
        };

        // The passes go back and forth between two sides, and end on the first. An index is no larger than a result.
        let (output, input) = (pass.outputs[0].buffer, pass.plain_input());
        let mut sides = [(!indices).then_some(output), None];
        let mut side = |recorder: &mut Recorder, pass_from_end: usize| {
            *sides[pass_from_end % 2].get_or_insert_with(|| recorder.scratch(count * size))
        };
        // A tile reads all its keys before it writes any.
        let mut keys = input.unwrap_or_else(|| side(self, if kernel.kind == Kind::Tile { 0 } else { passes }));
        if input.is_none() {
            let mut map = pass.clone();
            map.outputs[0].buffer = keys;
            self.pass(&map.regrouped())?;
        }
        let mut partials = output;
        if kernel.kind == Kind::Radix {
            partials = self.scratch(128 + 256 * index_size * (rows * size + groups));
            self.commands.list.push(Command::Clear(partials));
            let counting = SortKernel {
                kind: Kind::CountDigits,
                indices: false,
                group: 512,
                items: 16 / size.div_ceil(4),
                registers: 0,
                ..kernel
            };
            let parts =
                (4 * target.compute_units / rows).clamp(length.div_ceil(1 << 31), length.div_ceil(counting.tile()));
            let (grid, params) =
                (Grid { groups: rows * parts, group_size: counting.group }, [count, length, parts, 0, 0]);
            self.launch_sort(counting, grid, [keys, output, output, output, partials], params);
        }
        let spare = if indices && passes > 1 { self.scratch(count * index_size) } else { output };
        for round in 0..passes {
            let (left, grid) = (passes - 1 - round, Grid { groups, group_size: kernel.group });
            let sorted = if indices && left == 0 { output } else { side(self, left) };
            let [from, to] = if left % 2 == 0 { [spare, output] } else { [output, spare] };
            let params = [count, length, parts, round, (left == 0).into()];
            self.launch_sort(kernel, grid, [keys, sorted, from, to, partials], params);
            keys = sorted;
        }
        Ok(())
    }

    fn launch_sort(&mut self, sort: SortKernel, grid: Grid, buffers: [usize; 5], params: [usize; 5]) {
        let kernel = self.kernel(KernelKey::Sort(sort));
        // A kernel that is cut into tiles was built for its own group.
        let grid = if sort.is_tiled() { grid } else { kernel.fitted(grid) };
        self.launch_fixed(kernel, grid, &buffers, params);
    }
}
