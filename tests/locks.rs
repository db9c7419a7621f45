//! `-e lock`, against the programs' own clocks, and several events in one recording.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::harness::{Collapsed, Java, Jdk, Jvm, Recording, Run, assert_share, jprof, record, wait_until};

fn start(jvm: &Jvm) {
    jprof("start -e lock").arg(jvm.pid()).run().success();
}

fn stop(jvm: &Jvm) -> Collapsed {
    Collapsed::parse(&jprof("stop --total -o collapsed").arg(jvm.pid()).run().success().stdout)
}

#[track_caller]
fn assert_no_jni_warning(stdout: &str) {
    // JDK 8's own launcher earns this, with or without an agent.
    let of_launcher = "WARNING in native method: JNI call made without checking exceptions when required to from \
                       CallStaticObjectMethod\n";
    let rest = stdout.replace(of_launcher, "");
    assert!(!rest.contains("WARNING") && !rest.contains("[warning]"), "{stdout}");
}

#[track_caller]
fn assert_only_locks(profile: &Collapsed) {
    for wait in ["CountDownLatch", "Semaphore", "ConditionObject", "Object.wait", "getTask", "ownerless"] {
        assert_eq!(profile.count(wait), 0, "{wait}: {profile:?}");
    }
}

fn monitors_and_locks_share_the_time_waited(jdk: &Jdk) {
    let mut jvm =
        jdk.java("Truth lock 1").checking_jni().agent("start,event=lock,total,file=l.folded").start();
    let output = jvm.finish().success();
    let profile = Collapsed::read(jvm.path("l.folded")).among(&["enterMonitor", "acquireLock"]);
    // Every one of these waits is longer than the interval, so none is left to chance.
    let truth = output.figure("TRUTH enterMonitor");
    println!("enterMonitor: {:+.2} points", profile.share("enterMonitor") - truth);
    assert_share(&profile, "enterMonitor", truth, 3.0);
    assert!(profile.under("enterMonitor").self_share("java/lang/Object") > 99.0);
    assert!(
        profile.under("acquireLock").self_share("java/util/concurrent/locks/ReentrantLock$NonfairSync")
            > 95.0
    );
    assert_no_jni_warning(&output.stdout);
}
on_every_jdk_and_newest!(monitors_and_locks_share_the_time_waited);

fn waits_that_cross_an_end_count_for_their_part_and_other_waits_do_not(jdk: &Jdk) {
    assert_stuck_threads_are_measured(jdk.java("Locks stuck"));
}
on_jdks!(waits_that_cross_an_end_count_for_their_part_and_other_waits_do_not: jdk8, jdk17, jdk25; newest);

#[test]
fn locks_are_told_apart_under_every_layout_of_objects() {
    for flag in ["-XX:+UseCompactObjectHeaders", "-XX:-UseCompressedOops", "-XX:+UseZGC"] {
        assert_stuck_threads_are_measured(Jdk::any().java("Locks stuck").flag(flag));
    }
}

fn assert_stuck_threads_are_measured(java: Java) {
    let mut jvm = java.checking_jni().start();
    let timed = |work: &mut dyn FnMut()| {
        let before = Instant::now();
        work();
        let span = (before, Instant::now());
        std::thread::sleep(Duration::from_millis(300));
        span
    };
    let started = timed(&mut || start(&jvm));
    let switched = timed(&mut || {
        jvm.send_line("");
        jvm.wait_for_line("SWITCHED");
    });
    let before_stop = Instant::now();
    let (profile, stopped) = (stop(&jvm), (before_stop, Instant::now()));
    let expected = [
        ("alwaysMonitor", "Locks$Account", started, stopped),
        ("alwaysReentrant", "ReentrantLock$NonfairSync", started, stopped),
        ("earlyMonitor", "int[]", started, switched),
        // The end of a park that began before the recording is found only at the next look.
        ("earlyReentrant", "ReentrantLock$NonfairSync", started, (started.1, stopped.1)),
        ("lateMonitor", "Locks$Account", switched, stopped),
        ("lateOwned", "Locks$Mutex", switched, stopped),
        ("lateRead", "ReentrantReadWriteLock$NonfairSync", switched, stopped),
        ("lateStamped", "StampedLock", switched, stopped),
    ];
    for (method, class, begin, end) in expected {
        let waited =
            Duration::from_nanos(profile.under(method).filter(|stack| stack.leaf().ends_with(class)).total());
        let possible = (end.0 - begin.1).max(Duration::from_millis(1))..=end.1 - begin.0;
        assert!(possible.contains(&waited), "{method}: {waited:?} is not in {possible:?}: {profile:?}");
    }
    assert_only_locks(&profile);
    assert_no_jni_warning(&jvm.stdout());
    // The hook is now in place, and these threads parked while it was watching for the last recording.
    assert!(record(&jvm, "-d 0.2 -e lock").count("lateRead") > 0);
}

