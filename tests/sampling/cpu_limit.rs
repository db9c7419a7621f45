//! A cgroup with a CPU limit, where this user can make one.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Jvm, wait_until};

/// The cgroup. It must outlive the JVM in it, and is removed on drop.
pub struct CpuLimit(PathBuf);

impl CpuLimit {
    /// A limit of this many percent of one core. Tests that may run together differ in that.
    pub fn of_percent(percent: u32) -> Option<CpuLimit> {
        let hierarchies = [("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us"), ("/sys/fs/cgroup", "cpu.max")];
        hierarchies.into_iter().find_map(|(root, file)| {
            let group = Path::new(root).join(format!("jprof-test-{}-{percent}", std::process::id()));
            let limit = fs::create_dir(&group).ok().map(|()| CpuLimit(group))?;
            let quota = Some(limit.0.join(file)).filter(|quota| quota.exists())?;
            fs::write(quota, (percent * 1000).to_string()).ok().map(|()| limit)
        })
    }

    /// Moves a JVM into it.
    pub fn apply_to(&self, jvm: &Jvm) {
        fs::write(self.0.join("cgroup.procs"), jvm.pid()).unwrap();
    }
}

impl Drop for CpuLimit {
    fn drop(&mut self) {
        wait_until("the cgroup is empty", || fs::remove_dir(&self.0).is_ok());
    }
}
