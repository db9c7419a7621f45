//! Files that a released jprof wrote. They must keep opening, so they are never made again.
//!
//! Commit 3d4aedf recorded `3d4aedf.jfr` and `3d4aedf.html` from `Truth lock`, with four events. `3d4aedf.txt` is what
//! that commit printed for the JFR file under [`FLAGS`], each line after its event's name.

use std::path::PathBuf;

use jprof_profile::formats;
use jprof_profile::model::{Id, Profile};

use crate::harness::{Run, jprof, repository};

const FLAGS: &str = "convert -o collapsed --threads --total --lines --sig --ann --lib";
const EVENTS: [&str; 4] = ["cpu", "wall", "alloc", "lock"];

fn recording(extension: &str) -> PathBuf {
    repository().join("tests/recordings/3d4aedf").with_extension(extension)
}

fn sorted<T: Ord>(lines: impl Iterator<Item = T>) -> Vec<T> {
    let mut lines: Vec<T> = lines.collect();
    lines.sort_unstable();
    lines
}

#[test]
fn the_first_releases_jfr_and_page_give_the_stacks_that_it_gave() {
    let printed = std::fs::read_to_string(recording("txt")).unwrap();
    for (extension, event) in ["jfr", "html"].into_iter().flat_map(|it| EVENTS.map(|event| (it, event))) {
        let expected = sorted(printed.lines().filter_map(|line| line.strip_prefix(event)?.strip_prefix(' ')));
        let found = jprof(FLAGS).args(["-e", event]).arg(recording(extension)).run().success();
        assert!(!expected.is_empty() && found.stderr.is_empty(), "{event}: {found}");
        assert_eq!(sorted(found.stdout.lines()), expected, "{event} in the {extension} file");
    }
}

/// Collapsed text has no times, states or coverage. The two files store those in unrelated ways.
#[test]
fn the_first_releases_jfr_and_page_agree_on_every_sample_and_on_the_coverage() {
    let samples = |profile: &Profile| {
        sorted(profile.samples.iter().map(|sample| {
            let thread = profile.threads[sample.thread.index()].label();
            let depth = profile.stacks.leaf_first(sample.stack).count();
            let (time, amounts) = (sample.time, (sample.weight, sample.count, sample.size));
            (sample.event, time, amounts, sample.state, sample.inexact, sample.labels, thread, depth)
        }))
    };
    let [jfr, page] = ["jfr", "html"].map(|extension| formats::read(&recording(extension)).unwrap().profile);
    assert_eq!((&jfr.origin, &jfr.events, samples(&jfr)), (&page.origin, &page.events, samples(&page)));
    assert_eq!((jfr.origin.main(), jfr.events[0].coverage.engine.as_str()), ("Truth", "perf"));
}
