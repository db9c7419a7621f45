//! `--live` in programs that never collect their old generation: what it shows, and what it does to the heap.

use std::fs;

use crate::harness::{Collapsed, Jdk, Jvm, Output, Recorded, Recording, Run, jprof, wait_until};

const MB: f64 = 1e6;
const G1: &str = "-XX:+UseG1GC";
const ZGC: &str = "-XX:+UseZGC";
/// Whatever survives two young collections is old.
const SMALL_YOUNG: [&str; 3] = ["-Xmx1g", "-Xmn16m", "-XX:MaxTenuringThreshold=1"];

/// The flags of each collector, and of each generational variant.
fn collectors(jdk: &Jdk) -> Vec<Vec<&'static str>> {
    let variant = |collector| match (collector, jdk.version) {
        (ZGC, 21..=23) => Some("-XX:+ZGenerational"),
        ("-XX:+UseShenandoahGC", 25..) => Some("-XX:ShenandoahGCMode=generational"),
        _ => None,
    };
    let flags = |collector| [Some(vec![collector]), variant(collector).map(|flag| vec![collector, flag])];
    jdk.collectors().into_iter().flat_map(flags).flatten().collect()
}

fn start(jdk: &Jdk, program: &str, collector: &[&str], heap: &[&str]) -> Jvm {
    let java = jdk.java(program).collector(collector[0]).flags(&collector[1..]).flags(heap);
    java.flag("-Xlog:gc:file=gc.log").start()
}

fn run_scenario(jvm: &mut Jvm) {
    jvm.send_line("");
    jvm.wait_for_line("DONE");
}

fn gc_log(jvm: &Jvm) -> String {
    fs::read_to_string(jvm.path("gc.log")).unwrap()
}

fn stop(jvm: &Jvm) -> (Collapsed, Output) {
    let output = jprof("stop --total -o collapsed").arg(jvm.pid()).run().success();
    (Collapsed::parse(&output.stdout), output)
}

/// Stops a recording whose objects must all have been examined.
#[track_caller]
fn examined(jvm: &Jvm) -> Collapsed {
    let (profile, output) = stop(jvm);
    assert!(!output.stderr.contains("Reachability"), "{}", output.stderr);
    profile
}

/// Generational ZGC follows a part of each site's objects, of which the last may stand for a quarter of all.
#[track_caller]
fn assert_megabytes(collector: &[&str], profile: &Collapsed, method: &str, expected: f64, percent: f64) {
    let found = profile.count(&format!("Survivors.{method}")) as f64 / MB;
    println!("{collector:?}: {method} has {found:.1} MB of {expected}");
    let percent = if collector[0] == ZGC { percent + 25.0 } else { percent };
    assert!((found / expected - 1.0).abs() * 100.0 <= percent, "{collector:?} {method}: {profile:?}");
}

fn what_died_in_the_old_generation_is_left_out_and_the_leak_is_shown(jdk: &Jdk) {
    for collector in collectors(jdk) {
        let mut jvm = start(jdk, "Survivors old", &collector, &SMALL_YOUNG);
        jprof("start --live -i 16k").arg(jvm.pid()).run().success();
        run_scenario(&mut jvm);
        let profile = examined(&jvm);
        // 500 samples have a standard deviation of 4.5%.
        assert_megabytes(&collector, &profile, "kept", 8.0, 20.0);
        assert_eq!(profile.count("Survivors.dropped"), 0, "{collector:?}");
        let log = gc_log(&jvm);
        assert!(!log.contains("Pause Full") && (collector[0] == ZGC || !log.contains("Jvmti")), "{log}");
    }
}
on_jdks!(what_died_in_the_old_generation_is_left_out_and_the_leak_is_shown:
    jdk25; ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27);

fn assert_holders(jdk: &Jdk, collector: &[&str]) {
    let mut jvm = start(jdk, "Survivors holders", collector, &SMALL_YOUNG);
    jprof("start --live -i 16k").arg(jvm.pid()).run().success();
    run_scenario(&mut jvm);
    let profile = examined(&jvm);
    let frames = ["inPlatformFrame", "inRunningFrame", "inVirtualFrame"];
    for method in frames.into_iter().chain(["inThreadLocal", "softly", "inLambda", "inUsedLoader"]) {
        // 125 samples have a standard deviation of 9%.
        assert_megabytes(collector, &profile, method, 2.0, 40.0);
    }
    for method in ["Survivors.weakly", "Survivors.inUnusedLoader"] {
        assert_eq!(profile.under(method).count("long[]"), 0, "{collector:?} {method}");
    }
}

