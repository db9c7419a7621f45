//! What the readers of every format share: the profile under construction, its limits, and their errors.

mod builder;
pub(super) mod frame_text;
pub(crate) mod limits;
pub(super) mod lines;

use std::io::{self, ErrorKind};

pub(crate) use builder::Builder;

use crate::encoding::InvalidText;
use crate::model::Profile;

/// A profile that was read.
#[derive(Debug)]
pub struct Loaded {
    /// The profile, which has at least one event.
    pub profile: Profile,
    /// What was wrong with the file without making it unreadable, a sentence each.
    pub warnings: Vec<String>,
}

/// What stops a reader.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    /// The input is broken from some place on, and what came before may be of use.
    #[error("{0}")]
    Damaged(String),
    /// The input is of no use.
    #[error("{0}")]
    Refused(String),
    /// The input is neither text nor in a binary format that jprof reads.
    #[error("its format is unknown; {}", super::READABLE)]
    UnknownFormat,
    /// The input is not valid text, once it is decompressed this many times.
    #[error("{0}")]
    NotText(InvalidText, usize),
}

impl From<InvalidText> for Problem {
    fn from(invalid: InvalidText) -> Problem {
        Problem::NotText(invalid, 0)
    }
}

impl Problem {
    pub(crate) fn at_offset(offset: u64, reason: &str) -> Problem {
        Problem::Damaged(format!("it is damaged at offset {offset}: {reason}"))
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Problem {
        if let Some(invalid) = InvalidText::of(&error) {
            return invalid.into();
        }
        match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                Problem::Damaged(format!("its compressed data is damaged or cut short ({error})"))
            }
            _ => Problem::Refused(error.to_string()),
        }
    }
}
