//! `.npz` archives.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use gpuarray::prelude::*;
use gpuarray::{Error, NpzWriter, Result, npz_names};
use tempfile::TempDir;

use crate::files::{cpu, faulting, holds, kind, names_in, npy, says};

gpuarray_tests::trials! {
    arrays_come_back_by_name_stored_or_compressed;
    an_archive_may_be_empty;
    names_with_odd_characters_come_back_as_they_were;
    a_bad_name_or_expression_leaves_the_writer_usable;
    a_dropped_writer_leaves_the_old_file_and_no_other;
    a_missing_name_lists_the_arrays_and_the_last_of_a_name_counts;
    a_member_with_no_suffix_is_an_array_if_it_starts_as_one;
    an_archive_that_is_rewritten_in_place_is_read_afresh;
    a_wrong_checksum_is_an_error;
    an_archive_damaged_at_any_byte_gives_the_same_array_or_an_error;
    a_size_that_the_archive_cannot_hold_is_refused_before_allocating;
    what_numpy_does_not_write_is_refused_by_name;
}

const CREATORS: [fn(&Path) -> Result<NpzWriter>; 2] =
    [|path| NpzWriter::create(path), |path| NpzWriter::create_compressed(path)];

fn place() -> (TempDir, PathBuf, Device) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.npz");
    (folder, path, cpu())
}

fn crc32(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}

/// A zip archive of files that are not compressed.
fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    let word = |value: usize| (value as u32).to_le_bytes();
    for (name, data) in files {
        let sizes = [crc32(data) as usize, data.len(), data.len(), name.len()].map(word);
        let (shared, name) = ([&[20, 0, 0, 0, 0, 0, 0, 0, 33, 0], sizes.as_flattened()].concat(), name.as_bytes());
        directory.extend([b"PK\x01\x02\x14\0", &shared[..], &[0; 10], &word(body.len()), name].concat());
        body.extend([b"PK\x03\x04", &shared[..], name, data].concat());
    }
    let end = [0, files.len() * 0x1_0001, directory.len(), body.len()].map(word);
    [&body, &directory, &b"PK\x05\x06"[..], end.as_flattened(), &[0, 0]].concat()
}

/// Overwrites bytes of the last entry in an archive's directory.
fn patch(path: &Path, offset: usize, new: &[u8]) {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(4).rposition(|four| four == b"PK\x01\x02").unwrap() + offset;
    bytes[at..at + new.len()].copy_from_slice(new);
    fs::write(path, bytes).unwrap();
}

fn arrays_come_back_by_name_stored_or_compressed() -> Result<()> {
    let ((_folder, path, dev), mut sizes) = (place(), Vec::new());
    for create in CREATORS {
        let (mut archive, x) = (create(&path)?, GpuArray::<i32, 1>::arange(&dev, 6)?);
        archive.add("zeros", &*GpuArray::<f32, 2>::zeros(&dev, [100, 100])?)?;
        archive.add("turned", &x.reshape([2, 3]).t())?;
        archive.add("sum", &x.sum())?;
        archive.add("empty", &x.slice(s![..0]))?;
        archive.finish()?;
        assert_eq!(npz_names(&path)?, ["zeros", "turned", "sum", "empty"]);
        holds(GpuArray::load_npz(&dev, &path, "zeros"), [100, 100], &[0f32; 10_000]);
        holds(GpuArray::load_npz(&dev, &path, "turned"), [3, 2], &[0i32, 3, 1, 4, 2, 5]);
        holds(GpuArray::load_npz(&dev, &path, "sum.npy"), [], &[15i64]);
        holds(GpuArray::load_npz(&dev, &path, "empty"), [0], &[0i32; 0]);
        sizes.push(fs::metadata(&path).unwrap().len());
    }
    assert!(sizes[0] > 40_000 && sizes[1] < 2_000, "{sizes:?}");
    Ok(())
}

fn an_archive_may_be_empty() -> Result<()> {
    let (_folder, path, _) = place();
    NpzWriter::create(&path)?.finish()?;
    assert_eq!(npz_names(&path)?, [""; 0]);
    Ok(())
}

