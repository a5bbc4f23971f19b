//! The memory that a step's kernels need beside its buffers.

use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::hazards::{Access, Block};
use super::storage::Home;
use super::{Launch, Queue, Storage, Usage};
use crate::element::{Element, Type};
use crate::{Result, lock};

/// Some memory, with its contents if those are constant.
type Allocation = (Arc<Storage>, Option<Vec<u8>>);

/// What a loop keeps for its steps, so that after its first round they allocate and upload nothing.
#[derive(Default)]
pub struct Workspace {
    blocks: Mutex<Vec<Allocation>>,
    kept: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Workspace {
    pub(super) fn storages(&self) -> Vec<Arc<Storage>> {
        lock(&self.blocks).iter().map(|(storage, _)| storage.clone()).collect()
    }
}

/// Memory that only the kernels of one step use.
pub struct Scratch(Arc<Storage>, &'static Queue);

impl Launch<'_> {
    /// The size of [`zeroed`](Launch::zeroed).
    pub const ZEROED_BYTES: usize = 32 << 10;

    /// Memory of the queue's own that holds zeros, and that each kernel must leave so. It saves clearing scratch memory.
    pub fn zeroed(&self) -> Result<&'static Storage> {
        if let Some(known) = self.queue.zeroed.get() {
            return Ok(known);
        }
        let (device, bytes) = (self.device, Launch::ZEROED_BYTES);
        let memory = device.needing_memory(|| bytes, |backend| backend.allocate(bytes, Usage::InputOutput))?;
        let storage = Storage::from_block(device, Block::new(memory), u8::TYPE, bytes, Home::Driver);
        storage.clear()?;
        Ok(self.queue.zeroed.get_or_init(|| storage))
    }

    /// Room for `count` elements, which a kernel must write before anything reads them.
    pub fn scratch(&self, ty: Type, count: usize) -> Result<Scratch> {
        self.scratch_holding(ty, count, None)
    }

    /// Scratch memory that holds `bytes`, and is only read.
    pub fn scratch_with(&self, bytes: &[u8]) -> Result<Scratch> {
        self.scratch_holding(u8::TYPE, bytes.len(), Some(bytes))
    }

    fn scratch_holding(&self, ty: Type, count: usize, contents: Option<&[u8]>) -> Result<Scratch> {
        let mut blocks = self.workspace.map(|workspace| lock(&workspace.blocks));
        let suits = |(storage, known): &&(Arc<Storage>, Option<Vec<u8>>)| {
            let is_free = Arc::strong_count(storage) == 1 && storage.device == *self.device;
            is_free && storage.bytes() == count.saturating_mul(ty.size()) && known.as_deref() == contents
        };
        if let Some((storage, _)) = blocks.iter().flat_map(|blocks| blocks.iter()).find(suits) {
            return Ok(Scratch(storage.clone(), self.queue));
        }
        let scratch = Scratch(Arc::new(Storage::new(self.device, ty, count)?), self.queue);
        self.device.wait_for_hazards(self.queue, &scratch, Access::Write)?;
        contents.map(|bytes| scratch.write(bytes)).transpose()?;
        blocks.iter_mut().for_each(|blocks| blocks.push((scratch.0.clone(), contents.map(<[u8]>::to_vec))));
        Ok(scratch)
    }

    /// Holds something that the step's work refers to, for as long as that work may be replayed.
    pub fn keep(&self, thing: Arc<dyn Any + Send + Sync>) {
        if let Some(mut kept) = self.workspace.map(|workspace| lock(&workspace.kept))
            && !kept.iter().any(|known| Arc::ptr_eq(known, &thing))
        {
            kept.push(thing);
        }
    }
}

impl Deref for Scratch {
    type Target = Storage;

    fn deref(&self) -> &Storage {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.0.block().note(self.1, Access::Write, self.1.period());
    }
}
