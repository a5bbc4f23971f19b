//! Devices, their memory and queues, and the running of plans on them.

#[allow(missing_docs, reason = "public only to our own crates")]
mod backend;
mod buffer;
mod device;
mod execute;
mod fault;
#[allow(missing_docs, reason = "public only to our own crates")]
mod foreign;
pub(crate) mod fork;
mod info;
#[allow(missing_docs, reason = "public only to our own crates")]
mod kernels;
mod nowhere;
mod order;
mod pending;
mod pinned;
mod pool;
mod queue;
#[allow(missing_docs, reason = "public only to our own crates")]
mod recent;
#[allow(missing_docs, reason = "public only to our own crates")]
pub(crate) mod site;
mod storage;
mod stream;
pub(crate) mod transfer;
mod waking;

pub use backend::{Backend, Handle, Launch, Marker, Pinned};
pub use buffer::{Buffer, DeviceBuffer, Typed, Usage};
pub use device::{Context, Device, current_device};
pub(crate) use execute::{execute, execute_writing};
pub(crate) use fault::Status;
pub use foreign::{Exchange, Owner, Terms};
pub use info::{BackendKind, DeviceInfo, Stats};
pub(crate) use kernels::Bound;
pub use kernels::{Argument, GroupKernel, GroupLaunch, KernelWork, Language, SourceLaunch, SourceText, Space};
pub use pending::{Pending, is_reading_thread};
pub use pinned::PinnedVec;
pub use pool::Reservation;
pub use queue::Queue;
pub use recent::Recent;
pub use storage::Storage;
pub use stream::{Event, Stream};
