//! A process, as `/proc` shows it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use procfs_core::FromRead;
use procfs_core::process::{LimitValue, Limits, Stat};
use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};

use super::User;

/// Enough for the `maps` of a JVM at a raised `vm.max_map_count`.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// One process. It is held by its directory in `/proc`, so a reused pid is never mistaken for it.
#[derive(Debug)]
pub struct Process {
    /// Its pid, as the launcher sees it.
    pub pid: u32,
    /// Whom it runs as.
    pub user: User,
    directory: OwnedFd,
    pidfd: OnceLock<OwnedFd>,
}

/// The text of `/proc/PID/status` at one moment.
pub struct ProcessStatus(String);

impl ProcessStatus {
    /// The value on the line with this name; empty if there is none.
    pub fn field(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or("").trim()
    }

    /// The decimal numbers on a line.
    pub fn numbers(&self, name: &str) -> Vec<u32> {
        self.field(name).split_whitespace().filter_map(|word| word.parse().ok()).collect()
    }

    /// Whether a bit is set in a line that holds a hexadecimal mask.
    fn has_bit(&self, name: &str, bit: u32) -> bool {
        u64::from_str_radix(self.field(name), 16).is_ok_and(|mask| mask >> bit & 1 == 1)
    }

    /// Whether the process has a handler for the signal.
    pub fn catches(&self, signal: Signal) -> bool {
        self.has_bit("SigCgt", signal.as_raw() as u32 - 1)
    }

    /// Whether the process ignores the signal.
    pub fn ignores(&self, signal: Signal) -> bool {
        self.has_bit("SigIgn", signal.as_raw() as u32 - 1)
    }

    /// Whether the thread blocks the signal.
    pub fn blocks(&self, signal: Signal) -> bool {
        self.has_bit("SigBlk", signal.as_raw() as u32 - 1)
    }

    /// Whether a signal or a debugger has stopped it.
    pub fn is_stopped(&self) -> bool {
        self.field("State").starts_with(['T', 't'])
    }

    /// Whether its first thread has ended. The others may run on.
    pub fn has_leader_exited(&self) -> bool {
        self.field("State").starts_with(['Z', 'X'])
    }

    /// Whether it has ended, and only waits for its parent.
    pub fn is_zombie(&self) -> bool {
        self.has_leader_exited() && self.numbers("Threads").iter().all(|&threads| threads <= 1)
    }
}

impl Process {
    /// The process or thread with this id.
    pub fn open(pid: u32) -> io::Result<Process> {
        Process::at(&format!("/proc/{pid}"), pid)
    }

    /// The launcher itself.
    pub fn own() -> io::Result<Process> {
        Process::at("/proc/self", std::process::id())
    }

    /// Every process, by rising pid.
    pub fn all() -> io::Result<impl Iterator<Item = Process>> {
        let pids =
            std::fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(pids.filter_map(|pid| Process::open(pid).ok()))
    }

    fn at(path: &str, pid: u32) -> io::Result<Process> {
        let directory = File::open(path)?.into();
        let mut process = Process { pid, user: User::default(), directory, pidfd: OnceLock::new() };
        let status = process.status()?;
        let effective = |name| status.numbers(name).get(1).copied().ok_or(io::ErrorKind::InvalidData);
        process.user =
            User { uid: effective("Uid")?, gid: effective("Gid")?, groups: status.numbers("Groups") };
        Ok(process)
    }

