//! Versions, byte orders, memory orders and shapes.

use gpuarray::prelude::*;

use crate::files::{cpu, header, holds, load_on, loads, npy, with_header};

gpuarray_tests::trials! {
    versions_one_to_three_load;
    every_number_loads_in_both_byte_orders;
    a_type_with_no_stated_byte_order_has_this_machines;
    any_byte_but_zero_is_true;
    headers_of_python_2_and_of_other_writers_load;
    rank_0_rank_8_and_empty_arrays_load_in_both_memory_orders;
    bytes_after_the_data_are_ignored;
    fortran_order_loads_at_every_rank_and_around_axes_of_length_1;
    fortran_files_larger_than_one_relay_load_whichever_axis_is_cut;
    the_items_of_an_array_element_are_the_last_axes;
    fortran_order_combines_with_swapped_bytes_and_records;
    #[cfg(unix)]
    a_pipe_loads_and_one_that_ends_early_is_an_error;
    opencl_loads_fortran_order_and_reads_back_what_it_saved;
}

/// A Fortran file in which each element is `value` of its row-major position.
fn fortran<const K: usize>(descr: &str, shape: &[usize], value: impl Fn(usize) -> [u8; K]) -> Vec<u8> {
    let mut positions = vec![0];
    for axis in 0..shape.len() {
        let (stride, before): (usize, _) = (shape[axis + 1..].iter().product(), std::mem::take(&mut positions));
        (0..shape[axis]).for_each(|index| positions.extend(before.iter().map(|position| position + index * stride)));
    }
    let data: Vec<[u8; K]> = positions.into_iter().map(value).collect();
    let lengths: String = shape.iter().map(|len| format!("{len}, ")).collect();
    with_header(1, header(descr, "True", &format!("({lengths})")), data.as_flattened())
}

#[track_caller]
fn counts_up_from_fortran<const N: usize>(dev: &Device, shape: [usize; N]) {
    let file = fortran("'<u8'", &shape, usize::to_le_bytes);
    holds(load_on(dev, &file), shape, &(0..shape.iter().product()).collect::<Vec<usize>>());
}

fn versions_one_to_three_load() {
    for version in 1..=3 {
        loads(&with_header(version, header("'<i2'", "False", "(2,)"), &[1, 0, 0, 1]), [2], &[1i16, 256]);
    }
}

fn every_number_loads_in_both_byte_orders() {
    macro_rules! check {
        ($($code:literal: $value:expr),+) => {$(
            let (little, big) = ($value.to_le_bytes().repeat(2), $value.to_be_bytes().repeat(2));
            loads(&npy(concat!("'<", $code, "'"), "(2,)", &little), [2], &[$value; 2]);
            loads(&npy(concat!("'>", $code, "'"), "(2,)", &big), [2], &[$value; 2]);
        )+};
    }
    check!("i1": -2i8, "i2": -300i16, "i4": -70_000i32, "i8": -5_000_000_000i64, "i8": -7isize);
    check!("u1": 200u8, "u2": 300u16, "u4": 70_000u32, "u8": 5_000_000_000u64, "u8": 7usize);
    check!("f2": f16::from_f32(0.1), "f4": 0.1f32, "f8": 0.1f64);
    let parts = [1.5f32, -2.0];
    loads(&npy("'<c8'", "()", parts.map(f32::to_le_bytes).as_flattened()), [], &[Complex::new(1.5f32, -2.0)]);
    loads(&npy("'>c8'", "()", parts.map(f32::to_be_bytes).as_flattened()), [], &[Complex::new(1.5f32, -2.0)]);
    loads(&npy("'<V2'", "()", &[0xc0, 0x3f]), [], &[bf16::from_f32(1.5)]);
}

fn a_type_with_no_stated_byte_order_has_this_machines() {
    for descr in ["'=i2'", "'|i2'", "'i2'"] {
        loads(&npy(descr, "(1,)", &[1, 2]), [1], &[513i16]);
    }
    loads(&npy("'u1'", "(1,)", &[7]), [1], &[7u8]);
}

fn any_byte_but_zero_is_true() {
    let flags = load_on::<bool, 1>(&cpu(), &npy("'|b1'", "(4,)", &[0, 1, 2, 255])).unwrap();
    assert_eq!(flags.cast::<u8>().to_vec().unwrap(), [0, 1, 1, 1]);
}

