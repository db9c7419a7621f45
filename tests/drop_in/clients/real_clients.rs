//! Flink, Arthas and Spark's loader as they are released, with the library swapped as a user would.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use serde_json::{Value, json};

use super::library::{Library, Transcript, with_both};
use super::readers::{Form, work};
use super::sequences::as_spark;
use super::session::{Session, drive};
use crate::harness::{Java, Jdk, PATIENCE, Process, Run, maven, scratch, wait_until};

/// Flink's jar of async-profiler, 2.9, uses a library that is already an agent.
#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn flink_s_service_records_in_every_mode() {
    let (Some(jdk), Some(jars)) = (Jdk::find(17), maven::jars(maven::FLINK)) else { return };
    with_both(|library, readers| {
        let java = jdk.java("clients/InFlink").jars(jars.clone());
        let mut jvm = java.flag(format!("-agentpath:{}", library.agent().display())).spawn();
        let output = jvm.finish().success();
        let mut transcript = Transcript::new();
        for mode in ["cpu", "alloc", "lock", "wall", "itimer", "timer"] {
            let result = jvm.wait_for_line(&format!("{mode} "));
            let file = result.strip_prefix("FINISHED ").and_then(|rest| rest.split(' ').next());
            let file = jvm.path(file.unwrap_or_else(|| panic!("{output}")));
            let is_jprof_s = fs::read_to_string(&file).unwrap().contains("jprof");
            readers.require(is_jprof_s == (library == Library::Jprof), || "another library recorded".into());
            readers.file(&file, Form::Flame, work(if mode == "timer" { "cpu" } else { mode }, "first"));
            transcript.push((mode.into(), result));
        }
        transcript
    });
}

/// Spark loads the library through ap-loader, which keeps a file that is already where it would extract its own.
#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn spark_s_loader_takes_the_library_in_its_directory() {
    const LOADER: &str = "one.profiler.AsyncProfilerLoader";
    let (Some(jdk), Some(jars)) = (Jdk::find(17), maven::jars(maven::AP_LOADER)) else { return };
    with_both(|library, readers| {
        let directory = scratch();
        let flag = format!("-Dap_loader_extraction_dir={}", directory.path().display());
        let loader = Java::main_class(jdk, LOADER).jars(jars.clone()).flag(&flag);
        library.copy_to(loader.arg("agentpath").run().success().stdout.trim().as_ref());
        let mut client = Session::of(drive(jdk).jars(jars.clone()).flag(flag), readers);
        client.load(&["static", LOADER, "load"]);
        as_spark(library, &mut client);
        client.exit()
    });
}

/// Arthas's server in a JVM of the test's.
struct Arthas {
    port: u16,
}

impl Arthas {
    /// Attaches as `as.sh` does.
    fn attach(jdk: &Jdk, home: &Path, flags: &[String], jvm: &Process) -> Arthas {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let attach = Java::executable(jdk, home.join("arthas-core.jar")).flags(flags);
        let options = format!("-pid {} -target-ip 127.0.0.1 -telnet-port=-1 -http-port {port}", jvm.pid());
        let attach = attach.args(options.split(' ')).arg("-core").arg(home.join("arthas-core.jar"));
        attach.arg("-agent").arg(home.join("arthas-agent.jar")).run().success();
        Arthas { port }
    }

    /// Has the server leave the JVM. It may close the connection before it answers.
    fn detach(&self) {
        let _ = self.post("stop");
        wait_until("Arthas has left", || TcpStream::connect(("127.0.0.1", self.port)).is_err());
    }

    fn post(&self, command: &str) -> Result<String, ureq::Error> {
        let request =
            json!({"action": "exec", "command": command, "execTimeout": PATIENCE.as_millis() as u64});
        let post = ureq::post(format!("http://127.0.0.1:{}/api", self.port)).config().proxy(None).build();
        post.send(request.to_string())?.body_mut().read_to_string()
    }

    /// Runs `profiler ARGUMENTS` through the HTTP API, and gives its result or its complaint.
    #[track_caller]
    fn ask(&self, arguments: &str) -> String {
        let body = self.post(&format!("profiler {arguments}")).unwrap();
        let answer: Value = serde_json::from_str(&body).unwrap();
        let results = answer["body"]["results"].as_array().unwrap_or_else(|| panic!("{arguments}: {body}"));
        results.iter().filter_map(|it| it["executeResult"].as_str().or(it["message"].as_str())).collect()
    }
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn arthas_profiles_with_the_library_in_its_directory() {
    let (Some(jdk), Some(archive)) = (Jdk::find(17), maven::file(maven::ARTHAS)) else { return };
    with_both(|library, readers| {
        let home = scratch();
        let path = |name: &str| home.path().join(name).to_str().unwrap().to_owned();
        jdk.tool("jar").arg("xf").arg(&archive).current_dir(&home).run().success();
        library.copy_to(path("async-profiler/libasyncProfiler-linux-x64.so").as_ref());
        // Arthas would ask its makers' server for the latest release. With this file, no other name resolves.
        fs::write(path("hosts"), "127.0.0.1 localhost\n").unwrap();
        let flags = [format!("-Djdk.net.hosts.file={}", path("hosts")), format!("-Duser.home={}", path(""))];
        let mut client = Session::of(drive(jdk).flags(&flags).flag("-Xmx256m"), readers);
        client.work("unseen", "alloc");

        let arthas = Arthas::attach(jdk, home.path(), &flags, &client.jvm);
        let run = |client: &mut Session, arguments: &str| client.note(arguments, &arthas.ask(arguments));
        for arguments in ["version", "status", "stop -f early.html", "start", "start", "status"] {
            run(&mut client, arguments);
        }
        library.assert_records_in(&client.jvm);
        client.work("first", "cpu");
        run(&mut client, "getSamples");
        run(&mut client, "stop -f a.html");
        client.file("a.html", Form::Flame, work("cpu", "first"));
        client.work("unseen", "cpu");
        run(&mut client, "resume");
        client.work("second", "cpu");
        run(&mut client, "stop -o tree -f b.html");
        client.file("b.html", Form::Tree, work("cpu", "first+second"));
        for (arguments, form) in [
            ("dumpCollapsed SAMPLES", Form::Collapsed),
            ("dumpFlat", Form::Flat),
            ("dumpTraces", Form::Traces),
        ] {
            client.readers.bytes(
                arguments,
                arthas.ask(arguments).as_bytes(),
                form,
                work("cpu", "first+second"),
            );
        }
        for event in ["alloc", "lock", "wall"] {
            run(&mut client, &format!("start -e {event} --threads"));
            client.work("third", event);
            run(&mut client, "stop -o collapsed -f c.txt");
            client.file("c.txt", Form::Collapsed, work(event, "third"));
        }
        run(&mut client, "start --alloc 1m --lock 10ms --jfrsync profile --chunktime 1h -f d.jfr");
        client.work("first", "cpu+alloc+lock");
        run(&mut client, "stop -f d.jfr");
        client.file("d.jfr", Form::SyncedJfr, work("cpu+alloc+lock", "first"));

        // Each visit of Arthas loads another copy of the library.
        arthas.detach();
        let again = Arthas::attach(jdk, home.path(), &flags, &client.jvm);
        client.note("status", &again.ask("status"));
        client.note("start", &again.ask("start"));
        client.work("second", "cpu");
        client.note("stop", &again.ask("stop -o collapsed -f e.txt"));
        client.file("e.txt", Form::Collapsed, work("cpu", "second"));
        client.exit()
    });
}
