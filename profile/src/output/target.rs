//! One `-f`: its format, and the files or the stream that a window becomes.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::atomic_file::AtomicFile;
use super::collisions::CollisionGuard;
use super::growing_jfr::{GrowingJfr, Update};
use super::in_place::{Damage, InPlaceJfr};
use super::name::{NameFields, Pattern};
use super::sink::{Sink, buffered, check_directory};
use super::{OutputError, now};
use crate::analysis::diagnosis::Diagnosis;
use crate::formats;
use crate::formats::jfr::{self, Appender, Shape, Stage};
use crate::model::{Event, EventId, Id, JvmChunks, Parts};
use crate::options::{Destination, Format, JfrOptions, Selection, View};
use crate::transform::Selected;

/// How many names are tried where other processes have taken the first ones.
const MAX_ALIASES: u32 = 1000;

#[derive(Debug)]
pub(super) struct Output {
    format: Format,
    pub pattern: Pattern,
    /// Whether a window takes its name from whatever file has it.
    replaces: bool,
    /// The device or pipe that takes every window; `None` for regular files.
    pub stream: Option<Sink>,
    growing: Option<GrowingJfr>,
    in_place: Option<InPlaceJfr>,
    jfr: JfrOptions,
    /// What the JVM has recorded of the window so far.
    pub jvm_chunks: JvmChunks,
    collisions: CollisionGuard,
    /// See [`NameFields::alias`]. The growing file keeps its name until the window ends.
    alias: u32,
    /// What the user should know, a sentence each.
    pub warnings: Vec<String>,
}

impl Output {
    /// The output, and the machine's refusal of it if there is one.
    pub fn open(
        name: &str,
        destination: &Destination,
        pid: u32,
    ) -> Result<(Output, Option<OutputError>), OutputError> {
        let name = &super::expand_variables(name)?;
        let mut pattern = Pattern::parse(name, pid)?;
        let path = pattern.path(NameFields { start: now(), ..NameFields::default() }, None);
        let (stream, mut refusal) = match Sink::open(&path) {
            Ok(sink) => (Some(sink).filter(|sink| !sink.is_regular()), None),
            Err(error) => (None, Some(error)),
        };
        let format = format_of(name, &path, stream.as_ref(), destination)?;
        let has_file_per_event = format.holds_one_event() && destination.events > 1;
        if stream.is_none() && refusal.is_none() && (destination.looping || has_file_per_event) {
            // The files will have other names than the one that was checked.
            refusal = check_directory(&path).err();
        }
        let replaces = destination.overwrites || pattern.wraps();
        if destination.looping && stream.is_none() && !replaces {
            pattern.number_windows();
        }
        // A JVM may have inherited its file's name. Whoever runs jprof has typed it, and means it.
        let collisions = CollisionGuard::new(pid == std::process::id() && !replaces);
        let (growing, in_place, jvm_chunks, alias, warnings) = Default::default();
        let jfr = destination.jfr.clone();
        let output = Output {
            format,
            pattern,
            replaces,
            stream,
            growing,
            in_place,
            jfr,
            jvm_chunks,
            collisions,
            alias,
            warnings,
        };
        Ok((output, refusal))
    }

    pub fn can_append(&self) -> bool {
        self.format == Format::Jfr && self.stream.is_none()
    }

    /// Whether its file is only ever added to.
    pub fn is_in_place(&self) -> bool {
        self.can_append() && (self.jfr.is_in_place || self.jfr.is_continued)
    }

    /// Whether a window of these events would replace a file.
    pub fn is_taken(&self, fields: NameFields, events: &[Event]) -> bool {
        let exists = |(_, label): &(_, Option<String>)| {
            self.pattern.path(fields, label.as_deref()).symlink_metadata().is_ok()
        };
        self.stream.is_none() && !self.replaces && self.labels(events).iter().any(exists)
    }

