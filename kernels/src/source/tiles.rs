//! The local memory that staged inputs pass through, and the functions that fill it and read it.

use gpuarray_core::__backend::Input;

use super::access::structure;
use super::{Unit, emit};
use crate::algorithms::Strategy;
use crate::algorithms::transpose;
use crate::variant::Route;

impl Unit<'_> {
    pub(super) fn tiles(&mut self, out: &mut String) {
        let inputs = self.kernel.inputs.iter().zip(&self.variant.access).enumerate();
        let staged = inputs.filter(|(_, (_, access))| access.route == Route::Staged).map(|(k, (&input, _))| (k, input));
        match self.variant.strategy {
            _ if self.variant.tiling.tile == 0 => {}
            Strategy::Transpose => self.padded_tiles(out, staged),
            _ => self.plain_tiles(out, staged),
        }
    }

    /// For `transpose.cu`.
    fn padded_tiles(&mut self, out: &mut String, staged: impl Iterator<Item = (usize, Input)>) {
        let (mut members, mut stage, mut unstage) = (Vec::new(), String::new(), String::new());
        for (k, input) in staged {
            let (ty, pad) = (input.ty(), transpose::padding(input.ty()));
            let room = transpose::room(&self.variant.tiling, ty, self.variant.skewed);
            members.push(format!("ALIGNED(8) {} m{k}[{room}]", self.code.types.name(ty)));
            let place = format!("at + {pad} * block");
            match pad > 1 && self.chunk_bytes(ty) >= 4 {
                true => emit!(stage, "    STORE_WORDS(in->m{k}, Inputs{k}, tiles->m{k} + {place});"),
                false => emit!(stage, "    EACH(lane, WIDTH) tiles->m{k}[{place} + lane] = in->m{k}.lane[lane];"),
            }
            emit!(unstage, "    in->m{k}.lane[lane] = tiles->m{k}[{place}];");
        }
        structure(out, "Tiles", members);
        emit!(*out, "DEVICE void stage(IN_LOCAL Tiles *tiles, const Inputs *in, u32 at, u32 block) {{\n{stage}}}\n");
        let signature = "unstage(IN_LOCAL const Tiles *tiles, Inputs *in, int lane, u32 at, u32 block)";
        emit!(*out, "DEVICE void {signature} {{\n{unstage}}}\n");
    }

    /// For `columns.cu`: copies of the chunks of memory that hold `count` elements from `corner` on.
    fn plain_tiles(&mut self, out: &mut String, staged: impl Iterator<Item = (usize, Input)>) {
        let (mut members, mut stage, mut unstage) = (Vec::new(), String::new(), String::new());
        for (k, input) in staged {
            let (name, size, unit) = (self.code.types.name(input.ty()), input.ty().size(), input.unit().size());
            members.push(format!("uint4 m{k}[{}]", self.variant.tiling.tile * size / 16 + 2));
            emit!(stage, "    COPY_CHUNKS(tiles->m{k}, input{k} + corner->of[{k}], count * {size});");
            let byte = format!("(u32)(corner->of[{k}] * {unit} % 16 + (at->of[{k}] - corner->of[{k}]) * {unit})");
            emit!(
                unstage,
                "    in->m{k}.lane[0] = *(IN_LOCAL const {name} *)((IN_LOCAL const u8 *)tiles->m{k} + {byte});"
            );
        }
        structure(out, "Tiles", members);
        emit!(*out, "DEVICE void stage(SCOPE, IN_LOCAL Tiles *tiles, const At *corner, u32 count) {{\n{stage}}}\n");
        let signature = "unstage(IN_LOCAL const Tiles *tiles, Inputs *in, const At *corner, const At *at)";
        emit!(*out, "DEVICE void {signature} {{\n{unstage}}}\n");
    }
}
