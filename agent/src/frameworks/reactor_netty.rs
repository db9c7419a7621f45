//! Reactor Netty's HTTP server. A request is open under its `HttpServerOperations` until the response has been written.

use super::hooks::hook;
use super::name::Verb;
use super::request;
use crate::instrument::Classes::{self, Named};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

const OPERATIONS: Classes = Named("reactor/netty/http/server/HttpServerOperations");

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "Reactor Netty",
    hooks: &[
        hook!(OPERATIONS, "onInboundNext", "", [This, Argument(1)] => receive),
        hook!(OPERATIONS, "onOutboundComplete", "", [This] => |thread, it, _| request::resume(thread, it)),
        // Other operations take the connection over, and these never terminate.
        hook!(OPERATIONS, "withWebsocketSupport", "", [This] => |thread, it, _| request::finish(thread, it)),
        hook!(Named("reactor/netty/channel/ChannelOperations"), "terminate", "()", [This] => |thread, it, _| {
            request::finish(thread, it)
        }),
    ],
};

/// The message is the head of a request, which has a method, or else part of its body.
fn receive(thread: Caller, operations: Value, message: Value) -> Option<Token> {
    let Some(method) = field!(message, method.name).some() else {
        return request::resume(thread, operations);
    };
    let (start, count) = (field!(method, int offset).unwrap_or(0), field!(method, int length));
    request::begin_open(thread, Verb::in_bytes(field!(method, value), start, count), operations)
}
