//! Samples as the event types that other tools know, with what those cannot hold in a detail before them.

use super::constants::{CPU_STATE_KEY, Constants, state_key};
use super::encoder::Encoder;
use super::schema::{ABSENT, Type};
use crate::formats::jfr::names;
use crate::model::{Attributes, Event, EventId, EventKind, Id, Nanos, Profile, Sample, ThreadState, Unit};

/// An execution sample has no weight, so it is repeated. Counts beyond this are totals, not samples.
const MAX_REPEATS: u64 = 20_000_000;

/// How one event's samples are stored.
#[derive(Clone)]
pub struct Storage {
    /// The type. Locks are also stored as `ThreadPark`, and live objects also as `LiveObject`.
    pub stored_as: Type,
    interval: u64,
    /// The weight that whole intervals have not yet accounted for, plus half an interval to round with.
    remainder: u64,
    /// How many native blocks have been written.
    blocks: u64,
}

/// An event that is still to be written, so many times.
#[derive(Default)]
pub struct Repeats {
    pub event: Vec<u8>,
    pub count: u64,
}

impl Storage {
    /// Gives an event the standard type for its kind, unless one of the `earlier` events has it.
    ///
    /// `repeats` is by how many its intervals outnumber its samples.
    pub fn choose<'a>(
        events: &[Event],
        id: EventId,
        repeats: u64,
        mut earlier: impl Iterator<Item = &'a Storage>,
    ) -> Storage {
        let event = &events[id.index()];
        let interval = event.interval.max(1);
        let has_cpu = events.iter().any(|event| event.kind == EventKind::Cpu);
        // Other tools take every execution sample for a CPU sample.
        let may_repeat = (event.kind == EventKind::Cpu || !has_cpu) && repeats <= MAX_REPEATS;
        let wanted = Type::named(event.kind.spec().jfr_type)
            .filter(|&wanted| wanted != Type::ExecutionSample || may_repeat)
            // The other standard types have a field of bytes or time, which plain counts must not fill.
            .filter(|&wanted| wanted == Type::ExecutionSample || event.unit != Unit::Count)
            .unwrap_or(Type::Sample);
        let is_taken = earlier.any(|storage| storage.stored_as == wanted);
        Storage {
            stored_as: if is_taken { Type::Sample } else { wanted },
            interval,
            remainder: interval / 2,
            blocks: 0,
        }
    }

    /// Writes one sample of a window that has lasted until `end`, but for the repeats that it returns.
    pub fn encode(
        &mut self,
        profile: &Profile,
        sample: &Sample,
        end: Nanos,
        constants: &mut Constants,
        out: &mut Encoder,
    ) -> Repeats {
        let thread = constants.thread(profile, sample.thread);
        let mut writer =
            SampleWriter { profile, sample, thread, constants, out, repeats: Repeats::default() };
        match self.stored_as {
            Type::ExecutionSample => writer.execution(self.intervals(sample), self.interval),
            Type::WallClockSample => writer.wall(self.intervals(sample), self.interval),
            Type::Allocation => writer.allocation(),
            Type::OldObjectSample => writer.live(end.0),
            Type::MonitorEnter => writer.lock(),
            Type::NativeLock => writer.native_lock(),
            Type::Malloc => {
                self.blocks += 1;
                writer.native_block(self.blocks)
            }
            _ => writer.own(),
        }
        writer.repeats
    }

    /// A sample's weight in whole intervals. Rounding errors carry over, so that the total is right.
    fn intervals(&mut self, sample: &Sample) -> u64 {
        let weight = self.remainder.saturating_add(sample.weight);
        self.remainder = weight % self.interval;
        weight / self.interval
    }
}

struct SampleWriter<'a> {
    profile: &'a Profile,
    sample: &'a Sample,
    thread: u64,
    constants: &'a mut Constants,
    out: &'a mut Encoder,
    repeats: Repeats,
}

