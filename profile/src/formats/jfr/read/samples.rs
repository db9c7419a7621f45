//! Turns a chunk's sample events into the model's samples.

use rustc_hash::FxHashMap;

use super::chunk_info::ChunkInfo;
use super::constants::{Constants, Record};
use super::context::{Context, TIMELINE_TYPES};
use super::corrections::Corrections;
use super::cursor::ChunkBuffer;
use super::metadata::{Class, Value};
use super::sources::{SAMPLE_TYPES, SampleType, Source};
use super::trace_batches::Traces;
use super::traced;
use super::waits::Awaited;
use super::{Header, live_objects, stacks};
use crate::formats::input::{Builder, Problem};
use crate::formats::jfr::{INEXACT_BIT, names};
use crate::model::{
    Event, EventId, FrameId, FrameKind, Function, Id, Nanos, Sample, SpanKind, StackId, ThreadState,
};
use crate::options::NameStyle;
use crate::transform::frame_name;

/// How many samples' traces are looked up in one loop, in which the waits for memory overlap.
const LOOKED_UP_TOGETHER: usize = 1024;

/// Where a type has each field that matters.
struct Layout<'a> {
    class: &'a Class,
    /// `None` for `jprof.SampleDetail`.
    source: Option<Source>,
    weight_is_ticks: bool,
    time: Option<usize>,
    thread: Option<usize>,
    stack: Option<usize>,
    state: Option<usize>,
    count: Option<usize>,
    weight: Option<usize>,
    size: Option<usize>,
    leaf_class: Option<usize>,
    failed: Option<usize>,
    /// The traced method.
    method: Option<usize>,
    /// A native block's, or that of what was waited for.
    address: Option<usize>,
    /// The thread that ended a wait.
    releaser: Option<usize>,
    /// From the first of several wall samples to the last.
    span: Option<usize>,
    /// The event's number, or how many events a detail describes.
    own_number: Option<usize>,
    attributes: [Option<usize>; Sample::ATTRIBUTES.len()],
}

impl<'a> Layout<'a> {
    fn of(class: &'a Class) -> Option<Layout<'a>> {
        let (source, [weight, size, leaf_class]) = match SAMPLE_TYPES.iter().find(|it| it.0 == class.name) {
            Some(&SampleType(_, source, fields)) => (Some(source), fields),
            None if class.name == "jprof.SampleDetail" => (None, ["weight", "size", ""]),
            None => return None,
        };
        let find = |names: &[&str]| names.iter().find_map(|name| class.position(name));
        Some(Layout {
            class,
            source,
            weight_is_ticks: matches!(weight, "duration" | "samplingPeriod"),
            time: find(&["allocationTime", "startTime"]),
            thread: find(&["sampledThread", "eventThread"]),
            stack: find(&["stackTrace"]),
            state: find(&["state"]),
            count: find(&["samples", "count"]),
            weight: find(&[weight]),
            size: find(&[size]),
            leaf_class: find(&[leaf_class]),
            failed: find(&["failed"]),
            method: find(&["method"]),
            address: find(&["address"]),
            releaser: find(&["previousOwner", "notifier"]),
            span: find(&["timeSpan"]),
            own_number: find(&["event", "events"]),
            attributes: Sample::ATTRIBUTES
                .map(|name| find(&[name]).filter(|_| class.name.starts_with("jprof."))),
        })
    }
}

/// Reads the samples of one chunk. Their times are since the epoch.
pub struct SampleReader<'a> {
    header: &'a Header,
    constants: &'a Constants<'a>,
    info: &'a ChunkInfo,
    builder: &'a mut Builder,
    corrections: &'a mut Corrections,
    is_from_jdk: bool,
    /// Whether execution samples with a state other than the CPU's are wall samples.
    states_mark_wall: bool,
    /// By source and type.
    events: FxHashMap<(Source, u64), (EventId, u64)>,
    context: Context,
    /// For a state's key, the state and whether it is the CPU's.
    states: FxHashMap<u64, (ThreadState, bool)>,
    /// The frames of classes and traced methods, by type and key.
    leaf_frames: FxHashMap<(u64, u64), Option<FrameId>>,
    /// Which of the chunk's traces a sample has. Until the end, a sample's stack is 1 more than its trace's position.
    is_wanted: Vec<bool>,
    /// The keys of the last samples' traces, which are still to be looked up.
    trace_keys: Vec<u64>,
    /// The samples that have a frame to add to their trace.
    leaves: Vec<(u32, FrameId)>,
    /// What the last `jprof.SampleDetail` said of the next event.
    detail: Option<Sample>,
    /// How many more events repeat the sample that was last read.
    repeats: u64,
    /// What the last `jprof.SampleSpan` said of the next sample.
    span: Option<Nanos>,
}

