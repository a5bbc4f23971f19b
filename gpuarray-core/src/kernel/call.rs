//! One call of a `#[kernel]` function: it is traced for a launch, kept in step, and submitted.

use std::panic::Location;
use std::rc::Rc;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::Launch;
use super::launch::located;
use crate::error::{Caller, place};
use crate::exec::{self, Destination};
use crate::expr::check_captures;
use crate::graph::{Node, add_nan_check};
use crate::ir::{Interned, keep_in_step};
use crate::step::{GroupKernel, Groups, KernelStep, Space, Step};
use crate::trace::group::{self, Needs};
use crate::trace::{ArrayMut, ArrayRef, Capture, CapturedArray, Closure, Func, Handle, Val};
use crate::{Buffer, Context, Device, Element, Error, Expr, Few, GpuArray, Result, lock};

/// What a kernel may take, other than an array to write.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    note = "take `&GpuArray` or `&Expr` to read, `&mut GpuArray` to write, a `Func`, and numbers or `#[derive(Element)]` types"
)]
pub trait KernelInput {
    type Traced;

    fn traced(&self) -> Val<Self::Traced>;
}

impl<T: Element> KernelInput for T {
    type Traced = T;

    fn traced(&self) -> Val<T> {
        self.capture()
    }
}

impl<T: Element, const N: usize, C: Context> KernelInput for Expr<T, N, C> {
    type Traced = ArrayRef<T, N>;

