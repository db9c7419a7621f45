//! The totals and the sentences, on timelines whose answer is known.

use proptest::prelude::*;

use super::*;
use crate::analysis::Trust;
use crate::fixture::{SECOND, add_readings, add_stall, profile_of, split};
use crate::model::{EventId, Marker, MarkerValue, Thread, ThreadId, code_cache_full};
use crate::options::Moment;
use crate::transform::{fold_timeline, merge, select};

const MS: u64 = SECOND / 1000;

/// Ten seconds in which a process used this many milliseconds of each.
fn recording(cpu: u64) -> Profile {
    let mut profile = profile_of(&[("A.a", cpu as u32)]);
    (profile.origin.start, profile.origin.duration) = (Nanos(1000 * SECOND), Nanos(10 * SECOND));
    profile.events[0].coverage.used_cpu = Some(Nanos(10 * cpu * MS));
    add_readings(&mut profile, JvmCounter::ProcessCpu, |second| second * cpu * MS);
    profile
}

fn total(count: u64, total_ms: u64, longest_ms: u64) -> StallTotal {
    StallTotal { count, total: Nanos(total_ms * MS), longest: Nanos(longest_ms * MS) }
}

fn pause(profile: &mut Profile, stall: Stall, start_ms: u64, ms: u64) -> &mut Marker {
    add_stall(profile, stall, start_ms * MS..(start_ms + ms) * MS, total(1, ms, ms))
}

fn collection(profile: &mut Profile, start_ms: u64, ms: u64, cause: &str, left: u64) {
    let details = [MarkerValue::Text(cause.into()), MarkerValue::Number(0), MarkerValue::Number(left)];
    pause(profile, Stall::Gc, start_ms, ms).values.extend(details);
    pause(profile, Stall::Safepoint, start_ms, ms);
}

fn throttled() -> Profile {
    let mut profile = recording(99);
    add_readings(&mut profile, JvmCounter::CpuLimit, |_| 100 * MS);
    add_readings(&mut profile, JvmCounter::CpuPeriods, |second| 500 + 10 * second);
    for second in 0..10 {
        add_stall(&mut profile, Stall::Throttled, second * SECOND..(second + 1) * SECOND, total(8, 700, 90));
        add_stall(&mut profile, Stall::RunQueue, second * SECOND..(second + 1) * SECOND, total(50, 1400, 90));
    }
    profile
}

fn whole(profile: &Profile) -> Stalls {
    Stalls::of_window(&Selected::whole(profile)).unwrap()
}

fn between(from_ms: u64, to_ms: u64) -> Selection {
    let [from, to] = [from_ms, to_ms].map(|ms| Some(Moment::AfterStart(Nanos(ms * MS))));
    Selection { from, to, ..Selection::default() }
}

fn selected(profile: &Profile, selection: &Selection) -> Stalls {
    Stalls::of_window(&Selected::new(profile, selection).unwrap()).unwrap()
}

fn is_called_idle(profile: &Profile) -> bool {
    let trust = Trust::of(profile, EventId(0));
    assert_eq!(trust, Trust::of_window(&Selected::whole(profile), EventId(0)));
    trust.warnings.iter().any(|warning| warning.contains("mostly idle"))
}

#[test]
fn what_was_not_recorded_is_null_and_what_did_not_happen_is_zero() {
    let mut profile = recording(500);
    assert_eq!(Stalls::of(&profile, &Selection::default()), None);
    add_stall(&mut profile, Stall::Gc, 0..0, StallTotal::default());
    for stalls in [whole(&profile), selected(&profile, &between(4000, 5000))] {
        let json = serde_json::to_value(&stalls).unwrap();
        assert_eq!(json["gc"], serde_json::json!({"count": 0, "total_ns": 0, "longest_ns": 0}));
        for field in ["safepoints", "time_to_safepoint", "throttled", "run_queue", "cpu_limit"] {
            assert!(json.get(field).unwrap().is_null(), "{field}");
        }
        assert_eq!((stalls.facts(), stalls.warnings), (vec!["no GC pauses".to_owned()], vec![]));
    }
}

#[test]
fn a_healthy_jvm_gets_a_short_line_and_no_warning() {
    let mut profile = recording(50);
    collection(&mut profile, 1000, 3, "Allocation Failure", 5 << 20);
    collection(&mut profile, 6000, 7, "Allocation Failure", 6 << 20);
    pause(&mut profile, Stall::Safepoint, 7000, 1);
    pause(&mut profile, Stall::TimeToSafepoint, 7000, 1);
    add_stall(&mut profile, Stall::RunQueue, 0..10 * SECOND, total(900, 80, 1));
    add_readings(&mut profile, JvmCounter::HeapUsed, |second| (second % 5 * 10) << 20);
    add_readings(&mut profile, JvmCounter::HeapCommitted, |_| 64 << 20);
    let stalls = whole(&profile);
    assert_eq!(
        stalls.facts().join(" · "),
        "2 GC pauses took 10 ms (0.1%, longest 7 ms), for Allocation Failure · heap up to 40 MiB of 64 MiB"
    );
    assert!(stalls.warnings.is_empty() && is_called_idle(&profile));
}

