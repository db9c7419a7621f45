//! A random profile with every event, and with all that the rules of the tables tell apart.

use jprof_profile::model::blame::{HOLDER, HOLDER_THREAD, UNKNOWN_HOLDER, WAITED_FOR, WAITER};
use jprof_profile::model::{
    Event, EventId, EventKind, FrameKind, LabelSet, Nanos, Origin, Profile, Sample, Thread, ThreadId,
    ThreadState,
};

use super::frame;

const SAMPLES: u64 = 3000;
const DURATION: u64 = 10_000_000_000;

/// What a stack may have after its first frames, in any order and any number of times.
const JAVA: [&str; 15] = [
    "shop/Cart.add:10",
    "shop/Cart.add:11",
    "shop/Cart.total:20",
    "shop/Orders.place:30",
    "shop/Orders.find",
    "shop/Orders.run",
    "shop/Orders$$SpringCGLIB$$0.place",
    "shop/Cart$$Lambda/0x1.run",
    "org/web/Chain.doFilter:40",
    "org/web/Server.serve:41",
    "org/data/Sql.query:50",
    "org/data/Sql.parse:51",
    "java/util/HashMap.get:60",
    "java/util/concurrent/locks/ReentrantLock.lock:61",
    "jdk/internal/reflect/DirectMethodHandleAccessor.invoke",
];
const NATIVE: [&str; 6] = [
    "start",
    "thread_native_entry",
    "CompileBroker::run",
    "WorkerThread::run",
    "VM_Operation::evaluate",
    "copy",
];
/// What labels name. The last is on no stack.
const BLAMED: [&str; 4] = ["shop.Cart.add", "shop.Orders.place", "org.data.Sql.query", "shop.Stock.count"];
const CLASSES: [&str; 3] = ["byte[]", "shop/Item", "java/lang/Object"];
/// Names and ids. Thread 4 is renamed, and the last two have no id.
const THREADS: [(&str, u32); 12] = [
    ("pool-1-thread-1", 1),
    ("pool-1-thread-2", 2),
    ("pool-2-thread-1", 3),
    ("load", 4),
    ("save", 4),
    ("check", 4),
    ("send", 4),
    ("C2 CompilerThread0", 5),
    ("GC Thread#0", 6),
    ("", 7),
    ("reader", 0),
    ("writer", 0),
];

/// Knuth's linear congruential generator.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 24) % limit
    }

    fn among<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}

pub fn profile() -> Profile {
    use EventKind::{Alloc, Cpu, Holder, Live, Lock, NativeLock, Ttsp, Wall};
    let event = |kind: EventKind| {
        let spec = kind.spec();
        Event { name: spec.name.into(), kind, unit: spec.unit, interval: spec.interval, ..Event::default() }
    };
    let mut profile = Profile {
        origin: Origin { command: "shop.Main".into(), duration: Nanos(DURATION), ..Origin::default() },
        events: [Cpu, Wall, Alloc, Live, Lock, Holder, NativeLock, Ttsp].map(event).into(),
        threads: THREADS.map(|(name, os_id)| Thread { name: name.into(), os_id, ..Thread::default() }).into(),
        ..Profile::default()
    };
    let mut random = Random(15);
    for number in 0..SAMPLES {
        let id = random.among(&[0, 0, 1, 1, 1, 2, 3, 4, 5, 6, 7]);
        let (kind, interval) = (profile.events[id].kind, profile.events[id].interval);
        let java = random.among(&[0, 1, 2, 3, 5, 7]);
        let mut frames: Vec<_> = (0..java).map(|_| frame(&mut profile, random.among(&JAVA))).collect();
        let mut leaves = Vec::new();
        leaves.extend((java > 0 && random.below(8) == 0).then_some(("[inlined code]", FrameKind::Pseudo)));
        leaves.extend((0..random.among(&[0, 0, 1, 2])).map(|_| (random.among(&NATIVE), FrameKind::Native)));
        leaves.extend((random.below(6) == 0).then_some(("schedule", FrameKind::Kernel)));
        leaves.extend((kind == Wall && random.below(8) == 0).then_some(("[pinned]", FrameKind::Pseudo)));
        leaves
            .extend(matches!(kind, Alloc | Live | Lock).then(|| (random.among(&CLASSES), FrameKind::Class)));
        leaves.extend((kind == NativeLock).then_some(("pthread_mutex_lock", FrameKind::Native)));
        let is_in_jvm = kind == NativeLock && leaves.iter().any(|leaf| leaf.0 == "copy");
        frames.extend(leaves.into_iter().map(|(name, kind)| profile.named_frame(name, kind)));
        if kind == Holder && random.below(10) == 0 {
            frames.insert(0, profile.named_frame(UNKNOWN_HOLDER, FrameKind::Pseudo));
        }
        let thread = profile.threads[random.below(THREADS.len() as u64) as usize].label();
        let mut labels = match kind {
            Wall | Lock => vec![(HOLDER, random.among(&BLAMED)), (HOLDER_THREAD, &thread)],
            Holder => vec![
                (HOLDER, random.among(&BLAMED)),
                (WAITER, random.among(&BLAMED)),
                (WAITED_FOR, "shop.Item"),
            ],
            _ => Vec::new(),
        };
        labels.retain(|_| random.below(3) > 0);
        labels.extend(is_in_jvm.then_some(LabelSet::JVM_MUTEX));
        let count = 1 + random.below(3);
        profile.samples.push(Sample {
            event: EventId(id as u16),
            thread: ThreadId(random.below(THREADS.len() as u64) as u32),
            stack: profile.stacks.intern(frames),
            time: Nanos(number * (DURATION / SAMPLES / 1_000_000) * 1_000_000),
            weight: count * interval + random.below(4 * interval),
            count,
            state: match kind {
                Wall | Holder => random.among(&ThreadState::ALL),
                Lock | NativeLock => ThreadState::Lock,
                _ => ThreadState::Running,
            },
            labels: profile.label_sets.intern(LabelSet::new(labels)),
            ..Sample::default()
        });
    }
    profile
}
