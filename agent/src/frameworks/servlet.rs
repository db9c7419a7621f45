//! Servlets in a container that has no table. The request lacks its filters and its method, and ends with `service`.

use super::hooks::hook;
use super::name::Verb;
use super::request;
use crate::instrument::HookTable;
use crate::jvm::values::Value;
use crate::spans::{Caller, Token};

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "Servlet",
    hooks: &[
        hook!(Named("javax/servlet/http/HttpServlet"), "service", "(Ljavax/servlet/ServletRequest;", [This] => serve),
        hook!(Named("jakarta/servlet/http/HttpServlet"), "service", "(Ljakarta/servlet/ServletRequest;", [This] => serve),
    ],
};

fn serve(thread: Caller, servlet: Value, none: Value) -> Option<Token> {
    let token = (!request::is_in_http(thread)).then(|| request::begin(thread, Verb::HTTP)).flatten();
    request::name_by_class(thread, servlet, none);
    token
}
