//! Tests that need what a machine may lack. Such a test is reported as ignored, with the reason, unless
//! `GPUARRAY_TEST_REQUIRE` names the thing, and then it fails.
//!
//! Rust's own harness cannot ignore a test once it has started, so these are listed in [`trials!`](crate::trials).

use std::fmt::{Debug, Display};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use gpuarray::Device;
pub use libtest_mimic::Trial;
use libtest_mimic::{Arguments, Completion};

/// What a test unwinds with when it is to be ignored.
struct Lacking(String);

/// Ends the test as ignored.
pub fn ignore(reason: impl Display) -> ! {
    panic::resume_unwind(Box::new(Lacking(reason.to_string())))
}

/// The thing called `name`, or else the test ends.
pub fn need<T>(name: &str, found: Result<T, impl Display>) -> T {
    found.unwrap_or_else(|reason| {
        let required = std::env::var("GPUARRAY_TEST_REQUIRE").unwrap_or_default();
        assert!(!required.split(',').any(|required| required == name), "{name} is required: {reason}");
        ignore(format!("no {name}: {reason}"))
    })
}

/// The device of a backend.
pub fn device(backend: &str) -> Device {
    need(backend, gpuarray::open_device(backend))
}

/// A file or a folder of the public test data.
pub fn data(name: &str) -> PathBuf {
    let path = std::env::var_os("GPUARRAY_TEST_DATA").map(|root| PathBuf::from(root).join(name));
    need("data", path.filter(|path| path.exists()).ok_or(format!("GPUARRAY_TEST_DATA names no folder with `{name}`")))
}

/// What a test may return.
pub trait Verdict {
    /// Why it failed, if it did.
    fn failure(self) -> Option<String>;
}

impl Verdict for () {
    fn failure(self) -> Option<String> {
        None
    }
}

impl<E: Debug> Verdict for Result<(), E> {
    fn failure(self) -> Option<String> {
        self.err().map(|error| format!("{error:?}"))
    }
}

/// A test that may call [`need`] or [`ignore`].
pub fn trial<V: Verdict>(name: impl Into<String>, test: impl FnOnce() -> V + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || match panic::catch_unwind(AssertUnwindSafe(test)) {
        Ok(verdict) => verdict.failure().map_or(Ok(Completion::Completed), |why| Err(why.into())),
        Err(payload) => match payload.downcast::<Lacking>() {
            Ok(lacking) => Ok(Completion::ignored_with(lacking.0)),
            Err(payload) => panic::resume_unwind(payload),
        },
    })
}

/// The `main` of a test program.
pub fn run(trials: impl IntoIterator<Item = Vec<Trial>>) -> ! {
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit()
}

/// Defines `trials()`, which lists a module's tests. `name in [..]` is a test for each of those arguments.
#[macro_export]
macro_rules! trials {
    ($($(#[$condition:meta])? $name:ident $(in $arguments:expr)?;)*) => {
        #[allow(clippy::vec_init_then_push)]
        pub(crate) fn trials() -> Vec<$crate::optional::Trial> {
            let module = module_path!().split_once("::").map_or(String::new(), |(_, inner)| format!("{inner}::"));
            let mut all = Vec::new();
            $($(#[$condition])? $crate::trials!(@add all, format!("{module}{}", stringify!($name)), $name $(, $arguments)?);)*
            all
        }
    };
    (@add $all:ident, $title:expr, $test:ident) => {
        $all.push($crate::optional::trial($title, $test))
    };
    (@add $all:ident, $title:expr, $test:ident, $arguments:expr) => {
        $all.extend($arguments.map(|argument| $crate::optional::trial(format!("{}::{argument}", $title), move || $test(argument))))
    };
}

/// Which of how many cases to take, by `GPUARRAY_TEST_SAMPLE`.
pub fn sample() -> (usize, usize) {
    let Ok(text) = std::env::var("GPUARRAY_TEST_SAMPLE") else { return (1, 1) };
    let parse = |(which, of): (&str, &str)| Some((which.parse().ok()?, of.parse().ok()?));
    let sample = text.split_once('/').and_then(parse).filter(|&(which, of)| (1..=of).contains(&which));
    sample.unwrap_or_else(|| panic!("GPUARRAY_TEST_SAMPLE is `{text}`, and must look like `2/10`"))
}
