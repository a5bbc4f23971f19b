//! The device of an expression that has no array to take one from: the concatenation of nothing.
//! Such an expression has failed, so this only has to refuse whoever asks for its context and uses it.

use std::sync::LazyLock;

use super::{Backend, BackendKind, Device, DeviceInfo, Explained, Handle, Launch, Marker, Queue, Storage, Usage};
use crate::element::pack::Bytes;
use crate::step::Step;
use crate::{Error, Result};

struct Nowhere(DeviceInfo);

impl Device {
    pub(crate) fn nowhere() -> Device {
        static NOWHERE: LazyLock<Device> = LazyLock::new(|| {
            Device::new(Nowhere(DeviceInfo::new("none".into(), "no device".into(), String::new(), BackendKind::Cpu)))
        });
        NOWHERE.clone()
    }
}

fn refused<R>() -> Result<R> {
    Err(Error::unavailable("none", "it is the context of a concatenation of no arrays"))
}

impl Backend for Nowhere {
    fn info(&self) -> &DeviceInfo {
        &self.0
    }

    fn allocate(&self, _: usize, _: Usage) -> Result<Handle> {
        refused()
    }

    fn upload(&self, _: &Queue, _: &Storage, _: usize, _: &Bytes) -> Result<()> {
        refused()
    }

    fn download(&self, _: &Queue, _: &Storage, _: usize, _: &mut Bytes) -> Result<()> {
        refused()
    }

    fn copy(&self, _: &Queue, _: &Storage, _: &Storage) -> Result<()> {
        refused()
    }

    fn prepare(&self, _: &Device, _: &[Step]) -> Result<Vec<Handle>> {
        refused()
    }

    fn run(&self, _: &Launch) -> Result<()> {
        refused()
    }

    fn explain(&self, _: &Step) -> Result<Vec<Explained>> {
        refused()
    }

    fn clear(&self, _: &Queue, _: &Storage) -> Result<()> {
        refused()
    }

    fn new_queue(&self) -> Result<Handle> {
        refused()
    }

    fn record(&self, _: &Queue, _: bool) -> Result<Box<dyn Marker>> {
        refused()
    }

    fn hold(&self, _: &Queue, _: &dyn Marker) -> Result<()> {
        refused()
    }

    fn finish(&self, _: &Queue) -> Result<()> {
        refused()
    }
}
