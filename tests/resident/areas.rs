//! Each way to take memory shows in its own area, and in no other.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{OPTIONS, assert_near, fixture, growth, obey, sizes, sizes_now, steady_fixture};
use crate::harness::{Java, Jdk, Recording, Run, scratch, skip, tool};

/// What the JVM and the agent take meanwhile, in megabytes, and the part of a step that may be overhead.
const SLACK: f64 = 4.0;
const OVERHEAD: f64 = 0.05;

/// A command, and the megabytes by which it changes areas.
type Step = (&'static str, &'static [(&'static str, f64)]);

fn assert_steps(java: &Java, steps: &[Step]) {
    let mut jvm = java.start();
    let recording = Recording::start(&jvm, OPTIONS);
    // The first dump and the first samples have the agent touch its own code and tables.
    obey(&mut jvm, "small 8");
    recording.dump();
    let mut before = sizes_now(&recording, &jvm);
    for (command, changes) in steps {
        obey(&mut jvm, command);
        let after = sizes_now(&recording, &jvm);
        for (area, size) in &after {
            let change = size - before[area];
            match changes.iter().find(|(name, _)| name == area) {
                Some(&(_, expected)) => assert_near(
                    &format!("{command}: {area}"),
                    change,
                    expected,
                    SLACK + OVERHEAD * expected.abs(),
                ),
                // The kernel drops the pages of files when the machine is short of memory.
                None if area == "mapped files" && change < 0.0 => {}
                None => assert!(change.abs() <= SLACK, "{command} changed {area} by {change:.1} MB"),
            }
        }
        assert!(changes.iter().all(|(area, _)| after.contains_key(*area)), "{after:?}");
        before = after;
    }
}

fn each_area_grows_alone(jdk: &Jdk) {
    assert_steps(
        &steady_fixture(jdk),
        &[
            ("classes 32", &[("metaspace", 32.0)]),
            ("direct 48", &[("direct buffers", 48.0)]),
            ("file 64", &[("mapped files", 64.0)]),
            ("stacks 32", &[("thread stacks", 32.0)]),
            ("small 64", &[("malloc in use", 64.0)]),
            // The kernel merges these three mappings.
            ("large 80", &[("malloc in use", 80.0)]),
            ("mmap 64", &[("other", 64.0)]),
            ("large 40", &[("malloc in use", 40.0)]),
            ("untouched 256", &[]),
        ],
    );
}
on_jdks!(each_area_grows_alone: jdk25; ignored jdk8, jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27);

const FRAGMENTATION: [Step; 5] = [
    ("holes 128", &[("malloc in use", 8.0), ("malloc free", 120.0)]),
    ("trim 0", &[("malloc free", -120.0)]),
    ("churn 48", &[("malloc free", 48.0)]),
    ("collect 0", &[]),
    ("collect 0", &[]),
];

fn free_chunks_count_while_they_are_resident(jdk: &Jdk) {
    assert_steps(&steady_fixture(jdk), &FRAGMENTATION);
    let one_arena = steady_fixture(jdk).env("MALLOC_ARENA_MAX", "1");
    assert_steps(&one_arena, &[("crumbs 64", &[("malloc in use", 4.0), ("malloc free", 60.0)])]);
}
on_jdks!(free_chunks_count_while_they_are_resident: jdk25; ignored jdk8, jdk11, jdk17, jdk21, jdk27);

#[test]
fn jemalloc_and_tcmalloc_give_their_own_figures() {
    for name in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"] {
        let library = Path::new("/usr/lib").join(format!("{}-linux-gnu", std::env::consts::ARCH)).join(name);
        if !library.exists() {
            return skip(&format!("{name} is missing; run scripts/test")).unwrap_or(());
        }
        let mut jvm = steady_fixture(Jdk::any()).env("LD_PRELOAD", library).start();
        let recording = Recording::start(&jvm, OPTIONS);
        ["large 120", "direct 48"].iter().for_each(|command| obey(&mut jvm, command));
        let now = sizes_now(&recording, &jvm);
        let report = recording.stop().report("");
        assert_near(name, growth(&report, "malloc in use"), 120.0, 12.0);
        assert_near(name, growth(&report, "direct buffers"), 48.0, 1.0);
        assert!(now["other"] < 12.0, "{now:?}");
    }
}

/// Without symbols, metaspace is found by the shape of its lists.
fn a_stripped_libjvm_still_shows_its_metaspace(jdk: &Jdk) {
    let (Some(objcopy), directory) = (tool("objcopy"), scratch()) else { return };
    // Links will do for all but the files from which the JVM finds its home.
    let home = directory.path().join("jdk");
    Command::new("cp").arg("-rs").arg(jdk.home.canonicalize().unwrap()).arg(&home).run().success();
    for file in ["bin/java", "lib/libjli.so", "lib/server/libjvm.so"] {
        fs::remove_file(home.join(file)).unwrap();
        fs::copy(jdk.home.join(file), home.join(file)).unwrap();
    }
    Command::new(objcopy).arg("--strip-all").arg(home.join("lib/server/libjvm.so")).run().success();
    let other_java = format!("shift; exec {} \"$@\"", home.join("bin/java").display());
    assert_steps(
        &steady_fixture(jdk).under(["sh", "-c", &other_java, "sh"]),
        &[("classes 32", &[("metaspace", 32.0)])],
    );
}
on_jdks!(a_stripped_libjvm_still_shows_its_metaspace: jdk25);

#[test]
fn without_pagemap_the_areas_come_from_smaps() {
    if !Command::new("unshare").args(["--mount", "true"]).run().status.success() {
        return skip("no mount namespace can be made").unwrap_or(());
    }
    let hide = "mount --bind /dev/null /proc/$$/pagemap && exec \"$@\"";
    let mut jvm = steady_fixture(Jdk::any()).under(["unshare", "--mount", "sh", "-c", hide, "sh"]).start();
    let recording = Recording::start(&jvm, OPTIONS);
    obey(&mut jvm, "stacks 32");
    sizes_now(&recording, &jvm);
    let report = recording.stop().report("");
    assert_near("thread stacks", growth(&report, "thread stacks"), 32.0, SLACK);
    assert!(report["events"][0]["trust"]["notes"].to_string().contains("pagemap"));
}

/// Before generations, the kernel counts each page of ZGC's heap up to three times.
fn the_heap_counts_once_under_each_collector(jdk: &Jdk) {
    for collector in
        jdk.collectors().into_iter().chain((jdk.version < 14).then_some("-XX:+UseConcMarkSweepGC"))
    {
        let mut jvm = fixture(jdk).collector(collector).flags(["-Xms256m", "-Xmx256m"]).start();
        let recording = Recording::start(&jvm, OPTIONS);
        ["heap 100", "collect 2"].iter().for_each(|command| obey(&mut jvm, command));
        let now = sizes_now(&recording, &jvm);
        let report = recording.stop().report("");
        eprintln!("{collector}: {now:.1?}");
        assert!((100.0..=257.0).contains(&now["heap"]) && sizes(&report, "start_bytes")["heap"] < 40.0);
        assert_eq!(report["resident"]["grew_most"], "heap");
        assert!(now["other"] < 0.05 * now.values().sum::<f64>());
        assert!(now["mapped files"] < 60.0);
    }
}
on_jdks!(the_heap_counts_once_under_each_collector: jdk17; ignored jdk8, jdk11, jdk21, jdk22, jdk23, jdk24, jdk25, jdk26, jdk27);
