//! Files that do not load. `refusal` checks that each fails before anything is allocated on the device.

use std::io::ErrorKind;

use gpuarray::Error;
use gpuarray::prelude::*;

use crate::files::{cpu, header, kind, load_on, npy, refusal, says, with_header};

gpuarray_tests::trials! {
    another_type_is_an_error_naming_both;
    another_rank_is_an_error_naming_both;
    pickles_are_refused;
    a_file_cut_at_any_byte_is_refused;
    huge_shapes_and_elements_are_refused;
    a_shape_that_is_not_lengths_is_refused;
    other_formats_and_versions_are_named;
    a_header_that_is_not_the_three_entries_is_refused;
    a_header_of_any_depth_is_refused_without_exhausting_the_stack;
    a_mistake_deep_in_a_long_header_is_refused;
    a_header_with_any_byte_changed_loads_the_same_data_or_is_refused;
    a_path_that_is_no_file_is_an_error_with_the_systems_reason;
}

#[track_caller]
fn is_invalid(bytes: &[u8], reason: &str) {
    let error = refusal::<u8, 1>(bytes);
    assert_eq!(kind(&error), Some(ErrorKind::InvalidData), "{error}");
    says(&error, &[reason]);
}

fn another_type_is_an_error_naming_both() {
    for (descr, found) in [
        ("'<f8'", "`f64`"),
        ("'>i4'", "`i32`"),
        ("'|b1'", "`bool`"),
        ("'<c8'", "`Complex<f32>`"),
        ("'<f16'", "<f16"),
        ("'|S4'", "|S4"),
        ("'<M8[ns]'", "<M8[ns]"),
        ("[('x', '<f4')]", "('x', '<f4')"),
    ] {
        let error = refusal::<f32, 1>(&npy(descr, "(1,)", &[0; 16]));
        assert!(matches!(error, Error::ElementMismatch { .. }), "{error}");
        says(&error, &[found, "not `f32`"]);
    }
    says(&refusal::<Complex<f64>, 0>(&npy("'<c8'", "()", &[0; 16])), &["`Complex<f32>`", "not `Complex<f64>`"]);
    says(&refusal::<bf16, 0>(&npy("'<f2'", "()", &[0; 2])), &["`f16`", "not `bf16`"]);
}

fn another_rank_is_an_error_naming_both() {
    let file = npy("'|u1'", "(2, 3)", &[0; 6]);
    for (error, wanted) in [
        (refusal::<u8, 1>(&file), "`u8` of rank 1"),
        (refusal::<u8, 3>(&file), "`u8` of rank 3"),
        (refusal::<[u8; 2], 1>(&file), "`[u8; 2]` of rank 1"),
        (refusal::<[u8; 3], 2>(&file), "`[u8; 3]` of rank 2"),
    ] {
        assert!(matches!(error, Error::Shape { .. }), "{error}");
        says(&error, &["rank 2 with shape [2, 3]", wanted]);
    }
    says(&refusal::<u8, 8>(&npy("'|u1'", "(1, 1, 1, 1, 1, 1, 1, 1, 1)", &[0])), &["rank 9", "rank 8"]);
}

fn pickles_are_refused() {
    is_invalid(b"\x80\x04\x95\x09\0\0\0\0\0\0\0]\x94(K\x01K\x02e.", "pickle");
    is_invalid(b"\x80\x04K\x01.", "pickle");
    for descr in ["'|O'", "'|O8'", "[('a', '|u1'), ('b', '|O', (2,))]"] {
        is_invalid(&npy(descr, "(1,)", b"\x80\x04K\x01."), "pickle");
    }
}

fn a_file_cut_at_any_byte_is_refused() {
    for version in 1..=3 {
        let file = with_header(version, header("'|u1'", "False", "(4,)"), &[1, 2, 3, 4]);
        (0..file.len()).for_each(|len| is_invalid(&file[..len], "short"));
    }
    is_invalid(&npy("'|u1'", "(4,)", &[1, 2, 3]), "takes 4 bytes, and only 3");
}

