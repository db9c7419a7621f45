//! The resident size by area at the start and the end, beside the cgroup's limit, and what its growth calls for.

#[cfg(test)]
mod tests;

use serde::Serialize;

use super::figure::{bytes, share};
use crate::model::{Area, MemoryCounter, Profile};
use crate::options::Selection;
use crate::transform::{Filter, MemoryEnds, MemoryReading, Selected};

/// An area has grown if it gained this much, and this part of the resident size. Less is the JIT's and jprof's own.
const LEAST_GROWTH: u64 = 8 << 20;
const LEAST_GROWTH_DIVISOR: u64 = 500;
/// From this percentage of the limit on, the cgroup is about to have a process killed.
const NEAR_LIMIT: f64 = 90.0;

/// One area, which is a row of `memory` in `report --json`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct AreaSize {
    /// Which.
    pub area: Area,
    /// Its resident bytes at the start.
    pub start_bytes: u64,
    /// Its resident bytes at the end.
    pub end_bytes: u64,
}

impl AreaSize {
    fn growth(&self) -> u64 {
        self.end_bytes.saturating_sub(self.start_bytes)
    }
}

/// Where a process's memory is. With several JVMs, sizes are sums, and the cgroup is the one nearest to its limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Resident {
    /// The areas that could be told apart.
    #[serde(skip)]
    pub areas: Vec<AreaSize>,
    /// Their sum at the start.
    pub start_bytes: u64,
    /// Their sum at the end.
    pub end_bytes: u64,
    /// The cgroup's limit at the end.
    #[serde(skip)]
    pub limit_bytes: Option<u64>,
    /// What the cgroup that has the limit used at the end, in all of its processes and without the page cache.
    pub cgroup_used_bytes: Option<u64>,
    /// What was swapped out at the end.
    pub swapped_bytes: u64,
    /// How many JVMs are added up.
    pub jvms: usize,
    /// The area that grew most, if any grew enough to matter.
    pub grew_most: Option<Area>,
    /// That in a sentence, with the next step.
    pub verdict: String,
}

impl Resident {
    /// That of the selected time of a window; `None` if it was not recorded.
    pub fn of_window(window: &Selected) -> Option<Resident> {
        Resident::of_ends(&window.stalls.memory)
    }

    /// The same for a profile in memory.
    pub fn of(profile: &Profile, selection: &Selection) -> Option<Resident> {
        let (mut ends, mut filter) = (MemoryEnds::default(), Filter::new(selection));
        filter.update(profile, &profile.origin);
        ends.add(&profile.timeline, filter.time_range());
        Resident::of_ends(&ends)
    }

    fn of_ends(ends: &MemoryEnds) -> Option<Resident> {
        let value = |reading: &MemoryReading, counter| reading.values.get(&counter).copied();
        let sum = |end: usize, counter| {
            ends.each().filter_map(|ends| value(&ends[end], counter)).reduce(u64::saturating_add)
        };
        let size = |area| {
            let [start, end] = [0, 1].map(|end| sum(end, MemoryCounter::Area(area)));
            start.or(end).map(|_| AreaSize {
                area,
                start_bytes: start.unwrap_or(0),
                end_bytes: end.unwrap_or(0),
            })
        };
        let areas: Vec<AreaSize> = Area::ALL.into_iter().filter_map(size).collect();
        let cgroups = ends.each().filter_map(|[_, end]| {
            Some((value(end, MemoryCounter::Limit)?, value(end, MemoryCounter::CgroupUsed)))
        });
        let cgroup = cgroups.min_by_key(|(limit, used)| limit.saturating_sub(used.unwrap_or(0)));
        let mut resident = Resident {
            start_bytes: areas.iter().map(|it| it.start_bytes).reduce(u64::saturating_add)?,
            end_bytes: areas.iter().map(|it| it.end_bytes).reduce(u64::saturating_add)?,
            limit_bytes: cgroup.map(|(limit, _)| limit),
            cgroup_used_bytes: cgroup.and_then(|(_, used)| used),
            swapped_bytes: sum(1, MemoryCounter::Swapped).unwrap_or(0),
            jvms: ends.each().count(),
            areas,
            ..Resident::default()
        };
        (resident.grew_most, resident.verdict) = resident.judge();
        Some(resident)
    }

