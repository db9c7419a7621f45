//! The numbered strings, functions and locations that pprof and OTLP both refer to.

use std::borrow::Cow;

use serde::Serialize;

use crate::bounded::Interner;
use crate::model::{
    Event, FrameId, FrameKind, Id, LabelSet, LabelSetId, Profile, Sample, StackId, ThreadId, ThreadState,
    Unit,
};
use crate::options::{NameStyle, View};
use crate::transform::{NO_FRAMES, frame_name, thread_root_name};

/// About how many bytes of entries are collected before they are written.
pub(super) const FRAGMENT_SIZE: usize = 256 << 10;
/// About how many bytes an entry takes as a message, beside its text or its list.
pub(super) const ENTRY_SIZE: usize = 100;

/// The pseudo-frame that stands for the middle of a stack that is too deep for a server.
const OMITTED_FRAMES: &str = "[frames omitted]";

/// A function's name for people, its name for programs, and its file, as positions of strings.
pub(super) type FunctionEntry = [u32; 3];

/// A line of the function that has this number.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Location {
    pub function: u32,
    pub line: u32,
    /// OpenTelemetry's name for the kind of code.
    pub frame_type: &'static str,
}

/// Samples that a format does not tell apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Group {
    pub stack: StackId,
    pub thread: Option<ThreadId>,
    pub state: Option<ThreadState>,
    pub labels: LabelSetId,
}

/// Entries that are not written yet, with their numbers.
#[derive(Default)]
pub(super) struct NewEntries {
    pub strings: Vec<String>,
    pub functions: Vec<(u32, FunctionEntry)>,
    pub locations: Vec<(u32, Location)>,
    /// About how many bytes they take, with whatever else waits to be written beside them.
    pub bytes: usize,
}

/// The tables of one message. Strings count from 0, which is the empty one; the rest count from 1.
///
/// Protobuf joins the lists of messages that follow one another, so entries are written as they come.
pub(super) struct Tables<'a> {
    view: &'a View,
    strings: Interner,
    functions: Interner,
    locations: Interner,
    /// For the current part; 0 where there is none yet.
    location_of_frame: Vec<u32>,
    pub new: NewEntries,
    /// The most locations in a stack.
    pub max_depth: usize,
    /// Whether a stack has had more.
    pub has_cut_stack: bool,
}

