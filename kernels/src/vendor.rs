//! Other people's math libraries, which are loaded when they are first wanted.

use std::env;
use std::sync::OnceLock;

use gpuarray_core::__backend::{Explained, Launch};
use gpuarray_core::{Error, Result};
use libloading::Library;

const CHOICE: &str = "GPUARRAY_MATH_LIBRARIES";

/// A library that has been loaded, for the rest of the process.
pub struct Loaded(&'static Library);

impl Loaded {
    /// Loads the file from the library path, if it is there.
    pub fn open(file: &str) -> Option<Loaded> {
        // SAFETY: loading a vendor's library runs only its initialisers.
        unsafe { Library::new(file) }.ok().map(|library| Loaded(Box::leak(Box::new(library))))
    }

    /// Looks a function up.
    ///
    /// # Safety
    ///
    /// `F` must be its type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's promise; and the library is never unloaded.
        unsafe { self.0.get::<F>(name) }.map(|symbol| *symbol).map_err(|_| format!("it has no `{name}`"))
    }
}

/// One device's use of a library.
pub trait Vendor: Sized {
    /// What it is called.
    const NAME: &str;
    /// The files that it may be in, best first.
    const FILES: &[&str];
    /// How to get it.
    const ADVICE: &str;

    /// Starts to use it. The inner error says why this copy will never do.
    fn open(library: Loaded) -> Result<Result<Self, String>>;
}

/// How a call to a library ended. The inner error says why it did not do the work, on a device that is unharmed.
pub type Attempt = Result<Result<(), String>>;

/// A library that may be absent.
pub struct Optional<V>(OnceLock<Result<V, String>>);

impl<V> Default for Optional<V> {
    fn default() -> Optional<V> {
        Optional(OnceLock::new())
    }
}

fn chosen() -> &'static str {
    static CHOSEN: OnceLock<String> = OnceLock::new();
    CHOSEN.get_or_init(|| env::var_os(CHOICE).unwrap_or_default().to_string_lossy().trim().to_lowercase())
}

/// A lack of memory is one more reason not to use a library, since our own kernels need less.
fn memory_as_reason<T>(outcome: Result<Result<T, String>>) -> Result<Result<T, String>> {
    outcome.or_else(|error| if let Error::OutOfMemory { .. } = error { Ok(Err(error.to_string())) } else { Err(error) })
}

impl<V: Vendor> Optional<V> {
    /// Makes a call to it, which counts as a launch. Gives false if our own kernels are to do the work: the library
    /// is absent, has failed, or lacks the memory for its workspace.
    pub fn call(&self, launch: &Launch, call: impl FnOnce(&V) -> Attempt) -> Result<bool> {
        let Some(library) = self.under(chosen())? else { return Ok(false) };
        let span = tracing::debug_span!("launch", kernel = V::NAME);
        let outcome = memory_as_reason(span.in_scope(|| call(library)))?;
        match &outcome {
            Ok(()) => launch.device.count_launch(),
            Err(why) => tracing::info!("{} is not used: {why}", V::NAME),
        }
        Ok(outcome.is_ok())
    }

    /// The same for work that no kernel of ours could take over, so that a failure is an error.
    pub fn insist(&self, launch: &Launch, call: impl FnOnce(&V) -> Attempt) -> Result<()> {
        let library = self.under(chosen())?.expect("it was loaded when the work was planned");
        let outcome = tracing::debug_span!("launch", kernel = V::NAME).in_scope(|| call(library))?;
        launch.device.count_launch();
        outcome
            .map_err(|why| Error::unsupported(format!("{why}; with {CHOICE}=never, gpuarray does without {}", V::NAME)))
    }

    /// Describes such a call, unless the library is not used.
    pub fn explain(&self) -> Result<Option<Explained>> {
        let call =
            Explained { strategy: format!("a call to {}", V::NAME), source: format!("// Inside {}.\n", V::NAME) };
        Ok(self.under(chosen())?.map(|_| call))
    }

    fn under(&self, choice: &str) -> Result<Option<&V>> {
        match choice {
            "never" => Ok(None),
            "" | "prefer" => {
                Ok(memory_as_reason(self.opened().map(|opened| opened.as_ref().map_err(String::clone)))?.ok())
            }
            "require" => {
                self.opened()?.as_ref().map(Some).map_err(|why| {
                    Error::unsupported(format!("{CHOICE} requires {}, but {why}; {}", V::NAME, V::ADVICE))
                })
            }
            other => Err(Error::argument(format!("{CHOICE} is `{other}`, and must be `prefer`, `require` or `never`"))),
        }
    }

    /// A lack of memory is not remembered.
    fn opened(&self) -> Result<&Result<V, String>> {
        if let Some(known) = self.0.get() {
            return Ok(known);
        }
        let mut outcome = Err(format!("none of {} could be loaded", V::FILES.join(", ")));
        for &file in V::FILES {
            let Some(library) = Loaded::open(file) else { continue };
            outcome = V::open(library)?.map_err(|why| format!("{file} will not do: {why}"));
            if outcome.is_ok() {
                break;
            }
        }
        Ok(self.0.get_or_init(|| outcome.inspect_err(|why| tracing::info!("{} is not used: {why}", V::NAME))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Absent;

    impl Vendor for Absent {
        const NAME: &str = "Absent";
        const FILES: &[&str] = &["libgpuarray_absent.so.1"];
        const ADVICE: &str = "ask for it nicely";

        fn open(_: Loaded) -> Result<Result<Absent, String>> {
            Ok(Ok(Absent))
        }
    }

    #[test]
    fn a_missing_library_is_an_error_only_if_it_is_required() {
        let library = Optional::<Absent>::default();
        assert!(["", "prefer", "never"].iter().all(|choice| matches!(library.under(choice), Ok(None))));
        let message = |choice| library.under(choice).err().unwrap().to_string();
        let required = message("require");
        assert!(["Absent", Absent::FILES[0], Absent::ADVICE].iter().all(|word| required.contains(word)), "{required}");
        assert!(message("yes").contains("must be `prefer`, `require` or `never`"));
    }
}