/// Two threads begin to wait for a latch in the recording. The first teaches the hook that class.
fn a_park_for_no_lock_goes_straight_on_once_its_class_is_known(jdk: &Jdk) {
    let mut jvm = jdk.java("Locks stuck").start();
    jprof("start -e lock,wall --wall 5ms").arg(jvm.pid()).run().success();
    jvm.send_line("");
    jvm.wait_for_line("SWITCHED");
    let mut profile = Collapsed::default();
    let threads_in = |profile: &Collapsed, frames: &[&str]| {
        let stacks = profile.stacks.iter().filter(|stack| frames.iter().all(|frame| stack.has(frame)));
        stacks.map(|stack| &stack.frames[0]).collect::<BTreeSet<_>>().len()
    };
    wait_until("every waiter has been sampled", || {
        jprof("dump --state all -t -f").arg(jvm.path("all.folded")).arg(jvm.pid()).run().success();
        profile = Collapsed::read(jvm.path("all.wall.folded"));
        threads_in(&profile, &["CountDownLatch.await", "Unsafe_Park"]) == 3
    });
    assert_eq!(threads_in(&profile, &["CountDownLatch.await", "park_hook::observed"]), 1, "{profile}");
}
on_every_jdk_and_newest!(a_park_for_no_lock_goes_straight_on_once_its_class_is_known);

fn stuck_virtual_threads_are_seen_without_a_safepoint(jdk: &Jdk) {
    // On JDK 21 each thread that waits for a monitor takes a carrier with it.
    let flags = ["-Djdk.virtualThreadScheduler.parallelism=16", "-Xlog:safepoint:file=safepoints.log"];
    let mut jvm = jdk.java("Locks stuck virtual").flags(flags).checking_jni().start();
    start(&jvm);
    let has_all = |jvm: &Jvm, methods: &[&str]| {
        let profile =
            Collapsed::parse(&jprof("dump --total -o collapsed").arg(jvm.pid()).run().success().stdout);
        methods.iter().all(|method| profile.count(method) > 0)
    };
    wait_until("the early waits", || {
        has_all(&jvm, &["alwaysMonitor", "alwaysReentrant", "earlyMonitor", "earlyReentrant"])
    });
    jvm.send_line("");
    jvm.wait_for_line("SWITCHED");
    wait_until("the late waits", || has_all(&jvm, &["lateMonitor", "lateRead", "lateStamped"]));
    let profile = stop(&jvm);
    assert_eq!(profile.under("lateMonitor").self_share("Locks$Account"), 100.0);
    assert_only_locks(&profile);
    assert!(!std::fs::read_to_string(jvm.path("safepoints.log")).unwrap().contains("StackTrace"));
    assert_no_jni_warning(&jvm.stdout());
}
on_jdks!(stuck_virtual_threads_are_seen_without_a_safepoint: jdk21, jdk25; others);

fn assert_crowd_is_measured(jdk: &Jdk, scenario: &str, percent: f64) {
    let mut jvm = jdk.java(&format!("Locks {scenario}")).start();
    start(&jvm);
    jvm.send_line("");
    jvm.wait_for_line("DONE");
    let profile = stop(&jvm);
    jvm.send_line("");
    let output = jvm.finish().success();
    for method in ["queueForLock", "queueForMonitor"] {
        let error = 100.0 * (profile.count(method) as f64 / output.figure(&format!("WAITED {method}")) - 1.0);
        println!("{scenario} {method}: {error:+.1}%");
        assert!(error.abs() <= percent, "{method} is {error:+.1}% off: {profile:?}");
    }
}

