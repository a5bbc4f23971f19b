//! The user's format strings, which the host applies to values from a device.

use std::any::TypeId;
use std::sync::{Arc, Mutex};

use crate::element::{Element, pack};
use crate::{Result, lock};

type Formatter = Arc<dyn Fn(&[u8]) -> Result<String> + Send + Sync>;

static FORMATTERS: Mutex<Vec<(TypeId, Formatter)>> = Mutex::new(Vec::new());

/// A function from some arguments to text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format(pub(crate) u32);

impl Format {
    /// The same for each closure of one type.
    pub(crate) fn of<A: Element, F: Fn(A) -> String + Send + Sync + 'static>(format: F) -> Format {
        Format::register(TypeId::of::<F>(), Arc::new(move |bytes| pack::unpack(bytes).map(&format)))
    }

    fn register(id: TypeId, formatter: Formatter) -> Format {
        let mut all = lock(&FORMATTERS);
        let number = all.iter().position(|(known, _)| *known == id).unwrap_or_else(|| {
            all.push((id, formatter));
            all.len() - 1
        });
        Format(number as u32)
    }

    /// The text for arguments in the device's layout.
    pub(crate) fn apply(self, arguments: &[u8]) -> Result<String> {
        let formatter = lock(&FORMATTERS)[self.0 as usize].1.clone();
        formatter(arguments)
    }
}
