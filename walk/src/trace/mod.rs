//! What a walk produces: frames of one word each, and definitions of what they refer to.
//!
//! A method, a place in compiled code or a stub is defined by the first walk that meets it, while its frame keeps
//! it alive. Later walks with the same [`crate::Caches`] give only its [`Id`]. A reader therefore takes all
//! walks of one cache in order, each with its definitions first.

mod definition;
mod frame;

pub(crate) use definition::Definer;
pub use definition::{Compilation, Definition, Definitions};
pub use frame::{Frame, Id};

/// Why a walk stopped before the thread's first frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Break {
    /// Native code has no unwinding rule, and no caller could be found without one.
    Native,
    /// A stub's caller could not be found.
    Stub,
    /// A compiled frame is not where its callee says.
    Compiled,
    /// An interpreted frame is not where its callee says.
    Interpreted,
    /// The record of a call from native code to Java is not sound.
    Entry,
    /// A virtual thread's frozen frames could not be read.
    Continuation,
    /// The stack has more new names than one sample has room for.
    NoRoom,
}

impl Break {
    /// Every reason, in the order of their numbers.
    pub const ALL: [Break; 7] = [
        Self::Native,
        Self::Stub,
        Self::Compiled,
        Self::Interpreted,
        Self::Entry,
        Self::Continuation,
        Self::NoRoom,
    ];

    /// The reason, for people.
    pub fn text(self) -> &'static str {
        match self {
            Self::Native => "native frame",
            Self::Stub => "stub frame",
            Self::Compiled => "compiled frame",
            Self::Interpreted => "interpreted frame",
            Self::Entry => "entry frame",
            Self::Continuation => "continuation",
            Self::NoRoom => "too many new names",
        }
    }
}

/// How a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// At the thread's first Java frame, or at its first frame of all if it has no Java frame.
    Root,
    /// At the depth limit.
    Truncated,
    /// Before what may be the first Java frame, for lack of a [`crate::Vm`].
    Java,
    /// Too early.
    Broken(Break),
}

/// One stack.
#[derive(Clone, Copy, Debug)]
pub struct Trace<'a> {
    /// Leaf first, each a [`Frame::word`].
    pub frames: &'a [u64],
    /// The top Java frame by [`crate::Request::second_opinion`].
    pub other_top: Option<Frame>,
    /// To be read with [`Definitions`].
    pub definitions: &'a [u8],
    /// What lies beyond the last frame.
    pub end: End,
}
