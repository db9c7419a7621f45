//! The JVM's exit, by whichever way. It waits for the last samples to be written only while that work goes on.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use crossbeam_channel::TryRecvError;
use jprof_profile::wire::Ending;
use jprof_sampler::clock::Tid;

use super::files::Writer;
use super::wait::{POLL, Timeouts, wait_while_working};
use super::{CONTROL_TID, Command, send_if_running};
use crate::console::complain;
use crate::jvm::flags::Flag;
use crate::jvm::{Jvm, exit_hook};
use crate::{exiting, failure};

/// The exit's waits for sampling to stop, and then for the files.
const FOR_CONTROL: Timeouts = Timeouts { in_all: Duration::from_secs(10), asleep: Duration::from_secs(1) };
const FOR_WRITER: Timeouts = Timeouts { in_all: Duration::from_secs(30), asleep: Duration::from_secs(2) };
/// How long a later exit leaves a first one that ends the process, so that the first one's status stands.
const WAIT_FOR_FIRST_EXIT: Duration = Duration::from_secs(5);

/// Set once the first thread to exit has done its waiting: whether the process ends when it goes on.
static FIRST_ENDS_PROCESS: OnceLock<bool> = OnceLock::new();
/// The JVM's pid. A forked child has the exit handlers too, and none of the agent's threads.
static PID: AtomicU32 = AtomicU32::new(0);

/// Has the recording finished when the process calls `exit` without ending the JVM, as a program that embeds one may.
pub fn watch() {
    unsafe extern "C" {
        fn __cxa_atexit(handler: extern "C" fn(*mut c_void), _: *mut c_void, library: *mut c_void) -> c_int;
    }
    extern "C" fn at_exit(_: *mut c_void) {
        // Up to JDK 17, this is also where -XX:+ExitOnOutOfMemoryError ends. The launcher sees the status.
        let flag = || Flag::named(Jvm::get()?, "ExitOnOutOfMemoryError");
        let may_have_failed =
            !exiting::is_under_way() && failure::catch(flag).flatten().is_some_and(|it| it.is_set());
        let ending = if may_have_failed { Ending::JvmKilled } else { Ending::JvmExited };
        write_once(true, Some(ending));
    }
    if PID.swap(std::process::id(), Relaxed) == 0 {
        // SAFETY: the agent is never unloaded.
        unsafe { __cxa_atexit(at_exit, std::ptr::null_mut(), std::ptr::null_mut()) };
    }
}

/// Whether HotSpot ends the process for an `OutOfMemoryError`, which it tells no agent of.
///
/// It does so from inside the VM, so a safepoint that has been asked for by then never ends.
pub fn ends_out_of_memory(jvm: &Jvm) -> bool {
    let is_set = |name| Flag::named(jvm, name).is_some_and(|flag| flag.is_set());
    is_set("ExitOnOutOfMemoryError") || is_set("CrashOnOutOfMemoryError")
}

/// Has the files written at such an end.
pub fn watch_out_of_memory(jvm: &Jvm) {
    static HOOKED: Once = Once::new();
    if ends_out_of_memory(jvm) {
        HOOKED.call_once(|| {
            if let Err(cause) = exit_hook::install(|| write_once(true, None)) {
                complain(&format!("only a .jfr file will outlast an OutOfMemoryError: {cause}"));
            }
        });
    }
}

/// Ends the recording, if there is one, and has it written.
pub fn finish(ending: Ending) {
    exiting::set_orderly();
    write_once(false, Some(ending));
}

/// The first thread to come has the files written. Any other waits for it, since its exit would cut them short.
fn write_once(ends_process: bool, ending: Option<Ending>) {
    if PID.load(Relaxed) != std::process::id() {
        return;
    }
    match exiting::begin() {
        Ok(()) => {
            failure::catch(|| write_after(ending));
            let _ = FIRST_ENDS_PROCESS.set(ends_process);
        }
        Err(first) if first != Tid::current() => {
            let polls = (FOR_CONTROL.in_all + FOR_WRITER.in_all).div_duration_f32(POLL) as u32;
            let pending = (0..polls).take_while(|_| FIRST_ENDS_PROCESS.get().is_none());
            pending.for_each(|_| std::thread::sleep(POLL));
            if FIRST_ENDS_PROCESS.get() == Some(&true) {
                std::thread::sleep(WAIT_FOR_FIRST_EXIT);
            }
        }
        Err(_) => {}
    }
}

fn write_after(ending: Option<Ending>) {
    let writer = Writer::current();
    let is_complete = ask_control_thread(ending);
    match writer.map(|writer| writer.finish(FOR_WRITER, || false)) {
        Some(Some(Ok(_))) if !is_complete => {
            complain("the JVM ended abruptly, so the profile may lack its last samples");
        }
        Some(Some(Ok(_))) | None => {}
        Some(Some(Err(message))) => complain(&message),
        Some(None) => complain(&format!(
            "the profile is lost, because the JVM's exit could not wait for it to be written: {}",
            failure::check().err().unwrap_or("check the disk or the pipe's reader, or use --loop")
        )),
    }
}

/// Says whether the control thread has handed everything over.
fn ask_control_thread(ending: Option<Ending>) -> bool {
    let (reply, answer) = crossbeam_channel::bounded(1);
    send_if_running(Command::Exit(ending, reply)).is_err()
        || wait_while_working(
            || Tid(CONTROL_TID.load(Relaxed)),
            FOR_CONTROL,
            || answer.try_recv() != Err(TryRecvError::Empty),
        )
}
