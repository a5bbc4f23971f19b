//! `read_async`.

use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};

use super::prelude::*;
use super::streams::{filled, slow, slow_on_host};

cases! {
    a_read_gives_the_values_as_they_were_when_it_began;
    a_read_can_be_awaited;
    a_ready_read_prints_its_values_or_its_error;
    a_bad_expression_fails_at_once_and_a_fault_on_arrival;
    alone a_dropped_read_lets_its_memory_go;
}

fn a_read_gives_the_values_as_they_were_when_it_began(dev: &Device) -> Check {
    let (mut x, expected) = (slow(&*filled(dev, 1)?).eval()?, slow_on_host(dev, 1));
    let reads =
        [x.read_async()?, x.slice(s![3..5]).read_async()?, x.slice(s![..0]).read_async()?, (&x + 1).read_async()?];
    x.assign_slice(s![..4], 0)?;
    x.assign(9)?;
    drop(x);
    let lengths = [(expected, 64), (expected, 2), (0, 0), (expected.wrapping_add(1), 64)];
    reads.into_iter().zip(lengths).rev().try_for_each(|(read, (value, len))| equal(&read.wait()?, &vec![value; len]))
}

/// The least of executors, which polls only when it is woken.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (mut future, waker) = (std::pin::pin!(future), Arc::new(Unpark(thread::current())).into());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

fn a_read_can_be_awaited(dev: &Device) -> Check {
    let x = filled(dev, 2)?;
    let (first, second) = (slow(&x).read_async()?, dev.new_stream()?.scope(|| x.sum().read_async())?);
    let task = async move { Ok::<_, gpuarray::Error>((second.await?, first.await?[63])) };
    let found = thread::spawn(move || block_on(task)).join().expect("the thread does not panic")?;
    same(found, (vec![128], slow_on_host(dev, 2)))
}

fn a_ready_read_prints_its_values_or_its_error(dev: &Device) -> Check {
    let x = vector(dev, &[4u32, 0, 6])?;
    let (good, bad) = (x.slice(s![1..]).read_async()?, (12 / &x).read_async()?);
    dev.synchronize()?;
    same((good.is_ready(), bad.is_ready(), &*format!("{good:?}")), (true, true, "Pending([0, 6])"))?;
    ensure(format!("{bad:?}").contains("divide by zero"), || format!("{bad:?}"))?;
    same(good.wait()?, vec![0, 6])
}

fn a_bad_expression_fails_at_once_and_a_fault_on_arrival(dev: &Device) -> Check {
    let x = vector(dev, &[4u32, 0, 6])?;
    fails_here(x.reshape([2]).read_async(), &["cannot reshape"])?;
    let marked = (12 / &x).eval()?;
    let (bad, good) = (marked.read_async()?, x.read_async()?);
    fails(block_on(bad), &["divide by zero"])?;
    same(good.wait()?, vec![4, 0, 6])
}

fn a_dropped_read_lets_its_memory_go(dev: &Device) -> Check {
    dev.synchronize()?;
    let start = dev.stats().bytes_in_use;
    (0..5).try_for_each(|value| slow(&*filled(dev, value)?).read_async().map(drop))?;
    dev.synchronize()?;
    same(dev.stats().bytes_in_use, start)
}
