//! How much the process may still take of the threads and the memory that the agent shares with the application.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit, getuid};

fn number(path: impl AsRef<Path>) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The first number after a name at the start of a line.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// The directories of this process's cgroup and of those above it. In a container some do not exist.
fn cgroups(controller: &str) -> Vec<PathBuf> {
    let listed = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups = listed.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let mut directories = Vec::new();
    for (names, group) in
        groups.filter(|(names, _)| names.split(',').any(|name| ["", controller].contains(&name)))
    {
        let directory = |group: &Path| PathBuf::from(format!("/sys/fs/cgroup/{names}{}", group.display()));
        directories.extend(Path::new(group).ancestors().map(directory));
    }
    directories
}

/// How many more threads may start, if that is under `enough`.
pub fn threads_below(enough: u64) -> Option<u64> {
    let in_cgroup = |group: PathBuf| {
        Some(number(group.join("pids.max"))?.saturating_sub(number(group.join("pids.current"))?))
    };
    let left = cgroups("pids").into_iter().filter_map(in_cgroup).chain(threads_of_user_left(enough)).min();
    left.filter(|&left| left < enough)
}

/// By `ulimit -u`, which binds all but root. The user's threads are counted only if the machine has nearly that many.
fn threads_of_user_left(enough: u64) -> Option<u64> {
    let limit = getrlimit(Resource::Nproc).current.filter(|_| !getuid().is_root())?;
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    let on_machine: u64 = load.split_once('/')?.1.split_whitespace().next()?.parse().ok()?;
    let of_process = |process: fs::DirEntry| {
        process.file_name().to_str()?.parse::<u32>().ok()?;
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        field(&status, "Threads:").filter(|_| field(&status, "Uid:") == Some(getuid().as_raw().into()))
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
            let limit = number(group.join(limit)).filter(|&limit| limit < UNLIMITED_FROM)?;
            let statistics = fs::read_to_string(group.join("memory.stat")).ok()?;
            let files =
                ["active", "inactive"].map(|list| field(&statistics, &format!("{prefix}{list}_file ")));
            Some(
                (limit + files.into_iter().flatten().sum::<u64>()).saturating_sub(number(group.join(usage))?),
            )
        })
    };
    let address_space = getrlimit(Resource::As).current.and_then(|limit| {
        Some(limit.saturating_sub(field(&fs::read_to_string("/proc/self/status").ok()?, "VmSize:")? << 10))
    });
    cgroups("memory").into_iter().filter_map(in_cgroup).chain(address_space).min()
}
