//! Binds plans to memory and runs them.

mod cache;
mod destination;
mod iterate;
mod printing;
mod run;
mod versions;
mod write;

use std::sync::Arc;

pub(crate) use destination::Destination;
pub(crate) use iterate::{Round, iterate, record_round};
pub(crate) use printing::{after_printing, log_for, run_printing};
pub(crate) use versions::{detach_picks, memory_of, write_under_readers};
pub(crate) use write::{assign, write_into, write_part};

use self::run::Run;
use crate::device::{Device, Storage, check_not_recording};
use crate::error::Caller;
use crate::graph::Node;
use crate::graph::tape::Keeping;
use crate::plan::Goal;
use crate::{Few, Result};

/// Submits the work that `roots` need, as one plan, and gives the memory of each. It does not wait.
pub(crate) fn store(device: &Device, roots: &[&Arc<Node>], at: Option<Caller>) -> Result<Few<Arc<Storage>>> {
    let mut run = Run::storing(device, &roots.iter().map(|root| root.with_same_bytes()).collect::<Few<_>>(), at)?;
    let ready = run.ready()?;
    run.execute(&ready)?;
    Ok(ready.plan.results.iter().map(|&buffer| run.buffer(buffer)).collect())
}

/// The same for one root.
pub(crate) fn store_one(device: &Device, root: &Arc<Node>, at: Option<Caller>) -> Result<Arc<Storage>> {
    Ok(store(device, &[root], at)?.swap_remove(0))
}

/// The same, as an array that later expressions read.
pub(crate) fn stored_node(device: &Device, root: &Arc<Node>, at: Caller) -> Result<Arc<Node>> {
    Ok(Node::array(root.shape, root.ty, store_one(device, root, Some(at))?))
}

/// Computes a root of one element into memory that is only lent, and is quick for the host to read.
pub(crate) fn store_for_reading(device: &Device, root: &Arc<Node>, at: Caller) -> Result<Arc<Storage>> {
    let mut run = Run::storing(device, &[root], Some(at))?;
    let ready = run.ready()?;
    let result = ready.plan.results[0];
    // Otherwise another thread has just stored it.
    if result >= ready.plan.inputs {
        run.bind(&ready, result, Arc::new(Storage::readback(device, root.ty)?));
    }
    run.execute(&ready)?;
    Ok(run.buffer(result))
}

/// Runs a compaction. Gives room that starts with the elements that it kept, and their number.
pub(crate) fn compact(device: &Device, root: &Arc<Node>, at: Caller) -> Result<[Arc<Storage>; 2]> {
    check_not_recording("make an array whose length depends on its values", Some(at))?;
    let mut run = Run::storing(device, &[root], Some(at))?;
    let ready = run.ready()?;
    run.execute(&ready)?;
    Ok([0, 1].map(|k| run.buffer(ready.plan.results[0] + k)))
}

/// Runs a map, which is not empty, for its writes to the memory that it indexes.
pub(crate) fn update(device: &Device, root: &Arc<Node>, written: &[&Arc<Storage>], at: Caller) -> Result<()> {
    let mut run = Run::new(device, Some(at), |statement| {
        statement.add_root(root, None);
        statement.outline.goal = Goal::Update(written.iter().map(|storage| statement.buffer(storage)).collect());
    })?;
    let ready = run.ready()?;
    run.execute(&ready)
}

/// How a root would be computed, as text.
pub(crate) fn explain(device: &Device, root: &Arc<Node>) -> Result<String> {
    let _keeping = Keeping::begin();
    crate::plan::explain(&Run::storing(device, &[root], None)?.statement, device)
}
