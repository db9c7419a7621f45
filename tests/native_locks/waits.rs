//! Waits of known length, with their stacks, on every kind of lock and thread.

use std::time::Instant;

use super::{ask, program};
use crate::harness::trial::{assert_verdict, stress};
use crate::harness::{Collapsed, Jdk, Jvm, Recorded, Recording, Run, jni_library, jprof, wait_until};

const MILLISECOND: u64 = 1_000_000;
const FUNCTIONS: [&str; 9] = [
    "pthread_mutex_lock",
    "pthread_mutex_timedlock",
    "pthread_mutex_clocklock",
    "pthread_rwlock_rdlock",
    "pthread_rwlock_timedrdlock",
    "pthread_rwlock_clockrdlock",
    "pthread_rwlock_wrlock",
    "pthread_rwlock_timedwrlock",
    "pthread_rwlock_clockwrlock",
];

/// The least and the most nanoseconds that the program has waited for a command.
fn contend(jvm: &mut Jvm, command: &str) -> [u64; 2] {
    let answer = ask(jvm, command);
    let (least, most) = answer.split_once(' ').unwrap();
    [least, most].map(|nanos| nanos.parse().unwrap())
}

fn waits(recorded: &Recorded) -> Collapsed {
    recorded.collapsed("-e nativelock --total")
}

/// Each stack under `take_lock`, from `NativeLocks.main` on.
fn paths(profile: &Collapsed) -> Vec<String> {
    profile.under("take_lock").stacks.iter().map(|stack| stack.frames.join(";")).collect()
}

fn each_function_has_its_time_and_its_whole_stack(jdk: &Jdk) {
    let mut jvm = program(jdk).start();
    let recording = Recording::start(&jvm, "-e nativelock");
    let truths = FUNCTIONS.map(|function| contend(&mut jvm, &format!("contend {function} 3 10000")));
    let recorded = recording.stop();
    let profile = waits(&recorded).under("take_lock");
    for (function, [least, most]) in FUNCTIONS.into_iter().zip(truths) {
        let seen = profile.filter(|stack| stack.leaf() == function).total();
        println!("{function}: {seen} ns, of {least} to {most}");
        assert!((least..=most).contains(&seen), "{function}: {profile}");
    }
    let java =
        "NativeLocks.main;NativeLocks.answer;NativeLocks.run;Java_NativeLocks_run;contend;take_lock;pthread_";
    assert!(paths(&profile).iter().all(|path| path.contains(java)), "{profile}");
    let report = recorded.report("");
    assert_eq!(report["events"][0]["kind"], "nativelock");
    assert_eq!(report["events"][0]["states"][0]["name"], "lock");
    let text = jprof("report").arg(recorded.path()).run().success().stdout;
    assert!(text.contains("NativeLocks.run → take_lock (from NativeLocks.answer) on main"), "{text}");
}
on_jdks!(each_function_has_its_time_and_its_whole_stack: jdk8, jdk25; ignored jdk11, jdk17, jdk21, jdk27);

#[test]
fn short_waits_keep_their_total_from_the_start_of_the_jvm() {
    const INTERVAL: u64 = 20 * MILLISECOND;
    let mut jvm = program(Jdk::any()).agent("start,nativelock=20ms").start();
    let [least, most] = contend(&mut jvm, "contend pthread_mutex_lock 300 1000");
    let recorded = Recording::in_progress(&jvm).stop();
    let (seen, samples) = (waits(&recorded).count("take_lock"), recorded.collapsed("").count("take_lock"));
    println!("{seen} ns in {samples} samples, of {least} to {most}");
    assert!((least - INTERVAL..=most + INTERVAL).contains(&seen));
    assert!(samples <= most / INTERVAL + 1);
}

#[test]
fn every_kind_of_lock_gives_the_results_that_it_gives_without_hooks() {
    let mut jvm = program(Jdk::any()).start();
    let unhooked = ask(&mut jvm, "results");
    let codes = [libc::EDEADLK, libc::EOWNERDEAD, libc::ENOTRECOVERABLE, libc::ETIMEDOUT, libc::EINVAL];
    assert!(codes.iter().all(|code| unhooked.split(' ').any(|it| it == code.to_string())), "{unhooked}");
    let recording = Recording::start(&jvm, "-e nativelock");
    assert_eq!(ask(&mut jvm, "results"), unhooked);
    let [robust, inheriting] =
        ["robust", "inheriting"].map(|it| contend(&mut jvm, &format!("contend {it} 3 10000")));
    let seen = waits(&recording.stop()).count("take_lock");
    assert!((robust[0] + inheriting[0]..=robust[1] + inheriting[1]).contains(&seen), "{seen}");
}

#[test]
fn any_thread_is_sampled_and_unharmed() {
    let mut jvm = program(Jdk::any()).start();
    let recording = Recording::start(&jvm, "-e nativelock");
    assert_eq!(ask(&mut jvm, "awkward"), "7");
    let profile = waits(&recording.stop()).under("time_out");
    for caller in ["on_small_stack", "with_signals_blocked", "raise_on_alternate_stack", "while_exiting"] {
        assert!(profile.count(caller) > 0, "{caller}: {profile}");
    }
    assert_eq!(profile.count("[broken") + profile.count("[unknown"), 0, "{profile}");
}

