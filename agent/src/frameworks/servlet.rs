//! Servlets in a container that has no table. The request lacks its filters and its method, and ends with `service`.

use super::hooks::hook;
use super::name::Verb;
use super::request;
use crate::instrument::HookTable;
use crate::jvm::values::{Value, field};
use crate::spans::{Caller, Token};

/// The containers that have one. A request of theirs that has no span began before the recording, and is left out.
const KNOWN: [&[u8]; 3] = [b"org/apache/catalina/", b"org/eclipse/jetty/", b"io/undertow/"];

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "Servlet",
    hooks: &[
        hook!(Named("javax/servlet/http/HttpServlet"), "service", "(Ljavax/servlet/ServletRequest;", [This, Argument(0)] => serve),
        hook!(Named("jakarta/servlet/http/HttpServlet"), "service", "(Ljakarta/servlet/ServletRequest;", [This, Argument(0)] => serve),
    ],
};

fn serve(thread: Caller, servlet: Value, received: Value) -> Option<Token> {
    let is_new = !request::is_in_http(thread) && !is_of_known_container(received);
    let token = is_new.then(|| request::begin(thread, Verb::HTTP)).flatten();
    request::name_by_class(thread, servlet, servlet.null());
    token
}

fn is_of_known_container<'call>(received: Value<'call>) -> bool {
    let is_known = |class: &[u8]| KNOWN.iter().any(|package| class.starts_with(package));
    let known = |it: Value<'call>| if it.class_name(is_known) == Some(true) { it } else { it.null() };
    received.unwrap(|wrapper| field!(wrapper, request), known).some().is_some()
}