impl SampleWriter<'_> {
    fn execution(&mut self, repeats: u64, interval: u64) {
        if !(1..=MAX_REPEATS).contains(&repeats) {
            return self.own();
        }
        let (sample, thread) = (self.sample, self.thread);
        let stack = self.constants.stack(self.profile, sample.stack, sample.inexact);
        self.detail(
            repeats,
            Sample { weight: interval, count: 1, size: 0, state: ThreadState::Running, ..*sample },
        );
        let start = self.out.bytes.len();
        self.out.event(Type::ExecutionSample, |out| {
            out.number(sample.time.0).number(thread).number(stack).number(CPU_STATE_KEY)
        });
        if repeats > 1 {
            self.repeats = Repeats { event: self.out.bytes[start..].to_vec(), count: repeats - 1 };
        }
    }

    fn wall(&mut self, intervals: u64, interval: u64) {
        if !(1..=i32::MAX as u64).contains(&intervals) {
            return self.own();
        }
        let (sample, thread) = (self.sample, self.thread);
        let stack = self.constants.stack(self.profile, sample.stack, sample.inexact);
        // Other readers select by the JDK's names, so a thread in the run queue must be runnable to them.
        let state = sample.state.broader();
        self.detail(1, Sample { weight: intervals * interval, count: intervals, size: 0, state, ..*sample });
        self.out.event(Type::WallClockSample, |out| {
            out.number(sample.time.0).number(thread).number(stack).number(state_key(state)).number(intervals)
        });
    }

    fn allocation(&mut self) {
        let (sample, thread) = (self.sample, self.thread);
        let (stack, class, _) = self.constants.stack_and_class(self.profile, sample);
        // async-profiler's converter counts the object's size where the weight is 0.
        let size = if sample.weight == 0 { 0 } else { sample.size };
        self.detail(1, Sample { count: 1, size, state: ThreadState::Running, ..*sample });
        // Readers add up the sizes of new TLABs to get the bytes allocated, so the weight goes there.
        self.out.event(Type::Allocation, |out| {
            out.number(sample.time.0).number(thread).number(stack).number(class);
            out.number(size).number(sample.weight)
        });
    }

    /// JMC reads the first of these two events, and async-profiler's converter the second.
    fn live(&mut self, end: u64) {
        let (sample, thread) = (self.sample, self.thread);
        let (stack, class, _) = self.constants.stack_and_class(self.profile, sample);
        let [referrer, root] = self.constants.reference_chain(self.profile, sample.labels);
        let object = self.constants.old_object(class, None, referrer);
        self.detail(2, *sample);
        self.out.event(Type::OldObjectSample, |out| {
            out.number(end).nothing().number(thread).number(stack).number(sample.time.0).number(sample.size);
            out.number(end.saturating_sub(sample.time.0)).number(ABSENT).number(object);
            out.number(i32::MIN as u32).number(root)
        });
        self.out.event(Type::LiveObject, |out| {
            out.number(end)
                .number(thread)
                .number(stack)
                .number(class)
                .number(sample.weight)
                .number(sample.time.0)
        });
    }

    /// async-profiler's converter adds up the sizes, and takes blocks with one address for the same block.
    fn native_block(&mut self, number: u64) {
        let (sample, thread) = (self.sample, self.thread);
        let stack = self.constants.stack(self.profile, sample.stack, sample.inexact);
        self.detail(1, Sample { count: 1, size: sample.weight, state: ThreadState::Running, ..*sample });
        self.out.event(Type::Malloc, |out| {
            out.number(sample.time.0).number(thread).number(stack).number(number).number(sample.weight)
        });
    }

    fn lock(&mut self) {
        let (sample, thread) = (self.sample, self.thread);
        let (stack, class, name) = self.constants.stack_and_class(self.profile, sample);
        let parks = names::is_concurrent_lock(name);
        self.detail(1, Sample { count: 1, size: sample.weight, state: ThreadState::Lock, ..*sample });
        self.out.event(if parks { Type::ThreadPark } else { Type::MonitorEnter }, |out| {
            out.number(sample.time.0)
                .number(sample.weight)
                .number(thread)
                .number(stack)
                .number(class)
                .nothing();
            if parks { out.nothing().nothing() } else { out.nothing() }
        });
    }

    fn native_lock(&mut self) {
        let (sample, thread) = (self.sample, self.thread);
        let stack = self.constants.stack(self.profile, sample.stack, sample.inexact);
        self.detail(1, Sample { count: 1, size: sample.weight, state: ThreadState::Lock, ..*sample });
        self.out.event(Type::NativeLock, |out| {
            out.number(sample.time.0).number(sample.weight).number(thread).number(stack).nothing()
        });
    }

    fn own(&mut self) {
        let (sample, thread) = (self.sample, self.thread);
        let stack = self.constants.stack(self.profile, sample.stack, sample.inexact);
        let attributes = self.constants.attributes(self.profile, sample);
        self.out.event(Type::Sample, |out| {
            out.number(sample.time.0).number(thread).number(stack).number(state_key(sample.state));
            out.number(sample.event.0).number(sample.weight).number(sample.count).number(sample.size);
            out.numbers(attributes)
        });
    }

    /// Says that the next `events` events are this one sample, unless one event will imply all of it.
    fn detail(&mut self, events: u64, implied: Sample) {
        let sample = self.sample;
        if events != 1 || *sample != implied.with_attributes(Attributes::default()) {
            let attributes = self.constants.attributes(self.profile, sample);
            self.out.event(Type::SampleDetail, |out| {
                out.nothing().number(state_key(sample.state)).number(events);
                out.number(sample.weight).number(sample.count).number(sample.size).numbers(attributes)
            });
        }
    }
}
