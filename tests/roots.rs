//! `--live --roots`, on programs whose paths from the GC roots are known.

use serde_json::Value;

use crate::harness::{Jdk, Jvm, Recorded, Recording, Run, jprof};

const G1: &str = "-XX:+UseG1GC";
const ZGC: &str = "-XX:+UseZGC";
const LIST: &str = "java.util.ArrayList.elementData";
/// What each method of `Retainers` allocates: 40 arrays of 64 KB, of which `-i 16k` samples each with a chance of 98%.
const BYTES: f64 = 40.0 * 65_536.0;

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}

fn rows(report: &Value) -> &[Value] {
    report["retained"].as_array().unwrap()
}

/// The paths whose heaviest stack allocates the arrays of a method, each with its bytes.
fn paths_of<'a>(report: &'a Value, method: &str) -> Vec<(Vec<&'a str>, f64)> {
    let name = format!("Retainers.{method}");
    let is_wanted = |row: &&Value| row["class"] == "long[]" && texts(&row["stack"]).contains(&name.as_str());
    rows(report)
        .iter()
        .filter(is_wanted)
        .map(|row| (texts(&row["path"]), row["bytes"].as_f64().unwrap()))
        .collect()
}

/// The number of the walk's pauses, and their milliseconds.
fn pauses(report: &Value) -> (u64, f64) {
    let pauses = &report["events"][0]["trust"]["pauses"];
    (pauses["count"].as_u64().unwrap(), pauses["total"].as_f64().unwrap() / 1e6)
}

fn allocate(jvm: &mut Jvm, options: &str) -> Recording {
    let recording = Recording::start(jvm, &format!("--live -i 16k {options}"));
    jvm.send_line("");
    jvm.wait_for_line("DONE");
    recording
}

fn assert_kinds(jdk: &Jdk, collector: &str, flags: &[&str]) -> Recorded {
    let java = jdk.java("Retainers kinds").collector(collector).flags(flags).flag("-Xmx512m");
    let mut jvm = java.checking_jni().start();
    let recorded = allocate(&mut jvm, "--roots=40s").stop();
    let report = recorded.report("");
    let map = ["java.util.HashMap.table", "java.util.HashMap$Node.value"];
    let concurrent = "java.util.concurrent.ConcurrentHashMap";
    let thread_local = [
        "[thread local Retainers.CONTEXT]",
        "java.lang.Thread.threadLocals",
        "java.lang.ThreadLocal$ThreadLocalMap.table",
        "java.lang.ThreadLocal$ThreadLocalMap$Entry.value",
        LIST,
    ];
    let known: [(&str, &[&str]); 14] = [
        ("inList", &["Retainers.LIST", LIST]),
        (
            "inLinkedList",
            &["Retainers.LINKED", "java.util.LinkedList.first", "java.util.LinkedList$Node.item"],
        ),
        ("inHashMap", &["Retainers.HASHED", map[0], map[1]]),
        ("inLinkedHashMap", &["Retainers.ORDERED", map[0], map[1]]),
        ("inTreeMap", &["Retainers.SORTED", "java.util.TreeMap.root", "java.util.TreeMap$Entry.value"]),
        (
            "inConcurrentMap",
            &["Retainers.CONCURRENT", &format!("{concurrent}.table"), &format!("{concurrent}$Node.val")],
        ),
        ("inChain", &["Retainers.chain", "Retainers$Link.next", "Retainers$Link.payload"]),
        ("inInheritedField", &["Retainers$Registry.INSTANCE", "Retainers$Base.inherited"]),
        ("inOwnField", &["Retainers$Registry.INSTANCE", "Retainers$Derived.own"]),
        ("inStaticOfSubclass", &["Retainers$Derived.ofClass"]),
        ("inLambda", &["Retainers.lambda", "Retainers$$Lambda.arg$1"]),
        ("inThreadLocal", &thread_local),
        ("inSoftReference", &["Retainers.REFERENCES", LIST, "java.lang.ref.Reference.referent"]),
        ("inLocal", &["[local in Retainers.inLocal]"]),
    ];
    let is_whole = |bytes: f64| bytes > 0.75 * BYTES;
    for (method, path) in known {
        let found = paths_of(&report, method);
        assert!(
            found.len() == 1 && found[0].0 == path && is_whole(found[0].1),
            "{collector} {flags:?} {method}: {found:?} in {}",
            report["retained"]
        );
    }
    let found = paths_of(&report, "inClassValue");
    assert!(found.len() == 1 && found[0].0[..2] == ["[class]", "java.lang.Class.classValueMap"], "{found:?}");
    if jdk.version >= 21 {
        let found = paths_of(&report, "inVirtualThread");
        let is_local = |root: &str| root.starts_with("[local in") && root.to_lowercase().contains("virtual");
        assert!(
            found.len() == 1 && is_local(found[0].0[0]) && is_whole(found[0].1),
            "{collector}: {found:?}"
        );
    }
    assert!(
        rows(&report).iter().all(|row| !texts(&row["path"]).is_empty()),
        "{collector}: {}",
        report["retained"]
    );
    let live = recorded.collapsed("");
    for method in ["Retainers.inWeakReference", "Retainers.inNothing"] {
        assert_eq!(live.under(method).count("long[]"), 0, "{collector} {method}");
    }
    assert!(!jvm.stdout().contains("WARNING"), "{}", jvm.stdout());
    println!("JDK {} {collector} {flags:?}: {:?} pauses and ms", jdk.version, pauses(&report));
    recorded
}

