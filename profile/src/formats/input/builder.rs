//! The profile that a reader fills, held to the limits.

use std::io::{self, Read};

use super::{Allowance, Loaded, Problem, limits};
use crate::bounded::{Scratch, SpooledProfile};
use crate::model::{
    CounterReading, Event, EventId, EventKind, Frame, FrameId, FrameKind, Function, FunctionId, Id, LabelSet,
    LabelSetId, Marker, Parts, Profile, Sample, StackId, Table, Thread, ThreadId,
};
use crate::transform::fold;

/// A reader that can end a part does so once it is this large.
const PART_BYTES: usize = 8 << 20;
/// With fewer samples, adding up equal ones saves little.
const FEWEST_FOLDED: usize = 1 << 18;
/// The limits are checked once in so many nodes of the call tree.
const NODES_PER_CHECK: usize = 256;
/// What is longer than this counts as work each time that it is read again.
const USUAL_NAME: usize = 4096;
const READ_STEP: u64 = 1 << 20;

/// A profile in the making. An event whose interval is 0 gets its samples' mean weight at the end.
#[derive(Default)]
pub struct Builder {
    pub profile: Profile,
    threads: Table<ThreadId, Thread>,
    allowance: Allowance,
    /// The earlier parts, and whether there may be any.
    spooled: SpooledProfile,
    spools: bool,
    name_bytes: usize,
    /// What the reader has in memory of the input itself, and of its own tables.
    input_bytes: usize,
    table_bytes: usize,
    lasting_bytes: usize,
    /// The bytes that have passed through memory, and are there no more.
    work: usize,
    /// How many samples were left when equal ones were last added up.
    folded: usize,
    warnings: Vec<String>,
}

impl Builder {
    /// Without scratch space, it keeps everything in one part.
    pub fn new(allowance: Allowance, scratch: Option<&Scratch>) -> Builder {
        let spooled = SpooledProfile::new(Profile::default(), scratch.unwrap_or(&Scratch::default()));
        Builder { allowance, spooled, spools: scratch.is_some(), ..Builder::default() }
    }

    pub fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    /// The id of the event with this name, kind and unit, which is added if it is new.
    pub fn event(&mut self, event: &Event) -> Result<EventId, Problem> {
        let events = &mut self.profile.events;
        let known = events.iter().position(|known| known.measures_same(event));
        let index = known.unwrap_or(events.len());
        match events.get_mut(index) {
            Some(known) if known.interval != event.interval => known.interval = 0,
            Some(_) => {}
            None => events.push(event.clone()),
        }
        limits::EVENTS.check(events.len()).map(|()| EventId::from_index(index))
    }

    pub fn thread(&mut self, thread: Thread) -> Result<ThreadId, Problem> {
        let (known, bytes) = (self.threads.len(), thread.footprint());
        let id = self.threads.intern(thread);
        self.count_entry(bytes, id.index() == known).map(|()| id)
    }

    pub fn thread_of(&self, id: ThreadId) -> &Thread {
        &self.threads[id]
    }

    pub fn function(&mut self, function: Function) -> Result<FunctionId, Problem> {
        let (known, bytes) = (self.profile.functions.len(), function.footprint());
        let id = self.profile.functions.intern(function);
        self.count_entry(bytes, id.index() == known).map(|()| id)
    }

    pub fn frame(&mut self, function: Function, kind: FrameKind, line: u32) -> Result<FrameId, Problem> {
        let function = self.function(function)?;
        Ok(self.profile.frames.intern(Frame { function, kind, line, bci: 0 }))
    }

    #[inline]
    pub fn push(&mut self, caller: StackId, frame: FrameId) -> Result<StackId, Problem> {
        let stack = self.profile.stacks.push(caller, frame);
        if stack.index().is_multiple_of(NODES_PER_CHECK) { self.check().map(|()| stack) } else { Ok(stack) }
    }

    /// The stack of these frames, given root first.
    pub fn stack(&mut self, root_first: impl Iterator<Item = FrameId>) -> Result<StackId, Problem> {
        root_first.enumerate().try_fold(StackId::EMPTY, |caller, (depth, frame)| {
            limits::DEPTH.check(depth + 1)?;
            self.work += size_of::<FrameId>();
            self.push(caller, frame)
        })
    }

    pub fn sample(&mut self, sample: Sample) -> Result<(), Problem> {
        self.profile.samples.push(sample);
        self.check()
    }

    /// Adds a sample of a format that has no times. From time to time equal ones are added up, which moves them.
    pub fn untimed_sample(&mut self, sample: Sample) -> Result<(), Problem> {
        let Profile { samples, events, .. } = &mut self.profile;
        if samples.len() >= FEWEST_FOLDED.max(2 * self.folded) {
            let before = samples.len();
            fold(samples, events);
            self.work += size_of::<Sample>() * (before - samples.len());
            self.folded = samples.len();
        }
        self.sample(sample)
    }

