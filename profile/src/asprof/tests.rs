//! async-profiler's commands, against the settings that they must become.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::options::{Format, Options, Setting};

/// Every option of release 4.6 that is no action, each with a value and the options that it needs.
const OPTIONS: [&str; 68] = [
    "all",
    "alloc=2m",
    "alluser",
    "ann",
    "begin=open",
    "chunksize=10m",
    "chunktime=5m",
    "clock=tsc",
    "collapsed",
    "wall,cpu",
    "cstack=no",
    "dot",
    "end=close",
    "event=wall",
    "exclude=*park*",
    "fdtransfer=@name",
    "features=agct",
    "file=other.jfr",
    "wall,filter",
    "flamegraph",
    "flat=5",
    "include=java/*",
    "interval=1ms",
    "inverted",
    "wall,ithread=main",
    "collapsed,jfr",
    "jfropts=mem",
    "jfrsync=profile",
    "jstackdepth=30",
    "lib",
    "alloc,live",
    "lock=1ms",
    "log=a.log",
    "loglevel=warn",
    "loop=1h",
    "mcache",
    "memlimit=64m",
    "minwidth=0.5",
    "nativelock",
    "nativemem=1m",
    "nobatch",
    "nativemem,nofree",
    "norm",
    "begin=open,end=close,nostop",
    "otlp",
    "proc=30",
    "quiet",
    "ratelimit=cpu:100",
    "record-cpu",
    "reverse",
    "total,samples",
    "sched",
    "sig",
    "signal=40",
    "simple",
    "target-cpu=0",
    "threads",
    "timeout=30",
    "title=Mine",
    "tlab",
    "total",
    "trace=a.B.c",
    "traces=5",
    "tree",
    "ttsp",
    "wall=20ms",
    "wall,xthread=GC*",
    "features=vtable",
];

fn words(settings: &[Setting]) -> String {
    let word = |it: &Setting| it.value.as_ref().map_or(it.key.clone(), |value| format!("{}={value}", it.key));
    settings.iter().map(word).collect::<Vec<_>>().join(" ")
}

fn translate(text: &str) -> Result<Translation, Refusal> {
    Command::parse(text)?.recording()
}

fn recording(text: &str) -> String {
    words(&translate(text).unwrap().settings)
}

