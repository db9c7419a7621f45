//! An external merge sort, which adds up the values of equal keys.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use postcard::ser_flavors::Size;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::scratch::{Scratch, Spool};

/// How many runs are merged at once. Each takes 50 KB while it is read.
const FAN_IN: usize = 8;
const READ_BUFFER: usize = 4 << 10;
/// What the allocator adds to an entry's strings, roughly.
const ALLOCATOR_OVERHEAD: usize = 32;

/// A value that can take in another of the same key.
pub(crate) trait Combine: Serialize + DeserializeOwned + Clone {
    /// By default the first value stands.
    fn combine(&mut self, _other: Self) {}
}

impl Combine for () {}
impl Combine for String {}

impl Combine for u64 {
    fn combine(&mut self, other: u64) {
        *self = self.saturating_add(other);
    }
}

/// Entries in the order of their keys.
pub(crate) type Entries<'a, K, V> = Box<dyn Iterator<Item = io::Result<(K, V)>> + 'a>;

/// Entries that can be read in order, any number of times.
pub(crate) trait Run<K, V> {
    fn entries(&self) -> Entries<'_, K, V>;
}

/// Takes entries in any order, and writes a sorted run whenever those in memory pass its budget.
pub(crate) struct Sorter<K, V> {
    sorted: Sorted<K, V>,
    bytes: usize,
    budget: usize,
}

/// All that a [`Sorter`] was given.
pub(crate) struct Sorted<K, V> {
    spool: Spool,
    runs: Vec<Range<u64>>,
    held: BTreeMap<K, V>,
}

impl<K: Ord + Clone + Serialize + DeserializeOwned, V: Combine> Sorter<K, V> {
    pub fn new(scratch: &Scratch, budget: usize) -> Self {
        let sorted = Sorted { spool: Spool::new(scratch), runs: Vec::new(), held: BTreeMap::new() };
        Sorter { sorted, bytes: 0, budget }
    }

    pub fn add(&mut self, key: K, value: V) -> io::Result<()> {
        match self.sorted.held.entry(key) {
            Entry::Occupied(known) => known.into_mut().combine(value),
            Entry::Vacant(new) => {
                let content = postcard::serialize_with_flavor(&(new.key(), &value), Size::default());
                // A B-tree's nodes may be only half full.
                self.bytes +=
                    content.map_err(io::Error::other)? + 2 * size_of::<(K, V)>() + ALLOCATOR_OVERHEAD;
                new.insert(value);
            }
        }
        if self.bytes > self.budget { self.spill() } else { Ok(()) }
    }

    /// Adds entries that are in order already, and have no key twice.
    pub fn add_run(&mut self, entries: impl Iterator<Item = io::Result<(K, V)>>) -> io::Result<()> {
        let run = self.sorted.write_run(entries)?;
        self.sorted.runs.push(run);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Sorted<K, V>> {
        if !self.sorted.runs.is_empty() && !self.sorted.held.is_empty() {
            self.spill()?;
        }
        let mut sorted = self.sorted;
        while sorted.runs.len() > FAN_IN {
            let oldest = FAN_IN.min(sorted.runs.len() - FAN_IN + 1);
            let run = sorted.write_run(sorted.merge(&sorted.runs[..oldest]))?;
            sorted.runs.drain(..oldest);
            sorted.runs.push(run);
        }
        Ok(sorted)
    }

    fn spill(&mut self) -> io::Result<()> {
        self.bytes = 0;
        let held = std::mem::take(&mut self.sorted.held);
        self.add_run(held.into_iter().map(Ok))
    }
}

impl<K: Ord + Serialize + DeserializeOwned, V: Combine> Sorted<K, V> {
    fn write_run(&self, entries: impl Iterator<Item = io::Result<(K, V)>>) -> io::Result<Range<u64>> {
        let (start, mut bytes) = (self.spool.len(), Vec::new());
        let mut out = BufWriter::new(DeflateEncoder::new(&self.spool, Compression::fast()));
        for entry in entries {
            bytes.clear();
            bytes = postcard::to_extend(&entry?, bytes).map_err(io::Error::other)?;
            out.write_all(&(bytes.len() as u32).to_le_bytes())?;
            out.write_all(&bytes)?;
        }
        out.into_inner()?.finish()?;
        Ok(start..self.spool.len())
    }

    fn read_run(&self, run: Range<u64>) -> impl FnMut() -> io::Result<Option<(K, V)>> {
        let packed = BufReader::with_capacity(READ_BUFFER, self.spool.reader(run));
        let (mut input, mut bytes) =
            (BufReader::with_capacity(READ_BUFFER, DeflateDecoder::new(packed)), vec![]);
        move || {
            if input.fill_buf()?.is_empty() {
                return Ok(None);
            }
            let mut length = [0; 4];
            input.read_exact(&mut length)?;
            bytes.resize(u32::from_le_bytes(length) as usize, 0);
            input.read_exact(&mut bytes)?;
            postcard::from_bytes(&bytes).map(Some).map_err(io::Error::other)
        }
    }

    /// Only the runs' next entries are compared, and no run moves on until all equal ones are taken.
    fn merge(&self, runs: &[Range<u64>]) -> impl Iterator<Item = io::Result<(K, V)>> + use<'_, K, V> {
        let mut cursors: Vec<_> = runs.iter().map(|run| (None, self.read_run(run.clone()))).collect();
        let mut next = move || {
            for position in (0..cursors.len()).rev() {
                let (head, read) = &mut cursors[position];
                if head.is_none() {
                    *head = read()?;
                    if head.is_none() {
                        drop(cursors.remove(position));
                    }
                }
            }
            let key_at = |position: &usize| cursors[*position].0.as_ref().map(|(key, _): &(K, V)| key);
            let least = (0..cursors.len()).min_by_key(key_at);
            let Some((key, mut value)) = least.and_then(|least| cursors[least].0.take()) else {
                return Ok(None);
            };
            let equal = cursors.iter_mut().filter_map(|(head, _)| head.take_if(|(other, _)| *other == key));
            equal.for_each(|(_, other)| value.combine(other));
            Ok(Some((key, value)))
        };
        std::iter::from_fn(move || next().transpose())
    }
}

impl<K: Ord + Clone + Serialize + DeserializeOwned, V: Combine> Run<K, V> for Sorted<K, V> {
    fn entries(&self) -> Entries<'_, K, V> {
        if self.runs.is_empty() {
            Box::new(self.held.iter().map(|(key, value)| Ok((key.clone(), value.clone()))))
        } else {
            Box::new(self.merge(&self.runs))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_the_same_in_memory_on_disk_and_where_no_directory_is_writable() {
        let directory = tempfile::tempdir().unwrap();
        let entries = || (0..30_000u64).map(|number| (number.wrapping_mul(0x9e37_79b9) % 20_011, number));
        let mut expected = BTreeMap::new();
        entries().for_each(|(key, value)| *expected.entry(key).or_default() += value);
        for (path, budget) in [("", usize::MAX), ("", 20_000), ("missing", 20_000)] {
            let mut sorter = Sorter::new(&Scratch(vec![directory.path().join(path)]), budget);
            entries().for_each(|(key, value)| sorter.add(key, value).unwrap());
            let found: Vec<_> = sorter.finish().unwrap().entries().map(Result::unwrap).collect();
            assert_eq!(found, Vec::from_iter(expected.clone()));
        }
        assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    }
}
