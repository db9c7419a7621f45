//! Each format by its content, as people save it, and damaged.

use std::io::{self, Read};
use std::sync::LazyLock;

use flate2::read::MultiGzDecoder;
use proptest::prelude::*;
use proptest::sample::Index;

use super::input::{Problem, limits};
use super::pprof::gzip;
use super::*;
use crate::fixture::{add_context, collapsed, profile_of};
use crate::formats::jfr::story_tests::{as_foreign, with_story};
use crate::formats::jfr::tests::{recording, spelled_out, varied, varied_with_context};
use crate::model::Profile;
use crate::model::{EventId, EventKind, Id, Sample, ThreadState};
use crate::options::View;
use crate::symbols::PerfMap;

const CLEAN: &str = "a/Größe.main;a/B.two words 12\na/Größe.main;read_[k] 3\n";
const PERF_SCRIPT: &str = "\
# captured on: Fri
C2 Compiler 2 4121/4130 [001]  1446.310000:    5000000 cpu-clock:ppp: 
\tffffffff816e15df handle_mm_fault+0x1af ([kernel.kallsyms])
\t          6bc568 Parse::do_call(int, char*)+0x278 (/usr/lib/jvm/lib/libjvm.so)

java 4121/4122 [000]  1446.320000:    5000000 cpu-clock:ppp: 
\t    7fee3540cffc [unknown] (/tmp/perf-4121.map)
\t    7fee3540d100 void app.Main.main(java.lang.String[])+0x17c (/tmp/perf-4121.map)
\t    7fee3c9413b9 Interpreter+0x839 (/tmp/perf-4121.map)
\t           891f5 [unknown] (/usr/lib/libc.so.6)

            java  4122  1446.330000:    5000000 cpu-clock:ppp:      7f00000891f5 memcpy+0x5 (/usr/lib/libc.so.6)
";

/// The same cases in every run. `PROPTEST_CASES` makes a longer fuzz of them.
pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Loaded, Problem> {
    from_stream(&mut bytes.as_ref(), None)
}

fn complaint(bytes: impl AsRef<[u8]>) -> String {
    read(bytes).unwrap_err().to_string()
}

fn pprof(profile: &Profile, event: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    super::pprof::write(
        &crate::transform::Selected::whole(profile),
        EventId::from_index(event),
        &View::default(),
        &mut bytes,
    )
    .unwrap();
    bytes
}

