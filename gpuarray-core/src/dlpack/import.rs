//! Tensors coming in.

use std::panic::Location;
use std::sync::Arc;

use super::abi::{self, DataType};
use super::{Tensor, place_of};
use crate::array::array_over;
use crate::device::{Storage, Terms};
use crate::element::Type;
use crate::error::{Caller, place};
use crate::graph::Node;
use crate::layout::{Layout, Shape};
use crate::{Buffer, Context, Device, Element, Error, Expr, GpuArray, Result};

/// Where a tensor's elements lie: among the `len` from `address` on, which is that of the lowest.
#[derive(Default)]
struct Extent {
    shape: Shape,
    layout: Layout,
    address: usize,
    len: usize,
}

impl Tensor {
    fn check(&self, device: &Device, ty: Type, rank: usize, at: Caller) -> Result<()> {
        let (found, expected, dtype) = (self.description(), place_of(device)?, DataType::of(ty)?);
        if found.device != expected {
            let what = format!("a tensor on {} as an array on {expected} ({})", found.device, place(at));
            return Err(Error::DeviceMismatch { message: format!("cannot take {what}: nothing is copied") });
        }
        if found.dtype != dtype {
            let what = format!("a tensor of {} as an array of `{ty:?}` ({})", found.dtype, place(at));
            return Err(Error::ElementMismatch { message: format!("cannot take {what}: that needs {dtype}") });
        }
        if usize::try_from(found.rank) != Ok(rank) {
            let what = format!("a tensor of rank {} as an array of rank {rank} ({})", found.rank, place(at));
            return Err(Error::shape(format!("cannot take {what}")));
        }
        Ok(())
    }

    fn extent(&self, device: &Device, ty: Type, rank: usize, at: Caller) -> Result<Extent> {
        self.check(device, ty, rank, at)?;
        let found = self.description();
        let malformed = |why: String| Error::argument(format!("cannot take a DLPack tensor ({}): {why}", place(at)));
        let list = |start: *const i64| match rank {
            0 => Some(&[][..]),
            // SAFETY: a valid tensor's lists have an entry for each axis.
            _ => (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, rank) }),
        };
        let lengths = list(found.shape).ok_or_else(|| malformed("its shape is null".to_owned()))?;
        let unsigned: Result<Vec<usize>, _> = lengths.iter().map(|&len| len.try_into()).collect();
        let unsigned = unsigned.map_err(|_| malformed(format!("its shape {lengths:?} has a negative length")))?;
        let shape = Shape::new(&unsigned, at)?;
        if shape.count() == 0 {
            return Ok(Extent { shape, layout: Layout::dense(&shape), ..Extent::default() });
        }
        if found.data.is_null() {
            return Err(malformed(format!("its shape is {shape:?}, and its data is null")));
        }
        // An axis of length 1 may have any stride at all. Some releases of CuPy divide a negative stride by the
        // element's size as unsigned, which is still right modulo 2^64 bytes.
        let size = ty.size() as isize;
        let used =
            |(&stride, &len): (&i64, &usize)| if len == 1 { 0 } else { (stride as isize).wrapping_mul(size) / size };
        let strides = list(found.strides)
            .map_or_else(|| Layout::dense(&shape).strides, |given| given.iter().zip(shape.iter()).map(used).collect());
        let first = found.data.expose_provenance() as i128 + i128::from(found.byte_offset);
        let reaches = || strides.iter().zip(shape.iter()).map(|(&stride, &len)| stride as i128 * (len as i128 - 1));
        let (below, above): (i128, i128) =
            (reaches().map(|reach| -reach.min(0)).sum(), reaches().map(|reach| reach.max(0)).sum());
        let bytes = |count: i128| count.saturating_mul(ty.size() as i128);
        if bytes(below) >= first || first.saturating_add(bytes(above + 1)) > isize::MAX as i128 {
            let what = format!("shape {shape:?} with strides {strides:?} from {first:#x}");
            return Err(malformed(format!("{what} reaches outside the address space")));
        }
        let (address, len) = ((first - bytes(below)) as usize, (below + above + 1) as usize);
        Ok(Extent { shape, layout: Layout { offset: below as usize, strides }, address, len })
    }
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// A view of another library's tensor, with any strides and no copy. It is never written: an array that
    /// `eval` makes of it is copied by its first write.
    ///
    /// The tensor is deleted on an error, or else when the last expression or array over it is dropped. That
    /// drop waits for the streams that used it.
    ///
    /// # Safety
    ///
    /// The producer's writes are complete, or the [current stream](super::current_stream) has been held back for them.
    /// No one writes the elements until the tensor is deleted.
    #[track_caller]
    pub unsafe fn from_dlpack(context: &C, tensor: Tensor) -> Result<Self> {
        let (device, ty) = (context.device(), T::TYPE);
        let Extent { shape, mut layout, address, len } = tensor.extent(device, ty, N, Location::caller())?;
        if len == 0 {
            return Ok(Expr::new(context.clone(), Ok(Node::zeros(shape, ty))));
        }
        // SAFETY: the tensor keeps its memory alive, and the caller promises the rest.
        let (storage, first) = unsafe { Storage::foreign(device, ty, (address, len), Terms::Read, Box::new(tensor)) }?;
        layout.offset += first;
        let array = Node::array(Shape::of(&[first + len]), ty, Arc::new(storage));
        Ok(Expr::new(context.clone(), Ok(Node::laid_out(ty, &array, shape, layout))))
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context<Buffer = B>> GpuArray<T, N, B, C> {
    /// An array over another library's tensor, in which every write lands. A write while a clone
    /// shares the array is an [`Error::Usage`], where any other array would be copied.
    ///
    /// The tensor must be writable, dense and row-major, and on CUDA start at a multiple of 16 bytes. Hand it back
    /// with [`into_dlpack`](GpuArray::into_dlpack), which reports any fault; dropping the array only waits for the
    /// writes. The tensor is deleted on an error too.
    ///
    /// # Safety
    ///
    /// The producer's reads and writes are complete, or the [current stream](super::current_stream) has been held back
    /// for them. Until the array is handed back or dropped, nothing else uses the elements, not even another import.
    #[track_caller]
    pub unsafe fn from_dlpack(context: &C, tensor: Tensor) -> Result<Self> {
        let at = Location::caller();
        let Extent { shape, layout, address, len } = tensor.extent(context.device(), T::TYPE, N, at)?;
        let refuse = |what: String| {
            let advice = "`Expr::from_dlpack` can read it";
            Err(Error::Usage { message: format!("cannot write to a tensor {what} ({}): {advice}", place(at)) })
        };
        if tensor.managed().flags & abi::READ_ONLY != 0 {
            return refuse("that is read-only".to_owned());
        }
        if !layout.is_dense(&shape) {
            return refuse(format!(
                "of shape {shape:?} whose strides {:?} are not dense and row-major",
                layout.strides
            ));
        }
        let (shape, memory) = (std::array::from_fn(|axis| shape[axis]), (address, len * T::TYPE.size()));
        // SAFETY: the tensor keeps its memory alive, and the caller promises the rest.
        unsafe { array_over(context, shape, memory, Terms::Write, Box::new(tensor)) }
    }
}
