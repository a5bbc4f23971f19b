//! How the examples end.

use std::fmt::Display;
use std::process::ExitCode;

/// Prints an error as its message, where returning it from `main` would print its `Debug` form.
pub fn with(outcome: Result<(), impl Display>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
