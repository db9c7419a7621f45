//! Each command on a healthy JVM, and each kind of bad usage.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use super::{
    SOME_WORK, assert_refused, assert_spinning, assert_unharmed, begin, has_agent, interrupt, status,
};
use crate::harness::{Collapsed, Jdk, Run, jprof, jprof_binary, scratch, wait_until};

#[test]
fn bad_input_gets_one_line_and_leaves_the_jvm_untouched() {
    let mut jvm = Jdk::any().java("Obedient").start();
    for (arguments, status, cause) in [
        ("-e cpuu", 2, "unknown event 'cpuu'"),
        ("-d soon", 2, "bad duration 'soon'"),
        ("-d -5", 2, "bad duration '-5'"),
        ("-d 0", 2, "too short"),
        ("-i 1", 2, "too short"),
        ("-j 0", 2, "bad stack depth"),
        ("-o pdf", 2, "unknown format 'pdf'"),
        ("--keep 3", 2, "needs loop"),
        ("--duraton 3", 2, "--duration"),
        ("-f /no/such/directory/out.html", 1, "/no/such/directory"),
        ("-f out.pdf", 1, "names no format"),
        ("--perf-map /no/such/perf.map", 1, "/no/such/perf.map"),
        ("start -f /no/such/directory/out.jfr", 1, "/no/such/directory"),
        ("start --loop 1s", 2, "add -f FILE"),
        ("start -f -", 2, "the JVM's own stream"),
        ("stop", 1, "has no recording"),
        ("dump", 1, "has no recording"),
    ] {
        assert_refused(jprof(arguments).arg(jvm.pid()), status, cause);
    }
    assert_refused(&mut jprof("-d 1"), 2, "no TARGET");
    assert!(status(&jvm.pid()).contains("has no recording"));
    assert!(!has_agent(&jvm.pid()) && !Path::new(&format!("/tmp/.java_pid{}", jvm.pid())).exists());
    assert_unharmed(&mut jvm);
}

fn attaching_records_and_leaves_nothing_behind(jdk: &Jdk) {
    let mut jvm = jdk.java("Obedient spin").start();
    let file = jvm.path("out.collapsed");
    let output = interrupt(begin(jprof("-f").arg(&file), &jvm.pid())).success();
    assert_spinning(&Collapsed::read(&file));
    assert!(output.stdout.is_empty() && output.stderr.contains("cpu samples in"), "{output}");
    assert!(!Path::new(&format!("/tmp/.attach_pid{}", jvm.pid())).exists());
    assert_eq!(fs::read_dir(jvm.path("")).unwrap().count(), 1);
    assert_unharmed(&mut jvm);
}
on_every_jdk_and_newest!(attaching_records_and_leaves_nothing_behind);

#[test]
fn a_name_must_match_exactly_one_jvm() {
    let directory = scratch();
    let name = format!("only{}", std::process::id());
    let jar = directory.path().join(format!("{name}.jar"));
    let classes = Jdk::any().java("Obedient").classes();
    Jdk::any()
        .tool("jar")
        .arg("cfe")
        .arg(&jar)
        .args(["Obedient", "-C"])
        .arg(classes)
        .arg(".")
        .run()
        .success();
    let start = |flag| {
        let mut jvm = Jdk::any().tool("java").args([flag, "-jar"]).arg(&jar).start();
        jvm.wait_for_line("READY");
        jvm
    };
    assert_refused(jprof("status").arg(&name), 1, "no JVM has the main class or jar");
    let first = start("-XX:+UsePerfData");
    assert!(status(&name).contains(&first.pid()));
    let second = start("-XX:-UsePerfData");
    assert_refused(jprof("status").arg(&name), 1, "2 JVMs match");
    let listing = jprof("ps").run().success().stdout;
    for jvm in [first, second] {
        let line =
            listing.lines().find(|line| line.trim_start().starts_with(&format!("{} ", jvm.pid()))).unwrap();
        assert!(line.contains(&format!(" {}", Jdk::any().version)) && line.ends_with(".jar"), "{line}");
    }
}

