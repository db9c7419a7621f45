//! Code that was compiled before the attach: no wrong name, the right one soon, and no harm where that is not safe.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Duration;

use super::{first_core, notes};
use crate::harness::{
    Collapsed, CpuLimit, Java, Jdk, Jvm, Recorded, Recording, Run, jprof, perf_sees_kernel, repository,
    wait_until,
};

const INLINED: &str = "[inlined code]";

fn warm(java: Java) -> Jvm {
    let mut jvm = java.start();
    jvm.wait_for_cpu(Duration::from_millis(500));
    jvm
}

/// After some seconds the JIT would inline `Truth.driver` into its caller, and so make it exact without jprof.
fn staying_inexact(java: Java) -> Java {
    java.flags(["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Truth::driver"])
}

/// The application's samples.
fn application(recorded: &Recorded, arguments: &str) -> Collapsed {
    recorded.collapsed(arguments).among(&["Truth.driver", "Inlined.", "HotLoop$Work.", "BusyJit.hot"])
}

fn untouched(jvm: &mut Jvm) -> Recorded {
    Recording::of_cpu_seconds(jvm, "-i 1ms --no-recompile", 0.4)
}

/// Records with no flag but these until a note has this text, however loaded the machine is.
fn record_until_note(jvm: &mut Jvm, arguments: &str, text: &str) -> Recorded {
    let recording = Recording::start(jvm, arguments);
    wait_until(&format!("a note says '{text}'"), || {
        jvm.wait_for_cpu(Duration::from_millis(300));
        let notes = notes(&recording.dump());
        println!("{notes}");
        notes.contains(text)
    });
    recording.stop()
}

/// Records by default until the newest samples are exact, and gives the summary's notes.
fn record_until_exact(jvm: &mut Jvm, arguments: &str) -> String {
    let recording = Recording::start(jvm, arguments);
    let mut before = [0, 0];
    wait_until("the hot code is exact", || {
        jvm.wait_for_cpu(Duration::from_millis(600));
        let recorded = recording.dump();
        println!("{}", notes(&recorded));
        let samples = application(&recorded, "");
        let now = [samples.count(INLINED), samples.total()];
        let [inlined, all] = [0, 1].map(|index| now[index] - before[index]);
        before = now;
        inlined * 20 < all
    });
    notes(&recording.stop())
}

#[track_caller]
fn assert_culprit_is_named(jvm: &mut Jvm) {
    let samples = application(&untouched(jvm), "");
    assert!(samples.self_share(".culprit") >= 80.0, "{samples}");
}

/// Code that had been discarded for good would be interpreted.
#[track_caller]
fn assert_code_is_kept(jvm: &mut Jvm) {
    let samples = application(&untouched(jvm), "-a");
    assert!(samples.self_share(INLINED) >= 80.0, "{samples}");
}

fn the_culprit_is_named_with_no_flag(jdk: &Jdk) {
    for program in ["Truth inlined 900", "Inlined printing", "Inlined entered", "Inlined stages"] {
        let mut jvm = warm(staying_inexact(jdk.java(program)));
        let notes = record_until_exact(&mut jvm, "");
        assert!(
            notes.contains("recompiled to name") && notes.contains("--no-recompile"),
            "{program}: {notes}"
        );
        assert_culprit_is_named(&mut jvm);
        assert!(
            jvm.stdout().lines().all(|line| line == "READY" || line.starts_with("round")),
            "{}",
            jvm.stdout()
        );
    }
}
on_jdks!(
    the_culprit_is_named_with_no_flag: jdk8, jdk25;
    ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);

fn the_culprit_is_named_under_any_compilation_policy(jdk: &Jdk) {
    for flag in ["-XX:-TieredCompilation", "-Xbatch"] {
        let mut jvm = warm(jdk.java("Inlined stream").flag(flag));
        record_until_exact(&mut jvm, "-i 1ms");
        assert_culprit_is_named(&mut jvm);
    }
}
on_jdks!(the_culprit_is_named_under_any_compilation_policy: jdk21; ignored jdk8);

