//! The pid by which a JVM knows itself, and which names its attach socket and its trigger file.
//!
//! A SIGQUIT with the wrong trigger file prints a thread dump, so this is never guessed.

use std::io::Read;
use std::path::Path;

use jprof_profile::symbols::TargetRoot;

use super::{Process, path_of};

/// Far more than a `stat` file has.
const MAX_STAT_BYTES: u64 = 4096;
/// Where `stat` has the start time, and the addresses of the code and the stack, counted from after the name.
const CONSTANT_FIELDS: [usize; 4] = [19, 23, 24, 25];

/// `maps` is the process's memory map. `None` if nothing tells.
pub fn find(process: &Process, maps: &str) -> Option<u32> {
    // Linux has this line from 4.1 on.
    let listed = process.status().ok()?.numbers("NSpid").last().copied();
    listed
        .or_else(|| process.shares_namespace("pid").then_some(process.pid))
        .or_else(|| maps.lines().find_map(of_own_counters))
        .or_else(|| in_own_proc(process))
}

/// A JVM names its file of counters after its pid. A monitoring tool maps those of others, but only to read.
fn of_own_counters(line: &str) -> Option<u32> {
    let path = Path::new(line.get(line.find('/')?..)?.trim_end_matches(" (deleted)"));
    let is_own = line.split_whitespace().nth(1) == Some("rw-s")
        && path.parent()?.file_name()?.to_str()?.starts_with("hsperfdata_");
    path.file_name()?.to_str()?.parse().ok().filter(|_| is_own)
}

/// Looks for the one entry of the container's `/proc` that describes this process.
fn in_own_proc(process: &Process) -> Option<u32> {
    let wanted = identity(&process.read("stat").ok()?)?;
    let namespace = process.namespace("pid")?;
    let search = || {
        let root = TargetRoot::of_process(process.pid)?;
        // A `/proc` of an outer namespace would give another number.
        if std::fs::read_link(path_of(&root.open_directory("/proc/1/ns")?).join("pid"))? != namespace {
            return Ok(Vec::new());
        }
        let is_wanted = |pid: &u32| {
            let mut stat = Vec::new();
            let file = root.open_file(format!("/proc/{pid}/stat"));
            file.and_then(|file| file.take(MAX_STAT_BYTES).read_to_end(&mut stat)).is_ok()
                && identity(&String::from_utf8_lossy(&stat)).as_ref() == Some(&wanted)
        };
        let proc = root.open_directory("/proc")?;
        let entries = std::fs::read_dir(path_of(&proc))?;
        Ok(entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(is_wanted)
            .collect())
    };
    match process.retry_as_user(search).ok()?[..] {
        [pid] => Some(pid),
        _ => None,
    }
}

/// The parts of a `stat` file that are the same in every namespace and at every moment.
fn identity(stat: &str) -> Option<String> {
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<&str> = rest.split_whitespace().collect();
    let constant: Option<Vec<&str>> =
        CONSTANT_FIELDS.iter().map(|&index| fields.get(index).copied()).collect();
    Some(format!("{name} {}", constant?.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_counters_that_the_jvm_writes_give_its_pid() {
        let ends = [
            "rw-s 0 00:2f 7 /tmp/hsperfdata_app/12",
            "rw-s 0 00:2f 7 /tmp/hsperfdata_app/12 (deleted)",
            "r--s 0 00:2f 7 /tmp/hsperfdata_app/13",
            "rw-s 0 00:2f 7 /var/queue/14",
        ];
        assert_eq!(
            ends.map(|end| of_own_counters(&format!("1000-2000 {end}"))),
            [Some(12), Some(12), None, None]
        );
    }
}
