//! A selection of a recording's samples, and the questions that rules ask of one.

use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::code::Method;
use super::evidence::{Evidence, Source, Trace};
use super::marks::Marks;
use crate::analysis::Share;
use crate::analysis::methods::{Mass, Z_95};
use crate::model::{Nanos, StackId, ThreadState};

/// Some traces.
#[derive(Clone)]
pub struct Samples<'a> {
    pub evidence: &'a Evidence,
    pub traces: Vec<&'a Trace>,
}

impl<'a> Samples<'a> {
    /// Those of some sources.
    pub fn of(evidence: &'a Evidence, sources: &[Source]) -> Samples<'a> {
        Samples {
            evidence,
            traces: evidence.traces.iter().filter(|it| sources.contains(&it.source)).collect(),
        }
    }

    pub fn filter(&self, keeps: impl Fn(&'a Trace) -> bool) -> Samples<'a> {
        Samples {
            evidence: self.evidence,
            traces: self.traces.iter().copied().filter(|it| keeps(it)).collect(),
        }
    }

    pub fn marked(&self, any: Marks) -> Samples<'a> {
        self.filter(|it| it.place.marks.has(any))
    }

    pub fn in_states(&self, states: &[ThreadState]) -> Samples<'a> {
        self.filter(|it| states.contains(&it.state))
    }

    /// Those that have a processor, or are waiting for one.
    pub fn on_processors(&self) -> Samples<'a> {
        self.in_states(&[ThreadState::Running, ThreadState::Runnable])
    }

    /// Those of Java threads, without the JVM's own.
    pub fn in_java(&self) -> Samples<'a> {
        self.filter(|it| it.place.stack != StackId::EMPTY && !it.place.marks.has(Marks::JIT))
    }

    pub fn through(&self, method: Method) -> Samples<'a> {
        self.filter(|it| self.evidence.code.contains(it.place.chain, method))
    }

    pub fn without(&self, others: &Samples) -> Samples<'a> {
        let others = others.positions();
        self.filter(|it| !others.contains(&it.index))
    }

    /// Those on the pools that any of the others are on.
    pub fn on_pools_of(&self, others: &Samples) -> Samples<'a> {
        let pools: FxHashSet<_> = others.traces.iter().map(|it| it.pool).collect();
        self.filter(|it| pools.contains(&it.pool))
    }

    pub fn positions(&self) -> FxHashSet<usize> {
        self.traces.iter().map(|it| it.index).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.traces.is_empty()
    }

    /// The groups that have a key, the heaviest first.
    pub fn split_by<K: Hash + Eq>(&self, key: impl Fn(&'a Trace) -> Option<K>) -> Vec<(K, Samples<'a>)> {
        let mut groups = IndexMap::<K, Vec<&Trace>, FxBuildHasher>::default();
        for &trace in &self.traces {
            key(trace).into_iter().for_each(|key| groups.entry(key).or_default().push(trace));
        }
        let mut groups: Vec<_> = groups
            .into_iter()
            .map(|(key, traces)| (key, Samples { evidence: self.evidence, traces }))
            .collect();
        groups.sort_by_cached_key(|(_, group)| Reverse(group.weight()));
        groups
    }

    /// The key of the heaviest group.
    pub fn mainly<K: Hash + Eq>(&self, key: impl Fn(&'a Trace) -> Option<K>) -> Option<K> {
        self.split_by(key).into_iter().next().map(|(key, _)| key)
    }

    fn mass(&self) -> Mass {
        let mut mass = Mass::default();
        self.traces.iter().for_each(|it| mass += it.mass);
        mass
    }

    pub fn weight(&self) -> u64 {
        self.mass().amount.weight
    }

    pub fn count(&self) -> u64 {
        self.mass().amount.samples
    }

    /// The mean weight of one.
    pub fn interval(&self) -> u64 {
        self.weight() / self.count().max(1)
    }

    /// Half the width of the 95% interval of their weight, as a percentage of it.
    pub fn relative_error(&self) -> f64 {
        100.0 * Z_95 / self.mass().effective_samples().max(1.0).sqrt()
    }

    pub fn share_of(&self, whole: &Samples) -> Share {
        self.mass().share_of(whole.mass())
    }

    /// From 0 to 1, if it is a part of the whole.
    pub fn part_of(&self, whole: &Samples) -> f64 {
        self.mass().fraction_of(whole.mass())
    }

    /// How many threads, or processors, they keep occupied on average.
    pub fn threads(&self) -> f64 {
        self.weight() as f64 / self.evidence.duration.0 as f64
    }

    /// The same in the lighter of the last two thirds, so that warming up and a single burst do not count.
    pub fn lasting_threads(&self) -> f64 {
        let [_, middle, last] = self.by_third();
        if self.evidence.has_times {
            3.0 * middle.min(last) as f64 / self.evidence.duration.0 as f64
        } else {
            self.threads()
        }
    }

    /// Their weight in each second.
    pub fn rate(&self) -> u64 {
        (self.threads() * 1e9) as u64
    }

    pub fn by_third(&self) -> [u64; 3] {
        [0, 1, 2].map(|third| self.filter(|it| it.third == third).weight())
    }

    /// Whether they go on after the first third, in which a JVM warms up or recompiles what the recording has changed.
    pub fn outlast_warm_up(&self) -> bool {
        self.by_third()[0] <= self.weight() / 4 * 3 || !self.evidence.has_times
    }

    /// How often a thread was seen to come here from elsewhere. Calls that no sample falls between count as one.
    pub fn visits(&self) -> f64 {
        let waits = self.traces.iter().filter(|it| it.source == Source::Waits);
        self.evidence.moves.entries(&self.positions()) as f64 + waits.map(|it| it.waits).sum::<f64>()
    }

    /// The mean length of those visits.
    pub fn each(&self) -> Nanos {
        Nanos((self.weight() as f64 / self.visits().max(1.0)) as u64)
    }

    /// The Java frames that weigh most, among those of the chain that does.
    pub fn heaviest_stack(&self) -> Option<StackId> {
        let (_, chain) = self.split_by(|it| Some(it.place.chain)).into_iter().next()?;
        chain.mainly(|it| Some(it.place.stack))
    }

    /// The name of the pool that they are mainly on, if it has one.
    pub fn pool_name(&self) -> Option<&'a str> {
        self.mainly(|it| Some(self.evidence.pools[it.pool].name.as_str())).filter(|name| !name.is_empty())
    }
}
