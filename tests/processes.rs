//! What a process may do around its arrays: fork, end threads, start rayon, run short of address space.
//!
//! Each test runs in a new process, which is this program again, and fails if that crashes or hangs.

use std::cell::RefCell;
use std::future::Future;
use std::pin::Pin;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use std::{env, thread};

use gpuarray::prelude::*;
use gpuarray::{Error, Result};
use gpuarray_tests::optional::{device as open, ignore, run, trial};

/// Names the test that this process is to be.
const CHILD: &str = "GPUARRAY_TEST_CHILD";

/// The status of a child that the system cannot give what its test needs.
const UNSUPPORTED: i32 = 77;

const ALL: &[&str] = &["cpu", "opencl", "cuda"];

type Test = fn(&str) -> Result<()>;

macro_rules! tests {
    ($($(#[$condition:meta])? $name:ident on $backends:expr;)*) => {
        const TESTS: &[(&str, Test, &[&str])] = &[$($(#[$condition])? (stringify!($name), $name, $backends)),*];
    };
}

tests! {
    work_may_be_done_in_the_destructor_of_a_thread_local on ALL;
    a_task_that_is_polled_inside_wake_may_wait_for_a_read on ALL;
    opening_a_device_leaves_rayon_to_be_set_up on ALL;
    the_process_may_end_in_a_run_of_small_statements on ALL;
    the_process_may_end_while_another_thread_has_work_pending on ALL;
    #[cfg(unix)]
    another_librarys_context_stays_current on &["cuda"];
    #[cfg(unix)]
    a_forked_child_gets_results_or_errors on ALL;
    #[cfg(target_os = "linux")]
    idle_memory_is_given_back_for_a_download on &["cpu"];
    #[cfg(target_os = "linux")]
    loops_run_where_memory_may_not_become_executable on &["cpu"];
}

fn main() -> Result<()> {
    let all = TESTS
        .iter()
        .flat_map(|&(name, test, backends)| backends.iter().map(move |&on| (format!("{name}::{on}"), test, on)));
    if let Ok(wanted) = env::var(CHILD) {
        thread::spawn(|| {
            thread::sleep(Duration::from_secs(240));
            eprintln!("it hangs");
            std::process::abort()
        });
        return all.filter(|(name, ..)| *name == wanted).try_for_each(|(_, test, backend)| test(backend));
    }
    // Before an OpenCL loader can change it.
    let environment: Arc<Vec<_>> = Arc::new(env::vars_os().collect());
    let trials = all.map(|(name, _, backend)| {
        let environment = environment.clone();
        trial(name.clone(), move || {
            open(backend);
            let mut command = Command::new(env::current_exe().unwrap());
            let output = command.envs(environment.iter().cloned()).env(CHILD, name).output().unwrap();
            if output.status.code() == Some(UNSUPPORTED) {
                ignore("this system cannot set the test up");
            }
            assert!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
        })
    });
    run([trials.collect()])
}

/// One operation of each kind that keeps something for its thread, or uses other threads.
fn every_kind_of_work(dev: &Device) -> Result<()> {
    let (x, step) = (GpuArray::<f32, 1>::ones(dev, [1 << 18])?, 2.0);
    assert_eq!(broadcast!(|x| x * step, &x).sum().get()?, 524_288.0);
    assert_eq!(x.cumsum(0).sort(0).slice(s![-1]).get()?, 262_144.0);
    for side in [20, 200] {
        let square = x.slice(s![..side * side]).reshape([side, side]);
        assert_eq!(square.matmul(&square).slice(s![0, 0]).get()?, side as f32);
    }
    assert_eq!(x.slice(s![..4]).rfft(0).re().slice(s![0]).get()?, 4.0);
    assert_eq!(dev.new_stream()?.scope(|| x.max().read_async())?.wait()?, [1.0]);
    assert!(matches!(from_fn!(dev, [1], |[k]| x[k + (1 << 18)]).to_vec(), Err(Error::Fault { .. })));
    Ok(())
}

fn work_may_be_done_in_the_destructor_of_a_thread_local(backend: &str) -> Result<()> {
    struct AtExit(Device, mpsc::Sender<Result<()>>);
    impl Drop for AtExit {
        fn drop(&mut self) {
            self.0.make_current();
            self.1.send(gpuarray::device().and_then(|dev| every_kind_of_work(&dev))).unwrap();
        }
    }
    thread_local!(static AT_EXIT: RefCell<Option<AtExit>> = const { RefCell::new(None) });
    let (dev, (sender, outcome)) = (gpuarray::open_device(backend)?, mpsc::channel());
    // It is set first, so it is dropped after whatever the work sets.
    let work = move || (AT_EXIT.set(Some(AtExit(dev.clone(), sender))), every_kind_of_work(&dev)).1;
    thread::spawn(work).join().unwrap().and_then(|()| outcome.recv().unwrap())
}

fn a_task_that_is_polled_inside_wake_may_wait_for_a_read(backend: &str) -> Result<()> {
    struct Inline(Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>);
    impl Wake for Inline {
        fn wake(self: Arc<Self>) {
            let (waker, mut task) = (Waker::from(self.clone()), self.0.lock().unwrap());
            task.take_if(|task| task.as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
        }
    }
    let (dev, (sender, outcome)) = (gpuarray::open_device(backend)?, mpsc::channel());
    let rounds = async move {
        let x = GpuArray::<u32, 1>::ones(&dev, [1 << 20])?;
        for _ in 0..20 {
            assert_eq!((&x + 1).sum().read_async()?.await?, [1 << 21]);
            assert_eq!(x.sum().read_async()?.wait()?, [1 << 20]);
        }
        Ok(())
    };
    Arc::new(Inline(Mutex::new(Some(Box::pin(async move { sender.send(rounds.await).unwrap() }))))).wake();
    outcome.recv().unwrap()
}

fn the_process_may_end_while_another_thread_has_work_pending(backend: &str) -> Result<()> {
    let (backend, (sender, sums)) = (backend.to_owned(), mpsc::channel());
    thread::spawn(move || {
        let work = || {
            let x = GpuArray::<f32, 1>::ones(&open(&backend), [1 << 22])?;
            let sum = x.sum().get()?;
            (0..20).try_fold(x, |x, _| (x.sin() + x.exp().ln()).eval()).map(|_| sum)
        };
        sender.send(work()).unwrap();
        loop {
            thread::park();
        }
    });
    assert_eq!(sums.recv().unwrap()?, 4_194_304.0);
    Ok(())
}

fn the_process_may_end_in_a_run_of_small_statements(backend: &str) -> Result<()> {
    let mut x = GpuArray::<u32, 1>::zeros(&open(backend), [64])?;
    (0..3000).try_for_each(|_| x.assign(&x + 1))?;
    assert_eq!(x.max().get()?, 3000);
    (0..3000).try_for_each(|_| x.assign(&x + 1))?;
    x.assign(&x * &x - x.max())
}

fn opening_a_device_leaves_rayon_to_be_set_up(backend: &str) -> Result<()> {
    let (dev, _) = (gpuarray::open_device(backend)?, gpuarray::devices());
    rayon::ThreadPoolBuilder::new().num_threads(3).build_global().unwrap();
    assert_eq!(GpuArray::<u8, 1>::ones(&dev, [1 << 20])?.sum().get()?, 1 << 20);
    Ok(())
}

#[cfg(unix)]
fn another_librarys_context_stays_current(backend: &str) -> Result<()> {
    type Handle = *mut std::ffi::c_void;
    let (mut theirs, mut current) = (Handle::default(), Handle::default());
    // SAFETY: these are the types of the driver's functions, and the pointers are to live variables.
    unsafe {
        let driver = libloading::Library::new("libcuda.so.1").unwrap();
        assert_eq!(driver.get::<unsafe extern "C" fn(u32) -> u32>("cuInit").unwrap()(0), 0);
        let create = driver.get::<unsafe extern "C" fn(*mut Handle, u32, i32) -> u32>("cuCtxCreate_v2").unwrap();
        assert_eq!(create(&mut theirs, 0, 0), 0);
        let dev = gpuarray::open_device(backend)?;
        every_kind_of_work(&dev)?;
        PinnedVec::<u8>::zeros(&dev, 1 << 20)?;
        let stream = dev.new_stream()?;
        let (start, end) = (stream.record()?, stream.record()?);
        end.elapsed_since(&start)?;
        drop((start, end));
        dev.trim();
        assert_eq!(driver.get::<unsafe extern "C" fn(*mut Handle) -> u32>("cuCtxGetCurrent").unwrap()(&mut current), 0);
    }
    assert_eq!(current, theirs);
    Ok(())
}

#[cfg(unix)]
fn a_forked_child_gets_results_or_errors(backend: &str) -> Result<()> {
    let dev = gpuarray::open_device(backend)?;
    every_kind_of_work(&dev)?;
    let x = GpuArray::<u32, 1>::ones(&dev, [1 << 20])?;
    let in_child = || {
        let sums = [x.sum().to_vec(), x.sum().read_async().and_then(|read| read.wait())];
        for sum in sums {
            match backend {
                "cpu" => assert_eq!(sum?, [1 << 20]),
                _ => assert!(sum.unwrap_err().to_string().contains("forked")),
            }
        }
        drop(x.clone() + 1);
        every_kind_of_work(&gpuarray::open_device("cpu")?)
    };
    // SAFETY: the child runs only the code above, which is under test, and then ends at once.
    let status = unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(200);
            libc::_exit(i32::from(in_child().inspect_err(|error: &Error| eprintln!("{error}")).is_err()));
        }
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
    every_kind_of_work(&dev)
}

#[cfg(target_os = "linux")]
fn idle_memory_is_given_back_for_a_download(backend: &str) -> Result<()> {
    let dev = gpuarray::open_device(backend)?;
    let x = GpuArray::<u8, 1>::ones(&dev, [128 << 20])?;
    GpuArray::<u8, 1>::ones(&dev, [256 << 20])?;
    assert!(dev.stats().bytes_pooled >= 256 << 20);
    let pages: u64 = std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
    // SAFETY: neither call has a precondition.
    unsafe {
        let most = pages * libc::sysconf(libc::_SC_PAGESIZE) as u64 + (32 << 20);
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: most, rlim_max: most }), 0);
    }
    assert_eq!(x.to_vec()?.len(), 128 << 20);
    Ok(())
}

#[cfg(target_os = "linux")]
fn loops_run_where_memory_may_not_become_executable(backend: &str) -> Result<()> {
    // SAFETY: it only restricts this process.
    if unsafe {
        libc::prctl(libc::PR_SET_MDWE, libc::c_ulong::from(libc::PR_MDWE_REFUSE_EXEC_GAIN), 0usize, 0usize, 0usize)
    } != 0
    {
        std::process::exit(UNSUPPORTED);
    }
    let halvings = from_fn!(&gpuarray::open_device(backend)?, [5], |[i]| {
        let (mut left, mut count) = (10 * i, 0);
        while left > 0 {
            (left, count) = (left / 2, count + 1);
        }
        count
    });
    assert!(halvings.explain()?.to_string().contains("interpreted"));
    assert_eq!(halvings.to_vec()?, [0, 4, 5, 5, 6]);
    Ok(())
}
