//! The deadlocks in the text of `jdk.ThreadDump`. A wait that never ends has no event of its own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Chunk;
use crate::formats::input::Problem;
use crate::formats::jfr::names::usual_source_file;
use crate::formats::jfr::read::waits::holder_event;
use crate::model::blame::{DEADLOCK, DEADLOCK_FRAME, HOLDER_THREAD};
use crate::model::{FrameKind, Function, JvmCounter, LabelSet, Nanos, Sample, Thread, ThreadState};

/// The type that [`ThreadDumps::add`] takes.
pub const TYPE: &str = "jdk.ThreadDump";
/// The line that begins each of HotSpot's findings, after the last thread.
const FINDING: &str = "\nFound one Java-level deadlock:";
/// The weight of a deadlocked thread where only one dump shows it, and so nothing says for how long it has waited.
const AN_INSTANT: u64 = 1_000_000;
const MAX_THREADS: usize = 256;
const MAX_FRAMES: usize = 1024;

/// The last dump.
#[derive(Default)]
pub struct ThreadDumps {
    time: Nanos,
    deadlocked: FxHashSet<Thread>,
}

impl ThreadDumps {
    /// Adds a sample of `holder` for each thread in a cycle.
    pub fn add(&mut self, time: Nanos, text: &str, chunk: &mut Chunk) -> Result<(), Problem> {
        let (before, cycles) = (std::mem::take(self), cycles(text));
        self.time = time;
        let builder = &mut *chunk.builder;
        for cycle in &cycles {
            let least = cycle.iter().map(|(thread, _)| thread.java_id).min().unwrap_or(0).to_string();
            for (position, (thread, lines)) in cycle.iter().enumerate() {
                let mut frames = vec![builder.profile.named_frame(DEADLOCK_FRAME, FrameKind::Pseudo)];
                for (method, line) in lines.lines().filter_map(frame_in).take(MAX_FRAMES) {
                    frames.push(builder.frame(method, FrameKind::Java, line)?);
                }
                let awaited = cycle[(position + 1) % cycle.len()].0.label();
                let since = if before.deadlocked.contains(thread) { before.time } else { time };
                let sample = Sample {
                    time,
                    event: builder.event(&holder_event())?,
                    thread: builder.thread(thread.clone())?,
                    stack: builder.stack(frames.into_iter().rev())?,
                    weight: time.0.saturating_sub(since.0).max(AN_INSTANT),
                    count: 1,
                    state: ThreadState::Lock,
                    labels: builder
                        .label_set(LabelSet::new([(DEADLOCK, &*least), (HOLDER_THREAD, &*awaited)]))?,
                    ..Sample::default()
                };
                builder.sample(sample)?;
                self.deadlocked.insert(thread.clone());
            }
        }
        let threads = cycles.iter().map(|cycle| cycle.len() as u64).sum();
        chunk.add_reading(JvmCounter::DeadlockedThreads, time, Some(threads))
    }
}

/// Each cycle's threads with the lines of their stacks. Each thread waits for the next.
fn cycles(dump: &str) -> Vec<Vec<(Thread, &str)>> {
    let Some((threads, findings)) = dump.split_once(FINDING) else { return Vec::new() };
    // A finding has only names, which the threads of a pool may share.
    let mut waiting = FxHashMap::<(&str, &str), Vec<(Thread, &str)>>::default();
    for entry in threads.split("\n\"").skip(1) {
        let (header, lines) = entry.split_once('\n').unwrap_or((entry, ""));
        let marks = ["- waiting to lock", "- waiting to re-lock", "- parking to wait for"];
        let wait = lines.lines().find(|line| marks.iter().any(|mark| line.trim_start().starts_with(mark)));
        if let (Some((name, ids)), Some(address)) = (header.rsplit_once("\" "), wait.and_then(last_address)) {
            waiting.entry((name, address)).or_default().push((thread_of(name, ids), lines));
        }
    }
    let (mut cycles, mut room) = (Vec::new(), MAX_THREADS);
    for finding in findings.split(FINDING) {
        let links = finding.split("\nJava stack information").next().unwrap_or_default();
        let chain: Vec<[&str; 3]> = links.split("\n\"").skip(1).filter_map(link_in).collect();
        // HotSpot begins with any thread that leads into the cycle.
        let first = chain.last().and_then(|[.., holder]| chain.iter().position(|[name, ..]| name == holder));
        let cycle = &chain[first.unwrap_or(chain.len())..];
        if let Some(rest) = room.checked_sub(cycle.len()).filter(|_| !cycle.is_empty()) {
            let threads = cycle.iter().map(|&[name, address, _]| waiting.get_mut(&(name, address))?.pop());
            cycles.extend(threads.collect::<Option<Vec<_>>>());
            room = rest;
        }
    }
    cycles
}