    /// Writes a window, and gives what became of each of its files. Standard output has no path.
    pub fn write(
        &mut self,
        window: &Selected,
        diagnosis: Option<&Diagnosis>,
        fields: NameFields,
        view: &View,
    ) -> Vec<Result<Option<PathBuf>, OutputError>> {
        let view = &View { colour: self.stream.as_ref().is_some_and(Sink::has_colour), ..view.clone() };
        let sampled: Vec<_> = window
            .each_event()
            .filter(|&(id, event)| window.has_samples(id) && !event.is_spare(&window.events))
            .collect();
        if let [(_, first), others @ ..] = &sampled[..]
            && !others.is_empty()
            && self.stream.is_some()
            && self.format.holds_one_event()
        {
            let others: Vec<&str> = others.iter().map(|(_, event)| event.name.as_str()).collect();
            self.warnings.push(format!(
                "Only {} was written, and not {}: choose with -e, or add -f FILE to get a file for each.",
                first.name,
                others.join(", ")
            ));
        }
        if self.format == Format::Firefox
            && (view.graph.reverse || view.graph.inverted || view.graph.min_width > 0.0)
        {
            self.warnings.push(
                "--inverted, --reverse and --minwidth do not change a file for the Firefox Profiler, which draws its own \
                 graphs and has \"Invert call stack\"."
                    .to_owned(),
            );
        }
        let only = sampled.first().map_or(EventId(0), |&(id, _)| id);
        let labels = self.labels(&window.events);
        let write = |(id, label): (EventId, Option<String>)| {
            let event = if label.is_some() { id } else { only };
            self.write_event(window, diagnosis, event, fields, label.as_deref(), view)
        };
        labels.into_iter().map(write).collect()
    }

    /// Lets go of the window's growing file.
    pub fn end_window(&mut self) {
        (self.growing, self.in_place, self.alias) = (None, None, 0);
        // Only the first window follows what the file has.
        self.jfr.is_in_place |= std::mem::take(&mut self.jfr.is_continued);
    }

    /// Forgets the files of a window whose names will not come again.
    pub fn forget_names(&mut self) {
        self.collisions.forget();
    }

    /// Brings the JFR file up to date, and makes it again if it is gone.
    pub fn append(
        &mut self,
        parts: &mut dyn Parts,
        fields: NameFields,
        selection: &Selection,
        stage: Stage,
    ) -> Result<(), OutputError> {
        if self.is_in_place() {
            return self.update_in_place(parts, fields, selection, stage).map(drop);
        }
        let update = self
            .growing
            .as_mut()
            .map_or(Update::Rewrite, |growing| growing.next_update(parts.count(), selection));
        match update {
            Update::Nothing => return Ok(()),
            Update::Append => {}
            // The old file can still grow, where there is no room for a new one.
            Update::Compact if self.begin_growing(parts, fields, selection).is_ok() => return Ok(()),
            Update::Compact => {}
            Update::Rewrite => return self.begin_growing(parts, fields, selection),
            Update::Restore(how) => {
                self.warnings.extend(self.growing.take().map(|growing| written_again(growing.path(), how)));
                return self.begin_growing(parts, fields, selection);
            }
        }
        let append = |growing: &mut GrowingJfr| {
            growing.append(parts).map_err(|error| OutputError::of(growing.path(), &error))
        };
        self.growing.as_mut().map_or(Ok(()), append)
    }

    pub fn restart_appending(&mut self) {
        self.growing.iter_mut().for_each(GrowingJfr::invalidate);
    }

    /// Has a file that is only added to take all of the window's samples for written.
    pub fn skip_samples(&mut self, parts: &mut dyn Parts) -> io::Result<()> {
        self.in_place.as_mut().map_or(Ok(()), |file| file.skip_samples(parts))
    }

    /// Has the window's file there, if it is one that is only added to.
    pub fn create(&mut self, fields: NameFields) -> Result<(), OutputError> {
        if !self.is_in_place() {
            return Ok(());
        }
        let file = self.take_in_place(fields)?;
        let (path, earlier) = (file.path().display().to_string(), file.earlier);
        self.in_place = Some(file);
        if self.jfr.sync.is_some() && earlier.length > 0 && !earlier.is_beside_jvm {
            let reason = "it was begun without jfrsync, so the JVM's events would have wrong times; \
                          resume without jfrsync, or give another file";
            return Err(OutputError::mistyped(&path, reason));
        }
        Ok(())
    }

