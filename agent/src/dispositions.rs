//! Installs the agent's signal handlers, beside whatever else the process has.
//!
//! A handler is never removed: a signal may still be on its way, and its default action is to kill.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::control::handoff;
use crate::signal::{fault, handler};

/// Those that other libraries want least come first, so that JFR and other profilers find SIGPROF free.
/// Real-time signals will not do: when their queue overflows, the kernel sends SIGIO, which kills.
const SAMPLING_SIGNALS: [c_int; 5] =
    [libc::SIGSTKFLT, libc::SIGPWR, libc::SIGVTALRM, libc::SIGURG, libc::SIGPROF];
/// The signals that the processor raises. Blocking one turns its fault into the end of the process.
const SYNCHRONOUS_SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

/// How many of `fault::HANDLERS` have been installed, by signal.
static FAULT_INSTALLATIONS: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

/// The kernel's `struct sigaction`. The agent makes the system call itself, because `libjsig` would put
/// the fault handler behind HotSpot's, which takes a fault in a guard page for a stack overflow.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

impl Action {
    fn of(signal: c_int) -> Action {
        let mut action = Action::default();
        // SAFETY: the kernel only writes `action`.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, 0usize, &raw mut action, size_of::<u64>()) };
        action
    }

    fn install(self, signal: c_int) {
        // SAFETY: the handler is one of the agent's, which is never unloaded, and the restorer is libc's.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &raw const self, 0usize, size_of::<u64>()) };
    }

    fn has_handler(self) -> bool {
        self.handler != libc::SIG_DFL && self.handler != libc::SIG_IGN
    }
}

fn mask_of(signals: &[c_int]) -> u64 {
    signals.iter().fold(0, |mask, signal| mask | 1 << (signal - 1))
}

/// Makes sure that the agent sees faults first. It is cheap, and is repeated while recording.
pub fn guard_faults() -> Result<(), String> {
    for (which, &signal) in fault::SIGNALS.iter().enumerate() {
        let (current, installed) = (Action::of(signal), FAULT_INSTALLATIONS[which].load(Ordering::Relaxed));
        let is_ours = fault::HANDLERS.iter().any(|&handler| handler as usize == current.handler);
        if is_ours || installed > 0 && handoff::is_in_an_agent(current.handler) {
            continue;
        }
        let handler = fault::HANDLERS.get(installed).filter(|_| current.has_handler()).ok_or(
            "another library keeps replacing the JVM's SIGSEGV handler, so sampling is not safe; preload libjsig",
        )?;
        fault::SUCCESSORS[installed][which].store(current.handler, Ordering::Release);
        let (flags, mask) =
            (current.flags | libc::SA_SIGINFO as u64, current.mask | mask_of(&SAMPLING_SIGNALS));
        Action { handler: *handler as usize, flags, mask, ..current }.install(signal);
        FAULT_INSTALLATIONS[which].store(installed + 1, Ordering::Relaxed);
    }
    Ok(())
}

/// Whether a fault would kill the process, because native code on the calling thread has blocked its signal.
pub fn faults_are_blocked() -> bool {
    let mut blocked = 0u64;
    // SAFETY: with no new set, the kernel only writes `blocked`.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, 0usize, &raw mut blocked, size_of::<u64>())
    };
    blocked & mask_of(&fault::SIGNALS) != 0
}

/// The signals of one recording. Each event has its own, because two equal signals that are pending merge.
#[derive(Default)]
pub struct Signals(Vec<c_int>);

impl Signals {
    /// A signal that leads to the agent's handler: a free one if possible, else one shared with its owner.
    pub fn claim(&mut self) -> Result<c_int, String> {
        let unclaimed = || SAMPLING_SIGNALS.into_iter().filter(|signal| !self.0.contains(signal));
        let free = unclaimed().find(|&signal| is_ours(signal) || !Action::of(signal).has_handler());
        let signal =
            free.or_else(|| unclaimed().find(|&signal| !was_taken_over(signal))).ok_or_else(|| {
                format!("each event needs a signal, and only {} are to be had; record fewer", self.0.len())
            })?;
        self.claim_exactly(signal).map(|()| signal)
    }

    /// Makes this signal lead to the agent's handler, which passes on what it did not send.
    pub fn claim_exactly(&mut self, signal: c_int) -> Result<(), String> {
        const SA_RESTORER: u64 = 0x0400_0000;
        if was_taken_over(signal) {
            return Err(format!(
                "another library has taken signal {signal}; use -e cpu, which finds a free one"
            ));
        }
        if !is_ours(signal) {
            EVER_INSTALLED.fetch_or(1 << signal, Ordering::Relaxed);
            handler::SUCCESSORS[signal as usize].store(Action::of(signal).handler, Ordering::Release);
            Action {
                handler: handler::on_signal as *const () as usize,
                // A Go library's threads run on tiny stacks, and have an alternate one for handlers.
                flags: (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as u64 | SA_RESTORER,
                restorer: Action::of(libc::SIGSEGV).restorer,
                mask: !mask_of(&SYNCHRONOUS_SIGNALS),
            }
            .install(signal);
        }
        self.0.push(signal);
        Ok(())
    }

    /// Fails if another library has taken one of the signals since.
    pub fn check(&self) -> Result<(), String> {
        match self.0.iter().find(|&&signal| !is_ours(signal)) {
            Some(signal) => Err(format!("another library took signal {signal}, which jprof was using")),
            None => Ok(()),
        }
    }
}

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
