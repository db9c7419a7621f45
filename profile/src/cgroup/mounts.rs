//! Finds a cgroup's directory among the mounts of its hierarchy.
//!
//! The kernel gives both a process's cgroup and a mount's root as paths from the reader's cgroup namespace.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use super::{Version, open};

/// The most directories of one depth that are searched for a process, and the most bytes of each one's list.
const MAX_SEARCHED: usize = 4096;
const MAX_LIST_BYTES: u64 = 1 << 20;

/// A line of `mountinfo`.
struct Mount<'a> {
    /// The directory of the file system that is mounted.
    root: &'a str,
    point: &'a str,
    kind: &'a str,
    options: &'a str,
}

impl Mount<'_> {
    fn parse(line: &str) -> Option<Mount<'_>> {
        let (mount, file_system) = line.split_once(" - ")?;
        let (mut mount, mut file_system) = (mount.split(' '), file_system.split(' '));
        Some(Mount {
            root: mount.nth(3)?,
            point: mount.next()?,
            kind: file_system.next()?,
            options: file_system.nth(1)?,
        })
    }

    fn is_of(&self, version: Version) -> bool {
        match version {
            Version::V1 => self.kind == "cgroup" && self.options.split(',').any(|name| name == "cpu"),
            Version::V2 => self.kind == "cgroup2",
        }
    }
}

/// The directory of the cgroup at `path` and those above it, in the mount that shows the most of them.
pub(super) fn directories(
    pid: u32,
    version: Version,
    path: &Path,
    mountinfo: &str,
    root: &Path,
) -> Vec<PathBuf> {
    let mut covered = HashSet::new();
    let uppermost = mountinfo.lines().rev().filter_map(Mount::parse).filter(|it| covered.insert(it.point));
    let chains = uppermost.filter(|mount| mount.is_of(version)).filter_map(|mount| {
        let top = root.join(unescape(mount.point).trim_start_matches('/'));
        let own = locate(pid, path, Path::new(&unescape(mount.root)), &top)?;
        Some(own.ancestors().take_while(|it| it.starts_with(&top)).map(Path::to_owned).collect::<Vec<_>>())
    });
    chains.max_by_key(Vec::len).unwrap_or_default()
}

/// The directory of a cgroup, where the cgroup `mounted` is at `top`.
fn locate(pid: u32, path: &Path, mounted: &Path, top: &Path) -> Option<PathBuf> {
    let ((path_above, path), (mounted_above, mounted)) = (split_ascent(path), split_ascent(mounted));
    match mounted_above.checked_sub(path_above)? {
        0 => Some(top.join(path.strip_prefix(mounted).ok()?).components().collect::<PathBuf>())
            .filter(|directory| directory.is_dir()),
        // The mount is older than the namespace, which hides the names of the levels between them.
        hidden if mounted.as_os_str().is_empty() => {
            let mut level = vec![top.to_owned()];
            for _ in 0..hidden {
                let entries = level.iter().flat_map(|it| it.read_dir().into_iter().flatten().flatten());
                let directories = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
                level = directories.map(|entry| entry.path()).take(MAX_SEARCHED).collect();
            }
            let mut candidates = level.into_iter().map(|it| it.join(&path).components().collect::<PathBuf>());
            candidates.find(|directory| has_process(directory, pid))
        }
        _ => None,
    }
}

/// How many levels a path leads up from the namespace's root, and where it then leads down to.
fn split_ascent(path: &Path) -> (usize, PathBuf) {
    let ascent = path.components().filter(|&it| it == Component::ParentDir).count();
    (ascent, path.components().filter(|it| matches!(it, Component::Normal(_))).collect())
}

fn has_process(directory: &Path, pid: u32) -> bool {
    let Some(list) = open(&directory.join("cgroup.procs")) else { return false };
    BufReader::new(list.take(MAX_LIST_BYTES)).lines().map_while(Result::ok).any(|it| it.parse() == Ok(pid))
}

/// Undoes the kernel's octal escapes. The backslash's comes last, so that it cannot begin another.
fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}
