//! Describes each difference between the slow and the typical spans of one name.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::charges::{Charge, Charges, Recording};
use super::classes::{Classes, Evidence, SLOW, TYPICAL};
use super::parting::{NodeId, Tree};
use crate::analysis::application::Owner;
use crate::analysis::methods::Z_95;
use crate::analysis::spans::observations::Code;
use crate::model::{Nanos, SpanKind, StackId, ThreadState};

/// A pause is put down to a frame only if so many spans were paused there.
const MIN_PAUSED: usize = 3;
/// Any JVM is held up now and then, so a stall of one span alone must be this long.
const LONG_STALL: Nanos = Nanos(100_000_000);
/// Time in queues counts from this part of the difference. It has no sampling error to weed out the least.
const MIN_QUEUED: f64 = 0.1;
/// The most calls that a row gives beneath its method.
const MAX_CALLS: usize = 3;

/// What slow spans do at a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlowState {
    /// Their threads are in this state.
    Thread(ThreadState),
    /// Their tasks wait in an executor's queue.
    Queued,
    /// They make more queries.
    Queries,
}

impl SlowState {
    /// Whether the JVM or the kernel holds the threads up, and not their own code.
    pub fn is_stall(self) -> bool {
        matches!(self, SlowState::Thread(ThreadState::Gc | ThreadState::Safepoint | ThreadState::Runnable))
    }

    /// Its name in JSON and in the table.
    pub fn name(self) -> &'static str {
        match self {
            SlowState::Thread(state) => state.name(),
            SlowState::Queued => "queued",
            SlowState::Queries => "queries",
        }
    }
}

impl Serialize for SlowState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A frame at which the slow spans of one name part from typical ones.
#[derive(Clone, Debug, Serialize)]
pub struct SlowRow {
    /// The spans' name.
    pub span: String,
    /// The frame.
    pub method: String,
    /// The Java methods of the heaviest slow stack there, from the root.
    pub stack: Vec<String>,
    /// What most of the difference is spent on.
    pub state: SlowState,
    /// The mean time there of a slow span, whether it was sampled there or not.
    pub slow_ns: Nanos,
    /// The same of a typical span.
    pub typical_ns: Nanos,
    /// Half the width of the difference's 95% interval; 0 for a time that was measured.
    pub error_ns: Nanos,
    /// The slow spans' samples there.
    pub samples: u64,
    /// How many slow spans were seen there.
    pub seen_in: u64,
    /// The mean time there of each of those.
    pub each_ns: Nanos,
    /// What the method calls on that stack, as far as the first call out of the application.
    pub calls: Vec<String>,
    /// For a wait, the method that it most blames.
    pub holder: Option<String>,
    /// The pool in which that method ran.
    pub holder_pool: Option<String>,
}

impl SlowRow {
    /// Whether it is code that typical spans do not run.
    pub(super) fn is_rare_path(&self) -> bool {
        self.typical_ns == Nanos(0) && !self.state.is_stall()
    }

    /// How much longer a slow span spends there.
    pub fn difference(&self) -> Nanos {
        Nanos(self.slow_ns.0.saturating_sub(self.typical_ns.0))
    }
}

/// The comparison of one name's spans.
pub(super) struct Rows<'a> {
    pub recording: &'a Recording<'a>,
    pub kind: SpanKind,
    pub name: &'a str,
    pub classes: &'a Classes,
}

