//! Tomcat 8.5 to 11. An asynchronous request is open under its `org.apache.coyote.Request`.

use super::hooks::hook;
use super::name::{Name, Verb};
use super::request::{self, Source};
use crate::instrument::Classes::{self, Named};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

const ADAPTER: Classes = Named("org/apache/catalina/connector/CoyoteAdapter");
const ASYNC: Classes = Named("org/apache/catalina/core/AsyncContextImpl");

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "Tomcat",
    hooks: &[
        hook!(ADAPTER, "service", "", [Argument(0)] => begin),
        hook!(Named("org/apache/catalina/core/StandardEngineValve"), "invoke", "", [Argument(0)] => |thread, it, _| {
            request::name(thread, Source::Mapping, |name| add_mapping(name, field!(it, mappingData)))
        }),
        hook!(Named("org/apache/catalina/core/StandardHostValve"), "custom", "", [] => request::fail),
        hook!(ASYNC, "setStarted", "", [This] => |thread, context, _| {
            request::keep_open(thread, field!(context, request.coyoteRequest))
        }),
        hook!(ADAPTER, "asyncDispatch", "", [Argument(0)] => |thread, it, _| request::resume(thread, it)),
        hook!(Named("org/apache/catalina/core/AsyncContextImpl$RunnableWrapper"), "run", "", [This] => |thread, task, _| {
            request::resume(thread, field!(task, coyoteRequest))
        }),
        hook!(ASYNC, "recycle", "", [This] => |thread, context, _| {
            request::finish(thread, field!(context, request.coyoteRequest))
        }),
    ],
};

/// The method is a `String`, or else still the bytes that were read.
fn begin(thread: Caller, coyote: Value, _: Value) -> Option<Token> {
    let method = field!(coyote, methodMB);
    let in_bytes = || {
        let chunk = field!(method, byteC);
        let (start, end) = (field!(chunk, int start)?, field!(chunk, int end)?);
        Some(Verb::in_bytes(field!(chunk, buff), start, Some(end.wrapping_sub(start))))
    };
    let verb = field!(method, strValue).some().map(Verb::in_string).or_else(in_bytes);
    request::begin(thread, verb.unwrap_or(Verb::HTTP))
}

/// Tomcat keeps only the part of the URL that has matched. So that merely chooses among the servlet's mappings.
fn add_mapping(name: &mut Name, matched: Value) -> Option<()> {
    let servlet = field!(matched, wrapper);
    let mut mappings = field!(servlet, mappings).array_list();
    let chosen = match mappings.len() {
        1 => mappings.next(),
        _ => field!(matched, wrapperPath.strValue)
            .text(|path| {
                let fits = |mapping: &[u8]| mapping.strip_suffix(b"/*").unwrap_or(mapping) == path;
                mappings.find(|mapping| mapping.text(fits) == Some(true))
            })
            .flatten(),
    };
    match chosen {
        Some(mapping) => mapping.text(|mapping| name.add_mapping(mapping)),
        None => field!(servlet, servletClass).text(|class| name.add_class(class)),
    }
}
