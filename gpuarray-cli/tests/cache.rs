//! The disk cache, across real processes, on each backend that has one.
#![cfg(unix)]

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

#[path = "../../tests/support/optional.rs"]
mod optional;

/// A case with one small kernel.
const CASE: &str = "buffers::arrays_are_made_like_others";

fn on_each_device(test: impl Fn(&str, &Path)) {
    for name in ["opencl", "cuda"] {
        // Not opened here, where an OpenCL loader could change the environment that the processes inherit.
        let probe =
            Command::new(env!("CARGO_BIN_EXE_gpuarray")).args(["check", "--device", name, "a_signature"]).output();
        let probe = probe.unwrap();
        let found = if probe.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&probe.stderr)) };
        if optional::or_skip(name, found).is_some() {
            test(name, tempfile::tempdir().unwrap().path());
        }
    }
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

#[test]
fn eight_processes_on_a_cold_cache_leave_one_entry_that_the_next_loads() {
    on_each_device(|device, root| {
        let cache = root.join("a 'cold' cache; $é");
        let hits = [(); 8].map(|()| start(device, &cache)).map(was_a_hit);
        assert!(hits.contains(&false) && files(&cache).len() == 1, "{hits:?}, {:?}", files(&cache));
        assert!(was_a_hit(start(device, &cache)));
    });
}

#[test]
fn a_truncated_entry_is_compiled_again_and_mended() {
    on_each_device(|device, cache| {
        assert!(!was_a_hit(start(device, cache)));
        let entry = &files(cache)[0];
        fs::write(entry, &fs::read(entry).unwrap()[..100]).unwrap();
        assert_eq!([(); 2].map(|()| was_a_hit(start(device, cache))), [false, true]);
    });
}

#[test]
fn a_process_that_is_killed_at_its_first_file_harms_no_later_one() {
    on_each_device(|device, cache| {
        let mut child = start(device, cache);
        while files(cache).is_empty() && child.try_wait().unwrap().is_none() {
            thread::yield_now();
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        was_a_hit(start(device, cache));
        assert!(was_a_hit(start(device, cache)));
    });
}

#[test]
fn a_cache_that_cannot_be_written_is_no_error() {
    on_each_device(|device, _| assert!(!was_a_hit(start(device, Path::new("/dev/null")))));
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_folder_named_the_cache_is_in_the_platforms_own() {
    on_each_device(|device, home| {
        let child = command(device).env("GPUARRAY_CACHE_DIR", "").env("XDG_CACHE_HOME", home).spawn().unwrap();
        assert!(!was_a_hit(child));
        assert_eq!(files(&home.join("gpuarray")).len(), 1);
    });
}
