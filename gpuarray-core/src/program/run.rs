//! Runs a program on a device. An interpreter runs its host's function, and asks here for all that touches an array.

use std::cell::RefCell;
use std::panic::Location;
use std::sync::Arc;

use crate::device::site::{self, Site};
use crate::device::{Status, Storage, check_not_recording, log};
use crate::element::{Element, Scalar, Type, pack};
use crate::ir::{Action, Binary, Builder, Compare, Function, Interned, Op, Opening};
use crate::kernel::Launch;
use crate::kernel::launch::located;
use crate::step::{GroupKernel, KernelStep, Space, Step};
use crate::trace::Traceable;
use crate::trace::program::{ParFor, Procedure};
use crate::{Device, Error, Few, Result};

/// Does an action, given the bytes of its operands, and gives those of its value. `None` is a failure, after which
/// the function must end as it does after a failed check.
pub type Perform<'a> = dyn Fn(Action, &[Vec<u8>]) -> Option<Vec<u8>> + 'a;

/// Runs a function on the bytes of its parameters. Gives those of its results, or a fault's site, index and length.
pub type Interpreter = fn(&Function, &[Vec<u8>], &Perform) -> Result<Vec<Vec<u8>>, [u64; 3]>;

/// An argument of a program, with its type erased.
trait Erased {
    /// The value, or a slice's length.
    fn parameter(&self) -> Vec<u8>;

    fn upload(&self, _: &Device) -> Result<Option<Storage>> {
        Ok(None)
    }

    /// An element that can be had without asking the device.
    fn element(&self, _: usize) -> Option<Vec<u8>> {
        None
    }

    /// Takes back what the program has changed, from the next of its results or from the argument's memory.
    fn update(&mut self, _: &mut dyn Iterator<Item = Vec<u8>>, _: Option<&Storage>) -> Result<()> {
        Ok(())
    }
}

struct ByValue<T>(T);

impl<T: Element> Erased for ByValue<T> {
    fn parameter(&self) -> Vec<u8> {
        pack::bytes(&self.0)
    }
}

struct Updated<'a, T>(&'a mut T);

impl<T: Element> Erased for Updated<'_, T> {
    fn parameter(&self) -> Vec<u8> {
        pack::bytes(self.0)
    }

    fn update(&mut self, results: &mut dyn Iterator<Item = Vec<u8>>, _: Option<&Storage>) -> Result<()> {
        *self.0 = pack::unpack(&results.next().expect("each `&mut` scalar is a result"))?;
        Ok(())
    }
}

impl<T: Element> Erased for &[T] {
    fn parameter(&self) -> Vec<u8> {
        pack::bytes(&self.len())
    }

    fn upload(&self, device: &Device) -> Result<Option<Storage>> {
        let storage = Storage::new(device, T::TYPE, self.len())?;
        storage.write(self).map(|()| Some(storage))
    }

    fn element(&self, index: usize) -> Option<Vec<u8>> {
        Some(pack::bytes(&self[index]))
    }
}

impl<T: Element> Erased for &mut [T] {
    fn parameter(&self) -> Vec<u8> {
        (&**self).parameter()
    }

    fn upload(&self, device: &Device) -> Result<Option<Storage>> {
        (&**self).upload(device)
    }

    fn update(&mut self, _: &mut dyn Iterator<Item = Vec<u8>>, storage: Option<&Storage>) -> Result<()> {
        storage.expect("a slice has memory").read(0, self)
    }
}

/// An argument, by the name of the function that declares its parameter.
pub struct Given<'a>(Box<dyn Erased + 'a>);