#[test]
fn a_throttled_process_is_called_that_and_not_idle() {
    let (profile, stalls) = (throttled(), whole(&throttled()));
    assert_eq!(stalls.facts()[0], "CPU limit 0.1 cores, throttled in 80 of 100 periods for 7 s");
    let [warning] = &stalls.warnings[..] else { panic!("{stalls:?}") };
    assert!(warning.contains("was throttled by its cgroup's CPU limit of 0.1 cores; raise"));
    assert!(!is_called_idle(&profile));
    let mut file = Vec::new();
    crate::formats::jfr::write(&Selected::whole(&profile), &mut file).unwrap();
    assert!(!String::from_utf8_lossy(&file).contains("mostly idle"));
    let after = Selected::new(&profile, &between(10_000, 11_000)).unwrap();
    assert!(!Trust::of_window(&after, EventId(0)).warnings.concat().contains("mostly idle"));
}

#[test]
fn a_starved_process_is_called_that_and_a_busy_one_is_not() {
    let queueing = |cpu, waited| {
        let mut profile = recording(cpu);
        add_stall(&mut profile, Stall::RunQueue, 0..10 * SECOND, total(900, waited, 9));
        profile
    };
    let starved = queueing(50, 9000);
    assert!(whole(&starved).warnings[0].contains("starved of CPU: its threads waited 9 s for a processor"));
    assert!(!is_called_idle(&starved));
    assert_eq!(whole(&queueing(8000, 9000)).warnings, [""; 0]);
}

#[test]
fn each_pause_that_matters_names_what_to_run_next() {
    let warning = |plant: &dyn Fn(&mut Profile)| {
        let mut profile = recording(900);
        add_stall(&mut profile, Stall::Gc, 0..0, StallTotal::default());
        add_readings(&mut profile, JvmCounter::HeapCommitted, |_| 100 << 20);
        plant(&mut profile);
        let [warning] = whole(&profile).warnings.try_into().unwrap();
        warning
    };
    assert_eq!(
        warning(&|it| collection(it, 0, 2000, "Allocation Failure", 10 << 20)),
        "GC stopped the application 20.0% of the time; -e alloc shows the code that allocates."
    );
    assert!(warning(&|it| collection(it, 0, 2000, "Ergonomics", 95 << 20)).contains("raise -Xmx"));
    assert!(
        warning(&|it| collection(it, 0, 250, "System.gc()", 0)).contains("up to 250 ms at a time; the app")
    );
    let late = |profile: &mut Profile| {
        pause(profile, Stall::Safepoint, 0, 3001);
        pause(profile, Stall::TimeToSafepoint, 0, 3000);
    };
    assert!(warning(&late).ends_with("stopped 30.0% of the time; -e ttsp shows their code."));
    assert!(
        warning(&|it| pause(it, Stall::Safepoint, 0, 900).name = "ThreadDump".into()).contains("ThreadDump")
    );
    assert!(warning(&|it| _ = pause(it, Stall::Allocation, 0, 900)).contains("900 ms for the collector"));
    let full = |profile: &mut Profile| {
        let schema = profile.timeline.schemas.intern(code_cache_full());
        profile.timeline.markers.push(Marker { schema, ..Marker::default() });
    };
    assert!(warning(&full).contains("ReservedCodeCacheSize"));
}

#[test]
fn what_crosses_an_end_of_the_range_counts_in_proportion() {
    let mut profile = throttled();
    for (start, cause) in [(1000, "a"), (2400, "b"), (4000, "b"), (6500, "c")] {
        collection(&mut profile, start, 400, cause, 0);
    }
    let (range, mut narrowed) = (between(2500, 6500), profile.clone());
    let stalls = selected(&profile, &range);
    assert_eq!((stalls.gc, stalls.throttled), (Some(total(2, 700, 400)), Some(total(32, 2800, 90))));
    assert_eq!((stalls.cpu_periods, stalls.recorded_ns), (Some(40), Nanos(4 * SECOND)));
    assert_eq!(stalls.gc_causes, [Cause { name: "b".into(), stalls: total(2, 700, 400) }]);
    assert_eq!(selected(&profile, &between(2100, 2200)).cpu_limit, Some(0.1));
    select(&mut narrowed, &range);
    assert_eq!(Stalls::of(&narrowed, &range).unwrap().gc, stalls.gc);
}

