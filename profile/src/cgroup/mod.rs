//! The CPU quotas of a process's cgroups and how they have throttled it, in either version of the hierarchy.

mod mounts;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::model::Nanos;

const NANOS_PER_MICROSECOND: u64 = 1000;

/// A version of the cgroup hierarchy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// A hierarchy for each controller.
    V1,
    /// The unified hierarchy.
    V2,
}

/// A cgroup in the hierarchy that has the `cpu` controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuGroup {
    /// Its directory.
    pub directory: PathBuf,
    /// The hierarchy's version.
    pub version: Version,
}

/// The processor time that a cgroup may use in each period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// The time.
    pub time: Nanos,
    /// The period.
    pub period: Nanos,
}

impl Quota {
    /// The time in each second.
    pub fn per_second(self) -> Nanos {
        let nanos = (u128::from(self.time.0) * 1_000_000_000).checked_div(self.period.0.into());
        Nanos(nanos.and_then(|nanos| nanos.try_into().ok()).unwrap_or(u64::MAX))
    }
}

/// What a cgroup's own quota has done since the cgroup was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Throttling {
    /// The periods in which a thread ran.
    pub periods: u64,
    /// Those in which the quota ran out.
    pub throttled_periods: u64,
    /// The time spent throttled, added up over the processors.
    pub time: Nanos,
}

impl CpuGroup {
    /// A process's cgroup, then those above it that are mounted under `root`. It is empty if none is.
    ///
    /// The texts are those of `/proc/PID/cgroup`, and of the `mountinfo` of a process whose root is `root`.
    pub fn of_process(pid: u32, cgroups: &str, mountinfo: &str, root: &Path) -> Vec<CpuGroup> {
        let Some((version, path)) = membership(cgroups) else { return Vec::new() };
        let directories = mounts::directories(pid, version, Path::new(path), mountinfo, root);
        directories.into_iter().map(|directory| CpuGroup { directory, version }).collect()
    }

    /// The name of the file that sets its quota.
    pub fn quota_file(&self) -> &'static str {
        match self.version {
            Version::V1 => "cpu.cfs_quota_us",
            Version::V2 => "cpu.max",
        }
    }

    /// Its own quota, if it has one.
    pub fn quota(&self) -> Option<Quota> {
        let text = self.read(self.quota_file())?;
        let mut words = text.split_whitespace();
        // No limit is `-1` or `max`.
        let time = microseconds(words.next()?)?;
        let period = match self.version {
            Version::V1 => microseconds(self.read("cpu.cfs_period_us")?.trim())?,
            Version::V2 => microseconds(words.next()?)?,
        };
        (time > Nanos(0) && period > Nanos(0)).then_some(Quota { time, period })
    }

    /// Its `cpu.stat`, which leaves out what the quotas above it have done.
    pub fn throttling(&self) -> Option<Throttling> {
        let text = self.read("cpu.stat")?;
        Some(Throttling {
            periods: field(&text, "nr_periods")?.parse().ok()?,
            throttled_periods: field(&text, "nr_throttled")?.parse().ok()?,
            time: self.throttled_time(&text)?,
        })
    }

    /// The time for which any quota has throttled it, even one above what is mounted. Linux has it from 6.6.
    pub fn time_throttled_by_any(&self) -> Option<Nanos> {
        self.throttled_time(&self.read("cpu.stat.local")?)
    }

    fn throttled_time(&self, text: &str) -> Option<Nanos> {
        match self.version {
            Version::V1 => field(text, "throttled_time")?.parse().ok().map(Nanos),
            Version::V2 => microseconds(field(text, "throttled_usec")?),
        }
    }

    /// The kernel gives each of these files in one read.
    fn read(&self, name: &str) -> Option<String> {
        let mut buffer = [0; 1024];
        let length = open(&self.directory.join(name))?.read(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
    }
}

/// Another process may have mounted anything in a cgroup's place, such as a pipe.
fn open(path: &Path) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY;
    rustix::fs::open(path, flags, Mode::empty()).ok().map(File::from)
}

/// The controllers and the path on each line of `/proc/PID/cgroup`. That of version 2 lists no controllers.
pub fn memberships(cgroups: &str) -> impl Iterator<Item = (&str, &str)> {
    cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
}

/// The hierarchy that has the controller, and the path in it.
fn membership(cgroups: &str) -> Option<(Version, &str)> {
    let first =
        memberships(cgroups).find(|(controllers, _)| controllers.split(',').any(|name| name == "cpu"));
    let second = || memberships(cgroups).find(|(controllers, _)| controllers.is_empty());
    first.map(|(_, path)| (Version::V1, path)).or_else(|| second().map(|(_, path)| (Version::V2, path)))
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
}

fn microseconds(text: &str) -> Option<Nanos> {
    text.parse::<u64>().ok()?.checked_mul(NANOS_PER_MICROSECOND).map(Nanos)
}