fn each_kind_of_root_and_collection_is_one_path(jdk: &Jdk) {
    jdk.collectors().into_iter().for_each(|collector| drop(assert_kinds(jdk, collector, &[])));
}
on_jdks!(each_kind_of_root_and_collection_is_one_path: jdk25; ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27);

fn paths_are_found_with_every_layout_of_objects(jdk: &Jdk) {
    let header =
        if jdk.version >= 25 { "-XX:+UseCompactObjectHeaders" } else { "-XX:-UseCompressedClassPointers" };
    for flag in ["-XX:-UseCompressedOops", header, "-XX:ObjectAlignmentInBytes=32", "-Xshare:off"] {
        assert_kinds(jdk, G1, &[flag]);
    }
}
on_jdks!(paths_are_found_with_every_layout_of_objects: jdk25; ignored jdk11, jdk17, jdk21, jdk27);

#[test]
fn paths_are_in_the_summary_the_page_and_the_jdks_reference_chains() {
    let jdk = Jdk::any();
    let recorded = assert_kinds(jdk, G1, &[]);
    let summary = jprof("report --limit 0").arg(recorded.path()).run().success().stdout;
    assert!(
        summary.contains("Retainers.LIST → ArrayList.elementData") && summary.contains("1 safepoint pause"),
        "{summary}"
    );
    let page = recorded.path().with_extension("html");
    jprof("convert -f").arg(&page).arg(recorded.path()).run().success();
    let report = jprof("report --json --limit 0").arg(&page).run().success().stdout;
    let (stored, original) = (serde_json::from_str(&report).unwrap(), recorded.report(""));
    assert_eq!(paths_of(&stored, "inThreadLocal"), paths_of(&original, "inThreadLocal"));
    let chains =
        jdk.tool("jfr").args(["print", "--events", "OldObjectSample"]).arg(recorded.path()).run().success();
    for text in ["elementData : java.util.ArrayList", "LIST : java.lang.Class Class Name: Retainers"] {
        assert!(chains.stdout.contains(text), "{text}");
    }
}

