//! What a recording is asked to do and by whom, and how it begins to sample.

use std::cell::OnceCell;
use std::sync::Arc;

use jprof_profile::options::{Options, Recompile, Setting};
use jprof_profile::wire::{Activity, Record, RecordingId, Resumption, Status};

use super::background::Background;
use super::connection::Connection;
use super::files::Files;
use super::foreground::Foreground;
use super::keeper::Keeper;
use super::preparation::Preparation;
use super::rolling::RollingBackground;
use super::schedule::Schedule;
use super::stopped::{self, Stopped};
use super::{executors, exit};
use crate::console::warn;
use crate::headroom;
use crate::jvm::api_classes::Watch;
use crate::jvm::{Jni, Jvm};
use crate::recording::Recording;

/// Who asked for the recording.
pub enum Client {
    /// The options of `-agentpath` did.
    StartUp,
    /// The options of an attach did, as from `jcmd`.
    Attach,
    /// `jprof start`, which leaves once sampling has begun.
    Starter(Connection),
    /// A launcher that takes the samples.
    Foreground(Connection),
}

impl Client {
    /// Passes a refusal on to the launcher, and gives it back.
    pub fn refuse(self, message: String) -> String {
        if let Client::Starter(connection) | Client::Foreground(connection) = self {
            connection.refuse(message.clone());
        }
        message
    }

    /// The launcher, if it is one.
    pub fn connection(&mut self) -> Option<&mut Connection> {
        match self {
            Client::Starter(connection) | Client::Foreground(connection) => Some(connection),
            Client::StartUp | Client::Attach => None,
        }
    }

    /// Opens the files that the JVM is to write.
    pub fn open_files(&mut self, options: &Options) -> Result<Option<Files>, String> {
        let kernel_names =
            self.connection().and_then(|connection| connection.per_cpu.as_mut()?.kernel_names.take());
        match self {
            Client::Foreground(_) => Ok(None),
            // Nobody is there to try again, and the disk may be back by the time that it is needed.
            Client::StartUp => Files::open(options, kernel_names, |refusal| {
                warn(&format!("{refusal}; recording all the same"));
                Ok(())
            }),
            Client::Attach | Client::Starter(_) => Files::open(options, kernel_names, Err),
        }
    }
}

/// How far a recording has come.
pub enum Stage {
    Recompiling(Box<Preparation>, Client, Option<Files>),
    Foreground(Box<Recording>, Foreground),
    Background(Box<Recording>, Box<dyn Keeper>),
    Over,
}

/// What a recording is asked to do.
pub struct Plan {
    pub id: RecordingId,
    pub jvm: &'static Jvm,
    pub jni: Jni,
    pub settings: Vec<Setting>,
    pub options: Options,
    /// Set once sampling has begun, which does not wait for the search of the loaded classes.
    pub api: OnceCell<Watch>,
    /// Set once sampling has begun.
    pub schedule: Option<Schedule>,
    /// The recording that it goes on with, until sampling has begun.
    pub stopped: Option<Arc<Stopped>>,
    /// What it has gone on from.
    pub resumed: Option<Resumption>,
}

impl Plan {
    /// The status, without what is known only of its files.
    pub fn status(&self, activity: Activity, recording: Option<&Recording>) -> Status {
        let mut status = Status {
            activity,
            settings: self.settings.clone(),
            recording: Some(self.id),
            resumed: self.resumed.clone(),
            ..Status::default()
        };
        if let Some(recording) = recording {
            (status.header, status.samples) = (recording.header(), recording.collector.tables.added);
            status.surplus = recording.collector.tables.surplus;
            status.table_bytes = recording.collector.tables.bytes() as u64;
            status.overflowed = recording.collector.tables.overflowed;
            status.losses.extend(recording.failure.clone());
            status.elapsed = if recording.is_running() {
                recording.began.elapsed().into()
            } else {
                status.header.offset.saturating_add(status.header.origin.duration)
            };
        }
        if let Some(earlier) = &self.resumed {
            status.samples += earlier.samples;
            status.surplus += earlier.surplus;
            status.overflowed += earlier.overflowed;
            status.elapsed = status.elapsed.saturating_add(earlier.elapsed);
        }
        status
    }

    /// Begins to sample. The client hears of a failure too.
    pub fn sample(
        &mut self,
        mut client: Client,
        files: Option<Files>,
        notes: Vec<String>,
    ) -> Result<Stage, String> {
        let mut sampling = self.options.sampling.clone();
        if sampling.recompile == Recompile::Thoroughly {
            sampling.recompile = Recompile::Hottest;
        }
        let per_cpu = client.connection().and_then(|connection| connection.per_cpu.take());
        let mut recording = match Recording::start(self.jvm, self.jni, &sampling, per_cpu) {
            Ok(recording) => Box::new(recording),
            Err(message) => return Err(client.refuse(message)),
        };
        notes.into_iter().for_each(|note| recording.note(note));
        self.schedule = Some(Schedule::new(&sampling, recording.began));
        let stopped = self.stopped.take();
        stopped::forget();
        let (earlier, resumed) = stopped.as_ref().map(|it| it.resume_with(&self.options)).unzip();
        let (earlier, missing) = (earlier.flatten(), resumed.iter().flat_map(|it| &it.notes));
        // Legs that are kept have their own notes.
        missing.filter(|_| earlier.is_none()).for_each(|note| recording.note_on_window(note.clone()));
        self.resumed = resumed;
        executors::reset(sampling.has_spans());
        self.api.get_or_init(|| Watch::begin(self.jvm, self.jni)).set_recording(self.id.0);
        match client {
            Client::Foreground(connection) => {
                let limit = sampling.memory_limit.min(headroom::memory().unwrap_or(u64::MAX) / 2);
                let foreground = Foreground::new(connection, &mut recording, limit as usize);
                return Ok(Stage::Foreground(recording, foreground));
            }
            Client::Starter(mut connection) => {
                connection.send(&Record::Status(self.status(Activity::Running, Some(&recording))));
                connection.end();
            }
            // A file that is continued lacks nothing.
            Client::StartUp | Client::Attach if self.options.destination.jfr.is_continued => {}
            Client::StartUp | Client::Attach => {
                self.resumed.iter().flat_map(|it| &it.notes).for_each(|note| warn(note))
            }
        }
        let sends_at_once = exit::ends_out_of_memory(self.jvm);
        let background: Box<dyn Keeper> = match sampling.rolling {
            Some(rolling) => Box::new(RollingBackground::new(rolling, files, sends_at_once, &mut recording)),
            None => Box::new(Background::new(&self.options, files, earlier, sends_at_once, &mut recording)),
        };
        Ok(Stage::Background(recording, background))
    }
}