fn names_with_odd_characters_come_back_as_they_were() -> Result<()> {
    let (_folder, path, dev) = place();
    let names =
        ["", "a", "a.npy", "A", "layer/0/weight", "größe 配列", "it's \"b\"\n*?", "a..b", ".", &"n".repeat(1020)];
    let mut archive = NpzWriter::create(&path)?;
    for (k, name) in names.iter().enumerate() {
        archive.add(name, &*GpuArray::from_slice(&dev, [], &[k])?)?;
    }
    archive.finish()?;
    assert_eq!(npz_names(&path)?, names);
    names.iter().enumerate().for_each(|(k, name)| holds(GpuArray::load_npz(&dev, &path, name), [], &[k]));
    Ok(())
}

fn a_bad_name_or_expression_leaves_the_writer_usable() -> Result<()> {
    let (_folder, path, dev) = place();
    let (mut archive, x) = (NpzWriter::create(&path)?, GpuArray::from_slice(&dev, [1], &[5i32])?);
    archive.add("x", &x)?;
    says(&archive.add("x", &(&x + 1)).unwrap_err(), &["`x`", "a.npz", "already"]);
    for name in ["../x", "/x", "a//b", "a\\b", "é:x", "a\0b", &"n".repeat(1021)] {
        assert_eq!(kind(&archive.add(name, &x).unwrap_err()), Some(ErrorKind::InvalidInput), "{name}");
    }
    assert!(matches!(archive.add("y", &faulting(&dev)), Err(Error::Fault { .. })));
    archive.add("dense/y:0", &(&x * 2))?;
    archive.finish()?;
    assert_eq!(npz_names(&path)?, ["x", "dense/y:0"]);
    holds(GpuArray::load_npz(&dev, &path, "x"), [1], &[5i32]);
    holds(GpuArray::load_npz(&dev, &path, "dense/y:0"), [1], &[10i32]);
    Ok(())
}

fn a_dropped_writer_leaves_the_old_file_and_no_other() -> Result<()> {
    let (folder, path, dev) = place();
    fs::write(&path, "old").unwrap();
    for create in CREATORS {
        let mut archive = create(&path)?;
        archive.add("x", &*GpuArray::<u32, 1>::arange(&dev, 10_000)?)?;
        assert_eq!(fs::read(&path).unwrap(), b"old");
        drop(archive);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(names_in(folder.path()), ["a.npz"]);
    }
    Ok(())
}

fn a_missing_name_lists_the_arrays_and_the_last_of_a_name_counts() {
    let (_folder, path, dev) = place();
    let [one, two] = [1, 2].map(|value| npy("'|u1'", "()", &[value]));
    fs::write(&path, zip(&[("x.npy", &one), ("notes.txt", b"text"), ("w:0.npy", &one), ("x.npy", &two)])).unwrap();
    holds(GpuArray::load_npz(&dev, &path, "x"), [], &[2u8]);
    holds(GpuArray::load_npz(&dev, &path, "w:0"), [], &[1u8]);
    assert_eq!(npz_names(&path).unwrap(), ["x", "w:0", "x"]);
    let error = GpuArray::<u8, 0>::load_npz(&dev, &path, "y").unwrap_err();
    assert_eq!(kind(&error), Some(ErrorKind::NotFound));
    says(&error, &["`y`", "a.npz", "\"x\", \"w:0\""]);
    says(&GpuArray::<f32, 0>::load_npz(&dev, &path, "x").unwrap_err(), &["`x`", "a.npz", "`u8`", "`f32`"]);
}

fn a_member_with_no_suffix_is_an_array_if_it_starts_as_one() {
    let (_folder, path, dev) = place();
    let [one, two] = [1, 2].map(|value| npy("'|u1'", "()", &[value]));
    fs::write(&path, zip(&[("weights", &one), ("README", b"text"), ("empty", b""), ("bias.1", &two)])).unwrap();
    assert_eq!(npz_names(&path).unwrap(), ["weights", "bias.1"]);
    holds(GpuArray::load_npz(&dev, &path, "weights"), [], &[1u8]);
    holds(GpuArray::load_npz(&dev, &path, "bias.1"), [], &[2u8]);
}

