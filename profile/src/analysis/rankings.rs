//! One event's methods, sites, classes and threads, summed over a window's parts and ranked.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::application::Application;
use super::batches::{each_batch_of, shown};
use super::by_label::Roots;
use super::growth_summary::{GrowthSummary, GrowthSums};
use super::hidden_state;
use super::holders::{Detail, Holder, HolderKey, HolderSum, each_holder};
use super::main_holder::{Blamed, MainHolder};
use super::methods::{Mass, Method, MethodSum, Methods, Rank, Share};
use super::sites::{Group, Site, SiteKey, Sum, sums};
use super::split::Consumer;
use super::threads::{ThreadKey, each_thread};
use crate::bounded::{Combine, Run, Sorted, Sorter};
use crate::model::{EventId, EventKind, FrameKind, Function, Id, Nanos, Sample, Thread, ThreadState};
use crate::options::View;
use crate::transform::{Amount, Selected};

/// A callee that has this much of its caller's samples, and the caller as much of its own, has the same.
pub(super) const SAME_SAMPLES: f64 = 0.9;

/// The callee that has the same samples as a method, if one has, and the weight of the calls.
pub(super) type MainCallee = Option<(String, u64)>;
type Ranked<K> = Sorted<(Rank, K), Sum>;

/// By self and then by total.
type RankedMethods = Sorted<([Rank; 2], String), RankedMethod>;

#[derive(Clone, Serialize, Deserialize)]
struct RankedMethod(MethodSum, MainCallee);

impl Combine for RankedMethod {}

type RankedSites = Sorted<(Rank, SiteKey<String>), RankedSite>;

#[derive(Clone, Serialize, Deserialize)]
struct RankedSite(Sum, Option<(Blamed, f64)>);

impl Combine for RankedSite {}

/// Tables of any length, which are read a row at a time.
pub(crate) struct Rankings {
    whole: Mass,
    has_ages: bool,
    /// The samples of the hidden state, as a share of all.
    pub(super) hidden: Share,
    pub(super) pinned: Option<Share>,
    pub(super) growth: Option<GrowthSummary>,
    pub(super) states: Vec<Group>,
    pub(super) split: Vec<Group>,
    methods: RankedMethods,
    sites: RankedSites,
    holders: Sorted<(Reverse<u64>, HolderKey), HolderSum>,
    /// The waits whose holder is known.
    pub(super) blamed: Share,
    classes: Ranked<String>,
    /// The number tells apart threads that have the same label.
    threads: Ranked<(String, u64)>,
}

/// The sums so far, by name.
struct Sums {
    whole: Mass,
    hidden: Mass,
    pinned: Option<Mass>,
    growth: GrowthSums,
    states: BTreeMap<ThreadState, Mass>,
    split: [Mass; Consumer::ALL.len()],
    methods: Sorter<String, MethodSum>,
    calls: Sorter<(String, String), u64>,
    sites: Sorter<(SiteKey<String>, Option<Blamed>), Sum>,
    holders: Sorter<(HolderKey, Detail), Sum>,
    blamed: Mass,
    classes: Sorter<String, Sum>,
    threads: Sorter<ThreadKey, Sum>,
}

impl Rankings {
    pub fn of(window: &Selected, id: EventId, view: &View) -> io::Result<Rankings> {
        Rankings::of_sums(window, id, Sums::of(window, id, view)?)
    }

    /// The rankings of the samples under each of these root frames.
    pub(super) fn of_roots(
        window: &Selected,
        id: EventId,
        view: &View,
        roots: &[&str],
    ) -> io::Result<Vec<Rankings>> {
        let (event, application) = (window.event(id), Application::of(&window.origin));
        let mut each: Vec<Sums> = roots.iter().map(|_| Sums::new(window)).collect();
        window.each_part(|part| {
            let (names, all) = (Roots::of(part.profile), shown(part, id, &event, view));
            each.iter_mut().zip(roots).try_for_each(|(sums, &root)| {
                let samples = all.iter().copied().filter(|sample| names.name_of(sample) == root).collect();
                each_batch_of(window, part, samples, view.names, |methods| {
                    sums.add(&methods.with_roles(&application), event.kind, window.origin.duration)
                })
            })
        })?;
        each.into_iter().map(|sums| Rankings::of_sums(window, id, sums)).collect()
    }

