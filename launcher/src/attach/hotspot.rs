//! HotSpot's attach protocol: wake the JVM's listener, and have it load a library.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::Signal;

use super::callback::PeerCredentials;
use super::directory::{Directory, TargetFs};
use super::errors::{self, AGENTPATH_ADVICE};
use super::trigger::Trigger;
use super::wait_for;
use crate::target::{Jvm, Stall, path_of};

/// The JVM ignores a request with a longer argument.
pub const MAX_ARGUMENT_BYTES: usize = 1024;
const LISTENER_WAIT: Duration = Duration::from_secs(10);
/// How long another tool that is waking the listener gets, since a second SIGQUIT prints a thread dump.
const OTHER_TOOL_WAIT: Duration = Duration::from_secs(1);

/// The name of the JVM's socket, in its `/tmp` whatever `java.io.tmpdir` says.
pub fn socket_name(jvm: &Jvm) -> String {
    format!(".java_pid{}", jvm.inner_pid())
}

/// Whether the JVM's `/tmp` has a socket by that name, whoever listens on it.
pub fn has_socket(jvm: &Jvm) -> bool {
    socket_file_type(jvm) == Some(libc::S_IFSOCK)
}

fn socket_file_type(jvm: &Jvm) -> Option<u32> {
    let tmp = TargetFs::of(&jvm.process).and_then(|target_fs| target_fs.open(Path::new("/tmp"))).ok()?;
    Some(rustix::fs::statat(tmp, socket_name(jvm), AtFlags::SYMLINK_NOFOLLOW).ok()?.st_mode & libc::S_IFMT)
}

/// Whether the JVM holds an attach socket, with or without a file for it.
pub fn is_listening(jvm: &Jvm) -> bool {
    // The JVM binds this name, and then renames the file.
    let bound = format!("/tmp/{}.tmp", socket_name(jvm));
    let sockets = jvm.process.read("net/unix").unwrap_or_default();
    sockets
        .lines()
        .filter(|line| line.ends_with(&bound))
        .filter_map(|line| line.split_whitespace().nth(6))
        .any(|inode| {
            let socket = format!("socket:[{inode}]");
            let holds = |number| {
                jvm.process.link(&format!("fd/{number}")).is_ok_and(|link| link == Path::new(&socket))
            };
            jvm.process.numeric_entries("fd").any(holds)
        })
}

/// Connects to the JVM's listener, which is first woken if need be.
pub fn connect(jvm: &Jvm, target_fs: &TargetFs) -> anyhow::Result<UnixStream> {
    let tmp = target_fs.any_directory(Path::new("/tmp")).map_err(unusable_tmp)?;
    let attempt = || Ok(try_connect(jvm, &tmp).ok());
    if let Some(stream) = attempt()? {
        return Ok(stream);
    }
    let path = format!("/tmp/{}", socket_name(jvm));
    if is_listening(jvm) && has_socket(jvm) {
        // The listener has a short queue, and may be busy with another tool.
        return wait_for(jvm, LISTENER_WAIT, attempt)?.with_context(|| match try_connect(jvm, &tmp) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                format!("its attach listener takes no more requests: {}", Stall::of(&jvm.process))
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                format!("its attach socket {path} is closed to its own user; remove that file")
            }
            _ => {
                format!("{path} is another process's socket, as when two JVMs share a /tmp; remove that file")
            }
        });
    }
    let mut trigger = Trigger::create(jvm, target_fs)?;
    let stream =
        match wait_for(jvm, if trigger.was_there() { OTHER_TOOL_WAIT } else { Duration::ZERO }, attempt)? {
            Some(stream) => Some(stream),
            None => {
                if !trigger.is_pending() || is_listening(jvm) {
                    wake(jvm, &mut trigger)?;
                }
                wait_for(jvm, LISTENER_WAIT, attempt)?
            }
        };
    if let Some(stream) = stream {
        trigger.remove();
        return Ok(stream);
    }
    // A JVM that has been in and out of safepoints since the signal has had its chance to act on it.
    let safepoints = || Jvm::inspect_again(&jvm.process)?.safepoints();
    let has_moved_on =
        jvm.safepoints().zip(safepoints()).is_some_and(|(then, now)| now.saturating_sub(then) >= 2);
    let stall = Stall::of(&jvm.process);
    let failure = format!("the JVM did not open {path} within {LISTENER_WAIT:?}: {stall}");
    if has_moved_on || stall.is_shortage() {
        trigger.remove();
        bail!(failure);
    }
    bail!(
        "{failure}; a second SIGQUIT could print a thread dump, so jprof sends none until you remove {}",
        trigger.path()
    )
}

fn wake(jvm: &Jvm, trigger: &mut Trigger) -> anyhow::Result<()> {
    if !jvm.process.status().is_ok_and(|status| status.catches(Signal::QUIT)) {
        let name = socket_name(jvm);
        bail!("/tmp/{name} is not this JVM's socket, and the JVM does not catch SIGQUIT; {AGENTPATH_ADVICE}");
    }
    trigger.arm()?;
    // Another tool may have woken the listener since the last look.
    if is_listening(jvm) && has_socket(jvm) {
        return Ok(());
    }
    // A signal for the whole process could be taken by an application's `sigwait` or `signalfd`.
    let to_vm_thread = jvm.vm_thread().and_then(|tid| jvm.process.signal_thread(tid, Signal::QUIT).ok());
    to_vm_thread.map_or_else(|| jvm.process.signal(Signal::QUIT), Ok).context("cannot signal it")
}

