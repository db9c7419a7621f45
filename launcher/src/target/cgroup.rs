//! What a process's cgroups say of it, in either version of the hierarchy.

use std::path::{Path, PathBuf};
use std::{fs, io};

use jprof_profile::cgroup::CpuGroup;
use procfs_core::ProcessCGroups;

use super::Process;

impl Process {
    /// Whether it cannot run: stopped by a signal or a debugger, or frozen with its cgroup.
    pub fn is_suspended(&self) -> bool {
        self.status().is_ok_and(|status| status.is_stopped()) || self.is_frozen()
    }

    /// Whether its cgroup is frozen, as by `docker pause`.
    pub fn is_frozen(&self) -> bool {
        let holds = |file, text| fs::read_to_string(file).is_ok_and(|state| state.contains(text));
        self.cgroups("freezer").iter().any(|group| {
            holds(group.join("cgroup.events"), "frozen 1") || holds(group.join("freezer.state"), "FROZEN")
        })
    }

    /// The `pids.max` that its cgroup, or one above that, has reached.
    pub(super) fn reached_task_limit(&self) -> Option<u64> {
        let reached = |group: &Path| {
            let number = |name| fs::read_to_string(group.join(name)).ok()?.trim().parse::<u64>().ok();
            number("pids.max").filter(|&limit| number("pids.current") >= Some(limit))
        };
        self.cgroups("pids").iter().flat_map(|group| group.ancestors()).find_map(reached)
    }

    /// Its cgroup for the `cpu` controller and those above it: in this process's mounts, which on a host show them all,
    /// or else in its own.
    pub fn cpu_groups(&self) -> Vec<CpuGroup> {
        let cgroups = self.read("cgroup").unwrap_or_default();
        let under = |mountinfo: io::Result<String>, root: &str| {
            CpuGroup::of_process(self.pid, &cgroups, &mountinfo.unwrap_or_default(), Path::new(root))
        };
        let groups = under(Process::own().and_then(|own| own.read("mountinfo")), "/");
        if groups.is_empty() {
            under(self.read("mountinfo"), &format!("/proc/{}/root", self.pid))
        } else {
            groups
        }
    }

    fn cgroups(&self, controller: &str) -> Vec<PathBuf> {
        self.parse("cgroup").map(|groups| directories(groups, controller)).unwrap_or_default()
    }
}

/// The directories that may have a controller's files. The entry for version 2 lists no controllers.
fn directories(groups: ProcessCGroups, controller: &str) -> Vec<PathBuf> {
    (groups.into_iter())
        .filter(|group| group.controllers.is_empty() || group.controllers.iter().any(|it| it == controller))
        .map(|group| format!("/sys/fs/cgroup/{}{}", group.controllers.join(","), group.pathname).into())
        .collect()
}

#[cfg(test)]
mod tests {
    use procfs_core::FromRead;

    use super::*;

    #[test]
    fn a_controller_is_looked_for_in_both_hierarchies() {
        let groups = ProcessCGroups::from_read(&b"3:cpu:/a\n2:freezer,pids:/b:c\n0::/d\n"[..]).unwrap();
        let expected = ["/sys/fs/cgroup/freezer,pids/b:c", "/sys/fs/cgroup/d"].map(PathBuf::from);
        assert_eq!(directories(groups, "pids"), expected);
    }
}
