//! The JDK's `com.sun.net.httpserver`. A request lasts until its first filter, or its handler, returns.

use super::hooks::hook;
use super::name::Verb;
use super::request::{self, Source};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "the JDK's HTTP server",
    hooks: &[hook!(Named("com/sun/net/httpserver/Filter$Chain"), "doFilter", "", [Argument(0)] => filter)],
};

/// It runs before each filter and before the handler. A context's path is a prefix.
fn filter(thread: Caller, exchange: Value, _: Value) -> Option<Token> {
    let exchange = (!request::is_in_http(thread)).then(|| field!(exchange, "impl"))?;
    let token = request::begin(thread, Verb::in_string(field!(exchange, method)));
    request::name(thread, Source::Mapping, |name| {
        field!(exchange, connection.context.path).text(|path| name.add_path(path))?;
        name.add_path(b"*");
        Some(())
    });
    token
}
