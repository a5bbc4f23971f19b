//! Streams wait for each other wherever they must, and nowhere else, on a device that checks every access.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context as TaskContext, Poll, Wake, Waker};
use std::thread;

use fastrand::Rng;
use gpuarray::kernel::*;
use gpuarray::prelude::*;
use gpuarray::{Result, Stream, Usage};
use gpuarray_core::__backend::lock;

use gpuarray_tests::clocked;

/// Long enough for a reduction to need partial results.
const LEN: usize = 1 << 16;

type Array = GpuArray<u32, 1>;

/// It may fault, has a loop, and has more arguments than the device takes by value.
#[kernel]
fn scatter(from: &Array, steps: [usize; 32], to: &mut Array) {
    for k in 0..32 {
        to[from[global_id(0)] as usize + steps[k]] = 1;
    }
}

fn random_step(rng: &mut Rng, dev: &Device, to: &mut Array, from: Array) -> Result<()> {
    match rng.u8(..36) {
        0..=5 => *to = (&from + &*to).eval()?,
        6..=9 => to.assign(&*to + from)?,
        10..=13 => to.assign(&*to / from.max())?,
        14..=16 => to.assign_slice(s![1..], from.slice(s![..-1]))?,
        17..=19 => mapidx!([LEN], |[k], to| to[from[k] as usize] = 1, &mut *to)?,
        20..=22 => *to = from,
        23..=24 => to.buffer_mut().map(drop)?,
        25 => *to = GpuArray::from_buffer(dev, [LEN], dev.create_buffer::<u32>(LEN, Usage::InputOutput)?)?,
        26 => to.assign(from.reshape([256, 256]).t().max_keep(0).broadcast_to([256, 256]).flatten())?,
        27 => _ = from.buffer().storage().expose(),
        33.. => scatter(Launch::new([LEN]), &from, [0; 32], to)?,
        // Waiting orders a great deal, so it is kept rare.
        _ if rng.u8(..8) > 0 => {}
        28 => to.copy_from(&[0; LEN])?,
        29 => from.sum().get().map(drop)?,
        30 => from.read_async()?.wait().map(drop)?,
        31 => from.slice(s![..1]).to_vec().map(drop)?,
        _ => dev.trim(),
    }
    Ok(())
}

