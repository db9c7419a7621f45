//! Names the places where threads wait and the methods that hold them up, and remembers the holders of each place.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use jprof_profile::analysis::application::Owner;
use jprof_profile::analysis::waiting::blame::{self, name_of};
use jprof_profile::model::{Function, StackId};
use jprof_sampler::random::Random;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::chain::Culprit;
use crate::collector::Collector;
use crate::engine::state;
use crate::jvm::synchronizers::Awaited;

/// The holders that are remembered of a site, and for how many nanoseconds.
const REMEMBERED: usize = 16;
const REMEMBER_FOR: u64 = 30_000_000_000;
/// The application's methods that tell sites apart.
const SITE_DEPTH: usize = 4;
/// The entries of each table.
const MAX_SITES: usize = 256;
const MAX_AWAITED: usize = 64;
const MAX_STACKS: usize = 1 << 12;

/// A place where threads wait: the innermost methods of the application, that of a library, and the JDK's class that it calls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    hash: u64,
    /// A hash of the JDK's class alone, which the waiters for one thing mostly share.
    pub kind: u64,
    /// Whether it waits for a lock, a permit, a queue or a result, and not for a latch or a condition.
    pub is_for_resource: bool,
}

/// A holder that a site has had.
#[derive(Clone)]
pub struct Precedent {
    pub culprit: Culprit,
    /// See [`holder_method`].
    pub method: String,
    pub time: u64,
    pub weight: u64,
}

/// The recent holders of each site, or of each thing that is waited for.
pub struct Precedents<K> {
    all: FxHashMap<K, VecDeque<Rc<Precedent>>>,
    most: usize,
    random: Random,
}

impl<K: Copy + Eq + Hash> Precedents<K> {
    fn new(most: usize) -> Precedents<K> {
        Precedents { all: FxHashMap::default(), most, random: Random::seeded(most as u64) }
    }

    fn add(&mut self, key: K, precedent: Rc<Precedent>) {
        if self.all.len() >= self.most && !self.all.contains_key(&key) {
            let oldest = self.all.iter().min_by_key(|(_, all)| all.back().map(|last| last.time));
            oldest.map(|(&key, _)| key).map(|key| self.all.remove(&key));
        }
        let all = self.all.entry(key).or_default();
        all.drain(..(all.len() + 1).saturating_sub(REMEMBERED));
        all.push_back(precedent);
    }

    /// One that `fits`, drawn by weight.
    pub fn draw(&mut self, key: K, time: u64, fits: impl Fn(&Precedent) -> bool) -> Option<Rc<Precedent>> {
        let all = self.all.get(&key)?.iter();
        let mut fitting =
            all.filter(|precedent| precedent.time.abs_diff(time) < REMEMBER_FOR && fits(precedent));
        let mut left = self.random.below(fitting.clone().map(|precedent| precedent.weight).sum());
        fitting
            .find(|precedent| left.checked_sub(precedent.weight).map(|rest| left = rest).is_none())
            .cloned()
    }

    fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        for precedent in self.all.values_mut().flatten() {
            let seen = &mut Rc::make_mut(precedent).culprit.seen;
            seen.stack = carry(seen.stack);
        }
    }
}

/// The sites.
pub struct Sites {
    of_stacks: FxHashMap<StackId, Site>,
    pub by_site: Precedents<Site>,
    /// A collection may give an address to another object, so the kind of the site is part of the key.
    by_awaited: Precedents<(Awaited, u64)>,
}

impl Sites {
    /// None yet.
    pub fn new() -> Sites {
        let (by_site, by_awaited) = (Precedents::new(MAX_SITES), Precedents::new(MAX_AWAITED));
        Sites { of_stacks: FxHashMap::default(), by_site, by_awaited }
    }

    /// The site of a waiter's stack.
    pub fn of(&mut self, stack: StackId, collector: &Collector) -> Site {
        if self.of_stacks.len() >= MAX_STACKS {
            self.of_stacks.clear();
        }
        *self.of_stacks.entry(stack).or_insert_with(|| {
            let frames = collector.tables.java_frames(stack);
            let owner = |method: &Function| collector.program.application.role_of(method).owner;
            let (callees, callers) =
                frames.split_at(frames.iter().take_while(|it| owner(it) <= Owner::Jdk).count());
            let own = callers.iter().filter(|method| owner(method) == Owner::Application).take(SITE_DEPTH);
            let names: Vec<_> =
                callers.first().into_iter().chain(own).map(|it| (&it.class, &it.name)).collect();
            let kind = FxBuildHasher.hash_one(callees.last().map(|method| &method.class));
            let is_for_resource = callees.iter().any(|method| state::is_for_resource(method));
            Site { hash: FxBuildHasher.hash_one(names), kind, is_for_resource }
        })
    }

    /// Remembers a holder.
    pub fn add(&mut self, site: Site, awaited: Awaited, precedent: Precedent) {
        let precedent = Rc::new(precedent);
        self.by_awaited.add((awaited, site.kind), precedent.clone());
        self.by_site.add(site, precedent);
    }

    /// A recent holder that `fits`: of the same object if it has had one, and else of the same site.
    pub fn draw(
        &mut self,
        (site, awaited): (Site, Awaited),
        time: u64,
        fits: impl Fn(&Precedent) -> bool,
    ) -> Option<Rc<Precedent>> {
        self.by_awaited
            .draw((awaited, site.kind), time, &fits)
            .or_else(|| self.by_site.draw(site, time, fits))
    }

    /// The collector has new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.of_stacks.clear();
        self.by_site.carry_over(carry);
        self.by_awaited.carry_over(carry);
    }
}

/// See [`blame::waiter_method`].
pub fn waiter_method(stack: StackId, collector: &Collector) -> String {
    blame::waiter_method(&collector.tables.java_frames(stack), &collector.program.application)
}

/// See [`blame::called_class`].
pub fn called_class(stack: StackId, collector: &Collector) -> Option<String> {
    blame::called_class(&collector.tables.java_frames(stack), &collector.program.application)
}

/// See [`blame::holder_method`].
pub fn holder_method(holder: StackId, waiter: StackId, collector: &Collector) -> String {
    let [holder, waiter] = [holder, waiter].map(|stack| collector.tables.java_frames(stack));
    blame::holder_method(&holder, &waiter, &collector.program.application)
}

/// Whether a stack is in the method of this name.
pub fn is_in(stack: StackId, method: &str, collector: &Collector) -> bool {
    let is_named = |it: &Function| method.ends_with(&it.name) && name_of(it) == method;
    collector.tables.each_java_frame(stack).any(|(function, _)| is_named(function))
}
