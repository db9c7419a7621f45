//! The user that a process runs as, and work done with that user's rights.

use std::{fmt, io};

use rustix::process::{Gid, Uid, getegid, geteuid, getgid, getuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

/// Effective ids, as the launcher's user namespace sees them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    /// The effective user id.
    pub uid: u32,
    /// The effective group id.
    pub gid: u32,
    /// The supplementary groups.
    pub groups: Vec<u32>,
}

impl User {
    /// Whether the launcher already has this user and group.
    pub fn is_own(&self) -> bool {
        (self.uid, self.gid) == (geteuid().as_raw(), getegid().as_raw())
    }

    /// Does the work with this user's rights and no more.
    ///
    /// Linux keeps credentials per thread, so a thread takes them on and ends with them. Its real and
    /// saved ids stay the launcher's, which keeps that user from signalling or tracing it.
    pub fn run_as<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        if self.is_own() {
            return work();
        }
        let assume = || {
            let groups: Vec<Gid> = self.groups.iter().map(|&gid| Gid::from_raw(gid)).collect();
            // A user namespace may forbid this call while it permits the next two.
            let _ = set_thread_groups(&groups);
            set_thread_res_gid(getgid(), Gid::from_raw(self.gid), getegid())?;
            set_thread_res_uid(getuid(), Uid::from_raw(self.uid), geteuid())?;
            work()
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, assume)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// The name in `/etc/passwd`, else the number. NSS is left out, since it can wait on the network.
impl fmt::Display for User {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let uid = self.uid.to_string();
        let users = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
        let entry = users.lines().find(|entry| entry.split(':').nth(2) == Some(&uid));
        formatter.pad(entry.and_then(|entry| entry.split(':').next()).unwrap_or(&uid))
    }
}
