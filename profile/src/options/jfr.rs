//! The options that shape a JFR file.

use super::{OptionError, Setting};

/// How a JFR file is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JfrOptions {
    /// Whether the file is there from the start, and only grows.
    pub is_in_place: bool,
    /// Whether the file already has what was recorded before a `resume`, and gets only what follows.
    pub is_continued: bool,
}

impl JfrOptions {
    /// Takes a setting, and says whether it was one of these.
    pub(super) fn apply(&mut self, setting: &Setting) -> Result<bool, OptionError> {
        match setting.key.as_str() {
            "inplace" => self.is_in_place = setting.switch()?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
