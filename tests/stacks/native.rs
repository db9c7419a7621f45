//! Native frames without frame pointers, alone and between Java frames.

use super::{assert_at_most, has_in_order, has_run, is_cut, of_threads, profile};
use crate::harness::{Java, Jdk, jni_library};

/// The library is there before the recording, because one that comes later lacks its rules for a moment.
fn native_stacks(jdk: &Jdk, scenario: &str) -> Java {
    let java = jdk.java(&format!("NativeStacks {scenario}")).native("native_stacks");
    java.env("LD_PRELOAD", jni_library("native_stacks", &[]))
}

fn native_and_java_frames_interleave_through_an_upcall(jdk: &Jdk) {
    let spinning = profile(native_stacks(jdk, "upcalls"), "").under("spin_for");
    assert_at_most(&spinning, 0.0, |stack| {
        is_cut(stack)
            || stack.frames[..4]
                != ["NativeStacks.main", "NativeStacks.callBack", "Java_NativeStacks_callBack", "call_java"]
            || !has_run(
                stack,
                &["NativeStacks.calledBack", "NativeStacks.spin", "Java_NativeStacks_spin", "spin_for"],
            )
    });
    // Most time is in the C library, under `fill`.
    assert!(
        spinning.share_where(|stack| has_run(stack, &["spin_for", "fill"]) && stack.leaf() != "fill") > 50.0
    );
}
on_every_jdk!(native_and_java_frames_interleave_through_an_upcall);

#[test]
fn cstack_no_drops_native_frames_from_java_stacks_only() {
    let samples = profile(native_stacks(Jdk::any(), "upcalls"), "cstack=no");
    let expected =
        ["NativeStacks.main", "NativeStacks.callBack", "NativeStacks.calledBack", "NativeStacks.spin"];
    assert_at_most(&samples.under("NativeStacks.spin"), 0.0, |stack| stack.frames != expected);
    let compiling = profile(Jdk::any().java("Stacks chain 0.01").flag("-Xcomp"), "cstack=no");
    assert!(compiling.count("CompileBroker::compiler_thread_loop") > 0, "{compiling}");
}

#[test]
fn the_agct_walker_has_native_frames_above_the_java_frames() {
    let spinning = profile(native_stacks(Jdk::any(), "upcalls"), "walker=agct").under("spin_for");
    let expected =
        ["NativeStacks.callBack", "NativeStacks.calledBack", "NativeStacks.spin", "Java_NativeStacks_spin"];
    assert_at_most(&spinning, 0.0, |stack| !has_run(stack, &expected));
}

#[test]
fn a_stack_goes_on_through_a_signal_handler() {
    let spinning = profile(native_stacks(Jdk::any(), "signal"), "").under("spin_for");
    let expected = ["NativeStacks.main", "Java_NativeStacks_spinInHandler", "raise", "on_signal", "spin_for"];
    assert_at_most(&spinning, 0.0, |stack| is_cut(stack) || !has_in_order(stack, &expected));
}

#[test]
fn libraries_that_take_turns_at_one_address_keep_their_own_frames() {
    let first = jni_library("plugin", &["-DWORK=first_work", "-DFRAME=256"]);
    let second = jni_library("plugin", &["-DWORK=second_work", "-DFRAME=4096"]);
    let samples = profile(native_stacks(Jdk::any(), "plugins").args([first, second]), "");
    let plugins = samples.under("NativeStacks.runPlugin");
    assert_at_most(&plugins, 0.0, |stack| stack.frames[0] != "NativeStacks.main");
    // They get equal time. A library is known only from the collector's next turn on, hence the slack.
    for work in ["first_work", "second_work"] {
        let share =
            plugins.share_where(|stack| has_run(stack, &["Java_NativeStacks_runPlugin", "plugin_run", work]));
        assert!((25.0..62.0).contains(&share), "{work} has {share}%");
    }
}

#[test]
fn code_without_unwinding_rules_is_walked_through() {
    let bare = jni_library("plugin", &["-DWORK=bare_work", "-DFRAME=512", "-fno-asynchronous-unwind-tables"]);
    let samples = profile(native_stacks(Jdk::any(), "plugins").arg(bare), "").under("bare_work");
    let expected = ["NativeStacks.runPlugin", "Java_NativeStacks_runPlugin", "plugin_run", "bare_work"];
    // That includes the first samples, from before the walker knows the library.
    assert_at_most(&samples, 0.0, |stack| !has_run(stack, &expected));
}

fn a_method_that_was_redefined_while_it_runs_keeps_its_name(jdk: &Jdk) {
    let spinning = profile(native_stacks(jdk, "redefine"), "").under("spin_for");
    assert_at_most(&spinning, 0.0, |stack| {
        stack.frames[..2] != ["NativeStacks.main", "NativeStacks$Redefined.run"]
    });
}
on_jdks!(a_method_that_was_redefined_while_it_runs_keeps_its_name: jdk8, jdk17, jdk25; others);

fn foreign_calls_and_upcalls_are_walked_through(jdk: &Jdk) {
    let java = jdk.java("foreign/Upcalls").flag("--enable-native-access=ALL-UNNAMED");
    let main = of_threads(&profile(java, "threads,interval=100us"), "main");
    assert_at_most(&main, 0.5, is_cut);
    let upcalls = main.among(&["upcall_stub", "UpcallStub"]).under("Upcalls.compare");
    assert!(upcalls.total() > 0 && upcalls.total() == main.count("Upcalls.compare"), "{upcalls:?}");
    assert!(
        upcalls.stacks.iter().all(|stack| has_in_order(stack, &["Upcalls.main", "qsort", "Upcalls.compare"]))
    );
}
on_jdks!(foreign_calls_and_upcalls_are_walked_through: jdk25; newest);
