//! Small profiles for unit tests, written as collapsed stacks.

use std::ops::Range;

use crate::model::{
    Counter, CounterReading, Event, EventId, EventKind, Frame, FrameId, FrameKind, Function, Id, JvmCounter,
    LabelSet, Marker, MarkerField, MarkerSchema, MarkerValue, Nanos, Profile, Sample, Stall, StallTotal,
    Thread, ThreadId, Unit,
};
use crate::options::View;
use crate::transform::Selected;

/// A second, in nanoseconds.
pub const SECOND: u64 = 1_000_000_000;
/// The interval of a fixture's event.
pub const INTERVAL: u64 = SECOND / 100;

/// A CPU profile of the thread `main`, with one sample of the given count per stack.
///
/// `a/B.c:7` is a Java frame, `[x]` a pseudo-frame, `x_[k]` the kernel's, `new x` a class, and the rest native.
pub fn profile_of(stacks: &[(&str, u32)]) -> Profile {
    let mut profile = Profile::default();
    let (kind, unit) = (EventKind::Cpu, Unit::Nanoseconds);
    profile.events.push(Event { name: "cpu".into(), kind, unit, interval: INTERVAL, ..Event::default() });
    profile.threads.push(Thread { name: "main".into(), os_id: 7, java_id: 1, is_virtual: false });
    for &(text, count) in stacks {
        let frames: Vec<FrameId> = text.split_terminator(';').map(|name| frame(&mut profile, name)).collect();
        let stack = profile.stacks.intern(frames);
        profile.samples.push(Sample {
            stack,
            weight: u64::from(count) * INTERVAL,
            count: count.into(),
            ..Sample::default()
        });
    }
    profile
}

fn frame(profile: &mut Profile, text: &str) -> FrameId {
    if text.starts_with('[') {
        profile.named_frame(text, FrameKind::Pseudo)
    } else if let Some(name) = text.strip_suffix("_[k]") {
        profile.named_frame(name, FrameKind::Kernel)
    } else if let Some(name) = text.strip_prefix("new ") {
        profile.named_frame(name, FrameKind::Class)
    } else if let Some((class, method)) = text.rsplit_once('.') {
        let (name, line) = method.split_once(':').unwrap_or((method, "0"));
        let function = profile.functions.intern(Function { class: class.into(), ..Function::named(name) });
        profile.frames.intern(Frame { function, kind: FrameKind::C2, line: line.parse().unwrap(), bci: 0 })
    } else {
        profile.named_frame(text, FrameKind::Native)
    }
}

/// Gives the samples three label sets and none, in turn, and adds two markers and two counters.
pub fn add_context(profile: &mut Profile) {
    let long = "x".repeat(300);
    let sets = [
        LabelSet::new([("endpoint", "/cart")]),
        LabelSet::new([("endpoint", "/orders/{id}"), ("tenant", "b")]),
        LabelSet::new([]),
        LabelSet::new([("thread", "</script>\n😀\""), ("sql", &long)]),
    ];
    let sets = sets.map(|set| profile.label_sets.intern(set));
    profile.samples.iter_mut().zip(sets.iter().cycle()).for_each(|(sample, &set)| sample.labels = set);
    let (timeline, second) = (&mut profile.timeline, |second| Nanos(second * SECOND));
    let fields = [("cause", None), ("freed", Some(Unit::Bytes))]
        .map(|(name, unit)| MarkerField { name: name.into(), unit });
    let span = MarkerSchema { name: "span".into(), ..MarkerSchema::default() };
    let pause = MarkerSchema { name: "gc".into(), description: "A pause.".into(), fields: fields.into() };
    timeline.markers.push(Marker {
        schema: timeline.schemas.intern(span),
        name: "GET /cart".into(),
        thread: Some(ThreadId(0)),
        start: second(1),
        duration: second(2),
        labels: sets[1],
        values: Vec::new(),
    });
    timeline.markers.push(Marker {
        schema: timeline.schemas.intern(pause),
        name: "young".into(),
        start: second(5),
        duration: Nanos(3),
        values: vec![MarkerValue::Text("7".into()), MarkerValue::Number(u64::MAX)],
        ..Marker::default()
    });
    let heap = Counter { name: "heap".into(), unit: Unit::Bytes, process: 7, ..Counter::default() };
    let cpu = Counter { name: "cpu".into(), unit: Unit::Nanoseconds, is_cumulative: true, ..heap.clone() };
    for (counter, time, value) in [(&heap, 0, 0), (&cpu, 3, u64::MAX), (&heap, 6, 1 << 30)] {
        let counter = timeline.counters.intern(counter.clone());
        timeline.readings.push(CounterReading { counter, time: second(time), value });
    }
}

