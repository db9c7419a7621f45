//! A cgroup with a CPU limit, where this user can make one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Java, Jvm, wait_until};

/// The cgroup. It must outlive the JVM in it, and is removed on drop.
pub struct CpuLimit {
    group: PathBuf,
    quota: PathBuf,
}

impl CpuLimit {
    /// A limit of this many percent of one core. Tests that may run together differ in that.
    pub fn of_percent(percent: u32) -> Option<CpuLimit> {
        let hierarchies = [("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us"), ("/sys/fs/cgroup", "cpu.max")];
        hierarchies.into_iter().find_map(|(root, file)| {
            let group = Path::new(root).join(format!("jprof-test-{}-{percent}", std::process::id()));
            let limit = fs::create_dir(&group).ok().map(|()| CpuLimit { quota: group.join(file), group })?;
            (limit.quota.exists() && limit.set_percent(percent).is_ok()).then_some(limit)
        })
    }

    /// Changes the limit.
    pub fn set_percent(&self, percent: u32) -> io::Result<()> {
        fs::write(&self.quota, (percent * 1000).to_string())
    }

    /// Gives it this many times the usual weight, up to 100. Between cgroups, nice counts for nothing.
    pub fn set_weight(&self, factor: u32) -> io::Result<()> {
        let (file, usual) =
            if self.quota.ends_with("cpu.max") { ("cpu.weight", 100) } else { ("cpu.shares", 1024) };
        fs::write(self.group.join(file), (usual * factor).to_string())
    }

    /// Moves a JVM into it.
    pub fn apply_to(&self, jvm: &Jvm) {
        fs::write(self.group.join("cgroup.procs"), jvm.pid()).unwrap();
    }

    /// Has a JVM start in it, as in a container.
    pub fn around(&self, java: Java) -> Java {
        java.under(["sh", "-c", "echo $$ > \"$0\" && exec \"$@\""]).under([self.group.join("cgroup.procs")])
    }
}

impl Drop for CpuLimit {
    fn drop(&mut self) {
        wait_until("the cgroup is empty", || fs::remove_dir(&self.group).is_ok());
    }
}