/// Three threads on one core are switched often, wherever they are.
#[test]
fn running_samples_of_wall_and_counters_are_treated_alike() {
    for event in
        ["-e wall -i 5ms"].into_iter().chain(perf_sees_kernel().then_some("-e context-switches -i 1"))
    {
        let java = Jdk::any().java("Inlined crowd").flag("-XX:ActiveProcessorCount=2");
        let mut jvm = warm(java.under(["taskset", "-c", &first_core()]));
        let recorded = Recording::of_cpu_seconds(&mut jvm, &format!("{event} --no-recompile"), 0.6);
        let samples = application(&recorded, "");
        assert!(samples.share(INLINED) >= 80.0, "{event}: {samples}");
        record_until_note(&mut jvm, event, "(Inlined.crowd) was");
    }
}

fn without_recompiling_no_inlined_method_is_named(jdk: &Jdk) {
    let mut jvm = warm(jdk.java("Inlined printing"));
    for walker in ["vm", "agct"] {
        let recorded =
            Recording::of_cpu_seconds(&mut jvm, &format!("-i 1ms --no-recompile --walker {walker}"), 0.5);
        let (samples, trust) = (application(&recorded, ""), recorded.trust().remove(0));
        let is_certain = |frames: &[String]| frames.ends_with(&["Inlined.printing".into(), INLINED.into()]);
        assert!(samples.share_where(|stack| is_certain(&stack.frames)) >= 90.0, "{samples}");
        assert!(trust["warnings"].to_string().contains("--recompile"), "{trust}");
        let report = jprof("report").arg(recorded.path()).run().success().stdout;
        assert!(report.contains("[inlined code] in Inlined.printing"), "{report}");
    }
}
on_two_jdks!(without_recompiling_no_inlined_method_is_named);

fn a_loop_is_not_blamed_for_a_call_that_the_jit_left_unrecorded(jdk: &Jdk) {
    let samples = application(&untouched(&mut warm(jdk.java("Inlined bare").agent(""))), "");
    assert!(samples.self_share("Inlined.bare") <= 10.0, "{samples}");
}
on_jdks!(a_loop_is_not_blamed_for_a_call_that_the_jit_left_unrecorded: jdk8, jdk25; newest);

fn by_the_oracle_no_leaf_of_javac_is_wrong(jdk: &Jdk) {
    let java = jdk.java("Compile 3").arg(repository().join("jvm-tests/Stress.java"));
    let mut jvm = java.agent("start,interval=1ms,walker=oracle,file=oracle.collapsed").spawn();
    jvm.finish().success();
    let scored = Collapsed::read(jvm.path("oracle.collapsed")).under("[jprof: ");
    assert!(scored.share("[jprof: wrong]") < 1.0, "{scored}");
    assert!(
        scored.share("[next safepoint: wrong]") > 5.0 && scored.share("[jprof: right]") > 5.0,
        "{scored}"
    );
}
on_jdks!(by_the_oracle_no_leaf_of_javac_is_wrong: jdk8, jdk25; newest);

/// The tier in which the loop mostly runs. A loop that is interpreted calls a compiled `mix`, which is not the loop.
fn tier(jvm: &mut Jvm) -> String {
    let is_loop =
        |frame: &&String| frame.starts_with("HotLoop") && !frame.contains(".mix") && !frame.ends_with("_[i]");
    let mut samples_by_tier = BTreeMap::<String, u64>::new();
    for stack in application(&untouched(jvm), "-a").stacks {
        let tier = stack.frames.iter().rfind(is_loop).unwrap().rsplit_once('_').unwrap().1;
        *samples_by_tier.entry(tier.to_owned()).or_default() += stack.count;
    }
    samples_by_tier.into_iter().max_by_key(|&(_, samples)| samples).unwrap().0
}

/// Code that stayed in a lower tier would be many times slower. The soak measures the speed itself.
fn recompile_leaves_every_shape_of_loop_in_its_tier(jdk: &Jdk) {
    let shapes = [
        ("returning", None),
        ("looping", None),
        ("endless", None),
        ("looping", Some("-XX:TieredStopAtLevel=1")),
    ];
    for (shape, flag) in shapes {
        let mut jvm = jdk.java("HotLoop").arg(shape).flags(flag).start();
        let before = tier(&mut jvm);
        jprof("--recompile -d 1ms").arg(jvm.pid()).run().success();
        record_until_exact(&mut jvm, "-i 1ms");
        assert_eq!(tier(&mut jvm), before, "{shape} {flag:?}");
    }
}
on_jdks!(
    recompile_leaves_every_shape_of_loop_in_its_tier: jdk25;
    ignored jdk8, jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);

