//! Sampling signals beside an application that has little stack, or its own use for signals.

use std::time::Duration;

use super::{notes, order, thread_signals, without_layout};
use crate::harness::{Collapsed, Jdk, Jvm, Recorded, Recording, perf_sees_kernel, wait_until};

const BLOCKED: &str = "[broken: signals blocked]";

fn of_thread(recorded: &Recorded, arguments: &str, name: &str) -> Collapsed {
    recorded.collapsed(&format!("-t {arguments}")).under(&format!("[{name} tid="))
}

/// Records until each event has sampled each thread, by its name, in a frame with this text.
fn record_until_seen(jvm: &mut Jvm, flags: &str, events: &[&str], expected: &[(&str, &str)]) -> Recorded {
    let recording = Recording::start(jvm, &format!("-e {} {flags}", events.join(",")));
    wait_until(&format!("{events:?} have sampled {expected:?}"), || {
        jvm.wait_for_cpu(Duration::from_millis(400));
        let dump = recording.dump();
        events.iter().all(|event| {
            let profile = dump.collapsed(&format!("-t -e {event}"));
            expected.iter().all(|(name, frame)| profile.under(&format!("[{name} tid=")).count(frame) >= 50)
        })
    });
    recording.stop()
}

fn a_thread_with_stack_for_only_an_empty_handler_is_sampled(jdk: &Jdk) {
    let mut jvm = thread_signals(jdk).start();
    order(&mut jvm, "start alternate-java");
    order(&mut jvm, "start small");
    let expected = [("alternate-java", "computeInJava"), ("small", "spin_until_the_end")];
    for walker in ["vm", "agct"] {
        record_until_seen(&mut jvm, &format!("-i 1ms --walker {walker}"), &["cpu", "wall"], &expected);
    }
    order(&mut jvm, "end");
}
on_jdks!(a_thread_with_stack_for_only_an_empty_handler_is_sampled: jdk8, jdk25; others);

#[test]
fn a_fault_in_the_walker_does_not_overwrite_the_alternate_stack() {
    let mut jvm = thread_signals(Jdk::any()).start();
    order(&mut jvm, "handle faults");
    order(&mut jvm, "start unreadable");
    for walker in ["vm", "agct"] {
        let expected = [("unreadable", "spin_with_stack_pointer")];
        record_until_seen(&mut jvm, &format!("-i 1ms --walker {walker}"), &["cpu"], &expected);
    }
    order(&mut jvm, "end");
}

#[test]
fn a_previous_handler_is_entered_with_the_stack_that_it_would_have_had() {
    let mut jvm = thread_signals(Jdk::any()).start();
    for line in ["handle faults", "handle SIGURG", "handle SIGWINCH", "start spin"] {
        order(&mut jvm, line);
    }
    let depths = |jvm: &mut Jvm| ["fault", "raise SIGURG"].map(|line| order(jvm, line));
    let before = depths(&mut jvm);
    assert!(!before.contains(&0));
    let recording = Recording::start(&jvm, "-i 1ms");
    jvm.wait_for_cpu(Duration::from_millis(200));
    assert_eq!((depths(&mut jvm), order(&mut jvm, "strays")), (before, 0));
    assert!(recording.stop().collapsed("").count("spin_until_the_end") > 0);
}

#[test]
fn sampling_moves_to_another_signal_when_a_library_takes_its_own() {
    let mut jvm = thread_signals(Jdk::any()).start();
    let recording = Recording::start(&jvm, "");
    order(&mut jvm, "handle SIGURG");
    order(&mut jvm, "start spin");
    jvm.wait_for_cpu(Duration::from_millis(300));
    recording.wait_for_samples(&mut jvm, "spin_until_the_end", 40);
    assert!(!notes(&recording.stop()).contains("stopped early"));
}

