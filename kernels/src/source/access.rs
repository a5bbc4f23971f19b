//! The parts of a kernel that follow from its operands: its parameters, its vectors, and the functions
//! through which the algorithms compute and store.

use gpuarray_core::__backend::{Input, Type};

use super::{Unit, emit};
use crate::Shuffles;
use crate::algorithms::Strategy;

impl Unit<'_> {
    /// The buffer parameters, in the order in which `launch_fused` lists them, and the captures.
    pub(super) fn arguments(&mut self) -> String {
        let (mut buffers, mut out) = (Vec::new(), String::new());
        for (k, input) in self.kernel.inputs.iter().enumerate().filter(|(_, input)| **input != Input::Position) {
            match usize::from(self.variant.access[k].pointer) {
                first if first < k => emit!(out, "#define input{k} input{first}"),
                _ => buffers.push((format!("const {}", self.code.types.name(input.unit())), format!("input{k}"))),
            }
        }
        buffers.extend(
            self.kernel.arrays.iter().enumerate().map(|(k, &ty)| (self.code.types.name(ty), format!("array{k}"))),
        );
        buffers.extend(
            self.kernel.result_types().enumerate().map(|(k, ty)| (self.code.types.name(ty), format!("output{k}"))),
        );
        buffers.extend(
            (self.kernel.reduces() || self.variant.strategy.is_flat())
                .then(|| ("void".to_owned(), "partials".to_owned())),
        );
        buffers.extend(self.code.may_fault.then(|| ("Status".to_owned(), "status".to_owned())));

        let (parameters, arguments): (String, String) =
            buffers.iter().map(|(ty, name)| (format!(" GLOBAL {ty} *{name},"), format!(" {name},"))).unzip();
        emit!(out, "#define BUFFER_PARAMETERS{parameters}\n#define BUFFER_ARGUMENTS{arguments}\n");
        emit!(out, "typedef {} index_t;\n", if self.variant.wide { "u64" } else { "u32" });
        out + &self.code.captures(&self.kernel.captures)
    }

    pub(super) fn chunk_bytes(&self, ty: Type) -> usize {
        self.variant.tiling.chunk_bytes(ty)
    }

    /// The unit in which a vector of `ty` moves.
    pub(super) fn chunk(&self, ty: Type) -> &'static str {
        self.of_bytes(self.chunk_bytes(ty), ty)
    }

    /// The C type that moves this many bytes of elements of `ty` at once. See `vectors.cu`.
    pub(super) fn of_bytes(&self, bytes: usize, ty: Type) -> &'static str {
        // These load a whole tile by vectors, and a partial one by elements. With structs as chunks, NVIDIA's OpenCL
        // compiler loads every tile by elements.
        let loads_either_way = self.variant.strategy.is_one_pass_scan() || self.variant.strategy == Strategy::Compact;
        let [two, four] =
            if ty.align() < 4 && !loads_either_way { ["Packed8", "Packed16"] } else { ["uint2", "uint4"] };
        ["u8", "u16", "u32", two, four][bytes.ilog2() as usize]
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
        self.windows(&mut out);
        // An output that has a layout of its own takes the offsets of its elements along, after all the results.
        let offsets = self.variant.outputs_apart.iter().map(|_| Type::U64);
        self.vectors(&mut out, "Outputs", &results.iter().copied().chain(offsets).collect::<Vec<_>>());
        let apart = self.variant.outputs_apart.clone();
        let offset_of =
            |k: usize| apart.iter().position(|&own| usize::from(own) == k).map(|place| results.len() + place);
        self.stages(&mut out);
        let signature = "element(SCOPE, Outputs *out, const Inputs *in, int lane, const Given *given)";
        self.elementwise(&mut out, signature, &self.fused.map, |k| format!("out->m{k}.lane[lane]"));
        out.truncate(out.trim_end().len() - 1);
        for place in 0..apart.len() {
            emit!(
                out,
                "    out->m{}.lane[lane] = in->m{}.lane[lane];",
                results.len() + place,
                self.kernel.inputs.len() + place
            );
        }
        emit!(out, "}}\n");

        let guard = if self.kernel.inherits_fault { "\n    if (fault->failed) return;" } else { "" };
        emit!(out, "DEVICE void store_vector(SCOPE, const Outputs *out, index_t at) {{{guard}");
        for (k, &ty) in results.iter().enumerate() {
            if let Some(offsets) = offset_of(k) {
                emit!(out, "    EACH(lane, WIDTH) output{k}[out->m{offsets}.lane[lane]] = out->m{k}.lane[lane];");
                continue;
            }
            let chunks = self.variant.tiling.width * ty.size() / self.chunk_bytes(ty);
            let trades = self.variant.shuffles == Shuffles::Nvidia && !self.variant.wide && self.chunk_bytes(ty) >= 4;
            let store = if trades && [3, 5, 7, 9].contains(&chunks) { "STORE_TRADED" } else { "STORE_VECTOR" };
            emit!(out, "    {store}(out->m{k}, {}, output{k}, at);", self.chunk(ty));
        }
        emit!(out, "}}\n\nDEVICE void store_lane(SCOPE, const Outputs *out, int lane, index_t at) {{{guard}");
        for k in 0..results.len() {
            let at = offset_of(k).map_or("at".to_owned(), |offsets| format!("out->m{offsets}.lane[lane]"));
            emit!(out, "    output{k}[{at}] = out->m{k}.lane[lane];");
        }
        emit!(out, "}}");
        out
    }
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
