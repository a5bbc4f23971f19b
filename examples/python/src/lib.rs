//! A Python extension that runs a Rust closure on the `float32` matrices of NumPy, PyTorch, CuPy or JAX, where they lie.
//!
//! ```python
//! y = torch.from_dlpack(softclip.apply(x, 2.0))
//! ```
//!
//! Python cannot be held to Rust's rules, so the caller's part is this: leave `x` unwritten while the object that a
//! function returns is alive, and do not write to what `transposed` gives.

mod capsule;

use capsule::raise;
use gpuarray::dlpack;
use gpuarray::prelude::*;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

fn soft_clip(x: &Expr<f32, 2>, limit: f32) -> Expr<f32, 2> {
    broadcast!(|x| limit * (x / limit).tanh(), x)
}

fn read(x: &Bound<PyAny>) -> PyResult<Expr<f32, 2>> {
    let (device, tensor) = capsule::take(x)?;
    // SAFETY: the producer has held our stream back, and the rest is the caller's part.
    unsafe { Expr::from_dlpack(&device, tensor) }.map_err(raise)
}

/// A result, which one call of any library's `from_dlpack` can take.
#[pyclass]
struct Output {
    device: Device,
    value: Option<Value>,
    /// Letting go of an input waits for the kernels that read it, so that is put off.
    _input: Option<Expr<f32, 2>>,
}

enum Value {
    Writable(GpuArray<f32, 2>),
    ReadOnly(Expr<f32, 2>),
}

#[pymethods]
impl Output {
    fn __dlpack_device__(&self) -> PyResult<(i32, i32)> {
        dlpack::device_id(&self.device).map_err(raise)
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &mut self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let kind =
            if max_version.is_some_and(|(major, _)| major >= 1) { capsule::VERSIONED } else { capsule::UNVERSIONED };
        let own = self.__dlpack_device__()?;
        if copy == Some(true) || dl_device.is_some_and(|asked| asked != own) {
            return Err(PyBufferError::new_err("a result is only shared where it lies; copy it afterwards"));
        }
        let tensor = match self.value.take().ok_or_else(|| PyBufferError::new_err("the result was already taken"))? {
            // SAFETY: the protocol has the consumer pass a live stream.
            Value::Writable(array) => unsafe { array.into_dlpack(stream) },
            // SAFETY: as above, and not to write is the caller's part.
            Value::ReadOnly(view) => unsafe { view.to_dlpack(stream) },
        };
        capsule::give(py, tensor.map_err(raise)?, kind)
    }
}

/// `limit * tanh(x / limit)`, in new memory. `x` may have any strides.
#[pyfunction]
fn apply(x: &Bound<PyAny>, limit: f32) -> PyResult<Output> {
    let x = read(x)?;
    let y = soft_clip(&x, limit).eval().map_err(raise)?;
    Ok(Output { device: x.context().clone(), value: Some(Value::Writable(y)), _input: Some(x) })
}

/// The same, over `x` itself, which must be contiguous. Use it again only through the result.
#[pyfunction]
fn apply_in_place(x: &Bound<PyAny>, limit: f32) -> PyResult<Output> {
    let (device, tensor) = capsule::take(x)?;
    // SAFETY: the producer has held our stream back, and the rest is the caller's part.
    let mut x = unsafe { GpuArray::from_dlpack(&device, tensor) }.map_err(raise)?;
    x.assign(soft_clip(&x, limit)).map_err(raise)?;
    Ok(Output { device, value: Some(Value::Writable(x)), _input: None })
}

/// A read-only view of `x`, made in Rust.
#[pyfunction]
fn transposed(x: &Bound<PyAny>) -> PyResult<Output> {
    let x = read(x)?;
    Ok(Output { device: x.context().clone(), value: Some(Value::ReadOnly(x.t())), _input: None })
}

/// The bytes that gpuarray has allocated on a device, and the kernels that it has launched there.
#[pyfunction]
fn stats(device: &str) -> PyResult<(usize, u64)> {
    let stats = gpuarray::open_device(device).map_err(raise)?.stats();
    Ok((stats.bytes_in_use, stats.launches))
}

#[pymodule]
mod softclip {
    #[pymodule_export]
    use super::{apply, apply_in_place, stats, transposed};
}
