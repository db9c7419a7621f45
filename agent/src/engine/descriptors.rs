//! The share of the process's file descriptors that perf events may take.
//!
//! They get an eighth of the limit, and nothing once the application itself uses more than half.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use rustix::process::{Resource, getrlimit};

use crate::procfs;
use crate::signal::clock;

/// Each event also costs kernel memory and a mapping, whatever the limit.
const MOST: usize = 4096;
/// `select` cannot use a descriptor from here on, so the ones below are left to the application.
const FD_SETSIZE: i32 = 1024;
/// Counting takes at most one part in this many of the time.
const COUNT_DUTY: u64 = 1000;

static HELD: AtomicUsize = AtomicUsize::new(0);
static ALLOWED: AtomicUsize = AtomicUsize::new(0);
static LIMIT: AtomicUsize = AtomicUsize::new(0);
static NEXT_COUNT: AtomicU64 = AtomicU64::new(0);

/// Why a thread should have a descriptor.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// It exists. Such threads get three quarters of the share.
    Exists,
    /// It has been seen to run.
    Busy,
}

/// The right to hold one descriptor.
pub struct Permit(());

impl Permit {
    /// Takes one, if the share allows.
    pub fn take(need: Need) -> Option<Permit> {
        let allowed = ALLOWED.load(Ordering::Relaxed);
        let allowed = if need == Need::Busy { allowed } else { allowed - allowed / 4 };
        let more = |held: usize| (held < allowed).then_some(held + 1);
        HELD.fetch_update(Ordering::Relaxed, Ordering::Relaxed, more).ok().map(|_| Permit(()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        HELD.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Works the share out anew.
pub fn recount() {
    let cpu_before = clock::thread_cpu_time();
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    LIMIT.store(limit, Ordering::Relaxed);
    let held = HELD.load(Ordering::Relaxed);
    let has_room = procfs::open_descriptors().is_some_and(|open| open.saturating_sub(held) <= limit / 2);
    ALLOWED.store(if has_room { (limit / 8).min(MOST) } else { 0 }, Ordering::Relaxed);
    NEXT_COUNT.store(clock::now() + (clock::thread_cpu_time() - cpu_before) * COUNT_DUTY, Ordering::Relaxed);
}

/// The number of descriptors that must be given back.
pub fn excess() -> usize {
    if clock::now() >= NEXT_COUNT.load(Ordering::Relaxed) {
        recount();
    }
    HELD.load(Ordering::Relaxed).saturating_sub(ALLOWED.load(Ordering::Relaxed))
}

/// Whether those that are held are so few that the application would hardly miss them.
pub fn are_negligible() -> bool {
    HELD.load(Ordering::Relaxed) <= LIMIT.load(Ordering::Relaxed) / 64
}

/// Moves a descriptor out of the range that `select` needs, once the agent holds more than a few.
/// Growing the kernel's table takes milliseconds, which a small process is spared.
pub fn move_aside(descriptor: OwnedFd) -> OwnedFd {
    const FEW: usize = 64;
    if descriptor.as_raw_fd() >= FD_SETSIZE || HELD.load(Ordering::Relaxed) <= FEW {
        return descriptor;
    }
    rustix::io::fcntl_dupfd_cloexec(&descriptor, FD_SETSIZE).unwrap_or(descriptor)
}
