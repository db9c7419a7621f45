//! `jprof asprof-layout`, its `bin/asprof`, and the commands that jprof has after async-profiler's.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;

use crate::harness::{Jdk, Run, agent_library, asprof_layout, jprof, jprof_binary, scratch};

const LIBRARY: &str = "lib/libasyncProfiler.so";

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
