//! An export checks the status of every call to OpenCL, frees all that it makes, and builds its kernels once.

use crate::algorithms::scan;
use crate::compiled::Folder;

gpuarray_tests::trials! {
    each_call_that_fails_is_reported_and_nothing_leaks;
}

const WATCHED: &str = include_str!("watched.c");

fn each_call_that_fails_is_reported_and_nothing_leaks() {
    let export = scan::export().unwrap();
    let words = export.source.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for call in words.filter(|word| word.strip_prefix("cl").is_some_and(|rest| rest.starts_with(char::is_uppercase))) {
        assert!(WATCHED.contains(&format!("#define {call}(")), "{call} is not watched");
    }
    let folder = Folder::of(&[&export]);
    assert_eq!(folder.run_main(WATCHED, &[]), "1 build and 4 kernels for 2 runs\n");
}
