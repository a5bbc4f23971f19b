//! What the functions of one translation unit need to have defined before them.

use gpuarray_core::__backend::ir::Atomic;
use gpuarray_core::__backend::{Scalar, Type};
use gpuarray_core::{Capability, Error, Result};

use super::access::structure;
use super::scalar;
use super::types::Types;
use crate::{Dialect, Target};

pub struct Code {
    pub dialect: Dialect,
    pub may_fault: bool,
    pub types: Types,
    /// The arrays from this one on are in shared memory.
    pub first_shared: usize,
    /// The atomic operations that are used, each with the definition for a device that lacks it.
    atomics: Vec<(Scalar, String)>,
}

impl Code {
    pub fn new(dialect: Dialect, may_fault: bool) -> Code {
        Code { dialect, may_fault, types: Types::default(), first_shared: usize::MAX, atomics: Vec::new() }
    }

    /// The name of the function that does `op` to an element of `array`.
    pub fn atomic(&mut self, op: Atomic, scalar: Scalar, array: u32) -> String {
        let (name, definition) = scalar::atomic(self.dialect, op, scalar, array as usize >= self.first_shared);
        if !self.atomics.iter().any(|(_, known)| *known == definition) {
            self.atomics.push((scalar, definition));
        }
        name
    }

    /// Defines the struct `Captures`, whose members are each 8-aligned. Like every struct of arguments it has its
    /// padding spelled out, since Mesa 22 leaves any at the end out of a struct's size.
    pub fn captures(&mut self, types: &[Type]) -> String {
        let (mut out, mut members) = (String::new(), Vec::new());
        for (k, &ty) in types.iter().enumerate() {
            members.push(format!("{} m{k} ALIGNED(8)", self.types.name(ty)));
            members.extend((ty.size() % 8 != 0).then(|| format!("u8 padding{k}[{}]", 8 - ty.size() % 8)));
        }
        structure(&mut out, "Captures", members);
        out
    }

    pub fn atomic_definitions(&self) -> String {
        self.atomics.iter().map(|(_, definition)| &**definition).collect()
    }

    /// All that comes between a kernel's settings and its own parts.
    pub fn preamble(&self, target: &Target) -> Result<String> {
        if let Some((scalar, _)) = self.atomics.iter().find(|(scalar, _)| scalar.size() == 8 && !target.wide_atomics) {
            let lack = format!("this device has no atomic operations on `{}`", scalar.name());
            return Err(Error::missing(Capability::Atomics64, format!("{lack}; use a 32-bit type")));
        }
        let prelude = match target.dialect {
            Dialect::Cuda => include_str!("../device/prelude.cu"),
            Dialect::OpenCl => {
                concat!(include_str!("../device/prelude.cl"), "\n", include_str!("../device/threads.cl"))
            }
        };
        let shared = [
            include_str!("../device/instructions.cu"),
            include_str!("../device/numbers.cu"),
            include_str!("../device/kernel.cu"),
        ];
        Ok([prelude, &shared.join("\n"), &self.types.definitions, &self.atomic_definitions()].join("\n"))
    }
}
