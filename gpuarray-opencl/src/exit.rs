//! Waits for a CPU platform's work before the process ends.
//!
//! Such a platform works on threads of this process, and crashes if the process tears its libraries down meanwhile. Its
//! compiler may be torn down before the handler here runs, so a launch that may compile is waited for at once.

use std::sync::{Mutex, Once};

use gpuarray_core::__backend::{Groups, is_forked_child, lock};
use gpuarray_core::Device;

static DEVICES: Mutex<Vec<Device>> = Mutex::new(Vec::new());

/// The kinds of launch that a kernel has had. PoCL compiles it anew for each size of group, and for small and large grids.
#[derive(Default)]
pub struct Launched(Mutex<Vec<([usize; 3], u32)>>);

impl Launched {
    /// Notes a launch, and gives true if the platform may have to compile for it.
    pub fn is_new(&self, groups: &Groups) -> bool {
        let widest = groups.threads().into_iter().max().unwrap_or(0);
        let (kind, mut known) = ((groups.size, widest.saturating_add(1).ilog2()), lock(&self.0));
        let is_new = !known.contains(&kind);
        known.extend(is_new.then_some(kind));
        is_new
    }
}

/// Has the process wait for all of a device's work when it ends.
pub fn finish_at_exit(device: &Device) {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handler takes no argument, and does not unwind.
        unsafe { libc::atexit(finish_all) };
    });
    let mut devices = lock(&DEVICES);
    if !devices.contains(device) {
        devices.push(device.clone());
    }
}

extern "C" fn finish_all() {
    // A forked child has none of the platform's threads.
    if !is_forked_child() {
        let devices = lock(&DEVICES).clone();
        devices.iter().for_each(|device| drop(device.synchronize()));
    }
}
