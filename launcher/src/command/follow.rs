//! `jprof follow`: writes the files of `start -f` if the JVM exits before `stop`, where it cannot write them itself.
//!
//! `start` leaves this running in the background. It ends with the recording.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use clap::Args;
use jprof_profile::assemble::Assembler;
use jprof_profile::model::{Event, Origin, Parts, Profile};
use jprof_profile::options::Options;
use jprof_profile::output::Outputs;
use jprof_profile::wire::{Ending, Record, Verb};

use crate::exit::Exit;
use crate::flags::AgentFlags;
use crate::session::background::{self, StateFile};
use crate::session::{Connection, Received, TICK, assembler};
use crate::{attach, console, interrupt};

/// The follower's first line on standard error, unless it has failed.
const READY: &str = "following";

/// Write the files of `start -f` if the JVM exits first
#[derive(Args)]
#[command(hide = true)]
pub struct Follow {
    pid: String,
    #[command(flatten)]
    agent: AgentFlags,
}

/// Starts a follower, and waits until it has the recording.
pub fn detach(pid: u32, agent_dir: Option<&Path>) -> anyhow::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("follow").arg(pid.to_string());
    command.args(agent_dir.into_iter().flat_map(|directory| [Path::new("--agent-dir"), directory]));
    // SAFETY: both are plain system calls. Whoever waits for `start` must not be kept waiting by a descriptor of theirs.
    unsafe {
        command.pre_exec(|| {
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
            Ok(rustix::process::setsid().map(drop)?)
        })
    };
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let line = BufReader::new(child.stderr.take().context("no pipe")?).lines().next().transpose()?;
    match line.as_deref().unwrap_or_default().trim_start_matches("jprof: ") {
        READY => Ok(()),
        cause => bail!("{cause}"),
    }
}

impl Follow {
    /// Keeps a copy of the recording until `stop` takes it, and writes it if anything else ends it.
    pub fn run(self) -> anyhow::Result<Exit> {
        let (jvm, agent_dir) = (attach::find(&self.pid)?, self.agent.agent_dir.as_deref());
        let status = background::require(&jvm, agent_dir)?;
        let state_file = StateFile::of(&jvm)?;
        let options =
            Options::from_settings(&background::original_settings(&jvm, &status, state_file.read()))?;
        let mut outputs = Outputs::open(&options.destination, jvm.process.pid)?;
        let mut assembler = assembler(&jvm.process, &options)?;
        let connection = Connection::open(&jvm, agent_dir, &background::request(Verb::Follow, &status))?;
        std::env::set_current_dir("/")?;
        let mut parts = Vec::new();
        let ending = receive(connection, &mut assembler, &mut parts)?;
        if ending != Some(Ending::Done) {
            let mut last = assembler.take();
            last.origin.pid = jvm.process.pid;
            outputs.set_jvm_chunks(&last.jvm_chunks);
            if ending.is_none() {
                let note = "The recording broke off, as when the JVM is killed, so its end is missing.";
                last.events.iter_mut().for_each(|event| event.coverage.notes.push(note.into()));
            }
            if let Err(error) = outputs.write_parts(&mut Window { earlier: parts, last }, &options.view) {
                state_file.save_failure(&error.to_string())?;
            }
            if ending.is_some() || jvm.process.has_exited() {
                state_file.remove();
            }
        }
        Ok(Exit::DONE)
    }
}

/// Takes in records until the agent says how the recording ended, or can say no more.
fn receive(
    mut connection: Connection,
    assembler: &mut Assembler,
    parts: &mut Vec<Profile>,
) -> anyhow::Result<Option<Ending>> {
    while !interrupt::is_requested() {
        match connection.receive(20 * TICK) {
            Ok(Received::Record(Record::Refused(cause))) => bail!("{cause}"),
            Ok(Received::Record(Record::Status(_))) => console::note(READY),
            Ok(Received::Record(Record::End(ending))) => return Ok(Some(ending)),
            Ok(Received::Record(Record::PartEnd)) => parts.push(assembler.next_part()),
            Ok(Received::Record(record)) => {
                if assembler.apply(record).is_err() {
                    break;
                }
            }
            Ok(Received::Timeout) => {}
            Ok(Received::Closed) | Err(_) => break,
        }
    }
    Ok(None)
}

struct Window {
    earlier: Vec<Profile>,
    last: Profile,
}

impl Parts for Window {
    fn origin(&self) -> &Origin {
        &self.last.origin
    }

    fn events(&self) -> &[Event] {
        &self.last.events
    }

    fn count(&self) -> usize {
        self.earlier.len() + 1
    }

    fn part(&mut self, index: usize) -> io::Result<Cow<'_, Profile>> {
        Ok(Cow::Borrowed(self.earlier.get(index).unwrap_or(&self.last)))
    }
}