fn every_kind_of_root_keeps_its_objects(jdk: &Jdk) {
    assert_holders(jdk, &[G1]);
    // The frames that hold objects are compiled, by each compiler.
    for compiler in ["-XX:-TieredCompilation", "-XX:TieredStopAtLevel=1"] {
        assert_holders(jdk, &[G1, "-Xcomp", "-XX:CompileCommand=compileonly,Survivors::in*", compiler]);
    }
    assert_holders(jdk, &["-XX:+UseParallelGC", "-XX:-UseCompressedOops"]);
    let headers =
        if jdk.version >= 25 { "-XX:+UseCompactObjectHeaders" } else { "-XX:-UseCompressedClassPointers" };
    assert_holders(jdk, &["-XX:+UseSerialGC", headers]);
}
on_jdks!(every_kind_of_root_keeps_its_objects: jdk25; ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27);

fn objects_are_found_while_they_move_and_their_holders_change(jdk: &Jdk) {
    for collector in [G1, "-XX:+UseParallelGC", "-XX:+UseSerialGC"] {
        let mut jvm = start(jdk, "Survivors restless", &[collector], &SMALL_YOUNG);
        jprof("start --live -i 16k").arg(jvm.pid()).run().success();
        run_scenario(&mut jvm);
        wait_until("young collections", || gc_log(&jvm).contains("GC(10)"));
        let arrays = examined(&jvm).filter(|stack| stack.leaf().contains("long[]"));
        assert_megabytes(&[collector], &arrays, "restless", 8.0, 20.0);
    }
}
on_jdks!(objects_are_found_while_they_move_and_their_holders_change: jdk25; ignored jdk11, jdk17, jdk21, jdk27);

#[test]
fn a_queue_is_reachable_while_its_consumer_cuts_the_links_at_its_head() {
    let mut jvm = start(Jdk::any(), "Survivors backlog", &[G1], &SMALL_YOUNG);
    jprof("start --live -i 16k").arg(jvm.pid()).run().success();
    run_scenario(&mut jvm);
    assert_megabytes(&[G1], &examined(&jvm), "enqueue", 8.1, 20.0);
}

#[test]
fn a_heap_that_cannot_be_examined_is_said_to_be_so() {
    // The marks' index alone would take 16 MB for this heap.
    let heap = ["-Xmx256g", "-Xms64m", "-Xmn16m", "-XX:MaxTenuringThreshold=1"];
    let mut jvm = start(Jdk::any(), "Survivors old", &["-XX:+UseSerialGC"], &heap);
    jprof("start --live -i 16k --memlimit 16m").arg(jvm.pid()).run().success();
    run_scenario(&mut jvm);
    let (profile, output) = stop(&jvm);
    assert!(output.stderr.contains("never checked, because this heap takes a higher --memlimit"), "{output}");
    assert_megabytes(&["-XX:+UseSerialGC"], &profile, "kept", 8.0, 20.0);
}

/// The most megabytes in use after any young pause of G1, and the number of its pauses.
fn g1_figures(jvm: &Jvm) -> (u64, usize) {
    let log = gc_log(jvm);
    let after = |line: &str| line.split_once("->")?.1.split_once('M')?.0.parse().ok();
    let sizes: Vec<u64> = log.lines().filter(|line| line.contains("Pause Young")).filter_map(after).collect();
    (sizes.iter().copied().max().unwrap(), sizes.len())
}

fn humongous_arrays_are_freed_as_early_as_ever_and_all_that_leak_are_shown(jdk: &Jdk) {
    // No marking cycle starts, so only eager reclaim frees the arrays.
    let heap = [
        "-Xms512m",
        "-Xmx512m",
        "-Xmn8m",
        "-XX:-G1UseAdaptiveIHOP",
        "-XX:InitiatingHeapOccupancyPercent=100",
    ];
    let [without, with] = [false, true].map(|is_recorded| {
        let mut jvm = start(jdk, "Survivors buffers", &[G1], &heap);
        is_recorded.then(|| jprof("start --live").arg(jvm.pid()).run().success());
        run_scenario(&mut jvm);
        if is_recorded {
            let profile = examined(&jvm);
            // An eighth of the heap, of which the first array may come before the thread's first sample point.
            assert_megabytes(&[G1], &profile, "keptBuffer", 67.1, 7.0);
            assert_eq!(profile.count("Survivors.droppedBuffer"), 0);
        }
        assert!(!gc_log(&jvm).contains("Pause Full"));
        g1_figures(&jvm)
    });
    println!("MB after a pause, and pauses: {without:?} without --live, {with:?} with it");
    assert!(with.0 <= without.0 + 6 && with.1 <= without.1 + 2);
}
on_jdks!(humongous_arrays_are_freed_as_early_as_ever_and_all_that_leak_are_shown:
    jdk25; ignored jdk11, jdk17, jdk21, jdk27);

