//! The control thread: the one place where recordings start and stop. It exists only while it has work.

pub mod agent_options;
pub mod application;
mod background;
mod connection;
pub mod executors;
pub mod exit;
pub mod files;
mod foreground;
mod handoff;
mod held;
mod jvm_chunks;
mod keeper;
pub mod losses;
mod plan;
mod preparation;
mod requests;
mod rolling;
mod schedule;
mod session;
mod spool;
mod stopped;
mod wait;
mod writer;

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use jprof_profile::options::Setting;
use jprof_profile::wire::Ending;
use jprof_sampler::clock::Tid;

use self::connection::Connection;
use self::plan::Client;
use self::session::Session;
use crate::console::complain;
use crate::failure;
use crate::jvm::{Jni, Jvm};
use crate::sync::lock;

/// How the refusal of a second recording begins.
pub const BUSY: &str = "a recording is already active in this JVM";
/// The longest that the application waits for sampling to begin.
const START_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_POLL: Duration = Duration::from_micros(200);
/// How often a launcher that has connected is checked for its request.
const REQUEST_POLL: Duration = Duration::from_micros(500);

/// The way to the control thread, while there is one. `crossbeam`'s queue would spin and yield before each sleep.
static COMMANDS: Mutex<Option<mpsc::Sender<Command>>> = Mutex::new(None);
/// The id of the latest control thread.
static CONTROL_TID: AtomicU32 = AtomicU32::new(0);

type Reply = Sender<Result<(), String>>;

enum Command {
    /// A launcher has been connected to, and will send a request.
    Serve(OwnedFd, Reply),
    /// Agent options say `start`.
    Start(Vec<Setting>, Box<Client>, Reply),
    /// The application wants this done with the recording.
    Call(Box<dyn FnOnce(&mut Control) + Send>),
    /// The process is about to end. See [`Session::exit`].
    Exit(Option<Ending>, Reply),
}

/// The control thread's word that a command has been carried out.
pub struct Answer(Receiver<Result<(), String>>);

impl Answer {
    /// Waits, but not for long; `None` if no answer came.
    ///
    /// It polls, since this is the application's thread: std's blocking waits need a thread-local, and may abort.
    pub fn wait(self) -> Option<Result<(), String>> {
        self.wait_for(START_TIMEOUT)
    }

    fn wait_for(self, timeout: Duration) -> Option<Result<(), String>> {
        let began = Instant::now();
        loop {
            match self.0.try_recv() {
                Err(TryRecvError::Empty) if began.elapsed() < timeout => std::thread::sleep(ANSWER_POLL),
                answer => return answer.ok(),
            }
        }
    }
}

/// Connects to a launcher, and has its request served by whichever copy of the agent is recording.
pub fn connect(jvm: &'static Jvm, jni: Jni, socket: &Path) -> Result<Answer, String> {
    let (socket, (reply, answer)) = (connection::connect(socket)?, crossbeam_channel::bounded(1));
    if let Some(socket) = handoff::offer(socket) {
        submit(jvm, jni, Command::Serve(socket, reply));
    }
    Ok(Answer(answer))
}

/// Starts a recording that the agent keeps, for agent options at start-up or in an attach.
pub fn start(jvm: &'static Jvm, jni: Jni, settings: Vec<Setting>, is_start_up: bool) -> Result<(), String> {
    let (reply, answer) = crossbeam_channel::bounded(1);
    let client = if is_start_up { Client::StartUp } else { Client::Attach };
    submit(jvm, jni, Command::Start(settings, client.into(), reply));
    match Answer(answer).wait() {
        Some(Err(message)) if message.starts_with(BUSY) => complain(&message),
        Some(result) => return result,
        None => {
            failure::check()?;
            complain("sampling has not begun yet; the application goes on without waiting");
        }
    }
    Ok(())
}

fn send_if_running(command: Command) -> Result<(), Command> {
    match &*lock(&COMMANDS) {
        Some(commands) => commands.send(command).map_err(|error| error.0),
        None => Err(command),
    }
}