#[test]
fn a_started_recording_outlives_the_launcher_and_a_failed_write() {
    let mut jvm = Jdk::any().java("Obedient spin").start();
    let pid = jvm.pid();
    jprof("-i 2ms start -t").arg(&pid).run().success();
    assert_refused(jprof("start").arg(&pid), 1, "already active");
    assert_refused(jprof("-d 1").arg(&pid), 1, "already active");
    assert!(jprof("doctor").arg(&pid).run().exits_with(1).stdout.contains("already active"));
    jvm.wait_for_cpu(SOME_WORK);
    let so_far = Collapsed::parse(&jprof("dump -o collapsed").arg(&pid).run().success().stdout);
    assert_spinning(&so_far.under("[spinner tid="));
    assert_refused(
        jprof("stop -o collapsed -f /dev/full").arg(&pid).current_dir(jvm.path("")),
        1,
        "still has",
    );
    assert!(status(&pid).contains("recording running"));
    let all = Collapsed::parse(&jprof("stop -o collapsed").arg(&pid).run().success().stdout);
    assert!(all.total() >= so_far.total());
    assert!(status(&pid).contains("has no recording"));
}

#[test]
fn stop_writes_the_file_given_to_start_from_another_directory() {
    let (mut jvm, directory) = (Jdk::any().java("Obedient spin").start(), scratch());
    let here = directory.path().join("100%n");
    fs::create_dir(&here).unwrap();
    jprof("start -i 2ms -f out.collapsed").arg(jvm.pid()).current_dir(&here).run().success();
    jvm.wait_for_cpu(SOME_WORK);
    assert!(jprof("stop").arg(jvm.pid()).run().success().stderr.contains("out.collapsed"));
    assert_spinning(&Collapsed::read(here.join("out.collapsed")));
}

#[test]
fn stop_saves_a_recording_that_the_jvm_could_not_write() {
    let (mut jvm, directory) = (Jdk::any().java("Obedient spin").start(), scratch());
    fs::create_dir(jvm.path("gone")).unwrap();
    jprof("start -i 2ms -f").arg(jvm.path("gone/out.collapsed")).arg(jvm.pid()).run().success();
    fs::remove_dir(jvm.path("gone")).unwrap();
    jvm.wait_for_cpu(SOME_WORK);
    jprof("stop").arg(jvm.pid()).env("TMPDIR", directory.path()).run().exits_with(1);
    let saved = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    assert_spinning(&Collapsed::parse(&jprof("convert -o collapsed").arg(saved).run().success().stdout));
}

#[test]
fn stop_writes_every_sample_that_the_jvms_own_file_has() {
    let mut jvm = Jdk::any().java("Obedient spin").agent("start,interval=1ms,file=own.collapsed").start();
    jvm.wait_for_cpu(SOME_WORK);
    let output = jprof("stop -o collapsed").arg(jvm.pid()).run().success();
    assert!(output.stderr.contains("the JVM wrote"), "{output}");
    assert_eq!(Collapsed::parse(&output.stdout).total(), Collapsed::read(jvm.path("own.collapsed")).total());
}

#[test]
fn another_agent_is_no_reason_to_load_this_one() {
    let jvm = Jdk::any()
        .java("Obedient")
        .flag("-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,quiet=y,address=127.0.0.1:0")
        .start();
    assert!(status(&jvm.pid()).contains("has no recording") && !has_agent(&jvm.pid()));
}

#[test]
fn stop_ends_a_recording_that_agentpath_began() {
    let mut jvm = Jdk::any().java("Obedient spin").agent("start,interval=2ms").start();
    jvm.wait_for_cpu(SOME_WORK);
    assert_spinning(&Collapsed::parse(&jprof("stop -o collapsed").arg(jvm.pid()).run().success().stdout));
}

