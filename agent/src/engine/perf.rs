//! A perf event that signals one thread.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_SAMPLE_CALLCHAIN, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::descriptors::{self, Permit};
use crate::procfs;
use crate::signal::clock::Tid;
use crate::signal::perf_ring::{MAPPING_BYTES, PerfRing};
use crate::signal::stamp::EventIndex;
use crate::signal::tap::{Driver, Slot, Tap};
use crate::sync::wait_until;

const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// What every thread's event has in common.
#[derive(Clone, Copy)]
pub struct PerfSource {
    /// `perf_event_attr::type`.
    pub perf_type: u32,
    /// `perf_event_attr::config`.
    pub config: u64,
    /// Whether to leave out what happens in the kernel, which needs no privilege.
    pub user_only: bool,
    /// Whether to take the kernel's frames.
    pub kernel_frames: bool,
    /// Whether the handler needs the event's buffer.
    pub mapped: bool,
    /// The signal.
    pub signal: c_int,
    /// The event of the recording.
    pub event: EventIndex,
    /// Its mean interval.
    pub interval: u64,
}

struct Mapping(*mut c_void);

// SAFETY: the mapping is owned.
unsafe impl Send for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no tap refers to the mapping any more.
        let _ = unsafe { munmap(self.0, MAPPING_BYTES) };
    }
}

/// One thread's running event.
pub struct PerfEvent {
    slot: &'static Slot,
    /// Taken only on drop.
    held: Option<(OwnedFd, Option<Mapping>, Permit)>,
}

impl PerfSource {
    fn open(&self, tid: Tid, period: u64) -> io::Result<OwnedFd> {
        let mut attributes =
            perf_event_attr { type_: self.perf_type, config: self.config, ..Default::default() };
        attributes.size = size_of::<perf_event_attr>() as u32;
        attributes.sample_type = PERF_SAMPLE_CALLCHAIN.into();
        attributes.__bindgen_anon_1.sample_period = period;
        attributes.set_disabled(1);
        attributes.set_exclude_kernel(self.user_only.into());
        attributes.set_exclude_hv(self.user_only.into());
        attributes.set_exclude_callchain_user(1);
        attributes.set_exclude_callchain_kernel((!self.kernel_frames).into());
        // SAFETY: the attributes are initialised, and a result that is not negative is a new descriptor.
        unsafe {
            let descriptor =
                perf_event_open(&mut attributes, tid.0 as i32, -1, -1, PERF_FLAG_FD_CLOEXEC.into());
            if descriptor < 0 {
                Err(io::Error::last_os_error())
            } else {
                Ok(OwnedFd::from_raw_fd(descriptor))
            }
        }
    }

    /// Whether the kernel lets this process open the event.
    pub fn probe(&self) -> io::Result<()> {
        self.open(Tid::current(), self.interval).map(drop)
    }

    /// Starts the event on a thread. `driver` is given the descriptor, just before the event begins to count.
    pub fn start(
        &self,
        tid: Tid,
        period: u64,
        permit: Permit,
        driver: impl FnOnce(RawFd) -> Driver,
    ) -> Option<PerfEvent> {
        let descriptor = descriptors::move_aside(self.open(tid, period).ok()?);
        let raw = descriptor.as_raw_fd();
        // This fails when the user's allowance of locked memory is spent, and the event then does without.
        // SAFETY: a new mapping.
        let mapping = self.mapped.then(|| unsafe {
            mmap(
                std::ptr::null_mut(),
                MAPPING_BYTES,
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::SHARED,
                &descriptor,
                0,
            )
        });
        let mapping = mapping.and_then(Result::ok).map(Mapping);
        let owner: [c_int; 2] = [F_OWNER_TID, tid.0 as c_int];
        // SAFETY: the descriptor is open, and `owner` is a `struct f_owner_ex`.
        let signals = unsafe {
            libc::fcntl(raw, F_SETSIG, self.signal) == 0
                && libc::fcntl(raw, F_SETOWN_EX, &raw const owner) == 0
                && libc::fcntl(raw, libc::F_SETFL, libc::O_ASYNC) == 0
        };
        // SAFETY: the mapping is dropped only after the tap has been taken away.
        let ring = mapping.as_ref().map(|mapping| unsafe { PerfRing::new(mapping.0) });
        let tap = Tap {
            event: self.event,
            interval: self.interval,
            tid,
            thread_pointer: 0,
            driver: driver(raw),
            ring,
        };
        let slot = Slot::of_descriptor(raw).filter(|slot| signals && slot.fill(tap))?;
        let event = PerfEvent { slot, held: Some((descriptor, mapping, permit)) };
        // SAFETY: the descriptor is open.
        (unsafe { ioctls::ENABLE(raw, 0) } == 0).then_some(event)
    }
}

impl PerfEvent {
    /// Whether the handler can read the event's buffer.
    pub fn is_mapped(&self) -> bool {
        self.held.as_ref().is_some_and(|(_, mapping, _)| mapping.is_some())
    }

    /// Whether the event of a dead thread fired after the last signal that the thread took.
    pub fn fired_unheard(&self) -> bool {
        let Some((_, Some(mapping), _)) = &self.held else { return false };
        // SAFETY: the mapping outlives this call.
        unsafe { PerfRing::new(mapping.0) }.consume(|overflows, _| overflows > 0)
    }
}

impl Drop for PerfEvent {
    fn drop(&mut self) {
        let Some(held) = self.held.take() else { return };
        // Closing is not enough, because a forked child may hold a copy of the descriptor.
        // SAFETY: the descriptor is open.
        unsafe { ioctls::DISABLE(held.0.as_raw_fd(), 0) };
        if !wait_until(|| self.slot.try_empty()) {
            // A handler has been stopped in the middle, by a debugger perhaps, and will go on using these.
            std::mem::forget(held);
        }
    }
}

/// Why the kernel refused a perf event, and the fix.
pub fn explain_refusal(error: &io::Error) -> String {
    match (error.raw_os_error(), procfs::perf_event_paranoid()) {
        // Debian's and Ubuntu's kernels add these levels, and CAP_PERFMON does not lift them.
        (Some(libc::EACCES), Some(level)) if level > 2 => {
            format!("kernel.perf_event_paranoid is {level}; set it to 1, or give the JVM CAP_SYS_ADMIN")
        }
        (Some(libc::EACCES), Some(level)) if level > 1 => {
            format!("kernel.perf_event_paranoid is {level}; set it to 1, or give the JVM CAP_PERFMON")
        }
        (Some(libc::EPERM | libc::EACCES | libc::ENOSYS), _) => {
            "a seccomp filter or security policy forbids perf_event_open; allow it, or give the container CAP_PERFMON".into()
        }
        (Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV), _) => {
            "this machine lacks that counter, as most virtual machines do; `jprof list` shows what it has".into()
        }
        (Some(libc::EMFILE | libc::ENFILE), _) => "the JVM has no free file descriptor; raise its limit".into(),
        _ => format!("perf_event_open failed with {error}; `jprof doctor` checks this machine"),
    }
}
