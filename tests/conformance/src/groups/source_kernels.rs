//! Kernels from CUDA C, PTX and OpenCL C.

use gpuarray::kernel::*;
use gpuarray::{BackendKind, Error};

use super::prelude::*;

cases! {
    one_value_carries_both_sources;
    structs_arrive_in_the_devices_layout;
    a_view_arrives_with_its_layout;
    shared_memory_is_sized_at_the_launch;
    options_reach_the_compiler;
    ptx_runs_on_cuda;
    a_failed_build_gives_the_log;
    wrong_arguments_are_an_error;
    a_launch_past_the_limits_is_an_error;
    a_failed_input_is_never_handed_over;
    a_device_with_no_source_says_so;
    alone the_same_text_is_built_once;
}

const CUDA_WORDS: &str = "
    #define KERNEL extern \"C\" __global__ void
    #define GLOBAL
    #define ID(axis) (axis ? blockIdx.y * blockDim.y + threadIdx.y : blockIdx.x * blockDim.x + threadIdx.x)
    typedef long long i64;
";

const OPENCL_WORDS: &str = "
    #define KERNEL __kernel void
    #define GLOBAL __global
    #define ID get_global_id
    typedef long i64;
";

/// A kernel whose one text serves both languages. The CPU backend has no compiler for either.
fn in_both(dev: &Device, name: &str, text: &str) -> Check<SourceKernel> {
    needs(!interprets(dev), "CUDA or OpenCL")?;
    Ok(SourceKernel::new(name).cuda([CUDA_WORDS, text].concat()).opencl([OPENCL_WORDS, text].concat()))
}

const AXPY: &str = "KERNEL axpy(float a, GLOBAL const float *x, GLOBAL float *y, unsigned n) {
    if (ID(0) < n) y[ID(0)] += a * x[ID(0)];
}";

fn axpy(kernel: &SourceKernel, launch: Launch, x: &Expr<f32, 1>, y: &mut GpuArray<f32, 1>) -> gpuarray::Result<()> {
    let n = x.try_shape()?[0].min(y.len()) as u32;
    // SAFETY: the kernel reads `x` and writes `y`, under `n`.
    unsafe { kernel.launch(x.context(), launch, (2.0f32, x, y, n)) }
}

fn one_value_carries_both_sources(dev: &Device) -> Check {
    let (kernel, x) = (in_both(dev, "axpy", AXPY)?, GpuArray::arange(dev, 1001)?);
    let mut y = GpuArray::ones(dev, [1001])?;
    let before = y.clone();
    axpy(&kernel, Launch::new([1001]), &x, &mut y)?;
    axpy(&kernel, Launch::new([1001]).group([1]), &(x.slice(s![..;-1]) * 3.0), &mut y)?;
    axpy(&kernel, Launch::new([0]), &x, &mut y)?;
    holds(&y, (0..1001).map(|k| (1 + 2 * k + 6 * (1000 - k)) as f32))?;
    holds(&before, [1.0; 1001])
}

#[derive(Clone, Copy, Element)]
struct Mixed {
    small: u8,
    large: i64,
    pair: [i16; 2],
}

fn structs_arrive_in_the_devices_layout(dev: &Device) -> Check {
    let text = "typedef struct { unsigned char small; i64 large; short pair[2]; } Mixed;
        KERNEL unpack(char first, Mixed one, GLOBAL const Mixed *many, GLOBAL i64 *out) {
            out[0] = first; out[1] = one.small; out[2] = one.large; out[3] = one.pair[1]; out[4] = many[1].pair[0];
        }";
    let (kernel, one) = (in_both(dev, "unpack", text)?, Mixed { small: 200, large: -1 << 40, pair: [-5, -6] });
    let mut out = GpuArray::<i64, 1>::zeros(dev, [5])?;
    // SAFETY: the types are the parameters', and the arrays are long enough.
    unsafe { kernel.launch(dev, Launch::new([1]).group([1]), (7i8, one, &vector(dev, &[one; 2])?, &mut out)) }?;
    holds(&out, [7, 200, -1 << 40, -6, -5])
}

