//! Assembles a kernel's source: the files in `device/`, around the parts that follow from its IR.

mod access;
mod function;
mod loads;
mod scalar;
mod stages;
mod tiles;
mod types;

use gpuarray_core::__backend::{Fused, Kernel, Scalar};
use gpuarray_core::{Error, Result};

use crate::strategy::Strategy;
use crate::variant::{Along, Route, Variant};
use crate::{Dialect, Exchange, Target};
use types::Types;

/// Appends a line to a `String`.
macro_rules! emit {
    ($out:expr, $($text:tt)*) => {{
        let _ = std::fmt::Write::write_fmt(&mut $out, format_args!($($text)*));
        $out.push('\n');
    }};
}
use emit;

/// The text of one kernel.
pub struct Source {
    /// A whole translation unit, in the target's dialect.
    pub text: String,
    /// The name of the kernel in it.
    pub entry: &'static str,
    /// The registers that a thread may spend on an NVIDIA GPU, where its compiler would be too sparing.
    pub registers: Option<usize>,
}

/// What the generated parts of one kernel have in common.
struct Unit<'a> {
    kernel: &'a Kernel,
    fused: &'a Fused,
    variant: &'a Variant,
    dialect: Dialect,
    may_fault: bool,
    types: Types,
    /// The atomic operations that are used, each with the definition for a device that lacks it.
    atomics: Vec<(Scalar, String)>,
}

impl Source {
    pub(crate) fn new(kernel: &Kernel, variant: &Variant, target: &Target) -> Result<Source> {
        let (fused, may_fault) = (&kernel.fuse(variant.share.resident), kernel.summary().may_fault);
        let mut unit = Unit {
            kernel,
            fused,
            variant,
            dialect: target.dialect,
            may_fault,
            types: Types::default(),
            atomics: Vec::new(),
        };
        let (arguments, functions) = (unit.arguments(), unit.functions());
        if let Some((scalar, _)) = unit.atomics.iter().find(|(scalar, _)| scalar.size() == 8 && !target.wide_atomics) {
            return Err(Error::unsupported(format!(
                "this device has no atomic operations on `{}`; use a 32-bit type",
                scalar.name()
            )));
        }
        let prelude = match target.dialect {
            Dialect::Cuda => include_str!("../device/prelude.cu"),
            Dialect::OpenCl => include_str!("../device/prelude.cl"),
        };
        let algorithm = match variant.strategy {
            Strategy::Map => include_str!("../device/map.cu"),
            Strategy::HeavyMap => include_str!("../device/heavy_map.cu"),
            Strategy::Transpose => include_str!("../device/transpose.cu"),
            Strategy::Rows => include_str!("../device/rows.cu"),
            Strategy::Columns => include_str!("../device/columns.cu"),
        };
        let atomics: String = unit.atomics.iter().map(|(_, definition)| &**definition).collect();
        let (scalars, indexing) = (include_str!("../device/scalars.cu"), include_str!("../device/indexing.cu"));
        let parts = [
            &unit.settings(),
            prelude,
            scalars,
            &unit.types.definitions,
            &arguments,
            indexing,
            &atomics,
            &functions,
            include_str!("../device/walking.cu"),
            algorithm,
        ];
        let registers = Some(variant.share.registers).filter(|&most| most > 0 && target.exchange == Exchange::Nvidia);
        Ok(Source { text: parts.join("\n"), entry: variant.strategy.name(), registers })
    }
}

impl Unit<'_> {
    fn settings(&self) -> String {
        let (variant, share) = (self.variant, &self.variant.share);
        let (target, inputs) = variant.access.split_last().expect("the outputs have a layout");
        let exchange = match variant.exchange {
            Exchange::Nvidia => "NVIDIA",
            Exchange::KhrSubgroups => "KHR_SUBGROUPS",
            Exchange::IntelSubgroups => "INTEL_SUBGROUPS",
            Exchange::LocalMemory => "NO_SHUFFLES",
        };
        let settings = [
            (exchange, 1),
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
            ("MAY_FAULT", self.may_fault.into()),
            ("CATCHES_FAULTS", self.kernel.catches_faults().into()),
            ("INHERITS_FAULT", self.kernel.inherits_fault.into()),
        ];
        let mut out = String::new();
        settings.iter().for_each(|(name, value)| emit!(out, "#define {name} {value}"));
        out
    }
}
