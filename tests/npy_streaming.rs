//! Counts the host's memory while large arrays stream. The count is the whole program's, so there is one test.

use std::io::{Read, Seek, Write};
use std::sync::atomic::Ordering::Relaxed;

use gpuarray::prelude::*;
use gpuarray::{NpzWriter, Result};

#[path = "support/counting.rs"]
mod counting;

use counting::{LIVE, PEAK};

const SIDE: usize = 4096;
const BYTES: usize = SIDE * SIDE * 8;

/// Checks that `work` takes the memory of `arrays` arrays, which the CPU backend keeps on the host, and under
/// half of one more.
#[track_caller]
fn taking<R>(arrays: usize, work: impl FnOnce() -> Result<R>) -> R {
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let result = work().unwrap();
    let taken = PEAK.load(Relaxed) - before;
    assert!((arrays * BYTES..arrays * BYTES + BYTES / 2).contains(&taken), "{taken} bytes for an array of {BYTES}");
    result
}

#[test]
fn the_host_never_holds_a_large_array_twice() -> Result<()> {
    // Each load has a new device, with nothing in its pool.
    let (folder, cpu) = (tempfile::tempdir().unwrap(), || Device::new(gpuarray_cpu::Cpu::default()));
    let (npy, npz) = (folder.path().join("a.npy"), folder.path().join("a.npz"));
    let rows = GpuArray::<u64, 1>::arange(&cpu(), SIDE)?.reshape([SIDE, 1]).broadcast_to([SIDE, SIDE]).eval()?;
    let sample = |array: GpuArray<u64, 2>| array.slice(s![4000, 7]).get().unwrap();

    taking(0, || rows.save_npy(&npy));
    assert_eq!(sample(taking(1, || GpuArray::load_npy(&cpu(), &npy))), 4000);

    let (mut file, mut header) = (std::fs::File::options().read(true).write(true).open(&npy).unwrap(), [0; 64]);
    file.read_exact(&mut header).unwrap();
    let order = header.windows(5).position(|word| word == b"False").unwrap();
    file.rewind().and_then(|()| file.write_all(&[&header[..order], b"True "].concat())).unwrap();
    assert_eq!(sample(taking(1, || GpuArray::load_npy(&cpu(), &npy))), 7);

    for create in [NpzWriter::create, NpzWriter::create_compressed] {
        let mut archive = create(&npz)?;
        taking(0, || archive.add("rows", &rows).and_then(|()| archive.finish()));
        assert_eq!(sample(taking(1, || GpuArray::load_npz(&cpu(), &npz, "rows"))), 4000);
    }
    Ok(())
}
