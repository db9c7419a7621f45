//! Where the application waits or allocates: its innermost frame, and what that called.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::application::Owner;
use super::main_holder::{Blamed, blamed_by};
use super::methods::{Mass, Methods, Share};
use super::pools::pool_of;
use crate::bounded::Combine;
use crate::model::blame::HOLDER;
use crate::model::{
    EventKind, FrameKind, Id, LabelSet, LabelSetId, Nanos, Profile, Sample, Table, ThreadId, ThreadState,
};
use crate::transform::{NameId, NodeId};

/// How many of the application's callers tell waits apart.
const MAX_CALLERS: usize = 3;
/// They are looked for among this many of its frames, which recursion may fill with one name.
const MAX_CLIMB: usize = 32;

/// A place at which samples leave the application's code.
#[derive(Clone, Debug, Serialize)]
pub struct Site {
    /// The innermost frame that is not the JDK's. Without one, the innermost Java frame, or the leaf.
    pub method: String,
    /// Whether `method` is the user's code.
    pub application: bool,
    /// The first of `callers`.
    pub caller: Option<String>,
    /// The application's methods above `method`, the nearest first. Only a wait or native memory has more than
    /// one, or has any if `method` is the application's own.
    pub callers: Vec<String>,
    /// How many of `callers` it takes to tell the site from the report's others.
    #[serde(skip)]
    pub telling_callers: usize,
    /// The owner nearest to the user on its stacks.
    #[serde(skip)]
    pub nearest: Owner,
    /// For a wait, the name that the threads of its pool share.
    pub pool: Option<String>,
    /// The JDK method that it waits in, or that allocates native memory for it. For a native lock, the native
    /// function that asked for it.
    pub waits_in: Option<String>,
    /// The class of the allocated object, or of the lock.
    pub class: Option<String>,
    /// What the thread was doing.
    pub state: ThreadState,
    /// Whether a virtual thread held on to its carrier.
    pub pinned: bool,
    /// Whether HotSpot waited for a mutex of its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub jvm: bool,
    /// For a wait, the method that its samples most blame.
    pub holder: Option<String>,
    /// The pool in which that method mainly ran.
    pub holder_pool: Option<String>,
    /// That method's percentage of the samples that blame any.
    pub holder_percent: Option<f64>,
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
    owner: Owner,
    callers: [Option<Name>; MAX_CALLERS],
    waits_in: Option<Name>,
    class: Option<Name>,
    state: ThreadState,
    pinned: bool,
    jvm: bool,
    pool: Option<Name>,
}

impl SiteKey<String> {
    pub fn row(self, share: Share, age_ns: Option<Nanos>, holder: Option<(Blamed, f64)>) -> Site {
        let (blamed, holder_percent) = holder.unzip();
        let (holder, holder_pool) = blamed.unzip();
        let SiteKey { method, owner, callers, waits_in, class, state, pinned, jvm, pool } = self;
        let callers: Vec<String> = callers.into_iter().flatten().collect();
        Site {
            method,
            application: owner == Owner::Application,
            caller: callers.first().cloned(),
            telling_callers: callers.len().min(1),
            nearest: if callers.is_empty() { owner } else { Owner::Application },
            callers,
            pool,
            waits_in,
            class,
            state,
            pinned,
            jvm,
            holder,
            holder_pool: holder_pool.flatten(),
            holder_percent,
            share,
            age_ns,
        }
    }
}

/// Whether a native function's name says that it only gets memory for its caller.
pub(crate) fn is_allocator(name: &str) -> bool {
    let marks = [
        "alloc",
        "Alloc",
        "operator new",
        "memalign",
        "strdup",
        "mmap",
        "mremap",
        "commit_memory",
        "Arena::grow",
    ];
    marks.iter().any(|mark| name.contains(mark))
}

