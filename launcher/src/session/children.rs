//! Recording every JVM that a command starts, from before its first class.

use std::ffi::OsString;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Scope;

use anyhow::{Context, bail};
use crossbeam_channel::Sender;
use jprof_profile::model::Profile;
use jprof_profile::options::{Options, Setting};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, geteuid};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::missed_jvms::MissedJvms;
use super::{Outcome, Session, Step, TICK};
use crate::attach::{CallbackSocket, Preload};
use crate::exit::Exit;
use crate::export::{CREDENTIAL_VARIABLES, Exporter, Relation};
use crate::target::Process;
use crate::{console, inherited, interrupt};

const FORWARDED: [Signal; 6] =
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];
const MAX_QUEUED_WINDOWS: usize = 16;

/// What becomes known while the command runs.
pub enum RunEvent {
    /// A window of one of its JVMs.
    Window(Box<Profile>),
    /// A JVM's recording has reached its `-d`, and its last window has been handed over.
    TimeUp,
}

/// Runs the command to its end, hands over each window of each of its JVMs, and gives its exit status.
///
/// A window's `origin.pid` tells the JVMs apart. Those that outlive the command are left running.
pub fn record(
    command: &[OsString],
    settings: &[Setting],
    agent_dir: Option<&Path>,
    stdout: Stdio,
    exporter: Option<&Exporter>,
    on_event: impl FnMut(RunEvent),
) -> anyhow::Result<Exit> {
    let options = Options::from_settings(settings)?;
    options.check_jfr(false)?;
    super::check_perf_map(&options)?;
    let [program, arguments @ ..] = command else { bail!("there is no command to run") };
    let preload = Preload::unpack(agent_dir)?;
    let callback = CallbackSocket::for_command().context("cannot make a socket for the command's JVMs")?;
    let wanted = FORWARDED.into_iter().map(Signal::as_raw).filter(|&signal| !inherited::is_ignored(signal));
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(wanted).context("cannot handle signals")?;
    interrupt::survive_file_size_limit()?;
    let mut child = Command::new(program);
    CREDENTIAL_VARIABLES.iter().fold(&mut child, |child, name| child.env_remove(name));
    preload.apply(child.args(arguments).stdout(stdout), &callback.address);
    inherited::pass_on(&mut child);
    let mut missed = Some(MissedJvms::watch());
    let mut child = child.spawn().with_context(|| format!("cannot run '{}'", program.display()))?;

    let (is_over, unmatched) = (AtomicBool::new(false), Unmatched::default());
    let (sender, events) = crossbeam_channel::bounded(MAX_QUEUED_WINDOWS);
    std::thread::scope(|scope| {
        let (child, callback, is_over, preload, missed) =
            (&child, &callback, &is_over, &preload, &mut missed);
        let recorder = Recorder { settings, exporter, is_over, unmatched: &unmatched, events: sender };
        scope.spawn(move || {
            while !has_ended(child) {
                signals.pending().for_each(|signal| forward(&signal, child));
                if recorder.accept(callback, scope) {
                    *missed = None;
                }
                missed.iter_mut().for_each(|missed| missed.scan(child.id(), preload));
            }
            // With no command to pass them to, signals are meant for the launcher.
            interrupt::watch().unwrap_or_else(console::warn);
            is_over.store(true, Ordering::Relaxed);
        });
        events.into_iter().for_each(on_event);
    });
    let status = child.wait().context("cannot wait for the command")?;
    if let Some(missed) = missed {
        console::warn(format_args!("no JVM was recorded, so nothing is written: {}", missed.explain()));
    }
    let unmatched = unmatched.0.into_inner().ok().flatten().unwrap_or_default();
    unmatched.iter().for_each(console::note);
    if status.success() && !unmatched.is_empty() {
        return Ok(Exit::FAILED);
    }
    // As a shell reports it.
    Ok(Exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

/// Leaves the child uncollected, so that its pid stays its own while signals are forwarded.
fn has_ended(child: &Child) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(rustix::process::waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(None))
}

fn forward(signal: &libc::siginfo_t, child: &Child) {
    // The terminal has sent its Ctrl-C to the command too. Its hang-up goes only to a session's leader.
    let was_delivered = signal.si_code == libc::SI_KERNEL && signal.si_signo != libc::SIGHUP;
    if let Some(signal) = Signal::from_named_raw(signal.si_signo).filter(|_| !was_delivered) {
        let _ = rustix::process::kill_process(Pid::from_child(child), signal);
    }
}

/// The clauses on the method patterns that no JVM has matched; `None` until a recording has ended.
#[derive(Default)]
struct Unmatched(Mutex<Option<Vec<String>>>);

impl Unmatched {
    /// Takes those of one more JVM. Each clause has its pattern in quotes, and then the cause.
    fn narrow(&self, clauses: &[String]) {
        let pattern = |clause: &str| clause.split("': ").next().map(str::to_owned);
        if let Ok(mut common) = self.0.lock() {
            let common = common.get_or_insert_with(|| clauses.to_vec());
            common.retain(|known| clauses.iter().any(|clause| pattern(clause) == pattern(known)));
        }
    }
}

/// What the thread for each JVM needs.
#[derive(Clone)]
struct Recorder<'a> {
    settings: &'a [Setting],
    exporter: Option<&'a Exporter>,
    is_over: &'a AtomicBool,
    unmatched: &'a Unmatched,
    events: Sender<RunEvent>,
}

