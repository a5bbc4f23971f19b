//! Assembles a kernel's source: an algorithm's file and those in `device/`, around the parts that follow from its IR.

mod access;
mod code;
pub(crate) mod function;
mod groups;
mod halves;
mod loads;
pub(crate) mod scalar;
mod serial;
mod stages;
mod tiles;
pub(crate) mod types;
mod windows;

use gpuarray_core::__backend::{Fused, Input, Kernel, Language, SourceText};
use gpuarray_core::Result;

use crate::algorithms::{Strategy, scan};
use crate::variant::{Along, Route, Variant};
use crate::{Shuffles, Target};
pub(crate) use code::Code;

/// Appends a line to a `String`.
macro_rules! emit {
    ($out:expr, $($text:tt)*) => {{
        let _ = std::fmt::Write::write_fmt(&mut $out, format_args!($($text)*));
        $out.push('\n');
    }};
}
pub(crate) use emit;

/// The text of one kernel.
#[derive(Clone)]
pub struct Source {
    /// A whole translation unit, in the target's dialect.
    pub text: String,
    /// The name of the kernel in it.
    pub entry: String,
    /// The language and the options, if the text is a user's own. It is then built as they asked, and no other way.
    pub from_user: Option<(Language, Vec<String>)>,
    /// The registers that a thread may spend on an NVIDIA GPU, where its compiler would take too few or too many.
    pub registers: Option<usize>,
    /// Whether it starts by waiting for the kernel ahead of it, on a GPU that can overlap launches.
    pub waits: bool,
    /// The threads in its largest group, if it is light: it is ours, and too small to run into any limit of a GPU.
    pub light: Option<usize>,
    /// The threads that its work was cut for, if a smaller group would need another kernel.
    pub needed_group: Option<usize>,
}

/// The most instructions in a light kernel, and the most bytes in its structs and arrays.
const LIGHT_CODE: usize = 4096;
const LIGHT_BYTES: usize = 1024;

/// What the generated parts of one kernel have in common.
struct Unit<'a> {
    kernel: &'a Kernel,
    fused: &'a Fused,
    variant: &'a Variant,
    code: Code,
    /// The kernel's inputs, and then a position for each output that has a layout of its own.
    inputs: Vec<Input>,
}