    fn of_sums(window: &Selected, id: EventId, sums: Sums) -> io::Result<Rankings> {
        let event = window.event(id);
        let Sums { whole, hidden, .. } = sums;
        let mut all = whole;
        all += hidden;
        let state = |(state, mass): (ThreadState, Mass)| Group {
            name: state.name().to_owned(),
            share: mass.share_of(whole),
            age_ns: None,
        };
        let mut states: Vec<Group> = sums.states.into_iter().map(state).collect();
        states.sort_by_key(|state| Reverse(state.share.weight));
        let mut running = Mass::default();
        sums.split.iter().for_each(|&part| running += part);
        let part = |(consumer, mass): (Consumer, Mass)| Group {
            name: consumer.name().to_owned(),
            share: mass.share_of(running),
            age_ns: None,
        };
        let has_split = running.amount.samples > 0;
        let split = Consumer::ALL.into_iter().zip(sums.split).filter(|_| has_split).map(part).collect();
        let (mut threads, mut number) = (window.sorter(), 0);
        each_thread(sums.threads.finish()?.entries(), |label, sum| {
            number += 1;
            threads.add((sum.mass.rank(), (label, number)), sum)
        })?;
        let mut holders = window.sorter();
        each_holder(sums.holders.finish()?.entries(), |key, sum| {
            holders.add((Reverse(sum.mass.amount.weight), key), sum)
        })?;
        Ok(Rankings {
            whole,
            has_ages: event.kind.spec().is_snapshot,
            hidden: hidden.share_of(all),
            pinned: sums.pinned.map(|pinned| pinned.share_of(whole)),
            growth: sums.growth.finish(whole),
            states,
            split,
            threads: threads.finish()?,
            sites: ranked_sites(window, sums.sites)?,
            holders: holders.finish()?,
            blamed: sums.blamed.share_of(whole),
            classes: ranked(window, sums.classes)?,
            methods: ranked_methods(window, sums.methods, sums.calls)?,
        })
    }

    pub(super) fn shown(&self) -> Amount {
        self.whole.amount
    }

    /// Every name of a frame, by self and then by total.
    pub(super) fn names(&self) -> impl Iterator<Item = io::Result<(Method, MainCallee)>> {
        let row = |((_, name), RankedMethod(sum, callee))| (sum.row(name, self.whole), callee);
        self.methods.entries().map(move |entry| entry.map(row))
    }

    /// Every method, by self and then by total.
    pub fn methods(&self) -> impl Iterator<Item = io::Result<Method>> {
        self.names().filter(is_listed).map(|row| row.map(|(method, _)| method))
    }

    pub(super) fn sites(&self) -> impl Iterator<Item = io::Result<Site>> {
        self.sites.entries().map(|entry| {
            let ((_, key), RankedSite(sum, holder)) = entry?;
            Ok(key.row(sum.mass.share_of(self.whole), self.has_ages.then(|| sum.mean_age()), holder))
        })
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = io::Result<Holder>> {
        self.holders.entries().map(|entry| entry.map(|((_, key), sum)| sum.row(key, self.whole)))
    }

    pub fn classes(&self) -> impl Iterator<Item = io::Result<Group>> {
        self.classes.entries().map(|entry| {
            let ((_, name), sum) = entry?;
            Ok(Group {
                name,
                share: sum.mass.share_of(self.whole),
                age_ns: self.has_ages.then(|| sum.mean_age()),
            })
        })
    }

    pub fn threads(&self) -> impl Iterator<Item = io::Result<Group>> {
        self.threads.entries().map(|entry| {
            let ((_, (name, _)), sum) = entry?;
            Ok(Group { name, share: sum.mass.share_of(self.whole), age_ns: None })
        })
    }
}

/// A class has a table of its own, and is among the methods only if a stack has nothing else.
pub(super) fn is_listed(row: &io::Result<(Method, MainCallee)>) -> bool {
    !matches!(row, Ok((method, _)) if method.kind == FrameKind::Class && method.own.samples == 0)
}

impl Sums {
    fn new(window: &Selected) -> Sums {
        Sums {
            whole: Mass::default(),
            hidden: Mass::default(),
            pinned: None,
            growth: GrowthSums::default(),
            states: BTreeMap::new(),
            split: Default::default(),
            methods: window.sorter(),
            calls: window.sorter(),
            sites: window.sorter(),
            holders: window.sorter(),
            blamed: Mass::default(),
            classes: window.sorter(),
            threads: window.sorter(),
        }
    }

