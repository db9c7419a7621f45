//! Instrumentation: `--trace` counts what a program counts itself, changes no result, and leaves no probe behind.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::trial::java_agent;
use crate::harness::{
    Java, Jdk, Jvm, Recorded, Recording, Run, Signal, gradle, jprof, repository, scratch, wait_until,
};

/// Every shape of `Traced.java`, written in each way that a pattern can be.
const PATTERNS: [&str; 12] = [
    "Traced$Shapes.*",
    "Traced.Overloads::compareTo",
    "Overloads.put(String,int)",
    "Traced$Overloads.put([J)V",
    "@Traced$Timed",
    "Traced$Store.save",
    "Traced$Island.*",
    "Traced$Wall*.*",
    "Traced$Patched#mark",
    "Traced$Endless.*",
    "java/sql/Time.valueOf(String)",
    "BitSet.flip(I)V",
];

fn traced(jdk: &Jdk) -> Java {
    jdk.java("Traced").native("code_length").flags(["-Xverify:all", "-XX:TieredStopAtLevel=1"])
}

#[track_caller]
fn ask(jvm: &mut Jvm, order: &str) -> String {
    jvm.send_line(order);
    jvm.wait_for_line("ANSWER")
}

fn notes(report: &Value) -> String {
    report["events"][0]["trust"]["notes"].to_string()
}

