//! The cycles of threads that wait for one another, from the samples of any event that carry a deadlock's label.

use std::collections::BTreeMap;
use std::io;

use serde::Serialize;

use crate::model::blame::{DEADLOCK, HOLDER_THREAD};
use crate::model::{EventKind, FrameId, FrameKind, Id, Profile, Sample};
use crate::options::{NameStyle, View};
use crate::transform::{Filter, Selected, frame_name};

/// The most threads that are kept, in all cycles together.
const MAX_THREADS: usize = 256;
/// The most links that the sentence on a cycle names.
const MAX_LINKS: usize = 4;

/// Threads of which each waits for the next, and the last for the first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Deadlock {
    /// The threads, in that order.
    pub threads: Vec<DeadlockedThread>,
}

/// A thread of a deadlock.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DeadlockedThread {
    /// As `threads[].name` spells it.
    pub thread: String,
    /// The thread that it waits for.
    pub waits_for: Option<String>,
    /// The class of the lock, which only `lock` records.
    pub class: Option<String>,
    /// Its Java methods, from the root.
    pub stack: Vec<String>,
    /// The same with their lines.
    #[serde(skip)]
    pub lines: Vec<String>,
}

impl Deadlock {
    /// The deadlocks of which any sample is selected. Each has all of its threads, selected or not.
    pub fn in_window(window: &Selected, view: &View) -> io::Result<Vec<Deadlock>> {
        let mut cycles = Cycles::default();
        let can_have = |kind| matches!(kind, EventKind::Wall | EventKind::Lock | EventKind::Holder);
        if window.events.iter().any(|event| can_have(event.kind)) {
            window.each_stored_part(|part| {
                cycles.add(part.profile, view, || part.samples());
                Ok(())
            })?;
        }
        Ok(cycles.finish())
    }

    /// The same for a profile in memory, to which the view's selection has not been applied.
    pub fn in_profile(profile: &Profile, view: &View) -> Vec<Deadlock> {
        let mut cycles = Cycles::default();
        cycles.add(profile, view, || {
            let mut filter = Filter::new(&view.selection);
            filter.update(profile, &profile.origin);
            profile.samples.iter().filter(move |sample| filter.keeps(sample))
        });
        cycles.finish()
    }

    /// Who waits for whom, in a sentence that has no subject of its own.
    pub fn describe(&self) -> String {
        let awaited = self.threads.iter().filter_map(|thread| thread.waits_for.as_deref());
        let first = self.threads.first().map_or("", |thread| &thread.thread);
        match (awaited.take(MAX_LINKS).collect::<Vec<_>>().join(", which waits for "), self.threads.len()) {
            (chain, _) if chain.is_empty() => format!("{first} is in a cycle of waits."),
            (chain, ..=MAX_LINKS) => format!("{first} waits for {chain}."),
            (chain, all) => format!("{first} waits for {chain}, and so on round a cycle of {all} threads."),
        }
    }
}

/// The threads that share a value of the label. Events may spell a thread's label differently, so its Java id is its key.
#[derive(Default)]
struct Cycle {
    is_selected: bool,
    threads: BTreeMap<Result<u64, String>, DeadlockedThread>,
}

#[derive(Default)]
struct Cycles {
    by_label: BTreeMap<String, Cycle>,
    threads: usize,
}

impl Cycles {
    fn add<'a, Samples>(&mut self, profile: &Profile, view: &View, selected: impl FnOnce() -> Samples)
    where
        Samples: Iterator<Item = &'a Sample>,
    {
        let values: Vec<Option<&str>> =
            profile.label_sets.starting_at(0).map(|set| set.get(DEADLOCK)).collect();
        if values.iter().all(Option::is_none) {
            return;
        }
        for sample in &profile.samples {
            if let Some(value) = values[sample.labels.index()] {
                self.add_thread(value, profile, sample, NameStyle { dots: true, ..view.names });
            }
        }
        for value in selected().filter_map(|sample| values[sample.labels.index()]) {
            self.by_label.get_mut(value).into_iter().for_each(|cycle| cycle.is_selected = true);
        }
    }

    fn add_thread(&mut self, value: &str, profile: &Profile, sample: &Sample, style: NameStyle) {
        let Some(thread) = profile.threads.get(sample.thread.index()) else { return };
        let key = if thread.java_id == 0 { Err(thread.label()) } else { Ok(thread.java_id) };
        let frames = || profile.stacks.leaf_first(sample.stack);
        let leaf = frames().next().filter(|&leaf| profile.frames[leaf].kind == FrameKind::Class);
        let class = leaf.map(|leaf| frame_name(profile, leaf, style));
        let names = |style| {
            let java: Vec<FrameId> = frames().filter(|&frame| profile.frames[frame].kind.is_java()).collect();
            java.into_iter().rev().map(|frame| frame_name(profile, frame, style)).collect()
        };
        let known = self.by_label.get_mut(value).and_then(|cycle| cycle.threads.get_mut(&key));
        if let Some(known) = known {
            known.class = known.class.take().or(class);
            if known.stack.is_empty() {
                (known.stack, known.lines) = (names(style), names(NameStyle { lines: true, ..style }));
            }
        } else if self.threads < MAX_THREADS {
            let thread = DeadlockedThread {
                thread: thread.label(),
                waits_for: profile.label_sets[sample.labels].get(HOLDER_THREAD).map(str::to_owned),
                class,
                stack: names(style),
                lines: names(NameStyle { lines: true, ..style }),
            };
            self.by_label.entry(value.to_owned()).or_default().threads.insert(key, thread);
            self.threads += 1;
        }
    }

    /// The JVMs of a merge may give one value to several cycles, and the windows of a JVM several values to one.
    fn finish(self) -> Vec<Deadlock> {
        let mut deadlocks = Vec::new();
        for cycle in self.by_label.into_values().filter(|cycle| cycle.is_selected) {
            let (mut rest, mut threads) = (Vec::from_iter(cycle.threads.into_values()), Vec::new());
            while !rest.is_empty() {
                let awaited = threads.last().and_then(|last: &DeadlockedThread| last.waits_for.as_ref());
                threads
                    .push(rest.remove(rest.iter().position(|it| Some(&it.thread) == awaited).unwrap_or(0)));
                let is_closed =
                    threads.last().and_then(|last| last.waits_for.as_ref()) == Some(&threads[0].thread);
                if is_closed || rest.is_empty() {
                    let deadlock = Deadlock { threads: std::mem::take(&mut threads) };
                    if !deadlocks.contains(&deadlock) {
                        deadlocks.push(deadlock);
                    }
                }
            }
        }
        deadlocks
    }
}
