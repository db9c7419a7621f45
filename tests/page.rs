//! The HTML page, clicked through in Chromium. This makes the pages; `tests/browser/` holds the clicks.

mod diagnosed;
mod requests;
mod stalled;
mod varied;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use jprof_profile::analysis::diagnosis::Diagnosis;
use jprof_profile::formats::flamegraph;
use jprof_profile::model::{
    Area, CounterReading, Event, EventId, EventKind, Frame, FrameId, FrameKind, Function, Growth, LabelSet,
    Marker, MemoryCounter, Nanos, Origin, Profile, Sample, Thread, ThreadId, ThreadState, Unit,
};
use jprof_profile::options::{Destination, GraphStyle, NameStyle, Selection, View};
use jprof_profile::output::Outputs;
use jprof_profile::transform::Selected;

use crate::harness::{Jdk, Run, Signal, gradle, jprof, jprof_binary, repository, scratch, skip, tool};

const MARKUP: &str = "</script><img onerror=alert(1) src=x>";
const INTERVAL: u64 = 10_000_000;

/// `a/B.c:7` is a Java frame, `[x]` a pseudo-frame, `x[]` a class, and anything else the kernel's.
fn frame(profile: &mut Profile, text: &str) -> FrameId {
    let Some((class, method)) = text.rsplit_once('.') else {
        let kind = match (text.starts_with('['), text.ends_with("[]")) {
            (true, _) => FrameKind::Pseudo,
            (_, true) => FrameKind::Class,
            _ => FrameKind::Kernel,
        };
        return profile.named_frame(text, kind);
    };
    let (name, line) = method.split_once(':').unwrap_or((method, "0"));
    let file = format!("{}.java", class.rsplit('/').next().unwrap());
    let function = profile.functions.intern(Function { class: class.into(), file, ..Function::named(name) });
    profile.frames.intern(Frame { function, kind: FrameKind::C2, line: line.parse().unwrap(), bci: 0 })
}

/// Ten seconds of three events. Each event's rows follow one another in time.
fn known_profile() -> Profile {
    use ThreadState::{Idle, Io, Lock, Running};
    let event = |name: &str, kind, unit, interval| Event {
        name: name.into(),
        kind,
        unit,
        interval,
        ..Event::default()
    };
    let mut profile = Profile {
        origin: Origin {
            jvm_name: "Test VM".into(),
            jvm_version: "21".into(),
            command: format!("shop.Main {MARKUP}"),
            duration: Nanos(1000 * INTERVAL),
            ..Origin::default()
        },
        events: vec![
            event("cpu", EventKind::Cpu, Unit::Nanoseconds, INTERVAL),
            event("wall", EventKind::Wall, Unit::Nanoseconds, INTERVAL),
            event("alloc", EventKind::Alloc, Unit::Bytes, 512 << 10),
        ],
        threads: (["worker-1", "worker-2", MARKUP].into_iter().zip(1..))
            .map(|(name, os_id)| Thread { name: name.into(), os_id, ..Thread::default() })
            .collect(),
        ..Profile::default()
    };
    profile.events[0].coverage.engine = "perf".into();
    let handled = |rest: &str| format!("shop/Main.main;shop/Handler.handle;{rest}");
    let rows = [
        (0, 0, Running, 300, handled("lib/text/Json.write:12")),
        (0, 0, Running, 100, handled("lib/text/Json.write:30")),
        (0, 0, Running, 100, handled("lib/text/Json.write:30;lib/text/Json.write:12")),
        (0, 1, Running, 300, handled("lib/data/Sql.query;read")),
        (0, 1, Running, 100, format!("shop/Main.main;{MARKUP}.run")),
        (0, 2, Running, 100, "[broken: stub]".into()),
        (1, 0, Lock, 60, handled("java/util/Lock.lock;futex")),
        (1, 1, Io, 30, handled("lib/data/Sql.query;java/net/Socket.read;read")),
        (1, 1, Running, 10, handled("lib/text/Json.write:12")),
        (1, 2, Idle, 900, "java/util/Pool.take;futex".into()),
        (2, 0, Running, 4, handled("lib/text/Json.write:12;byte[]")),
    ];
    let mut times = [0; 3];
    for (event, thread, state, count, text) in rows {
        let frames: Vec<_> = text.split(';').map(|name| frame(&mut profile, name)).collect();
        let (stack, weight) = (profile.stacks.intern(frames), profile.events[event].interval);
        for _ in 0..count {
            let (id, thread, time) =
                (EventId(event as u16), ThreadId(thread), Nanos(times[event] + INTERVAL / 2));
            profile.samples.push(Sample {
                event: id,
                thread,
                stack,
                time,
                weight,
                count: 1,
                state,
                ..Sample::default()
            });
            times[event] += INTERVAL;
        }
    }
    profile.samples[0].labels = profile.label_sets.intern(LabelSet::new([("endpoint", MARKUP)]));
    let schema = profile.timeline.schemas.intern(Default::default());
    profile.timeline.markers.push(Marker { schema, name: MARKUP.into(), ..Marker::default() });
    profile
}

