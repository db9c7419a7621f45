//! What the kernel's perf events permit the launcher, and what they would permit a JVM.

use std::ffi::CStr;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use jprof_profile::seccomp;
use perf_event_open_sys::bindings::{
    HW_BREAKPOINT_X, PERF_FLAG_FD_CLOEXEC, PERF_TYPE_BREAKPOINT, perf_event_attr,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::target::Process;

/// `cpu-clock`, as type and config.
pub const CPU_CLOCK: (u32, u64) = (1, 0);
/// The type whose config is a tracepoint's id.
pub const TRACEPOINT: u32 = 2;
const TRACING: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

/// Who may open perf events that see the kernel.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// `kernel.perf_event_paranoid`.
    pub paranoid: i64,
    /// Whether `CAP_PERFMON` lifts that. `CAP_SYS_ADMIN` always does.
    honours_perfmon: bool,
}

/// What a process gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Perf events, with kernel frames.
    Open,
    /// None, because of `perf_event_paranoid`.
    Refused,
    /// What its seccomp filter allows. Docker's allows perf events only with one of the capabilities.
    UpToSeccomp,
    /// None, because its seccomp filter may kill it for trying.
    Untried,
}

impl Policy {
    /// This kernel's; `None` if it has no perf events.
    pub fn read() -> Option<Policy> {
        let paranoid = kernel_setting("perf_event_paranoid")?;
        // The capability came with Linux 5.8.
        let has_perfmon =
            kernel_setting("cap_last_cap") >= Some(CapabilitySet::PERFMON.bits().ilog2().into());
        Some(Policy { paranoid, honours_perfmon: has_perfmon && (paranoid <= 2 || try_perfmon()) })
    }

    /// The least capability that opens perf events.
    pub fn capability(&self) -> &'static str {
        if self.honours_perfmon { "CAP_PERFMON" } else { "CAP_SYS_ADMIN" }
    }

    /// What this process gets. Its capabilities count only in the first user namespace, whose map is the identity.
    pub fn access_of(&self, process: &Process) -> Access {
        let Ok(status) = process.status() else { return Access::Refused };
        let is_nested =
            process.read("uid_map").is_ok_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"]));
        let held = u64::from_str_radix(status.field("CapEff"), 16).ok().filter(|_| !is_nested);
        let has_filter = status.field("Seccomp") == "2";
        let read = |name| process.read(name).unwrap_or_default();
        if has_filter && seccomp::filter_may_kill(&read("environ"), &read("cgroup")) {
            return Access::Untried;
        }
        self.access(CapabilitySet::from_bits_retain(held.unwrap_or(0)), has_filter)
    }

    fn access(&self, held: CapabilitySet, has_seccomp_filter: bool) -> Access {
        let is_capable = held.contains(CapabilitySet::SYS_ADMIN)
            || self.honours_perfmon && held.contains(CapabilitySet::PERFMON);
        match (is_capable, self.paranoid) {
            (false, 2..) => Access::Refused,
            (false, _) if has_seccomp_filter => Access::UpToSeccomp,
            _ => Access::Open,
        }
    }
}

/// Whether `CAP_PERFMON` is enough above level 2. Linux takes such a level for 2, but Debian's and Ubuntu's kernels
/// refuse every event to a process without `CAP_SYS_ADMIN`, and the level at which they do so differs.
///
/// A thread gives up every other capability, and tries an event that level 2 allows to anybody.
fn try_perfmon() -> bool {
    let attempt = || {
        let mut sets = capabilities(None)?;
        sets.effective = sets.permitted & CapabilitySet::PERFMON;
        set_capabilities(None, sets)?;
        try_open(CPU_CLOCK, false)
    };
    std::thread::Builder::new().spawn(attempt).is_ok_and(|thread| matches!(thread.join(), Ok(Ok(()))))
}

/// Opens a sampling event on this thread, without enabling it, and closes it again.
pub fn try_open((kind, config): (u32, u64), with_kernel: bool) -> io::Result<()> {
    let mut attributes = perf_event_attr { type_: kind, config, ..Default::default() };
    attributes.__bindgen_anon_1.sample_period = 10_000_000;
    attributes.set_disabled(1);
    attributes.set_exclude_kernel((!with_kernel).into());
    attributes.set_exclude_hv(1);
    open(attributes, 0, -1).map(drop)
}

/// The same for a breakpoint on a function.
pub fn try_breakpoint() -> io::Result<()> {
    let mut attributes =
        perf_event_attr { type_: PERF_TYPE_BREAKPOINT, bp_type: HW_BREAKPOINT_X, ..Default::default() };
    attributes.__bindgen_anon_3.bp_addr = try_breakpoint as *const () as u64;
    attributes.__bindgen_anon_4.bp_len = size_of::<usize>() as u64;
    attributes.set_disabled(1);
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    open(attributes, 0, -1).map(drop)
}

/// The same for a kprobe.
pub fn try_kprobe(function: &CStr) -> io::Result<()> {
    let kind = std::fs::read_to_string("/sys/bus/event_source/devices/kprobe/type")?;
    let mut attributes =
        perf_event_attr { type_: kind.trim().parse().map_err(io::Error::other)?, ..Default::default() };
    attributes.__bindgen_anon_3.kprobe_func = function.as_ptr() as u64;
    attributes.set_disabled(1);
    open(attributes, 0, -1).map(drop)
}

/// Opens an event for a thread, a processor or both, where -1 stands for any.
pub fn open(mut attributes: perf_event_attr, thread: i32, processor: i32) -> io::Result<OwnedFd> {
    if seccomp::may_kill() {
        return Err(io::Error::other(seccomp::MAY_KILL));
    }
    attributes.size = size_of::<perf_event_attr>() as u32;
    // SAFETY: the attributes are initialised, and state their own size.
    let result = unsafe {
        perf_event_open_sys::perf_event_open(
            &mut attributes,
            thread,
            processor,
            -1,
            PERF_FLAG_FD_CLOEXEC.into(),
        )
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result) })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cap_perfmon_counts_and_is_advised_only_where_the_kernel_honours_it() {
        use Access::{Open, Refused, UpToSeccomp};
        let held = [CapabilitySet::empty(), CapabilitySet::PERFMON, CapabilitySet::SYS_ADMIN];
        for (paranoid, honours_perfmon, has_filter, expected, advice) in [
            (1, true, false, [Open, Open, Open], "CAP_PERFMON"),
            (1, true, true, [UpToSeccomp, Open, Open], "CAP_PERFMON"),
            (2, true, false, [Refused, Open, Open], "CAP_PERFMON"),
            (3, true, false, [Refused, Open, Open], "CAP_PERFMON"),
            (3, false, false, [Refused, Refused, Open], "CAP_SYS_ADMIN"),
            (4, false, true, [Refused, Refused, Open], "CAP_SYS_ADMIN"),
        ] {
            let policy = Policy { paranoid, honours_perfmon };
            assert_eq!(
                (held.map(|held| policy.access(held, has_filter)), policy.capability()),
                (expected, advice)
            );
        }
    }
}
