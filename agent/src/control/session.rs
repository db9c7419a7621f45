//! A recording with its options, its timeout and windows, and the place where its samples go.

use std::time::{Duration, Instant};

use jprof_profile::options::{Options, Recompile, Setting};
use jprof_profile::wire::{Activity, Ending, Record, Status};

use super::connection::Connection;
use super::files::Files;
use super::stream::Stream;
use crate::collector::Mark;
use crate::console::complain;
use crate::jvm::Jvm;
use crate::jvm::jni::Jni;
use crate::recompile::preparation::Preparation;
use crate::recording::Recording;

/// A finished recording has nothing to do but wait for a command.
const AT_REST: Duration = Duration::from_secs(3600);

/// Who asked for the recording.
pub enum Client {
    /// Agent options did.
    None,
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
            Client::None => None,
        }
    }
}

enum Sink {
    Stream(Stream),
    /// The tables keep the samples. The files, if any, have not been finished.
    Kept(Option<Files>),
}

enum Stage {
    Recompiling(Box<Preparation>, Client, Option<Files>),
    Sampling(Box<Recording>, Sink),
}

/// The JVM's one recording.
pub struct Session {
    plan: Plan,
    stage: Stage,
    /// The windows that have been completed.
    windows: u32,
}

struct Plan {
    jvm: &'static Jvm,
    jni: Jni,
    settings: Vec<Setting>,
    options: Options,
    /// The files that were written when the recording was halted.
    written: Vec<String>,
}

impl Plan {
    fn status(&self, activity: Activity, recording: Option<&Recording>) -> Status {
        let mut status = Status { activity, settings: self.settings.clone(), ..Status::default() };
        if let Some(recording) = recording {
            (status.header, status.samples) = (recording.header(), recording.collector.tables.added);
            status.elapsed = if recording.is_running() {
                recording.began.elapsed().into()
            } else {
                status.header.origin.duration
            };
        }
        status
    }

    fn sample(&self, client: Client, files: Option<Files>, notes: Vec<String>) -> Result<Stage, String> {
        let mut sampling = self.options.sampling.clone();
        if sampling.recompile == Recompile::Thoroughly {
            sampling.recompile = Recompile::Hottest;
        }
        let mut recording = match Recording::start(self.jvm, self.jni, &sampling) {
            Ok(recording) => Box::new(recording),
            Err(message) => return Err(client.refuse(message)),
        };
        notes.into_iter().for_each(|note| recording.note(note));
        let sink = match client {
            Client::Foreground(connection) => {
                Sink::Stream(Stream::new(connection, &recording, self.options.sampling.memory_limit as usize))
            }
            Client::Starter(mut connection) => {
                connection.send(&Record::Status(self.status(Activity::Running, Some(&recording))));
                connection.end(Ending::Done);
                Sink::Kept(files)
            }
            Client::None => Sink::Kept(files),
        };
        Ok(Stage::Sampling(recording, sink))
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
        let prepare = |options: Options| {
            let files = if matches!(client, Client::Foreground(_)) { None } else { Files::open(&options)? };
            let is_thorough = options.sampling.recompile == Recompile::Thoroughly;
            let preparation = is_thorough.then(|| Preparation::start(jvm, jni)).transpose()?;
            Ok((options, files, preparation))
        };
        let (options, files, preparation) =
            match Options::from_settings(&settings).map_err(|error| error.0).and_then(prepare) {
                Ok(prepared) => prepared,
                Err(message) => return Err(client.refuse(message)),
            };
        let plan = Plan { jvm, jni, settings, options, written: Vec::new() };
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
        Ok(Session { plan, stage, windows: 0 })
    }

    /// Whether sampling has yet to begin.
    pub fn is_preparing(&self) -> bool {
        matches!(self.stage, Stage::Recompiling(..))
    }

    /// What kind of recording this is.
    pub fn activity(&self) -> Activity {
        match &self.stage {
            Stage::Recompiling(_, Client::Foreground(_), _) | Stage::Sampling(_, Sink::Stream(_)) => {
                Activity::Foreground
            }
            Stage::Sampling(recording, _) if !recording.is_running() => Activity::Finished,
            _ => Activity::Running,
        }
    }

    /// The answer to `status`.
    pub fn status(&self) -> Status {
        match &self.stage {
            Stage::Recompiling(..) => self.plan.status(self.activity(), None),
            Stage::Sampling(recording, _) => self.plan.status(self.activity(), Some(recording)),
        }
    }

    /// When the current window and the whole recording are over.
    fn deadlines(&self, began: Instant) -> (Option<Instant>, Option<Instant>) {
        let sampling = &self.plan.options.sampling;
        let after = |span: Option<Duration>| span.and_then(|span| began.checked_add(span));
        (
            after(sampling.window.and_then(|window| window.checked_mul(self.windows + 1))),
            after(sampling.timeout),
        )
    }