fn headers_of_python_2_and_of_other_writers_load() {
    for text in [
        "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }",
        "{u'descr': u'|u1', u'fortran_order': False, u'shape': (1, 2)}",
        "{\"shape\":(1,2,),\"fortran_order\":False,\"descr\":\"<u1\"}",
        " { 'descr' : '|u1' ,\n\t'fortran_order' : False ,\r\n 'shape' : [ 1 , 2 ] } \0\0",
    ] {
        loads(&with_header(1, text, &[5, 6]), [1, 2], &[5u8, 6]);
    }
}

fn rank_0_rank_8_and_empty_arrays_load_in_both_memory_orders() {
    for order in ["False", "True"] {
        let file = |shape, data| with_header(1, header("'|u1'", order, shape), data);
        loads(&file("()", &[9]), [], &[9u8]);
        loads(&file("(0,)", &[]), [0], &[0u8; 0]);
        loads(&file("(2, 0, 3)", &[]), [2, 0, 3], &[0u8; 0]);
        loads(&file("(0, 1099511627776)", &[]), [0, 1 << 40], &[0u8; 0]);
        loads(&file("(1, 1, 1, 2, 1, 1, 1, 1)", &[3, 4]), [1, 1, 1, 2, 1, 1, 1, 1], &[3u8, 4]);
    }
}

fn bytes_after_the_data_are_ignored() {
    loads(&npy("'|u1'", "(2,)", &[1, 2, 3, 4, 5]), [2], &[1u8, 2]);
}

fn fortran_order_loads_at_every_rank_and_around_axes_of_length_1() {
    let dev = cpu();
    counts_up_from_fortran(&dev, [5]);
    counts_up_from_fortran(&dev, [33, 65]);
    counts_up_from_fortran(&dev, [1, 7]);
    counts_up_from_fortran(&dev, [1, 3, 1, 4, 5, 1]);
    counts_up_from_fortran(&dev, [2, 3, 2, 2, 3, 2, 2, 3]);
}

fn fortran_files_larger_than_one_relay_load_whichever_axis_is_cut() {
    // 2^21 of these elements are relayed at a time.
    let dev = cpu();
    counts_up_from_fortran(&dev, [1501, 1499]);
    counts_up_from_fortran(&dev, [(1 << 21) + 5, 2]);
    counts_up_from_fortran(&dev, [1031, 1, 2053, 2]);
    counts_up_from_fortran(&dev, [3, 700_001]);
}

fn the_items_of_an_array_element_are_the_last_axes() {
    loads(&npy("'|u1'", "(2, 3)", &[1, 2, 3, 4, 5, 6]), [2], &[[1u8, 2, 3], [4, 5, 6]]);
    loads(&npy("'|u1'", "(3, 2)", &[1, 2, 3, 4, 5, 6]), [], &[[[1u8, 2], [3, 4], [5, 6]]]);
    for shape in [[4, 5], [1, 1], [1201, 1200]] {
        let file = fortran("'<f4'", &[shape[0], shape[1], 3], |k| (k as f32).to_le_bytes());
        let triples = (0..shape[0] * shape[1]).map(|k| [3 * k, 3 * k + 1, 3 * k + 2].map(|item| item as f32));
        loads(&file, shape, &triples.collect::<Vec<_>>());
    }
}

fn fortran_order_combines_with_swapped_bytes_and_records() {
    let file = fortran("[('a', '|b1'), ('b', '>u2')]", &[2, 3], |k| [k as u8, 1, k as u8]);
    loads(&file, [2, 3], &[0, 1, 2, 3, 4, 5].map(|k: u16| (k != 0, 256 + k)));
}

#[cfg(unix)]
fn a_pipe_loads_and_one_that_ends_early_is_an_error() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let load = |data| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(&npy("'|u1'", "(3,)", data)).unwrap();
        drop(writer);
        GpuArray::<u8, 1>::load_npy(&cpu(), format!("/dev/fd/{}", reader.as_raw_fd()))
    };
    holds(load(&[1, 2, 3]), [3], &[1, 2, 3]);
    crate::files::says(&load(&[1, 2]).unwrap_err(), &["cut short"]);
}

fn opencl_loads_fortran_order_and_reads_back_what_it_saved() {
    let dev = gpuarray_tests::optional::device("opencl");
    counts_up_from_fortran(&dev, [1031, 2053, 2]);
    let (folder, values) = (tempfile::tempdir().unwrap(), [(1u8, 0.5f32, 2u16), (3, -1.5, 4)]);
    GpuArray::from_slice(&dev, [2], &values).unwrap().save_npy(folder.path().join("a.npy")).unwrap();
    holds(GpuArray::load_npy(&dev, folder.path().join("a.npy")), [2], &values);
}
