//! The groups of flags that commands share.
//!
//! A flag only becomes the [`Setting`] of the same meaning. The grammar that `-agentpath` uses then
//! checks it, so both give the same answers and the same messages.

mod arguments;
mod gates;
mod jfr;
mod log;
mod output;
mod recording;
mod table;
mod view;

use jprof_profile::options::Setting;

pub use arguments::ArgumentFlags;
pub use log::QuietFlag;
pub use output::OutputFlags;
pub use recording::{AgentFlags, RecordingFlags, SamplingFlags, WindowFlags};
pub use table::TableFlags;
pub use view::{ApplicationFlags, GraphFlags, NameFlags, SelectionFlags, SlowFlags, ViewFlags};

/// A setting for each value that a flag was given.
pub fn values<'a>(key: &str, given: impl IntoIterator<Item = &'a String>) -> Vec<Setting> {
    given.into_iter().map(|value| Setting::new(key, value)).collect()
}

/// The setting of a flag that takes no value, if it was given.
pub fn switch(key: &str, given: bool) -> Vec<Setting> {
    given.then(|| Setting::flag(key)).into_iter().collect()
}
