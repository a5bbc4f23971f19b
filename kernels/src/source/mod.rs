//! Assembles a kernel's source: the files in `device/`, around the parts that follow from its IR.

mod access;
mod code;
pub(crate) mod function;
mod groups;
mod loads;
pub(crate) mod scalar;
mod serial;
mod stages;
mod tiles;
pub(crate) mod types;

use gpuarray_core::__backend::{Fused, Kernel, Language, Order, SourceText};
use gpuarray_core::Result;

use crate::strategy::Strategy;
use crate::variant::{Along, Route, Variant};
use crate::{Exchange, Target};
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
pub struct Source {
    /// A whole translation unit, in the target's dialect.
    pub text: String,
    /// The name of the kernel in it.
    pub entry: String,
    /// The language and the options, if the text is a user's own. It is then built as they asked, and no other way.
    pub from_user: Option<(Language, Vec<String>)>,
    /// The registers that a thread may spend on an NVIDIA GPU, where its compiler would take too few or too many.
    pub registers: Option<usize>,
}

/// What the generated parts of one kernel have in common.
struct Unit<'a> {
    kernel: &'a Kernel,
    fused: &'a Fused,
    variant: &'a Variant,
    code: Code,
}

impl Source {
    pub(crate) fn new(kernel: &Kernel, variant: &Variant, target: &Target) -> Result<Source> {
        let (fused, code) =
            (&kernel.fuse(variant.share.resident), Code::new(target.dialect, kernel.summary().may_fault));
        let mut unit = Unit { kernel, fused, variant, code };
        let (arguments, functions, order) = (unit.arguments(), unit.functions(), unit.order());
        let algorithm = match variant.strategy {
            Strategy::Map => include_str!("../device/map.cu"),
            Strategy::HeavyMap => include_str!("../device/heavy_map.cu"),
            Strategy::Transpose => include_str!("../device/transpose.cu"),
            Strategy::Rows => include_str!("../device/rows.cu"),
            Strategy::Columns => include_str!("../device/columns.cu"),
            Strategy::Scan => concat!(include_str!("../device/lookback.cu"), "\n", include_str!("../device/scan.cu")),
            Strategy::Compact => {
                concat!(include_str!("../device/lookback.cu"), "\n", include_str!("../device/compact.cu"))
            }
            Strategy::Parts => include_str!("../device/parts.cu"),
            Strategy::Count => include_str!("../device/count.cu"),
        };
        let parts = [
            &unit.settings(),
            &unit.code.preamble(target)?,
            include_str!("../device/vectors.cu"),
            &arguments,
            include_str!("../device/indexing.cu"),
            &functions,
            include_str!("../device/walking.cu"),
            &order,
            algorithm,
        ];
        let registers = Some(variant.share.registers).filter(|&most| most > 0 && target.exchange == Exchange::Nvidia);
        Ok(Source { text: parts.join("\n"), entry: variant.strategy.name().to_owned(), from_user: None, registers })
    }

    pub(crate) fn of_user(source: &SourceText) -> Source {
        let SourceText { entry, language, text, options } = source.clone();
        Source { text, entry, from_user: Some((language, options)), registers: None }
    }
}

impl Unit<'_> {
    /// What the kernels of scans, compaction and counting need beside the usual.
    fn order(&mut self) -> String {
        match self.kernel.order {
            Some(Order::Scan { exclusive }) => {
                let settings =
                    [("COMPACTS", 0), ("EXCLUSIVE", exclusive.into()), ("SEGMENTED", self.variant.is_segmented.into())];
                let init = format!("#define INIT p->captures.m{}", self.fused.captures.len().saturating_sub(1));
                format!(
                    "{}{init}\ntypedef Totals Sum;\n#define JOIN(a, b) combine(IN_SCOPE, 0, a, b)\n",
                    definitions(&settings)
                )
            }
            Some(Order::Compact) => {
                let value = self.code.types.name(self.kernel.result_types().next().expect("there are values"));
                format!(
                    "#define COMPACTS 1\ntypedef {value} Value;\ntypedef index_t Sum;\n#define JOIN(a, b) ((a) + (b))\n"
                )
            }
            Some(Order::Count) => {
                definitions(&[("PRIVATISED", (self.variant.cells > 0).into()), ("CELLS", self.variant.cells)])
            }
            _ => String::new(),
        }
    }

    fn settings(&self) -> String {
        let (variant, share) = (self.variant, &self.variant.share);
        let (target, inputs) = variant.access.split_last().expect("the outputs have a layout");
        definitions(&[
            (variant.exchange.setting(), 1),
            ("RANK", variant.rank),
            ("LEAD", variant.lead),
            ("INPUTS", inputs.len()),
            ("WIDTH", share.width),
            ("UNROLL", share.unroll),
            ("LOG2_WIDTH", share.width.ilog2() as usize),
            ("LOG2_UNROLL", share.unroll.ilog2() as usize),
            ("MAX_GROUP", share.max_group),
            ("WIDE", variant.wide.into()),
            ("PARAMS_IN_BUFFER", variant.params_in_buffer.into()),
            ("WRITES_ARRAYS", self.kernel.writes_arrays().into()),
            ("SKEWED", variant.skewed.into()),
            ("SHORT_LINES", variant.short_lines.into()),
            ("ANY_BROKEN", inputs.iter().any(|input| input.route == Route::Broken).into()),
            ("OUTPUTS_ALIGNED", (target.along == Along::Aligned).into()),
            ("STAGES", self.fused.stages.len()),
            ("PER_ROW", self.kernel.per_row.into()),
            ("TILED", (share.tile > 0).into()),
            ("NARROW", share.narrow.into()),
            ("REGISTERS", share.registers),
            ("CARRIES", (!self.fused.carried.is_empty()).into()),
            ("RESIDENT", share.resident.into()),
            ("MAY_FAULT", self.code.may_fault.into()),
            ("CATCHES_FAULTS", self.kernel.catches_faults().into()),
            ("INHERITS_FAULT", self.kernel.inherits_fault.into()),
        ])
    }
}

pub(crate) fn definitions(settings: &[(&str, usize)]) -> String {
    settings.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect()
}
