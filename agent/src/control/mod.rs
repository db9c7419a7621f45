//! The control thread: the one place where recordings start and stop. It exists only while it has work.

mod connection;
pub mod files;
pub mod handoff;
mod requests;
mod session;
mod stream;

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use jprof_profile::options::Setting;
use jprof_profile::wire::Ending;

use self::connection::Connection;
use self::session::Session;
use crate::console::complain;
use crate::jvm::Jvm;
use crate::jvm::jni::Jni;
use crate::sync::lock;

/// How the refusal of a second recording begins.
const BUSY: &str = "a recording is already active in this JVM";
/// The longest that the application waits for sampling to begin.
const START_PATIENCE: Duration = Duration::from_secs(10);
/// The longest that the JVM's exit waits for the last samples to be written.
const EXIT_PATIENCE: Duration = Duration::from_secs(20);
/// How often a launcher that has connected is checked for its request.
const REQUEST_POLL: Duration = Duration::from_micros(500);

/// The way to the control thread, while there is one. `crossbeam`'s queue would spin and yield before each sleep.
static COMMANDS: Mutex<Option<mpsc::Sender<Command>>> = Mutex::new(None);

type Reply = Sender<Result<(), String>>;

enum Command {
    /// A launcher has been connected to, and will send a request.
    Serve(OwnedFd, Reply),
    /// Agent options say `start`.
    Start(Vec<Setting>, Reply),
    /// The JVM is about to exit.
    Finish(Ending, Reply),
}

/// The control thread's word that a command has been carried out.
pub struct Answer(Receiver<Result<(), String>>);

impl Answer {
    /// Waits, but not for long; `None` if no answer came.
    pub fn wait(self) -> Option<Result<(), String>> {
        self.0.recv_timeout(START_PATIENCE).ok()
    }
}

/// Connects to a launcher, and has its request served by whichever copy of the agent is recording.
pub fn connect(jvm: &'static Jvm, jni: Jni, socket: &Path) -> Result<Answer, String> {
    let (socket, (reply, answer)) = (connection::connect(socket)?, crossbeam_channel::bounded(1));
    if let Some(socket) = handoff::offer(socket) {
        submit(jvm, jni, Command::Serve(socket, reply))?;
    }
    Ok(Answer(answer))
}

/// Starts a recording that the agent keeps. An error means that the options cannot work in this JVM;
/// trouble that may pass is only reported, because it is no reason to stop an application.
pub fn start(jvm: &'static Jvm, jni: Jni, settings: Vec<Setting>) -> Result<(), String> {
    let (reply, answer) = crossbeam_channel::bounded(1);
    match submit(jvm, jni, Command::Start(settings, reply)).map(|()| Answer(answer).wait()) {
        Ok(Some(Err(message))) if !message.starts_with(BUSY) => return Err(message),
        Ok(Some(Err(message))) | Err(message) => complain(&message),
        Ok(None) => complain("sampling has not begun yet; the application goes on without waiting"),
        Ok(Some(Ok(()))) => {}
    }
    Ok(())
}

/// Ends the recording, if there is one, and waits for its output.
pub fn finish(ending: Ending) {
    let (reply, answer) = crossbeam_channel::bounded(1);
    if send_if_running(Command::Finish(ending, reply)).is_ok() {
        let _ = answer.recv_timeout(EXIT_PATIENCE);
    }
}

fn send_if_running(command: Command) -> Result<(), Command> {
    match &*lock(&COMMANDS) {
        Some(commands) => commands.send(command).map_err(|error| error.0),
        None => Err(command),
    }
}

fn submit(jvm: &'static Jvm, jni: Jni, command: Command) -> Result<(), String> {
    static SPAWNING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = lock(&SPAWNING);
    let Err(command) = send_if_running(command) else { return Ok(()) };
    let (sender, commands) = mpsc::channel();
    let _ = sender.send(command);
    *lock(&COMMANDS) = Some(sender);
    jvm.spawn(jni, c"jprof", move |jni| {
        Control { jvm, jni, session: None, waiting: Vec::new() }.run(&commands)
    })
    .map(drop)
}

/// The control thread's state.
struct Control {
    jvm: &'static Jvm,
    jni: Jni,
    session: Option<Session>,
    /// Launchers whose request has not arrived yet.
    waiting: Vec<(Connection, Reply)>,
}

impl Control {
    fn run(mut self, commands: &mpsc::Receiver<Command>) {
        loop {
            let command = match &self.session {
                _ if !self.waiting.is_empty() => commands.recv_timeout(REQUEST_POLL).ok(),
                Some(session) => commands.recv_timeout(session.tick_length()).ok(),
                None => {
                    let mut sender = lock(&COMMANDS);
                    let Ok(command) = commands.try_recv() else {
                        *sender = None;
                        return;
                    };
                    Some(command)
                }
            };
            if let Some(command) = command {
                self.obey(command);
            }
            self.read_requests();
            self.session = self.session.take().and_then(Session::tick);
            handoff::set_recording(self.session.is_some());
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Serve(socket, reply) => self.waiting.push((Connection::new(socket), reply)),
            Command::Start(settings, reply) => _ = reply.send(self.begin(settings, session::Client::None)),
            Command::Finish(ending, reply) => {
                self.waiting.clear();
                if let Some(session) = self.session.take() {
                    session.finish(ending);
                }
                let _ = reply.send(Ok(()));
            }
        }
    }

    fn read_requests(&mut self) {
        for (mut connection, reply) in std::mem::take(&mut self.waiting) {
            match connection.poll_request() {
                Ok(Some(request)) => {
                    self.serve(request, connection);
                    let _ = reply.send(Ok(()));
                }
                Ok(None) => self.waiting.push((connection, reply)),
                Err(message) => connection.refuse(message),
            }
        }
    }
}
