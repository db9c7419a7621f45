//! JAX-RS: the routes of Jersey and of RESTEasy. On a server that has no table, they begin the request too.

use super::hooks::hook;
use super::name::Verb;
use super::request::{self, Source};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

/// Jersey's table. It has a template for each resource on the way, with the last one first.
pub static JERSEY: HookTable = HookTable {
    name: "Jersey",
    hooks: &[
        hook!(Named("org/glassfish/jersey/server/ServerRuntime"), "process", "", [Argument(0)] => begin),
        hook!(
            Named("org/glassfish/jersey/server/internal/routing/UriRoutingContext"),
            "setEndpoint",
            "",
            [This] => |thread, routing, _| request::name(thread, Source::Route, |name| {
                for template in field!(routing, templates).linked_list_reversed() {
                    field!(template, template).text(|part| name.add_path(part))?;
                }
                (!name.route().is_empty()).then_some(())
            })
        ),
    ],
};

/// RESTEasy's table. It keeps no templates on the way, so all that is under a sub-resource locator has one name.
pub static RESTEASY: HookTable = HookTable {
    name: "RESTEasy",
    hooks: &[
        hook!(Named("org/jboss/resteasy/core/SynchronousDispatcher"), "invoke", "", [Argument(0)] => begin),
        hook!(Named("org/jboss/resteasy/core/ResourceMethodInvoker"), "invoke", "", [This] => |thread, invoker, _| {
            invoke(thread, invoker, b"")
        }),
        hook!(Named("org/jboss/resteasy/core/ResourceLocatorInvoker"), "invoke", "", [This] => |thread, invoker, _| {
            invoke(thread, invoker, b"*")
        }),
    ],
};

fn begin(thread: Caller, received: Value, _: Value) -> Option<Token> {
    (!request::is_in_http(thread))
        .then(|| request::begin(thread, Verb::in_string(field!(received, httpMethod))))?
}

fn invoke(thread: Caller, invoker: Value, rest: &[u8]) -> Option<Token> {
    request::name(thread, Source::Route, |name| {
        field!(invoker, method.fullpath).text(|path| name.add_path(path))?;
        name.add_path(rest);
        Some(())
    })
}
