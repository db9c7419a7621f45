//! What the launcher was started with and Rust's runtime or the launcher then changes, for a command to inherit.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};

/// A bit for each of the standard signals that was ignored. The runtime ignores SIGPIPE, and a handler is not inherited.
static IGNORED: AtomicU32 = AtomicU32::new(0);
/// A bit for each standard stream that was closed. The runtime opens `/dev/null` in its place.
static CLOSED: AtomicU8 = AtomicU8::new(0);

const STANDARD_SIGNALS: std::ops::Range<i32> = 1..32;
const STANDARD_STREAMS: std::ops::Range<i32> = 0..3;

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    for signal in STANDARD_SIGNALS {
        // SAFETY: the structure is plain data, and a null action changes nothing.
        let is_ignored = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        };
        IGNORED.fetch_or(u32::from(is_ignored) << signal, Ordering::Relaxed);
    }
    for stream in STANDARD_STREAMS {
        // SAFETY: the call only reads the descriptor's flags.
        let is_closed = unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1;
        CLOSED.fetch_or(u8::from(is_closed) << stream, Ordering::Relaxed);
    }
}

/// Whether the launcher was started with this signal ignored.
pub fn is_ignored(signal: i32) -> bool {
    IGNORED.load(Ordering::Relaxed) >> signal & 1 == 1
}

/// Has the command start as it would have in the launcher's place, and lets the launcher collect its status.
pub fn pass_on(command: &mut Command) {
    let restore = || {
        for signal in STANDARD_SIGNALS.filter(|&signal| is_ignored(signal)) {
            // SAFETY: ignoring a signal installs no code.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        for stream in STANDARD_STREAMS.filter(|stream| CLOSED.load(Ordering::Relaxed) >> stream & 1 == 1) {
            // SAFETY: nothing uses the stream between here and `exec`.
            unsafe { libc::close(stream) };
        }
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls. While SIGCHLD is ignored the kernel discards a
    // child's status, and the launcher has no handler for it that the default could replace.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(restore);
    }
}
