//! Choosing a device, the backends' own contexts, and what happens when a device fails or lacks something.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use gpuarray::prelude::*;
use gpuarray::{Error, Pending, Result, Usage};
use gpuarray_core::__backend::Backend;
use gpuarray_cpu::Cpu;

use gpuarray_tests::watched_cpu;

fn message<T>(outcome: Result<T>) -> String {
    outcome.err().expect("the call fails").to_string()
}

#[test]
fn names_ignore_case_and_outer_spaces_and_give_one_device() {
    assert_eq!(gpuarray::open_device(" CPU\n").unwrap(), gpuarray::open_device("cpu:0").unwrap());
}

#[test]
fn every_listed_device_opens_under_its_name() {
    let listed = gpuarray::devices();
    assert_eq!(listed.last().unwrap().name, "cpu");
    for info in listed {
        assert_eq!(gpuarray::open_device(&info.name).unwrap().info(), &info);
    }
}

#[test]
fn a_device_that_is_not_there_is_an_error_and_no_other_is_tried() {
    for name in ["cuda:77", "opencl:77", "cpu:1", "metal", "cuda:x", "cuda:-1", ""] {
        let error = gpuarray::open_device(name).unwrap_err();
        assert!(matches!(&error, Error::Unavailable { name: asked, .. } if asked == name), "{error}");
    }
}

#[test]
fn the_current_device_belongs_to_its_thread() {
    let own = Device::new(Cpu::default());
    own.make_current();
    assert_eq!(gpuarray::device().unwrap(), own);
    assert_ne!(std::thread::spawn(gpuarray::device).join().unwrap().unwrap(), own);
}

#[test]
fn mixing_devices_is_an_error() {
    let (here, there) = (gpuarray::open_device("cpu").unwrap(), Device::new(Cpu::default()));
    let [mut a, mut b] = [&here, &there].map(|dev| GpuArray::<u32, 1>::ones(dev, [2]).unwrap());
    let event = |dev: &Device| dev.new_stream().and_then(|stream| stream.record()).unwrap();
    let outcomes = [
        (&a + &b).eval().map(drop),
        broadcast!(|a, b| a + b, &a, &b).eval().map(drop),
        from_fn!(&here, [2], |[k]| b[k]).eval().map(drop),
        a.reduce(0, func!(|x, y| x + y + b[0])).eval().map(drop),
        a.equal(1).select(&a, &b).eval().map(drop),
        gpuarray::eval((&a, &b)).map(drop),
        a.assign(&b),
        gpuarray::assign((&mut a, &mut b), (1, 2)),
        mapidx!([2], |[k], a, b| a[k] = b[k], &mut a, &mut b),
        GpuArray::<u32, 1>::from_buffer(&here, [2], b.buffer().clone()).map(drop),
        event(&here).elapsed_since(&event(&there)).map(drop),
    ];
    for outcome in outcomes {
        assert!(matches!(outcome, Err(Error::DeviceMismatch { .. })), "{outcome:?}");
    }
}

