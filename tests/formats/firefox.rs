//! `-o firefox`, as the Firefox Profiler's own code reads it.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{collapse, write_varied};
use crate::harness::{Jdk, Output, Process, Run, jprof, repository, scratch, skip, tool, wait_until};

const CLI: &str = "node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js";

/// The Firefox Profiler's command-line interface, whose daemon has a file loaded until this is dropped.
struct Viewer {
    _daemon: Process,
    sessions: tempfile::TempDir,
}

fn profiler_cli(sessions: &Path, arguments: &[&str]) -> Option<Command> {
    let script = repository().join(CLI);
    let node = if script.exists() { tool("node") } else { skip("profiler-cli is missing; run scripts/test") };
    let mut command = Command::new(node?);
    command.arg(script).args(arguments).args(["--session", "test"]).env("PROFILER_CLI_SESSION_DIR", sessions);
    Some(command)
}

impl Viewer {
    fn open(file: &Path) -> Option<Viewer> {
        // The path of the daemon's socket must be short.
        let sessions = tempfile::tempdir_in("/tmp").unwrap();
        // `load` gives its daemon only half a second to start, so it runs in the foreground.
        let _daemon = profiler_cli(sessions.path(), &["--daemon", file.to_str().unwrap()])?.start();
        // A client that comes before the daemon has published its session takes it for stale, and deletes its socket.
        wait_until("the daemon to listen", || sessions.path().join("current.txt").exists());
        let viewer = Viewer { _daemon, sessions };
        wait_until("the profile to load", || viewer.run(&["status"]).status.success());
        Some(viewer)
    }

    fn run(&self, arguments: &[&str]) -> Output {
        profiler_cli(self.sessions.path(), arguments).unwrap().run()
    }

    fn ask(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["--json"]].concat()).success().stdout).unwrap()
    }

    /// A function's total weight in a track.
    fn total(&self, track: &str, function: &str) -> u64 {
        let tracks = self.ask(&["thread", "list", "--limit", "1000"]);
        let found = tracks["threads"].as_array().unwrap().iter().find(|it| it["name"] == track);
        let handle =
            found.unwrap_or_else(|| panic!("no {track} in {tracks}"))["threadHandle"].as_str().unwrap();
        let listed =
            self.ask(&["thread", "functions", "--thread", handle, "--include-idle", "--search", function]);
        let row = listed["functions"].as_array().unwrap().iter().find(|it| it["name"] == function);
        row.unwrap_or_else(|| panic!("no {function} in {listed}"))["totalSamples"].as_u64().unwrap()
    }
}

#[test]
fn the_firefox_profiler_reads_every_event_with_its_weights() {
    let directory = scratch();
    let file = directory.path().join("all.firefox.json.gz");
    write_varied("", &file);
    let Some(viewer) = Viewer::open(&file) else { return };
    let bytes = collapse(&super::varied(), "-e alloc --total --thread main").count("app/Main.main");
    assert_eq!(viewer.total("main (alloc)", "app.Main.main"), bytes);
    assert_eq!(viewer.ask(&["profile", "info"])["processCount"], 7);
}

#[test]
fn a_recording_has_the_jfr_files_samples_and_its_markers_and_counters() {
    let jvm = Jdk::any().java("Truth split 900").start();
    let [file, jfr] = ["out.firefox.json.gz", "out.jfr"].map(|name| jvm.path(name));
    jprof("-d 2 -e cpu,safepoint --total -f").arg(&file).arg("-f").arg(&jfr).arg(jvm.pid()).run().success();
    let Some(viewer) = Viewer::open(&file) else { return };
    let milliseconds = collapse(&jfr, "-e cpu --total --thread main").count("Truth.main") / 1_000_000;
    assert!(
        viewer.total("main", "Truth.main").abs_diff(milliseconds) <= milliseconds / 20 + 1,
        "{milliseconds}"
    );
    let markers = viewer.ask(&["thread", "markers", "--thread", "t-0"]).to_string();
    assert!(markers.contains("\"recording\"") && markers.contains("pause"), "{markers}");
    assert!(viewer.ask(&["counter", "list"]).to_string().contains("process cpu (ms)"));
}

#[test]
fn the_agent_writes_it_within_its_memory_limit_or_saves_jfr() {
    let mut jvm = Jdk::any().java("Truth split 1").agent("start,event=cpu,file=out.firefox.json.gz").spawn();
    jvm.finish().success();
    assert!(std::fs::read(jvm.path("out.firefox.json.gz")).unwrap().starts_with(b"\x1f\x8b"));

    let options = "start,event=wall,interval=1ms,memlimit=1m,file=out.firefox.json.gz";
    let elsewhere = scratch();
    let mut jvm = Jdk::any().java("Truth split 2").agent(options).env("TMPDIR", elsewhere.path()).spawn();
    let output = jvm.finish().success();
    assert!(output.stderr.contains("make this format of it with `jprof convert`"), "{output}");
    assert!(!jvm.path("out.firefox.json.gz").exists());
    let saved = elsewhere.path().read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(collapse(&saved, "").total() > 0);
}

#[test]
fn graph_options_that_cannot_apply_are_named() {
    let output = jprof("convert -o firefox --reverse").arg(super::varied()).run().success();
    assert!(output.stderr.contains("--reverse and --minwidth do not change"), "{output}");
}
