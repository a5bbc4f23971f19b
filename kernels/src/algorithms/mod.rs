//! The GPU algorithms. Each is a module beside its source file, with the thresholds that choose it and size it.

pub mod columns;
mod count;
pub mod fourier;
pub mod groups;
mod heavy_map;
pub mod map;
pub mod matmul;
mod parts;
pub mod rows;
pub mod scan;
mod segments;
pub mod sort;
pub mod stencil;
pub mod transpose;

use gpuarray_core::__backend::{Layout, Lines, Pass, Routine, Shape, Step};
use gpuarray_core::Result;

use crate::commands::{Command, Kernel, KernelKey, Parameter, Recorder, ZEROED};
use crate::frame::Frame;
use crate::geometry::Geometry;
use crate::params;
use crate::tiling::floor_power;
use crate::variant::Variant;

/// The algorithms that have a pass's own functions in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strategy {
    Map,
    /// A map of a body that is slow to compile, on the plainest layout.
    HeavyMap,
    /// A map that reads an array at several nearby offsets.
    Stencil,
    /// A map with inputs that run across the outputs' rows.
    Transpose,
    /// Reductions along memory.
    Rows,
    /// Reductions across memory.
    Columns,
    /// A scan along memory, in one pass.
    Scan,
    /// A scan down a few columns, in one pass.
    NarrowScan,
    /// A compaction, in one pass.
    Compact,
    /// A scan or a compaction, in several.
    Parts,
    Segments,
    Count,
}

impl Strategy {
    pub fn name(self) -> &'static str {
        match self {
            Strategy::Map => "map",
            Strategy::HeavyMap => "heavy_map",
            Strategy::Stencil => "stencil",
            Strategy::Transpose => "transpose",
            Strategy::Rows => "rows",
            Strategy::Columns => "columns",
            Strategy::Scan => "scan",
            Strategy::NarrowScan => "narrow_scan",
            Strategy::Compact => "compact",
            Strategy::Parts => "parts",
            Strategy::Segments => "segments",
            Strategy::Count => "count",
        }
    }

    pub fn source(self) -> &'static str {
        match self {
            Strategy::Map => include_str!("map.cu"),
            Strategy::HeavyMap => include_str!("heavy_map.cu"),
            Strategy::Stencil => include_str!("stencil.cu"),
            Strategy::Transpose => include_str!("transpose.cu"),
            Strategy::Rows => include_str!("rows.cu"),
            Strategy::Columns => include_str!("columns.cu"),
            Strategy::Scan => {
                concat!(include_str!("lookback.cu"), include_str!("scanning.cu"), include_str!("scan.cu"))
            }
            Strategy::NarrowScan => {
                concat!(include_str!("lookback.cu"), include_str!("scanning.cu"), include_str!("narrow_scan.cu"))
            }
            Strategy::Compact => concat!(include_str!("lookback.cu"), "\n", include_str!("compact.cu")),
            Strategy::Parts => include_str!("parts.cu"),
            Strategy::Segments => include_str!("segments.cu"),
            Strategy::Count => include_str!("count.cu"),
        }
    }

    /// Whether it is one of the scans that `scanning.cu` serves.
    pub fn is_one_pass_scan(self) -> bool {
        matches!(self, Strategy::Scan | Strategy::NarrowScan)
    }

    /// Whether it takes a pass's elements as one run.
    pub fn is_flat(self) -> bool {
        self.is_one_pass_scan()
            || matches!(self, Strategy::Compact | Strategy::Parts | Strategy::Segments | Strategy::Count)
    }
}

