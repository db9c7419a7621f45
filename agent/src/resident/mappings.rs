//! The process's mappings, from `/proc/self/maps` or `smaps`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

/// What is behind a mapping.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backing {
    /// Private memory without a file.
    Anonymous,
    /// The same, from `brk`.
    Break,
    /// The first thread's stack.
    FirstStack,
    /// A file whose pages are copied when written, with its inode.
    PrivateFile(u64),
    /// A file or memory that is shared.
    Shared,
    /// The file in memory that holds ZGC's heap.
    ZgcHeap { has_huge_pages: bool },
}

/// A mapping that may be read. The kernel merges neighbours that are alike, so it may have several owners.
#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub backing: Backing,
    pub is_writable: bool,
    /// Whether the mapping just below it may not be accessed, as a stack's guard.
    pub is_guarded: bool,
    /// From `smaps` only: its resident bytes, and the anonymous ones among them.
    pub resident: u64,
    pub anonymous: u64,
}

/// The mappings in order of address.
pub struct Mappings(pub Vec<Mapping>);

impl Mappings {
    /// The kernel locks the list for one page of text at a time.
    pub fn read(path: &str) -> Option<Mappings> {
        Mappings::parse(BufReader::new(File::open(path).ok()?))
    }

    pub fn parse(mut text: impl BufRead) -> Option<Mappings> {
        let (mut all, mut bytes) = (Vec::<Mapping>::new(), Vec::new());
        let (mut guard_end, mut is_listed) = (0, false);
        while text.read_until(b'\n', &mut bytes).ok()? > 0 {
            let line = String::from_utf8_lossy(&bytes);
            if let Some((mut mapping, is_readable)) = heading(&line) {
                // A mapping that grows between two reads is listed twice.
                mapping.range.start = mapping.range.start.max(all.last().map_or(0, |last| last.range.end));
                is_listed = is_readable && !mapping.range.is_empty();
                if is_listed {
                    all.push(Mapping { is_guarded: guard_end == mapping.range.start, ..mapping });
                } else {
                    guard_end = mapping.range.end;
                }
            } else if let Some((last, (name, value))) =
                all.last_mut().filter(|_| is_listed).zip(line.split_once(':'))
            {
                let size = || value.trim().trim_end_matches(" kB").parse::<u64>().unwrap_or(0) << 10;
                match name {
                    "Rss" => last.resident = size(),
                    "Anonymous" => last.anonymous = size(),
                    _ => {}
                }
            }
            bytes.clear();
        }
        Some(Mappings(all))
    }

    /// The one that has an address.
    pub fn at(&self, address: u64) -> Option<&Mapping> {
        self.overlapping(&(address..address.saturating_add(1))).first()
    }

    pub fn overlapping(&self, range: &Range<u64>) -> &[Mapping] {
        let rest = &self.0[self.0.partition_point(|it| it.range.end <= range.start)..];
        &rest[..rest.partition_point(|it| it.range.start < range.end)]
    }

    pub fn ranges(&self, is_wanted: impl Fn(Backing) -> bool) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().filter(move |it| is_wanted(it.backing)).map(|it| it.range.clone())
    }
}

fn heading(line: &str) -> Option<(Mapping, bool)> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
    let (access, inode) = (fields.next()?, fields.nth(2)?.trim_end().parse().ok()?);
    let name = fields.next().unwrap_or_default().trim();
    let is_zgc = name.rsplit(['/', ':']).next().is_some_and(|file| file.starts_with("java_heap"));
    let backing = match name {
        "[heap]" => Backing::Break,
        "[stack]" => Backing::FirstStack,
        _ if access.ends_with('s') && is_zgc => Backing::ZgcHeap { has_huge_pages: name.contains("huge") },
        _ if access.ends_with('s') || name.starts_with("[v") => Backing::Shared,
        _ if inode == 0 || name.starts_with("/anon_hugepage") => Backing::Anonymous,
        _ => Backing::PrivateFile(inode),
    };
    let is_writable = access.contains('w');
    let mapping = Mapping { range, backing, is_writable, is_guarded: false, resident: 0, anonymous: 0 };
    Some((mapping, access.starts_with('r')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guards_backings_and_sizes_are_read() {
        let text = "1000-2000 ---p 00000000 00:00 0 \nRss: 4 kB\n2000-5000 rw-p 00000000 00:00 0\nRss:  8 kB\n\
                    4000-6000 rw-s 00000000 00:01 7     /memfd:java_heap (deleted)\n\
                    7000-8000 r--p 00000000 fe:00 9     /a b/[heap]\n";
        let found = Mappings::parse(text.as_bytes()).unwrap().0;
        assert_eq!(
            Vec::from_iter(found.into_iter().map(|it| (it.range, it.backing, it.is_guarded, it.resident))),
            [
                (0x2000..0x5000, Backing::Anonymous, true, 8192),
                (0x5000..0x6000, Backing::ZgcHeap { has_huge_pages: false }, false, 0),
                (0x7000..0x8000, Backing::PrivateFile(9), false, 0)
            ]
        );
    }
}