fn submit(jvm: &'static Jvm, jni: Jni, command: Command) {
    static SPAWNING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = lock(&SPAWNING);
    let Err(command) = send_if_running(command) else { return };
    let (sender, commands) = mpsc::channel();
    let _ = sender.send(command);
    *lock(&COMMANDS) = Some(sender);
    let commands = Arc::new(Mutex::new(commands));
    let shared = commands.clone();
    let work = move |jni: Result<Jni, String>| match jni {
        Ok(jni) => Control { jvm, jni, session: None, waiting: Vec::new() }.run(&lock(&shared)),
        Err(cause) => refuse_all(&lock(&shared), &cause),
    };
    if let Err(cause) = jvm.spawn_to_attach(jni, c"jprof", work) {
        refuse_all(&lock(&commands), &cause);
    }
}

/// Answers the commands that were meant for a control thread that there will not be.
fn refuse_all(commands: &mpsc::Receiver<Command>, cause: &str) {
    *lock(&COMMANDS) = None;
    for command in commands.try_iter() {
        match command {
            Command::Serve(socket, _) => Connection::new(socket).refuse(cause.into()),
            Command::Call(_) => {}
            Command::Start(_, _, reply) | Command::Exit(_, reply) => _ = reply.send(Err(cause.into())),
        }
    }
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
    /// After a panic, the next turn ends the recording and delivers what it has. If that panics too, it is given up.
    fn run(mut self, commands: &mpsc::Receiver<Command>) {
        CONTROL_TID.store(Tid::current().0, Ordering::Relaxed);
        let mut has_panicked = false;
        loop {
            match failure::catch(|| self.turn(commands)) {
                Some(true) => has_panicked = false,
                Some(false) => return,
                None if std::mem::replace(&mut has_panicked, true) => self.give_up(),
                None => {}
            }
            self.forget_session_if_over();
        }
    }

    fn forget_session_if_over(&mut self) {
        self.session.take_if(|session| session.is_over());
        handoff::set_recording(self.session.is_some());
    }

    fn give_up(&mut self) {
        self.waiting.clear();
        if let Some(session) = self.session.take() {
            failure::catch(|| drop(session));
            failure::check().unwrap_or_else(|cause| losses::tell(cause.into()));
        }
    }

    /// Waits for a command or for the next tick, and says whether there is more to do.
    fn turn(&mut self, commands: &mpsc::Receiver<Command>) -> bool {
        let command = match &self.session {
            _ if !self.waiting.is_empty() => commands.recv_timeout(REQUEST_POLL).ok(),
            Some(session) => commands.recv_timeout(session.tick_length()).ok(),
            None => {
                let mut sender = lock(&COMMANDS);
                let Ok(command) = commands.try_recv() else {
                    *sender = None;
                    return false;
                };
                Some(command)
            }
        };
        if let Some(command) = command {
            self.execute(command);
        }
        self.read_requests();
        self.session.iter_mut().for_each(Session::tick);
        true
    }

    fn execute(&mut self, command: Command) {
        match command {
            Command::Serve(socket, reply) => self.waiting.push((Connection::new(socket), reply)),
            Command::Start(settings, client, reply) => _ = reply.send(self.begin(settings, *client)),
            Command::Call(work) => work(self),
            Command::Exit(ending, reply) => {
                self.waiting.clear();
                self.session.iter_mut().for_each(|session| session.exit(ending));
                let _ = reply.send(Ok(()));
            }
        }
    }

    fn read_requests(&mut self) {
        for (mut connection, reply) in std::mem::take(&mut self.waiting) {
            match connection.poll_request() {
                Ok(Some(request)) => {
                    self.serve(request, connection);
                    self.session.take_if(|session| session.is_over());
                    let _ = reply.send(Ok(()));
                }
                Ok(None) => self.waiting.push((connection, reply)),
                Err(message) => connection.refuse(message),
            }
        }
    }
}
