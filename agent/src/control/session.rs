//! A recording with its options, its timeout and windows, and the place where its samples go.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use jprof_profile::options::{Options, Recompile, Setting};
use jprof_profile::wire::{Activity, Ending, Record, RecordingId, Status};
use jprof_sampler::clock;

use super::background::Background;
use super::connection::Connection;
use super::files::{Files, Writer};
use super::foreground::Foreground;
use super::keeper::Keeper;
use super::preparation::Preparation;
use super::rolling::RollingBackground;
use super::{executors, exit, losses};
use crate::console::{self, complain, warn};
use crate::jvm::api_classes::Watch;
use crate::jvm::{Jni, Jvm};
use crate::recording::Recording;
use crate::{failure, headroom};

/// A finished recording has nothing to do but wait for a command.
const AT_REST: Duration = Duration::from_secs(3600);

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

    fn connection(&mut self) -> Option<&mut Connection> {
        match self {
            Client::Starter(connection) | Client::Foreground(connection) => Some(connection),
            Client::StartUp | Client::Attach => None,
        }
    }

    fn open_files(&mut self, options: &Options) -> Result<Option<Files>, String> {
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

enum Stage {
    Recompiling(Box<Preparation>, Client, Option<Files>),
    Foreground(Box<Recording>, Foreground),
    Background(Box<Recording>, Box<dyn Keeper>),
    Over,
}

/// The JVM's one recording.
pub struct Session {
    plan: Plan,
    stage: Stage,
    /// The windows that have been completed.
    windows: u32,
    /// Whether a background recording has stopped, and waits for `stop`.
    is_finished: bool,
    /// The files that were written then.
    written: Option<Vec<String>>,
    /// Whether the application has stopped it, so that the next recording may take its place.
    pub is_released: bool,
}

struct Plan {
    id: RecordingId,
    jvm: &'static Jvm,
    jni: Jni,
    settings: Vec<Setting>,
    options: Options,
    /// Set once sampling has begun, which does not wait for the search of the loaded classes.
    api: OnceCell<Watch>,
}

impl Plan {
    fn status(&self, activity: Activity, recording: Option<&Recording>) -> Status {
        let mut status = Status {
            activity,
            settings: self.settings.clone(),
            recording: Some(self.id),
            ..Status::default()
        };
        if let Some(recording) = recording {
            (status.header, status.samples) = (recording.header(), recording.collector.tables.added);
            status.table_bytes = recording.collector.tables.bytes() as u64;
            status.overflowed = recording.collector.tables.overflowed;
            status.losses.extend(recording.failure.clone());
            status.elapsed = if recording.is_running() {
                recording.began.elapsed().into()
            } else {
                status.header.offset.saturating_add(status.header.origin.duration)
            };
        }
        status
    }

    fn sample(&self, mut client: Client, files: Option<Files>, notes: Vec<String>) -> Result<Stage, String> {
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
            Client::StartUp | Client::Attach => {}
        }
        let sends_at_once = exit::ends_out_of_memory(self.jvm);
        let background: Box<dyn Keeper> = match sampling.rolling {
            Some(rolling) => Box::new(RollingBackground::new(rolling, files, sends_at_once, &mut recording)),
            None => Box::new(Background::new(&self.options, files, sends_at_once, &mut recording)),
        };
        Ok(Stage::Background(recording, background))
    }
}

impl Session {
    /// Begins to sample, or to prepare for it. The client hears of a failure too.
    pub fn begin(
        jvm: &'static Jvm,
        jni: Jni,
        settings: Vec<Setting>,
        mut client: Client,
    ) -> Result<Session, String> {
        failure::clear();
        let prepare = |options: Options| {
            console::direct(&options.log);
            let files = client.open_files(&options)?;
            if files.is_some() {
                exit::watch_out_of_memory(jvm);
            }
            let is_thorough = options.sampling.recompile == Recompile::Thoroughly;
            let preparation = is_thorough.then(|| Preparation::start(jvm, jni)).transpose()?;
            Ok((options, files, preparation))
        };
        let (options, files, preparation) =
            match Options::from_settings(&settings).map_err(|error| error.0).and_then(prepare) {
                Ok(prepared) => prepared,
                Err(message) => return Err(client.refuse(message)),
            };
        let plan = Plan { id: RecordingId(clock::now()), jvm, jni, settings, options, api: OnceCell::new() };
        let stage = match preparation {
            Some(preparation) => {
                if let Some(connection) = client.connection() {
                    connection.send_now(&Record::Progress(
                        "recompiling hot code that lacks exact debug information".into(),
                    ));
                }
                Stage::Recompiling(preparation.into(), client, files)
            }
            None => plan.sample(client, files, Vec::new())?,
        };
        Ok(Session { plan, stage, windows: 0, is_finished: false, written: None, is_released: false })
    }

