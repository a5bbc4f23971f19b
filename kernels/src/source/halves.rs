//! Shorter code for arithmetic on `f16`, which the IR does in `f32`. It gives the same bits.

use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{Binary, Function, Op, Value};
use rustc_hash::FxHashMap;

/// Remembers which of a function's `f32` values come from values of `f16`.
#[derive(Default)]
pub(super) struct Halves {
    /// The `f16` that a value is the widening of.
    widened: FxHashMap<Value, Value>,
    /// The operation on two `f16` that a value is the unrounded result of.
    unrounded: FxHashMap<Value, (&'static str, [Value; 2])>,
}

impl Halves {
    /// Takes note of a value's definition. Gives a function and its arguments, if that is a shorter way to compute it.
    pub fn shortcut(&mut self, function: &Function, value: Value, op: &Op) -> Option<(&'static str, [Value; 2])> {
        match *op {
            Op::Cast(from) if function.scalar(from) == Scalar::F16 => _ = self.widened.insert(value, from),
            // An `f32` has so many more bits that rounding twice is the same as rounding once.
            Op::Cast(from) if function.scalar(value) == Scalar::F16 => {
                return self.unrounded.get(&from).copied();
            }
            Op::Binary(op, a, b) => {
                let halves = [*self.widened.get(&a)?, *self.widened.get(&b)?];
                let name = match op {
                    Binary::Div => return Some(("divide_halves", [a, b])),
                    Binary::Add => "add_f16",
                    Binary::Sub => "subtract_f16",
                    Binary::Mul => "multiply_f16",
                    _ => return None,
                };
                self.unrounded.insert(value, (name, halves));
            }
            _ => {}
        }
        None
    }
}
