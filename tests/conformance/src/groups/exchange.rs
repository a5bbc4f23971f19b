//! Arrays come from and go to NumPy's files and `ndarray`, a piece at a time.

use std::fs;

use gpuarray::NpzWriter;
use ndarray::{Array2, s as nd};

use super::prelude::*;

cases! {
    a_file_and_an_archive_hold_what_was_saved;
    a_column_major_file_is_transposed_on_the_device;
    any_ndarray_view_comes_in_and_goes_out;
}

fn on_disk<T>(outcome: std::io::Result<T>) -> Check<T> {
    outcome.map_err(|error| Stop::Fail(format!("cannot use a temporary folder: {error}")))
}

fn a_file_and_an_archive_hold_what_was_saved(dev: &Device) -> Check {
    let (folder, data) = (on_disk(tempfile::tempdir())?, comparable::<(u8, u64, bool)>(2, 750_000));
    let (x, [file, archive]) = (vector(dev, &data)?, ["x.npy", "x.npz"].map(|name| folder.path().join(name)));
    x.save_npy(&file)?;
    equal(&GpuArray::<_, 1>::load_npy(dev, &file)?.to_vec()?, &data)?;
    let mut writer = NpzWriter::create_compressed(&archive)?;
    writer.add("part", &x.slice(s![5..11]).reshape([2, 3]))?;
    writer.finish()?;
    holds(&*GpuArray::<_, 2>::load_npz(dev, &archive, "part")?, data[5..11].to_vec())
}

fn a_column_major_file_is_transposed_on_the_device(dev: &Device) -> Check {
    // More than is read at once, which ends inside a column.
    let (folder, [rows, columns]) = (on_disk(tempfile::tempdir())?, [2_100_001, 2]);
    let header = format!("{{'descr': '>u8', 'fortran_order': True, 'shape': ({rows}, {columns}), }}\n");
    let mut bytes = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
    (0..rows * columns).for_each(|k: u64| bytes.extend_from_slice(&(k % rows * columns + k / rows).to_be_bytes()));
    let path = folder.path().join("columns.npy");
    on_disk(fs::write(&path, bytes))?;
    equal(&GpuArray::<u64, 2>::load_npy(dev, &path)?.to_vec()?, &(0..rows * columns).collect::<Vec<_>>())
}

fn any_ndarray_view_comes_in_and_goes_out(dev: &Device) -> Check {
    let host =
        Array2::from_shape_vec([701, 600], comparable::<(u8, u64, bool)>(3, 701 * 600)).expect("it has that many");
    for view in [host.view(), host.t(), host.slice(nd![..;-1, 1..;7])] {
        let found = GpuArray::from_ndarray(dev, view)?.to_ndarray()?;
        ensure(found == view, || format!("the view with strides {:?} came back changed", view.strides()))?;
    }
    Ok(())
}
