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

/// The bytes left under the limits of the cgroup and of `ulimit -v`. File pages count as free: the kernel drops them.
pub fn memory() -> Option<u64> {
    const UNLIMITED_FROM: u64 = 1 << 60;
    const NAMES: [[&str; 3]; 2] =
        [["memory.max", "memory.current", ""], ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"]];
    let in_cgroup = |group: PathBuf| {
        NAMES.iter().find_map(|[limit, usage, prefix]| {
            let limit = read_number::<u64>(group.join(limit)).filter(|&limit| limit < UNLIMITED_FROM)?;
            let statistics = read(group.join("memory.stat"))?;
            let files = ["active", "inactive"]
                .map(|list| numeric_field(&statistics, &format!("{prefix}{list}_file")));
            Some(
                (limit + files.into_iter().flatten().sum::<u64>())
                    .saturating_sub(read_number::<u64>(group.join(usage))?),
            )
        })
    };
    let address_space = getrlimit(Resource::As).current.and_then(|limit| {
        Some(limit.saturating_sub(numeric_field(&read("/proc/self/status")?, "VmSize")? << 10))
    });
    cgroups("memory").into_iter().filter_map(in_cgroup).chain(address_space).min()
}
