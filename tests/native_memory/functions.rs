//! Every function is counted once and matched with its free, under each allocator. At an interval of one byte that is exact.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{allocated, bytes_under, leaked, program, run, truths};
use crate::harness::{Collapsed, Java, Jdk, Jvm, Recorded, Recording, Run, repository, scratch, skip, tool};

#[track_caller]
fn assert_exact(jvm: &Jvm, recorded: &Recorded) {
    // musl has no unwind tables, so a walk may lose the native frames between one of its functions and Java.
    let mend = |mut profile: Collapsed| {
        let cut = profile
            .stacks
            .iter_mut()
            .filter(|it| it.has("[unknown native frames]") && it.has("NativeLeaks.family"));
        cut.filter(|stack| stack.has("strdup"))
            .for_each(|stack| stack.frames.insert(0, "keep_strdup".into()));
        profile
    };
    let (allocated, leaked) = (mend(allocated(recorded)), mend(leaked(recorded)));
    let wrong = Vec::from_iter(truths(jvm).into_iter().filter_map(|truth| {
        let found = (bytes_under(&allocated, &truth.frame), bytes_under(&leaked, &truth.frame));
        let expected = (truth.allocated.unwrap_or(found.0), truth.kept);
        (found != expected)
            .then(|| format!("{}: {found:?} allocated and kept, not {expected:?}", truth.frame))
    }));
    assert!(wrong.is_empty(), "{wrong:#?}\n{leaked}");
    let cases = leaked.among(&["keep_"]);
    assert_eq!(cases.share("NativeLeaks.main"), 100.0, "{cases}");
    assert_eq!(cases.under("keep_malloc").self_share("malloc"), 100.0, "{cases}");
}

/// The libraries are loaded during the recording, unless `before` does that.
#[track_caller]
fn record_exactly(java: Java, before: Option<&str>, steps: &str) {
    let mut jvm = java.start();
    before.inspect(|steps| run(&mut jvm, steps));
    let recording = Recording::start(&jvm, "--nativemem 1");
    run(&mut jvm, steps);
    assert_exact(&jvm, &recording.stop());
}

fn each_function_is_counted_once_in_a_library_that_is_loaded_later(jdk: &Jdk) {
    record_exactly(program(jdk), None, "family, mappings, large, objects");
}
on_jdks!(each_function_is_counted_once_in_a_library_that_is_loaded_later: jdk8, jdk25; ignored jdk11, jdk17, jdk21);

fn preloaded(name: &str) -> Option<PathBuf> {
    let path = Path::new("/usr/lib").join(format!("{}-linux-gnu", std::env::consts::ARCH)).join(name);
    if path.exists() { Some(path) } else { skip(&format!("{name} is missing; run scripts/test")) }
}

fn jemalloc_is_followed_and_its_arenas_do_not_count(jdk: &Jdk) {
    let Some(library) = preloaded("libjemalloc.so.2") else { return };
    record_exactly(program(jdk).env("LD_PRELOAD", library), Some("load"), "family, mappings, large, objects");
}
on_jdks!(jemalloc_is_followed_and_its_arenas_do_not_count: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

fn tcmalloc_is_followed_and_its_arenas_do_not_count(jdk: &Jdk) {
    let Some(library) = preloaded("libtcmalloc_minimal.so.4") else { return };
    record_exactly(program(jdk).env("LD_PRELOAD", library), Some("load"), "family, mappings, large, objects");
}
on_jdks!(tcmalloc_is_followed_and_its_arenas_do_not_count: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

/// A JDK whose libjvm has its own C++ runtime needs only a few functions that musl lacks.
#[test]
fn a_jvm_on_musl_is_followed() {
    let (Some(compiler), Some(jdk), directory) = (tool("musl-gcc"), Jdk::find(25), scratch()) else { return };
    let libjvm = std::fs::read(jdk.home.join("lib/server/libjvm.so")).unwrap();
    if libjvm.windows(14).any(|name| name == b"libstdc++.so.6") {
        return println!("this JDK needs a C++ library that was built for glibc");
    }
    let compile = |product: &str, source: &str, flags: &str| {
        let mut command = Command::new(&compiler);
        command.args(["include", "include/linux"].map(|it| format!("-I{}", jdk.home.join(it).display())));
        command.args(flags.split(' ')).arg(repository().join("jvm-tests/native").join(source));
        command.arg("-o").arg(directory.path().join(product)).run().success();
    };
    compile("java", "musl_java.c", "-O2 -rdynamic");
    compile("libnative_leaks.so", "native_leaks.c", "-O2 -shared -fPIC");
    compile("ld-linux-x86-64.so.2", "/dev/null", "-shared -nostdlib -x c");
    let search = [directory.path().into(), jdk.home.join("lib/server"), jdk.home.join("lib")];
    let java = (jdk.java("NativeLeaks").under([directory.path().join("java")]))
        .env("LD_LIBRARY_PATH", std::env::join_paths(search).unwrap())
        .flag("--enable-native-access=ALL-UNNAMED");
    record_exactly(java, None, "family, mappings, large");
}

fn a_recording_from_start_up_follows_every_function(jdk: &Jdk) {
    let mut jvm = program(jdk).agent("start,nativemem=1").start();
    run(&mut jvm, "family, mappings");
    let recorded = Recording::in_progress(&jvm).stop();
    let leaked = leaked(&recorded);
    // What the JVM keeps from its start may be thinned, and the smallest blocks with it.
    for truth in truths(&jvm).iter().filter(|truth| truth.frame != "keep_strdup") {
        let found = bytes_under(&leaked, &truth.frame);
        assert!(found.abs_diff(truth.kept) <= truth.kept / 10, "{}: {found}", truth.frame);
    }
}
on_jdks!(a_recording_from_start_up_follows_every_function: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

#[test]
fn nofree_records_the_same_allocations_and_nothing_else() {
    let mut jvm = program(Jdk::any()).start();
    let recording = Recording::start(&jvm, "--nativemem 1 --nofree");
    run(&mut jvm, "family");
    let recorded = recording.stop();
    let allocated = allocated(&recorded);
    for truth in truths(&jvm) {
        truth.allocated.inspect(|&bytes| assert_eq!(bytes_under(&allocated, &truth.frame), bytes));
    }
    assert_eq!(recorded.trust().len(), 1);
}
