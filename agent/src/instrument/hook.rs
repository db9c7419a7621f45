//! Hooks: functions of the agent's that run around methods of the JDK and of frameworks.

use jprof_bytecode::AccessFlags;
pub use jprof_bytecode::Operand;

use super::rule::Member;
use crate::jvm::{Jni, Object};
use crate::spans::{Caller, Token};

/// The hooks for one framework, or for one purpose. It must be a `static`, because it is known by its address.
pub struct HookTable {
    /// What the summary calls it, such as `JDBC`.
    pub name: &'static str,
    /// Where several are on one method, the earlier is the outer.
    pub hooks: &'static [Hook],
}

/// The classes that a hook is for, by internal names such as `java/sql/Statement`.
#[derive(Clone, Copy)]
pub enum Classes {
    /// Those of this name, in any loader.
    Named(&'static str),
    /// A class or an interface, and all that extend or implement it, but for names that begin with one of `except`.
    Subtypes { of: &'static str, except: &'static [&'static str] },
}

impl Classes {
    /// The name of the class, or of the supertype.
    pub fn name(self) -> &'static str {
        let (Classes::Named(name) | Classes::Subtypes { of: name, .. }) = self;
        name
    }

    /// Whether a class may be among them, as far as its name tells.
    pub(super) fn may_include(self, class: &[u8]) -> bool {
        match self {
            Classes::Named(name) => name.as_bytes() == class,
            Classes::Subtypes { except, .. } => {
                !except.iter().any(|start| class.starts_with(start.as_bytes()))
            }
        }
    }
}

/// The thread that has reached a hook.
#[derive(Clone, Copy)]
pub struct Call {
    /// Its JNI environment. A hook must leave no exception pending. Its local references end with it.
    pub jni: Jni,
    /// Its spans.
    pub thread: Caller,
}

/// Two functions around each method that matches and has code, whatever its access, static or not.
///
/// A bridge method is hooked only if no other method of its class matches. A method that lacks an operand is left
/// alone, and named in the summary.
#[derive(Clone, Copy)]
pub struct Hook {
    /// The classes that declare it.
    pub classes: Classes,
    /// The method's name.
    pub method: &'static str,
    /// The start of its descriptor: all of it, `(Ljava/lang/String;` or nothing.
    pub descriptor: &'static str,
    /// What `on_entry` is given.
    pub entry: [Operand; 2],
    /// What `on_exit` is given. It is null if the method throws.
    pub exit: Operand,
    /// Runs first, but only during a recording. Either object may be null.
    pub on_entry: fn(Call, &Object, &Object) -> Token,
    /// Runs last, unless the token is [`Token::NONE`], and perhaps after the recording has ended.
    pub on_exit: fn(Call, Token, &Object),
}

impl Hook {
    /// A hook with no operands, whose entry does nothing and whose exit ends the token's entry: a base for `..`.
    pub const fn on(classes: Classes, method: &'static str, descriptor: &'static str) -> Hook {
        Hook {
            classes,
            method,
            descriptor,
            entry: [Operand::None; 2],
            exit: Operand::None,
            on_entry: |_, _, _| Token::NONE,
            on_exit: |call, token, _| call.thread.exit(token),
        }
    }

    /// The positions of its methods among those of one of its classes.
    pub(super) fn methods_among(&self, methods: &[Member]) -> impl Iterator<Item = usize> {
        let matches = |method: &Member| {
            method.name == self.method.as_bytes()
                && method.descriptor.starts_with(self.descriptor.as_bytes())
                && !method.access.intersects(AccessFlags::ABSTRACT | AccessFlags::NATIVE)
        };
        let has_no_other = move || !methods.iter().any(|method| matches(method) && !method.is_bridge());
        (0..methods.len())
            .filter(move |&at| matches(&methods[at]) && (!methods[at].is_bridge() || has_no_other()))
    }
}
