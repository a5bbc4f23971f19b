//! The error type of every fallible call.

use std::panic::Location;

/// The result of a gpuarray call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The text says what was asked, what was found and, where it can, what to do.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shapes or lengths that do not fit together, or an operation that has no meaning for a shape.
    #[error("{message}")]
    #[non_exhaustive]
    Shape {
        /// The shapes, and the line that brought them together.
        message: String,
    },

    /// A closure did something on which Rust would panic, such as indexing out of bounds.
    #[error("{message} ({file}:{line})")]
    #[non_exhaustive]
    Fault {
        /// What went wrong, with the index and length where there are any.
        message: String,
        /// The source file of the operation.
        file: &'static str,
        /// Its line.
        line: u32,
    },

    /// An allocation failed. The device stays usable.
    #[error("out of memory: asked for {requested} bytes with {in_use} in use; {detail}")]
    #[non_exhaustive]
    OutOfMemory {
        /// The bytes asked for.
        requested: usize,
        /// The bytes that live arrays held.
        in_use: usize,
        /// The limit that was met, or the bytes that were free.
        detail: String,
    },

    /// A device that was asked for is not there.
    #[error("device `{name}` is not available: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// The name that was asked for.
        name: String,
        /// Why, and what to install.
        reason: String,
    },

    /// One operation was given arrays of two devices.
    #[error("{message}")]
    #[non_exhaustive]
    DeviceMismatch {
        /// The two devices, and the line that mixed them.
        message: String,
    },

    /// A kernel would have read or written a buffer whose [`Usage`](crate::Usage) forbids that, or memory that
    /// belongs to another library cannot be used as was asked.
    #[error("{message}")]
    #[non_exhaustive]
    Usage {
        /// The buffer, and what was asked of it.
        message: String,
    },

    /// A buffer or a file holds another type of element than was asked for.
    #[error("{message}")]
    #[non_exhaustive]
    ElementMismatch {
        /// Both types.
        message: String,
    },

    /// A file could not be read or written, or is not what its format says that it must be.
    #[error("{message}")]
    #[non_exhaustive]
    File {
        /// The path, and what went wrong.
        message: String,
        /// The system's reason, or `InvalidData` for bad contents.
        kind: std::io::ErrorKind,
    },

    /// The device, or the closure language, lacks something that the work needs.
    #[error("{message}")]
    #[non_exhaustive]
    Unsupported {
        /// What is lacking.
        message: String,
        /// The ability that other devices have and this one lacks, if that is the cause.
        missing: Option<Capability>,
    },

    /// The input is past one of the library's stated limits.
    #[error("{message}")]
    #[non_exhaustive]
    Limit {
        /// The limit, and what was found.
        message: String,
    },

    /// The device's compiler refused a kernel.
    #[error("a kernel failed to compile:\n{log}")]
    #[non_exhaustive]
    Compile {
        /// The compiler's output.
        log: String,
    },

    /// An argument cannot be used: an empty range to draw from, or one that does not fit a kernel from source text.
    #[error("{message}")]
    #[non_exhaustive]
    Argument {
        /// Which argument, what was given and what is needed.
        message: String,
    },

    /// The body of [`iterate`](crate::iterate) did something that cannot be recorded, or an array has escaped from it.
    #[error("{message}")]
    #[non_exhaustive]
    Loop {
        /// What was done, and its line.
        message: String,
    },

    /// The driver failed. Every later call on the device returns this error.
    #[error("the device is lost: {reason}")]
    #[non_exhaustive]
    DeviceLost {
        /// The driver's own report.
        reason: String,
    },
}

/// An ability that only some devices have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// Storing and computing with `f64`.
    F64,
    /// Atomic operations on 64-bit elements.
    Atomics64,
}

/// The place in the user's program that built an expression.
pub(crate) type Caller = &'static Location<'static>;

/// `file:line`, as messages show a caller.
pub(crate) fn place(at: Caller) -> String {
    format!("{}:{}", at.file(), at.line())
}

/// Constructors for the backend crates, which cannot build non-exhaustive variants themselves.
#[doc(hidden)]
impl Error {
    pub fn shape(message: impl Into<String>) -> Error {
        Error::Shape { message: message.into() }
    }

    pub fn unavailable(name: impl Into<String>, reason: impl Into<String>) -> Error {
        Error::Unavailable { name: name.into(), reason: reason.into() }
    }

    pub fn unsupported(message: impl Into<String>) -> Error {
        Error::Unsupported { message: message.into(), missing: None }
    }

    pub fn missing(capability: Capability, message: impl Into<String>) -> Error {
        Error::Unsupported { message: message.into(), missing: Some(capability) }
    }

    pub fn limit(message: impl Into<String>) -> Error {
        Error::Limit { message: message.into() }
    }

    pub fn compile(log: impl Into<String>) -> Error {
        Error::Compile { log: log.into() }
    }

    pub fn argument(message: impl Into<String>) -> Error {
        Error::Argument { message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Error {
        Error::Usage { message: message.into() }
    }

    pub fn in_loop(message: impl Into<String>) -> Error {
        Error::Loop { message: message.into() }
    }

    pub fn file(message: impl Into<String>, kind: std::io::ErrorKind) -> Error {
        Error::File { message: message.into(), kind }
    }

    pub fn device_lost(reason: impl Into<String>) -> Error {
        Error::DeviceLost { reason: reason.into() }
    }

    /// The pool fills in the bytes in use, which a backend does not know.
    pub fn out_of_memory(requested: usize, detail: impl Into<String>) -> Error {
        Error::OutOfMemory { requested, in_use: 0, detail: detail.into() }
    }
}
