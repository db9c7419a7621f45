//! async-profiler's own jar, with each way in which it finds a library.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::library::{Library, Transcript, with_both};
use super::readers::{Form, work};
use super::session::{API, Session, api_jar, drive};
use super::text::Text;
use crate::formats::read_otlp;
use crate::harness::{Collapsed, Jdk, Run, scratch};

/// The methods of `AsyncProfilerMXBean`.
fn use_the_bean_s_methods(library: Library, client: &mut Session) {
    let version = client.call("getVersion");
    client.readers.require(version == "4.6", || format!("the version is {version}"));
    client.call("start cpu 10000000");
    library.assert_records_in(&client.jvm);
    client.call("start cpu 0");
    client.work("first", "cpu");
    client.profile("dumpCollapsed SAMPLES", Form::Collapsed, work("cpu", "first"));
    client.call("stop");
    client.call("stop");
    client.work("unseen", "cpu");
    client.call("resume cpu 0");
    client.work("second", "cpu");
    client.call("stop");
    let metrics = client.ask(&["execute", "metrics"]);
    // jprof ends it with a figure of its own.
    client.note("metrics", metrics.split("agent_cpu_ns_total").next().unwrap());

    let both = work("cpu", "first+second");
    let samples = Collapsed::parse(&client.profile("dumpCollapsed SAMPLES", Form::Collapsed, both));
    let counted: u64 = client.call("getSamples").parse().unwrap();
    let agree = counted == samples.total() && metrics.contains(&format!("samples_total {counted}\n"));
    client.readers.require(agree, || format!("getSamples gives {counted}, with {metrics}for {samples}"));
    let nanos = Collapsed::parse(&client.ask(&["dumpCollapsed", "TOTAL"])).count("Load.spin");
    client.readers.require((200_000_000..600_000_000).contains(&nanos), || format!("400 ms are {nanos} ns"));
    client.profile("dumpTraces 0", Form::Traces, both);
    client.profile("dumpFlat 0", Form::Flat, both);
    for method in ["dumpTraces", "dumpFlat"] {
        let text = Text::parse(&client.ask(&[method, "1"]));
        let rows = text.map(|text| text.traces.stacks.len() + text.flat.stacks.len());
        client.readers.require(rows == Ok(1), || format!("{method}(1) gives {rows:?} rows"));
    }
    client.call("dumpOtlp SAMPLES");
    if let Some(read) = read_otlp(&[client.jvm.path("answer")]) {
        let stacks = Collapsed::parse(&read.stdout);
        let has_both = stacks.count("Drive.first") > 0 && stacks.count("Drive.second") > 0;
        client.readers.require(has_both && stacks.count("unseen") == 0, || format!("OTLP has {stacks}"));
    }

    for (event, interval) in [("alloc", 1 << 20), ("lock", 0)] {
        client.call(&format!("start {event} {interval}"));
        client.work("third", event);
        client.call("stop");
        client.profile("dumpCollapsed SAMPLES", Form::Collapsed, work(event, "third"));
    }
}

fn every_method_works(jdk: &Jdk) {
    with_both(|library, readers| {
        let mut client = Session::with(library, jdk, readers);
        use_the_bean_s_methods(library, &mut client);
        client.execute("start,event=wall,filter,threads");
        client.call("addThread worker");
        client.work("first", "wall");
        client.call("removeThread worker");
        client.call("addThread null");
        client.work("unseen", "wall");
        client.call("stop");
        let chosen = client.profile("dumpCollapsed SAMPLES", Form::Collapsed, work("wall", "first"));
        let chosen = Collapsed::parse(&chosen);
        let (caller, worker) = (chosen.count("Drive.main"), chosen.count("ThreadPoolExecutor.runWorker"));
        let threads = BTreeSet::from_iter(chosen.stacks.iter().map(|stack| &stack.frames[0]));
        let are_all = caller > 0 && worker > 0 && threads.len() == 2;
        client.readers.require(are_all, || format!("the two threads that were added have {chosen}"));
        client.exit()
    });
}
on_jdks!(every_method_works: jdk25; ignored jdk8, jdk17);

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn as_a_java_agent_it_starts_a_recording_and_its_bean_has_every_method() {
    with_both(|library, readers| {
        let java = drive(Jdk::any()).flag(format!("-Done.profiler.libraryPath={}", library.path().display()));
        let agent = format!("-javaagent:{}=start,event=alloc", api_jar().display());
        let mut client = Session::of(java.flag(agent), readers);
        client.work("first", "alloc");
        client.load(&["bean"]);
        client.call("stop");
        client.profile("dumpCollapsed SAMPLES", Form::Collapsed, work("alloc", "first"));
        use_the_bean_s_methods(library, &mut client);
        client.exit()
    });
}

