//! Writes to real files, links, pipes and devices.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::*;
use crate::fixture::{SECOND, profile_of};
use crate::model::EventId;
use crate::options::Format;

pub(super) fn to(directory: &Path, names: &[&str]) -> Destination {
    let files = names.iter().map(|name| directory.join(name).display().to_string()).collect();
    Destination { files, ..Destination::default() }
}

pub(super) fn listing(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn write(outputs: &mut Outputs, count: u32) -> Result<Vec<PathBuf>, OutputError> {
    let mut profile = profile_of(&[("A.run", count)]);
    profile.origin.start = Nanos(1_000_000_000 * SECOND);
    outputs.write(profile, &View::default())
}

#[test]
fn a_bad_destination_is_refused_with_its_cause_and_leaves_nothing() {
    let directory = tempfile::tempdir().unwrap();
    for (name, cause) in [
        ("missing/a.jfr", "does not exist"),
        (".", "is a directory"),
        ("new/", "is a directory"),
        ("a.xyz", "names no format"),
        ("a%n{x}.jfr", "%n{10}"),
    ] {
        let error = Outputs::open(&to(directory.path(), &["good.jfr", name]), 1).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
    assert_eq!(listing(directory.path()), [""; 0]);
    let two_events = Destination { format: Some(Format::Collapsed), events: 2, ..Destination::default() };
    assert!(Outputs::open(&two_events, 1).unwrap_err().to_string().contains("holds one event"));
}

#[test]
fn a_replaced_file_keeps_its_mode_and_the_link_to_it() {
    let directory = tempfile::tempdir().unwrap();
    let real = directory.path().join("real");
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real", directory.path().join("link.folded")).unwrap();
    let mut old = fs::File::open(&real).unwrap();
    write(&mut Outputs::open(&to(directory.path(), &["link.folded"]), 1).unwrap(), 3).unwrap();
    assert_eq!(fs::read_to_string(&real).unwrap(), "A.run 3\n");
    assert_eq!(io::read_to_string(&mut old).unwrap(), "old");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(listing(directory.path()), ["link.folded", "real"]);
}

#[test]
fn a_failed_write_leaves_the_old_file_whole_and_nothing_beside_it() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a.txt");
    fs::write(&path, "old").unwrap();
    let result = Sink::open(&path).unwrap().write(|out| {
        out.write_all(&[0; 1 << 20])?;
        Err(io::ErrorKind::StorageFull.into())
    });
    assert!(result.unwrap_err().to_string().contains("no space left"));
    assert_eq!((fs::read_to_string(&path).unwrap().as_str(), listing(directory.path()).len()), ("old", 1));
}

#[test]
fn a_pipe_is_written_in_place_and_closing_it_is_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    let mut sink = Sink::open(&path).unwrap();
    let reader = std::thread::spawn(move || {
        let mut bytes = [0; 2];
        fs::File::open(path).unwrap().read_exact(&mut bytes).map(|()| bytes).unwrap()
    });
    let error = sink.write(|out| out.write_all(&b"ab".repeat(1 << 20))).unwrap_err();
    assert!(error.to_string().contains("nothing reads the pipe"), "{error}");
    assert_eq!(&reader.join().unwrap(), b"ab");
}

#[test]
fn a_one_event_format_gets_a_file_for_each_event() {
    let directory = tempfile::tempdir().unwrap();
    let mut profile = profile_of(&[("A.run", 1), ("B.run", 2), ("C.run", 4)]);
    profile.events.push(Event { name: "sched:switch".into(), ..profile.events[0].clone() });
    profile.samples[1].event = EventId(1);
    let mut view = View::default();
    view.selection.exclude.push("C.*".into());
    let paths =
        Outputs::open(&to(directory.path(), &["%p.folded"]), 9).unwrap().write(profile, &view).unwrap();
    assert_eq!(listing(directory.path()), ["9.cpu.folded", "9.sched_switch.folded"]);
    assert_eq!(Vec::from_iter(paths.iter().flat_map(fs::read_to_string)), ["A.run 1\n", "B.run 2\n"]);
}