/// Unfreed blocks: 3 MiB of a leak, and 8 MiB of a pool. Meanwhile `malloc` grows by 40 MiB.
fn leaking_profile() -> Profile {
    let mut profile = Profile { events: vec![Event::of_kind(EventKind::Unfreed)], ..Profile::default() };
    profile.origin.application = Some(vec!["shop".into()]);
    for (caller, growth, mebibytes) in [("leak", Growth::Growing, 3), ("pool", Growth::Plateau, 8)] {
        let text = format!("shop/Main.{caller};shop/Zip.open;java/util/zip/Deflater.init;malloc");
        let frames: Vec<_> = text.split(';').map(|name| frame(&mut profile, name)).collect();
        let labels = profile.label_sets.intern(growth.add_to(&LabelSet::default()));
        let (stack, weight) = (profile.stacks.intern(frames), mebibytes << 20);
        profile.samples.push(Sample { stack, labels, weight, count: 1, ..Sample::default() });
    }
    profile.threads.push(Thread::default());
    for (time, malloc) in [(0, 20), (1000 * INTERVAL, 60)] {
        for (counter, mebibytes) in [
            (MemoryCounter::Resident, 100 + malloc),
            (MemoryCounter::Area(Area::Heap), 100),
            (MemoryCounter::Area(Area::MallocInUse), malloc),
            (MemoryCounter::Limit, 512),
        ] {
            let counter = profile.timeline.counters.intern(counter.counter(1));
            profile.timeline.readings.push(CounterReading {
                counter,
                time: Nanos(time),
                value: mebibytes << 20,
            });
        }
    }
    profile
}

/// Runs one file of `tests/browser/` on the pages in a folder.
fn click_through(tests: &str, pages: &Path) -> Option<()> {
    let (node, chromium) = (tool("node")?, tool("chromium")?);
    if !repository().join("node_modules/playwright-core").exists() {
        return skip("playwright-core is missing; run npm ci");
    }
    let mut command = Command::new(node);
    command.arg(repository().join("tests/browser").join(tests)).env("PAGES", pages).env("CHROMIUM", chromium);
    command.env("JPROF", jprof_binary());
    let output = command.start().finish_within(Duration::from_secs(900)).success();
    assert!(output.figure("# pass") > 0.0, "no browser test ran");
    Some(())
}

