//! The commands that each client sends, as its source has them.

use std::fs::{self, File};
use std::io::Read;

use super::library::{Library, with_both};
use super::readers::{Form, work};
use super::session::{STARTED, Session, drive};
use crate::harness::{Jdk, wait_until};

/// `AsyncProfiler.java` of JMH 1.37, with `output=text,collapsed,flamegraph,tree` and then with `output=jfr`.
#[test]
fn jmh() {
    with_both(|library, readers| {
        let mut client = Session::with(library, Jdk::any(), readers);
        client.expect("version", "4.");
        let trial = |client: &mut Session, options: &str, events| {
            for phase in ["unseen", "first"] {
                client.expect(&format!("start,{options}"), STARTED);
                client.work(phase, events);
                client.expect("stop", "Profiling stopped");
            }
        };
        let options = "interval=10000000,framebuf=1000000,title=Mine,width=900,minwidth=0,event=cpu";
        trial(&mut client, options, "cpu");
        for (format, file, form) in [
            ("flat=200,traces=200", "summary-cpu.txt", Form::Text),
            ("collapsed", "collapsed-cpu.csv", Form::Collapsed),
            ("flamegraph", "flame-cpu-forward.html", Form::Flame),
            ("flamegraph,reverse", "flame-cpu-reverse.html", Form::ReversedFlame),
            ("tree", "tree-cpu.html", Form::Tree),
        ] {
            client.expect(&format!("{format},{options},file={file}"), "OK");
            client.file(file, form, work("cpu", "first"));
        }
        trial(&mut client, "alloc,lock,event=cpu,file=jfr-cpu.jfr", "cpu+alloc+lock");
        client.file("jfr-cpu.jfr", Form::Jfr, work("cpu+alloc+lock", "first"));
        client.exit()
    });
}

/// The options that IntelliJ IDEA gives the JVM of a run configuration. It reads the file once the JVM has ended.
fn intellij(jdk: &Jdk) {
    with_both(|library, readers| {
        let options = "start,jfr,event=wall,interval=10ms,jfrsync=profile,cstack=no,file=run.jfr,log=run.log,logLevel=DEBUG";
        let java = drive(jdk).flag(format!("-agentpath:{}={options}", library.agent().display()));
        let mut client = Session::of(java, readers);
        client.work("first", "wall+alloc+lock");
        library.assert_records_in(&client.jvm);
        let transcript = client.exit();
        let is_flawed = library == Library::AsyncProfiler && jdk.version == 8;
        let form = if is_flawed { Form::TheirFlawedJfr } else { Form::SyncedJfr };
        client.file("run.jfr", form, work("wall", "first"));
        // The IDE shows the program's console, so the profiler's lines belong in the log.
        let console = client.jvm.stderr() + &client.jvm.stdout().replace("REPLY <null>\n", "");
        client.readers.require(console.is_empty(), || format!("the console has {console:?}"));
        client.readers.require(client.jvm.path("run.log").exists(), || "there is no log".into());
        transcript
    });
}
on_jdks!(intellij: jdk25; ignored jdk8, jdk17);

/// `SparkAsyncProfiler.scala`, which copies what the file has gained after each `dump`, through one descriptor.
pub fn as_spark(library: Library, client: &mut Session) {
    const EVENTS: &str = "wall+alloc+lock";
    let command = |action| {
        format!(
            "{action},event=wall,interval=10ms,alloc=2m,lock=10ms,chunktime=300s,file=./profile-exec-1.jfr"
        )
    };
    client.expect(&command("start"), STARTED);
    library.assert_records_in(&client.jvm);
    let form = if library == Library::Jprof { Form::Jfr } else { Form::TheirFlawedJfr };
    let path = client.jvm.path("profile-exec-1.jfr");
    let (mut tail, mut copy) = (File::open(&path).expect("the file is there after start"), Vec::new());
    for (phase, so_far) in [("first", "first"), ("second", "first+second"), ("third", "first+second+third")] {
        let is_last = phase == "third";
        client.work(phase, EVENTS);
        if is_last {
            client.execute(&command("stop"));
        }
        client.execute(&command("stop"));
        client.work("unseen", "alloc");
        client.execute(&command("dump"));
        let available = tail.metadata().unwrap().len().saturating_sub(copy.len() as u64);
        if !is_last {
            client.expect(&command("resume"), STARTED);
        }
        (&mut tail).take(available).read_to_end(&mut copy).unwrap();
        client.readers.bytes(&format!("the copy after {phase}"), &copy, form, work(EVENTS, so_far));
    }
    client.readers.require(fs::read(&path).unwrap() == copy, || "the copy differs from the file".into());
}

#[test]
fn spark() {
    with_both(|library, readers| {
        let mut client = Session::with(library, Jdk::any(), readers);
        as_spark(library, &mut client);
        client.exit()
    });
}

