//! Attaching across namespaces and users, and to a root that cannot be trusted.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::process::Command;

use tempfile::TempDir;

use super::container::{AS_NOBODY, Container};
use super::{assert_refused, assert_spinning, assert_unharmed, begin, interrupt, samples};
use crate::harness::{Collapsed, Jdk, Output, Run, jprof, jprof_binary, scratch, wait_until};

const APART: &str = "--pid --net --ipc --uts";
const NOEXEC_TMP: &str = "mount -o remount,noexec /tmp";

#[track_caller]
fn assert_recorded(container: &mut Container, launcher: &mut Command) -> Output {
    let output = interrupt(begin(launcher.args(["-o", "collapsed"]), &container.pid)).success();
    let profile = Collapsed::parse(&output.stdout);
    assert_spinning(&profile);
    assert_unharmed(&mut container.process);
    output
}

/// jprof behind a prefix such as `setpriv`, from a place where any user can run it.
fn jprof_under(prefix: &str, directory: &TempDir) -> Command {
    let copy = directory.path().join("jprof");
    if !copy.exists() {
        fs::set_permissions(directory, fs::Permissions::from_mode(0o755)).unwrap();
        Command::new("install").arg(jprof_binary()).arg(&copy).run().success();
    }
    let mut command = Command::new("env");
    command.args(prefix.split(' ')).arg(copy);
    command
}

fn root_records_another_user_in_other_namespaces(jdk: &Jdk) {
    let Some(mut container) = Container::start(jdk, APART, "", AS_NOBODY) else { return };
    let output = assert_recorded(&mut container, &mut jprof("-e wall --state all"));
    // The JVM's libraries are at /jdk only under the container's root.
    assert!(output.stdout.contains("VMThread::run") || output.stdout.contains("JLI_Launch"), "{output}");
    assert_eq!(container.litter("/tmp"), ["jprof-65534"]);
}
on_two_jdks!(root_records_another_user_in_other_namespaces);

fn root_records_a_jvm_in_a_user_namespace(jdk: &Jdk) {
    let wrapper = format!(
        "{AS_NOBODY} unshare --map-root-user --mount sh -c 'mount -t tmpfs own /tmp; exec \"$@\"' sh"
    );
    let Some(mut container) = Container::start(jdk, APART, "", &wrapper) else { return };
    assert_recorded(&mut container, &mut jprof(""));
    let path = jprof("perf-map").arg(&container.pid).run().success().stdout;
    assert_eq!(path.trim_end(), container.path("/tmp/perf-1.map").to_str().unwrap());
    assert_eq!(container.litter("/tmp"), ["jprof-65534", "perf-1.map"]);
}
on_jdks!(root_records_a_jvm_in_a_user_namespace: jdk8, jdk25; others);

/// jprof, to which the JVM's `status` looks as it does before Linux 4.1. The mount ends with the command.
fn jprof_without_nspid(container: &Container, directory: &TempDir) -> Command {
    let (status, copy) = (format!("/proc/{}/status", container.pid), directory.path().join("status"));
    let text = fs::read_to_string(&status).unwrap();
    fs::write(&copy, text.split_inclusive('\n').filter(|line| !line.starts_with("NS")).collect::<String>())
        .unwrap();
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", r#"mount --bind "$1" "$2" && shift 2 && exec "$@""#, "sh"]);
    command.arg(copy).arg(status).arg(jprof_binary());
    command
}

#[test]
fn without_nspid_the_inner_pid_comes_from_the_counters_or_the_containers_proc() {
    let directory = scratch();
    let no_counters = format!("{AS_NOBODY} env _JAVA_OPTIONS=-XX:-UsePerfData");
    for (wrapper, hides_proc) in [(AS_NOBODY, true), (&no_counters, false)] {
        let Some(mut container) = Container::start_as_child(Jdk::any(), APART, wrapper) else { return };
        if hides_proc {
            container.cover("/proc/1");
        }
        let mut launcher = jprof_without_nspid(&container, &directory);
        assert_recorded(&mut container, &mut launcher);
    }
}

