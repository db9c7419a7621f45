//! The tables at their limits, and what a receiver makes of their batches.

use jprof_profile::assemble::Assembler;
use jprof_profile::model::{
    Counter, Event, FunctionId, LabelSet, Marker, MarkerSchema, MarkerValue, Profile,
};
use jprof_profile::symbols::TargetFiles;
use jprof_profile::wire::{Decoder, Header, Record};

use super::*;

const MILLISECOND: u64 = 1_000_000;

#[test]
fn memory_stays_bounded_and_no_weight_is_lost() {
    let mut tables = Tables::new(1 << 20);
    let thread = tables.thread(None, Thread::default());
    for serial in 0..100_000 {
        let frame = tables.named_frame(&format!("method{serial}"), FrameKind::Java);
        let stack = tables.push(StackId::EMPTY, frame);
        tables.add(Sample {
            thread,
            stack,
            time: Nanos(serial * MILLISECOND),
            weight: 7,
            count: 1,
            ..Sample::default()
        });
        if tables.needs_compaction() {
            tables.compact();
        }
    }
    assert!(tables.functions.len() < 5000 && tables.samples.len() * size_of::<Sample>() <= 1 << 19);
    assert_eq!(tables.samples.iter().map(|sample| sample.weight).sum::<u64>(), 700_000);
    let last = tables.stacks.pop(tables.samples.last().unwrap().stack).unwrap().1;
    assert_eq!(tables.functions[FunctionId(tables.frames[last].owner)].name, "[broken: memory_limit]");
    // Each function but the one that stands for the rest had one sample.
    assert!(tables.overflowed.abs_diff(100_000 - (tables.functions.len() as u64 - 1)) <= 1);
}

#[test]
fn more_stacks_than_there_is_room_for_samples_cost_the_rare_ones_their_callers() {
    let mut tables = Tables::new(1 << 20);
    let frames: Vec<_> = (0..120).map(|n| tables.named_frame(&format!("m{n}"), FrameKind::Java)).collect();
    let hot = tables.push(StackId::EMPTY, frames[0]);
    tables.add(Sample { stack: hot, weight: 1000, count: 1000, ..Sample::default() });
    for &root in &frames {
        for &leaf in &frames {
            let caller = tables.push(StackId::EMPTY, root);
            let stack = tables.push(caller, leaf);
            tables.add(Sample { stack, weight: 1, count: 1, ..Sample::default() });
        }
    }
    assert!(tables.needs_compaction() && !tables.has_overflowed);
    tables.compact();
    assert_eq!(tables.samples.len(), 1 + 120);
    assert_eq!(tables.samples.iter().map(|sample| sample.weight).sum::<u64>(), 1000 + 120 * 120);
    assert!(tables.has_overflowed && tables.samples.iter().any(|sample| sample.stack == hot));
}

/// A launcher that joins sets of tables, and gets their batches as bytes.
struct Receiver {
    cursor: SendCursor,
    numbers: Renumbering,
    assembler: Assembler,
}

impl Receiver {
    fn new(events: usize) -> Receiver {
        let mut assembler = Assembler::new(TargetFiles::own());
        let header = Header { events: vec![Event::default(); events], ..Header::default() };
        assembler.apply(Record::Header(header)).unwrap();
        Receiver { cursor: SendCursor::default(), numbers: Renumbering::default(), assembler }
    }

    fn catch_up(&mut self, tables: &Tables) -> &Profile {
        let (mut bytes, mut decoder) = (Vec::new(), Decoder::default());
        self.cursor.advance(tables, |batch| Record::Batch(self.numbers.apply(batch)).encode(&mut bytes));
        decoder.feed(&bytes);
        while let Some(record) = decoder.next_record().unwrap() {
            self.assembler.apply(record).unwrap();
        }
        self.assembler.profile()
    }
}

fn request(tables: &mut Tables, id: &str) -> Sample {
    let labels = tables.label_set(LabelSet::new([("request", id)]));
    Sample { labels, weight: 7, count: 1, ..Sample::default() }
}

