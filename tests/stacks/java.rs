//! Java frames: in every tier, at the edges of methods, in stubs, and while the JVM replaces or moves them.

use super::{assert_at_most, has_in_order, has_run, is_cut, of_threads, profile};
use crate::harness::{Collapsed, Jdk, Stack};

/// Links 1 and 4 stay interpreted, and no link is inlined, so every kind of call and adapter is in the chain.
const MIXED_CHAIN: [&str; 4] = [
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,Stacks::link*",
    "-XX:CompileCommand=exclude,Stacks::link1",
    "-XX:CompileCommand=exclude,Stacks::link4",
];

fn skips_a_link(stack: &Stack) -> bool {
    let links = stack.frames.iter().filter(|frame| frame.starts_with("Stacks.link"));
    stack.frames[0] != "Stacks.main"
        || !links.zip(1..).all(|(frame, link)| *frame == format!("Stacks.link{link}"))
}

fn no_frame_is_lost_between_interpreted_and_compiled_methods(jdk: &Jdk) {
    // On some JDKs, the last link and the adapters each take under 1% of the time.
    let samples = profile(jdk.java("Stacks chain 2").flags(MIXED_CHAIN), "threads,interval=100us");
    let chain = of_threads(&samples, "main").among(&["Stacks.link", "[broken"]);
    assert_at_most(&chain, 0.3, skips_a_link);
    assert!(chain.count("Stacks.link7") > 0 && chain.count("I2C/C2I adapters") > 0);
}
on_two_jdks!(no_frame_is_lost_between_interpreted_and_compiled_methods);

#[test]
fn each_frame_has_its_tier() {
    for (flag, outer, inner) in [
        ("-Xint", "_[0]", "_[0]"),
        ("-XX:TieredStopAtLevel=1", "_[1]", "_[i]"),
        ("-XX:-TieredCompilation", "_[j]", "_[i]"),
    ] {
        let flags =
            [flag, "-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Stacks::outer"];
        let leaves = profile(Jdk::any().java("Stacks tiers 0.5").flags(flags), "ann").under("Stacks.inner");
        let expected = [format!("Stacks.outer{outer}"), format!("Stacks.inner{inner}")];
        assert!(
            leaves.share_where(|stack| has_run(stack, &[&expected[0], &expected[1]])) > 50.0,
            "{flag}: {leaves:?}"
        );
    }
}

fn stubs_are_named_and_have_their_callers(jdk: &Jdk) {
    // C2 records no inlined method for a call to a copying routine, so `copy` gets a frame of its own.
    let flags = ["-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Stacks::copy"];
    // In older JDKs, a call goes through `InlineCacheBuffer` until the next safepoint, which hides its stub.
    let safepoints = ["-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=20"];
    let samples =
        profile(jdk.java("Stacks stubs 0.6").flags(flags).flags(safepoints), "threads,interval=100us");
    let main = of_threads(&samples, "main");
    assert_at_most(&main, 0.3, is_cut);
    let busy = main.under("Stacks.stubs");
    for (stub, caller) in [("itable stub", "Stacks.byInterface"), ("vtable stub", "Stacks.byClass")] {
        let found = busy.filter(|stack| stack.leaf() == stub);
        assert!(
            found.total() > 0 && found.share_where(|stack| has_run(stack, &[caller, stub])) == 100.0,
            "{found:?}"
        );
    }
    // Some JDKs give the routine a suffix on a processor with AVX-512.
    let copying = busy.filter(|stack| stack.leaf().trim_end_matches("_avx3").ends_with("_arraycopy"));
    assert!(copying.share("Stacks.copy") > 90.0);
}
on_jdks!(
    stubs_are_named_and_have_their_callers: jdk8, jdk25, jdk27;
    ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26
);

/// `java.lang.Thread.run:829`, with a generated class's name cut where the JVM's spellings of it part.
fn comparable(frame: &str) -> String {
    let (class, method) = frame.rsplit_once('.').unwrap();
    let generated = ["$$Lambda", "LambdaForm$"].iter().find_map(|mark| Some(class.find(mark)? + mark.len()));
    format!("{}.{method}", class[..generated.unwrap_or(class.len())].replace('/', "."))
}