impl<'a> Given<'a> {
    pub fn input_scalar<T: Element>(value: &T) -> Given<'a> {
        Given(Box::new(ByValue(*value)))
    }

    pub fn output_scalar<T: Element>(value: &'a mut T) -> Given<'a> {
        Given(Box::new(Updated(value)))
    }

    pub fn input_slice<T: Element>(slice: &'a [T]) -> Given<'a> {
        Given(Box::new(slice))
    }

    pub fn output_slice<T: Element>(slice: &'a mut [T]) -> Given<'a> {
        Given(Box::new(slice))
    }
}

struct Run<'a> {
    device: &'a Device,
    procedure: &'a Procedure,
    /// The slices, which are the first of the arrays.
    slices: Vec<&'a dyn Erased>,
    arrays: Vec<Option<Arc<Storage>>>,
    /// Each `par_for` as a kernel, once it has been launched.
    kernels: Vec<Option<GroupKernel>>,
    /// Every kernel reports here, so the first fault stands.
    status: Arc<Status>,
    at: &'static Location<'static>,
}

/// Runs `procedure`, and gives its result. If it fails, the arguments are as they were.
#[track_caller]
pub fn run<R: Traceable>(
    device: &Device,
    procedure: Result<Procedure>,
    arguments: &mut [Given],
    interpret: Interpreter,
) -> Result<R> {
    let (procedure, at) = (procedure?, Location::caller());
    check_not_recording("run a `#[program]`", Some(at))?;
    let (mut slices, mut arrays) = (Vec::new(), Vec::new());
    let mut memory_of = Vec::new();
    for argument in &*arguments {
        let storage = argument.0.upload(device)?;
        memory_of.push(storage.as_ref().map(|_| arrays.len()));
        slices.extend(storage.as_ref().map(|_| &*argument.0));
        arrays.extend(storage.map(Arc::new).map(Some));
    }
    arrays.resize_with(procedure.arrays.len(), || None);
    let kernels = vec![None; procedure.kernels.len()];
    let run =
        RefCell::new(Run { device, procedure: &procedure, slices, arrays, kernels, status: Status::new(device)?, at });
    let failure = RefCell::new(None);
    let perform = |action, operands: &[Vec<u8>]| {
        run.borrow_mut().perform(action, operands).map_err(|error| *failure.borrow_mut() = Some(error)).ok()
    };
    let parameters: Vec<_> = arguments.iter().map(|argument| argument.0.parameter()).collect();
    let outcome = interpret(&procedure.host, &parameters, &perform);

    // Whatever stopped the host, a kernel's fault came before it.
    run.borrow().check()?;
    if let Some(error) = failure.into_inner() {
        return Err(located(error, procedure.name, at));
    }
    let (mut results, arrays) =
        (outcome.map_err(|fault| fault_error(&procedure.sites, fault))?.into_iter(), run.into_inner().arrays);
    for (argument, array) in arguments.iter_mut().zip(memory_of) {
        argument.0.update(&mut results, array.and_then(|array| arrays[array].as_deref()))?;
    }
    R::from_bytes(&results.next().unwrap_or_default())
}

fn fault_error(sites: &[Site], [number, index, len]: [u64; 3]) -> Error {
    site::error_among(sites, number as u32, index, len)
}

impl Run<'_> {
    /// Waits for the kernels so far, and fails with the first fault that they had.
    fn check(&self) -> Result<()> {
        self.status.fault()?.map_or(Ok(()), |fault| Err(fault_error(&self.procedure.sites, fault)))
    }

    fn array(&self, number: u32) -> &Storage {
        self.arrays[number as usize].as_ref().expect("an array is allocated before it is used")
    }

    fn perform(&mut self, action: Action, operands: &[Vec<u8>]) -> Result<Vec<u8>> {
        let (number, arrays) = (|| Scalar::U64.read(&operands[0]) as usize, &self.procedure.arrays);
        match action {
            Action::Allocate(array) => {
                self.arrays[array as usize] = None;
                let storage = Storage::new(self.device, arrays[array as usize].ty, number())?;
                storage.clear()?;
                self.arrays[array as usize] = Some(Arc::new(storage));
            }
            Action::Swap(a, b) => self.arrays.swap(a as usize, b as usize),
            Action::Read(array) => {
                if let Some(element) = self.slices.get(array as usize).and_then(|slice| slice.element(number())) {
                    return Ok(element);
                }
                let size = arrays[array as usize].ty.size();
                return self.check().and_then(|()| self.array(array).read_vec(number() * size, size));
            }
            Action::Write(array) => self.array(array).write_at(number() * operands[1].len(), &operands[1])?,
            Action::Launch(kernel) if number() > 0 => self.launch(kernel as usize, number(), operands)?,
            Action::Launch(_) => {}
            Action::Print(print) => self.check().and_then(|()| log::print(print, &operands[0]))?,
            Action::Position => unreachable!("a program has no elements"),
        }
        Ok(vec![0])
    }

    fn launch(&mut self, number: usize, count: usize, operands: &[Vec<u8>]) -> Result<()> {
        let (par_for, mut captures) = (&self.procedure.kernels[number], Vec::new());
        for operand in operands {
            captures.extend(operand);
            captures.resize(captures.len().next_multiple_of(8), 0);
        }
        let mut most = self.kernels[number].as_ref().map_or(self.device.info().max_group_size, |kernel| kernel.threads);
        loop {
            let groups = Launch::new([count]).grid(most, self.device)?;
            let kernel = self.kernels[number]
                .take()
                .unwrap_or_else(|| as_kernel(self.procedure.name, par_for, groups.threads_each()));
            let mut buffers = par_for.arrays.iter().map(|&(array, _)| self.arrays[array as usize].clone()).collect();
            let mut launched = kernel.clone();
            let log = crate::exec::log_for(self.device, &mut launched, &mut buffers, self.at)?;
            let step = Step::Kernel(KernelStep {
                captures: None,
                kernel: launched,
                buffers: (0..buffers.len()).collect(),
                groups: groups.count,
                shared_bytes: Few::new(),
            });
            let launch = |prepared| {
                self.device.launch_reporting(
                    (&step, &prepared),
                    &buffers,
                    captures.as_chunks().0,
                    &self.status,
                    Some(self.at),
                )
            };
            match self.device.prepare_one(&step, Some(self.at)).and_then(launch) {
                // A smaller group needs fewer registers.
                Err(Error::Limit { .. }) if kernel.threads > 1 => most = kernel.threads / 2,
                outcome => {
                    outcome.map(|()| self.kernels[number] = Some(kernel))?;
                    return log.map_or(Ok(()), |log| log.show());
                }
            }
        }
    }
}

