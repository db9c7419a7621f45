//! Spring WebFlux's routes, annotated and functional.

use super::hooks::hook;
use super::request::{self, Source};
use crate::instrument::Classes::{self, Named};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

const DISPATCHER: Classes = Named("org/springframework/web/reactive/DispatcherHandler");
const PATTERN_ATTRIBUTE: &str = "org.springframework.web.reactive.HandlerMapping.bestMatchingPattern";

/// The table. The method was renamed in Spring 6.
pub static HOOKS: HookTable = HookTable {
    name: "Spring WebFlux",
    hooks: &[
        hook!(DISPATCHER, "invokeHandler", "", [Argument(0), Argument(1)] => dispatch),
        hook!(DISPATCHER, "handleRequestWith", "", [Argument(0), Argument(1)] => dispatch),
    ],
};

/// A filter may have gone on in a thread without the request's context, so the request is found by its response.
fn dispatch<'call>(thread: Caller, exchange: Value<'call>, handler: Value) -> Option<Token> {
    let delegate = |decorator: Value<'call>| field!(decorator, delegate);
    // Only the exchange at the bottom has attributes, while a decorator may have a response of its own.
    let exchange = exchange.unwrap(delegate, |it| field!(it, attributes).some().map_or(it.null(), |_| it));
    let token =
        request::resume(thread, field!(exchange, response).unwrap(delegate, |it| field!(it, response)));
    request::name(thread, Source::Route, |name| {
        let pattern = field!(exchange, attributes).concurrent_map_value(PATTERN_ATTRIBUTE);
        field!(pattern, patternString).text(|pattern| name.add_pattern(pattern))
    });
    request::name_by_class(thread, handler, handler.null());
    token
}
