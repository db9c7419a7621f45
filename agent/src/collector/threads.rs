//! Gives each sampled thread an entry in the tables for each name that it has when it is sampled.

use jprof_profile::model::{Thread, ThreadId};
use jprof_sampler::clock::Tid;
use jprof_sampler::sample_header::SampleHeader;
use rustc_hash::FxHashMap;

use super::Tables;
use super::names::Names;
use crate::jvm::{Jni, Jvm};
use crate::thread_registry::ThreadRegistry;

/// A thread may be renamed unannounced, and its id may pass to another, so it is looked up again after this long.
const FRESH_NANOS: u64 = 1_000_000_000;
/// The same for a Java thread that runs.
const FRESH_RUNNING_NANOS: u64 = 50_000_000;
/// The same in its first second of being sampled. A thread that alternates between two names is caught by only every
/// other look, and its samples are misnamed until then.
const FRESH_NEWCOMER_NANOS: u64 = 5_000_000;
const NEWCOMER_NANOS: u64 = 1_000_000_000;

struct Known {
    /// As it was at its last sample.
    thread: Thread,
    /// Its entry under that name, if the present tables have one.
    id: Option<ThreadId>,
    first_seen: u64,
    checked: u64,
    /// Whether it had a `JavaThread` then. A thread gains one as it starts.
    was_java: bool,
}

/// The entries of the present tables. A Java thread is known by its Java id, since not every event has its tid.
#[derive(Default)]
struct Entries(FxHashMap<(u64, u32), FxHashMap<String, ThreadId>>);

impl Entries {
    fn key(thread: &Thread) -> (u64, u32) {
        (thread.java_id, if thread.java_id == 0 { thread.os_id } else { 0 })
    }

    /// `unnamed` is an entry that was made for the same thread before Java knew it.
    fn of(&mut self, mut thread: Thread, unnamed: Option<ThreadId>, tables: &mut Tables) -> ThreadId {
        let key = Entries::key(&thread);
        let find = |name: &str| self.0.get(&key)?.get(name).copied();
        if find(&thread.name).is_none() && self.0.contains_key(&key) && !tables.takes_names() {
            thread.name.clear();
        }
        let known = find(&thread.name);
        if let Some(known) = known.filter(|_| thread.os_id == 0) {
            return known;
        }
        let (name, id) = (thread.name.clone(), tables.thread(known.or(unnamed), thread));
        if tables.takes_threads() {
            self.0.entry(key).or_default().insert(name, id);
        }
        id
    }
}

/// The threads that have been sampled.
pub struct ThreadEntries {
    /// Their recent names.
    pub names: Names,
    jni: Jni,
    by_tid: FxHashMap<Tid, Known>,
    entries: Entries,
}

impl ThreadEntries {
    /// It knows no thread yet.
    pub fn new(jvm: &'static Jvm, jni: Jni) -> ThreadEntries {
        ThreadEntries {
            names: Names::new(jvm, jni),
            jni,
            by_tid: FxHashMap::default(),
            entries: Entries::default(),
        }
    }

    /// The entry of the thread that a sample is from.
    pub fn of_header(
        &mut self,
        header: &SampleHeader,
        registry: &ThreadRegistry,
        tables: &mut Tables,
    ) -> ThreadId {
        let (former, is_java) = (self.by_tid.remove(&header.tid), header.java_thread.0 != 0);
        let is_kept = former.is_some() || tables.takes_threads();
        let first_seen = former.as_ref().map_or(header.time, |known| known.first_seen);
        let fresh = match is_java && !header.system_call.was_asleep() {
            true if header.time < first_seen + NEWCOMER_NANOS => FRESH_NEWCOMER_NANOS,
            true => FRESH_RUNNING_NANOS,
            false => FRESH_NANOS,
        };
        let mut known = match former {
            Some(known) if header.time < known.checked + fresh && (known.was_java || !is_java) => known,
            former => {
                let (thread, id) = self.look_up(header, former, registry, tables);
                Known { thread, id, first_seen, checked: header.time, was_java: is_java }
            }
        };
        if let Some(name) =
            self.names.name_at(known.thread.java_id, header.time).filter(|name| *name != known.thread.name)
        {
            (known.thread.name, known.id) = (name.to_owned(), None);
        }
        let id = *known.id.get_or_insert_with(|| self.entries.of(known.thread.clone(), None, tables));
        self.by_tid.extend(is_kept.then_some((header.tid, known)));
        id
    }

    /// The thread, with its entry if that is at hand.
    fn look_up(
        &mut self,
        header: &SampleHeader,
        former: Option<Known>,
        registry: &ThreadRegistry,
        tables: &mut Tables,
    ) -> (Thread, Option<ThreadId>) {
        let native = |name| Thread { name, os_id: header.tid.0, ..Thread::default() };
        let present = registry
            .describe(self.jni, header.tid, header.java_thread)
            .or_else(|| registry.internal_name(self.jni, header.tid, header.java_thread).map(native));
        let Some(Known { thread: former, id, .. }) = former else {
            return (present.unwrap_or_else(|| native(String::new())), None);
        };
        let Some(present) = present else { return (former, id) };
        match (former.java_id, present.java_id) {
            (0, 1..) => {
                self.entries.0.remove(&Entries::key(&former));
                (present.clone(), Some(self.entries.of(present, id, tables)))
            }
            (1.., java_id) if java_id == former.java_id => {
                let is_out_of_date = self.names.is_renamed_since(java_id, header.time);
                if is_out_of_date
                    || present.name == self.names.name_at(java_id, header.time).unwrap_or(&former.name)
                {
                    return (former, id);
                }
                self.names.missed_rename(java_id);
                (present, None)
            }
            _ => (present, None),
        }
    }

    /// The entry of a thread that is known by its `Thread` object.
    pub fn of_java(&mut self, thread: Thread, tables: &mut Tables) -> ThreadId {
        self.entries.of(thread, None, tables)
    }

    /// Every id of the tables has become void. Threads that those tables did not have are forgotten.
    pub fn forget_ids(&mut self) {
        self.by_tid.retain(|_, known| known.id.take().is_some());
        self.entries = Entries::default();
    }
}
