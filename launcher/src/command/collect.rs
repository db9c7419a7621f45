//! The default command: attach, record, write.

use clap::Args;
use jprof_profile::options::{Options, Setting};

use crate::attach;
use crate::exit::{self, Exit, usage};
use crate::export::{ExportFlags, Exporter, Relation};
use crate::flags::{AgentFlags, OutputFlags, RecordingFlags, ViewFlags, WindowFlags};
use crate::session::{DEFAULT_DURATION, Session, WindowWriter};

/// Attach, record for -d (30 s) or until Ctrl-C, and write the output; the default command
#[derive(Args)]
pub struct Collect {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: Option<String>,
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
    #[command(flatten)]
    export: ExportFlags,
}

impl Collect {
    /// Records, and writes each window.
    pub fn run(self) -> anyhow::Result<Exit> {
        let mut settings =
            [self.recording.settings(), self.window.settings(), self.output.settings(), self.view.settings()]
                .concat();
        if self.recording.sampling.duration.is_none() && !self.window.is_endless() {
            settings.push(Setting::new("timeout", DEFAULT_DURATION));
        }
        let options = Options::from_settings(&settings)?;
        options.check_jfr(false)?;
        let target = self
            .target
            .ok_or_else(|| usage("no TARGET; give a JVM's pid or main class, as `jprof ps` lists them"))?;
        let exporter = Exporter::start(&self.export, &options)?;
        let jvm = attach::find(&target)?;
        let mut writer = (!exporter.is_only_output(&options))
            .then(|| WindowWriter::open(&options, jvm.process.pid))
            .transpose()?;
        let session = Session::begin(&jvm, &settings, self.agent.agent_dir.as_deref())?;
        let outcome = (session.with_feed(exporter.feed(&jvm.process, Relation::Attached)))
            .follow(|window| writer.as_mut().map_or(Ok(()), |writer| writer.write(window)));
        let exported = exporter.finish();
        let outcome = outcome?;
        writer.map_or(Ok(()), WindowWriter::finish)?;
        match exported {
            Err(error) if !outcome.is_success() => _ = exit::report(&error),
            exported => exported?,
        }
        outcome.conclude(jvm.process.pid)
    }
}
