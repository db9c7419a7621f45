//! `jprof asprof-layout`, its `bin/asprof`, and the commands that jprof has after async-profiler's.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::harness::{
    Collapsed, Java, Jdk, Output, Process, Run, Signal, agent_library, asprof_layout, jprof, jprof_binary,
    scratch, wait_until,
};
use crate::launcher::container::{AS_NOBODY, Container};

const LIBRARY: &str = "lib/libasyncProfiler.so";
/// At `-i 1ms`, about 150 samples.
const SOME_WORK: Duration = Duration::from_millis(150);
const TEXT_PROFILE: &str = "--- Execution profile ---";

fn asprof(arguments: &str) -> Command {
    let mut command = Command::new(asprof_layout().join("bin/asprof"));
    command.args(arguments.split_whitespace());
    command
}

/// The exit status, standard output and standard error.
#[track_caller]
fn assert_says(command: &mut Command, expected: (i32, &str, &str)) {
    let output = command.run();
    assert_eq!((output.status.code().unwrap(), &*output.stdout, &*output.stderr), expected, "{output}");
}

fn spinning(output: Output) -> u64 {
    Collapsed::parse(&output.success().stdout).count("Obedient$1.run")
}

fn jfr_samples(file: &Path) -> u64 {
    let summary = Jdk::any().tool("jfr").arg("summary").arg(file).run().success();
    summary.figure(" jdk.ExecutionSample ") as u64
}

fn agents_in(jvm: &Process) -> Vec<String> {
    let version = jprof("version").arg(jvm.pid()).run().success().stdout;
    version.lines().filter_map(|line| line.strip_prefix("agent: ")).map(String::from).collect()
}

#[test]
fn each_copy_in_one_jvm_keeps_its_own_dialect_under_the_others_name() {
    let directory = scratch();
    let (marked, plain) =
        (directory.path().join("libjprof.so"), directory.path().join("libasyncProfiler.so"));
    fs::copy(asprof_layout().join(LIBRARY), &marked).unwrap();
    fs::copy(agent_library(), &plain).unwrap();
    let agent = |library: &Path, options| format!("-agentpath:{}={options}", library.display());
    let run = |agents: [String; 2]| Jdk::any().tool("java").args(agents).arg("-version").run();
    // Only async-profiler's keys ignore case.
    assert_eq!(run([agent(&plain, ""), agent(&marked, "VERSION")]).success().stdout, "4.6");
    let refused = run([agent(&marked, "VERSION"), agent(&plain, "VERSION")]).exits_with(1);
    assert!(refused.stderr.contains("unknown option 'VERSION'"), "{refused}");
}

#[test]
fn a_layout_replaces_its_own_files_whole_and_others_only_by_force() {
    let directory = scratch();
    let root = directory.path().join("new/async-profiler");
    let (library, theirs) = (root.join(LIBRARY), directory.path().join("theirs.so"));
    let mut strict = Command::new("sh");
    strict.args(["-c", "umask 077; exec \"$0\" asprof-layout \"$1\""]).arg(jprof_binary()).arg(&root);
    let written = strict.run().success();
    assert_eq!(written.stdout, format!("{0}/bin/asprof\n{0}/{LIBRARY}\n", root.display()));
    for name in ["..", ".", "bin", "bin/asprof", "lib", LIBRARY] {
        assert_eq!(root.join(name).metadata().unwrap().mode() & 0o777, 0o755, "{name}");
    }

    let held = fs::File::open(&library).unwrap();
    jprof("asprof-layout").arg(&root).run().success();
    assert_eq!(held.metadata().unwrap().nlink(), 0, "a mapped library must not be written into");

    fs::write(&theirs, "async-profiler").unwrap();
    fs::remove_dir_all(root.join("bin")).and_then(|()| fs::remove_file(&library)).unwrap();
    symlink(&theirs, &library).unwrap();
    let refused = jprof("asprof-layout").arg(&root).run().exits_with(1);
    assert!(refused.stderr.contains("is not jprof's") && !root.join("bin").exists(), "{refused}");
    jprof("asprof-layout --force").arg(&root).run().success();
    assert!(!library.is_symlink() && fs::read(&theirs).unwrap() == b"async-profiler");
    assert_eq!(fs::read_dir(root.join("lib")).unwrap().count(), 1);
}

