//! Undertow 2. A request moves between its I/O threads and its workers, and is open under its `HttpServerExchange`.

use super::hooks::hook;
use super::name::Verb;
use super::request::{self, Source};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

/// `HttpServerExchange.FLAG_RESPONSE_SENT` and `FLAG_RESPONSE_TERMINATED`.
const ANSWERED: i32 = 3 << 10;

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "Undertow",
    hooks: &[
        hook!(Named("io/undertow/server/Connectors"), "executeRootHandler", "", [Argument(1)] => execute),
        hook!(
            Named("io/undertow/servlet/handlers/ServletInitialHandler"),
            "dispatchRequest",
            "",
            [Argument(2)] => |thread, chain, _| request::name(thread, Source::Mapping, |name| {
                field!(chain, pattern).text(|mapping| name.add_mapping(mapping))
            })
        ),
        hook!(Named("io/undertow/servlet/spec/RequestDispatcherImpl"), "error", "", [] => request::fail),
        hook!(
            Named("io/undertow/servlet/spec/ServletContextImpl"),
            "invokeRunnable",
            "",
            [Argument(0)] => |thread, exchange, _| request::resume(thread, exchange)
        ),
        hook!(
            Named("io/undertow/server/HttpServerExchange"),
            "invokeExchangeCompleteListeners",
            "",
            [This] => |thread, exchange, _| request::finish(thread, exchange)
        ),
    ],
};

/// It runs on each thread that the exchange is dispatched to, even after its end.
fn execute(thread: Caller, exchange: Value, _: Value) -> Option<Token> {
    request::resume(thread, exchange).or_else(|| {
        field!(exchange, int state).filter(|state| state & ANSWERED == 0)?;
        request::begin_open(thread, Verb::in_bytes(field!(exchange, requestMethod.bytes), 0, None), exchange)
    })
}
