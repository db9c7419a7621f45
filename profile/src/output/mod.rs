//! Puts profiles where the options say, in the formats that they say.

mod draft;
mod error;
mod interim;
mod name;
mod rescue;
mod sink;
mod writers;

use std::collections::VecDeque;
use std::io::Write;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

pub use error::{Cause, OutputError};
pub use sink::{Sink, is_colour_allowed};

use crate::model::{Event, EventId, Nanos, Origin, Parts, Profile};
use crate::options::{Destination, Format, View};
use crate::transform;
use interim::Interim;
use name::{Pattern, Stamp};

/// A recording in windows must not fill every other disk too.
const MOST_RESCUES: usize = 3;
const MOST_NAMES_TRIED: u64 = 10_000_000;

/// One `-f`.
#[derive(Debug)]
struct Output {
    format: Format,
    pattern: Pattern,
    /// The device or pipe that takes every window; `None` for regular files.
    stream: Option<Sink>,
    interim: Interim,
}

/// Every output of one recording or conversion.
#[derive(Debug)]
pub struct Outputs {
    outputs: Vec<Output>,
    pid: u32,
    looping: bool,
    keep: Option<usize>,
    sequence: u64,
    /// The current window's names, once an append has used them.
    stamp: Option<Stamp>,
    /// The files of each window that `keep` may yet delete, oldest first.
    kept: VecDeque<Vec<PathBuf>>,
    rescues: usize,
    warnings: Vec<String>,
}

impl Outputs {
    /// Checks that every output can be written, and changes nothing on disk.
    ///
    /// A destination without files means standard output, and one without a format the summary.
    pub fn open(destination: &Destination, pid: u32) -> Result<Outputs, OutputError> {
        let (outputs, refusals) = Outputs::open_despite_refusals(destination, pid)?;
        refusals.into_iter().next().map_or(Ok(outputs), Err)
    }

    /// Like [`Self::open`], but fails only for [`Cause::Mistyped`], and returns the other errors.
    ///
    /// An output that the machine refuses now is tried again at each write.
    pub fn open_despite_refusals(
        destination: &Destination,
        pid: u32,
    ) -> Result<(Outputs, Vec<OutputError>), OutputError> {
        let (stdout, mut refusals) = (["-".to_owned()], Vec::new());
        let mut outputs: Vec<Output> = Vec::new();
        for name in if destination.files.is_empty() { &stdout[..] } else { &destination.files } {
            let (output, refusal) = Output::open(name, destination, pid)?;
            if outputs.iter().all(|other| other.pattern != output.pattern) {
                outputs.push(output);
                refusals.extend(refusal);
            }
        }
        let outputs = Outputs {
            outputs,
            pid,
            looping: destination.looping,
            keep: destination.keep,
            sequence: 0,
            stamp: None,
            kept: VecDeque::new(),
            rescues: 0,
            warnings: Vec::new(),
        };
        Ok((outputs, refusals))
    }

    /// Saves nothing elsewhere when a write fails, as suits a profile that was read from a file.
    pub fn without_rescue(self) -> Outputs {
        Outputs { rescues: MOST_RESCUES, ..self }
    }

    /// Writes one window's selected samples to every output, and returns the paths written.
    ///
    /// One failure does not stop the other outputs. Its message says where the profile went instead.
    pub fn write(&mut self, mut profile: Profile, view: &View) -> Result<Vec<PathBuf>, OutputError> {
        transform::select(&mut profile, &view.selection);
        if profile.events.is_empty() {
            profile.events.push(Event { name: "samples".into(), interval: 1, ..Event::default() });
        }
        self.restart_appending();
        let stamp = self.stamp.take().unwrap_or_else(|| self.next_stamp(&profile));
        let (mut written, mut failures) = (Vec::new(), Vec::new());
        let mut files = Vec::new();
        for output in &mut self.outputs {
            self.warnings.extend(output.events_left_out(&profile));
            for (event, label) in output.parts(&profile) {
                let format = output.format;
                let view =
                    &View { colour: output.stream.as_ref().is_some_and(Sink::has_colour), ..view.clone() };
                let content = |out: &mut dyn Write| writers::write(format, &profile, event, view, out);
                let path = output.pattern.path(stamp, label.as_deref());
                let result = match &mut output.stream {
                    Some(stream) => stream.write(content).map(|()| stream.path().map(PathBuf::from)),
                    None => Sink::open(&path).and_then(|mut file| file.write(content)).map(|()| {
                        files.push(path.clone());
                        Some(path)
                    }),
                };
                match result {
                    Ok(path) => written.extend(path),
                    Err(error) => failures.push(error),
                }
            }
        }
        self.delete_old_windows(files);
        let Some(mut error) = failures.into_iter().next() else { return Ok(written) };
        (error.written, error.rescued) = (written, self.rescue(&profile, view));
        Err(error)
    }

