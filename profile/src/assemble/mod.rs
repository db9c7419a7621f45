//! Builds a [`Profile`] from the agent's records.
//!
//! The agent runs inside a process that may be hostile, so every number in a record is checked.

mod context;
mod generated;
mod symbolizer;

use rustc_hash::FxHashMap;

use crate::model::{
    CounterId, Frame, FrameId, FrameKind, FunctionId, Id, LabelSetId, Profile, Sample, SchemaId, StackId,
    Thread, ThreadId,
};
use crate::symbols::TargetFiles;
use crate::wire::{Batch, FrameRecord, Header, Place, Record, SampleRecord, ThreadRecord, WireError};
use generated::GeneratedCode;
use symbolizer::Symbolizer;

pub(crate) const MAX_EVENTS: usize = 64;

/// Turns records into one profile per window. Symbol tables are kept from one window to the next.
pub struct Assembler {
    symbolizer: Symbolizer,
    generated: GeneratedCode,
    window: Window,
    with_arguments: bool,
}

/// A profile, and what each of the agent's numbers stands for in it.
struct Window {
    profile: Profile,
    functions: Vec<FunctionId>,
    frames: Vec<FrameId>,
    stacks: Vec<StackId>,
    threads: Vec<ThreadId>,
    label_sets: Vec<LabelSetId>,
    schemas: Vec<SchemaId>,
    counters: Vec<CounterId>,
    /// The agent defines a thread anew each time that it resets its tables.
    known_threads: FxHashMap<Thread, ThreadId>,
}

impl Window {
    fn new(profile: Profile) -> Window {
        let (functions, frames, threads, schemas, counters, known_threads) = Default::default();
        let (stacks, label_sets) = (vec![StackId::EMPTY], vec![LabelSetId::EMPTY]);
        Window { profile, functions, frames, stacks, threads, label_sets, schemas, counters, known_threads }
    }
}

impl Assembler {
    /// An assembler that names addresses from these files.
    pub fn new(files: TargetFiles) -> Assembler {
        Assembler {
            symbolizer: Symbolizer::new(files),
            generated: GeneratedCode::default(),
            window: Window::new(Profile::default()),
            with_arguments: true,
        }
    }

    /// Says whether to keep the program's arguments, which the agent of an earlier release always sends.
    pub fn with_arguments(self, with_arguments: bool) -> Assembler {
        Assembler { with_arguments, ..self }
    }

    /// Takes the kernel's names from a `/proc/kallsyms` that a process with more rights has opened, if there is one.
    pub fn with_kernel_names(mut self, list: Option<std::fs::File>) -> Assembler {
        self.symbolizer.kernel_list = list;
        self
    }

    /// Keeps a library's symbols for at least this many windows after its last sample.
    pub fn keep_symbols_for(&mut self, windows: usize) {
        self.symbolizer.windows_kept = self.symbolizer.windows_kept.max(windows as u64);
    }

    /// Adds a header or a batch, and ignores other records: on `WindowEnd`, call [`Self::take`].
    ///
    /// After an error the profile is still sound, and holds all that came before the damage.
    pub fn apply(&mut self, record: Record) -> Result<(), WireError> {
        let result = match record {
            Record::Header(header) => self.apply_header(header),
            Record::Batch(batch) => self.apply_batch(batch),
            _ => Ok(()),
        };
        self.symbolizer.rest();
        result
    }

    /// The current window so far.
    pub fn profile(&self) -> &Profile {
        &self.window.profile
    }

    /// Names the generated code that the perf map has listed since it was sampled.
    pub fn catch_up(&mut self) {
        self.generated.catch_up(&mut self.window, self.symbolizer.files());
    }

    /// The profile of the batches that `apply` gives to an assembler, as if they began a window. This one's is kept.
    pub fn aside<E>(&mut self, apply: impl FnOnce(&mut Assembler) -> Result<(), E>) -> Result<Profile, E> {
        let Profile { origin, events, .. } = self.profile();
        let empty = Profile { origin: origin.clone(), events: events.clone(), ..Profile::default() };
        let window = std::mem::replace(&mut self.window, Window::new(empty));
        let (numbers, generated) = (
            self.symbolizer.swap_numbers(Default::default()),
            self.generated.swap_window(Default::default()),
        );
        let result = apply(self);
        self.symbolizer.swap_numbers(numbers);
        self.generated.swap_window(generated);
        let profile = std::mem::replace(&mut self.window, window).profile;
        result.map(|()| profile)
    }

    /// Ends a part of the window. The next has the same header, and nothing else.
    pub fn next_part(&mut self) -> Profile {
        let part = self.take();
        self.window.profile.origin.clone_from(&part.origin);
        self.window.profile.events.clone_from(&part.events);
        part
    }

    /// Ends the window. The next one starts with the same JVM and events, and nothing else.
    pub fn take(&mut self) -> Profile {
        self.catch_up();
        let mut next = Profile { origin: self.profile().origin.clone(), ..Profile::default() };
        next.origin.start.0 = next.origin.start.0.saturating_add(std::mem::take(&mut next.origin.duration).0);
        next.events.clone_from(&self.profile().events);
        next.events.iter_mut().for_each(|event| event.coverage = Default::default());
        self.generated.swap_window(Default::default());
        self.symbolizer.end_window();
        std::mem::replace(&mut self.window, Window::new(next)).profile
    }

