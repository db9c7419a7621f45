//! What the probes in traced methods do.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use jprof_profile::model::{Nanos, SpanKind};
use jprof_sampler::clock;

use super::caller::Caller;
use super::counters::{Gauge, MAX_METHODS, Source};
use super::entry::{Entry, Item, Token};
use super::runtime::{self, Memory};
use super::text_id::TextId;

static STACKS: OnceLock<StackTakers> = OnceLock::new();

/// The functions that take the calling thread's stack.
pub struct StackTakers {
    /// For a call that begins, with a bit for each event that samples its method.
    pub on_call: fn(Caller, u32),
    /// For a call that is about to end and was slow, with its start and its nanoseconds.
    pub on_slow_call: fn(Caller, u64, u64),
}

/// Says who takes stacks, once and for good.
pub fn take_stacks_with(takers: StackTakers) {
    STACKS.get_or_init(|| takers);
}

/// What a recording wants of a method.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Roles {
    /// Whether its calls are spans.
    pub is_traced: bool,
    /// The duration from which such a call keeps its stack.
    pub stack_from: Option<Nanos>,
    /// A bit for the position of each event that samples its calls.
    pub events: u32,
}

/// A method in one recording. It is a positive `int`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MethodNumber(pub u32);

/// A method of the recording that is counting.
#[derive(Clone, Copy)]
struct Method {
    memory: &'static Memory,
    position: usize,
    gauge: &'static Gauge,
}

impl MethodNumber {
    #[inline]
    fn method(self) -> Option<Method> {
        let memory = runtime::if_active().filter(|_| self.0 / MAX_METHODS as u32 == runtime::generation())?;
        let position = self.0 as usize % MAX_METHODS;
        Some(Method { memory, position, gauge: memory.counters.gauge(Source::of_method(position)) })
    }
}

/// Gives a method, named as `methods[].name` spells it, a number. `None` with no recording, or too many methods.
pub fn register(name: &str, roles: Roles) -> Option<MethodNumber> {
    runtime::add_method(name, MAX_METHODS, |memory, position| {
        let gauge = memory.counters.gauge(Source::of_method(position));
        gauge.is_traced.store(roles.is_traced, Relaxed);
        gauge.events.store(roles.events, Relaxed);
        gauge.stack_from.store(roles.stack_from.map_or(u64::MAX, |time| time.0), Relaxed);
        MethodNumber(runtime::generation() * MAX_METHODS as u32 + position as u32)
    })
}

impl Method {
    /// Samples or counts a call that begins, and says whether it is to be timed.
    #[inline]
    fn begin(self, thread: Caller) -> bool {
        let events = self.gauge.events.load(Relaxed);
        if events != 0 {
            STACKS.get().inspect(|stacks| (stacks.on_call)(thread, events));
        }
        let is_hot = self.gauge.is_hot.load(Relaxed);
        if is_hot {
            self.memory.counters.count_source(thread.key, Source::of_method(self.position));
        }
        !is_hot && self.gauge.is_traced.load(Relaxed)
    }

    /// Calls leave a third of a slot to requests, labels and tasks. A deeper one is timed all the same.
    fn push(self, thread: Caller, start: Option<u64>) -> Token {
        let slot = thread.room(self.memory, |slot| slot.capacity() / 3);
        let (name, start) = (TextId::of_method(self.position), start.unwrap_or_else(clock::now));
        slot.map_or(Token::of_start(start), |slot| {
            thread.span(SpanKind::Call, name, start, slot.state().depth()).push(&slot)
        })
    }

    fn keep_stack_if_slow(self, thread: Caller, start: u64, end: u64) {
        let duration = end.saturating_sub(start);
        if duration >= self.gauge.stack_from.load(Relaxed) {
            STACKS.get().inspect(|stacks| (stacks.on_slow_call)(thread, start, duration));
        }
    }
}

/// A call begins.
#[inline]
pub fn enter(thread: Caller, number: MethodNumber) -> Token {
    number
        .method()
        .filter(|method| method.begin(thread))
        .map_or(Token::NONE, |method| method.push(thread, None))
}

/// A constructor begins. No handler can cover its call of another constructor, so it has no entry until that returns.
pub fn construct(thread: Caller, number: MethodNumber) -> Token {
    number.method().filter(|method| method.begin(thread)).map_or(Token::NONE, |method| {
        method.gauge.unconstructed.fetch_add(1, Relaxed);
        Token::of_start(clock::now())
    })
}

/// That call has returned.
pub fn constructed(thread: Caller, number: MethodNumber, token: Token) -> Token {
    number.method().zip(token.start()).map_or(Token::NONE, |(method, start)| {
        method.gauge.unconstructed.fetch_sub(1, Relaxed);
        method.push(thread, Some(start))
    })
}

/// A call returns or throws.
pub fn exit(thread: Caller, number: MethodNumber, token: Token) {
    let Some(method @ Method { memory, position, .. }) = number.method() else { return };
    let end = clock::now();
    if let Some(start) = token.start() {
        method.keep_stack_if_slow(thread, start, end);
        let slot = thread.slot(memory);
        let entry = thread.span(SpanKind::Call, TextId::of_method(position), start, usize::MAX);
        thread.end(memory, entry, slot.as_ref().map(|slot| (slot, slot.state().depth())), end);
    } else if let Some((slot, depth)) = thread.find(memory, token) {
        if let Item::Span { start, .. } = Entry::at(&slot, depth).item() {
            method.keep_stack_if_slow(thread, start, end);
        }
        thread.unwind(memory, &slot, depth - 1, Some(end));
    }
}
