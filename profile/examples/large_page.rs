//! Writes the page of a synthetic profile of 600,000 deep stacks, and says what that cost.
//!
//! `cargo run --release -p jprof-profile --example large_page > large.html`

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use jprof_profile::formats::flamegraph;
use jprof_profile::model::{
    Event, EventKind, Frame, FrameId, FrameKind, Function, Nanos, Profile, Sample, StackId, Thread, ThreadId,
    Unit,
};
use jprof_profile::options::View;
use jprof_profile::transform::Selected;
use rustix::time::{ClockId, clock_gettime};

const SAMPLES: u64 = 600_000;
const METHODS: u64 = 12_000;
const LINES: u64 = 4;
const THREADS: u64 = 8;
const INTERVAL: u64 = 100_000;

/// Knuth's linear congruential generator, so that every run measures the same profile.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

fn synthetic() -> Profile {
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

/// One of the kernel's figures on this process's memory, in MiB.
fn memory(field: &str) -> io::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    Ok(kibibytes.and_then(|text| text.parse::<u64>().ok()).unwrap_or_default() / 1024)
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

fn main() -> io::Result<()> {
    let profile = synthetic();
    // This resets the kernel's high-water mark, so that it shows the writer and not the making of the profile.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let (resident, start) = (memory("VmRSS:")?, cpu_time());
    let mut out = BufWriter::new(io::stdout().lock());
    flamegraph::write(&Selected::whole(&profile), &View::default(), &mut out)?;
    out.flush()?;
    let (nodes, time, more) = (profile.stacks.id_limit(), cpu_time() - start, memory("VmHWM:")? - resident);
    eprintln!(
        "{SAMPLES} samples and {nodes} nodes written in {time:.2?} of CPU time, with {more} MiB above the profile's {resident}"
    );
    Ok(())
}
