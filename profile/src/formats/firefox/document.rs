//! The profile in the making, held to a limit on its memory.

use std::io::{self, ErrorKind};

use fxprof_processed_profile::{Profile, ReferenceTimestamp, SamplingInterval, StringHandle, Timestamp};

use crate::analysis::figure::amount;
use crate::formats::text::describe_origin;
use crate::model::{Nanos, Unit};
use crate::options::View;
use crate::transform::{Selected, printable};

/// No browser loads the JSON of a profile that takes more.
const MAX_BYTES: usize = 4 << 30;

/// About how many bytes `fxprof_processed_profile` takes for a thing, with the slack of its growing tables.
pub mod cost {
    pub const THREAD: usize = 3000;
    pub const FRAME: usize = 450;
    pub const STACK: usize = 110;
    pub const SAMPLE: usize = 72;
    pub const MARKER: usize = 200;
    pub const FIELD: usize = 16;
    pub const SCHEMA: usize = 1000;
    /// Beside two copies of its text.
    pub const STRING: usize = 130;
}

pub struct Document {
    pub profile: Profile,
    newest_string: Option<StringHandle>,
    bytes: usize,
    limit: usize,
}

impl Document {
    pub fn new(window: &Selected, view: &View) -> Document {
        let title = view.graph.title.clone().or_else(|| describe_origin(&window.origin));
        let start = ReferenceTimestamp::from_duration_since_unix_epoch(window.origin.start.into());
        let title = printable(title.as_deref().unwrap_or("jprof"));
        let mut profile = Profile::new(&title, start, SamplingInterval::from_millis(1));
        profile.set_symbolicated(true);
        Document { profile, newest_string: None, bytes: 0, limit: window.writer_limit().min(MAX_BYTES) }
    }

    /// Counts bytes that have been added.
    pub fn charge(&mut self, bytes: usize) -> io::Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes <= self.limit {
            return Ok(());
        }
        let limit = amount(self.limit as u64, Unit::Bytes);
        let fix = match self.limit {
            MAX_BYTES => "narrow it with -e, --thread, --from or --to",
            _ => "write JFR, and make this format of it with `jprof convert`",
        };
        let reason =
            format!("the Firefox Profiler's format is built in memory, and this profile needs over {limit}");
        Err(io::Error::new(ErrorKind::OutOfMemory, format!("{reason}; {fix}")))
    }

    pub fn string(&mut self, text: &str) -> io::Result<StringHandle> {
        let string = self.profile.intern_string(&printable(text));
        if is_new(string, &mut self.newest_string) {
            self.charge(cost::STRING + 2 * text.len())?;
        }
        Ok(string)
    }
}

/// Whether a table has just been given this entry. Handles rise in the order in which they are given out.
pub fn is_new<H: Ord + Copy>(handle: H, newest: &mut Option<H>) -> bool {
    let is_new = Some(handle) > *newest;
    *newest = Some(handle).max(*newest);
    is_new
}

pub fn timestamp(time: Nanos) -> Timestamp {
    Timestamp::from_nanos_since_reference(time.0)
}
