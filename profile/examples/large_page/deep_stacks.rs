//! A CPU profile of 600,000 deep stacks.

use jprof_profile::model::{
    Event, EventKind, Frame, FrameId, FrameKind, Function, Nanos, Profile, Sample, StackId, Thread, ThreadId,
    Unit,
};

use super::Random;

const SAMPLES: u64 = 600_000;
const METHODS: u64 = 12_000;
const LINES: u64 = 4;
const THREADS: u64 = 8;
const INTERVAL: u64 = 100_000;

pub fn profile() -> Profile {
    let mut profile = Profile::default();
    let (kind, unit) = (EventKind::Cpu, Unit::Nanoseconds);
    profile.events.push(Event { name: "cpu".into(), kind, unit, interval: INTERVAL, ..Event::default() });
    profile.threads =
        (0..THREADS).map(|n| Thread { name: format!("worker-{n}"), ..Thread::default() }).collect();
    for method in 0..METHODS {
        let class = format!("org/example/compiler/phase{}/Visitor{}", method % 17, method / 10);
        let function =
            profile.functions.intern(Function { class, ..Function::named(&format!("visit{method}")) });
        for line in 1..=LINES as u32 {
            let kind = if method % 3 == 0 { FrameKind::Inlined } else { FrameKind::C2 };
            profile.frames.intern(Frame { function, kind, line, bci: 0 });
        }
    }
    let mut random = Random(1);
    for index in 0..SAMPLES {
        // Each frame mostly calls one callee, so stacks share long prefixes and part ways here and there.
        let (mut stack, mut frame) = (StackId::EMPTY, 0);
        for _ in 0..40 + random.below(50) {
            let callee = if random.below(1000) < 28 { 1 + random.below(2) } else { 0 };
            frame = (frame * 31 + 7 + callee * 4099) % (METHODS * LINES);
            stack = profile.stacks.push(stack, FrameId(frame as u32));
        }
        let (thread, time) =
            (ThreadId(random.below(THREADS) as u32), index * INTERVAL + random.below(INTERVAL));
        let weight = INTERVAL / 2 + random.below(INTERVAL);
        profile.samples.push(Sample {
            thread,
            stack,
            time: Nanos(time),
            weight,
            count: 1,
            ..Sample::default()
        });
    }
    profile
}