fn an_archive_that_is_rewritten_in_place_is_read_afresh() {
    let (_folder, path, dev) = place();
    let [one, two] = [1, 2].map(|value| npy("'|u1'", "()", &[value]));
    let versions = [
        [("a.npy", &one[..]), ("b.npy", &two)],
        [("b.npy", &one), ("a.npy", &two)],
        [("c.npy", &one), ("a.npy", &one)],
    ];
    for (files, value) in versions.iter().zip([1u8, 2, 1]) {
        // Each has the same length and time of writing.
        fs::write(&path, zip(files)).unwrap();
        fs::File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        holds(GpuArray::load_npz(&dev, &path, "a"), [], &[value]);
    }
    holds(GpuArray::load_npz(&dev, &path, "c"), [], &[1u8]);
}

fn a_wrong_checksum_is_an_error() -> Result<()> {
    let (_folder, path, dev) = place();
    for (create, len) in CREATORS.into_iter().flat_map(|create| [(create, 0), (create, 10_000)]) {
        let mut archive = create(&path)?;
        archive.add("x", &*GpuArray::<u32, 1>::arange(&dev, len)?)?;
        archive.finish()?;
        patch(&path, 16, &[1, 2, 3, 4]);
        let error = GpuArray::<u32, 1>::load_npz(&dev, &path, "x").unwrap_err();
        assert_eq!(kind(&error), Some(ErrorKind::InvalidData));
        says(&error, &["`x`", "checksum"]);
    }
    Ok(())
}

fn an_archive_damaged_at_any_byte_gives_the_same_array_or_an_error() -> Result<()> {
    let (_folder, path, dev) = place();
    for create in CREATORS {
        let mut archive = create(&path)?;
        archive.add("x", &*GpuArray::from_slice(&dev, [3], &[1u8, 2, 3])?)?;
        archive.finish()?;
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            for damaged in [whole[..at].to_vec(), [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat()] {
                fs::write(&path, damaged).unwrap();
                match GpuArray::<u8, 1>::load_npz(&dev, &path, "x") {
                    Ok(array) => assert_eq!(array.to_vec()?, [1, 2, 3]),
                    Err(error) => says(&error, &["cannot load `x` from", "a.npz"]),
                }
            }
        }
    }
    Ok(())
}

fn a_size_that_the_archive_cannot_hold_is_refused_before_allocating() {
    let (_folder, path, dev) = place();
    let (file, huge) = (npy("'|u1'", "(100000000,)", &[1, 2, 3]), 200_000_000u32.to_le_bytes());
    let deflated = [&[1, file.len() as u8, 0, !file.len() as u8, 255], &file[..]].concat();
    for (method, contents) in [(0, file), (8, deflated)] {
        fs::write(&path, zip(&[("x.npy", &contents)])).unwrap();
        patch(&path, 10, &[method]);
        // The size of the file, and then also that of its compressed bytes.
        for offset in [24, 20] {
            patch(&path, offset, &huge);
            let error = GpuArray::<u8, 1>::load_npz(&dev, &path, "x").unwrap_err();
            assert_eq!((kind(&error), dev.stats().peak_bytes), (Some(ErrorKind::InvalidData), 0), "{error}");
        }
    }
}

fn what_numpy_does_not_write_is_refused_by_name() {
    let (_folder, path, dev) = place();
    let (file, error) = (npy("'|u1'", "()", &[1]), || GpuArray::<u8, 0>::load_npz(&dev, &path, "x").unwrap_err());
    assert_eq!(kind(&error()), Some(ErrorKind::NotFound));
    for (offset, value, reason) in [(8, 1, "encrypted"), (10, 12, "compressed by")] {
        fs::write(&path, zip(&[("x.npy", &file)])).unwrap();
        patch(&path, offset, &[value]);
        says(&error(), &[reason]);
    }
    fs::write(&path, file).unwrap();
    says(&error(), &["not a whole .npz archive"]);
    says(&npz_names(&path).unwrap_err(), &["a.npz", "not a whole .npz archive"]);
}