#[test]
fn a_thread_selects_its_own_stalls_and_keeps_those_of_the_process() {
    let mut profile = recording(500);
    profile.threads.push(Thread { name: "other".into(), ..Thread::default() });
    collection(&mut profile, 0, 5, "a", 0);
    for (thread, ms) in [(0, 30), (1, 70)] {
        pause(&mut profile, Stall::Allocation, 0, ms).thread = Some(ThreadId(thread));
    }
    let stalls = selected(&profile, &Selection { threads: vec!["other".into()], ..Selection::default() });
    assert_eq!((stalls.gc, stalls.allocation_stalls), (Some(total(1, 5, 5)), Some(total(1, 70, 70))));
}

#[test]
fn shares_are_of_the_time_that_each_jvm_was_recorded() {
    let merged = |later: u64, process: u64| {
        let (mut first, mut second) = (throttled(), throttled());
        second.origin.start.0 += later * SECOND;
        (first.origin.pid, second.origin.pid) = (1, 1 + process as u32);
        let counters = std::mem::take(&mut second.timeline.counters);
        for counter in counters {
            second.timeline.counters.intern(crate::model::Counter { process, ..counter });
        }
        let is_total = |counter| second.timeline.counters[counter].is_cumulative;
        let totals = second.timeline.readings.iter_mut().filter(|it| is_total(it.counter));
        totals.for_each(|reading| reading.value += 1 << 40);
        merge(&mut first, second);
        first
    };
    for profile in [merged(0, 1), merged(5, 1), merged(3600, 1), merged(3600, 0)] {
        let stalls = whole(&profile);
        assert_eq!((stalls.recorded_ns, stalls.cpu_periods), (Nanos(20 * SECOND), Some(200)));
        assert_eq!(stalls.throttled, Some(total(160, 14_000, 90)));
    }
    assert_eq!(selected(&merged(3600, 0), &between(8000, 3_601_000)).recorded_ns, Nanos(3 * SECOND));
}

#[test]
fn parts_and_folding_change_no_figure() {
    let mut profile = throttled();
    add_readings(&mut profile, JvmCounter::HeapUsed, |second| second % 4 * 1000);
    (0..20).for_each(|at| collection(&mut profile, at * 400, 9 + at, ["a", "b"][at as usize % 2], 99 - at));
    let mut parts = split(&profile, &[0, 0]);
    let later = parts[0].timeline.readings.extract_if(.., |it| it.time > Nanos(4 * SECOND)).collect();
    parts[1].timeline = parts[0].timeline.clone();
    (parts[1].timeline.readings, parts[1].timeline.markers) = (later, parts[0].timeline.markers.split_off(7));
    parts.swap(0, 1);
    assert_eq!(
        Stalls::of_window(&Selected::new(&parts[..], &Selection::default()).unwrap()),
        Some(whole(&profile))
    );
    let mut folded = profile.clone();
    fold_timeline(&mut folded.timeline);
    assert!(folded.timeline.bytes() < profile.timeline.bytes() / 5);
    assert_eq!(whole(&folded), whole(&profile));
}

proptest! {
    #![proptest_config(crate::formats::tests::seeded())]

    #[test]
    fn extreme_values_give_finite_figures(
        markers in prop::collection::vec((0..6usize, prop::array::uniform5(0..4usize)), 0..12),
        counters in prop::collection::vec((0..9usize, 0..4usize), 0..6),
        range in prop::option::of((0..12_000u64, 0..12_000u64)),
    ) {
        const EXTREMES: [u64; 4] = [0, 1, SECOND, u64::MAX];
        let mut profile = recording(50);
        for (stall, values) in markers {
            let [start, end, count, total, longest] = values.map(|at| EXTREMES[at]);
            let total = StallTotal { count, total: Nanos(total), longest: Nanos(longest) };
            add_stall(&mut profile, Stall::ALL[stall], start.min(end)..end, total);
        }
        for (counter, first) in counters {
            add_readings(&mut profile, JvmCounter::ALL[counter], |second| EXTREMES[(first + second as usize) % 4]);
        }
        let stalls = Stalls::of(&profile, &range.map_or(Selection::default(), |(from, to)| between(from, to)));
        let text = stalls.map(|stalls| [stalls.facts(), stalls.warnings].concat().concat()).unwrap_or_default();
        prop_assert!(!text.contains("NaN") && !text.contains("inf"), "{}", text);
        fold_timeline(&mut profile.timeline);
    }
}