/// Whether the JVM has its socket, or can be asked for one without printing a thread dump.
pub fn check_listener(jvm: &Jvm) -> anyhow::Result<()> {
    let (file_type, name) = (socket_file_type(jvm), socket_name(jvm));
    if file_type == Some(libc::S_IFSOCK) {
        return Ok(());
    }
    let target_fs = TargetFs::of(&jvm.process).map_err(unusable_tmp)?;
    let tmp = target_fs.open(Path::new("/tmp")).map_err(unusable_tmp)?;
    let access = || Ok(rustix::fs::accessat(&tmp, ".", rustix::fs::Access::WRITE_OK, AtFlags::EACCESS)?);
    jvm.process.user.run_as(access).map_err(unusable_tmp)?;
    match file_type {
        Some(kind) if kind == libc::S_IFDIR || is_listening(jvm) && !has_socket(jvm) => {
            bail!("/tmp/{name} is no socket, and the JVM makes none while that is there; remove it")
        }
        // A listener that is just starting has its socket under a temporary name.
        None if is_listening(jvm) && !jvm.can_reopen_socket() && !has_socket(jvm) => bail!(
            "its attach socket /tmp/{name} was deleted, and this JDK is too old to make another; restart it, and \
             keep cleaners away from /tmp/.java_pid*"
        ),
        _ => Trigger::check(jvm, &target_fs),
    }
}

fn unusable_tmp(error: io::Error) -> anyhow::Error {
    anyhow!("the JVM needs a writable /tmp for its attach socket ({error}); mount one, or {AGENTPATH_ADVICE}")
}

/// JDK 8 answers only to its own user and group, and in a user namespace so does every JDK.
fn try_connect(jvm: &Jvm, tmp: &Directory) -> io::Result<UnixStream> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = rustix::fs::openat(&tmp.handle, socket_name(jvm), flags, Mode::empty())?;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    jvm.process.user.run_as(|| Ok(rustix::net::connect(&socket, &SocketAddrUnix::new(path_of(&file))?)?))?;
    let stream = UnixStream::from(socket);
    // Containers that share a /tmp can hold JVMs with the same pid.
    if PeerCredentials::of(&stream)?.pid == jvm.process.pid {
        Ok(stream)
    } else {
        Err(Errno::ADDRINUSE.into())
    }
}

/// Asks the JVM to load a library and call its `Agent_OnAttach`.
pub fn send_load(mut stream: &UnixStream, library: &Path, argument: &str) -> anyhow::Result<()> {
    let library = library.as_os_str().as_bytes();
    if library.len() > MAX_ARGUMENT_BYTES {
        bail!(
            "the agent's path is over the JVM's limit of {MAX_ARGUMENT_BYTES} bytes; give a shorter --agent-dir"
        );
    }
    // The protocol's version, the command, the library, that its path is absolute, and its options.
    let words: [&[u8]; 6] = [b"1", b"load", library, b"true", argument.as_bytes(), b""];
    stream
        .write_all(&words.join(&0))
        .context("the JVM closed its attach socket; run jprof as the JVM's user and group")
}

/// Whether the JVM's reply to `load` says that it is too early for an agent.
pub fn is_too_early(reply: &str) -> bool {
    reply.contains("live phase")
}

/// Whether the JVM's whole reply to `load` tells of a failure. Its first line can be 0 even then.
pub fn check_reply(reply: &str) -> anyhow::Result<()> {
    let lines: Vec<&str> = reply.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    match lines[..] {
        ["0"] | ["0", "0" | "return code: 0"] => Ok(()),
        [] => {
            bail!("the JVM closed its attach socket without an answer; run jprof as the JVM's user and group")
        }
        _ if reply.contains("EnableDynamicAgentLoading") => Err(errors::dynamic_agents_disabled()),
        ["0", code] if code.trim_start_matches("return code: ").parse::<i32>().is_ok() => {
            bail!(
                "the agent was loaded but could not call back ({code}); the JVM's standard error has the cause"
            )
        }
        _ => bail!(
            "the JVM could not load the agent ({}); try another place with --agent-dir",
            lines.join(" ")
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_starts_with_zero_can_still_be_a_failure() {
        assert!(check_reply("0\n0\n").is_ok() && check_reply("0\nreturn code: 0\n").is_ok());
        for (reply, cause) in [
            ("0\n/x.so was not loaded.\nfailed to map segment\n", "failed to map segment"),
            ("-1\n", "could not load"),
            ("0\nreturn code: -1\n", "could not call back"),
            (
                "-1\nDynamic agent loading is not enabled. Use -XX:+EnableDynamicAgentLoading",
                "agents disabled",
            ),
            ("", "without an answer"),
        ] {
            assert!(check_reply(reply).unwrap_err().to_string().contains(cause), "{reply}");
        }
    }
}