#[test]
fn a_wait_that_never_ends_is_counted_once_in_each_dump_and_in_the_next_recording() {
    let mut jvm = program(Jdk::any()).start();
    let (recording, before) = (Recording::start(&jvm, "-e nativelock"), Instant::now());
    ask(&mut jvm, "deadlock");
    let after = Instant::now();
    let check = |least: u128, recorded: Recorded| {
        let profile = waits(&recorded)
            .filter(|stack| stack.frames.ends_with(&["deadlock", FUNCTIONS[0]].map(String::from)));
        assert!((least..before.elapsed().as_nanos()).contains(&profile.total().into()), "{least}: {profile}");
    };
    check(after.elapsed().as_nanos(), recording.dump());
    check(after.elapsed().as_nanos(), recording.stop());
    let again = Instant::now();
    let seen = waits(&Recording::start(&jvm, "-e nativelock").stop()).count("deadlock");
    assert!((1..again.elapsed().as_nanos()).contains(&seen.into()), "{seen}");
}

fn the_options_for_stacks_apply(jdk: &Jdk) {
    let mut jvm = program(jdk).start();
    let mut stacks = |options: &str, prefix: &str| {
        let recording = Recording::start(&jvm, &format!("-e nativelock {options}"));
        contend(&mut jvm, &format!("{prefix}contend pthread_rwlock_wrlock 2 5000"));
        let profile = waits(&recording.stop()).under("pthread_rwlock_wrlock");
        assert_eq!(profile.stacks.len(), 1, "{options}: {profile}");
        profile.stacks[0].frames.join(";")
    };
    let (java, native) =
        ("NativeLocks.main;NativeLocks.answer;NativeLocks.run", "take_lock;pthread_rwlock_wrlock");
    assert_eq!(stacks("--cstack no", ""), format!("{java};pthread_rwlock_wrlock"));
    assert_eq!(stacks("-j 3", ""), format!("[truncated];contend;{native}"));
    assert_eq!(stacks("--walker agct", ""), format!("{java};Java_NativeLocks_run;contend;{native}"));
    if jdk.version >= 21 {
        let stack = stacks("", "virtual ");
        assert!(
            stack.contains("VirtualThread.run") && stack.contains(".onVirtualThread;NativeLocks.run;"),
            "{stack}"
        );
    }
}
on_jdks!(the_options_for_stacks_apply: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

#[test]
fn without_the_own_walker_a_wait_has_its_java_frames_once_it_has_ended() {
    let disguise = format!("-agentpath:{}=missing", jni_library("hide_layout", &[]).display());
    let mut jvm = program(Jdk::any()).flag(disguise).start();
    let recording = Recording::start(&jvm, "-e nativelock");
    contend(&mut jvm, "contend pthread_mutex_lock 2 5000");
    let recorded = recording.stop();
    let stack = "NativeLocks.main;NativeLocks.answer;NativeLocks.run;Java_NativeLocks_run;contend;take_lock";
    assert_eq!(paths(&waits(&recorded)), [format!("{stack};pthread_mutex_lock")]);
    assert!(recorded.trust()[0]["notes"].to_string().contains("Only AsyncGetCallTrace"));
}

#[test]
fn a_wait_is_in_its_threads_span() {
    let mut jvm = program(Jdk::any()).start();
    let recording = Recording::start(&jvm, "-e nativelock --trace NativeLocks.answer");
    contend(&mut jvm, "contend pthread_mutex_lock 2 5000");
    let profile = jprof_profile::formats::read(&recording.stop().path()).unwrap().profile;
    let in_span = profile.samples.iter().filter(|sample| {
        profile.events[usize::from(sample.event.0)].name == "nativelock"
            && sample.span.0 != 0
            && sample.size > 0
    });
    assert!(in_span.count() >= 2);
}

#[test]
fn a_free_lock_is_no_wait_and_other_events_walk_through_the_hooks() {
    let mut jvm = program(Jdk::any()).start();
    let unhooked = ask(&mut jvm, "uncontended 10000000");
    let recording = Recording::start(&jvm, "-e cpu,wall,nativelock -i 1ms");
    println!("a lock and an unlock: {unhooked} ns, and {} with hooks", ask(&mut jvm, "uncontended 30000000"));
    contend(&mut jvm, "contend pthread_mutex_lock 2 100000");
    let recorded = recording.stop();
    assert_eq!(waits(&recorded).count("uncontended"), 0);
    for (event, caller) in [("cpu", "uncontended"), ("wall", "take_lock")] {
        let profile = recorded.collapsed(&format!("-e {event} --lib")).under(caller);
        assert!(profile.count("jprof") > 0, "{profile}");
        assert_eq!(profile.count("NativeLocks.main"), profile.total(), "{profile}");
        assert_eq!(profile.count("[unknown") + profile.count("[broken"), 0, "{profile}");
    }
}

fn the_jvms_own_waits_are_labelled(jdk: &Jdk) {
    let mut jvm = stress(jdk, "threads").start();
    let recording = Recording::start(&jvm, "--nativelock 1us");
    wait_until("HotSpot has waited", || {
        jvm.wait_for_cpu(std::time::Duration::from_millis(300));
        recording.dump().collapsed("-e nativelock --lib").count("libjvm.so`") > 0
    });
    let recorded = recording.stop();
    let (profile, report) =
        (recorded.collapsed("-e nativelock --lib --where mutex=jvm"), recorded.report(""));
    assert_eq!(report["events"][0]["sites"].as_array().unwrap().last().unwrap()["jvm"], true);
    let is_from_jvm = |frames: &[String]| frames[frames.len() - 2].starts_with("libjvm.so`");
    assert!(profile.total() > 0 && profile.stacks.iter().all(|it| is_from_jvm(&it.frames)), "{profile}");
    assert_verdict(&mut jvm);
}
on_jdks!(the_jvms_own_waits_are_labelled: jdk25; ignored jdk8, jdk11, jdk17, jdk21);