fn assert_large_garbage_is_freed(jdk: &Jdk) {
    let collectors = collectors(jdk);
    for (scenario, collector) in
        ["buffers", "small-buffers"].iter().flat_map(|it| collectors.iter().map(move |c| (it, c)))
    {
        let mut jvm = start(jdk, &format!("Survivors {scenario}"), collector, &["-Xms512m", "-Xmx512m"]);
        jprof("start --live -i 128k").arg(jvm.pid()).run().success();
        run_scenario(&mut jvm);
        let profile = examined(&jvm);
        assert_megabytes(collector, &profile, "keptBuffer", 67.1, 20.0);
        assert_eq!(profile.count("Survivors.droppedBuffer"), 0, "{collector:?}");
        // If the garbage were kept, each of its four heapfuls would take a collection of the whole heap.
        let log = gc_log(&jvm);
        assert!(!log.contains("Pause Full"), "{log}");
    }
}

#[test]
#[ignore = "takes two minutes"]
fn large_garbage_brings_no_full_collection_under_any_collector() {
    [11, 17, 21, 25].into_iter().filter_map(Jdk::find).for_each(assert_large_garbage_is_freed);
}

#[test]
fn a_young_collection_of_zgc_frees_the_garbage_that_is_sampled() {
    for scenario in ["Survivors buffers", "Survivors small-buffers"] {
        let java = Jdk::any().java(scenario).collector(ZGC).flags(["-Xms512m", "-Xmx512m"]);
        let mut jvm = java.flag("-Xlog:gc,gc+heap:file=gc.log").start();
        jprof("start --live -i 128k").arg(jvm.pid()).run().success();
        run_scenario(&mut jvm);
        assert_megabytes(&[ZGC], &examined(&jvm), "keptBuffer", 67.1, 20.0);
        let log = gc_log(&jvm);
        let rows = log.lines().filter_map(|line| line.split_once("Live:").filter(|it| it.0.contains(" y: ")));
        let megabytes =
            |row: &str| row.split_whitespace().find_map(|cell| cell.strip_suffix('M')?.parse().ok());
        let most: u64 = rows.filter_map(|(_, row)| megabytes(row)).max().unwrap();
        println!("{scenario}: at most {most} MB were live in a young collection");
        // The program itself keeps 64 MB. Following every sample would keep all of the young generation.
        assert!(most <= 64 + 32, "{log}");
    }
}

fn first_site(recorded: &Recorded) -> serde_json::Value {
    recorded.report("")["events"][0]["sites"][0].clone()
}

fn a_small_leak_ranks_above_a_large_cache(jdk: &Jdk) {
    let all = collectors(jdk);
    for collector in all.iter().filter(|it| jdk.version != 25 || [G1, ZGC].contains(&it[0])) {
        let mut jvm = start(jdk, "Survivors cache", collector, &SMALL_YOUNG);
        let recording = Recording::start(&jvm, "--live -i 16k");
        run_scenario(&mut jvm);
        let recorded = recording.stop();
        let (all, growing) =
            (recorded.collapsed("--total"), recorded.collapsed("--total --where growth=growing"));
        assert!(all.count("Survivors.cached") > all.count("Survivors.leaked"), "{collector:?} {all:?}");
        println!("{collector:?}: the leak is {:.1}% of what grows", growing.share("Survivors.leaked"));
        assert!(growing.share("Survivors.leaked") >= 90.0, "{collector:?} {growing:?}");
        assert_eq!(first_site(&recorded)["method"], "Survivors.leaked", "{collector:?}");
    }
}
on_jdks!(a_small_leak_ranks_above_a_large_cache: jdk25; ignored jdk11, jdk17, jdk21);

#[test]
fn windows_add_up_to_the_leak() {
    let mut jvm = start(Jdk::any(), "Survivors cache", &[G1], &SMALL_YOUNG);
    let directory = jvm.path("windows");
    fs::create_dir(&directory).unwrap();
    let files = directory.join("%n.collapsed");
    jprof("start --live -i 16k --loop 1s --total -f").arg(files).arg(jvm.pid()).run().success();
    run_scenario(&mut jvm);
    jprof("stop").arg(jvm.pid()).run().success();
    let read = |entry: std::io::Result<fs::DirEntry>| fs::read_to_string(entry.unwrap().path()).unwrap();
    let windows: Vec<String> = fs::read_dir(directory).unwrap().map(read).collect();
    assert!(windows.len() >= 3);
    // 250 samples have a standard deviation of 6.3%.
    assert_megabytes(&[G1], &Collapsed::parse(&windows.concat()), "leaked", 4.0, 26.0);
}

#[test]
fn the_exit_writes_the_leak() {
    let java = Jdk::any().java("Survivors exit").flags(SMALL_YOUNG).flag(G1);
    let mut jvm = java.agent("start,live,alloc=16k,total,file=live.collapsed").start();
    jvm.send_line("");
    jvm.finish().success();
    assert_megabytes(&[G1], &Collapsed::read(jvm.path("live.collapsed")), "kept", 8.0, 20.0);
}