    /// Which recording this is.
    pub fn id(&self) -> RecordingId {
        self.plan.id
    }

    /// Whether sampling has yet to begin.
    pub fn is_preparing(&self) -> bool {
        matches!(self.stage, Stage::Recompiling(..))
    }

    /// Whether nothing is left of it.
    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    /// What kind of recording this is.
    pub fn activity(&self) -> Activity {
        match &self.stage {
            Stage::Recompiling(_, Client::Foreground(_), _) | Stage::Foreground(..) => Activity::Foreground,
            _ if self.is_finished => Activity::Finished,
            _ => Activity::Running,
        }
    }

    fn recording(&self) -> Option<&Recording> {
        match &self.stage {
            Stage::Foreground(recording, _) | Stage::Background(recording, _) => Some(recording),
            Stage::Recompiling(..) | Stage::Over => None,
        }
    }

    /// The answer to `status`.
    pub fn status(&self) -> Status {
        let mut status = Status {
            written: self.written.clone().unwrap_or_default(),
            ..self.plan.status(self.activity(), self.recording())
        };
        if let Stage::Background(_, background) = &self.stage {
            background.describe(&mut status);
        }
        status
    }

    /// When the current window and the whole recording are over.
    fn deadlines(&self) -> [Option<Instant>; 2] {
        let sampling = &self.plan.options.sampling;
        let window_end = sampling.window.and_then(|window| window.checked_mul(self.windows + 1));
        [window_end, sampling.timeout].map(|span| self.recording()?.began.checked_add(span?))
    }

    /// How long until the next call of `tick`.
    pub fn tick_length(&self) -> Duration {
        if let Stage::Recompiling(preparation, ..) = &self.stage {
            return preparation.tick_length();
        }
        let Some(recording) = self.recording().filter(|_| !self.is_finished) else { return AT_REST };
        let left =
            self.deadlines().into_iter().flatten().map(|end| end.saturating_duration_since(Instant::now()));
        left.fold(recording.tick_length(), Duration::min)
    }

    /// Does what is due.
    pub fn tick(&mut self) {
        let [window_end, timeout] = self.deadlines();
        let (recording, hung_up) = match &mut self.stage {
            Stage::Foreground(recording, foreground) => (recording, foreground.connection.has_hung_up()),
            Stage::Background(recording, _) if !self.is_finished => (recording, false),
            Stage::Recompiling(..) => return self.tick_recompiling(),
            Stage::Background(..) | Stage::Over => return,
        };
        executors::hook_if_wanted(self.plan.jvm, recording);
        recording.tick();
        let now = Instant::now();
        if hung_up || timeout.is_some_and(|timeout| now >= timeout) || !recording.is_running() {
            return self.finish();
        }
        let window = self.plan.options.sampling.window.filter(|_| window_end.is_some_and(|end| now >= end));
        if let Some(window) = window {
            self.windows = ((now - recording.began).as_nanos() / window.as_nanos()) as u32;
            recording.flush();
        }
        match &mut self.stage {
            Stage::Foreground(recording, foreground) => {
                // While the launcher is behind, the window just goes on, so that nothing piles up.
                if window.is_some() && foreground.has_room() {
                    foreground.next_window(recording);
                }
                self.plan
                    .options
                    .sampling
                    .rolling
                    .iter()
                    .for_each(|rolling| foreground.roll(recording, rolling));
                foreground.tick(recording);
            }
            Stage::Background(recording, background) => {
                window.inspect(|_| background.next_window(recording));
                background.tick(recording);
            }
            Stage::Recompiling(..) | Stage::Over => {}
        }
    }