impl Rows<'_> {
    /// Each difference that samples show, with the samples of any class that are at its frame.
    pub fn of_samples<'c>(&self, charges: &'c [Charge]) -> Vec<(SlowRow, Vec<&'c Charge>)> {
        let tree = Tree::of(self.recording, (self.kind, self.name), charges);
        let partings = tree.partings(self.classes);
        let end = |charge: &Charge| tree.end_of(self.recording.sample(charge).stack, charge.is_in_task);
        // A method that is reached by several paths has one row.
        let (mut by_method, mut by_stall) =
            (BTreeMap::<_, (NodeId, Vec<_>)>::new(), BTreeMap::<_, Vec<_>>::new());
        for charge in charges {
            let (parting, state) = (partings[end(charge).0 as usize], self.recording.sample(charge).state);
            // Typical spans do not wait for a processor on a path that they do not take.
            let is_of_path =
                state == ThreadState::Runnable && parting.is_some_and(|node| tree.is_lacked(node));
            if charge.is_stall && !is_of_path {
                by_stall.entry(state).or_default().push(charge);
            } else if let Some(node) = parting {
                let method = tree.code(node).map(|code| &code.name);
                by_method.entry(method).or_insert((node, Vec::new())).1.push(charge);
            }
        }
        let stalls = by_stall.into_values().filter_map(|charges| {
            let mut evidence = <[Evidence; 2]>::default();
            charges
                .iter()
                .for_each(|it| it.class.into_iter().for_each(|class| evidence[class] += it.evidence));
            let slow = || charges.iter().filter(|charge| charge.class == Some(SLOW));
            let is_common = count_spans(slow().copied()) >= MIN_PAUSED;
            let node = is_common.then(|| tree.common_node(slow().map(|it| (end(it), it.evidence.time))));
            self.classes.differ(evidence).then_some((node.unwrap_or_default(), charges))
        });
        let row =
            |(node, charges): (NodeId, Vec<&'c Charge>)| Some((self.row(&tree, node, &charges)?, charges));
        let is_pattern =
            |(row, _): &(SlowRow, _)| !row.state.is_stall() || row.seen_in > 1 || row.each_ns >= LONG_STALL;
        by_method.into_values().chain(stalls).filter_map(row).filter(is_pattern).collect()
    }

    /// The time that tasks were queued, if slow spans have notably more. `summed` is that of the spans in sums.
    pub fn of_queues(&self, charges: &Charges, summed: [f64; 2]) -> Option<SlowRow> {
        let mut totals = summed.map(|time| time * charges.waiting_part);
        charges.queued.iter().for_each(|&(_, class, time)| totals[class] += time);
        let [slow, typical] = self.classes.per_span(totals);
        let long = charges.queued.iter().filter(|&&(_, class, time)| class == SLOW && time >= slow / 2.0);
        let (seen_in, time) = long.fold((0, 0.0), |(count, sum), (.., time)| (count + 1, sum + time));
        let stack = heaviest(charges.waits.iter().map(|(&stack, &time)| (stack, time))).unwrap_or_default();
        self.classes.is_material(totals, MIN_QUEUED).then(|| SlowRow {
            span: self.name.to_owned(),
            method: self.recording.seen.site(stack).unwrap_or_else(|| self.name.to_owned()),
            stack: self.stack(stack).into_iter().map(|code| code.name.clone()).collect(),
            state: SlowState::Queued,
            slow_ns: nanos(slow),
            typical_ns: nanos(typical),
            error_ns: Nanos(0),
            samples: 0,
            seen_in,
            each_ns: nanos(if seen_in == 0 { slow } else { time / seen_in as f64 }),
            calls: Vec::new(),
            holder: None,
            holder_pool: None,
        })
    }

    fn row(&self, tree: &Tree, node: NodeId, charges: &[&Charge]) -> Option<SlowRow> {
        let of_class = |class| charges.iter().copied().filter(move |charge| charge.class == Some(class));
        let sum = |class, value: &dyn Fn(&Charge) -> f64| of_class(class).map(value).sum::<f64>();
        let [slow, typical] =
            self.classes.per_span([SLOW, TYPICAL].map(|class| sum(class, &|it| it.evidence.time)));
        let variance = |class: usize| {
            let of_spans = charges.chunk_by(|a, b| a.span == b.span).filter(|it| it[0].class == Some(class));
            of_spans.map(variance_in_span).sum::<f64>() / (self.classes.counts[class] as f64).powi(2)
        };
        let sample = |charge: &Charge| *self.recording.sample(charge);
        let state_of = |charge: &Charge| match sample(charge).state {
            ThreadState::Runnable if !charge.is_stall => ThreadState::Running,
            state => state,
        };
        let excess = |charge: &&Charge| {
            let (class, time) = (charge.class?, charge.evidence.time);
            Some((
                state_of(charge),
                if class == SLOW { time } else { -time } / self.classes.counts[class] as f64,
            ))
        };
        let state = heaviest(charges.iter().filter_map(excess))?;
        let in_state = || of_class(SLOW).filter(|charge| state_of(charge) == state);
        let (stack, is_in_task) =
            heaviest(in_state().map(|it| ((sample(it).stack, it.is_in_task), it.evidence.time)))?;
        let holder = heaviest(in_state().filter_map(|it| Some((sample(it).holder?, it.evidence.time))));
        let (holder, pool) = holder.map(|holder| self.recording.seen.holders[holder].clone()).unzip();
        let method =
            tree.code(node).map_or_else(|| self.root_method(tree, stack, is_in_task), |it| it.name.clone());
        let (stack, seen_in) = (self.stack(stack), count_spans(of_class(SLOW)));
        Some(SlowRow {
            span: self.name.to_owned(),
            calls: calls_of(&method, &stack),
            method,
            stack: stack.into_iter().map(|code| code.name.clone()).collect(),
            state: SlowState::Thread(state),
            slow_ns: nanos(slow),
            typical_ns: nanos(typical),
            error_ns: nanos(Z_95 * (variance(SLOW) + variance(TYPICAL)).sqrt()),
            samples: sum(SLOW, &|it| sample(it).count) as u64,
            seen_in: seen_in as u64,
            each_ns: nanos(sum(SLOW, &|it| it.evidence.certain) / seen_in as f64),
            holder,
            holder_pool: pool.flatten(),
        })
    }

    /// The method for a difference that no frame below the span's own holds.
    fn root_method(&self, tree: &Tree, stack: StackId, is_in_task: bool) -> String {
        let own = self.recording.seen.leaf_first(stack).find(|code| code.plain_name == self.name);
        let first = tree.path(tree.end_of(stack, is_in_task)).last().and_then(|node| tree.code(node));
        match (own, first) {
            (Some(own), _) => own.name.clone(),
            (None, Some(_)) if self.kind == SpanKind::Call => self.name.to_owned(),
            (None, Some(first)) if first.is_own() && self.kind == SpanKind::Request => first.name.clone(),
            (None, _) => self.recording.seen.site(stack).unwrap_or_else(|| self.name.to_owned()),
        }
    }

    fn stack(&self, stack: StackId) -> Vec<&Code> {
        let mut methods: Vec<&Code> = self.recording.seen.leaf_first(stack).collect();
        methods.reverse();
        methods
    }
}

