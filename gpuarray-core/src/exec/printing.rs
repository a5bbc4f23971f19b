//! Runs the closures and kernels that print. Each runs at once, and its lines are shown before the call returns.

use std::sync::Arc;

use crate::device::log::Log;
use crate::device::{Device, Storage};
use crate::error::Caller;
use crate::graph::Node;
use crate::graph::tape::Keeping;
use crate::ir::LOG_ARRAYS;
use crate::step::{GroupKernel, Space};
use crate::trace::{CapturedArray, Closure};
use crate::{Few, Result};

/// Runs a closure for its prints, and for its writes to `written`. `apply` makes the map that calls it.
pub(crate) fn run_printing(
    device: &Device,
    closure: &Closure,
    written: &[&Arc<Storage>],
    apply: &dyn Fn(Closure) -> Result<Arc<Node>>,
    at: Caller,
) -> Result<()> {
    let log = Log::new(device, &closure.function, at)?;
    let captured = |(storage, &ty)| CapturedArray { node: Node::vector(ty, storage), device: device.clone() };
    let function = log.function();
    let arrays = log.arrays.iter().zip(&function.arrays).map(captured).chain(closure.arrays.iter().cloned()).collect();
    let root = apply(Closure { function, captures: closure.captures.clone(), arrays })?;
    if root.shape.count() == 0 {
        return device.check_not_lost();
    }
    super::update(device, &root, &log.arrays.iter().chain(written.iter().copied()).collect::<Few<_>>(), at)?;
    log.show()
}

/// The map that `apply` makes of a closure that gives a value. If it prints, it does so now, and never as part of the map.
pub(crate) fn after_printing(
    device: &Device,
    closure: Closure,
    apply: &dyn Fn(Closure) -> Result<Arc<Node>>,
    at: Caller,
) -> Result<Arc<Node>> {
    let _keeping = Keeping::begin();
    run_printing(device, &closure, &[], apply, at)?;
    apply(Closure { function: closure.function.silent(), ..closure })
}

/// If a kernel prints, gives it a log, which is to be shown after the launch.
pub(crate) fn log_for(
    device: &Device,
    kernel: &mut GroupKernel,
    buffers: &mut Few<Option<Arc<Storage>>>,
    at: Caller,
) -> Result<Option<Log>> {
    if !kernel.function.summary.prints {
        return Ok(None);
    }
    let log = Log::new(device, &kernel.function, at)?;
    kernel.function = log.function();
    kernel.arrays = [Space::Written; LOG_ARRAYS].into_iter().chain(kernel.arrays.iter().copied()).collect();
    buffers.insert_many(0, log.arrays.clone().map(Some));
    Ok(Some(log))
}