    /// Like [`Self::write`], for a window that comes in parts.
    pub fn write_parts(&mut self, parts: &mut dyn Parts, view: &View) -> Result<Vec<PathBuf>, OutputError> {
        self.write(joined(parts)?, view)
    }

    /// Fails if a device is known to refuse every write. Nothing is written.
    pub fn probe(&mut self) -> Result<(), OutputError> {
        self.outputs.iter_mut().filter_map(|output| output.stream.as_mut()).try_for_each(Sink::probe)
    }

    /// Whether every output is a regular file, which a later write replaces.
    pub fn are_replaceable(&self) -> bool {
        self.outputs.iter().all(|output| output.stream.is_none())
    }

    /// Whether any output is one that [`Self::append`] keeps up to date.
    pub fn can_append(&self) -> bool {
        self.outputs.iter().any(Output::can_append)
    }

    /// Brings every JFR file up to date with the window so far, which [`Self::write`] will complete.
    ///
    /// Only what is new since the last call is written. The selection applies when the window ends.
    pub fn append(&mut self, parts: &mut dyn Parts, view: &View) -> Result<(), OutputError> {
        let profile = &mut joined(parts)?;
        transform::select(profile, &view.selection);
        self.restart_appending();
        let stamp = self.stamp.unwrap_or_else(|| self.next_stamp(profile));
        self.stamp = Some(stamp);
        let mut result = Ok(());
        for output in self.outputs.iter_mut().filter(|output| output.can_append()) {
            let path = output.pattern.path(stamp, None);
            let updated = output.interim.update(&path, profile);
            result = result.and(updated.map_err(|error| OutputError::of(&path, &error)));
        }
        result
    }

    /// Has the next append write the window again from its start, because its samples have changed.
    pub fn restart_appending(&mut self) {
        self.outputs.iter_mut().for_each(|output| output.interim = Interim::default());
    }

    /// What the user should know of the writes since the last call, a sentence each.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// In a loop, finds names that replace nothing: neither an earlier window nor an earlier run's.
    fn next_stamp(&mut self, profile: &Profile) -> Stamp {
        let start = start_of(&profile.origin);
        let mut stamp = Stamp { start, sequence: self.sequence, retry: 0 };
        while self.looping && stamp.retry + stamp.sequence - self.sequence < MOST_NAMES_TRIED {
            match self.outputs.iter().find(|output| output.is_taken(stamp, profile)) {
                Some(output) if output.pattern.is_numbered() => stamp.sequence += 1,
                Some(_) => stamp.retry += 1,
                None => break,
            }
        }
        self.sequence = stamp.sequence + 1;
        stamp
    }

    fn delete_old_windows(&mut self, newest: Vec<PathBuf>) {
        let Some(keep) = self.keep.filter(|_| !newest.is_empty()) else { return };
        self.kept.push_back(newest);
        for path in self.kept.drain(..self.kept.len().saturating_sub(keep)).flatten() {
            if let Err(error) = std::fs::remove_file(&path)
                && error.kind() != std::io::ErrorKind::NotFound
            {
                self.warnings
                    .push(format!("The old window {} could not be deleted: {error}.", path.display()));
            }
        }
    }

    /// Saves the profile as JFR, from which `convert` makes any format.
    fn rescue(&mut self, profile: &Profile, view: &View) -> Option<PathBuf> {
        let path = (self.rescues < MOST_RESCUES).then(|| rescue(profile, view, self.pid))??;
        self.rescues += 1;
        Some(path)
    }
}

fn joined(parts: &mut dyn Parts) -> Result<Profile, OutputError> {
    let mut whole = Profile::default();
    let (origin, events) = (parts.origin().clone(), parts.events().to_vec());
    for index in 0..parts.count() {
        let part = parts.part(index).map_err(|error| OutputError::of("the profile".as_ref(), &error))?;
        let origin = Origin { start: Nanos(1), ..origin.clone() };
        transform::merge(&mut whole, Profile { origin, events: events.clone(), ..part.into_owned() });
    }
    Ok(Profile { origin, events, ..whole })
}

