//! `jprof status`: what a JVM's agent is doing.

use clap::Args;
use jprof_profile::analysis::figure;
use jprof_profile::rolling::describe_plan;
use jprof_profile::transform::printable;
use jprof_profile::wire::{self, Activity};

use crate::console;
use crate::exit::Exit;
use crate::flags::AgentFlags;
use crate::session::background;

/// Say whether a JVM is being recorded, and how
#[derive(Args)]
#[command(after_help = "Example:\n  jprof status MyService")]
pub struct Status {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: String,
    #[command(flatten)]
    agent: AgentFlags,
}

impl Status {
    /// Prints the status.
    pub fn run(self) -> anyhow::Result<Exit> {
        let jvm = background::find(&self.target)?;
        let mut status = background::status(&jvm, self.agent.agent_dir.as_deref())?;
        let mut lines = vec![format!("JVM {} {}", jvm.process.pid, describe(&status))];
        if status.activity == Activity::None && status.recording.is_some() {
            lines.push(format!("  `jprof resume` goes on with its last: {}", figures(&status)));
            status = wire::Status { losses: status.losses, ..wire::Status::default() };
        }
        for event in &status.header.events {
            let interval = figure::amount(event.interval, event.unit);
            lines.push(format!("  {}: every {interval}, by {}", event.name, event.coverage.engine));
            lines.extend(event.coverage.notes.iter().map(|note| format!("    {note}")));
        }
        let files = status.settings.iter().filter(|setting| setting.key == "file");
        lines.extend(files.filter_map(|setting| Some(format!("  file: {}", setting.value.as_ref()?))));
        let rolling = background::rolling(&status).map(|rolling| describe_plan(&rolling));
        lines.extend(
            rolling.into_iter().chain(background::describe_incidents(&status)).map(|it| format!("  {it}")),
        );
        lines.extend(status.write_error.iter().map(|error| format!("  not written yet: {error}")));
        lines.extend(status.losses.iter().map(|loss| format!("  lost: {loss}")));
        console::print_with(|out| lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line))))?;
        Ok(Exit::DONE)
    }
}

fn figures(status: &wire::Status) -> String {
    format!("{} in {}", figure::counted(status.samples, "sample"), figure::time(status.elapsed))
}

/// The words that follow "JVM 4121".
pub fn describe(status: &wire::Status) -> String {
    let figures = figures(status);
    match status.activity {
        Activity::None => "has no recording".to_owned(),
        Activity::Foreground => {
            format!("is being recorded by a jprof that is running in the foreground: {figures}")
        }
        Activity::Running => format!("has a recording running: {figures}"),
        Activity::Finished => format!("has a finished recording that waits for `jprof stop`: {figures}"),
    }
}
