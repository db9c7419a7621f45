//! `jprof compare`: the unbiased and the safepoint sampler over one window.

use std::ffi::OsString;
use std::process::Stdio;

use clap::{Args, ValueHint};
use jprof_profile::analysis::Samplers;
use jprof_profile::formats::flamegraph::{Layout, Pair, Side};
use jprof_profile::model::Profile;
use jprof_profile::options::{Options, Setting, View};
use jprof_profile::transform::{Selected, merge, select};

use crate::comparison_page::ComparisonPages;
use crate::exit::{Exit, usage};
use crate::flags::{AgentFlags, GraphFlags, NameFlags, SamplingFlags, SelectionFlags, TableFlags};
use crate::session::children::{self, RunEvent};
use crate::session::{DEFAULT_DURATION, Session};
use crate::{attach, console};

/// Show what a conventional, safepoint-biased profiler gets wrong about a JVM
#[derive(Args)]
#[command(override_usage = "jprof compare [OPTIONS] TARGET\n       jprof compare [OPTIONS] -- COMMAND...")]
#[command(after_help = "\
Examples:
  jprof compare -d 20 --recompile 4121
  jprof compare -f both.html -- java -jar app.jar")]
pub struct Compare {
    /// A pid, or a main class or jar name that matches one JVM
    #[arg(value_name = "TARGET")]
    target: Option<String>,
    /// A command whose JVMs are sampled from their start to its end
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Also write both flame graphs and their difference to this .html file
    #[arg(short = 'f', long = "file", value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Output")]
    files: Vec<String>,
    #[command(flatten)]
    agent: AgentFlags,
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    graph: GraphFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    names: NameFlags,
}

impl Compare {
    pub fn run(self) -> anyhow::Result<Exit> {
        if self.target.is_some() != self.command.is_empty() {
            return Err(usage("compare samples one thing; give a TARGET, or -- COMMAND..."));
        }
        if self.sampling.arguments.with_args && self.table.json && self.files.is_empty() {
            return Err(usage(
                "the JSON of compare does not name the program; add -f FILE, or remove --with-args",
            ));
        }
        let duration = self.target.iter().map(|_| Setting::new("timeout", DEFAULT_DURATION)).collect();
        let settings =
            [vec![Setting::new("event", "cpu,safepoint")], duration, self.sampling.settings()].concat();
        let all = [settings.clone(), self.selection.settings(), self.names.settings(), self.graph.settings()];
        let view = Options::from_settings(&all.concat())?.view;
        let pages = ComparisonPages::open(&self.files)?;

        let (mut profile, agent_dir) = (Profile::default(), self.agent.agent_dir.as_deref());
        let mut keep = |window| merge(&mut profile, window);
        let ending = match &self.target {
            Some(target) => {
                let jvm = attach::find(target)?;
                let outcome = Session::begin(&jvm, &settings, agent_dir)?.follow(|window| {
                    keep(window);
                    Ok(())
                })?;
                outcome.conclude(jvm.process.pid)
            }
            None => {
                // What the command prints must not get into the JSON.
                let stdout = if self.table.json { std::io::stderr().into() } else { Stdio::inherit() };
                Ok(children::record(&self.command, &settings, agent_dir, stdout, None, |news| {
                    if let RunEvent::Window(window) = news {
                        keep(*window);
                    }
                })?)
            }
        };
        match (self.present(profile, pages, &view), ending) {
            // Why the recording ended early also explains why there is nothing to compare.
            (Err(error), Ok(exit)) if exit != Exit::DONE => {
                crate::exit::report(&error);
                Ok(exit)
            }
            (Err(error), Ok(_)) => Err(error),
            (_, ending) => ending,
        }
    }

    fn present(&self, mut profile: Profile, pages: ComparisonPages, view: &View) -> anyhow::Result<()> {
        Selected::new(&profile, &view.selection)?.selection_warnings()?.iter().for_each(console::warn);
        select(&mut profile, &view.selection);
        let mut samplers = Samplers::compare(&mut profile, view)?;
        let side = |title, event| Side { title, profile: &profile, event };
        let sides = [side("Unbiased (cpu)", samplers.events[0]), side("Safepoint", samplers.events[1])];
        let written = pages.write(&Pair { layout: Layout::SideBySide, sides }, &samplers.difference, view);
        if self.table.json {
            samplers.difference.methods.truncate(self.table.rows());
            console::print_json(&samplers)?;
        } else {
            console::print_sheet(|sheet| {
                sheet.title(&Selected::whole(&profile), view)?;
                sheet.samplers(&samplers, self.table.rows())
            })?;
        }
        written
    }
}