/// A kernel's algorithm, and after that its line if it has one: `map_main_rs_12`.
fn entry_name(kernel: &Kernel, variant: &Variant) -> String {
    let line = kernel.line.map(|(path, line)| {
        let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
        format!("_{}_{line}", file.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    });
    variant.strategy.name().to_owned() + &line.unwrap_or_default()
}

impl Source {
    pub(crate) fn new(kernel: &Kernel, variant: &Variant, target: &Target) -> Result<Source> {
        let (fused, code) =
            (&kernel.fuse(variant.tiling.resident), Code::new(target.dialect, kernel.summary().may_fault));
        let positions = variant.outputs_apart.iter().map(|_| Input::Position);
        let mut unit =
            Unit { kernel, fused, variant, code, inputs: kernel.inputs.iter().copied().chain(positions).collect() };
        let (arguments, functions, sequence) = (unit.arguments(), unit.functions(), unit.sequence());
        let (name, entry) = (variant.strategy.name(), entry_name(kernel, variant));
        let algorithm = variant.strategy.source().replace(&format!("KERNEL {name}("), &format!("KERNEL {entry}("));
        let parts = [
            &unit.settings(),
            &unit.code.preamble(target)?,
            include_str!("../device/vectors.cu"),
            &arguments,
            include_str!("../device/indexing.cu"),
            &functions,
            include_str!("../device/walking.cu"),
            &sequence,
            &algorithm,
        ];
        let registers = Some(variant.tiling.registers).filter(|&most| most > 0 && target.shuffles == Shuffles::Nvidia);
        let is_light = kernel.instructions() <= LIGHT_CODE && kernel.summary().aggregate_bytes <= LIGHT_BYTES;
        let light = is_light.then_some(variant.tiling.max_group);
        let needed_group = variant.tiling.needed_group();
        Ok(Source { text: parts.join("\n"), entry, from_user: None, registers, waits: true, light, needed_group })
    }

    /// A kernel with none of the user's code in it, from its own settings and its algorithm.
    pub(crate) fn fixed(
        entry: &str,
        [own, algorithm]: [String; 2],
        group: usize,
        registers: Option<usize>,
        target: &Target,
    ) -> Result<Source> {
        let registers = registers.filter(|_| target.shuffles == Shuffles::Nvidia);
        let settings = definitions(&[
            (target.shuffles.setting(), 1),
            ("MAX_GROUP", group),
            ("REGISTERS", registers.unwrap_or(0)),
            ("CATCHES_FAULTS", 0),
        ]);
        let text = [settings, own, Code::new(target.dialect, false).preamble(target)?, algorithm].join("\n");
        Ok(Source {
            text,
            entry: entry.to_owned(),
            from_user: None,
            registers,
            waits: true,
            light: Some(group),
            needed_group: None,
        })
    }

    pub(crate) fn of_user(source: &SourceText) -> Source {
        let SourceText { entry, language, text, options } = source.clone();
        Source {
            text,
            entry,
            from_user: Some((language, options)),
            registers: None,
            waits: false,
            light: None,
            needed_group: None,
        }
    }
}

impl Unit<'_> {
    /// What the kernels of scans, compaction, segments and counting need beside the usual.
    fn sequence(&mut self) -> String {
        match self.variant.strategy {
            Strategy::Scan | Strategy::NarrowScan | Strategy::Parts if self.kernel.reduces() => {
                let mut settings = vec![
                    ("COMPACTS", 0),
                    ("EXCLUSIVE", self.variant.is_exclusive.into()),
                    ("SEGMENTED", self.variant.is_segmented.into()),
                ];
                if self.variant.strategy == Strategy::NarrowScan {
                    settings.push(("RUN", scan::run_of(&self.variant.tiling)));
                }
                let init = format!("#define INIT p->captures.m{}", self.kernel.init().unwrap_or(0));
                format!(
                    "{}{init}\ntypedef Totals Sum;\n#define JOIN(a, b) combine(IN_SCOPE, 0, a, b)\n",
                    definitions(&settings)
                )
            }
            Strategy::Compact | Strategy::Parts => {
                let value = self.code.types.name(self.kernel.result_types().next().expect("there are values"));
                format!(
                    "#define COMPACTS 1\ntypedef {value} Value;\ntypedef index_t Sum;\n#define JOIN(a, b) ((a) + (b))\n"
                )
            }
            Strategy::Segments => definitions(&[
                ("CELLS", self.variant.cells),
                ("SEVERAL_COLUMNS", self.variant.has_columns.into()),
                ("WIDE_TABLE", self.variant.has_wide_table.into()),
                ("HAS_LOOPS", self.kernel.summary().has_loops.into()),
            ]),
            Strategy::Count => {
                let terms = match self.kernel.result_types().next().expect("there are bins").part_count() {
                    0 => " call(of, 1)".to_owned(),
                    parts => (0..parts).step_by(2).map(|k| format!(" call(of.m{k}, of.m{})", k + 1)).collect(),
                };
                let settings = [("PRIVATISED", (!self.variant.caches_bins).into()), ("CELLS", self.variant.cells)];
                format!("{}#define EACH_TERM(call, of){terms}\n", definitions(&settings))
            }
            _ => String::new(),
        }
    }

    fn settings(&self) -> String {
        let (variant, tiling) = (self.variant, &self.variant.tiling);
        let (target, inputs) = variant.access.split_last().expect("the outputs have a layout");
        definitions(&[
            (variant.shuffles.setting(), 1),
            ("RANK", variant.rank),
            ("LEAD", variant.lead),
            ("INPUTS", inputs.len()),
            ("STRIDE_SETS", variant.with_own_strides().count()),
            ("WIDTH", tiling.width),
            ("UNROLL", tiling.unroll),
            ("LOG2_WIDTH", tiling.width.ilog2() as usize),
            ("LOG2_UNROLL", tiling.unroll.next_power_of_two().ilog2() as usize),
            ("IN_BOUNDS", tiling.in_bounds),
            ("HEAVY", tiling.is_heavy.into()),
            ("STORES_VIA_LOCAL", tiling.stores_via_local.into()),
            ("MAX_GROUP", tiling.max_group),
            ("WIDE", variant.wide.into()),
            ("PARAMS_IN_BUFFER", variant.params_in_buffer.into()),
            ("WRITES_ARRAYS", self.kernel.writes_arrays().into()),
            ("SKEWED", variant.skewed.into()),
            ("SHORT_LINES", variant.short_lines.into()),
            ("ANY_BROKEN", inputs.iter().any(|input| input.route == Route::Broken).into()),
            ("OUTPUTS_ALIGNED", (target.along == Along::Aligned).into()),
            ("STAGES", self.fused.stages.len()),
            ("PER_ROW", self.kernel.per_row.into()),
            ("TILED", (tiling.tile > 0).into()),
            ("NARROW", tiling.narrow.into()),
            ("REGISTERS", tiling.registers),
            ("CARRIES", (!self.fused.carried.is_empty()).into()),
            ("RESIDENT", tiling.resident.into()),
            ("PREFETCHES", tiling.prefetches.into()),
            ("KEEPS_PACKED", tiling.keeps_packed.into()),
            ("MAY_FAULT", self.code.may_fault.into()),
            ("CATCHES_FAULTS", self.kernel.catches_faults().into()),
            ("INHERITS_FAULT", self.kernel.inherits_fault.into()),
        ])
    }
}

pub(crate) fn definitions(settings: &[(&str, usize)]) -> String {
    settings.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect()
}