    /// Looks into the process, as its user if need be: root lacks `CAP_SYS_PTRACE` in most containers.
    pub fn retry_as_user<T: Send>(&self, work: impl Fn() -> io::Result<T> + Send) -> io::Result<T> {
        match work() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => self.user.run_as(work),
            result => result,
        }
    }

    /// Opens an entry of its directory in `/proc`.
    pub fn entry(&self, name: &str, flags: OFlags) -> io::Result<OwnedFd> {
        self.retry_as_user(|| {
            Ok(rustix::fs::openat(&self.directory, name, flags | OFlags::CLOEXEC, Mode::empty())?)
        })
    }

    /// The text of a file in its directory.
    pub fn read(&self, name: &str) -> io::Result<String> {
        let mut bytes = Vec::new();
        File::from(self.entry(name, OFlags::RDONLY)?).take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A file in its directory, parsed. The parsers take only UTF-8, so they get [`Process::read`]'s text.
    pub(super) fn parse<T: FromRead>(&self, name: &str) -> Option<T> {
        T::from_read(self.read(name).ok()?.as_bytes()).ok()
    }

    /// Where a link in its directory points.
    pub fn link(&self, name: &str) -> io::Result<PathBuf> {
        self.retry_as_user(|| std::fs::read_link(path_of(&self.directory).join(name)))
    }

    /// The numbered entries of `task` or `fd`; none if they cannot be listed.
    pub fn numeric_entries(&self, name: &str) -> impl Iterator<Item = u32> + use<> {
        let entries = self.entry(name, OFlags::RDONLY).ok().and_then(|directory| Dir::new(directory).ok());
        entries.into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str().ok()?.parse().ok())
    }

    /// Its status now.
    pub fn status(&self) -> io::Result<ProcessStatus> {
        self.read("status").map(ProcessStatus)
    }

    /// Whether it has ended.
    pub fn has_exited(&self) -> bool {
        match self.status() {
            Ok(status) => status.is_zombie(),
            Err(error) => matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENOENT)),
        }
    }

    /// Holds on to it, so that its exit status can still be read when its parent has collected it.
    pub fn open_pidfd(&self) {
        let pidfd = Pid::from_raw(self.pid as i32)
            .and_then(|pid| rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok());
        // While the process is there, its pid is nobody else's.
        if let Some(pidfd) = pidfd.filter(|_| self.status().is_ok()) {
            let _ = self.pidfd.set(pidfd);
        }
    }

    pub(super) fn pidfd(&self) -> Option<&OwnedFd> {
        self.pidfd.get()
    }

    pub(super) fn directory(&self) -> &OwnedFd {
        &self.directory
    }

    /// The most file descriptors that it may have.
    pub fn descriptor_limit(&self) -> Option<u64> {
        match self.parse::<Limits>("limits")?.max_open_files.soft_limit {
            LimitValue::Value(limit) => Some(limit),
            LimitValue::Unlimited => None,
        }
    }

    /// The CPU time that it has used, in clock ticks.
    pub fn cpu_ticks(&self) -> u64 {
        self.parse::<Stat>("stat").map_or(0, |stat| stat.utime + stat.stime)
    }

    /// The pids of its children.
    pub fn children(&self) -> Vec<u32> {
        let lists =
            self.numeric_entries("task").filter_map(|tid| self.read(&format!("task/{tid}/children")).ok());
        lists.collect::<String>().split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
    }

    /// The kernel's name for it, of at most 15 bytes.
    pub fn name(&self) -> String {
        self.read("comm").unwrap_or_default().trim_end().to_owned()
    }

    /// The status of each of its threads, oldest first.
    pub fn thread_statuses(&self) -> impl Iterator<Item = ProcessStatus> {
        self.numeric_entries("task")
            .filter_map(|tid| self.read(&format!("task/{tid}/status")).ok().map(ProcessStatus))
    }

    /// When it began, in clock ticks since boot.
    pub fn start_ticks(&self) -> u64 {
        self.parse::<Stat>("stat").map_or(0, |stat| stat.starttime)
    }

    /// How long it has run.
    pub fn age(&self) -> Duration {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        let start = self.start_ticks() as f64 / rustix::param::clock_ticks_per_second() as f64;
        Duration::try_from(now).unwrap_or_default().saturating_sub(Duration::from_secs_f64(start))
    }

    /// What identifies its namespace of this kind, such as `mnt` or `net`.
    pub fn namespace(&self, kind: &str) -> Option<PathBuf> {
        self.link(&format!("ns/{kind}")).ok()
    }

    /// Whether it is in the launcher's namespace of this kind.
    pub fn shares_namespace(&self, kind: &str) -> bool {
        self.namespace(kind) == std::fs::read_link(format!("/proc/self/ns/{kind}")).ok()
    }

    /// Whether a path means the same to it as to the launcher.
    pub fn shares_files(&self) -> bool {
        let identity = |stat: rustix::fs::Stat| (stat.st_dev, stat.st_ino);
        let root = self.retry_as_user(|| Ok(rustix::fs::statat(&self.directory, "root", AtFlags::empty())?));
        self.shares_namespace("mnt") && root.ok().map(identity) == rustix::fs::stat("/").ok().map(identity)
    }

    /// A path that the kernel gave for one of its files, as the process itself would write it.
    pub fn inner_path(&self, outer: &Path) -> Option<PathBuf> {
        // Under chroot, the kernel's paths start with that of the process's root.
        Some(Path::new("/").join(outer.strip_prefix(self.link("root").ok()?).ok()?))
    }

    /// Sends a signal to this process and no other.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        match rustix::process::pidfd_send_signal(&self.directory, signal) {
            // Linux before 5.1 lacks the call, and older seccomp profiles refuse it.
            Err(Errno::NOSYS | Errno::PERM) if !self.has_exited() => {
                let pid = Pid::from_raw(self.pid as i32).ok_or(Errno::SRCH)?;
                Ok(rustix::process::kill_process(pid, signal)?)
            }
            result => Ok(result?),
        }
    }

    /// Signals one of its threads. This fails where `/proc` numbers them otherwise than the launcher's kernel calls do.
    pub fn signal_thread(&self, tid: u32, signal: Signal) -> io::Result<()> {
        if std::fs::read_link("/proc/self")?.as_os_str() != std::process::id().to_string().as_str()
            || self.has_exited()
        {
            return Err(Errno::SRCH.into());
        }
        // SAFETY: the call takes no pointer.
        match unsafe { libc::syscall(libc::SYS_tgkill, self.pid, tid, signal.as_raw()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// A short path to whatever a descriptor holds, for the calls that take no descriptor.
pub fn path_of(descriptor: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use rustix::process::{Resource, getrlimit};

    use super::*;

    #[test]
    fn a_threads_name_may_hold_any_bytes() {
        let check = || {
            rustix::thread::set_name(c"a) S 1:\n\xe7\xba").unwrap();
            let thread = Process::open(rustix::thread::gettid().as_raw_pid() as u32).unwrap();
            let stat: Stat = thread.parse("stat").unwrap();
            assert_eq!((stat.comm.as_str(), stat.state), ("a) S 1:\n\u{fffd}", 'R'));
            assert!(thread.start_ticks() > 0 && !thread.has_exited());
            assert_eq!(thread.descriptor_limit(), getrlimit(Resource::Nofile).current);
        };
        std::thread::spawn(check).join().unwrap();
    }
}
