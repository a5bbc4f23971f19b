//! Device memory as users see it, with no shape.

use std::fmt;
use std::sync::Arc;

use super::Storage;
use crate::element::{Signature, Type};
use crate::error::{Caller, place};
use crate::{Error, Result};

/// What kernels may do with a buffer. The host may read and write any buffer.
///
/// OpenCL is told, and may place the memory to suit. Every backend refuses work that the usage forbids,
/// with [`Error::Usage`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Usage {
    /// Kernels may only read it. Fill it with `copy_from`.
    Input,
    /// Kernels may only write it. Read it with `to_vec`, `copy_to` or `read_async`.
    Output,
    /// Kernels may do both, as with any array that was not made over a buffer.
    #[default]
    InputOutput,
}

impl Storage {
    /// Fails unless a kernel may read it.
    #[inline]
    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.usage == Usage::Output { Err(self.unreadable()) } else { Ok(()) }
    }

    #[cold]
    fn unreadable(&self) -> Error {
        let advice = "bring it to the host as it is, or create it as `Usage::InputOutput`";
        Error::Usage { message: format!("a kernel cannot read an `Output` buffer ({self:?}): {advice}") }
    }

    /// Fails unless a kernel may write it.
    #[inline]
    pub(crate) fn check_writable(&self, at: Caller) -> Result<()> {
        if self.usage != Usage::Input {
            return Ok(());
        }
        let advice = "fill it with `copy_from`, or create it as `Usage::InputOutput`";
        Err(Error::Usage { message: format!("a kernel cannot write an `Input` buffer ({}): {advice}", place(at)) })
    }
}

/// The device memory of an array. Only gpuarray's backends implement this trait.
///
/// [`Context::create_buffer`](crate::Context::create_buffer) makes one, and
/// [`GpuArray::from_buffer`](crate::GpuArray::from_buffer) gives it a shape. Like an array it is a value: a clone
/// shares the memory until one of the two is written. The memory is released when the last is dropped.
pub trait Buffer: Clone + Send + Sync + fmt::Debug + 'static {
    /// The bytes that the array's elements take.
    fn size_in_bytes(&self) -> usize {
        self.storage().bytes()
    }

    /// What kernels may do with it.
    fn usage(&self) -> Usage {
        self.storage().usage
    }

    /// The type of its elements.
    fn signature(&self) -> Signature {
        Signature::of(self.typed().ty)
    }

    #[doc(hidden)]
    fn from_typed(typed: Typed) -> Self;

    #[doc(hidden)]
    fn typed(&self) -> &Typed;

    #[doc(hidden)]
    fn storage(&self) -> &Arc<Storage> {
        &self.typed().storage
    }
}

/// What every backend's buffer is: memory, and the type that it is seen as.
#[derive(Clone)]
pub struct Typed {
    pub(crate) storage: Arc<Storage>,
    pub(crate) ty: Type,
}

impl fmt::Debug for Typed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, {:?}, {:?}", self.ty, self.storage, self.storage.usage)
    }
}

/// The memory of an array on a [`Device`](crate::Device), whichever its backend.
#[derive(Clone, Debug)]
pub struct DeviceBuffer(Typed);

impl Buffer for DeviceBuffer {
    fn from_typed(typed: Typed) -> DeviceBuffer {
        DeviceBuffer(typed)
    }

    fn typed(&self) -> &Typed {
        &self.0
    }
}
