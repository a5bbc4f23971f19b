//! Runs a kernel that a user wrote in Rust. In the interpreter, the threads of a group are the lanes of one machine.

use std::ops::Range;

use gpuarray_core::__backend::{GroupKernel, KernelStep, Launch};

use crate::columns::zeroed_lines;
use crate::instructions::Instruction;
use crate::machine::{ACTIVE, FAULT, Fault, Machine};
use crate::memory::HostMemory;
use crate::native::{Engine, Native};
use crate::program::Program;
use crate::registers::Register;
use crate::run::{holds_fault, report};
use crate::threads::Pace;

/// The work of one group.
pub struct GroupCode {
    code: Code,
    pace: Pace,
}

enum Code {
    Native(Box<Native>),
    Interpreted(Box<Program>),
}

impl GroupCode {
    pub fn new(kernel: &GroupKernel, engine: Engine) -> GroupCode {
        let function = &kernel.function.unrolled();
        let code = match Native::of_group(function, kernel, engine) {
            Some(native) => Code::Native(Box::new(native)),
            None => Code::Interpreted(Box::new(Program::interpreting(function, &[]))),
        };
        GroupCode { code, pace: Pace::default() }
    }

    pub fn run(&self, work: &KernelStep, launch: &Launch) {
        if holds_fault(launch.earlier) || holds_fault(launch.status) {
            return;
        }
        let (threads, captures) = (work.kernel.threads, launch.arguments.as_flattened());
        let start = || {
            let shared: Vec<_> = work.shared_bytes.iter().map(|&bytes| HostMemory::small(bytes)).collect();
            (shared, zeroed_lines(if let Code::Native(native) = &self.code { native.scratch_bytes } else { 0 }))
        };
        let outcome = self.pace.share((work.groups.iter().product(), 1), start, |(shared, scratch), groups| {
            let arrays: Vec<&HostMemory> =
                work.buffers.iter().map(|&k| launch.buffer(k).memory()).chain(&*shared).collect();
            match &self.code {
                Code::Native(native) => {
                    let mut addresses: Vec<_> =
                        [std::ptr::null_mut()].into_iter().chain(arrays.iter().map(|it| it.range(0, 0))).collect();
                    each_group(work, shared, groups, |mut numbers| {
                        addresses[0] = numbers.as_mut_ptr().cast();
                        // SAFETY: these are the addresses that a group's code takes, and the launch's captures.
                        unsafe { native.call(0, &addresses, captures, scratch.as_mut_ptr().cast()) }
                    })
                }
                Code::Interpreted(program) => {
                    let mut machine = Machine::with_capacity(program, captures, &arrays, threads.next_multiple_of(8));
                    machine.begin(threads);
                    machine
                        .get_mut::<u32>(program.params[0])
                        .iter_mut()
                        .zip(0..)
                        .for_each(|(lane, thread)| *lane = thread);
                    each_group(work, shared, groups, |numbers| {
                        program.params[1..]
                            .iter()
                            .zip(numbers)
                            .for_each(|(&id, number)| machine.get_mut(id).fill(number));
                        machine.run()
                    })
                }
            }
        });
        report(outcome, launch.status);
    }
}

/// Gives `run` the numbers of some groups along each axis, with their shared memory cleared.
fn each_group(
    work: &KernelStep,
    shared: &[HostMemory],
    mut groups: Range<usize>,
    mut run: impl FnMut([u32; 3]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let [width, height, _] = work.groups;
    groups.try_for_each(|group| {
        shared.iter().zip(&work.shared_bytes).for_each(|(memory, &bytes)| memory.clear(bytes));
        run([group % width, group / width % height, group / width / height].map(|number| number as u32))
    })
}

pub fn shuffle(to: Register, word: Register, from: Register) -> Instruction {
    Box::new(move |machine| {
        let (to, others) = machine.split::<u32>(to);
        let words = others.get::<u32>(word);
        to.iter_mut().zip(others.get::<u32>(from)).for_each(|(to, &from)| *to = words[from as usize]);
    })
}

pub fn any(to: Register, of: Register) -> Instruction {
    Box::new(move |machine| {
        let lanes = machine.get::<u8>(of).iter().zip(machine.get::<u8>(ACTIVE));
        let any = lanes.fold(0, |any, (lane, active)| any | lane & active);
        machine.get_mut::<u8>(to).fill(any);
    })
}

/// Gives one lane's fault to them all. They then write nothing more, and leave every loop.
pub fn halt() -> Instruction {
    Box::new(|machine| {
        let Some(failed) = machine.get::<u32>(FAULT[0]).iter().position(|&site| site != 0) else { return };
        for register in FAULT {
            let bits = machine.bits(register, failed);
            (0..machine.lanes()).for_each(|lane| machine.set_bits(register, lane, bits));
        }
    })
}
