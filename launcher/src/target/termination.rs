//! Whether a process is ending, and how it ended. The kernel tells that to others than its parent only so far.

use std::fmt;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use procfs_core::FromRead;
use procfs_core::process::{Stat, StatFlags};

use super::{Process, path_of};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    /// It exited with this status.
    Status(i32),
    /// This signal ended it.
    Signal(i32),
    /// The kernel does not tell: before Linux 6.15, it forgets once the parent has collected the process.
    Unknown,
}

impl Termination {
    fn of_wait_status(status: i32) -> Termination {
        match libc::WIFSIGNALED(status) {
            true => Termination::Signal(libc::WTERMSIG(status)),
            false => Termination::Status(libc::WEXITSTATUS(status)),
        }
    }
}

/// The words that follow "JVM 4121".
impl fmt::Display for Termination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Termination::Status(status) => write!(formatter, "exited with status {status}"),
            Termination::Signal(signal) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => write!(formatter, "was ended by {name}"),
                None => write!(formatter, "was ended by signal {signal}"),
            },
            Termination::Unknown => {
                write!(formatter, "has ended, with a status that only its parent was told")
            }
        }
    }
}

impl Process {
    /// Whether it has ended, or every thread of it has begun to. The kernel closes its sockets only after that.
    pub fn is_exiting(&self) -> bool {
        let is_exiting = |tid| {
            let stat = self.parse::<Stat>(&format!("task/{tid}/stat"));
            stat.is_none_or(|stat| stat.flags & StatFlags::PF_EXITING.bits() != 0)
        };
        let mut threads = self.numeric_entries("task").peekable();
        threads.peek().is_some() && threads.all(is_exiting) || self.has_exited()
    }

    /// How it ended; `None` if it has not within this time. Call [`Process::open_pidfd`] while it lives.
    pub fn await_termination(&self, limit: Duration) -> Option<Termination> {
        let began = Instant::now();
        while !self.has_exited() {
            if began.elapsed() >= limit {
                return None;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let status = self.zombie_status().or_else(|| collected_status(self.pidfd()?));
        Some(status.map_or(Termination::Unknown, Termination::of_wait_status))
    }

    fn zombie_status(&self) -> Option<i32> {
        let directory = path_of(self.directory());
        let stat = self.retry_as_user(|| {
            // The field is 0 for a reader that may not trace the process, and this link is refused to the same.
            std::fs::read_link(directory.join("ns/user"))?;
            std::fs::read(directory.join("stat"))
        });
        Stat::from_read(&stat.ok()?[..]).ok()?.exit_code
    }
}

/// Since Linux 6.15, a pidfd keeps the status of a process that its parent has collected.
fn collected_status(pidfd: &OwnedFd) -> Option<i32> {
    // SAFETY: the structure holds only integers.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    info.mask = libc::PIDFD_INFO_EXIT.into();
    // SAFETY: the request's number holds the size of `info`, and the kernel writes no more.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info) };
    (result == 0 && info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_zombie_tells_its_status_or_its_signal_without_a_pidfd() {
        for (ending, expected) in [
            ("exit 0", Termination::Status(0)),
            ("exit 7", Termination::Status(7)),
            ("kill -KILL $$", Termination::Signal(libc::SIGKILL)),
        ] {
            let script = format!("read line; {ending}");
            let mut child = Command::new("sh").args(["-c", &script]).stdin(Stdio::piped()).spawn().unwrap();
            let process = Process::open(child.id()).unwrap();
            assert!(!process.is_exiting() && process.await_termination(Duration::ZERO).is_none());
            drop(child.stdin.take());
            assert_eq!(process.await_termination(Duration::from_secs(60)), Some(expected));
            child.wait().unwrap();
            assert_eq!(process.await_termination(Duration::ZERO), Some(Termination::Unknown));
        }
    }
}
