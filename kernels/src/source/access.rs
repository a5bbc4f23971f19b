//! The parts of a kernel that follow from its operands: its parameters, and the functions through
//! which the algorithms load, compute and store.

use gpuarray_core::__backend::{Input, Type};

use super::{Unit, emit};
use crate::geometry::Tile;
use crate::share::CHUNK_BYTES;
use crate::strategy::Strategy;
use crate::variant::{Along, Route};

impl Unit<'_> {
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

    fn chunk_bytes(&self, ty: Type) -> usize {
        CHUNK_BYTES.min(1 << (self.variant.share.width * ty.size()).trailing_zeros())
    }

    /// The unit in which a vector of `ty` moves.
    fn chunk(&self, ty: Type) -> &'static str {
        ["u8", "u16", "u32", "uint2", "uint4"][self.chunk_bytes(ty).ilog2() as usize]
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
        if self.variant.strategy == Strategy::Transpose {
            self.tiles(&mut out);
        }
        self.vectors(&mut out, "Outputs", &results);
        self.stages(&mut out);
        let signature = "element(SCOPE, Outputs *out, const Inputs *in, int lane, const Given *given)";
        self.elementwise(&mut out, signature, &self.fused.map, |k| format!("out->m{k}.lane[lane]"));

        emit!(out, "DEVICE void store_vector(SCOPE, const Outputs *out, index_t at) {{");
        for (k, &ty) in results.iter().enumerate() {
            emit!(out, "    STORE_VECTOR(out->m{k}, {}, output{k} + at);", self.chunk(ty));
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
                _ if access.route == Route::Staged => "",
                Along::Aligned | Along::Shifted => "axis == RANK - 1 ? 1 : ",
                Along::Repeated => "axis == RANK - 1 ? 0 : ",
                Along::Reversed | Along::Strided => "",
            };
            let lead = if access.same_rows && self.variant.lead > 0 { "axis < LEAD ? 0 : " } else { "" };
            emit!(*out, "    at->of[{k}] += by * ({along}{lead}p->stride[{k}][axis]);");
        }
        emit!(*out, "}}\n");
    }

    fn load(&mut self, out: &mut String) {
        let inputs = &self.kernel.inputs;
        self.vectors(out, "Inputs", &inputs.iter().map(|input| input.ty()).collect::<Vec<_>>());
        let (mut vectors, mut lanes) = (String::new(), String::new());
        for (k, (&input, access)) in inputs.iter().zip(&self.variant.access).enumerate() {
            let (route, axis) = match access.route {
                Route::Direct => ("DIRECT", "RANK - 1"),
                Route::Broken => ("BROKEN", "RANK - 1"),
                Route::Staged => ("STAGED", "RANK - 2"),
            };
            let (ty, chunk) = (input.ty(), self.chunk(input.ty()));
            let lane_from = |offset: &str| match input {
                Input::Element(_) => format!("in->m{k}.lane[lane] = input{k}[at->of[{k}]{offset}];"),
                Input::Position => format!("in->m{k}.lane[lane] = at->of[{k}]{offset};"),
            };
            // Shifting pays only where a chunk is words, and is wider than an element's own loads.
            let shifts = input != Input::Position && self.chunk_bytes(ty) >= 4.max(2 * ty.align());
            let shifted =
                |back| format!("LOAD_SHIFTED(in->m{k}, {chunk}, {}, input{k} + at->of[{k}]{back});", ty.align());
            let vector = match access.along {
                Along::Aligned if input != Input::Position => {
                    format!("LOAD_VECTOR(in->m{k}, {chunk}, input{k} + at->of[{k}]);")
                }
                Along::Shifted if shifts => shifted(""),
                Along::Reversed if shifts => {
                    format!("{{ {} REVERSE(in->m{k}, Inputs{k}); }}", shifted(" - (WIDTH - 1)"))
                }
                Along::Aligned | Along::Shifted => format!("EACH(lane, WIDTH) {}", lane_from(" + lane")),
                Along::Repeated => format!("EACH(lane, WIDTH) {}", lane_from("")),
                _ => format!("EACH(lane, WIDTH) {}", lane_from(&format!(" + lane * p->stride[{k}][{axis}]"))),
            };
            emit!(vectors, "    if (routes & {route}) {vector}");
            emit!(lanes, "    if (routes & {route}) {}", lane_from(""));
        }
        emit!(*out, "DEVICE void load_vector(SCOPE, Inputs *in, const At *at, int routes) {{\n{vectors}}}\n");
        emit!(*out, "DEVICE void load_lane(SCOPE, Inputs *in, int lane, const At *at, int routes) {{\n{lanes}}}\n");
    }

    /// The local memory of a transposition, and the functions that fill it and read it.
    fn tiles(&mut self, out: &mut String) {
        let (share, mut members) = (&self.variant.share, Vec::new());
        let (mut stage, mut unstage) = (String::new(), String::new());
        let margin = if self.variant.skewed { share.tile / Tile::side(share) * share.width } else { 0 };
        let inputs = self.kernel.inputs.iter().zip(&self.variant.access).enumerate();
        for (k, (input, _)) in inputs.filter(|(_, (_, access))| access.route == Route::Staged) {
            // The fewest elements that are whole words, after each block of at least two rows.
            let (ty, blocks) = (input.ty(), share.tile / (2 * share.width) + 2);
            let pad = 4 >> ty.size().trailing_zeros().min(2);
            members.push(format!("ALIGNED(8) {} m{k}[{}]", self.types.name(ty), share.tile + margin + pad * blocks));
            match pad > 1 && self.chunk_bytes(ty) >= 4 {
                true => emit!(stage, "    STORE_WORDS(in->m{k}, Inputs{k}, tiles->m{k} + at + {pad} * block);"),
                false => {
                    emit!(stage, "    EACH(lane, WIDTH) tiles->m{k}[at + {pad} * block + lane] = in->m{k}.lane[lane];")
                }
            }
            emit!(unstage, "    in->m{k}.lane[lane] = tiles->m{k}[at + {pad} * block];");
        }
        structure(out, "Tiles", members);
        emit!(*out, "DEVICE void stage(IN_LOCAL Tiles *tiles, const Inputs *in, u32 at, u32 block) {{\n{stage}}}\n");
        let signature = "unstage(IN_LOCAL const Tiles *tiles, Inputs *in, int lane, u32 at, u32 block)";
        emit!(*out, "DEVICE void {signature} {{\n{unstage}}}\n");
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
