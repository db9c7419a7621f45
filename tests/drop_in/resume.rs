//! `resume`, and times of day.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use jprof_profile::formats;
use jprof_profile::model::Profile;

use crate::harness::{
    Collapsed, Footprint, Jdk, Jvm, Run, agent_library, jprof, peak, perf_sees_kernel, wait_until,
};

const MILLISECOND: u64 = 1_000_000;
/// What each of the methods of `Legs.java` takes.
const WORK: u64 = 200 * MILLISECOND;

fn ask(jvm: &mut Jvm, order: &str) -> String {
    jvm.send_line(order);
    jvm.wait_for_line("DONE").trim().to_owned()
}

#[track_caller]
fn expect(jvm: &mut Jvm, order: &str, start: &str) {
    let answer = ask(jvm, order);
    assert!(answer.starts_with(start), "{order}: {answer}");
}

/// A JVM that has loaded a copy of the agent, other than the launcher's, as a client of async-profiler does.
fn client() -> Jvm {
    let mut jvm = Jdk::any().java("Legs").start();
    let copy = jvm.path("libclient.so");
    fs::copy(agent_library(), &copy).unwrap();
    assert_eq!(ask(&mut jvm, &format!("load={}", copy.display())), "");
    jvm
}

/// Runs jprof in the JVM's directory, and gives what it says on standard error.
#[track_caller]
fn command(jvm: &Jvm, arguments: &str) -> String {
    jprof(arguments).arg(jvm.pid()).current_dir(jvm.path("")).run().success().stderr
}

fn status(jvm: &Jvm) -> String {
    jprof("status").arg(jvm.pid()).run().success().stdout
}

/// The weights of an event in a file.
fn weights(file: &Path, event: &str) -> Collapsed {
    Collapsed::parse(&jprof("convert -o collapsed --total -e").arg(event).arg(file).run().success().stdout)
}

fn profile(file: &Path) -> Profile {
    formats::read(file).unwrap().profile
}

/// A timer on a thread's clock samples it evenly, so only the ends of the work are uncertain.
#[track_caller]
fn assert_work(weights: &Collapsed, method: &str, times: u64) {
    let weight = weights.count(method);
    assert!(weight.abs_diff(times * WORK) <= times * WORK / 4, "{method}: {weight} of {weights}");
}

#[track_caller]
fn assert_nothing_remains(jvm: &Jvm, before: &Footprint) {
    wait_until("nothing remains but memory", || Footprint::of(jvm) == *before);
}

#[test]
fn resume_keeps_the_samples_and_the_options_and_leaves_out_the_pause() {
    let mut jvm = Jdk::any().java("Legs").start();
    assert!(command(&jvm, "resume -e ctimer,alloc -i 5ms -f a.jfr").contains("has no stopped recording"));
    ask(&mut jvm, "first");
    command(&jvm, "stop");
    let (first, length) = (weights(&jvm.path("a.jfr"), "cpu"), profile(&jvm.path("a.jfr")).origin.duration.0);
    assert!(status(&jvm).contains("has no recording\n  `jprof resume` goes on"));
    assert!(jprof("dump").arg(jvm.pid()).run().exits_with(1).stderr.contains("has no recording"));
    wait_until("no thread remains", || Footprint::of(&jvm).agent_threads == 0);
    ask(&mut jvm, "paused");

    let said = command(&jvm, "resume");
    assert!(said.contains("going on from") && said.contains("recording cpu, alloc"), "{said}");
    assert!(jprof("resume").arg(jvm.pid()).run().exits_with(1).stderr.contains("already active"));
    ask(&mut jvm, "second");
    command(&jvm, "dump -f so-far.jfr");
    command(&jvm, "stop");
    for name in ["so-far.jfr", "a.jfr"] {
        let (both, whole) = (weights(&jvm.path(name), "cpu"), profile(&jvm.path(name)));
        assert_eq!([both.count("Legs.first"), both.count("Legs.paused")], [first.count("Legs.first"), 0]);
        assert_work(&both, "Legs.second", 1);
        let recorded = whole.events[0].coverage.recorded.unwrap().0;
        assert!(length + WORK <= recorded && recorded + WORK <= whole.origin.duration.0, "{name}");
        let range = |flag: &str| {
            let moment = format!("{flag}={}ms", (length + WORK / 2) / MILLISECOND);
            let text =
                jprof("convert -o collapsed -e cpu").arg(moment).arg(jvm.path(name)).run().success().stdout;
            ["Legs.first", "Legs.second"].map(|method| text.contains(method))
        };
        assert_eq!([range("--to"), range("--from")], [[true, false], [false, true]], "{name}");
    }

    command(&jvm, "resume -e ctimer -i 20ms");
    ask(&mut jvm, "second");
    command(&jvm, "stop -f b.jfr");
    let all = weights(&jvm.path("b.jfr"), "cpu");
    assert_eq!(all.count("Legs.first"), first.count("Legs.first"));
    assert_work(&all, "Legs.second", 2);
    assert_eq!(
        profile(&jvm.path("b.jfr")).events.iter().map(|it| &it.name).collect::<Vec<_>>(),
        ["cpu", "alloc"]
    );

    command(&jvm, "start -e ctimer -d 1ms");
    wait_until("the timeout", || status(&jvm).contains("finished"));
    command(&jvm, "resume -d 1h");
    ask(&mut jvm, "second");
    command(&jvm, "stop -f c.jfr");
    let anew = weights(&jvm.path("c.jfr"), "cpu");
    assert_eq!(anew.count("Legs.first"), 0);
    assert_work(&anew, "Legs.second", 1);
}

