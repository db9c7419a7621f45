//! async-profiler's natives on a tool's own class, its agent options, and the agent's log.

use std::fs;
use std::path::Path;

use crate::harness::{
    Collapsed, Java, Jdk, Jvm, Run, agent_library, asprof_layout, maven, repository, scratch,
};

/// The keys that release 4.6 compares a command's items with.
const KEYS: &str = "all alloc alluser ann begin chunksize chunktime clock collapsed cpu cstack dot dump end event exclude \
    fdtransfer features file filter flamegraph flat include interval inverted ithread jfr jfropts jfrsync jstackdepth lib \
    list live lock log loglevel loop mcache memlimit metrics minwidth nativelock nativemem nobatch nofree norm nostop otlp \
    proc quiet ratelimit record-cpu resume reverse samples sched sig signal simple start status stop target-cpu threads \
    timeout title tlab total trace traces tree ttsp version wall xthread";

fn embedder(jdk: &Jdk, library: &Path) -> Java {
    let access = (jdk.version >= 24).then_some("--enable-native-access=ALL-UNNAMED");
    jdk.java("Embedder").arg(library).flags(access)
}

fn ask(jvm: &mut Jvm, command: &str) -> String {
    jvm.send_line(command);
    jvm.wait_for_line("DONE").trim().to_owned()
}

fn a_class_with_some_of_the_natives_drives_the_library_from_any_thread(jdk: &Jdk) {
    let mut jvm = embedder(jdk, agent_library()).flag("-Dreflects=true").checking_jni().start();
    assert_eq!(ask(&mut jvm, "start,interval=1ms,tlab,log=agent.log"), "Profiling started|");
    ask(&mut jvm, "work");
    // As with async-profiler, a file that cannot be written leaves the recording running.
    assert_eq!(ask(&mut jvm, "stop,file=/missing/é😀.html"), "IOException: No such file or directory");
    assert!(ask(&mut jvm, "status").starts_with("Profiling is running for "));
    assert_eq!(ask(&mut jvm, "stop,collapsed,file=a%20b.txt"), "OK");
    let profile = Collapsed::read(jvm.path("a%20b.txt"));
    assert!(profile.count("Embedder.spin") > 0, "{profile:?}");
    let samples = ask(&mut jvm, "samples");
    assert!(samples != "0" && ask(&mut jvm, "metrics").contains(&format!("|samples_total {samples}|")));
    assert!(ask(&mut jvm, "start,proc").starts_with("IllegalArgumentException: jprof does not have"));
    let log = fs::read_to_string(jvm.path("agent.log")).unwrap();
    assert!(log.contains("'tlab' is needless") && log.lines().count() == 2, "{log}");
    assert!(log.contains("the directory /missing does not exist") && log.contains("é😀.html"), "{log}");

    assert_eq!(ask(&mut jvm, "race"), "raced");
    ask(&mut jvm, "stop");
    assert_eq!(ask(&mut jvm, "start,quiet,interval=1ms,file=at-exit.folded"), "");
    ask(&mut jvm, "work");
    jvm.close_stdin();
    let output = jvm.finish().success();
    // JDK 8 warns once of a call of its own, whichever library is loaded.
    let warnings = output.stdout.matches("WARNING").count();
    assert!(output.stderr.is_empty() && warnings <= usize::from(jdk.version == 8), "{output}");
    assert!(Collapsed::read(jvm.path("at-exit.folded")).count("Embedder.spin") > 0);
}
on_two_jdks!(a_class_with_some_of_the_natives_drives_the_library_from_any_thread);

#[test]
fn both_libraries_know_every_key_and_the_manual_names_it() {
    let Some(peer) = maven::async_profiler_library() else { return };
    let manual = fs::read_to_string(repository().join("docs/async-profiler.md")).unwrap();
    for key in KEYS.split(' ') {
        assert!(
            [format!("`{key}`"), format!("`{key}="), format!("`{key}[")].iter().any(|it| manual.contains(it)),
            "{key}"
        );
    }
    for library in [&peer, agent_library()] {
        let mut jvm = embedder(Jdk::any(), library).start();
        for key in KEYS.split(' ').chain(["bogus"]) {
            let value = if key == "features" {
                "agct"
            } else if key == "loglevel" {
                "info"
            } else {
                "1"
            };
            // The last action counts, so nothing is started.
            ask(&mut jvm, &format!("{key}={value},version,log=keys.log"));
            let log = fs::read_to_string(jvm.path("keys.log")).unwrap_or_default();
            assert_eq!(log.contains("Unknown argument"), key == "bogus", "{key} in {library:?}: {log}");
        }
    }
}

#[test]
fn the_layouts_library_takes_async_profilers_agent_options_at_start_up_and_by_attach() {
    let (jdk, directory) = (Jdk::any(), scratch());
    let library = directory.path().join("renamed.so");
    fs::copy(asprof_layout().join("lib/libasyncProfiler.so"), &library).unwrap();
    let with =
        |options: &str| jdk.java("Embedder").flag(format!("-agentpath:{}={options}", library.display()));
    let mut jvm = with("START,Interval=1m,flat=50,").start();
    ask(&mut jvm, "work");
    let attach = |options: &str| {
        let mut jcmd = jdk.tool("jcmd");
        jcmd.args([&jvm.pid(), "JVMTI.agent_load"]).arg(&library).arg(format!("\"{options}\""));
        jcmd.run().stdout.lines().last().unwrap().to_owned()
    };
    assert_eq!(attach("status,file=status.txt"), "return code: 0");
    assert_eq!(attach("start,log=attach.log"), "return code: 200");
    assert_eq!(attach("start,interval=x,log=attach.log"), "return code: 100");
    let read = |name| fs::read_to_string(jvm.path(name)).unwrap();
    assert!(read("status.txt").starts_with("Profiling is running for "));
    assert_eq!(read("attach.log"), "jprof: Profiler already started\njprof: Invalid interval\n");
    jvm.close_stdin();
    let stdout = jvm.finish().success().stdout;
    assert!(stdout.starts_with("Profiling started\nREADY\n"), "{stdout}");
    assert!(stdout.contains("--- Execution profile ---") && stdout.contains("  Embedder.spin\n"), "{stdout}");

    let refused = with("start,ratelimit=cpu:10").run().exits_with(1);
    assert!(refused.stderr.contains("option 'ratelimit'") && refused.stdout.is_empty(), "{refused}");
}

#[test]
fn jprofs_own_options_send_the_agents_messages_to_a_log_or_silence_them() {
    let run = |options: &str| {
        let mut jvm =
            Jdk::any().java("Embedder").agent(&format!("start,trace=no.Such.method,{options}")).start();
        jvm.close_stdin();
        (jvm.finish().success().stderr, fs::read_to_string(jvm.path("agent.log")).unwrap_or_default())
    };
    let (stderr, log) = run("log=agent.log");
    assert!(stderr.is_empty() && log.contains("no.Such.method"), "{stderr}\n{log}");
    assert_eq!(run("quiet"), (String::new(), String::new()));
}
