//! GC pauses, which the JDK spreads over three types that share a collection's id.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Chunk, Interval, amount, name_in};
use crate::formats::input::Problem;
use crate::formats::jfr::read::constants::Record;
use crate::model::{JvmCounter, MarkerValue, Nanos, Stall, StallTotal};

/// The types that [`Collections::add`] takes.
pub const TYPES: [&str; 3] = [COLLECTION, PAUSE, "jdk.GCHeapSummary"];
const COLLECTION: &str = "jdk.GarbageCollection";
const PAUSE: &str = "jdk.GCPhasePause";
/// The name of the pause of every collection that is nothing but a pause.
const WHOLE_COLLECTION: &str = "GC Pause";
/// What rounding ticks to nanoseconds can leave of a collection's sum of pauses.
const ROUNDING: u64 = 1000;

/// The collections of a chunk, and of the one before.
#[derive(Default)]
pub struct Collections {
    by_id: FxHashMap<u64, Collection>,
    pauses: Vec<Pause>,
    /// The pauses in the chunk before of the collections that had not ended in it.
    unfinished: FxHashMap<u64, StallTotal>,
}

#[derive(Default)]
struct Collection {
    /// `None` if it does not end in this chunk.
    during: Option<Interval>,
    name: String,
    cause: String,
    paused: Nanos,
    longest: Nanos,
    /// The heap in use before and after it.
    heap: [u64; 2],
    /// Its pauses that have an event.
    listed: StallTotal,
}

struct Pause {
    collection: u64,
    name: String,
    during: Interval,
}

/// Which collectors ran.
pub struct Collectors {
    pub has_z: bool,
}

impl Collections {
    /// Forgets what a damaged chunk may have left.
    pub fn begin_chunk(&mut self) {
        (self.by_id, self.pauses) = Default::default();
    }

    /// Takes in an event, and with a heap summary the size of the heap.
    pub fn add(
        &mut self,
        type_name: &str,
        event: Record,
        committed: Option<u64>,
        chunk: &mut Chunk,
    ) -> Result<(), Problem> {
        let (id, during) = (event.number("gcId"), chunk.interval(event));
        let earlier = || Collection {
            listed: self.unfinished.remove(&id).unwrap_or_default(),
            ..Collection::default()
        };
        let collection = self.by_id.entry(id).or_insert_with(earlier);
        match type_name {
            COLLECTION => {
                collection.during = Some(during);
                (collection.name, collection.cause) = (name_in(event, "name"), name_in(event, "cause"));
                collection.paused = chunk.span(event, "sumOfPauses");
                collection.longest = chunk.span(event, "longestPause");
            }
            PAUSE => {
                collection.listed.add(StallTotal::single(during.duration()));
                self.pauses.push(Pause { collection: id, name: name_in(event, "name"), during });
            }
            _ => {
                let used = amount(event, "heapUsed");
                let is_after = event.text("when") == "After GC";
                collection.heap[usize::from(is_after)] = used.unwrap_or(0);
                chunk.add_reading(JvmCounter::HeapAfterGc, during.start, used.filter(|_| is_after))?;
                chunk.add_reading(JvmCounter::HeapUsed, during.start, used)?;
                chunk.add_reading(JvmCounter::HeapCommitted, during.start, committed)?;
            }
        }
        Ok(())
    }

    /// Adds a marker for each pause, and one for what a collection's sum has beyond its pauses.
    pub fn end_chunk(&mut self, chunk: &mut Chunk) -> Result<Collectors, Problem> {
        let (by_id, mut pauses) = (std::mem::take(&mut self.by_id), std::mem::take(&mut self.pauses));
        pauses.sort_by_key(|pause| pause.during.start);
        for Pause { collection, name, during } in &pauses {
            let collection = &by_id[collection];
            let is_whole = name == WHOLE_COLLECTION && !collection.name.is_empty();
            let name = if is_whole { &collection.name } else { name };
            // The heap of a concurrent collection changes between its pauses.
            let heap = if is_whole { collection.heap } else { [0; 2] };
            add_marker(name, *during, StallTotal::single(during.duration()), &collection.cause, heap, chunk)?;
        }
        let [of_pauses, of_collections] = [PAUSE, COLLECTION].map(|name| chunk.threshold(name));
        // With every pause listed, the rest of a sum was before the recording.
        if of_pauses != Some(Duration::ZERO) {
            let mut ended: Vec<_> = by_id.iter().filter_map(|(id, it)| Some((it.during?, id, it))).collect();
            ended.sort_by_key(|&(during, id, _)| (during.start, id));
            ended.into_iter().try_for_each(|(during, _, it)| it.add_unlisted_pauses(during, chunk))?;
        }
        chunk.close(Stall::Gc, of_pauses.into_iter().chain(of_collections).min())?;
        let has_z = by_id.values().any(|collection| collection.name.starts_with('Z'));
        let unfinished = by_id.into_iter().filter(|(_, collection)| collection.during.is_none());
        self.unfinished = unfinished.map(|(id, collection)| (id, collection.listed)).collect();
        Ok(Collectors { has_z })
    }
}

impl Collection {
    /// The file does not say how many pauses the rest of the sum is, so they count as the fewest that it can be.
    fn add_unlisted_pauses(&self, during: Interval, chunk: &mut Chunk) -> Result<(), Problem> {
        let rest = self.paused.0.saturating_sub(self.listed.total.0);
        if rest <= ROUNDING {
            return Ok(());
        }
        let count = if self.longest.0 == 0 { 1 } else { (rest - ROUNDING).div_ceil(self.longest.0) };
        let longest = if self.listed.count == 0 { self.longest.0.min(rest) } else { rest / count };
        let heap = if self.listed.count == 0 { self.heap } else { [0; 2] };
        let total = StallTotal { count, total: Nanos(rest), longest: Nanos(longest) };
        add_marker(&self.name, during, total, &self.cause, heap, chunk)
    }
}

fn add_marker(
    name: &str,
    during: Interval,
    total: StallTotal,
    cause: &str,
    heap: [u64; 2],
    chunk: &mut Chunk,
) -> Result<(), Problem> {
    let details = [MarkerValue::Text(cause.to_owned())].into_iter().chain(heap.map(MarkerValue::Number));
    chunk.add_marker(Stall::Gc, name, None, during, total.values().into_iter().chain(details).collect())
}
