//! Self and total per method, with the sampling error of each share.

use std::cmp::Reverse;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::application::{Application, Owner, Role, vendor};
use super::figure::share;
use crate::bounded::Combine;
use crate::model::{FrameKind, Function, Growth, Id, Profile, Sample, Table};
use crate::transform::{Amount, CallTree, NameId, NodeId};

/// The standard deviations on each side of a 95% interval.
pub(super) const Z_95: f64 = 1.96;

/// A part of the samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Share {
    /// Its percentage of the weight.
    pub percent: f64,
    /// Half the width of the 95% interval that sampling leaves, in percentage points.
    pub error: f64,
    /// Its observations.
    pub samples: u64,
    /// Its weight, in the event's unit.
    pub weight: u64,
    /// Of live objects or unfreed blocks, the bytes that are [`Growth::Growing`].
    #[serde(skip_serializing_if = "is_zero")]
    pub growing: u64,
}

fn is_zero(bytes: &u64) -> bool {
    *bytes == 0
}

/// Sorts the first row first.
pub(super) type Rank = Reverse<[u64; 2]>;

/// A sum of samples, with what its variance needs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Mass {
    pub amount: Amount,
    /// The sum of the squares of the observations' weights.
    squares: f64,
    growing: u64,
}

impl From<&Sample> for Mass {
    fn from(sample: &Sample) -> Mass {
        let squares = (sample.weight as f64).powi(2) / sample.count.max(1) as f64;
        Mass { amount: sample.into(), squares, growing: 0 }
    }
}

impl AddAssign for Mass {
    fn add_assign(&mut self, other: Mass) {
        self.amount += other.amount;
        self.squares += other.squares;
        self.growing = self.growing.saturating_add(other.growing);
    }
}

impl Mass {
    /// A sample's mass, with the part that grows.
    pub fn of(profile: &Profile, sample: &Sample) -> Mass {
        let grows = Growth::of(&profile.label_sets[sample.labels]) == Some(Growth::Growing);
        Mass { growing: if grows { sample.weight } else { 0 }, ..sample.into() }
    }

    /// What rows are ranked by: a leak comes before a larger cache.
    pub fn rank(self) -> Rank {
        Reverse([self.growing, self.amount.weight])
    }

    pub fn weight(self) -> f64 {
        self.amount.weight as f64
    }

    /// The number of equal observations that would be as precise (Kish's effective sample size).
    pub fn effective_samples(self) -> f64 {
        if self.squares > 0.0 { self.weight().powi(2) / self.squares } else { 0.0 }
    }

    pub fn fraction_of(self, whole: Mass) -> f64 {
        self.weight() / whole.weight().max(1.0)
    }

    /// The variance of that fraction, if observations are independent.
    pub fn variance_in(self, whole: Mass) -> f64 {
        let (fraction, others) = (self.fraction_of(whole), (whole.squares - self.squares).max(0.0));
        ((1.0 - fraction).powi(2) * self.squares + fraction.powi(2) * others)
            / whole.weight().max(1.0).powi(2)
    }

    pub fn share_of(self, whole: Mass) -> Share {
        Share {
            percent: share(self.amount.weight, whole.amount.weight),
            error: margin(self.variance_in(whole), whole.effective_samples()),
            samples: self.amount.samples,
            weight: self.amount.weight,
            growing: self.growing,
        }
    }
}

/// Half the width of Wilson's 95% interval, in points. Unlike the plain one, it is not zero at 0% and 100%.
pub(super) fn margin(variance: f64, samples: f64) -> f64 {
    let prior = Z_95 * Z_95 / samples.max(1.0);
    100.0 * (Z_95 * Z_95 * variance + prior * prior / 4.0).sqrt() / (1.0 + prior)
}

/// One method's part of the samples.
#[derive(Clone, Debug, Serialize)]
pub struct Method {
    /// Its name.
    pub name: String,
    /// The kind of its frames; `java` for every tier.
    pub kind: FrameKind,
    /// The stacks that end in it.
    #[serde(rename = "self")]
    pub own: Share,
    /// The stacks that hold it, each counted once.
    pub total: Share,
    /// Whether it is the user's code.
    pub application: bool,
    /// Whose code it is.
    pub owner: Owner,
    /// Whether it only hands its samples on to one method of the same vendor.
    #[serde(skip)]
    pub forwards: bool,
    /// Whether it is a proxy, an interceptor, a filter or the like, outside the application.
    #[serde(skip)]
    pub(super) passes_on: bool,
    /// The start of its package, if it is a Java method.
    #[serde(skip)]
    pub(super) vendor: Option<String>,
    #[serde(skip)]
    pub(super) service: Service,
}