#[test]
fn a_stopped_recording_is_dumped_any_number_of_times_and_resumed_by_any_copy_of_the_agent() {
    let mut jvm = client();
    status(&jvm);
    wait_until("no thread remains", || Footprint::of(&jvm).agent_threads == 0);
    let before = Footprint::of(&jvm);
    expect(&mut jvm, "start,event=ctimer,interval=5ms", "Profiling started");
    ask(&mut jvm, "first");
    expect(&mut jvm, "stop", "Profiling stopped");
    assert_nothing_remains(&jvm, &before);
    let samples = ask(&mut jvm, "samples");
    let dump = |jvm: &mut Jvm, name: &str| {
        expect(jvm, &format!("collapsed,total,file={name}"), "OK");
        Collapsed::read(jvm.path(name))
    };
    let first = dump(&mut jvm, "1.txt");
    assert_work(&first, "Legs.first", 1);
    ask(&mut jvm, "paused");
    assert_eq!(dump(&mut jvm, "2.txt"), first);

    expect(&mut jvm, "collapsed,file=counts.txt", "OK");
    assert_eq!(samples, Collapsed::read(jvm.path("counts.txt")).total().to_string());
    assert!(status(&jvm).contains("waits for `jprof stop`: "));
    command(&jvm, "resume");
    ask(&mut jvm, "second");
    command(&jvm, "stop -f both.jfr");
    expect(&mut jvm, "resume,event=ctimer,interval=10ms", "Profiling started");
    ask(&mut jvm, "second");
    expect(&mut jvm, "stop", "Profiling stopped");
    let all = dump(&mut jvm, "3.txt");
    assert_eq!([all.count("Legs.first"), all.count("Legs.paused")], [first.count("Legs.first"), 0]);
    assert_work(&all, "Legs.second", 2);
    assert_nothing_remains(&jvm, &before);
}

