//! A perf event that signals one thread.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::NonNull;

use jprof_profile::seccomp;
use jprof_sampler::clock::Tid;
use jprof_sampler::pacing::Pacing;
use jprof_sampler::perf_ring::PerfRing;
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::thread_timer::{Driver, Slot, ThreadTimer};
use perf_event_open_sys::bindings::{
    PERF_FLAG_FD_CLOEXEC, PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_REGS_USER, perf_event_attr,
};
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::Setup;
use super::perf_attributes::Attributes;
use super::quota::{self, BUFFERS, Need, Permit};
use crate::arch::page_size;
use crate::procfs;
use crate::sync::wait_for;

/// The note for a recording in which some event had no buffer.
pub const LACKS_BUFFERS: &str = "Some threads have no kernel frames, to leave the application its locked memory and \
                                 its mappings; raise `ulimit -l`, or `vm.max_map_count`.";

const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// What every thread's event has in common.
#[derive(Clone, Copy)]
pub struct PerfSource {
    /// What is counted.
    pub attributes: Attributes,
    /// The user registers that each record ends with, as a mask.
    pub registers: u64,
    /// Whether it is a kprobe or a uprobe, which takes long to close.
    pub is_slow_to_close: bool,
    /// The only processor to count on.
    pub processor: Option<u16>,
    /// Whether to leave out what happens in the kernel, which needs no privilege.
    pub user_only: bool,
    /// Whether to take the kernel's frames.
    pub kernel_frames: bool,
    /// Whether the handler needs the event's buffer.
    pub mapped: bool,
    /// The event of the recording.
    pub event: EventIndex,
    /// Its mean interval.
    pub interval: u64,
}

struct Mapping(NonNull<c_void>, #[expect(dead_code, reason = "it is held for its `Drop`")] Permit);

// SAFETY: the mapping is owned.
unsafe impl Send for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no slot refers to the mapping any more.
        let _ = unsafe { munmap(self.0.as_ptr(), quota::buffer_bytes()) };
    }
}

/// One thread's running event.
pub struct PerfEvent {
    slot: &'static Slot,
    had_no_room_for_buffer: bool,
    is_slow_to_close: bool,
    /// `None` once it has been stopped.
    held: Option<(OwnedFd, Option<Mapping>, Permit)>,
}

impl PerfSource {
    /// An event in user code that has no buffer: one to try, or to build on.
    pub fn unmapped(attributes: Attributes) -> PerfSource {
        PerfSource {
            attributes,
            registers: 0,
            is_slow_to_close: false,
            processor: None,
            user_only: true,
            kernel_frames: false,
            mapped: false,
            event: EventIndex(0),
            interval: 1_000_000,
        }
    }

    /// The event that an engine is set up for, with all that the kernel can tell.
    pub fn of(attributes: Attributes, &Setup { sampling, event, interval, .. }: &Setup) -> PerfSource {
        let (processor, kernel_frames) = (sampling.placement.target, sampling.kernel_frames);
        PerfSource {
            attributes,
            registers: 0,
            is_slow_to_close: false,
            processor,
            user_only: false,
            kernel_frames,
            mapped: true,
            event,
            interval,
        }
    }

