//! The functions through which the algorithms move about in their inputs, and load them.

use gpuarray_core::__backend::{Input, Scalar, Type};

use super::{Unit, emit};
use crate::Dialect;
use crate::algorithms::Strategy;
use crate::variant::{Along, Route};

impl Unit<'_> {
    /// Moves along an axis. The strides that the variant fixes are constants, for the compiler to fold.
    pub(super) fn advance(&self, out: &mut String) {
        emit!(*out, "DEVICE void advance(PARAMS p, At *at, int axis, index_t by) {{");
        for (k, access) in self.variant.access.iter().enumerate() {
            let along = match access.along {
                _ if access.route == Route::Staged => None,
                Along::Aligned | Along::Shifted => Some(self.inputs.get(k).map_or(1, |input| input.dense_stride())),
                Along::Repeated => Some(0),
                Along::Reversed | Along::Strided => None,
            };
            let along = along.map_or(String::new(), |stride| format!("axis == RANK - 1 ? {stride} : "));
            let lead = if access.same_rows && self.variant.lead > 0 { "axis < LEAD ? 0 : " } else { "" };
            emit!(*out, "    at->of[{k}] += by * ({along}{lead}p->stride[{}][axis]);", self.stride_set(k));
        }
        emit!(*out, "}}\n");
    }

    /// Which of the parameters' sets of strides layout `k` has.
    pub(super) fn stride_set(&self, k: usize) -> usize {
        self.variant.with_own_strides().take_while(|&own| own < usize::from(self.variant.access[k].strides)).count()
    }

    pub(super) fn load(&mut self, out: &mut String) {
        let (inputs, carried) = (self.inputs.iter(), self.fused.carried.iter());
        let types: Vec<Type> = inputs.map(|input| input.ty()).chain(carried.map(|&(ty, _)| ty)).collect();
        self.vectors(out, "Inputs", &types);
        let (mut vectors, mut lanes) = (String::new(), String::new());
        for k in 0..self.inputs.len() {
            let route = match self.variant.access[k].route {
                Route::Direct => "DIRECT",
                Route::Broken => "BROKEN",
                Route::Staged => "STAGED",
                Route::Kept => "KEPT",
                Route::Window(_) => "WINDOW",
            };
            if !matches!(self.variant.access[k].route, Route::Window(_)) {
                emit!(vectors, "    if (routes & {route}) {}", self.vector_load(k));
            }
            if self.splits_bytes(k) {
                emit!(vectors, "    if (routes & {route}) SPLIT_BYTES(in->m{k}, Inputs{k});");
            }
            emit!(lanes, "    if (routes & {route}) in->m{k}.lane[lane] = {};", self.value(k, ""));
        }
        emit!(*out, "DEVICE void load_vector(SCOPE, Inputs *in, const At *at, int routes) {{\n{vectors}}}\n");
        emit!(*out, "DEVICE void load_lane(SCOPE, Inputs *in, int lane, const At *at, int routes) {{\n{lanes}}}\n");
        if self.variant.strategy.is_one_pass_scan() || self.variant.tiling.prefetches {
            self.prefetch(out);
        }
        if self.variant.tiling.keeps_packed {
            self.packing(out, &types);
        }
    }

    /// Whether input `k` is bytes that are reduced in order with their positions, as in a long `argmax`. That is bound by
    /// integer arithmetic. Other reductions are bound by memory, or get slower conversions to floats if their bytes are split.
    fn splits_bytes(&self, k: usize) -> bool {
        let (variant, is_run) = (self.variant, matches!(self.variant.access[k].along, Along::Aligned | Along::Shifted));
        let chooses = self.inputs.contains(&Input::Position) && !self.kernel.commutes() && self.kernel.can_split_rows();
        let has_words = self.inputs[k] == Input::Element(Scalar::U8.ty()) && is_run && variant.tiling.width >= 4;
        self.code.dialect == Dialect::Cuda && variant.strategy == Strategy::Rows && chooses && has_words
    }

    /// Defines a function that keeps the small elements of a thread's vector packed.
    fn packing(&self, out: &mut String, types: &[Type]) {
        let varies = |k: usize| k >= self.inputs.len() || self.variant.access[k].along != Along::Repeated;
        let packs = |ty: Type| ty.size() < 4 && self.chunk_bytes(ty) >= 4;
        emit!(*out, "DEVICE void keep_packed(Inputs *in) {{");
        for k in (0..types.len()).filter(|&k| varies(k) && packs(types[k])) {
            emit!(*out, "    KEEP_PACKED(in->m{k}, Inputs{k});");
        }
        emit!(*out, "}}\n");
    }

    /// Defines the bytes of an element of all the inputs that are plain runs, and a function that prefetches some of those.
    fn prefetch(&self, out: &mut String) {
        let is_run = |&k: &usize| {
            let (variant, access) = (self.variant, self.variant.access[k]);
            (variant.rank == 1 || variant.tiling.prefetches && !access.same_rows)
                && matches!(self.inputs[k], Input::Element(_))
                && matches!(access.along, Along::Aligned | Along::Shifted)
        };
        let runs = (0..self.inputs.len()).filter(is_run);
        emit!(*out, "#define RUN_BYTES {}", runs.clone().map(|k| self.inputs[k].ty().size()).sum::<usize>());
        emit!(*out, "DEVICE void prefetch_runs(SCOPE, At at, u32 count) {{");
        runs.for_each(|k| emit!(*out, "    PREFETCH(input{k} + at.of[{k}], count);"));
        emit!(*out, "}}\n");
    }

    /// The address of input `k`'s element, `further` on from `at`.
    fn pointer(&mut self, k: usize, further: &str) -> String {
        let plain = format!("(input{k} + (at->of[{k}]{further}))");
        match self.inputs[k] {
            Input::Run(ty) => format!("((GLOBAL const {} *){plain})", self.code.types.name(ty)),
            _ => plain,
        }
    }

    fn value(&mut self, k: usize, further: &str) -> String {
        let (gathers, is_word) = (!self.kernel.arrays.is_empty(), |ty: Type| ty.scalar().is_some() && ty.size() >= 4);
        match self.inputs[k] {
            Input::Position => format!("at->of[{k}]{further}"),
            // The entries of a sparse matrix would push the vector that they index out of the cache.
            Input::Element(ty) if self.variant.strategy == Strategy::Segments && gathers && is_word(ty) => {
                format!("LOAD_ONCE{}", self.pointer(k, further))
            }
            _ => format!("*{}", self.pointer(k, further)),
        }
    }

    /// The statement that loads a vector of input `k`.
    fn vector_load(&mut self, k: usize) -> String {
        let (input, access, pointer) = (self.inputs[k], self.variant.access[k], self.pointer(k, ""));
        let (piece, align) = (self.chunk_bytes(input.ty()).min(self.variant.tiling.shifted_bytes), input.ty().align());
        // Shifting pays only where it loads words, and wider ones than an element's own loads.
        let shifts = piece >= 4.max(2 * align);
        let piece = self.of_bytes(piece, input.ty());
        let shifted = |from: &str| format!("LOAD_SHIFTED(in->m{k}, Inputs{k}, {piece}, {align}, {from});");
        let each = match access.along {
            // Told that the position is aligned, the compiler shares what neighbours have in common, as random bits do.
            Along::Aligned if input == Input::Position => format!("(at->of[{k}] & ~(index_t)(WIDTH - 1)) + lane"),
            Along::Shifted if input == Input::Position => self.value(k, " + lane"),
            Along::Aligned => {
                return format!("LOAD_VECTOR(in->m{k}, {}, {pointer});", self.chunk(input.ty()));
            }
            Along::Shifted if shifts => return shifted(&pointer),
            Along::Shifted => format!("{pointer}[lane]"),
            Along::Reversed if shifts => {
                return format!("{{ {} REVERSE(in->m{k}, Inputs{k}); }}", shifted(&format!("{pointer} - (WIDTH - 1)")));
            }
            Along::Repeated => self.value(k, ""),
            Along::Reversed | Along::Strided => {
                let back = if access.route == Route::Staged { 2 } else { 1 };
                self.value(k, &format!(" + lane * p->stride[{}][RANK - {back}]", self.stride_set(k)))
            }
        };
        format!("EACH(lane, WIDTH) in->m{k}.lane[lane] = {each};")
    }
}