#[test]
fn a_renamed_asprof_needs_no_other_file_and_answers_as_async_profilers() {
    let directory = scratch();
    let renamed = directory.path().join("jprof");
    // A file that this process has written could still be open in a child that another test is forking.
    Command::new("cp").arg(asprof_layout().join("bin/asprof")).arg(&renamed).run().success();
    let mut jvm = Jdk::any().java("Obedient spin").start();
    let pid = jvm.pid();
    let run = |line: &str| {
        let mut command = Command::new(&renamed);
        command.args(line.replace("PID", &pid).split(' ')).current_dir(&directory);
        command
    };
    assert!(run("-v").run().success().stdout.starts_with("Async-profiler 4.6 "));
    assert!(run("stop").run().exits_with(1).stdout.starts_with("Usage: asprof [action]"));
    for (line, expected) in [
        ("--nope PID", (1, "", "Unrecognized option: --nope\n")),
        ("status NoSuchApplication", (1, "", "No Java process\n")),
        ("status 99999999", (1, "", "Process 99999999 not found\n")),
        ("status PID", (0, "Profiler is not active\n", "")),
        ("stop PID", (200, "", "[ERROR] Profiler has not started\n")),
        ("start -i x PID", (100, "", "[ERROR] Invalid interval\n")),
        ("start -e cpu,alloc PID", (200, "", "[ERROR] Only JFR output supports multiple events\n")),
        ("-i 1ms start PID", (0, "", "Profiling started\n")),
        ("-d 1 PID", (200, "", "[ERROR] Profiler already started\n")),
    ] {
        assert_says(&mut run(line), expected);
    }
    jvm.wait_for_cpu(SOME_WORK);
    assert!(run("status PID").run().success().stdout.starts_with("Profiling is running for "));
    assert!(run("list PID").run().success().stdout.starts_with("Basic events:\n  cpu\n"));
    let early = spinning(run("dump -o collapsed PID").run());
    run("stop -f missing/a.txt PID").run().exits_with(200);
    let text = run("stop PID").run().success().stdout;
    assert!(text.starts_with(TEXT_PROFILE) && text.contains("Obedient$1.run"), "{text}");

    // A stopped recording can be written again, and added to.
    assert_says(&mut run("status PID"), (0, "Profiler is not active\n", ""));
    let stopped = spinning(run("dump -o collapsed PID").run());
    assert!(early > 20 && stopped >= early, "{early}, then {stopped}");
    jvm.wait_for_cpu(SOME_WORK);
    run("stop -f a,b.collapsed PID").run().success();
    assert_eq!(Collapsed::read(directory.path().join("a,b.collapsed")).count("Obedient$1.run"), stopped);
    assert_says(&mut run("resume -i 1ms PID"), (0, "", "Profiling started\n"));
    jvm.wait_for_cpu(SOME_WORK);
    assert!(spinning(run("stop -o collapsed PID").run()) > stopped + 20);

    // A JFR file is the JVM's own to finish.
    let file = directory.path().join("run.jfr");
    run("start -e cpu,alloc -i 1ms -f run.jfr PID").run().success();
    jvm.wait_for_cpu(SOME_WORK);
    run("dump -f ./run.jfr PID").run().success();
    let (dumped, inode) = (jfr_samples(&file), file.metadata().unwrap().ino());
    jvm.wait_for_cpu(SOME_WORK);
    assert_eq!(run("stop -o jfr PID").run().success().stdout, "");
    assert!(dumped > 20 && jfr_samples(&file) > dumped && file.metadata().unwrap().ino() == inode);
}