    fn update_in_place(
        &mut self,
        parts: &mut dyn Parts,
        fields: NameFields,
        selection: &Selection,
        stage: Stage,
    ) -> Result<PathBuf, OutputError> {
        let file = self.take_in_place(fields)?;
        let file = self.in_place.insert(file);
        let updated = file.update(parts, selection, (&self.jfr, &self.jvm_chunks), stage);
        updated.map(|()| file.path().to_owned()).map_err(|error| OutputError::of(file.path(), &error))
    }

    /// The window's file, which is made if there is none, or if it has been damaged.
    fn take_in_place(&mut self, fields: NameFields) -> Result<InPlaceJfr, OutputError> {
        let mut keep = if self.jfr.is_continued { u64::MAX } else { 0 };
        if let Some(file) = self.in_place.take() {
            let (how, left) = match file.damage() {
                None => return Ok(file),
                Some(Damage::Gone(how)) => (how, 0),
                Some(Damage::Truncated) => ("truncated", file.earlier.length),
                Some(Damage::Torn) => ("damaged by a failed write", file.earlier.length),
            };
            self.warnings.push(written_again(file.path(), how));
            keep = left;
        }
        let (_, file) = self.claim(fields, None, |_, path, _| InPlaceJfr::open(path, keep))?;
        // What it has from now on is this window's own.
        self.jfr.is_in_place |= std::mem::take(&mut self.jfr.is_continued);
        Ok(file)
    }

    fn begin_growing(
        &mut self,
        parts: &mut dyn Parts,
        fields: NameFields,
        selection: &Selection,
    ) -> Result<(), OutputError> {
        let path = self.pattern.path(fields, None);
        if !Sink::open(&path)?.is_regular() {
            return Ok(());
        }
        let shape = Shape::new(&self.jfr);
        let mut appender = Appender::new(selection, shape);
        let (path, file) = self.place(fields, None, &mut |atomic| {
            appender = Appender::new(selection, shape);
            appender.append(&atomic.file, parts)
        })?;
        // The old one's lock may be on the same file.
        self.growing = None;
        self.growing = Some(GrowingJfr::new(path, file, appender));
        Ok(())
    }

    fn write_event(
        &mut self,
        window: &Selected,
        diagnosis: Option<&Diagnosis>,
        event: EventId,
        fields: NameFields,
        label: Option<&str>,
        view: &View,
    ) -> Result<Option<PathBuf>, OutputError> {
        if self.is_in_place() {
            let update = |parts: &mut dyn Parts, selection: &Selection| {
                self.update_in_place(parts, fields, selection, Stage::Complete)
            };
            return window.with_parts(update).map(Some);
        }
        let (format, shaped) = (self.format, (&self.jfr.clone(), &self.jvm_chunks.clone()));
        let content = |out: &mut dyn io::Write| match format {
            Format::Jfr => jfr::write_shaped(window, shaped, out),
            _ => formats::write_diagnosed(format, window, diagnosis, event, view, out),
        };
        if let Some(stream) = &mut self.stream {
            return stream.write(content).map(|()| stream.path().map(PathBuf::from));
        }
        let path = self.pattern.path(fields, label);
        let mut sink = Sink::open(&path)?;
        if !sink.is_regular() {
            return sink.write(content).map(|()| Some(path));
        }
        let mut fill = |atomic: &AtomicFile| match format {
            // With no old file to fall back on, this one must be readable all along.
            Format::Jfr if atomic.is_in_place() => window.with_parts(|parts, selection| {
                let mut appender =
                    Appender::new(selection, Shape::new(shaped.0).beside(jfr::clock_of(shaped.1)));
                appender.append_at(&atomic.file, parts, Stage::Complete)?;
                appender.add_jvm_chunks(&atomic.file, parts.origin(), shaped.1, &mut 0)
            }),
            _ => buffered(&atomic.file, &content),
        };
        self.place(fields, label, &mut fill).map(|(path, _)| Some(path))
    }