#[test]
fn recompile_names_the_culprit_from_the_first_sample() {
    let recorded =
        Recording::of_cpu_seconds(&mut warm(Jdk::any().java("Inlined stages")), "--recompile -i 1ms", 0.4);
    let samples = application(&recorded, "");
    assert!(samples.self_share(".culprit") >= 90.0, "{samples}");
    assert!(notes(&recorded).contains("recompiled before recording began"), "{}", notes(&recorded));
}

fn nothing_is_discarded_once_the_jit_has_no_room(jdk: &Jdk) {
    let flags = "-XX:ReservedCodeCacheSize=4m -XX:-UseCodeCacheFlushing -XX:-TieredCompilation -XX:CompileThreshold=200 -Xbatch";
    let mut jvm = jdk.java("BusyJit full").flags(flags.split(' ')).start();
    let notes = notes(&record_until_note(&mut jvm, "--recompile", "not recompiled"));
    assert!(notes.contains("the JIT is off") || notes.contains("code cache"), "{notes}");
    assert_code_is_kept(&mut jvm);
}
on_jdks!(
    nothing_is_discarded_once_the_jit_has_no_room: jdk17;
    ignored jdk8, jdk22, jdk23, jdk24, jdk25, jdk26, jdk27
);

fn nothing_is_discarded_behind_a_long_queue(jdk: &Jdk) {
    let flags = ["-XX:-TieredCompilation", "-XX:CompileThreshold=200", "-XX:CICompilerCount=1"];
    let mut jvm = jdk.java("BusyJit queued").flags(flags).start();
    record_until_note(&mut jvm, "-i 1ms", "long queue");
    assert_code_is_kept(&mut jvm);
}
on_jdks!(nothing_is_discarded_behind_a_long_queue: jdk11);

#[test]
fn nothing_is_discarded_that_the_jvm_would_not_compile_again() {
    let jdk = Jdk::any();
    let mut jvm =
        warm(jdk.java("Inlined entered").flags(["-XX:-UseOnStackReplacement", "-XX:-TieredCompilation"]));
    record_until_note(&mut jvm, "-i 1ms", "may be in a loop");
    assert_code_is_kept(&mut jvm);

    let mut jvm = warm(staying_inexact(jdk.java("Truth inlined 900")));
    let directives = jvm.path("directives.json");
    fs::write(&directives, r#"[{match: "Truth.driver", Exclude: true}]"#).unwrap();
    jdk.tool("jcmd").args([&jvm.pid(), "Compiler.directives_add"]).arg(directives).run().success();
    let printed = jvm.stdout();
    record_until_note(&mut jvm, "-i 1ms", "will not compile it again");
    assert_code_is_kept(&mut jvm);
    assert_eq!(jvm.stdout(), printed);
}

#[test]
fn nothing_is_discarded_in_a_starved_process() {
    let core = first_core();
    let java = staying_inexact(Jdk::any().java("Truth inlined 900")).flag("-XX:ActiveProcessorCount=2");
    let mut jvm = warm(java.under(["taskset", "-c", &core, "nice", "-n", "9"]));
    let rival = Command::new("taskset").args(["-c", &core, "sh", "-c", "while :; do :; done"]).start();
    record_until_note(&mut jvm, "-i 1ms", "starved");
    drop(rival);
    assert_code_is_kept(&mut jvm);
}

#[test]
fn nothing_is_discarded_in_a_throttled_process() {
    let Some(limit) = CpuLimit::of_percent(10) else { return };
    let mut jvm = warm(staying_inexact(Jdk::any().java("Truth inlined 900")));
    limit.apply_to(&jvm);
    record_until_note(&mut jvm, "-i 1ms", "throttled");
    assert_code_is_kept(&mut jvm);
}