/// Gets the profiler from this class with no path, and calls each native method.
fn record_briefly(library: Library, class: &str, mut client: Session) -> Transcript {
    client.load(&["static", class, "getInstance"]);
    client.call("start alloc 0");
    library.assert_records_in(&client.jvm);
    client.call("addThread null");
    client.work("first", "alloc");
    client.call("stop");
    client.call("getSamples");
    client.call("dumpOtlp TOTAL");
    client.profile("dumpCollapsed SAMPLES", Form::Collapsed, work("alloc", "first"));
    client.exit()
}

fn a_library_that_is_an_agent_is_found(jdk: &Jdk) {
    with_both(|library, readers| {
        let mut transcript = Transcript::new();
        for file in [library.path(), library.agent()] {
            let java = drive(jdk).jars([api_jar()]).flag(format!("-agentpath:{}", file.display()));
            transcript.extend(record_briefly(library, API, Session::of(java, readers)));
        }
        transcript
    });
}
on_jdks!(a_library_that_is_an_agent_is_found: jdk25; ignored jdk8, jdk17);

/// The jar extracts the first `linux-x64/libasyncProfiler.so` of the class path, and deletes the copy once it is loaded.
#[test]
fn a_library_before_the_jar_s_own_is_extracted() {
    with_both(|library, readers| {
        let directory = scratch();
        library.copy_to(&directory.path().join("linux-x64/libasyncProfiler.so"));
        let java = drive(Jdk::any()).jars([directory.path().to_owned(), api_jar()]);
        let java = java.flag(format!("-Done.profiler.extractPath={}", directory.path().display()));
        record_briefly(library, API, Session::of(java, readers))
    });
}

/// Moves the jar's classes to the package `own.shadings`, whose name is as long, and leaves its libraries out.
fn shade(directory: &Path) {
    Jdk::any().tool("jar").arg("xf").arg(api_jar()).arg("one").current_dir(directory).run().success();
    fs::create_dir_all(directory.join("own/shadings")).unwrap();
    for class in fs::read_dir(directory.join("one/profiler")).unwrap().flatten() {
        let mut bytes = fs::read(class.path()).unwrap();
        while let Some(at) = bytes.windows(12).position(|it| it == b"one/profiler") {
            bytes[at..at + 12].copy_from_slice(b"own/shadings");
        }
        fs::write(directory.join("own/shadings").join(class.file_name()), bytes).unwrap();
    }
    fs::remove_dir_all(directory.join("one")).unwrap();
}

fn a_shaded_copy_binds_the_library_on_the_library_path(jdk: &Jdk) {
    let directory = scratch();
    with_both(|library, readers| {
        if library == Library::AsyncProfiler {
            shade(directory.path());
        }
        let path = format!("-Djava.library.path={}", library.agent().parent().unwrap().display());
        let java = drive(jdk).jars([directory.path().to_owned()]).flag(path);
        record_briefly(library, "own.shadings.AsyncProfiler", Session::of(java, readers))
    });
}
on_jdks!(a_shaded_copy_binds_the_library_on_the_library_path: jdk25; ignored jdk8, jdk17);
