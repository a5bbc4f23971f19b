//! NumPy's records, as structs and tuples.

use gpuarray::Error;
use gpuarray::prelude::*;

use crate::files::{cpu, header, holds, loads, npy, refusal, says, with_header};

gpuarray_tests::trials! {
    packed_aligned_and_padded_records_load;
    a_structs_fields_are_found_by_name_and_a_tuples_by_position;
    titles_are_ignored_at_every_depth;
    nested_records_load_with_their_subarrays;
    field_names_are_latin_1_before_version_3_and_then_utf_8;
    a_field_name_may_hold_quotes_and_brackets;
    an_error_spells_the_files_field_names_as_python_would_read_them;
    a_broken_escape_in_a_name_is_refused;
    a_missing_extra_or_different_field_is_an_error_naming_both_records;
    the_deepest_records_that_save_also_load;
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Pair {
    tag: u8,
    count: u32,
}

const PAIRS: [Pair; 2] = [Pair { tag: 1, count: 2 }, Pair { tag: 3, count: 4 }];

fn packed_aligned_and_padded_records_load() {
    loads(&npy("[('tag', '|u1'), ('count', '<u4')]", "(2,)", &[1, 2, 0, 0, 0, 3, 4, 0, 0, 0]), [2], &PAIRS);
    let aligned = [1, 9, 9, 9, 2, 0, 0, 0, 3, 9, 9, 9, 4, 0, 0, 0];
    loads(&npy("[('tag', '|u1'), ('', '|V3'), ('count', '<u4')]", "(2,)", &aligned), [2], &PAIRS);
    let padded = [9, 1, 2, 0, 0, 0, 9, 9, 9, 3, 4, 0, 0, 0, 9, 9];
    loads(&npy("[('', '|V1'), ('tag', '|u1'), ('count', '<u4'), ('', '|V2')]", "(2,)", &padded), [2], &PAIRS);
}

fn a_structs_fields_are_found_by_name_and_a_tuples_by_position() {
    let file = npy("[('count', '>u4'), ('tag', '|u1')]", "(2,)", &[0, 0, 0, 2, 1, 0, 0, 0, 4, 3]);
    loads(&file, [2], &PAIRS);
    loads(&file, [2], &[(2u32, 1u8), (4, 3)]);
    assert!(matches!(refusal::<(u8, u32), 1>(&file), Error::ElementMismatch { .. }));
}

fn titles_are_ignored_at_every_depth() {
    let pair = "[(('The tag', 'tag'), '|u1'), ((7, 'count'), '<u4')]";
    loads(&npy(pair, "()", &[1, 2, 0, 0, 0]), [], &PAIRS[..1]);
    for title in ["None", "-1.5e+30", "2j", r"b'\xff'", "True", "99999999999999999999L"] {
        loads(&npy(&format!("[(({title}, 'pair'), {pair})]"), "()", &[1, 2, 0, 0, 0]), [], &[(PAIRS[0],)]);
    }
}

fn nested_records_load_with_their_subarrays() {
    let descr = "[('grid', '>i2', (2, 2)), ('pairs', [('count', '<u4'), ('tag', '|u1')], (2,)), ('on', '|b1')]";
    let data = [0, 1, 0, 2, 0, 3, 1, 0, 2, 0, 0, 0, 1, 4, 0, 0, 0, 3, 77];
    loads(&npy(descr, "(1,)", &data), [1], &[([[1i16, 2], [3, 256]], PAIRS, true)]);
    assert!(matches!(
        refusal::<([i16; 4], [Pair; 2], bool), 1>(&npy(descr, "(1,)", &data)),
        Error::ElementMismatch { .. }
    ));
}

fn field_names_are_latin_1_before_version_3_and_then_utf_8() {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    struct Accented {
        größe: u8,
    }
    let text = header("[('größe', '|u1')]", "False", "()");
    let latin1: Vec<u8> = text.chars().map(|letter| letter as u8).collect();
    let escaped = npy(r"[('gr\xf6\u00dfe', '|u1')]", "()", &[7]);
    for file in [with_header(1, &latin1, &[7]), with_header(2, &latin1, &[7]), with_header(3, &text, &[7]), escaped] {
        loads(&file, [], &[Accented { größe: 7 }]);
    }
    says(&refusal::<Accented, 0>(&with_header(3, &latin1, &[7])), &["UTF-8"]);
}

fn a_field_name_may_hold_quotes_and_brackets() {
    let descr = r#"[("it's (a", '|u1'), ('2L u\'] \\', '|u1')]"#;
    loads(&npy(descr, "()", &[1, 2]), [], &[(1u8, 2u8)]);
}

fn an_error_spells_the_files_field_names_as_python_would_read_them() {
    let descr = r#"[("it's", '|u1'), ('a\\b\"', '|u1', (2, 1)), ('\t\x41\u00e9\U00020000', '|u1', (3,))]"#;
    let spelt = r#"[('it\'s', '|u1'), ('a\\b"', '|u1', (2, 1)), ('\x09Aé𠀀', '|u1', (3,))]"#;
    says(&refusal::<Pair, 0>(&npy(descr, "()", &[0; 6])), &[spelt]);
}

fn a_broken_escape_in_a_name_is_refused() {
    for name in [r"\x4", r"\xzz", r"\ud800", r"\Uffffffff", r"\q", "\\"] {
        says(&refusal::<(u8,), 0>(&npy(&format!("[('{name}', '|u1')]"), "()", &[0])), &["header"]);
    }
}

fn a_missing_extra_or_different_field_is_an_error_naming_both_records() {
    for descr in [
        "[('tag', '|u1')]",
        "[('tag', '|u1'), ('total', '<u4')]",
        "[('tag', '|u1'), ('count', '<i4')]",
        "[('tag', '|u1'), ('count', '<u4'), ('more', '|u1')]",
        "[('tag', '|u1'), ('tag', '|u1')]",
    ] {
        let error = refusal::<Pair, 0>(&npy(descr, "()", &[0; 8]));
        assert!(matches!(error, Error::ElementMismatch { .. }));
        says(&error, &[descr.trim_end_matches(']'), "Pair { tag: u8 at 0, count: u32 at 4 }"]);
    }
}

fn the_deepest_records_that_save_also_load() {
    let (folder, dev) = (tempfile::tempdir().unwrap(), cpu());
    let (path, eight) = (folder.path().join("a.npy"), (((((((([1u8, 2],),),),),),),),));
    GpuArray::from_slice(&dev, [], &[eight]).unwrap().save_npy(&path).unwrap();
    let error = GpuArray::from_slice(&dev, [], &[(eight,)]).unwrap().save_npy(&path).unwrap_err();
    says(&error, &["nested", "limit"]);
    holds(GpuArray::load_npy(&dev, &path), [], &[eight]);
}
