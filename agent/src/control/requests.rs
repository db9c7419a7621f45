//! What the control thread does for each request of a launcher.

use jprof_profile::options::{Options, Sampling, Setting, Source};
use jprof_profile::wire::{Activity, Ending, Probe, Record, Request, Status, Verb};

use super::connection::Connection;
use super::session::{Client, Session};
use super::{BUSY, Control, handoff};
use crate::jvm::code_map;
use crate::recording::Recording;

const NONE_RUNNING: &str = "no recording is running in this JVM; begin one with `jprof start`";
const FOREGROUND: &str =
    "another jprof is recording this JVM in the foreground; end it with Ctrl-C, or wait for it";
const LINES_PER_RECORD: usize = 1000;

impl Control {
    /// Carries out a request, and answers it.
    pub(super) fn serve(&mut self, Request { verb, settings }: Request, mut connection: Connection) {
        let outcome = match verb {
            Verb::Record => return self.begin(settings, Client::Foreground(connection)).unwrap_or(()),
            Verb::Start => return self.begin(settings, Client::Starter(connection)).unwrap_or(()),
            Verb::Status => {
                connection.send(&Record::Status(
                    self.session.as_ref().map_or_else(Status::default, Session::status),
                ));
                Ok(())
            }
            Verb::Dump => self.kept_session().map(|session| session.dump(&mut connection)),
            Verb::Halt | Verb::Stop => self.kept_session().map(|session| session.stop(&mut connection)),
            Verb::PerfMap => self.send_perf_map(&mut connection),
            Verb::Probe => self.probe(&settings, &mut connection),
        };
        match outcome {
            // A recording that did not reach the launcher stays for the next `stop`.
            Ok(()) if connection.end(Ending::Done) && verb == Verb::Stop => self.session = None,
            Ok(()) => {}
            Err(message) => connection.refuse(message),
        }
    }

    /// Begins a recording. A client hears of a failure too.
    pub(super) fn begin(&mut self, settings: Vec<Setting>, client: Client) -> Result<(), String> {
        if let Err(message) = self.check_idle() {
            return Err(client.refuse(message));
        }
        self.session = Some(Session::begin(self.jvm, self.jni, settings, client)?);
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

    fn kept_session(&mut self) -> Result<&mut Session, String> {
        match &mut self.session {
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
            let options = Options::from_settings(std::slice::from_ref(setting)).map_err(|error| error.0);
            let notes = options.and_then(|options| self.try_event(&options.sampling));
            let (event, available) = (setting.value.clone().unwrap_or_default(), notes.is_ok());
            let remark = notes.map_or_else(|refusal| refusal, |notes| notes.join(" "));
            connection.send(&Record::Probe(Probe { event, available, remark }));
        }
        Ok(())
    }

    /// The notes of a recording that begins and ends at once.
    fn try_event(&self, sampling: &Sampling) -> Result<Vec<String>, String> {
        // Every JVM has this event, and starting it would leave its hook behind.
        if sampling.events.iter().all(|request| request.source == Source::Lock) {
            return Ok(Vec::new());
        }
        let events = Recording::start(self.jvm, self.jni, sampling)?.header().events;
        Ok(events.into_iter().flat_map(|event| event.coverage.notes).collect())
    }
}
