//! Writes a `par_for` as a kernel, with the host's function that launches it.

use gpuarray_core::__backend::ir::{Op, Root, Stmt};
use gpuarray_core::__backend::program::ParFor;
use gpuarray_core::{Error, Result};

use super::statements::Writer;
use super::text::{Scope, literal};
use super::{Exporter, given, signature};
use crate::source::{Code, emit};

/// The bytes of arguments that OpenCL promises a kernel.
const ARGUMENT_BYTES: usize = 1024;

impl Exporter<'_> {
    /// A `par_for` as a kernel, and as the host's function that launches it.
    pub(super) fn kernel(&mut self, number: usize, par_for: &ParFor, code: &mut Code) -> Result<(String, String)> {
        let (procedure, function, name) = (self.procedure, par_for.function.tidied(), self.kernel_name(number));
        let place = format!("{}:{}", par_for.at.file(), par_for.at.line());
        let bytes = 8 * (2 + function.arrays.len())
            + function.captures.iter().map(|ty| ty.size().next_multiple_of(8)).sum::<usize>();
        if bytes > ARGUMENT_BYTES {
            let found = format!("the `par_for` at {place} takes {bytes} bytes of arguments, and OpenCL promises 1 KiB");
            return Err(Error::limit(format!("cannot export `{}`: {found}; keep tables in a slice", procedure.name)));
        }
        let mut writer =
            Writer::new(procedure, (&function, &par_for.names), &mut self.types, code, Scope::new(self.name));
        let mut on_device = vec!["__global Fault *fault".to_owned(), "u64 rounds".to_owned()];
        let mut on_host = vec![format!("{}_state *state", self.name), "u64 rounds".to_owned()];
        let mut arguments = vec!["state->fault".to_owned(), "rounds".to_owned()];
        let mut add = |device_type: &str, host_type: &str, name: &String| {
            on_device.push(format!("{device_type}{name}"));
            on_host.push(format!("{host_type}{name}"));
            arguments.push(name.clone());
        };
        for &(array, writes) in &par_for.arrays {
            let array = &procedure.arrays[array as usize];
            let (name, ty) = (writer.scope.declare(array.name.unwrap_or("array")), writer.types.name(array.ty));
            add(&format!("__global {}{ty} *", if writes { "" } else { "const " }), "cl_mem ", &name);
            writer.arrays.push(name);
        }
        let mut round = None;
        for (value, op) in given(&par_for.function) {
            let length_of = procedure.arrays.iter().find(|array| array.len == value).and_then(|array| array.name);
            let unnamed = if let Op::Param(_) = op {
                "index".to_owned()
            } else {
                length_of.map_or("argument".to_owned(), |name| format!("{name}_len"))
            };
            let name = writer.scope.declare(par_for.names.get(&Root::Value(value)).copied().unwrap_or(&unnamed));
            let ty = writer.types.name(function.ty(value)) + " ";
            if let Op::Param(_) = op {
                round = Some(name.clone())
            } else {
                add(&ty, &ty, &name)
            }
            writer.set_name(value, name);
        }
        let round = round.unwrap_or_else(|| writer.scope.declare("index"));
        writer.line(&format!("const u64 {round} = get_global_id(0);"));
        // A loop might never end on what a failed kernel has left.
        writer.line(&format!(
            "if ({round} >= rounds{}) return;",
            if function.summary.has_loops { " || fault->site != 0" } else { "" }
        ));
        writer.last = if let Some(Stmt::Scope(label, _)) = function.body.last() { Some(*label) } else { None };
        writer.parts_stores = par_for.function.summary.aggregate_bytes > 0;
        writer.statements(&function.body);

        let about = format!("// The `par_for` at {}.", literal(&place));
        let kernel =
            format!("{about}\n{} {{\n{}}}\n\n", signature(&format!("__kernel void {name}"), &on_device), writer.out);
        let mut launcher = format!("{about}\n{} {{\n", signature(&format!("static int {name}"), &on_host));
        let each: Vec<_> = arguments.iter().map(|argument| format!("ARGUMENT({argument})")).collect();
        emit!(launcher, "    const Argument arguments[] = {{");
        each.chunks(4).for_each(|line| emit!(launcher, "        {},", line.join(", ")));
        emit!(launcher, "    }};\n    return launch(state, {number}, rounds, arguments, {});\n}}\n", each.len());
        Ok((kernel, launcher))
    }
}
