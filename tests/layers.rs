//! Each module of the core uses only those in the layers before it.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules of one layer may use each other.
const LAYERS: [&[&str]; 11] = [
    &["element", "layout", "error", "fork", "slab", "sealed"],
    &["ir"],
    &["step"],
    &["device"],
    &["trace", "math", "made_arrays"],
    &["graph"],
    &["plan"],
    &["exec"],
    &["expr", "array", "slice"],
    &["files", "sparse", "linalg", "dlpack", "kernel", "program", "random"],
    &["gradient"],
];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// A file's code, without its comments and its tests.
fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {").filter(|line| !line.trim().starts_with("//"));
    lines.collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first segment of each path that starts at the crate's root.
fn named_from_root(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| words(path).next()).collect()
}

#[test]
fn no_module_uses_a_later_layer() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../gpuarray-core/src");
    let root = code(&source.join("lib.rs"));
    let root = root.split("pub mod __macros").next().unwrap().replace("self::", "");
    // What the root re-exports belongs to the module that it comes from.
    let uses: Vec<Vec<&str>> =
        root.split("use ").skip(1).map(|rest| words(rest.split(';').next().unwrap()).collect()).collect();
    let layer_of_name = |name: &str| {
        layer_of(name).or_else(|| uses.iter().find(|words| words.contains(&name)).and_then(|words| layer_of(words[0])))
    };
    let (mut wrong, mut checked) = (Vec::new(), 0);
    for path in sources(source.clone()).iter().filter(|path| !path.ends_with("lib.rs") && !path.ends_with("tests.rs")) {
        let (relative, code) = (path.strip_prefix(&source).unwrap().to_string_lossy(), code(path));
        let own = layer_of(words(&relative).next().unwrap()).unwrap_or_else(|| panic!("{relative} is in no layer"));
        for name in named_from_root(&code) {
            checked += 1;
            if layer_of_name(name).is_some_and(|layer| layer > own) {
                wrong.push(format!("{relative} uses `{name}`"));
            }
        }
    }
    assert!(checked > 500, "only {checked} paths were found");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
