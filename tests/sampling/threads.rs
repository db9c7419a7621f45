//! A thread is one thread for the whole recording, and a sample has its name at that time.

use std::time::Duration;

use serde_json::Value;

use crate::harness::{Collapsed, Jdk, Jvm, Recorded, Recording, Run, jprof, repository};

/// The percentage of the tasks' samples that are under the other task's name.
fn misnamed(jvm: &mut Jvm, arguments: &str) -> (f64, Recorded) {
    let recorded = Recording::of_cpu_seconds(jvm, arguments, 2.0);
    let tasks = recorded.collapsed("-t").among(&["importJob", "exportJob"]);
    assert!(tasks.count("importJob") > 0 && tasks.count("exportJob") > 0, "{tasks}");
    (
        tasks.share_where(|stack| stack.has("importJob") != stack.frames[0].starts_with("[job-import ")),
        recorded,
    )
}

fn thread_rows(recorded: &Recorded) -> Vec<String> {
    let report = jprof("report -t --json").arg(recorded.path()).run().success();
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    let rows = report["events"][0]["threads"].as_array().unwrap();
    rows.iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

fn a_thread_that_is_named_for_each_brief_task_has_that_name_in_its_samples(jdk: &Jdk) {
    let mut jvm = jdk.java("Renamed 700").checking_jni().start();
    let (percent, recorded) = misnamed(&mut jvm, "-i 1ms");
    assert!(percent <= 10.0, "{percent}%");
    let rows: Vec<_> = thread_rows(&recorded).into_iter().filter(|row| row.contains("job-")).collect();
    assert!(
        matches!(&rows[..], [row] if row.contains("job-import") && row.contains("job-export")),
        "{rows:?}"
    );
    assert!(!jvm.stdout().contains("setNativeName"), "{}", jvm.stdout());
}
on_two_jdks!(a_thread_that_is_named_for_each_brief_task_has_that_name_in_its_samples);

#[test]
fn wall_samples_have_the_name_too() {
    let (percent, _) = misnamed(&mut Jdk::any().java("Renamed 700").start(), "-e wall -i 2ms");
    assert!(percent <= 10.0, "{percent}%");
}

fn a_name_from_another_thread_is_found_soon(jdk: &Jdk) {
    let (percent, _) = misnamed(&mut jdk.java("Renamed 700000 main").start(), "-i 1ms");
    assert!(percent <= 15.0, "{percent}%");
}
on_jdks!(a_name_from_another_thread_is_found_soon: jdk11, jdk25);

#[test]
fn renewing_the_tables_splits_no_thread() {
    let mut jvm = Jdk::any().java("Compile 900").arg(repository().join("jvm-tests/Stress.java")).start();
    let (recorded, page) = (Recorded::empty(), jvm.path("page.html"));
    // The tables are renewed at a sixteenth of the limit, which is many times a second here.
    let mut command = jprof("-e cpu -i 1ms --wall 5ms --memlimit 1m -f");
    let mut launcher = command.arg(recorded.path()).arg("-f").arg(&page).arg(jvm.pid()).start();
    jvm.wait_for_cpu(Duration::from_secs(3));
    launcher.signal(rustix::process::Signal::INT);
    launcher.finish().success();

    let rows = thread_rows(&recorded);
    assert_eq!(rows.iter().filter(|row| row.starts_with("[main ")).count(), 1, "{rows:?}");
    let roots = Collapsed::parse(&jprof("convert -e cpu -t -o collapsed").arg(page).run().success().stdout);
    assert_eq!(roots.under("Compile.main").share("[main tid="), 100.0, "{roots}");
}
