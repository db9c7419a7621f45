//! Who kept other threads waiting: the rows of `-e holder`.

use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::application::{Owner, is_dispatch};
use super::figure::share;
use super::methods::{Mass, Methods, Share};
use super::pools::pool_of;
use super::sites::{Sum, sums};
use crate::bounded::{Combine, Entries};
use crate::model::blame::{HOLDER, UNKNOWN_HOLDER, WAITED_FOR, WAITER};
use crate::model::{Id, LabelSet, Nanos, ThreadState};
use crate::transform::{NameId, NodeId};

/// The most activities and waiters that a holder lists.
const MAX_DETAILS: usize = 5;
/// A longer chain of calls loses its middle.
const MAX_CALLS: usize = 6;
/// Stands for the calls that are left out.
const MORE_CALLS: &str = "…";
/// The methods by which threads and tasks are entered. Their names say nothing of the work.
const ENTRIES: [&str; 4] = ["run", "call", "main", "invokeSuspend"];

/// A method that kept other threads waiting for one class of thing, on one pool of threads.
#[derive(Clone, Debug, Serialize)]
pub struct Holder {
    /// The method, or `[unknown holder]`.
    pub method: String,
    /// The name that the threads of its pool share.
    pub pool: Option<String>,
    /// The class of what was waited for.
    pub waited_for: Option<String>,
    /// The time that others waited for it.
    #[serde(flatten)]
    pub share: Share,
    /// What it mainly did meanwhile.
    pub activities: Vec<Activity>,
    /// The methods that waited the longest.
    pub waiters: Vec<Waiter>,
}

/// What a holder did while others waited.
#[derive(Clone, Debug, Serialize)]
pub struct Activity {
    /// Its thread's state.
    pub state: ThreadState,
    /// The application's methods below the holder's, the outermost first, and then the call that leaves them.
    pub calls: Vec<String>,
    /// Its percentage of the holder's weight.
    pub percent: f64,
}

/// A method that waited for a holder.
#[derive(Clone, Debug, Serialize)]
pub struct Waiter {
    /// Its name.
    pub method: String,
    /// Its percentage of the holder's weight.
    pub percent: f64,
}

/// What the samples of a [`Holder`] have in common: its method, its pool, and what was waited for.
pub(super) type HolderKey = (String, Option<String>, Option<String>);

/// Each of a holder's samples is counted under one activity, and under its waiter if that is known.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Detail {
    Activity(ThreadState, Vec<String>),
    Waiter(String),
}

/// A holder's samples, and its heaviest details with their weights.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct HolderSum {
    pub mass: Mass,
    activities: Vec<(Reverse<u64>, Detail)>,
    waiters: Vec<(Reverse<u64>, Detail)>,
}

impl Combine for HolderSum {}

impl HolderSum {
    fn add(&mut self, detail: Detail, mass: Mass) {
        let heaviest = match detail {
            Detail::Activity(..) => {
                self.mass += mass;
                &mut self.activities
            }
            Detail::Waiter(_) => &mut self.waiters,
        };
        heaviest.push((Reverse(mass.amount.weight), detail));
        heaviest.sort();
        heaviest.truncate(MAX_DETAILS);
    }

    pub fn row(self, (method, pool, waited_for): HolderKey, whole: Mass) -> Holder {
        let (mut activities, mut waiters) = (Vec::new(), Vec::new());
        for (Reverse(weight), detail) in self.activities.into_iter().chain(self.waiters) {
            let percent = share(weight, self.mass.amount.weight);
            match detail {
                Detail::Activity(..) if method == UNKNOWN_HOLDER => {}
                Detail::Activity(state, calls) => activities.push(Activity { state, calls, percent }),
                Detail::Waiter(method) => waiters.push(Waiter { method, percent }),
            }
        }
        Holder { method, pool, waited_for, share: self.mass.share_of(whole), activities, waiters }
    }
}

