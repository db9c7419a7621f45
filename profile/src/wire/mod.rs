//! The records that pass between the launcher and the agent.
//!
//! The launcher listens on a Unix socket and has the JVM load the agent with the argument that
//! [`attach_argument`] makes. The agent connects, reads one [`Request`], and answers with
//! [`Record`]s up to `End` or `Refused`. End of file from the launcher stops a foreground recording.
//!
//! An agent whose last records do not fit into the socket does not wait: it passes a memory file with them, to be read
//! after the socket's end of file.
//!
//! Every message is a tag byte, a little-endian `u32` length, and a body: protobuf for a batch and
//! JSON for the rest. Both skip unknown fields and a reader skips unknown tags, so that one release
//! can stop a recording that another began.

mod batch;
mod context;
mod framing;
mod per_cpu;

use serde::{Deserialize, Serialize};

pub use batch::{Batch, FrameRecord, FunctionRecord, LibraryRecord, Place, SampleRecord, ThreadRecord};
pub use context::{DefinitionRecord, LabelSetRecord, MarkerRecord, ReadingRecord, ValueRecord};
pub use framing::{Decoder, WireError};
pub use per_cpu::{DESCRIPTORS_PER_MESSAGE, Manifest, PerCpuEvents};

use crate::model::{Event, Incident, Nanos, Origin};
use crate::options::Setting;

const ATTACH_PREFIX: &str = "jprof1:";

/// The argument of the attach command `load`: the protocol's version, and the socket as the target sees it.
pub fn attach_argument(socket: &str) -> String {
    format!("{ATTACH_PREFIX}{socket}")
}

/// The socket in an attach argument; `None` if the argument is ordinary agent options, as from `jcmd`.
pub fn socket_of_attach_argument(argument: &str) -> Option<&str> {
    argument.strip_prefix(ATTACH_PREFIX)
}

/// What the launcher wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    /// Record and stream, until `timeout` or end of file: `Progress`*, then windows, then `End`.
    Record,
    /// Begin a background recording, or with the setting `resume` go on with one: `Progress`*, `Status`, `End`.
    Start,
    /// End the background recording and send it: `Status`, one window, `End`. A request that names the recording says
    /// that it has been written, and gets no window.
    Stop,
    /// As `Stop`, but the agent keeps the finished recording until a `Stop`.
    Halt,
    /// Send the background recording so far: `Status`, one window, `End`. A request that names a stopped
    /// recording gets that.
    Dump,
    /// Keep a copy of the background recording up to date: `Status`, then parts for as long as it lasts, then `End`.
    Follow,
    /// Say what is running: `Status`, `End`.
    Status,
    /// List the JVM's generated code: `PerfMap`*, `End`.
    PerfMap,
    /// Try which events work in this JVM: `Probe`*, `End`.
    Probe,
}

/// The one message from the launcher.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// What to do.
    pub verb: Verb,
    /// For `Record` and `Start`, the options; for `Probe`, an `event` setting for each event to try.
    pub settings: Vec<Setting>,
    /// The background recording that is meant. No other is touched.
    #[serde(default)]
    pub recording: Option<RecordingId>,
    /// The perf events that come with it.
    #[serde(default)]
    pub per_cpu: Option<Manifest>,
}

impl Request {
    /// A request that is not about a particular recording.
    pub fn new(verb: Verb, settings: Vec<Setting>) -> Request {
        Request { verb, settings, recording: None, per_cpu: None }
    }
}

/// Tells a JVM's recordings apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordingId(pub u64);

/// What a window has recorded so far. Each one replaces the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    /// The JVM, the window's start, and its length so far. The pid is the JVM's own view of it.
    pub origin: Origin,
    /// The events that `SampleRecord::event` counts through, with their coverage so far.
    pub events: Vec<Event>,
    /// For each method pattern that has matched nothing so far, a clause that says so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmatched: Vec<String>,
    /// For a slice of `--last`, its start since that of the recording, from which its times count. Else 0.
    pub offset: Nanos,
    /// What the conditions of `--when` have done since the recording began.
    pub firings: Firings,
}

