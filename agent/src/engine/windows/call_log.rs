//! One thread's hardware breakpoints, and the buffer in which the kernel notes the time of each hit.
//!
//! No code is patched and no signal is sent, so a hit cannot harm the thread, whatever becomes of the agent.

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use jprof_profile::seccomp;
use jprof_sampler::clock::Tid;
use jprof_sampler::perf_ring::MAPPED_PAGES;
use jprof_walk::Address;
use perf_event_open_sys::bindings::{
    HW_BREAKPOINT_W, HW_BREAKPOINT_X, PERF_FLAG_FD_CLOEXEC, PERF_RECORD_SAMPLE, PERF_SAMPLE_ID,
    PERF_SAMPLE_TIME, PERF_TYPE_BREAKPOINT, perf_event_attr, perf_event_mmap_page,
};
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::arch::page_size;
use crate::engine::quota::{self, BUFFERS, DESCRIPTORS, Need, Permit};
use crate::gates::Edge;

const WORD: u64 = size_of::<u64>() as u64;
/// With less room than a hit's record and that of a loss take, the kernel may have left a hit out.
const LEAST_ROOM: u64 = 8 * WORD;

/// Where an edge of a window is seen.
#[derive(Clone, Copy)]
pub struct Breakpoint {
    /// What a hit means.
    pub edge: Edge,
    /// An instruction, or a word of data.
    pub address: Address,
    /// Whether it is hit by a write to the word.
    pub is_data: bool,
}

struct Event {
    descriptor: OwnedFd,
    /// The kernel's id, which is in each record.
    id: u64,
    edge: Edge,
}

/// The breakpoints of one thread.
pub struct CallLog {
    events: Vec<Event>,
    /// A page of header, and then the records.
    mapping: NonNull<c_void>,
    /// The pages of records.
    pub pages: usize,
    _permits: Vec<Permit>,
}

// SAFETY: the mapping is owned.
unsafe impl Send for CallLog {}

impl Breakpoint {
    /// Opens it on a thread, disabled.
    pub fn open(&self, tid: Tid) -> io::Result<OwnedFd> {
        if seccomp::may_kill() {
            return Err(io::Error::other(seccomp::MAY_KILL));
        }
        let mut attributes = perf_event_attr {
            type_: PERF_TYPE_BREAKPOINT,
            size: size_of::<perf_event_attr>() as u32,
            sample_type: (PERF_SAMPLE_TIME | PERF_SAMPLE_ID).into(),
            bp_type: if self.is_data { HW_BREAKPOINT_W } else { HW_BREAKPOINT_X },
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        attributes.__bindgen_anon_1.sample_period = 1;
        attributes.__bindgen_anon_3.bp_addr = self.address.0;
        // The kernel wants the size of a `long` for an instruction too.
        attributes.__bindgen_anon_4.bp_len = WORD;
        attributes.set_disabled(1);
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        attributes.set_use_clockid(1);
        // SAFETY: the attributes are initialised, and a result that is not negative is a new descriptor.
        unsafe {
            match perf_event_open(&mut attributes, tid.0 as i32, -1, -1, PERF_FLAG_FD_CLOEXEC.into()) {
                ..0 => Err(io::Error::last_os_error()),
                descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
            }
        }
    }
}

fn checked(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl CallLog {
    /// Sets one or more breakpoints, disabled, with a power of two of pages for their hits.
    pub fn open(tid: Tid, breakpoints: &[Breakpoint], pages: usize, need: Need) -> io::Result<CallLog> {
        let lacks = |what| io::Error::other(format!("jprof's share of the JVM's {what}"));
        let (mut events, mut permits) = (Vec::new(), Vec::new());
        let memory = "locked memory is used up; raise `ulimit -l`";
        for _ in 0..(1 + pages).div_ceil(MAPPED_PAGES) {
            permits.push(BUFFERS.take(need).ok_or_else(|| lacks(memory))?);
        }
        for breakpoint in breakpoints {
            let permit = DESCRIPTORS.take(need);
            permits.push(permit.ok_or_else(|| lacks("file descriptors is used up; raise `ulimit -n`"))?);
            let (descriptor, mut id) = (quota::move_aside(breakpoint.open(tid)?), 0);
            // SAFETY: the descriptor is open, and the kernel writes one word.
            checked(unsafe { ioctls::ID(descriptor.as_raw_fd(), &mut id) })?;
            events.push(Event { descriptor, id, edge: breakpoint.edge });
        }
        let (first, bytes) = (&events[0].descriptor, (1 + pages) * page_size());
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping.
        let start = unsafe { mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, first, 0) };
        let mapping = start.ok().and_then(NonNull::new).ok_or_else(|| lacks(memory))?;
        let log = CallLog { events, mapping, pages, _permits: permits };
        let first = log.events[0].descriptor.as_raw_fd();
        for other in &log.events[1..] {
            // SAFETY: both descriptors are open.
            checked(unsafe { ioctls::SET_OUTPUT(other.descriptor.as_raw_fd(), first) })?;
        }
        Ok(log)
    }

    /// Turns the breakpoints on or off. The first is the last to come on, so no window opens whose end would be missed.
    pub fn enable(&self, is_on: bool) {
        for descriptor in self.events.iter().rev().map(|event| event.descriptor.as_raw_fd()) {
            // SAFETY: the descriptor is open.
            unsafe { if is_on { ioctls::ENABLE(descriptor, 0) } else { ioctls::DISABLE(descriptor, 0) } };
        }
    }

    fn bytes(&self) -> u64 {
        (self.pages * page_size()) as u64
    }

    fn word(&self, position: u64) -> u64 {
        let offset = page_size() + (position & (self.bytes() - WORD)) as usize;
        // SAFETY: the offset is that of an aligned word within the pages of records.
        unsafe { self.mapping.byte_add(offset).cast::<u64>().read_volatile() }
    }

    /// Moves the hits to `calls`. If the buffer was full, it gives the time after which some may be missing.
    pub fn read(&mut self, calls: &mut Vec<(u64, Edge)>) -> Option<u64> {
        let positions = std::mem::offset_of!(perf_event_mmap_page, data_head);
        // SAFETY: `data_head` and `data_tail` are aligned words of the header page, which the kernel accesses atomically.
        let [head, tail]: &[AtomicU64; 2] = unsafe { self.mapping.byte_add(positions).cast().as_ref() };
        let (start, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let (mut position, mut last) = (start, None);
        while position < end {
            // A header has the record's type in its low half, and its size in its top quarter.
            let header = self.word(position);
            if header as u32 == PERF_RECORD_SAMPLE {
                let (time, id) = (self.word(position + WORD), self.word(position + 2 * WORD));
                calls.extend(self.events.iter().find(|event| event.id == id).map(|event| (time, event.edge)));
                last = Some(time);
            }
            position += (header >> 48).max(WORD);
        }
        tail.store(end, Ordering::Release);
        // It may have filled while it was being read.
        last.filter(|_| head.load(Ordering::Acquire) - start + LEAST_ROOM > self.bytes())
    }
}

impl Drop for CallLog {
    fn drop(&mut self) {
        // Closing is not enough, because a forked child may hold copies of the descriptors.
        self.enable(false);
        // SAFETY: nothing else refers to the mapping.
        let _ = unsafe { munmap(self.mapping.as_ptr(), (1 + self.pages) * page_size()) };
    }
}
