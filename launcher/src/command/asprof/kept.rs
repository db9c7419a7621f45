//! `asprof start`, `resume`, `stop` and `dump`: the recording that the agent keeps, whoever began it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, anyhow, bail};
use jprof_profile::asprof::{Action, reply};
use jprof_profile::model::{Origin, Profile};
use jprof_profile::options::{Format, Options, Setting};
use jprof_profile::output;
use jprof_profile::wire::{Activity, Verb};

use super::Job;
use crate::command::start;
use crate::console;
use crate::session::background::{self, StateFile};
use crate::session::{Outcome, WindowWriter};

impl Job<'_> {
    /// `start` or `resume`.
    pub(super) fn start(&self, mut settings: Vec<Setting>) -> anyhow::Result<()> {
        settings.insert(0, self.order.command.beginning());
        Options::from_settings(&settings)?;
        self.release_finished()?;
        let status = start::begin(&self.jvm, settings, self.agent_dir)?;
        status.header.events.iter().flat_map(|event| &event.coverage.notes).for_each(console::inform);
        status.resumed.iter().flat_map(|it| &it.notes).for_each(console::warn);
        status.header.unmatched.iter().for_each(|clause| console::warn(format_args!("so far, {clause}")));
        if !self.order.command.is_quiet {
            console::say(reply::STARTED.trim_end());
        }
        Ok(())
    }

    /// `stop` or `dump`. The agent is told to let go only once all is written.
    pub(super) fn write(&self) -> anyhow::Result<()> {
        let (jvm, begun) = (&self.jvm, &self.status);
        if begun.activity == Activity::Foreground {
            bail!(
                "a collect or a jprof is recording in the foreground, and only it has the samples; end it with Ctrl-C"
            );
        } else if begun.recording.is_none() {
            begun.losses.iter().for_each(console::warn);
            bail!(reply::NOT_STARTED);
        }
        let is_held = matches!(begun.activity, Activity::Running | Activity::Finished);
        let stops = is_held && self.order.command.action == Some(Action::Stop);
        let state_file = StateFile::of(jvm).ok().filter(|_| stops);
        let outputs = self.outputs(state_file.iter().flat_map(StateFile::read).collect())?;
        let open = |options| WindowWriter::open(options, jvm.process.pid);
        let mut writers = outputs.iter().map(open).collect::<anyhow::Result<Vec<_>>>()?;
        if stops {
            writers.iter_mut().try_for_each(WindowWriter::probe)?;
        }
        let request = background::request(if stops { Verb::Halt } else { Verb::Dump }, begun);
        let window = background::fetch(jvm, self.agent_dir, &request, &Options::from_settings(&[])?)?;
        let (status, outcome) = (window.status.clone(), window.outcome.clone());
        if !writers.is_empty() {
            write_each(writers, window.assemble(jvm)?.context("none of the recording arrived")?)?;
        } else if let Some(cause) = &status.write_error {
            bail!("{cause}; the JVM still has the recording, so give -f another file");
        }
        status
            .losses
            .iter()
            .chain(&status.write_error)
            .chain(&status.header.unmatched)
            .for_each(console::warn);
        if stops && outcome == Outcome::Done {
            state_file.iter().for_each(|file| file.keep_for_resume(begun.recording));
            background::free(jvm, self.agent_dir, begun)?;
        }
        outcome.conclude(jvm.process.pid).map(drop)
    }

    /// What the launcher writes: what is asked for now, unless the JVM writes that, and the file that `start` saved.
    fn outputs(&self, saved: Vec<Setting>) -> anyhow::Result<Vec<Options>> {
        let (command, begun) = (&self.order.command, &self.status.settings);
        let asked = Setting { key: "file".into(), value: command.file.clone() };
        let is_jfr = command.format == Some(Format::Jfr);
        let has_own_jfr = |settings: &[Setting]| {
            settings.iter().any(|it| it.key == "file") && begun.contains(&Setting::flag(Format::Jfr.name()))
        };
        let is_written_anyway = match self.order.has_file() {
            true => command.means_own_file(begun) || is_jfr && self.is_file_in_use(),
            false => is_jfr && (has_own_jfr(begun) || has_own_jfr(&saved)),
        };
        let mut all = Vec::new();
        if saved.iter().any(|setting| setting.key == "file" && *setting != asked) {
            all.push(background::original_settings(&self.jvm, &self.status, saved));
        }
        if !is_written_anyway {
            all.push([command.output(begun).ok_or(anyhow!(reply::NO_FORMAT))?, vec![asked]].concat());
        }
        Ok(all.iter().map(|settings| Options::from_settings(settings)).collect::<Result<_, _>>()?)
    }

    /// Whether `-f` is another name of a file that the JVM writes in place, and would go on writing once replaced.
    fn is_file_in_use(&self) -> bool {
        let (jvm, begun) = (&self.jvm, &self.status.settings);
        let name = |pattern: &str, pid| {
            output::file_name(pattern, &Origin { pid, ..self.status.header.origin.clone() }).ok()
        };
        let identity = |found: Metadata| (found.dev(), found.ino());
        let asked =
            self.order.command.file.as_ref().and_then(|file| name(file, jvm.process.pid)?.metadata().ok());
        let own = |setting: &Setting| {
            let (root, path) =
                (jvm.root().ok()?, jvm.absolute(&name(setting.value.as_ref()?, jvm.inner_pid())?));
            jvm.process.user.run_as(|| root.open_file(&path)).ok()?.metadata().ok()
        };
        let mut files = begun.iter().filter(|setting| setting.key == "file").filter_map(own).map(identity);
        begun.contains(&Setting::flag("inplace"))
            && asked.map(identity).is_some_and(|asked| files.any(|it| it == asked))
    }
}

fn write_each(writers: Vec<WindowWriter>, profile: Profile) -> anyhow::Result<()> {
    let copies = std::iter::repeat_n(profile, writers.len());
    writers
        .into_iter()
        .zip(copies)
        .try_for_each(|(mut writer, copy)| writer.write(copy).and_then(|()| writer.finish()))
}