#[test]
fn labels_markers_and_counters_arrive_once_and_keep_their_meaning_in_reset_tables() {
    let (mut tables, mut receiver) = (Tables::new(1 << 20), Receiver::new(1));
    for name in ["a", "b"] {
        let thread = tables.thread(None, Thread { name: name.into(), ..Thread::default() });
        for turn in 0..2 {
            let sample = Sample { thread, ..request(&mut tables, name) };
            tables.add(sample);
            tables.add(Sample { labels: Default::default(), ..sample });
            let values = vec![MarkerValue::Number(turn), MarkerValue::Text(String::new())];
            let marker = Marker { thread: Some(thread), labels: sample.labels, values, ..Marker::default() };
            tables.add_marker(&MarkerSchema { name: name.into(), ..MarkerSchema::default() }, marker);
            tables.add_reading(&Counter { name: name.into(), ..Counter::default() }, Nanos(turn), 5);
            receiver.catch_up(&tables);
            if name == "b" {
                receiver.cursor.forget_sent(&mut tables);
            }
        }
        (tables, receiver.cursor) = (tables.emptied(), SendCursor::default());
        receiver.numbers.next_tables();
    }
    let Profile { samples, label_sets, timeline, threads, .. } = receiver.catch_up(&tables);
    let label = |id| label_sets[id].get("request").unwrap_or("-");
    assert_eq!(samples.iter().map(|sample| label(sample.labels)).collect::<String>(), "a-a-b-b-");
    let markers = timeline.markers.iter().map(|it| {
        let thread = &threads[it.thread.unwrap().0 as usize];
        format!("{}{}{} ", timeline.schemas[it.schema].name, thread.name, label(it.labels))
    });
    assert_eq!(markers.collect::<String>(), "aaa aaa bbb bbb ");
    assert_eq!(timeline.markers[3].values, [MarkerValue::Number(1), MarkerValue::Text(String::new())]);
    let readings =
        timeline.readings.iter().map(|it| format!("{}{}", timeline.counters[it.counter].name, it.time.0));
    assert_eq!(readings.collect::<String>(), "a0a1b0b1");
}

#[test]
fn each_snapshot_replaces_only_its_own_samples() {
    let (mut tables, mut receiver) = (Tables::new(1 << 20), Receiver::new(3));
    tables.thread(None, Thread::default());
    let of = |event, weight| Sample { event: EventId(event), weight, count: 1, ..Sample::default() };
    let mut weights = |tables: &Tables| {
        let mut weights: Vec<u64> =
            receiver.catch_up(tables).samples.iter().map(|sample| sample.weight).collect();
        weights.sort_unstable();
        (weights, tables.added)
    };
    tables.add(of(0, 1));
    tables.set_snapshot(EventId(1), vec![of(1, 10), of(1, 11)]);
    tables.set_snapshot(EventId(2), vec![of(2, 20)]);
    assert_eq!(weights(&tables), (vec![1, 10, 11, 20], 4));
    tables.set_snapshot(EventId(1), vec![of(1, 12)]);
    assert_eq!(weights(&tables), (vec![1, 12, 20], 3));
    tables.retract_snapshots();
    assert_eq!(weights(&tables), (vec![1], 1));
}

#[test]
fn compaction_keeps_labels_apart_while_there_is_room() {
    let mut tables = Tables::new(1 << 20);
    for serial in 0..30_000 {
        let sample = request(&mut tables, ["a", "b", "b"][serial as usize % 3]);
        tables.add(Sample { time: Nanos(serial), ..sample });
    }
    tables.compact();
    let sums =
        tables.samples.iter().map(|it| (tables.context.label_sets[it.labels].get("request"), it.count));
    assert_eq!(sums.collect::<Vec<_>>(), [(Some("a"), 10_000), (Some("b"), 20_000)]);
}

#[test]
fn endless_labels_and_markers_stay_within_the_limit_and_every_loss_is_counted() {
    let mut tables = Tables::new(1 << 20);
    let threads: Vec<_> =
        (0..40).map(|os_id| tables.thread(None, Thread { os_id, ..Thread::default() })).collect();
    for serial in 0..100_000 {
        let sample = request(&mut tables, &(serial / 40).to_string());
        tables.add(Sample { thread: threads[serial % 40], ..sample });
        tables.add_marker(&MarkerSchema::default(), Marker::default());
        if tables.needs_compaction() {
            tables.compact();
        }
        assert!(tables.bytes() <= 1 << 20);
    }
    let Profile { samples, label_sets, timeline, threads, .. } = Receiver::new(1).catch_up(&tables).clone();
    assert_eq!(samples.iter().map(|sample| sample.weight).sum::<u64>(), 700_000);
    let is_labelled = |set: &LabelSet| set.has_overflowed() || set.get("request").is_some();
    assert!(samples.iter().all(|sample| is_labelled(&label_sets[sample.labels])) && threads.len() == 40);
    assert_eq!(timeline.markers.len() as u64 + tables.timeline_dropped, 100_000);
    // Counters and stacks still have room.
    tables.add_reading(&Counter::default(), Nanos(0), 1);
    assert_eq!(tables.context.timeline.readings.len(), 1);
    let frame = tables.named_frame("method", FrameKind::Java);
    assert_eq!(tables.functions[FunctionId(tables.frames[frame].owner)].name, "method");
}

#[test]
fn markers_alone_never_call_for_new_tables() {
    let mut tables = Tables::new(1 << 20);
    (0..10_000).for_each(|_| tables.add_marker(&MarkerSchema::default(), Marker::default()));
    assert!(tables.has_long_timeline() && !tables.needs_reset() && !tables.needs_compaction());
}
