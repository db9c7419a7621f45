//! The counters that HotSpot publishes in `/tmp/hsperfdata_USER/PID`, where `jps` reads them too.

use std::collections::HashMap;

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];
const FIRST_ENTRY_AT: usize = 24;
const ENTRY_HEADER: usize = 20;

/// Each counter's bytes, by name.
#[derive(Debug, Default)]
pub struct PerfData(HashMap<String, Vec<u8>>);

impl PerfData {
    /// Reads entries up to the first that is damaged or not yet written.
    pub fn parse(file: &[u8]) -> PerfData {
        let mut counters = HashMap::new();
        let first = word(file, FIRST_ENTRY_AT).filter(|_| file.starts_with(&MAGIC));
        let mut rest = first.and_then(|first| file.get(first..)).unwrap_or_default();
        while let Some((name, value, next)) = entry(rest) {
            counters.insert(text(name), value.to_vec());
            rest = next;
        }
        PerfData(counters)
    }

    /// A string counter.
    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|bytes| text(bytes))
    }

    /// A numeric counter.
    pub fn number(&self, name: &str) -> Option<i64> {
        self.0.get(name)?.first_chunk().copied().map(i64::from_ne_bytes)
    }
}

/// An entry's name, its value, and the bytes that follow it.
fn entry(bytes: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (entry, next) = bytes.split_at_checked(word(bytes, 0).filter(|&length| length >= ENTRY_HEADER)?)?;
    Some((entry.get(word(entry, 4)?..)?, entry.get(word(entry, 16)?..)?, next))
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file() -> Vec<u8> {
        let mut file = [&MAGIC[..], &[0; 20], &32u32.to_ne_bytes(), &[0; 4]].concat();
        for (name, value) in [(b"main\0\0\0\0", *b"App x\0\0\0"), (b"ticks\0\0\0", 7i64.to_ne_bytes())] {
            file.extend([36u32, 20, 0, 0, 28].iter().flat_map(|word| word.to_ne_bytes()));
            file.extend(name.iter().chain(&value));
        }
        file
    }

    #[test]
    fn strings_and_numbers_are_found_by_name() {
        let counters = PerfData::parse(&file());
        assert_eq!(counters.text("main").as_deref(), Some("App x"));
        assert_eq!(counters.number("ticks"), Some(7));
    }

    #[test]
    fn damage_to_any_byte_adds_no_counter() {
        for at in 0..file().len() {
            assert!(PerfData::parse(&file()[..at]).0.len() < 2);
            for byte in [0, 1, 0x7f, 0xff] {
                let mut file = file();
                file[at] = byte;
                assert!(PerfData::parse(&file).0.len() <= 2);
            }
        }
    }
}