#[test]
fn collect_ends_by_its_time_by_ctrl_c_with_its_launcher_or_with_the_jvm() {
    let mut jvm = Jdk::any().java("Obedient spin").start();
    let pid = jvm.pid();
    let timed = asprof("-d 1 --fdtransfer").arg(&pid).run().success();
    assert!(timed.stdout.starts_with(TEXT_PROFILE) && timed.stdout.contains("Obedient$1.run"), "{timed}");
    let told = "[WARN] option 'fdtransfer' is needless";
    assert!(
        timed.stderr.starts_with(told) && timed.stderr.contains("\nProfiling for 1 seconds\nDone\n"),
        "{timed}"
    );
    let refused = asprof("--proc 5").arg(&pid).run().exits_with(100);
    assert!(refused.stderr.starts_with("[ERROR] ") && refused.stderr.contains("'proc'"), "{refused}");

    let begin = |jvm: &mut Process| {
        let launcher = asprof("-i 1ms -L error -o collapsed").arg(&pid).start();
        launcher.wait_for_stderr("Profiling for 60 seconds\n");
        jvm.wait_for_cpu(SOME_WORK);
        launcher
    };
    let mut launcher = begin(&mut jvm);
    launcher.signal(Signal::INT);
    let interrupted = launcher.finish();
    assert_eq!(interrupted.stderr, "Profiling for 60 seconds\nInterrupted\n");
    assert!(spinning(interrupted) > 20);

    begin(&mut jvm).kill();
    wait_until("sampling ends", || asprof("status").arg(&pid).run().stdout == "Profiler is not active\n");

    let mut launcher = begin(&mut jvm);
    jvm.signal(Signal::TERM);
    let outlived = launcher.finish();
    assert_eq!(outlived.stderr, "Profiling for 60 seconds\nProcess exited\n");
    assert!(spinning(outlived) > 20);
}

fn asprof_and_the_application_share_one_recording(jdk: &Jdk) {
    let directory = scratch();
    let (library, renamed) = (asprof_layout().join(LIBRARY), directory.path().join("tool123.tmp"));
    fs::copy(&library, &renamed).unwrap();
    let ask = |jvm: &mut Process, command: &str| {
        jvm.send_line(command);
        jvm.wait_for_line("DONE")
    };
    let samples = |line: &str, jvm: &Process| {
        Collapsed::parse(&asprof(line).arg(jvm.pid()).run().success().stdout).count("Embedder.spin")
    };

    let agent = format!("-agentpath:{}=start,interval=1ms", renamed.display());
    for mut jvm in
        [jdk.java("Embedder").arg(&renamed).start(), jdk.java("Embedder").flag(agent).arg(&renamed).start()]
    {
        ask(&mut jvm, "resume,interval=1ms");
        ask(&mut jvm, "work");
        assert!(jprof("status").arg(jvm.pid()).run().success().stdout.contains("has a recording running"));
        let stopped = samples("stop -o collapsed", &jvm);
        assert_eq!(ask(&mut jvm, "status"), "Profiler is not active|");
        assert!(stopped > 0 && samples("dump -o collapsed", &jvm) == stopped);
        asprof("resume -i 1ms").arg(jvm.pid()).run().success();
        ask(&mut jvm, "work");
        assert!(ask(&mut jvm, "stop").starts_with("Profiling stopped after"));
        assert!(samples("dump -o collapsed", &jvm) > stopped);
        assert!(agents_in(&jvm).contains(&renamed.display().to_string()));
    }

    // A layout's own library is not loaded a second time.
    jprof("asprof-layout").arg(directory.path()).run().success();
    let library = directory.path().join(LIBRARY);
    let mut jvm = jdk.java("Embedder").arg(&library).start();
    asprof("start").arg(jvm.pid()).run().success();
    assert!(ask(&mut jvm, "status").starts_with("Profiling is running"));
    assert_eq!(agents_in(&jvm), [library.display().to_string()]);
}
on_jdks!(asprof_and_the_application_share_one_recording: jdk25; ignored jdk8, jdk17);

#[test]
fn asprof_and_jcmd_reach_another_users_container_and_files_are_written_outside() {
    let Some(container) = Container::start(Jdk::any(), "--pid --net", "", AS_NOBODY) else { return };
    let (directory, pid) = (scratch(), &container.pid);
    let file = directory.path().join("run.jfr");
    assert!(jprof("jcmd").args([pid, "Thread.print"]).run().success().stdout.contains("Obedient$1.run"));
    assert_says(asprof("start -i 1ms -f").arg(&file).arg(pid), (0, "", "Profiling started\n"));
    wait_until("there are samples", || asprof("metrics").arg(pid).run().figure("samples_total") > 100.0);
    // In the container's pid namespace, no other JVM can be the newest.
    let mut inside = Command::new("nsenter");
    inside
        .args(["--pid", "--target", pid, "unshare", "--mount-proc"])
        .arg(asprof_layout().join("bin/asprof"));
    assert!(inside.args(["status", "jps"]).run().success().stdout.starts_with("Profiling is running"));
    assert!(asprof("stop").arg(pid).run().success().stdout.starts_with(TEXT_PROFILE));
    assert!(jfr_samples(&file) > 50);
}