/// Adds a marker for these stalls over this range of nanoseconds.
pub fn add_stall(profile: &mut Profile, stall: Stall, time: Range<u64>, total: StallTotal) -> &mut Marker {
    let timeline = &mut profile.timeline;
    timeline.markers.push(Marker {
        schema: timeline.schemas.intern(stall.schema()),
        start: Nanos(time.start),
        duration: Nanos(time.end - time.start),
        values: total.values().into(),
        ..Marker::default()
    });
    timeline.markers.last_mut().unwrap()
}

/// Reads a counter at each whole second of the profile, both ends included.
pub fn add_readings(profile: &mut Profile, counter: JvmCounter, value_at: impl Fn(u64) -> u64) {
    let counter = profile.timeline.counters.intern(counter.counter(0));
    let reading = |second| CounterReading { counter, time: Nanos(second * SECOND), value: value_at(second) };
    profile.timeline.readings.extend((0..=profile.origin.duration.0 / SECOND).map(reading));
}

/// The markers and the counter readings, a line each, with no ids.
pub fn timeline_of(profile: &Profile) -> Vec<String> {
    let (sets, timeline) = (&profile.label_sets, &profile.timeline);
    let markers =
        timeline.markers.iter().map(|Marker { schema, name, thread, start, duration, labels, values }| {
            let thread = thread.map(|thread| &profile.threads[thread.index()]);
            format!(
                "{:?}",
                (&timeline.schemas[*schema], name, thread, start, duration, &sets[*labels], values)
            )
        });
    let readings = timeline
        .readings
        .iter()
        .map(|it| format!("{:?}", (&timeline.counters[it.counter], it.time, it.value)));
    markers.chain(readings).collect()
}

/// The profile in parts that begin at these samples. Each has only the entries that it uses, under new ids.
/// One of the earlier parts has the timeline.
pub fn split(whole: &Profile, cuts: &[usize]) -> Vec<Profile> {
    let edges = [&[0], cuts, &[whole.samples.len()]].concat();
    let part = |edges: &[usize]| {
        let mut part =
            Profile { threads: whole.threads.iter().rev().cloned().collect(), ..Profile::default() };
        for sample in &whole.samples[edges[0]..edges[1]] {
            let copy = |frame| {
                let function = part.functions.intern(whole.function_of(frame).clone());
                part.frames.intern(Frame { function, ..whole.frames[frame] })
            };
            let frames: Vec<FrameId> = whole.stacks.leaf_first(sample.stack).map(copy).collect();
            let thread = ThreadId(whole.threads.len() as u32 - 1 - sample.thread.0);
            part.samples.push(Sample {
                stack: part.stacks.intern(frames.into_iter().rev()),
                thread,
                labels: part.label_sets.intern(whole.label_sets[sample.labels].clone()),
                ..*sample
            });
        }
        part
    };
    let mut parts: Vec<Profile> = edges.windows(2).map(part).collect();
    let holder = &mut parts[cuts.len() / 3];
    holder.timeline = whole.timeline.clone();
    for marker in &mut holder.timeline.markers {
        marker.thread = marker.thread.map(|thread| ThreadId(whole.threads.len() as u32 - 1 - thread.0));
        marker.labels = holder.label_sets.intern(whole.label_sets[marker.labels].clone());
    }
    (parts[cuts.len()].origin, parts[cuts.len()].events) = (whole.origin.clone(), whole.events.clone());
    parts
}

/// What a writer writes.
pub fn written(write: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// The first event as collapsed text.
pub fn collapsed(profile: &Profile) -> String {
    written(|out| {
        crate::formats::collapsed::write(&Selected::whole(profile), EventId(0), &View::default(), out)
    })
}