fn huge_shapes_and_elements_are_refused() {
    is_invalid(&npy("'|u1'", "(1099511627776,)", &[0; 8]), "cut short");
    says(&refusal::<f64, 1>(&npy("'<f8'", "(4611686018427387904,)", &[0; 8])), &["cut short"]);
    for shape in ["(4611686018427387905, 4)", "(4294967296, 4294967296)", "(0, 18446744073709551615)"] {
        says(&refusal::<u8, 2>(&npy("'|u1'", shape, &[0; 8])), &["too large"]);
    }
    says(&refusal::<(u8,), 1>(&npy("[('a', '|u1'), ('', '|V99999999999')]", "(0,)", &[])), &["limit"]);
    says(&refusal::<([u8; 2],), 1>(&npy("[('a', '|u1', (4294967296, 4294967296))]", "(0,)", &[])), &["4294967296"]);
}

fn a_shape_that_is_not_lengths_is_refused() {
    for shape in ["(-1,)", "(18446744073709551616,)", "(1.0,)", "('1',)", "((1,),)", "None", "1", "(1 2,)", "(,)"] {
        is_invalid(&npy("'|u1'", shape, &[0; 16]), "header");
    }
}

fn other_formats_and_versions_are_named() {
    is_invalid(b"1.0, 2.0, 3.0\n", "not an .npy file");
    is_invalid(b"PK\x03\x04\x14\0\0\0\0\0", "load_npz");
    is_invalid(&with_header(4, header("'|u1'", "False", "(0,)"), &[]), "version 4.0");
    is_invalid(b"\x93NUMPY\x02\0\xff\xff\xff\xff{", "4294967295 bytes");
}

fn a_header_that_is_not_the_three_entries_is_refused() {
    for text in ["", "[]", "{}", "{1: 2}", "{'descr': '|u1', 'shape': (1,)}", "{'descr': '|u1", "}", "open('a')"] {
        is_invalid(&with_header(1, text, &[0]), "header");
    }
    is_invalid(&with_header(1, header("'|u1'", "0", "(1,)"), &[0]), "header");
    is_invalid(&with_header(1, header("'|u1'", "False", "(1,)") + "x", &[0]), "header");
    for descr in
        ["''", "'<'", "'<x4'", "'<i3'", "'<é'", "7", "[7]", "[('a',)]", "[(1, '|u1')]", "[('a', '|u1', (-1,))]"]
    {
        is_invalid(&npy(descr, "(1,)", &[0; 8]), "header");
    }
}

fn a_header_of_any_depth_is_refused_without_exhausting_the_stack() {
    let deep = "[".repeat(30_000);
    is_invalid(&npy(&deep, "(1,)", &[0]), "limit");
    is_invalid(&npy(&format!(r"['\N{{'}}', {deep}"), "(1,)", &[0]), "header");
    is_invalid(&npy(&format!("[('a', '|u1', ({}))]", "1,".repeat(30_000)), "(1,)", &[0]), "limit");
}

fn a_mistake_deep_in_a_long_header_is_refused() {
    // A parser that backtracks reads the items once for each combination of the brackets around them.
    for open in ["[", "(", "{"] {
        is_invalid(&npy(&format!("{}{}?", open.repeat(17), "1,".repeat(30_000)), "(1,)", &[0]), "header");
    }
}

fn a_header_with_any_byte_changed_loads_the_same_data_or_is_refused() {
    let file = npy("[('a', '|u1', (2,))]", "(2,)", &[1, 2, 3, 4]);
    // With a lower length in byte 8 it is a sound file whose data start earlier, in NumPy too.
    for (at, byte) in (0..8).chain(9..file.len() - 4).flat_map(|at| b"\0 '\\()[{,:-19Lu\xff".map(|byte| (at, byte))) {
        let (mut changed, dev) = (file.clone(), cpu());
        changed[at] = byte;
        match load_on::<([u8; 2],), 1>(&dev, &changed) {
            Ok(array) => assert!([([1, 2],), ([3, 4],)].starts_with(&array.to_vec().unwrap()), "{byte} at {at}"),
            Err(error) => assert_eq!(dev.stats().peak_bytes, 0, "{error}"),
        }
    }
}

fn a_path_that_is_no_file_is_an_error_with_the_systems_reason() {
    let folder = tempfile::tempdir().unwrap();
    let error = GpuArray::<u8, 1>::load_npy(&cpu(), folder.path().join("absent.npy")).unwrap_err();
    assert_eq!(kind(&error), Some(ErrorKind::NotFound));
    says(&error, &["absent.npy"]);
    assert!(kind(&GpuArray::<u8, 1>::load_npy(&cpu(), folder.path()).unwrap_err()).is_some());
}