/// Sets [`Site::telling_callers`] where sites differ only in their further callers.
pub(super) fn tell_apart(sites: &mut [Site]) {
    fn likeness(site: &Site, callers: usize) -> impl Eq + Hash {
        let Site { method, waits_in, class, state, pinned, pool, .. } = site;
        (method, waits_in, class, state, pinned, pool, site.callers.get(..callers))
    }
    for shown in 1..MAX_CALLERS {
        let mut alike = FxHashMap::<_, usize>::default();
        sites.iter().for_each(|site| *alike.entry(likeness(site, shown)).or_default() += 1);
        let is_unclear: Vec<bool> = sites.iter().map(|site| alike[&likeness(site, shown)] > 1).collect();
        drop(alike);
        for (site, _) in sites
            .iter_mut()
            .zip(is_unclear)
            .filter(|(site, is_unclear)| *is_unclear && site.callers.len() > shown)
        {
            site.telling_callers = shown + 1;
        }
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
    profile: &Profile,
    samples: impl Iterator<Item = (K, &'a Sample)>,
    end: Nanos,
) -> FxHashMap<K, Sum> {
    let mut sums = FxHashMap::<K, Sum>::default();
    for (key, sample) in samples {
        let ages = u128::from(end.0.saturating_sub(sample.time.0)) * u128::from(sample.weight);
        sums.entry(key).or_default().combine(Sum { mass: Mass::of(profile, sample), ages });
    }
    sums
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
        sums(self.profile, keyed, end).into_iter().map(|(class, sum)| (self.tree.names[class].clone(), sum))
    }

    /// The sites, in no order. For a wait, a site has an entry for each holder that they blame.
    pub(super) fn sites(
        &self,
        end: Nanos,
        kind: EventKind,
    ) -> impl Iterator<Item = ((SiteKey<String>, Option<Blamed>), Sum)> {
        let labels = &self.profile.label_sets;
        let role = |name: NameId| self.roles[name.index()];
        let outside_jdk = self.innermost(|name| role(name).is_outside_jdk());
        let in_application = self.innermost(|name| role(name).owner == Owner::Application);
        let in_java = self.innermost(|name| role(name).owner != Owner::System);
        let mut entered = vec![None; self.tree.nodes.id_limit()];
        for (node, caller, name) in self.tree.nodes.nodes() {
            if !matches!(outside_jdk[node.index()], found if found == node || found == NodeId::EMPTY) {
                let is_call = role(name).owner != Owner::System && !role(name).is_glue;
                entered[node.index()] = entered[caller.index()].or(is_call.then_some(name));
            }
        }
        let (mut pools, mut pool_of_thread) = (Table::<NameId, String>::default(), FxHashMap::default());
        let mut pool = |thread: ThreadId| {
            *pool_of_thread.entry(thread).or_insert_with(|| {
                let name = self.profile.threads.get(thread.index()).map(pool_of);
                name.filter(|name| !name.is_empty()).map(|name| pools.intern(name))
            })
        };
        let (jvm_key, jvm_value) = LabelSet::JVM_MUTEX;
        let keyed = self.samples.iter().filter_map(|&(node, sample)| {
            let leaf = self.code_node(node);
            let locker = (kind == EventKind::NativeLock).then(|| self.native_caller(leaf).unwrap_or(leaf));
            let native =
                if kind.is_native_memory() { self.past_allocators(leaf) } else { locker.unwrap_or(leaf) };
            let candidates = [outside_jdk[node.index()], in_java[node.index()], native];
            let method = candidates.into_iter().find_map(|candidate| self.name_of(candidate))?;
            let native_call = [locker, locker.and(Some(leaf))].into_iter().flatten();
            let native_call = native_call.filter_map(|node| self.name_of(node)).find(|&name| name != method);
            let owner = if role(method).is_glue { Owner::Jdk } else { role(method).owner };
            let is_wait = sample.state.broader() != ThreadState::Running;
            let has_call = is_wait || kind.is_native_memory();
            let wanted = if has_call { MAX_CALLERS } else { usize::from(owner != Owner::Application) };
            let key = SiteKey {
                method,
                owner,
                callers: self.callers(&in_application, node, method, wanted),
                waits_in: native_call.or(entered[node.index()].filter(|_| has_call)),
                class: self.class_of(node),
                state: sample.state,
                pinned: self.labels(node).any(|name| self.is_pinned(name)),
                jvm: locker.is_some() && labels[sample.labels].get(jvm_key) == Some(jvm_value),
                pool: is_wait.then(|| pool(sample.thread)).flatten(),
            };
            let blames = kind != EventKind::Holder && labels[sample.labels].get(HOLDER).is_some();
            Some(((key, if blames { sample.labels } else { LabelSetId::EMPTY }), sample))
        });
        sums(self.profile, keyed, end).into_iter().map(move |((key, blaming), sum)| {
            let text = |name: NameId| self.tree.names[name].clone();
            let key = SiteKey {
                method: text(key.method),
                owner: key.owner,
                callers: key.callers.map(|caller| caller.map(text)),
                waits_in: key.waits_in.map(text),
                class: key.class.map(text),
                state: key.state,
                pinned: key.pinned,
                jvm: key.jvm,
                pool: key.pool.map(|pool| pools[pool].clone()),
            };
            ((key, blamed_by(&labels[blaming])), sum)
        })
    }

    /// The innermost frame that is not an allocator, if native code has one.
    fn past_allocators(&self, mut node: NodeId) -> NodeId {
        while self.name_of(node).is_some_and(|name| is_allocator(&self.tree.names[name]))
            && let Some(caller) = self.native_caller(node)
        {
            node = caller;
        }
        node
    }

    /// The caller of a node's frame, if that is native code.
    fn native_caller(&self, node: NodeId) -> Option<NodeId> {
        let (caller, _) = self.tree.nodes.pop(node)?;
        (self.tree.kinds[self.name_of(caller)?.index()] == FrameKind::Native).then_some(caller)
    }

    /// The first distinct names of the application's on a node's path, other than `method`.
    fn callers(
        &self,
        in_application: &[NodeId],
        node: NodeId,
        method: NameId,
        wanted: usize,
    ) -> [Option<NameId>; MAX_CALLERS] {
        let above = |node: NodeId| self.tree.nodes.pop(in_application[node.index()]);
        let (mut callers, mut found) = ([None; MAX_CALLERS], 0);
        for (_, name) in std::iter::successors(above(node), |&(caller, _)| above(caller)).take(MAX_CLIMB) {
            if found == wanted {
                break;
            }
            if name != method && !callers.contains(&Some(name)) {
                callers[found] = Some(name);
                found += 1;
            }
        }
        callers
    }
}
