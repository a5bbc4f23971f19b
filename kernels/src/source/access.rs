//! The parts of a kernel that follow from its operands: its parameters, and the functions through
//! which the algorithms load, compute and store.

use gpuarray_core::__backend::{Input, Type};

use super::{Unit, emit};
use crate::Exchange;
use crate::variant::{Along, Route};

impl Unit<'_> {
    /// The buffer parameters, in the order in which `Launcher::run` passes them, and the captures.
    pub(super) fn arguments(&mut self) -> String {
        let mut buffers = Vec::new();
        for (k, input) in self.kernel.inputs.iter().enumerate() {
            if *input != Input::Position {
                buffers.push((format!("const {}", self.types.name(input.unit())), format!("input{k}")));
            }
        }
        buffers.extend(self.fused.arrays.iter().enumerate().map(|(k, &ty)| (self.types.name(ty), format!("array{k}"))));
        buffers
            .extend(self.kernel.result_types().enumerate().map(|(k, ty)| (self.types.name(ty), format!("output{k}"))));
        buffers.extend(self.kernel.reduces().then(|| ("void".to_owned(), "partials".to_owned())));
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

    pub(super) fn chunk_bytes(&self, ty: Type) -> usize {
        self.variant.share.chunk_bytes(ty)
    }

    /// The unit in which a vector of `ty` moves.
    fn chunk(&self, ty: Type) -> &'static str {
        of_bytes(self.chunk_bytes(ty))
    }

    /// Defines a struct `name` of one vector of each of `types`.
    fn vectors(&mut self, out: &mut String, name: &str, types: &[Type]) {
        for (k, &ty) in types.iter().enumerate() {
            emit!(*out, "VECTOR({name}{k}, {}, {});", self.types.name(ty), self.chunk(ty));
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

    /// Moves along an axis. The strides that the variant fixes are constants, for the compiler to fold.
    fn advance(&self, out: &mut String) {
        emit!(*out, "DEVICE void advance(PARAMS p, At *at, int axis, index_t by) {{");
        for (k, access) in self.variant.access.iter().enumerate() {
            let along = match access.along {
                _ if access.route == Route::Staged => String::new(),
                Along::Aligned | Along::Shifted => {
                    format!(
                        "axis == RANK - 1 ? {} : ",
                        self.kernel.inputs.get(k).map_or(1, |input| input.dense_stride())
                    )
                }
                Along::Repeated => "axis == RANK - 1 ? 0 : ".to_owned(),
                Along::Reversed | Along::Strided => String::new(),
            };
            let lead = if access.same_rows && self.variant.lead > 0 { "axis < LEAD ? 0 : " } else { "" };
            emit!(*out, "    at->of[{k}] += by * ({along}{lead}p->stride[{k}][axis]);");
        }
        emit!(*out, "}}\n");
    }

    fn load(&mut self, out: &mut String) {
        let inputs = &self.kernel.inputs;
        self.vectors(
            out,
            "Inputs",
            &inputs
                .iter()
                .map(|input| input.ty())
                .chain(self.fused.carried.iter().map(|&(ty, _)| ty))
                .collect::<Vec<_>>(),
        );
        let (mut vectors, mut lanes) = (String::new(), String::new());
        for (k, (&input, access)) in inputs.iter().zip(&self.variant.access).enumerate() {
            let (route, axis) = match access.route {
                Route::Direct => ("DIRECT", "RANK - 1"),
                Route::Broken => ("BROKEN", "RANK - 1"),
                Route::Staged => ("STAGED", "RANK - 2"),
            };
            let (ty, place) = (input.ty(), |offset: &str| format!("at->of[{k}]{offset}"));
            let cast = if let Input::Run(_) = input {
                format!("(GLOBAL const {} *)", self.types.name(ty))
            } else {
                String::new()
            };
            let pointer = |offset: &str| format!("{cast}(input{k} + ({}))", place(offset));
            let lane_from = |value: String| format!("in->m{k}.lane[lane] = {value};");
            let at =
                |offset: &str| if input == Input::Position { place(offset) } else { format!("*{}", pointer(offset)) };
            // Shifting pays only where it loads words, and wider ones than an element's own loads.
            let piece = self.chunk_bytes(ty).min(self.variant.share.shifted_bytes);
            let shifts = input != Input::Position && piece >= 4.max(2 * ty.align());
            let shifted = |back: &str| {
                format!(
                    "LOAD_SHIFTED(in->m{k}, Inputs{k}, {}, {}, {}{back});",
                    of_bytes(piece),
                    ty.align(),
                    pointer("")
                )
            };
            let each = |value| format!("EACH(lane, WIDTH) {}", lane_from(value));
            let vector = match access.along {
                Along::Aligned | Along::Shifted if input == Input::Position => each(at(" + lane")),
                Along::Aligned => format!("LOAD_VECTOR(in->m{k}, {}, {});", self.chunk(ty), pointer("")),
                Along::Shifted if shifts => shifted(""),
                Along::Shifted => each(format!("({})[lane]", pointer(""))),
                Along::Reversed if shifts => {
                    format!("{{ {} REVERSE(in->m{k}, Inputs{k}); }}", shifted(" - (WIDTH - 1)"))
                }
                Along::Repeated => each(at("")),
                _ => each(at(&format!(" + lane * p->stride[{k}][{axis}]"))),
            };
            emit!(vectors, "    if (routes & {route}) {vector}");
            emit!(lanes, "    if (routes & {route}) {}", lane_from(at("")));
        }
        emit!(*out, "DEVICE void load_vector(SCOPE, Inputs *in, const At *at, int routes) {{\n{vectors}}}\n");
        emit!(*out, "DEVICE void load_lane(SCOPE, Inputs *in, int lane, const At *at, int routes) {{\n{lanes}}}\n");
    }
}

/// The C type that moves this many bytes at once.
fn of_bytes(bytes: usize) -> &'static str {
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
