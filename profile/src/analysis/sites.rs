//! Where the application waits or allocates: its innermost frame, and what that called.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::methods::{Mass, Methods, Share};
use crate::bounded::Combine;
use crate::model::{FrameKind, Id, Nanos, Sample, ThreadState};
use crate::transform::{NameId, NodeId};

/// A place at which samples leave the application's code.
#[derive(Clone, Debug, Serialize)]
pub struct Site {
    /// The innermost frame that is not the JDK's. Without one, the innermost Java frame, or the leaf.
    pub method: String,
    /// Whether `method` is outside the JDK.
    pub application: bool,
    /// The nearest caller in the main class's packages, if `method` is a library's.
    pub caller: Option<String>,
    /// The JDK method that it waits in.
    pub waits_in: Option<String>,
    /// The class of the allocated object, or of the lock.
    pub class: Option<String>,
    /// What the thread was doing.
    pub state: ThreadState,
    /// Whether a virtual thread held on to its carrier.
    pub pinned: bool,
    /// Its samples.
    #[serde(flatten)]
    pub share: Share,
    /// For live objects, their mean age at the end of the recording.
    pub age_ns: Option<Nanos>,
}

/// The samples that have something in common: a thread, a state or a class.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    /// What they have in common.
    pub name: String,
    /// The samples.
    #[serde(flatten)]
    pub share: Share,
    /// For live objects, their mean age at the end of the recording.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age_ns: Option<Nanos>,
}

/// What the samples of a site have in common, with names as numbers or as text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct SiteKey<Name> {
    method: Name,
    application: bool,
    caller: Option<Name>,
    waits_in: Option<Name>,
    class: Option<Name>,
    state: ThreadState,
    pinned: bool,
}

impl SiteKey<String> {
    pub fn row(self, share: Share, age_ns: Option<Nanos>) -> Site {
        let SiteKey { method, application, caller, waits_in, class, state, pinned } = self;
        Site { method, application, caller, waits_in, class, state, pinned, share, age_ns }
    }
}

/// A sum of samples, and of their ages by weight.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Sum {
    pub mass: Mass,
    ages: u128,
}

impl Combine for Sum {
    fn combine(&mut self, other: Sum) {
        self.mass += other.mass;
        self.ages = self.ages.saturating_add(other.ages);
    }
}

impl Sum {
    pub fn mean_age(self) -> Nanos {
        Nanos((self.ages / u128::from(self.mass.amount.weight.max(1))) as u64)
    }
}

/// Sums samples by a key. Ages are taken at `end`.
pub(super) fn sums<'a, K: Eq + Hash>(
    samples: impl Iterator<Item = (K, &'a Sample)>,
    end: Nanos,
) -> FxHashMap<K, Sum> {
    let mut sums = FxHashMap::<K, Sum>::default();
    for (key, sample) in samples {
        let ages = u128::from(end.0.saturating_sub(sample.time.0)) * u128::from(sample.weight);
        sums.entry(key).or_default().combine(Sum { mass: sample.into(), ages });
    }
    sums
}

/// The share of each key, heaviest first.
pub(super) fn sum_by<'a, K: Copy + Ord + Hash>(
    samples: impl Iterator<Item = (K, &'a Sample)>,
    whole: Mass,
) -> Vec<(K, Share)> {
    let mut rows: Vec<_> =
        sums(samples, Nanos(0)).into_iter().map(|(key, sum)| (key, sum.mass.share_of(whole))).collect();
    rows.sort_by_key(|&(key, share)| (std::cmp::Reverse(share.weight), key));
    rows
}

impl Methods<'_> {
    fn labels(&self, node: NodeId) -> impl Iterator<Item = NameId> {
        self.tree.nodes.leaf_first(node).take_while(|&name| self.is_label(name))
    }

    fn class_of(&self, node: NodeId) -> Option<NameId> {
        self.labels(node).find(|name| self.tree.kinds[name.index()] == FrameKind::Class)
    }

    /// The allocated or locked classes.
    pub(super) fn classes(&self, end: Nanos) -> impl Iterator<Item = (String, Sum)> {
        let keyed = self.samples.iter().filter_map(|&(node, sample)| Some((self.class_of(node)?, sample)));
        sums(keyed, end).into_iter().map(|(class, sum)| (self.tree.names[class].clone(), sum))
    }

    /// The sites, in no order.
    pub(super) fn sites(&self, end: Nanos) -> impl Iterator<Item = (SiteKey<String>, Sum)> {
        let is_java = |name: NameId| self.tree.kinds[name.index()].is_java();
        let in_application = self.innermost(|name| self.is_application(name));
        let at_home =
            self.innermost(|name| self.is_application(name) && self.vendor(name) == self.home.as_deref());
        let in_java = self.innermost(is_java);
        let mut entered = vec![None; self.tree.nodes.id_limit()];
        for (node, caller, name) in self.tree.nodes.nodes() {
            if !matches!(in_application[node.index()], found if found == node || found == NodeId::EMPTY) {
                entered[node.index()] = entered[caller.index()].or(is_java(name).then_some(name));
            }
        }
        let keyed = self.samples.iter().filter_map(|&(node, sample)| {
            let candidates = [in_application[node.index()], in_java[node.index()], self.code_node(node)];
            let method = candidates.into_iter().find_map(|candidate| self.name_of(candidate))?;
            let key = SiteKey {
                method,
                application: in_application[node.index()] != NodeId::EMPTY,
                caller: self.name_of(at_home[node.index()]).filter(|&caller| caller != method),
                waits_in: entered[node.index()].filter(|_| sample.state != ThreadState::Running),
                class: self.class_of(node),
                state: sample.state,
                pinned: self.labels(node).any(|name| self.is_pinned(name)),
            };
            Some((key, sample))
        });
        sums(keyed, end).into_iter().map(|(key, sum)| {
            let text = |name: NameId| self.tree.names[name].clone();
            let key = SiteKey {
                method: text(key.method),
                application: key.application,
                caller: key.caller.map(text),
                waits_in: key.waits_in.map(text),
                class: key.class.map(text),
                state: key.state,
                pinned: key.pinned,
            };
            (key, sum)
        })
    }
}
