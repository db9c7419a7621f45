//! `perf-<pid>.map`: lines of `START SIZE NAME` that name generated code.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use super::MAX_NAME_BYTES;

/// The most memory that a map may take. A JVM's code cache, with every inlined range, needs a tenth.
const MAX_BYTES: usize = 256 << 20;
/// What a range costs beside its name.
const BYTES_PER_RANGE: usize = 64;
/// The most that is read at once, so that a writer cannot keep the reader busy for ever.
const MAX_READ_BYTES: u64 = 256 << 20;

/// Named address ranges. Where lines overlap, the last one wins.
#[derive(Debug, Default)]
pub struct PerfMap {
    /// The end and the name, by start. No two overlap.
    ranges: BTreeMap<u64, (u64, Arc<str>)>,
    bytes: usize,
}

impl PerfMap {
    /// Reads a map's text. A malformed line is skipped, and so is a last line that is unfinished.
    pub fn parse(text: &[u8]) -> PerfMap {
        let mut map = PerfMap::default();
        map.read_lines(text);
        map
    }

    /// The name of the code at an address.
    pub fn name_at(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.ranges.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }

    /// Adds whole lines, and returns their length.
    fn read_lines(&mut self, mut text: impl BufRead) -> u64 {
        let (mut line, mut consumed) = (Vec::new(), 0);
        loop {
            line.clear();
            let mut length = 0;
            // Only the start of a very long line is kept.
            loop {
                line.truncate(MAX_NAME_BYTES);
                match text.by_ref().take(MAX_NAME_BYTES as u64).read_until(b'\n', &mut line) {
                    Ok(0) | Err(_) => return consumed,
                    Ok(piece) => length += piece as u64,
                }
                if line.ends_with(b"\n") {
                    break;
                }
            }
            consumed += length;
            line.truncate(MAX_NAME_BYTES);
            if let Some((start, end, name)) = parse_line(&String::from_utf8_lossy(&line)) {
                self.cover(start, end, name);
            }
        }
    }

    fn cover(&mut self, start: u64, end: u64, name: &str) {
        while let Some((&old_start, (old_end, _))) = self.ranges.range(..end).next_back()
            && *old_end > start
            && let Some((old_end, old_name)) = self.ranges.remove(&old_start)
        {
            self.bytes -= BYTES_PER_RANGE + old_name.len();
            self.insert(old_start, start, old_name.clone());
            self.insert(end, old_end, old_name);
        }
        self.insert(start, end, name.into());
    }

    fn insert(&mut self, start: u64, end: u64, name: Arc<str>) {
        if start < end && self.bytes < MAX_BYTES {
            self.bytes += BYTES_PER_RANGE + name.len();
            self.ranges.insert(start, (end, name));
        }
    }
}

fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    fn number(text: &str) -> Option<(u64, &str)> {
        let (digits, rest) = text.trim_start().split_once([' ', '\t'])?;
        Some((u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()?, rest))
    }
    let (start, rest) = number(line)?;
    let (size, name) = number(rest)?;
    (size > 0 && !name.trim().is_empty()).then_some((start, start.checked_add(size)?, name.trim()))
}

/// Keeps a [`PerfMap`] up to date with a file that is appended to, rewritten or replaced.
#[derive(Default)]
pub(crate) struct PerfMapFollower {
    pub(crate) map: PerfMap,
    /// The inode, the length and the modification time at the last look.
    seen: (u64, u64, i64, i64),
    consumed: u64,
    /// The bytes that came just before `consumed`. If they differ, the file was rewritten.
    tail: Vec<u8>,
}

impl PerfMapFollower {
    /// Reads what is new in the file, and says whether there was anything.
    pub(crate) fn catch_up(&mut self, mut file: File) -> bool {
        let Ok(now) = file.metadata().map(|now| (now.ino(), now.len(), now.mtime(), now.mtime_nsec())) else {
            return false;
        };
        if now == self.seen {
            return false;
        }
        let was_appended = now.0 == self.seen.0 && now.1 > self.seen.1 && self.tail == self.read_tail(&file);
        if !was_appended {
            self.consumed = 0;
        }
        self.seen = now;
        if file.seek(SeekFrom::Start(self.consumed)).is_err() {
            return false;
        }
        let length = self.map.read_lines(BufReader::new((&file).take(MAX_READ_BYTES)));
        self.consumed += length;
        self.tail = self.read_tail(&file);
        length > 0
    }

    fn read_tail(&self, file: &File) -> Vec<u8> {
        let length = self.consumed.min(256);
        let mut tail = vec![0; length as usize];
        file.read_exact_at(&mut tail, self.consumed - length).map(|()| tail).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_hold_spaces_and_bad_lines_are_skipped() {
        let long = "x".repeat(3 * MAX_NAME_BYTES);
        let text = format!(
            "0x0010 0x10 void A.b(int, long)\r\nnonsense\nffffffffffffffff 2 wraps\n40 8 {long}\n50 8 after\n60 8 unfini"
        );
        let map = PerfMap::parse(text.as_bytes());
        assert_eq!(map.name_at(0x1f), Some("void A.b(int, long)"));
        assert_eq!(map.name_at(0x40).unwrap().len(), MAX_NAME_BYTES - "40 8 ".len());
        assert_eq!(map.name_at(0x50), Some("after"));
        assert_eq!([0xf, 0x20, 0x60, u64::MAX].map(|address| map.name_at(address)), [None; 4]);
    }

    #[test]
    fn a_file_is_followed_through_appends_and_rewrites() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut follower = PerfMapFollower::default();
        for (text, first, second) in [
            ("10 8 one\n20 8 tw", Some("one"), None),
            ("10 8 one\n20 8 two\n", Some("one"), Some("two")),
            ("10 8 rewritten and longer\n20 8 two\n", Some("rewritten and longer"), Some("two")),
            ("20 8 short\n", Some("rewritten and longer"), Some("short")),
        ] {
            std::fs::write(file.path(), text).unwrap();
            assert!(follower.catch_up(file.reopen().unwrap()));
            assert!(!follower.catch_up(file.reopen().unwrap()));
            assert_eq!((follower.map.name_at(0x10), follower.map.name_at(0x20)), (first, second));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_last_line_that_covers_an_address_names_it(lines in prop::collection::vec((0..60u64, 0..30u64), 0..20)) {
            let text: String = lines.iter().enumerate().map(|(n, (start, size))| format!("{start:x} {size:x} {n}\n")).collect();
            let map = PerfMap::parse(text.as_bytes());
            for address in 0..100 {
                let last = lines.iter().rposition(|&(start, size)| (start..start + size).contains(&address));
                prop_assert_eq!(map.name_at(address).map(str::to_owned), last.map(|n| n.to_string()));
            }
        }

        #[test]
        fn any_text_gives_ranges_that_do_not_overlap(text in "([0-9a-fx]{0,17}[ \t]{1,2}[0-9a-f]{0,17} \\PC{0,5}\n?){0,20}") {
            let map = PerfMap::parse(text.as_bytes());
            prop_assert!(map.ranges.iter().flat_map(|(start, (end, _))| [start, end]).is_sorted());
        }
    }
}
