//! What has been rewritten in a recording, what could not be, and what it has cost.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use jprof_bytecode::AccessFlags;
use jprof_profile::analysis::figure;
use jprof_profile::options::parameter_types;
use rustc_hash::{FxHashMap, FxHashSet};

use super::near_names::{self, NearNames, dotted};
use super::probes::{MAX_METHODS, digest};
use super::rule::{Member, Rule, Scope};

/// How many names the summary gives for each reason.
const NAMES_KEPT: usize = 8;

/// The record of one recording's instrumentation.
#[derive(Default)]
pub struct Ledger {
    /// The number of methods with probes, by the digest of their class's name. Each of these classes must be restored.
    pub rewritten: FxHashMap<u64, usize>,
    /// Their sum.
    pub methods: usize,
    /// When a class was last rewritten as it was loaded.
    pub last_load: Option<Instant>,
    /// One for each rule.
    pub findings: Vec<Finding>,
    /// The methods and classes that were left alone, by reason.
    pub untraced: BTreeMap<String, Names>,
    /// The names of the tables that have a hook in some method.
    pub hooked_tables: BTreeSet<&'static str>,
    /// The classes whose supertypes a thread is loading, by its environment. A circular hierarchy would have no end.
    pub resolving: Vec<(u64, u64)>,
    /// When the hook last returned to the worker. The pause of a retransformation comes after that.
    pub last_hook: Option<Instant>,
    /// Of putting probes in loaded classes.
    pub rewriting: Cost,
    /// Of taking them out.
    pub restoring: Cost,
    /// The classes that the JVM has refused to restore.
    pub unrestored: Names,
}

/// What retransformation has cost.
#[derive(Default)]
pub struct Cost {
    /// The time from the search for classes to the last pause.
    pub time: Duration,
    /// The number of pauses.
    pub pauses: u64,
    /// A bound for the longest.
    pub longest_pause: Duration,
    /// Whether the JVM may have discarded all its compiled code, as some do at their first retransformation.
    pub may_have_discarded_all: bool,
}

/// Some names, of which the first few are kept.
#[derive(Default)]
pub struct Names {
    /// Those.
    first: Vec<String>,
    /// The digests of all, up to a limit.
    all: FxHashSet<u64>,
}

/// A method that stands for its implementations.
#[derive(Clone, PartialEq)]
pub struct AbstractMethod {
    /// Its class.
    pub class: Vec<u8>,
    /// Its name.
    pub name: Vec<u8>,
    /// Its descriptor.
    pub descriptor: Vec<u8>,
}

/// What a rule has met.
#[derive(Default)]
pub struct Finding {
    /// The ids of its probes.
    pub ids: FxHashSet<u32>,
    /// The methods that it has taken and that stand for their implementations.
    pub abstract_methods: Vec<AbstractMethod>,
    /// The first method that it has taken and that cannot be traced, with the reason.
    pub obstacle: Option<String>,
    /// A class that it names and that has no such method.
    pub bare_class: Option<String>,
    /// That class's nearest methods.
    pub near_methods: NearNames,
    /// The nearest classes.
    pub near_classes: NearNames,
}

impl Ledger {
    /// An empty one for so many rules.
    pub fn new(rules: usize) -> Ledger {
        Ledger { findings: (0..rules).map(|_| Finding::default()).collect(), ..Ledger::default() }
    }

    /// A class has been given probes in so many methods.
    pub fn count(&mut self, class: &[u8], methods: usize) {
        self.methods = self.methods + methods - self.rewritten.insert(digest(class), methods).unwrap_or(0);
    }

    /// A method or a class is left alone, although these rules, or a hook, are for it.
    pub fn leave(&mut self, name: String, reason: &str, rules: &[usize]) {
        for &rule in rules {
            self.findings[rule].obstacle.get_or_insert_with(|| format!("{name}, because {reason}"));
        }
        self.untraced.entry(reason.to_owned()).or_default().add(name);
    }
}

impl Names {
    /// Adds one, unless it is there.
    pub fn add(&mut self, name: String) {
        if self.all.len() < MAX_METHODS && self.all.insert(digest(&name)) && self.first.len() < NAMES_KEPT {
            self.first.push(name);
        }
    }

    /// The first few and the number of the others, unless there is none.
    pub fn listed(&self) -> Option<String> {
        let first = Some(self.first.join(", ")).filter(|first| !first.is_empty())?;
        Some(match self.all.len() - self.first.len() {
            0 => first,
            more => format!("{first} and {} more", figure::count(more as u64)),
        })
    }
}

impl Finding {
    /// Takes note of a class that the rule names without a wildcard.
    pub fn meet_class(
        &mut self,
        rule: &Rule,
        scope: Scope,
        class: &[u8],
        access: AccessFlags,
        methods: &[Member],
    ) {
        let Some(pattern) = rule.name_in_one_class() else { return };
        if scope == Scope::All {
            return rule.meet_class(false);
        }
        let mut taken = methods.iter().filter(|method| rule.takes(scope, **method)).peekable();
        if taken.peek().is_none() {
            self.bare_class = Some(dotted(class));
            return self.near_methods.offer(near_names::of_methods(pattern, class, methods));
        }
        for method in taken.filter(|method| method.is_for_subtypes(access)) {
            let (name, descriptor) = (method.name.to_vec(), method.descriptor.to_vec());
            let method = AbstractMethod { class: class.to_vec(), name, descriptor };
            if !self.abstract_methods.contains(&method) {
                self.abstract_methods.push(method);
            }
        }
        rule.meet_class(!self.abstract_methods.is_empty());
    }
}

impl AbstractMethod {
    /// Whether a method implements it, in a subtype that has these methods. A generic one is implemented through a bridge.
    pub fn is_implemented_by(&self, method: Member, all: &[Member]) -> bool {
        let is_same = |other: &Member| other.name == self.name && other.descriptor == self.descriptor;
        let is_bridged = || {
            let [ours, theirs] = [&self.descriptor, method.descriptor].map(parameter_types);
            let may_narrow = |(ours, theirs): (&String, &String)| {
                ours == theirs || [ours, theirs].iter().all(|name| !is_primitive(name))
            };
            ours.len() == theirs.len()
                && ours.iter().zip(&theirs).all(may_narrow)
                && all.iter().any(|other| other.is_bridge() && is_same(other))
        };
        method.name == self.name
            && method.is_virtual()
            && !method.is_bridge()
            && (is_same(&method) || is_bridged())
    }
}

fn is_primitive(name: &str) -> bool {
    ["boolean", "byte", "char", "short", "int", "long", "float", "double"].contains(&name)
}
