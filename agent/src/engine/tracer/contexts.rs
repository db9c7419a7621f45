//! Gives samples the span and the labels that their threads had.
//!
//! A request learns its route only on the way, so its samples are held back until it has ended.

use jprof_profile::model::{LabelSet, Sample, SpanId, SpanKind, StackId, span};
use jprof_sampler::spans::{ContextId, ENTRY_WORDS, tagged};

use super::SECOND;
use super::generations::Generations;
use super::ledger::Ledger;
use super::names::{self, Names};
use crate::collector::Collector;
use crate::engine::held_samples::{Held, HeldSamples};
use crate::spans::record::Entries;
use crate::spans::{Entry, Item, TextId};

/// A longer request has its route by then, and a census has seen it.
const HOLD: u64 = 2 * SECOND;
/// Engines hold a sample back for up to 5 s, so its context is remembered for at least this long.
const REMEMBER_FOR: u64 = 7 * SECOND;
const MAX_CONTEXTS: usize = 1 << 14;

/// What a stack meant for a sample.
#[derive(Clone)]
struct Context {
    span: SpanId,
    /// The request, with its name and that name's rank so far.
    request: Option<(SpanId, TextId, u8)>,
    labels: LabelSet,
}

/// The contexts that samples have been taken in.
#[derive(Default)]
pub struct Contexts {
    known: Generations<ContextId, Context>,
    next_turn: u64,
    held: HeldSamples<Context>,
    /// This window's samples whose spans have no room for a marker.
    pub spanless: u64,
}

impl Contexts {
    /// Takes in the copy of a stack, and has its spans kept.
    pub fn add(&mut self, id: ContextId, entries: Entries, names: &mut Names, ledger: &mut Ledger) {
        // Another thread closes an entry without changing the id.
        let is_open = |words: &[u64; ENTRY_WORDS]| !Entry(*words).is_closed();
        if self.known.get(id).is_some() && entries.iter().all(is_open) {
            return;
        }
        let entries: &[_] = &Vec::from_iter(entries.iter().copied().filter(is_open));
        let barrier = names::items(entries).rev().position(|item| matches!(item, Item::Barrier { .. }));
        let visible = &entries[barrier.map_or(0, |from_top| entries.len() - from_top)..];
        let mut context = Context {
            span: SpanId::NONE,
            request: None,
            labels: names.labels(None, names::items(visible).rev()),
        };
        for item in names::items(visible) {
            if let Item::Span { kind, name, rank, id, .. } = item {
                ledger.want(id);
                context.span = id;
                context.request = (kind == SpanKind::Request).then_some((id, name, rank)).or(context.request);
            }
        }
        self.known.insert(id, context);
    }

    /// Resolves the samples from position `first` on, and those that need not be held back any longer.
    pub fn review(
        &mut self,
        first: usize,
        (now, is_last): (u64, bool),
        ledger: &Ledger,
        names: &mut Names,
        collector: &mut Collector,
    ) {
        let mut samples = self.held.take();
        for sample in collector.tables.take_back(first, |sample| sample.span.0 & ContextId::MARK != 0) {
            match self.known.get(ContextId(sample.span.0)) {
                Some(context) => samples.push(Held::new(sample, context.clone(), now, collector)),
                None => {
                    // A carrier's sample must say which virtual thread's tagged spans it can be in.
                    let own = collector.tables.thread_entry(sample.thread).java_id;
                    let carried = tagged::java_id_in(ContextId(sample.span.0)).filter(|&id| id != own);
                    let span = carried.map_or(SpanId::NONE, SpanId::of_virtual_thread);
                    collector.tables.add(Sample { span, ..sample });
                }
            }
        }
        for mut held in samples {
            let context = &held.detail;
            let name = context.request.map(|(id, name, rank)| ledger.request_name(id, name, rank));
            let may_change = name.is_some_and(|(_, has_ended)| !has_ended);
            if may_change && !is_last && self.held.can_hold(&held, HOLD, now) {
                self.held.hold(held);
                continue;
            }
            let endpoint = name.map(|(name, _)| names.text(name));
            let endpoint = endpoint.iter().map(|name| (span::ENDPOINT, &**name));
            let labels = LabelSet::new(endpoint.chain(held.labels()).chain(context.labels.iter()));
            // An id that names no marker would only keep equal samples from being added up.
            let is_spanless = context.span != SpanId::NONE && !collector.tables.takes_markers();
            self.spanless += if is_spanless { held.sample.count } else { 0 };
            held.sample.span = if is_spanless { SpanId::NONE } else { context.span };
            held.release(labels, now, collector);
        }
        if now >= self.next_turn || self.known.young_count() >= MAX_CONTEXTS {
            self.next_turn = now + REMEMBER_FOR;
            self.known.turn();
        }
    }

    /// The collector has new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.held.carry_over(carry);
    }
}
