//! `jprof start`: begin a recording that the agent keeps.

use anyhow::Context;
use clap::Args;
use jprof_profile::options::{Options, Setting};
use jprof_profile::output::Outputs;
use jprof_profile::wire::Verb;

use crate::exit::{Exit, usage};
use crate::flags::{AgentFlags, OutputFlags, RecordingFlags, ViewFlags, WindowFlags};
use crate::session::kept::{self, Receipt};
use crate::{attach, console};

/// Begin a recording that outlives this command
#[derive(Args)]
#[command(
    after_help = "Examples:\n  jprof start -e cpu,alloc 4121; ./load-test; jprof stop -f run.jfr 4121\n  \
                        jprof start --loop 1m --keep 60 -f /var/log/app/%t.jfr 4121"
)]
pub struct Start {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: String,
    #[command(flatten)]
    recording: RecordingFlags,
    #[command(flatten)]
    window: WindowFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    agent: AgentFlags,
}

impl Start {
    /// Begins the recording.
    pub fn run(self) -> anyhow::Result<Exit> {
        let given =
            [self.recording.settings(), self.window.settings(), self.output.settings(), self.view.settings()];
        Options::from_settings(&given.concat())?;
        let settings =
            given.concat().into_iter().map(with_absolute_path).collect::<anyhow::Result<Vec<_>>>()?;
        let destination = Options::from_settings(&settings)?.destination;
        let has_files = !destination.files.is_empty();
        if destination.looping && !has_files {
            return Err(usage(
                "the JVM writes each window of --loop itself, and needs a name for it; add -f FILE",
            ));
        }
        let jvm = attach::find(&self.target)?;
        let pid = jvm.process.pid;
        // In a container, the directory for windows need only exist on the JVM's side.
        if has_files && (jvm.process.shares_files() || !destination.looping) {
            Outputs::open(&destination, pid)?;
        }
        let status =
            kept::status_after(&jvm, self.agent.agent_dir.as_deref(), Verb::Start, settings.clone())?;
        if has_files && !kept::is_equal(&jvm) {
            if let Err(error) = Receipt::of(&jvm).and_then(|receipt| receipt.write(&settings)) {
                console::warn(format_args!(
                    "cannot note the file names ({error}); give -f to `jprof stop` again"
                ));
            }
            console::note(
                "whatever is due before `jprof stop`, the JVM writes itself: as its own user, under its own root",
            );
        }
        let events: Vec<&str> = status.header.events.iter().map(|event| event.name.as_str()).collect();
        console::note(format_args!(
            "recording {} in JVM {pid}; `jprof stop {pid}` ends it",
            events.join(", ")
        ));
        status.header.events.iter().flat_map(|event| &event.coverage.notes).for_each(console::note);
        Ok(Exit::DONE)
    }
}

/// The JVM has another working directory, and so may whoever stops the recording.
fn with_absolute_path(setting: Setting) -> anyhow::Result<Setting> {
    let ("file" | "perfmap", Some(path)) = (setting.key.as_str(), &setting.value) else { return Ok(setting) };
    if path == "-" || ["/dev/std", "/dev/fd/", "/proc/self/"].iter().any(|stream| path.starts_with(stream)) {
        return Err(usage(format!(
            "'{path}' would be the JVM's own stream; give it to `jprof stop` instead"
        )));
    } else if path.starts_with('/') {
        return Ok(setting);
    }
    let current =
        std::env::current_dir().ok().and_then(|current| current.into_os_string().into_string().ok());
    let current =
        current.with_context(|| format!("cannot name the current directory; make {path} absolute"))?;
    let current = if setting.key == "file" { current.replace('%', "%%") } else { current };
    Ok(Setting::new(&setting.key, format!("{}/{path}", current.trim_end_matches('/'))))
}
