//! A short way to write a row of a framework's table.

use crate::jvm::values::Value;
use crate::spans::{Caller, Token};

/// `hook!(classes, method, descriptor, [operands] => entry)`, and after it `operand => exit` unless the exit only ends the
/// entry's token. The functions get the thread and a `Value` for each operand. An exit of its own runs if the entry
/// has given [`Token::for_exit`], in the same recording.
macro_rules! hook {
    ($classes:expr, $method:expr, $descriptor:expr, [$($operand:expr),*] => $entry:expr $(, $last:expr => $exit:expr)?) => {{
        #[allow(unused_imports)]
        use $crate::instrument::{Classes::*, Hook, Operand::{self, Argument, This}};
        use $crate::jvm::values::Value;
        let operands = [$($operand,)* Operand::None, Operand::None];
        Hook {
            entry: [operands[0], operands[1]],
            on_entry: |call, first, second| {
                let entry: $crate::frameworks::hooks::Entry = $entry;
                entry(call.thread, Value::of(call.jni, first), Value::of(call.jni, second)).unwrap_or_default()
            },
            $(
                exit: $last,
                on_exit: |call, token, object| {
                    let exit: $crate::frameworks::hooks::Exit = $exit;
                    if token == $crate::spans::Token::for_exit() {
                        exit(call.thread, Value::of(call.jni, object));
                    }
                },
            )?
            ..Hook::on($classes, $method, $descriptor)
        }
    }};
}
pub(super) use hook;

/// What runs before a method. It gives the token of what it has begun.
pub type Entry = for<'call> fn(Caller, Value<'call>, Value<'call>) -> Option<Token>;
/// What runs after it.
pub type Exit = fn(Caller, Value) -> Option<Token>;
