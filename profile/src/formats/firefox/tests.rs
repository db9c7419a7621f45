//! What the JSON says. The Firefox Profiler's own code reads it in the end-to-end tests.

use std::collections::BTreeMap;

use flate2::read::GzDecoder;
use serde_json::Value;

use super::write;
use crate::fixture::{INTERVAL, SECOND, add_context, profile_of, split};
use crate::formats::jfr::story_tests::with_story;
use crate::formats::jfr::tests::varied_with_context;
use crate::model::{
    Event, EventKind, Id, LabelSet, Nanos, Parts, Profile, Sample, Thread, ThreadId, ThreadState, Unit, blame,
};
use crate::options::{Moment, View};
use crate::transform::Selected;

fn json_of(parts: impl Parts, view: &View) -> Value {
    let mut bytes = Vec::new();
    write(&Selected::new(parts, &view.selection).unwrap(), view, &mut bytes).unwrap();
    serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(&bytes[..]))).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn at<'a>(column: &'a Value, index: &Value) -> &'a Value {
    &column[index.as_u64().unwrap() as usize]
}

fn sum(column: &Value) -> f64 {
    list(column).iter().map(|number| number.as_f64().unwrap()).sum()
}

fn track<'a>(json: &'a Value, name: &str) -> &'a Value {
    list(&json["threads"]).iter().find(|track| track["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}

fn stack_text<'a>(track: &'a Value, mut stack: &'a Value) -> String {
    let (mut names, stacks) = (Vec::new(), &track["stackTable"]);
    while !stack.is_null() {
        let function = at(&track["frameTable"]["func"], at(&stacks["frame"], stack));
        names.insert(
            0,
            at(&track["stringArray"], at(&track["funcTable"]["name"], function)).as_str().unwrap(),
        );
        stack = at(&stacks["prefix"], stack);
    }
    names.join(";")
}

/// The weight of each `TRACK;STACK`.
fn stacks(json: &Value) -> BTreeMap<String, i64> {
    let mut weights = BTreeMap::new();
    for track in list(&json["threads"]) {
        for (stack, weight) in list(&track["samples"]["stack"]).iter().zip(list(&track["samples"]["weight"]))
        {
            let name = format!("{};{}", track["name"].as_str().unwrap(), stack_text(track, stack));
            *weights.entry(name).or_default() += weight.as_i64().unwrap();
        }
    }
    weights
}

/// `NAME START..END LABEL=VALUE...` for each marker of a track.
fn markers(json: &Value, track: &Value) -> Vec<String> {
    let (table, strings) = (&track["markers"], &track["stringArray"]);
    let line = |(position, data): (usize, &Value)| {
        let schema =
            list(&json["meta"]["markerSchema"]).iter().find(|it| it["name"] == data["type"]).unwrap();
        let fields = list(&schema["fields"]).iter().map(|field| {
            let value = &data[field["key"].as_str().unwrap()];
            let value = if field["format"] == "unique-string" { at(strings, value) } else { value };
            format!(" {}={value}", field["label"])
        });
        let [name, start, end] = ["name", "startTime", "endTime"].map(|column| &table[column][position]);
        format!("{} {start}..{end}{}", at(strings, name), fields.collect::<String>()).replace('"', "")
    };
    list(&table["data"]).iter().enumerate().map(line).collect()
}

/// A profile of one event whose one thread has these samples, an interval apart.
fn in_turn(kind: EventKind, states: &[ThreadState]) -> Profile {
    let mut profile = profile_of(&[("a/B.main;a/B.c:7", 1)]);
    profile.events[0] = Event { interval: INTERVAL, ..Event::of_kind(kind) };
    profile.origin.duration = Nanos(INTERVAL * (states.len() as u64 + 1));
    let sample = |(&state, step)| Sample { state, time: Nanos(step * INTERVAL), ..profile.samples[0] };
    profile.samples = states.iter().zip(1..).map(sample).collect();
    profile
}

#[test]
fn each_event_is_a_process_with_its_own_unit_and_its_total() {
    let json = json_of(&varied_with_context(), &View::default());
    let mut found = BTreeMap::<&str, (&str, f64)>::new();
    for track in list(&json["threads"]).iter().filter(|track| track["isMainThread"] == false) {
        let entry = found.entry(track["processName"].as_str().unwrap()).or_default();
        *entry =
            (track["samples"]["weightType"].as_str().unwrap(), entry.1 + sum(&track["samples"]["weight"]));
    }
    let expected = [
        ("alloc", ("bytes", 249_999_997.0)),
        ("app.Main · cpu · 1 sample = 10 ms", ("samples", 25.0)),
        ("live", ("bytes", 249_999_997.0)),
        ("lock", ("tracing-ms", 250.0)),
        ("page-faults · 1 sample = 10,000,000", ("samples", 25.0)),
        ("safepoint · 1 sample = 10 ms", ("samples", 25.0)),
        ("wall", ("tracing-ms", 250.0)),
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn a_window_in_parts_has_the_stacks_of_the_whole() {
    let (whole, view) = (varied_with_context(), View { total: true, ..View::default() });
    let [one, parts] = [json_of(&whole, &view), json_of(&split(&whole, &[15, 16, 90])[..], &view)];
    // The parts round in another order.
    let is_close =
        |(left, right): ((String, i64), (String, i64))| left.0 == right.0 && left.1.abs_diff(right.1) <= 2;
    assert!(
        stacks(&one).len() == stacks(&parts).len()
            && stacks(&one).into_iter().zip(stacks(&parts)).all(is_close)
    );
    assert_eq!(markers(&one, track(&one, "main")), markers(&parts, track(&parts, "main")));
}

#[test]
fn a_wait_has_its_state_its_holder_and_a_marker_and_uses_no_processor() {
    use ThreadState::{Idle, Lock, Runnable, Running};
    let mut profile = in_turn(EventKind::Wall, &[Running, Lock, Lock, Lock, Runnable, Running, Idle]);
    let labels = LabelSet::new([(blame::HOLDER, "a.B.slow"), (blame::HOLDER_THREAD, "[job]"), ("user", "x")]);
    let labels = profile.label_sets.intern(labels);
    profile.samples[1..4].iter_mut().for_each(|sample| sample.labels = labels);
    let json = json_of(&profile, &View::default());
    let expected = [("", 20), (";[idle]", 10), (";[lock];[held by a.B.slow]", 30), (";[runnable]", 10)];
    assert_eq!(
        stacks(&json),
        expected.map(|(top, weight)| (format!("main;a.B.main;a.B.c{top}"), weight)).into()
    );
    let main = track(&json, "main");
    assert_eq!(sum(&main["samples"]["threadCPUDelta"]), 20_000.0);
    let waits =
        ["lock 20.0..50.0 holder=a.B.slow holder's thread=[job] labels=user=x", "runnable 50.0..60.0"];
    assert_eq!(markers(&json, main), waits);
    let category = |stack| at(&main["frameTable"]["category"], at(&main["stackTable"]["frame"], stack));
    let categories = list(&main["samples"]["stack"])
        .iter()
        .map(|it| &at(&json["meta"]["categories"], category(it))["name"]);
    assert_eq!(
        Vec::from_iter(categories),
        ["Application", "Lock", "Lock", "Lock", "Runnable", "Application", "Idle"]
    );
}

#[test]
fn a_holder_has_a_marker_for_each_waiter() {
    let mut profile = in_turn(EventKind::Holder, &[ThreadState::Io; 3]);
    let sets =
        ["a.X.x", "a.Y.y"].map(|waiter| profile.label_sets.intern(LabelSet::new([(blame::WAITER, waiter)])));
    profile.samples =
        profile.samples.iter().flat_map(|&it| sets.map(|labels| Sample { labels, ..it })).collect();
    let json = json_of(&profile, &View::default());
    let expected = ["holding 10.0..40.0 waiter=a.X.x", "holding 10.0..40.0 waiter=a.Y.y"];
    assert_eq!(markers(&json, track(&json, "main")), expected);
    assert_eq!(stacks(&json)["main;a.B.main;a.B.c;[io]"], 60);
}

#[test]
fn markers_of_any_schema_keep_their_values_and_counters_their_growth() {
    let mut profile = with_story();
    add_context(&mut profile);
    let json = json_of(&profile, &View::default());
    let (of_jvm, of_main) = (markers(&json, &json["threads"][0]), markers(&json, track(&json, "main")));
    for line in [
        "gc pause 102.0..110.0 name=Pause Young count=1.0 total=8.0 longest=8.0 cause=Allocation Failure heap before=900.0 heap after=300.0",
        "throttled 0.0..1000.0 count=6.0 total=300.0 longest=50.0",
        "cpu limit 3000.0..0.0 cpu limit=500.0",
    ] {
        assert!(of_jvm.iter().any(|found| found == line), "no '{line}' in {of_jvm:#?}");
    }
    assert!(!of_jvm.iter().any(|line| line.starts_with("run queue")), "it has count 0");
    assert_eq!(of_main[1], "span 1000.0..3000.0 name=GET /cart labels=endpoint=/orders/{id}, tenant=b");
    let total = |name| {
        sum(&list(&json["counters"]).iter().find(|it| it["name"] == name).unwrap()["samples"]["count"])
    };
    assert_eq!([total("process cpu (ms)"), total("heap used")], [3.0, 8e6]);
}

#[test]
fn the_view_selects_and_names() {
    let mut view = View { per_thread: true, total: true, ..View::default() };
    (view.names.lines, view.names.simple, view.graph.title) = (true, true, Some("Shop".into()));
    view.selection.from = Some(Moment::AfterStart(Nanos(2 * INTERVAL)));
    let json = json_of(&in_turn(EventKind::Cpu, &[ThreadState::Running; 4]), &view);
    assert_eq!(stacks(&json), [("main;[main tid=7];B.main;B.c:7".to_owned(), 30)].into());
    assert!(
        markers(&json, track(&json, "Shop · cpu"))[0].starts_with("recording 20.0..50.0 event=cpu trust=")
    );
}

#[test]
fn an_input_without_times_or_threads_is_spread_out_and_huge_counts_keep_their_shares() {
    let mut profile = profile_of(&[("a/B.c", 1), ("", 1)]);
    (profile.events[0], profile.threads[0]) = (Event::of_kind(EventKind::Unknown), Thread::default());
    for (scale, step) in [(1, 1), (1 << 32, 1), (1 << 50, 1000)] {
        (profile.samples[0].weight, profile.samples[1].weight) = (3 * scale, scale);
        let json = json_of(&profile, &View::default());
        let weights = Vec::from_iter(stacks(&json).into_values().map(|weight| weight as u64));
        assert!(
            weights[0].abs_diff(scale / step) <= 1 && weights[1].abs_diff(3 * scale / step) <= 1,
            "{weights:?}"
        );
        assert_eq!(sum(&track(&json, "[unknown thread]")["samples"]["timeDeltas"]), 7500.0);
    }
    assert_eq!(list(&json_of(&Profile::default(), &View::default())["threads"]).len(), 1);
}

#[test]
fn a_renamed_thread_has_one_track_and_the_lightest_of_very_many_share_one() {
    let mut profile = profile_of(&[("a/B.c", 9)]);
    (profile.events[0].unit, profile.events[0].interval) = (Unit::Count, INTERVAL);
    profile.threads.push(Thread { name: "renamed".into(), ..profile.threads[0] });
    profile.threads.extend((0..5002).map(|id| Thread {
        java_id: 10 + id,
        is_virtual: true,
        ..Thread::default()
    }));
    let sample =
        |thread| Sample { thread: ThreadId::from_index(thread), weight: INTERVAL, ..profile.samples[0] };
    profile.samples.extend((1..profile.threads.len()).map(sample).collect::<Vec<_>>());
    let json = json_of(&profile, &View::default());
    let weights = ["renamed", "[3 other threads]"].map(|name| sum(&track(&json, name)["samples"]["weight"]));
    assert_eq!((weights, list(&json["threads"]).len()), ([10.0, 3.0], 5002));
}

#[test]
fn a_long_wait_in_a_large_profile_takes_few_samples() {
    let mut profile = in_turn(EventKind::Wall, &[ThreadState::Sleep]);
    profile.origin.duration = Nanos(6000 * SECOND);
    profile.samples =
        (0..600_000).map(|step| Sample { time: Nanos(step * INTERVAL), ..profile.samples[0] }).collect();
    let json = json_of(&profile, &View::default());
    let samples = &track(&json, "main")["samples"];
    assert_eq!((list(&samples["weight"]).len(), sum(&samples["weight"])), (250, 6e6));
}
