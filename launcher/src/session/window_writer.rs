//! Where each finished window goes, and what the user is told of it.

use anyhow::bail;
use jprof_profile::analysis::{Deadlock, Resident, Spans, Stalls, Trust, figure};
use jprof_profile::formats::text::Sheet;
use jprof_profile::model::{Incident, Profile};
use jprof_profile::options::{Format, Options, Selection, View};
use jprof_profile::output::Outputs;
use jprof_profile::rolling::{SHORTFALL, local_time};
use jprof_profile::transform::{self, Selected};

use crate::console;

/// A recording in windows rides out a disk that is full for a moment, but not a pipe that has closed.
const MAX_FAILURES_IN_A_ROW: usize = 3;
const SLOW_ROWS: usize = 10;

/// The command that diagnoses an incident, after a semicolon, if jprof reads any of its files.
pub(super) fn next_step(files: &[String]) -> String {
    let with_format =
        |format| files.iter().find(|file| Format::of_file(file).is_some_and(|it| it.0 == format));
    let best =
        [Format::Jfr, Format::Flamegraph, Format::Pprof, Format::Collapsed].into_iter().find_map(with_format);
    let Some(file) = best else { return String::new() };
    match file.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        true => format!("; next: jprof diagnose {file}"),
        false => format!("; next: jprof diagnose '{}'", file.replace('\'', r"'\''")),
    }
}

/// The outputs of one recording.
pub struct WindowWriter {
    outputs: Outputs,
    view: View,
    is_looping: bool,
    /// The summary on standard output already holds all that the closing lines would say.
    is_summary_only: bool,
    /// How many warnings the last window had. Windows mostly repeat them, with other figures.
    warned: usize,
    /// Those of the last window, which have been told.
    deadlocks: Vec<Deadlock>,
    /// How many warnings the last window had of a selection that found nothing.
    unselected: usize,
    failures_in_a_row: usize,
    lost: u64,
}

impl WindowWriter {
    /// Checks that every output can be written. Call it before the recording begins.
    pub fn open(options: &Options, pid: u32) -> anyhow::Result<WindowWriter> {
        let destination = &options.destination;
        Ok(WindowWriter {
            outputs: Outputs::open(destination, pid)?,
            view: options.view.clone(),
            is_looping: destination.looping,
            is_summary_only: destination.files.is_empty()
                && matches!(destination.format, None | Some(Format::Text)),
            warned: 0,
            deadlocks: Vec::new(),
            unselected: 0,
            failures_in_a_row: 0,
            lost: 0,
        })
    }

    /// See [`Outputs::probe`].
    pub fn probe(&mut self) -> anyhow::Result<()> {
        Ok(self.outputs.probe()?)
    }

    /// See [`Outputs::are_replaceable`].
    pub fn is_replaceable(&self) -> bool {
        self.outputs.are_replaceable()
    }