/// Adds the chunk's events, samples and timeline to the builder.
pub fn read(
    header: &Header,
    constants: &Constants,
    info: &ChunkInfo,
    buffer: &mut ChunkBuffer,
    traces: Traces,
    builder: &mut Builder,
    corrections: &mut Corrections,
) -> Result<(), Problem> {
    let metadata = constants.metadata;
    let layouts: FxHashMap<u64, Layout> =
        metadata.classes.iter().filter_map(|(&id, class)| Some((id, Layout::of(class)?))).collect();
    let first = builder.profile.samples.len();
    if info.is_from_jdk() {
        corrections.begin_chunk(header, constants);
    }
    let start = *corrections.start.get_or_insert(Nanos(header.start));
    let has_exact_states = !info.own_events.is_empty()
        || constants.has_text("jdk.types.ThreadState", names::state_name(ThreadState::Idle));
    if has_exact_states {
        corrections.waits.leave_alone();
    }
    let mut reader = SampleReader {
        header,
        constants,
        info,
        builder,
        corrections,
        is_from_jdk: info.is_from_jdk(),
        states_mark_wall: info.settings.has_added_wall()
            && constants.has_text("jdk.types.ThreadState", names::CPU_STATE),
        events: FxHashMap::default(),
        context: Context::default(),
        states: FxHashMap::default(),
        leaf_frames: FxHashMap::default(),
        is_wanted: vec![false; constants.stacks.places.len()],
        trace_keys: Vec::new(),
        leaves: Vec::new(),
        detail: None,
        repeats: 0,
        span: None,
    };
    let timeline =
        TIMELINE_TYPES.map(|name| metadata.id(name).and_then(|id| Some((id, metadata.classes.get(&id)?))));
    let span = metadata.id("jprof.SampleSpan").and_then(|id| Some((id, metadata.classes.get(&id)?)));
    let tagged = metadata.id("profiler.Span").and_then(|id| Some((id, metadata.classes.get(&id)?)));
    // In jprof's own chunks, those only repeat its markers for other readers.
    let tagged = tagged.filter(|_| timeline[0].is_none());
    let free = metadata.id("profiler.Free").and_then(|id| Some((id, metadata.classes.get(&id)?)));
    let mut values = Vec::new();
    header.each_event(buffer, header.events(), |buffer, id, mut offset, end| {
        if let Some(layout) = layouts.get(&id) {
            buffer.parse(&mut offset, end, |cursor| metadata.record(layout.class, cursor, &mut values))?;
            reader.add(id, layout, &values)
        } else if let Some((_, class)) = timeline.into_iter().flatten().find(|&(known, _)| known == id) {
            buffer.parse(&mut offset, end, |cursor| metadata.record(class, cursor, &mut values))?;
            reader.context.add(
                (&class.name, constants.record(class, &values)),
                header,
                constants,
                reader.builder,
            )
        } else if let Some((_, class)) = span.filter(|&(known, _)| known == id) {
            buffer.parse(&mut offset, end, |cursor| metadata.record(class, cursor, &mut values))?;
            reader.span = Some(Nanos(constants.record(class, &values).number("duration")));
            Ok(())
        } else if let Some((_, class)) = tagged.filter(|&(known, _)| known == id) {
            buffer.parse(&mut offset, end, |cursor| metadata.record(class, cursor, &mut values))?;
            reader.add_tagged_span(constants.record(class, &values))
        } else if let Some((_, class)) = free.filter(|&(known, _)| known == id) {
            buffer.parse(&mut offset, end, |cursor| metadata.record(class, cursor, &mut values))?;
            let event = constants.record(class, &values);
            let time = header.time(event.number("startTime"));
            reader.corrections.native_blocks.add(time, event.number("address"), None, reader.builder)
        } else {
            Ok(())
        }
    })?;
    reader.look_up_traces();
    let SampleReader { is_wanted, leaves, events, .. } = reader;
    let has_live = events.keys().any(|&(source, _)| source == Source::Live);
    if info.is_from_jdk() && has_live {
        corrections.add_dump(first..builder.profile.samples.len());
    }
    let stacks = stacks::resolve(&is_wanted, constants, traces, builder)?;
    for sample in &mut builder.profile.samples[first..] {
        sample.stack =
            sample.stack.index().checked_sub(1).map_or(StackId::EMPTY, |position| stacks[position]);
    }
    for (sample, leaf) in leaves {
        let caller = builder.profile.samples[sample as usize].stack;
        // The JDK's trace ends at the caller of the traced method, and async-profiler's in the method itself.
        let frames = &builder.profile.frames;
        let is_there = |(_, top): (_, FrameId)| frames[top].function == frames[leaf].function;
        if info.is_from_jdk()
            || !frames[leaf].kind.is_java()
            || !builder.profile.stacks.pop(caller).is_some_and(is_there)
        {
            builder.profile.samples[sample as usize].stack = builder.push(caller, leaf)?;
        }
    }
    if has_live && info.own_events.is_empty() {
        live_objects::add_growth(builder, first, start)?;
    }
    let traces: Vec<EventId> =
        events.iter().filter(|(key, _)| key.0 == Source::MethodTrace).map(|(_, it)| it.0).collect();
    for position in (first..builder.profile.samples.len()).filter(|_| !traces.is_empty()) {
        let (profile, call) = (&builder.profile, builder.profile.samples[position]);
        if let Some((_, method)) = profile.stacks.pop(call.stack).filter(|_| traces.contains(&call.event)) {
            let name = frame_name(profile, method, NameStyle { dots: true, ..NameStyle::default() });
            traced::add(builder, SpanKind::Call, name, (call.thread, call.time, Nanos(call.weight)))?;
        }
    }
    corrections.native_blocks.end_chunk(builder)
}

