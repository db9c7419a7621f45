//! Reads the buffer in which the kernel leaves a perf event's call chains.

use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::{
    PERF_CONTEXT_MAX, PERF_RECORD_LOST, PERF_RECORD_SAMPLE, perf_event_mmap_page,
};

use super::record::Writer;

const PAGE: usize = 4096;
const WORD: u64 = size_of::<u64>() as u64;
/// A page of header and a page of records.
pub const MAPPING_BYTES: usize = 2 * PAGE;

/// The mapping of an event whose samples hold only `PERF_SAMPLE_CALLCHAIN`.
#[derive(Clone, Copy)]
pub struct PerfRing(*mut perf_event_mmap_page);

/// The kernel frames of one record, which stay in the buffer until they are written.
#[derive(Clone, Copy, Default)]
pub struct KernelStack(Option<(PerfRing, u64)>);

impl PerfRing {
    /// # Safety
    /// `mapping` is such an event's, writable and [`MAPPING_BYTES`] long, for as long as the result is used.
    pub unsafe fn new(mapping: *mut std::ffi::c_void) -> PerfRing {
        PerfRing(mapping.cast())
    }

    fn word(self, position: u64) -> u64 {
        // SAFETY: records are made of aligned words, and the position is wrapped into the data page.
        unsafe {
            self.0.byte_add(PAGE).byte_add((position as usize % PAGE) & !7).cast::<u64>().read_volatile()
        }
    }

    /// The positions up to which the kernel has written, and the handler has read.
    fn positions<'a>(self) -> (&'a AtomicU64, &'a AtomicU64) {
        // SAFETY: both fields are aligned words of the header page, which the kernel accesses atomically.
        unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*self.0).data_head),
                AtomicU64::from_ptr(&raw mut (*self.0).data_tail),
            )
        }
    }

    /// Whether the event has fired since the handler last ran. Any thread may ask.
    pub fn has_records(self) -> bool {
        let (head, tail) = self.positions();
        tail.load(Ordering::Acquire) != head.load(Ordering::Acquire)
    }

    /// Gives `visit` the number of overflows since the last call and the newest chain, then frees the records.
    pub fn consume<T>(self, visit: impl FnOnce(u64, KernelStack) -> T) -> T {
        let (head, tail) = self.positions();
        let (end, mut position) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let (mut overflows, mut newest) = (0u64, None);
        while position < end {
            let header = self.word(position);
            match header as u32 {
                PERF_RECORD_SAMPLE => {
                    (overflows, newest) = (overflows.saturating_add(1), Some((self, position)))
                }
                PERF_RECORD_LOST => {
                    overflows = overflows.saturating_add(self.word(position.wrapping_add(2 * WORD)))
                }
                _ => {}
            }
            position = position.saturating_add((header >> 48).max(WORD));
        }
        let result = visit(overflows, KernelStack(newest));
        tail.store(end, Ordering::Release);
        result
    }
}

impl KernelStack {
    fn addresses(self) -> impl Iterator<Item = u64> {
        let chain = self.0.into_iter().flat_map(|(ring, record)| {
            let first = record.wrapping_add(2 * WORD);
            let count = ring.word(record.wrapping_add(WORD)).min(PAGE as u64 / WORD);
            (0..count).map(move |index| ring.word(first.wrapping_add(index.wrapping_mul(WORD))))
        });
        chain.filter(|&address| address < PERF_CONTEXT_MAX)
    }

    /// Appends the number of frames and their addresses, leaf first.
    pub fn write(self, writer: &mut Writer) {
        writer.push(self.addresses().count() as u64);
        self.addresses().for_each(|address| writer.push(address));
    }
}