impl Recorder<'_> {
    /// Lists the commands of a step.
    pub fn step(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Map(passes) => passes.iter().try_for_each(|pass| self.pass(pass)),
            Step::Update { pass, .. } | Step::Reduce(pass) => self.pass(pass),
            &Step::Scan { ref pass, lines, exclusive } => self.prefixes(pass, lines, exclusive),
            Step::Compact(pass) => self.prefixes(pass, Lines { length: pass.shape.count(), inner: 1 }, false),
            &Step::Segments { ref pass, table, sizes } => self.segments(pass, table, sizes),
            Step::Count { pass, bins } => self.count(pass, *bins),
            &Step::Sort { ref pass, length, indices, descending } => self.sort(pass, length, indices, descending),
            Step::Library { .. } => {
                self.commands.list.push(Command::Library(Default::default()));
                Ok(())
            }
            Step::Kernel(step) => self.kernel_in_rust(step),
            Step::Source(step) => {
                self.kernel_from_text(step);
                Ok(())
            }
        }
    }

    /// Lists our own kernels for a step that no library has taken.
    pub fn without_library(&mut self, step: &Step) -> Result<()> {
        let Step::Library { routine, inputs, output } = step else { return self.step(step) };
        loop {
            match &**routine {
                Routine::Matmul(product) => self.matmul(product, [inputs[0], inputs[1], *output]),
                Routine::Fft(transform) => self.fourier(transform, [inputs[0], *output]),
                Routine::Factor(_) => unreachable!("a backend that asks for a factorisation does it"),
            }
            let too_large =
                self.commands.launches().find(|launch| launch.kernel.max_group() < launch.groups.threads_each());
            let Some(most) = too_large.map(|launch| launch.kernel.max_group()) else { return Ok(()) };
            (self.target.max_group, self.commands) = (floor_power(most), Default::default());
        }
    }

    /// A map, or a reduction, which takes further launches until one result is left for each row.
    fn pass(&mut self, pass: &Pass) -> Result<()> {
        let mut target = self.target;
        let (variant, frame, kernel) = loop {
            let (variant, frame) = Variant::of(pass, &target);
            let kernel = self.fused(pass, &variant)?;
            if variant.tiling.needed_group().is_none_or(|needed| kernel.max_group() >= needed) {
                break (variant, frame, kernel);
            }
            target.max_group = kernel.max_group();
        };
        let group_size = variant.tiling.max_group.min(floor_power(kernel.max_group()));
        let geometry = Geometry::of(pass, &frame, &variant, &target, group_size);
        let Some((shape, layout)) = partials_of(pass, &frame, &geometry) else {
            // Unless it gathers the parts of a row itself, it never touches its partial results.
            let partials =
                pass.kernel.reduces().then(|| if geometry.gathers_parts { ZEROED } else { pass.outputs[0].buffer });
            self.launch_fused(pass, kernel, (&variant, &frame), &geometry, partials);
            return Ok(());
        };
        let partials = self.scratch(shape.count().saturating_mul(pass.kernel.accumulators().size()));
        self.launch_fused(pass, kernel, (&variant, &frame), &geometry, Some(partials));
        self.pass(&pass.over_partials(partials, shape, layout))
    }

    /// The kernel that has a pass's own functions in it.
    fn fused(&mut self, pass: &Pass, variant: &Variant) -> Result<Kernel> {
        self.target.check_pointers(params::pointers(pass, variant))?;
        Ok(self.kernel(KernelKey::Fused(pass.kernel.clone(), variant.clone())))
    }

    fn launch_fused(
        &mut self,
        pass: &Pass,
        kernel: Kernel,
        (variant, frame): (&Variant, &Frame),
        geometry: &Geometry,
        partials: Option<usize>,
    ) {
        let (reads, writes) = (variant.input_buffers(pass).chain(pass.arrays.iter().copied()), pass.outputs.iter());
        let buffers = reads.chain(writes.map(|output| output.buffer)).chain(partials).map(Parameter::Buffer);
        let status = pass.kernel.summary().may_fault.then_some(Parameter::Status);
        let parameters = buffers.chain(status).chain([Parameter::Params]).collect();
        self.launch(kernel, geometry.grid.into(), parameters, params::pack(pass, frame, variant, geometry));
    }
}

/// The shape and layout of the partial results that a launch leaves, with the parts of a row last.
fn partials_of(pass: &Pass, frame: &Frame, geometry: &Geometry) -> Option<(Shape, Layout)> {
    if geometry.concludes {
        return None;
    }
    let by_columns = frame.strategy == Strategy::Columns;
    let mut shape = Shape::of(&pass.shape[..if by_columns { pass.shape.len() - frame.lead } else { frame.lead }]);
    let mut layout = Layout::dense(&shape);
    if geometry.parts > 1 && by_columns {
        layout.strides.push(shape.count() as isize);
        shape.push(geometry.parts);
    } else if geometry.parts > 1 {
        shape.push(geometry.parts);
        layout = Layout::dense(&shape);
    }
    Some((shape, layout))
}