    pub fn label_set(&mut self, set: LabelSet) -> Result<LabelSetId, Problem> {
        let (known, bytes) = (self.profile.label_sets.id_limit(), set.bytes());
        let id = self.profile.label_sets.intern(set);
        self.count_entry(bytes, id.index() == known).map(|()| id)
    }

    pub fn marker(&mut self, marker: Marker) -> Result<(), Problem> {
        self.keep_names(marker.bytes()).map(|()| self.profile.timeline.markers.push(marker))
    }

    pub fn reading(&mut self, reading: CounterReading) -> Result<(), Problem> {
        self.profile.timeline.readings.push(reading);
        self.check()
    }

    fn count_entry(&mut self, bytes: usize, is_new: bool) -> Result<(), Problem> {
        self.work += if is_new { 0 } else { bytes.saturating_sub(USUAL_NAME) };
        self.keep_names(if is_new { bytes } else { 0 })
    }

    /// Counts bytes of names that stay in memory.
    pub fn keep_names(&mut self, bytes: usize) -> Result<(), Problem> {
        self.name_bytes += bytes;
        self.check()
    }

    /// Says how many bytes the reader's own tables now take.
    pub fn hold(&mut self, bytes: usize) -> Result<(), Problem> {
        self.table_bytes = bytes;
        self.check()
    }

    /// The same for those that it keeps from one chunk of the input to the next.
    pub fn hold_across_chunks(&mut self, bytes: usize) -> Result<(), Problem> {
        self.lasting_bytes = bytes;
        self.check()
    }

    /// Appends the rest of an input to bytes that the reader holds until the next call. The outer error is a limit's.
    pub fn read_to_end(
        &mut self,
        mut input: impl Read,
        bytes: &mut Vec<u8>,
    ) -> Result<io::Result<()>, Problem> {
        loop {
            let more = (&mut input).take(READ_STEP).read_to_end(bytes);
            self.input_bytes = bytes.len();
            self.check()?;
            if !matches!(more, Ok(more) if more as u64 == READ_STEP) {
                bytes.shrink_to_fit();
                return Ok(more.map(drop));
            }
        }
    }

    #[inline]
    fn part_bytes(&self) -> usize {
        self.profile.footprint_without_text() + self.name_bytes
    }

    #[inline]
    fn check(&self) -> Result<(), Problem> {
        self.allowance
            .check_memory(self.part_bytes() + self.input_bytes + self.table_bytes + self.lasting_bytes)?;
        self.allowance.check_work(self.part_bytes() + self.work)
    }

    /// Whether the reader should call [`Self::end_part`] when it can.
    pub fn is_part_full(&self) -> bool {
        self.spools && self.part_bytes() >= PART_BYTES
    }

    /// Spools the samples and the tables so far. Every id but those of events is void after it.
    pub fn end_part(&mut self) -> Result<(), Problem> {
        self.work += self.part_bytes();
        self.name_bytes = 0;
        self.profile.threads.extend(std::mem::take(&mut self.threads));
        Ok(self.with_all_parts(SpooledProfile::spool_current)?)
    }

    /// Lends the profile with its earlier parts.
    pub fn with_all_parts<T>(&mut self, work: impl FnOnce(&mut SpooledProfile) -> T) -> T {
        std::mem::swap(&mut self.profile, &mut self.spooled.current);
        let result = work(&mut self.spooled);
        std::mem::swap(&mut self.profile, &mut self.spooled.current);
        result
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The profile, which has at least one event.
    pub fn finish(self) -> Result<Loaded<SpooledProfile>, Problem> {
        let Builder { mut profile, threads, mut spooled, warnings, .. } = self;
        profile.threads.extend(threads);
        profile.shrink_to_fit();
        if profile.events.is_empty() {
            profile.events.push(Event::of_kind(EventKind::Unknown));
        }
        let mut sums = vec![(0u64, 0u64); profile.events.len()];
        let fits = |sum: &u64| i64::try_from(*sum).is_ok();
        let too_many = || Problem::Refused("its counts add up to more than 2^63".into());
        spooled.current = profile;
        spooled.finish()?;
        for index in 0..spooled.count() {
            for sample in &spooled.part(index)?.samples {
                let (weight, count) = &mut sums[sample.event.index()];
                *weight = weight.checked_add(sample.weight).filter(fits).ok_or_else(too_many)?;
                *count = count.checked_add(sample.count).filter(fits).ok_or_else(too_many)?;
            }
        }
        for (event, (weight, count)) in
            spooled.current.events.iter_mut().zip(sums).filter(|(event, _)| event.interval == 0)
        {
            event.interval = ((weight + count / 2) / count.max(1)).max(1);
            event.has_mean_interval = true;
        }
        Ok(Loaded { profile: spooled, warnings })
    }
}
