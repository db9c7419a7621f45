//! The options that say when, and on which threads, samples are taken.

use super::{OptionError, Setting};

/// Which samples are taken at all. [`super::Selection`] chooses among those that were.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gates {}

impl Gates {
    /// Takes a setting, and says whether it was one of these.
    pub(super) fn apply(&mut self, _: &Setting) -> Result<bool, OptionError> {
        Ok(false)
    }
}