impl<'a> Recorder<'a> {
    /// Waits a tick for a JVM to connect, and says whether one did.
    fn accept(&self, callback: &CallbackSocket, scope: &'a Scope<'a, '_>) -> bool {
        let tick = Timespec { tv_sec: 0, tv_nsec: TICK.subsec_nanos().into() };
        let _ = rustix::event::poll(&mut [PollFd::new(&callback.listener, PollFlags::IN)], Some(&tick));
        let Some((stream, peer)) =
            callback.accept(|peer| peer.uid == geteuid().as_raw() || is_descendant(peer.pid))
        else {
            return false;
        };
        let recorder = self.clone();
        let record = move || {
            if let Err(error) = recorder.record(stream, peer.pid) {
                console::warn(format_args!("{error:#}"));
            }
        };
        if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, record) {
            console::warn(format_args!("JVM {} is not recorded: {error}", peer.pid));
        }
        true
    }

    fn record(&self, stream: UnixStream, pid: u32) -> anyhow::Result<()> {
        // The JVM waits for the session, so even a brief one is still there to be read.
        let feed =
            self.exporter.and_then(|exporter| exporter.feed(&Process::open(pid).ok()?, Relation::Started));
        let mut session = Session::accept(stream, pid, self.settings)?.with_feed(feed);
        loop {
            if self.is_over.load(Ordering::Relaxed) {
                session.stop();
            }
            let step = session.step();
            if matches!(step, Step::Ended(_)) {
                self.unmatched.narrow(&session.unmatched);
                session
                    .closing_remark()
                    .inspect(|remark| console::inform(format_args!("JVM {pid}: {remark}")));
            }
            match step {
                Step::Recording | Step::Progress(_) => {}
                Step::Window(profile) => self.events.send(RunEvent::Window(profile))?,
                Step::Ended(Outcome::Done) if !self.is_over.load(Ordering::Relaxed) => {
                    return Ok(self.events.send(RunEvent::TimeUp)?);
                }
                Step::Ended(Outcome::JvmExited(_)) => return Ok(()),
                Step::Ended(outcome) => return outcome.conclude(pid).map(drop),
            }
        }
    }
}

fn is_descendant(pid: u32) -> bool {
    let parent = |&pid: &u32| Process::open(pid).ok()?.status().ok()?.numbers("PPid").first().copied();
    std::iter::successors(Some(pid), parent).any(|pid| pid == std::process::id())
}
