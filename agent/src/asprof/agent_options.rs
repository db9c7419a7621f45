//! async-profiler's commands as agent options: those of `-agentpath`, and those of an attach, as its `asprof` sends.

use std::sync::Mutex;

use jprof_profile::asprof::{Action, Command, Refusal};
use jprof_profile::options::{Format, Options};

use super::{Caller, execute, read};
use crate::console;
use crate::control::{agent_options, losses};
use crate::jvm::LoadStatus;
use crate::sync::lock;

/// The command of each `-agentpath` that names this library, until the JVM is ready for it.
static AT_START: Mutex<Vec<Command>> = Mutex::new(Vec::new());

/// Keeps the command of `-agentpath` for [`run_kept`], and gives the options of the recording that it starts.
pub fn keep(text: &str) -> Result<Option<Options>, String> {
    let mut command = read(text).map_err(|refusal| refusal.to_string())?;
    let mut options = None;
    if matches!(command.action, Some(Action::Start | Action::Resume)) {
        // With a format and no file, async-profiler prints the profile as the JVM exits.
        if command.format.is_some_and(|format| format != Format::Jfr) {
            command.file.get_or_insert_with(|| "/proc/self/fd/1".into());
        }
        let settings = command.recording().map_err(|refusal| refusal.to_string())?.settings;
        options = Some(agent_options::check(&[vec![command.beginning()], settings].concat())?);
    }
    lock(&AT_START).push(command);
    Ok(options)
}

/// Carries out the commands of `-agentpath`.
pub fn run_kept(caller: Caller) {
    for command in std::mem::take(&mut *lock(&AT_START)) {
        run(caller, &command).unwrap_or_else(|refusal| losses::tell(refusal.to_string()));
    }
}

/// Carries out the command of an attach.
pub fn attach(caller: Caller, text: &str) -> LoadStatus {
    let Err(refusal) = read(text).and_then(|command| run(caller, &command)) else {
        return LoadStatus::Loaded;
    };
    console::complain(&refusal.to_string());
    match refusal {
        Refusal::IllegalArgument(_) => LoadStatus::BadArguments,
        Refusal::IllegalState(_) | Refusal::Io(_) => LoadStatus::CommandFailed,
    }
}

fn run(caller: Caller, command: &Command) -> Result<(), Refusal> {
    execute(caller, command).map(|answer| answer.iter().for_each(|text| console::answer(text)))
}
