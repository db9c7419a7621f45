//! A real limit on memory, at which the kernel kills the JVM.

use std::fs;
use std::path::{Path, PathBuf};

/// A cgroup with a limit, and a child without one for the JVM. Both are removed on drop.
pub struct MemoryCgroup(PathBuf);

impl MemoryCgroup {
    /// `None` if this user cannot make one. The name keeps those of tests apart.
    pub fn new(name: &str, limit: u64) -> Option<MemoryCgroup> {
        let first = Path::new("/sys/fs/cgroup/memory");
        let is_unified = !first.exists();
        let own = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = own.lines().find_map(|line| line.split_once(":memory:/")).map(|(_, path)| first.join(path));
        let root =
            own.filter(|own| own.exists()).unwrap_or(if is_unified { first.parent()? } else { first }.into());
        let group = root.join(format!("jprof-test-{name}-{}", std::process::id()));
        let group = fs::create_dir(&group).ok().map(|()| MemoryCgroup(group))?;
        let write = |file, text: &str| fs::write(group.0.join(file), text).ok();
        write(if is_unified { "memory.max" } else { "memory.limit_in_bytes" }, &limit.to_string())?;
        write(if is_unified { "memory.swap.max" } else { "memory.swappiness" }, "0");
        fs::create_dir(group.0.join("jvm")).ok().map(|()| group)
    }

    /// The words before a command that run it in the cgroup.
    pub fn wrapper(&self) -> [String; 4] {
        let enter = format!("echo $$ > {}; exec \"$@\"", self.0.join("jvm/cgroup.procs").display());
        ["sh".into(), "-c".into(), enter, "sh".into()]
    }
}

impl Drop for MemoryCgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(self.0.join("jvm"));
        _ = fs::remove_dir(&self.0);
    }
}
