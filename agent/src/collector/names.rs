//! The names that Java threads have had lately. A sample is read some time after it was taken, and a thread that is
//! named for each task may have had several by then.

use jprof_sampler::clock;
use rustc_hash::FxHashMap;

use crate::jvm::rename_hook::{Rename, Renames};
use crate::jvm::{Jni, Jvm};

/// A name that a sample had is kept this long after its end, for the repeats that `wall` holds back.
const SAMPLED_NANOS: u64 = 1_000_000_000;
/// A thread's present name is kept this long. After that it is looked up again.
const PRESENT_NANOS: u64 = 10_000_000_000;

struct Name {
    since: u64,
    text: String,
    is_sampled: bool,
}

/// Each renamed thread's names, the oldest first, by its Java id.
#[derive(Default)]
struct History(FxHashMap<u64, Vec<Name>>);

impl History {
    fn add(&mut self, Rename { java_id, time, name }: Rename) {
        let names = self.0.entry(java_id).or_default();
        let place = names.partition_point(|name| name.since <= time);
        names.insert(place, Name { since: time, text: name, is_sampled: false });
    }

    fn name_at(&mut self, java_id: u64, time: u64) -> Option<&str> {
        let names = self.0.get_mut(&java_id)?;
        let place = names.partition_point(|name| name.since <= time).checked_sub(1)?;
        names[place].is_sampled = true;
        Some(&names[place].text)
    }

    /// Every sample from before this time has been read.
    fn prune(&mut self, time: u64) {
        self.0.retain(|_, names| {
            let mut ends = names.iter().skip(1).map(|next| next.since).collect::<Vec<_>>().into_iter();
            names.retain(|name| match ends.next() {
                Some(end) => end + if name.is_sampled { SAMPLED_NANOS } else { 0 } >= time,
                None => name.since + PRESENT_NANOS >= time,
            });
            !names.is_empty()
        });
    }
}

/// The history, and the hook that fills it.
pub struct Names {
    jvm: &'static Jvm,
    jni: Jni,
    /// Tried only once a thread has been seen with a new name, so that most JVMs never get the hook.
    hook: Option<Option<Renames>>,
    history: History,
    last_drain: u64,
}

impl Names {
    pub fn new(jvm: &'static Jvm, jni: Jni) -> Names {
        Names { jvm, jni, hook: None, history: History::default(), last_drain: 0 }
    }

    /// Forgets the names that no sample in the rings can have.
    pub fn begin_drain(&mut self) {
        self.catch_up();
        self.history.prune(std::mem::replace(&mut self.last_drain, clock::now()));
    }

    /// Takes in the renames up to now.
    pub fn catch_up(&mut self) {
        self.hook.iter().flatten().flat_map(Renames::take).for_each(|rename| self.history.add(rename));
    }

    /// The name that the thread had then, if it was given lately.
    pub fn name_at(&mut self, java_id: u64, time: u64) -> Option<&str> {
        self.history.name_at(java_id, time)
    }

    /// Whether the thread is known to have been renamed since then.
    pub fn is_renamed_since(&mut self, java_id: u64, time: u64) -> bool {
        self.catch_up();
        self.history.0.get(&java_id).and_then(|names| names.last()).is_some_and(|name| name.since > time)
    }

    /// The thread has a name that was not announced.
    pub fn missed_rename(&mut self, java_id: u64) {
        self.history.0.remove(&java_id);
        self.hook.get_or_insert_with(|| Renames::observe(self.jvm, self.jni));
    }

    /// Stops following renames.
    pub fn close(&mut self) {
        self.hook = Some(None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sampled_names_and_the_present_one_outlast_a_drain() {
        let mut history = History::default();
        (1..=1000).for_each(|task| {
            history.add(Rename { java_id: 7, time: task * 10, name: format!("task-{task}") })
        });
        assert_eq!(history.name_at(7, 9), None);
        assert_eq!(history.name_at(7, 505), Some("task-50"));
        history.prune(20_000);
        assert_eq!(history.0[&7].iter().map(|name| &name.text).collect::<Vec<_>>(), ["task-50", "task-1000"]);
        history.prune(2 * PRESENT_NANOS);
        assert!(history.0.is_empty());
    }
}
