//! Addresses in the target, and reads from them that may fail.

/// An address in the target, which may be unmapped or stale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    /// The address this many bytes further on.
    pub fn plus(self, bytes: u64) -> Address {
        Address(self.0.wrapping_add(bytes))
    }
}

/// Reads that give `None` where the address is not readable. None needs alignment.
pub trait Memory {
    /// Eight bytes.
    fn u64(&self, at: Address) -> Option<u64>;
    /// Four bytes.
    fn u32(&self, at: Address) -> Option<u32>;
    /// Two bytes.
    fn u16(&self, at: Address) -> Option<u16>;
    /// One byte.
    fn u8(&self, at: Address) -> Option<u8>;
}
