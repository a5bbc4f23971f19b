//! Reading and writing a part of a value, of a variable or of an array.

use gpuarray_core::__backend::Type;
use gpuarray_core::__backend::ir::{Part, Place, Root, Value};

use super::Compiler;
use crate::indexing::{self, Position};
use crate::instructions;
use crate::registers::Register;

impl Compiler<'_> {
    /// Where a place starts: in bytes if it is in an array, and otherwise among its root's registers.
    /// The caller sees to it that an element's offset is filled.
    fn position(&mut self, place: &Place) -> Position {
        let (mut ty, mut position) = (self.function.root_type(place.root), Position::default());
        let in_memory = matches!(place.root, Root::Element { .. });
        if let Root::Element { offset, .. } = &place.root {
            position.indices.push((self.holders(*offset)[0], ty.size()));
        }
        for part in &place.path {
            let k = if let Part::Fixed(k) = part { *k as usize } else { 0 };
            let (inner, offset) = ty.part(k);
            position.fixed += if in_memory { offset } else { ty.scalars_before(k) };
            if let Part::Indexed(index) = part {
                position
                    .indices
                    .push((self.scalar(index), if in_memory { inner.size() } else { inner.scalar_count() }));
            }
            ty = inner;
        }
        position
    }

    pub(super) fn load(&mut self, place: &Place, ty: Type) -> Vec<Register> {
        let (position, count) = (self.position(place), ty.scalar_count());
        let (whole, changes) = match place.root {
            Root::Value(value) if position.indices.is_empty() => (self.holders(value).to_vec(), false),
            Root::Value(value) => (self.value(value), false),
            Root::Var(var) => (self.vars[var.0 as usize].clone(), self.lifetimes.changes(var, self.now, self.until)),
            Root::Element { array, offset } => return self.load_element(array as usize, offset, position, ty),
        };
        if position.indices.is_empty() {
            let part = &whole[position.fixed..][..count];
            return if changes { self.each(part, |_, to, from| instructions::copy(to, from)) } else { part.to_vec() };
        }
        let to = self.registers(ty);
        self.run(indexing::pick(to.clone(), whole, position));
        to
    }

    fn load_element(&mut self, array: usize, offset: Value, position: Position, ty: Type) -> Vec<Register> {
        let (to, ramp) = (
            self.registers(ty),
            self.ramps.get(&self.holders(offset)[0].at).copied().filter(|_| position.indices.len() == 1),
        );
        if ramp.is_none() {
            self.value(offset);
        }
        for (&to, leaf) in to.iter().zip(ty.leaves()) {
            let position = Position { fixed: position.fixed + leaf.offset, ..position.clone() };
            self.run(match ramp {
                Some(slot) => indexing::gather_by_ramp(to, array, position, slot),
                None => indexing::gather(to, array, position),
            });
        }
        self.with_true_bools(ty, to)
    }

    pub(super) fn store(&mut self, place: &Place, value: Value) {
        let (position, from) = (self.position(place), self.value(value));
        match place.root {
            Root::Value(_) => unreachable!("a value is never written"),
            Root::Var(var) if position.indices.is_empty() => {
                let to = self.vars[var.0 as usize][position.fixed..].to_vec();
                to.into_iter().zip(from).for_each(|(to, from)| self.run(instructions::assign(to, from)));
            }
            Root::Var(var) => self.run(indexing::put(self.vars[var.0 as usize].clone(), position, from)),
            Root::Element { array, offset } => {
                self.value(offset);
                let scalars = self.function.place_type(place).leaves().into_iter().zip(from).collect();
                self.run(indexing::scatter(scalars, array as usize, position));
            }
        }
    }
}
