//! JFR files that grow in place, chunks of limited size and age, and `jfrsync`.

mod in_place;
mod sync;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::harness::{Java, Jdk, Jvm, Run, jprof, maven, wait_until};

/// The readers' JVMs are short-lived.
const QUICK: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"];
/// The JDK's clock is not the calendar's, and JDK 8 and 11 set it to a millisecond.
const CLOCK_SLACK_MS: u64 = 50;

/// A file's events as another's reader finds them: by `TYPE` or `TYPE/METHOD`, their number and their first and last time.
#[derive(Debug)]
struct Listing(BTreeMap<String, [u64; 3]>);

impl Listing {
    fn of(reader: Java, file: &Path) -> Listing {
        let row = |line: &str| {
            let (key, numbers) = line.split_once(' ').unwrap();
            let numbers: Vec<u64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
            (key.to_owned(), numbers.try_into().unwrap())
        };
        Listing(reader.flags(QUICK).arg(file).run().success().stdout.lines().map(row).collect())
    }

    fn by_jdk(jdk: &Jdk, file: &Path) -> Listing {
        Listing::of(jdk.java("recording/ListEvents"), file)
    }

    fn by_jmc(file: &Path) -> Option<Listing> {
        Some(Listing::of(Jdk::find(17)?.java("jmc/ListWithJmc").jars(maven::jars(maven::JMC)?), file))
    }

    fn count(&self, key: &str) -> u64 {
        self.0.get(key).map_or(0, |row| row[0])
    }

    #[track_caller]
    fn assert_within(&self, key: &str, time: &RangeInclusive<u64>) {
        let [_, first, last] = *self.0.get(key).unwrap_or_else(|| panic!("no {key} in {self:?}"));
        let is_within = first + CLOCK_SLACK_MS >= *time.start() && last <= time.end() + CLOCK_SLACK_MS;
        assert!(is_within, "{key} is at {first}..={last}, and not within {time:?}");
    }
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

/// Has `Obedient` obey, and gives the time in which it did.
fn obey(jvm: &mut Jvm, order: &str) -> RangeInclusive<u64> {
    let (began, pongs) = (now_ms(), jvm.stdout().matches("PONG").count());
    jvm.send_line(&format!("{order}\nping"));
    wait_until(order, || jvm.stdout().matches("PONG").count() > pongs);
    began..=now_ms()
}

/// Runs `jprof ARGUMENTS PID` in the JVM's directory, and gives what it says.
#[track_caller]
fn command(jvm: &Jvm, arguments: &str) -> String {
    jprof(arguments).arg(jvm.pid()).current_dir(jvm.path("")).run().success().stderr
}

/// The size and the duration of each chunk.
fn chunks(file: &Path) -> Vec<(usize, Duration)> {
    let (bytes, mut chunks) = (std::fs::read(file).unwrap_or_default(), Vec::new());
    let mut rest = &bytes[..];
    while let Some(header) = rest.get(..48) {
        assert!(header.starts_with(b"FLR\0"));
        let long = |at: usize| u64::from_be_bytes(header[at..at + 8].try_into().unwrap());
        chunks.push((long(8) as usize, Duration::from_nanos(long(40))));
        rest = rest.get(long(8) as usize..).unwrap_or_default();
    }
    chunks
}

#[test]
fn chunks_end_at_their_age_or_size_in_the_foreground_and_in_the_background() {
    let mut jvm = Jdk::any().java("Obedient spin").start();
    command(&jvm, "-d 2500ms --chunktime 1 -f aged.jfr");
    let aged = chunks(&jvm.path("aged.jfr"));
    assert!(aged.len() >= 2 && aged.iter().all(|chunk| chunk.1 <= Duration::from_secs(1)), "{aged:?}");

    command(&jvm, "start -e alloc --alloc 16k --chunksize 64k -f sized.jfr");
    obey(&mut jvm, "text");
    command(&jvm, "stop -f whole.jfr");
    let (file, most) = (jvm.path("sized.jfr"), 96 << 10);
    let sized = chunks(&file);
    assert!(sized.len() >= 2 && sized.iter().all(|chunk| chunk.0 < most), "{sized:?}");
    let [in_chunks, whole] =
        [file, jvm.path("whole.jfr")].map(|file| crate::formats::collapse(&file, "--total"));
    assert_eq!(in_chunks.count("Obedient.text"), whole.count("Obedient.text"));
}

#[test]
fn an_option_for_jfr_without_a_jfr_output_is_an_error() {
    let jvm = Jdk::any().java("Obedient").start();
    for (arguments, key) in [
        ("--chunksize 1m -f a.html", "chunksize"),
        ("start --chunktime 5", "chunktime"),
        ("run --jfrsync profile -- true", "jfrsync"),
        ("--inplace -o collapsed", "inplace"),
    ] {
        let refusal = jprof(arguments).arg(jvm.pid()).run().exits_with(2).stderr;
        assert!(refusal.contains(&format!("'{key}' is only for JFR")), "{refusal}");
    }
}
