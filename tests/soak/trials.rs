//! Deals out the combinations of the soak, and counts their samples.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::Failures;
use crate::harness::Jdk;
use crate::harness::trial::{Neighbour, SCENARIOS, Trial};

const TRIAL_TIME: Duration = Duration::from_secs(8);
const WALKERS: [&str; 2] = ["vm", "agct"];
/// One trial in this many has a neighbour. It is odd, so that they meet every event.
const NEIGHBOUR_EVERY: usize = 3;

/// The agent's options for each event at 10 kHz or its like, with the oldest JDK that has it.
const EVENTS: [(&str, u32); 17] = [
    ("event=cpu,interval=100us", 8),
    ("event=ctimer,interval=100us", 8),
    ("event=itimer,interval=100us", 8),
    ("event=wall,interval=100us", 8),
    ("event=alloc,interval=16k", 8),
    ("event=alloc,interval=16k,live", 11),
    ("event=lock,interval=1us", 8),
    ("event=safepoint,interval=100us", 8),
    ("event=holder,interval=100us", 8),
    ("event=ttsp,interval=100us", 8),
    ("event=page-faults,interval=1", 8),
    ("event=context-switches,interval=1", 8),
    ("event=cpu,event=holder,interval=100us,wall=100us,alloc=16k,lock=1us,ttsp=100us", 8),
    ("trace=Stress*.*:1ms,interval=100us", 8),
    ("trace=Stress*.*,trace=java.util.concurrent.*,event=cpu,interval=100us", 8),
    ("event=Stress*.*,interval=100", 8),
    ("requests,interval=100us", 8),
];

/// The same for the events that hook native calls, walk the heap or steer its allocation.
const MEMORY_EVENTS: [(&str, u32); 7] = [
    ("event=nativemem,interval=1", 8),
    ("event=cpu,wall=1ms,leak", 8),
    ("event=nativelock,interval=1us", 8),
    ("event=cpu,interval=100us,nativemem=1k,nativelock=1us,alloc=16k", 8),
    ("event=alloc,interval=16k,live,roots", 11),
    ("event=alloc,live", 11),
    ("event=alloc", 8),
];

/// Runs trials of every event. The processor's samples land on arbitrary instructions, so every other trial takes those.
pub fn of_all_events(jdks: &[&Jdk], budget: Duration, failures: &Failures) {
    let events = combinations(jdks, &[&EVENTS[..], &MEMORY_EVENTS].concat());
    run(&[combinations(jdks, &EVENTS[..1]), events], budget, failures);
}

/// Runs trials of [`MEMORY_EVENTS`] alone.
pub fn of_memory_events(jdks: &[&Jdk], budget: Duration, failures: &Failures) {
    run(&[combinations(jdks, &MEMORY_EVENTS)], budget, failures);
}

/// Runs a trial on each processor, from each deck in turn, until the budget is spent, and prints the totals.
fn run(decks: &[Vec<Trial>], budget: Duration, failures: &Failures) {
    let (dealt, totals) = (AtomicUsize::new(0), Mutex::new(BTreeMap::<String, u64>::new()));
    let deadline = Instant::now() + budget;
    let work = || {
        while Instant::now() < deadline {
            let position = dealt.fetch_add(1, Ordering::Relaxed);
            let deck = &decks[position % decks.len()];
            let trial = &deck[position / decks.len() % deck.len()];
            let is_unprivileged = trial.options.contains("event=cpu,") && position / 2 % 2 == 1;
            let trial = Trial { neighbour: neighbour(position, trial), is_unprivileged, ..trial.clone() };
            let Some(samples) = failures.attempt(&trial.to_string(), || trial.run()) else { continue };
            println!("ok {trial}: {} samples", samples.values().sum::<u64>());
            let mut totals = totals.lock().unwrap();
            samples.into_iter().for_each(|(event, samples)| *totals.entry(event).or_default() += samples);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(work))
    });
    let (count, totals) = (dealt.into_inner(), totals.into_inner().unwrap());
    println!("{count} trials, drawn from {} combinations", decks[decks.len() - 1].len());
    totals.iter().for_each(|(event, samples)| println!("{samples:12} {event}"));
    println!("{:12} samples in all", totals.values().sum::<u64>());
}

/// Every combination that the JDKs support, in a fixed shuffle, so that any prefix is a fair draw.
fn combinations<'a>(jdks: &[&'a Jdk], events: &[(&str, u32)]) -> Vec<Trial<'a>> {
    let mut trials = Vec::new();
    for &jdk in jdks {
        let scenarios = SCENARIOS.into_iter().filter(|&scenario| scenario != "virtual" || jdk.version >= 21);
        let events = events.iter().filter(|&&(_, since)| jdk.version >= since);
        let options = events.flat_map(|(event, _)| WALKERS.map(|walker| format!("{event},walker={walker}")));
        for collector in jdk.collectors().into_iter().map(Some) {
            // JDK 11's ZGC unloads no classes.
            let can_unload = (jdk.version, collector) != (11, Some("-XX:+UseZGC"));
            for scenario in scenarios.clone().filter(|&scenario| scenario != "unload" || can_unload) {
                trials.extend(options.clone().map(|options| Trial {
                    jdk,
                    scenario,
                    collector,
                    options,
                    neighbour: None,
                    is_unprivileged: false,
                    duration: TRIAL_TIME,
                }));
            }
        }
    }
    trials.sort_by_cached_key(|trial| BuildHasherDefault::<DefaultHasher>::new().hash_one(trial.to_string()));
    trials
}

fn neighbour(position: usize, trial: &Trial) -> Option<Neighbour> {
    let neighbour = Neighbour::ALL[position / NEIGHBOUR_EVERY % Neighbour::ALL.len()];
    // A JVM has one recording at a time, and that of `exit` begins at start-up like the other agent's.
    let clashes = neighbour == Neighbour::OtherAgent && trial.scenario == "exit";
    (position.is_multiple_of(NEIGHBOUR_EVERY) && !clashes).then_some(neighbour)
}
