//! What the host's part of a program asks of the device, as calls of `runtime.c`.

use gpuarray_core::__backend::ir::{Action, Root, Value};

use super::statements::Writer;

impl Writer<'_> {
    pub fn act(&mut self, value: Value, action: Action, operands: &[Value]) {
        let operands: Vec<_> = operands.iter().map(|&operand| self.whole(operand)).collect();
        let mut of = |array: u32| {
            (self.arrays[array as usize].clone(), self.types.name(self.procedure.arrays[array as usize].ty))
        };
        let call = match action {
            Action::Swap(a, b) => {
                return self.line(&format!("SWAP({}, {});", self.arrays[a as usize], self.arrays[b as usize]));
            }
            Action::Allocate(array) => {
                let (array, ty) = of(array);
                format!("allocate(state, &{array}, {}, sizeof({ty}), NULL)", operands[0])
            }
            Action::Write(array) => {
                let (array, ty) = of(array);
                format!("write_element(state, {array}, {}, sizeof({ty}), ({ty}[]){{{}}})", operands[0], operands[1])
            }
            Action::Read(array) => {
                let ((array, ty), name) = (of(array), self.declare(Root::Value(value)));
                self.line(&format!("{ty} {name};"));
                self.set_name(value, name.clone());
                format!("read_element(state, {array}, {}, sizeof {name}, &{name})", operands[0])
            }
            Action::Print(_) | Action::Position => unreachable!("no program that is exported has it"),
            Action::Launch(kernel) => {
                let arrays = self.procedure.kernels[kernel as usize]
                    .arrays
                    .iter()
                    .map(|&(array, _)| &self.arrays[array as usize]);
                let arguments: Vec<&str> =
                    operands[..1].iter().chain(arrays).chain(&operands[1..]).map(String::as_str).collect();
                format!("{}(state, {})", self.launchers[kernel as usize], arguments.join(", "))
            }
        };
        self.line(&format!("TRY({call});"));
    }
}