#[test]
fn windows_replace_nothing_and_keep_deletes_only_its_own() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a-1.folded"), "an earlier run").unwrap();
    let destination = Destination { looping: true, keep: Some(2), ..to(directory.path(), &["a.folded"]) };
    let mut outputs = Outputs::open(&destination, 1).unwrap();
    for count in 1..=4 {
        write(&mut outputs, count).unwrap();
    }
    let read = |name: &String| fs::read_to_string(directory.path().join(name)).unwrap();
    assert_eq!(listing(directory.path()), ["a-1.folded", "a-3.folded", "a-4.folded"]);
    assert_eq!(
        Vec::from_iter(listing(directory.path()).iter().map(read)),
        ["an earlier run", "A.run 3\n", "A.run 4\n"]
    );
}

#[test]
fn windows_that_start_in_the_same_second_get_different_names() {
    let directory = tempfile::tempdir().unwrap();
    let destination = Destination { looping: true, ..to(directory.path(), &["%t.folded"]) };
    let mut outputs = Outputs::open(&destination, 1).unwrap();
    for count in 1..=3 {
        write(&mut outputs, count).unwrap();
    }
    let names = listing(directory.path());
    assert!(names.len() == 3 && names.iter().all(|name| name.starts_with("2001090")), "{names:?}");
}

pub(super) fn samples_in(recording: &Path) -> u64 {
    crate::formats::read(recording).unwrap().profile.samples.iter().map(|sample| sample.count).sum()
}

#[test]
fn an_unfinished_window_is_readable_under_the_name_that_it_ends_with() {
    let directory = tempfile::tempdir().unwrap();
    let destination = Destination { looping: true, ..to(directory.path(), &["a.jfr", "a.folded"]) };
    let mut outputs = Outputs::open(&destination, 1).unwrap();
    for window in ["a-0.jfr", "a-1.jfr"] {
        let mut profile = profile_of(&[("A.run", 1)]);
        for expected in 1..=3 {
            outputs.append(&mut &profile, &View::default()).unwrap();
            assert_eq!(samples_in(&directory.path().join(window)), expected);
            profile.samples.push(profile.samples[0]);
        }
        outputs.write(profile, &View::default()).unwrap();
        assert_eq!(samples_in(&directory.path().join(window)), 4);
    }
    assert_eq!(listing(directory.path()), ["a-0.folded", "a-0.jfr", "a-1.folded", "a-1.jfr"]);
}

#[test]
fn a_full_disk_is_an_error_that_says_where_the_recording_went() {
    let directory = tempfile::tempdir().unwrap();
    let mut outputs = Outputs::open(&to(directory.path(), &["/dev/full", "a.folded"]), 1).unwrap();
    let error = write(&mut outputs, 3).unwrap_err().to_string();
    let saved = error.split_once("saved in ").and_then(|(_, rest)| rest.split_once(", which")).unwrap().0;
    let rescued = samples_in(Path::new(saved));
    fs::remove_file(saved).unwrap();
    assert!(
        error.starts_with("cannot write /dev/full: no space left") && error.contains("a.folded was written")
    );
    assert_eq!(rescued, 3);
}

#[test]
fn another_users_file_is_refused_only_in_a_shared_directory() {
    let directory = tempfile::tempdir().unwrap();
    // Root can give a file away; to anybody else, the root directory is another user's.
    let given = directory.path().join("given");
    fs::write(&given, "").unwrap();
    let is_given = std::os::unix::fs::chown(&given, Some(54_321), None).is_ok();
    let foreign = fs::metadata(if is_given { &given } else { Path::new("/") }).unwrap();
    assert!(atomic_file::check_owner(&given, &foreign).is_ok());
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o1777)).unwrap();
    assert!(
        atomic_file::check_owner(&given, &foreign).unwrap_err().to_string().contains("another user's file")
    );
    for count in 1..=2 {
        write(&mut Outputs::open(&to(directory.path(), &["own.folded"]), 1).unwrap(), count).unwrap();
    }
}

#[test]
fn only_a_mistyped_output_fails_to_open_despite_refusals() {
    let directory = tempfile::tempdir().unwrap();
    let cause = |names: &[&str]| Outputs::open(&to(directory.path(), names), 1).unwrap_err().cause;
    assert_eq!(cause(&["missing/a.jfr"]), Cause::Refused);
    assert_eq!(cause(&["missing/a.jfr", "missing/a.xyz"]), Cause::Mistyped);
    let (mut outputs, refusals) =
        Outputs::open_despite_refusals(&to(directory.path(), &["later/a.folded"]), 1).unwrap();
    assert!(refusals[0].to_string().contains("does not exist"));
    fs::create_dir(directory.path().join("later")).unwrap();
    assert_eq!(write(&mut outputs, 3).unwrap(), [directory.path().join("later/a.folded")]);
}
