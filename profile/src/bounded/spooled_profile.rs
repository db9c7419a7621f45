//! A profile whose parts wait on disk, so that its length costs no memory.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::scratch::{Scratch, Spool};
use crate::model::{Event, Marker, Nanos, Origin, Parts, Profile, Sample, StackId};

/// How many entries of a table are encoded together.
const BLOCK: usize = 4096;
/// What each of a writer's collections may hold, however small the parts are.
const SPARE_MEMORY: usize = 4 << 20;

/// A change to a part, and how many parts had been spooled when it was asked for.
type Edit = (usize, Box<dyn Fn(&mut Profile)>);

/// A profile that is built a part at a time.
pub struct SpooledProfile {
    /// The origin and events of the whole, and the part that has not been spooled.
    pub current: Profile,
    spool: Spool,
    spooled: Vec<Range<u64>>,
    edits: Vec<Edit>,
}

impl SpooledProfile {
    /// A profile of which nothing is spooled yet.
    pub fn new(current: Profile, scratch: &Scratch) -> SpooledProfile {
        SpooledProfile { current, spool: Spool::new(scratch), spooled: Vec::new(), edits: Vec::new() }
    }

    /// Moves the tables and samples of `current` to disk.
    pub fn spool_current(&mut self) -> io::Result<()> {
        let (start, part) = (self.spool.len(), self.take_current());
        let mut out = BufWriter::new(&self.spool);
        write_part(&part, &mut out)?;
        out.flush()?;
        self.spooled.push(start..self.spool.len());
        Ok(())
    }

    /// Ends the last part. If there are others it joins them, so that only one is ever in memory.
    pub fn finish(&mut self) -> io::Result<()> {
        if self.spooled.is_empty() { Ok(()) } else { self.spool_all() }
    }

    /// Leaves no sample in memory.
    pub fn spool_all(&mut self) -> io::Result<()> {
        if self.is_current_empty() { Ok(()) } else { self.spool_current() }
    }

    /// Changes the samples or the timeline of every part so far. It may not rely on a part's origin or events.
    pub fn edit(&mut self, edit: impl Fn(&mut Profile) + 'static) {
        edit(&mut self.current);
        if !self.spooled.is_empty() {
            self.edits.push((self.spooled.len(), Box::new(edit)));
        }
    }

    /// Gives up a part, which must not be asked for again.
    pub fn take_part(&mut self, index: usize) -> io::Result<Profile> {
        if index < self.spooled.len() { self.load(index) } else { Ok(self.take_current()) }
    }

    fn take_current(&mut self) -> Profile {
        let Profile { origin, events, .. } = &mut self.current;
        let (origin, events) = (std::mem::take(origin), std::mem::take(events));
        std::mem::replace(&mut self.current, Profile { origin, events, ..Profile::default() })
    }

    fn is_current_empty(&self) -> bool {
        self.current.samples.is_empty() && self.current.timeline.bytes() == 0
    }

    fn load(&self, index: usize) -> io::Result<Profile> {
        let mut part = read_part(&mut BufReader::new(self.spool.reader(self.spooled[index].clone())))?;
        self.edits.iter().filter(|(parts, _)| index < *parts).for_each(|(_, edit)| edit(&mut part));
        Ok(part)
    }
}

impl Default for SpooledProfile {
    fn default() -> SpooledProfile {
        Profile::default().into()
    }
}

/// A profile that stays in memory.
impl From<Profile> for SpooledProfile {
    fn from(profile: Profile) -> SpooledProfile {
        SpooledProfile::new(profile, &Scratch::default())
    }
}

impl fmt::Debug for SpooledProfile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} spooled parts and {:?}", self.spooled.len(), self.current)
    }
}

impl Parts for SpooledProfile {
    fn origin(&self) -> &Origin {
        &self.current.origin
    }

    fn events(&self) -> &[Event] {
        &self.current.events
    }

    fn count(&self) -> usize {
        self.spooled.len() + usize::from(self.spooled.is_empty() || !self.is_current_empty())
    }