    /// Opens the event on a thread, and leaves it off.
    pub fn open(&self, tid: Tid, period: u64) -> io::Result<OwnedFd> {
        if seccomp::may_kill() {
            return Err(io::Error::other(seccomp::MAY_KILL));
        }
        let Attributes { perf_type, configs: [config, config1, config2], breakpoint_type } = self.attributes;
        let mut attributes =
            perf_event_attr { type_: perf_type, config, bp_type: breakpoint_type, ..Default::default() };
        (attributes.__bindgen_anon_3.config1, attributes.__bindgen_anon_4.config2) = (config1, config2);
        attributes.size = size_of::<perf_event_attr>() as u32;
        let registers = if self.registers == 0 { 0 } else { PERF_SAMPLE_REGS_USER };
        (attributes.sample_type, attributes.sample_regs_user) =
            ((PERF_SAMPLE_CALLCHAIN | registers).into(), self.registers);
        attributes.__bindgen_anon_1.sample_period = period;
        attributes.set_disabled(1);
        attributes.set_exclude_kernel(self.user_only.into());
        attributes.set_exclude_hv(self.user_only.into());
        attributes.set_exclude_callchain_user(1);
        attributes.set_exclude_callchain_kernel((!self.kernel_frames).into());
        // SAFETY: the attributes are initialised, and a result that is not negative is a new descriptor.
        unsafe {
            let descriptor = perf_event_open(
                &mut attributes,
                tid.0 as i32,
                self.processor.map_or(-1, i32::from),
                -1,
                PERF_FLAG_FD_CLOEXEC.into(),
            );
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
        signal: c_int,
        period: u64,
        permit: Permit,
        need: Need,
        driver: impl FnOnce(RawFd) -> Driver,
    ) -> Option<PerfEvent> {
        let descriptor = quota::move_aside(self.open(tid, period).ok()?);
        let raw = descriptor.as_raw_fd();
        let buffer = self.mapped.then(|| BUFFERS.take(need));
        let had_no_room_for_buffer = matches!(buffer, Some(None));
        // This fails when the user's allowance of locked memory is spent, and the event then does without.
        let mapping = buffer.flatten().and_then(|buffer| {
            let access = ProtFlags::READ | ProtFlags::WRITE;
            // SAFETY: a new mapping.
            let start = unsafe {
                mmap(std::ptr::null_mut(), quota::buffer_bytes(), access, MapFlags::SHARED, &descriptor, 0)
            };
            Some(Mapping(NonNull::new(start.ok()?)?, buffer))
        });
        let owner: [c_int; 2] = [F_OWNER_TID, tid.0 as c_int];
        // SAFETY: the descriptor is open, and `owner` is a `struct f_owner_ex`.
        let signals = unsafe {
            libc::fcntl(raw, F_SETSIG, signal) == 0
                && libc::fcntl(raw, F_SETOWN_EX, &raw const owner) == 0
                && libc::fcntl(raw, libc::F_SETFL, libc::O_ASYNC) == 0
        };
        // SAFETY: the mapping is dropped only after the slot has been emptied.
        let ring = mapping.as_ref().map(|mapping| unsafe { PerfRing::new(mapping.0, page_size()) });
        let thread_timer = ThreadTimer {
            event: self.event,
            interval: self.interval,
            tid,
            thread_pointer: 0,
            driver: driver(raw),
            ring,
        };
        // SAFETY: `PerfEvent` keeps the descriptor and the mapping until it has emptied the slot.
        let slot = Slot::of_descriptor(raw).filter(|slot| signals && unsafe { slot.fill(thread_timer) })?;
        let (is_slow_to_close, held) = (self.is_slow_to_close, Some((descriptor, mapping, permit)));
        let event = PerfEvent { slot, had_no_room_for_buffer, is_slow_to_close, held };
        // SAFETY: the descriptor is open.
        (unsafe { ioctls::ENABLE(raw, 0) } == 0).then_some(event)
    }
}

impl PerfEvent {
    /// Whether the handler can read the event's buffer.
    pub fn is_mapped(&self) -> bool {
        self.held.as_ref().is_some_and(|(_, mapping, _)| mapping.is_some())
    }

    /// Whether it has no buffer only because the share of those was used up.
    pub fn had_no_room_for_buffer(&self) -> bool {
        self.had_no_room_for_buffer
    }

    /// For a clock, the thread's CPU time at which the next signal should come.
    pub fn due(&self) -> u64 {
        self.slot.due()
    }

    /// For a clock, the thread's CPU time up to which its samples stand.
    pub fn sampled_until(&self) -> u64 {
        self.slot.sampled_until()
    }

    /// Turns it on again, after its handler has left it off.
    pub fn enable(&self) {
        // SAFETY: the descriptor is open.
        self.held.iter().for_each(|held| _ = unsafe { ioctls::ENABLE(held.0.as_raw_fd(), 0) });
    }

    /// What `work` makes of its buffer, if it has one.
    pub fn with_ring<T>(&self, work: impl FnOnce(PerfRing) -> T) -> Option<T> {
        let Some((_, Some(mapping), _)) = &self.held else { return None };
        // SAFETY: the mapping outlives this call.
        Some(work(unsafe { PerfRing::new(mapping.0, page_size()) }))
    }

    /// Whether the event may have fired since the last signal that the thread took.
    pub fn may_have_undelivered(&self) -> bool {
        self.with_ring(PerfRing::has_records).unwrap_or(true)
    }

    /// How often it has, on a thread that takes no more signals.
    pub fn take_undelivered(&self) -> u64 {
        self.with_ring(|ring| ring.consume(|overflows, _| overflows)).unwrap_or(0)
    }

    /// Ends it, and gives a clock's schedule.
    pub fn stop(&mut self) -> Option<Pacing> {
        let held = self.held.take()?;
        // Closing is not enough, because a forked child may hold a copy of the descriptor.
        // SAFETY: the descriptor is open.
        unsafe { ioctls::DISABLE(held.0.as_raw_fd(), 0) };
        let Some(timer) = wait_for(|| self.slot.try_empty()) else {
            // A handler has been stopped in the middle, by a debugger perhaps, and will go on using these.
            std::mem::forget(held);
            return None;
        };
        // A handler that was running may have turned it on again.
        // SAFETY: as above.
        unsafe { ioctls::DISABLE(held.0.as_raw_fd(), 0) };
        if self.is_slow_to_close {
            super::slow_close::close(held);
        }
        timer.pacing().copied()
    }
}

impl Drop for PerfEvent {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Why the kernel refused a perf event, and the fix.
pub fn explain_refusal(error: &io::Error) -> String {
    match (error.raw_os_error(), procfs::perf_event_paranoid()) {
        (None, _) => error.to_string(),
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