/// The program's clock also counts the time in which a woken thread waits for a processor.
fn the_time_that_a_crowd_waits_adds_up(jdk: &Jdk) {
    assert_crowd_is_measured(jdk, "crowd", 10.0);
}
on_jdks!(the_time_that_a_crowd_waits_adds_up: jdk11, jdk25; others);

/// Parks are seen at 200 moments, at each of which 128 of the 200 threads are looked at.
fn the_time_that_virtual_threads_wait_adds_up(jdk: &Jdk) {
    assert_crowd_is_measured(jdk, "crowd virtual", 25.0);
}
on_jdks!(the_time_that_virtual_threads_wait_adds_up: jdk21, jdk25; others);

#[test]
fn each_window_has_its_own_part_of_a_deadlock() {
    let jvm = Jdk::any().java("Locks stuck").start();
    let began = Instant::now();
    jprof("-e lock -d 1.5 --loop 300ms --total -f").arg(jvm.path("%n.folded")).arg(jvm.pid()).run().success();
    let windows = (0..).map(|number| jvm.path(&format!("{number}.folded"))).take_while(|path| path.exists());
    let waited: Vec<u64> = windows.map(|path| Collapsed::read(path).count("alwaysMonitor")).collect();
    let total = Duration::from_nanos(waited.iter().sum());
    assert!(waited.len() > 1 && waited[..2].iter().all(|&part| part > 0), "{waited:?}");
    assert!(total > Duration::from_millis(750) && total < began.elapsed(), "{waited:?}");
}

#[test]
fn several_events_reach_every_format_and_stay_apart() {
    const EVENTS: [&str; 4] = ["cpu", "wall", "alloc", "lock"];
    let jdk = Jdk::any();
    let mut jvm = jdk.java("Locks crowd").start();
    jprof("start -e cpu,wall,alloc,lock -i 1ms --alloc 1k").arg(jvm.pid()).run().success();
    jvm.send_line("");
    jvm.wait_for_line("DONE");
    let (whole, parts) = (["jfr", "html", "speedscope.json", "otlp", "txt"], ["folded", "svg", "pb.gz"]);
    let files = whole.iter().chain(&parts).map(|extension| jvm.path(&format!("all.{extension}")));
    jprof("stop").args(files.flat_map(|file| ["-f".into(), file])).arg(jvm.pid()).run().success();
    let length = |name: String| jvm.path(&name).metadata().unwrap_or_else(|_| panic!("no {name}")).len();
    assert!(whole.iter().all(|extension| length(format!("all.{extension}")) > 0));
    for event in EVENTS {
        assert!(parts.iter().all(|extension| length(format!("all.{event}.{extension}")) > 0));
        let written = Collapsed::read(jvm.path(&format!("all.{event}.folded")));
        let converted =
            jprof(&format!("convert -o collapsed -e {event}")).arg(jvm.path("all.jfr")).run().success();
        assert_eq!(Collapsed::parse(&converted.stdout).total(), written.total(), "{event}");
        assert_eq!(written.self_share("Locks$Account") > 10.0, event == "lock", "{event}");
    }
    let summary = jdk.tool("jfr").arg("summary").arg(jvm.path("all.jfr")).run().success().stdout;
    for kind in ["jdk.ExecutionSample", "jdk.ObjectAllocation", "jdk.JavaMonitorEnter", "jdk.ThreadPark"] {
        let has_some = |line: &str| line.contains(kind) && line.split_whitespace().nth(1) != Some("0");
        assert!(summary.lines().any(has_some), "{kind}: {summary}");
    }
}

/// Under AsyncGetCallTrace the callbacks take their stacks from JVMTI, and every class is given its method ids.
fn no_event_misuses_jni_under_either_walker(jdk: &Jdk) {
    for (walker, allocation) in [("vm", ",alloc --alloc 1k"), ("agct", ",alloc --alloc 1k --live")] {
        let mut jvm = jdk.java("Locks crowd").checking_jni().start();
        let allocation = if jdk.version >= 11 { allocation } else { allocation.trim_end_matches(" --live") };
        let start = format!("start --walker {walker} -e cpu,wall,safepoint,lock{allocation}");
        jprof(&start).arg(jvm.pid()).run().success();
        jvm.send_line("");
        jvm.wait_for_line("DONE");
        jprof("stop -f").arg(jvm.path("all.folded")).arg(jvm.pid()).run().success();
        assert!(Collapsed::read(jvm.path("all.lock.folded")).total() > 0, "{walker}");
        assert_no_jni_warning(&jvm.finish().success().stdout);
    }
}
on_jdks!(no_event_misuses_jni_under_either_walker: jdk8, jdk11, jdk25; others);

