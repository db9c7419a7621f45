//! Gives each sampled thread one entry in the tables, under its latest name.

use jprof_profile::model::{Id, Thread, ThreadId};
use rustc_hash::FxHashMap;

use super::Tables;
use crate::jvm::jni::Jni;
use crate::roster::Roster;
use crate::signal::clock::Tid;
use crate::signal::stamp::Stamp;

/// A thread may be renamed, and its id may pass to another, so it is looked up again after this long.
const FRESH_NANOS: u64 = 1_000_000_000;

struct Known {
    id: ThreadId,
    checked: u64,
    /// Whether it had a `JavaThread` then. A thread gains one as it starts.
    was_java: bool,
}

/// The entries made so far.
#[derive(Default)]
pub struct ThreadNames {
    by_tid: FxHashMap<Tid, Known>,
    by_java_id: FxHashMap<u64, ThreadId>,
}

impl ThreadNames {
    /// The entry of the thread that a stamp is from.
    pub fn of_stamp(&mut self, stamp: &Stamp, jni: Jni, roster: &Roster, tables: &mut Tables) -> ThreadId {
        let (known, is_java) = (self.by_tid.get(&stamp.tid), stamp.java_thread.0 != 0);
        if let Some(known) =
            known.filter(|known| stamp.time < known.checked + FRESH_NANOS && (known.was_java || !is_java))
        {
            return known.id;
        }
        let former = known.map(|known| known.id);
        let unnamed = former.filter(|id| tables.threads()[id.index()].java_id == 0);
        let id = match (roster.describe(jni, stamp.tid, stamp.java_thread), former) {
            (Some(thread), _) => {
                let id = self.by_java_id.get(&thread.java_id).copied().or(unnamed);
                let (java_id, id) = (thread.java_id, tables.thread(id, thread));
                self.by_java_id.extend(tables.takes_threads().then_some((java_id, id)));
                id
            }
            (None, former) => match (roster.internal_name(jni, stamp.tid, stamp.java_thread), former) {
                (None, Some(former)) => former,
                (name, _) => tables.thread(
                    unnamed,
                    Thread { name: name.unwrap_or_default(), os_id: stamp.tid.0, ..Thread::default() },
                ),
            },
        };
        if former.is_some() || tables.takes_threads() {
            self.by_tid.insert(stamp.tid, Known { id, checked: stamp.time, was_java: is_java });
        }
        id
    }

    /// The entry of a thread that is known by its `Thread` object.
    pub fn of_java(&mut self, thread: Thread, tables: &mut Tables) -> ThreadId {
        self.by_java_id.get(&thread.java_id).copied().unwrap_or_else(|| {
            let (java_id, id) = (thread.java_id, tables.thread(None, thread));
            self.by_java_id.extend(tables.takes_threads().then_some((java_id, id)));
            id
        })
    }
}
