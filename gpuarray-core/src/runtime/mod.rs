//! Devices, their memory, and the running of plans on them.

#[allow(missing_docs, reason = "public only to our own crates")]
mod backend;
mod device;
mod execute;
mod fault;
mod info;
mod nowhere;
mod pool;
pub(crate) mod site;
mod storage;

pub use backend::{Backend, Launch, Memory};
pub use device::{Context, Device, current_device};
pub(crate) use execute::{execute, execute_writing};
pub use info::{BackendKind, DeviceInfo, Stats};
pub use storage::{Buffer, DeviceBuffer, Storage};