    fn traced(&self) -> Val<ArrayRef<T, N>> {
        self.capture()
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> KernelInput for GpuArray<T, N, B, C> {
    type Traced = ArrayRef<T, N>;

    fn traced(&self) -> Val<ArrayRef<T, N>> {
        self.capture()
    }
}

impl<A: Element, R: Element> KernelInput for Func<A, R> {
    type Traced = Self;

    fn traced(&self) -> Val<Self> {
        self.capture()
    }
}

pub struct KernelCall<'a> {
    name: &'static str,
    launch: Launch,
    written: Few<&'a mut dyn Destination>,
}

impl<'a> KernelCall<'a> {
    pub fn new(name: &'static str, launch: Launch) -> KernelCall<'a> {
        KernelCall { name, launch, written: Few::new() }
    }

    /// Adds an array that the kernel may write, and gives what stands for it in the body.
    pub fn writes<T: Element, const N: usize, B: Buffer, C: Context>(
        &mut self,
        array: &'a mut GpuArray<T, N, B, C>,
    ) -> Val<ArrayMut<T, N>> {
        self.written.push(array);
        Val::new(Handle::Array(self.written.len() as u32 - 1))
    }

    /// Traces the body, which starts by binding the other arguments and calling `recall`, and submits it.
    #[track_caller]
    pub fn run(&mut self, body: &dyn Fn()) -> Result<()> {
        let (at, device) = (Location::caller(), self.written[0].device().clone());
        self.written.iter().try_for_each(|array| array.check_writable(at))?;
        self.written.iter_mut().try_for_each(|array| array.unshare(0, at))?;
        let mut most = device.info().max_group_size;
        loop {
            let grid = self.launch.grid(most, &device).map_err(|error| located(error, self.name, at))?;
            let (grid, mut closure, needs) = self.fitted(&device, grid, body, at)?;
            add_nan_check(&mut closure.function, &mut closure.captures, at);
            match self.submit(&device, grid, &closure, &needs, at) {
                // A smaller group needs fewer registers, and perhaps less shared memory.
                Err(Error::Limit { .. }) if !self.launch.has_group() && grid.threads_each() > 1 => {
                    most = grid.threads_each() / 2;
                }
                outcome => return outcome.map_err(|error| located(error, self.name, at)),
            }
        }
    }

    /// The kernel for exactly the threads that were asked for, or for whole groups if it turns out to rely on them.
    fn fitted(
        &self,
        device: &Device,
        mut grid: Groups,
        body: &dyn Fn(),
        at: Caller,
    ) -> Result<(Groups, Closure, Rc<Needs>)> {
        let trace = |grid: Groups, threads| {
            let (closure, needs) = group::trace(&grid, threads, at, || {
                for array in &self.written {
                    array.node().capture(array.device());
                }
                body();
            })?;
            Ok((grid, check_captures(Ok(closure.of_no_element()), device, at)?, needs))
        };
        let exact = trace(grid, self.launch.threads())?;
        let (needs, is_given) = (&exact.2, self.launch.has_group());
        let relies_on_groups = needs.barriers || needs.shuffles || needs.knows_group && is_given;
        if !relies_on_groups || grid.threads() == self.launch.threads() {
            return Ok(exact);
        }
        if let Some(group) = self.launch.dividing(grid.size).filter(|_| !is_given) {
            grid = self.launch.grid_of(group).map_err(|error| located(error, self.name, at))?;
        }
        trace(grid, grid.threads())
    }

    fn submit(&self, device: &Device, grid: Groups, closure: &Closure, needs: &Needs, at: Caller) -> Result<()> {
        let mut kernel = group_kernel(self.name, (closure, needs), self.written.len(), grid.threads_each(), at)?;
        let shared_bytes: Few<usize> = needs.shared.iter().map(|array| array.bytes).collect();
        let (total, most) =
            (shared_bytes.iter().fold(0, |sum, bytes| bytes.saturating_add(sum)), device.info().shared_memory);
        if total > most {
            return Err(Error::limit(format!("it shares {total} bytes, and {device} gives a group {most}")));
        }
        if grid.is_empty() {
            return device.check_not_lost();
        }
        for (array, number) in self.written.iter().zip(0..) {
            if let Err(refusal) = array.storage().check_readable()
                && closure.function.reads_array(number)
            {
                return Err(refusal);
            }
        }
        let memory = |array: &CapturedArray| {
            exec::memory_of(device, &array.node.clone().downcast::<Node>().expect("only nodes are captured"), at)
                .map(Some)
        };
        let mut buffers = closure.arrays.iter().map(memory).collect::<Result<Few<_>>>()?;
        let log = exec::log_for(device, &mut kernel, &mut buffers, at)?;
        let step = Step::Kernel(KernelStep {
            kernel,
            buffers: (0..buffers.len()).collect(),
            groups: grid.count,
            shared_bytes,
            captures: None,
        });
        device.launch(&step, &device.prepare_one(&step, Some(at))?, &buffers, &closure.captures, Some(at))?;
        log.map_or(Ok(()), |log| log.show())
    }
}

/// The kernel of a traced body that writes its first `written` arrays.
pub(crate) fn group_kernel(
    name: &'static str,
    (closure, needs): (&Closure, &Needs),
    written: usize,
    threads: usize,
    at: Caller,
) -> Result<GroupKernel> {
    let in_memory = (0..closure.arrays.len()).map(|k| if k < written { Space::Written } else { Space::Read });
    let shared = needs.shared.iter().map(|array| Space::Shared(array.is_fixed.then_some(array.bytes)));
    let mut kernel = GroupKernel {
        name,
        function: closure.function,
        threads,
        arrays: in_memory.chain(shared).collect(),
        has_barriers: needs.barriers,
        has_shuffles: needs.shuffles,
    };
    if needs.barriers || needs.shuffles {
        kernel.function = in_step(&kernel, needs.first_site).map_err(|site| {
            let what = format!("cannot launch `{name}` ({}): a barrier or shuffle", place(at));
            let why = "is under control flow that depends on the thread, and every thread of a group must come to it";
            let advice = "move it out of the `if` or loop, and guard the work with `if` in place of an early `return`";
            Error::unsupported(format!("{what} ({}) {why}; {advice}", place(needs.sites[site as usize].at)))
        })?;
    }
    Ok(kernel)
}

/// The kernel's function with its votes, or the site that rules it out. Each is worked out once.
fn in_step(kernel: &GroupKernel, first_site: u32) -> Result<Interned, u32> {
    type Known = FxHashMap<(GroupKernel, u32), Result<Interned, u32>>;
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let is_constant = |array: u32| kernel.arrays[array as usize] == Space::Read;
    let work_out = || keep_in_step(&kernel.function, &is_constant, first_site).map(|function| function.intern());
    *lock(&KNOWN).entry((kernel.clone(), first_site)).or_insert_with(work_out)
}
