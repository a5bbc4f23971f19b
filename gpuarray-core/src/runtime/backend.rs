//! What a backend must provide.

use std::any::Any;

use super::{Device, DeviceInfo, Storage};
use crate::Result;
use crate::element::pack::Bytes;
use crate::plan::{Explained, Step};

/// One allocation, of the backend's own type, aligned to at least 16 bytes. Dropping it frees it.
pub type Memory = Box<dyn Any + Send + Sync>;

/// A device's driver. Work takes effect in the order in which it is submitted, from whichever thread,
/// so the pool may hand memory out again as soon as the last work on it has been submitted.
pub trait Backend: Any + Send + Sync {
    fn info(&self) -> &DeviceInfo;

    fn allocate(&self, bytes: usize) -> Result<Memory>;

    /// Memory for a small result that the host is about to read, which may be placed so that is quick.
    fn allocate_for_reading(&self, bytes: usize) -> Result<Memory> {
        self.allocate(bytes)
    }

    /// Returns once `bytes` has been read.
    fn upload(&self, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()>;

    /// Returns once `bytes` has been filled.
    fn download(&self, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()>;

    /// Copies between two buffers of one size.
    fn copy(&self, from: &Storage, to: &Storage) -> Result<()>;

    fn run(&self, launch: &Launch) -> Result<()>;

    /// The kernels that `run` would launch for a step.
    fn explain(&self, step: &Step) -> Result<Vec<Explained>>;

    fn synchronize(&self) -> Result<()>;
}

/// A step together with its memory.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub device: &'a Device,
    pub step: &'a Step,
    /// Finds a buffer by the number that the step knows it by.
    pub buffer: &'a dyn Fn(usize) -> &'a Storage,
    /// One more than the highest such number.
    pub buffer_count: usize,
    /// Where to report a fault, if the step may have one: a `(tag: u32, site: u32, index: u64,
    /// len: u64)`, and the tag that marks it as filled in. Whoever first sets the tag writes the rest.
    pub status: Option<(&'a Storage, u32)>,
}