    /// How long until the next call of `tick`.
    pub fn tick_length(&self) -> Duration {
        match &self.stage {
            Stage::Recompiling(preparation, ..) => preparation.tick_length(),
            Stage::Sampling(recording, _) if !recording.is_running() => AT_REST,
            Stage::Sampling(recording, _) => {
                let (window, timeout) = self.deadlines(recording.began);
                let left = window
                    .into_iter()
                    .chain(timeout)
                    .map(|end| end.saturating_duration_since(Instant::now()));
                left.fold(recording.tick_length(), Duration::min)
            }
        }
    }

    /// Does what is due, and gives the session back unless it is over.
    pub fn tick(mut self) -> Option<Session> {
        let Stage::Sampling(recording, _) = &self.stage else { return self.tick_recompiling() };
        let (window_end, timeout) = self.deadlines(recording.began);
        let Stage::Sampling(recording, sink) = &mut self.stage else { return None };
        recording.tick();
        let hung_up = if let Sink::Stream(stream) = sink { stream.connection.has_hung_up() } else { false };
        let now = Instant::now();
        if hung_up || timeout.is_some_and(|timeout| now >= timeout) || !recording.is_running() {
            return self.finish(Ending::Done);
        }
        if let Some(window) =
            self.plan.options.sampling.window.filter(|_| window_end.is_some_and(|end| now >= end))
        {
            self.windows = ((now - recording.began).as_nanos() / window.as_nanos()) as u32;
            sink.next_window(recording);
        }
        sink.tick(recording);
        Some(self)
    }

    fn tick_recompiling(self) -> Option<Session> {
        let Session { plan, stage: Stage::Recompiling(mut preparation, mut client, files), windows } = self
        else {
            return None;
        };
        if client.connection().is_some_and(Connection::has_hung_up) {
            client.refuse("interrupted before recording began".into());
            return None;
        }
        let stage = match preparation.tick() {
            None => Stage::Recompiling(preparation, client, files),
            Some(notes) => {
                drop(preparation);
                let is_unheard = matches!(client, Client::None);
                plan.sample(client, files, notes)
                    .inspect_err(|message| _ = is_unheard.then(|| complain(message)))
                    .ok()?
            }
        };
        Some(Session { plan, stage, windows })
    }

    /// Stops, and delivers the recording. It is given back if it has nowhere to go but a later `stop`.
    pub fn finish(self, ending: Ending) -> Option<Session> {
        let (mut recording, sink) = match self.stage {
            Stage::Sampling(recording, sink) => (recording, sink),
            Stage::Recompiling(_, client, _) => {
                client.refuse("the JVM exited before recording began".into());
                return None;
            }
        };
        recording.stop();
        match sink {
            Sink::Stream(stream) => stream.finish(&mut recording, ending),
            Sink::Kept(files) => {
                if files.is_none_or(|files| {
                    files.finish(&recording).inspect_err(|message| complain(message)).is_err()
                }) {
                    return Some(Session { stage: Stage::Sampling(recording, Sink::Kept(None)), ..self });
                }
            }
        }
        None
    }

    /// Sends the current window of a kept recording.
    pub fn dump(&mut self, connection: &mut Connection) {
        self.send_window(connection);
    }

    /// Stops a kept recording, writes its files, and sends its last window.
    pub fn stop(&mut self, connection: &mut Connection) {
        let Stage::Sampling(recording, Sink::Kept(files)) = &mut self.stage else { return };
        recording.stop();
        match files.take().map(|files| files.finish(recording)) {
            Some(Ok(paths)) => {
                self.plan.written = paths.iter().map(|path| path.display().to_string()).collect()
            }
            Some(Err(message)) => connection.send(&Record::Progress(message)),
            None => {}
        }
        self.send_window(connection);
    }

    fn send_window(&mut self, connection: &mut Connection) {
        let activity = self.activity();
        let Stage::Sampling(recording, _) = &mut self.stage else { return };
        recording.flush();
        let status =
            Status { written: self.plan.written.clone(), ..self.plan.status(activity, Some(recording)) };
        let header = Record::Header(status.header.clone());
        connection.send(&Record::Status(status));
        connection.send(&header);
        Mark::default()
            .advance(&recording.collector.tables, |batch| connection.send_now(&Record::Batch(batch)));
        connection.send(&Record::WindowEnd);
    }
}

impl Sink {
    fn tick(&mut self, recording: &mut Recording) {
        match self {
            Sink::Stream(stream) => stream.tick(recording),
            Sink::Kept(files) => {
                if recording.collector.tables.needs_compaction() {
                    recording.collector.tables.compact();
                    files.iter_mut().for_each(Files::restart);
                }
                files.iter_mut().for_each(|files| files.tick(recording));
            }
        }
    }

    /// While the receiver is behind, the window just goes on, so that nothing piles up.
    fn next_window(&mut self, recording: &mut Recording) {
        recording.flush();
        match self {
            Sink::Stream(stream) => _ = stream.has_room().then(|| stream.next_window(recording)),
            Sink::Kept(Some(files)) if files.has_room() => files.next_window(recording),
            Sink::Kept(_) => {}
        }
    }
}