/// The weight of the stacks in which a method works for the application.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Service {
    /// It is what the innermost of the application's methods called.
    pub called: u64,
    /// It is anywhere below that method.
    pub beneath: u64,
}

impl AddAssign for Service {
    fn add_assign(&mut self, other: Service) {
        self.called = self.called.saturating_add(other.called);
        self.beneath = self.beneath.saturating_add(other.beneath);
    }
}

/// A value for the stacks that end in a name, and one for those that hold it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct OwnAndTotal<T> {
    pub own: T,
    pub total: T,
}

impl Combine for OwnAndTotal<Mass> {
    fn combine(&mut self, other: Self) {
        self.own += other.own;
        self.total += other.total;
    }
}

/// What a [`Method`] is made from, in a form that adds up over the parts of a window.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct MethodSum {
    pub kind: FrameKind,
    role: Role,
    vendor: Option<String>,
    pub service: Service,
    pub masses: OwnAndTotal<Mass>,
}

impl Combine for MethodSum {
    fn combine(&mut self, other: MethodSum) {
        self.masses.combine(other.masses);
        self.service += other.service;
    }
}

impl MethodSum {
    pub fn row(self, name: String, whole: Mass) -> Method {
        let MethodSum { kind, role, vendor, service, masses } = self;
        Method {
            name,
            kind,
            own: masses.own.share_of(whole),
            total: masses.total.share_of(whole),
            application: role.owner == Owner::Application,
            owner: role.owner,
            forwards: false,
            passes_on: role.is_glue || role.is_dispatch,
            vendor,
            service,
        }
    }
}

/// Samples summed by the names of their frames.
pub(super) struct Methods<'a> {
    pub profile: &'a Profile,
    pub tree: CallTree<'a>,
    /// Each sample with its node.
    pub samples: Vec<(NodeId, &'a Sample)>,
    /// For each node, whether none of its callers has its name. Only these count towards a total.
    pub outermost: Vec<bool>,
    /// For each name, its sums.
    pub masses: Vec<OwnAndTotal<Mass>>,
    pub whole: Mass,
    /// For each name, the role of its frames; empty until [`Methods::with_roles`].
    pub roles: Vec<Role>,
}