#[test]
fn random_programs_on_many_threads_and_streams_have_no_race() -> Result<()> {
    for (seed, threads) in (0..12).zip([1, 1, 8].into_iter().cycle()) {
        let (dev, watch) = clocked::open();
        let streams = (0..5).map(|_| dev.new_stream()).collect::<Result<Vec<_>>>()?;
        let arrays = (0..12).map(|_| Array::zeros(&dev, [LEN]).map(Mutex::new)).collect::<Result<Vec<_>>>()?;
        let program = |mut rng: Rng| {
            (0..1600 / threads).try_for_each(|_| {
                let from = lock(&arrays[rng.usize(..12)]).clone();
                let (to, stream) = (&mut *lock(&arrays[rng.usize(..12)]), rng.usize(..7));
                let step = || random_step(&mut rng, &dev, to, from);
                match stream {
                    0..5 => streams[stream].scope(step),
                    5 => dev.new_stream()?.scope(step),
                    _ => step(),
                }
            })
        };
        thread::scope(|scope| {
            let all: Vec<_> =
                (0..threads).map(|k| scope.spawn(move || program(Rng::with_seed(8 * seed + k)))).collect();
            all.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        drop(arrays);
        dev.trim();
        let log = lock(&watch.log);
        assert!(log.races.is_empty() && log.holds > 100, "seed {seed}: {} holds, {:?}", log.holds, log.races);
    }
    Ok(())
}

#[test]
fn streams_that_share_only_an_input_wait_for_it_once_and_never_for_each_other() -> Result<()> {
    let (dev, watch) = clocked::open();
    let (weights, streams) = (Array::ones(&dev, [8])?, [(); 4].map(|()| dev.new_stream().unwrap()));
    let round = |stream: &Stream| stream.scope(|| ((&weights + 1).eval()? / &weights).eval().map(drop));
    streams.iter().try_for_each(round)?;
    let allocations = lock(&watch.log).allocations;
    streams.iter().cycle().take(400).try_for_each(round)?;
    let log = lock(&watch.log);
    assert_eq!((log.holds, log.allocations, &log.races), (4, allocations, &vec![]));
    Ok(())
}

#[test]
fn memory_that_passes_from_stream_to_stream_stays_bounded_with_no_wait() -> Result<()> {
    let (dev, watch) = clocked::open();
    for _ in 0..1000 {
        let made = Array::ones(&dev, [8])?;
        dev.new_stream()?.scope(|| (&made + 1).eval())?;
    }
    let log = lock(&watch.log);
    assert!(log.allocations <= 20 && log.waits == 0 && log.races.is_empty(), "{} allocations", log.allocations);
    Ok(())
}

#[test]
fn a_scope_is_for_its_own_thread_and_device_and_ends_on_a_panic() -> Result<()> {
    let ((dev, _), (other, _)) = (clocked::open(), clocked::open());
    let (outer, inner, elsewhere) = (dev.new_stream()?, dev.new_stream()?, other.new_stream()?);
    let busy = |work: &(dyn Fn() + Sync)| {
        dev.synchronize().unwrap();
        work();
        [&outer, &inner].map(|stream| !stream.record().unwrap().is_done())
    };
    let launch = || drop(Array::ones(&dev, [8]).unwrap());
    assert_eq!(busy(&|| outer.scope(|| inner.scope(launch))), [false, true]);
    assert_eq!(busy(&|| outer.scope(|| elsewhere.scope(launch))), [true, false]);
    assert_eq!(busy(&|| outer.scope(|| thread::scope(|scope| drop(scope.spawn(launch))))), [false, false]);
    let panics = || std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| inner.scope(|| panic!("on purpose"))));
    assert_eq!(busy(&|| outer.scope(|| panics().unwrap_or_else(|_| launch()))), [true, false]);
    Ok(())
}

#[test]
fn work_through_a_raw_handle_is_waited_for_however_late_it_comes() -> Result<()> {
    let (dev, watch) = clocked::open();
    let (mut x, stream) = (Array::ones(&dev, [8])?, dev.new_stream()?);
    x.buffer_mut()?.storage().expose();
    for round in 1..=3 {
        dev.synchronize()?;
        stream.scope(|| (&x + 1).eval())?;
        assert_eq!(lock(&watch.log).holds, round);
    }
    Ok(())
}

#[test]
fn a_read_returns_at_once_and_wakes_its_latest_task_when_it_arrives() -> Result<()> {
    struct Counted(AtomicUsize, mpsc::Sender<()>);

    impl Wake for Counted {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
            self.1.send(()).unwrap();
        }
    }

    let ((dev, watch), (sender, woken)) = (clocked::open(), mpsc::channel());
    let (x, stream) = (Array::ones(&dev, [8])?, dev.new_stream()?);
    let tasks = [(); 2].map(|()| Arc::new(Counted(AtomicUsize::new(0), sender.clone())));
    let stalled = lock(&watch.gate);
    let mut read = stream.scope(|| (12 / &x).slice(s![2..4]).read_async())?;
    let event = stream.record()?;
    assert_eq!((format!("{read:?}"), read.is_ready(), event.is_done()), ("Pending(<not ready>)".into(), false, false));
    let mut poll =
        |k: usize| std::pin::Pin::new(&mut read).poll(&mut TaskContext::from_waker(&Waker::from(tasks[k].clone())));
    assert!(poll(0).is_pending() && poll(1).is_pending());
    drop(stalled);
    woken.recv().unwrap();
    assert_eq!(poll(1), Poll::Ready(Ok(vec![0, 0])));
    assert_eq!(tasks.map(|task| task.0.load(Ordering::Relaxed)), [0, 1]);
    Ok(())
}
