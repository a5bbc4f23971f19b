//! A program whose one instruction is a call to native code.

use gpuarray_core::__backend::Type;
use gpuarray_core::__backend::ir::Function;

use super::{Node, Program};
use crate::machine::{FAULT, Machine, RESERVED};
use crate::native::Native;
use crate::ramps::RampInfo;
use crate::registers::Register;

impl Program {
    pub(super) fn calling(native: Native, function: &Function, positions: &[usize]) -> Program {
        let mut lane_bytes = RESERVED;
        let mut registers = |ty: Type| -> Vec<Register> {
            let mut all = Vec::new();
            for leaf in ty.leaves() {
                all.push(Register { at: lane_bytes, size: leaf.scalar.size() });
                lane_bytes += leaf.scalar.size();
            }
            all
        };
        let params: Vec<_> = function.params.iter().map(|&ty| registers(ty)).collect();
        let results = function.results.iter().flat_map(|&result| registers(function.ty(result))).collect();
        let ramp = |&k: &usize| RampInfo { register: params[k][0], is_level: false, is_spread: true };
        Program {
            params: params.concat(),
            results,
            lane_bytes,
            ramps: positions.iter().map(ramp).collect(),
            written: function.written_arrays(),
            has_faults: function.summary.may_fault,
            scratch_bytes: native.scratch_bytes,
            native_width: Some(native.width),
            body: vec![Node::Run(Box::new(move |machine| machine.call(&native)))],
            ..Program::default()
        }
    }
}

impl Machine<'_> {
    fn call(&mut self, native: &Native) {
        let mut addresses = std::mem::take(&mut self.addresses);
        addresses.clear();
        addresses.extend(self.program.params.iter().map(|&param| self.bytes(param).as_ptr().cast_mut()));
        addresses.extend(self.program.results.iter().map(|&result| self.bytes_mut(result).as_mut_ptr()));
        addresses.extend(self.arrays.iter().map(|array| array.range(0, 0)));
        // SAFETY: each register has a scalar for each lane, and one that is written stands for no memory that is read. The
        // arrays and captures are the launch's, and the scratch memory is this machine's.
        let outcome = unsafe { native.call(self.lanes(), &addresses, self.captures, self.scratch.as_mut_ptr().cast()) };
        self.addresses = addresses;
        if let Err(fault) = outcome {
            self.may_have_failed = true;
            FAULT.into_iter().zip(fault).for_each(|(register, bits)| self.set_bits(register, 0, bits));
        }
    }
}
