//! The parts of a kernel that follow from its operands: its parameters, and the functions through
//! which `map.cu` and `reduce.cu` load, compute and store.

use gpuarray_core::__backend::{Input, Type};

use super::{Unit, emit};
use crate::variant::{Along, CHUNK_BYTES};

impl Unit<'_> {
    /// The types of the kernel's outputs.
    fn outputs(&self) -> Vec<Type> {
        let last = self.fused.fold.as_ref().map_or(&self.fused.map, |fold| &fold.finish);
        last.results.iter().map(|&result| last.ty(result)).collect()
    }

    /// The buffer parameters, in the order in which `Launcher::run` passes them, and the captures.
    pub(super) fn arguments(&mut self) -> String {
        let mut buffers = Vec::new();
        for (k, input) in self.kernel.inputs.iter().enumerate() {
            if let Input::Element(ty) = input {
                buffers.push((format!("const {}", self.types.name(*ty)), format!("input{k}")));
            }
        }
        buffers.extend(self.fused.arrays.iter().enumerate().map(|(k, &ty)| (self.types.name(ty), format!("array{k}"))));
        buffers
            .extend(self.outputs().into_iter().enumerate().map(|(k, ty)| (self.types.name(ty), format!("output{k}"))));
        buffers.extend(self.may_fault.then(|| ("Status".to_owned(), "status".to_owned())));

        let mut out = String::new();
        let (parameters, arguments): (String, String) =
            buffers.iter().map(|(ty, name)| (format!(" GLOBAL {ty} *{name},"), format!(" {name},"))).unzip();
        emit!(out, "#define BUFFER_PARAMETERS{parameters}\n#define BUFFER_ARGUMENTS{arguments}\n");
        emit!(out, "typedef {} index_t;\n", if self.variant.wide { "u64" } else { "u32" });
        let captures =
            self.fused.captures.iter().enumerate().map(|(k, &ty)| format!("{} m{k} ALIGNED(8)", self.types.name(ty)));
        structure(&mut out, "Captures", captures.collect());
        out
    }

    /// The unit in which a vector of `ty` moves.
    fn chunk(&self, ty: Type) -> &'static str {
        let bytes = self.variant.width * ty.size();
        ["u8", "u16", "u32", "uint2", "uint4"][bytes.trailing_zeros().min(CHUNK_BYTES.ilog2()) as usize]
    }

    /// Defines a struct `name` of one vector of each of `types`.
    fn vectors(&mut self, out: &mut String, name: &str, types: &[Type]) {
        for (k, &ty) in types.iter().enumerate() {
            emit!(*out, "VECTOR({name}{k}, {}, {});", self.types.name(ty), self.chunk(ty));
        }
        structure(out, name, (0..types.len()).map(|k| format!("{name}{k} m{k}")).collect());
    }

    pub(super) fn functions(&mut self) -> String {
        let (mut out, fused) = (String::new(), self.fused);
        let results: Vec<Type> = self.kernel.result_types().collect();
        structure(
            &mut out,
            "Results",
            results.iter().enumerate().map(|(k, &ty)| format!("{} m{k}", self.types.name(ty))).collect(),
        );
        self.load(&mut out);

        let members = |of: &str| (0..results.len()).map(|k| format!("{of}.m{k}")).collect::<Vec<_>>();
        let lanes: Vec<String> = (0..self.kernel.inputs.len()).map(|k| format!("in->m{k}.lane[lane]")).collect();
        giving_results(&mut out, "element(SCOPE, const Inputs *in, int lane)", self.body(&fused.map, &lanes));
        let Some(fold) = &fused.fold else {
            self.store(&mut out, &results);
            return out;
        };

        let both = [members("left"), members("right")].concat();
        giving_results(&mut out, "combine(SCOPE, Results left, Results right)", self.body(&fold.combine, &both));
        let (body, outputs) = self.body(&fold.finish, &members("total"));
        emit!(out, "DEVICE void finish(SCOPE, Results total) {{\n{}", body.trim_end());
        outputs.iter().enumerate().for_each(|(k, output)| emit!(out, "    *output{k} = {output};"));
        emit!(out, "}}\n\n// With several groups, the outputs are buffers of partial results.");
        emit!(out, "DEVICE void store_partial(SCOPE, Results total, index_t group) {{");
        for (k, &ty) in results.iter().enumerate() {
            emit!(out, "    ((GLOBAL {} *)output{k})[group] = total.m{k};", self.types.name(ty));
        }
        emit!(out, "}}");
        out
    }

    fn load(&mut self, out: &mut String) {
        let inputs = &self.kernel.inputs;
        self.vectors(out, "Inputs", &inputs.iter().map(|input| input.ty()).collect::<Vec<_>>());
        emit!(*out, "DEVICE void load(SCOPE, Inputs *in, const Row *start, index_t column, int lanes) {{");
        for (k, (input, access)) in inputs.iter().zip(&self.variant.access).enumerate() {
            let row = if access.same_rows { format!("p->offset[{k}]") } else { format!("start->input[{k}]") };
            let offset = match access.along {
                Along::Adjacent => format!("{row} + column + lane"),
                Along::Repeated => row.clone(),
                Along::Strided => format!("{row} + (column + lane) * p->stride[{k}][RANK - 1]"),
            };
            match (input, access.along) {
                (Input::Element(ty), Along::Adjacent) => {
                    emit!(*out, "    LOAD_VECTOR(in->m{k}, {}, input{k} + ({row} + column), lanes);", self.chunk(*ty))
                }
                (Input::Element(_), _) => {
                    emit!(*out, "    EACH(lane, lanes) in->m{k}.lane[lane] = input{k}[{offset}];")
                }
                (Input::Position, _) => emit!(*out, "    EACH(lane, lanes) in->m{k}.lane[lane] = {offset};"),
            }
        }
        emit!(*out, "}}\n");
    }

    fn store(&mut self, out: &mut String, results: &[Type]) {
        self.vectors(out, "Outputs", results);
        emit!(*out, "DEVICE void put(Outputs *out, int lane, Results results) {{");
        (0..results.len()).for_each(|k| emit!(*out, "    out->m{k}.lane[lane] = results.m{k};"));
        emit!(*out, "}}\n\nDEVICE void store(SCOPE, const Outputs *out, index_t at, int lanes) {{");
        for (k, &ty) in results.iter().enumerate() {
            emit!(*out, "    STORE_VECTOR(out->m{k}, {}, output{k} + at, lanes);", self.chunk(ty));
        }
        emit!(*out, "}}");
    }
}

/// Defines a struct. One with no members gets a filler, since C allows no empty one.
fn structure(out: &mut String, name: &str, members: Vec<String>) {
    emit!(*out, "typedef struct {{");
    members.iter().for_each(|member| emit!(*out, "    {member};"));
    if members.is_empty() {
        emit!(*out, "    u64 unused;");
    }
    emit!(*out, "}} {name};\n");
}

fn giving_results(out: &mut String, signature: &str, (body, results): (String, Vec<String>)) {
    let results = if results.is_empty() { "0".to_owned() } else { results.join(", ") };
    emit!(
        *out,
        "DEVICE Results {signature} {{\n{body}    const Results results = {{{results}}};\n    return results;\n}}\n"
    );
}