fn a_view_arrives_with_its_layout(dev: &Device) -> Check {
    let text = "typedef struct { i64 offset, shape[2], strides[2]; } Layout;
        #define AT(of) (of.offset + i * of.strides[0] + j * of.strides[1])
        KERNEL copy(GLOBAL const int *x, Layout from, GLOBAL int *y, Layout to) {
            const i64 i = ID(1), j = ID(0);
            if (i < to.shape[0] && j < from.shape[1]) y[AT(to)] = x[AT(from)];
        }";
    let (kernel, x) = (in_both(dev, "copy", text)?, GpuArray::<i32, 1>::arange(dev, 12)?.reshape([3, 4]).eval()?);
    let view = x.t().slice(s![1..;-1, ..;2]);
    for (from, expected) in [(&view, [3, 11, 2, 10, 1, 9]), (&(&view + 1), [4, 12, 3, 11, 2, 10])] {
        let mut y = GpuArray::<i32, 2>::zeros(dev, [3, 2])?;
        // SAFETY: both arrays have the shape that the kernel keeps to.
        unsafe { kernel.launch(dev, Launch::new([2, 3]), (WithLayout(from), WithLayout(&mut y))) }?;
        holds(&y, expected)?;
    }
    Ok(())
}

const REVERSE: &str = "
    #ifdef __CUDACC__
    extern __shared__ uint4 memory[];
    #define barrier(fence) __syncthreads()
    KERNEL reverse(int *x, int n) {
        char *small = (char *)memory;
        int *large = (int *)(memory + (n + 15) / 16);
    #else
    KERNEL reverse(GLOBAL int *x, __local char *small, __local int *large, int n) {
    #endif
        for (int k = ID(0); k < n; k += 4) { small[k] = 1; large[k] = x[k]; }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = ID(0); k < n; k += 4) x[k] = large[n - 1 - k] + small[k];
    }";

fn reverse(kernel: &SourceKernel, x: &mut GpuArray<i32, 1>) -> gpuarray::Result<()> {
    let (dev, n) = (x.context().clone(), x.len());
    let arguments = (x, SharedMemory::<u8>::new(n), SharedMemory::<i32>::new(n), n as i32);
    // SAFETY: the kernel is written for one group of four, and all three arrays have `n` elements.
    unsafe { kernel.launch(&dev, Launch::new([4]).group([4]), arguments) }
}

fn shared_memory_is_sized_at_the_launch(dev: &Device) -> Check {
    let (kernel, room) = (in_both(dev, "reverse", REVERSE)?, dev.info().shared_memory);
    super::kernels::needs_group(dev, 4)?;
    for n in [0, 37, room.min(200_000) / 5 - 32] {
        let mut x = GpuArray::arange(dev, n)?;
        reverse(&kernel, &mut x)?;
        holds(&x, (1..=n as i32).rev())?;
    }
    fails(reverse(&kernel, &mut GpuArray::zeros(dev, [room / 4])?), &[&format!("gives a group {room}")])
}

fn options_reach_the_compiler(dev: &Device) -> Check {
    let kernel = in_both(dev, "put", "KERNEL put(GLOBAL int *y) { y[0] = VALUE; }")?;
    for value in [3, 4] {
        let (option, mut y) = ([format!("-DVALUE={value}")], vector(dev, &[0i32])?);
        let kernel = kernel.clone().cuda_options(option.clone()).opencl_options(option);
        // SAFETY: one thread writes the one element.
        unsafe { kernel.launch(dev, Launch::new([1]).group([1]), (&mut y,)) }?;
        holds(&y, [value])?;
    }
    Ok(())
}

const PTX: &str = "
    .version 6.0
    .target sm_50
    .address_size 64
    .visible .entry put(.param .u64 y, .param .u32 value) {
        .reg .b32 %r;
        .reg .b64 %a;
        ld.param.u64 %a, [y];
        ld.param.u32 %r, [value];
        cvta.to.global.u64 %a, %a;
        st.global.u32 [%a], %r;
        ret;
    }";

fn ptx_runs_on_cuda(dev: &Device) -> Check {
    let (kernel, mut y) = (SourceKernel::new("put").ptx(PTX), vector(dev, &[0u32])?);
    if dev.info().backend != BackendKind::Cuda {
        return fails_here(kernel.build(dev), &["`put`", "cannot run"]);
    }
    // SAFETY: one thread writes the one element.
    unsafe { kernel.launch(dev, Launch::new([1]).group([1]), (&mut y, 77u32)) }?;
    holds(&y, [77])?;
    fails(
        SourceKernel::new("put").ptx(PTX.replace("ret;", "nonsense;")).build(dev),
        &["failed to compile", "nonsense"],
    )?;
    fails(SourceKernel::new("put").ptx("").build(dev), &["failed to compile"])?;
    fails(SourceKernel::new("other").ptx(PTX).build(dev), &["no kernel called `other`"])
}