#[test]
fn a_thread_that_waits_for_signals_or_takes_none_gets_none_and_has_its_stack() {
    let mut jvm = thread_signals(Jdk::any()).start();
    for task in ["sigwait", "signalfd", "vfork", "spin"] {
        order(&mut jvm, &format!("start {task}"));
    }
    let expected = ["sigwait", "signalfd", "vfork"].map(|name| (name, "ThreadSignals.perform"));
    record_until_seen(&mut jvm, "-i 2ms", &["wall"], &expected);
    assert_eq!(order(&mut jvm, "end"), 0);
}

#[test]
fn without_the_own_walker_such_threads_are_shown_with_no_stack() {
    let mut jvm = without_layout(thread_signals(Jdk::any())).start();
    for task in ["sigwait", "signalfd", "vfork", "spin"] {
        order(&mut jvm, &format!("start {task}"));
    }
    let expected = [("sigwait", BLOCKED), ("signalfd", BLOCKED), ("vfork", "[broken: no answer]")];
    let notes = notes(&record_until_seen(&mut jvm, "-i 2ms", &["wall"], &expected));
    assert!(notes.contains("2 threads (sig") && notes.contains("had signals blocked"), "{notes}");
    assert!(notes.contains("did not answer a signal"), "{notes}");
    assert_eq!(order(&mut jvm, "end"), 0);
}

#[test]
fn a_thread_that_blocks_signals_finds_none_pending_and_its_time_is_counted() {
    for engine in ["cpu", "ctimer"] {
        let mut jvm = thread_signals(Jdk::any()).start();
        let recording = Recording::start(&jvm, &format!("-e {engine},wall -i 1ms"));
        order(&mut jvm, "start blocked");
        jvm.wait_for_cpu(Duration::from_millis(1500));
        let blocked_ms = order(&mut jvm, "unblock");
        wait_until("the thread is sampled again", || {
            let dump = recording.dump();
            ["cpu", "wall"]
                .iter()
                .all(|event| dump.collapsed(&format!("-e {event}")).count("spin_until_the_end") > 0)
        });
        let recorded = recording.stop();
        assert_eq!(order(&mut jvm, "end"), 0, "signals of {engine} or wall");
        // Each check rounds to whole intervals by chance. A hundred checks have a standard deviation of at most 5.
        for event in ["-e cpu", "-e wall"] {
            let thread = of_thread(&recorded, event, "blocked");
            assert!(thread.count(BLOCKED) * 10 >= blocked_ms * 9, "{event}, {blocked_ms} ms: {thread}");
        }
        assert!(
            notes(&recorded).contains("1 thread (blocked) ran with signals blocked"),
            "{}",
            notes(&recorded)
        );
    }
}

fn a_thread_in_one_of_hotspots_handlers_has_not_blocked_signals(jdk: &Jdk) {
    let mut jvm = thread_signals(jdk).flags(["-Xint", "-XX:-StackTraceInThrowable"]).start();
    order(&mut jvm, "start dividing");
    let expected = [("dividing", "divideByZero")];
    let recorded = record_until_seen(&mut jvm, "-i 1ms", &["ctimer", "wall"], &expected);
    for event in ["-e ctimer", "-e wall"] {
        let thread = of_thread(&recorded, event, "dividing");
        assert_eq!(thread.count(BLOCKED), 0, "{event}: {thread}");
    }
}
on_two_jdks!(a_thread_in_one_of_hotspots_handlers_has_not_blocked_signals);

#[test]
fn no_signal_kills_the_program_after_execve() {
    let counter = perf_sees_kernel().then_some("page-faults");
    for event in
        ["cpu,interval=100us", "itimer,interval=1ms", "wall,interval=100us"].into_iter().chain(counter)
    {
        let mut jvm = thread_signals(Jdk::any()).agent(&format!("start,event={event}")).start();
        jvm.send_line("exec");
        let output = jvm.finish().success();
        assert!(output.stdout.contains("SURVIVED"), "{event}: {output}");
    }
}
