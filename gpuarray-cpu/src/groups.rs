//! Runs a kernel that a user wrote in Rust. The threads of a group are the lanes of one machine.

use gpuarray_core::__backend::{KernelStep, Launch};

use crate::instructions::Instruction;
use crate::job::Job;
use crate::machine::{ACTIVE, FAULT, Machine};
use crate::memory::HostMemory;
use crate::program::Program;
use crate::registers::Register;
use crate::run::{holds_fault, report};

pub fn run(program: &Program, work: &KernelStep, launch: &Launch) {
    if holds_fault(launch.earlier) || holds_fault(launch.status) {
        return;
    }
    let (threads, captures) = (work.kernel.threads, launch.arguments.as_flattened());
    let least_threads: usize = if program.has_loops { 128 } else { 1 << 15 };
    let share = || work.shared_bytes.iter().map(|&bytes| HostMemory::small(bytes)).collect::<Vec<_>>();
    let outcome =
        Job::in_chunks((work.groups.iter().product(), least_threads.div_ceil(threads)), share, |shared, groups| {
            let arrays: Vec<&HostMemory> =
                work.buffers.iter().map(|&k| launch.buffer(k).memory()).chain(&*shared).collect();
            let mut machine = Machine::with_capacity(program, captures, &arrays, threads.next_multiple_of(8));
            machine.begin(threads);
            machine.get_mut::<u32>(program.params[0]).iter_mut().zip(0..).for_each(|(lane, thread)| *lane = thread);
            for mut group in groups {
                for (&id, count) in program.params[1..].iter().zip(work.groups) {
                    machine.get_mut::<u32>(id).fill((group % count) as u32);
                    group /= count;
                }
                shared.iter().zip(&work.shared_bytes).for_each(|(memory, &bytes)| memory.clear(bytes));
                machine.run()?;
            }
            Ok(())
        });
    report(outcome.map(drop), launch.status);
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