fn the_leak_comes_before_the_larger_cache(jdk: &Jdk) {
    let has_flag = |collector: &&str| [G1, "-XX:+UseParallelGC", ZGC].iter().any(|it| collector.contains(it));
    for collector in jdk.collectors().into_iter().filter(has_flag) {
        let jvm = jdk.java("Incidents heap-leak 600").collector(collector).flag("-Xmn16m").start();
        let recorded = Recorded::empty();
        jprof("-d 4 --live --roots -i 128k -f").arg(recorded.path()).arg(jvm.pid()).run().success();
        let report = recorded.report("");
        let first = &rows(&report)[0];
        assert_eq!(
            texts(&first["path"]),
            ["Incidents.LISTENERS", LIST],
            "{collector}: {}",
            report["retained"]
        );
        assert_eq!(texts(&first["stack"]).last(), Some(&"Incidents.openSession"));
        assert!(
            rows(&report).iter().any(|row| row["path"][0] == "Incidents.RECENT"),
            "{}",
            report["retained"]
        );
        println!("{collector}: {} B/s, {:?} pauses and ms", first["bytes_per_second"], pauses(&report));
    }
}
on_jdks!(the_leak_comes_before_the_larger_cache: jdk25; ignored jdk11, jdk17, jdk21, jdk27);

/// No machine follows a list of six million nodes in 10 ms.
#[test]
fn a_walk_that_runs_out_of_time_says_what_it_has_missed() {
    let mut jvm = Jdk::any().java("Retainers ballast 12").collector(G1).flag("-Xmx1g").start();
    let report = allocate(&mut jvm, "--roots=10ms").stop().report("");
    let missed = rows(&report).last().unwrap();
    assert!(
        texts(&missed["path"]).is_empty() && missed["bytes"].as_f64().unwrap() > 0.75 * BYTES,
        "{missed}"
    );
    let notes = texts(&report["events"][0]["trust"]["notes"]);
    assert!(notes.iter().any(|note| note.contains("ran out of its 10 ms")), "{notes:?}");
    println!("{:?} pauses and ms", pauses(&report));
}

fn a_small_leak_is_found_beside_huge_collections(jdk: &Jdk) {
    for collector in jdk.collectors().into_iter().filter(|it| it.contains(G1) || it.contains(ZGC)) {
        let mut jvm = jdk.java("Retainers ballast 12").collector(collector).flag("-Xmx2g").start();
        let report = allocate(&mut jvm, "--roots=40s").stop().report("");
        assert_eq!(paths_of(&report, "inList")[0].0, ["Retainers.LIST", LIST], "{collector}");
        let end = ["Retainers.chain", "Retainers$Link.next", "Retainers$Link.payload"];
        assert_eq!(paths_of(&report, "atEndOfChain")[0].0, end, "{collector}");
        println!("{collector}: {:?} pauses and ms", pauses(&report));
    }
}
on_jdks!(a_small_leak_is_found_beside_huge_collections: jdk25; ignored jdk11, jdk17, jdk21);

#[test]
fn windows_and_the_exit_have_paths() {
    let java = Jdk::any().java("Incidents heap-leak 6").collector(G1).flag("-Xmn16m");
    let mut jvm = java.agent("start,live,roots,interval=128k,loop=2s,file=window-%n.jfr").start();
    jvm.finish().success();
    let files = std::fs::read_dir(jvm.path("")).unwrap().map(|entry| entry.unwrap().path());
    let windows: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "jfr")).collect();
    let report: Value =
        serde_json::from_str(&jprof("report --json").args(&windows).run().success().stdout).unwrap();
    assert!(windows.len() >= 3 && pauses(&report).0 >= 2, "{windows:?} {:?}", pauses(&report));
    assert_eq!(rows(&report)[0]["path"][0], "Incidents.LISTENERS", "{}", report["retained"]);
}

#[test]
fn there_is_no_walk_and_no_list_without_the_flag() {
    let mut jvm = Jdk::any().java("Retainers kinds").start();
    let report = allocate(&mut jvm, "").stop().report("");
    assert!(report["retained"].is_null() && report["events"][0]["trust"]["pauses"].is_null());
}