/// Each group has at least 120 of the samples, which are drawn evenly from the levels of the tree.
fn the_subtasks_of_task_scopes_are_seen_in_their_true_numbers(jdk: &Jdk) {
    const GROUPS: [&str; 5] = ["inNoScope", "inOuterScope", "inInnerScope", "ofVirtualThread", "threeDeep"];
    let mut jvm = jdk.java("Subtasks").flag("--enable-preview").checking_jni().start();
    let recording = Recording::start(&jvm, "-e wall,lock --wall 10ms");
    wait_until("600 samples of each event", || {
        std::thread::sleep(Duration::from_secs(1));
        recording.dump().trust().iter().all(|trust| trust["samples"].as_u64() >= Some(600))
    });
    let recorded = recording.stop();
    for event in ["wall", "lock"] {
        let profile = recorded.collapsed(&format!("-e {event} --state lock")).among(&GROUPS);
        println!("{event}: {:.1?}", GROUPS.map(|group| profile.share(group)));
        GROUPS.iter().for_each(|group| assert_share(&profile, group, 20.0, 8.0));
    }
    assert_no_jni_warning(&jvm.finish().success().stdout);
}
on_jdks!(the_subtasks_of_task_scopes_are_seen_in_their_true_numbers: jdk21, jdk25; others);

/// Each wait is seen at up to 140 moments, evenly spread. The program's clock also counts waits for a processor.
fn assert_reentries_are_measured(java: Java) {
    let mut jvm = java.checking_jni().start();
    let began = Instant::now();
    let recording = Recording::start(&jvm, "-e lock,wall --wall 10ms");
    let started = Instant::now();
    jvm.send_line("");
    jvm.wait_for_line("DONE");
    let at_least = started.elapsed();
    let (recorded, at_most) = (recording.stop(), began.elapsed());
    jvm.send_line("");
    let output = jvm.finish().success();
    for event in ["lock", "wall"] {
        let profile = recorded.collapsed(&format!("-e {event} --state lock --total"));
        for method in ["afterNotify", "afterTimeout", "afterInterrupt"] {
            let error =
                100.0 * (profile.count(method) as f64 / output.figure(&format!("WAITED {method}")) - 1.0);
            println!("{event} {method}: {error:+.1}%");
            assert!(error.abs() <= 30.0, "{event}: {method} is {error:+.1}% off: {profile:?}");
        }
        for method in ["notifiedEarly", "timedOutEarly"] {
            let waited = Duration::from_nanos(profile.count(method));
            let possible = at_least.mul_f64(0.7)..at_most.mul_f64(1.3);
            assert!(
                possible.contains(&waited),
                "{event}: {method}: {waited:?} is not in {possible:?}: {profile:?}"
            );
        }
        assert_eq!(profile.count("neverNotified"), 0, "{event}");
    }
    let waits = recorded.collapsed("-e lock").among(&["Reentries.after", "notifiedEarly"]);
    assert!(waits.self_share("Reentries$Mailbox") > 99.0, "{waits:?}");
    assert_no_jni_warning(&output.stdout);
}

fn getting_a_monitor_back_after_a_wait_counts_and_the_wait_does_not(jdk: &Jdk) {
    assert_reentries_are_measured(jdk.java("Reentries"));
}
on_jdks!(getting_a_monitor_back_after_a_wait_counts_and_the_wait_does_not: jdk8, jdk17, jdk25; others);

fn a_virtual_thread_s_way_back_into_a_monitor_counts_too(jdk: &Jdk) {
    // On JDK 21 each thread that is in `Object.wait` takes a carrier with it.
    let flags = ["-Djdk.virtualThreadScheduler.parallelism=16", "-XX:+UseZGC"];
    assert_reentries_are_measured(jdk.java("Reentries virtual").flags(flags));
}
on_jdks!(a_virtual_thread_s_way_back_into_a_monitor_counts_too: jdk21, jdk25; others);
