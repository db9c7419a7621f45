//! The processes that stand for events, and the tracks of their threads.

use std::cmp::Reverse;
use std::io;

use fxprof_processed_profile::{
    FrameHandle, ProcessHandle, SamplingInterval, StackHandle, ThreadHandle, Timestamp,
};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::document::{Document, cost};
use super::markers::{Markers, Value};
use super::scale::Scale;
use crate::analysis::Trust;
use crate::analysis::figure::counted;
use crate::model::{EventId, Id, Marker, Nanos, Profile, Sample, Thread, ThreadId, ThreadState, Unit};
use crate::options::View;
use crate::transform::{Selected, printable};

/// The most threads of an event that get a track. A JVM may have had millions of virtual ones.
const MAX_TRACKS: usize = 5000;
/// How many tracks of the first event, and of each other one, are shown until the user asks for more.
const SHOWN: [usize; 2] = [16, 4];

pub struct Track {
    pub handle: ThreadHandle,
    pub newest_frame: Option<FrameHandle>,
    pub newest_stack: Option<StackHandle>,
    /// Where the next sample goes, if the input has no times.
    pub clock: Nanos,
}

/// One event.
pub struct Process {
    event: EventId,
    handle: ProcessHandle,
    main: ThreadHandle,
    pub scale: Scale,
    pub has_times: bool,
    /// After the event's name, in those of its tracks.
    suffix: String,
    threads: IndexMap<Thread, Owner, FxBuildHasher>,
    pub tracks: Vec<Track>,
}

/// A thread of an event.
#[derive(Default)]
struct Owner {
    /// Its latest name.
    name: String,
    busy_weight: u64,
    /// Its position in [`Process::tracks`].
    track: usize,
}

pub struct Tracks {
    /// Those of the events that have samples, or else of the first.
    processes: Vec<Process>,
    is_one_jvm: bool,
}

impl Tracks {
    /// Reads every part once.
    pub fn new(window: &Selected, view: &View, document: &mut Document) -> io::Result<Tracks> {
        let mut events: Vec<EventId> = window.each_event().map(|(id, _)| id).collect();
        events.retain(|&id| window.has_samples(id));
        events.extend(events.is_empty().then_some(EventId(0)));
        let process = |(&id, position)| Process::new(window, view, id, position, document);
        let mut tracks = Tracks {
            processes: events.iter().zip(0..).map(process).collect(),
            is_one_jvm: window.origin.jvms.is_empty(),
        };
        window.each_part(|part| {
            let mut samples: Vec<&Sample> = part.samples().collect();
            samples.sort_unstable_by_key(|sample| (sample.event, sample.thread));
            let mut of_threads =
                samples.chunk_by(|left, right| (left.event, left.thread) == (right.event, right.thread));
            of_threads.try_for_each(|samples| tracks.survey(part.profile, samples, document))
        })?;
        for (position, process) in tracks.processes.iter_mut().enumerate() {
            process.add_tracks(position == 0, document)?;
        }
        let (first, event) = (&tracks.processes[0], window.event(events[0]));
        if first.has_times && event.unit == Unit::Nanoseconds && event.kind.spec().is_periodic() {
            document.profile.set_interval(SamplingInterval::from_nanos(event.interval.max(1)));
        }
        Ok(tracks)
    }

    /// Takes note of one thread's samples of one event.
    fn survey(&mut self, profile: &Profile, samples: &[&Sample], document: &mut Document) -> io::Result<()> {
        let (key, name) = self.key(profile, samples[0].thread);
        let Some(process) = self.process(samples[0].event) else { return Ok(()) };
        process.has_times |= samples.iter().any(|sample| sample.time != Nanos(0));
        if !process.threads.contains_key(&key) {
            document.charge(cost::STRING + 2 * key.footprint() + name.len())?;
        }
        let busy = samples.iter().filter(|sample| sample.state != ThreadState::Idle);
        let owner = process.threads.entry(key).or_default();
        owner.busy_weight = busy.fold(owner.busy_weight, |sum, sample| sum.saturating_add(sample.weight));
        name.clone_into(&mut owner.name);
        Ok(())
    }

