//! Tells the seccomp filters that may kill a process for a call from those that only refuse it.
//!
//! Only a privileged tracer can read a filter, so this goes by who installed it. Container runtimes and applications
//! return an error, and systemd's `SystemCallFilter=` kills. Its `@system-service` lacks `perf_event_open` and `bpf`,
//! and `~@resources` takes `sched_setattr` away.

use std::sync::LazyLock;

use rustix::thread::{SecureComputingMode, secure_computing_mode};

use crate::{cgroup, environ};

/// Why a process with such a filter opens no perf event, and the fix.
pub const MAY_KILL: &str = "systemd's seccomp filter may kill the process for perf_event_open; if its unit has no \
                            SystemCallFilter=, or has an errno in SystemCallErrorNumber=, add \
                            Environment=JPROF_TRUST_SECCOMP=1";

/// Whether this process must keep to the calls that any service makes.
pub fn may_kill() -> bool {
    // systemd's filter is there from the start.
    static MAY: LazyLock<bool> = LazyLock::new(|| {
        let read =
            |path: &str| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        secure_computing_mode() != Ok(SecureComputingMode::Disabled)
            && filter_may_kill(&read("/proc/self/environ"), &read("/proc/self/cgroup"))
    });
    *MAY
}

/// Whether the filter of a process may kill it, by its files `environ` and `cgroup` in `/proc`.
pub fn filter_may_kill(environ: &str, cgroups: &str) -> bool {
    let variable = |name| environ::variable(environ, name);
    // With cgroup v1, a container's other hierarchies may be those of its runtime's service.
    let hierarchy = |name| cgroup::memberships(cgroups).find(|&(controllers, _)| controllers == name);
    let is_service =
        hierarchy("name=systemd").or(hierarchy("")).is_some_and(|(_, path)| path.ends_with(".service"));
    (is_service || variable("INVOCATION_ID").is_some()) && variable("JPROF_TRUST_SECCOMP") != Some("1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_service_s_filter_may_kill() {
        for (environ, cgroups, may_kill) in [
            ("A=1\0INVOCATION_ID=0f\0", "0::/\n", true),
            ("", "0::/system.slice/shop.service\n", true),
            ("", "2:cpu:/\n1:name=systemd:/system.slice/shop.service\n", true),
            ("INVOCATION_ID=0f\0JPROF_TRUST_SECCOMP=0\0", "", true),
            ("INVOCATION_ID=0f\0JPROF_TRUST_SECCOMP=1\0", "0::/system.slice/shop.service\n", false),
            ("A=INVOCATION_ID=\0", "0::/system.slice/docker-0f.scope\n", false),
            ("", "1:name=systemd:/docker/0f\n0::/system.slice/containerd.service\n", false),
        ] {
            assert_eq!(filter_may_kill(environ, cgroups), may_kill, "{environ:?} {cgroups:?}");
        }
    }
}
