//! Devices: their memory and queues, and the interface through which a backend is given steps.

#[allow(missing_docs, reason = "public only to backends")]
mod backend;
mod buffer;
mod fault;
#[allow(missing_docs, reason = "public only to backends")]
mod foreign;
pub(crate) mod formats;
mod handle;
mod hazards;
mod info;
mod launch;
pub(crate) mod log;
mod nowhere;
mod pending;
mod pinned;
mod pool;
mod profile;
mod profiler;
mod queue;
#[allow(missing_docs, reason = "public only to our own crates")]
mod recent;
mod recording;
mod replay;
#[allow(missing_docs, reason = "public only to our own crates")]
pub(crate) mod site;
mod storage;
mod stream;
pub(crate) mod transfer;
mod waking;
mod workspace;

pub use backend::{Abilities, Backend, Costs, Explained, Handle, Launch, Marker, Pinned, SourceProgram};
pub use buffer::{Buffer, DeviceBuffer, Typed, Usage};
pub(crate) use fault::{Record, Status};
pub use foreign::{Exchange, Owner, Terms};
pub use handle::{Context, Device, current_device};
pub use info::{BackendKind, DeviceInfo, Stats};
pub(crate) use launch::Prepared;
pub(crate) use pending::WaitedFor;
pub use pending::{Pending, is_waited_for};
pub use pinned::PinnedVec;
pub use pool::Reservation;
pub use profile::Profile;
pub(crate) use profiler::is_switched_on;
pub use queue::Queue;
pub use recent::Recent;
pub(crate) use recording::{Origin, Recording, at_home_of, check_not_recording, is_recording, record};
pub use storage::Storage;
pub use stream::{Event, Stream};
pub use workspace::Workspace;
