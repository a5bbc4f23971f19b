//! No page of the manual is left out of the tests, or of the README.

use std::fs;
use std::path::Path;

/// The crates that run pages as doctests. The last two are outside the workspace.
const RUNNERS: [&str; 3] = ["src/lib.rs", "gpuarray-mpi/src/lib.rs", "tests/exchange/src/lib.rs"];

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

fn pages() -> Vec<String> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs")).unwrap();
    let paths = entries.map(|entry| format!("docs/{}", entry.unwrap().file_name().to_string_lossy()));
    let pages: Vec<_> = paths.filter(|path| path.ends_with(".md")).collect();
    assert!(!pages.is_empty());
    pages
}

#[test]
fn every_page_with_a_rust_sample_is_run_as_a_doctest() {
    let runners = RUNNERS.map(read).concat();
    for page in pages() {
        let text = read(&page);
        let mut samples = text.lines().filter(|line| line.starts_with("```rust")).peekable();
        assert!(samples.peek().is_none() || runners.contains(&format!("/{page}\")")), "no crate includes {page}");
        assert!(samples.all(|fence| !fence.contains("ignore")), "{page} has a sample that is not even compiled");
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = read("README.md");
    for page in pages() {
        assert!(readme.contains(&format!("]({page})")), "the README has no link to {page}");
    }
}

#[test]
fn the_first_example_is_the_readmes_program() {
    let example = read("examples/first.rs");
    let program = &example[example.find("use ").unwrap()..];
    assert!(read("README.md").contains(&format!("```rust\n{program}```")));
}