    /// Writes one window, and says on stderr what it holds and how far to trust it.
    pub fn write(&mut self, profile: Profile) -> anyhow::Result<()> {
        let trust = self.assess(&profile);
        let stalls = (!self.is_summary_only).then(|| Stalls::of(&profile, &self.view.selection)).flatten();
        let resident = Resident::of(&profile, &self.view.selection).filter(|_| !self.is_summary_only);
        if !self.is_summary_only {
            let deadlocks = Deadlock::in_profile(&profile, &self.view);
            for deadlock in deadlocks.iter().filter(|&deadlock| !self.deadlocks.contains(deadlock)) {
                console::warn(format_args!(
                    "DEADLOCK: {} `jprof report` shows the stacks.",
                    deadlock.describe()
                ));
            }
            self.deadlocks = deadlocks;
        }
        self.remark_on_view(&profile)?;
        let length = figure::time(profile.origin.duration);
        let (incidents, start) = (Incident::in_profile(&profile), profile.origin.start);
        self.outputs.name_after(&incidents, &profile.origin);
        let written = self.outputs.write(profile, &self.view);
        self.outputs.take_warnings().into_iter().for_each(console::warn);
        if let Some(first) = incidents.first() {
            let what: Vec<String> = incidents.iter().map(Incident::describe).collect();
            let paths = Vec::from_iter(written.iter().flatten().map(|path| path.display().to_string()));
            let wrote = if paths.is_empty() {
                String::new()
            } else {
                format!("; wrote {length} to {}", paths.join(", "))
            };
            let at = local_time(start.saturating_add(first.time));
            console::note(format_args!("{at} {}{wrote}{}", what.join("; "), next_step(&paths)));
        }
        match written {
            Ok(_) if !incidents.is_empty() => {
                self.failures_in_a_row = 0;
                let notes = trust.iter().take(1).flat_map(|trust| &trust.notes);
                notes.filter(|note| note.starts_with(SHORTFALL)).for_each(console::warn);
            }
            Ok(paths) => {
                self.failures_in_a_row = 0;
                let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
                self.summarise(&trust, stalls.as_ref(), &length, &paths.join(", "));
                if let Some(resident) = resident.filter(|it| !self.is_looping || it.grew_most.is_some()) {
                    console::inform(format_args!(
                        "memory: {}. {}",
                        resident.facts().join("; "),
                        resident.verdict
                    ));
                }
            }
            Err(error) if self.is_looping && self.failures_in_a_row + 1 < MAX_FAILURES_IN_A_ROW => {
                self.failures_in_a_row += 1;
                self.lost += 1;
                console::note(error);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Fails if any window went unwritten.
    pub fn finish(self) -> anyhow::Result<()> {
        if self.lost > 0 {
            bail!("{} could not be written; see above", figure::counted(self.lost, "window"));
        }
        Ok(())
    }

    /// Warns of a selection that finds nothing, and answers `--slow` where no summary does.
    fn remark_on_view(&mut self, profile: &Profile) -> anyhow::Result<()> {
        let shows_slow = self.view.slow.is_some() && !self.is_summary_only;
        if !shows_slow && self.view.selection == Selection::default() {
            return Ok(());
        }
        let window = Selected::new(profile, &self.view.selection)?;
        let warnings = window.selection_warnings()?;
        warnings.iter().skip(self.unselected).for_each(console::warn);
        self.unselected = warnings.len();
        if shows_slow {
            let (spans, mut out) = (Spans::of(&window, &self.view)?, std::io::stderr());
            // A closed standard error must not cost the files.
            _ = Sheet::new(&mut out, console::has_colour(&std::io::stderr())).spans(
                spans.as_ref(),
                &self.view,
                SLOW_ROWS,
            );
        }
        Ok(())
    }

    fn assess(&self, profile: &Profile) -> Vec<Trust> {
        let each = |profile: &Profile| profile.each_event().map(|(id, _)| Trust::of(profile, id)).collect();
        if self.is_summary_only {
            Vec::new()
        } else if self.view.selection == Selection::default() {
            each(profile)
        } else {
            let mut selected = profile.clone();
            transform::select(&mut selected, &self.view.selection);
            each(&selected)
        }
    }

    fn summarise(&mut self, trust: &[Trust], stalls: Option<&Stalls>, length: &str, paths: &str) {
        if self.is_summary_only {
            return;
        }
        let count = |trust: &Trust| {
            let all = figure::counted(trust.samples, &format!("{} sample", trust.event));
            match trust.selected_samples == trust.samples {
                true => all,
                false => format!("{} of {all}", figure::count(trust.selected_samples)),
            }
        };
        let counts: Vec<String> = trust.iter().map(count).collect();
        let wrote = if paths.is_empty() { String::new() } else { format!("; wrote {paths}") };
        console::inform(format_args!("{} in {length}{wrote}", counts.join(", ")));
        let remarks = trust.iter().map(|trust| trust.warnings.len() + trust.notes.len()).sum::<usize>()
            + stalls.map_or(0, |stalls| stalls.warnings.len());
        if std::mem::replace(&mut self.warned, remarks) == remarks && self.is_looping {
            return;
        }
        if let Some(stalls) = stalls {
            console::inform(format_args!("jvm: {}", stalls.facts().join("; ")));
            stalls.warnings.iter().for_each(console::warn);
        }
        for trust in trust {
            console::inform(format_args!("{}: {}", trust.event, trust.facts().join("; ")));
            trust.notes.iter().for_each(console::inform);
            trust.warnings.iter().for_each(console::warn);
        }
    }
}