    fn tick_recompiling(&mut self) {
        let Stage::Recompiling(preparation, client, _) = &mut self.stage else { return };
        let outcome = match failure::check() {
            Ok(()) if client.connection().is_some_and(Connection::has_hung_up) => {
                Err("interrupted before recording began")
            }
            sound => sound.map(|()| preparation.tick()),
        };
        let Some(outcome) = outcome.transpose() else { return };
        let Stage::Recompiling(preparation, mut client, files) = self.take_stage() else { return };
        drop(preparation);
        let is_unheard = client.connection().is_none();
        let stage = match outcome {
            Ok(notes) => self.plan.sample(client, files, notes),
            Err(message) => Err(client.refuse(message.into())),
        };
        match stage {
            Ok(stage) => self.stage = stage,
            Err(message) if is_unheard => losses::tell(message),
            Err(_) => {}
        }
    }

    fn take_stage(&mut self) -> Stage {
        std::mem::replace(&mut self.stage, Stage::Over)
    }

    /// The recording has ended by itself. A background one stays for `stop`, unless its files have been written.
    fn finish(&mut self) {
        self.halt();
        if let Stage::Background(recording, _) = &self.stage {
            let status = self.status();
            recording.failure.iter().chain(&status.write_error).for_each(|message| complain(message));
            if self.written.is_none() {
                return;
            }
            losses::remember(status.losses);
        }
        self.close(Ending::Done);
    }

    /// Stops a background recording and writes its files, unless that has been done.
    pub fn halt(&mut self) {
        let Stage::Background(recording, background) = &mut self.stage else { return };
        self.is_finished = true;
        self.plan.api.get().inspect(|api| api.set_recording(0));
        recording.stop();
        if self.written.is_none()
            && let Some(paths) = background.write(recording)
        {
            self.written = Some(paths.iter().map(|path| path.display().to_string()).collect());
        }
    }

    /// The process is about to end: sends a background recording's samples to whoever is to write it, and closes.
    ///
    /// Flushing and stopping may wait for a safepoint that never comes, so what is at hand is sent before each. There
    /// is no `ending` when the exiting thread is known to hold up every safepoint, and then nothing is stopped.
    pub fn exit(&mut self, ending: Option<Ending>) {
        if let Stage::Background(recording, background) = &mut self.stage {
            background.send(recording);
            recording.flush();
            background.send(recording);
            if ending.is_some() {
                recording.stop();
                background.send(recording);
            }
        }
        if let Some(ending) = ending {
            self.close(ending);
        }
    }

    /// Stops, tells a launcher that waits how the recording has ended, and lets go of everything.
    pub fn close(&mut self, ending: Ending) {
        match self.take_stage() {
            Stage::Foreground(mut recording, foreground) => {
                recording.stop();
                foreground.finish(&recording, ending);
            }
            Stage::Background(mut recording, background) => {
                recording.stop();
                // No launcher is there to say it.
                if ending != Ending::Done || self.is_finished && self.plan.options.sampling.timeout.is_some()
                {
                    recording.unmatched().iter().for_each(|clause| warn(clause));
                    background.closing_remark().inspect(|remark| warn(remark));
                }
                background.close(ending);
            }
            Stage::Recompiling(_, client, _) => {
                _ = client.refuse("the JVM exited before recording began".into())
            }
            Stage::Over => {}
        }
    }

    /// Sends the status and the current window of a background recording.
    pub fn dump(&mut self, connection: &mut Connection) -> Result<(), String> {
        if let Stage::Background(recording, _) = &mut self.stage {
            recording.flush_for_dump();
        }
        connection.send(&Record::Status(self.status()));
        match &mut self.stage {
            Stage::Background(recording, background) => {
                recording.with_held_markers(|recording| background.send_window(connection, recording))
            }
            _ => Ok(()),
        }
    }

    /// Sends the current window of a background recording to a writer that has had nothing yet.
    pub fn copy_to(&mut self, writer: &Writer) {
        if let Stage::Background(recording, background) = &mut self.stage {
            recording.flush_for_dump();
            recording.with_held_markers(|recording| background.copy_window(writer, recording));
        }
    }

    /// Frees a recording that has been halted, unless this is its only copy. It then stays until the next begins.
    pub fn release(&mut self) {
        match &self.stage {
            Stage::Background(_, background) if !background.has_receiver() => self.is_released = true,
            _ => self.close(Ending::Done),
        }
    }

    /// Keeps a launcher's copy of a background recording current.
    pub fn follow(&mut self, connection: Connection) {
        let status = self.status();
        if let Stage::Background(recording, background) = &mut self.stage {
            background.follow(connection, status, recording);
        }
    }
}
