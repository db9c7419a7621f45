//! Texts of a given length, and the outputs that follow async-profiler.

use crate::fixture::{INTERVAL, profile_of, written};
use crate::formats;
use crate::model::{Event, EventId, EventKind, Profile, ThreadState};
use crate::options::{Format, Options, Rows, Setting};
use crate::transform::Selected;

fn output(profile: &Profile, settings: &str) -> String {
    let Options { view, destination, .. } = Options::from_settings(&Setting::split(settings)).unwrap();
    let window = Selected::new(profile, &view.selection).unwrap();
    written(|out| formats::write(destination.format.unwrap(), &window, EventId(0), &view, out))
}

fn busy() -> Profile {
    profile_of(&[
        ("a/M.main;a/M.x", 600),
        ("a/M.main;a/N.y;a/M.x", 299),
        ("a/M.main;read_[k]", 100),
        ("[broken: stub]", 1),
    ])
}

#[test]
fn classic_text_has_async_profiler_s_layout() {
    let expected = "\
--- Execution profile ---
Total samples       : 1000
stub                : 1 (0.10%)

--- 6000000000 ns (60.00%), 600 samples
  [ 0] a.M.x
  [ 1] a.M.main

--- 2990000000 ns (29.90%), 299 samples
  [ 0] a.M.x
  [ 1] a.N.y
  [ 2] a.M.main

          ns  percent  samples  top
  ----------  -------  -------  ---
  8990000000   89.90%      899  a.M.x
  1000000000   10.00%      100  read_[k]
    10000000    0.10%        1  [broken: stub]
";
    assert_eq!(output(&busy(), "flat=9,traces=2,classic"), expected);
    assert_eq!(output(&busy(), "flat=0,traces=0,classic"), expected[..expected.find("--- 6").unwrap()]);
    let selected = output(&busy(), "flat,classic,include=a.N.*");
    assert!(
        selected.contains(": 1000\n") && selected.ends_with("---\n  2990000000   29.90%      299  a.M.x\n")
    );
    let empty = "--- Execution profile ---\nTotal samples       : 0\n\n";
    assert_eq!(output(&profile_of(&[]), "traces,classic"), empty);
}

#[test]
fn classic_text_shows_idle_threads_and_says_what_was_missed() {
    let mut profile = busy();
    profile.events[0] = Event { interval: INTERVAL, ..Event::of_kind(EventKind::Wall) };
    (profile.events[0].coverage.dropped, profile.events[0].coverage.notes) = (1000, vec!["A\nnote.".into()]);
    (profile.samples[2].state, profile.samples[2].count) = (ThreadState::Idle, 2);
    let text = output(&profile, "flat,classic");
    for part in
        ["skipped             : 1000 (50.00%)\n", "Note                : A\\nnote.\n", "100  read_[k]"]
    {
        assert!(text.contains(part), "{part} in {text}");
    }
    assert!(!output(&profile, "flat").contains("read_[k]"));
}

#[test]
fn classic_collapsed_text_counts_samples_and_marks_classes() {
    let mut profile = profile_of(&[("a/M.main;new a/Lock", 3), ("a/String.get;new byte[]", 1)]);
    profile.events[0] = Event::of_kind(EventKind::Lock);
    let lines = |settings: &str| output(&profile, &format!("collapsed,classic,{settings}"));
    assert_eq!(lines(""), "a/M.main;a.Lock_[i] 3\na/String.get;byte[]_[i] 1\n");
    assert_eq!(lines("dot,total,include=a.Lock"), "a.M.main;a.Lock 30000000\n");
    assert_eq!(lines("simple,include=String*"), "String.get;byte[]_[i] 1\n");
    assert_eq!([lines("include=String*"), lines("include=main"), lines("threads,exclude=ma*")], ["", "", ""]);
    assert_eq!(lines("threads,include=main,exclude=byte[]"), "[main tid=7];a/M.main;a.Lock_[i] 3\n");
}

#[test]
fn numbers_of_rows_cut_a_text_and_go_together() {
    let rows = |settings| {
        let text = output(&busy(), settings);
        let count = |is_row: fn(&&str) -> bool| text.lines().filter(is_row).count();
        (
            count(|line| line.starts_with("--- ")),
            text.lines()
                .skip_while(|it| !it.ends_with("METHOD"))
                .skip(1)
                .take_while(|it| !it.is_empty())
                .count(),
        )
    };
    assert_eq!(
        [rows("flat"), rows("traces"), rows("flat=2"), rows("traces=1")],
        [(0, 5), (4, 0), (0, 2), (1, 0)]
    );
    assert_eq!([rows("flat=1,traces=3"), rows("traces=2147483647,flat=0")], [(3, 1), (4, 0)]);
}

#[test]
fn a_whole_format_replaces_the_one_before_and_bad_rows_are_refused() {
    let chosen = |texts: &[&str]| {
        let settings: Vec<_> = texts.iter().map(|text| Setting::new("format", *text)).collect();
        Options::from_settings(&settings).map(|it| (it.destination.format, it.view.rows)).map_err(|it| it.0)
    };
    assert_eq!(
        chosen(&["traces=5,flat=20"]),
        Ok((Some(Format::Flat), Rows { flat: Some(20), traces: Some(5) }))
    );
    assert_eq!(
        chosen(&["flat=20", "traces=5"]),
        Ok((Some(Format::Traces), Rows { flat: None, traces: Some(5) }))
    );
    assert_eq!(chosen(&["flat=20", "tree"]), Ok((Some(Format::Tree), Rows::default())));
    for (text, complaint) in [
        ("flat=-1", "from 0 to 2147483647"),
        ("traces=2147483648", "from 0 to 2147483647"),
        ("flat=", "from 0 to 2147483647"),
        ("flat,collapsed", "only flat and traces go together"),
        ("flat,", "unknown format ''"),
        ("format=flat", "unknown format 'format'"),
        ("tree=3", "takes no value"),
    ] {
        assert!(chosen(&[text]).is_err_and(|it| it.contains(complaint)), "{text}");
    }
}
