//! Spans follow tasks through executors, futures and fork-join pools whose workers are older than the recording.

use std::collections::BTreeMap;

use jprof_profile::formats;
use jprof_profile::model::SpanKind;
use jprof_profile::transform::{IndexedSpan, SpanIndex};
use serde_json::Value;

use crate::harness::{Java, Jdk, Jvm, Recorded, Recording, Run, jprof, maven};

const MS: u64 = 1_000_000;
const TRACES: &str = "--trace Tasks.vi* --trace Tasks.work";

/// Each method of `Tasks`, with the calls of `work` that are within it, and its tasks.
const EXPECTED: [(&str, usize, usize); 16] = [
    ("viaAsyncSuppliers", 5, 5),
    ("viaCompletionService", 1, 1),
    ("viaDelay", 1, 1),
    ("viaExecute", 3, 3),
    ("viaForkJoin", 9, 16),
    ("viaInvokeAll", 3, 3),
    ("viaItself", 64, 64),
    ("viaNewWorker", 1, 1),
    ("viaOwnThread", 1, 1),
    ("viaPeriod", 0, 0),
    ("viaQueue", 1, 2),
    ("viaRejection", 0, 0),
    ("viaSameThread", 1, 0),
    ("viaSilentOverride", 2, 2),
    ("viaTheirCompleter", 0, 0),
    ("viaParallelStream", 16, 7),
];

/// A traced method's span, with those below it on any thread.
struct Tree {
    root: IndexedSpan,
    works: usize,
    /// In the order in which they began, with their names.
    tasks: Vec<(IndexedSpan, String)>,
}

fn trees(recorded: &Recorded) -> BTreeMap<String, Tree> {
    let index = SpanIndex::of(&formats::read(&recorded.path()).unwrap().profile);
    let roots = index.inherit(|position, of_parent: Option<usize>| of_parent.unwrap_or(position));
    let mut trees = BTreeMap::new();
    for (span, &root) in index.spans().iter().zip(&roots) {
        let root = index.spans()[root];
        let method = index.name(&root).trim_start_matches("Tasks.").to_owned();
        let tree = trees.entry(method).or_insert(Tree { root, works: 0, tasks: Vec::new() });
        tree.works += usize::from(index.name(span) == "Tasks.work");
        tree.tasks.extend((span.kind == SpanKind::Task).then(|| (*span, index.name(span).to_owned())));
    }
    trees.values_mut().for_each(|tree| tree.tasks.sort_by_key(|(task, _)| task.start));
    trees
}

fn start(java: Java) -> Jvm {
    // A parallel stream's number of tasks depends on that of the workers.
    java.flag("-Djava.util.concurrent.ForkJoinPool.common.parallelism=2").checking_jni().start()
}

fn run(jvm: &mut Jvm, command: &str) {
    jvm.send_line(command);
    jvm.wait_for_line(&format!("DONE {command}"));
}

fn context_follows_each_kind_of_task(jdk: &Jdk) {
    let mut jvm = start(jdk.java("Tasks"));
    let recording = Recording::start(&jvm, &format!("{TRACES} --trace Tasks.handle -e wall -i 10ms"));
    run(&mut jvm, "all");
    let trees = trees(&recording.dump());
    let counts = |method: &str| (trees[method].works, trees[method].tasks.len());
    for (method, works, tasks) in EXPECTED {
        assert_eq!(counts(method), (works, tasks), "{method}");
    }
    if jdk.version >= 21 {
        assert_eq!([counts("virtualThreads"), counts("virtualScope")], [(3, 3), (1, 1)]);
    }
    // Two runs of the periodic task, six of the one that submits itself, and one on each pool at the end.
    assert_eq!(counts("work"), (13, 0));

    assert_eq!(trees["viaExecute"].tasks[0].1, "Tasks$Touchy");
    assert_eq!(trees["viaCompletionService"].tasks[0].1, "Tasks$$Lambda");
    let Tree { root, tasks, .. } = &trees["viaQueue"];
    assert!((100 * MS..root.duration.0).contains(&tasks[1].0.queued.0), "{tasks:?}");
    let Tree { root, tasks, .. } = &trees["viaDelay"];
    assert!(tasks[0].0.queued.0 < root.duration.0 - 200 * MS, "the delay counts as queued: {tasks:?}");
    let completed = trees["viaTheirCompleter"].root.start.0;
    // A stage that another's thread happens to run is part of that one's task.
    let Tree { works, tasks: stages, .. } = &trees["viaStages"];
    assert_eq!(*works, 9);
    assert!(stages.iter().all(|(stage, _)| stage.start.0 - stage.queued.0 >= completed), "{stages:?}");
    assert_eq!(stages.iter().filter(|(stage, _)| stage.queued.0 > 0).count(), 4, "{stages:?}");

    run(&mut jvm, "tail");
    let recorded = recording.stop();
    let report = jprof("report --json --slow --span Tasks.handle").arg(recorded.path()).run().success();
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    assert_eq!(report["slow"][0]["method"], "Tasks.reloadCatalogue", "{:#}", report["slow"]);

    let waiting = |states: &str| {
        let stacks = recorded.collapsed(&format!("-e wall --state {states}"));
        stacks.under("ThreadPoolExecutor.getTask").count("LockSupport.park")
    };
    let (idle, not_idle) = (waiting("idle"), waiting("wait,lock,sleep"));
    // A worker also waits for its queue's lock there. One of the five that was never idle would be a fifth.
    assert!(idle > 100 && not_idle < idle / 20, "waiting workers: {idle} idle and {not_idle} not");
    assert!(!jvm.stdout().contains("WARNING"), "{}", jvm.stdout());
}
on_jdks!(
    context_follows_each_kind_of_task: jdk8, jdk21, jdk25;
    ignored jdk11, jdk17, jdk22, jdk23, jdk24, jdk26, jdk27
);

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn context_follows_tasks_through_the_pools_of_tomcat_jetty_and_netty() {
    let libraries = [
        "org.apache.tomcat.embed:tomcat-embed-core:10.1.55",
        "org.eclipse.jetty:jetty-util:12.1.15",
        "io.netty:netty-common:4.1.128.Final",
    ];
    let Some(jars) = libraries.into_iter().map(maven::jars).collect::<Option<Vec<_>>>() else { return };
    let mut jvm = start(Jdk::any().java("Tasks").jars(jars.concat()));
    let recording = Recording::start(&jvm, TRACES);
    run(&mut jvm, "all");
    let trees = trees(&recording.stop());
    assert_eq!(
        (trees["viaLibraries"].works, trees["viaLibraries"].tasks.len(), trees["work"].works),
        (6, 6, 16)
    );
}
