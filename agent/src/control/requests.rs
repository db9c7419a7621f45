//! What the control thread does for each request of a launcher.

use jprof_profile::options::{Options, Sampling, Setting};
use jprof_profile::wire::{Activity, Ending, Probe, Record, RecordingId, Request, Status, Verb};

use super::connection::Connection;
use super::plan::Client;
use super::session::Session;
use super::{BUSY, Control, handoff, losses, stopped};
use crate::jvm::code_map;
use crate::recording::Recording;
use crate::{engine, frameworks, instrument};

pub(super) const NONE_RUNNING: &str = "no recording is running in this JVM; begin one with `jprof start`";
const GONE: &str = "that recording has just ended, by its timeout or by another `jprof stop`";
const FOREGROUND: &str =
    "another jprof is recording this JVM in the foreground; end it with Ctrl-C, or wait for it";
const LINES_PER_RECORD: usize = 1000;

impl Control {
    /// Carries out a request, and answers it.
    pub(super) fn serve(
        &mut self,
        Request { verb, settings, recording, .. }: Request,
        mut connection: Connection,
    ) {
        let outcome = match verb {
            Verb::Record => return self.begin(settings, Client::Foreground(connection)).unwrap_or(()),
            Verb::Start => return self.begin(settings, Client::Starter(connection)).unwrap_or(()),
            Verb::Status => {
                let idle = || match stopped::last() {
                    Some(stopped) if !stopped.is_written() => stopped.status.clone(),
                    stopped => Status {
                        losses: losses::last(),
                        ..stopped.map(|it| it.status.clone()).unwrap_or_default()
                    },
                };
                connection.send(&Record::Status(self.session.as_ref().map_or_else(idle, Session::status)));
                Ok(())
            }
            Verb::Dump => {
                match stopped::last().filter(|it| recording.is_some() && it.status.recording == recording) {
                    Some(stopped) => stopped.dump(&mut connection),
                    None => self.held(recording).and_then(|mut held| held.dump(&mut connection)),
                }
            }
            Verb::Halt => self.held(recording).and_then(|mut held| {
                held.halt();
                held.dump(&mut connection)
            }),
            Verb::Stop => return self.stop(recording, connection),
            Verb::Follow => match self.kept_session(recording) {
                Ok(session) => return session.follow(connection),
                Err(message) => Err(message),
            },
            Verb::PerfMap => self.send_perf_map(&mut connection),
            Verb::Probe => self.probe(&settings, &mut connection),
        };
        match outcome {
            Ok(()) => _ = connection.end(),
            Err(message) => connection.refuse(message),
        }
    }

    /// Sets aside the recording that the launcher has written, or else the present one once the launcher has it.
    fn stop(&mut self, written: Option<RecordingId>, mut connection: Connection) {
        match self.held(written) {
            Ok(held) if written.is_some() => {
                held.collect();
                connection.end();
            }
            Ok(mut held) => {
                held.halt();
                if let Err(message) = held.dump(&mut connection) {
                    connection.refuse(message);
                } else if connection.end() {
                    held.collect();
                }
            }
            // Another `stop` has freed it.
            Err(_) if written.is_some() => _ = connection.end(),
            Err(message) => connection.refuse(message),
        }
    }

    /// Begins a recording. A client hears of a failure too.
    pub(super) fn begin(&mut self, settings: Vec<Setting>, client: Client) -> Result<(), String> {
        if settings.contains(&Setting::flag("resume")) {
            let finished = self.session.iter_mut().filter(|it| it.activity() == Activity::Finished);
            for session in finished {
                session.set_aside(false);
                // If it could not be set aside, this is the only copy of the samples that are to be kept.
                session.is_released = false;
            }
        }
        if let Some(mut released) = self.session.take_if(|session| session.is_released || session.is_over()) {
            released.close(Ending::Done);
        }
        if let Err(message) = self.check_idle() {
            return Err(client.refuse(message));
        }
        self.session = Some(Session::begin(self.jvm, self.jni, settings, client)?);
        losses::remember(Vec::new());
        handoff::set_recording(true);
        Ok(())
    }

    fn check_idle(&self) -> Result<(), String> {
        match self.session.as_ref().map(Session::activity) {
            Some(Activity::Foreground) => Err(format!("{BUSY}: {FOREGROUND}")),
            Some(Activity::Finished) => {
                Err(format!("{BUSY}, finished but not collected; take it with `jprof stop`"))
            }
            None if !handoff::another_copy_is_recording() => Ok(()),
            _ => Err(format!("{BUSY}; read it with `jprof dump`, or end it with `jprof stop`")),
        }
    }

    /// The background recording, if it is the one that is meant.
    pub(super) fn kept_session(&mut self, meant: Option<RecordingId>) -> Result<&mut Session, String> {
        match &mut self.session {
            session if meant.is_some() && meant != session.as_ref().map(Session::id) => Err(GONE.into()),
            Some(session) if session.activity() == Activity::Foreground => Err(FOREGROUND.into()),
            Some(session) if session.is_preparing() => {
                Err("the recording is still recompiling; try again in a few seconds".into())
            }
            Some(session) => Ok(session),
            None => Err(NONE_RUNNING.into()),
        }
    }

    fn send_perf_map(&self, connection: &mut Connection) -> Result<(), String> {
        for lines in code_map::lines(self.jvm)?.chunks(LINES_PER_RECORD) {
            connection.send_now(&Record::PerfMap(lines.concat()));
        }
        Ok(())
    }

    /// Starts and stops each event in turn: nothing else shows for certain what this JVM permits.
    fn probe(&self, settings: &[Setting], connection: &mut Connection) -> Result<(), String> {
        self.check_idle()?;
        for setting in settings {
            if setting.key == Probe::FRAMEWORKS {
                self.probe_frameworks(connection);
                continue;
            }
            let options = Options::from_settings(std::slice::from_ref(setting)).map_err(|error| error.0);
            let notes = options.and_then(|options| self.try_event(&options.sampling));
            let (event, available) = (setting.value.clone().unwrap_or_default(), notes.is_ok());
            let remark = notes.map_or_else(|refusal| refusal, |notes| notes.join(" "));
            connection.send(&Record::Probe(Probe { event, available, remark }));
        }
        Ok(())
    }

    fn probe_frameworks(&self, connection: &mut Connection) {
        let found = frameworks::loaded(self.jvm, self.jni);
        for (event, available, remark) in [
            (Probe::FRAMEWORKS, !found.is_empty(), found.join(", ")),
            (Probe::SPARES_COMPILED_CODE, instrument::spares_compiled_code(self.jvm), String::new()),
        ] {
            connection.send(&Record::Probe(Probe { event: event.into(), available, remark }));
        }
    }

    /// The notes of a recording that begins and ends at once.
    fn try_event(&self, sampling: &Sampling) -> Result<Vec<String>, String> {
        if !sampling.events.iter().any(engine::needs_probe) {
            return Ok(Vec::new());
        }
        let events = Recording::start(self.jvm, self.jni, sampling, None)?.header().events;
        Ok(events.into_iter().flat_map(|event| event.coverage.notes).collect())
    }
}
