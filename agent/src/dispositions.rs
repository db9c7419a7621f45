//! Installs the agent's signal handlers, beside whatever else the process has.
//!
//! A handler is never removed: a signal may still be on its way, and its default action is to kill.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once};

use jprof_sampler::fault::{self, SYNCHRONOUS_SIGNALS, SafeMemory};
use jprof_sampler::handler;

use crate::arch::Action;
use crate::sync::lock;
use crate::{copies, handler_memory, libraries};

/// Those that other libraries want least come first, so that JFR and other profilers find SIGPROF free.
/// Real-time signals will not do: when their queue overflows, the kernel sends SIGIO, which kills.
const TIMER_SIGNALS: [c_int; 4] = [libc::SIGSTKFLT, libc::SIGPWR, libc::SIGVTALRM, libc::SIGPROF];
/// A perf event may fire during `execve`, and the new program inherits the pending signal but not the handler. So the
/// signal's default action must be to ignore it.
const PERF_SIGNALS: [c_int; 2] = [libc::SIGURG, libc::SIGWINCH];
/// glibc and musl keep this signal for themselves, and leave it out of the masks that an application builds. A mask that
/// has it is a handler's, or the C library's own.
pub const LIBC_SIGNAL: c_int = 32;
/// Besides [`fault::SIGNALS`], those that HotSpot handles in the course of a program's work, as for a division by zero or a
/// write to a closed socket.
const OTHER_JVM_SIGNALS: [c_int; 4] = [libc::SIGFPE, libc::SIGILL, libc::SIGPIPE, libc::SIGXFSZ];

/// How many of `fault::HANDLERS` have been installed, by signal.
static FAULT_INSTALLATIONS: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

// The agent makes the system call itself, because `libjsig` would put the fault handler behind HotSpot's, which takes a
// fault in a guard page for a stack overflow.
impl Action {
    fn of(signal: c_int) -> Action {
        let mut action = Action::default();
        // SAFETY: the kernel only writes `action`.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, 0usize, &raw mut action, size_of::<u64>()) };
        action
    }

    /// Gives the action that it replaces.
    ///
    /// # Safety
    /// The action is one that the kernel gave, has no handler, or has one of the agent's that is ready to run.
    unsafe fn install(self, signal: c_int) -> Action {
        let mut former = Action::default();
        // SAFETY: the caller's promise; the agent is never unloaded.
        unsafe {
            libc::syscall(libc::SYS_rt_sigaction, signal, &raw const self, &raw mut former, size_of::<u64>())
        };
        former
    }

    fn has_handler(self) -> bool {
        self.handler != libc::SIG_DFL && self.handler != libc::SIG_IGN
    }
}

/// The C library's code through which the agent's handlers return.
pub fn signal_return() -> std::ops::Range<u64> {
    Action::of(libc::SIGSEGV).return_code()
}

/// The kernel's form of a set of signals.
pub fn mask_of(signals: &[c_int]) -> u64 {
    signals.iter().fold(0, |mask, signal| mask | 1 << (signal - 1))
}

/// Makes sure that the agent sees faults first. It is cheap, and is repeated while recording.
pub fn guard_faults() -> Result<SafeMemory, String> {
    for (which, &signal) in fault::SIGNALS.iter().enumerate() {
        let (current, installed) = (Action::of(signal), FAULT_INSTALLATIONS[which].load(Ordering::Relaxed));
        if current.flags & libc::SA_ONSTACK as u64 != 0 {
            fault::expect_alternate_stack();
        }
        let is_ours = fault::HANDLERS.iter().any(|&handler| handler as usize == current.handler);
        if is_ours || installed > 0 && copies::is_in_an_agent(current.handler) {
            continue;
        }
        let handler = fault::HANDLERS.get(installed).filter(|_| current.has_handler()).ok_or(
            "another library keeps replacing the JVM's SIGSEGV handler, so sampling is not safe; preload libjsig",
        )?;
        let flags = current.flags | libc::SA_SIGINFO as u64;
        let mask = current.mask | mask_of(&TIMER_SIGNALS) | mask_of(&PERF_SIGNALS) | mask_of(&[LIBC_SIGNAL]);
        // SAFETY: the previous handler is the one that the kernel had, and is stored before ours can need it.
        unsafe {
            fault::set_previous_handler(installed, signal, current.handler);
            current.with_handler(*handler as usize, flags, mask).install(signal);
        }
        FAULT_INSTALLATIONS[which].store(installed + 1, Ordering::Relaxed);
    }
    static MARKED: Once = Once::new();
    MARKED.call_once(|| OTHER_JVM_SIGNALS.into_iter().for_each(mark_as_handler));
    // SAFETY: each signal leads to a handler of the agent's, directly or through another copy's, which passes it on.
    Ok(unsafe { SafeMemory::handler_was_installed() })
}

