//! A slice of the soak's fault injection.

use crate::harness::Jdk;
use crate::harness::faults::{self, FOREGROUND, Fault, RECORDINGS};

const EVERY_EVENT: &str = "event=cpu,interval=1ms,wall=2ms,alloc=64k,lock=10us";

/// Fails this many sites of a kind, and gives what jprof said each time.
fn fail_some(options: &str, kind: &str, count: usize) -> Vec<String> {
    let sites = faults::sites(Jdk::any(), options);
    // Which sites a run meets depends on how much it has sampled, but every run has a first call.
    let of_kind = sites.iter().map(String::as_str).filter(|site| faults::kind(site) == kind);
    let chosen = of_kind.chain([kind]).enumerate();
    let inject = |(index, site): (usize, &str)| {
        faults::inject(Jdk::any(), options, Fault { site, lasts: index % 2 == 1 })
    };
    let said: Vec<String> = chosen.filter_map(inject).take(count).collect();
    assert!(!said.is_empty(), "no site of {kind} failed");
    said
}

#[test]
fn a_refused_allocation_leaves_the_application_unharmed_under_each_event() {
    RECORDINGS.iter().for_each(|(options, _)| _ = fail_some(options, "allocation", 1));
    // One that fails before or after the recording costs nothing, and is not told.
    let options = RECORDINGS[1].0;
    let sites = faults::sites(Jdk::any(), options);
    let allocations = sites.iter().filter(|site| faults::kind(site) == "allocation");
    let mut said =
        allocations.filter_map(|site| faults::inject(Jdk::any(), options, Fault { site, lasts: true }));
    assert!(said.any(|said| said.contains("was refused memory")));
}

#[test]
fn a_refused_thread_is_told() {
    for options in [EVERY_EVENT, FOREGROUND] {
        let said = fail_some(options, "thread", 4);
        assert!(said.iter().any(|said| said.contains("cannot start a thread")), "{said:?}");
    }
}

#[test]
fn a_refused_mapping_open_or_write_leaves_the_application_unharmed() {
    for kind in ["mmap", "open", "write"] {
        fail_some(EVERY_EVENT, kind, 4);
    }
}

#[test]
fn a_panic_ends_the_recording_and_not_the_jvm() {
    let said = fail_some(EVERY_EVENT, "clock", 12);
    assert!(said.iter().any(|said| said.contains("internal error")), "{said:?}");
}
