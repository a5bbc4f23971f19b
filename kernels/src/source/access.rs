//! The parts of a kernel that follow from its operands: its parameters, its vectors, and the functions
//! through which the algorithms compute and store.

use gpuarray_core::__backend::{Input, Type};

use super::{Unit, emit};
use crate::Exchange;

impl Unit<'_> {
    /// The buffer parameters, in the order in which `Launcher::run` passes them, and the captures.
    pub(super) fn arguments(&mut self) -> String {
        let mut buffers = Vec::new();
        for (k, input) in self.kernel.inputs.iter().enumerate() {
            if *input != Input::Position {
                buffers.push((format!("const {}", self.code.types.name(input.unit())), format!("input{k}")));
            }
        }
        buffers.extend(
            self.fused.arrays.iter().enumerate().map(|(k, &ty)| (self.code.types.name(ty), format!("array{k}"))),
        );
        buffers.extend(
            self.kernel.result_types().enumerate().map(|(k, ty)| (self.code.types.name(ty), format!("output{k}"))),
        );
        buffers.extend(
            (self.kernel.reduces() || self.kernel.order.is_some()).then(|| ("void".to_owned(), "partials".to_owned())),
        );
        buffers.extend(self.code.may_fault.then(|| ("Status".to_owned(), "status".to_owned())));

        let mut out = String::new();
        let (parameters, arguments): (String, String) =
            buffers.iter().map(|(ty, name)| (format!(" GLOBAL {ty} *{name},"), format!(" {name},"))).unzip();
        emit!(out, "#define BUFFER_PARAMETERS{parameters}\n#define BUFFER_ARGUMENTS{arguments}\n");
        emit!(out, "typedef {} index_t;\n", if self.variant.wide { "u64" } else { "u32" });
        out + &self.code.captures(&self.fused.captures)
    }

    pub(super) fn chunk_bytes(&self, ty: Type) -> usize {
        self.variant.share.chunk_bytes(ty)
    }

    /// The unit in which a vector of `ty` moves.
    pub(super) fn chunk(&self, ty: Type) -> &'static str {
        of_bytes(self.chunk_bytes(ty))
    }

    /// Defines a struct `name` of one vector of each of `types`.
    pub(super) fn vectors(&mut self, out: &mut String, name: &str, types: &[Type]) {
        for (k, &ty) in types.iter().enumerate() {
            emit!(*out, "VECTOR({name}{k}, {}, {});", self.code.types.name(ty), self.chunk(ty));
        }
        structure(out, name, (0..types.len()).map(|k| format!("{name}{k} m{k}")).collect());
    }

    pub(super) fn functions(&mut self) -> String {
        let (mut out, results) = (String::new(), self.kernel.result_types().collect::<Vec<_>>());
        self.advance(&mut out);
        self.load(&mut out);
        self.tiles(&mut out);
        self.vectors(&mut out, "Outputs", &results);
        self.stages(&mut out);
        let signature = "element(SCOPE, Outputs *out, const Inputs *in, int lane, const Given *given)";
        self.elementwise(&mut out, signature, &self.fused.map, |k| format!("out->m{k}.lane[lane]"));

        emit!(out, "DEVICE void store_vector(SCOPE, const Outputs *out, index_t at) {{");
        for (k, &ty) in results.iter().enumerate() {
            let chunks = self.variant.share.width * ty.size() / self.chunk_bytes(ty);
            let trades = self.variant.exchange == Exchange::Nvidia && !self.variant.wide && self.chunk_bytes(ty) >= 4;
            let store = if trades && [3, 5, 7, 9].contains(&chunks) { "STORE_TRADED" } else { "STORE_VECTOR" };
            emit!(out, "    {store}(out->m{k}, {}, output{k}, at);", self.chunk(ty));
        }
        emit!(out, "}}\n\nDEVICE void store_lane(SCOPE, const Outputs *out, int lane, index_t at) {{");
        (0..results.len()).for_each(|k| emit!(out, "    output{k}[at] = out->m{k}.lane[lane];"));
        emit!(out, "}}");
        out
    }
}

/// The C type that moves this many bytes at once.
pub(super) fn of_bytes(bytes: usize) -> &'static str {
    ["u8", "u16", "u32", "uint2", "uint4"][bytes.ilog2() as usize]
}

/// Defines a struct. One with no members gets a filler, since C allows no empty one.
pub(super) fn structure(out: &mut String, name: &str, members: Vec<String>) {
    emit!(*out, "typedef struct {{");
    members.iter().for_each(|member| emit!(*out, "    {member};"));
    if members.is_empty() {
        emit!(*out, "    u64 unused;");
    }
    emit!(*out, "}} {name};\n");
}
