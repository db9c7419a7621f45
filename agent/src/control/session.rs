//! A recording with its options, its timeout and windows, and the place where its samples go.

use std::cell::OnceCell;
use std::time::Duration;

use jprof_profile::options::{Options, Recompile, Setting, resumed_settings};
use jprof_profile::wire::{Activity, Ending, Record, RecordingId, Status};
use jprof_sampler::clock;

use super::connection::Connection;
use super::files::{Files, Flushing, Writer};
use super::plan::{Client, Plan, Stage};
use super::preparation::Preparation;
use super::schedule::{Due, Schedule};
use super::stopped::{self, Room, Stopped};
use super::{executors, exit, losses};
use crate::console::{self, complain, warn};
use crate::failure;
use crate::jvm::{Jni, Jvm};
use crate::recording::Recording;

/// A finished recording has nothing to do but wait for a command.
const AT_REST: Duration = Duration::from_secs(3600);

/// The JVM's one recording.
pub struct Session {
    plan: Plan,
    stage: Stage,
    /// Whether a background recording has stopped, and waits for `stop`.
    is_finished: bool,
    /// The files that were written then.
    written: Option<Vec<String>>,
    /// Whether the application has stopped it but it could be neither written nor set aside, so that the next recording may take its place.
    pub is_released: bool,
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
        let resumes = settings.contains(&Setting::flag("resume")) && !matches!(client, Client::Foreground(_));
        let stopped = resumes.then(stopped::last).flatten();
        let settings = match &stopped {
            Some(stopped) => resumed_settings(&stopped.status.settings, &settings),
            None => settings,
        };
        let prepare = |mut options: Options| {
            let written =
                stopped.as_ref().filter(|it| !it.status.written.is_empty()).and_then(|it| it.options());
            options.destination.jfr.is_continued = written.is_some_and(|it| options.continues_files_of(&it));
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
        let (id, api) = (RecordingId(clock::now()), OnceCell::new());
        let mut plan = Plan { id, jvm, jni, settings, options, api, schedule: None, stopped, resumed: None };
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
        Ok(Session { plan, stage, is_finished: false, written: None, is_released: false })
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
            background.files().inspect(|files| files.describe(&mut status));
        }
        status
    }

    /// How long until the next call of `tick`.
    pub fn tick_length(&self) -> Duration {
        if let Stage::Recompiling(preparation, ..) = &self.stage {
            return preparation.tick_length();
        }
        let Some(recording) = self.recording().filter(|_| !self.is_finished) else { return AT_REST };
        let left = self.plan.schedule.iter().filter_map(Schedule::time_left);
        left.fold(recording.tick_length(), Duration::min)
    }

    /// Does what is due.
    pub fn tick(&mut self) {
        let (recording, hung_up) = match &mut self.stage {
            Stage::Foreground(recording, foreground) => (recording, foreground.connection.has_hung_up()),
            Stage::Background(recording, _) if !self.is_finished => (recording, false),
            Stage::Recompiling(..) => return self.tick_recompiling(),
            Stage::Background(..) | Stage::Over => return,
        };
        executors::hook_if_wanted(self.plan.jvm, recording);
        recording.tick();
        let due = self.plan.schedule.as_mut().map_or(Due::Nothing, Schedule::take_due);
        if hung_up || due == Due::Timeout || !recording.is_running() {
            return self.finish();
        }
        if due == Due::WindowEnd {
            recording.flush();
        }
        match &mut self.stage {
            Stage::Foreground(recording, foreground) => {
                // While the launcher is behind, the window just goes on, so that nothing piles up.
                if due == Due::WindowEnd && foreground.has_room() {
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
                if due == Due::WindowEnd {
                    background.next_window(recording);
                }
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
            return self.set_aside(false);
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
                let sampling = &self.plan.options.sampling;
                let has_timeout = sampling.timeout.is_some() || sampling.timeout_at.is_some();
                if ending != Ending::Done || self.is_finished && has_timeout {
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
        let is_in_place = matches!(&self.stage, Stage::Background(_, it) if it.files().is_some_and(|files| files.is_in_place));
        if let Some(flushing) = is_in_place.then(|| self.flush_files()).flatten() {
            // The status tells of a failure.
            let _ = flushing.wait();
        } else if let Stage::Background(recording, _) = &mut self.stage {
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

    /// Ends a background recording for good or for a `resume`, and keeps it in little memory and with no thread.
    ///
    /// `is_fetched` says that it has been written, if not to files of its own.
    pub fn set_aside(&mut self, is_fetched: bool) {
        let Stage::Background(recording, _) = &mut self.stage else { return };
        recording.stop();
        let is_written = is_fetched || self.written.is_some();
        let activity = if is_written { Activity::None } else { Activity::Finished };
        let status = Status { activity, write_error: None, ..self.status() };
        let Stage::Background(recording, background) = &self.stage else { return };
        let room = Room::new(self.plan.options.sampling.memory_limit, is_written);
        let legs = match failure::check() {
            Ok(()) => background.pack(recording, room).map_err(|error| error.to_string()),
            Err(cause) => Err(cause.into()),
        };
        if legs.is_err() && !is_written {
            self.is_released = true;
            return;
        }
        self.close(Ending::Done);
        Stopped { status, legs }.keep();
    }

    /// Has the JFR files that grow get every sample so far. `None` if there is nothing to wait for.
    pub fn flush_files(&mut self) -> Option<Flushing> {
        let Stage::Background(recording, background) = &mut self.stage else { return None };
        background.files().filter(|_| !self.is_finished)?;
        recording.flush_for_dump();
        background.send(recording);
        background.files().map(Files::flush)
    }

    /// Keeps a launcher's copy of a background recording current.
    pub fn follow(&mut self, connection: Connection) {
        let status = self.status();
        if let Stage::Background(recording, background) = &mut self.stage {
            background.follow(connection, status, recording);
        }
    }
}
