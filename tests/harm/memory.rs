//! `--memlimit` bounds the agent, and costs no stack where the recording has somewhere to go.

use std::time::Duration;

use crate::harness::peak::{self, FIXED_BYTES, FORMATS};
use crate::harness::{Collapsed, Jdk, Recording, Run, Signal, jprof, perf_sees_kernel};

const OVERFLOW: &str = "[broken: memory_limit]";
/// At 10 kHz, stacks that take several times the limits below.
const WORK: Duration = Duration::from_millis(1500);

/// No stack has lost its callers, and the tables cannot have held them all at once.
#[track_caller]
fn assert_whole(profile: &Collapsed) {
    let leaves = profile.under("Branches.leaf");
    assert_eq!(profile.count(OVERFLOW), 0);
    assert!(leaves.total() >= 3000 && leaves.share("Branches.trunk") >= 99.0, "{}", leaves.total());
}

#[test]
fn every_format_is_written_whole_within_the_limit() {
    if !perf_sees_kernel() {
        return;
    }
    let options = format!("memlimit=4m,{}", FORMATS[..8].join(","));
    let (jvm, above) = peak::of_recording(&peak::branches(Jdk::any(), 20), &options, WORK);
    println!("{} MiB above the JVM alone", above >> 20);
    assert!(above <= (4 << 20) + FIXED_BYTES, "{above} bytes");
    let folded = Collapsed::read(jvm.path("p.folded"));
    assert_whole(&folded);
    for name in ["p.jfr", "p.html", "p.pb.gz"] {
        let converted =
            Collapsed::parse(&jprof("convert -o collapsed").arg(jvm.path(name)).run().success().stdout);
        assert_whole(&converted);
        assert_eq!(converted.count("Branches.leaf"), folded.count("Branches.leaf"), "{name}");
    }
}

#[test]
fn a_launcher_gets_every_stack_in_the_foreground_and_from_the_spool() {
    if !perf_sees_kernel() {
        return;
    }
    let mut jvm = peak::branches(Jdk::any(), 20).start();
    let recording =
        Recording::start(&jvm, &format!("-i 100us --memlimit 1m -f {}", jvm.path("p.txt").display()));
    jvm.wait_for_cpu(WORK);
    assert_whole(&recording.stop().collapsed(""));

    let mut launcher = jprof("-d 1h -i 100us --memlimit 1m -o collapsed").arg(jvm.pid()).start();
    super::await_status(&jvm.pid(), "foreground");
    jvm.wait_for_cpu(WORK);
    launcher.signal(Signal::INT);
    assert_whole(&Collapsed::parse(&launcher.finish().success().stdout));
}

#[test]
fn with_nowhere_to_go_stacks_lose_their_callers_and_that_is_said() {
    if !perf_sees_kernel() {
        return;
    }
    let mut jvm = peak::branches(Jdk::any(), 20).start();
    let recorded = Recording::of_cpu_seconds(&mut jvm, "-i 100us --memlimit 1m", 0.7);
    assert!(recorded.collapsed("").under(OVERFLOW).share("Branches.leaf") > 50.0);
    assert!(recorded.trust()[0].to_string().contains("reached its memory limit"));
}
