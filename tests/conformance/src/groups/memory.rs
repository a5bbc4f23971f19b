//! The pool is bounded, and running out is survivable wherever it happens.

use gpuarray::{Error, Result};

use super::prelude::*;

cases! {
    alone running_out_of_memory_is_an_error;
    alone freed_memory_is_reused_and_trimmed;
    alone a_limit_bounds_the_pool_and_evicts_it;
    alone a_finished_stream_gives_its_memory_to_the_others;
    alone running_out_at_each_point_leaves_the_destination_as_it_was;
}

fn running_out_of_memory_is_an_error(dev: &Device) -> Check {
    let x = vector(dev, &[1u8, 2])?;
    let huge = GpuArray::<u8, 1>::zeros(dev, [1 << 50]);
    same(matches!(huge, Err(Error::OutOfMemory { requested, .. }) if requested == 1 << 50), true)?;
    dev.set_memory_limit(dev.stats().bytes_in_use + 100_000);
    let outcomes = [200_000, 50_000].map(|len| GpuArray::<u8, 1>::zeros(dev, [len]).map(drop));
    dev.set_memory_limit(usize::MAX);
    fails(outcomes[0].clone(), &["asked for 200000 bytes", "in use", "set_memory_limit"])?;
    outcomes[1].clone()?;
    holds(&(&x + 1), [2, 3])
}

fn freed_memory_is_reused_and_trimmed(dev: &Device) -> Check {
    dev.synchronize()?;
    dev.trim();
    let (start, len) = (dev.stats(), unless_simulated(dev, 1 << 20, 1 << 12));
    for _ in 0..100 {
        GpuArray::<u8, 1>::zeros(dev, [len])?;
    }
    let after = dev.stats();
    dev.trim();
    same(
        (after.bytes_in_use, after.bytes_pooled, start.bytes_pooled, dev.stats().bytes_pooled),
        (start.bytes_in_use, len, 0, 0),
    )
}

fn a_limit_bounds_the_pool_and_evicts_it(dev: &Device) -> Check {
    let (stream, limit) = (dev.new_stream()?, dev.stats().bytes_in_use + (1 << 20));
    dev.set_memory_limit(limit);
    let held = |len: usize| {
        let array = stream.scope(|| GpuArray::<u8, 1>::zeros(dev, [len]))?;
        array.zeros_like().map(|_| dev.stats().bytes_in_use + dev.stats().bytes_pooled)
    };
    let totals: Result<Vec<usize>> = (1..=100).map(|k| held(5000 * k)).collect();
    dev.set_memory_limit(usize::MAX);
    let most = totals?.into_iter().max();
    ensure(most <= Some(limit), || format!("{most:?} bytes were held under a limit of {limit}"))
}

fn a_finished_stream_gives_its_memory_to_the_others(dev: &Device) -> Check {
    dev.trim();
    let len = unless_simulated(dev, 1 << 20, 1 << 12);
    for _ in 0..10 {
        let stream = dev.new_stream()?;
        stream.scope(|| GpuArray::<u8, 1>::zeros(dev, [len]))?;
        stream.record()?.wait()?;
    }
    same(dev.stats().bytes_pooled, len)
}

fn running_out_at_each_point_leaves_the_destination_as_it_was(dev: &Device) -> Check {
    let values: Vec<u32> = (0..40_000).collect();
    let (mut y, stream) = (vector(dev, &values)?, dev.new_stream()?);
    let (_shared, start, mut failures) = (y.clone(), dev.stats().bytes_in_use, Vec::new());
    loop {
        // A reduction's partial results, its total, a temporary for the overlap, and a copy on write.
        let shifted = y.slice(s![..-1]) + y.max();
        // Each round lets one more allocation through.
        let room = failures
            .last()
            .map_or(0, |&(requested, in_use): &(usize, usize)| in_use + requested + requested / 100 + 255 - start);
        dev.set_memory_limit(start + room);
        let outcome = stream.scope(|| y.assign_slice(s![1..], shifted));
        dev.set_memory_limit(usize::MAX);
        match outcome {
            Ok(()) => break,
            Err(Error::OutOfMemory { requested, in_use, .. }) => failures.push((requested, in_use)),
            Err(other) => return Err(other.into()),
        }
        equal(&y.to_vec()?, &values)?;
        same((dev.stats().bytes_in_use, failures.len() < 10), (start, true))?;
    }
    ensure(failures.len() >= 2, || format!("only {failures:?} failed"))?;
    holds(&y, [0].into_iter().chain(39_999..79_998))
}