fn parked_stacks_are_those_of_get_stack_trace(jdk: &Jdk) {
    let agent = "start,event=wall,interval=10ms,cstack=no,threads,lines,file=parked.collapsed";
    let mut jvm = super::corrupted::parked(jdk).flag("-XX:+ShowHiddenFrames").agent(agent).start();
    std::thread::sleep(std::time::Duration::from_millis(300));
    jvm.close_stdin();
    let output = jvm.finish().success();
    let samples = Collapsed::read(jvm.path("parked.collapsed"));
    let expected: Vec<_> =
        output.stdout.lines().filter_map(|line| line.strip_prefix("STACK ")?.split_once(' ')).collect();
    assert_eq!(expected.len(), 7);
    for (thread, stack) in expected {
        let found = of_threads(&samples, thread);
        let commonest = found.stacks.iter().max_by_key(|stack| stack.count).expect(thread);
        let frames: Vec<String> = commonest.frames.iter().map(|frame| comparable(frame)).collect();
        assert_eq!(frames, stack.split(';').map(comparable).collect::<Vec<_>>(), "{thread}");
    }
}
on_every_jdk_and_newest!(parked_stacks_are_those_of_get_stack_trace);

fn stacks_stay_whole_through_deoptimisation(jdk: &Jdk) {
    let workers = of_threads(&profile(jdk.java("Stress deopt 1"), "threads"), "stress-");
    assert_at_most(&workers, 1.0, |stack| {
        is_cut(stack) || stack.has("Stress") && stack.frames[0] != "java/lang/Thread.run"
    });
}
on_jdks!(
    stacks_stay_whole_through_deoptimisation: jdk8, jdk21, jdk25;
    ignored jdk11, jdk17, jdk22, jdk23, jdk24, jdk26, jdk27
);

fn names_survive_class_unloading(jdk: &Jdk) {
    for walker in ["vm", "agct"] {
        let samples = profile(jdk.java("Stress unload 1"), &format!("threads,walker={walker}"));
        let worker = of_threads(&samples, "stress-unload");
        assert_at_most(&worker, 1.0, is_cut);
        // A copy's methods call only each other, so a name kept from an unloaded copy would show as a mixed stack.
        let class_of = |frame: &String| Some(frame.strip_prefix("Payload")?.split_once('.')?.0.to_owned());
        let copies = |stack: &Stack| {
            stack.frames.iter().filter_map(class_of).collect::<std::collections::BTreeSet<_>>()
        };
        assert_at_most(&worker, 0.0, |stack| copies(stack).len() > 1);
        assert!(worker.count("Payload") > 0);
    }
}
on_jdks!(names_survive_class_unloading: jdk8, jdk25; newest);

fn a_virtual_thread_has_its_frozen_frames_and_its_carriers(jdk: &Jdk) {
    let runs = [("-XX:+UseG1GC", "vm"), ("-XX:+UseZGC", "agct")];
    // C2 moves instructions of inlined methods up into the recursion, where any depth is right.
    let calls = ["*::sumTo", "java.lang.Thread::yield", "*::parkNanos"];
    let flags = calls.map(|call| format!("-XX:CompileCommand=dontinline,{call}"));
    for (collector, walker) in runs {
        let java = jdk.java("Stress virtual 1").flag("-XX:CompileCommand=quiet").flags(&flags);
        let samples = profile(java.collector(collector), &format!("walker={walker}"));
        let tasks = samples.among(&["switchAtDepth", "[broken"]);
        let way_in =
            ["ForkJoinWorkerThread.run", "Continuation.enterSpecial", "VirtualThread.run", "switchAtDepth"];
        assert_at_most(&tasks, 2.0, |stack| !has_in_order(stack, &way_in));
        // The recursion is 21 deep at its bottom, of which only the top few frames are thawed.
        let depth =
            |stack: &Stack| stack.frames.iter().filter(|frame| frame.contains("switchAtDepth")).count();
        assert_at_most(&tasks.among(&["sumTo", "Thread.yield", "parkNanos"]), 2.0, |stack| {
            depth(stack) != 21
        });
    }
}
on_jdks!(a_virtual_thread_has_its_frozen_frames_and_its_carriers: jdk21, jdk25; newest);

#[test]
fn a_deep_stack_is_whole_within_the_limit_and_marked_past_it() {
    let bottom = |options| profile(Jdk::any().java("Stacks deep 0.3"), options);
    let cut = bottom("").under("Stacks.bottom");
    assert_at_most(&cut, 0.0, |stack| stack.frames[0] != "[truncated]" || stack.frames.len() != 1 + 2048);
    let depth = |stack: &Stack| stack.frames.iter().filter(|frame| *frame == "Stacks.deep").count();
    let whole = bottom("jstackdepth=3000").under("Stacks.bottom");
    assert_at_most(&whole, 0.0, |stack| stack.frames[0] != "Stacks.main" || depth(stack) != 2500);
}