impl<'a> Tables<'a> {
    pub fn new(view: &'a View) -> Tables<'a> {
        let (strings, functions, locations, location_of_frame) = Default::default();
        let new = NewEntries { strings: vec![String::new()], ..NewEntries::default() };
        let (max_depth, has_cut_stack) = (usize::MAX, false);
        Tables { view, strings, functions, locations, location_of_frame, new, max_depth, has_cut_stack }
    }

    /// Turns to another profile's frames. Entries that were forgotten are listed again, under new numbers.
    pub fn begin_part(&mut self, profile: &Profile) {
        [&mut self.strings, &mut self.functions, &mut self.locations]
            .into_iter()
            .for_each(Interner::forget_if_large);
        self.location_of_frame = vec![0; profile.frames.len()];
    }

    pub fn string(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let (number, is_new) = self.strings.number(text);
        if is_new {
            self.new.strings.push(text.to_owned());
            self.new.bytes += ENTRY_SIZE + text.len();
        }
        number
    }

    /// One event's samples by stack, by labels, by state if they have states, and by thread if that is shown.
    pub fn groups<'s, 'p>(
        &self,
        event: &Event,
        samples: &'s mut [&'p Sample],
        with_threads: bool,
    ) -> impl Iterator<Item = (Group, &'s [&'p Sample])> + use<'s, 'p> {
        let (by_state, by_thread) = (event.kind.spec().keeps_states(), with_threads || self.view.per_thread);
        let group = move |sample: &&Sample| Group {
            stack: sample.stack,
            thread: by_thread.then_some(sample.thread),
            state: by_state.then_some(sample.state),
            labels: sample.labels,
        };
        samples.sort_unstable_by_key(group);
        samples
            .chunk_by(move |left, right| group(left) == group(right))
            .map(move |alike| (group(&alike[0]), alike))
    }

    /// The numbers of a group's locations, from the leaf.
    pub fn locations_of(&mut self, profile: &Profile, group: Group) -> Vec<u32> {
        let mut locations: Vec<u32> =
            profile.stacks.leaf_first(group.stack).map(|it| self.location(profile, it)).collect();
        if let Some(thread) = group.thread.filter(|_| self.view.per_thread) {
            locations.push(self.pseudo_frame(&thread_root_name(profile, thread)));
        }
        if locations.is_empty() {
            locations.push(self.pseudo_frame(NO_FRAMES));
        }
        if locations.len() > self.max_depth {
            let first = self.max_depth / 2;
            let omitted = first..=first + locations.len() - self.max_depth;
            locations.splice(omitted, [self.pseudo_frame(OMITTED_FRAMES)]);
            self.has_cut_stack = true;
        }
        locations
    }

    fn pseudo_frame(&mut self, name: &str) -> u32 {
        self.add_location([name, name, ""], 0, "")
    }

    fn location(&mut self, profile: &Profile, id: FrameId) -> u32 {
        if let known @ 1.. = self.location_of_frame[id.index()] {
            return known;
        }
        let frame = profile.frames[id];
        let name = frame_name(profile, id, self.view.shown_names());
        let exact = NameStyle {
            signatures: frame.kind.is_java(),
            normalize: self.view.names.normalize,
            ..NameStyle::default()
        };
        let frame_type = match frame.kind {
            FrameKind::Native | FrameKind::Stub => "native",
            FrameKind::Kernel => "kernel",
            FrameKind::Class | FrameKind::Pseudo => "",
            _ => "jvm",
        };
        let names = [name.as_str(), &frame_name(profile, id, exact), &source_path(profile, id)];
        let location = self.add_location(names, frame.line, frame_type);
        self.location_of_frame[id.index()] = location;
        location
    }

    fn add_location(&mut self, names: [&str; 3], line: u32, frame_type: &'static str) -> u32 {
        let entry = names.map(|name| self.string(name));
        let (function, is_new) = self.functions.number(&entry);
        self.new.functions.extend(is_new.then_some((function, entry)));
        let location = Location { function, line, frame_type };
        let (number, is_new) = self.locations.number(&location);
        if is_new {
            self.new.locations.push((number, location));
            self.new.bytes += 2 * ENTRY_SIZE;
        }
        number
    }
}

/// A Java source file under its package's folders, where viewers look for it; else the library.
pub(super) fn source_path(profile: &Profile, frame: FrameId) -> String {
    let function = profile.function_of(frame);
    match function.class.split('$').next().and_then(|outer| outer.rsplit_once('/')) {
        Some((package, _)) if !function.file.is_empty() => format!("{package}/{}", function.file),
        _ => function.file.clone(),
    }
}

/// The name by which pprof's and OpenTelemetry's tools know an event's weights, and their unit.
pub fn sample_type(event: &Event) -> (&str, &'static str) {
    let spec = event.kind.spec();
    // Another recorder's second event of a kind, such as `cpu-time` beside `cpu`, keeps its name.
    let name = spec.pprof_types.first().filter(|&&name| name != spec.name).copied().unwrap_or(&event.name);
    // pprof's convention for objects whose sizes are unknown.
    let name = match (name, event.unit) {
        ("alloc_space", Unit::Count) => "alloc_objects",
        ("inuse_space", Unit::Count) => "inuse_objects",
        _ => name,
    };
    let unit = match event.unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
        Unit::Count => "count",
    };
    (name, unit)
}

/// The keys under which pprof and OTLP give a sample's thread name, its thread id and its state.
pub(super) const THREAD_NAME_KEYS: [&str; 4] = ["thread", "thread name", "thread_name", "thread.name"];
pub(super) const THREAD_ID_KEYS: [&str; 3] = ["tid", "thread id", "thread.id"];
pub(super) const STATE_KEYS: [&str; 2] = ["state", "thread.state"];

/// A label's key in pprof and OTLP. One that readers would take for the thread's or the state's gets `label.` before it.
pub fn sample_key(key: &str) -> Cow<'_, str> {
    let is_taken =
        [&THREAD_NAME_KEYS[..], &THREAD_ID_KEYS, &STATE_KEYS].iter().any(|keys| keys.contains(&key));
    if is_taken { format!("label.{key}").into() } else { key.into() }
}

/// A set's labels, under those keys.
pub(super) fn labels_of(set: &LabelSet) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    set.iter().map(|(key, value)| (sample_key(key), value))
}

/// An amount as the signed number that both formats have.
pub(super) fn signed(amount: u64) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}
