//! The driver runs out of memory at each of its calls in turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpuarray::prelude::*;
use gpuarray::{Error, Result, Usage};

use gpuarray_tests::watched_cpu;

type Array = GpuArray<u32, 1>;

/// A call, and what it does to the array on the host.
type Step = (fn(&mut Array) -> Result<()>, fn(&mut Vec<u32>));

/// Enough bytes to be staged.
const LEN: usize = 1 << 20;

fn expect<T: PartialEq>(found: T, expected: T) {
    assert!(found == expected, "a call succeeded with the wrong result");
}

const STEPS: [Step; 12] = [
    (|x| x.copy_from(&vec![3; LEN]), |x| x.fill(3)),
    (|x| x.assign_slice(s![..1], 7), |x| x[0] = 7),
    (|x| x.assign_slice(s![1..], x.slice(s![..-1]) / x.min()), |x| *x = [&[7, 2][..], &vec![1; LEN - 2]].concat()),
    (|x| x.assign(&*x + x.max()), |x| x.iter_mut().for_each(|x| *x += 7)),
    (|x| mapidx!([1], |[k], x| x[k + 2] = 5, &mut *x), |x| x[2] = 5),
    (|x| x.sum().get().map(|sum| expect(sum, 8 * LEN as u64 + 4)), |_| {}),
    (
        |x| {
            (0..20)
                .try_fold(x.clone(), |y, _| (y.maximum(1) / &y).eval())?
                .to_vec()
                .map(|ones| expect(ones, vec![1; LEN]))
        },
        |_| {},
    ),
    (|x| x.slice(s![..3]).read_async()?.wait().map(|head| expect(head, vec![14, 9, 5])), |_| {}),
    (|x| x.context().new_stream()?.scope(|| gpuarray::assign((&mut x.clone(), &mut *x), (1, 2))), |x| x.fill(2)),
    (|x| x.context().create_buffer::<u8>(9, Usage::Input).map(|buffer| expect(buffer.size_in_bytes(), 9)), |_| {}),
    (|x| PinnedVec::from_slice(x.context(), &[1u8]).map(|pinned| expect(&pinned[..], &[1])), |_| {}),
    (|x| x.to_device(&gpuarray::open_device("cpu")?)?.to_device(x.context()).map(|back| *x = back), |_| {}),
];

/// Runs the steps with the driver's calls failing from number `first` on, `count` times or until one has
/// been reported. Gives the step that failed, and whether any call did.
fn run(first: usize, count: usize) -> Result<(Option<usize>, bool)> {
    let (calls, paused) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(1)));
    let mut info = gpuarray_cpu::info();
    info.is_gpu = true;
    let counters = (calls.clone(), paused.clone());
    let dev = watched_cpu::open(info, move |_| {
        let fails = counters.1.load(Relaxed) == 0 && counters.0.fetch_add(1, Relaxed).wrapping_sub(first) < count;
        if fails { Err(Error::out_of_memory(0, "the test refused")) } else { Ok(()) }
    });
    let (mut x, mut on_host, mut failed) = (Array::zeros(&dev, [LEN])?, vec![0; LEN], None);
    for (k, (step, on_the_host)) in STEPS.into_iter().enumerate() {
        let (shared, in_use) = (x.clone(), dev.stats().bytes_in_use);
        dev.trim();
        paused.store(failed.iter().len(), Relaxed);
        let outcome = step(&mut x);
        paused.store(1, Relaxed);
        assert!(shared.to_vec()? == on_host, "step {k} changed a clone");
        drop(shared);
        if let Err(error) = outcome {
            assert!(matches!(error, Error::OutOfMemory { in_use: reported, .. } if reported >= in_use), "{error}");
            assert!(x.to_vec()? == on_host && dev.stats().bytes_in_use == in_use, "step {k} failed, and left a trace");
            failed = Some(k);
            step(&mut x)?;
        }
        on_the_host(&mut on_host);
        assert!(x.to_vec()? == on_host, "step {k} is wrong");
    }
    drop(x);
    assert_eq!(dev.stats().bytes_in_use, 0);
    Ok((failed, calls.load(Relaxed) > first))
}

/// The step that fails for each call in turn, until none is left to fail.
fn at_each_call(count: usize) -> Result<Vec<Option<usize>>> {
    let runs = (0..).map(|first| run(first, count));
    runs.take_while(|run| !matches!(run, Ok((_, false)))).map(|run| run.map(|(step, _)| step)).collect()
}

#[test]
fn a_failure_that_a_second_try_gets_past_is_not_seen() -> Result<()> {
    let failed = at_each_call(1)?;
    assert!(failed.len() > 50 && failed.iter().all(Option::is_none), "{failed:?}");
    Ok(())
}

#[test]
fn a_lasting_failure_is_an_error_that_loses_and_leaks_nothing() -> Result<()> {
    let mut failed: Vec<usize> = at_each_call(usize::MAX / 2)?.into_iter().flatten().collect();
    failed.dedup();
    assert_eq!(failed, (0..STEPS.len()).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn the_pool_is_trimmed_before_the_second_try() -> Result<()> {
    let refusals = Arc::new(AtomicUsize::new(0));
    let left = refusals.clone();
    let dev = watched_cpu::open(gpuarray_cpu::info(), move |call| match call {
        watched_cpu::Call::Step(_) if left.swap(0, Relaxed) > 0 => {
            Err(Error::out_of_memory(0, "memory is found only at a launch"))
        }
        _ => Ok(()),
    });
    Array::zeros(&dev, [1000])?;
    assert_eq!(dev.stats().bytes_pooled, 4096);
    refusals.store(1, Relaxed);
    let ones = Array::ones(&dev, [2])?;
    assert_eq!((ones.to_vec()?, dev.stats().bytes_pooled), (vec![1, 1], 0));
    Ok(())
}
