//! What the kernel's perf events permit the launcher itself.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};

/// `cpu-clock`, as type and config.
pub const CPU_CLOCK: (u32, u64) = (1, 0);
/// The type whose config is a tracepoint's id.
pub const TRACEPOINT: u32 = 2;
const TRACING: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

/// Opens a sampling event on this thread, without enabling it, and closes it again.
pub fn try_open((kind, config): (u32, u64), with_kernel: bool) -> io::Result<()> {
    let mut attributes = perf_event_attr::default();
    (attributes.size, attributes.type_, attributes.config) =
        (size_of::<perf_event_attr>() as u32, kind, config);
    attributes.__bindgen_anon_1.sample_period = 10_000_000;
    attributes.set_disabled(1);
    attributes.set_exclude_kernel((!with_kernel).into());
    attributes.set_exclude_hv(1);
    // SAFETY: the attributes are initialised, and state their own size.
    let result = unsafe {
        perf_event_open_sys::perf_event_open(&mut attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC.into())
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    drop(unsafe { OwnedFd::from_raw_fd(result) });
    Ok(())
}

/// The kernel's number for a tracepoint such as `sched:sched_switch`.
pub fn tracepoint_id(name: &str) -> Option<u64> {
    let read = |root| std::fs::read_to_string(format!("{root}/{}/id", name.replace(':', "/"))).ok();
    TRACING.into_iter().find_map(read)?.trim().parse().ok()
}

/// A number in `/proc/sys/kernel`.
pub fn kernel_setting(name: &str) -> Option<i64> {
    std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}