    fn part(&mut self, index: usize) -> io::Result<Cow<'_, Profile>> {
        Ok(if index < self.spooled.len() {
            Cow::Owned(self.load(index)?)
        } else {
            Cow::Borrowed(&self.current)
        })
    }

    fn spare_memory(&self) -> usize {
        SPARE_MEMORY
    }

    fn has_spare_core(&self) -> bool {
        super::has_spare_core()
    }
}

fn write_part(part: &Profile, out: &mut impl Write) -> io::Result<()> {
    let Profile {
        origin: _,
        events: _,
        threads,
        functions,
        frames,
        stacks,
        samples,
        label_sets,
        timeline,
        jvm_chunks: _,
    } = part;
    write_table(out, threads)?;
    write_table(out, functions.iter().map(|(_, function)| function))?;
    write_table(out, frames.iter().map(|(_, frame)| frame))?;
    write_table(out, stacks.nodes().map(|(stack, caller, frame)| (stack.0 - caller.0, frame)))?;
    let mut time = 0;
    let step = |sample: &Sample| sample.time.0.wrapping_sub(std::mem::replace(&mut time, sample.time.0));
    let steps = samples.iter().map(step).map(u64::cast_signed);
    write_table(out, steps.zip(samples.iter().map(|sample| Sample { time: Nanos(0), ..*sample })))?;
    write_table(out, label_sets.starting_at(1).map(|set| Vec::from_iter(set.iter())))?;
    write_table(out, timeline.schemas.iter().map(|(_, schema)| schema))?;
    write_table(out, timeline.counters.iter().map(|(_, counter)| counter))?;
    write_table(out, &timeline.readings)?;
    // A marker's values need a format that describes itself.
    write_table(out, timeline.markers.iter().map(|marker| serde_json::to_string(marker).unwrap_or_default()))
}

fn read_part(input: &mut impl Read) -> io::Result<Profile> {
    let mut part = Profile::default();
    let Profile { threads, functions, frames, stacks, samples, label_sets, timeline, .. } = &mut part;
    read_table(input, |thread| threads.push(thread))?;
    read_table(input, |function| _ = functions.intern(function))?;
    read_table(input, |frame| _ = frames.intern(frame))?;
    read_table(input, |(distance, frame): (u32, _)| {
        stacks.push(StackId(stacks.id_limit() as u32 - distance), frame);
    })?;
    let mut time = 0u64;
    read_table(input, |(step, sample): (i64, Sample)| {
        time = time.wrapping_add_signed(step);
        samples.push(Sample { time: Nanos(time), ..sample });
    })?;
    read_table(input, |labels: std::collections::BTreeMap<String, String>| {
        _ = label_sets.intern(labels.into())
    })?;
    read_table(input, |schema| _ = timeline.schemas.intern(schema))?;
    read_table(input, |counter| _ = timeline.counters.intern(counter))?;
    read_table(input, |reading| timeline.readings.push(reading))?;
    read_table(input, |json: String| timeline.markers.extend(serde_json::from_str::<Marker>(&json)))?;
    part.shrink_to_fit();
    Ok(part)
}

/// Writes blocks of entries, each after its length, and then an empty one.
fn write_table<T: Serialize>(out: &mut impl Write, entries: impl IntoIterator<Item = T>) -> io::Result<()> {
    let (mut entries, mut bytes) = (entries.into_iter(), Vec::new());
    loop {
        bytes.clear();
        for entry in entries.by_ref().take(BLOCK) {
            bytes = postcard::to_extend(&entry, bytes).map_err(io::Error::other)?;
        }
        out.write_all(&bytes.len().to_le_bytes())?;
        out.write_all(&bytes)?;
        if bytes.is_empty() {
            return Ok(());
        }
    }
}

fn read_table<T: DeserializeOwned>(input: &mut impl Read, mut add: impl FnMut(T)) -> io::Result<()> {
    let (mut length, mut bytes) = ([0; size_of::<usize>()], Vec::new());
    loop {
        input.read_exact(&mut length)?;
        bytes.resize(usize::from_le_bytes(length), 0);
        input.read_exact(&mut bytes)?;
        let mut rest = bytes.as_slice();
        if rest.is_empty() {
            return Ok(());
        }
        while !rest.is_empty() {
            let (entry, after) = postcard::take_from_bytes(rest).map_err(io::Error::other)?;
            add(entry);
            rest = after;
        }
    }
}
