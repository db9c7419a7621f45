use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn parse(line: &str) -> Result<Invocation, Mistake> {
    Invocation::parse(&Vec::from_iter(line.split(' ').map(String::from)), Some("/100%"))
}

fn order(line: &str) -> Order {
    match parse(line) {
        Ok(Invocation::Profile(order)) => *order,
        other => panic!("{line}: {other:?}"),
    }
}

fn every_flag() -> impl Iterator<Item = String> + Clone {
    let lists = [RECORDING_VALUES, RECORDING_SWITCHES, VIEW_VALUES, VIEW_SWITCHES];
    lists.into_iter().flat_map(|names| names.split(' ')).map(|name| format!("--{name}"))
}

#[test]
fn flags_mean_what_their_options_do() {
    for (line, options) in [
        ("7", "start,file=x"),
        (
            "-e cpu,alloc -i 1ms -j 9 -t resume -o jfr 7",
            "resume,event=cpu,alloc,interval=1ms,jstackdepth=9,threads,jfr",
        ),
        ("stop -o flat=5,traces=2 -s -I a* -X b 7", "stop,flat=5,traces=2,simple,include=a*,exclude=b"),
        ("start -e cpu/umask=1,event=2/ --all-user 7", "start,event=cpu/umask=1:event=2/,alluser,file=x"),
        ("--loop 1m -F agct,mixed -L warn 7", "start,loop=1m,features=agct+mixed,loglevel=warn,file=x"),
        ("--jfrsync profile -f x.html 7", "start,jfrsync=profile"),
    ] {
        let expected = Command { file: None, ..Command::parse(options).unwrap() };
        assert_eq!(Command { file: None, ..order(line).command }, expected, "{line}");
    }
}

#[test]
fn only_collect_is_waited_for() {
    let lines = ["7", "-d 5 7", "collect -d 2m 7", "start 7", "--timeout 5 7"];
    assert_eq!(lines.map(|line| order(line).seconds), [Some(60), Some(5), Some(120), None, None]);
}

#[test]
fn a_file_and_a_title_keep_their_commas() {
    let command = order("-f a,b.html --title <a,b> 7").command;
    assert_eq!((command.file.unwrap(), command.format), ("/100%%/a,b.html".into(), Some(Format::Flamegraph)));
    assert_eq!(command.view, [Setting::new("title", "<a,b>")]);
    assert!(!order("7").has_file() && order("-f - 7").has_file());
}

#[test]
fn a_start_without_a_file_has_no_output() {
    let settings = order("start -o jfr -e cpu --lock 1ms -t --no-recompile 7").recording().unwrap().settings;
    assert_eq!(
        Vec::from_iter(settings.iter().map(|it| &*it.key)),
        ["norecompile", "event", "lock", "threads"]
    );
}

#[test]
fn the_words_after_the_target_are_an_operations_own() {
    let arguments = vec!["Thread.print".into(), "-l".into()];
    let target = Target::Named("Shop".into());
    let expected = Invocation::Attach { target, operation: "jcmd".into(), arguments };
    assert_eq!(parse("jcmd Shop Thread.print -l"), Ok(expected));
    assert_eq!([order("jps").target, order("3d").target], [Target::Newest, Target::Named("3d".into())]);
}

#[test]
fn mistakes_are_named() {
    for (line, message) in [
        ("7 -e", "Missing required parameter"),
        ("Shop -d 1", "Unrecognized option: Shop"),
        ("7 8", "Unrecognized option: 8"),
        ("-- 7", "Unrecognized option: --"),
        ("-d soon 7", "Invalid duration: soon"),
        ("-i x 7", "Invalid interval"),
        ("-t jcmd 7 help", "-t is not for jcmd"),
    ] {
        assert!(parse(line).unwrap_err().to_string().starts_with(message), "{line}");
    }
    assert_eq!(parse("stop"), Ok(Invocation::NoTarget));
}

#[test]
fn no_flag_is_silently_ignored() {
    let plain = order("7");
    for flag in every_flag().filter(|flag| flag != "--samples") {
        // A switch takes the value for the target.
        let read = parse(&format!("{flag} 7")).or_else(|_| parse(&format!("{flag} 3 7")));
        assert_ne!(read, Ok(Invocation::Profile(plain.clone().into())), "{flag}");
        let is_shown = HELP.split([' ', ',', '\n']).any(|word| word == flag);
        assert!(is_shown || ["--proc", "--ratelimit", "--width", "--height"].contains(&&*flag), "{flag}");
    }
    for line in ["start -d 5 7", "start -o collapsed 7", "stop -i 1ms 7", "status -t 7", "--libpath /a.so 7"]
    {
        assert_eq!(order(line).notes.len(), 1, "{line}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(21), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_words_are_read_or_refused(words in prop::collection::vec(prop_oneof![
        prop::sample::select(Vec::from_iter(every_flag().chain(ACTIONS.map(String::from)))),
        "-[dfoeL]|[0-9]{1,22}[ms]?|[a-c,=%{}/é]{0,6}",
    ], 0..6)) {
        if let Ok(Invocation::Profile(order)) = Invocation::parse(&[words, vec!["7".into()]].concat(), None) {
            prop_assert!(order.command.action.is_some() && order.command.file.is_some());
            let _ = order.recording();
        }
    }
}
