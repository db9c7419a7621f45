//! gRPC's servers, on any transport. A call is open under its `StatsTraceContext` until its stream is closed.

use super::hooks::hook;
use super::name::Verb;
use super::request::{self, Source};
use crate::instrument::Classes::{self, Named};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

const TRANSPORT: Classes = Named("io/grpc/internal/ServerImpl$ServerTransportListenerImpl");
const LISTENER: Classes = Named("io/grpc/internal/ServerCallImpl$ServerStreamListenerImpl");
const STATISTICS: Classes = Named("io/grpc/internal/StatsTraceContext");

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "gRPC",
    hooks: &[
        hook!(TRANSPORT, "streamCreated", "", [Argument(0)] => |thread, stream, _| {
            request::begin_open(thread, Verb::GRPC, field!(stream, statsTraceCtx))
        }),
        hook!(STATISTICS, "serverCallStarted", "", [This, Argument(0)] => found),
        hook!(TRANSPORT, "startWrappedCall", "", [Argument(1)] => resume),
        hook!(LISTENER, "messagesAvailable", "", [This] => resume),
        hook!(LISTENER, "halfClosed", "", [This] => resume),
        hook!(LISTENER, "onReady", "", [This] => resume),
        hook!(STATISTICS, "streamClosed", "", [This] => |thread, it, _| request::finish(thread, it)),
    ],
};

/// The name that the client sent may be anything. This one is of a method that the server has.
fn found(thread: Caller, statistics: Value, call: Value) -> Option<Token> {
    let token = request::resume(thread, statistics)?;
    request::name_any(thread, Source::Route, |name| {
        field!(call, methodDescriptor.fullMethodName).text(|method| name.add(method))
    });
    Some(token)
}

fn resume(thread: Caller, holder: Value, _: Value) -> Option<Token> {
    request::resume(thread, field!(holder, call.stream.statsTraceCtx))
}