#[test]
fn each_cycle_of_stop_and_resume_appends_only_its_own_samples_to_a_jfr_file() {
    const OPTIONS: &str = "event=ctimer,interval=5ms,alloc=2m,chunktime=300s,file=s.jfr";
    let (mut jvm, mut tailed) = (client(), Vec::new());
    for (cycle, action) in (1..).zip(["start", "resume", "resume"]) {
        expect(&mut jvm, &format!("{action},{OPTIONS}"), "Profiling started");
        ask(&mut jvm, "first");
        for action in ["dump", "stop", "dump"] {
            assert!(!ask(&mut jvm, &format!("{action},{OPTIONS}")).contains("Exception"), "{action}");
            assert_work(&weights(&jvm.path("s.jfr"), "cpu"), "Legs.first", cycle);
        }
        let bytes = fs::read(jvm.path("s.jfr")).unwrap();
        assert!(bytes.starts_with(&tailed));
        tailed = bytes;
    }
    expect(&mut jvm, "jfr,file=all.jfr", "");
    let total = |name| weights(&jvm.path(name), "cpu").total();
    assert_eq!(total("all.jfr"), total("s.jfr"));
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn a_recording_too_large_to_keep_whole_keeps_its_totals_and_says_what_it_lost() {
    if !perf_sees_kernel() {
        return;
    }
    let mut jvm = peak::branches(Jdk::any(), 20).start();
    command(&jvm, "start -i 100us --memlimit 1m -f a.jfr");
    let (mut said, mut total, mut length) = (String::new(), 0, 0);
    for _ in 0..20 {
        jvm.wait_for_cpu(Duration::from_millis(700));
        command(&jvm, "stop");
        let Profile { samples, origin, .. } = profile(&jvm.path("a.jfr"));
        (total, length) = (samples.iter().map(|sample| sample.weight).sum(), origin.duration.0);
        said = command(&jvm, "resume");
        if said.contains("To keep the stopped recording small") {
            break;
        }
    }
    assert!(said.contains("some stacks lost their callers"), "{said}");
    command(&jvm, "stop -f b.jfr");
    let kept = profile(&jvm.path("b.jfr"));
    let early = kept.samples.iter().filter(|sample| sample.time.0 <= length + MILLISECOND);
    assert_eq!(early.map(|sample| sample.weight).sum::<u64>(), total);
}

#[test]
fn windows_end_at_a_time_of_day_and_take_the_names_that_they_are_given() {
    let jvm = Jdk::any().java("Obedient").env("TZ", "XXX-5:45").start();
    let names = |prefix: &str| -> BTreeSet<String> {
        let all =
            fs::read_dir(jvm.path("")).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
        all.filter(|name| name.starts_with(prefix)).collect()
    };
    fs::write(jvm.path("w0.jfr"), "an earlier run's").unwrap();
    command(&jvm, "start --loop 100ms -f w%n{2}.jfr");
    let start_of = |name| formats::read(&jvm.path(name)).ok().map(|it| it.profile.origin.start);
    wait_until("the numbers wrap", || start_of("w1.jfr").is_some_and(|it| start_of("w0.jfr") > Some(it)));
    command(&jvm, "stop");
    assert_eq!(names("w"), ["w0.jfr", "w1.jfr"].map(String::from).into());

    command(&jvm, "start --loop 100ms --overwrite -f o.jfr");
    wait_until("a window", || start_of("o.jfr").is_some());
    let earlier = start_of("o.jfr");
    wait_until("it is replaced", || start_of("o.jfr") > earlier);
    command(&jvm, "stop");
    assert_eq!(names("o"), ["o.jfr".to_owned()].into());

    // A loaded machine may begin only after the time has passed, and then it would be tomorrow's.
    for lead in [2, 8, 32] {
        let due = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + lead;
        let local = |seconds: u64| (seconds + 5 * 3600 + 45 * 60) % 86_400;
        let ([hour, minute], second) =
            ([local(due + 1) / 3600, local(due + 1) / 60 % 60], local(due + 1) % 60);
        let window = format!("*:{}:{}", local(due) / 60 % 60, local(due) % 60);
        command(
            &jvm,
            &format!("start --loop {window} -d {hour:02}:{minute:02}:{second:02} -f t{lead}-%n.jfr"),
        );
        if std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() >= due {
            jprof("stop").arg(jvm.pid()).run();
            continue;
        }
        wait_until("the timeout", || status(&jvm).contains("has no recording"));
        let ends = names(&format!("t{lead}-")).into_iter().map(|name| {
            let origin = profile(&jvm.path(&name)).origin;
            (origin.start.0 + origin.duration.0 + MILLISECOND) / (1000 * MILLISECOND)
        });
        // A control thread that was held up for a second finds both due at once.
        let ends: Vec<u64> = ends.collect();
        return assert!(
            matches!(ends[..], [first, last] if first >= due && last > due)
                || matches!(ends[..], [only] if only > due),
            "{ends:?}"
        );
    }
    panic!("no recording began in time");
}