#[test]
fn a_jvm_whose_inner_pid_nothing_tells_is_not_signalled() {
    let wrapper = "env _JAVA_OPTIONS=-XX:-UsePerfData";
    let Some(mut container) = Container::start(Jdk::any(), APART, "", wrapper) else { return };
    container.cover("/proc");
    let directory = scratch();
    let mut launcher = jprof_without_nspid(&container, &directory);
    assert_refused(launcher.args(["-d", "1", &container.pid]), 1, "does not tell its pid there");
    assert_unharmed(&mut container.process);
}

#[test]
fn with_a_noexec_tmp_the_agent_borrows_a_volume_and_leaves_it_clean() {
    // As Kubernetes mounts an emptyDir.
    let setup = format!("{NOEXEC_TMP}; mount -t tmpfs -o mode=777 volume /data");
    let Some(mut container) = Container::start(Jdk::any(), APART, &setup, AS_NOBODY) else { return };
    jprof("start -i 2ms").arg(&container.pid).run().success();
    wait_until("there are samples", || samples(&container.pid) >= 50);
    assert_spinning(&Collapsed::parse(
        &jprof("stop -o collapsed").arg(&container.pid).run().success().stdout,
    ));
    assert!(container.litter("/tmp").is_empty() && container.litter("/data").is_empty());
    assert_unharmed(&mut container.process);
}

#[test]
fn where_there_is_no_place_for_the_agent_that_is_explained_and_agent_dir_gives_one() {
    let setup = format!("{NOEXEC_TMP}; mount -t tmpfs -o mode=755 volume /data");
    let Some(mut container) = Container::start(Jdk::any(), APART, &setup, AS_NOBODY) else { return };
    assert_refused(jprof("-d 1").arg(&container.pid), 1, "/tmp: it is mounted noexec); give --agent-dir");
    assert_refused(jprof("-d 1 --agent-dir /tmp").arg(&container.pid), 1, "noexec");
    assert_recorded(&mut container, &mut jprof("--agent-dir /data/agents"));
}

#[test]
fn a_read_only_tmp_is_named_before_any_signal() {
    let Some(mut container) = Container::start(Jdk::any(), APART, "mount -o remount,ro /tmp", "") else {
        return;
    };
    assert_refused(jprof("-d 1").arg(&container.pid), 1, "needs a writable /tmp");
    assert_unharmed(&mut container.process);
}

#[test]
fn links_in_the_container_lead_nowhere_on_the_host() {
    let setup = "mount -t tmpfs -o mode=755 volume /data";
    let Some(mut container) = Container::start(Jdk::any(), APART, setup, "") else { return };
    let host = scratch();
    symlink(host.path(), container.path("/tmp/jprof-0")).unwrap();
    for name in [".attach_pid1", "perf-1.map"] {
        symlink(host.path().join(name), container.path("/tmp").join(name)).unwrap();
    }
    assert_recorded(&mut container, &mut jprof(""));
    jprof("perf-map").arg(&container.pid).run().success();
    assert_eq!(fs::read_dir(&host).unwrap().count(), 0);
}

#[test]
fn a_directory_that_another_user_made_first_is_not_used() {
    let Some(mut container) = Container::start(Jdk::any(), APART, "", AS_NOBODY) else { return };
    let squatted = container.path("/tmp/jprof-65534");
    fs::create_dir(&squatted).unwrap();
    fs::set_permissions(&squatted, fs::Permissions::from_mode(0o1777)).unwrap();
    chown(&squatted, Some(1234), Some(1234)).unwrap();
    assert_recorded(&mut container, &mut jprof(""));
    assert!(container.litter("/tmp/jprof-65534").is_empty());
}

