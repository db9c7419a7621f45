//! The heap, the compilers and the code cache, against what the JVM tells the application.

use jprof_profile::model::{JvmCounter, Profile, code_cache_full};

use super::{OPTIONS, assert_close, fixture, obey, stop, values};
use crate::harness::{Jdk, Recording, wait_until};

/// G1 counts a region once it is full, and the fixture and the compilers go on for a moment after it has looked.
const HEAP_SLACK: u64 = 4 << 20;

fn full_markers(profile: &Profile) -> usize {
    let timeline = &profile.timeline;
    timeline.markers.iter().filter(|marker| timeline.schemas[marker.schema] == code_cache_full()).count()
}

/// Checks the last readings of a recording against the fixture's `sizes`.
pub fn assert_sizes(name: &str, profile: &Profile, sizes: &str) {
    let sizes: Vec<u64> = sizes.split_whitespace().map(|size| size.parse().unwrap()).collect();
    let last = |counter| *values(profile, counter).last().unwrap_or_else(|| panic!("{name}: no {counter:?}"));
    for (counter, expected) in [(JvmCounter::HeapUsed, sizes[0]), (JvmCounter::HeapCommitted, sizes[1])] {
        let found = last(counter);
        assert!(found.abs_diff(expected) <= HEAP_SLACK, "{name}: {counter:?} is {found}, not {expected}");
    }
    assert_close(&format!("{name} code"), last(JvmCounter::CodeCacheUsed), sizes[2], 20.0);
    assert_eq!(last(JvmCounter::CodeCacheLimit), sizes[3], "{name}");
    for counter in [JvmCounter::Compilations, JvmCounter::CompilationTime] {
        assert!(values(profile, counter)[0] < last(counter), "{name}: {counter:?}");
    }
    assert_eq!(full_markers(profile), 0, "{name}");
}

fn a_full_code_cache_is_marked_when_it_fills_and_while_the_compilers_are_off(jdk: &Jdk) {
    let flags =
        ["-XX:ReservedCodeCacheSize=3m", "-XX:-UseCodeCacheFlushing", "-XX:TieredStopAtLevel=3", "-Xbatch"];
    // The JVM's warnings must not split a line of the fixture's.
    let quiet =
        ["-XX:+DisplayVMOutputToStderr"].into_iter().chain((jdk.version > 8).then_some("-Xlog:disable"));
    let mut jvm = fixture(jdk).flags(flags).flags(quiet).start();
    let recording = Recording::start(&jvm, OPTIONS);
    wait_until("the code cache is full", || {
        obey(&mut jvm, "describe 300");
        jvm.stderr().contains("CodeCache is full")
    });
    assert!(full_markers(&stop(recording)) > 0);
    assert!(full_markers(&stop(Recording::start(&jvm, OPTIONS))) > 0);
}
on_jdks!(a_full_code_cache_is_marked_when_it_fills_and_while_the_compilers_are_off: jdk8, jdk11, jdk25; others);
