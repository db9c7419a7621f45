//! The reasons for which code is left as it is.

/// Why a method was not recompiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    NoControl,
    NoThread,
    JitOff,
    NoResult,
    CodeCacheFull,
    LongQueue,
    Throttled,
    Starved,
    NotCompilable,
    NoOnStackReplacement,
    TooCostly,
    OutOfReach,
    Budget,
    Cancelled,
}

/// How far an obstacle goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Nothing more is tried in this recording.
    Recording,
    /// It holds for every method, but may pass.
    Moment,
    /// It holds for this code alone.
    Code,
}

impl Obstacle {
    pub fn scope(self) -> Scope {
        match self {
            Self::NoControl
            | Self::NoThread
            | Self::JitOff
            | Self::NoResult
            | Self::Budget
            | Self::Cancelled => Scope::Recording,
            Self::CodeCacheFull | Self::LongQueue | Self::Throttled | Self::Starved => Scope::Moment,
            Self::NotCompilable | Self::NoOnStackReplacement | Self::TooCostly | Self::OutOfReach => {
                Scope::Code
            }
        }
    }

    /// The end of the sentence "… was not recompiled: ".
    pub fn text(self) -> &'static str {
        match self {
            Self::NoControl => "jprof cannot drive this JVM's compiler",
            Self::NoThread => "the JVM could not start a thread for it",
            Self::JitOff => "the JIT is off",
            Self::NoResult => "the JIT gave no new code when asked",
            Self::CodeCacheFull => "the code cache is nearly full",
            Self::LongQueue => "the JIT has a long queue",
            Self::Throttled => "the process is throttled by its CPU limit",
            Self::Starved => "the process is starved of processor time",
            Self::NotCompilable => "the JVM will not compile it again",
            Self::NoOnStackReplacement => "it may be in a loop, and the JVM would not compile that again",
            Self::TooCostly => "the application would be slow for too long meanwhile",
            Self::OutOfReach => "the JIT has replaced it, and a thread stays in the old code",
            Self::Budget => "the time for recompiling was used up",
            Self::Cancelled => "the recording ended",
        }
    }
}
