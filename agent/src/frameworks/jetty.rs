//! Jetty 9.4 to 11. An asynchronous request is open under its `HttpChannel`.

use super::hooks::hook;
use super::name::Verb;
use super::request::{self, Source};
use crate::instrument::Classes::{self, Named};
use crate::instrument::{Hook, HookTable};
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

const CHANNEL: Classes = Named("org/eclipse/jetty/server/HttpChannel");
const SERVLETS: Classes = Named("org/eclipse/jetty/servlet/ServletHandler");
/// The ordinal of `HttpChannelState.State.IDLE`. In any other state, `handle` goes on with an earlier request.
const IDLE: i32 = 0;

/// The application's handlers, in Jetty 12 too.
const HANDLERS: Classes =
    Classes::Subtypes { of: "org/eclipse/jetty/server/Handler", except: &["org/eclipse/jetty/"] };

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "Jetty",
    hooks: &[
        hook!(CHANNEL, "handle", "()", [This] => handle),
        hook!(HANDLERS, "handle", "(Ljava/lang/String;Lorg/eclipse/jetty/server/Request;", [This] => request::name_by_class),
        hook!(HANDLERS, "handle", "(Lorg/eclipse/jetty/server/Request;", [This] => request::name_by_class),
        mapping_hook(SERVLETS, "getMatchedServlet"),
        mapping_hook(SERVLETS, "getMappedServlet"),
        hook!(Named("org/eclipse/jetty/server/Dispatcher"), "error", "", [] => request::fail),
        hook!(Named("org/eclipse/jetty/server/HttpChannelState"), "startAsync", "", [This] => |thread, state, _| {
            request::keep_open(thread, field!(state, _channel))
        }),
        hook!(
            Named("org/eclipse/jetty/server/handler/ContextHandler"),
            "handle",
            "(Lorg/eclipse/jetty/server/Request;Ljava/lang/Runnable;)",
            [Argument(0)] => |thread, it, _| request::resume(thread, field!(it, _channel))
        ),
        hook!(CHANNEL, "onCompleted", "()", [This] => |thread, channel, _| request::finish(thread, channel)),
    ],
};

fn handle(thread: Caller, channel: Value, _: Value) -> Option<Token> {
    match field!(field!(channel, _state._state), int ordinal)? {
        IDLE => request::begin(thread, Verb::in_string(field!(channel, _request._metaData._method))),
        _ => request::resume(thread, channel),
    }
}

/// The hook on a method of `ServletHandler` that gives the servlet for a path, with its mapping.
pub const fn mapping_hook(handler: Classes, method: &'static str) -> Hook {
    hook!(
        handler, method, "(Ljava/lang/String;)",
        [] => |thread, _, _| request::wants(thread, Source::Mapping).then(Token::for_exit),
        Operand::Result => |thread, matched| request::name(thread, Source::Mapping, |name| {
            let spec = field!(matched, pathSpec).or(|| field!(matched, _pathSpec));
            field!(spec, _declaration).or(|| field!(spec, pathSpec)).text(|mapping| name.add_mapping(mapping))
        })
    )
}
