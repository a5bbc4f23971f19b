//! Writes a `#[program]` out as a C header, C99 source for the host, and OpenCL C kernels.
//!
//! `host` and `kernel` write its functions, by way of `statements` and `values`. The C files beside this one have the
//! rest, with `$` for the program's name, and `support` picks the parts of them that it needs.

mod actions;
mod host;
mod kernel;
mod statements;
mod support;
mod text;
mod types;
mod values;

use gpuarray_core::__backend::ir::{Function, Op, Stmt, Value};
use gpuarray_core::__backend::program::{Cause, Procedure};
use gpuarray_core::{Error, Result};

use crate::Dialect;
use crate::source::{Code, emit};
use text::{comment, literal};
use types::Types;

struct Exporter<'a> {
    procedure: &'a Procedure,
    name: &'a str,
    types: Types,
}

/// The header, the host's source and the kernels of a program, whose C names start with `name`.
pub fn export(procedure: &Procedure, name: &str) -> Result<[String; 3]> {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_')
    {
        let rule = "give `export_as` a name of ASCII letters, digits and `_` that starts with a letter";
        return Err(Error::unsupported(format!("cannot export a program as {name:?}: {rule}")));
    }
    if procedure.host.summary.prints || procedure.kernels.iter().any(|kernel| kernel.function.summary.prints) {
        return Err(Error::unsupported(format!("cannot export {name}: it prints, and C cannot format as Rust does")));
    }
    let mut exporter = Exporter { procedure, name, types: Types::new(name) };
    let interface = procedure.parameters.iter().map(|parameter| parameter.ty).chain(procedure.result);
    interface.for_each(|ty| _ = exporter.types.name(ty));
    let public = exporter.types.count();

    let (mut code, mut kernels, mut launchers) = (Code::new(Dialect::OpenCl, true), String::new(), String::new());
    for (number, par_for) in procedure.kernels.iter().enumerate() {
        let (kernel, launcher) = exporter.kernel(number, par_for, &mut code)?;
        kernels += &kernel;
        launchers += &launcher;
    }
    let (signature, run) = exporter.host();
    let own = |file: &str| file.replace('$', name);
    let all = exporter.types.count();

    let about = "Runs the program. Each array comes with its length. Arrays and scalars that are not `const` are\nread as well as written, and a fault leaves them as they were.";
    let header = own(include_str!("header.h"))
        .replace("@KERNELS", &procedure.kernels.len().max(1).to_string())
        .replace("@TYPES\n", &format!("\n{}", exporter.types.definitions(0..public, None)))
        .replace("@SIGNATURE", &signature)
        .replace("@DOC", &comment(&format!("{}\n\n{about}", procedure.doc.trim())));

    let (program, lifetime) = (launchers + &run, own(include_str!("lifetime.c")));
    let runtime = own(&support::needed_by(&[&lifetime, &program], &support::RUNTIME));
    let structs = exporter.types.definitions(public..all, Some(&program));
    let prelude = support::needed_by(&[&structs, &runtime, &program], &support::FOR_HOST);
    let source = format!(
        "{}\n{prelude}{structs}{}{runtime}{lifetime}\n{program}",
        own(include_str!("head.c")),
        exporter.tables()
    );

    let (structs, atomics) = (exporter.types.definitions(0..all, Some(&kernels)), code.atomic_definitions());
    let prelude = support::needed_by(&[&structs, &atomics, &kernels], &support::FOR_KERNELS);
    let mut head = format!("// Made by gpuarray: the kernels of {name}.c.\n\n#pragma OPENCL FP_CONTRACT OFF\n\n");
    // Without the extension the prelude's `f64` is an integer, which would compile.
    if procedure.kernels.iter().any(|par_for| par_for.function.summary.uses_f64) {
        head += "#ifndef cl_khr_fp64\n#error \"these kernels use f64, which this device lacks\"\n#endif\n\n";
    }
    let atomics = if atomics.is_empty() { atomics } else { atomics + "\n" };
    Ok([header, source, format!("{head}{prelude}{structs}{atomics}{kernels}").trim_end().to_owned() + "\n"])
}

/// The values that stand for a function's parameters and captures, each with its operation.
fn given(function: &Function) -> impl Iterator<Item = (Value, &Op)> {
    function.body.iter().filter_map(|stmt| match stmt {
        Stmt::Let(value, op @ (Op::Param(_) | Op::Capture(_))) => Some((*value, op)),
        _ => None,
    })
}

/// `head(parameters)`, with a line for each if they are long.
fn signature(head: &str, parameters: &[String]) -> String {
    let on_one_line = format!("{head}({})", parameters.join(", "));
    if on_one_line.len() <= 116 { on_one_line } else { format!("{head}(\n    {})", parameters.join(",\n    ")) }
}

impl Exporter<'_> {
    fn kernel_name(&self, number: usize) -> String {
        format!("{}_par_for_{}", self.name, number + 1)
    }

    /// The sites of the checks, and the names of the kernels.
    fn tables(&self) -> String {
        let mut out = "/* Where each check is in the Rust source. One with no message is of an index. */\n".to_owned();
        emit!(out, "typedef struct {{\n    const char *place, *message;\n}} Site;\n");
        emit!(out, "static const Site sites[] = {{\n    {{\"unknown\", \"a check failed\"}},");
        for (site, number) in self.procedure.sites.iter().zip(1..) {
            let message = match site.cause {
                Cause::Panic(text) | Cause::Assertion { text, .. } => literal(text),
                Cause::Index { .. } => "NULL".to_owned(),
            };
            emit!(
                out,
                "    [{number}] = {{{}, {message}}},",
                literal(&format!("{}:{}", site.at.file(), site.at.line()))
            );
        }
        emit!(out, "}};\n\nstatic const char *const kernel_names[] = {{");
        (0..self.procedure.kernels.len()).for_each(|number| emit!(out, "    \"{}\",", self.kernel_name(number)));
        out + "    NULL,\n};\n\n"
    }
}
