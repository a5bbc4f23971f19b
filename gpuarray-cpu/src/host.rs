//! Runs the host's part of a `#[program]`, whichever device has its arrays, on a machine of one lane.

use gpuarray_core::__backend::Type;
use gpuarray_core::__backend::ir::{Action, Function};
use gpuarray_core::__backend::program::Perform;

use crate::instructions::Instruction;
use crate::machine::{FAULT, Fault, Machine};
use crate::program::Program;
use crate::registers::Register;

/// The value whose scalars are in the next of `registers`, in a device's layout.
fn read(machine: &Machine, ty: Type, registers: &mut dyn Iterator<Item = &Register>) -> Vec<u8> {
    let mut bytes = vec![0; ty.size()];
    for (leaf, &register) in ty.leaves().iter().zip(registers) {
        bytes[leaf.offset..][..register.size].copy_from_slice(machine.bytes(register));
    }
    bytes
}

fn write(machine: &mut Machine, ty: Type, registers: &mut dyn Iterator<Item = &Register>, bytes: &[u8]) {
    for (leaf, &register) in ty.leaves().iter().zip(registers) {
        machine.set_bits(register, 0, leaf.scalar.read(&bytes[leaf.offset..]));
    }
}

/// The `Interpreter` of programs.
pub fn interpret(function: &Function, parameters: &[Vec<u8>], perform: &Perform) -> Result<Vec<Vec<u8>>, Fault> {
    let program = Program::interpreting(function, &[]);
    let mut machine = Machine::with_capacity(&program, &[], &[], 8);
    machine.begin(1);
    machine.perform = Some(perform);
    let (mut given, mut results) = (program.params.iter(), program.results.iter());
    function.params.iter().zip(parameters).for_each(|(&ty, bytes)| write(&mut machine, ty, &mut given, bytes));
    machine.run()?;
    Ok(function.results.iter().map(|&result| read(&machine, function.ty(result), &mut results)).collect())
}

pub fn act(action: Action, operands: Vec<(Type, Vec<Register>)>, (ty, to): (Type, Vec<Register>)) -> Instruction {
    Box::new(move |machine| {
        if machine.may_write(0) {
            let operands: Vec<_> = operands.iter().map(|(ty, from)| read(machine, *ty, &mut from.iter())).collect();
            match machine.perform.expect("only a program has actions")(action, &operands) {
                Some(bytes) => write(machine, ty, &mut to.iter(), &bytes),
                None => {
                    machine.may_have_failed = true;
                    machine.set_bits(FAULT[0], 0, u32::MAX.into())
                }
            }
        }
    })
}