/// Has one of `handlers` see SIGSEGV first during `work`, which does not run if that cannot be arranged.
///
/// A library may save the action meanwhile, and chain to it or restore it later. So each handler has one predecessor
/// for good, and no chain can become a loop.
///
/// # Safety
/// Each handler takes a `siginfo_t`, and passes the faults that are not its own to the handler in its word, for ever.
pub unsafe fn with_fault_handler(handlers: &[(usize, &AtomicUsize)], work: impl FnOnce()) {
    if guard_faults().is_err() {
        return;
    }
    let current = Action::of(libc::SIGSEGV);
    if handlers.iter().any(|&(handler, _)| handler == current.handler) {
        return work();
    }
    let takes = |previous: &AtomicUsize| {
        let earlier = previous.compare_exchange(0, current.handler, Ordering::SeqCst, Ordering::SeqCst);
        earlier.err().is_none_or(|earlier| earlier == current.handler)
    };
    let Some(&(handler, _)) = handlers.iter().find(|(_, previous)| takes(previous)) else { return };
    let own = current.with_handler(handler, current.flags, current.mask);
    // SAFETY: the caller's promise, and the kernel gave the other actions.
    unsafe {
        if replace(libc::SIGSEGV, current, own) {
            work();
            if Action::of(libc::SIGSEGV).handler == handler {
                replace(libc::SIGSEGV, own, current);
            }
        }
    }
}

/// Installs `new` in place of `old`. If a library has just put another handler there, that one stays, and this gives false.
///
/// # Safety
/// As for [`Action::install`].
unsafe fn replace(signal: c_int, old: Action, new: Action) -> bool {
    // SAFETY: the caller's promise, and the kernel gave `between`.
    unsafe {
        let between = new.install(signal);
        if between.handler != old.handler {
            between.install(signal);
        }
        between.handler == old.handler
    }
}

/// Adds [`LIBC_SIGNAL`] to the mask of a signal's handler, if that is HotSpot's, which blocks all others. A thread that is
/// found in it would otherwise pass for one that has blocked them for good, and lose its timer.
fn mark_as_handler(signal: c_int) {
    let current = Action::of(signal);
    if libraries::name_at(current.handler).is_some_and(|name| name.to_bytes().ends_with(b"/libjvm.so")) {
        let marked =
            current.with_handler(current.handler, current.flags, current.mask | mask_of(&[LIBC_SIGNAL]));
        // SAFETY: the kernel gave both actions, but for a bit of the mask.
        unsafe {
            let between = marked.install(signal);
            if between != current {
                between.install(signal);
            }
        }
    }
}

/// Whether a fault would kill the process, because native code on the calling thread has blocked its signal.
pub fn faults_are_blocked() -> bool {
    blocked_signals() & mask_of(&fault::SIGNALS) != 0
}

/// The calling thread's mask.
pub fn blocked_signals() -> u64 {
    let mut blocked = 0u64;
    // SAFETY: with no new set, the kernel only writes `blocked`.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, 0usize, &raw mut blocked, size_of::<u64>())
    };
    blocked
}

/// Discards a sampling signal on every thread where it is pending, which POSIX does when a signal becomes ignored.
///
/// The other threads' timers and the wall-clock sampler make up for the signals that they lose by it.
pub fn discard_pending(signal: c_int) {
    let _changing = lock(&CHANGING);
    if is_ours(signal) {
        // A child that is forked just now keeps `SIG_IGN` for good, so the default is used where it does the same.
        let handler = if PERF_SIGNALS.contains(&signal) { libc::SIG_DFL } else { libc::SIG_IGN };
        // SAFETY: the first action has no handler, and the kernel gave the others.
        unsafe {
            let between = Action::default().with_handler(handler, 0, 0).install(signal).install(signal);
            if between.handler != handler {
                between.install(signal);
            }
        }
    }
}