impl SampleReader<'_> {
    /// Adds a span of async-profiler's Java API, whose tag may be null.
    fn add_tagged_span(&mut self, event: Record) -> Result<(), Problem> {
        let thread = self.context.thread(event.number("eventThread"), self.constants, self.builder)?;
        let duration = Nanos(self.header.nanoseconds(event.number("duration") as i64).max(0) as u64);
        let name = Some(event.text("tag"))
            .filter(|tag| !tag.is_empty())
            .unwrap_or(crate::model::span::NO_TAG)
            .to_owned();
        traced::add(
            self.builder,
            SpanKind::Custom,
            name,
            (thread, self.header.time(event.number("startTime")), duration),
        )
    }

    fn add(&mut self, id: u64, layout: &Layout, values: &[Value]) -> Result<(), Problem> {
        let value = |position: Option<usize>| position.and_then(|position| values.get(position));
        let number = |position| value(position).map_or(0, Value::number);
        let amount = |position| match number(position) {
            ticks if layout.weight_is_ticks => self.header.nanoseconds(ticks as i64).max(0) as u64,
            // The JDK's value for "not available".
            amount if amount as i64 == i64::MIN && self.info.own_events.is_empty() => 0,
            amount => amount,
        };
        let (weight, size) = (amount(layout.weight), amount(layout.size));
        let count = value(layout.count).map_or(1, Value::number);
        let (state, is_cpu) =
            value(layout.state).map_or((ThreadState::Running, true), |state| self.state(state));
        let mut sample = Sample { weight, size, count, state, ..Sample::default() }
            .with_attributes(layout.attributes.map(number));
        sample.labels = self.context.labels(sample.labels.0.into(), self.constants, self.builder)?;
        let Some(source) = layout.source else {
            (self.detail, self.repeats) = (Some(sample), number(layout.own_number).saturating_sub(1));
            return Ok(());
        };
        if self.detail.is_none() && self.repeats > 0 {
            self.repeats -= 1;
            return Ok(());
        }
        let leaf = match value(layout.leaf_class.or(layout.method)) {
            // Its trace, if it has one, ends in the method.
            Some(_) if source == Source::Deoptimization && number(layout.stack) != 0 => None,
            None if source == Source::Pinned => {
                Some(self.builder.profile.named_frame(Function::PINNED, FrameKind::Pseudo))
            }
            Some(leaf) => self.leaf_frame(leaf, layout.method.is_some())?,
            None if number(layout.failed) != 0 => Some(self.failure_frame()),
            None => None,
        };
        let source = match source {
            Source::Execution if self.states_mark_wall && !is_cpu => Source::Wall,
            Source::Park if !self.is_from_jdk || self.is_lock(leaf) => Source::Lock,
            Source::Numbered(_) => Source::Numbered(number(layout.own_number)),
            other => other,
        };
        let (event, interval) = self.event(source, id, layout)?;
        match source {
            Source::Lock | Source::NativeLock => sample.state = ThreadState::Lock,
            Source::Park | Source::Pinned => sample.state = ThreadState::Wait,
            Source::Blocked(state) => sample.state = state,
            _ => {}
        }
        if layout.weight.is_none() {
            let period = || self.info.settings.period_at(id, number(layout.time)).unwrap_or(1);
            sample.weight = if interval == 0 { period() } else { interval }.saturating_mul(count);
        }
        let stack = number(layout.stack);
        self.leaves.extend(leaf.map(|leaf| (self.builder.profile.samples.len() as u32, leaf)));
        let sample = Sample {
            event,
            thread: self.context.thread(number(layout.thread), self.constants, self.builder)?,
            time: self.header.time(number(layout.time)),
            inexact: stack & INEXACT_BIT != 0 && !self.info.own_events.is_empty(),
            ..self.detail.take().unwrap_or(sample)
        };
        let position = self.builder.profile.samples.len();
        if source == Source::Allocation && self.is_from_jdk {
            let is_virtual = self.builder.thread_of(sample.thread).is_virtual;
            self.corrections.add_allocation(position, number(layout.thread), is_virtual);
        } else if matches!(source, Source::Lock | Source::Park | Source::Blocked(ThreadState::Wait))
            && self.info.own_events.is_empty()
        {
            let releaser = Some(number(layout.releaser)).filter(|&key| key != 0);
            let releaser =
                releaser.map(|key| self.context.thread(key, self.constants, self.builder)).transpose()?;
            let awaited = Awaited { address: number(layout.address), releaser };
            self.corrections.waits.add(sample.thread, sample.time, awaited);
        } else if source == Source::Malloc && self.info.own_events.is_empty() {
            self.corrections.native_blocks.add(
                sample.time,
                number(layout.address),
                Some(position),
                self.builder,
            )?;
        } else if let Some(span) = self.span.take().filter(|_| sample.count > 1) {
            self.corrections.wall_batches.add(position, span);
        } else if source == Source::Wall && sample.count > 1 && self.info.own_events.is_empty() {
            // Releases that write no span begin a batch at its first sample too.
            let span = value(layout.span).map_or(interval.saturating_mul(sample.count - 1), |ticks| {
                self.header.nanoseconds(ticks.number() as i64).max(0) as u64
            });
            let end = self.header.start.saturating_add(self.header.duration);
            self.corrections.wall_batches.add(position, Nanos(span.min(end.saturating_sub(sample.time.0))));
        }
        self.builder.sample(sample)?;
        self.trace_keys.push(stack);
        if self.trace_keys.len() == LOOKED_UP_TOGETHER {
            self.look_up_traces();
        }
        Ok(())
    }

    fn look_up_traces(&mut self) {
        let samples = self.builder.profile.samples.iter_mut().rev();
        for (key, sample) in self.trace_keys.drain(..).rev().zip(samples) {
            let trace =
                self.constants.stacks.position(key).inspect(|&position| self.is_wanted[position] = true);
            sample.stack = StackId::from_index(trace.map_or(0, |position| position + 1));
        }
    }

    /// A source's event, and its interval in this chunk.
    fn event(&mut self, source: Source, id: u64, layout: &Layout) -> Result<(EventId, u64), Problem> {
        if let Some(&known) = self.events.get(&(source, id)) {
            return Ok(known);
        }
        let event: Event = match self.info.own_event(source) {
            Some(position) => self.info.own_events[position].0.clone(),
            None => self.info.settings.event(source, id, layout.weight.is_some()),
        };
        let known = (self.builder.event(&event)?, event.interval);
        self.events.insert((source, id), known);
        Ok(known)
    }

    fn state(&mut self, value: &Value) -> (ThreadState, bool) {
        *self.states.entry(value.number()).or_insert_with(|| {
            let name = self.constants.text(value);
            (names::state_named(name), name == names::CPU_STATE)
        })
    }

    /// The frame for a traced method, for a class, or for the class of an old object.
    fn leaf_frame(&mut self, value: &Value, is_method: bool) -> Result<Option<FrameId>, Problem> {
        let Value::Pooled(id, key) = *value else { return Ok(None) };
        if let Some(&known) = self.leaf_frames.get(&(id, key)) {
            return Ok(known);
        }
        let entry = self.constants.follow(value);
        let leaf = if is_method {
            let method = entry.exists().then(|| self.constants.function(key, FrameKind::Java));
            method.map(|(function, kind)| (function, kind.unwrap_or(FrameKind::Java)))
        } else {
            let class = if entry.has("type") { entry.follow("type") } else { entry };
            let name = names::readable_class_name(class.text("name"));
            class.exists().then(|| (Function::named(&name), FrameKind::Class))
        };
        let frame = leaf.map(|(function, kind)| self.builder.frame(function, kind, 0)).transpose()?;
        self.leaf_frames.insert((id, key), frame);
        Ok(frame)
    }

    fn failure_frame(&mut self) -> FrameId {
        self.builder.profile.named_frame(&Function::broken_name("not walkable"), FrameKind::Pseudo)
    }

    fn is_lock(&self, class: Option<FrameId>) -> bool {
        class.is_some_and(|class| names::is_concurrent_lock(&self.builder.profile.function_of(class).name))
    }
}
