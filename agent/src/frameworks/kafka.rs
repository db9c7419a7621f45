//! Kafka's consumers. A request is the time from a poll that returns records until the thread's next poll.

use super::hooks::hook;
use super::name::Verb;
use super::request::{self, Source};
use crate::instrument::Classes::{self, Subtypes};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

const CONSUMERS: Classes = Subtypes { of: "org/apache/kafka/clients/consumer/Consumer", except: &[] };
const SHARE_CONSUMERS: Classes =
    Subtypes { of: "org/apache/kafka/clients/consumer/ShareConsumer", except: &[] };

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "Kafka",
    hooks: &[
        hook!(CONSUMERS, "poll", "(Ljava/time/Duration;)L", [] => poll, Operand::Result => begin),
        hook!(CONSUMERS, "poll", "(J)L", [] => poll, Operand::Result => begin),
        hook!(CONSUMERS, "close", "", [] => end),
        hook!(SHARE_CONSUMERS, "poll", "(Ljava/time/Duration;)L", [] => poll, Operand::Result => begin),
        hook!(SHARE_CONSUMERS, "close", "", [] => end),
    ],
};

fn end(thread: Caller, _: Value, _: Value) -> Option<Token> {
    (request::verb(thread)? == Verb::KAFKA).then(|| thread.exit_request());
    None
}

fn poll(thread: Caller, none: Value, _: Value) -> Option<Token> {
    end(thread, none, none);
    Some(Token::for_exit())
}

/// Of consumers that wrap one another, the innermost begins it. A poll within another kind of request is part of that.
fn begin(thread: Caller, polled: Value) -> Option<Token> {
    let records = (!thread.has_own_request()).then(|| field!(polled, records))?;
    let mut topics = records.map_keys().map(|partition| field!(partition, topic));
    let first = topics.next()?;
    request::begin(thread, Verb::KAFKA).filter(|&token| token != Token::NONE)?;
    request::name_any(thread, Source::Route, |name| {
        first.text(|first| match topics.all(|topic| topic.text(|topic| topic == first) == Some(true)) {
            true => name.add(first),
            false => name.add(b"(several topics)"),
        })
    })
}
