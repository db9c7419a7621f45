//! Reads the structures in which HotSpot keeps a range of addresses that it has reserved.

use jprof_walk::{Address, Span};

use super::word;

const LEAST_PAGE: u64 = 4096;
const LARGEST_PAGE: u64 = 1 << 30;

pub(super) fn length_of(span: Span) -> u64 {
    span.end.since(span.start)
}

/// A range, if it is one of whole pages.
pub(super) fn pages(start: u64, length: u64) -> Option<Span> {
    let span = Span { start: Address(start), end: Address(start.checked_add(length)?) };
    (start != 0 && length != 0 && (start | length).is_multiple_of(LEAST_PAGE)).then_some(span)
}

/// A `MemRegion`, which is an address and a number of words.
pub(super) fn mem_region(at: Address) -> Option<Span> {
    pages(word(at)?, word(at.words(1))?.checked_mul(8)?)
}

/// A `ReservedSpace`, which begins with an address and a number of bytes.
pub(super) fn reserved_space(at: Address) -> Option<Span> {
    pages(word(at)?, word(at.words(1))?)
}

/// After its two boundaries, a `VirtualSpace` or `PSVirtualSpace` has the committed range, and a
/// `G1PageBasedVirtualSpace` has the size of its tail and of a page.
pub(super) fn virtual_space(at: Address) -> Option<Span> {
    let (low, high) = (word(at)?, word(at.words(1))?);
    let reserved = pages(low, high.checked_sub(low)?)?;
    let (third, fourth) = (word(at.words(2))?, word(at.words(3))?);
    let is_committed = third == low && (low..=high).contains(&fourth);
    let is_paged =
        fourth.is_power_of_two() && (LEAST_PAGE..=LARGEST_PAGE).contains(&fourth) && third < fourth;
    (is_committed || is_paged).then_some(reserved)
}