#[test]
fn a_profile_s_page_gives_its_known_answers() {
    let pages = scratch();
    let mut known = File::create(pages.path().join("known.html")).unwrap();
    flamegraph::write(&Selected::whole(&known_profile()), &View::default(), &mut known).unwrap();
    let mut leaking = File::create(pages.path().join("leaking.html")).unwrap();
    flamegraph::write(&Selected::whole(&leaking_profile()), &View::default(), &mut leaking).unwrap();
    let whole = known_profile();
    let in_part = |samples: &[Sample]| Profile { samples: samples.to_vec(), ..whole.clone() };
    let parts: Vec<Profile> = whole.samples.chunks(350).map(in_part).collect();
    let (window, mut page) = (Selected::new(&parts[..], &Selection::default()), Vec::new());
    flamegraph::write(&window.unwrap(), &View::default(), &mut page).unwrap();
    fs::write(pages.path().join("parts.html"), page).unwrap();
    fs::write(pages.path().join("deep.collapsed"), format!("{}leaf 1\n", "A.again;".repeat(2047))).unwrap();
    let renamed = "[import tid=5];A.load 30\n[export tid=5];A.save 20\n[main tid=1];A.main 50\n";
    fs::write(pages.path().join("renamed.collapsed"), renamed).unwrap();
    let thin = "A.main;A.wide 9000000\nA.main;A.one;A.needle 2\nA.main;A.other;A.needle 1\n";
    fs::write(pages.path().join("thin.collapsed"), thin).unwrap();
    let convert = |arguments| jprof(&format!("convert {arguments}"));
    let styles = "known.html -f styled.html --reverse --minwidth 16 -t --total --lines -s -a --title";
    for command in [
        &mut convert("known.html -f plain.html"),
        &mut convert("known.html -f states.html -e wall --state all"),
        &mut convert("known.html -f empty.html -I nothing"),
        &mut convert("known.html -f known.svg -e cpu"),
        &mut convert("deep.collapsed -f deep.html"),
        &mut convert("renamed.collapsed -f renamed.html"),
        &mut convert("thin.collapsed -f thin.html --minwidth 1"),
        &mut convert("known.html -f waiting.html --to 0.9s -X *Sql.query --state lock,idle"),
        &mut convert("known.html -o tree -f tree.html"),
        &mut convert("known.html -o tree -f backtrace.html --reverse --classic"),
        &mut convert("known.html -f inverted.html -e wall --inverted --classic"),
        convert(styles).arg(MARKUP),
    ] {
        command.current_dir(pages.path()).run().success();
    }
    click_through("profile.test.js", pages.path());
    click_through("controls.test.js", pages.path());
    click_through("call_tree.test.js", pages.path());
}

#[test]
fn a_page_s_figures_equal_report_s() {
    let (pages, whole) = (scratch(), varied::profile());
    let in_part = |samples: &[Sample]| Profile { samples: samples.to_vec(), ..whole.clone() };
    let parts: Vec<Profile> = whole.samples.chunks(1000).map(in_part).collect();
    let window = Selected::new(&parts[..], &Selection::default()).unwrap();
    let mut page = File::create(pages.path().join("varied.html")).unwrap();
    flamegraph::write(&window, &View::default(), &mut page).unwrap();
    click_through("figures.test.js", pages.path());
}

#[test]
fn a_page_s_lanes_show_when_threads_stalled_and_for_whom() {
    let (pages, mut whole) = (scratch(), stalled::profile());
    let write = |name: &str, window: &Selected| {
        flamegraph::write(window, &View::default(), &mut File::create(pages.path().join(name)).unwrap())
            .unwrap()
    };
    write("stalled.html", &Selected::whole(&whole));
    write("parts.html", &Selected::new(&stalled::in_parts(&whole)[..], &Selection::default()).unwrap());
    whole.events[0].coverage.resolution = Some(Nanos(6_400_000_000));
    write("coarse.html", &Selected::whole(&whole));
    for arguments in [
        "parts.html -f again.html",
        "stalled.html -I nothing -f quiet.html",
        "stalled.html -e lock -f lock.html",
    ] {
        jprof(&format!("convert {arguments}")).current_dir(pages.path()).run().success();
    }
    click_through("strips.test.js", pages.path());
    click_through("lanes.test.js", pages.path());
}

#[test]
fn a_page_s_latency_histogram_selects_the_samples_of_slow_requests() {
    let (pages, whole) = (scratch(), requests::profile());
    let write = |name: &str, window: &Selected| {
        flamegraph::write(window, &View::default(), &mut File::create(pages.path().join(name)).unwrap())
            .unwrap()
    };
    write("requests.html", &Selected::whole(&whole));
    write("parts.html", &Selected::new(&stalled::in_parts(&whole)[..], &Selection::default()).unwrap());
    jprof("convert parts.html -f again.html").current_dir(pages.path()).run().success();
    click_through("spans.test.js", pages.path());
}

