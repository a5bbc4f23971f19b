//! Runs the conformance suite on each backend. One that is absent is reported as ignored.
//!
//! `GPUARRAY_TEST_REQUIRE=opencl,cuda_source` makes the absence of those a failure instead.

use gpuarray::Device;
use libtest_mimic::{Arguments, Trial};

#[cfg(all(feature = "cuda", feature = "cpu"))]
#[path = "support/compile_only.rs"]
mod compile_only;

fn by_name(name: &str) -> Result<Device, String> {
    gpuarray::open_device(name).map_err(|error| error.to_string())
}

fn main() {
    // Every kernel is to be compiled, and PoCL would take twice as long to give an image of each.
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("GPUARRAY_CACHE_DIR", if cfg!(windows) { "NUL" } else { "/dev/null" }) };
    let devices = [
        ("cpu", by_name("cpu")),
        ("opencl", by_name("opencl")),
        ("cuda", by_name("cuda")),
        #[cfg(all(feature = "cuda", feature = "cpu"))]
        ("cuda_source", compile_only::open()),
    ];
    let (arguments, required) = (Arguments::from_args(), std::env::var("GPUARRAY_TEST_REQUIRE").unwrap_or_default());
    let trials = devices.map(|(name, device)| {
        let skipped = device.as_ref().err().filter(|_| !required.split(',').any(|required| required == name));
        if let Some(reason) = skipped {
            eprintln!("skipped {name}: {reason}");
        }
        let ignored = skipped.is_some();
        Trial::test(format!("{name}_conforms"), move || {
            gpuarray_conformance::assert_conforms(&device?);
            Ok(())
        })
        .with_ignored_flag(ignored)
    });
    libtest_mimic::run(&arguments, trials.into()).exit();
}
