//! `jprof dump`: write a background recording so far, and leave it running.

use clap::Args;
use jprof_profile::model::EventKind;
use jprof_profile::options::{Options, Setting};
use jprof_profile::transform;
use jprof_profile::wire::{Request, Status, Verb};

use crate::console;
use crate::exit::{Exit, usage};
use crate::flags::{AgentFlags, ArgumentFlags, OutputFlags, QuietFlag, ViewFlags};
use crate::session::background::{self, StateFile};
use crate::session::{Outcome, WindowWriter};
use crate::target::Jvm;

/// Write what `start` or -agentpath has recorded so far, and go on recording
#[derive(Args)]
#[command(after_help = "Example:\n  jprof dump -f so-far.html 4121")]
pub struct Dump {
    #[command(flatten)]
    background: BackgroundFlags,
}

/// What `dump` and `stop` both take.
#[derive(Args)]
pub struct BackgroundFlags {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: String,
    /// Name generated code from this map, not the target's own perf-<pid>.map
    #[arg(long, value_name = "FILE")]
    perf_map: Option<String>,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    arguments: ArgumentFlags,
    #[command(flatten)]
    pub agent: AgentFlags,
    #[command(flatten)]
    _quiet: QuietFlag,
}

impl Dump {
    /// Writes the recording so far.
    pub fn run(self) -> anyhow::Result<Exit> {
        let (jvm, status) = self.background.find()?;
        let mut inherited = background::inherited(&jvm, &status.settings);
        inherited.extend(
            StateFile::of(&jvm).iter().flat_map(StateFile::read).filter(|setting| setting.key != "file"),
        );
        let (status, outcome) =
            self.background.write(&jvm, &background::request(Verb::Dump, &status), inherited)?;
        status.losses.iter().chain(&status.write_error).for_each(console::warn);
        outcome.conclude(jvm.process.pid)
    }
}

impl BackgroundFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        let perf_map = self.perf_map.iter().map(|path| Setting::new("perfmap", path)).collect();
        [perf_map, self.output.settings(), self.view.settings(), self.arguments.settings()].concat()
    }

    /// The JVM, and its recording.
    pub fn find(&self) -> anyhow::Result<(Jvm, Status)> {
        Options::from_settings(&self.settings())?;
        let jvm = background::find(&self.target)?;
        let status = background::require(&jvm, self.agent.agent_dir.as_deref())?;
        let has_arguments = status.settings.iter().any(|setting| setting.key == "withargs")
            || !status.header.origin.arguments().is_empty();
        if self.arguments.with_args && !has_arguments {
            return Err(usage(
                "this recording does not hold the program's arguments; give --with-args to `jprof start`, or withargs to the agent",
            ));
        }
        if self.view.leak && status.header.events.iter().all(|event| event.kind != EventKind::Unfreed) {
            return Err(usage(
                "this recording does not follow native memory, which --leak needs; give -e nativemem to `jprof start`, without --nofree",
            ));
        }
        Ok((jvm, status))
    }

    /// Fetches the recording with `Dump` or `Halt`, and writes it by these settings and the flags'.
    pub fn write(
        &self,
        jvm: &Jvm,
        request: &Request,
        inherited: Vec<Setting>,
    ) -> anyhow::Result<(Status, Outcome)> {
        let options = Options::from_settings(&[inherited, self.settings()].concat())?;
        let mut writer = WindowWriter::open(&options, jvm.process.pid)?;
        // A halt ends the sampling, so what would fail afterwards is found first.
        if request.verb == Verb::Halt {
            writer.probe()?;
        }
        let window = background::fetch(jvm, self.agent.agent_dir.as_deref(), request, &options)?;
        let answer = (window.status.clone(), window.outcome.clone());
        match window.assemble(jvm)? {
            Some(profile) if options.view.leak => writer.write(transform::only_unfreed(profile))?,
            Some(profile) => writer.write(profile)?,
            None => console::warn("none of the recording arrived, so nothing is written"),
        }
        writer.finish().map(|()| answer)
    }
}
