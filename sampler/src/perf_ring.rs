//! Reads the buffer in which the kernel leaves a perf event's call chains, and sets the event's period.

use core::ffi::{c_int, c_void};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU64, Ordering, fence};

use crate::record::Writer;

const WORD: u64 = size_of::<u64>() as u64;
/// A page of header and a page of records.
pub const MAPPED_PAGES: usize = 2;

// From `linux/perf_event.h`. `perf-event-open-sys` has them too, but links std.
const PERF_RECORD_LOST: u32 = 2;
const PERF_RECORD_SAMPLE: u32 = 9;
const PERF_CONTEXT_MAX: u64 = -4095i64 as u64;
const PERF_EVENT_IOC_PERIOD: libc::Ioctl = libc::_IOW::<u64>(b'$' as u32, 4);
/// The offset of `data_head` in `perf_event_mmap_page`. `data_tail` follows it.
const DATA_HEAD: usize = 1024;

/// Sets and restarts an event's period. `IOC_REFRESH` is never used: it freezes Linux 6.16.
pub fn set_period(descriptor: c_int, period: u64) {
    // SAFETY: the kernel only reads `period`.
    unsafe { libc::ioctl(descriptor, PERF_EVENT_IOC_PERIOD, &raw const period) };
}

/// The mapping of an event whose samples end with `PERF_SAMPLE_CALLCHAIN`, or with registers after that.
#[derive(Clone, Copy)]
pub struct PerfRing {
    mapping: NonNull<c_void>,
    page_size: usize,
}

/// The kernel frames of one record, by the position before their count. They stay in the buffer until they are written.
#[derive(Clone, Copy, Default)]
pub struct KernelStack(Option<(PerfRing, u64)>);

impl PerfRing {
    /// The buffer in this mapping.
    ///
    /// # Safety
    /// `mapping` is such an event's, and [`MAPPED_PAGES`] of the kernel's pages long, for as long as the result, or a
    /// [`KernelStack`] from it, is used. It is writable if it is to be consumed. `page_size` is the kernel's.
    pub unsafe fn new(mapping: NonNull<c_void>, page_size: usize) -> PerfRing {
        PerfRing { mapping, page_size }
    }

    fn word(self, position: u64) -> u64 {
        let offset = position as usize & self.page_size.wrapping_sub(size_of::<u64>());
        // SAFETY: the offset is that of an aligned word within the data page.
        unsafe { self.mapping.byte_add(self.page_size).byte_add(offset).cast::<u64>().read_volatile() }
    }

    /// The positions up to which the kernel has written, and the handler has read.
    fn positions(&self) -> &[AtomicU64; 2] {
        // SAFETY: both are aligned words of the header page, which the kernel accesses atomically.
        unsafe { self.mapping.byte_add(DATA_HEAD).cast().as_ref() }
    }

    /// Whether the event has fired since the handler last ran. Any thread may ask.
    pub fn has_records(self) -> bool {
        let [head, tail] = self.positions();
        tail.load(Ordering::Acquire) != head.load(Ordering::Acquire)
    }

    /// Gives `visit` the position and the bytes of each new sample. The result is the number of those that were lost, and
    /// the position up to which the records may then be freed.
    fn each_new(self, mut visit: impl FnMut(u64, u64)) -> (u64, u64) {
        let [head, tail] = self.positions();
        let (end, mut position, mut lost) =
            (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed), 0u64);
        while position < end {
            let header = self.word(position);
            match header as u32 {
                PERF_RECORD_SAMPLE => visit(position, header >> 48),
                PERF_RECORD_LOST => lost = lost.saturating_add(self.word(position.wrapping_add(2 * WORD))),
                _ => {}
            }
            position = position.saturating_add((header >> 48).max(WORD));
        }
        (lost, end)
    }

    fn free_until(self, end: u64) {
        let [_, tail] = self.positions();
        tail.store(end, Ordering::Release);
    }

    /// Gives `visit` the number of overflows since the last call and the newest chain, then frees the records.
    pub fn consume<T>(self, visit: impl FnOnce(u64, KernelStack) -> T) -> T {
        let (mut samples, mut newest) = (0u64, None);
        let (lost, end) = self
            .each_new(|position, _| (samples, newest) = (samples.saturating_add(1), Some((self, position))));
        let result = visit(samples.saturating_add(lost), KernelStack(newest));
        self.free_until(end);
        result
    }

    /// For an event whose samples end with the user registers of `mask`: gives `visit` each new one's, as a function of
    /// their numbers. It frees the records, and gives the number of those that were lost.
    pub(crate) fn consume_registers(self, mask: u64, mut visit: impl FnMut(&dyn Fn(u32) -> u64)) -> u64 {
        let (lost, end) = self.each_new(|position, bytes| {
            visit(&|number| {
                let from_end = u64::from(mask.wrapping_shr(number).count_ones()).wrapping_mul(WORD);
                self.word(position.wrapping_add(bytes).wrapping_sub(from_end))
            })
        });
        self.free_until(end);
        lost
    }

    /// The chain of the sample within `tolerance` of a time, in a buffer that is written backwards and whose samples
    /// begin with `PERF_SAMPLE_TIME`. Any number of threads may look at once.
    pub(crate) fn chain_at(self, time: u64, tolerance: u64) -> KernelStack {
        // SAFETY: it is an aligned word of the header page.
        let newest = unsafe { self.mapping.byte_add(DATA_HEAD).cast::<u64>().read_volatile() };
        fence(Ordering::Acquire);
        let mut distance = 0u64;
        while distance < self.page_size as u64 {
            let position = newest.wrapping_add(distance);
            let (header, after_header) = (self.word(position), position.wrapping_add(WORD));
            distance = distance.saturating_add(header >> 48);
            // The oldest record has been partly overwritten.
            if header >> 48 == 0 || distance > self.page_size as u64 {
                break;
            } else if header as u32 == PERF_RECORD_SAMPLE
                && self.word(after_header).abs_diff(time) <= tolerance
            {
                return KernelStack(Some((self, after_header)));
            }
        }
        KernelStack(None)
    }
}

