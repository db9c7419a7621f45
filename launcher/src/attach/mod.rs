//! Getting the agent into a running JVM, and a connection back from it.
//!
//! Every wait is bounded. Whatever is made under the JVM's root is made with the JVM's user's rights, and
//! all but the unpacked agent is removed again.

mod callback;
mod checks;
mod directory;
mod errors;
mod hotspot;
mod library;
mod operation;
mod preload;
mod trigger;

use std::io::{ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use jprof_profile::wire;
use rustix::event::{PollFd, PollFlags, Timespec};

pub use callback::CallbackSocket;
pub use directory::{TargetFs, write_atomically};
pub use hotspot::check_listener;
pub use library::{AGENT, LAYOUT_NAME, UnpackedLibrary};
pub use operation::{load_result, operate};
pub use preload::Preload;

use crate::interrupt;
use crate::target::{self, Jvm, Stall};
use checks::Readiness;

const START_WAIT: Duration = Duration::from_secs(10);
/// The JVM serves no request during a collection, which can take this long on a large heap.
const LOAD_WAIT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: u64 = 4096;

/// The JVM that TARGET names, once it is known that attaching will do it no harm.
pub fn find(target: &str) -> anyhow::Result<Jvm> {
    find_ready(target, true)
}

/// The same for [`operate`], which a JVM that takes no agents still permits.
pub fn find_for_operation(target: &str) -> anyhow::Result<Jvm> {
    find_ready(target, false)
}

fn find_ready(target: &str, is_for_agent: bool) -> anyhow::Result<Jvm> {
    let (jvm, readiness) = await_readiness(target::find(target)?, is_for_agent);
    readiness.with_context(|| refusal(jvm.process.pid))?;
    Ok(jvm)
}

/// Gives a JVM some time to finish starting, and then says what stands in the way of attaching.
pub fn await_start(jvm: Jvm) -> (Jvm, anyhow::Result<()>) {
    await_readiness(jvm, true)
}

fn await_readiness(mut jvm: Jvm, is_for_agent: bool) -> (Jvm, anyhow::Result<()>) {
    let began = Instant::now();
    loop {
        match checks::check(&jvm, is_for_agent) {
            Ok(Readiness::Starting) if began.elapsed() > START_WAIT => {
                return (jvm, Err(errors::still_starting()));
            }
            Ok(Readiness::Starting) => std::thread::sleep(Duration::from_millis(10)),
            result => return (jvm, result.map(drop)),
        }
        jvm = Jvm::inspect(jvm.process);
    }
}

/// Loads the agent into a JVM that [`find`] gave, and returns its connection with the file that it came from.
pub fn connect(jvm: &Jvm, agent_dir: Option<&Path>) -> anyhow::Result<(UnixStream, UnpackedLibrary)> {
    load(jvm, agent_dir).with_context(|| refusal(jvm.process.pid))
}

/// Unpacks the agent where this JVM can load it.
pub fn place(jvm: &Jvm, target_fs: &TargetFs, agent_dir: Option<&Path>) -> anyhow::Result<UnpackedLibrary> {
    if agent_dir.is_none()
        && let Some(shared) = UnpackedLibrary::of_application(jvm, target_fs)
    {
        return Ok(shared);
    }
    let loaded = jvm.mapped_files().find(|path| path.ends_with(library::AGENT.name));
    UnpackedLibrary::place(
        &library::AGENT,
        target_fs,
        agent_dir,
        loaded.and_then(|path| jvm.process.inner_path(path)).as_deref(),
    )
}

fn refusal(pid: u32) -> String {
    format!("cannot attach to {pid}")
}

fn load(jvm: &Jvm, agent_dir: Option<&Path>) -> anyhow::Result<(UnixStream, UnpackedLibrary)> {
    let target_fs = TargetFs::of(&jvm.process).context("cannot open its root directory")?;
    check_listener(jvm)?;
    let library = place(jvm, &target_fs, agent_dir)?;
    let connection = wait_for(jvm, START_WAIT, || request_load(jvm, &target_fs, &library))?;
    Ok((connection.ok_or_else(errors::still_starting)?, library))
}

/// The agent's connection; `None` if the JVM is not ready for agents yet.
fn request_load(
    jvm: &Jvm,
    target_fs: &TargetFs,
    library: &UnpackedLibrary,
) -> anyhow::Result<Option<UnixStream>> {
    let attach = hotspot::connect(jvm, target_fs)?;
    let callback = CallbackSocket::for_target(target_fs).context("cannot make a socket that it can reach")?;
    hotspot::send_load(&attach, &library.path, &wire::attach_argument(&callback.address))?;

    let (mut reply, mut has_replied) = (Vec::new(), false);
    let connection = wait_for(jvm, LOAD_WAIT, || {
        let mut sockets =
            [PollFd::new(&callback.listener, PollFlags::IN), PollFd::new(&attach, PollFlags::IN)];
        let watched = if has_replied { 1 } else { 2 };
        let _ =
            rustix::event::poll(&mut sockets[..watched], Some(&Timespec { tv_sec: 0, tv_nsec: 100_000_000 }));
        let read = (&attach).take(MAX_REPLY_BYTES - reply.len() as u64).read_to_end(&mut reply);
        has_replied = !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        // A connection from the agent proves the load, whatever the JVM replies.
        let connection = callback.accept(|peer| peer.pid == jvm.process.pid);
        if connection.is_none() && has_replied && !jvm.process.has_exited() {
            let reply = String::from_utf8_lossy(&reply);
            if hotspot::is_too_early(&reply) {
                return Ok(Some(None));
            }
            hotspot::check_reply(&reply)?;
        }
        Ok(connection.map(|(stream, _)| Some(stream)))
    })?;
    match connection {
        Some(connection) => Ok(connection),
        None if has_replied => {
            bail!("the agent was loaded but did not call back: {}", Stall::of(&jvm.process))
        }
        None => bail!("the JVM did not answer within {LOAD_WAIT:?}: {}", Stall::of(&jvm.process)),
    }
}

/// Tries until there is a result or the time is up: often at first, since a healthy JVM answers in a millisecond.
fn wait_for<T>(
    jvm: &Jvm,
    limit: Duration,
    mut attempt: impl FnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<Option<T>> {
    let began = Instant::now();
    loop {
        let result = attempt()?;
        if result.is_some() || began.elapsed() >= limit {
            return Ok(result);
        } else if jvm.process.has_exited() {
            return Err(errors::exited());
        } else if interrupt::is_requested() {
            bail!("interrupted before the JVM answered");
        }
        std::thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(50)),
        );
    }
}
