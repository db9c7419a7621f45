//! Where the application waits or allocates: its innermost frame, and what that called.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::methods::{Mass, Methods, Share};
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct SiteKey {
    method: NameId,
    caller: Option<NameId>,
    waits_in: Option<NameId>,
    class: Option<NameId>,
    state: ThreadState,
    pinned: bool,
}

/// Sums samples by a key, heaviest first. `end` is the time at which ages are taken, if they are wanted.
pub(super) fn sum_by<'a, K: Copy + Ord + std::hash::Hash>(
    samples: impl Iterator<Item = (K, &'a Sample)>,
    whole: Mass,
    end: Option<Nanos>,
) -> Vec<(K, Share, Option<Nanos>)> {
    let mut sums: FxHashMap<K, (Mass, f64)> = FxHashMap::default();
    for (key, sample) in samples {
        let (mass, ages) = sums.entry(key).or_default();
        *mass += sample.into();
        *ages += end.map_or(0, |end| end.0.saturating_sub(sample.time.0)) as f64 * sample.weight as f64;
    }
    let mean = |mass: Mass, ages: f64| end.map(|_| Nanos((ages / mass.weight().max(1.0)) as u64));
    let mut rows: Vec<_> =
        sums.into_iter().map(|(key, (mass, ages))| (key, mass.share_of(whole), mean(mass, ages))).collect();
    rows.sort_by_key(|&(key, share, _)| (std::cmp::Reverse(share.weight), key));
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
    pub(super) fn classes(&self, end: Option<Nanos>) -> Vec<Group> {
        let keyed = self.samples.iter().filter_map(|&(node, sample)| Some((self.class_of(node)?, sample)));
        let group =
            |(class, share, age_ns)| Group { name: String::clone(&self.tree.names[class]), share, age_ns };
        sum_by(keyed, self.whole, end).into_iter().map(group).collect()
    }

    /// The sites, heaviest first.
    pub(super) fn sites(&self, end: Option<Nanos>) -> Vec<Site> {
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
                caller: self.name_of(at_home[node.index()]).filter(|&caller| caller != method),
                waits_in: entered[node.index()].filter(|_| sample.state != ThreadState::Running),
                class: self.class_of(node),
                state: sample.state,
                pinned: self.labels(node).any(|name| self.is_pinned(name)),
            };
            Some((key, sample))
        });
        let text = |name: NameId| self.tree.names[name].clone();
        let site = |(key, share, age_ns): (SiteKey, _, _)| Site {
            method: text(key.method),
            application: self.is_application(key.method),
            caller: key.caller.map(text),
            waits_in: key.waits_in.map(text),
            class: key.class.map(text),
            state: key.state,
            pinned: key.pinned,
            share,
            age_ns,
        };
        sum_by(keyed, self.whole, end).into_iter().map(site).collect()
    }
}
