//! The test files of NumPy, xtensor, npyz and ndarray-npy, under `GPUARRAY_TEST_DATA`. The values are NumPy's.

use gpuarray::prelude::*;
use gpuarray_tests::optional::data;

use crate::files::{cpu, holds, says};

gpuarray_tests::trials! {
    files_of_ndarray_npy_load_in_both_byte_and_memory_orders;
    files_of_npyz_load_unless_they_hold_text;
    files_of_numpy_load_from_both_pythons;
    files_of_xtensor_load_in_both_memory_orders;
}

fn bools(digits: &str) -> Vec<bool> {
    digits.chars().map(|digit| digit == '1').collect()
}

fn files_of_ndarray_npy_load_in_both_byte_and_memory_orders() {
    let (folder, dev) = (data("npy/ndarray-npy"), cpu());
    holds(GpuArray::load_npy(&dev, folder.join("array.npy")), [2, 3], &[0i32, 1, 2, 3, 4, 5]);
    let reals: Vec<f64> = (0..24).map(f64::from).collect();
    let complex: Vec<_> = reals.iter().map(|&x| Complex::new(x, -x)).collect();
    for kind in ["big_endian_fortran", "big_endian_standard", "little_endian_fortran", "little_endian_standard"] {
        holds(GpuArray::load_npy(&dev, folder.join(format!("example_f64_{kind}.npy"))), [2, 3, 4], &reals);
        holds(GpuArray::load_npy(&dev, folder.join(format!("example_c64_{kind}.npy"))), [2, 3, 4], &complex);
    }
    let load = |name| GpuArray::<bool, 3>::load_npy(&dev, folder.join(name));
    holds(load("example_bool_standard.npy"), [2, 3, 4], &bools("101011010110101101011010"));
    holds(load("example_bool_bad_value.npy"), [2, 3, 4], &bools("101011110110101101011010"));
}

fn files_of_npyz_load_unless_they_hold_text() {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    struct Row {
        a: i32,
        b: f32,
        c: i64,
    }
    let (folder, dev) = (data("npy/npyz"), cpu());
    let rows: Vec<i64> = (1..=6).flat_map(|row| [row; 4]).collect();
    for name in ["c-order.npy", "f-order.npy"] {
        holds(GpuArray::load_npy(&dev, folder.join(name)), [2, 3, 4], &rows);
    }
    holds(GpuArray::load_npy(&dev, folder.join("plain.npy")), [4], &[1.0f64, 3.5, -6.0, 2.3]);
    let records = [Row { a: 1, b: 2.5, c: 4 }, Row { a: 2, b: 3.1, c: 5 }];
    holds(GpuArray::load_npy(&dev, folder.join("structured.npy")), [2], &records);
    for path in ["compressed.npz", "uncompressed.npz"].map(|name| folder.join(name)) {
        assert_eq!(gpuarray::npz_names(&path).unwrap(), ["ints", "floats"]);
        holds(GpuArray::load_npz(&dev, &path, "ints"), [4], &[1i64, 2, 3, 4]);
        holds(GpuArray::load_npz(&dev, &path, "floats"), [2, 1], &[1.0f64, 2.0]);
    }
    for (name, descr) in [("ok.npy", "<U8"), ("surrogate-pair.npy", "<U2"), ("surrogate.npy", "<U1")] {
        says(&GpuArray::<u32, 1>::load_npy(&dev, folder.join("unicode").join(name)).unwrap_err(), &[descr, "`u32`"]);
    }
}

fn files_of_numpy_load_from_both_pythons() {
    let folder = data("npy/numpy-npy");
    for name in ["python3.npy", "win64python2.npy"] {
        holds(GpuArray::load_npy(&cpu(), folder.join(name)), [2], &[1.0f64, 1.0]);
    }
}

fn files_of_xtensor_load_in_both_memory_orders() {
    #[rustfmt::skip]
    let doubles: [f64; 27] = [
        0.29731722517856973, 0.04380156762013887, 0.9474830830460288, 0.8502064289459269, 0.5295861769706526,
        0.059817202145132975, 0.7725325916361806, 0.4756423082040796, 0.7027400461247965, 0.8599844697935561,
        0.6116015763167233, 0.4443293883621484, 0.255067649901883, 0.9742097648401262, 0.1545584203463619,
        0.05873659214817728, 0.661917637891905, 0.014488379360392156, 0.1759189951562422, 0.13850364598742082,
        0.9405942634163791, 0.7994180851587701, 0.5124431994624011, 0.5136479575134278, 0.25721979162081987,
        0.4160885847722037, 0.06255319041636886,
    ];
    let (folder, dev) = (data("npy/xtensor"), cpu());
    for order in ["", "_fortran"] {
        let path = |name: &str| folder.join(format!("{name}{order}.le.npy"));
        holds(GpuArray::load_npy(&dev, path("bool")), [3, 3, 3], &bools("001110101110010010001111000"));
        holds(GpuArray::load_npy(&dev, path("double")), [3, 3, 3], &doubles);
        holds(GpuArray::load_npy(&dev, path("unsignedlong")), [5], &[12u64, 14, 16, 18, 1234321]);
    }
    holds(GpuArray::load_npy(&dev, folder.join("int.le.npy")), [5], &[3i32, 4, 5, 6, 7]);
}
