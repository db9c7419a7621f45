//! Addresses in the target, and reads from them that may fail.

// These bounds hold on every 64-bit Linux, whatever its processor and its page size.
const FIRST_USABLE: u64 = 1 << 12;
/// The usual `vm.mmap_min_addr`.
const FIRST_MAPPABLE: u64 = 1 << 16;
const USER_END: u64 = 1 << 56;

/// An address in the target, which may be unmapped or stale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Address(pub u64);

impl Address {
    /// The null pointer.
    pub const NULL: Address = Address(0);

    /// This address, unless it is null.
    #[inline]
    pub fn non_null(self) -> Option<Address> {
        (self != Address::NULL).then_some(self)
    }

    /// The address this many bytes further on.
    #[inline]
    pub fn plus(self, bytes: u64) -> Address {
        Address(self.0.wrapping_add(bytes))
    }

    /// The address this many bytes further on, or back if negative.
    #[inline]
    pub fn offset(self, bytes: i64) -> Address {
        Address(self.0.wrapping_add_signed(bytes))
    }

    /// The address this many machine words further on, or back if negative.
    #[inline]
    pub fn words(self, words: i64) -> Address {
        self.offset(words.wrapping_mul(8))
    }

    /// The address of an element in the array that starts here.
    #[inline]
    pub fn element(self, index: u64, size: u64) -> Address {
        self.plus(index.wrapping_mul(size))
    }

    /// How many bytes lie between `earlier` and this address; huge if `earlier` is later.
    #[inline]
    pub fn since(self, earlier: Address) -> u64 {
        self.0.wrapping_sub(earlier.0)
    }

    /// This address, if an aligned structure could be there. Spares the fault that most garbage would cost.
    #[inline]
    pub(crate) fn plausible(self) -> Option<Address> {
        (self.0 & 7 == 0 && (FIRST_MAPPABLE..USER_END).contains(&self.0)).then_some(self)
    }
}

/// The addresses from `start` up to, but without, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first address.
    pub start: Address,
    /// The address after the last.
    pub end: Address,
}

impl Span {
    /// Every address that a program can use.
    pub const ALL: Span = Span { start: Address(FIRST_USABLE), end: Address(USER_END) };

    /// Whether the address is inside.
    #[inline]
    pub fn contains(self, address: Address) -> bool {
        self.start <= address && address < self.end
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

    /// A pointer, which may be null.
    #[inline]
    fn address(&self, at: Address) -> Option<Address> {
        self.u64(at).map(Address)
    }

    /// A pointer to an aligned structure; `None` if it is null or cannot be one.
    #[inline]
    fn structure(&self, at: Address) -> Option<Address> {
        self.address(at)?.plausible()
    }

    /// A C `int`, widened.
    #[inline]
    fn int(&self, at: Address) -> Option<i64> {
        self.u32(at).map(|value| i64::from(value as i32))
    }

    /// Whether these bytes are at the address.
    fn holds(&self, at: Address, bytes: &[u8]) -> bool {
        bytes.iter().enumerate().all(|(index, &byte)| self.u8(at.plus(index as u64)) == Some(byte))
    }

    /// The first place in `span` that holds these bytes.
    fn find(&self, span: Span, bytes: &[u8]) -> Option<Address> {
        (span.start.0..span.end.0).map(Address).find(|&at| self.holds(at, bytes))
    }

    /// As much of a C string as is readable and fits the buffer.
    fn c_string<'b>(&self, at: Address, buffer: &'b mut [u8]) -> &'b [u8] {
        let mut length = 0;
        for slot in buffer.iter_mut() {
            let Some(byte @ 1..) = self.u8(at.plus(length as u64)) else { break };
            *slot = byte;
            length = usize::wrapping_add(length, 1);
        }
        buffer.get(..length).unwrap_or_default()
    }
}

/// Reads one value after another.
pub(crate) struct Reader<'m, M> {
    memory: &'m M,
    /// Where the next value is.
    pub at: Address,
}

impl<'m, M: Memory> Reader<'m, M> {
    pub fn new(memory: &'m M, at: Address) -> Self {
        Reader { memory, at }
    }

    /// Moves on, and gives the place that it was at.
    pub fn skip(&mut self, bytes: u64) -> Address {
        let at = self.at;
        self.at = at.plus(bytes);
        at
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.memory.u8(self.skip(1))
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.memory.u16(self.skip(2))
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.memory.u32(self.skip(4))
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.memory.u64(self.skip(8))
    }

    pub fn i8(&mut self) -> Option<i64> {
        self.u8().map(|value| i64::from(value as i8))
    }

    pub fn i32(&mut self) -> Option<i64> {
        self.memory.int(self.skip(4))
    }
}

/// The first index below `count` for which `is_before` is false, in a sorted table whose reads may fail.
pub(crate) fn partition_point(count: u64, mut is_before: impl FnMut(u64) -> Option<bool>) -> Option<u64> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if is_before(middle)? {
            low = middle.wrapping_add(1);
        } else {
            high = middle;
        }
    }
    Some(low)
}
