//! What every framework does with a request: begin it, name it, keep it open between threads, and end it.
//!
//! A name's rank has the name's [`Source`] in its high bits, and the verb in its low ones. So a hook that knows only a
//! route need not find the method behind the application's wrappers.

use super::name::{Name, Verb};
use crate::jvm::values::Value;
use crate::spans::{self, Caller, HandoffKey, Token};

/// Keeps these keys apart from those of tasks: one object may be both.
const KEYS: u64 = 1 << 40;

/// The rank of a name that the application has given, which no hook replaces.
pub const DECLARED_RANK: u8 = (Source::Route as u8) << 4 | Verb::HTTP.0;

/// Where a name comes from. The best source wins, and then the first name: a forward does not rename.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// The class of a handler. Handlers decline or wrap others, so here the last one wins, of up to 13.
    Handler = 13,
    /// A servlet's mapping.
    Mapping,
    /// A route of the framework's.
    Route,
}

/// What the hooks have noted of a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Note {
    /// Nothing.
    None,
    /// The next pattern that Spring turns into text is its route.
    AwaitsPattern,
    /// It has failed, and goes to an error page, whose route is not its own.
    Failed,
}

/// Begins a request. It has no route yet, and keeps that name if nothing claims it.
pub fn begin(thread: Caller, verb: Verb) -> Option<Token> {
    let mut name = Name::new(verb);
    name.add(b"(no route)");
    Some(thread.enter_request(name.id()?, verb.0))
}

/// Begins a request that ends only at [`finish`] with the same object.
pub fn begin_open(thread: Caller, verb: Verb, object: Value) -> Option<Token> {
    let token = begin(thread, verb).filter(|&token| token != Token::NONE)?;
    keep_open(thread, object);
    Some(token)
}

/// The verb of the request that a thread is in.
pub fn verb(thread: Caller) -> Option<Verb> {
    thread.request().map(|request| Verb(request.rank & 15))
}

/// Whether a thread is in a request of HTTP.
pub fn is_in_http(thread: Caller) -> bool {
    verb(thread).is_some_and(Verb::is_http)
}

/// Whether the request that a thread is in has this note.
pub fn has(thread: Caller, note: Note) -> bool {
    thread.request().is_some_and(|request| request.note == note as u8)
}

/// The rank that a source would give the request, if it may still name it.
fn rank_from(thread: Caller, source: Source) -> Option<u8> {
    let request = thread.request().filter(|request| request.note != Note::Failed as u8)?;
    let level = if source == Source::Handler { (request.rank >> 4) + 1 } else { source as u8 };
    (request.rank >> 4 < source as u8).then_some(level << 4 | request.rank & 15)
}

/// Whether a source may still name the request of HTTP that a thread is in.
pub fn wants(thread: Caller, source: Source) -> bool {
    is_in_http(thread) && rank_from(thread, source).is_some()
}

/// Names the request that a thread is in, unless it has as good a name or `route` finds none. It begins nothing.
pub fn name_any(
    thread: Caller,
    source: Source,
    route: impl FnOnce(&mut Name) -> Option<()>,
) -> Option<Token> {
    let rank = rank_from(thread, source)?;
    let mut name = Name::new(Verb(rank & 15));
    route(&mut name)?;
    thread.name_request(name.id()?, rank);
    None
}

/// The same, if it is one of HTTP.
pub fn name(thread: Caller, source: Source, route: impl FnOnce(&mut Name) -> Option<()>) -> Option<Token> {
    is_in_http(thread).then(|| name_any(thread, source, route))?
}

/// Names it by the class of its handler.
pub fn name_by_class(thread: Caller, handler: Value, _: Value) -> Option<Token> {
    name(thread, Source::Handler, |name| handler.class_name(|class| name.add_class(class)))
}

/// The hook before an error page.
pub fn fail(thread: Caller, _: Value, _: Value) -> Option<Token> {
    is_in_http(thread).then(|| thread.note_request(Note::Failed as u8));
    None
}

fn key(object: Value) -> Option<HandoffKey> {
    object.identity().map(|hash| HandoffKey(KEYS | u64::from(hash)))
}

/// Has the request that a thread has begun stay open under an object. It begins nothing.
pub fn keep_open(thread: Caller, object: Value) -> Option<Token> {
    thread.keep_open(key(object)?);
    None
}

/// Goes on in the request that is open under an object; `None` if there is none.
pub fn resume(thread: Caller, object: Value) -> Option<Token> {
    thread.resume(spans::has_handoffs().then(|| key(object))??, || spans::text(b"callback"))
}

/// Ends the request that is open under an object. It begins nothing.
pub fn finish(thread: Caller, object: Value) -> Option<Token> {
    thread.finish_request(spans::has_handoffs().then(|| key(object))??);
    None
}
