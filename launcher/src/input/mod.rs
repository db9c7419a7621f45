//! A command's input files, read one at a time.

mod perf_map;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{Args, ValueHint};
use jprof_profile::bounded::{Scratch, SpooledProfile};
use jprof_profile::formats::{self, Span};
use jprof_profile::model::{EVENT_KINDS, Event, EventKind, Nanos, Parts};
use jprof_profile::options::{Moment, Selection, Source, split_list};
use jprof_profile::symbols::PerfMap;
use jprof_profile::transform::{self, Merger, Selected};

use crate::console;
use crate::flags::ArgumentFlags;

/// The flags of every command that reads files.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Input")]
pub struct InputFlags {
    /// Read only these events, such as cpu, wall, alloc or lock
    #[arg(short = 'e', long = "event", value_name = "EVENT[,EVENT]")]
    pub events: Vec<String>,
    /// Name the generated code in `perf script` output through this perf-PID.map
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub perf_map: Option<PathBuf>,
    #[command(flatten)]
    pub arguments: ArgumentFlags,
}

impl InputFlags {
    /// The files, of which nothing is read yet. Long ones are spooled in `scratch`.
    pub fn open<'a>(&'a self, files: &'a [PathBuf], scratch: Scratch) -> anyhow::Result<Inputs<'a>> {
        Ok(Inputs {
            flags: self,
            perf_map: self.perf_map.as_deref().map(perf_map::read).transpose()?,
            scratch,
            files: files.iter().map(|path| Input { path, was_read: false, kept: None }).collect(),
            needs_times: false,
            offered: BTreeSet::new(),
            events: self.events.iter().flat_map(|list| split_list(list)).map(|name| (name, false)).collect(),
            has_arguments: false,
        })
    }
}

/// The files of a command, or of one side of a comparison.
pub struct Inputs<'a> {
    flags: &'a InputFlags,
    perf_map: Option<PerfMap>,
    scratch: Scratch,
    files: Vec<Input<'a>>,
    needs_times: bool,
    /// The names of the events so far; and those that were asked for, each with whether it is among them.
    offered: BTreeSet<String>,
    events: Vec<(&'a str, bool)>,
    has_arguments: bool,
}

struct Input<'a> {
    path: &'a Path,
    was_read: bool,
    /// What was read from a pipe, which cannot be read again.
    kept: Option<Box<SpooledProfile>>,
}

/// The files that a range of time needs.
pub struct Range {
    /// Their positions; at least one.
    pub files: Vec<usize>,
    /// The selection, whose times mean the same in each file.
    pub selection: Selection,
    /// The time that all files cover, if some are left out.
    whole: Option<Span>,
}

