//! What `scipy.sparse.save_npz` writes.

use std::process::Command;

use gpuarray::prelude::*;
use gpuarray::{Csr, Result};
use gpuarray_tests::optional::need;
use gpuarray_tests::python::python;
use tempfile::TempDir;

use crate::files::{cpu, kind, says};

gpuarray_tests::trials! {
    every_format_gives_the_same_matrix;
    damaged_files_are_refused;
}

fn saved(script: &str) -> TempDir {
    need("scipy", python(Command::new("python3").args(["-c", "import scipy"])));
    let folder = tempfile::tempdir().unwrap();
    let script = format!("import numpy as np\nfrom scipy import sparse\nrng = np.random.default_rng(1)\n{script}");
    python(Command::new("python3").args(["-c", &script]).current_dir(&folder)).unwrap();
    folder
}

fn every_format_gives_the_same_matrix() -> Result<()> {
    let folder = saved(
        "
for name, count, index in ('some', 60, np.int32), ('wide', 60, np.int64), ('none', 0, np.int32):
    places = rng.integers(0, 6, count, index), rng.integers(0, 9, count, index)
    a = sparse.coo_array((rng.integers(-9, 9, count) / 4, places), (8, 9))
    np.save(name, a.toarray())
    forms = dict(coo=a, csr=a.tocsr(), csc=a.tocsc(), dia=a.todia(), bsr=a.tobsr((2, 3)), matrix=sparse.csr_matrix(a))
    for form, b in forms.items():
        sparse.save_npz(f'{name}_{form}', b, compressed=index == np.int32)
sparse.save_npz('pattern', sparse.eye_array(2, 3, k=1, dtype=bool))
sparse.save_npz('complex', sparse.csc_array(np.array([[0, 2j]], np.complex64)))
",
    );
    let (dev, path) = (cpu(), |name: &str| folder.path().join(name));
    for name in ["some", "wide", "none"] {
        let dense = GpuArray::<f64, 2>::load_npy(&dev, path(&format!("{name}.npy")))?;
        for form in ["coo", "csr", "csc", "dia", "bsr", "matrix"] {
            let found = Csr::<f64>::load_npz(&dev, path(&format!("{name}_{form}.npz")))?.to_dense()?;
            assert_eq!((found.shape(), found.to_vec()?), (dense.shape(), dense.to_vec()?), "{name} as {form}");
        }
    }
    assert_eq!(Csr::<f32>::load_npz(&dev, path("pattern.npz"))?.to_dense()?.to_vec()?, [0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);
    assert_eq!(Csr::<Complex<f32>>::load_npz(&dev, path("complex.npz"))?.values().to_vec()?, [Complex::new(0.0, 2.0)]);
    says(&Csr::<f32>::load_npz(&dev, path("some_csr.npz")).unwrap_err(), &["`f64`", "`f32`"]);
    Ok(())
}

fn damaged_files_are_refused() {
    let folder = saved(
        "
good = dict(format=b'csr', shape=[2, 3], indptr=[0, 1, 2], indices=[0, 2], data=[1., 2.])
changes = dict(
    falling=dict(indptr=[0, 3, 2]), outside=dict(indices=[0, 3]), fractions=dict(indices=[0., 2.]),
    unknown=dict(format='lil'), vector=dict(shape=[3]), negative=dict(shape=[-2, 3]), huge=dict(shape=[2**31, 3]),
    blocks=dict(format=b'bsr', data=np.ones((2, 1, 2))), lacking=dict(format=b'coo'),
)
for name, change in changes.items():
    np.savez(name, **good | change)
np.savez('dense', x=[1.])
open('cut.npz', 'wb').write(open('outside.npz', 'rb').read()[:-30])
",
    );
    let reasons = [
        ("falling", "fall from 3 to 2 in row 1"),
        ("outside", "entry 1 is in column 3"),
        ("fractions", "not integers"),
        ("unknown", "its format is \"lil\""),
        ("vector", "[3] is not that of a matrix"),
        ("negative", "[-2, 3] is not that of a matrix"),
        ("huge", "there are 3 offsets"),
        ("blocks", "do not tile"),
        ("lacking", "`row`"),
        ("dense", "no `format`"),
        ("cut", "not a whole .npz"),
    ];
    for (name, reason) in reasons {
        let error = Csr::<f64>::load_npz(&cpu(), folder.path().join(format!("{name}.npz"))).unwrap_err();
        says(&error, &[&format!("{name}.npz"), reason]);
        assert!(kind(&error).is_some(), "{error:?}");
    }
}
