//! Puts profiles where the options say, in the formats that they say.

mod atomic_file;
mod collisions;
mod error;
mod growing_jfr;
mod in_place;
mod name;
mod rescue;
mod signals;
mod sink;
mod target;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

pub use error::{Cause, OutputError};
pub use name::expand_variables;
pub use signals::block_write_signals;
pub use sink::{Sink, is_colour_allowed};

use crate::analysis::diagnosis::Diagnosis;
use crate::bounded::Scratch;
use crate::formats::jfr::Stage;
use crate::model::{Event, Incident, JvmChunks, Nanos, Origin, Parts, Profile};
use crate::options::{Destination, Format, View};
use crate::transform::Selected;
use name::{NameFields, Pattern};
use target::Output;

/// A recording in windows must not fill every other disk too.
const MAX_RESCUES: usize = 3;
const MAX_NAMES_TRIED: u64 = 10_000_000;

/// Every output of one recording or conversion.
#[derive(Debug)]
pub struct Outputs {
    outputs: Vec<Output>,
    pid: u32,
    looping: bool,
    keep: Option<usize>,
    sequence: u64,
    /// The current window's names, once an append has used them.
    fields: Option<NameFields>,
    /// The files of each window that `keep` may yet delete, oldest first.
    kept: VecDeque<Vec<PathBuf>>,
    rescues: usize,
    warnings: Vec<String>,
    /// That of the next window.
    diagnosis: Option<Diagnosis>,
    /// What `%t` stands for in the next window's names, if not for its start.
    moment: Option<Nanos>,
}

impl Outputs {
    /// Checks that every output can be written, and changes nothing on disk.
    ///
    /// A destination without files means standard output, and one without a format the summary.
    pub fn open(destination: &Destination, pid: u32) -> Result<Outputs, OutputError> {
        let (outputs, refusals) = Outputs::open_despite_refusals(destination, pid)?;
        refusals.into_iter().next().map_or(Ok(outputs), Err)
    }