#[test]
fn a_loop_runs_until_stopped_and_keeps_the_last_windows() {
    let (jvm, directory) = (Jdk::any().java("Obedient spin").start(), scratch());
    fs::write(directory.path().join("mine.collapsed"), "").unwrap();
    let launcher =
        jprof("--loop 200ms --keep 2 -f %n.collapsed").arg(jvm.pid()).current_dir(&directory).start();
    launcher.wait_for_stderr("3.collapsed");
    interrupt(launcher).success();
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 3);
    assert!(
        directory.path().join("mine.collapsed").exists() && !directory.path().join("1.collapsed").exists()
    );
}

#[test]
fn list_and_doctor_say_what_works() {
    let mut jvm = Jdk::any().java("Obedient").start();
    let report = jprof("doctor").arg(jvm.pid()).run().success().stdout;
    assert!(
        report.contains("HotSpot") && report.contains("--recompile") && !has_agent(&jvm.pid()),
        "{report}"
    );
    assert!(jprof("doctor").run().success().stdout.contains("perf events"));
    for list in [jprof("list").run(), jprof("list").arg(jvm.pid()).run()] {
        let available = list.success().stdout.split("Not available").next().unwrap().to_owned();
        assert!(
            ["  cpu ", "  wall ", "  safepoint "].iter().all(|event| available.contains(event)),
            "{available}"
        );
    }
    assert_unharmed(&mut jvm);
}

#[test]
fn perf_map_keeps_another_jits_lines_and_writes_through_no_link() {
    let mut jvm = Jdk::any().java("Obedient spin").start();
    let (map, victim) = (format!("/tmp/perf-{}.map", jvm.pid()), jvm.path("victim"));
    fs::write(&victim, "10000 40 another_jit\n").unwrap();
    symlink(&victim, &map).unwrap();
    jvm.wait_for_cpu(SOME_WORK);
    wait_until("the loop is compiled", || {
        assert_eq!(jprof("perf-map").arg(jvm.pid()).run().success().stdout.trim_end(), map);
        fs::read_to_string(&map).unwrap().contains("churn")
    });
    assert_eq!(fs::read_to_string(&map).unwrap().matches("another_jit").count(), 1);
    assert_eq!(fs::read_to_string(victim).unwrap(), "10000 40 another_jit\n");
    let held = fs::File::open(&map).unwrap();
    jprof("perf-map").arg(jvm.pid()).run().success();
    assert_eq!(fs::metadata(&map).unwrap().ino(), held.metadata().unwrap().ino());
}

#[test]
fn the_unpacked_agent_is_reused_repaired_and_kept_from_other_users() {
    let directory = scratch();
    let place = directory.path().join("a/b");
    let unpack = || jprof("agent-path --agent-dir").arg(&place).run().success().stdout.trim_end().to_owned();
    let path = unpack();
    let (agent, metadata) = (fs::read(&path).unwrap(), fs::metadata(&path).unwrap());
    assert!(agent.starts_with(b"\x7fELF") && metadata.mode() & 0o222 == 0);
    assert_eq!(fs::metadata(unpack()).unwrap().ino(), metadata.ino());
    fs::remove_file(&path).unwrap();
    fs::write(&path, vec![0; agent.len()]).unwrap();
    assert!(fs::read(unpack()).unwrap() == agent);
    fs::set_permissions(directory.path().join("a"), fs::Permissions::from_mode(0o777)).unwrap();
    assert_refused(jprof("agent-path --agent-dir").arg(&place), 1, "other users can write to");
}

#[test]
fn a_reader_that_has_gone_is_no_panic() {
    for arguments in ["--help", "ps", "list", "completions zsh"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::new(jprof_binary()).args(arguments.split(' ')).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
}

#[test]
fn help_gives_the_agent_option_beside_each_flag() {
    let help = jprof("--help").run().success().stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    let options = "timeout= event= interval= wall= alloc= lock= live walker= jstackdepth= alluser cstack= perfmap= \
                   loop= keep= memlimit= file= threads total include= exclude= lines simple sig norm ann lib dot";
    for option in options.split(' ') {
        assert!(help.contains(&format!("[agent: {option}]")), "{option}");
    }
    assert!(jprof("completions bash").run().success().stdout.contains("--jstackdepth"));
}
