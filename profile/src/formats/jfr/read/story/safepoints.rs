//! Safepoints, of which the JDK records the start, the operation and the end apart, each with its own threshold.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Chunk, Interval, name_in};
use crate::formats::input::Problem;
use crate::formats::jfr::read::constants::Record;
use crate::model::blame::CALLER;
use crate::model::{LabelSet, Nanos, Stall, StallTotal};

/// The types that [`Safepoints::add`] takes.
pub const TYPES: [&str; 4] = [BEGIN, SYNCHRONIZATION, OPERATION, END];
/// From the request until the operation can begin. Before JDK 23 that includes the JVM's routine clean-up.
const BEGIN: &str = "jdk.SafepointBegin";
const SYNCHRONIZATION: &str = "jdk.SafepointStateSynchronization";
const OPERATION: &str = "jdk.ExecuteVMOperation";
const END: &str = "jdk.SafepointEnd";

/// The safepoints of a chunk, by id.
#[derive(Default)]
pub struct Safepoints(BTreeMap<u64, Safepoint>);

#[derive(Default)]
struct Safepoint {
    begin: Option<Interval>,
    synchronization: Option<Interval>,
    /// JDK 8 and 11 run all the operations that are waiting. This spans them, and the name is the first one's.
    operation: Option<Interval>,
    name: String,
    /// The key of the thread that asked for it; 0 if the JVM did.
    caller: u64,
    end: Option<Nanos>,
}

impl Safepoints {
    pub fn add(&mut self, type_name: &str, event: Record, chunk: &Chunk) {
        if type_name == OPERATION && event.number("safepoint") == 0 {
            return;
        }
        let (safepoint, during) =
            (self.0.entry(event.number("safepointId")).or_default(), chunk.interval(event));
        match type_name {
            BEGIN => safepoint.begin = Some(during),
            SYNCHRONIZATION => safepoint.synchronization = Some(during),
            END => safepoint.end = Some(during.end),
            _ => {
                let all = safepoint.operation.get_or_insert(during);
                if during.start <= all.start {
                    (all.start, safepoint.name) = (during.start, name_in(event, "operation"));
                    safepoint.caller = event.number("caller");
                }
                all.end = all.end.max(during.end);
            }
        }
    }

    pub fn end_chunk(self, chunk: &mut Chunk) -> Result<(), Problem> {
        let [begin, synchronization, operation, end] = TYPES.map(|name| chunk.threshold(name));
        let has_ends = self.0.values().any(|it| it.operation.is_some() || it.end.is_some());
        let of_ends = operation.into_iter().chain(end).min();
        for safepoint in self.0.values() {
            let starts =
                [safepoint.begin, safepoint.synchronization, safepoint.operation].into_iter().flatten();
            let Some(start) = starts.clone().map(|during| during.start).min() else { continue };
            // A chunk ends in a safepoint, which the next one must not count again.
            if safepoint.begin.is_none() && begin == Some(Duration::ZERO) {
                continue;
            }
            let caller = (safepoint.caller != 0).then(|| chunk.constants.thread(safepoint.caller).label());
            let labels = chunk.builder.label_set(LabelSet::new(caller.as_deref().map(|it| (CALLER, it))))?;
            let mut add = |stall, end| -> Result<(), Problem> {
                let during = Interval { start, end };
                chunk.add_stalls(stall, &safepoint.name, during, StallTotal::single(during.duration()))?;
                if let Some(marker) = chunk.builder.profile.timeline.markers.last_mut() {
                    marker.labels = labels;
                }
                Ok(())
            };
            if has_ends || of_ends.is_some() {
                add(
                    Stall::Safepoint,
                    starts.map(|during| during.end).chain(safepoint.end).max().unwrap_or(start),
                )?;
            }
            if let Some(stopping) = safepoint.synchronization.or(safepoint.begin) {
                add(Stall::TimeToSafepoint, stopping.end)?;
            }
        }
        chunk.close(Stall::Safepoint, of_ends.map(|least| least.max(begin.unwrap_or_default())))?;
        chunk.close(Stall::TimeToSafepoint, begin.into_iter().chain(synchronization).min())
    }
}
