//! What a chunk says about itself: its JVM, its events and its settings.

use super::constants::Record;
use super::settings::Settings;
use super::sources::{SAMPLE_TYPES, Source};
use crate::formats::input::{Problem, limits};
use crate::formats::jfr::FORMAT_VERSION;
use crate::model::{Event, Jvm, Origin};

/// The types that `ChunkInfo::add` takes.
pub const DESCRIBING_TYPES: [&str; 7] = [
    "jdk.JVMInformation",
    "jdk.InitialSystemProperty",
    "jdk.ActiveSetting",
    "jdk.CPUTimeSamplesLost",
    "jdk.DataLoss",
    "jprof.Jvm",
    "jprof.Trust",
];

/// What a chunk says about itself.
#[derive(Default)]
pub struct ChunkInfo {
    origin: Origin,
    /// A number that is particular to the JVM, and the same in all of its chunks.
    pub process: Option<u64>,
    /// `java.class.path`, which tells where the path of a jar ends.
    class_path: String,
    /// jprof's events by number, with the source of the standard type that each is stored as.
    pub own_events: Vec<(Event, Option<Source>)>,
    pub is_from_newer_jprof: bool,
    pub lost_cpu_time_samples: u64,
    /// Whether the JDK's recorder ran out of buffers.
    pub has_lost_events: bool,
    pub settings: Settings,
}

impl ChunkInfo {
    /// Takes in an event of one of the `DESCRIBING_TYPES`.
    pub fn add(&mut self, type_name: &str, record: Record) -> Result<(), Problem> {
        match type_name {
            "jdk.JVMInformation" => {
                self.origin.jvm_name = record.text("jvmName").to_owned();
                self.origin.jvm_version = short_version(record.text("jvmVersion")).to_owned();
                self.origin.command = record.text("javaArguments").to_owned();
                self.origin.main_path = record.text("mainPath").to_owned();
                self.origin.pid = record.number("pid") as u32;
                self.process = Some(record.number("jvmStartTime") << 22 ^ record.number("pid"));
            }
            "jprof.Jvm" => {
                let jvm = serde_json::from_str(record.text("definition")).ok();
                let has_room = self.origin.jvms.len() < Origin::MAX_JVMS;
                self.origin.jvms.extend(jvm.filter(|_: &Jvm| has_room));
            }
            "jdk.InitialSystemProperty" => {
                if record.text("key") == "java.class.path" {
                    self.class_path = record.text("value").to_owned();
                }
            }
            "jdk.ActiveSetting" => self.settings.add(record)?,
            "jdk.DataLoss" => self.has_lost_events = true,
            "jdk.CPUTimeSamplesLost" => {
                self.lost_cpu_time_samples =
                    self.lost_cpu_time_samples.saturating_add(record.number("lostSamples"))
            }
            _ => self.add_own_event(record)?,
        }
        Ok(())
    }

    /// An appended recording describes its events again each time, and the last description counts.
    fn add_own_event(&mut self, record: Record) -> Result<(), Problem> {
        self.is_from_newer_jprof |= record.number("formatVersion") > FORMAT_VERSION;
        if let Ok(Some(names)) = serde_json::from_str::<Option<Vec<String>>>(record.text("application")) {
            self.origin.application = None;
            self.origin.add_application(names);
        }
        let event = serde_json::from_str(record.text("definition"))
            .map_err(|_| Problem::Damaged("the definition of an event is not valid".into()))?;
        let stored_as = SAMPLE_TYPES.iter().find(|it| it.0 == record.text("storedAs")).map(|it| it.1);
        match self.own_events.get_mut(record.number("event") as usize) {
            Some(earlier) => *earlier = (event, stored_as),
            None => self.own_events.push((event, stored_as)),
        }
        limits::EVENTS.check(self.own_events.len())
    }

    /// The JVM and its program. Its options and system properties, which may hold passwords, are never read.
    pub fn origin(&self) -> Origin {
        let mut origin = self.origin.clone();
        origin.set_command(&self.origin.command, [self.origin.main_path.as_str(), &self.class_path]);
        origin
    }

    /// Whether the JDK's recorder wrote the chunk.
    pub fn is_from_jdk(&self) -> bool {
        self.own_events.is_empty() && !self.settings.are_async_profilers()
    }

    /// The position among `own_events` of the event that a source belongs to.
    pub fn own_event(&self, source: Source) -> Option<usize> {
        match source {
            Source::Numbered(number) => Some(number as usize).filter(|&at| at < self.own_events.len()),
            _ => self.own_events.iter().position(|(_, stored_as)| *stored_as == Some(source)),
        }
    }
}

/// The version in the JDK's `OpenJDK 64-Bit Server VM (17.0.15+6) for linux-amd64 JRE (17.0.15+6), built on ...`.
fn short_version(text: &str) -> &str {
    let inner = text.split_once(" JRE (").and_then(|(_, rest)| rest.split_once(')'));
    inner.map_or(text, |(version, _)| version)
}