fn intervals(text: &str) -> String {
    let events = Options::from_settings(&translate(text).unwrap().settings).unwrap().sampling.events;
    events.iter().map(|it| format!("{}={}", it.event.name, it.event.interval)).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_option_changes_the_recording_or_is_named_in_a_warning_or_a_refusal() {
    for options in OPTIONS {
        let (others, last) = options.rsplit_once(',').unwrap_or(("", options));
        let key = last.split('=').next().unwrap();
        let is_heeded = |file: &str| {
            let outcome = |options: &str| {
                let command = Command::parse(&format!("start,file={file},{options}"))?;
                Ok::<_, Refusal>((command.recording()?, command))
            };
            let ((translation, command), before) = match outcome(options) {
                Ok(translated) => (translated, outcome(others).ok()),
                Err(refusal) => return refusal.to_string().contains(&format!("option '{key}")),
            };
            let settings = [vec![command.beginning()], translation.settings.clone(), command.log.clone()];
            Options::from_settings(&settings.concat()).unwrap_or_else(|error| panic!("{options}: {error}"));
            let is_needless = command.warnings.iter().any(|it| it.contains(&format!("'{key}' is needless")));
            let effect = |it: &Translation, command: &Command| {
                (it.settings.clone(), command.log.clone(), command.is_quiet)
            };
            is_needless || before.is_none_or(|(it, old)| effect(&it, &old) != effect(&translation, &command))
        };
        assert!(is_heeded("a.html") || is_heeded("a.jfr"), "{options}");
    }
}

#[test]
fn keys_ignore_case_empty_items_are_skipped_and_an_unknown_key_only_warns() {
    assert_eq!(recording("START,,Event=wall,Interval=10ms,"), "event=wall interval=10000000");
    let command = Command::parse("start,framebuf=5,logLevel=DEBUG").unwrap();
    assert_eq!(
        (words(&command.log), command.warnings),
        ("loglevel=debug".into(), vec!["Unknown argument: framebuf".into()])
    );
}

#[test]
fn each_event_gets_the_interval_that_async_profiler_would_give_it() {
    assert_eq!(intervals("start"), "cpu=10000000");
    assert_eq!(intervals("start,interval=1m"), "cpu=1000000");
    assert_eq!(intervals("start,interval=1us"), "cpu=50000");
    assert_eq!(intervals("start,event=cycles,interval=0x10k"), "cycles=16384");
    assert_eq!(intervals("start,event=alloc,interval=10ms"), "alloc=524288");
    assert_eq!(intervals("start,event=lock"), "lock=10000");
    assert_eq!(intervals("start,trace=a.B.c"), "trace=1");
    assert_eq!(intervals("start,event=cpu,interval=1ms,wall,file=a.jfr"), "cpu=1000000 wall=50000000");
    assert_eq!(
        intervals("start,event=wall,interval=10ms,alloc=2m,lock=10ms,file=a.jfr"),
        "wall=10000000 alloc=2097152 lock=10000000"
    );
    let started =
        |event, interval| words(&Command::starting(event, interval, true).recording().unwrap().settings);
    assert_eq!(
        [started("cpu", 0), started("alloc", 4096), started("lock", 0)],
        ["event=cpu", "alloc=4096", "lock=0"]
    );
}

#[test]
fn a_file_or_a_format_alone_is_a_dump() {
    let read = |text| Command::parse(text).map(|it| (it.action, it.format, it.answers_in_file())).unwrap();
    assert_eq!(read("file=a.html"), (Some(Action::Dump), Some(Format::Flamegraph), true));
    assert_eq!(read("collapsed"), (Some(Action::Dump), Some(Format::Collapsed), false));
    assert_eq!(read("stop,file=a.jfr"), (Some(Action::Stop), Some(Format::Jfr), false));
    assert_eq!(read("start,file=a.svg"), (Some(Action::Start), Some(Format::Text), false));
    assert_eq!(read("status,file=a"), (Some(Action::Status), Some(Format::Text), true));
    assert_eq!(read("threads"), (None, None, false));
    let output =
        Command::parse("event=cpu,simple,file=a.txt").unwrap().output(&Setting::split("threads,sig"));
    assert_eq!(words(&output.unwrap()), "traces=100 flat=200 classic threads simple");
}

#[test]
fn a_mistake_is_an_illegal_argument_and_an_impossible_recording_an_illegal_state() {
    for (text, message) in [
        ("start,event=cpu,event=wall", "Duplicate event argument"),
        ("start,event=", "event must not be empty"),
        ("start,interval=0", "Invalid interval"),
        ("start,interval=99999999999999999999s", "Invalid interval"),
        ("start,alloc=x", "Invalid alloc"),
        ("start,timeout=soon", "Invalid timeout"),
        ("start,jstackdepth=0", "jstackdepth must be > 0"),
        ("start,end=a,ttsp", "begin and end must both be empty when ttsp is set"),
    ] {
        assert_eq!(translate(text), Err(Refusal::argument(message)), "{text}");
    }
    for (text, message) in [
        ("start,event=cpu,alloc", "Only JFR output supports multiple events"),
        ("start,jfr", "Flight Recorder output file is not specified"),
        ("start,event=wall,wall,file=a.jfr", "Cannot start wall clock with the selected event"),
    ] {
        assert_eq!(translate(text), Err(Refusal::state(message)), "{text}");
    }
    assert_eq!(words(&Command::log_of("start,interval=x,log=a.log")), "log=a.log");
}

#[test]
fn a_title_is_text_again() {
    let title = Command::parse("title=a&#44; &lt;b&gt; &amp;lt;").unwrap().view;
    assert_eq!(title, [Setting::new("title", "a, <b> &lt;")]);
}

#[test]
fn a_percent_sign_that_async_profiler_leaves_alone_stays_in_the_name() {
    assert_eq!(file_name::translate("%p-%t-%n{3}-%{PATH}.jfr"), "%p-%t-%n{3}-%{PATH}.jfr");
    assert_eq!(file_name::translate("a%20b%%c%{JPROF_UNSET}%"), "a%%20b%%c%%{JPROF_UNSET}%%");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(21), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_command_is_translated_or_refused(
        items in prop::collection::vec((prop::sample::select(&OPTIONS[..]), prop::option::of("[0-9a-z%{}:/é=-]{0,22}")), 0..6),
    ) {
        let item = |(option, value): &(&str, Option<String>)| match value {
            Some(value) => format!("{}={value}", option.split('=').next().unwrap()),
            None => (*option).to_owned(),
        };
        let text = items.iter().map(item).collect::<Vec<_>>().join(",");
        let outcome = translate(&text).map_err(|it| it.to_string());
        let outcome = outcome.and_then(|it| Options::from_settings(&it.settings).map_err(|error| error.0));
        // Whatever is refused, it is never for a setting that the translation has made up.
        prop_assert!(outcome.as_ref().err().is_none_or(|it| !it.starts_with("unknown option")), "{text}: {outcome:?}");
    }
}