impl<'a> Methods<'a> {
    /// Sums the samples that were added to a tree, each given with its node.
    pub fn of(tree: CallTree<'a>, samples: Vec<(NodeId, &'a Sample)>) -> Methods<'a> {
        let (profile, outermost) = (tree.profile(), tree.outermost());
        let mut methods = Methods {
            profile,
            tree,
            samples,
            outermost,
            masses: Vec::new(),
            whole: Mass::default(),
            roles: Vec::new(),
        };
        (methods.masses, methods.whole) = methods.sum(&methods.samples, |sample| Mass::of(profile, sample));
        methods
    }

    /// Finds whose code each name is.
    pub fn with_roles(self, application: &Application) -> Methods<'a> {
        let role = |frame: &Option<_>| frame.map_or(Role::SYSTEM, |it| application.role(self.profile, it));
        Methods { roles: self.tree.frames.iter().map(role).collect(), ..self }
    }

    /// A value of some of the samples, summed for each name and over all.
    pub fn sum<T: AddAssign + Copy + Default>(
        &self,
        samples: &[(NodeId, &'a Sample)],
        value: impl Fn(&'a Sample) -> T,
    ) -> (Vec<OwnAndTotal<T>>, T) {
        let mut nodes = vec![T::default(); self.tree.nodes.id_limit()];
        let mut names = vec![OwnAndTotal::<T>::default(); self.tree.names.len()];
        for &(node, sample) in samples {
            nodes[node.index()] += value(sample);
            if let Some((_, name)) = self.tree.nodes.pop(self.code_node(node)) {
                names[name.index()].own += value(sample);
            }
        }
        for (node, caller, name) in self.tree.nodes.nodes().rev() {
            let through = nodes[node.index()];
            nodes[caller.index()] += through;
            if self.outermost[node.index()] {
                names[name.index()].total += through;
            }
        }
        (names, nodes[0])
    }

    /// Whether a name describes a sample, as a class or `[pinned]` does, and is no code that ran.
    pub fn is_label(&self, name: NameId) -> bool {
        self.tree.kinds[name.index()] == FrameKind::Class || self.is_pinned(name)
    }

    pub fn is_pinned(&self, name: NameId) -> bool {
        self.tree.kinds[name.index()] == FrameKind::Pseudo && self.tree.names[name] == Function::PINNED
    }

    /// The node without the labels at its leaf, unless it has nothing else.
    pub fn code_node(&self, mut node: NodeId) -> NodeId {
        while let Some((caller, name)) = self.tree.nodes.pop(node)
            && caller != NodeId::EMPTY
            && self.is_label(name)
        {
            node = caller;
        }
        node
    }

    /// For each node, the innermost node on its path whose name passes; the root if there is none.
    pub fn innermost(&self, passes: impl Fn(NameId) -> bool) -> Vec<NodeId> {
        let passing: Vec<bool> = self.tree.names.iter().map(|(name, _)| passes(name)).collect();
        let mut found = vec![NodeId::EMPTY; self.tree.nodes.id_limit()];
        for (node, caller, name) in self.tree.nodes.nodes() {
            found[node.index()] = if passing[name.index()] { node } else { found[caller.index()] };
        }
        found
    }

    pub fn name_of(&self, node: NodeId) -> Option<NameId> {
        self.tree.nodes.pop(node).map(|(_, name)| name)
    }

    pub fn vendor(&self, name: NameId) -> Option<&'a str> {
        let frame = self.tree.frames[name.index()].filter(|_| self.tree.kinds[name.index()].is_java())?;
        Some(vendor(&self.profile.function_of(frame).class))
    }

    pub fn sum_of(&self, name: NameId) -> MethodSum {
        let kind = self.tree.kinds[name.index()];
        MethodSum {
            kind: if kind.is_java() { FrameKind::Java } else { kind },
            role: self.roles[name.index()],
            vendor: self.vendor(name).map(str::to_owned),
            service: Service::default(),
            masses: self.masses[name.index()],
        }
    }

    /// The weight that each method hands on to each other one of the same vendor.
    pub fn calls_within_vendors(&self) -> FxHashMap<(NameId, NameId), u64> {
        let (totals, mut calls) = (self.tree.totals(), FxHashMap::<_, u64>::default());
        let mut known = Table::<NameId, _>::default();
        let vendors: Vec<_> =
            self.tree.names.iter().map(|(name, _)| known.intern(self.vendor(name))).collect();
        for (node, caller, name) in
            self.tree.nodes.nodes().filter(|(_, caller, _)| self.outermost[caller.index()])
        {
            let is_colleague =
                |&caller: &NameId| caller != name && vendors[caller.index()] == vendors[name.index()];
            if let Some(caller) = self.name_of(caller).filter(is_colleague) {
                calls.entry((caller, name)).or_default().combine(totals[node.index()].weight);
            }
        }
        calls
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Rankings;
    use crate::fixture::profile_of;
    use crate::model::EventId;
    use crate::options::View;
    use crate::transform::Selected;

    fn rows(profile: &Profile) -> Vec<Method> {
        let rankings = Rankings::of(&Selected::whole(profile), EventId(0), &View::default()).unwrap();
        rankings.names().map(|row| row.unwrap().0).collect()
    }

    #[test]
    fn recursion_counts_once_and_a_class_is_no_code() {
        let profile = profile_of(&[("A.a;A.b;A.a;A.b", 5), ("A.a;A.c;new byte[]", 3), ("A.b;[pinned]", 2)]);
        let rows = rows(&profile);
        let figures: Vec<_> =
            rows.iter().map(|row| (&*row.name, row.own.samples, row.total.samples)).collect();
        assert_eq!(
            figures,
            [("A.b", 7, 7), ("A.c", 3, 3), ("A.a", 0, 8), ("byte[]", 0, 3), ("[pinned]", 0, 2)]
        );
    }

    #[test]
    fn inlined_code_has_a_row_for_each_method_that_holds_it() {
        let rows = rows(&profile_of(&[("A.a;[inlined code]", 5), ("A.a;A.b;[inlined code]", 3), ("A.a", 1)]));
        let figures: Vec<_> = rows.iter().map(|row| (&*row.name, row.own.samples)).collect();
        assert_eq!(
            figures,
            [("[inlined code] in A.a", 5), ("[inlined code] in A.b", 3), ("A.a", 1), ("A.b", 0)]
        );
    }

    #[test]
    fn the_error_is_wilson_s_and_grows_with_uneven_weights() {
        let mut profile = profile_of(&[("A.a", 300), ("A.b", 700)]);
        assert!((rows(&profile)[1].own.error - 2.836).abs() < 0.001);
        profile.samples[0].count = 3;
        assert!(rows(&profile)[1].own.error > 20.0);
    }

    #[test]
    fn a_very_deep_stack_needs_no_recursion() {
        let rows = rows(&profile_of(&[(&"A.a;A.b;".repeat(50_000), 1)]));
        assert_eq!((rows.len(), rows[1].total.percent), (2, 100.0));
    }
}