fn as_kernel(name: &'static str, par_for: &ParFor, threads: usize) -> GroupKernel {
    let arrays = par_for.arrays.iter().map(|&(_, writes)| if writes { Space::Written } else { Space::Read }).collect();
    GroupKernel {
        name,
        function: for_each_round(&par_for.function, threads),
        threads,
        arrays,
        has_barriers: false,
        has_shuffles: false,
    }
}

/// The function of a thread that runs one round of `body`, if there is one for it. Its first capture is their count.
fn for_each_round(body: &Function, threads: usize) -> Interned {
    let mut builder = Builder::default();
    builder.function.captures = [&[Type::U64][..], &body.captures].concat();
    builder.function.arrays = body.arrays.clone();
    let [thread, group, _, _] = [(); 4].map(|()| builder.param(Type::U32));
    let [thread, group, count] =
        [Op::Cast(thread), Op::Cast(group), Op::Capture(0)].map(|op| builder.define(Type::U64, op));
    let size = builder.constant(Scalar::U64, threads as u64);
    let first = builder.define(Type::U64, Op::Binary(Binary::Mul, group, size));
    let round = builder.define(Type::U64, Op::Binary(Binary::Add, first, thread));
    let has_round = builder.define(Type::BOOL, Op::Compare(Compare::Lt, round, count));
    builder.open(Opening::Then(has_round));
    builder.inline(body, &[round], 1, 0);
    builder.close();
    builder.finish(Vec::new()).intern()
}
