//! Twenty seconds of a service with a known story: a job holds a lock, the collector pauses, and two threads deadlock.

use jprof_profile::model::ThreadState::{Gc, Idle, Io, Lock, Runnable, Running, Safepoint, Sleep, Wait};
use jprof_profile::model::blame::{DEADLOCK, HOLDER, HOLDER_THREAD, WAITER};
use jprof_profile::model::{
    Counter, CounterReading, Event, EventId, EventKind, JvmCounter, LabelSet, Marker, MarkerField,
    MarkerSchema, MarkerValue, Nanos, Origin, Profile, Sample, Stall, StallTotal, Thread, ThreadId, Timeline,
    Unit,
};

use super::{MARKUP, frame};

const MILLISECOND: u64 = 1_000_000;
const WEB_THREADS: u32 = 100;
const WALL: usize = 0;
const LOCK: usize = 1;
const HOLDING: usize = 2;

pub fn profile() -> Profile {
    let names = ["batch", MARKUP, "cleaner", "left", "right"].map(String::from).into_iter();
    let names = names.chain((1..=WEB_THREADS).map(|number| format!("web-{number}")));
    let mut profile = Profile {
        origin: Origin {
            command: "shop.Main".into(),
            duration: Nanos(20_000 * MILLISECOND),
            ..Origin::default()
        },
        events: [EventKind::Wall, EventKind::Lock, EventKind::Holder].map(Event::of_kind).into(),
        threads: names.zip(1..).map(|(name, os_id)| Thread { name, os_id, ..Thread::default() }).collect(),
        ..Profile::default()
    };
    let (batch, marked, cleaner, left, right, web) = (0, 1, 2, 3, 4, 5);
    let held = [(HOLDER, "shop.Reports.rebuild"), (HOLDER_THREAD, "[batch tid=1]")];
    let (locking, rebuilding) =
        ("shop/Web.price;java/util/Lock.lock", "shop/Reports.rebuild:7;java/net/Socket.read");
    let (resting, none) = ("java/util/Pool.take", &[][..]);
    let mut rows = vec![
        (WALL, web, 0..4000, Running, "shop/Web.render", none),
        (WALL, web, 4000..8000, Lock, locking, &held),
        (WALL, web, 8000..10_000, Io, "shop/Web.fetch", none),
        (WALL, web, 10_000..10_500, Gc, "shop/Web.render", none),
        (WALL, web, 10_500..12_000, Runnable, "shop/Web.render", none),
        (WALL, web, 14_000..16_000, Wait, "shop/Web.join", none),
        (WALL, web, 16_000..17_000, Safepoint, "shop/Web.render", none),
        (WALL, web, 17_000..18_000, Sleep, "shop/Web.retry", none),
        (WALL, web, 18_000..20_000, Idle, resting, none),
        (WALL, batch, 0..4000, Idle, resting, none),
        (WALL, batch, 4000..8000, Io, rebuilding, none),
        (WALL, batch, 8000..20_000, Idle, resting, none),
        (WALL, marked, 0..20_000, Sleep, "shop/Timer.tick", &[("endpoint", MARKUP)]),
        (WALL, cleaner, 0..20_000, Idle, resting, none),
        (
            WALL,
            left,
            18_000..20_000,
            Lock,
            "shop/Bank.debit",
            &[(DEADLOCK, "1"), (HOLDER_THREAD, "[right tid=5]")],
        ),
        (
            WALL,
            right,
            18_000..20_000,
            Lock,
            "shop/Bank.credit",
            &[(DEADLOCK, "1"), (HOLDER_THREAD, "[left tid=4]")],
        ),
        (LOCK, web, 4000..8000, Lock, locking, &held),
        (HOLDING, batch, 4000..8000, Io, rebuilding, &[(WAITER, "shop.Web.price")]),
    ];
    for thread in web + 1..web + WEB_THREADS {
        rows.extend([
            (WALL, thread, 0..500, Io, "shop/Web.fetch", none),
            (WALL, thread, 500..20_000, Idle, resting, none),
        ]);
    }
    for (event, thread, times, state, text, labels) in rows {
        let frames: Vec<_> = text.split(';').map(|name| frame(&mut profile, name)).collect();
        let (stack, interval) = (profile.stacks.intern(frames), profile.events[event].interval);
        let labels = profile.label_sets.intern(LabelSet::new(labels.iter().copied()));
        // A wait of `lock` is one sample, and the repeats of a blocked thread are added up over half a second.
        let (weight, count) = match (event, state) {
            (LOCK, _) => ((times.end - times.start) * MILLISECOND, 1),
            (WALL, Running | Runnable) | (HOLDING, _) => (interval, 1),
            _ => (10 * interval, 10),
        };
        let (size, event, thread) =
            (if event == LOCK { weight } else { 0 }, EventId(event as u16), ThreadId(thread));
        let sample = Sample { event, thread, stack, weight, count, size, state, labels, ..Sample::default() };
        let times = (times.start * MILLISECOND..times.end * MILLISECOND).step_by(weight as usize);
        profile.samples.extend(times.map(|time| Sample { time: Nanos(time), ..sample }));
    }
    profile.samples.reverse();
    profile.timeline = timeline(ThreadId(web));
    profile
}

