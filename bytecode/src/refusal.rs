//! Why a method or a class is left as it is.

use std::fmt;

/// Why a method or a class is left as it is. It prints as a clause, to follow a name and a colon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Refusal {
    /// The bytes break the class file format.
    Malformed,
    /// The method is abstract or native.
    NoCode,
    /// With probes, the method would pass one of the format's limits.
    TooLarge,
    /// With probes, the method would pass HotSpot's `HugeMethodLimit`, and run in the interpreter for ever.
    TooLargeToCompile,
    /// The constant pool has no room for the probes' entries.
    PoolFull,
    /// The constructor is `Object`'s, or has code that runs both before and after its `super()` call.
    UnusualConstructor,
    /// The method is an empty `finalize`. HotSpot finalizes a class's objects only if that has any code.
    EmptyFinalizer,
    /// The class has no stack maps, and the method assigns an object to a parameter. The old verifier would merge the
    /// two types at the probes' handler, and for that load classes that may be absent.
    ReplacesParameter,
    /// A hook asks for an operand that the method lacks, or that is not a reference.
    NoSuchOperand,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Malformed => "its class file is malformed",
            Self::NoCode => "it is abstract or native",
            Self::TooLarge => "with probes it would be larger than a class file allows",
            Self::TooLargeToCompile => "with probes it would pass 8,000 bytes, and no longer be compiled",
            Self::PoolFull => "its class's constant pool is full",
            Self::UnusualConstructor => {
                "it is a constructor with no clear point at which super() has returned"
            }
            Self::EmptyFinalizer => "it is an empty finalizer, which the JVM would begin to call",
            Self::ReplacesParameter => "it is compiled for Java 5 or older and assigns to a parameter",
            Self::NoSuchOperand => "it lacks an object that its hook needs",
        })
    }
}

impl std::error::Error for Refusal {}

impl From<noak::error::DecodeError> for Refusal {
    fn from(_: noak::error::DecodeError) -> Self {
        Self::Malformed
    }
}

pub(crate) type Result<T> = std::result::Result<T, Refusal>;
