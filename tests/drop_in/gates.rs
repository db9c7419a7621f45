//! Thread filters, `--begin` and `--end`.

use std::collections::BTreeSet;

use crate::harness::*;

/// The threads of stacks that begin with `[NAME tid=N]`.
fn threads(profile: &Collapsed) -> BTreeSet<&str> {
    profile.stacks.iter().map(|stack| stack.frames[0][1..].split(" tid=").next().unwrap()).collect()
}

fn wall_samples_only_the_chosen_threads(jdk: &Jdk) {
    let output = jdk.java("Chosen").arg(agent_library()).run().success();
    let recording = |name: &str| {
        let lines = output.stdout.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        Collapsed::parse(&Vec::from_iter(lines).join("\n"))
    };
    let named = recording("named");
    let mut named = threads(&named);
    // Some builds of JDK 8 do not tell the kernel that name.
    assert!(named.remove("VM Thread") || jdk.version == 8);
    assert_eq!(named, ["pool-1", "pool-new"].into());

    let excluded = recording("excluded");
    let (pool, others): (Vec<_>, Vec<_>) =
        threads(&excluded).into_iter().partition(|it| it.starts_with("pool-"));
    assert_eq!(pool, ["pool-2"]);
    assert!(others.contains(&"main") && others.contains(&"other-new"), "{others:?}");

    assert_eq!(threads(&recording("added")), ["pool-2"].into());

    let tasks = recording("tasks");
    assert_eq!((threads(&tasks), tasks.count("leftOutTask")), (["worker"].into(), 0));
    // The error of 400 samples is 5%, and a loaded machine makes some stand for several.
    let covered = tasks.count("chosenTask") as f64 / 1e6 / output.figure("CHOSEN_MS");
    assert!((0.6..1.4).contains(&covered), "{covered}");

    if jdk.version >= 21 {
        let virtual_threads = recording("virtual");
        let chosen = virtual_threads.under("chosenVirtualThread");
        assert!(chosen.count("Chosen.spin") > 0 && chosen.count("parkNanos") > 0);
        assert_eq!(virtual_threads.count("leftOutVirtualThread"), 0);
    }
}
on_jdks!(wall_samples_only_the_chosen_threads: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

#[test]
fn a_filter_is_told_of_and_leaves_cpu_whole() {
    let mut jvm = Jdk::any().java("Truth split 900").start();
    let recorded = Recording::of_cpu_seconds(&mut jvm, "-e cpu,wall --ithread Finalizer", 0.7);
    assert_eq!(threads(&recorded.collapsed("-e wall --threads --state all")), ["Finalizer"].into());
    assert!(recorded.collapsed("-e cpu").count("Truth.split") > 0);
    let notes = Vec::from_iter(recorded.trust().iter().map(|trust| trust["notes"].to_string()));
    assert!(
        !notes[0].contains("filter") && notes[1].contains("only the threads named 'Finalizer'"),
        "{notes:?}"
    );
}
