//! The disk cache, across real processes, on each backend that has one.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use gpuarray_tests::optional::{ignore, need};
use tempfile::TempDir;

gpuarray_tests::trials! {
    eight_processes_on_a_cold_cache_leave_one_entry_that_the_next_loads in BACKENDS;
    a_truncated_entry_is_compiled_again_and_mended in BACKENDS;
    a_process_that_is_killed_at_its_first_file_harms_no_later_one in BACKENDS;
    a_cache_that_cannot_be_written_is_no_error in BACKENDS;
    with_no_folder_named_the_cache_is_in_the_platforms_own in BACKENDS;
}

fn main() {
    gpuarray_tests::optional::run([trials()])
}

/// A case with one small kernel.
const CASE: &str = "buffers::arrays_are_made_like_others";

const BACKENDS: [&str; 2] = ["opencl", "cuda"];

/// An empty folder, if the backend is there.
fn folder_for(device: &str) -> TempDir {
    // Not opened here, where an OpenCL loader could change the environment that the processes inherit.
    let probe =
        Command::new(env!("CARGO_BIN_EXE_gpuarray")).args(["check", "--device", device, "a_signature"]).output();
    let probe = probe.unwrap();
    need(device, probe.status.success().then_some(()).ok_or(String::from_utf8_lossy(&probe.stderr).trim()));
    tempfile::tempdir().unwrap()
}

fn command(device: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpuarray"));
    command.args(["check", "--device", device, CASE]).stdout(Stdio::piped());
    command
}

fn start(device: &str, cache: &Path) -> Child {
    command(device).env("GPUARRAY_CACHE_DIR", cache).spawn().unwrap()
}

/// Checks that the case passed, and gives whether its kernel came from the cache.
fn was_a_hit(child: Child) -> bool {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let [hit, miss] =
        ["0 kernels compiled and 1 loaded", "1 kernels compiled and 0 loaded"].map(|counts| text.contains(counts));
    assert!(output.status.success() && text.contains("1 passed") && hit != miss, "{text}");
    hit
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let inside = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    inside.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn eight_processes_on_a_cold_cache_leave_one_entry_that_the_next_loads(device: &str) {
    let folder = folder_for(device);
    let root = folder.path();
    let cache = root.join("a 'cold' cache; $é");
    let hits = [(); 8].map(|()| start(device, &cache)).map(was_a_hit);
    assert!(hits.contains(&false) && files(&cache).len() == 1, "{hits:?}, {:?}", files(&cache));
    assert!(was_a_hit(start(device, &cache)));
}

fn a_truncated_entry_is_compiled_again_and_mended(device: &str) {
    let folder = folder_for(device);
    let cache = folder.path();
    assert!(!was_a_hit(start(device, cache)));
    let entry = &files(cache)[0];
    fs::write(entry, &fs::read(entry).unwrap()[..100]).unwrap();
    assert_eq!([(); 2].map(|()| was_a_hit(start(device, cache))), [false, true]);
}

fn a_process_that_is_killed_at_its_first_file_harms_no_later_one(device: &str) {
    let folder = folder_for(device);
    let cache = folder.path();
    let mut child = start(device, cache);
    while files(cache).is_empty() && child.try_wait().unwrap().is_none() {
        thread::yield_now();
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    was_a_hit(start(device, cache));
    assert!(was_a_hit(start(device, cache)));
}

fn a_cache_that_cannot_be_written_is_no_error(device: &str) {
    folder_for(device);
    assert!(!was_a_hit(start(device, Path::new(if cfg!(windows) { "NUL" } else { "/dev/null" }))));
}

fn with_no_folder_named_the_cache_is_in_the_platforms_own(device: &str) {
    if !cfg!(target_os = "linux") {
        ignore("only on Linux can that folder be moved");
    }
    let folder = folder_for(device);
    let home = folder.path();
    let child = command(device).env("GPUARRAY_CACHE_DIR", "").env("XDG_CACHE_HOME", home).spawn().unwrap();
    assert!(!was_a_hit(child));
    assert_eq!(files(&home.join("gpuarray")).len(), 1);
}