/// Checks that a backend's own context works as a `Device` does.
fn with_typed_context<C: Context>(context: C, has_handles: impl Fn(&C, &C::Buffer) -> bool) {
    let mut x: GpuArray<i32, 1, C::Buffer, C> = GpuArray::arange(&context, 4).unwrap();
    x.assign(broadcast!(|v| v * v, &x) + x.max()).unwrap();
    assert_eq!(x.to_vec().unwrap(), [3, 4, 7, 12]);
    assert!(has_handles(&context, x.buffer_mut().unwrap()));
    assert_eq!(context.device(), &gpuarray::open_device(&context.info().name).unwrap());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_cuda_context_gives_raw_handles() {
    with_typed_context(gpuarray::CudaContext::new(0).unwrap(), |context, buffer| {
        buffer.device_ptr() != 0 && !context.raw_context().is_null() && !context.raw_stream().is_null()
    });
}

#[test]
#[ignore = "needs an OpenCL platform"]
fn an_opencl_context_gives_raw_handles() {
    with_typed_context(gpuarray::OpenClContext::new(0).unwrap(), |context, buffer| {
        [buffer.raw_mem(), context.raw_context(), context.raw_queue()].iter().all(|handle| !handle.is_null())
    });
}

#[test]
fn every_thread_of_rayons_pool_may_wait_for_a_read() {
    let x = GpuArray::<u32, 1>::ones(&Device::new(Cpu::default()), [1 << 18]).unwrap();
    let all_waiting = std::sync::Barrier::new(rayon::current_num_threads());
    let sums = rayon::broadcast(|_| {
        all_waiting.wait();
        (&x + 1).sum().read_async().and_then(Pending::wait).unwrap()
    });
    assert!(sums.iter().all(|sum| sum == &[1 << 19]));
}

#[test]
fn any_non_zero_byte_from_outside_is_true() {
    let dev = Device::new(Cpu::default());
    let mut flags = GpuArray::<bool, 1>::zeros(&dev, [3]).unwrap();
    let bytes = [2, 0, 255].map(MaybeUninit::new);
    dev.backend::<Cpu>().unwrap().upload(dev.queue(), flags.buffer_mut().unwrap().storage(), 0, &bytes).unwrap();
    assert_eq!(flags.to_vec().unwrap(), [true, false, true]);
    assert_eq!((!&flags).to_vec().unwrap(), [false, true, false]);
    assert_eq!(from_fn!(&dev, [3], |[k]| flags[k] as u8).sum().get().unwrap(), 2);
}

#[test]
fn after_a_driver_failure_every_call_says_that_the_device_is_lost() {
    let failed_before = AtomicBool::new(false);
    let dev = watched_cpu::open(gpuarray_cpu::info(), move |call| {
        match matches!(call, watched_cpu::Call::Other) || failed_before.swap(true, Ordering::Relaxed) {
            false => Err(Error::device_lost("it fell off the bus")),
            true => Ok(()),
        }
    });
    let mut x = GpuArray::from_slice(&dev, [2], &[1u32, 1]).unwrap();
    let stream = dev.new_stream().unwrap();
    let event = stream.record().unwrap();
    let outcomes = [
        (&x + 1).eval().map(drop),
        x.to_vec().map(drop),
        x.sum().get().map(drop),
        x.assign(1),
        x.copy_from(&[1, 2]),
        dev.synchronize(),
        dev.new_stream().map(drop),
        stream.record().map(drop),
        event.wait(),
        x.read_async().and_then(Pending::wait).map(drop),
        PinnedVec::<u8>::zeros(&dev, 1).map(drop),
        dev.create_buffer::<u8>(1, Usage::Input).map(drop),
    ];
    for outcome in outcomes {
        assert!(matches!(outcome, Err(Error::DeviceLost { .. })), "{outcome:?}");
    }
    assert!(x.to_string().contains("fell off the bus"));
}

#[test]
fn f32_work_uses_no_f64_and_f64_work_names_the_type() {
    fn halve<T: Float>(x: &Expr<T, 1>) -> Expr<T, 1> {
        broadcast!(|v| v * T::from_f64(0.5), x)
    }
    let mut info = gpuarray_cpu::info();
    info.has_f64 = false;
    let dev = watched_cpu::open(info, |_| Ok(()));
    let x = GpuArray::<f32, 1>::linspace(&dev, 2.0, 6.0, 3).unwrap();
    assert_eq!(halve(&x).powi(5).mean().get().unwrap(), 92.0);
    assert_eq!(x.std(1.0).get().unwrap(), 2.0);
    assert!(message(GpuArray::<(u8, f64), 1>::zeros(&dev, [1])).contains("no `f64`"));
    assert!(message(broadcast!(|v| (v as f64).sqrt() as f32, &x).eval()).contains("no `f64`"));
}
