//! The application's standard error or the file of `log=`, for what no launcher is there to hear.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Mutex;

use jprof_profile::options::{Log, LogLevel};
use jprof_profile::transform::printable;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::sync::lock;

/// A pipe that nobody reads must not hold up the JVM's start or exit.
const WRITE_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

static LOG: Mutex<Log> = Mutex::new(Log { file: None, level: None });

/// Says where the messages go from now on, and makes that file. No descriptor stays open.
pub fn direct(log: &Log) {
    let refusal = log.file.as_ref().and_then(|path| Some((path, open(path, OFlags::CREATE).err()?)));
    *lock(&LOG) = log.clone();
    refusal.inspect(|(path, error)| warn(&format!("cannot open the log {}: {error}", path.display())));
}

/// Tells of a failure, in one line.
pub fn complain(message: &str) {
    tell(LogLevel::Error, message);
}

/// Tells of something that a profile lacks.
pub fn warn(message: &str) {
    tell(LogLevel::Warn, message);
}

/// Writes one line, if it matters enough.
pub fn tell(level: LogLevel, message: &str) {
    // The lock's holder may be suspended, or be this thread in a panic.
    let log = LOG.try_lock().map(|log| log.clone()).unwrap_or_default();
    if level >= log.level.unwrap_or(LogLevel::Info) {
        write(&log, rustix::stdio::stderr(), format!("jprof: {}\n", printable(message)).as_bytes());
    }
}

/// Writes the answer to a command that has come by an attach or by `-agentpath`, as it is.
pub fn answer(text: &[u8]) {
    let log = lock(&LOG).clone();
    write(&log, rustix::stdio::stdout(), text);
}

/// A log that has been deleted is not made again.
fn write(log: &Log, standard: impl AsFd, mut text: &[u8]) {
    const PIPE_BUF: usize = 4096;
    let file = log.file.as_ref().and_then(|path| open(path, OFlags::empty()).ok());
    let out = file.as_ref().map_or(standard.as_fd(), AsFd::as_fd);
    while !text.is_empty() && poll(&mut [PollFd::new(&out, PollFlags::OUT)], Some(&WRITE_TIMEOUT)) != Ok(0) {
        let Ok(written @ 1..) = rustix::io::write(out, &text[..text.len().min(PIPE_BUF)]) else { return };
        text = &text[written..];
    }
}

fn open(path: &Path, more: OFlags) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::fs::open(path, flags | more, Mode::from_raw_mode(0o666))
}
