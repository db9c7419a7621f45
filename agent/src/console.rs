//! The application's standard error, for what no launcher is there to hear.

use jprof_profile::transform::printable;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A pipe that nobody reads must not hold up the JVM's start or exit.
const WRITE_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// Writes one line.
pub fn complain(message: &str) {
    let (line, stderr) = (format!("jprof: {}\n", printable(message)), rustix::stdio::stderr());
    if poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&WRITE_TIMEOUT)) != Ok(0) {
        let _ = rustix::io::write(stderr, line.as_bytes());
    }
}