/// The calls of each traced method. javac numbers lambdas as it likes.
fn counts(report: &Value) -> BTreeMap<String, u64> {
    let row = |span: &Value| {
        let name = span["name"].as_str().unwrap();
        let name =
            name.split_once(".lambda$").map_or(name.to_owned(), |(class, _)| format!("{class}.lambda"));
        (name, span["count"].as_u64().unwrap())
    };
    report["spans"].as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn assert_counts(report: &Value, answer: &str) {
    let own = answer.split(' ').map(|pair| pair.split_once('=').unwrap());
    let own: BTreeMap<_, u64> = own.map(|(name, calls)| (name.to_owned(), calls.parse().unwrap())).collect();
    let mut counts = counts(report);
    // The program cannot count these: one never returns, and the other overflows the stack.
    counts.retain(|name, _| !name.starts_with("Traced$Endless."));
    assert_eq!(counts, own, "{}", notes(report));
}

fn counts_are_exact_by_attach_and_the_code_is_restored(jdk: &Jdk) {
    let mut jvm = traced(jdk).checking_jni().flag(java_agent(jdk, "Traced")).start();
    assert_eq!(ask(&mut jvm, "patch before.."), "before..");
    ask(&mut jvm, "play");
    let original = ask(&mut jvm, "code");

    let mut start = jprof("start -e wall,Traced$Shapes.returns --wall 20ms");
    let start =
        start.args(PATTERNS.map(|pattern| format!("--trace={pattern}"))).arg(jvm.pid()).run().success();
    assert!(start.stderr.contains("Probes were put in") && start.stderr.contains(" pause"), "{start}");
    assert_eq!(ask(&mut jvm, "mark"), "before..");
    assert_eq!(ask(&mut jvm, "patch during.."), "during..");
    let answer = ask(&mut jvm, "play");
    assert_ne!(ask(&mut jvm, "code"), original);
    let recorded = Recorded::empty();
    let stop = jprof("stop -f").arg(recorded.path()).arg(jvm.pid()).run().exits_with(1);
    assert!(stop.stderr.contains("'Traced$Wall*.*'") && stop.stderr.contains("its class loader"), "{stop}");
    wait_until("the code is restored", || ask(&mut jvm, "code") == original);
    assert_eq!(ask(&mut jvm, "mark"), "during..");
    assert_eq!(ask(&mut jvm, "patch after..."), "after...");

    let report = recorded.report("");
    assert_counts(&report, &answer);
    assert!(notes(&report).contains("because it is native: Traced$Shapes.unlinked"), "{}", notes(&report));
    let calls = recorded.collapsed("-e Traced$Shapes.returns --lines");
    let caller = format!("Traced.playMethods:{};Traced$Shapes.returns", line_of("check(Shapes.returns("));
    assert!(calls.total() == 200 && calls.to_string().contains(&caller), "{calls}");
    let waits = format!("Traced$Endless.waits:{}", line_of("Thread.sleep(Long.MAX_VALUE)"));
    let obsolete = recorded.collapsed("-e wall --lines --state all --thread endless");
    assert!(obsolete.total() > 0 && obsolete.count(&waits) == obsolete.total(), "{obsolete}");

    let mut launcher = jprof("-d 1h --trace Traced$Shapes.* --trace Traced$Island.*").arg(jvm.pid()).start();
    wait_until("the code has probes", || ask(&mut jvm, "code") != original);
    launcher.signal(Signal::KILL);
    launcher.finish();
    wait_until("the code is restored", || ask(&mut jvm, "code") == original);
    ask(&mut jvm, "play");
    let output = jvm.finish().success();
    let mut lines = output.stdout.lines().skip_while(|&line| line != "READY");
    assert!(lines.all(|line| !line.contains("WARNING")), "{output}");
}
on_every_jdk!(counts_are_exact_by_attach_and_the_code_is_restored);

fn line_of(code: &str) -> usize {
    let source = fs::read_to_string(repository().join("jvm-tests/Traced.java")).unwrap();
    source.lines().position(|line| line.contains(code)).unwrap() + 1
}

fn counts_are_exact_from_start_up(jdk: &Jdk) {
    let (recorded, directory) = (Recorded::empty(), scratch());
    let options = format!("start,trace={},file={}", PATTERNS.join(",trace="), recorded.path().display());
    let mut java = traced(jdk).agent(&options);
    if jdk.version <= 21 {
        // The classes of the program's own loaders have no permission.
        let (policy, classes) = (directory.path().join("policy"), java.classes());
        let grant = "{ permission java.security.AllPermission; };";
        fs::write(&policy, format!("grant codeBase \"file:{}/\" {grant}", classes.display())).unwrap();
        java =
            java.flags(["-Djava.security.manager", &format!("-Djava.security.policy={}", policy.display())]);
    }
    let mut jvm = java.start();
    let answer = ask(&mut jvm, "play");
    jvm.finish().success();
    assert_counts(&recorded.report(""), &answer);
}
on_jdks!(counts_are_exact_from_start_up: jdk8, jdk21; ignored jdk11, jdk17, jdk25, jdk27);

/// Without `-Xverify:all`, which turns sharing off, the JDK's classes come from its archive.
#[test]
fn run_traces_shared_classes_and_fails_for_a_pattern_that_never_matches() {
    let recorded = Recorded::empty();
    let mut run =
        jprof("run --trace BitSet.flip --trace Traced$Shapes.retruns --trace Trased$Shapse.returns -f");
    let mut run = run.arg(recorded.path()).arg("--").args(Jdk::any().java("Traced").argv()).start();
    run.send_line("play");
    let output = run.finish().exits_with(1);
    assert!(output.stderr.contains("has no such method; the nearest: Traced$Shapes.returns"), "{output}");
    assert!(output.stderr.contains("a loaded class; the nearest: Traced$Shapes.returns"), "{output}");
    assert_eq!(counts(&recorded.report("")), BTreeMap::from([("java.util.BitSet.flip".to_owned(), 200)]));
}

#[test]
fn a_pattern_that_takes_nothing_or_too_much_is_explained() {
    let mut jvm = traced(Jdk::any()).start();
    ask(&mut jvm, "play");
    let original = ask(&mut jvm, "code");
    for (pattern, message) in [
        ("Traced$Shapes.recurse", "has no such method; the nearest: Traced$Shapes.recurses"),
        ("Overloads.put(int)", "Traced$Overloads.put(String,int)"),
        ("Traced$Shapes.hashCode", "only inherits that method; give java.lang.Object.hashCode"),
        ("java.util.BitSet", "give 'java.util.BitSet.*'"),
        ("Node.getKey", "is ambiguous"),
        ("*.*", "too many methods match '*.*'"),
    ] {
        let output = jprof("-d 1h --trace").args([pattern, &jvm.pid()]).run().exits_with(1);
        assert!(output.stderr.contains(message), "{output}");
    }

    let recorded = Recorded::empty();
    let mut record = jprof("-d 200ms --trace Traced$Endless.waits -f");
    record.arg(recorded.path()).args([
        "--trace=jaav.util.*",
        "--trace=Object.<init>",
        "--trace=Math.max",
        &jvm.pid(),
    ]);
    let output = record.run().exits_with(1);
    let warnings = output.stderr.lines().filter(|line| line.contains("so far, nothing is traced"));
    let warning = warnings.collect::<String>();
    for part in ["the nearest: java.util.*", "the JVM itself depends on its code", "it is an intrinsic"] {
        assert!(warning.contains(part), "{part}: {output}");
    }
    assert!(notes(&recorded.report("")).contains("No call of 'Traced$Endless.waits' began"), "{output}");
    wait_until("the code is restored", || ask(&mut jvm, "code") == original);
}

fn class_files(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(directory).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap())).collect()
}

fn compile(jvm: &mut Jvm, program: &str) -> BTreeMap<String, Vec<u8>> {
    let (directory, source) = (scratch(), repository().join(format!("jvm-tests/{program}.java")));
    assert_eq!(ask(jvm, &format!("compile {} {}", directory.path().display(), source.display())), "0");
    class_files(directory.path())
}