    /// Like [`Self::open`], but fails only for a name that cannot be made out, and returns the other errors.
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
            fields: None,
            kept: VecDeque::new(),
            rescues: 0,
            warnings: Vec::new(),
            diagnosis: None,
            moment: None,
        };
        Ok((outputs, refusals))
    }

    /// Saves nothing elsewhere when a write fails, as suits a profile that was read from a file.
    pub fn without_rescue(self) -> Outputs {
        Outputs { rescues: MAX_RESCUES, ..self }
    }

    /// Has the next window's page and summary lead with its diagnosis. Other formats have no place for one.
    pub fn lead_with(&mut self, diagnosis: Diagnosis) {
        self.diagnosis = Some(diagnosis);
    }

    /// Has `%t` stand for the time of the next window's first incident, if it has any.
    pub fn name_after(&mut self, incidents: &[Incident], origin: &Origin) {
        self.moment = incidents.first().map(|incident| origin.start.saturating_add(incident.time));
    }

    /// Gives the JFR files all that the JVM has recorded of the window so far.
    pub fn set_jvm_chunks(&mut self, chunks: &JvmChunks) {
        self.outputs.iter_mut().for_each(|output| output.jvm_chunks = chunks.clone());
    }

    /// Makes or empties the first window's files of `inplace`, for a recording of these events that is about to begin.
    pub fn create(&mut self, events: &[Event]) -> Result<(), OutputError> {
        if !self.has_file_in_place() {
            return Ok(());
        }
        let fields = self.next_name_fields(&Origin::default(), events);
        self.fields = Some(fields);
        self.outputs.iter_mut().map(|output| output.create(fields)).fold(Ok(()), Result::and)
    }

    /// Writes one window's selected samples to every output, and returns the paths written.
    ///
    /// One failure does not stop the other outputs. Its message says where the profile went instead.
    pub fn write(&mut self, profile: Profile, view: &View) -> Result<Vec<PathBuf>, OutputError> {
        block_write_signals();
        self.set_jvm_chunks(&profile.jvm_chunks);
        self.write_window(&mut &profile, view, |_| Scratch::default())
    }

    /// Like [`Self::write`], in bounded memory: one part is loaded at a time, and writers sort on disk.
    pub fn write_parts(&mut self, parts: &mut dyn Parts, view: &View) -> Result<Vec<PathBuf>, OutputError> {
        block_write_signals();
        self.write_window(parts, view, scratch_beside)
    }

    fn write_window(
        &mut self,
        parts: &mut dyn Parts,
        view: &View,
        scratch: fn(Option<&Path>) -> Scratch,
    ) -> Result<Vec<PathBuf>, OutputError> {
        // This frees the tables of the files that grow.
        self.restart_appending();
        let diagnosis = self.diagnosis.take();
        let fields =
            self.fields.take().unwrap_or_else(|| self.next_name_fields(parts.origin(), parts.events()));
        let mut window = Selected::new(parts, &view.selection).map_err(|error| {
            self.outputs.iter_mut().for_each(Output::end_window);
            OutputError::unreadable(&error)
        })?;
        if window.events.is_empty() {
            window.events.push(Event { name: "samples".into(), interval: 1, ..Event::default() });
        }
        let (mut written, mut files, mut failure) = (Vec::new(), Vec::new(), None);
        for output in &mut self.outputs {
            let path = output.stream.is_none().then(|| output.pattern.path(fields, None));
            window.set_scratch(scratch(path.as_deref()));
            let results = output.write(&window, diagnosis.as_ref(), fields, view);
            // Another try goes on where this one has failed.
            if output.is_in_place() && !self.looping && results.iter().any(Result::is_err) {
                self.fields = Some(fields);
            } else {
                output.end_window();
            }
            for result in results {
                match result {
                    Ok(done) => {
                        files.extend(done.clone().filter(|_| path.is_some()));
                        written.extend(done);
                    }
                    Err(error) => _ = failure.get_or_insert(error),
                }
            }
            if self.looping {
                output.forget_names();
            }
        }
        self.delete_old_windows(files);
        let Some(mut error) = failure else { return Ok(written) };
        error.written = written;
        error.rescued = (self.rescues < MAX_RESCUES).then(|| rescue::save(&window, self.pid)).flatten();
        self.rescues += usize::from(error.rescued.is_some());
        Err(error)
    }

    /// Fails if a device is known to refuse every write. Nothing is written.
    pub fn probe(&mut self) -> Result<(), OutputError> {
        let mut streams = self.outputs.iter_mut().filter_map(|output| output.stream.as_mut());
        block_write_signals();
        streams.try_for_each(Sink::probe)
    }

    /// Whether every output is a regular file, which a later write replaces.
    pub fn are_replaceable(&self) -> bool {
        self.outputs.iter().all(|output| output.stream.is_none() && !output.is_in_place())
    }

    /// Whether any output is a file that is only ever added to.
    pub fn has_file_in_place(&self) -> bool {
        self.outputs.iter().any(Output::is_in_place)
    }

    /// Whether any output is one that [`Self::append`] keeps up to date.
    pub fn can_append(&self) -> bool {
        self.outputs.iter().any(Output::can_append)
    }

    /// Brings every JFR file up to date with the window so far, which [`Self::write`] will complete.
    ///
    /// Only what is new is written. So between two calls only the last part may grow, in its tables and
    /// samples, with any live objects replaced. Or parts are added, and the one that was last then has the
    /// same samples and more after them, under any ids.
    pub fn append(&mut self, parts: &mut dyn Parts, view: &View) -> Result<(), OutputError> {
        self.append_at(parts, view, Stage::Growing)
    }

    /// The same, and finishes the last chunk of each file of `inplace`, so that none of its bytes changes again.
    pub fn flush(&mut self, parts: &mut dyn Parts, view: &View) -> Result<(), OutputError> {
        self.append_at(parts, view, Stage::Flushed)
    }

    fn append_at(&mut self, parts: &mut dyn Parts, view: &View, stage: Stage) -> Result<(), OutputError> {
        let fields = self.fields.unwrap_or_else(|| self.next_name_fields(parts.origin(), parts.events()));
        self.fields = Some(fields);
        let growing = self.outputs.iter_mut().filter(|output| output.can_append());
        block_write_signals();
        growing.map(|output| output.append(parts, fields, &view.selection, stage)).fold(Ok(()), Result::and)
    }

    /// Has the next append write the window again from its start, because its samples have changed.
    pub fn restart_appending(&mut self) {
        self.outputs.iter_mut().for_each(Output::restart_appending);
    }

    /// The same for files of `inplace`, which cannot be written again. They had the samples at the last append, and
    /// get only those that follow the window's present ones.
    pub fn skip_samples(&mut self, parts: &mut dyn Parts) -> Result<(), OutputError> {
        let skipped = self.outputs.iter_mut().try_for_each(|output| output.skip_samples(parts));
        skipped.map_err(|error| OutputError::unreadable(&error))
    }

    /// What the user should know of the writes since the last call, a sentence each.
    pub fn take_warnings(&mut self) -> Vec<String> {
        let of_outputs = self.outputs.iter_mut().flat_map(|output| output.warnings.drain(..));
        of_outputs.chain(self.warnings.drain(..)).collect()
    }

    /// In a loop, finds names that replace nothing: neither an earlier window nor an earlier run's.
    fn next_name_fields(&mut self, origin: &Origin, events: &[Event]) -> NameFields {
        let start = self.moment.take().unwrap_or_else(|| start_of(origin));
        let mut fields = NameFields { start, sequence: self.sequence, ..NameFields::default() };
        while self.looping && fields.retry + fields.sequence - self.sequence < MAX_NAMES_TRIED {
            match self.outputs.iter().find(|output| output.is_taken(fields, events)) {
                Some(output) if output.pattern.is_numbered() => fields.sequence += 1,
                Some(_) => fields.retry += 1,
                None => break,
            }
        }
        self.sequence = fields.sequence + 1;
        fields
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
}