fn jcmd_and_load_give_the_jvms_answer_and_status(jdk: &Jdk) {
    let jvm = jdk.java("Obedient spin").start();
    let (pid, library) = (jvm.pid(), asprof_layout().join(LIBRARY).display().to_string());
    let threads = jprof("jcmd").args([&pid, "Thread.print", "-l"]).run().success();
    assert!(
        threads.stdout.contains("Locked ownable synchronizers") && threads.stderr.is_empty(),
        "{threads}"
    );
    assert_eq!(agents_in(&jvm), ["not loaded"]);
    let unknown = jprof("jcmd").args([&pid, "VM.nope"]).run().exits_with(1);
    assert!(unknown.stdout.is_empty() && unknown.stderr.contains("Unknown diagnostic command"), "{unknown}");
    jprof("jcmd").args([&pid, &"x".repeat(1025)]).run().exits_with(2);
    let version = jprof("jcmd").args([&pid, "VM.version"]).run().success().stdout;
    let expected = format!("Connected to remote JVM\nJVM response code = 0\n{version}\n");
    assert_says(asprof("jcmd").args([&pid, "VM.version"]), (0, &expected, ""));
    asprof("jcmd").args([&pid, "VM.nope"]).run().exits_with(255);
    assert!(asprof("threaddump").arg(&pid).run().success().stdout.contains("Obedient$1.run"));

    let missing = jprof("load").args([&pid, "/no/such.so"]).run().exits_with(1);
    assert!(missing.stderr.contains("could not load /no/such.so"), "{missing}");
    jprof("load").args([&pid, "/no/such.jar"]).run().exits_with(1);
    assert!(jprof("load").args([&pid, &library, "stop"]).run().exits_with(1).stderr.contains("returned 200"));
    asprof("load").args([&pid, &library, "true", "stop"]).run().exits_with(200);
    jprof("load").args([&pid, LIBRARY, "start"]).current_dir(asprof_layout()).run().success();
    assert!(jprof("status").arg(&pid).run().success().stdout.contains("has a recording running"));
}
on_jdks!(jcmd_and_load_give_the_jvms_answer_and_status: jdk8, jdk25; ignored jdk11, jdk17, jdk21);

#[test]
fn metrics_are_those_of_the_profile_and_a_jvm_may_be_called_so() {
    let (jdk, directory) = (Jdk::any(), scratch());
    let (jar, log) = (directory.path().join("metrics.jar"), directory.path().join("agent.log"));
    let mut pack = jdk.tool("jar");
    pack.arg("cfe")
        .arg(&jar)
        .args(["Obedient", "-C"])
        .arg(jdk.java("Obedient").classes())
        .arg(".")
        .run()
        .success();
    let mut jvm = Java::executable(jdk, jar).arg("spin").start();
    let pid = jvm.pid();
    assert_eq!(jprof("version").run().success().stdout, jprof("--version").run().stdout);
    assert_eq!(jprof("metrics").arg(&pid).run().success().figure("samples_total"), 0.0);
    assert_eq!(agents_in(&jvm), ["not loaded"]);

    let quiet = jprof("-q -d 100ms -o collapsed metrics").run().success();
    assert!(quiet.stderr.lines().all(|line| line.starts_with("jprof: warning: ")), "{quiet}");
    assert!(agents_in(&jvm)[0].ends_with("(this build)"));
    assert!(jprof("stop -q").arg(&pid).run().exits_with(1).stderr.contains("has no recording"));
    jprof("start -L loud").arg(&pid).run().exits_with(2);
    assert_says(
        jprof("start -q -i 1ms -d 500ms --log agent.log").arg(&pid).current_dir(&directory),
        (0, "", ""),
    );
    assert!(log.exists());
    wait_until("it ends", || jprof("status").arg(&pid).run().stdout.contains("finished"));
    let metrics = jprof("metrics").arg(&pid).run().success();
    let profile = Collapsed::parse(&jprof("stop -q -o collapsed").arg(&pid).run().success().stdout);
    assert_eq!(metrics.figure("samples_total") as u64, profile.total());
    assert_eq!(metrics.figure("calltracestorage_overflows_total"), 0.0);
    assert!(
        (1.0..jvm.cpu_time().as_nanos() as f64).contains(&metrics.figure("agent_cpu_ns_total")),
        "{metrics}"
    );
    assert!(jvm.is_alive());
}