fn javac_gives_the_same_classes_with_every_method_traced(jdk: &Jdk) {
    let (recorded, plain, with_probes) = (Recorded::empty(), scratch(), scratch());
    let javac = |directory: &Path| {
        let mut javac = jdk.tool("javac");
        javac.args(["-J-Xverify:all", "-J-XX:TieredStopAtLevel=1", "-d"]).arg(directory);
        javac.arg(repository().join("jvm-tests/Compile.java"));
        javac
    };
    javac(plain.path()).run().success();
    let (mut run, javac) = (jprof("run --trace com.sun.tools.javac.* -f"), javac(with_probes.path()));
    run.arg(recorded.path()).arg("--").arg(javac.get_program()).args(javac.get_args()).run().success();
    assert!(class_files(with_probes.path()) == class_files(plain.path()));
    let counts = counts(&recorded.report(""));
    assert!(counts.len() > 2_000, "{}", counts.len());
    assert_eq!(counts["com.sun.tools.javac.jvm.ClassWriter.writeClassFile"], 1);
}
on_jdks!(javac_gives_the_same_classes_with_every_method_traced: jdk25; ignored jdk8, jdk11, jdk17, jdk21, jdk27);

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn javac_gives_the_same_classes_when_it_is_traced_by_attach() {
    [8, 11, 17, 21, 25].into_iter().filter_map(Jdk::find).for_each(trace_javac_by_attach);
}

/// The first program has some of javac's classes loaded, and the second more.
fn trace_javac_by_attach(jdk: &Jdk) {
    let mut jvm = traced(jdk).start();
    let first = compile(&mut jvm, "Compile");
    let recording = Recording::start(&jvm, "--trace com.sun.tools.javac.*");
    let second = compile(&mut jvm, "Retransformer");
    assert!(compile(&mut jvm, "Compile") == first);
    let report = recording.stop().report("");
    assert!(compile(&mut jvm, "Retransformer") == second && !second.is_empty());
    println!("{}", notes(&report));
    let counts = counts(&report);
    assert!(counts.len() > 2_000 && !notes(&report).contains("refused"), "{}", notes(&report));
    assert_eq!(counts["com.sun.tools.javac.jvm.ClassWriter.writeClassFile"], 2);
}

/// Its clients check every answer, and the shop exits with 1 for a wrong one.
#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn the_spring_shop_gives_the_same_answers_with_every_method_traced() {
    const PACKAGES: &str = "com.*,org.*,jakarta.*,ch.*,io.*,net.*";
    for (version, is_from_start) in [(17, false), (21, true), (25, false)] {
        let Some(shop) = Jdk::find(version).and_then(|jdk| gradle::spring_shop(jdk, "tail 3600")) else {
            return;
        };
        let from_start = format!("start,trace={PACKAGES}");
        let shop = shop.flags(["-Xverify:all", "-XX:TieredStopAtLevel=1"]);
        let mut jvm = if is_from_start { shop.agent(&from_start) } else { shop }.spawn();
        jvm.wait_for_line("READY");
        let recording = match is_from_start {
            true => Recording::in_progress(&jvm),
            false => Recording::start(&jvm, &format!("--trace {PACKAGES}")),
        };
        let mut await_requests = || {
            let mut answered = || {
                jvm.send_line("count");
                jvm.wait_for_line("TRAFFIC").parse::<u64>().unwrap()
            };
            let goal = answered() + 200;
            wait_until("the shop has answered", || answered() >= goal);
        };
        await_requests();
        let report = recording.stop().report("");
        await_requests();
        println!("JDK {version}: {}", notes(&report));
        assert!(counts(&report).len() > 2_000 && !notes(&report).contains("refused"), "{}", notes(&report));
    }
}

/// HotSpot frees a class's old versions at a collection, and reuses their room when it fits. A cycle makes 70 KB of them.
#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn recording_again_and_again_reuses_the_metaspace() {
    const CYCLES: i64 = 40;
    for jdk in [8, 11, 17, 21, 25].into_iter().filter_map(Jdk::find) {
        // Under `-Xverify:all`, JDK 21 loses as much to an agent that retransforms and changes nothing.
        let mut jvm = jdk.java("Traced").flag("-XX:TieredStopAtLevel=1").start();
        ask(&mut jvm, "play");
        let cycle = |_| {
            jprof("-d 1ms --trace Traced$Shapes.*,java.util.BitSet.*").arg(jvm.pid()).run().success();
            ask(&mut jvm, "metaspace").parse::<i64>().unwrap()
        };
        let used: Vec<i64> = (0..=2 * CYCLES).map(cycle).collect();
        let growth = (used[2 * CYCLES as usize] - used[CYCLES as usize]) / CYCLES;
        println!("JDK {}: {growth} bytes a cycle", jdk.version);
        assert!(growth < 10_000, "JDK {}: {used:?}", jdk.version);
    }
}
