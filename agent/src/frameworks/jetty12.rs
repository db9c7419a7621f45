//! Jetty 12, with its servlets of EE 8 to 11. Every request ends by a callback, and is open under its `HttpChannelState`.

use super::hooks::hook;
use super::jetty::mapping_hook;
use super::name::Verb;
use super::request;
use crate::instrument::Classes::{self, Named};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

const STATE: Classes = Named("org/eclipse/jetty/server/internal/HttpChannelState");
const INVOKER: Classes = Named("org/eclipse/jetty/server/internal/HttpChannelState$HandlerInvoker");

/// EE 8 and 9 run on a copy of Jetty 11's classes, and the later ones on classes of their own.
macro_rules! table {
    ([$($nested:literal),*], [$($later:literal),*], $($core:expr,)*) => {
        &[
            $($core,)*
            $(
                mapping_hook(Named(concat!($nested, "/servlet/ServletHandler")), "getMatchedServlet"),
                hook!(Named(concat!($nested, "/nested/Dispatcher")), "error", "", [] => request::fail),
                hook!(Named(concat!($nested, "/nested/HttpChannel")), "handle", "()", [This] => |thread, channel, _| {
                    resume(thread, field!(channel, _coreRequest))
                }),
                hook!(
                    Named(concat!($nested, "/nested/ContextHandler")),
                    "handle",
                    concat!("(L", $nested, "/nested/Request;Ljava/lang/Runnable;)"),
                    [Argument(0)] => |thread, it, _| resume(thread, field!(it, _channel._coreRequest))
                ),
            )*
            $(
                mapping_hook(Named(concat!($later, "/servlet/ServletHandler")), "getMatchedServlet"),
                hook!(Named(concat!($later, "/servlet/Dispatcher")), "error", "", [] => request::fail),
                hook!(Named(concat!($later, "/servlet/ServletChannel")), "handle", "()", [This] => |thread, channel, _| {
                    resume(thread, field!(channel, _request))
                }),
            )*
        ]
    };
}

/// The table. The hook on the application's handlers is with Jetty 9's.
pub static HOOKS: HookTable = HookTable {
    name: "Jetty",
    hooks: table!(
        ["org/eclipse/jetty/ee8", "org/eclipse/jetty/ee9"],
        ["org/eclipse/jetty/ee10", "org/eclipse/jetty/ee11"],
        hook!(INVOKER, "run", "()", [This] => |thread, invoker, _| {
            let state = field!(invoker, "this$0");
            request::begin_open(thread, Verb::in_string(field!(state, _request._metaData._method)), state)
        }),
        hook!(
            Named("org/eclipse/jetty/server/handler/ContextHandler$ScopedContext"),
            "run",
            "(Ljava/lang/Runnable;Lorg/eclipse/jetty/server/Request;)",
            [Argument(1)] => |thread, it, _| resume(thread, it)
        ),
        // The method moved in 12.1.
        hook!(INVOKER, "completeStream", "", [This] => |thread, it, _| request::finish(thread, field!(it, "this$0"))),
        hook!(STATE, "completeStream", "", [This] => |thread, state, _| request::finish(thread, state)),
    ),
};

fn resume<'call>(thread: Caller, wrapped: Value<'call>) -> Option<Token> {
    let inner = |wrapper: Value<'call>| field!(wrapper, _wrapped);
    request::resume(thread, wrapped.unwrap(inner, |it| field!(it, _httpChannelState)))
}
