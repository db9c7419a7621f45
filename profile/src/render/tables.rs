//! The numbered strings, functions and locations that pprof and OTLP both refer to.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::{
    EventKind, FrameId, FrameKind, Id, Profile, Sample, StackId, ThreadId, ThreadState, Unit,
};
use crate::options::{NameStyle, View};
use crate::transform::{frame_name, thread_root_name};

/// A function's name for people, its name for programs, and its file, as positions of strings.
pub(super) type FunctionEntry = [usize; 3];

/// A line of the function that has this number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Location {
    pub function: usize,
    pub line: u32,
    /// OpenTelemetry's name for the kind of code.
    pub frame_type: &'static str,
}

/// Samples that a format does not tell apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Group {
    pub stack: StackId,
    pub thread: Option<ThreadId>,
    pub state: Option<ThreadState>,
}

/// The tables of one message. Strings count from 0, which is the empty one; the rest count from 1.
pub(super) struct Tables<'a> {
    profile: &'a Profile,
    view: &'a View,
    pub strings: IndexSet<String, FxBuildHasher>,
    pub functions: IndexSet<FunctionEntry, FxBuildHasher>,
    pub locations: IndexSet<Location, FxBuildHasher>,
    location_of_frame: FxHashMap<FrameId, usize>,
}

impl<'a> Tables<'a> {
    pub fn new(profile: &'a Profile, view: &'a View) -> Tables<'a> {
        Tables {
            profile,
            view,
            strings: IndexSet::from_iter([String::new()]),
            functions: IndexSet::default(),
            locations: IndexSet::default(),
            location_of_frame: FxHashMap::default(),
        }
    }

    pub fn string(&mut self, text: &str) -> usize {
        self.strings.get_index_of(text).unwrap_or_else(|| self.strings.insert_full(text.to_owned()).0)
    }

    /// The samples by stack, by state if they are of wall time, and by thread if that is shown.
    pub fn group<'s>(
        &self,
        samples: &[&'s Sample],
        by_thread: bool,
    ) -> IndexMap<Group, Vec<&'s Sample>, FxBuildHasher> {
        let mut groups = IndexMap::<_, Vec<_>, _>::default();
        for &sample in samples {
            let is_wall =
                self.profile.events.get(sample.event.index()).is_some_and(|it| it.kind == EventKind::Wall);
            let thread = (by_thread || self.view.per_thread).then_some(sample.thread);
            let group = Group { stack: sample.stack, thread, state: is_wall.then_some(sample.state) };
            groups.entry(group).or_default().push(sample);
        }
        groups
    }

    /// The numbers of a group's locations, from the leaf.
    pub fn locations_of(&mut self, group: Group) -> Vec<usize> {
        let profile = self.profile;
        let mut locations: Vec<usize> =
            profile.stacks.leaf_first(group.stack).map(|it| self.location(it)).collect();
        if let Some(thread) = group.thread.filter(|_| self.view.per_thread) {
            locations.push(self.marker(&thread_root_name(profile, thread)));
        }
        if locations.is_empty() {
            locations.push(self.marker(crate::transform::NO_FRAMES));
        }
        locations
    }

    fn marker(&mut self, name: &str) -> usize {
        self.add_location([name, name, ""], 0, "")
    }

    fn location(&mut self, id: FrameId) -> usize {
        if let Some(&known) = self.location_of_frame.get(&id) {
            return known;
        }
        let (profile, frame) = (self.profile, self.profile.frames[id]);
        let name = frame_name(profile, id, NameStyle { dots: true, ..self.view.names });
        let exact = NameStyle {
            signatures: frame.kind.is_java(),
            normalize: self.view.names.normalize,
            ..NameStyle::default()
        };
        let frame_type = match frame.kind {
            FrameKind::Native | FrameKind::Stub => "native",
            FrameKind::Kernel => "kernel",
            FrameKind::Class | FrameKind::Marker => "",
            _ => "jvm",
        };
        let names = [name.as_str(), &frame_name(profile, id, exact), &source_path(profile, id)];
        let location = self.add_location(names, frame.line, frame_type);
        self.location_of_frame.insert(id, location);
        location
    }

    fn add_location(&mut self, names: [&str; 3], line: u32, frame_type: &'static str) -> usize {
        let entry = names.map(|name| self.string(name));
        let function = self.functions.insert_full(entry).0 + 1;
        self.locations.insert_full(Location { function, line, frame_type }).0 + 1
    }
}

/// A Java source file under its package's folders, where viewers look for it; else the library.
fn source_path(profile: &Profile, frame: FrameId) -> String {
    let function = profile.function_of(frame);
    match function.class.split('$').next().and_then(|outer| outer.rsplit_once('/')) {
        Some((package, _)) if !function.file.is_empty() => format!("{package}/{}", function.file),
        _ => function.file.clone(),
    }
}

/// The name by which pprof's and OpenTelemetry's tools know an event's weights, and their unit.
pub fn sample_type(event: &crate::model::Event) -> (&str, &'static str) {
    let name = match event.kind {
        EventKind::Alloc => "alloc_space",
        EventKind::Live => "inuse_space",
        EventKind::Lock => "delay",
        _ => &event.name,
    };
    let unit = match event.unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
        Unit::Count => "count",
    };
    (name, unit)
}

/// An amount as the signed number that both formats have.
pub(super) fn signed(amount: u64) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}
