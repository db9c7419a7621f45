//! The resident size in windows, in stored files, and in a process that its cgroup's limit kills.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::{MB, OPTIONS, assert_near, growth, obey, sizes, steady_fixture};
use crate::harness::{Jdk, MemoryCgroup, Recorded, Recording, Run, jprof, skip, wait_until};

fn report(files: &[PathBuf]) -> Value {
    serde_json::from_str(&jprof("report --json").args(files).run().success().stdout).unwrap()
}

#[test]
fn each_window_begins_where_the_last_ended_and_a_page_keeps_the_table() {
    let mut jvm = steady_fixture(Jdk::any()).start();
    let recording =
        Recording::start(&jvm, &format!("{OPTIONS} --loop 1s -f {}", jvm.path("%n.jfr").display()));
    let directory = jvm.path("");
    let windows = || {
        let files = fs::read_dir(&directory).unwrap().map(|file| file.unwrap().path());
        let mut files: Vec<_> = files.filter(|file| file.extension().is_some_and(|it| it == "jfr")).collect();
        files.sort_by_key(|file| (file.as_os_str().len(), file.clone()));
        files
    };
    obey(&mut jvm, "holes 128");
    let written = windows().len();
    wait_until("two more windows are written", || windows().len() >= written + 2);
    recording.stop();
    let files = windows();
    let reports: Vec<Value> = files.chunks(1).map(report).collect();
    assert!(reports.windows(2).all(|pair| sizes(&pair[0], "end_bytes") == sizes(&pair[1], "start_bytes")));
    let whole = report(&files);
    assert_near("malloc free", growth(&whole, "malloc free"), 120.0, 8.0);
    let page = jvm.path("page.html");
    jprof("convert -f").arg(&page).args(&files).run().success();
    assert_eq!(report(&[page])["memory"], whole["memory"]);
    let text = jprof("report").args(&files).run().success().stdout;
    for expected in ["RESIDENT", "thread stacks", "'malloc free' grew most", "MALLOC_ARENA_MAX"] {
        assert!(text.contains(expected), "{text}");
    }
    assert!(Recording::start(&jvm, "-e cpu").stop().report("")["memory"].is_null());
}

#[test]
fn a_jvm_that_is_killed_at_its_limit_leaves_the_area_that_grew() {
    const LIMIT: u64 = 400 << 20;
    let Some(group) = MemoryCgroup::new("resident", LIMIT).or_else(|| skip("no cgroup can be made")) else {
        return;
    };
    let mut jvm = steady_fixture(Jdk::any()).under(group.wrapper()).start();
    let recorded = Recorded::empty();
    let mut launcher = jprof(OPTIONS).args(["-d", "600", "-f"]).arg(recorded.path()).arg(jvm.pid()).start();
    let tasks = format!("/proc/{}/task", jvm.pid());
    let time_spent = || {
        let is_surveyor =
            |task: &PathBuf| fs::read_to_string(task.join("comm")).is_ok_and(|it| it == "jprof-resident\n");
        let task = fs::read_dir(&tasks).ok()?.flatten().map(|task| task.path()).find(is_surveyor)?;
        fs::read_to_string(task.join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    let wait_for_reading = || {
        let mut last = time_spent();
        wait_until("a reading has begun", || time_spent() != last);
        wait_until("it has ended", || {
            std::thread::sleep(Duration::from_millis(200));
            std::mem::replace(&mut last, time_spent()) == last
        });
    };
    wait_for_reading();
    obey(&mut jvm, "small 200");
    // Once the second has been asked for, the first has been sent.
    (0..2).for_each(|_| wait_for_reading());
    jvm.send_line("small 400");
    assert!(!jvm.finish().status.success());
    let output = launcher.finish();
    assert!(output.stderr.contains("'malloc in use' grew most"), "{output}");
    let report = recorded.report("");
    assert_eq!(report["memory_limit_bytes"], LIMIT);
    assert!(growth(&report, "malloc in use") > 195.0);
    assert!((260.0..=400.0).contains(&(report["resident"]["cgroup_used_bytes"].as_f64().unwrap() / MB)));
}
