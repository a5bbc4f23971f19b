//! Things that a machine may lack. A test that needs one says that it skipped, unless `GPUARRAY_TEST_REQUIRE`
//! names the thing, and then it fails.

use std::fmt::Display;
use std::io::Write;

pub fn or_skip<T>(name: &str, found: Result<T, impl Display>) -> Option<T> {
    let required = std::env::var("GPUARRAY_TEST_REQUIRE").unwrap_or_default();
    let skip = |reason| {
        assert!(!required.split(',').any(|required| required == name), "{name} is required: {reason}");
        // Not `eprintln!`, whose text the harness hides when a test passes.
        writeln!(std::io::stderr(), "skipped {name}: {reason}").ok();
    };
    found.map_err(skip).ok()
}
