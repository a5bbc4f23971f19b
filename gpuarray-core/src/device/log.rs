//! Brings what a kernel printed to the host, and shows it.

use std::sync::Arc;

use super::formats::Format;
use super::{Device, Storage, check_not_recording};
use crate::Result;
use crate::element::pack::Room;
use crate::element::{Scalar, Type};
use crate::error::{Caller, place};
use crate::ir::{Function, Interned, LOG_ARRAYS, Logging, MAX_LINES, Print};

/// Shows one print, given the bytes of its arguments.
pub(crate) fn print(print: Print, arguments: &[u8]) -> Result<()> {
    let text = Format(print.format).apply(arguments)?;
    if print.is_error {
        eprint!("{text}")
    } else {
        print!("{text}")
    }
    Ok(())
}

/// The memory that one launch prints to.
pub(crate) struct Log {
    logging: Logging,
    pub arrays: [Arc<Storage>; LOG_ARRAYS],
    at: Caller,
}

impl Log {
    pub fn new(device: &Device, function: &Function, at: Caller) -> Result<Log> {
        check_not_recording("print", Some(at))?;
        let logging = function.logging();
        let (count, lines) =
            (Storage::new(device, Type::U32, 1)?, Storage::new(device, logging.line, MAX_LINES as usize)?);
        count.clear().and_then(|()| lines.clear())?;
        Ok(Log { logging, arrays: [count, lines].map(Arc::new), at })
    }

    /// What to launch. It takes the log's arrays before the original's.
    pub fn function(&self) -> Interned {
        self.logging.function
    }

    /// Waits for the launch, and prints its lines, even if it had a fault.
    pub fn show(&self) -> Result<()> {
        let (Logging { prints, line, .. }, mut count) = (&self.logging, [0u32]);
        self.arrays[0].fetch(0, Room::over(&mut count), self.at)?;
        let mut lines = vec![0u8; count[0].min(MAX_LINES) as usize * line.size()];
        if !lines.is_empty() {
            self.arrays[1].fetch(0, Room::over(&mut lines), self.at)?;
        }
        for bytes in lines.chunks(line.size()) {
            let position = Scalar::U32.read(bytes) as usize;
            let (ty, offset) = line.part(position + 1);
            print(prints[position], &bytes[offset..][..ty.size()])?;
        }
        if count[0] > MAX_LINES {
            eprintln!(
                "gpuarray: only {MAX_LINES} lines are shown of those that this call printed ({})",
                place(self.at)
            );
        }
        Ok(())
    }
}
