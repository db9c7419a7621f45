//! HotSpot's performance counters. They are in its memory even with `-XX:+PerfDisableSharedMem`.

use jprof_walk::Address;
use rustc_hash::FxHashMap;

use super::{Tables, Text, int};

/// A JVM has about 250.
const MAX_ENTRIES: u32 = 4096;

/// Where each counter's value is. On Linux, their ticks are nanoseconds.
#[derive(Default)]
pub(super) struct PerfData(FxHashMap<String, Address>);

impl PerfData {
    /// There are none with `-XX:-UsePerfData`.
    pub fn read(tables: &Tables) -> PerfData {
        PerfData::entries(tables).unwrap_or_default()
    }

    fn entries(tables: &Tables) -> Option<PerfData> {
        let prologue = tables.pointer("PerfMemory", "_prologue").ok().filter(|&at| at != Address::NULL)?;
        let in_prologue = |field| int(prologue.plus(tables.offset("PerfDataPrologue", field).ok()?));
        let [length, name, data] =
            ["entry_length", "name_offset", "data_offset"].map(|it| tables.offset("PerfDataEntry", it).ok());
        let (mut entry, mut counters) =
            (prologue.plus(in_prologue("entry_offset")?.into()), PerfData::default());
        for _ in 0..in_prologue("num_entries")?.min(MAX_ENTRIES) {
            let part = |offset: Option<u64>| Some(entry.plus(int(entry.plus(offset?))?.into()));
            counters.0.insert(Text::at(part(name)?).as_str().to_owned(), part(data)?);
            entry = part(length)?;
        }
        Some(counters)
    }

    pub fn get(&self, name: &str) -> Option<Address> {
        self.0.get(name).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
