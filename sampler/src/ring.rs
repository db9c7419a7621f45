//! The rings that carry samples from handlers to the collector.
//!
//! A handler claims a ring with one compare-and-swap, so each ring has one producer at a time and no
//! handler ever waits. It takes the first that is free, so memory is touched only as load demands.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;

use super::capture::Workspace;
pub use super::record::CAPACITY;
use super::record::Writer;

/// How many handlers can record at once.
pub const RING_COUNT: usize = 32;
/// A ring with less room than this is passed over.
const LEAST_ROOM: usize = CAPACITY / 2;

/// A queue of records, each a word of length and then that many words. All zeros is an empty ring.
pub struct Ring {
    claimed: AtomicBool,
    /// The words ever committed.
    head: AtomicUsize,
    /// The words ever consumed.
    tail: CachePadded<AtomicUsize>,
    words: [AtomicU64; CAPACITY],
    workspace: UnsafeCell<Workspace>,
}

// SAFETY: only the thread that holds the claim reaches the workspace.
unsafe impl Sync for Ring {}

impl Ring {
    /// Writes one record. `None` if the ring is busy or too full to try; else whether the record fitted.
    pub fn produce(&self, fill: impl FnOnce(&mut Writer, &mut Workspace)) -> Option<bool> {
        self.claimed.compare_exchange(false, true, Ordering::Acquire, Ordering::Relaxed).ok()?;
        let head = self.head.load(Ordering::Relaxed);
        let limit = self.tail.load(Ordering::Acquire).wrapping_add(CAPACITY);
        let fitted = (limit.wrapping_sub(head) >= LEAST_ROOM).then(|| {
            // SAFETY: this thread holds the claim.
            let workspace = unsafe { &mut *self.workspace.get() };
            let mut writer = Writer { words: &self.words, position: head.wrapping_add(1), limit };
            fill(&mut writer, workspace);
            let end = std::mem::replace(&mut writer.position, head);
            if end > limit {
                workspace.record_was_lost();
                return false;
            }
            writer.push(end.wrapping_sub(head).wrapping_sub(1) as u64);
            self.head.store(end, Ordering::Release);
            true
        });
        self.claimed.store(false, Ordering::Release);
        fitted
    }

    /// Replaces `words` with every committed record. Only the collector calls this.
    pub fn consume(&self, words: &mut Vec<u64>) {
        let (tail, head) = (self.tail.load(Ordering::Relaxed), self.head.load(Ordering::Acquire));
        words.clear();
        if tail != head {
            words.reserve(head.wrapping_sub(tail));
            let cells = (tail..head).filter_map(|position| self.words.get(position % CAPACITY));
            words.extend(cells.map(|cell| cell.load(Ordering::Relaxed)));
            self.tail.store(head, Ordering::Release);
        }
    }
}

/// [`RING_COUNT`] rings in memory that is mapped but not touched.
pub struct Rings(*mut [Ring; RING_COUNT]);

// SAFETY: the mapping is owned, and `Ring` is `Sync`.
unsafe impl Send for Rings {}
// SAFETY: as above.
unsafe impl Sync for Rings {}

impl Rings {
    const BYTES: usize = size_of::<[Ring; RING_COUNT]>();

    /// Maps empty rings.
    pub fn map() -> rustix::io::Result<Rings> {
        use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: a new mapping, of which the advice changes only the page size.
        unsafe {
            let start = mmap_anonymous(std::ptr::null_mut(), Self::BYTES, access, flags)?;
            let _ = madvise(start, Self::BYTES, Advice::LinuxNoHugepage);
            Ok(Rings(start.cast()))
        }
    }

    /// The rings.
    pub fn all(&self) -> &[Ring; RING_COUNT] {
        // SAFETY: the mapping lives as long as `self`, and all zeros is a valid `Ring`.
        unsafe { &*self.0 }
    }
}

impl Drop for Rings {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the rings any more.
        let _ = unsafe { rustix::mm::munmap(self.0.cast(), Self::BYTES) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Reader;

    #[test]
    fn records_arrive_whole_and_in_order_from_competing_producers() {
        let rings = Rings::map().unwrap();
        let ring = &rings.all()[0];
        std::thread::scope(|scope| {
            for producer in 0..3 {
                scope.spawn(move || {
                    for serial in 0..2000 {
                        let fill = |writer: &mut Writer, _: &mut Workspace| {
                            writer.push(producer);
                            (0..serial % 100 + 1).for_each(|_| writer.push(serial));
                        };
                        while ring.produce(fill).is_none() {
                            std::thread::yield_now();
                        }
                    }
                });
            }
            let (mut next, mut words) = ([0; 3], Vec::new());
            while next != [2000; 3] {
                ring.consume(&mut words);
                let mut reader = Reader(&words);
                while let Some([producer, rest @ ..]) = reader.counted() {
                    let serial = &mut next[*producer as usize];
                    assert_eq!(rest, vec![*serial; *serial as usize % 100 + 1]);
                    *serial += 1;
                }
                std::thread::yield_now();
            }
        });
    }

    #[test]
    fn a_record_that_does_not_fit_spoils_no_other() {
        let rings = Rings::map().unwrap();
        let (ring, mut words) = (&rings.all()[0], Vec::new());
        assert_eq!(ring.produce(|writer, _| writer.push_bytes(b"nine byte")), Some(true));
        assert_eq!(ring.produce(|writer, _| (0..CAPACITY).for_each(|_| writer.push(7))), Some(false));
        ring.consume(&mut words);
        let mut reader = Reader(&words);
        assert_eq!(Reader(reader.counted().unwrap()).bytes().unwrap(), b"nine byte");
        assert!(reader.0.is_empty());
    }
}