/// A thread's name, the address of the object that it waits for, and the holder's name.
fn link_in(text: &str) -> Option<[&str; 3]> {
    let (name, rest) = text.split_once("\":\n")?;
    let (wait, holder) = rest.split_once("which is held by \"")?;
    Some([name, last_address(wait)?, holder.lines().next()?.strip_suffix('"')?])
}

/// The digits of the last address before the class. A monitor's own address comes before its object's.
fn last_address(text: &str) -> Option<&str> {
    let before_class = text.split(", a ").next()?.split("(a ").next()?;
    before_class.rsplit_once("0x")?.1.split(|digit: char| !digit.is_ascii_hexdigit()).next()
}

/// `ids` is as `#28 [9176] daemon prio=5 nid=9176`. Before JDK 19 `nid` is hexadecimal.
fn thread_of(name: &str, ids: &str) -> Thread {
    let after = |start: &str| ids.split(' ').find_map(|word| word.strip_prefix(start)).unwrap_or_default();
    let nid = after("nid=");
    let os_id = nid.strip_prefix("0x").map_or_else(|| nid.parse(), |digits| u32::from_str_radix(digits, 16));
    let java_id = after("#").parse().unwrap_or(0);
    Thread { name: name.to_owned(), os_id: os_id.unwrap_or(0), java_id, is_virtual: false }
}

/// The method and the line of `at a.B.c(java.base@25/B.java:12)`.
fn frame_in(line: &str) -> Option<(Function, u32)> {
    let (method, place) = line.trim_start().strip_prefix("at ")?.split_once('(')?;
    let (class, name) = method.rsplit_once('.')?;
    let class = class.replace('.', "/");
    let line = place.trim_end_matches(')').rsplit_once(':').and_then(|(_, line)| line.parse().ok());
    Some((Function { file: usual_source_file(&class), class, ..Function::named(name) }, line.unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMP: &str = r#"Full thread dump

"late" #9 prio=5 nid=0x1f waiting for monitor entry
	at a.B.late(B.java:3)
	- waiting to lock <0x0a> (a a.B)

"w" #10 prio=5 nid=0x20 waiting for monitor entry
	at a.B.credit(B.java:5)
	- waiting to lock <0x0b> (a a.B$$Lambda/0x77)

"w" #11 [33] prio=5 nid=33 waiting on condition
	at jdk.internal.misc.Unsafe.park(java.base@25.0.3/Native Method)
	- parking to wait for  <0x0a> (a a.Sync)
	at a.B.debit(app@1/B.java:7)

Found one Java-level deadlock:
=============================
"late":
  waiting to lock monitor 0x01 (object 0x0a, a a.B),
  which is held by "w"
"w":
  waiting to lock monitor 0x02 (object 0x0b, a a.B$$Lambda/0x77),
  which is held by "w"

"w":
  waiting for ownable synchronizer 0x0a, (a a.Sync),
  which is held by "w"

Java stack information for the threads listed above:
"#;

    #[test]
    fn a_cycle_has_threads_of_one_name_and_none_that_only_waits_for_it() {
        let found = cycles(DUMP);
        let [cycle] = &found[..] else { panic!("{found:?}") };
        let spelt = |(thread, lines): &(Thread, &str)| {
            let (method, line) = lines.lines().filter_map(frame_in).next_back().unwrap();
            format!("{} {} {}.{}:{line}", thread.label(), thread.java_id, method.class, method.name)
        };
        let threads: Vec<String> = cycle.iter().map(spelt).collect();
        assert_eq!(threads, ["[w tid=32] 10 a/B.credit:5", "[w tid=33] 11 a/B.debit:7"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::formats::tests::seeded())]

        #[test]
        fn a_damaged_dump_gives_no_empty_cycle(start in 0..DUMP.len(), cut in 0..200usize, new in "[\"\n:(0xé ]{0,6}") {
            let text = [&DUMP[..start], new.as_str(), &DUMP[DUMP.len().min(start + cut)..]].concat();
            proptest::prop_assert!(cycles(&text).iter().all(|cycle| (1..=3).contains(&cycle.len())));
            proptest::prop_assert!(text.lines().filter_map(frame_in).count() <= 4);
        }
    }
}