    /// What a thread's entries have in common, and this one's name. Several JVMs may each have a thread of one id.
    fn key<'a>(&self, profile: &'a Profile, id: ThreadId) -> (Thread, &'a str) {
        match profile.threads.get(id.index()) {
            Some(thread) if self.is_one_jvm && thread.identity().is_some() => {
                (Thread { name: String::new(), ..*thread }, &thread.name)
            }
            Some(thread) => (thread.clone(), &thread.name),
            None => (Thread::default(), ""),
        }
    }

    fn process(&mut self, event: EventId) -> Option<&mut Process> {
        self.processes.iter_mut().find(|process| process.event == event)
    }

    /// A sample's process, and the position of its track.
    pub fn of_sample(&mut self, profile: &Profile, sample: &Sample) -> Option<(&mut Process, usize)> {
        let key = self.key(profile, sample.thread).0;
        let process = self.process(sample.event)?;
        process.threads.get(&key).map(|owner| owner.track).map(|track| (process, track))
    }

    /// The track of the JVM, or that of the marker's thread in the first event.
    pub fn of_marker(
        &mut self,
        profile: &Profile,
        marker: &Marker,
        document: &mut Document,
    ) -> io::Result<ThreadHandle> {
        let Some((key, name)) = marker.thread.map(|thread| self.key(profile, thread)) else {
            return Ok(self.jvm().1);
        };
        let first = &mut self.processes[0];
        if let Some(owner) = first.threads.get(&key) {
            return Ok(first.tracks[owner.track].handle);
        }
        if first.tracks.len() <= MAX_TRACKS {
            let is_shared = first.tracks.len() == MAX_TRACKS;
            let (name, id) = if is_shared { ("[other threads]", 0) } else { (name, id_of(&key)) };
            first.add_track(name, id, document)?;
            first.threads.insert(key, Owner { track: first.tracks.len() - 1, ..Owner::default() });
        }
        Ok(first.tracks[first.tracks.len() - 1].handle)
    }

    /// The process and the track that have what is of the whole JVM.
    pub fn jvm(&self) -> (ProcessHandle, ThreadHandle) {
        (self.processes[0].handle, self.processes[0].main)
    }

    /// Gives each event a marker over the selected time, with its trust summary and this warning.
    pub fn describe(
        &self,
        window: &Selected,
        warning: Option<String>,
        markers: &mut Markers,
        document: &mut Document,
    ) -> io::Result<()> {
        for process in &self.processes {
            let mut trust = Trust::of_window(window, process.event);
            trust.warnings.extend(warning.clone());
            let is_spread = !process.has_times && window.has_samples(process.event);
            trust
                .warnings
                .extend(is_spread.then(|| "The input has no times, so the axis is made up.".to_owned()));
            let (facts, warnings) = (trust.facts().join(" · "), trust.warnings.join(" "));
            let values = [("trust", Value::Text(&facts)), ("warnings", Value::Text(&warnings))];
            let during = if is_spread { Nanos(0)..Nanos(0) } else { window.selected_range() };
            markers.add_summary(
                &window.event(process.event).name,
                process.main,
                during,
                &values,
                document,
            )?;
        }
        Ok(())
    }
}

impl Process {
    fn new(window: &Selected, view: &View, id: EventId, position: u64, document: &mut Document) -> Process {
        let (origin, event) = (&window.origin, window.event(id));
        let scale = Scale::new(&event, window.totals(id).tally.weight, view.total);
        let program = view.graph.title.as_deref().or(origin.main_name()).filter(|_| position == 0);
        let legend = scale.legend(event.unit).filter(|_| window.has_samples(id));
        let name = program.into_iter().chain([event.name.as_str()]).chain(legend.as_deref());
        let name = name.collect::<Vec<_>>().join(" · ");
        // Processes are listed by their start.
        let start = Timestamp::from_nanos_since_reference(position);
        let handle = document.profile.add_process(&printable(&name), origin.pid, start);
        let main = document.profile.add_thread(handle, 0, start, true);
        document.profile.set_thread_show_markers_in_timeline(main, true);
        document.profile.add_initial_visible_thread(main);
        let suffix = if position == 0 { String::new() } else { format!(" ({})", event.name) };
        let (threads, tracks) = Default::default();
        Process { event: id, handle, main, scale, has_times: false, suffix, threads, tracks }
    }

    /// The busiest threads get tracks of their own, and the first few of those are shown.
    fn add_tracks(&mut self, is_first: bool, document: &mut Document) -> io::Result<()> {
        let mut threads = std::mem::take(&mut self.threads);
        threads.sort_by_cached_key(|key, owner| (Reverse(owner.busy_weight), owner.name.clone(), id_of(key)));
        let others =
            format!("[{}]", counted(threads.len().saturating_sub(MAX_TRACKS) as u64, "other thread"));
        for (position, (key, owner)) in threads.iter_mut().enumerate() {
            owner.track = position.min(MAX_TRACKS);
            if position <= MAX_TRACKS {
                let (name, id) = if position < MAX_TRACKS { (&owner.name, id_of(key)) } else { (&others, 0) };
                let track = self.add_track(name, id, document)?;
                if position == 0 || position < SHOWN[usize::from(!is_first)] && owner.busy_weight > 0 {
                    document.profile.add_initial_visible_thread(track);
                }
            }
        }
        self.threads = threads;
        if is_first {
            document
                .profile
                .add_initial_selected_thread(self.tracks.first().map_or(self.main, |it| it.handle));
        }
        Ok(())
    }

    fn add_track(&mut self, name: &str, id: u32, document: &mut Document) -> io::Result<ThreadHandle> {
        let name = match (name, id) {
            ("", 0) => "[unknown thread]".to_owned(),
            ("", id) => format!("[tid={id}]"),
            _ => printable(name).into_owned(),
        } + &printable(&self.suffix);
        let profile = &mut document.profile;
        let handle = profile.add_thread(self.handle, id, Timestamp::from_nanos_since_reference(0), false);
        profile.set_thread_name(handle, &name);
        profile.set_thread_samples_weight_type(handle, self.scale.weight_type.clone());
        profile.set_thread_show_markers_in_timeline(handle, true);
        self.tracks.push(Track { handle, newest_frame: None, newest_stack: None, clock: Nanos(0) });
        document.charge(cost::THREAD + name.len()).map(|()| handle)
    }
}

/// As in [`Thread::label`].
fn id_of(thread: &Thread) -> u32 {
    if thread.os_id == 0 { thread.java_id.try_into().unwrap_or(0) } else { thread.os_id }
}
