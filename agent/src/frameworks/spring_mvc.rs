//! Spring MVC's routes, annotated and functional.
//!
//! Spring leaves the route in an attribute of the request, where only the application's wrappers could be asked for it.

use super::hooks::hook;
use super::request::{self, Note, Source};
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "Spring MVC",
    hooks: &[
        hook!(
            Named("org/springframework/web/servlet/mvc/method/RequestMappingInfoHandlerMapping"),
            "handleMatch",
            "(Lorg/springframework/web/servlet/mvc/method/RequestMappingInfo;",
            [Argument(0)] => matched
        ),
        hook!(
            Named("org/springframework/web/servlet/function/support/RouterFunctionMapping"),
            "setAttributes",
            "",
            [Argument(2)] => |thread, handler, _| {
                handler.some().filter(|_| request::wants(thread, Source::Route))?;
                thread.note_request(Note::AwaitsPattern as u8);
                Some(Token::for_exit())
            },
            Operand::None => |thread, _| {
                thread.note_request(Note::None as u8);
                None
            }
        ),
        // In a container, Spring Boot reaches its error page by a plain forward.
        hook!(
            Named("org/springframework/boot/web/servlet/support/ErrorPageFilter"),
            "setErrorAttributes",
            "",
            [] => request::fail
        ),
    ],
};

/// WebFlux has this class too, so it is no sign of Spring MVC.
pub static PATTERNS: HookTable = HookTable {
    name: "Spring's path patterns",
    hooks: &[hook!(
        Named("org/springframework/web/util/pattern/PathPattern"),
        "getPatternString",
        "",
        [This] => |thread, pattern, _| {
            request::has(thread, Note::AwaitsPattern).then(|| name(thread, || field!(pattern, patternString)))?
        }
    )],
};

/// The mapping has only the patterns that match, with the best first: a `PathPattern`, or a `String` in Ant's style.
fn matched(thread: Caller, mapping: Value, _: Value) -> Option<Token> {
    name(thread, || match field!(mapping, pathPatternsCondition).some() {
        Some(parsed) => field!(field!(parsed, patterns).first_of_set(), patternString),
        None => field!(mapping, patternsCondition.patterns).first_of_set(),
    })
}

fn name<'call>(thread: Caller, pattern: impl FnOnce() -> Value<'call>) -> Option<Token> {
    request::name(thread, Source::Route, |name| pattern().text(|pattern| name.add_pattern(pattern)))
}
