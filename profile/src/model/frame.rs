//! Functions, and the frames that are places in them.

use serde::{Deserialize, Serialize};

use super::FunctionId;

/// A Java method, a native function, or anything else that names a frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// A Java method's class as `java/lang/String`; empty for everything else.
    pub class: String,
    /// The method's name, the demangled symbol, or the whole text of a pseudo-frame.
    pub name: String,
    /// A Java method's descriptor as `(I)C`, or a C++ function's parameter list.
    pub signature: String,
    /// A Java method's source file as `String.java`, or a native function's library as `libc.so.6`.
    pub file: String,
    /// A Java method's access flags.
    pub modifiers: u16,
}

impl Function {
    /// The name of the root frame of a stack that was cut at the depth limit.
    pub const TRUNCATED: &str = "[truncated]";
    /// The name of the leaf frame of a virtual thread that holds on to its carrier.
    pub const PINNED: &str = "[pinned]";
    /// The name of the frame that stands for its caller's own code or any method inlined there, where the JVM
    /// cannot say which.
    pub const INLINED: &str = "[inlined code]";

    /// Whether it is one of the probes that instrumented methods call.
    pub fn is_probe(&self) -> bool {
        self.class.starts_with(super::span::PROBE_CLASS_PREFIX)
    }

    /// A function that has only a name.
    pub fn named(name: &str) -> Function {
        Function { name: name.to_owned(), ..Function::default() }
    }

    /// The name of the root frame of a stack whose walk failed.
    pub fn broken_name(reason: &str) -> String {
        format!("[broken: {reason}]")
    }

    /// Why the walk failed, if this is the pseudo-frame of a failed walk.
    pub fn broken_reason(&self) -> Option<&str> {
        self.name.strip_prefix("[broken: ")?.strip_suffix(']')
    }
}

/// What kind of code a frame ran. The numbers are part of the wire format.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, prost::Enumeration,
)]
#[serde(rename_all = "snake_case")]
pub enum FrameKind {
    /// A Java method of unknown tier, or a method declared `native`.
    Java = 0,
    /// A Java method in the interpreter.
    Interpreted = 1,
    /// A Java method compiled by C1.
    C1 = 2,
    /// A Java method compiled by C2 or another top-tier compiler.
    C2 = 3,
    /// A Java method inlined into its caller.
    Inlined = 4,
    /// Generated code that is no Java method: the JVM's stubs, and code named by a perf map.
    Stub = 5,
    /// Code in a shared library or the executable.
    Native = 6,
    /// Code in the kernel.
    Kernel = 7,
    /// The class of an allocated object or of a lock, as `byte[]` or `java/lang/Object`; always the leaf.
    Class = 8,
    /// A pseudo-frame, which is no code: `[truncated]`, `[broken: REASON]`, `[pinned]`, `[inlined code]`, a thread or a process.
    #[serde(rename = "marker")]
    Pseudo = 9,
}

impl FrameKind {
    /// Whether the frame is a Java method.
    pub fn is_java(self) -> bool {
        matches!(self, Self::Java | Self::Interpreted | Self::C1 | Self::C2 | Self::Inlined)
    }
}

/// A place in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The function.
    pub function: FunctionId,
    /// How it ran.
    pub kind: FrameKind,
    /// The source line; 0 if unknown.
    pub line: u32,
    /// The bytecode index; 0 if unknown.
    pub bci: u16,
}