    fn of(window: &Selected, id: EventId, view: &View) -> io::Result<Sums> {
        let (event, mut sums) = (window.event(id), Sums::new(window));
        let application = Application::of(&window.origin);
        window.each_part(|part| {
            let is_hidden = |sample: &&Sample| Some(sample.state) == hidden_state(&event, view);
            part.samples_of(id).filter(is_hidden).for_each(|sample| sums.hidden += sample.into());
            each_batch_of(window, part, shown(part, id, &event, view), view.names, |methods| {
                let methods = methods.with_roles(&application);
                if event.kind.spec().has_split() {
                    sums.split.iter_mut().zip(methods.split()).for_each(|(sum, part)| *sum += part);
                }
                sums.add(&methods, event.kind, window.origin.duration)
            })
        })?;
        Ok(sums)
    }

    fn add(&mut self, methods: &Methods, kind: EventKind, end: Nanos) -> io::Result<()> {
        let names = &methods.tree.names;
        self.whole += methods.whole;
        for ((name, text), service) in names.iter().zip(methods.services()) {
            let mut sum = methods.sum_of(name);
            sum.service = service;
            if sum.kind == FrameKind::Pseudo && text == Function::PINNED {
                *self.pinned.get_or_insert_default() += sum.masses.total;
            }
            self.methods.add(text.clone(), sum)?;
        }
        for ((caller, callee), weight) in methods.calls_within_vendors() {
            self.calls.add((names[caller].clone(), names[callee].clone()), weight)?;
        }
        if kind.spec().has_sites() {
            for (key, sum) in methods.sites(end, kind) {
                self.blamed += if key.1.is_some() { sum.mass } else { Mass::default() };
                self.sites.add(key, sum)?;
            }
        }
        if kind == EventKind::Holder {
            methods.holders().try_for_each(|(key, sum)| self.holders.add(key, sum))?;
        }
        methods.classes(end).try_for_each(|(class, sum)| self.classes.add(class, sum))?;
        let samples = || methods.samples.iter().map(|&(_, sample)| sample);
        if kind.spec().is_snapshot {
            samples().for_each(|sample| self.growth.add(methods.profile, sample));
        }
        samples().for_each(|sample| *self.states.entry(sample.state).or_default() += sample.into());
        sums(methods.profile, samples().map(|sample| (sample.thread, sample)), end).into_iter().try_for_each(
            |(id, sum)| {
                let Thread { os_id, java_id, name, .. } =
                    methods.profile.threads.get(id.index()).cloned().unwrap_or_default();
                self.threads.add((os_id, java_id, name), sum)
            },
        )
    }
}

fn ranked<K>(window: &Selected, sums: Sorter<K, Sum>) -> io::Result<Ranked<K>>
where
    K: Ord + Clone + Serialize + DeserializeOwned,
{
    let mut ranked = window.sorter();
    for entry in sums.finish()?.entries() {
        let (key, sum) = entry?;
        ranked.add((sum.mass.rank(), key), sum)?;
    }
    ranked.finish()
}

fn ranked_sites(
    window: &Selected,
    sites: Sorter<(SiteKey<String>, Option<Blamed>), Sum>,
) -> io::Result<RankedSites> {
    let (sites, mut ranked) = (sites.finish()?, window.sorter());
    let mut entries = sites.entries().peekable();
    let (mut total, mut holder) = (Sum::default(), MainHolder::default());
    while let Some(entry) = entries.next() {
        let ((key, blamed), sum) = entry?;
        total.combine(sum);
        blamed.into_iter().for_each(|blamed| holder.add(blamed, sum.mass.amount.weight));
        if !matches!(entries.peek(), Some(Ok(((next, _), _))) if *next == key) {
            let site = RankedSite(std::mem::take(&mut total), std::mem::take(&mut holder).finish());
            ranked.add((site.0.mass.rank(), key), site)?;
        }
    }
    ranked.finish()
}

fn ranked_methods(
    window: &Selected,
    methods: Sorter<String, MethodSum>,
    calls: Sorter<(String, String), u64>,
) -> io::Result<RankedMethods> {
    let (methods, calls, mut ranked) = (methods.finish()?, calls.finish()?, window.sorter());
    let mut calls = calls.entries().peekable();
    for entry in methods.entries() {
        let ((name, sum), mut main_callee) = (entry?, None);
        let ranks = [sum.masses.own, sum.masses.total].map(Mass::rank);
        while let Some(call) = calls.next_if(|call| !matches!(call, Ok(((caller, _), _)) if *caller != name))
        {
            let ((_, callee), weight) = call?;
            if weight as f64 >= SAME_SAMPLES * sum.masses.total.weight() {
                main_callee = Some((callee, weight));
            }
        }
        ranked.add((ranks, name), RankedMethod(sum, main_callee))?;
    }
    ranked.finish()
}