    fn judge(&self) -> (Option<Area>, String) {
        let real = || self.areas.iter().filter(|size| size.area != Area::ZgcAliases);
        let least = LEAST_GROWTH.max(self.end_bytes / LEAST_GROWTH_DIVISOR);
        let grown = || real().filter(|size| size.growth() >= least);
        let describe = |size: &AreaSize| {
            format!(
                "'{}' grew most, by {}: {}.",
                size.area.name(),
                bytes(size.growth()),
                next_step(size.area)
            )
        };
        if let Some(most) = grown().max_by_key(|size| size.growth()) {
            // A young heap that fills with garbage must not hide a slower leak.
            let outside = grown().filter(|size| ![Area::Heap, Area::GcTables].contains(&size.area));
            let outside = outside.max_by_key(|size| size.growth()).filter(|_| most.area == Area::Heap);
            let more = outside.map_or(String::new(), |size| format!(" Outside the heap, {}", describe(size)));
            return (Some(most.area), describe(most) + &more);
        }
        let largest = real().max_by_key(|size| size.end_bytes).map_or(String::new(), |size| {
            let step =
                if self.is_near_limit() { format!(": {}", next_step(size.area)) } else { String::new() };
            format!(" The largest is '{}'{step}.", size.area.name())
        });
        (None, format!("No area grew by {} or more.{largest}", bytes(least)))
    }

    /// Whether the cgroup has little room left.
    pub fn is_near_limit(&self) -> bool {
        self.cgroup_used_bytes
            .zip(self.limit_bytes)
            .is_some_and(|(used, limit)| share(used, limit) >= NEAR_LIMIT)
    }

    /// The name, start, end and change of each area, and then of their sum.
    pub fn rows(&self) -> Vec<[String; 4]> {
        let row = |name: &str, start: u64, end: u64| {
            let sign = if end > start {
                "+"
            } else if end < start {
                "-"
            } else {
                ""
            };
            [name.to_owned(), bytes(start), bytes(end), format!("{sign}{}", bytes(end.abs_diff(start)))]
        };
        let areas = self.areas.iter().map(|size| row(size.area.name(), size.start_bytes, size.end_bytes));
        areas.chain([row("total", self.start_bytes, self.end_bytes)]).collect()
    }

    /// The total and the limit, as short phrases.
    pub fn facts(&self) -> Vec<String> {
        let jvms = if self.jvms > 1 { format!(" in {} JVMs", self.jvms) } else { String::new() };
        let mut facts =
            vec![format!("{} → {} resident{jvms}", bytes(self.start_bytes), bytes(self.end_bytes))];
        let aliases = self.areas.iter().find(|size| size.area == Area::ZgcAliases);
        facts.extend(aliases.map(|size| {
            format!("{} without ZGC's aliases", bytes(self.end_bytes.saturating_sub(size.end_bytes)))
        }));
        facts.extend((self.swapped_bytes > 0).then(|| format!("{} swapped out", bytes(self.swapped_bytes))));
        let cgroup = if self.jvms > 1 { "the fullest cgroup" } else { "the cgroup" };
        facts.push(match (self.limit_bytes, self.cgroup_used_bytes) {
            (Some(limit), Some(used)) => {
                let percent = share(used, limit);
                format!("{cgroup} uses {} of its limit of {} ({percent:.0}%)", bytes(used), bytes(limit))
            }
            (Some(limit), None) => format!("{cgroup} has a limit of {}", bytes(limit)),
            (None, _) => "no cgroup limit".to_owned(),
        });
        facts
    }
}

fn next_step(area: Area) -> &'static str {
    match area {
        Area::Heap | Area::ZgcAliases => {
            "a heap fills up to -Xmx even with garbage, and --live --roots shows what survives and who holds it"
        }
        Area::GcTables => "they follow the heap's size, so lower -Xmx",
        Area::Metaspace => {
            "classes are being loaded, and `jcmd PID VM.classloader_stats` shows by which loaders"
        }
        Area::CodeCache => "the JIT compilers are at work, and stop at -XX:ReservedCodeCacheSize",
        Area::ThreadStacks => "there are more threads or deeper calls, and -e wall -t lists the threads",
        Area::DirectBuffers => "--leak shows who allocated them, and -XX:MaxDirectMemorySize bounds them",
        Area::MallocInUse => "--leak shows who allocated the blocks that were not freed",
        Area::MallocFree => {
            "that is no leak, as malloc keeps freed memory; with glibc, return it with `jcmd PID \
             System.trim_native_heap`, or start with MALLOC_ARENA_MAX=2"
        }
        Area::MappedFiles => {
            "the kernel can drop such pages unless they are shared memory, and `pmap -x PID` lists the files"
        }
        Area::Other => "that is memory from mmap or from an unknown allocator, and --leak shows who took it",
    }
}