#[test]
fn stop_writes_on_the_launchers_side_only_what_the_launcher_named() {
    let host = scratch();
    let (file, decoy) = (host.path().join("out.collapsed"), host.path().join("decoy.collapsed"));
    let setup = format!("mkdir -m 777 -p {}", host.path().display());
    let Some(container) = Container::start(Jdk::any(), APART, &setup, AS_NOBODY) else { return };
    jprof("start -i 2ms -f").arg(&file).arg(&container.pid).run().success();
    wait_until("there are samples", || samples(&container.pid) >= 50);
    jprof("stop").arg(&container.pid).run().success();
    assert_spinning(&Collapsed::read(&file));
    // With -d the JVM is given the path, and names it again at `stop`.
    jprof("start -d 1h -f").arg(&decoy).arg(&container.pid).run().success();
    jprof("stop").arg(&container.pid).run().success();
    assert!(!decoy.exists() && container.path(decoy.to_str().unwrap()).exists());
}

#[test]
fn a_user_records_their_own_jvm_and_no_other() {
    let Some(mut container) = Container::start(Jdk::any(), "", "", AS_NOBODY) else { return };
    let directory = scratch();
    let stranger = "setpriv --reuid 1234 --regid 1234 --clear-groups";
    assert_refused(
        jprof_under(stranger, &directory).args(["-d", "1", &container.pid]),
        1,
        "another user, nobody",
    );
    let output = assert_recorded(&mut container, &mut jprof_under(AS_NOBODY, &directory));
    let paranoid: i32 =
        fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap();
    assert_eq!(output.stderr.contains("no kernel frames"), paranoid >= 2, "{output}");
    assert!(paranoid < 2 || output.stderr.contains("perf_event_paranoid"), "{output}");
    // As root is in a container that was given the default capabilities.
    assert_recorded(
        &mut container,
        &mut jprof_under("setpriv --bounding-set -sys_ptrace,-sys_admin", &directory),
    );
}

#[test]
fn the_file_of_start_is_written_on_the_host_when_the_container_ends_first() {
    let directory = crate::harness::scratch();
    for ending in ["exit", "kill", "stop", "lose"] {
        let Some(mut container) = Container::start(Jdk::any(), "--pid", "", "") else { return };
        let file = directory.path().join(format!("{ending}.collapsed"));
        let started = jprof("start -i 2ms -f").arg(&file).arg(&container.pid).run().success();
        assert!(!started.stderr.contains("warning"), "{started}");
        let is_follower = |process: std::fs::DirEntry| {
            let line = std::fs::read(process.path().join("cmdline")).unwrap_or_default();
            line.ends_with(format!("\0follow\0{}\0", container.pid).as_bytes())
        };
        let is_followed = || std::fs::read_dir("/proc").unwrap().flatten().any(is_follower);
        assert!(is_followed());
        // A kill loses the last second.
        let enough = if ending == "kill" { 800 } else { 50 };
        crate::harness::wait_until("there are samples", || super::samples(&container.pid) >= enough);
        match ending {
            "exit" => container.process.send_line("exit=0"),
            "lose" => {
                std::fs::remove_dir_all(directory.path()).unwrap();
                container.process.send_line("exit=0");
            }
            "kill" => container.process.kill(),
            _ => _ = jprof("stop").arg(&container.pid).run().success(),
        }
        crate::harness::wait_until("the follower has gone", || !is_followed());
        if ending == "lose" {
            container.process.finish();
            let told = jprof("stop").arg(&container.pid).run().exits_with(1).stderr;
            assert!(
                told.contains("its recording was not written") && told.contains("does not exist"),
                "{told}"
            );
            let saved =
                told.split_once("saved in ").and_then(|(_, rest)| rest.split_once(", which")).unwrap().0;
            std::fs::remove_file(saved).unwrap();
        } else {
            assert_spinning(&Collapsed::read(&file));
        }
    }
}