fn a_failed_build_gives_the_log(dev: &Device) -> Check {
    let outcome = in_both(dev, "broken", "KERNEL broken(GLOBAL int *y) { y[0] = no_such_name; }")?.build(dev);
    ensure(matches!(&outcome, Err(Error::Compile { log, .. }) if log.contains("no_such_name")), || {
        format!("{outcome:?}")
    })?;
    fails(in_both(dev, "other", AXPY)?.build(dev), &["no kernel called `other`"])?;
    fails(SourceKernel::new("axpy").cuda("").opencl("").build(dev), &["failed to compile"])?;
    fails(in_both(dev, "axpy", "// to come")?.build(dev), &["no kernel called `axpy`"])?;
    fails(in_both(dev, "axpy", "// \0 after")?.build(dev), &["zero byte"])?;
    holds(&(vector(dev, &[1])? + 1), [2])
}

fn wrong_arguments_are_an_error(dev: &Device) -> Check {
    let (kernel, launch) = (in_both(dev, "axpy", AXPY)?, Launch::new([1]));
    let (x, mut y, driver) = (vector(dev, &[1.0f32])?, vector(dev, &[1.0f32])?, &dev.info().driver);
    let is_old =
        ["CUDA 11.", "CUDA 12.0,", "CUDA 12.1,", "CUDA 12.2,", "CUDA 12.3,"].iter().any(|old| driver.starts_with(old));
    needs(!is_old, "a driver that describes a kernel's parameters")?;
    // SAFETY: each is refused before it runs.
    unsafe {
        fails_here(kernel.launch(dev, launch, (2.0f32, &x, &mut y)), &["`axpy`", "4 parameter(s)", "fill 3"])?;
        fails_here(kernel.launch(dev, launch, (2.0f32, &x, &mut y, 1u32, 1u32)), &["fill 5"])?;
        fails_here(kernel.launch(dev, launch, (2.0f32, &x, &mut y, 1usize)), &["parameter 4", "4 bytes", "8 bytes"])?;
        fails_here(kernel.launch(dev, launch, (&x, &x, &mut y, 1u32)), &["parameter 1"])?;
        fails_here(kernel.launch(dev, launch, (2.0f32, 1u32, &mut y, 1u32)), &["parameter 2"])?;
    }
    axpy(&kernel, launch, &x, &mut y)?;
    holds(&y, [3.0])
}

fn a_launch_past_the_limits_is_an_error(dev: &Device) -> Check {
    let (kernel, x, mut y) = (in_both(dev, "axpy", AXPY)?, vector(dev, &[1.0])?, vector(dev, &[1.0])?);
    let group = dev.info().max_group_size + 1;
    fails(axpy(&kernel, Launch::new([1]).group([group]), &x, &mut y), &["`axpy`", "threads that"])?;
    fails(axpy(&kernel, Launch::new([usize::MAX]), &x, &mut y), &["too many"])?;
    if dev.info().backend == BackendKind::Cuda {
        fails(axpy(&kernel, Launch::new([1, 70_000]).group([1, 1]), &x, &mut y), &["65,535"])?;
    }
    axpy(&kernel, Launch::new([1]).group([dev.info().max_group_size.min(1024)]), &x, &mut y)?;
    holds(&y, [3.0])
}

fn a_failed_input_is_never_handed_over(dev: &Device) -> Check {
    let (kernel, mut y) = (in_both(dev, "axpy", AXPY)?, vector(dev, &[1.0])?);
    let failed = (1 / vector(dev, &[0i32])?).cast::<f32>().eval()?;
    fails(axpy(&kernel, Launch::new([1]), &failed, &mut y), &["divide by zero"])?;
    holds(&y, [1.0])
}

fn a_device_with_no_source_says_so(dev: &Device) -> Check {
    let kernel = match dev.info().backend {
        BackendKind::Cuda => SourceKernel::new("axpy").opencl(AXPY),
        _ => SourceKernel::new("axpy").cuda(AXPY),
    };
    fails_here(kernel.build(dev), &["`axpy`", &dev.info().name, "cannot run"])
}

fn the_same_text_is_built_once(dev: &Device) -> Check {
    let (text, before) = (format!("{AXPY} // built once"), kernels(dev));
    (0..3).try_for_each(|_| Check::Ok(in_both(dev, "axpy", &text)?.build(dev)?))?;
    ensure(kernels(dev) - before <= 1, || format!("it was built {} times", kernels(dev) - before))
}