/// Calls `row` with each holder, given the sums of its details in order.
pub(super) fn each_holder(
    details: Entries<(HolderKey, Detail), Sum>,
    mut row: impl FnMut(HolderKey, HolderSum) -> io::Result<()>,
) -> io::Result<()> {
    let mut current = None::<(HolderKey, HolderSum)>;
    for entry in details {
        let ((key, detail), sum) = entry?;
        if let Some((key, sum)) = current.take_if(|(current, _)| *current != key) {
            row(key, sum)?;
        }
        current.get_or_insert((key, HolderSum::default())).1.add(detail, sum.mass);
    }
    current.map_or(Ok(()), |(key, sum)| row(key, sum))
}

impl Methods<'_> {
    /// The details of the holders in samples of `holder`, in no order and not yet added up.
    pub(super) fn holders(&self) -> impl Iterator<Item = ((HolderKey, Detail), Sum)> {
        let keyed = self.samples.iter().map(|&(node, it)| ((node, it.labels, it.thread, it.state), it));
        let mut pools = FxHashMap::default();
        sums(self.profile, keyed, Nanos(0)).into_iter().flat_map(
            move |((node, labels, thread, state), sum)| {
                let labels = &self.profile.label_sets[labels];
                let (method, calls) = self.holder_at(node, labels);
                let pool = pools
                    .entry(thread)
                    .or_insert_with(|| self.profile.threads.get(thread.index()).map(pool_of));
                let pool = pool.clone().filter(|pool| !pool.is_empty() && method != UNKNOWN_HOLDER);
                let key = (method, pool, labels.get(WAITED_FOR).map(str::to_owned));
                let waiter =
                    labels.get(WAITER).map(|waiter| ((key.clone(), Detail::Waiter(waiter.to_owned())), sum));
                waiter.into_iter().chain([((key, Detail::Activity(state, calls)), sum)])
            },
        )
    }

    /// The holder's method on a stack, and the calls that it is making.
    ///
    /// The innermost frame is often a helper that every thread ends in. So unless the sample names the method, it is the
    /// caller of the one that the waiter is in too, or else the outermost of the application's that has a telling name.
    fn holder_at(&self, node: NodeId, labels: &LabelSet) -> (String, Vec<String>) {
        let (text, role) =
            (|name: NameId| self.tree.names[name].as_str(), |name: NameId| self.roles[name.index()]);
        let mut path: Vec<NameId> = self.tree.nodes.leaf_first(self.code_node(node)).collect();
        path.reverse();
        if path.is_empty() || path.iter().any(|&name| text(name) == UNKNOWN_HOLDER) {
            return (UNKNOWN_HOLDER.to_owned(), Vec::new());
        }
        let all = || 0..path.len();
        let own: Vec<usize> = all()
            .filter(|&at| role(path[at]).owner == Owner::Application && self.is_telling(path[at]))
            .collect();
        let find = |key| labels.get(key).and_then(|method| all().rfind(|&at| text(path[at]) == method));
        let is_java = |&at: &usize| role(path[at]).owner != Owner::System && !role(path[at]).is_glue;
        let outside_jdk = all().rfind(|&at| role(path[at]).is_outside_jdk());
        let head = find(HOLDER)
            .or_else(|| find(WAITER).and_then(|shared| own.iter().copied().rfind(|&at| at < shared)))
            .or(own.first().copied())
            .or_else(|| all().rfind(|&at| role(path[at]).owner == Owner::Application))
            .or(outside_jdk)
            .or_else(|| all().rfind(is_java))
            .unwrap_or(path.len() - 1);
        let entered = (outside_jdk.unwrap_or(head) + 1..path.len()).find(is_java);
        let below = own.into_iter().chain(outside_jdk).chain(entered).filter(|&at| at > head);
        let mut calls: Vec<&str> = below.map(|at| text(path[at])).collect();
        calls.dedup();
        if calls.len() > MAX_CALLS {
            calls.splice(MAX_CALLS / 2..=calls.len() - MAX_CALLS / 2, [MORE_CALLS]);
        }
        (text(path[head]).to_owned(), calls.into_iter().map(str::to_owned).collect())
    }

    fn is_telling(&self, name: NameId) -> bool {
        let method =
            self.tree.frames[name.index()].map(|frame| self.profile.function_of(frame).name.as_str());
        method.is_some_and(is_telling)
    }
}

/// Whether a method's name says what work it does.
pub(crate) fn is_telling(method: &str) -> bool {
    !is_dispatch(method) && !ENTRIES.contains(&method)
}
