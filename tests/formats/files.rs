//! Outputs that cannot be replaced, and names that come from the environment.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::{collapse, varied};
use crate::harness::{Jdk, Run, jprof, jprof_binary, scratch, skip};

/// Without these, root obeys modes and sticky bits as any user does.
const AS_ANY_USER: &str = "setpriv --bounding-set -dac_override,-fowner,-chown";

/// Runs a script with mounts of its own, in which `convert ARGUMENTS` writes the CPU samples of [`varied`].
fn in_own_mounts(script: &str, directory: &Path) -> Option<Command> {
    if !Command::new("unshare").args(["--mount", "true"]).status().is_ok_and(|status| status.success()) {
        return skip("mounting needs root");
    }
    let mut command = Command::new("unshare");
    let script = format!("convert() {{ $WRAPPER \"$JPROF\" convert \"$INPUT\" -e cpu \"$@\"; }}; {script}");
    command.args(["--mount", "sh", "-ec", &script]).env("JPROF", jprof_binary()).env("INPUT", varied());
    command.current_dir(directory);
    Some(command)
}

#[test]
fn a_file_that_can_be_written_but_not_replaced_is_written_in_place() {
    let expected = collapse(&varied(), "-e cpu").total();
    for (setup, written) in [
        ("cp in/$NAME host; mount --bind host in/$NAME", "host"),
        (
            "cp in/$NAME host; mount --bind in in; mount -o remount,ro,bind in; mount --bind host in/$NAME",
            "host",
        ),
        ("chmod 555 in", "in/NAME"),
        ("chown -R 54321 in; chmod 1777 in", "in/NAME"),
    ] {
        for name in ["a.jfr", "a.folded"] {
            let directory = scratch();
            let inner = directory.path().join("in");
            fs::create_dir(&inner).unwrap();
            fs::write(inner.join(name), "longer than the profile\n".repeat(9999)).unwrap();
            fs::set_permissions(inner.join(name), Permissions::from_mode(0o666)).unwrap();
            let script = format!("{setup}; convert -f in/$NAME");
            let Some(mut command) = in_own_mounts(&script, directory.path()) else { return };
            command.env("NAME", name).env("WRAPPER", AS_ANY_USER).run().success();
            assert_eq!(
                collapse(&directory.path().join(written.replace("NAME", name)), "").total(),
                expected,
                "{setup}"
            );
            assert_eq!(inner.read_dir().unwrap().count(), 1, "{setup}");
        }
    }
}

#[test]
fn files_for_each_event_need_a_directory_that_takes_new_ones() {
    let directory = scratch();
    let script = "touch a.folded; chmod 555 .; convert -e alloc -f a.folded";
    let Some(mut command) = in_own_mounts(script, directory.path()) else { return };
    let output = command.env("WRAPPER", AS_ANY_USER).run().exits_with(1);
    assert!(output.stderr.contains("cannot write a.folded: permission denied"), "{output}");
}

#[test]
fn a_variable_in_a_name_is_that_of_the_process_that_was_given_the_name() {
    let java = Jdk::any().java("Truth split 120").env("POD", "of-jvm");
    let mut jvm = java.agent("start,file=%{POD}.jfr").start();
    jprof("stop").arg(jvm.pid()).env("POD", "other").run().success();
    assert!(jvm.path("of-jvm.jfr").exists());

    let directory = scratch();
    let start = || {
        let mut command = jprof("start -f %{POD}.jfr");
        command.arg(jvm.pid()).current_dir(&directory);
        command
    };
    let unset = start().env_remove("POD").run().exits_with(1);
    assert!(unset.stderr.contains("the environment variable POD is unset"), "{unset}");
    start().env("POD", "100%p").run().success();
    jprof("stop").arg(jvm.pid()).run().success();
    assert!(directory.path().join("100%p.jfr").exists());
    jvm.kill();
}