/// `ProfilingService.java`, in two of its modes. The test of the real service has them all.
#[test]
fn flink() {
    with_both(|library, readers| {
        let mut client = Session::with(library, Jdk::any(), readers);
        for (event, load, phase) in [("itimer", "cpu", "first"), ("lock", "lock", "second")] {
            let file = format!("manager_{}_2027-01-02_03_04_05.html", event.to_uppercase());
            client.expect(&format!("start,event={event}"), "Profiling started");
            client.work(phase, load);
            client.expect(&format!("stop,file={file}"), "OK");
            client.file(&file, Form::Flame, work(event, phase));
        }
        client.exit()
    });
}

/// `AsyncProfilerService.java`. It asks for the status before each command, and its `stop` does not repeat the format.
#[test]
fn cassandra() {
    with_both(|library, readers| {
        let mut client = Session::with(library, Jdk::any(), readers);
        for (format, events, begun, stopped, form) in [
            ("jfr", "cpu+alloc+lock", "a.jfr", "a.jfr", Form::Jfr),
            ("flamegraph", "alloc", "b.html", "c.html", Form::Flame),
            ("collapsed", "lock", "d.txt", "d.txt", Form::Text),
        ] {
            client.expect("status", "Profiler is not active");
            let list = events.replace('+', ",");
            client.expect(&format!("start,{format},event={list},timeout=600,file={begun}"), STARTED);
            client.work("first", events);
            client.expect("status", "Profiling is running");
            client.execute(&format!("stop,file={stopped}"));
            client.file(stopped, form, work(events, "first"));
        }
        client.execute("start,flamegraph,event=cpu,alloc,timeout=600,file=e.html");
        // Whether this starts depends on the processor.
        client.execute("start,flat,event=cache-misses,timeout=600,file=f.txt");
        client.execute("stop");

        // The usual end is the timeout. The thread sleeps past it, so that it has its samples on a loaded machine.
        client.expect("start,collapsed,event=wall,timeout=1,file=g.txt", STARTED);
        wait_until("the timeout", || {
            client.work("second", "wall");
            client.ask(&["execute", "status"]).starts_with("Profiler is not active")
        });
        client.work("unseen", "wall");
        client.file("g.txt", Form::Collapsed, work("wall", "second"));
        client.expect("start,traces,event=cpu,timeout=600,file=h.txt", STARTED);
        client.work("third", "cpu");
        let transcript = client.exit();
        client.file("h.txt", Form::Traces, work("cpu", "third"));
        transcript
    });
}

/// `ProfilerCommand.java`. Every command has the default event and interval, and ends in a comma.
#[test]
fn arthas() {
    with_both(|library, readers| {
        let mut client = Session::with(library, Jdk::any(), readers);
        ["version=full", "status", "meminfo", "check,event=cpu,interval=10000000,"]
            .into_iter()
            .for_each(|command| _ = client.execute(command));
        // The perf events depend on the release and the machine.
        let list = client.ask(&["execute", "list"]);
        client.note("list", list.split("Perf events:").next().unwrap());

        client.expect("start,event=cpu,interval=10000000,threads,sched,", STARTED);
        client.work("first", "cpu");
        client.expect("dump,event=cpu,file=a.txt,collapsed,interval=10000000,", "OK");
        client.file("a.txt", Form::Collapsed, work("cpu", "first"));
        client.expect("stop,event=cpu,file=b.txt,flat=5,interval=10000000,", "OK");
        client.file("b.txt", Form::Flat, work("cpu", "first"));
        client.work("unseen", "cpu");
        client.expect("resume,event=cpu,interval=10000000,", STARTED);
        client.work("second", "cpu");
        client.expect(
            "stop,event=cpu,file=c.html,interval=10000000,title=A&#44;B,minwidth=1,reverse,total,",
            "OK",
        );
        client.file("c.html", Form::ReversedFlame, work("cpu", "first+second"));

        client.execute("start,event=cpu,jfr,interval=10000000,");
        client.execute("start,event=cpu,alloc=1m,interval=10000000,");
        let options =
            "event=cpu,alloc=1m,lock=10ms,file=d.jfr,interval=10000000,chunksize=100m,chunktime=1h,";
        client.expect(&format!("start,{options}"), STARTED);
        client.work("third", "cpu+alloc+lock");
        client.expect("stop,event=cpu,interval=10000000,", "Profiling stopped");
        client.file("d.jfr", Form::Jfr, work("cpu+alloc+lock", "third"));

        // It reads its Markdown from collapsed text.
        client.expect("start,event=alloc,interval=10000000,", STARTED);
        client.work("first", "alloc");
        client.expect("stop,event=cpu,file=e.txt,collapsed,interval=10000000,", "OK");
        client.file("e.txt", Form::Collapsed, work("alloc", "first"));
        client.expect("start,event=alloc,live,interval=10000000,", STARTED);
        client.expect("stop,event=cpu,file=f.html,interval=10000000,", "OK");
        client.exit()
    });
}
