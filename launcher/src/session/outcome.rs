//! Why a recording ended: the agent's last record, checked against what became of the process.

use std::time::Duration;

use jprof_profile::wire::Ending;

use crate::console;
use crate::exit::Exit;
use crate::target::{Process, Termination};

/// How long a JVM that has announced its end gets to exit. A program that embeds it may run on.
const ANNOUNCED_EXIT_WAIT: Duration = Duration::from_secs(1);
/// How long the kernel gets to take a process apart.
const TEARDOWN_WAIT: Duration = Duration::from_secs(10);
/// A JVM that shuts down for a signal exits with this plus the signal's number.
const SIGNAL_BASE: i32 = 128;

/// Why a recording ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its time was up, or it was stopped.
    Done,
    /// The application ended by itself; with its exit status, where that is known.
    JvmExited(Option<i32>),
    /// A signal ended the JVM, or it failed without shutting down; with how, unless the process is still there.
    JvmDied(Option<Termination>),
    /// It was refused, or the JVM stopped answering; with the cause and the fix.
    Failed(String),
}

impl Outcome {
    /// The outcome that goes with the agent's last record.
    pub(super) fn of_ending(ending: Ending, process: &Process) -> Outcome {
        if ending == Ending::Done {
            return Outcome::Done;
        }
        let termination = process
            .await_termination(ANNOUNCED_EXIT_WAIT)
            .or_else(|| process.is_exiting().then(|| process.await_termination(TEARDOWN_WAIT))?);
        match (ending, termination) {
            (_, Some(Termination::Status(0))) => Outcome::JvmExited(Some(0)),
            (Ending::JvmExited, Some(Termination::Status(status))) => Outcome::JvmExited(Some(status)),
            (Ending::JvmExited, Some(Termination::Unknown) | None) => Outcome::JvmExited(None),
            (_, Some(Termination::Status(status))) if status > SIGNAL_BASE => {
                Outcome::JvmDied(Some(Termination::Signal(status - SIGNAL_BASE)))
            }
            (_, termination) => Outcome::JvmDied(termination),
        }
    }

    /// Whether nothing went wrong.
    pub fn is_success(&self) -> bool {
        matches!(self, Outcome::Done | Outcome::JvmExited(_))
    }

    /// How the JVM died, if nobody had asked it to end.
    pub(super) fn sudden_death(&self) -> Option<String> {
        match self {
            Outcome::JvmDied(Some(Termination::Signal(libc::SIGTERM | libc::SIGINT | libc::SIGHUP))) => None,
            Outcome::JvmDied(termination) => {
                Some(termination.map_or("is being ended".into(), |how| how.to_string()))
            }
            _ => None,
        }
    }

    /// Tells the user of an early end, and gives the exit status. Call it after writing the output.
    pub fn conclude(self, pid: u32) -> anyhow::Result<Exit> {
        match self {
            Outcome::Done => Ok(Exit::DONE),
            Outcome::JvmExited(status) => {
                let status = status.map(|status| format!(" with status {status}")).unwrap_or_default();
                console::note(format_args!(
                    "the application in JVM {pid} ended{status}, and the recording with it"
                ));
                Ok(Exit::DONE)
            }
            Outcome::JvmDied(termination) => {
                let how = termination
                    .map_or("is being ended, but has not exited yet".into(), |how| how.to_string());
                console::note(format_args!("JVM {pid} {how}; the profile ends there"));
                Ok(Exit::JVM_DIED)
            }
            Outcome::Failed(cause) => Err(crate::exit::refusal(pid, &cause)),
        }
    }
}

/// The outcome of a connection that closed without a last record.
pub fn explain_disconnect(process: &Process) -> Outcome {
    if process.is_exiting() {
        return match process.await_termination(TEARDOWN_WAIT) {
            Some(Termination::Status(0)) => Outcome::JvmExited(Some(0)),
            termination => Outcome::JvmDied(termination),
        };
    }
    let has_lost_jvm = process.status().is_ok_and(|status| !status.has_leader_exited())
        && process.read("maps").is_ok_and(|maps| !maps.contains("/libjvm.so"));
    Outcome::Failed(match has_lost_jvm {
        true => "it has replaced itself with another program, so the profile ends there".into(),
        false => {
            "it runs on, but the agent's connection was closed; the JVM's standard error may have the cause"
                .into()
        }
    })
}
