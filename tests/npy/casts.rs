//! Asking what a file holds, and loading it as another type.

use std::fs;
use std::io::ErrorKind;

use gpuarray::prelude::*;
use gpuarray::{NpzReader, NpzWriter, Result};

use crate::files::{cpu, header, holds, kind, npy, says, with_header};

gpuarray_tests::trials! {
    a_header_gives_the_type_and_the_shape;
    any_real_type_is_cast_as_rust_would;
    a_cast_crosses_many_pieces;
    an_open_archive_gives_each_of_its_arrays;
}

fn cast<T: Number, const N: usize>(bytes: &[u8]) -> Result<GpuArray<T, N>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    GpuArray::load_npy_cast(&cpu(), &file)
}

fn a_header_gives_the_type_and_the_shape() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let types = [
        ("'>f4'", "f32"),
        ("'|b1'", "bool"),
        ("'<c16'", "Complex<f64>"),
        ("'<U3'", "'<U3'"),
        ("[('a', '<i2')]", "[('a', '<i2')]"),
    ];
    for (descr, element) in types {
        fs::write(&file, npy(descr, "(70000000, 2)", &[])).unwrap();
        let found = gpuarray::npy_header(&file)?;
        assert_eq!((&found.element[..], &found.shape[..]), (element, &[70_000_000, 2][..]));
    }
    fs::write(&file, "1,2\n3,4\n5,6\n").unwrap();
    says(&gpuarray::npy_header(&file).unwrap_err(), &["cannot read", "not an .npy file"]);
    Ok(())
}

fn any_real_type_is_cast_as_rust_would() {
    let doubles = [1.9f64, -300.0, f64::NAN, 1e300].map(f64::to_be_bytes);
    holds(cast(&npy("'>f8'", "(4,)", doubles.as_flattened())), [4], &[1i8, -128, 0, 127]);
    holds(cast(&with_header(1, header("'>f8'", "True", "(2, 2)"), doubles.as_flattened())), [2, 2], &[1u8, 0, 0, 255]);
    holds(cast(&npy("'|i1'", "(2,)", &[255, 7])), [2], &[-1.0f64, 7.0]);
    holds(cast(&npy("'|i1'", "(2,)", &[255, 7])), [2], &[u64::MAX, 7]);
    holds(cast(&npy("'|b1'", "(3,)", &[0, 1, 9])), [3], &[0.0f32, 1.0, 1.0]);
    holds(cast(&npy("'<f2'", "()", &[0, 0x3e])), [], &[bf16::from_f32(1.5)]);
    says(&cast::<f32, 1>(&npy("'<c8'", "(1,)", &[0; 8])).unwrap_err(), &["Complex<f32>", "real numbers"]);
    says(&cast::<f32, 2>(&npy("'<f8'", "(1,)", &[0; 8])).unwrap_err(), &["rank 1", "rank 2"]);
    says(&cast::<u8, 1>(&npy("'<f8'", "(2,)", &[0; 8])).unwrap_err(), &["cut short"]);
}

fn a_cast_crosses_many_pieces() -> Result<()> {
    let bytes: Vec<u8> = (0..251).cycle().take(2_200_000).collect();
    let wide = cast::<f64, 1>(&npy("'|u1'", "(2200000,)", &bytes))?;
    assert!(wide.equal(from_fn!(wide.device(), [bytes.len()], |[k]| (k % 251) as f64)).all().get()?);
    Ok(())
}

fn an_open_archive_gives_each_of_its_arrays() -> Result<()> {
    let (dev, folder) = (cpu(), tempfile::tempdir().unwrap());
    let (path, x) = (folder.path().join("a.npz"), GpuArray::<i16, 1>::arange(&dev, 3)?);
    let mut writer = NpzWriter::create_compressed(&path)?;
    writer.add("x", &x).and_then(|()| writer.add("total", &x.sum())).and_then(|()| writer.finish())?;
    let archive = NpzReader::open(&path)?;
    NpzWriter::create(&path)?.finish()?;
    assert_eq!(
        (archive.names(), archive.header("total")?.element),
        (vec!["x".to_owned(), "total".to_owned()], "i64".to_owned())
    );
    holds(archive.load(&dev, "x"), [3], &[0i16, 1, 2]);
    holds(archive.load_cast(&dev, "total"), [], &[3.0f32]);
    says(&archive.load::<f32, 1>(&dev, "x").unwrap_err(), &["`x`", "a.npz", "`i16`", "`f32`"]);
    assert_eq!(kind(&archive.header("y").unwrap_err()), Some(ErrorKind::NotFound));
    Ok(())
}
