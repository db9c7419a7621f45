//! A short C string of HotSpot's, copied without allocating.

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory};

/// More than the longest cause of a collection or name of an operation.
const MAX_BYTES: usize = 47;

/// The start of a C string.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Text {
    bytes: [u8; MAX_BYTES],
    length: u8,
}

impl Text {
    /// No text.
    pub const EMPTY: Text = Text { bytes: [0; MAX_BYTES], length: 0 };

    pub(super) fn at(address: Address) -> Text {
        let mut bytes = [0; MAX_BYTES];
        let length = SafeMemory::get().map_or(0, |memory| memory.c_string(address, &mut bytes).len());
        Text { bytes, length: length as u8 }
    }

    /// It is empty unless it is UTF-8.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length.into()]).unwrap_or_default()
    }
}
