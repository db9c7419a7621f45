//! Ten minutes of `wall` and `holder` on 2,000 threads, with pauses and counters.
//!
//! Every thread is active and no sample repeats the last, so this is as much as the agent records: 10,000 samples a second.

use jprof_profile::model::blame::{HOLDER, HOLDER_THREAD, WAITER};
use jprof_profile::model::{
    CounterReading, Event, EventId, EventKind, Frame, FrameKind, Function, JvmCounter, LabelSet, Marker,
    MarkerValue, Nanos, Origin, Profile, Sample, StackId, Stall, StallTotal, Thread, ThreadId, ThreadState,
};

use super::Random;

const MILLISECOND: u64 = 1_000_000;
const TICK: u64 = 50 * MILLISECOND;
const TICKS: u64 = 12_000;
/// The agent writes a long recording in parts.
const TICKS_PER_PART: u64 = 1500;
const VISITS_PER_TICK: usize = 500;
const POOLS: [(&str, u32); 4] = [
    ("report-job-", 4),
    ("http-nio-8080-exec-", 1600),
    ("kafka-consumer-", 196),
    ("ForkJoinPool-1-worker-", 200),
];
const ROUTES: u64 = 200;
const WAITS: [(ThreadState, &str); 6] = [
    (ThreadState::Running, "org/json/Writer.write"),
    (ThreadState::Runnable, "org/json/Writer.write"),
    (ThreadState::Io, "java/net/Socket.read"),
    (ThreadState::Wait, "java/util/concurrent/FutureTask.get"),
    (ThreadState::Sleep, "java/lang/Thread.sleep"),
    (ThreadState::Lock, "java/util/concurrent/locks/ReentrantLock.lock"),
];

pub fn stack(profile: &mut Profile, methods: &[&str]) -> StackId {
    ["java/lang/Thread.run", "org/web/Server.serve"].iter().chain(methods).fold(
        StackId::EMPTY,
        |caller, method| {
            let (class, name) = method.rsplit_once('.').unwrap_or_default();
            let function =
                profile.functions.intern(Function { class: class.into(), ..Function::named(name) });
            let frame = profile.frames.intern(Frame { function, kind: FrameKind::C2, line: 1, bci: 0 });
            profile.stacks.push(caller, frame)
        },
    )
}

fn add_stall(profile: &mut Profile, stall: Stall, name: &str, start: u64, duration: u64, total: StallTotal) {
    let schema = profile.timeline.schemas.intern(stall.schema());
    let details =
        [MarkerValue::Text("G1 Evacuation Pause".into()), MarkerValue::Number(0), MarkerValue::Number(0)];
    let values = total.values().into_iter().chain(details.into_iter().take(stall.details().len())).collect();
    let (name, start, duration) = (name.into(), Nanos(start), Nanos(duration));
    profile.timeline.markers.push(Marker { schema, name, start, duration, values, ..Marker::default() });
}

/// A job holds a lock for two seconds in every 37, and the collector stops the JVM about twice a second.
pub fn parts() -> Vec<Profile> {
    let names =
        POOLS.into_iter().flat_map(|(pool, size)| (1..=size).map(move |number| format!("{pool}{number}")));
    let mut tables = Profile {
        origin: Origin { command: "shop.Main".into(), duration: Nanos(TICKS * TICK), ..Origin::default() },
        events: [EventKind::Wall, EventKind::Holder].map(Event::of_kind).into(),
        threads: names.zip(100..).map(|(name, os_id)| Thread { name, os_id, ..Thread::default() }).collect(),
        ..Profile::default()
    };
    let route = |route| {
        WAITS.map(|(_, leaf)| {
            stack(&mut tables, &["shop/Routes.handle", &format!("shop/Route{route}.get"), leaf])
        })
    };
    let routes: Vec<_> = (0..ROUTES).map(route).collect();
    let idle = stack(&mut tables, &["java/util/concurrent/LinkedBlockingQueue.take"]);
    let holding = stack(&mut tables, &["shop/Reports.rebuild", "java/net/Socket.read"]);
    let job = tables.threads[0].label();
    let blames =
        tables.label_sets.intern(LabelSet::new([(HOLDER, "shop.Reports.rebuild"), (HOLDER_THREAD, &job)]));
    let blamed = tables.label_sets.intern(LabelSet::new([(WAITER, "shop.Routes.handle")]));
    let (mut parts, mut random, mut order) =
        (Vec::new(), Random(1), Vec::from_iter(0..tables.threads.len() as u32));
    let (mut heap, mut cpu) = (0, 0);
    for first in (0..TICKS).step_by(TICKS_PER_PART as usize) {
        let mut part = tables.clone();
        for tick in first..first + TICKS_PER_PART {
            let (now, is_held) = (tick * TICK + random.below(MILLISECOND), tick % 740 >= 700);
            (heap, cpu) = (heap + random.below(64 << 20), cpu + if is_held { TICK } else { 3 * TICK });
            let is_paused = heap > 320 << 20;
            if is_paused {
                let pause = (2 + random.below(if tick % 1000 < 50 { 46 } else { 8 })) * MILLISECOND;
                for (stall, name) in [(Stall::Gc, "G1 Young"), (Stall::Safepoint, "")] {
                    add_stall(&mut part, stall, name, now, pause, StallTotal::single(Nanos(pause)));
                }
                heap = 0;
            }
            if tick % 5 == 0 {
                let queued =
                    StallTotal { count: 50, total: Nanos(random.below(8 * TICK)), longest: Nanos(0) };
                add_stall(&mut part, Stall::RunQueue, "", now, 5 * TICK, queued);
                let readings = [
                    (JvmCounter::ProcessCpu, cpu),
                    (JvmCounter::CpuLimit, 4000 * MILLISECOND),
                    (JvmCounter::HeapUsed, heap + (tick << 15)),
                    (JvmCounter::HeapCommitted, 1 << 30),
                ];
                for (counter, value) in readings {
                    let counter = part.timeline.counters.intern(counter.counter(1));
                    part.timeline.readings.push(CounterReading { counter, time: Nanos(now), value });
                }
            }
            let weight = TICK * (order.len() / VISITS_PER_TICK) as u64;
            let seen = Sample { time: Nanos(now), weight, count: 1, ..Sample::default() };
            let holder = Sample { stack: holding, state: ThreadState::Io, ..seen };
            part.samples.extend(is_held.then_some(Sample {
                event: EventId(1),
                weight: 800 * TICK,
                count: 2,
                labels: blamed,
                ..holder
            }));
            for visit in 0..VISITS_PER_TICK {
                let drawn = visit + random.below((order.len() - visit) as u64) as usize;
                order.swap(visit, drawn);
                let (thread, stacks) = (ThreadId(order[visit]), routes[random.below(ROUTES) as usize]);
                let doing = |wait: usize| Sample { stack: stacks[wait], state: WAITS[wait].0, ..seen };
                let sample = match random.below(10) as usize {
                    _ if is_held && thread.0 == 0 => holder,
                    0..8 if is_held && thread.0 % 3 != 0 => Sample { labels: blames, ..doing(5) },
                    0 if is_paused && tick % 1000 < 50 => Sample { state: ThreadState::Gc, ..doing(0) },
                    wait @ 0..5 => doing(wait),
                    5..8 => doing(2),
                    _ => Sample { stack: idle, state: ThreadState::Idle, ..seen },
                };
                part.samples.push(Sample { thread, time: Nanos(now + visit as u64 * 2000), ..sample });
            }
        }
        parts.push(part);
    }
    parts
}
