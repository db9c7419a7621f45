//! The two walkers on a large real program: how many stacks are whole, and whether they agree.

use super::{assert_at_most, is_cut, of_threads, profile};
use crate::harness::{Collapsed, Java, Jdk, Jvm, Run, Stack, jni_library, jprof, repository};

/// One round of javac on the workloads.
fn compile(jdk: &Jdk) -> Java {
    jdk.java("Compile 1")
        .args(["Stress.java", "Truth.java"].map(|file| repository().join("jvm-tests").join(file)))
}

fn misses_the_root(stack: &Stack) -> bool {
    is_cut(stack) || stack.has("com/sun/tools/javac") && !stack.has("Compile.main")
}

fn the_walkers_agree_on_one_signal_and_the_own_reaches_the_root(jdk: &Jdk) {
    let samples = profile(compile(jdk), "walker=check,threads");
    let main = of_threads(&samples, "main");
    assert_at_most(&main, 0.3, misses_the_root);
    assert_at_most(&main, 0.5, |stack| stack.has("[check: differ]"));
    assert!(main.share("[check: agree]") > 50.0);
    // The JVM's own threads have only native frames.
    assert_at_most(&samples.among(&["CompileBroker", "[broken"]), 0.3, is_cut);
}
on_every_jdk_and_newest!(the_walkers_agree_on_one_signal_and_the_own_reaches_the_root);

#[test]
fn the_own_walker_rescues_what_agct_refuses() {
    let main = of_threads(&profile(compile(Jdk::any()), "walker=agct,threads,ann"), "main");
    assert_at_most(&main, 0.3, misses_the_root);
    // Only the own walker knows a frame's tier.
    let rescued = main.under("Compile.main").share("Compile.main_[0]");
    assert!((1.0..50.0).contains(&rescued), "{rescued}%");
}

fn stacks_are_whole_under_every_collector(jdk: &Jdk) {
    let compact = (jdk.version >= 25).then_some("-XX:+UseCompactObjectHeaders");
    for collector in jdk.collectors() {
        let samples = profile(jdk.java("Stress gc 0.4").collector(collector).flags(compact), "");
        assert_at_most(&samples, 0.3, |stack| {
            is_cut(stack) || stack.has("Gc.churn") && stack.frames[0] != "java/lang/Thread.run"
        });
    }
}
on_jdks!(stacks_are_whole_under_every_collector: jdk17, jdk25; others);

/// A JVM whose tables have been changed as `hide_layout.c` describes.
fn disguised(jdk: &Jdk, change: &str) -> Jvm {
    let agent = format!("-agentpath:{}={change}", jni_library("hide_layout", &[]).display());
    jdk.java("Truth split 600").flag(agent).start()
}

#[test]
fn an_unknown_release_with_a_known_layout_gets_the_own_walker() {
    let jvm = disguised(Jdk::any(), "future");
    let output = jprof("-d 1 -i 1ms -o collapsed").arg(jvm.pid()).run().success();
    assert!(output.stderr.contains("walker vm"), "{}", output.stderr);
    assert_at_most(&Collapsed::parse(&output.stdout).under("Truth.spin"), 0.3, |stack| {
        stack.frames[0] != "Truth.main"
    });
}

#[test]
fn an_unknown_layout_falls_back_to_agct_and_says_so() {
    assert_falls_back(&disguised(Jdk::any(), "missing"), "PcDesc");
}

fn interpreted_frames_that_are_not_as_described_are_noticed(jdk: &Jdk) {
    assert_falls_back(&disguised(jdk, "moved"), "interpreted frame");
}
on_jdks!(interpreted_frames_that_are_not_as_described_are_noticed: jdk8, jdk25; newest);

#[track_caller]
fn assert_falls_back(jvm: &Jvm, cause: &str) {
    let output = jprof("-d 1 -i 1ms -o collapsed").arg(jvm.pid()).run().success();
    assert!(
        output.stderr.contains("Only AsyncGetCallTrace") && output.stderr.contains(cause),
        "{}",
        output.stderr
    );
    assert!(output.stderr.contains("wrong inlined method"), "{}", output.stderr);
    let spinning = Collapsed::parse(&output.stdout).under("Truth.spin");
    assert!(spinning.share_where(|stack| stack.frames[0] == "Truth.main") > 90.0);

    let refusal = jprof("-d 1 --walker vm").arg(jvm.pid()).run().exits_with(1);
    assert!(refusal.stderr.contains("use --walker agct"), "{}", refusal.stderr);
}
