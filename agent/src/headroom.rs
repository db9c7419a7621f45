//! How much the process may still take of the threads and the memory that the agent shares with the application.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Resource, getrlimit, getuid};

use crate::procfs::{cgroups, numeric_field, read, read_number};

/// How many more threads may start, if that is under `enough`.
pub fn threads_below(enough: u64) -> Option<u64> {
    let in_cgroup = |group: PathBuf| {
        Some(
            read_number::<u64>(group.join("pids.max"))?
                .saturating_sub(read_number::<u64>(group.join("pids.current"))?),
        )
    };
    let left = cgroups("pids").into_iter().filter_map(in_cgroup).chain(threads_of_user_left(enough)).min();
    left.filter(|&left| left < enough)
}

/// By `ulimit -u`, which binds all but root. The user's threads are counted only if the machine has nearly that many.
fn threads_of_user_left(enough: u64) -> Option<u64> {
    let limit = getrlimit(Resource::Nproc).current.filter(|_| !getuid().is_root())?;
    let load = read("/proc/loadavg")?;
    let on_machine: u64 = load.split_once('/')?.1.split_whitespace().next()?.parse().ok()?;
    let of_process = |process: fs::DirEntry| {
        process.file_name().to_str()?.parse::<u32>().ok()?;
        let status = read(process.path().join("status"))?;
        numeric_field(&status, "Threads")
            .filter(|_| numeric_field(&status, "Uid") == Some(getuid().as_raw().into()))
    };
    let processes = (on_machine + enough > limit).then(|| fs::read_dir("/proc").ok())??;
    Some(limit.saturating_sub(processes.flatten().filter_map(of_process).sum()))
}

/// A cgroup that limits memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryCgroup {
    /// Its limit in bytes.
    pub limit: u64,
    /// The bytes that it uses. File pages count as free: the kernel drops them.
    pub used: u64,
}

impl MemoryCgroup {
    fn read(group: PathBuf) -> Option<MemoryCgroup> {
        const UNLIMITED_FROM: u64 = 1 << 60;
        const NAMES: [[&str; 3]; 2] = [
            ["memory.max", "memory.current", ""],
            ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"],
        ];
        NAMES.iter().find_map(|[limit, usage, prefix]| {
            let (own_limit, statistics) =
                (read_number::<u64>(group.join(limit))?, read(group.join("memory.stat"))?);
            let files = ["active", "inactive"]
                .map(|list| numeric_field(&statistics, &format!("{prefix}{list}_file")));
            // Version 1 also tells the limit of the groups above, which a container does not see.
            let limit =
                numeric_field(&statistics, "hierarchical_memory_limit").unwrap_or(own_limit).min(own_limit);
            let used =
                read_number::<u64>(group.join(usage))?.saturating_sub(files.into_iter().flatten().sum());
            (limit < UNLIMITED_FROM).then_some(MemoryCgroup { limit, used })
        })
    }

    fn left(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }
}

/// Of this process's cgroup and those above it, the one that has the least room left under its limit.
pub fn tightest_cgroup() -> Option<MemoryCgroup> {
    cgroups("memory").into_iter().filter_map(MemoryCgroup::read).min_by_key(MemoryCgroup::left)
}

/// The bytes of the machine's memory that are in use, without the page cache, and those that it has.
pub fn machine_memory() -> Option<[u64; 2]> {
    let figures = read("/proc/meminfo")?;
    let (all, available) = (numeric_field(&figures, "MemTotal")?, numeric_field(&figures, "MemAvailable")?);
    Some([all.saturating_sub(available) << 10, all << 10])
}

/// The bytes left under the limits of the cgroup and of `ulimit -v`.
pub fn memory() -> Option<u64> {
    let address_space = getrlimit(Resource::As).current.and_then(|limit| {
        Some(limit.saturating_sub(numeric_field(&read("/proc/self/status")?, "VmSize")? << 10))
    });
    tightest_cgroup().map(|group| group.left()).into_iter().chain(address_space).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_cgroups_give_a_limit_and_a_use_without_the_page_cache() {
        let of_files = |files: [(&str, &str); 3]| {
            let group = tempfile::tempdir().unwrap();
            files.iter().for_each(|(name, text)| fs::write(group.path().join(name), text).unwrap());
            MemoryCgroup::read(group.path().into()).map(|group| [group.limit, group.used])
        };
        let second =
            |limit| [("memory.max", limit), ("memory.current", "70\n"), ("memory.stat", "active_file 20\n")];
        assert_eq!([of_files(second("100\n")), of_files(second("max\n"))], [Some([100, 50]), None]);
        let below_a_limit = [
            ("memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory.usage_in_bytes", "70\n"),
            ("memory.stat", "hierarchical_memory_limit 200\ntotal_inactive_file 10\n"),
        ];
        assert_eq!(of_files(below_a_limit), Some([200, 60]));
    }
}