#[test]
fn each_finding_of_a_diagnosed_page_opens_its_proof() {
    let (pages, plain) = (scratch(), View::default());
    let write = |name: &str, parts: &[Profile], diagnosis: Diagnosis, view: &View| {
        let files = vec![pages.path().join(name).to_str().unwrap().to_owned()];
        let mut outputs = Outputs::open(&Destination { files, ..Destination::default() }, 1).unwrap();
        outputs.lead_with(diagnosis);
        outputs.write_parts(&mut &parts[..], view).unwrap();
    };
    write("stalled.html", &stalled::in_parts(&stalled::profile()), diagnosed::of_stalled(), &plain);
    write("requests.html", &[requests::profile()], diagnosed::of_requests(), &plain);
    write("leaking.html", &[leaking_profile()], diagnosed::of_leaking(), &plain);
    write("healthy.html", &[known_profile()], diagnosed::diagnosis(Vec::new()), &plain);
    write("known.html", &[known_profile()], diagnosed::of_known(), &plain);
    let names = NameStyle { lines: true, simple: true, normalize: true, annotate: true, ..plain.names };
    let graph = GraphStyle { reverse: true, ..GraphStyle::default() };
    let styled = View { names, graph, per_thread: true, ..View::default() };
    write("styled.html", &[known_profile()], diagnosed::of_known(), &styled);
    write("stalled.txt", &[stalled::profile()], diagnosed::of_stalled(), &plain);

    let run = |arguments| jprof(arguments).current_dir(pages.path()).run().success().stdout;
    run("convert known.html -f plain.html");
    assert_eq!(run("report --json known.html"), run("report --json plain.html"));
    let text = fs::read_to_string(pages.path().join("stalled.txt")).unwrap();
    assert!(text.find("with its evidence").unwrap() < text.find("trust: ").unwrap(), "{text}");
    click_through("findings.test.js", pages.path());
}

#[test]
fn a_diff_s_page_colours_only_what_changed() {
    let pages = scratch();
    for (name, counts) in [("base", [3000, 2000, 4000, 1000]), ("new", [3020, 4500, 2480, 0])] {
        let methods = ["steady", "grows", "shrinks", "vanishes"].into_iter().zip(counts);
        let lines: Vec<String> = (methods.filter(|&(_, count)| count > 0))
            .map(|(method, count)| format!("app/Main.main;app/Work.{method} {count}"))
            .collect();
        fs::write(pages.path().join(format!("{name}.collapsed")), lines.join("\n")).unwrap();
    }
    jprof("diff base.collapsed new.collapsed -f diff.html").current_dir(pages.path()).run().success();
    click_through("difference.test.js", pages.path());
}

#[test]
fn the_service_s_page_shows_its_code_with_the_figures_of_report() {
    let Some(service) = Jdk::find(21).and_then(|jdk| gradle::service(jdk, "orders 600")) else { return };
    let (pages, mut jvm) = (scratch(), service.start());
    let mut recording = jprof("-d 600 -e cpu -i 2ms --wall 200ms --alloc 128k --lock 1ms -f service.jfr");
    let mut recording = recording.arg(jvm.pid()).current_dir(pages.path()).start();
    // Processor time and not the clock ends the recording, so that a busy machine gives as many samples.
    jvm.wait_for_cpu(Duration::from_secs(8));
    recording.signal(Signal::INT);
    recording.finish().success();
    drop(jvm);
    jprof("convert service.jfr -f service.html").current_dir(pages.path()).run().success();
    click_through("service.test.js", pages.path());
}

#[test]
fn a_comparison_s_page_shows_both_samplers_and_their_difference() {
    let (pages, jvm) = (scratch(), Jdk::any().java("Truth inlined 600").start());
    jprof("compare -d 3 -f compare.html").arg(jvm.pid()).current_dir(pages.path()).run().success();
    drop(jvm);
    click_through("samplers.test.js", pages.path());
}
