//! The option grammar, as `-agentpath` text.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::{EventKind, Nanos, ThreadState};

fn parse(text: &str) -> Result<Options, OptionError> {
    Options::from_settings(&Setting::split(text))
}

fn intervals(text: &str) -> String {
    let events = parse(text).unwrap().sampling.events;
    events.iter().map(|r| format!("{}={}", r.event.name, r.event.interval)).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_event_gets_the_interval_that_fits_it() {
    assert_eq!(intervals("start"), "cpu=10000000");
    assert_eq!(intervals("event=cpu,wall,alloc,interval=1ms"), "cpu=1000000 wall=1000000 alloc=524288");
    assert_eq!(intervals("event=cpu,alloc,interval=1m"), "cpu=10000000 alloc=1048576");
    assert_eq!(intervals("event=ctimer,wall=20ms,interval=500us"), "cpu=500000 wall=20000000");
    assert_eq!(intervals("alloc=2k"), "alloc=2048");
    assert_eq!(
        intervals("event=cycles,sched:sched_switch,interval=2m"),
        "cycles=2000000 sched:sched_switch=1"
    );
}

#[test]
fn spans_imply_wall_and_a_time_adds_trace() {
    assert_eq!(intervals("requests"), "wall=10000000");
    assert_eq!(intervals("trace=a.B.c:5ms,trace=a.B.d:2ms,interval=1ms"), "wall=1000000 trace=2000000");
    assert_eq!(intervals("trace=a.B.c:0,event=cpu"), "cpu=10000000 trace=1");
    assert_eq!(intervals("event=cpu,a.B.c(String,int),interval=100"), "cpu=10000000 a.B.c(String,int)=100");
    assert!(parse("requests").unwrap().sampling.events[0].is_implied);
    assert!(!parse("requests,wall").unwrap().sampling.events[0].is_implied);
    let options = parse("trace=a.B.c(String,int):1ms,a.B.d(I*,threads,title=(a)").unwrap();
    let patterns: Vec<_> = options.sampling.traces.iter().map(|trace| trace.pattern.to_string()).collect();
    assert_eq!(patterns, ["a.B.c(String,int)", "a.B.d(I*"]);
    assert!(options.view.per_thread);
}

#[test]
fn all_takes_other_intervals_and_another_clock() {
    let names =
        |text| Vec::from_iter(parse(text).unwrap().sampling.events.into_iter().map(|it| it.event.name));
    assert_eq!(names("all"), ["cpu", "wall", "alloc", "lock", "nativemem", "nativelock", "unfreed", "live"]);
    assert_eq!(
        names("all,live,nofree,event=holder"),
        ["cpu", "holder", "wall", "alloc", "lock", "nativemem", "nativelock", "live"]
    );
    assert!(
        intervals("all,event=cycles,alloc=2m").starts_with("cycles=10000000 wall=50000000 alloc=2097152 ")
    );
    let events = parse("all,event=lock").unwrap().sampling.events;
    assert!(events.iter().all(|it| (it.is_of_all || it.is_optional) == (it.event.name != "lock")));
}

#[test]
fn a_list_of_events_keeps_descriptors_whole_and_takes_no_option_for_a_function() {
    let text = "event=malloc,cpu/event=1,umask=2/,mem:0x10/8:w,cpu/r1/,os::free:x,threads,file=a/b,title=c/";
    assert_eq!(intervals(text), "malloc=1 cpu/event=1,umask=2/=1000 mem:0x10/8:w=1 cpu/r1/=1000 os::free=1");
    assert_eq!(intervals("event=cpu/a=1,b/,interval=5"), "cpu/a=1,b/=5");
    let options = parse(text).unwrap();
    assert!(options.view.per_thread && options.destination.files == ["a/b"]);
}

#[test]
fn live_implies_alloc() {
    assert_eq!(parse("live").unwrap().sampling.events[0].event.kind, EventKind::Live);
}

#[test]
fn lists_and_formats_are_told_from_other_options() {
    let options = parse("state=lock,io,threads,event=wall,collapsed,file=a=b.txt,from=-2s").unwrap();
    assert_eq!(options.view.selection.states, [ThreadState::Lock, ThreadState::Io]);
    assert!(options.view.per_thread);
    assert_eq!(options.destination.format, Some(Format::Collapsed));
    assert_eq!(options.destination.files, ["a=b.txt"]);
    assert_eq!(options.view.selection.from, Some(Moment::BeforeEnd(Nanos(2_000_000_000))));
}

#[test]
fn a_bad_option_is_named() {
    for (text, named) in [
        ("start,evnt=cpu", "'evnt'"),
        ("event=cpus", "unknown event 'cpus'"),
        ("event=aloc", "unknown event 'aloc'; the nearest is alloc"),
        ("event=cache-mises", "the nearest is cache-misses"),
        ("event=live", "unknown event 'live'; write --live"),
        ("event=alloc,record-cpu", "only supported with cpu"),
        ("target-cpu=-1", "'-1'"),
        ("event=a.B.c:1ms", "'a.B.c:1ms'"),
        ("trace=main", "'main'"),
        ("timeout=soon", "'soon'"),
        ("timeout=0", "'0'"),
        ("timeout=99999999999h", "'99999999999h'"),
        ("interval=10", "'10'"),
        ("event=alloc,interval=10ms", "'10ms'"),
        ("file", "'file'"),
        ("threads=no", "'threads'"),
        ("jstackdepth=0", "'0'"),
        ("keep=3", "loop"),
        ("loop=1s,keep=3", "add -f FILE"),
        ("loop=1s,from=5s", "every window"),
        ("event=cpu,itimer", "itimer"),
    ] {
        let error = parse(text).unwrap_err().0;
        assert!(error.contains(named), "{text}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_accepted_with_an_event_or_refused(
        text in "((event|interval|timeout|from|state|wall|minwidth|\\PC{0,3})(=(cpu|[0-9.]{0,20}\\PC{0,2}))?,){0,5}"
    ) {
        if let Ok(options) = parse(&text) {
            prop_assert!(options.sampling.events.iter().all(|request| request.event.interval > 0));
            prop_assert!(!options.sampling.events.is_empty());
        }
    }
}