fn calls_of(method: &str, stack: &[&Code]) -> Vec<String> {
    let beneath =
        &stack[stack.iter().position(|code| code.name == method).map_or(stack.len(), |at| at + 1)..];
    let leaves_at =
        beneath.iter().rposition(|code| code.role.owner == Owner::Application).map_or(0, |at| at + 1);
    let (inside, outside) = beneath.split_at(leaves_at);
    let out = outside.iter().find(|code| !code.role.is_glue && !code.is_dispatch);
    let mut calls: Vec<String> =
        inside.iter().filter(|it| it.is_own()).chain(out).map(|it| it.name.clone()).collect();
    if calls.len() > MAX_CALLS {
        calls.splice(1..calls.len() - (MAX_CALLS - 2), ["…".to_owned()]);
    }
    calls
}

/// The variance of one span's time in some of its samples. If its duration is known, only their share is in doubt.
fn variance_in_span(charges: &[&Charge]) -> f64 {
    let sum = |value: fn(Evidence) -> f64| charges.iter().map(|it| value(it.evidence)).sum::<f64>();
    let independent = sum(|it| it.time.powi(2) / it.samples.max(1.0));
    // Half a sample more on each side keeps the error from vanishing where a span has no others.
    let share = (sum(|it| it.samples) + 0.5) / (charges[0].fitted_among + 1.0);
    if charges[0].fitted_among > 0.0 { independent * (1.0 - share).max(0.0) } else { independent }
}

/// Charges come in the order of their spans.
fn count_spans<'a>(charges: impl Iterator<Item = &'a Charge>) -> usize {
    let mut last = None;
    charges.filter(|charge| last.replace(charge.span) != Some(charge.span)).count()
}

fn heaviest<K: Ord>(weights: impl Iterator<Item = (K, f64)>) -> Option<K> {
    let mut sums = BTreeMap::<K, f64>::new();
    weights.for_each(|(key, weight)| *sums.entry(key).or_default() += weight);
    sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}

pub(super) fn nanos(time: f64) -> Nanos {
    Nanos(time.round() as u64)
}