/// Where writers sort.
fn scratch_beside(output: Option<&Path>) -> Scratch {
    Scratch::in_directory(output.map(atomic_file::directory_of))
}

/// Where what is read for a destination can be spooled: beside its first file, unless that is a device.
pub fn scratch_for(destination: &Destination) -> Scratch {
    let is_file = |path: &&Path| *path != "-" && (path.is_file() || !path.exists());
    scratch_beside(destination.files.iter().map(Path::new).find(is_file))
}

/// Whether any of a destination's outputs may show when samples were taken, or in which order.
pub fn shows_times(destination: &Destination) -> bool {
    let by_name = destination.files.iter().filter_map(|name| Some(Format::of_file(name)?.0));
    destination.files.iter().any(|name| name.contains("%{"))
        || by_name.chain(destination.format).any(Format::has_times)
}

/// Saves a profile that has nowhere else to go as JFR, in the first of several directories that has room.
pub fn rescue(profile: &Profile, view: &View, pid: u32) -> Option<PathBuf> {
    block_write_signals();
    rescue::save(&Selected::new(profile, &view.selection).ok()?, pid)
}

/// What a name with `%p`, `%t`, `%n` or `%{NAME}` becomes for a recording that is written once.
pub fn file_name(pattern: &str, origin: &Origin) -> Result<PathBuf, OutputError> {
    Ok(Pattern::parse(&expand_variables(pattern)?, origin.pid)?
        .path(NameFields { start: start_of(origin), ..NameFields::default() }, None))
}

fn start_of(origin: &Origin) -> Nanos {
    Some(origin.start).filter(|start| start.0 > 0).unwrap_or_else(now)
}

fn now() -> Nanos {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().into()
}

#[cfg(test)]
mod parts_tests;
#[cfg(test)]
mod survival_tests;
#[cfg(test)]
mod tests;