impl KernelStack {
    fn addresses(self) -> impl Iterator<Item = u64> {
        let chain = self.0.into_iter().flat_map(|(ring, record)| {
            let first = record.wrapping_add(2 * WORD);
            let count = ring.word(record.wrapping_add(WORD)).min(ring.page_size as u64 / WORD);
            (0..count).map(move |index| ring.word(first.wrapping_add(index.wrapping_mul(WORD))))
        });
        chain.filter(|&address| address < PERF_CONTEXT_MAX)
    }

    /// Appends the number of frames and their addresses, leaf first.
    pub(crate) fn write(self, writer: &mut Writer) {
        let count = self.addresses().count();
        writer.push(count as u64);
        // A buffer that is never consumed may be overwritten meanwhile.
        self.addresses()
            .chain(core::iter::repeat(u64::MAX))
            .take(count)
            .for_each(|address| writer.push(address));
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use perf_event_open_sys::bindings::{self, perf_event_mmap_page};

    use super::*;

    #[test]
    fn the_constants_are_the_kernels() {
        assert_eq!(
            [PERF_RECORD_LOST, PERF_RECORD_SAMPLE],
            [bindings::PERF_RECORD_LOST, bindings::PERF_RECORD_SAMPLE]
        );
        assert_eq!(PERF_CONTEXT_MAX, bindings::PERF_CONTEXT_MAX);
        assert_eq!(PERF_EVENT_IOC_PERIOD as u32, bindings::PERIOD);
        let offsets =
            [offset_of!(perf_event_mmap_page, data_head), offset_of!(perf_event_mmap_page, data_tail)];
        assert_eq!(offsets, [DATA_HEAD, DATA_HEAD + 8]);
    }

    #[test]
    fn a_buffer_that_is_written_backwards_gives_the_chain_of_a_time_until_that_is_overwritten() {
        const PAGE: usize = 512;
        let (mut words, mut head) = (vec![0u64; MAPPED_PAGES * PAGE], 0usize);
        for tick in 1..=200 {
            let record = [
                40 << 48 | u64::from(PERF_RECORD_SAMPLE),
                1000 * tick,
                2,
                bindings::PERF_CONTEXT_KERNEL,
                tick,
            ];
            head = head.wrapping_sub(record.len());
            (0..).zip(record).for_each(|(index, word)| words[PAGE + head.wrapping_add(index) % PAGE] = word);
        }
        words[DATA_HEAD / 8] = (head as u64).wrapping_mul(8);
        // SAFETY: the words stand for a mapping, and outlive the ring.
        let ring = unsafe { PerfRing::new(NonNull::from(&mut words[..]).cast(), 8 * PAGE) };
        let chains = [200_003, 149_990, 99_000, 98_000, 150_500]
            .map(|time| Vec::from_iter(ring.chain_at(time, 250).addresses()));
        assert_eq!(chains, [vec![200], vec![150], vec![99], vec![], vec![]]);
    }

    #[test]
    fn a_chain_that_wraps_around_is_read_with_pages_of_any_size() {
        for page_size in [4 << 10, 16 << 10, 64 << 10] {
            let page = page_size / 8;
            let mut words = vec![0u64; MAPPED_PAGES * page];
            let record = [40 << 48 | u64::from(PERF_RECORD_SAMPLE), 3, bindings::PERF_CONTEXT_KERNEL, 11, 12];
            let start = 3 * page - 4;
            (start..).zip(record).for_each(|(position, word)| words[page + position % page] = word);
            (words[DATA_HEAD / 8], words[DATA_HEAD / 8 + 1]) = (8 * start as u64 + 40, 8 * start as u64);
            // SAFETY: the words stand for a mapping, and outlive the ring.
            let ring = unsafe { PerfRing::new(NonNull::from(&mut words[..]).cast(), page_size) };
            assert_eq!(
                ring.consume(|count, stack| (count, Vec::from_iter(stack.addresses()))),
                (1, vec![11, 12])
            );
            assert!(!ring.has_records());
        }
    }
}