impl Output {
    /// The output, and the machine's refusal of it if there is one.
    fn open(
        name: &str,
        destination: &Destination,
        pid: u32,
    ) -> Result<(Output, Option<OutputError>), OutputError> {
        let mut pattern = Pattern::parse(name, pid)?;
        let path = pattern.path(Stamp { start: now(), ..Stamp::default() }, None);
        let (stream, refusal) = match Sink::open(&path) {
            Ok(sink) => (Some(sink).filter(|sink| !sink.is_regular()), None),
            Err(error) => (None, Some(error)),
        };
        let is_device = stream.is_some() || path.exists() && !path.is_file() && !path.is_dir();
        // Among several files, `-o` is for those whose names do not settle their format.
        let by_name = Format::of_file(name).map(|(format, _)| format);
        let settled = by_name.filter(|&format| destination.files.len() > 1 && format != Format::Text);
        let format = settled.or(destination.format).or(by_name).or(is_device.then_some(Format::Text));
        let is_stdout = stream.as_ref().is_some_and(|sink| sink.path().is_none());
        let mistyped =
            |reason: &str| OutputError::mistyped(if is_stdout { "to standard output" } else { name }, reason);
        let format = format.ok_or_else(|| {
            if path.is_dir() || name.ends_with('/') {
                return mistyped("it is a directory; name a file in it");
            }
            let extensions = Format::extensions().collect::<Vec<_>>().join(" ");
            mistyped(&format!("its extension names no format; use one of {extensions}, or add -o FORMAT"))
        })?;
        if writers::is_binary(format) && stream.as_ref().is_some_and(Sink::is_terminal) {
            return Err(mistyped("the format is binary and this is a terminal; add -f FILE, or redirect it"));
        }
        if writers::holds_one_event(format) && destination.events > 1 && stream.is_some() {
            return Err(mistyped("the format holds one event; add -f FILE to get a file for each"));
        }
        if destination.looping && stream.is_none() {
            pattern.number_windows();
        }
        Ok((Output { format, pattern, stream, interim: Interim::default() }, refusal))
    }

    fn can_append(&self) -> bool {
        self.format == Format::Jfr && self.stream.is_none()
    }

    /// What a window becomes: one file, or one for each event with the label that tells it apart.
    fn parts(&self, profile: &Profile) -> Vec<(EventId, Option<String>)> {
        if !writers::holds_one_event(self.format) || profile.events.len() < 2 || self.stream.is_some() {
            return vec![(profile.samples.iter().map(|sample| sample.event).min().unwrap_or_default(), None)];
        }
        let label = |(id, event): (EventId, &Event)| {
            let is_repeat = profile.events.iter().take(id.0.into()).any(|other| other.name == event.name);
            (id, Some(if is_repeat { format!("{}-{}", event.name, id.0) } else { event.name.clone() }))
        };
        profile.each_event().map(label).collect()
    }

    fn events_left_out(&self, profile: &Profile) -> Option<String> {
        self.stream.as_ref().filter(|_| writers::holds_one_event(self.format))?;
        let mut sampled = profile.each_event().filter(|&(id, _)| profile.samples_of(id).next().is_some());
        let (first, others) = (&sampled.next()?.1.name, sampled.map(|(_, event)| event.name.as_str()));
        let others = Some(others.collect::<Vec<_>>().join(", ")).filter(|others| !others.is_empty())?;
        Some(format!(
            "Only {first} was written, and not {others}: choose with -e, or add -f FILE to get a file for each."
        ))
    }

    fn is_taken(&self, stamp: Stamp, profile: &Profile) -> bool {
        let exists = |(_, label): &(EventId, Option<String>)| {
            self.pattern.path(stamp, label.as_deref()).symlink_metadata().is_ok()
        };
        self.stream.is_none() && self.parts(profile).iter().any(exists)
    }
}

/// Saves a profile that has nowhere else to go as JFR, in the first of several directories that has room.
pub fn rescue(profile: &Profile, view: &View, pid: u32) -> Option<PathBuf> {
    let origin = Origin { pid, start: profile.origin.start, ..Origin::default() };
    let name = file_name(&format!("jprof-%p-%t-{}.jfr", now().0 % 1_000_000), &origin).ok()?;
    rescue::save(&name, &|out| writers::write(Format::Jfr, profile, EventId(0), view, out))
}

/// What a name with `%p`, `%t` or `%n` becomes for a recording that is written once.
pub fn file_name(pattern: &str, origin: &Origin) -> Result<PathBuf, OutputError> {
    Ok(Pattern::parse(pattern, origin.pid)?.path(Stamp { start: start_of(origin), ..Stamp::default() }, None))
}

fn start_of(origin: &Origin) -> Nanos {
    Some(origin.start).filter(|start| start.0 > 0).unwrap_or_else(now)
}

fn now() -> Nanos {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().into()
}

#[cfg(test)]
mod tests;