/// How often the conditions of `--when` have held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Firings {
    /// The times that one has fired.
    pub fired: u64,
    /// The times that the rate limit has kept one from firing.
    pub suppressed: u64,
    /// The last to fire, and when that was since the Unix epoch.
    pub latest: Option<(Incident, Nanos)>,
    /// Those that have not been written yet.
    pub pending: Vec<Incident>,
}

/// What the agent is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// There is no recording, or only one that has been stopped and written. The rest of the status is then that one's.
    #[default]
    None,
    /// A launcher is recording in the foreground.
    Foreground,
    /// A background recording is running.
    Running,
    /// A background recording has reached its timeout or been halted, and waits for `stop`.
    Finished,
}

/// The answer to `status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// What the agent is doing.
    pub activity: Activity,
    /// The settings that the recording began with.
    pub settings: Vec<Setting>,
    /// The current window.
    pub header: Header,
    /// How long the recording has run, without its pauses.
    pub elapsed: Nanos,
    /// How many samples it has taken.
    pub samples: u64,
    /// How many more they count as, where one stands for several of its event's intervals.
    pub surplus: u64,
    /// The memory that its tables take.
    pub table_bytes: u64,
    /// How many of its samples have lost frames to `[broken: memory_limit]`.
    pub overflowed: u64,
    /// After `Halt` or `Stop`, the files that the agent has itself written, as the target sees them.
    pub written: Vec<String>,
    /// Which recording this is.
    pub recording: Option<RecordingId>,
    /// What the recording has lost for good, a sentence each. With no recording, what the last one lost.
    pub losses: Vec<String>,
    /// Why the agent's files are not up to date, while it still has their samples.
    pub write_error: Option<String>,
    /// The files that the agent wrote for the latest incident of `--when`.
    pub incident_files: Vec<String>,
    /// What it went on from, if it was resumed.
    pub resumed: Option<Resumption>,
}

impl Status {
    /// How long the recording has run since its start, or since it was last resumed.
    pub fn leg_elapsed(&self) -> Nanos {
        Nanos(self.elapsed.0.saturating_sub(self.resumed.as_ref().map_or(0, |it| it.elapsed.0)))
    }
}

/// What a recording had when it was resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resumption {
    /// How many samples it had taken.
    pub samples: u64,
    /// How many more they counted as.
    pub surplus: u64,
    /// How many of them had lost frames to the memory limit.
    pub overflowed: u64,
    /// How long it had run.
    pub elapsed: Nanos,
    /// What is missing of that, a sentence each.
    pub notes: Vec<String>,
}

/// Whether an event works in the target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Probe {
    /// The name that was asked about.
    pub event: String,
    /// Whether it can be recorded.
    pub available: bool,
    /// Why not, or what it cannot see; may be empty.
    pub remark: String,
}

impl Probe {
    /// The setting that asks whether a framework of `--requests` is loaded, and the first answer, which names them.
    pub const FRAMEWORKS: &str = "frameworks";
    /// The second answer: whether hooking a class discards only the compiled code that depends on it.
    pub const SPARES_COMPILED_CODE: &str = "spares compiled code";
}

/// Why the agent has no more to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The request is complete.
    Done,
    /// The application ended.
    JvmExited,
    /// A signal such as SIGTERM ended the JVM.
    JvmKilled,
}

/// A message from the agent. A window is `Header`, then any mix of `Batch` and `Header`, then `WindowEnd`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "a status is rare, and a batch is nearly as large")]
pub enum Record {
    /// The request failed, or the recording cannot go on; the text names the cause and the fix.
    Refused(String),
    /// What the agent is doing before it can record, for the user.
    Progress(String),
    /// The current window so far.
    Header(Header),
    /// Definitions and samples.
    #[serde(skip)]
    Batch(Batch),
    /// The window is complete. Every table starts again from nothing.
    WindowEnd,
    /// The incidents that the last header has pending are to be written now. The window goes on.
    Incident,
    /// To a follower: the tables start again from nothing, and later batches retract nothing from before.
    PartEnd,
    /// The answer to `status`.
    Status(Status),
    /// Whole lines of a `perf-<pid>.map`.
    PerfMap(String),
    /// Whether an event works.
    Probe(Probe),
    /// The last record.
    End(Ending),
}