#[test]
fn collapsed_text_reads_the_same_however_it_was_saved() {
    let windows = CLEAN.replace('\n', "\r\n");
    let utf16 =
        |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{windows}").encode_utf16().flat_map(unit).collect();
    let variants: [Vec<u8>; 9] = [
        windows.clone().into(),
        CLEAN.replace('\n', "\r").into(),
        format!("\u{feff}{}", CLEAN.trim_end()).into(),
        format!("\n# a comment\n{}", CLEAN.replace('\n', " \t\n\n  ")).into(),
        CLEAN.replace(" 12", "\t12.0").replace(" 3", "   3").into(),
        CLEAN.replace('/', ".").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip(CLEAN.as_bytes()).unwrap(),
    ];
    for variant in variants {
        assert_eq!(
            collapsed(&read(&variant).unwrap().profile),
            CLEAN,
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

/// Reads a file that is not valid text, runs one of the commands in the message, and reads what that wrote.
fn cured(bytes: &[u8], cause: &str, command: usize) -> Profile {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("it's a $profile");
    std::fs::write(&path, bytes).unwrap();
    let message = super::read(&path).unwrap_err().to_string();
    assert!(message.starts_with(&format!("cannot read {}: {cause}", path.display())), "{message}");
    let command = message.split('`').nth(2 * command + 1).unwrap();
    // The status of `iconv -c` after it has dropped something differs between releases.
    std::process::Command::new("sh").args(["-c", command]).output().unwrap();
    super::read(&path.with_extension("utf8")).unwrap().profile
}

#[test]
fn invalid_text_is_refused_with_its_line_and_a_command_that_cures_it() {
    let latin1: Vec<u8> = format!("#\r\n#\r{CLEAN}").chars().map(|c| c as u8).collect();
    let utf16 =
        |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let (first, second) = CLEAN.split_at(CLEAN.find("read").unwrap());
    let lone_surrogate =
        [b"\xff\xfe", &utf16(first, u16::to_le_bytes)[..], b"\x00\xd8", &utf16(second, u16::to_le_bytes)];
    for (bytes, cause, command) in [
        (gzip(&gzip(&latin1).unwrap()).unwrap(), "line 3 is not valid UTF-8", 0),
        (latin1, "line 3 is not valid UTF-8", 0),
        ([first.as_bytes(), b"\xe7\xba", second.as_bytes()].concat(), "line 2 is not valid UTF-8", 1),
        (lone_surrogate.concat(), "line 2 is not valid UTF-16", 0),
        (utf16(CLEAN, u16::to_le_bytes), "its format is unknown", 1),
        (utf16(CLEAN, u16::to_be_bytes), "its format is unknown", 2),
    ] {
        assert_eq!(collapsed(&cured(&bytes, cause, command)), CLEAN, "{cause}");
    }
}

#[test]
fn a_thread_name_that_the_kernel_cut_loses_only_its_last_character() {
    let (comment, rest) = PERF_SCRIPT.split_once("C2 Compiler 2").unwrap();
    let bytes = [comment.as_bytes(), &"a线程池工作线".as_bytes()[..15], rest.as_bytes()].concat();
    let profile = cured(&bytes, "line 2 is not valid UTF-8, as when the kernel cuts", 0);
    assert_eq!((profile.threads[0].name.as_str(), profile.samples.len()), ("a线程池工", 3));
}

#[test]
fn what_jprof_writes_for_a_name_that_was_not_valid_reads_back() {
    let text = collapsed(&profile_of(&[("a/B.c;cut\u{fffd}", 2)]));
    assert_eq!(collapsed(&read(&text).unwrap().profile), "a/B.c;cut\u{fffd} 2\n");
}

#[test]
fn a_page_is_decoded_like_other_text() {
    let profile = profile_of(&[("a/Größe.main", 2)]);
    let window = crate::transform::Selected::whole(&profile);
    let page = crate::fixture::written(|out| flamegraph::write(&window, &View::default(), out));
    let utf16: Vec<u8> = format!("\u{feff}{page}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(collapsed(&read(utf16).unwrap().profile), "a/Größe.main 2\n");
    let (before, after) = page.split_once("</title>").unwrap();
    let damaged = [before.as_bytes(), b"\xe9</title>", after.as_bytes()].concat();
    let cause = format!("line {} is not valid UTF-8", before.lines().count());
    assert_eq!(collapsed(&cured(&damaged, &cause, 1)), "a/Größe.main 2\n");
}

#[test]
fn lines_end_the_same_wherever_a_block_does() {
    for block_size in 1..12 {
        let (mut input, mut seen) =
            (io::BufReader::with_capacity(block_size, &b"a\r\nbc\rd\n\r\n\re\x1a"[..]), vec![]);
        input::lines::each(&mut input, |number, line| {
            seen.push(format!("{number}{line}"));
            Ok(())
        })
        .unwrap();
        assert_eq!(seen, ["1a", "2bc", "3d", "4", "5", "6e"]);
    }
}

#[test]
fn a_thread_frame_becomes_the_samples_thread() {
    let profile = read("[pool 1 tid=42];a/B.c_[j] 2\n[tid=43];a/B.c_[i] 1\n").unwrap().profile;
    assert_eq!(collapsed(&profile), "a/B.c 3\n");
    let threads: Vec<_> = profile.threads.iter().map(|thread| (thread.name.as_str(), thread.os_id)).collect();
    assert_eq!(threads, [("pool 1", 42), ("", 43)]);
}

#[test]
fn a_bad_line_is_named() {
    assert!(
        complaint("a;b 1\r\n\r\na;\x1b[2Jc\r\n")
            .starts_with(r"line 3 ('a;\u{1b}[2Jc') is not a stack and a count")
    );
    for count in ["-1", "1,234", "1.234.567", "1e3", "99999999999999999999"] {
        assert!(complaint(format!("a;b {count}")).starts_with("line 1 "), "{count}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    assert!(complaint("a;".repeat(limits::DEPTH.0 + 1) + " 1").contains("65536 frames in one stack"));
    assert!(complaint(format!("a {0}\nb {0}\n", u64::MAX / 2)).contains("add up to more than"));
    let endless = from_stream(&mut io::repeat(b'a'), None);
    assert!(endless.unwrap_err().to_string().contains("bytes in one line"));
}

#[test]
fn other_files_are_told_apart_from_profiles() {
    assert!(complaint(b"PERFILE2\x68\0\0").contains("save the output of `perf script`"));
    assert!(complaint("<!DOCTYPE html>\n<html>").contains("markup or JSON"));
    assert!(complaint(b"\x7fELF\x02\x01\x01\0").contains("format is unknown"));
    assert_eq!(read("").unwrap().warnings, ["it is empty"]);
}

#[test]
fn perf_script_is_named_through_the_perf_map() {
    let map = PerfMap::parse(b"7fee3540cf00 100 Lapp/Work;::spin\n");
    let Loaded { profile, warnings } = from_stream(&mut PERF_SCRIPT.as_bytes(), Some(&map)).unwrap();
    let expected = "Parse::do_call(int, char*);handle_mm_fault_[k] 1\n\
                    libc.so.6;Interpreter;app/Main.main;app/Work.spin 1\nmemcpy 1\n";
    assert_eq!((collapsed(&profile).as_str(), warnings.len()), (expected, 0));
    assert_eq!((profile.events[0].kind, profile.events[0].interval), (EventKind::Cpu, 5_000_000));
    assert_eq!((profile.threads[0].name.as_str(), profile.threads[0].os_id), ("C2 Compiler 2", 4130));
    assert_eq!(profile.origin.duration.0, 20_000_000);
    assert!(read(PERF_SCRIPT).unwrap().warnings[0].contains("--perf-map"));
}

#[test]
fn pprof_keeps_stacks_lines_threads_states_and_the_event() {
    let mut written = profile_of(&[("a/B.c:7;a/B.d:9;read;vfs_read_[k]", 3), ("a/B.c:8;new a/Thing", 2)]);
    (written.origin, written.events[0].kind) = (varied().origin, EventKind::Wall);
    written.samples[0].state = ThreadState::Io;
    let profile = read(pprof(&written, 0)).unwrap().profile;
    assert_eq!(
        (collapsed(&profile), &profile.events, &profile.origin),
        (collapsed(&written), &written.events, &written.origin)
    );
    let parts = |profile: &Profile| {
        let sample = profile.samples[0];
        let lines: Vec<_> =
            profile.stacks.leaf_first(sample.stack).map(|frame| profile.frames[frame].line).collect();
        (sample.count, sample.weight, sample.state, lines, profile.threads[0].name.clone())
    };
    assert_eq!(parts(&profile), parts(&written));
}

#[test]
fn pprof_keeps_labels_and_none_passes_for_the_thread() {
    let mut written = profile_of(&[("A.a", 1), ("A.a", 2), ("A.a", 4), ("A.a", 8), ("A.a", 16)]);
    add_context(&mut written);
    let profile = read(pprof(&written, 0)).unwrap().profile;
    let keys = |sample: &Sample| {
        profile.label_sets[sample.labels].iter().map(|(key, _)| key).collect::<Vec<_>>().join(" ")
    };
    let found: Vec<_> = profile.samples.iter().map(|sample| (sample.count, keys(sample))).collect();
    let expected =
        [(4, ""), (17, "endpoint"), (2, "endpoint tenant"), (8, "jprof.overflow label.thread sql")];
    assert_eq!(found, expected.map(|(count, keys)| (count, keys.to_owned())));
    assert_eq!((profile.threads.len(), profile.threads[0].name.as_str()), (1, "main"));
}

/// A valid file of each format, unpacked so that damage reaches its parser.
static SEEDS: LazyLock<[Vec<u8>; 6]> = LazyLock::new(|| {
    let mut unpacked = Vec::new();
    MultiGzDecoder::new(&pprof(&varied_with_context(), 1)[..]).read_to_end(&mut unpacked).unwrap();
    [
        recording(&varied_with_context()),
        as_foreign(recording(&with_story())),
        unpacked,
        CLEAN.into(),
        PERF_SCRIPT.into(),
        gzip(PERF_SCRIPT.as_bytes()).unwrap(),
    ]
});

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damage_gives_a_message_or_a_profile_that_can_be_written(
        seed: Index,
        changes in prop::collection::vec(any::<(Index, u8, Index)>(), 1..4),
        cut in prop::option::weighted(0.1, any::<Index>()),
    ) {
        let mut bytes = seed.get(&*SEEDS).clone();
        for (place, byte, run) in changes {
            let start = place.index(bytes.len());
            bytes.iter_mut().skip(start).take(*run.get(&[1, 1, 1, 9])).for_each(|old| *old = byte);
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        match read(&bytes) {
            Ok(Loaded { profile, .. }) => {
                prop_assert!(profile.samples.iter().all(|sample| sample.thread.index() < profile.threads.len()));
                prop_assert!(spelled_out(&profile).len() > profile.samples.len());
                firefox::write(&Selected::whole(&profile), &View::default(), &mut io::sink()).unwrap();
                let again = read(pprof(&profile, 0)).unwrap().profile;
                let total = |profile: &Profile| profile.samples_of(EventId(0)).map(|sample| sample.weight).sum::<u64>();
                prop_assert_eq!(total(&again), total(&profile));
            }
            Err(problem) => prop_assert!(!problem.to_string().contains('\n')),
        }
    }
}