impl Inputs<'_> {
    /// With `leak`, reads the native memory that was not freed, in place of all that was allocated.
    pub fn with_leak(mut self, leak: bool) -> Self {
        if leak {
            self.events.retain(|&(name, _)| name != EventKind::NativeMem.spec().name);
            self.events.push((EventKind::Unfreed.spec().name, false));
        }
        self
    }

    /// Merges the files that the selection needs, and keeps the events asked for. Prints any warnings.
    ///
    /// The selection is still to be applied. Unless the result `shows_times`, it may have lost them.
    pub fn merge(mut self, selection: &Selection, shows_times: bool) -> anyhow::Result<SpooledProfile> {
        let range = self.range(selection)?;
        let mut merger = Merger::spooling(&self.scratch);
        if !shows_times && !self.needs_times {
            merger = merger.without_times();
        }
        for file in range.files {
            merger.make_room()?;
            merger
                .add(self.read(file)?)
                .with_context(|| format!("cannot add {}", self.path(file).display()))?;
        }
        range.whole.into_iter().for_each(|whole| merger.add_gap(whole.start, whole.duration()));
        self.check_flags()?;
        let mut merged = merger.finish()?;
        if *selection != Selection::default() {
            Selected::new(&mut merged, selection)?.selection_warnings()?.into_iter().for_each(console::warn);
        }
        Ok(merged)
    }

    /// Finds the files that are between `--from` and `--to`, without loading those that say when they were made.
    ///
    /// Relative times count from the start of the earliest file and the end of the latest.
    pub fn range(&mut self, selection: &Selection) -> anyhow::Result<Range> {
        let mut range =
            Range { files: (0..self.files.len()).collect(), selection: selection.clone(), whole: None };
        self.needs_times = selection.from.is_some() || selection.to.is_some();
        if !self.needs_times || self.files.len() == 1 {
            return Ok(range);
        }
        let mut spans = Vec::new();
        for file in 0..self.files.len() {
            let span = formats::span(self.path(file)).filter(|span| span.start != Nanos(0));
            spans.push(span.map_or_else(|| self.with(file, |profile| Ok(Span::of(profile.origin()))), Ok)?);
        }
        let whole = spans.iter().copied().reduce(Span::cover).unwrap_or_default();
        let instant = |moment| match moment {
            Moment::AfterStart(span) => whole.start.saturating_add(span),
            Moment::BeforeEnd(span) => Nanos(whole.end.0.saturating_sub(span.0)),
            Moment::Absolute(instant) => instant,
        };
        let (from, to) = (selection.from.map(instant), selection.to.map(instant));
        (range.selection.from, range.selection.to) = (from.map(Moment::Absolute), to.map(Moment::Absolute));
        // Files that have no start are merged one after the other, so each is needed to place the next.
        if whole.start != Nanos(0) {
            let overlaps =
                |span: Span| from.is_none_or(|from| from <= span.end) && to.is_none_or(|to| span.start <= to);
            range.files.retain(|&file| overlaps(spans[file]));
            // The events are those of some file, even if none has samples to show.
            range.files.extend(range.files.is_empty().then_some(0));
            range.whole = Some(whole).filter(|_| range.files.len() < spans.len());
        }
        Ok(range)
    }

    /// A file's name.
    pub fn path(&self, file: usize) -> &Path {
        self.files[file].path
    }

    /// Lends a file's profile, which may be asked for again.
    pub fn with<T>(
        &mut self,
        file: usize,
        work: impl FnOnce(&mut SpooledProfile) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut profile = self.read(file)?;
        let result = work(&mut profile);
        if self.path(file) == "-" || !self.path(file).is_file() {
            profile.spool_all()?;
            self.files[file].kept = Some(profile.into());
        }
        result
    }

    /// Fails if no file that was read has an event of `-e`, and warns if none has what `--with-args` keeps.
    pub fn check_flags(&self) -> anyhow::Result<()> {
        if let Some((name, _)) = self.events.iter().find(|(_, found)| !found) {
            if *name == EventKind::Unfreed.spec().name {
                bail!(
                    "the input has no frees of native memory for --leak to go by; record with -e nativemem, without --nofree"
                );
            }
            let offered = Vec::from_iter(self.offered.iter().map(String::as_str));
            bail!("the input has no event '{name}'; choose from {}", offered.join(", "));
        }
        if self.flags.arguments.with_args && !self.has_arguments {
            console::warn("the input holds no arguments for --with-args to keep; record with --with-args");
        }
        Ok(())
    }

    fn read(&mut self, file: usize) -> anyhow::Result<SpooledProfile> {
        let Input { path, was_read, kept } = &mut self.files[file];
        if let Some(kept) = kept.take() {
            return Ok(*kept);
        }
        let formats::Loaded { mut profile, warnings } =
            formats::read_in_parts(path, self.perf_map.as_ref(), &self.scratch)?;
        if !std::mem::replace(was_read, true) {
            warnings.iter().for_each(console::warn);
        }
        let origin = &mut profile.current.origin;
        self.has_arguments |= origin.has_arguments();
        if !self.flags.arguments.with_args {
            origin.drop_arguments();
        }
        if self.needs_times && Span::of(origin) == Span::default() {
            bail!("{} has no times for --from or --to to select by; give a JFR file", path.display());
        }
        if !self.events.is_empty() {
            self.offered.extend(profile.events().iter().map(|event| event.name.clone()));
            let chosen: Vec<_> =
                self.events.iter().map(|(name, _)| find_event(profile.events(), name)).collect();
            self.events.iter_mut().zip(&chosen).for_each(|((_, found), chosen)| *found |= chosen.is_some());
            transform::keep_events(&mut profile, chosen.into_iter().flatten());
        }
        Ok(profile)
    }
}

/// The event with this name, else one of the kind that the name means, else the one of a file that names none.
fn find_event(events: &[Event], name: &str) -> Option<usize> {
    let kind = match Source::named(name) {
        Ok(Source::Cpu(_)) => Some(EventKind::Cpu),
        // `-e nativemem --leak` records it.
        Ok(Source::Kind(EventKind::NativeMem)) => Some(EventKind::Unfreed),
        _ => EVENT_KINDS.iter().find(|spec| spec.is_snapshot && spec.name == name).map(|spec| spec.kind),
    };
    let is_unnamed = |event: &Event| {
        events.len() == 1 && event.kind == EventKind::Unknown && name != EventKind::Unfreed.spec().name
    };
    (events.iter().position(|event| event.name == name))
        .or_else(|| events.iter().position(|event| Some(event.kind) == kind || is_unnamed(event)))
}