fn timeline(web: ThreadId) -> Timeline {
    let (mut timeline, time) = (Timeline::default(), |milliseconds: u64| Nanos(milliseconds * MILLISECOND));
    let stall =
        |count, total| StallTotal { count, total: time(total), longest: time(total / count.max(1)) }.values();
    let cause =
        [MarkerValue::Text(MARKUP.into()), MarkerValue::Number(2 << 30), MarkerValue::Number(1 << 30)];
    let fields = vec![MarkerField { name: "reply".into(), unit: Some(Unit::Bytes) }];
    let request = MarkerSchema { name: "request".into(), description: MARKUP.into(), fields };
    for (schema, name, thread, start, duration, values) in [
        (Stall::Gc.schema(), "Full", None, 10_000, 500, [stall(1, 500), cause].concat()),
        (Stall::Throttled.schema(), "", None, 10_500, 1500, stall(15, 750).into()),
        (Stall::Allocation.schema(), "", None, 0, 0, stall(0, 0).into()),
        (request, "GET /cart", Some(web), 1000, 2000, vec![MarkerValue::Number(4096)]),
    ] {
        let (schema, start, duration) = (timeline.schemas.intern(schema), time(start), time(duration));
        timeline.markers.push(Marker {
            schema,
            name: name.into(),
            thread,
            start,
            duration,
            values,
            ..Marker::default()
        });
    }
    for second in 0..=20 {
        for (counter, value) in [
            (JvmCounter::ProcessCpu.counter(1), time(second * 250).0),
            (JvmCounter::CpuLimit.counter(1), time(500).0),
            (JvmCounter::HeapUsed.counter(1), 1 << 30),
            (Counter { name: "sessions".into(), process: 1, ..Counter::default() }, second * 10),
        ] {
            let counter = timeline.counters.intern(counter);
            timeline.readings.push(CounterReading { counter, time: time(second * 1000), value });
        }
    }
    timeline
}

/// The same in four parts, each with its share of the samples, markers and readings.
pub fn in_parts(whole: &Profile) -> Vec<Profile> {
    fn share<T: Clone>(all: &[T], part: usize) -> Vec<T> {
        all.chunks(all.len().div_ceil(4).max(1)).nth(part).unwrap_or_default().to_vec()
    }
    let part = |part| {
        let (markers, readings) =
            (share(&whole.timeline.markers, part), share(&whole.timeline.readings, part));
        let timeline = Timeline { markers, readings, ..whole.timeline.clone() };
        Profile { samples: share(&whole.samples, part), timeline, ..whole.clone() }
    };
    (0..4).map(part).collect()
}