    fn apply_header(&mut self, Header { origin, mut events, .. }: Header) -> Result<(), WireError> {
        let profile = &mut self.window.profile;
        let lost_an_event = events.len() < profile.events.len() && !profile.samples.is_empty();
        if lost_an_event || events.len() > MAX_EVENTS {
            return Err(WireError(format!("a header with {} events", events.len())));
        }
        if let Some(first) = events.first_mut() {
            first.coverage.notes.extend(self.symbolizer.notes(origin.pid));
        }
        (profile.origin, profile.events) = (origin, events);
        if !self.with_arguments {
            profile.origin.drop_arguments();
        }
        Ok(())
    }

    fn apply_batch(&mut self, mut batch: Batch) -> Result<(), WireError> {
        let Window { profile, functions, .. } = &mut self.window;
        profile.jvm_chunks.extend(&batch.jvm_chunks);
        functions.extend(batch.functions.drain(..).map(|record| profile.functions.intern(record.into())));
        batch.libraries.drain(..).for_each(|library| self.symbolizer.add_library(library));
        for &record in &batch.frames {
            let frame = self.frame(record)?;
            self.window.frames.push(frame);
        }
        self.catch_up();
        if batch.stack_callers.len() != batch.stack_frames.len() {
            return Err(WireError("stacks without frames".into()));
        }
        for (&distance, &frame) in batch.stack_callers.iter().zip(&batch.stack_frames) {
            self.add_stack(distance, frame)?;
        }
        batch.threads.drain(..).try_for_each(|thread| self.add_thread(thread))?;
        self.window.add_context(&mut batch)?;
        for event in batch.retracted_events.into_iter().take(MAX_EVENTS) {
            let is_kept = |sample: &Sample| u32::from(sample.event.0) != event;
            self.generated.before_removing(&self.window.profile.samples, is_kept);
            self.window.profile.samples.retain(is_kept);
        }
        batch.samples.iter().try_for_each(|sample| self.add_sample(sample))
    }

    fn frame(&mut self, record: FrameRecord) -> Result<FrameId, WireError> {
        let profile = &mut self.window.profile;
        let (function, kind) = match Place::try_from(record.place) {
            Ok(Place::Function) => (
                *defined("function", &self.window.functions, record.owner)?,
                FrameKind::try_from(record.kind).unwrap_or(FrameKind::Java),
            ),
            Ok(Place::Library) => {
                (self.symbolizer.in_library(record.owner, record.address, profile)?, FrameKind::Native)
            }
            Ok(Place::Kernel) => (self.symbolizer.in_kernel(record.address, profile), FrameKind::Kernel),
            // A later release's new kind of place is at least code at an address.
            Ok(Place::Generated) | Err(_) => {
                return Ok(self.generated.add_frame(record.address, &mut self.window));
            }
        };
        let bci = u16::try_from(record.bci).unwrap_or(0);
        Ok(profile.frames.intern(Frame { function, kind, line: record.line, bci }))
    }

    fn add_stack(&mut self, distance: u32, frame: u32) -> Result<(), WireError> {
        let Window { profile, frames, stacks, .. } = &mut self.window;
        let number = stacks.len() as u32;
        let caller = number.wrapping_sub(distance);
        stacks
            .push(profile.stacks.push(*defined("stack", stacks, caller)?, *defined("frame", frames, frame)?));
        self.generated.add_stack(number, caller, frame);
        Ok(())
    }

    fn add_thread(&mut self, record: ThreadRecord) -> Result<(), WireError> {
        let ThreadRecord { number, name, os_id, java_id, is_virtual } = record;
        let thread = Thread { name, os_id, java_id, is_virtual };
        let Window { profile, threads, known_threads, .. } = &mut self.window;
        if number as usize == threads.len() {
            threads.push(*known_threads.entry(thread).or_insert_with_key(|thread| {
                profile.threads.push(thread.clone());
                ThreadId::from_index(profile.threads.len() - 1)
            }));
        } else {
            let id = *defined("thread", threads, number)?;
            known_threads.remove(&std::mem::replace(&mut profile.threads[id.index()], thread.clone()));
            known_threads.entry(thread).or_insert(id);
        }
        Ok(())
    }

    fn add_sample(&mut self, record: &SampleRecord) -> Result<(), WireError> {
        let profile = &mut self.window.profile;
        defined("event", &profile.events, record.event)?;
        let sample = Sample::from(record);
        profile.samples.push(Sample {
            thread: *defined("thread", &self.window.threads, record.thread)?,
            stack: *defined("stack", &self.window.stacks, record.stack)?,
            labels: *defined("label set", &self.window.label_sets, sample.labels.0)?,
            ..sample
        });
        self.generated.add_sample(record.stack, &self.window);
        Ok(())
    }
}

fn defined<'a, T>(what: &str, table: &'a [T], number: u32) -> Result<&'a T, WireError> {
    table.get(number as usize).ok_or_else(|| undefined(what, number))
}

fn undefined(what: &str, number: u32) -> WireError {
    WireError(format!("{what} {number} is used before it is defined"))
}

#[cfg(test)]
mod tests;