/// What raises a signal.
#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    /// A perf event.
    Perf,
    /// A timer. `execve` discards its signals.
    Timer,
    /// The wall-clock sampler, with the code `SI_TIMER`. That passes for a timer's only from Linux 4.14, and only while
    /// the queue has room, so a signal that is ignored by default is better if there is one to spare.
    Sweep,
}

/// An event's signal. It changes if another library takes it.
#[derive(Clone)]
pub struct Signal(Arc<AtomicI32>);

impl Signal {
    /// Its number now.
    pub fn number(&self) -> c_int {
        self.0.load(Ordering::Relaxed)
    }

    /// The samples that the handler has had to drop since the last call, for want of a stack.
    pub fn take_dropped(&self) -> u64 {
        handler::take_dropped(self.number())
    }
}

/// The signals of one recording. Each event has its own if possible, because two equal signals that are pending merge.
#[derive(Default)]
pub struct Signals(Vec<(Sender, Signal)>);

impl Signals {
    /// A signal that leads to the agent's handler, which passes on what it did not send.
    pub fn claim(&mut self, sender: Sender) -> Result<Signal, String> {
        handler_memory::lend_stacks()
            .map_err(|error| format!("cannot map stacks for the signal handler in the JVM: {error}"))?;
        let signal = Signal(Arc::new(self.install(sender)?.into()));
        signal.take_dropped();
        self.0.push((sender, signal.clone()));
        Ok(signal)
    }

    /// Takes a free signal if possible, else one shared with its owner, else one shared with another event.
    fn install(&self, sender: Sender) -> Result<c_int, String> {
        let _changing = lock(&CHANGING);
        let either = [&PERF_SIGNALS[..], &TIMER_SIGNALS].concat();
        let (candidates, names): (&[c_int], _) = match sender {
            Sender::Perf => (&PERF_SIGNALS, "SIGURG and SIGWINCH"),
            Sender::Timer => (&TIMER_SIGNALS, "SIGSTKFLT, SIGPWR, SIGVTALRM and SIGPROF"),
            Sender::Sweep => (&either, "all sampling signals"),
        };
        let events_on = |signal| self.0.iter().filter(|(_, claimed)| claimed.number() == signal).count();
        let signal = (candidates.iter().copied().filter(|&signal| !was_taken_over(signal)))
            .min_by_key(|&signal| (events_on(signal), !is_ours(signal) && Action::of(signal).has_handler()))
            .ok_or_else(|| format!("other libraries have taken {names} from jprof"))?;
        if !is_ours(signal) {
            EVER_INSTALLED.fetch_or(1 << signal, Ordering::Relaxed);
            // A Go library's threads run on tiny stacks, and have an alternate one for handlers.
            let flags = (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as u64;
            let (entry, mask) = (handler::on_signal as *const () as usize, !mask_of(&SYNCHRONOUS_SIGNALS));
            let action =
                Action::default().with_handler(entry, flags, mask).returning_like(Action::of(libc::SIGSEGV));
            // SAFETY: the previous handler is the one that the kernel had, and `claim` has lent the stacks.
            unsafe {
                handler::set_previous_handler(signal, Action::of(signal).handler);
                action.install(signal);
            }
        }
        is_ours(signal)
            .then_some(signal)
            .ok_or_else(|| format!("cannot install a handler for signal {signal}"))
    }

    /// Moves each event whose signal another library has taken to another one. Fails if there is none.
    pub fn check(&self) -> Result<(), String> {
        for (sender, signal) in &self.0 {
            let is_lost = {
                let _changing = lock(&CHANGING);
                !is_ours(signal.number())
            };
            if is_lost {
                signal.0.store(self.install(*sender)?, Ordering::Relaxed);
            }
        }
        Ok(())
    }
}

/// Held while the action of a sampling signal is changed or judged. Only the agent's own threads take it.
static CHANGING: Mutex<()> = Mutex::new(());
/// A bit for each sampling signal on which the agent's handler has ever been.
static EVER_INSTALLED: AtomicUsize = AtomicUsize::new(0);

/// A handler that was put over ours may forward to it, so ours cannot go on top and forward back.
fn was_taken_over(signal: c_int) -> bool {
    EVER_INSTALLED.load(Ordering::Relaxed) & 1 << signal != 0
        && !is_ours(signal)
        && Action::of(signal).has_handler()
}

fn is_ours(signal: c_int) -> bool {
    Action::of(signal).handler == handler::on_signal as *const () as usize
}