    /// Writes a file under its name, or under another if some other process has that one.
    fn place(
        &mut self,
        fields: NameFields,
        label: Option<&str>,
        fill: &mut dyn FnMut(&AtomicFile) -> io::Result<()>,
    ) -> Result<(PathBuf, File), OutputError> {
        self.claim(fields, label, |collisions, path, is_first| collisions.write(path, is_first, fill))
    }

    /// Tries the file's own name and then the others, until `take` finds one that no other process has.
    fn claim<T>(
        &mut self,
        fields: NameFields,
        label: Option<&str>,
        mut take: impl FnMut(&mut CollisionGuard, &Path, bool) -> io::Result<Option<T>>,
    ) -> Result<(PathBuf, T), OutputError> {
        let wanted = self.pattern.path(NameFields { alias: self.alias, ..fields }, label);
        for alias in self.alias..MAX_ALIASES {
            let path = self.pattern.path(NameFields { alias, ..fields }, label);
            let written = take(&mut self.collisions, &path, alias == 0);
            let Some(file) = written.map_err(|error| OutputError::of(&path, &error))? else { continue };
            if path != wanted {
                self.warnings.push(format!(
                    "Another process has written {}, so this JVM's profile is in {}; put %p in the name.",
                    wanted.display(),
                    path.display()
                ));
                self.alias = alias;
            }
            return Ok((path, file));
        }
        Err(OutputError::of(&wanted, &ErrorKind::AlreadyExists.into()))
    }

    /// What a window becomes: one file, or one for each event with the label that tells it apart.
    fn labels(&self, events: &[Event]) -> Vec<(EventId, Option<String>)> {
        let shown = events.iter().enumerate().filter(|(_, event)| !event.is_spare(events));
        if !self.format.holds_one_event() || shown.clone().count() < 2 || self.stream.is_some() {
            return vec![(EventId(0), None)];
        }
        let label = |(index, event): (usize, &Event)| {
            // A file's name has room for only the start of a probe's, and for none of its punctuation.
            let start = |event: &Event| String::from_iter(event.name.chars().take(60));
            let plain = |event: &Event| start(event).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let is_repeat = events[..index].iter().any(|other| plain(other) == plain(event));
            let label = if is_repeat { format!("{}-{index}", start(event)) } else { start(event) };
            (EventId::from_index(index), Some(label))
        };
        shown.map(label).collect()
    }
}

fn written_again(path: &Path, how: &str) -> String {
    format!(
        "{} was {how} during the recording, so the profile is written again from its start.",
        path.display()
    )
}

/// The format that the options give an output, if it can take that.
fn format_of(
    name: &str,
    path: &Path,
    stream: Option<&Sink>,
    destination: &Destination,
) -> Result<Format, OutputError> {
    let is_device = stream.is_some() || path.exists() && !path.is_file() && !path.is_dir();
    // Among several files, `-o` is for those whose names do not settle their format.
    let by_name = Format::of_file(name).map(|(format, _)| format);
    let settled = by_name.filter(|&format| destination.files.len() > 1 && format != Format::Text);
    let format = settled.or(destination.format).or(by_name).or(is_device.then_some(Format::Text));
    let shown = if stream.is_some_and(|sink| sink.path().is_none()) { "to standard output" } else { name };
    let mistyped = |reason: &str| Err(OutputError::mistyped(shown, reason));
    match format {
        None if path.is_dir() || name.ends_with('/') => mistyped("it is a directory; name a file in it"),
        None => {
            let extensions = Format::extensions().collect::<Vec<_>>().join(" ");
            mistyped(&format!("its extension names no format; use one of {extensions}, or add -o FORMAT"))
        }
        Some(format) if format.is_binary() && stream.is_some_and(Sink::is_terminal) => {
            mistyped("the format is binary and this is a terminal; add -f FILE, or redirect it")
        }
        Some(format) if format.holds_one_event() && destination.events > 1 && stream.is_some() => {
            mistyped("the format holds one event; add -f FILE to get a file for each")
        }
        Some(format) => Ok(format),
    }
}
