//! JDBC: a query for each statement that is executed, by any driver. The hooks get no object, so they cannot see SQL.

use super::hooks::hook;
use crate::instrument::Classes::{self, Subtypes};
use crate::instrument::HookTable;
use crate::spans;

const STATEMENTS: Classes = Subtypes { of: "java/sql/Statement", except: &[] };

/// The API's methods take nothing, or the SQL first. Drivers have others of the same names.
macro_rules! table {
    ($($method:literal),*) => {
        &[$(table!(@ $method, "()"), table!(@ $method, "(Ljava/lang/String;"),)*]
    };
    (@ $method:literal, $descriptor:literal) => {
        hook!(STATEMENTS, $method, $descriptor, [] => |thread, _, _| {
            thread.enter_query(|| spans::text(concat!("JDBC ", $method).as_bytes()))
        })
    };
}

/// The table.
pub static HOOKS: HookTable = HookTable {
    name: "JDBC",
    hooks: table!(
        "execute",
        "executeQuery",
        "executeUpdate",
        "executeLargeUpdate",
        "executeBatch",
        "executeLargeBatch"
    ),
};
